//! The program's instructions, with the ways between them.
//!
//! Programs test each call's error code, and print and abort if it is bad. Such a way is left out
//! here, if the interpreter never took it. It would otherwise put output next to every call.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Kind, SpmdCall, Timing};
use scabbard_summary::{
    BlockId, Exit, FunctionBody, InstructionKind, PositionId, Register, SummaryInstruction,
    SummaryOperand,
};
use scabbard_trace::Frame;

use super::behaviour::Behaviour;
use super::library;
use super::observations::{Observations, ObservedCall};
use crate::flow::Flow;
use crate::program::{Global, LinkedProgram, UserSite};

/// An instruction. The index after a block's last stands for its exit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Point {
    pub(super) function: u64,
    pub(super) block: BlockId,
    pub(super) index: usize,
}

/// A blocking call in the user's own code, which advice may be about.
pub(super) struct MpiCall<'a> {
    pub(super) point: Point,
    pub(super) site: UserSite,
    pub(super) frame: Frame,
    pub(super) name: &'a str,
    pub(super) row: SpmdCall,
    pub(super) arguments: &'a [SummaryOperand],
    pub(super) seen: &'a ObservedCall,
    pub(super) is_its_result_used: bool,
}

pub(super) type MpiCalls<'a> = BTreeMap<Point, MpiCall<'a>>;

pub(super) struct HostFunction<'a> {
    unit: usize,
    pub(super) body: &'a FunctionBody,
    pub(super) flow: &'a Flow,
    /// Each block that may run, with those that lead to it.
    pub(super) live_blocks: BTreeMap<BlockId, Vec<BlockId>>,
    pub(super) callers: Vec<Point>,
}

impl HostFunction<'_> {
    pub(super) fn successors(&self, block: BlockId) -> Vec<BlockId> {
        let mut targets = self.body.blocks[block as usize].exit.targets();
        targets.retain(|target| self.live_blocks.contains_key(target));
        targets
    }

    pub(super) fn steps(&self, block: BlockId) -> &[SummaryInstruction] {
        &self.body.blocks[block as usize].steps
    }

    /// `None` if it has no line in the user's own code.
    pub(super) fn site(&self, position: PositionId) -> Option<UserSite> {
        let unit = self.unit as u32;
        (position != 0).then_some(UserSite { unit, position })
    }
}

pub(super) struct Code<'a> {
    pub(super) program: &'a LinkedProgram<'a>,
    pub(super) observations: &'a Observations,
    pub(super) functions: BTreeMap<u64, HostFunction<'a>>,
    pub(super) has_file_streams: bool,
    /// Of whole functions, by their ids.
    pub(super) behaviours: RefCell<FxHashMap<u64, Rc<Behaviour>>>,
}

impl<'a> Code<'a> {
    pub(super) fn new(program: &'a LinkedProgram<'a>, observations: &'a Observations) -> Self {
        let mut names = program.globals().map(|(_, global)| global.name);
        let mut code = Self {
            program,
            observations,
            functions: BTreeMap::new(),
            has_file_streams: names.any(library::is_of_a_file_stream),
            behaviours: RefCell::default(),
        };
        for id in program.host_functions(|global| global.call.is_none()) {
            let global = program.global(id).expect("it has just been listed");
            let (body, flow) = global.body().expect("it has code");
            let function = HostFunction {
                unit: global.unit,
                body,
                flow,
                live_blocks: code.live_blocks(id, global.unit, body),
                callers: Vec::new(),
            };
            code.functions.insert(id, function);
        }
        for point in code.points() {
            if let Some((callee, _)) = code.callee(point)
                && let Some(function) = code.functions.get_mut(&callee)
            {
                function.callers.push(point);
            }
        }
        code
    }

    fn live_blocks(
        &self,
        function: u64,
        unit: usize,
        body: &FunctionBody,
    ) -> BTreeMap<BlockId, Vec<BlockId>> {
        let left_out = self.untaken_ways_to_fail(function, unit, body);
        let mut live = BTreeMap::from([(0, Vec::new())]);
        let mut to_visit = vec![0];
        while let Some(block) = to_visit.pop() {
            for target in body.blocks[block as usize].exit.targets() {
                if target as usize >= body.blocks.len() || left_out.contains(&target) {
                    continue;
                }
                if !live.contains_key(&target) {
                    to_visit.push(target);
                }
                live.entry(target).or_default().push(block);
            }
        }
        live
    }

    /// The blocks that the interpreter never ran, and from which every way aborts or throws.
    fn untaken_ways_to_fail(
        &self,
        function: u64,
        unit: usize,
        body: &FunctionBody,
    ) -> BTreeSet<BlockId> {
        let aborts = |step: &SummaryInstruction| {
            let row = self.named_callee(unit, step).and_then(|(_, it)| it.call);
            row.is_some_and(|row| row.kind == Kind::Abort)
        };
        let mut doomed = BTreeSet::new();
        // A compiler lays such blocks out before those that they lead to.
        for (id, block) in body.blocks.iter().enumerate().rev() {
            let has_no_way_on = !matches!(block.exit, Exit::Return(_))
                && block.exit.targets().iter().all(|it| doomed.contains(it));
            let fails = has_no_way_on || block.steps.iter().any(aborts);
            if fails && !self.is_reached(function, id as BlockId) {
                doomed.insert(id as BlockId);
            }
        }
        doomed
    }

