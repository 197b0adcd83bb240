// Hand-offs between a running kernel and the host.
// expect: pairs
#include "rules.h"

void kernel_releases() {
  int *x = zeros(), *flag = zeros();
  one<<<1, 1>>>([=] __device__ {
    *x = 1;  //@kernel_releases
    __atomic_store_n(flag, 1, PICK(__ATOMIC_RELAXED, __ATOMIC_RELEASE));
  });
  while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE)) {}
  PEEK(x);  //@kernel_releases
}

void kernel_acquires() {
  int *x = zeros(), *flag = zeros();
  one<<<1, 1>>>([=] __device__ { while (!__atomic_load_n(flag, PICK(__ATOMIC_RELAXED, __ATOMIC_ACQUIRE))) {} });
  READ(0, x);  //@kernel_acquires
  *x = 1;      //@kernel_acquires
  __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
}

void volatile_flag() {
  int* x = zeros();
  volatile int* flag = zeros();
  one<<<1, 1>>>([=] __device__ {
    *x = 1;  //@volatile_payload
    PICK(__threadfence, __threadfence_system)();
    *flag = 1;  //@volatile_flag
  });
  while (!*flag) {}  //@volatile_flag
  PEEK(x);           //@volatile_payload
}

int main() { return check(kernel_releases, kernel_acquires, volatile_flag); }
