//! The interpreter, which runs the program for all ranks at once.
//!
//! Each instruction is run once for all the ranks that may be at it, on values that have a scalar
//! for each. This file has what the interpreter keeps, and what single instructions do.
//! `control.rs` has calls, branches and loops.

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_summary::{InstructionKind, SummaryOperand};

use crate::accesses::POINTER_BYTES;
use crate::advice::Observations;
use crate::arithmetic::{compute, times};
use crate::control::{Activation, MOST_ROUNDS};
use crate::finding::Findings;
use crate::handles::Handles;
use crate::kernels::RunningKernel;
use crate::program::{LinkedProgram, UserSite};
use crate::remote::ExposedMemory;
use crate::sizes::NamedSizes;
use crate::starting_values::StartingValues;
use crate::state::State;
use crate::threads::ThreadTeam;
use crate::value::{Ranks, Scalar, Value, includes};

const MOST_INSTRUCTIONS: u64 = 40_000_000;

pub(crate) struct Machine<'a> {
    pub(crate) program: &'a LinkedProgram<'a>,
    pub(crate) world: Ranks,
    pub(crate) state: State,
    /// The innermost line of the user's that is running.
    pub(crate) site: UserSite,
    pub(crate) findings: Findings,
    pub(crate) handles: Handles<'a>,
    pub(crate) exposure: ExposedMemory,
    pub(crate) team: Option<ThreadTeam>,
    pub(crate) kernel: Option<RunningKernel>,
    /// The serial number of the kernel, or of the call on a stream, that is running.
    pub(crate) stream_work: Option<u64>,
    pub(crate) named_sizes: NamedSizes,
    pub(crate) starting_values: StartingValues,
    /// The ways that have reached the end of communication.
    pub(crate) finished: State,
    /// Each is a branch's serial number and a way from it, on which some rank aborts the job.
    pub(crate) fatal_ways: FxHashSet<(u64, usize)>,
    /// Of the objects that were allocated, in bytes.
    pub(crate) sizes: FxHashMap<u64, Value>,
    /// Those that any operation has ever owned.
    pub(crate) watched: FxHashSet<u64>,
    /// What `srand` was last given.
    pub(crate) seed: Value,
    serial: u64,
    pub(crate) instructions: u64,
    /// How many rounds of a loop that starts now are followed one by one.
    pub(crate) rounds: u32,
    /// The functions that are running, outermost first.
    pub(crate) stack: Vec<u64>,
    /// Only for advice.
    pub(crate) observations: Option<Observations>,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(program: &'a LinkedProgram<'a>, ranks: u32) -> Self {
        let world = Ranks::MAX >> (Ranks::BITS - ranks);
        Self {
            program,
            world,
            state: State {
                ranks: world,
                phase: Value::number(0),
                locks: Value::number(0),
                ..State::default()
            },
            site: UserSite::default(),
            findings: Findings::default(),
            handles: Handles::new(program, world),
            exposure: ExposedMemory::default(),
            team: None,
            kernel: None,
            stream_work: None,
            named_sizes: NamedSizes::default(),
            starting_values: StartingValues::default(),
            finished: State::default(),
            fatal_ways: FxHashSet::default(),
            sizes: FxHashMap::default(),
            watched: FxHashSet::default(),
            seed: Value::default(),
            serial: program.globals().count() as u64,
            instructions: 0,
            rounds: MOST_ROUNDS,
            stack: Vec::new(),
            observations: None,
        }
    }

    /// Also serves as a new object's id, and as the time.
    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(crate) fn is_exhausted(&self) -> bool {
        self.instructions > MOST_INSTRUCTIONS
    }

    pub(crate) fn constant(&self, unit: usize, operand: SummaryOperand) -> Scalar {
        match operand {
            SummaryOperand::Number(number) => Scalar::number(number),
            SummaryOperand::Address(symbol, offset) => {
                Scalar::address(self.program.id(unit, symbol)).plus(offset)
            }
            SummaryOperand::Register(_) | SummaryOperand::Unknown => {
                Scalar::unknown(self.serial, 0)
            }
        }
    }

    pub(crate) fn value(&self, call: &Activation, operand: SummaryOperand) -> Value {
        if let SummaryOperand::Register(register) = operand
            && let Some(value) = call.registers.get(register as usize)
        {
            return value.clone();
        }
        self.constant(call.unit, operand).into()
    }

    /// Runs `body` once for each value that `choice` has, with the ranks that have it.
    pub(crate) fn for_each_group(
        &mut self,
        choice: &Value,
        mut body: impl FnMut(&mut Self, Scalar) -> Value,
    ) -> Value {
        if let Some(scalar) = choice.same() {
            return body(self, scalar);
        }
        let start = self.state.clone();
        let mut end = State::default();
        let mut results = Vec::new();
        for (scalar, ranks) in choice.groups(start.ranks) {
            self.state = State {
                ranks,
                ..start.clone()
            };
            results.push((ranks, body(self, scalar)));
            end.join(std::mem::take(&mut self.state), self.next_serial());
        }
        self.state = end;
        Value::by_rank(start.ranks, |rank| {
            let own = results.iter().find(|(ranks, _)| includes(*ranks, rank));
            own.map_or(Scalar::default(), |(_, result)| result.on(rank))
        })
    }

    pub(crate) fn execute(&mut self, call: &mut Activation, operation: &InstructionKind) -> Value {
        let ranks = self.state.ranks;
        match operation {
            InstructionKind::Allocate {
                count,
                size,
                outlives_the_call,
            } => {
                let bytes = self
                    .value(call, *count)
                    .map(ranks, |count| times(count, *size));
                // Most variables are single scalars, whose sizes are not worth keeping.
                let may_be_a_buffer =
                    *size > POINTER_BYTES || matches!(count, SummaryOperand::Register(_));
                let object = if may_be_a_buffer {
                    self.allocate(bytes)
                } else {
                    Scalar::address(self.next_serial())
                };
                if !outlives_the_call {
                    call.variables.push(object.object);
                }
                return object.into();
            }
            InstructionKind::Load { from, size } => {
                let pointer = self.value(call, *from);
                self.touch(&pointer, (*size).into(), false);
                return self.load(&pointer, (*size).into());
            }
            InstructionKind::Store { to, value, size } => {
                let pointer = self.value(call, *to);
                self.touch(&pointer, (*size).into(), true);
                let value = self.value(call, *value);
                let value = self.watch_starting_values(&pointer, (*size).into(), value);
                self.store(&pointer, (*size).into(), &value);
            }
            InstructionKind::Copy { to, from, size } => self.copy_visibly(
                &self.value(call, *to),
                &self.value(call, *from),
                &self.value(call, *size),
            ),
            InstructionKind::Fill { to, value, size } => self.fill_visibly(
                &self.value(call, *to),
                &self.value(call, *value),
                &self.value(call, *size),
            ),
            InstructionKind::Offset { base, indices } => {
                let mut address = self.value(call, *base);
                for level in indices {
                    let index = self.value(call, level.index);
                    address = Value::from_inputs(ranks, [&address, &index], |rank| {
                        address
                            .on(rank)
                            .indexed(index.on(rank), level.scale, level.length)
                    });
                }
                return address;
            }
            InstructionKind::Compute {
                operator,
                bits,
                operands,
            } => {
                let inputs = [0, 1, 2].map(|index| {
                    operands
                        .get(index)
                        .map_or(Value::number(0), |operand| self.value(call, *operand))
                });
                let is_a_constant =
                    |index| matches!(operands.get(index), Some(SummaryOperand::Number(_)));
                self.note_sizes_in(*operator, &inputs, [0, 1].map(is_a_constant));
                return Value::from_inputs(ranks, &inputs, |rank| {
                    compute(
                        *operator,
                        *bits,
                        inputs.each_ref().map(|input| input.on(rank)),
                    )
                });
            }
            InstructionKind::Call { callee, arguments } => {
                let arguments: Vec<_> = arguments
                    .iter()
                    .map(|argument| self.value(call, *argument))
                    .collect();
                return self.call(&self.value(call, *callee), &arguments);
            }
        }
        Value::number(0)
    }
}
