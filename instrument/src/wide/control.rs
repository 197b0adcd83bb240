//! Writes a gang's branches and loops.
//!
//! Each block is written once, after all that lead to it, and is skipped unless some lane has come.
//! A branch only notes which lanes go where, and what they bring to the phis there. Those notes are
//! variables, which the optimiser then puts into registers.

use std::collections::HashMap;

use scabbard_ir::Comparison::LLVMIntEQ;
use scabbard_ir::Opcode::{LLVMAnd, LLVMOr, LLVMPHI, LLVMSwitch, LLVMXor};
use scabbard_ir::Value;

use super::divergence::Divergence;
use super::writer::Writer;
use crate::plan::{Block, Flow};

struct Control<'a, 'b> {
    writer: &'a mut Writer<'b>,
    flow: &'a Flow,
    divergence: &'a Divergence,
    /// For each block, the lanes that have come to it. Unless it has a mask of its own, this only
    /// says whether any have.
    arrivals: Vec<Value>,
    /// For each phi.
    variables: HashMap<Value, Value>,
}

/// The lanes that take an edge.
#[derive(Clone, Copy)]
struct Takers {
    mask: Value,
    are_any: Value,
}

pub(super) fn write(writer: &mut Writer, flow: &Flow) {
    let all_lanes = writer.mask;
    let divergence = &writer.shapes.divergence;
    let mut arrivals = Vec::new();
    let mut variables = HashMap::new();
    for (number, block) in flow.blocks.iter().enumerate() {
        let has_a_mask = divergence.has_its_own_mask(number) || flow.is_doomed(number);
        let ty = if has_a_mask {
            all_lanes.ty()
        } else {
            writer.module.int(1)
        };
        arrivals.push(writer.add_variable(ty));
        for phi in block.phis() {
            let mut ty = phi.ty();
            if writer.shapes.get(phi).pattern.is_none() {
                ty = ty.vector(writer.lanes);
            }
            variables.insert(phi, writer.add_variable(ty));
        }
    }
    let mut control = Control {
        writer,
        flow,
        divergence,
        arrivals,
        variables,
    };
    control.write_block_and_children(0, &divergence.children(0, flow), all_lanes);
}

impl Control<'_, '_> {
    fn load(&self, variable: Value) -> Value {
        self.writer
            .builder()
            .load(variable.allocated_type(), variable)
    }

    fn clear(&self, variable: Value) {
        self.writer
            .builder()
            .store(variable.allocated_type().zero(), variable);
    }

    /// Clearing the phis' variables too keeps them from living through the loops around them.
    fn expect(&self, blocks: &[Block]) {
        for &block in blocks {
            self.clear(self.arrivals[block]);
            for phi in self.flow.blocks[block].phis() {
                self.clear(self.variables[&phi]);
            }
        }
    }

    fn mask_of(&self, block: Block, parents_mask: Value) -> Value {
        let arrived = self.load(self.arrivals[block]);
        if arrived.ty() != parents_mask.ty() {
            return parents_mask;
        }
        if !self.flow.is_doomed(block) {
            return arrived;
        }
        // The first thread to fail ends the kernel.
        let builder = self.writer.builder();
        builder.binary(
            LLVMAnd,
            arrived,
            builder.subtract(arrived.ty().zero(), arrived),
        )
    }

    fn have_any_come(&self, block: Block) -> Value {
        self.writer
            .builder()
            .is_not_zero(self.load(self.arrivals[block]))
    }

    fn write_tree(&mut self, block: Block, parents_mask: Value) {
        let [inside, after] = [(); 2].map(|()| self.writer.function.append_block());
        self.writer
            .builder()
            .branch(self.have_any_come(block), inside, after);
        self.writer.end = inside;
        let mask = self.mask_of(block, parents_mask);
        if self.flow.is_a_header(block) {
            self.write_loop(block, mask);
        } else {
            self.write_block_and_children(block, &self.divergence.children(block, self.flow), mask);
        }
        self.writer.builder().jump(after);
        self.writer.end = after;
    }

    fn write_loop(&mut self, header: Block, entering: Value) {
        let flow = self.flow;
        let (inside, exits): (Vec<_>, Vec<_>) =
            (self.divergence.children(header, flow).into_iter())
                .partition(|it| flow.is_inside(*it, header) || flow.is_doomed(*it));
        self.expect(&exits);
        let [round, after] = [(); 2].map(|()| self.writer.function.append_block());
        self.writer.builder().jump(round);
        self.writer.end = round;
        let mask = self.mask_of(header, entering);
        self.clear(self.arrivals[header]);
        self.write_block_and_children(header, &inside, mask);
        self.writer
            .builder()
            .branch(self.have_any_come(header), round, after);
        self.writer.end = after;
        for exit in exits {
            self.write_tree(exit, entering);
        }
    }

