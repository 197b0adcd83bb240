//! Gives a kernel its *wide* version, as `scabbard_abi::cpu::Wide` describes.
//!
//! This makes a function that runs one thread, with all inlined and simplified. The caller turns
//! that into one that runs a gang. The result is cut at its barriers as any step is. Its entry
//! then goes from barrier to barrier by itself, for as long as all the block's gangs agree.

use scabbard_abi::cpu::{WIDE_FEATURES, Wide};
use scabbard_ir::{AttributeSite, IrBuilder, Value, constant_struct};

use crate::builtins::ThreadBuiltins;
use crate::entries::{self, PreparedKernel};
use crate::shared;
use crate::steps::{self, Runner, Stepper};

/// Nothing here widens an integer, or makes a phi of values that were computed in one place: both
/// would hide how a value differs from one thread to the next.
const SIMPLIFICATION: &str = "sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm),simplifycfg,loop(loop-deletion,loop-unroll-full),sroa,\
    early-cse<memssa>,instcombine<no-verify-fixpoint>,adce,simplifycfg";
/// A longer kernel would take too long to compile a third time.
const MOST_INSTRUCTIONS: usize = 12_000;
/// The same for its wide version, in which a scattered access is repeated for each lane.
const MOST_WIDE_INSTRUCTIONS: usize = 16_000;
/// Each lane's variables are apart from the next one's, so large ones are slow to use together.
const MOST_LOCAL_BYTES: u64 = 1024;

/// Some of the math builtins call themselves.
const MOST_NESTED_CALLS: usize = 8;
const SUFFIX: &str = ".wide";

/// How the names start of the functions by which a warp operation reads what another lane has given.
/// They take that lane's number.
pub const GIVEN_BY: &str = "scabbard_given_by";

/// A function that runs one thread. It has the parameters of `Step` in `builtins/steps.h`.
#[derive(Clone, Copy)]
pub struct OneThread {
    pub function: Value,
    /// The `scabbard_abi::cpu::Block`.
    pub block: Value,
    pub index: [Value; 3],
    /// Its variables, which the next thread's follow.
    pub locals: Value,
    pub local_bytes: u64,
    pub warp_size: u32,
}

/// A function with the same parameters, which are given as for its first thread. It pauses only at
/// barriers and traps, once for all its threads.
pub struct OneGang {
    pub function: Value,
    pub lanes: u32,
    pub has_barriers: bool,
}

pub type Widen<'a> = &'a dyn Fn(OneThread) -> Option<OneGang>;

pub(crate) struct WideVersions<'a> {
    pub(crate) widen: Widen<'a>,
    pub(crate) warp_size: u32,
    pub(crate) runtime: &'a ThreadBuiltins,
}

impl WideVersions<'_> {
    /// Gives the kernel's `Wide`, and what is still to be cut.
    pub(crate) fn write(&self, name: &str, kernel: Value, plan: Value) -> Option<(Value, Stepper)> {
        if !steps::is_possible(kernel) || kernel.instructions().len() > MOST_INSTRUCTIONS {
            return None;
        }
        let device = kernel.module();
        let PreparedKernel { thread, entry, .. } =
            entries::prepare(&format!("{name}{SUFFIX}"), kernel);
        let one_thread = self.one_thread(thread, entry);
        let mut gang = None;
        let has_calls_left = !calls_to_inline(one_thread.function).is_empty();
        if one_thread.local_bytes <= MOST_LOCAL_BYTES && !has_calls_left {
            gang = (self.widen)(one_thread);
        }
        let is_too_long =
            |it: &mut OneGang| it.function.instructions().len() > MOST_WIDE_INSTRUCTIONS;
        if let Some(too_long) = gang.take_if(is_too_long) {
            too_long.function.erase_function();
        }
        one_thread.function.erase_function();
        thread.erase_function();
        let Some(gang) = gang else {
            entry.erase_function();
            return None;
        };

        for function in [gang.function, entry] {
            use_vector_instructions(function);
        }
        let runs_whole_grid = !gang.has_barriers && !shared::is_used_by(kernel, self.runtime);
        let runner = if runs_whole_grid {
            Runner::GridOfGangs(gang.lanes)
        } else {
            Runner::Gangs(gang.lanes)
        };
        let local_bytes = one_thread.local_bytes * u64::from(gang.lanes);
        let stepper = Stepper::of_step(gang.function, entry, runner, local_bytes);
        let record = constant_struct!(
            device,
            Wide {
                entry: entry,
                frames: stepper.frames,
                plan: plan,
                lanes: device.u32(gang.lanes),
                runs_whole_grid: device.u32(runs_whole_grid.into()),
            }
        );
        Some((device.add_constant("scabbard.wide", record), stepper))
    }

    fn one_thread(&self, thread: Value, entry: Value) -> OneThread {
        let device = thread.module();
        let function = steps::declare_step(&format!("{}.lane", entry.name()), entry);
        function.add_attribute(AttributeSite::Whole, "null_pointer_is_valid");
        let [block, arguments, _, x, y, z, _, locals, ..] = function.parameters()[..] else {
            unreachable!("it is a step")
        };
        let builder = IrBuilder::at_end(function.append_block());
        let warp_size = device.u32(self.warp_size);
        let run_lane = self.runtime.run_lane;
        builder.call(run_lane, &[block, arguments, x, y, z, warp_size, thread]);
        builder.finish(None);

        self.inline_everything(function);
        entries::give_own_state(function);
        function.run_passes(SIMPLIFICATION);
        OneThread {
            function,
            block,
            index: [x, y, z],
            locals,
            local_bytes: steps::move_variables(function, locals),
            warp_size: self.warp_size,
        }
    }

    fn inline_everything(&self, function: Value) {
        for _ in 0..MOST_NESTED_CALLS {
            for call in calls_to_inline(function) {
                let callee = call.called();
                if callee == self.runtime.given_by {
                    // The builtin itself would need the running thread's state.
                    let name = format!("{GIVEN_BY}.lane");
                    let given_by = function.module().declare(&name, callee.value_type());
                    given_by.make_an_observer();
                    call.replace_with(IrBuilder::before(call).call(given_by, &call.arguments()));
                    call.erase();
                } else {
                    call.replace_operand(self.runtime.pause, self.runtime.pause_alone);
                    call.inline();
                }
            }
        }
    }
}

fn calls_to_inline(function: Value) -> Vec<Value> {
    let mut calls = function.instructions();
    calls.retain(|it| it.callee().is_some_and(|callee| !callee.is_declaration()));
    calls
}

/// Whether it is the entry of a wide version.
pub fn is_wide(function: Value) -> bool {
    function.name().ends_with(SUFFIX)
}

/// The CPU device asks the processor for these before it calls such a function.
fn use_vector_instructions(function: Value) {
    if function.module().triple().starts_with("x86_64") {
        let features = WIDE_FEATURES.map(|name| format!("+{name}")).join(",");
        function.set_text_attribute("target-cpu", "x86-64");
        function.set_text_attribute("target-features", &format!("{features},+fast-gather"));
        function.set_text_attribute("tune-cpu", "generic");
    }
}
