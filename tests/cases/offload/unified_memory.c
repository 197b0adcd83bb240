// What orders a deferred target region with the host, and with another region.
// flags: -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu
// each: -O0 | -O2
// expect: pairs
#include "case.h"

#pragma omp requires unified_shared_memory
enum { N = 1024 };

static void a_taskwait(int* data) {
#pragma omp target teams distribute parallel for nowait
  for (int i = 0; i < N; i++) data[i] = 3;  //@taskwait
#ifdef FIXED
#pragma omp taskwait
#endif
  CHECK(data[N - 1] == 3);  //@taskwait
}

static void a_taskgroup(int* data) {
#ifdef FIXED
#pragma omp taskgroup
#endif
  {
#pragma omp target nowait
    data[0] = 3;  //@taskgroup
  }
  CHECK(data[0] == 3);  //@taskgroup
}

static void a_dependence(int* data) {
#pragma omp target nowait depend(out : data[0])
  data[0] = 3;  //@depend
#pragma omp target nowait depend(in : data[PICK(1, 0)])
  data[2] = data[0];  //@depend
}

static void no_nowait(int* data) {
  int sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < N; i++) sum += data[i] = 2;
#pragma omp parallel for
  for (int i = 0; i < N; i++) data[i]++;
  CHECK(sum == 2 * N && data[7] == 3);
}

int main(void) {
  void (*rules[])(int*) = {a_taskwait, a_taskgroup, a_dependence, no_nowait};
  for (int i = 0; i < 4; i++) {
    rules[i](calloc(N, sizeof(int)));
#pragma omp taskwait
  }
  return finish(failures, 0);
}
