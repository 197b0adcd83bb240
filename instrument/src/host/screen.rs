//! Lets host code skip its marks while only a few buffers can be raced for.
//!
//! The runtime keeps a table, the [`Screen`], that says which addresses may matter. Marks that follow
//! each other in a block are gathered into a *batch*, and moved to a side block that runs only if the
//! table says so for one of them. Addresses that are a small constant apart, as a struct's fields
//! are, share one look at the table. So most marks cost no instruction of their own.
//!
//! A mark only ever moves up, past nothing that could order it, and never past another mark. So the
//! recorder hears of the same accesses in the same order, each before it is made.

use std::collections::HashSet;
use std::mem::offset_of;

use scabbard_abi::screen::{GRANULE_SHIFT, REACH, SCREEN, Screen};
use scabbard_ir::Comparison::LLVMIntEQ;
use scabbard_ir::Opcode::*;
use scabbard_ir::{AttributeSite, IrBuilder, Linkage, Module, Value};

use crate::loops::{self, neighbours};
use crate::marks::{self, MarkedAccess};

/// Addresses are rounded down to this, which leaves as much again for an access's own size.
const STEP: u64 = REACH / 2;
/// A longer batch would need too many addresses at once.
const MOST_MARKS: usize = 32;
/// Of the arithmetic that is moved up with a mark.
const MOST_DEPTH: usize = 6;

pub(super) fn guard_marks(function: Value) {
    if function.has_attribute(AttributeSite::Whole, "optnone") {
        return;
    }
    for block in function.blocks() {
        let mut batch = Batch::default();
        for instruction in block.instructions() {
            let is_a_mark = marks::is_mark(instruction);
            if is_a_mark && can_be_screened(instruction) {
                batch.add(instruction);
            } else if is_a_mark || !loops::is_quiet(instruction) {
                batch.close();
            } else if !batch.marks.is_empty() {
                batch.later.insert(instruction);
            }
        }
        batch.close();
    }
}

fn can_be_screened(mark: Value) -> bool {
    let access = MarkedAccess::of_mark(mark);
    let is_small = (1..=STEP).contains(&access.fixed_size().into());
    is_small && access.repeat.is_none() && !access.mark.may_set_a_flag()
}

fn addresses_of(mark: Value) -> Vec<Value> {
    let access = MarkedAccess::of_mark(mark);
    let mut addresses = vec![access.address];
    addresses.extend(access.source);
    addresses
}

#[derive(Default)]
struct Batch {
    marks: Vec<Value>,
    /// The instructions that come after its first mark.
    later: HashSet<Value>,
}

impl Batch {
    fn add(&mut self, mark: Value) {
        let addresses = addresses_of(mark);
        let fits = self.marks.len() < MOST_MARKS
            && addresses.iter().all(|it| self.can_move_up(*it, MOST_DEPTH));
        if fits {
            for address in addresses {
                self.move_up(address);
            }
        } else {
            self.close();
        }
        self.marks.push(mark);
    }

    /// Whether `value` can be worked out before the first mark.
    fn can_move_up(&self, value: Value, depth: usize) -> bool {
        if !self.later.contains(&value) {
            return true;
        }
        let is_arithmetic = matches!(
            value.opcode(),
            Some(
                LLVMGetElementPtr
                    | LLVMSExt
                    | LLVMZExt
                    | LLVMTrunc
                    | LLVMAdd
                    | LLVMSub
                    | LLVMMul
                    | LLVMShl
                    | LLVMOr
                    | LLVMAnd
            )
        );
        let mut operands = value.operands().into_iter();
        is_arithmetic && depth > 0 && operands.all(|it| self.can_move_up(it, depth - 1))
    }

    fn move_up(&mut self, value: Value) {
        if self.later.remove(&value) {
            for operand in value.operands() {
                self.move_up(operand);
            }
            value.move_before(self.marks[0]);
        }
    }

    fn close(&mut self) {
        let Some(&first) = self.marks.first() else {
            return;
        };
        let side_branch = first.detour_unless(self.none_matters(&IrBuilder::before(first)));
        for mark in self.marks.drain(..) {
            mark.move_before(side_branch);
        }
        self.later.clear();
    }

    fn none_matters(&self, builder: &IrBuilder) -> Value {
        let module = builder.module;
        let screen = screen_in(module);
        let mut seen = HashSet::new();
        let mut any_entry = module.int(8).zero();
        for address in self.marks.iter().flat_map(|mark| addresses_of(*mark)) {
            let (varying, constant) = neighbours::split(address);
            let excess = constant.rem_euclid(STEP as i64);
            if !seen.insert((varying, constant - excess)) {
                continue;
            }
            let rounded = builder.offset(address, module.u64(-excess as u64));
            // An address that is never used may be poison, on which no branch may depend.
            let low_bits = builder.freeze(builder.convert(rounded, module.int(32)));
            let index = builder.shift_down(low_bits, GRANULE_SHIFT.into());
            let entry_at = builder.offset(screen, builder.convert(index, module.int(64)));
            any_entry = builder.binary(LLVMOr, any_entry, builder.load(module.int(8), entry_at));
        }
        let long = module.int(64);
        let reasons_at = builder.offset(screen, module.u64(offset_of!(Screen, reasons) as u64));
        let any = builder.binary(
            LLVMOr,
            builder.convert(any_entry, long),
            builder.load(long, reasons_at),
        );
        builder.compare(LLVMIntEQ, any, long.zero())
    }
}

fn screen_in(module: Module) -> Value {
    const { assert!(offset_of!(Screen, entries) == 0) };
    match module.variable(SCREEN) {
        Some(screen) => screen,
        None => {
            let ty = module.int(64).array(size_of::<Screen>() as u64 / 8);
            module.declare_variable(SCREEN, ty, Linkage::LLVMExternalLinkage)
        }
    }
}
