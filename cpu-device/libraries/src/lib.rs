//! The vendors' math libraries and NCCL, on the CPU device.
//!
//! A link gives the program a stub for each of their functions that it uses, and the stubs all call
//! the one entry here. `api/` says what a function's arguments are, and `routines/` what steps it
//! takes. Those are put on the handle's stream as a host function, so they are as asynchronous as
//! a kernel. The tracer sees the program's call, and nothing of what happens here.
//!
//! Each module uses only those on the rows below its own:
//!
//! | Modules | Their job |
//! | --- | --- |
//! | `entry` | What the stubs call |
//! | `calls`, `nccl` | Carry out a call of a math library, or of NCCL |
//! | `answers`, `generators` | Questions; the state of the generators of random numbers |
//! | `compute` | The arithmetic |
//! | `status`, `xorwow` | Each library's error codes; a sequence of random numbers |
//! | `device`, `memory` | The CPU device's streams; the program's memory |

mod answers;
mod calls;
mod compute;
mod device;
mod entry;
mod generators;
mod memory;
mod nccl;
mod status;
mod xorwow;

use std::sync::{Mutex, MutexGuard};

/// A panic cannot leave this library, since its entry aborts, so no lock is ever seen poisoned.
fn lock<Value>(mutex: &Mutex<Value>) -> MutexGuard<'_, Value> {
    mutex.lock().expect("a panic aborts")
}
