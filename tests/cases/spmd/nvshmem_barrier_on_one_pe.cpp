// One NVSHMEM processing element skips a barrier that the others enter.
// expect: collective-mismatch(barrier)
#include <nvshmem_host.h>

#include "case.h"

int main() {
  nvshmemx_hostlib_init_attr(0, nullptr);
  if (PICK(nvshmem_my_pe(), nvshmem_n_pes()) > 0) nvshmem_barrier_all();  //@barrier
  nvshmemx_hostlib_finalize();
}
