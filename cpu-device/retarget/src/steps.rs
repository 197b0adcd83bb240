//! Runs kernels that wait at barriers and warp operations as plain loops.
//!
//! A thread that waits must let the others of its block catch up. Giving each a stack of its own, a
//! fiber, costs about a hundred nanoseconds a switch. Instead the kernel is cut at each place where
//! it may wait, a *pause*. A *step* runs one thread from one pause to the next, and keeps the
//! values that it will need later in arrays. The kernel's entry has a loop over threads for each
//! pause, with its own copy of that much of the kernel. This costs a few nanoseconds a pause.
//!
//! A kernel with a call that could not be inlined, or a stack of varying size, still needs fibers.

use std::collections::HashMap;

use scabbard_abi::cpu::{Frames, Pause, THREAD_SLOTS, Threads};
use scabbard_ir::Opcode::{LLVMAlloca, LLVMLoad, LLVMRet};
use scabbard_ir::{
    AttributeSite, BasicBlock, IrBuilder, Linkage, Module, Resumption, Value, constant_struct,
};

use crate::builtins::ThreadBuiltins;
use crate::entries;

pub const PAUSE: &str = "__scabbard_cpu_pause";
/// A step's first parameters, the block and the arguments, point to what never changes.
const CONSTANT_PARAMETERS: usize = 2;
const LOCALS_ALIGNMENT: u64 = 128;
/// Pauses in branches let each loop reach much of the kernel. Past this growth, all share one loop.
const MOST_GROWTH: usize = 3;

pub(crate) struct Stepper {
    step: Value,
    /// A `scabbard_abi::cpu::Frames`, to be filled in.
    pub(crate) frames: Value,
    entry: Value,
    runner: Runner,
    /// Those of a gang, whose variables have been given their places already.
    local_bytes: u64,
}

/// What the entry has its steps run. Gangs have so many lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runner {
    Row,
    Gangs(u32),
    GridOfGangs(u32),
}

fn is_a_variable(instruction: &Value) -> bool {
    instruction.opcode() == Some(LLVMAlloca)
}

/// All its pauses must be its own, and its variables of a fixed size.
pub(crate) fn is_possible(kernel: Value) -> bool {
    let is_fixed = |variable: Value| {
        variable.operand(0).as_integer().is_some()
            && variable.block() == kernel.blocks()[0]
            && variable.alignment() <= LOCALS_ALIGNMENT
    };
    kernel
        .instructions()
        .into_iter()
        .all(|it| !entries::leaves_kernel(it) && (!is_a_variable(&it) || is_fixed(it)))
}

/// As `Step` in `steps.h`.
pub(crate) fn declare_step(name: &str, entry: Value) -> Value {
    let device = entry.module();
    let pointer = device.pointer();
    let word = device.int(32);
    let long = device.int(64);
    let signature = device.void().function(&[
        pointer, pointer, long, word, word, word, pointer, pointer, word, long,
    ]);
    let step = device.declare(name, signature);
    entries::promise_constant_arguments(step, entry);
    step
}

impl Stepper {
    /// `thread` runs the kernel. `entry` has no body until [`Self::cut`].
    pub(crate) fn new(thread: Value, entry: Value, runtime: &ThreadBuiltins) -> Self {
        let step = declare_step(&format!("{}.step", entry.name()), entry);
        let builder = IrBuilder::at_end(step.append_block());
        builder.call(
            runtime.run_thread,
            &[&step.parameters()[..6], &[thread]].concat(),
        );
        builder.finish(None);
        Self::of_step(step, entry, Runner::Row, 0)
    }

    pub(crate) fn of_step(step: Value, entry: Value, runner: Runner, local_bytes: u64) -> Self {
        let device = entry.module();
        entries::promise_constant_arguments(step, entry);
        entry.set_linkage(Linkage::LLVMExternalLinkage);
        Self {
            step,
            frames: device.add_constant("scabbard.frames", frames(device, 0, 0, device.null())),
            entry,
            runner,
            local_bytes,
        }
    }

