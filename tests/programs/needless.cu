// Waits, barriers and copies, of which those with a mark get advice that starts with the mark's words.
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>

constexpr int COUNT = 2048, BYTES = COUNT * sizeof(int), WIDTH = 64;
int *managed, *second, *pinned, *device, *spare;
int plain[COUNT], plain_result[COUNT];
long total;
cudaStream_t left, right;
__constant__ int table[4];

__global__ void bump(int* data) { data[blockIdx.x * WIDTH + threadIdx.x] += 1; }
__global__ void add(int* to, const int* from) { to[blockIdx.x * WIDTH + threadIdx.x] += from[blockIdx.x * WIDTH + threadIdx.x]; }
__global__ void add_the_table(int* to) { to[threadIdx.x] += table[threadIdx.x % 4]; }
__global__ void speak() { printf("kernel\n"); }
#define GRID COUNT / WIDTH, WIDTH

__global__ void reverse(int* data) {
  __shared__ int tile[WIDTH];
  int* own = data + blockIdx.x * WIDTH + threadIdx.x;
  __syncthreads();  //@remove
  tile[threadIdx.x] = *own;
  __syncthreads();
  *own = tile[WIDTH - 1 - threadIdx.x];
  __syncthreads();  //@remove
  *own += 1;
}

// Whether the threads meet depends on an argument.
__global__ void shift(int* data, int by) {
  __shared__ int tile[WIDTH];
  tile[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = tile[(threadIdx.x + by) % WIDTH];
}

void use(const int* data) {
  for (int i = 0; i < COUNT; i++) total += data[i];
}

void use_the_device(const int* data) {
  cudaMemcpy(plain_result, data, BYTES, cudaMemcpyDeviceToHost);
  use(plain_result);
  plain_result[0] = 0;
}

void before_a_copy_that_waits() {
  bump<<<GRID>>>(device);
  cudaDeviceSynchronize();  //@remove
  use_the_device(device);
}

void two_that_cover_each_other() {
  bump<<<GRID>>>(managed);
  cudaDeviceSynchronize();
  cudaStreamSynchronize(0);  //@remove
  use(managed);
}

void needed_in_one_round_only() {
  for (int round = 0; round < 4; round++) {
    bump<<<GRID>>>(managed);
    cudaDeviceSynchronize();
    if (round == 2) use(managed);
  }
  cudaDeviceSynchronize();  //@remove
}

void between_streams() {
  bump<<<GRID, 0, left>>>(device);
  cudaStreamSynchronize(left);
  add<<<GRID, 0, right>>>(managed, device);
  cudaStreamSynchronize(right);
  use(managed);
}

void wider_than_it_needs_to_be() {
  bump<<<GRID, 0, left>>>(managed);
  bump<<<GRID, 0, right>>>(second);
  cudaDeviceSynchronize();  //@call `cudaStreamSynchronize` on stream `left`
  use(managed);
  add<<<GRID, 0, right>>>(second, managed);
  cudaStreamSynchronize(right);
  use(second);
}

void earlier_than_it_needs_to_be() {
  bump<<<GRID>>>(managed);
  cudaDeviceSynchronize();  //@move it down to just before a.cu:95
  for (int i = 0; i < COUNT; i++) {
    plain[i] = i;
  }
  for (int i = 0; i < COUNT; i++) {
    total += plain[i] * managed[i];
  }
}

void before_a_clock() {
  cudaDeviceSynchronize();
  total += std::chrono::steady_clock::now().time_since_epoch().count() == 0;
  bump<<<GRID>>>(device);
  cudaDeviceSynchronize();
  total += std::chrono::steady_clock::now().time_since_epoch().count() == 0;
  use_the_device(device);
}

void before_output() {
  speak<<<1, 1>>>();
  cudaDeviceSynchronize();
  puts("host");
  bump<<<GRID>>>(device);
  use_the_device(device);
}

void between_timed_events() {
  cudaEvent_t start, stop;
  float time;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  cudaDeviceSynchronize();
  cudaEventRecord(start, right);
  bump<<<GRID, 0, left>>>(device);
  cudaStreamSynchronize(left);
  cudaEventRecord(stop, right);
  cudaEventSynchronize(stop);
  cudaEventElapsedTime(&time, start, stop);
}

void for_another_thread() {
  bump<<<GRID>>>(managed);
  cudaDeviceSynchronize();
  std::thread(use, managed).join();
}

void with_its_error_code_used() {
  bump<<<GRID>>>(device);
  if (cudaDeviceSynchronize() != cudaSuccess) total = -1;  //@remove
  use_the_device(device);
}

void a_fill_that_is_overwritten() {
  cudaMemset(spare, 0, BYTES);  //@remove
  cudaMemcpy(spare, plain, BYTES, cudaMemcpyHostToDevice);
  use_the_device(spare);
}

void a_fill_that_is_overwritten_in_part() {
  cudaMemset(spare, 1, BYTES);
  cudaMemcpy(spare, plain, BYTES - 4, cudaMemcpyHostToDevice);
  use_the_device(spare);
}

void uploads() {
  for (int round = 0; round < 3; round++) {
    cudaMemcpy(spare, pinned, BYTES, cudaMemcpyHostToDevice);  //@make the call the first time only
    add<<<GRID>>>(device, spare);
  }
  for (int round = 0; round < 3; round++) {
    plain[round] += 1;
    cudaMemcpy(spare, plain, BYTES, cudaMemcpyHostToDevice);
    add<<<GRID>>>(device, spare);
  }
  use_the_device(device);
}

void there_and_back() {
  bump<<<GRID>>>(device);
  cudaMemcpy(plain, device, BYTES, cudaMemcpyDeviceToHost);
  use(plain);
  cudaMemcpy(device, plain, BYTES, cudaMemcpyHostToDevice);  //@remove
  use_the_device(device);
}

void downloads() {
  for (int round = 0; round < 3; round++) {
    bump<<<GRID>>>(device);
    cudaMemcpy(pinned, device, BYTES, cudaMemcpyDeviceToHost);  //@make the call the last time only
  }
  use(pinned);
}

__global__ void go_on_until(int* flag, int round, int last) {
  if (round < last) *flag = 1;
}

void a_flag_that_ends_its_loop() {
  for (int round = 0, goes_on = 1; goes_on; round++) {
    cudaMemset(spare, 0, sizeof(int));
    go_on_until<<<1, 1>>>(spare, round, 3);
    cudaMemcpy(&goes_on, spare, sizeof(int), cudaMemcpyDeviceToHost);
  }
}

void an_unread_copy_that_waits() {
  bump<<<GRID>>>(managed);
  cudaMemcpy(pinned, device, BYTES, cudaMemcpyDeviceToHost);
  use(managed);
  memset(pinned, 0, BYTES);
}

void a_download_that_is_written_out() {
  FILE* file = fopen("/dev/null", "w");
  bump<<<GRID>>>(device);
  cudaMemcpy(plain, device, BYTES, cudaMemcpyDeviceToHost);
  fwrite(plain, 1, BYTES, file);
  memset(plain, 0, BYTES);
  fclose(file);
}

void constant_memory() {
  void* address;
  cudaGetSymbolAddress(&address, table);
  cudaMemcpy(address, plain, sizeof table, cudaMemcpyHostToDevice);
  add_the_table<<<1, WIDTH>>>(device);
  use_the_device(device);
}

void barriers() {
  reverse<<<GRID>>>(device);
  shift<<<1, WIDTH>>>(device, 0);
  shift<<<1, WIDTH>>>(device, 1);
  use_the_device(device);
}

int main() {
  cudaStreamCreateWithFlags(&left, cudaStreamNonBlocking);
  cudaStreamCreateWithFlags(&right, cudaStreamNonBlocking);
  cudaMallocManaged(&managed, BYTES);
  cudaMallocManaged(&second, BYTES);
  cudaMallocHost(&pinned, BYTES);
  cudaMalloc(&device, BYTES);
  cudaMalloc(&spare, BYTES);
  for (int i = 0; i < COUNT; i++) managed[i] = second[i] = pinned[i] = i;
  cudaMemcpy(device, pinned, BYTES, cudaMemcpyHostToDevice);
  for (auto scene : {before_a_copy_that_waits, two_that_cover_each_other, needed_in_one_round_only,
                     between_streams, wider_than_it_needs_to_be, earlier_than_it_needs_to_be,
                     before_a_clock, before_output, between_timed_events, with_its_error_code_used,
                     a_fill_that_is_overwritten, a_fill_that_is_overwritten_in_part, uploads,
                     there_and_back, downloads, a_flag_that_ends_its_loop, an_unread_copy_that_waits,
                     a_download_that_is_written_out, constant_memory, barriers, for_another_thread}) {
    scene();
    printf("%ld\n", total);
  }
}
