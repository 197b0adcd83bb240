//! Writes a kernel's *plan*, from which the host works out what a launch touched, as
//! `scabbard_plan` describes.
//!
//! An access is *described* by the plan if its address, its size, the tests that guard it and the
//! ends of the loops around it all depend only on the launch's arguments and indices. Its mark is
//! then dropped. Any other is *recorded* by the kernel, one access at a time, so what is not
//! understood is only slower.
//!
//! To find reads of unwritten memory, the host must also know which of a read and a write came
//! first. Outside loops, that is the order of the code. In a loop whose accesses are all described
//! the host can go through the rounds. In any other loop that both reads and writes, and throughout
//! a kernel whose threads wait for each other in ways of their own, the kernel follows the order
//! itself, for as long as the memory is not fully written.

mod geometry;
pub(super) mod handoffs;
pub(super) mod inputs;
mod order;
mod phases;

use scabbard_abi::gpu::PLANNED_SITES;
use scabbard_ir::Value;
use scabbard_plan::{Plan, SiteNumber};

use self::handoffs::{Handoffs, Stages};
use self::inputs::GpuPlan;
use self::phases::PhaseWriter;
use crate::marks;
use crate::plan::{Flow, Nodes, Part, Purpose, parts_of_a_kernel};
use crate::positions::FrameTable;

type Translator<'a> = crate::plan::Translator<'a, GpuPlan>;

pub(super) struct KernelPlan {
    pub(super) plan: Plan,
    /// What the device must send with each launch.
    pub(super) inputs: Vec<Value>,
    /// Any other mark is left to be recorded as those outside kernels are.
    pub(super) marks: Vec<PlannedMark>,
}

pub(super) struct PlannedMark {
    pub(super) call: Value,
    pub(super) site: SiteNumber,
    pub(super) is_described: bool,
    pub(super) is_ordered_by_the_device: bool,
}

pub(super) fn of(kernel: Value, handoffs: &Handoffs, frames: &mut FrameTable) -> KernelPlan {
    let instructions = kernel.instructions();
    let mut marks = marks::among(&instructions);
    let flow = Flow::of(kernel).filter(|_| {
        marks.len() <= PLANNED_SITES
            && !instructions.iter().any(|it| order::may_end_its_thread(*it))
    });
    let Some(flow) = flow else {
        marks.truncate(PLANNED_SITES);
        let parts: Vec<_> = marks.into_iter().map(Part::Recorded).collect();
        let nodes = Nodes::new(GpuPlan::MAY_BE_ROUGH);
        let mut writer = PhaseWriter::new(&nodes, handoffs, Stages::default(), frames);
        writer.add_phase(&parts, true);
        return writer.finish(&[]);
    };
    let mut translator = Translator::new(kernel.module(), &flow, GpuPlan::default());
    let parts = parts_of_a_kernel(&mut translator);
    let stages = handoffs::stages(handoffs, &mut translator);
    let mut writer = PhaseWriter::new(&translator.nodes, handoffs, stages, frames);
    if !handoffs.is_empty() {
        writer.add_phase(&parts, true);
    } else if instructions.into_iter().any(order::may_wait_for_other_code) {
        writer.add_unordered(&parts);
    } else {
        writer.add_in_order(&parts);
    }
    writer.finish(&translator.purpose.inputs)
}
