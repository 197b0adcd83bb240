// The twin of each race in `core/`, under the same name.
// flags: -lOpenCL
// expect: pairs
#include "opencl.h"

const char* SOURCE = FROM_THIS_LINE R"(
#define I get_global_id(0)
typedef struct { char of_host, of_device, spare[2]; } Record;
typedef struct { global int* slots; } Table;

kernel void reduce(global int* total) {
  local int parts[64];
  parts[get_local_id(0)] = 1;
  for (int step = 32; step; step /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) < step) parts[get_local_id(0)] += parts[get_local_id(0) + step];
  }
  if (get_local_id(0) == 0) atomic_add(total, parts[0]);  //@reduction
}
kernel void branch(global int* out, int is_odd) {
  if (is_odd)
    out[I] = 1;  //@branches
  else
    out[I] = 2;
}
kernel void guard(global int* out, global int* in, int reads) {
  int value = 0;
  if (reads) value = *in;  //@guarded
  out[I] = value;
}
kernel void fill(global int* out) {
  out[I] = 3;  //@halves //@two_queues //@one_step //@producer //@before_sync //@sleep
}
kernel void twice(global int* out, global const int* in) {
  int value = in[I];  //@overwritten //@producer //@beaten
  out[I] = 2 * value;
}
kernel void tag(global Record* records) {
  records[I].of_device = 1;  //@interleaved
}
kernel void scatter(global Table* table) {
  table->slots[2 * I] = 1;  //@scatter
}
)";

cl_command_queue queue, other;
volatile int sink;

void block_reduction() {
  int* total = zeros();
  Launch{queue, "reduce"}(total);
  FIX(clFinish(queue));
  CHECK(*total == N);  //@reduction
}

void branches_keep_their_lines() {
  int* out = zeros();
  Launch{queue, "branch"}(out, 1);
  FIX(clFinish(queue));
  CHECK(out[5] == 1);  //@branches
}

void guarded_load() {
  int *out = zeros(), *in = zeros();
  Launch{queue, "guard"}(out, in, PICK(1, 0));
  *in = 1;  //@guarded
}

void halves_overlap_by_one() {
  int* data = zeros();
  Launch{queue, "fill", {}, N / 2}(data);
  for (size_t i = N / 2 - PICK(1, 0); i < N; i++) data[i] = 4;  //@halves
}

void host_overwrites_input() {
  int *out = zeros(), *in = zeros();
  Launch{queue, "twice"}(out, in);
  FIX(clFinish(queue));
  in[7] = 1;  //@overwritten
}

void interleaved_bytes() {
  char* records = (char*)zeros();
  Launch{queue, "tag"}(records);
  for (size_t i = 0; i < N; i++) records[4 * i] = 2;
  records[PICK(41, 42)] = 2;  //@interleaved
}

void one_of_two_streams() {
  int *first = zeros(), *second = zeros();
  Launch{queue, "fill"}(first);
  Launch{other, "fill"}(second);
  clFinish(queue);
  FIX(clFinish(other));
  CHECK(first[0] == 3);
  CHECK(second[0] == 3);  //@two_queues
}

void one_step_in_a_thousand() {
  int* data = zeros();
  for (int step = 0; step < 1000; step++) {
    Launch{queue, "fill"}(data);
    if (PICK(step != 617, true)) clFinish(queue);
    sink = data[step];  //@one_step
  }
}

void producer_and_consumer_streams() {
  cl_mem middle = new_buffer(), out = new_buffer();
  [[maybe_unused]] cl_event filled = Launch{queue, "fill"}(middle);
  clFlush(queue);
  Launch{other, "twice", {FIX(filled)}}(out, middle);
}

void read_beats_the_write() {
  int *out = zeros(), *in = zeros();
  cl_event gate = clCreateUserEvent(context, nullptr), later = clCreateUserEvent(context, nullptr);
  Launch{queue, "twice", {PICK(gate, later)}}(out, in);
  clSetUserEventStatus(gate, CL_COMPLETE);
  in[0] = 5;  //@beaten
  clSetUserEventStatus(later, CL_COMPLETE);
  clFinish(queue);
  CHECK(out[0] == 10);
}

void read_before_sync() {
  int *data = zeros(), sum = 0;
  Launch{queue, "fill"}(data);
  PICK(clFlush, clFinish)(queue);
  for (size_t i = 0; i < N; i++) sum += data[i];  //@before_sync
  CHECK(sum == 3 * N);
}

void scatter_through_a_struct() {
  int** table = shared<int*>(1);
  int* slots = *table = zeros();
  Launch{queue, "scatter", {}, N / 2}(table);
  sink = slots[PICK(6, 7)];  //@scatter
}

void sleep_is_not_sync() {
  int* data = zeros();
  [[maybe_unused]] cl_event done = Launch{queue, "fill"}(data);
  PICK(usleep(50000), clWaitForEvents(1, &done));
  CHECK(data[9] == 3);  //@sleep
}

int main() {
  build(SOURCE);
  queue = new_queue(), other = new_queue();
  for (auto twin : {block_reduction, branches_keep_their_lines, guarded_load, halves_overlap_by_one,
                    host_overwrites_input, interleaved_bytes, one_of_two_streams, one_step_in_a_thousand,
                    producer_and_consumer_streams, read_beats_the_write, read_before_sync, scatter_through_a_struct,
                    sleep_is_not_sync}) {
    twin();
    clFinish(queue), clFinish(other);
  }
  return finish(failures, 0);
}
