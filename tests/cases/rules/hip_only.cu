// HIP's own rules.
// as: hip
// recorders: both
// expect: pairs
#include "rules.h"

void hip_pageable_async() {
  int *device = zeros(DEVICE), *host = zeros(PICK(PINNED_HOST, PAGEABLE));
  hipMemcpyAsync(device, host, 4, hipMemcpyHostToDevice, 0);  //@hip_pageable_async
  *host = 1;                                                  //@hip_pageable_async
}

void hip_upload() {
  int *device = zeros(DEVICE), *from = zeros(PICK(DEVICE, PAGEABLE));
  hipMemcpy(device, from, 4, hipMemcpyDefault);  //@hip_upload
  READ(new_stream(), device);                    //@hip_upload
}

void hip_unregister() {
  int *x = zeros(), *registered = zeros(PAGEABLE);
  hipHostRegister(registered, 64, 0);
  WRITE(new_stream(), x);  //@hip_unregister
  FIX(hipHostUnregister(registered));
  PEEK(x);  //@hip_unregister
}

void hip_copy_across() {
  int* here = zeros(DEVICE);
  hipSetDevice(PICK(0, 1));
  int* there = zeros(DEVICE);
  hipMemcpy(there, here, 4, hipMemcpyDeviceToDevice);  //@hip_copy_across
  READ(new_stream(), there);                           //@hip_copy_across
}

int main() { return check(hip_pageable_async, hip_upload, hip_unregister, hip_copy_across); }
