// Each function is one of OpenSHMEM's ways to order an access, and races without it.
// expect: pairs
#include <shmem.h>

#include "case.h"

static int me, data[4], flag, source;
static long lock;
volatile int seen;

static void fence_and_flag(void) {
  if (me == 0) {
    shmem_int_p(&data[0], 1, 1);  //@flag
    FIX(shmem_fence());
    shmem_int_p(&flag, 1, 1);
  } else {
    shmem_int_wait_until(&flag, SHMEM_CMP_EQ, 1);
    flag = 0;
    seen = data[0];  //@flag
  }
}

static void heap_and_quiet(void) {
  int* block = shmem_malloc(8 * sizeof(int));
  if (me == 0) shmem_int_iput(block, data, 2, 1, 3, 1);  //@quiet
  FIX(shmem_quiet());
  shmem_sync_all();
  if (me == 1) seen = block[1] + block[3] + block[5];
  if (me == 1) seen = block[4];  //@quiet
  shmem_free(block);
}

static void under_a_lock(void) {
  FIX(shmem_set_lock(&lock));
  if (me == 0) shmem_int_p(&data[1], 1, 1);  //@lock
  if (me == 1) seen = data[1];  //@lock
  FIX(shmem_clear_lock(&lock));
}

// A barrier completes only the default context.
static void another_context(void) {
  shmem_ctx_t context;
  shmem_ctx_create(0, &context);
  if (me == 0) shmem_ctx_int_put_nbi(context, &data[2], &source, 1, 1);  //@context
  FIX(shmem_ctx_quiet(context));
  shmem_barrier_all();
  if (me == 1) seen = data[2];  //@context
  shmem_ctx_destroy(context);
}

int main(void) {
  shmem_init();
  me = shmem_my_pe();
  fence_and_flag(), heap_and_quiet(), under_a_lock(), another_context();
  shmem_finalize();
  return finish(0, 0);
}
