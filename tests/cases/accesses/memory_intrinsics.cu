// Struct assignments, by-value arguments, memcpy and memset are accesses too.
// each: -O0 | -O2 | -O2 -fno-builtin
// as: cuda
// expect: race(assign, copy) race(assign, clear) race(assign, pass) race(assign, length)
#include <string.h>

#include "case.h"

struct Record {
  long fields[5];
};

__global__ void stamp(Record* records, Record value) {
  records[THREAD_INDEX] = value;  //@assign
}

__attribute__((noinline)) long first(Record record) { return record.fields[0]; }

int main(int count, char**) {
  Record *records = managed<Record>(N), copies[16];
  stamp<<<N / BLOCK, BLOCK>>>(records, {{1, 2, 3, 4, 5}});
  FIX(cudaDeviceSynchronize());
  memcpy(copies, records, count * sizeof copies);     //@copy
  memset(records + 100, 0, count * sizeof(Record));   //@clear
  long sum = first(records[200]);                     //@pass
  sum += strlen(reinterpret_cast<char*>(records + 9));  //@length
  cudaDeviceSynchronize();
  return finish(sum + copies[15].fields[4], 7);
}
