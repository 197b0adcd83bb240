//! Records all of a loop's rounds with one call for each access, before the loop starts.
//!
//! A call in each round costs several times what the access does, and keeps the loop from being
//! vectorised. But most addresses move by a fixed stride, so a start, a stride and a count say
//! exactly the same.
//!
//! One analysis serves every processor. `predictor` works out how a value moves from round to
//! round, and `plan` applies that to each of a loop's marks. Only what is then emitted differs:
//! `sweeps` is for the host and the CPU device, and `descriptors` for GPUs.
//!
//! Nothing is guessed. Each prediction comes with tests that run before the loop, and where one
//! fails, the accesses are recorded one by one. So a loop that is not understood is only slower.
//! That is the case for all but innermost loops with one exit and a number of rounds that is known
//! on entry, and for any loop that may synchronise.

mod bounds;
mod descriptors;
pub(crate) mod neighbours;
mod plan;
mod predictor;
mod repeats;
mod sweeps;

use std::collections::HashSet;

use scabbard_ir::{AttributeSite, Module, Value};

use crate::{checks, marks};

/// The CPU device's kernels are host code by now, with their threads as loops.
pub(crate) fn hoist_for_the_host(module: Module) {
    for function in module.definitions() {
        if has_marks_that_may_repeat(function)
            && !function.has_attribute(AttributeSite::Whole, "optnone")
            && !scabbard_retarget::is_wide(function)
        {
            function.for_each_counted_loop(&mut repeats::hoist);
            sweeps::cut_guarded_loops_into_strips(function);
            function.for_each_counted_loop(&mut sweeps::hoist);
        }
    }
}

/// A loop with any of the marks in `settled` is left as it is.
pub(crate) fn hoist_for_a_gpu(module: Module, settled: &HashSet<Value>) {
    for function in module.definitions() {
        if has_marks_that_may_repeat(function) {
            function.for_each_counted_loop(&mut |counted| {
                if !counted.instructions.iter().any(|it| settled.contains(it)) {
                    descriptors::hoist(counted);
                }
            });
        }
    }
}

fn has_marks_that_may_repeat(function: Value) -> bool {
    let is_of_interest = |it| marks::is_mark(it) || checks::is_a_placeholder(it);
    function.blocks().len() > 1 && function.instructions().into_iter().any(is_of_interest)
}

/// Whether a host instruction surely comes back, and orders nothing. An access may be recorded
/// ahead of time only past such instructions, or it would seem to precede a lock or a launch that
/// it really follows.
pub(crate) fn is_quiet(instruction: Value) -> bool {
    if !instruction.is_call()
        || marks::is_mark(instruction)
        || checks::is_a_placeholder(instruction)
    {
        return true;
    }
    let Some(callee) = instruction.callee() else {
        return false;
    };
    let has = |name| callee.has_attribute(AttributeSite::Whole, name);
    let is_math = callee.is_declaration()
        && !instruction.may_touch_arguments()
        && !callee.name().starts_with("scabbard.");
    has("willreturn") && has("nounwind") && (callee.is_intrinsic() || is_math)
}
