//! Writes the *plan* of a kernel's wide version, from which the tracer can record a whole launch
//! before it runs.
//!
//! The marks that it describes stay in the code, since the tracer may decline. It describes an
//! access only if the CPU device knows beforehand which object that must stay in.

use std::collections::HashMap;

use scabbard_abi::check::Direction;
use scabbard_abi::cpu::{Pause, WidePlan};
use scabbard_ir::{DebugLocation, Value, constant_struct};
use scabbard_plan::proof::Input;
use scabbard_plan::{Access, CpuPlan, Loop, NodeId, Operator, Phase, Site, SiteNumber, Step};
use scabbard_retarget::{GIVEN_BY, ThreadQueries};

use super::leaves::{Leaves, as_a_base, number_in};
use super::origins::objects_of;
use super::sources::{self, SourceAccess};
use crate::host::lower::site_of;
use crate::marks::MarkedAccess;
use crate::plan::{Flow, Part, Translator, UsedNodes, parts_of_a_kernel};
use crate::positions::FrameTable;
use crate::side::CodeSide;

/// On a mark that its kernel's plan describes.
pub(crate) const PLANNED_TAG: &str = "scabbard.planned";
/// Finding the guards takes time that grows with the square of this.
const MOST_BLOCKS: usize = 300;

/// An unrolled loop has many marks for one site.
#[derive(PartialEq)]
struct SiteIdentity {
    location: Option<DebugLocation>,
    code: u32,
    base: Input,
}

struct Writer<'a> {
    translator: Translator<'a, Leaves<false>>,
    side: CodeSide,
    frames: &'a mut FrameTable,
    /// By their marks, and by whether they only read.
    accesses: HashMap<(Value, bool), SourceAccess>,
    used: UsedNodes,
    /// Each with its `scabbard_abi::Site` and its place in the plan.
    sites: Vec<(SiteIdentity, Value, Site)>,
    other_marks: Vec<Value>,
}

/// Gives a pointer to a [`WidePlan`]. The kernel must have no checks yet.
pub(super) fn describe(
    kernel: Value,
    side: CodeSide,
    queries: ThreadQueries,
    frames: &mut FrameTable,
) -> Option<Value> {
    if (kernel.instructions().into_iter()).any(|it| may_end_early(it, queries)) {
        return None;
    }
    let flow = Flow::of(kernel).filter(|flow| flow.blocks.len() <= MOST_BLOCKS)?;
    let mut accesses = HashMap::new();
    for access in flow.blocks.iter().copied().flat_map(sources::in_block) {
        if access.is_marked {
            accesses.insert((access.first, access.direction == Direction::Read), access);
        }
    }
    let mut writer = Writer {
        translator: Translator::new(kernel.module(), &flow, Leaves::default()),
        side,
        frames,
        accesses,
        used: UsedNodes::default(),
        sites: Vec::new(),
        other_marks: Vec::new(),
    };
    let parts = parts_of_a_kernel(&mut writer.translator);
    let steps = writer.steps(&parts);
    // A copy may bring unwritten bytes to where a planned read has found none.
    let is_a_copy = |mark: &Value| MarkedAccess::of_mark(*mark).source.is_some();
    if steps.is_empty() || writer.other_marks.iter().any(is_a_copy) {
        return None;
    }
    for (mark, _) in parts.iter().flat_map(Part::marks) {
        if !writer.other_marks.contains(&mark) {
            mark.tag(PLANNED_TAG);
        }
    }
    Some(writer.finish(steps))
}

/// A plan takes every thread to run to the kernel's end.
fn may_end_early(instruction: Value, queries: ThreadQueries) -> bool {
    let Some(callee) = instruction.callee() else {
        return instruction.is_call();
    };
    if callee != queries.pause {
        return !callee.is_declaration() && callee.name() != GIVEN_BY;
    }
    let why = instruction
        .operand(0)
        .as_integer()
        .and_then(Pause::numbered);
    why.is_none_or(Pause::ends_the_thread)
}

fn base_of(address: Value) -> Option<Input> {
    match objects_of(address)[..] {
        [object] => as_a_base(object),
        _ => None,
    }
}

