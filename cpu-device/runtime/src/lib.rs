//! The CUDA and HIP runtime APIs, on the CPU.
//!
//! Each stream with work has a thread of its own, so streams really are asynchronous, and all of
//! them make progress even on one core. Nothing here is shared with the tracer's model of streams
//! but the rules in `api/`, so each tests the other.
//!
//! Each module uses only those on the lines below its own:
//!
//! - `exports`, and `calls`, which carries out a decoded call;
//! - `launch`, `transfer`, `values`, `events`, `ipc` and `virtual_memory`;
//! - `rtc`, which compiles and loads modules;
//! - `streams`, which orders streams, and `stream`, which runs one;
//! - `nested`, which runs what kernels launch;
//! - `kernel`, which runs a grid, and `limits`;
//! - `registry`, `memory` and `tensor_map`;
//! - `pools`, `physical`, `shared_files` and `device`;
//! - `observer`, `error`, `capacity`, `layout`, `signals` and `spin`.

mod calls;
mod capacity;
mod device;
mod error;
mod events;
mod exports;
mod ipc;
mod kernel;
mod launch;
mod layout;
mod limits;
mod memory;
mod nested;
mod observer;
mod physical;
mod pools;
mod registry;
mod rtc;
mod shared_files;
mod signals;
mod spin;
mod stream;
mod streams;
mod tensor_map;
mod transfer;
mod values;
mod virtual_memory;

use std::sync::{Mutex, MutexGuard};

/// A panic cannot leave this library, since its entry points abort, so no lock is ever seen poisoned.
fn lock<Value>(mutex: &Mutex<Value>) -> MutexGuard<'_, Value> {
    mutex.lock().expect("a panic aborts")
}
