//! Makes sure of guesses and checks before anything depends on them.
//!
//! A *segment* is a run of one block's instructions that has all its tests before its first effect.
//! So if a test fails, the segment can start again, and is then run lane by lane. That way has each
//! check and report just as the thread had it.

use std::collections::{HashMap, HashSet};

use scabbard_ir::{BasicBlock, Value};

use super::lanes::Guesses;
use super::shapes::inputs_of;
use super::writer::Writer;
use super::{pauses, records};
use crate::checks::Report;

pub(super) struct Segment {
    /// Where a failed test leads. It is still empty.
    slow_way: BasicBlock,
    instructions: Vec<Value>,
    passed: HashSet<Value>,
    /// Tests that need only be made before the first effect.
    put_off: Vec<Value>,
    has_an_effect: bool,
}

/// Values that are right whether or not their guesses were. Each is one number or a vector.
pub(super) struct Settled(HashMap<Value, Value>);

impl Settled {
    /// One number if it is uniform, or else a vector.
    pub(super) fn get(&self, original: Value, writer: &Writer) -> Value {
        match self.0.get(&original) {
            Some(value) => *value,
            None => writer.number_or_vector(original),
        }
    }

    /// It must be uniform, or else be no guess and have a pattern.
    pub(super) fn first(&self, original: Value, writer: &Writer) -> Value {
        match self.0.get(&original) {
            Some(value) => *value,
            None => writer.first(original),
        }
    }

    pub(super) fn vector(&self, original: Value, writer: &Writer) -> Value {
        match self.0.get(&original) {
            Some(value) if value.ty() == original.ty() => writer.splat(*value),
            Some(value) => *value,
            None => writer.vector(original),
        }
    }
}

impl Writer<'_> {
    /// For any instruction but a phi or a branch.
    pub(super) fn write(&mut self, instruction: Value) {
        self.location = instruction.location();
        if pauses::reason_for(instruction).is_some() || pauses::reads_a_lane(instruction) {
            let settled = self.settle(&instruction.arguments());
            self.write_pause(instruction, &settled);
            return;
        }
        if self.shapes.is_derived(instruction) {
            self.write_derived(instruction);
        } else if let Some(report) = Report::of(instruction) {
            self.put_off_a_test(report.is_fine);
        } else {
            self.make_sure_of(&inputs_of(instruction));
            if instruction.may_write() && !records::only_notes_a_read(instruction) {
                self.begin_effects();
            }
            self.write_operation(instruction);
        }
        if let Some(segment) = &mut self.segment {
            segment.instructions.push(instruction);
        }
    }

    /// Ends the segment. What it gives can be used until the next one starts.
    pub(super) fn settle(&mut self, originals: &[Value]) -> Settled {
        let mut guesses = originals.to_vec();
        guesses.retain(|it| self.shapes.get(*it).is_a_guess);
        self.make_sure_of(&guesses);
        let values = self.end_segment(&guesses);
        Settled(guesses.into_iter().zip(values).collect())
    }

    fn open_tests_of(&self, originals: &[Value]) -> Vec<Value> {
        let mut open = Vec::new();
        for test in originals.iter().flat_map(|it| self.form(*it).tests) {
            let has_passed = (self.segment.as_ref()).is_some_and(|it| it.passed.contains(&test));
            if !has_passed && !open.contains(&test) {
                open.push(test);
            }
        }
        open
    }

    fn make_sure_of(&mut self, originals: &[Value]) {
        if self.open_tests_of(originals).is_empty() {
            return;
        }
        self.make_room_for_tests();
        for test in self.open_tests_of(originals) {
            self.go_on_if(test);
        }
    }

    fn put_off_a_test(&mut self, is_fine: Value) {
        if self.shapes.get(is_fine).is_a_guess {
            self.make_sure_of(&[is_fine]);
            if self.form(is_fine).value.as_integer() == Some(1) {
                return;
            }
        }
        self.make_room_for_tests();
        self.make_sure_of(&[is_fine]);
        let mut test = self.number_or_vector(is_fine);
        if test.ty().lanes().is_some() {
            test = self.holds_in_running_lanes(test);
        }
        self.open_segment().put_off.push(test);
    }

    fn make_room_for_tests(&mut self) {
        if self.segment.as_ref().is_some_and(|it| it.has_an_effect) {
            self.end_segment(&[]);
        }
    }

    fn open_segment(&mut self) -> &mut Segment {
        let function = self.function;
        self.segment.get_or_insert_with(|| Segment {
            slow_way: function.append_block(),
            instructions: Vec::new(),
            passed: HashSet::new(),
            put_off: Vec::new(),
            has_an_effect: false,
        })
    }

    fn go_on_if(&mut self, test: Value) {
        let segment = self.open_segment();
        segment.passed.insert(test);
        let slow_way = segment.slow_way;
        let next = self.function.append_block();
        self.builder().likely_branch(test, next, slow_way);
        self.end = next;
    }

    fn begin_effects(&mut self) {
        let Some(segment) = &mut self.segment else {
            return;
        };
        segment.has_an_effect = true;
        let put_off = std::mem::take(&mut segment.put_off);
        let builder = self.builder();
        if let Some(all) = put_off
            .into_iter()
            .reduce(|all, test| builder.both(all, test))
        {
            self.go_on_if(all);
        }
    }

    /// Gives each of `wanted` as one number if it is uniform, or else as a vector.
    fn end_segment(&mut self, wanted: &[Value]) -> Vec<Value> {
        self.begin_effects();
        self.latest_struct = None;
        let Some(segment) = self.segment.take() else {
            return wanted.iter().map(|it| self.result(*it)).collect();
        };
        let (derived, kept): (Vec<_>, Vec<_>) =
            (self.needed_after(&segment).into_iter()).partition(|it| self.shapes.is_derived(*it));
        let results = [&kept, wanted].concat();
        let fast: Vec<_> = results.iter().map(|it| self.result(*it)).collect();
        let fast_end = std::mem::replace(&mut self.end, segment.slow_way);
        let slow = self.lane_by_lane(&segment.instructions, &results, Guesses::MayBeWrong);
        let pairs: Vec<_> = fast.into_iter().zip(slow).collect();
        let mut joined = self.join(fast_end, &pairs);

        for instruction in &segment.instructions {
            self.forms.remove(instruction);
        }
        let settled = joined.split_off(kept.len());
        for (original, value) in kept.into_iter().zip(joined) {
            self.define(original, value);
        }
        for original in derived {
            self.write_derived(original);
        }
        settled
    }

    fn result(&self, original: Value) -> Value {
        if self.shapes.get(original).is_uniform {
            self.first(original)
        } else {
            self.vector(original)
        }
    }

    /// In order.
    fn needed_after(&self, segment: &Segment) -> Vec<Value> {
        let members: HashSet<_> = segment.instructions.iter().copied().collect();
        let mut needed = HashSet::new();
        for &instruction in segment.instructions.iter().rev() {
            let needs_it = |user: &Value| {
                !members.contains(user) || (needed.contains(user) && self.shapes.is_derived(*user))
            };
            if instruction.users().iter().any(needs_it) {
                needed.insert(instruction);
            }
        }
        let in_order = segment.instructions.iter().copied();
        in_order.filter(|it| needed.contains(it)).collect()
    }
}
