//! The runtime that is linked into a checked program. It turns the program's calls into the trace's
//! neutral events, and hands its accesses to the recorder.
//!
//! Each module uses only those on the rows below its own, and the `recorder` crate:
//!
//! | Modules | Their job |
//! | --- | --- |
//! | `entry` | What instrumented and prebuilt code calls |
//! | `dispatch`, `lifecycle` | Send a call to its API's module; start and end the trace |
//! | `c_library` | The buffers of the C and C++ libraries' calls |
//! | `host`, `job`, `labels` | Threads and the heap; MPI, SHMEM and NCCL; NVTX's ranges and names |
//! | `cuda`, `opencl`, `offload` | The order that each GPU API gives |
//! | `memory_errors` | Bad buffers, bad frees, unread errors and leaks |
//! | `devices`, `start_ups` | What work touched, wherever it ran; work that never ran |
//! | `advice` | Hints on waits and transfers |
//! | `call`, `limit` | A call in progress; holding calls back at the end of a bounded run |
//! | `process` | Giving up, and forked children |
//! | `thread` | Each thread's state, and its releases and acquires |
//! | `ffi`, `heap_blocks` | Raw arguments, and other libraries' functions; the heap's live blocks |
//!
//! Locks are taken in the order of this list, and before any of the recorder's. A lock that is not
//! listed is never held while another of the runtime's is taken.
//!
//! 1. the calling thread's state, and then that of the thread that it helps;
//! 2. one of the job's tables, OpenCL's state, or a graph's executable and then the captures and the graphs;
//! 3. the device variables, the streams, or a GPU's arena;
//! 4. the recorder of finished work, and then the list of pending work;
//! 5. OpenCL's buffers, and then one of its arenas;
//! 6. the freed blocks of the heap, and then the objects that have been released.

mod advice;
mod c_library;
mod call;
mod cuda;
mod devices;
mod dispatch;
mod entry;
mod ffi;
mod heap_blocks;
mod host;
mod job;
mod labels;
mod lifecycle;
mod limit;
mod memory_errors;
mod offload;
mod opencl;
mod process;
mod start_ups;
mod thread;
