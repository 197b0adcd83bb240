// With a per-thread default stream, the null stream is no longer the legacy one.
// flags: -fgpu-default-stream=per-thread
// expect: pairs
#include "rules.h"

void per_thread_calls() {
  int *x = zeros(DEVICE), host;
  cudaStream_t other = new_stream(cudaStreamDefault);
  WRITE(PICK(other, 0), x);                          //@per_thread_calls
  cudaMemcpy(&host, x, 4, cudaMemcpyDeviceToHost);  //@per_thread_calls
}

int main() { return check(per_thread_calls); }
