//! Calls, branches and loops.
//!
//! At a branch, each rank whose condition is known goes its own way, and any other goes every way.
//! The states wait at their blocks, and are joined there, so the cost follows the size of the code
//! and not its number of paths.
//!
//! A loop is followed round by round while its count is known, up to a limit. Then it is
//! *widened*: whatever a round changes becomes unknown, and a few more rounds stand for all the
//! rest. So a fault that needs a late round is missed. So is one deep in a recursion.

use std::rc::Rc;

use scabbard_summary::{BlockId, Exit, FunctionBody, PositionId};

use crate::flow::{END, Flow, FlowPart, ways_out};
use crate::history::Junction;
use crate::machine::Machine;
use crate::memory::Place;
use crate::program::{Global, UserSite};
use crate::state::{Branch, Decision, State};
use crate::value::{Scalar, Value, each};

/// How many rounds of an outermost loop are followed one by one.
pub(crate) const MOST_ROUNDS: u32 = 32;
/// An inner loop gets this many times fewer rounds, by whether its function communicates.
const NESTING_COST_IF_COMMUNICATING: u32 = 3;
const NESTING_COST: u32 = 6;
const MOST_WIDENINGS: u32 = 3;
const MOST_CALL_DEPTH: usize = 200;
/// How many calls of one function may be running at once.
const MOST_RECURSION: usize = 2;
/// A damaged summary may claim any number.
const MOST_REGISTERS: u32 = 1 << 24;
const RESULT_BYTES: u64 = 8;

/// One call of a function that has not yet returned.
pub(crate) struct Activation<'a> {
    /// Also the id of the object that holds its result, so that the ways to the end are joined as
    /// the rest of memory is.
    serial: u64,
    pub(crate) unit: usize,
    function: &'a FunctionBody,
    flow: &'a Flow,
    caller: UserSite,
    communicates: bool,
    pub(crate) registers: Vec<Value>,
    /// What has come to each block, and last to the end.
    waiting: Vec<State>,
    /// The objects that end with it.
    pub(crate) variables: Vec<u64>,
}

impl Activation<'_> {
    fn at(&mut self, block: BlockId) -> &mut State {
        let last = self.waiting.len() - 1;
        &mut self.waiting[last.min(block as usize)]
    }

    /// Library code has no position, and is charged to the user's line that called it.
    fn site_of(&self, position: PositionId) -> UserSite {
        if position == 0 {
            return self.caller;
        }
        UserSite {
            unit: self.unit as u32,
            position,
        }
    }
}

/// The branches since the time `since` at which some rank's way was not known.
fn open_questions(state: &State, since: u64) -> impl Iterator<Item = &Decision> {
    state
        .decisions
        .iter()
        .filter(move |decision| decision.branch.serial > since && decision.branch.undecided != 0)
}

impl<'a> Machine<'a> {
    pub(crate) fn call(&mut self, callee: &Value, arguments: &[Value]) -> Value {
        self.for_each_group(callee, |machine, callee| {
            machine.call_one(callee.object, arguments)
        })
    }

    fn call_one(&mut self, id: u64, arguments: &[Value]) -> Value {
        let global = self.program.global(id);
        let running = self.stack.iter().filter(|caller| **caller == id).count();
        let is_too_deep = running >= MOST_RECURSION || self.stack.len() > MOST_CALL_DEPTH;
        if !is_too_deep
            && let Some(global) = global
            && global.call.is_none()
            && let Some((function, flow)) = global.body()
        {
            let call = self.activate(global, function, flow, arguments);
            self.stack.push(id);
            let result = self.run(call);
            self.stack.pop();
            return result;
        }
        self.call_outside(global, arguments)
    }

