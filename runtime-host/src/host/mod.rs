//! Order among host threads, and between a running kernel and the host; and what host libraries do
//! with memory.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod allocator;
mod annotations;
pub(crate) mod broken_heap;
mod c11_threads;
mod channels;
mod descriptors;
pub(crate) mod heap;
pub(crate) mod kokkos;
pub(crate) mod nvtx;
mod openmp;
mod own_locks;
pub(crate) mod pools;
mod pthreads;
pub(crate) mod reuse;

pub(crate) use own_locks::find_memory_hooks;
pub(crate) use pthreads::thread_ends;
