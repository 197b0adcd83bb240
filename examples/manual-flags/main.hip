#include <hip/hip_runtime.h>

#include <cstdio>

__attribute__((weak)) void compute(int*, int) {}

int main(int count, char**) {
  int *device, *host;
  (void)hipMalloc(&device, 32 * sizeof(int));
  (void)hipHostMalloc(&host, 32 * sizeof(int));
  (void)hipMemset(device, 0, 32 * sizeof(int));
  compute(device, 32);
  (void)hipMemcpyAsync(host, device, 32 * sizeof(int), hipMemcpyDeviceToHost);
  if (count > 1) (void)hipStreamSynchronize(0);
  printf("%d\n", host[5]);
}
