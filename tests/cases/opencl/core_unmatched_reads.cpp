// The twin of each unmatched read in `core/`, under the same name.
// flags: -lOpenCL
// expect: unmatched-read(add) unmatched-read(sum) unmatched-read(load)
#include "opencl.h"

const char* SOURCE = FROM_THIS_LINE R"(
#define I get_global_id(0)
kernel void accumulate(volatile global int* out, int clears) {
  if (clears) out[I] = 0;
  out[I] += 1;  //@add
}
kernel void fill(global int* out) { out[I] = 3; }
kernel void twice(global int* out, global const int* in) {
  int value = in[I];  //@load
  out[I] = 2 * value;
}
)";

cl_command_queue queue;

void accumulate_into_fresh() { Launch{queue, "accumulate"}(new_buffer(), PICK(0, 1)); }

void host_reads_unwritten() {
  int *data = shared(), sum = 0;
  Launch{queue, "fill", {}, N - PICK(64, 0)}(data);
  clFinish(queue);
  for (size_t i = 0; i < N; i++) sum += data[i];  //@sum
  CHECK(sum == 3 * N);
}

void kernel_reads_unwritten() {
  cl_mem in = new_buffer();
  clEnqueueWriteBuffer(queue, in, CL_TRUE, 0, PICK(N, BYTES), zeros(), 0, nullptr, nullptr);
  Launch{queue, "twice"}(new_buffer(), in);
}

int main() {
  build(SOURCE);
  queue = new_queue();
  accumulate_into_fresh(), host_reads_unwritten(), kernel_reads_unwritten();
  clFinish(queue);
  return finish(failures, 0);
}