    pub(crate) fn cut(self, runtime: &ThreadBuiltins) {
        let step = self.step;
        let device = step.module();
        let [_, _, thread, .., memory, locals, from, answer] = step.parameters()[..] else {
            unreachable!("`new` made it")
        };
        let pauses = self.note_each_stop(memory, thread, runtime);
        let places = table_of_places(&pauses, device);
        let local_bytes = match self.runner {
            Runner::Row => move_variables(step, locals),
            Runner::Gangs(_) | Runner::GridOfGangs(_) => self.local_bytes,
        };
        let size = step.instructions().len();
        let how = Resumption {
            from,
            answer,
            memory,
            thread,
            threads: THREAD_SLOTS as u64,
            first_byte: size_of::<Threads>() as u64,
            constant_parameters: CONSTANT_PARAMETERS as u32,
        };
        let cut = step.make_resumable(&pauses, how);
        load_constants_once(step);
        self.frames
            .set_initializer(frames(device, cut.memory_bytes, local_bytes, places));

        let own_loops = (cut.reach <= MOST_GROWTH * size).then_some(pauses.len() as u32);
        match self.runner {
            Runner::Row => self.write_entry(own_loops, local_bytes, runtime),
            Runner::Gangs(lanes) => self.write_entry_for_gangs(own_loops, lanes, runtime),
            Runner::GridOfGangs(lanes) => {
                let builder = IrBuilder::at_end(self.entry.append_block());
                let arguments = [self.entry.parameters(), vec![step, device.u32(lanes)]];
                builder.call(runtime.run_grid_of_gangs, &arguments.concat());
                builder.finish(None);
            }
        }
        for parameter in [0, 2] {
            self.entry
                .add_attribute(AttributeSite::Parameter(parameter), "noalias");
        }
        step.add_attribute(AttributeSite::Whole, "alwaysinline");
        step.internalise();
        self.entry.internalise();
    }

    /// Makes a thread tell the scheduler why and where it has stopped. Returns the pauses.
    fn note_each_stop(&self, memory: Value, thread: Value, runtime: &ThreadBuiltins) -> Vec<Value> {
        let device = self.step.module();
        let mut pauses = Vec::new();
        for instruction in self.step.instructions() {
            let arguments = if instruction.opcode() == Some(LLVMRet) {
                let why = device.u32(Pause::Exit as u32);
                let value = device.int(64).undefined();
                [
                    memory,
                    thread,
                    why,
                    device.u32(0),
                    device.u64(0),
                    value,
                    device.u32(0),
                ]
            } else if instruction.callee().is_some_and(|it| it.name() == PAUSE) {
                let [why, point, _thread, mask, value, _place] = instruction.arguments()[..] else {
                    unreachable!("`scheduler.h` declares it")
                };
                pauses.push(instruction);
                [
                    memory,
                    thread,
                    why,
                    point,
                    mask,
                    value,
                    device.u32(pauses.len() as u32),
                ]
            } else {
                continue;
            };
            IrBuilder::before(instruction).call(runtime.stop, &arguments);
        }
        pauses
    }

    /// `own_loops` is the number of pauses, if each is to have a loop of its own.
    fn write_entry(&self, own_loops: Option<u32>, local_bytes: u64, runtime: &ThreadBuiltins) {
        let entry = self.entry;
        let device = entry.module();
        let builder = IrBuilder::at_end(entry.append_block());
        let from = builder.call(runtime.resume_point, &entry.parameters()[..1]);
        let add_loop = |from: Value| {
            let block = entry.append_block();
            let builder = IrBuilder::at_end(block);
            let mut arguments = entry.parameters();
            arguments.extend([self.step, from, device.u64(local_bytes)]);
            builder.call(runtime.run_row, &arguments);
            builder.finish(None);
            block
        };
        choose_a_loop(builder, from, own_loops, add_loop);
    }

