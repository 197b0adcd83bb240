// Streams, events and waits.
// recorders: both
// expect: pairs
#include <thread>

#include "rules.h"

void enqueue() {
  int* x = zeros();
  FIX(*x = 2);
  READ(0, x);             //@enqueue
  PICK(*x = 2, (void)0);  //@enqueue
}

void stream_order() {
  int* x = zeros();
  cudaStream_t a = new_stream();
  WRITE(a, x);                     //@stream_order
  READ(PICK(new_stream(), a), x);  //@stream_order
}

void legacy_waits() {
  int* x = zeros();
  WRITE(new_stream(PICK(cudaStreamNonBlocking, cudaStreamDefault)), x);  //@legacy_waits
  READ(0, x);                                                            //@legacy_waits
}

void waits_for_legacy() {
  int* x = zeros();
  cudaStream_t a = new_stream(cudaStreamDefault), b = new_stream(cudaStreamDefault);
  WRITE(a, x);  //@waits_for_legacy
  FIX(READ(0, x + 1));
  READ(b, x);  //@waits_for_legacy
}

void per_thread() {
  int* x = zeros();
  std::thread([&] {
    WRITE(cudaStreamPerThread, x);  //@per_thread
  }).join();
  READ(PICK(cudaStreamPerThread, 0), x);  //@per_thread
}

void device_wait() {
  int* x = zeros();
  cudaSetDevice(1);
  WRITE(new_stream(), x);  //@device_wait
  cudaSetDevice(PICK(0, 1));
  cudaDeviceSynchronize();
  PEEK(x);  //@device_wait
}

void legacy_per_device() {
  int* x = zeros();
  WRITE(new_stream(cudaStreamDefault), x);  //@legacy_per_device
  cudaSetDevice(PICK(1, 0));
  READ(0, x);  //@legacy_per_device
}

void stream_wait() {
  int* x = zeros();
  cudaStream_t a = new_stream();
  cudaStreamSynchronize(a);
  WRITE(a, x);  //@stream_wait
  FIX(cudaStreamSynchronize(a));
  PEEK(x);  //@stream_wait
}

void legacy_wait() {
  int* x = zeros();
  WRITE(new_stream(PICK(cudaStreamNonBlocking, cudaStreamDefault)), x);  //@legacy_wait
  cudaStreamSynchronize(0);
  PEEK(x);  //@legacy_wait
}

void query() {
  int *x = zeros(), *go = zeros();
  cudaStream_t a = new_stream();
  cudaEvent_t done = new_event();
  WRITE(a, x);  //@query
  one<<<1, 1, 0, a>>>([=] __device__ { while (!__atomic_load_n(go, __ATOMIC_RELAXED)) {} });
  cudaEventRecord(done, a);
  CHECK(cudaStreamQuery(a) != cudaSuccess && cudaEventQuery(done) != cudaSuccess);
  __atomic_store_n(go, 1, __ATOMIC_RELAXED);
  FIX(while (cudaEventQuery(done) != cudaSuccess) {});
  PEEK(x);  //@query
}

void event_snapshot() {
  int* x = zeros();
  cudaStream_t a = new_stream();
  cudaEvent_t done = new_event();
  WRITE(a, x);  //@event_snapshot
  cudaEventRecord(done, a);
  cudaEventRecord(done, PICK(new_stream(), a));
  cudaEventSynchronize(done);
  PEEK(x);  //@event_snapshot
}

void stream_waits_for_event() {
  int* x = zeros();
  cudaStream_t a = new_stream();
  cudaEvent_t done = new_event();
  WRITE(a, x);  //@stream_waits_for_event
  cudaEventRecord(done, a);
  cudaSetDevice(1);
  cudaStream_t b = new_stream();
  FIX(cudaStreamWaitEvent(b, done, 0));
  cudaEventDestroy(done);
  READ(b, x);  //@stream_waits_for_event
}

void reused_handle() {
  int* x = zeros();
  cudaStream_t a = new_stream();
  WRITE(a, x);  //@reused_handle
  cudaStreamDestroy(a);
  // The CPU device lets go of a stream once its thread has been idle for a while.
  std::this_thread::sleep_for(std::chrono::milliseconds(300));
  cudaStreamSynchronize(new_stream());
  FIX(cudaDeviceSynchronize());
  PEEK(x);  //@reused_handle
}

void callback() {
  int* x = zeros(PAGEABLE);
  cudaStream_t a = new_stream();
  cudaStreamAddCallback(a, [](cudaStream_t, cudaError_t, void* x) { *(int*)x = 1; }, x, 0);  //@callback
  FIX(cudaStreamSynchronize(a));
  PEEK(x);  //@callback
}

__global__ void set(int* x) { *x = 1; }  //@cooperative

void cooperative() {
  int* x = zeros();
  cudaStream_t a = new_stream();
  void* arguments[] = {&x};
  cudaLaunchCooperativeKernel((void*)set, 1, 1, arguments, 0, a);
  cudaStreamSynchronize(PICK(0, a));
  PEEK(x);  //@cooperative
}

int main() {
  return check(enqueue, stream_order, legacy_waits, waits_for_legacy, per_thread, device_wait, legacy_per_device,
               stream_wait, legacy_wait, query, event_snapshot, stream_waits_for_event, reused_handle, callback,
               cooperative);
}
