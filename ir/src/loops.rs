use std::ffi::c_void;
use std::ptr::null_mut;

use llvm_sys::prelude::LLVMValueRef;

use crate::{Block, Value};

type Visit = extern "C" fn(*mut c_void, *mut c_void, *const Block, usize, Value);

unsafe extern "C" {
    fn scabbard_visit_counted_loops(function: Value, context: *mut c_void, visit: Visit);
    fn scabbard_loop_rounds(counted: *mut c_void) -> LLVMValueRef;
    fn scabbard_loop_progression(
        counted: *mut c_void,
        user: Value,
        pointer: Value,
        start: *mut LLVMValueRef,
        step: *mut LLVMValueRef,
    ) -> bool;
}

/// An innermost loop whose number of rounds is known on entry. Its methods add instructions before `entry`.
pub struct CountedLoop {
    raw: *mut c_void,
    /// Those that run in every round are in the order that they run.
    pub instructions: Vec<Value>,
    /// The branch into the loop.
    pub entry: Value,
}

impl CountedLoop {
    pub fn rounds(&self) -> Option<Value> {
        Value::maybe(llvm!(scabbard_loop_rounds(self.raw)))
    }

    /// The first value and the step of `pointer`, if `user` runs in every round and the step never changes.
    pub fn progression(&self, user: Value, pointer: Value) -> Option<(Value, Value)> {
        let (mut start, mut step) = (null_mut(), null_mut());
        llvm!(scabbard_loop_progression(self.raw, user, pointer, &mut start, &mut step))
            .then_some((Value(start), Value(step)))
    }
}

/// Functions.
impl Value {
    /// `visit` must not change the control flow.
    pub fn for_each_counted_loop(self, visit: fn(&CountedLoop)) {
        extern "C" fn call(context: *mut c_void, raw: *mut c_void, blocks: *const Block, count: usize, entry: Value) {
            let (visit, blocks) =
                llvm!((*context.cast::<fn(&CountedLoop)>(), std::slice::from_raw_parts(blocks, count)));
            visit(&CountedLoop {
                raw,
                instructions: blocks.iter().flat_map(|block| block.instructions()).collect(),
                entry,
            });
        }
        llvm!(scabbard_visit_counted_loops(self, (&raw const visit).cast_mut().cast(), call));
    }
}
