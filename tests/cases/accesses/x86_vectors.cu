// The same for AVX2's own masked and gathered accesses.
// as: cuda
// needs: avx2
// flags: -Xarch_host -mavx2
// expect: race(odd, load) race(odd, store) race(odd, gather)
#include "case.h"
#ifndef __CUDA_ARCH__
#include <immintrin.h>
#endif

__global__ void fill_odd(float* out) {
  out[2 * THREAD_INDEX + 1] = 1;  //@odd
}

int main() {
  float* data = managed<float>(2 * BLOCK);
  for (int i = 0; i < 2 * BLOCK; i++) data[i] = i;
  fill_odd<<<1, BLOCK>>>(data);
#ifndef __CUDA_ARCH__
  __m128i lanes = _mm_setr_epi32(-1, 1, -1, PICK(-1, 0)), indices = _mm_setr_epi32(-8, 9, 20, 31);
  __m128 zero = _mm_setzero_ps(), mask = _mm_castsi128_ps(lanes);
  __m128 sum = _mm_maskload_ps(data + 4, lanes);                    //@load
  sum += _mm_mask_i32gather_ps(zero, data + 50, indices, mask, 4);  //@gather
  _mm_maskstore_ps(data + 100, lanes, sum);                         //@store
#endif
  cudaDeviceSynchronize();
  return finish(data[100] + data[102], 46 + 76);
}