    fn write_block_and_children(&mut self, number: Block, children: &[Block], mask: Value) {
        self.writer.mask = mask;
        let block = self.flow.blocks[number];
        for instruction in block.instructions() {
            if instruction.opcode() == Some(LLVMPHI) {
                let value = self.load(self.variables[&instruction]);
                self.writer.define(instruction, value);
            } else if instruction != block.terminator() {
                self.writer.write(instruction);
            }
        }
        self.leave(number, children);
        for &child in children {
            self.write_tree(child, mask);
        }
    }

    fn leave(&mut self, from: Block, children: &[Block]) {
        let block = self.flow.blocks[from];
        let mut targets = self.flow.successors[from].clone();
        targets.sort_unstable();
        targets.dedup();
        let brought_to = |phi: Value| phi.value_from(block).expect("it is a predecessor");
        let mut needed = Vec::new();
        for &to in &targets {
            needed.extend(self.flow.blocks[to].phis().into_iter().map(brought_to));
        }
        if targets.len() > 1 {
            needed.push(block.terminator().operand(0));
        }
        let settled = self.writer.settle(&needed);
        self.expect(children);

        let condition = needed.last().map(|it| settled.get(*it, self.writer));
        for &to in &targets {
            let takers = match condition {
                Some(condition) if targets.len() > 1 => self.takers(from, to, condition),
                _ => Takers {
                    mask: self.writer.mask,
                    are_any: self.writer.module.bool(true),
                },
            };
            let builder = self.writer.builder();
            let has_a_mask = self.arrivals[to].allocated_type() == takers.mask.ty();
            let mut arrived = if has_a_mask {
                takers.mask
            } else {
                takers.are_any
            };
            // Elsewhere, the last edge that is written is the one that all lanes take.
            let is_a_meeting = self.divergence.is_a_meeting(to);
            if is_a_meeting {
                arrived = builder.binary(LLVMOr, self.load(self.arrivals[to]), arrived);
            }
            builder.store(arrived, self.arrivals[to]);

            for phi in self.flow.blocks[to].phis() {
                let variable = self.variables[&phi];
                let mut value = if variable.allocated_type() == phi.ty() {
                    settled.first(brought_to(phi), self.writer)
                } else {
                    settled.vector(brought_to(phi), self.writer)
                };
                if is_a_meeting {
                    value = builder.select(
                        self.writer.lanes_in(takers.mask),
                        value,
                        self.load(variable),
                    );
                }
                builder.store(value, variable);
            }
        }
    }

    /// `condition` is what the branch depends on: one number, or a vector.
    fn takers(&self, from: Block, to: Block, condition: Value) -> Takers {
        let builder = self.writer.builder();
        let branch = self.flow.blocks[from].terminator();
        let successors = &self.flow.successors[from];
        let is_uniform = condition.ty().lanes().is_none();
        let not = |truth: Value| builder.binary(LLVMXor, truth, truth.ty().all_ones());
        // For a vector, each of these gives a mask.
        let as_bits = |truth: Value| {
            if is_uniform {
                truth
            } else {
                self.writer.bits_of(truth)
            }
        };
        let equals = |case: Value| as_bits(builder.compare(LLVMIntEQ, condition, case));
        let mut takes;
        if branch.opcode() == Some(LLVMSwitch) {
            // Its first successor is its default, which is taken unless some other is.
            let is_the_default = successors[0] == to;
            takes = not(equals(condition));
            for (index, target) in successors[1..].iter().enumerate() {
                if (*target == to) != is_the_default {
                    let case = branch.case_value(index);
                    let case = if is_uniform {
                        case
                    } else {
                        self.writer.splat(case)
                    };
                    takes = builder.binary(LLVMOr, takes, equals(case));
                }
            }
            if is_the_default {
                takes = not(takes);
            }
        } else if successors[0] == to {
            takes = as_bits(condition);
        } else {
            takes = not(as_bits(condition));
        }

        let all = self.writer.mask;
        if is_uniform {
            return Takers {
                mask: builder.select(takes, all, all.ty().zero()),
                are_any: takes,
            };
        }
        let mask = builder.binary(LLVMAnd, takes, all);
        Takers {
            mask,
            are_any: builder.is_not_zero(mask),
        }
    }
}
