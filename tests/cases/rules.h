// For the cases of `docs/ordering.md`. Each function there is one rule: it races as it stands, and the rule makes it
// clean with -DFIXED. An access on a device is a lambda, so that it has the line of its launch.
#pragma once
#include "case.h"

template <class Body>
__global__ void one(Body body) {
  body();
}

#define WRITE(stream, pointer) one<<<1, 1, 0, stream>>>([target = (pointer)] __device__ { *target = 1; })
#define READ(stream, pointer) one<<<1, 1, 0, stream>>>([source = (pointer)] __device__ { (void)*(volatile int*)source; })
#define PEEK(pointer) (seen = *(pointer))

__attribute__((unused)) static int seen;

inline cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, flags);
  return stream;
}

inline cudaEvent_t new_event() {
  cudaEvent_t event;
  cudaEventCreate(&event);
  return event;
}

enum Where { DEVICE, MANAGED, PINNED_HOST, PAGEABLE };

// Zeroed, with nothing pending.
inline int* zeros(Where where = MANAGED, size_t count = 64) {
  int* memory = nullptr;
  if (where == PAGEABLE) return new int[count]();
  if (where == DEVICE) cudaMalloc(&memory, count * sizeof(int));
  if (where == MANAGED) cudaMallocManaged(&memory, count * sizeof(int));
  if (where == PINNED_HOST) cudaMallocHost(&memory, count * sizeof(int));
  cudaMemset(memory, 0, count * sizeof(int));
  cudaDeviceSynchronize();
  return memory;
}

template <class... Rules>
int check(Rules... rules) {
  auto settle = [] {
    for (int device = 1; device >= 0; device--) cudaSetDevice(device), cudaDeviceSynchronize();
  };
  ((rules(), settle()), ...);
  CHECK(cudaGetLastError() == cudaSuccess);
  return finish(failures, 0);
}
