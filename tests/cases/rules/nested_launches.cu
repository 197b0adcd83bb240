// Launches from a kernel.
// as: cuda
// flags: -fgpu-rdc
// expect: pairs
#include "rules.h"

__global__ void add_one(int* x) { x[1] = x[0] + 1; }  //@child_follows_its_launch
__global__ void launch_then_write(int* x) {
  FIX(x[0] = 4);
  add_one<<<1, 1>>>(x);
#ifndef FIXED
  x[0] = 4;  //@child_follows_its_launch
#endif
}
void child_follows_its_launch() {
  int* x = zeros();
  launch_then_write<<<1, 1>>>(x);
  cudaDeviceSynchronize();
  CHECK(x[1] == 5);
}

__global__ void sum(int* x) { x[8] = x[0] + x[1]; }  //@tail_launch
__global__ void write_then_launch(int* x) {
  x[blockIdx.x] = 3;  //@tail_launch
  if (blockIdx.x == 1) sum<<<1, 1, 0, PICK(cudaStreamFireAndForget, cudaStreamTailLaunch)>>>(x);
}
void tail_launch() {
  int* x = zeros();
  write_then_launch<<<2, 1>>>(x);
  cudaDeviceSynchronize();
  CHECK(x[8] == 6);
}

__global__ void produce(int* x) { *x = 7; }  //@streams_of_a_kernel
__global__ void produce_deeper(int* x) { produce<<<1, 1, 0, cudaStreamFireAndForget>>>(x); }
__global__ void consume(int* x) { x[1] = *x; }  //@streams_of_a_kernel
__global__ void two_streams(int* x) {
  cudaStream_t first, second;
  cudaEvent_t event;
  cudaStreamCreateWithFlags(&first, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&second, cudaStreamNonBlocking);
  cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  produce_deeper<<<1, 1, 0, first>>>(x);
  cudaEventRecord(event, first);
  FIX(cudaStreamWaitEvent(second, event, 0));
  consume<<<1, 1, 0, second>>>(x);
  cudaStreamDestroy(first), cudaStreamDestroy(second), cudaEventDestroy(event);
}
void streams_of_a_kernel() {
  int* x = zeros();
  two_streams<<<1, 1>>>(x);
  cudaDeviceSynchronize();
  CHECK(x[1] == 7);
}

__global__ void bump(int* x) { *x += 1; }        //@stream_of_each_block
__global__ void bump_again(int* x) { *x += 1; }  //@stream_of_each_block
__global__ void bump_twice(int* x) {
  if (blockIdx.x + threadIdx.x == 0) bump<<<1, 1>>>(x);
  if (blockIdx.x + threadIdx.x == 1) bump_again<<<1, 1>>>(x);
}
void stream_of_each_block() {
  int* x = zeros();
  bump_twice<<<PICK(2, 1), PICK(1, 2)>>>(x);
  cudaDeviceSynchronize();
  CHECK(*x == 2);
}

__global__ void descend(int* x, int depth) {
  if (depth > 0) descend<<<1, 1>>>(x, depth - 1);
  if (depth == 0) *x = 1;  //@parent_waits_for_children
}
void parent_waits_for_children() {
  int* x = zeros();
  cudaStream_t stream = new_stream();
  descend<<<1, 1, 0, stream>>>(x, 3);
  READ(PICK(new_stream(), stream), x);  //@parent_waits_for_children
}

__global__ void transfer(int* x) {
  cudaMemsetAsync(x, 1, 8, 0);                                                           //@transfers_of_a_kernel
  cudaMemcpyAsync(x + 2, x, 8, cudaMemcpyDeviceToDevice, PICK(cudaStreamPerThread, 0));  //@transfers_of_a_kernel
}
void transfers_of_a_kernel() {
  int* x = zeros();
  transfer<<<1, 1>>>(x);
  cudaDeviceSynchronize();
  CHECK(x[3] == 0x01010101 && x[4] == 0);
}

struct alignas(16) Wide {
  char tag;
  double value;
};
template <class Number>
__global__ void take(char first, Wide wide, Number last, int* x) {
  x[blockIdx.y * 3 + threadIdx.x] = first + wide.tag + (int)wide.value + last;
}
__global__ void pass(int* x) {
  take<<<dim3(1, 2), 3>>>(1, Wide{20, 300}, (short)4000, x);
  x[10] = cudaGetLastError();
  take<<<1, 2000>>>(0, Wide{}, (short)0, x);
  x[11] = cudaGetLastError();
  x[12] = cudaGetLastError();
  int* block = nullptr;
  x[13] = cudaMalloc(&block, 4) == cudaSuccess && block && cudaFree(block) == cudaSuccess;
}
void arguments_and_errors() {
  int* x = zeros();
  pass<<<1, 1>>>(x);
  cudaDeviceSynchronize();
  CHECK(x[0] == 4321 && x[5] == 4321 && x[6] == 0);
  CHECK(x[10] == cudaSuccess && x[11] == cudaErrorInvalidConfiguration && x[12] == cudaSuccess && x[13] == 1);
}

int main() {
  return check(child_follows_its_launch, tail_launch, streams_of_a_kernel, stream_of_each_block, parent_waits_for_children,
               transfers_of_a_kernel, arguments_and_errors);
}