    pub(super) fn is_reached(&self, function: u64, block: BlockId) -> bool {
        let reached = &self.observations.reached_blocks;
        reached.contains(&(function, block))
    }

    fn points(&self) -> Vec<Point> {
        let mut points = Vec::new();
        for (id, function) in &self.functions {
            for block in function.live_blocks.keys() {
                for index in 0..function.steps(*block).len() {
                    points.push(Point {
                        function: *id,
                        block: *block,
                        index,
                    });
                }
            }
        }
        points
    }

    /// On any way through a function that the interpreter has come to.
    pub(super) fn may_call(&self, is_wanted: fn(&Global) -> bool) -> bool {
        self.points().into_iter().any(|point| {
            self.is_reached(point.function, 0)
                && self.callee(point).is_some_and(|(_, it)| is_wanted(it))
        })
    }

    /// `None` at a block's exit.
    pub(super) fn step(&self, point: Point) -> Option<&'a SummaryInstruction> {
        let body = self.functions[&point.function].body;
        body.blocks[point.block as usize].steps.get(point.index)
    }

    pub(super) fn site(&self, point: Point) -> Option<UserSite> {
        self.functions[&point.function].site(self.step(point)?.position)
    }

    /// `None` unless the instruction calls a function by its name.
    pub(super) fn callee(&self, point: Point) -> Option<(u64, &'a Global<'a>)> {
        self.named_callee(self.functions[&point.function].unit, self.step(point)?)
    }

    fn named_callee(
        &self,
        unit: usize,
        step: &SummaryInstruction,
    ) -> Option<(u64, &'a Global<'a>)> {
        let InstructionKind::Call {
            callee: SummaryOperand::Address(symbol, 0),
            ..
        } = step.operation
        else {
            return None;
        };
        let id = self.program.id(unit, symbol);
        Some((id, self.program.global(id)?))
    }

    /// `None` unless it is a call of MPI's that the interpreter has come to.
    pub(super) fn observed_call(&self, point: Point) -> Option<&'a ObservedCall> {
        let (_, callee) = self.callee(point)?;
        let key = (self.site(point)?, callee.name.to_owned());
        self.observations.calls.get(&key)
    }

    pub(super) fn knows_the_buffers_of(&self, call: &MpiCall) -> bool {
        !call.seen.has_unknown_buffers && !self.observations.may_have_missed_a_pointer
    }

    /// A line that has become several calls of one function, as in a template, is left out. An edit
    /// would change them all.
    pub(super) fn mpi_calls(&self) -> MpiCalls<'a> {
        let mut by_line: BTreeMap<_, Vec<Point>> = BTreeMap::new();
        for point in self.points() {
            if let Some((_, callee)) = self.callee(point)
                && callee.call.is_some()
                && let Some(site) = self.site(point)
            {
                let frame = self.program.frame(site);
                let line = (frame.file, frame.line, callee.name);
                by_line.entry(line).or_default().push(point);
            }
        }
        let mut calls = MpiCalls::new();
        for points in by_line.into_values() {
            if let [point] = points[..]
                && let Some(call) = self.mpi_call(point)
            {
                calls.insert(point, call);
            }
        }
        calls
    }

    fn mpi_call(&self, point: Point) -> Option<MpiCall<'a>> {
        let (_, callee) = self.callee(point)?;
        let row = callee.call.filter(|row| row.timing == Timing::Blocking)?;
        let seen = self.observed_call(point)?;
        let step = self.step(point)?;
        let InstructionKind::Call { arguments, .. } = &step.operation else {
            return None;
        };
        let is_a_collective = matches!(row.kind, Kind::Collective(_));
        if seen.is_in_a_parallel_region || (is_a_collective && seen.may_be_apart) {
            return None;
        }
        let site = self.site(point)?;
        Some(MpiCall {
            point,
            site,
            frame: self.program.frame(site),
            name: callee.name,
            row,
            arguments,
            seen,
            is_its_result_used: is_used(self.functions[&point.function].body, step.result),
        })
    }
}

fn is_used(body: &FunctionBody, register: Register) -> bool {
    let mut all = Vec::new();
    for block in &body.blocks {
        for step in &block.steps {
            all.extend(operands(&step.operation));
        }
        if let Exit::Return(value) | Exit::Switch { value, .. } = block.exit {
            all.push(value);
        }
    }
    all.iter()
        .any(|operand| matches!(operand, SummaryOperand::Register(used) if *used == register))
}

fn operands(operation: &InstructionKind) -> Vec<SummaryOperand> {
    match operation {
        InstructionKind::Allocate { count, .. } => vec![*count],
        InstructionKind::Load { from, .. } => vec![*from],
        InstructionKind::Store { to, value, .. } => vec![*to, *value],
        InstructionKind::Copy { to, from, size } => vec![*to, *from, *size],
        InstructionKind::Fill { to, value, size } => vec![*to, *value, *size],
        InstructionKind::Offset { base, indices } => {
            indices.iter().map(|it| it.index).chain([*base]).collect()
        }
        InstructionKind::Compute { operands, .. } => operands.clone(),
        InstructionKind::Call { callee, arguments } => [&arguments[..], &[*callee]].concat(),
    }
}
