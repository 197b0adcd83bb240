// A map or an update copies, and only what it copies is written on the device.
// flags: -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
// each: -O0 | -O2
// expect: unmatched-read(allocated) unmatched-read(from) unmatched-read(part) race(update, read) race(back, early)
#include "case.h"

enum { N = 1024 };
static int in[N], out[N];

int main(void) {
#pragma omp target teams distribute parallel for map(PICK(alloc, to) : in) map(from : out)
  for (int i = 0; i < N; i++) out[i] = in[i] + 1;  //@allocated

#pragma omp target map(PICK(from, tofrom) : out)
  for (int i = 0; i < N; i++) out[i] += 1;  //@from

#pragma omp target data map(alloc : out)
  {
#pragma omp target update to(out[0 : PICK(N / 2, N)])
#pragma omp target
    for (int i = 0; i < N; i++) out[i] *= 2;  //@part
#pragma omp target update from(out) nowait  //@update
#ifdef FIXED
#pragma omp taskwait
#endif
    CHECK(out[N - 1] == 4);  //@read
#pragma omp taskwait
  }

#pragma omp target map(from : out) nowait  //@back
  for (int i = 0; i < N; i++) out[i] = 5;
#ifdef FIXED
#pragma omp taskwait
#endif
  CHECK(out[0] == 5);  //@early
#pragma omp taskwait
  return finish(failures, 0);
}
