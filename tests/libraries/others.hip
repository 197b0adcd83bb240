// The routines of hipFFT and hipRAND.
#include "generators.h"
#include "transforms.h"

int main() {
  hipStream_t stream;
  hipMallocManaged(&arena, ARENA_BYTES);
  hipStreamCreateWithFlags(&stream, hipStreamNonBlocking);
  generators(stream);
  transforms(stream);
  return finish(failures, 0);
}