    fn write_entry_for_gangs(&self, own_loops: Option<u32>, lanes: u32, runtime: &ThreadBuiltins) {
        let entry = self.entry;
        let device = entry.module();
        let block = &entry.parameters()[..1];
        let [start, next_round, end] = [(); 3].map(|()| entry.append_block());
        let builder = IrBuilder::at_end(start);
        let answer = builder.stack_slot(device.int(64));
        builder.store(builder.call(runtime.first_answer, block), answer);
        let first_from = builder.call(runtime.resume_point, block);
        builder.jump(next_round);
        IrBuilder::at_end(end).finish(None);

        let builder = IrBuilder::at_end(next_round);
        let from = builder.phi(first_from.ty());
        from.add_incoming(first_from, start);
        let add_loop = |known_from: Value| {
            let block = entry.append_block();
            let builder = IrBuilder::at_end(block);
            let mut arguments = entry.parameters();
            arguments.extend([self.step, known_from, answer]);
            arguments.extend([device.u64(self.local_bytes), device.u32(lanes)]);
            let next = builder.call(runtime.run_gangs, &arguments);
            from.add_incoming(next, block);
            let goes_on = builder.is_not_zero(next);
            builder.branch(goes_on, next_round, end);
            block
        };
        choose_a_loop(builder, from, own_loops, add_loop);
    }
}

/// `add_loop` is given where its threads go on from.
fn choose_a_loop(
    builder: IrBuilder,
    from: Value,
    own_loops: Option<u32>,
    add_loop: impl Fn(Value) -> BasicBlock,
) {
    let device = builder.module;
    if let Some(count) = own_loops {
        let mut later = Vec::new();
        for pause in 1..=count {
            later.push((device.u32(pause), add_loop(device.u32(pause))));
        }
        builder.switch(from, &later, add_loop(device.u32(0)));
    } else {
        builder.switch(from, &[], add_loop(from));
    }
}

/// After a pause, each use of an argument or of the block's fields has a load of its own. LLVM
/// gives up on merging them when there are hundreds.
fn load_constants_once(step: Value) {
    let device = step.module();
    let constants = &step.parameters()[..CONSTANT_PARAMETERS];
    let start = IrBuilder::at_start(step);
    let mut loaded: HashMap<(Value, i64), Value> = HashMap::new();
    for load in step.instructions() {
        if load.opcode() != Some(LLVMLoad) || load.may_write() {
            continue;
        }
        let (root, offset) = load.operand(0).base_and_offset(device);
        if !constants.contains(&root) {
            continue;
        }
        let once = match loaded.get(&(root, offset)) {
            Some(known) if known.ty() == load.ty() => *known,
            _ => {
                let once = start.load(load.ty(), start.offset(root, device.u64(offset as u64)));
                once.set_alignment(load.alignment());
                loaded.insert((root, offset), once);
                once
            }
        };
        load.replace_with(once);
        load.erase();
    }
}

/// What is still on the stack must outlive a step. Returns its size.
pub(crate) fn move_variables(step: Value, locals: Value) -> u64 {
    let device = step.module();
    let mut variables = Vec::new();
    for instruction in step.instructions() {
        if is_a_variable(&instruction) {
            variables.push(instruction);
        } else if instruction.intrinsic_name().starts_with("llvm.lifetime.") {
            instruction.erase();
        }
    }
    let mut end = 0u64;
    let mut alignment = 1;
    for variable in variables {
        let start = end.next_multiple_of(variable.alignment());
        let count = variable.operand(0).as_integer().unwrap_or(1);
        end = start + device.allocated_size(variable.allocated_type()) * count;
        alignment = alignment.max(variable.alignment());
        let builder = IrBuilder::before(variable);
        let address = builder.offset(locals, device.u64(start));
        variable.replace_with(builder.convert(address, variable.ty()));
        variable.erase();
    }
    end.next_multiple_of(alignment)
}

/// By resume point. The first is the kernel's start.
fn table_of_places(pauses: &[Value], device: Module) -> Value {
    let mut places = vec![device.null()];
    for pause in pauses {
        let place = pause.arguments().pop().filter(|it| it.is_variable());
        places.push(place.unwrap_or(device.null()));
    }
    device.add_constant("scabbard.places", device.pointer().constant_array(&places))
}

fn frames(device: Module, block_bytes: u64, thread_bytes: u64, places: Value) -> Value {
    constant_struct!(
        device,
        Frames {
            block_bytes: device.u64(block_bytes),
            thread_bytes: device.u64(thread_bytes),
            places: places,
        }
    )
}
