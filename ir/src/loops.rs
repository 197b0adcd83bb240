//! Loop analysis and surgery, which `loops.cpp` does with LLVM's C++ API.

use std::collections::HashSet;
use std::ffi::c_void;
use std::ptr::null_mut;

use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMValueRef};

use crate::function::instructions_in;
use crate::handles::raw_values;
use crate::{BasicBlock, Value};

type LoopCallback =
    extern "C" fn(*mut c_void, *mut c_void, *const LLVMBasicBlockRef, usize, LLVMValueRef);

unsafe extern "C" {
    fn scabbard_visit_counted_loops(
        function: LLVMValueRef,
        context: *mut c_void,
        visit: LoopCallback,
    );
    fn scabbard_loop_rounds(counted: *mut c_void) -> LLVMValueRef;
    fn scabbard_loop_progression(
        counted: *mut c_void,
        value: LLVMValueRef,
        start: *mut LLVMValueRef,
        step: *mut LLVMValueRef,
    ) -> bool;
    fn scabbard_loop_always_runs(counted: *mut c_void, instruction: LLVMValueRef) -> bool;
    fn scabbard_loop_fall_back_unless(
        counted: *mut c_void,
        tests: *const LLVMValueRef,
        count: usize,
    );
    fn scabbard_cut_into_strips(
        entry: LLVMValueRef,
        latch_branch: LLVMValueRef,
        rounds: LLVMValueRef,
    );
    fn scabbard_order_blocks(function: LLVMValueRef);
    fn scabbard_visit_blocks_in_loops(
        function: LLVMValueRef,
        context: *mut c_void,
        visit: extern "C" fn(*mut c_void, LLVMBasicBlockRef),
    );
    fn scabbard_visit_innermost_loop(
        inside: LLVMBasicBlockRef,
        context: *mut c_void,
        visit: extern "C" fn(*mut c_void, LLVMBasicBlockRef),
    );
    fn scabbard_ask_for_full_unrolling(header: LLVMBasicBlockRef);
    fn scabbard_copy_before(
        instruction: LLVMValueRef,
        operands: *const LLVMValueRef,
        before: LLVMValueRef,
    ) -> LLVMValueRef;
}

/// An innermost loop whose number of rounds is known on entry. Its methods add instructions before
/// `entry`.
pub struct CountedLoop {
    raw: *mut c_void,
    /// In the order in which a round runs them.
    pub instructions: Vec<Value>,
    /// The branch into the loop.
    pub entry: Value,
}

/// A counted loop that is to run in strips, so that a few odd rounds do not send all of it to its
/// fallback.
pub struct Strips {
    entry: Value,
    latch_branch: Value,
    rounds: Value,
}

impl Strips {
    /// Not while its function's loops are being visited.
    pub fn cut(self) {
        llvm!(scabbard_cut_into_strips(
            self.entry.raw(),
            self.latch_branch.raw(),
            self.rounds.raw()
        ));
    }
}

impl CountedLoop {
    pub fn strips(&self, rounds: Value) -> Option<Strips> {
        let leads_back =
            |it: &&Value| it.next().is_none() && it.block().successors().contains(&self.header());
        let latch_branch = self
            .instructions
            .iter()
            .find(leads_back)
            .filter(|it| it.opcode() == Some(crate::Opcode::LLVMBr))?;
        Some(Strips {
            entry: self.entry,
            latch_branch: *latch_branch,
            rounds,
        })
    }

    pub fn rounds(&self) -> Option<Value> {
        Value::maybe(llvm!(scabbard_loop_rounds(self.raw)))
    }

    pub fn header(&self) -> BasicBlock {
        self.instructions[0].block()
    }

    /// The first value and the step of an integer or pointer, if the step never changes.
    pub fn progression(&self, value: Value) -> Option<(Value, Value)> {
        let mut start = null_mut();
        let mut step = null_mut();
        if !llvm!(scabbard_loop_progression(
            self.raw,
            value.raw(),
            &mut start,
            &mut step
        )) {
            return None;
        }
        Some((Value::new(start), Value::new(step)))
    }

    pub fn always_runs(&self, instruction: Value) -> bool {
        llvm!(scabbard_loop_always_runs(self.raw, instruction.raw()))
    }

    /// Makes a copy of the loop, which runs in its place as soon as one of `tests` is false. They
    /// are instructions before `entry`, in order, and the last of them is the last there.
    pub fn fall_back_unless(&self, tests: &[Value]) {
        llvm!(scabbard_loop_fall_back_unless(
            self.raw,
            raw_values(tests).as_ptr(),
            tests.len()
        ));
    }
}

/// Instructions.
impl Value {
    /// A copy with other operands. `None` unless it can run there whatever they are, a divisor
    /// apart.
    pub fn copy_before(self, operands: &[Self], before: Self) -> Option<Self> {
        assert_eq!(operands.len(), self.operands().len());
        Self::maybe(llvm!(scabbard_copy_before(
            self.raw(),
            raw_values(operands).as_ptr(),
            before.raw()
        )))
    }
}

impl BasicBlock {
    /// For a loop's header. It has no effect unless the number of rounds is a constant.
    pub fn ask_for_full_unrolling(self) {
        llvm!(scabbard_ask_for_full_unrolling(self.raw()));
    }

    /// The blocks of the innermost loop around this one, with its header first. Empty if it is in
    /// none.
    pub fn innermost_loop(self) -> Vec<Self> {
        extern "C" fn add(blocks: *mut c_void, block: LLVMBasicBlockRef) {
            llvm!(&mut *blocks.cast::<Vec<BasicBlock>>()).push(BasicBlock::new(block));
        }
        let mut blocks = Vec::new();
        llvm!(scabbard_visit_innermost_loop(
            self.raw(),
            (&raw mut blocks).cast(),
            add
        ));
        blocks
    }
}

/// Functions.
impl Value {
    /// Lays its blocks out so that only a loop's own edges lead backwards, and each loop is in one
    /// piece.
    pub fn order_blocks(self) {
        llvm!(scabbard_order_blocks(self.raw()));
    }

    pub fn blocks_in_loops(self) -> HashSet<BasicBlock> {
        extern "C" fn add(blocks: *mut c_void, block: LLVMBasicBlockRef) {
            llvm!(&mut *blocks.cast::<HashSet<BasicBlock>>()).insert(BasicBlock::new(block));
        }
        let mut blocks = HashSet::new();
        llvm!(scabbard_visit_blocks_in_loops(
            self.raw(),
            (&raw mut blocks).cast(),
            add
        ));
        blocks
    }

    /// `visit` may change the control flow only through the loop's own methods.
    pub fn for_each_counted_loop(self, mut visit: &mut dyn FnMut(&CountedLoop)) {
        extern "C" fn call(
            context: *mut c_void,
            raw: *mut c_void,
            blocks: *const LLVMBasicBlockRef,
            count: usize,
            entry: LLVMValueRef,
        ) {
            let visit = llvm!(&mut *context.cast::<&mut dyn FnMut(&CountedLoop)>());
            let blocks = llvm!(std::slice::from_raw_parts(blocks, count));
            visit(&CountedLoop {
                raw,
                instructions: instructions_in(blocks),
                entry: Value::new(entry),
            });
        }
        llvm!(scabbard_visit_counted_loops(
            self.raw(),
            (&raw mut visit).cast(),
            call
        ));
    }
}
