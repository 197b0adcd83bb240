//! Tells the runtime of OpenMP's parallel regions that only compute.
//!
//! Two host threads' accesses are never compared. A thread's accesses matter because another may
//! issue work or make an MPI call meanwhile. If no thread of a team can, the whole team is as one
//! thread: all that it does comes before the next call, and it need record only what a pending call
//! holds.
//!
//! That is proved from the code of one file. A region that makes tasks, or calls through a pointer
//! or into another file, is recorded in full.

use std::collections::HashSet;

use scabbard_api::Effect;
use scabbard_ir::{IrBuilder, Module, Value};

use super::callees;
use crate::{loops, stage};

const FORK: &str = "__kmpc_fork_call";
/// Which of its arguments is the region's function.
const REGION: usize = 2;

/// The starts of the names of OpenMP's functions that run none of the program's code, but for a
/// function that they are given.
const WORKSHARING: [&str; 24] = [
    "__kmpc_atomic_",
    "__kmpc_barrier",
    "__kmpc_copyprivate",
    "__kmpc_critical",
    "__kmpc_dispatch_",
    "__kmpc_end_critical",
    "__kmpc_end_mas",
    "__kmpc_end_ordered",
    "__kmpc_end_reduce",
    "__kmpc_end_single",
    "__kmpc_flush",
    "__kmpc_for_static_",
    "__kmpc_global_thread_num",
    "__kmpc_mas",
    "__kmpc_ordered",
    "__kmpc_reduce",
    "__kmpc_single",
    "omp_get_max_threads",
    "omp_get_num_threads",
    "omp_get_thread_num",
    "omp_get_wtime",
    "omp_in_parallel",
    "omp_set_lock",
    "omp_unset_lock",
];

pub(crate) fn announce_those_that_only_compute(module: Module) {
    let Some(fork) = module.function(FORK) else {
        return;
    };
    let mut functions = module.definitions();
    functions.retain(|function| !stage::is_lowered(*function));
    let computing = callees::closed_set(&functions, only_computes);
    for call in fork.users() {
        if call.is_instruction()
            && call.callee() == Some(fork)
            && computing.contains(&call.operand(REGION))
        {
            let builder = IrBuilder::before(call);
            builder.call_named("__scabbard_region_only_computes", module.void(), &[]);
        }
    }
}

fn only_computes(instruction: Value, computing: &HashSet<Value>) -> bool {
    if loops::is_quiet(instruction) {
        return true;
    }
    let Some(callee) = instruction.callee() else {
        return false;
    };
    if computing.contains(&callee) || callees::never_returns(callee) {
        return true;
    }
    if let Some(name) = callees::wrapped_name(callee) {
        return is_plain_c(&name);
    }
    let name = callee.name();
    if WORKSHARING.iter().any(|start| name.starts_with(start)) {
        let mut arguments = instruction.arguments().into_iter();
        return arguments.all(|it| !it.is_function() || computing.contains(&it));
    }
    name == "__scabbard_handoff" || name == crate::calls::notices::HOOK
}

/// Such as `memcpy`, `printf` and `malloc`. C++'s streams and `new` may lead to the program's code.
fn is_plain_c(name: &str) -> bool {
    let Some(effect) = scabbard_api::describe(name) else {
        return false;
    };
    let is_of_the_heap = matches!(effect, Effect::AllocateHeap(_) | Effect::FreeHeap { .. });
    !name.starts_with("_Z") && (effect.only_uses_buffers() || is_of_the_heap)
}
