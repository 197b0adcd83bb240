//! Cuts a function at its pauses, so that a plain call can resume it.

use llvm_sys::prelude::LLVMValueRef;

use crate::Value;
use crate::handles::raw_values;

/// The parameters through which a function is resumed, and the layout of what it keeps meanwhile.
pub struct Resumption {
    /// Zero for the start, or else the pause to go on from, counting from one.
    pub from: Value,
    /// What that pause returns.
    pub answer: Value,
    /// Aligned to 64 bytes, and shared by `threads` callers, of which this is number `thread`.
    pub memory: Value,
    pub thread: Value,
    pub threads: u64,
    /// The memory before this is not for it to use.
    pub first_byte: u64,
    /// So many leading parameters point to what does not change between calls.
    pub constant_parameters: u32,
}

/// `Resumption` in `resumable.cpp`.
#[repr(C)]
struct RawResumption {
    from: LLVMValueRef,
    answer: LLVMValueRef,
    memory: LLVMValueRef,
    thread: LLVMValueRef,
    threads: u64,
    first_byte: u64,
    constant_parameters: u32,
}

pub struct Resumable {
    pub memory_bytes: u64,
    /// How many instructions a copy for each value of `from` would come to.
    pub reach: usize,
}

unsafe extern "C" {
    fn scabbard_make_resumable(
        function: LLVMValueRef,
        pauses: *const LLVMValueRef,
        count: usize,
        how: RawResumption,
        reach: &mut usize,
    ) -> u64;
}

/// Void functions whose stack variables hold nothing across a pause.
impl Value {
    /// Makes it return at each of the calls `pauses`, which are erased.
    pub fn make_resumable(self, pauses: &[Self], how: Resumption) -> Resumable {
        let how = RawResumption {
            from: how.from.raw(),
            answer: how.answer.raw(),
            memory: how.memory.raw(),
            thread: how.thread.raw(),
            threads: how.threads,
            first_byte: how.first_byte,
            constant_parameters: how.constant_parameters,
        };
        let pauses = raw_values(pauses);
        let mut reach = 0;
        let memory_bytes = llvm!(scabbard_make_resumable(
            self.raw(),
            pauses.as_ptr(),
            pauses.len(),
            how,
            &mut reach
        ));
        Resumable {
            memory_bytes,
            reach,
        }
    }
}
