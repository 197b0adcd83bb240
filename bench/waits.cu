// Programs with much to give advice on: `waits NAME REPEATS`.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

__global__ void relax(float* to, const float* from, int count) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at > 0 && at < count - 1) to[at] = (from[at - 1] + from[at + 1]) / 2;
}

struct Buffers {
  int count;
  std::vector<float> host;
  float *first, *second;

  explicit Buffers(int count) : count(count), host(count, 1) {
    for (float** each : {&first, &second}) {
      cudaMalloc(each, bytes());
      cudaMemset(*each, 0, bytes());
    }
  }
  size_t bytes() const { return count * sizeof(float); }
  void launch(float* to, float* from) const { relax<<<count / 256, 256>>>(to, from, count); }
};

// Small kernels, with a wait on a line of its own after each.
void waits(int repeats) {
  Buffers all(1024);
  for (int step = 0; step < 100 * repeats; step++) {
    all.launch(all.second, all.first);
    cudaDeviceSynchronize();
    all.launch(all.first, all.second);
    cudaDeviceSynchronize();
    all.launch(all.second, all.first);
    cudaDeviceSynchronize();
    all.launch(all.first, all.second);
    cudaDeviceSynchronize();
  }
}

// Large arrays go to the device and back in each step.
void copies(int repeats) {
  Buffers all(1 << 22);
  for (int step = 0; step < repeats; step++) {
    cudaMemcpy(all.first, all.host.data(), all.bytes(), cudaMemcpyHostToDevice);
    all.launch(all.second, all.first);
    cudaMemcpy(all.host.data(), all.second, all.bytes(), cudaMemcpyDeviceToHost);
  }
}

// Most of the time goes to the host's own loops, while no work is pending.
void host(int repeats) {
  Buffers all(1 << 20);
  std::vector<float> next(all.count);
  for (int step = 0; step < repeats; step++) {
    all.launch(all.second, all.first);
    cudaDeviceSynchronize();
    for (int sweep = 0; sweep < 10; sweep++) {
      for (int at = 1; at < all.count - 1; at++) next[at] = (all.host[at - 1] + all.host[at + 1]) / 2;
      all.host.swap(next);
    }
  }
  printf("%g\n", all.host[all.count / 2]);
}

int main(int count, char** words) {
  const struct {
    const char* name;
    void (*run)(int);
  } programs[] = {{"waits", waits}, {"copies", copies}, {"host", host}};
  for (const auto& program : programs) {
    if (count < 3) puts(program.name);
    else if (strcmp(words[1], program.name) == 0) program.run(atoi(words[2]));
  }
}
