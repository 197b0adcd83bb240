// Comes before the MPI's own header of this name. On the CPU device, every MPI takes device buffers.
#pragma once
#pragma GCC system_header

#if __has_include(<mpi.h>)
#include <mpi.h>
#endif
// Open MPI's may be on the path beside another MPI, and compiles only with its own `mpi.h`.
#if defined(OPEN_MPI) && __has_include_next(<mpi-ext.h>)
#include_next <mpi-ext.h>
#endif

#undef MPIX_CUDA_AWARE_SUPPORT
#undef MPIX_ROCM_AWARE_SUPPORT
#define MPIX_CUDA_AWARE_SUPPORT 1
#define MPIX_ROCM_AWARE_SUPPORT 1
#define MPIX_Query_cuda_support() 1
#define MPIX_Query_rocm_support() 1
