// Lookups filter and wrap, and one that reads what a pending copy writes is a race.
// expect: race(lookup, copy)
// each: -O2 --offload-arch=sm_80,gfx90a
#include "case.h"

#ifdef __HIP__
#define API(name) hip##name
#else
#define API(name) cuda##name
#endif

__global__ void look_up(float* out, API(TextureObject_t) line, API(TextureObject_t) plane) {
  out[0] = tex1Dfetch<float>(line, 2);  //@lookup
  out[1] = tex2D<float>(plane, 0.5f, 0.25f);
  out[2] = tex2D<float>(plane, 1.125f, 0.75f);
}

API(TextureObject_t) texture_of(API(ResourceDesc) resource, bool is_smooth) {
  API(TextureDesc) how = {};
  how.normalizedCoords = is_smooth;
  how.filterMode = is_smooth ? API(FilterModeLinear) : API(FilterModePoint);
  how.addressMode[0] = how.addressMode[1] = is_smooth ? API(AddressModeWrap) : API(AddressModeClamp);
  API(TextureObject_t) texture;
  CHECK(API(CreateTextureObject)(&texture, &resource, &how, nullptr) == cudaSuccess);
  return texture;
}

int main() {
  float *texels, *out = managed<float>(3), *source;
  cudaMalloc(&texels, 32), cudaMallocHost(&source, 32);
  for (int i = 0; i < 8; i++) source[i] = 10 * i;
  API(ResourceDesc) line = {API(ResourceTypeLinear)}, plane = {API(ResourceTypeArray)};
  line.res.linear = {texels, API(CreateChannelDesc)<float>(), 32};
  API(MallocArray)(&plane.res.array.array, &line.res.linear.desc, 4, 2);
  API(Memcpy2DToArray)(plane.res.array.array, 0, 0, source, 16, 16, 2, cudaMemcpyHostToDevice);
  cudaStream_t other;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  cudaMemcpyAsync(texels, source, 32, cudaMemcpyHostToDevice, PICK(other, 0));  //@copy
  look_up<<<1, 1>>>(out, texture_of(line, false), texture_of(plane, true));
  cudaDeviceSynchronize();
  CHECK(out[0] == 20 && out[1] == 15 && out[2] == 40);
  return finish(failures, 0);
}
