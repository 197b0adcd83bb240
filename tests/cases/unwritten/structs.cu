// Padding, bit-fields and fields that are only moved are not unmatched. A field that is used is, and so is a struct
// that nothing wrote at all.
// each: -O0 | -O2
// expect: unmatched-read(field) unmatched-read(whole)
#include "case.h"

struct Particle {
  char kind;
  float position, velocity, spare;
  unsigned alive : 1, age : 7;
};

__global__ void advance(const Particle* in, Particle* out, float* next, const float4* colours, float4* shades) {
  int i = THREAD_INDEX;
  out[i] = in[i];
  Particle particle = in[i];  //@field
  next[i] = particle.position + particle.velocity;
  shades[i] = colours[i];  //@whole
}

struct Small {
  char tag;
  int value;
};

__attribute__((noinline)) int value_of(Small small) { return small.value; }

int main() {
  Particle *in = managed<Particle>(N), *out = managed<Particle>(N);
  float* next = managed<float>(N);
  float4 *colours = managed<float4>(N), *shades = managed<float4>(N);
  for (int i = 0; i < N; i++) {
    in[i].kind = 1, in[i].position = i, in[i].alive = 1;
    FIX(in[i].velocity = 2, colours[i].x = 3);
  }
  Small* small = managed<Small>();
  small->tag = 1, small->value = 4;
  advance<<<N / BLOCK, BLOCK>>>(in, out, next, colours, shades);
  cudaDeviceSynchronize();
  return finish(next[5] + out[7].position + out[7].alive + shades[9].x + value_of(*small), 7 + 7 + 1 + 3 + 4);
}