impl Writer<'_> {
    fn steps(&mut self, parts: &[Part]) -> Vec<Step> {
        let mut steps = Vec::new();
        for part in parts {
            match *part {
                Part::Recorded(mark) => self.other_marks.push(mark),
                Part::Described { mark, guard, .. } => match self.steps_of_a_mark(mark, guard) {
                    Some(sides) => steps.extend(sides),
                    None => self.other_marks.push(mark),
                },
                Part::Loop { rounds, ref parts } => {
                    let inner = self.steps(parts);
                    if let Some(rounds) = rounds
                        && !inner.is_empty()
                    {
                        steps.push(Step::Loop(Loop {
                            dimension: rounds.dimension,
                            guard: self.node(rounds.guard),
                            repeats: self.node(rounds.repeats),
                            steps: inner,
                        }));
                    }
                }
            }
        }
        steps
    }

    fn node(&mut self, id: NodeId) -> NodeId {
        self.used.take(id, &self.translator.nodes)
    }

    fn steps_of_a_mark(&mut self, mark: Value, guard: NodeId) -> Option<Vec<Step>> {
        let mut steps = Vec::new();
        for side in MarkedAccess::of_mark(mark).sides() {
            if side.fixed_size() == 0 || side.mark.may_set_a_flag() {
                return None;
            }
            let address = self.translator.operand(side.address, mark)?;
            let size = self.translator.operand(side.size, mark)?;
            let if_misaligned = self.and_is_misaligned(guard, address, mark, side)?;
            for (site, guard) in [
                (CpuPlan::MISALIGNED, if_misaligned),
                (self.site(mark, side)?, guard),
            ] {
                steps.push(Step::Access(Access {
                    site,
                    guard: self.node(guard),
                    address: self.node(address),
                    size: self.node(size),
                }));
            }
        }
        Some(steps)
    }

    fn and_is_misaligned(
        &mut self,
        guard: NodeId,
        address: NodeId,
        mark: Value,
        side: MarkedAccess,
    ) -> Option<NodeId> {
        let access = self.accesses.get(&(mark, side.only_reads()))?;
        let nodes = &mut self.translator.nodes;
        let low_bits = nodes.constant(64, access.needed_alignment(self.side) - 1);
        let zero = nodes.constant(64, 0);
        let skew = nodes.binary(Operator::And, address, low_bits)?;
        let is_aligned = nodes.binary(Operator::IsEqual, skew, zero)?;
        let is_misaligned = nodes.not(is_aligned)?;
        nodes.binary(Operator::And, guard, is_misaligned)
    }

    fn site(&mut self, mark: Value, side: MarkedAccess) -> Option<SiteNumber> {
        let identity = SiteIdentity {
            location: mark.location(),
            code: side.mark.code(),
            base: base_of(side.address)?,
        };
        if let Some(number) = self.sites.iter().position(|(it, ..)| *it == identity) {
            return Some(number as SiteNumber);
        }
        let in_the_plan = Site {
            checks: !side.only_writes(),
            writes: !side.only_reads(),
            ..Site::default()
        };
        let record = site_of(mark, side, self.frames);
        self.sites.push((identity, record, in_the_plan));
        Some(self.sites.len() as SiteNumber - 1)
    }

    fn finish(self, steps: Vec<Step>) -> Value {
        let mut whole = CpuPlan::default();
        for old in self.used.inputs {
            let input = self.translator.purpose.inputs[old as usize].clone();
            whole.inputs.push(input);
        }
        let mut records = Vec::new();
        for (identity, record, site) in self.sites {
            whole
                .bases
                .push(number_in(&mut whole.inputs, identity.base));
            whole.plan.sites.push(site);
            records.push(record);
        }
        for other in self.other_marks.into_iter().map(MarkedAccess::of_mark) {
            if !other.only_writes() {
                let base = base_of(other.address).map(|it| number_in(&mut whole.inputs, it));
                whole.bases_of_other_reads.push(base);
            }
        }
        whole.bases_of_other_reads.sort_unstable();
        whole.bases_of_other_reads.dedup();
        whole.plan.inputs = whole.inputs.len() as u32;
        whole.plan.nodes = self.used.nodes;
        whole.plan.phases.push(Phase {
            sites: 0..records.len() as SiteNumber,
            steps,
            is_ordered_by_the_device: false,
        });

        let module = self.translator.module;
        let text = whole.to_bytes();
        let table = records[0].ty().constant_array(&records);
        let plan = constant_struct!(
            module,
            WidePlan {
                text: module.add_constant("scabbard.plan_text", module.constant_bytes(&text)),
                length: module.u64(text.len() as u64),
                sites: module.add_constant("scabbard.plan_sites", table),
            }
        );
        module.add_constant("scabbard.plan", plan)
    }
}
