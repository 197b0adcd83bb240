//! The handles and descriptors of the math libraries.

use std::sync::Mutex;

use scabbard_api::gpu::libraries::{Action, LibraryCall, Role};
use scabbard_api::gpu::{GpuCall, StreamName};
use scabbard_api::{Arguments, Effect, Memory};
use scabbard_recorder::{allocations, lock};
use scabbard_routines::{Call, Objects, ProgramMemory, Refusal, Work};

use crate::ffi::{read_bytes, read_word};

static OBJECTS: Mutex<Objects> = Mutex::new(Objects::new());

/// What the host can read. On the CPU device, that includes device memory.
pub(super) struct HostsView;

impl ProgramMemory for HostsView {
    fn read(&self, address: u64, bytes: &mut [u8]) {
        read_bytes(address, bytes);
    }

    fn kind_at(&self, address: u64) -> Memory {
        allocations::find(address).map_or(Memory::Pageable, |allocation| allocation.memory)
    }
}

fn with_memory(call: &LibraryCall) -> Call<'_> {
    Call {
        function: call.function,
        words: &call.words,
        memory: &HostsView,
    }
}

/// `None` unless the call is a routine.
pub(super) fn stream_of(call: &LibraryCall) -> Option<StreamName> {
    if !call.function.action.is_a_routine() {
        return None;
    }
    Some(lock(&OBJECTS).stream_of(&with_memory(call)))
}

pub(super) fn work_of(call: &LibraryCall) -> Result<Work, Refusal> {
    lock(&OBJECTS).work_of(&with_memory(call))
}

/// For a call that has succeeded.
pub(super) fn apply(call: &LibraryCall) {
    let call = with_memory(call);
    let handle = match call.find(Role::Out) {
        Some(out) => read_word(out, call.function.handle_bytes()),
        None => call.handle(),
    };
    // If its arguments make no sense, the routines that need the object will say so.
    let _ = lock(&OBJECTS).apply(&call, handle);
}

/// The arguments of a copy, none of which is a struct.
struct PlainWords([u64; 8]);

impl Arguments for PlainWords {
    type Word = u64;

    fn count(&self) -> usize {
        self.0.len()
    }

    fn word(&self, position: usize) -> u64 {
        self.0[position]
    }

    fn load(&self, address: u64, bytes: u64) -> u64 {
        read_word(address, bytes)
    }
}

/// A call such as `cublasSetVector` follows the rules of the runtime's own copies.
pub(super) fn as_a_copy(call: &LibraryCall) -> Option<GpuCall> {
    if call.function.action != Action::Transfer {
        return None;
    }
    let (name, words) = scabbard_routines::copy_of(&with_memory(call)).ok()?;
    let name = format!("{}{name}", call.function.vendor.prefix());
    let Some(Effect::Gpu(copy)) = scabbard_api::describe(&name) else {
        unreachable!("`{name}` has a row")
    };
    Some(copy.decode(&PlainWords(words)))
}