    fn activate(
        &mut self,
        global: &Global,
        function: &'a FunctionBody,
        flow: &'a Flow,
        arguments: &[Value],
    ) -> Activation<'a> {
        let passed = arguments.len().min(function.parameters.len());
        let mut registers = arguments[..passed].to_vec();
        registers.resize(
            function.registers.min(MOST_REGISTERS) as usize,
            Value::default(),
        );
        Activation {
            serial: self.next_serial(),
            unit: global.unit,
            function,
            flow,
            caller: self.site,
            communicates: global.communicates,
            registers,
            waiting: vec![State::default(); function.blocks.len() + 1],
            variables: Vec::new(),
        }
    }

    fn run(&mut self, mut call: Activation<'a>) -> Value {
        *call.at(0) = std::mem::take(&mut self.state);
        let flow = call.flow;
        self.run_parts(&mut call, &flow.parts);
        self.state = std::mem::take(call.at(END));
        self.site = call.caller;
        self.state
            .decisions
            .retain(|decision| decision.branch.activation != call.serial);
        let result = Place::new(Scalar::address(call.serial), RESULT_BYTES);
        let result = self.state.memory.load(result, self.state.ranks);
        for object in call.variables {
            self.state.memory.forget(object);
        }
        self.state.memory.forget(call.serial);
        result
    }

    fn run_parts(&mut self, call: &mut Activation<'a>, parts: &[FlowPart]) {
        for part in parts {
            match part {
                FlowPart::Block(block) => self.run_block(call, *block),
                FlowPart::Loop(head, parts) => self.run_loop(call, *head, parts),
            }
        }
    }

    fn run_loop(&mut self, call: &mut Activation<'a>, head: BlockId, parts: &[FlowPart]) {
        let entered = self.next_serial();
        let may_have_left = |state: &State| open_questions(state, entered).next().is_some();
        let allowed = self.rounds;
        self.rounds /= if call.communicates {
            NESTING_COST_IF_COMMUNICATING
        } else {
            NESTING_COST
        };
        let mut rounds = 0;
        let mut widenings = 0;
        let before_the_last = loop {
            let before = call.at(head).clone();
            self.run_parts(call, parts);
            let serial = self.next_serial();
            let again = call.at(head);
            rounds += 1;
            if again.ranks == 0 || widenings == MOST_WIDENINGS {
                break before;
            }
            if widenings == 0 && rounds <= allowed && !may_have_left(again) {
                continue;
            }
            let has_lost = again.widen(&before, serial);
            // It takes two ways out to show that ranks may leave after different numbers of rounds.
            let needs_a_second_way_out = widenings == 1
                && !may_have_left(&before)
                && open_questions(again, entered).any(Decision::parts_the_ranks);
            if widenings > 0 && !has_lost && !needs_a_second_way_out {
                break before;
            }
            widenings += 1;
        };
        let given_up = std::mem::take(call.at(head));
        self.rounds = allowed;
        if widenings > 0 {
            self.observe_a_long_loop(head);
        }
        if given_up.ranks != 0 && !given_up.steps.is(&before_the_last.steps) {
            let is_taken_alike = !open_questions(&given_up, entered).any(Decision::parts_the_ranks);
            let round = [&before_the_last, &given_up];
            self.leave_room_for_more_rounds(call, parts, round, is_taken_alike);
        }
    }

    /// The ways out of a widened loop lack the messages of its later rounds. So each gets the last
    /// round that was followed, as something that may have happened too.
    fn leave_room_for_more_rounds(
        &mut self,
        call: &mut Activation,
        parts: &[FlowPart],
        [before, after]: [&State; 2],
        is_taken_alike: bool,
    ) {
        for target in ways_out(call.function, parts) {
            let junction = Junction {
                serial: self.next_serial(),
                is_taken_alike,
                is_for_later_rounds: true,
                parting: None,
            };
            let left = call.at(target);
            for rank in each(left.ranks & after.ranks) {
                left.steps
                    .push_optional(rank, [&before.steps, &after.steps], junction);
            }
        }
    }

    fn run_block(&mut self, call: &mut Activation<'a>, id: BlockId) {
        if call.at(id).ranks == 0 || self.is_exhausted() {
            return;
        }
        self.observe_block(id);
        let block = &call.function.blocks[id as usize];
        self.state = std::mem::take(call.at(id));
        if self.is_on_a_fatal_way() {
            self.state = State::default();
            return;
        }
        self.state.decisions.retain(|decision| {
            decision.branch.activation != call.serial || decision.branch.meeting != id
        });
        self.instructions += block.steps.len() as u64 + 1;
        for instruction in &block.steps {
            self.site = call.site_of(instruction.position);
            let result = self.execute(call, &instruction.operation);
            if let Some(register) = call.registers.get_mut(instruction.result as usize) {
                *register = result;
            }
            if self.state.ranks == 0 {
                return;
            }
        }
        self.site = call.site_of(block.exit_position);
        match &block.exit {
            Exit::Stop => self.state = State::default(),
            Exit::Jump(target) => self.jump(call, *target),
            Exit::Return(result) => {
                let result = self.value(call, *result);
                self.store(&Scalar::address(call.serial).into(), RESULT_BYTES, &result);
                self.jump(call, END);
            }
            Exit::Switch {
                value,
                cases,
                otherwise,
            } => self.branch(call, id, self.value(call, *value), cases, *otherwise),
        }
    }

    /// Programs often leave it to one rank to abort for an error that all have found. So the last
    /// unknown way that led here, if all ranks take it alike, is the end for them all.
    pub(crate) fn abort(&mut self) {
        let state = std::mem::take(&mut self.state);
        if let Some(decision) = open_questions(&state, 0).max_by_key(|it| it.branch.serial)
            && let Some(way) = decision.way
            && !decision.parts_the_ranks()
        {
            self.fatal_ways.insert((decision.branch.serial, way));
        }
    }

    fn is_on_a_fatal_way(&self) -> bool {
        let is_fatal = |decision: &Decision| match decision.way {
            Some(way) => self.fatal_ways.contains(&(decision.branch.serial, way)),
            None => false,
        };
        !self.fatal_ways.is_empty() && self.state.decisions.iter().any(is_fatal)
    }

    fn jump(&mut self, call: &mut Activation, target: BlockId) {
        let state = std::mem::take(&mut self.state);
        call.at(target).join(state, self.next_serial());
    }

    fn branch(
        &mut self,
        call: &mut Activation,
        id: BlockId,
        condition: Value,
        cases: &[(i64, BlockId)],
        otherwise: BlockId,
    ) {
        self.note_sizes_in_cases(&condition, cases.iter().map(|(case, _)| *case));
        // The ranks that are known to take each case, and last the default.
        let mut ways = vec![0; cases.len() + 1];
        let mut undecided = 0;
        for (scalar, ranks) in condition.groups(self.state.ranks) {
            if let Some(number) = scalar.as_number() {
                let way = cases.iter().position(|(case, _)| *case == number);
                ways[way.unwrap_or(cases.len())] |= ranks;
            } else {
                undecided |= ranks;
            }
        }
        let target = |way: usize| cases.get(way).map_or(otherwise, |(_, target)| *target);
        if let Some(way) = ways.iter().position(|ranks| *ranks == self.state.ranks) {
            self.jump(call, target(way));
            return;
        }
        let state = std::mem::take(&mut self.state);
        let branch = Rc::new(Branch {
            serial: self.next_serial(),
            site: self.site,
            condition,
            ranks: state.ranks,
            undecided,
            activation: call.serial,
            meeting: call.flow.meetings[id as usize],
        });
        for (way, decided) in ways.into_iter().enumerate() {
            let ranks = decided | undecided;
            if ranks == 0 {
                continue;
            }
            let mut taken = State {
                ranks,
                ..state.clone()
            };
            taken.decisions.push(Decision {
                branch: branch.clone(),
                way: Some(way),
                ranks,
            });
            taken.pending.rule_out(&branch.condition, way);
            call.at(target(way)).join(taken, self.next_serial());
        }
    }
}
