//! Lets the CPU device look for races between the threads of one launch.
//!
//! An exact detector must hear of each access, which costs many times what the access does. So a
//! kernel is compiled twice. Its *twin* calls the detector, and runs only where a launch is not
//! proved to have no race. A function that was not inlined has one version, which always calls it.
//! A kernel that is seldom proved has one too: it is its own twin, and a proof turns its calls off.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `accesses` | Which accesses are watched, and how strong each is |
//! | `signals` | Which loads and updates only pass signals between threads |
//! | `proof` | Writes down what a proof needs to know of a kernel |

mod accesses;
mod proof;
mod signals;

use std::collections::{HashMap, HashSet};

use scabbard_abi::cpu::Pause;
use scabbard_abi::watch::{MemoryOrder, Reach, UNIT_PREFIX, WatchedSite, is_a_handoff_unit};
use scabbard_ir::Opcode::LLVMFence;
use scabbard_ir::{IrBuilder, Value, constant_struct};
use scabbard_retarget::{ThreadQueries, WatchedKernel, WatchedKernels, leaves_kernel};

pub(super) use self::accesses::tag_relaxed_atomics;
use self::accesses::{WatchedAccess, order_of, reach_of};
pub(super) use self::signals::tag_signals;
use super::origins::{self, Origins};
use super::sources::SourceAccess;
use crate::positions::FrameTable;
use crate::side::CodeSide;

/// The operand of a call of `pause` that says where it is.
const PLACE_OPERAND: usize = 4;
/// The builtins call this at a barrier that is not the whole block's.
const ARRIVAL: &str = "__scabbard_cpu_arrive";

fn is_a_block_barrier(instruction: Value, queries: ThreadQueries) -> bool {
    instruction.callee() == Some(queries.pause)
        && instruction.operand(0).as_integer() == Some(Pause::Barrier as u64)
}

/// The scheduler then sees which barrier each thread is at, and a report can name it. Until this
/// is done, the optimiser may take two barriers for one.
pub(super) fn give_pauses_their_places(
    function: Value,
    queries: ThreadQueries,
    frames: &mut FrameTable,
) {
    for call in function.instructions() {
        if call.callee() == Some(queries.pause) && !call.operand(PLACE_OPERAND).is_null() {
            call.set_operand(PLACE_OPERAND, frames.frame(call.location()));
        } else if calls_a_unit(call) {
            call.set_operand(0, frames.frame(call.location()));
        }
    }
}

/// Those that can order threads. The fences that AMD has around each barrier add nothing to it.
fn fences_in(function: Value, side: CodeSide, queries: ThreadQueries) -> Vec<Value> {
    let mut fences = Vec::new();
    for block in function.blocks() {
        let instructions = block.instructions();
        let has_a_barrier = instructions
            .iter()
            .any(|it| is_a_block_barrier(*it, queries));
        for fence in instructions
            .into_iter()
            .filter(|it| it.opcode() == Some(LLVMFence))
        {
            let is_weak =
                order_of(fence) != MemoryOrder::Both && reach_of(fence, side) == Reach::Block;
            if !(has_a_barrier && is_weak) {
                fences.push(fence);
            }
        }
    }
    fences
}

fn calls_other_code(function: Value) -> bool {
    function.instructions().into_iter().any(leaves_kernel)
}

fn calls_a_unit(instruction: Value) -> bool {
    instruction.callee().is_some_and(is_a_unit)
}

fn is_a_unit(function: Value) -> bool {
    function.name().starts_with(UNIT_PREFIX)
}

/// Other modules' code is not seen. The detector finds out once that starts any work.
fn has_async_work(kernel: Value) -> bool {
    let is_used = |function: Value| is_a_unit(function) && !function.users().is_empty();
    kernel.instructions().into_iter().any(calls_a_unit)
        || (calls_other_code(kernel) && kernel.module().functions().into_iter().any(is_used))
}

fn has_handoffs(
    kernel: Value,
    accesses: &[WatchedAccess],
    side: CodeSide,
    queries: ThreadQueries,
) -> bool {
    let arrives = |it: Value| {
        let name = it.callee().map(Value::name).unwrap_or_default();
        name == ARRIVAL || is_a_handoff_unit(&name)
    };
    let has_fences = !fences_in(kernel, side, queries).is_empty();
    let may_hand_off = |access: &WatchedAccess| {
        access.strength.is_volatile()
            || (access.strength.reach().is_some() && (has_fences || access.order.releases()))
    };
    calls_other_code(kernel)
        || kernel.instructions().into_iter().any(arrives)
        || accesses.iter().any(may_hand_off)
}

/// Whether it is a library's algorithm for whole blocks, such as CUB's sorts, scans and reductions.
/// These are long, come by the dozen, and are seldom proved to have no race. So their versions for
/// proved launches would take most of the time of a compile, and hardly ever run.
fn is_a_librarys_algorithm(
    kernel: Value,
    accesses: &[WatchedAccess],
    queries: ThreadQueries,
    frames: &mut FrameTable,
) -> bool {
    let mut users_accesses = 0;
    for access in accesses {
        if frames
            .innermost_user_position(access.first.location())
            .is_some()
        {
            users_accesses += 1;
        }
    }
    let mut instructions = kernel.instructions().into_iter();
    2 * users_accesses < accesses.len() && instructions.any(|it| is_a_block_barrier(it, queries))
}

/// The twins are only copies so far.
pub(super) fn make_twins(
    kernels: &[Value],
    tracked: &HashSet<Value>,
    side: CodeSide,
    queries: ThreadQueries,
    frames: &mut FrameTable,
) -> WatchedKernels {
    let mut all = WatchedKernels::new();
    for &kernel in kernels {
        let accesses = accesses::of_kernel(kernel, side);
        let (barriers, barrier_count) = proof::list_barriers(kernel, queries);
        let mut watched = WatchedKernel {
            twin: kernel,
            blueprint: kernel.module().null(),
            access_count: accesses.len() as u32,
            has_handoffs: has_handoffs(kernel, &accesses, side, queries),
            plan: kernel.module().null(),
            has_async_work: has_async_work(kernel),
            barriers,
            barrier_count,
            calls_other_code: calls_other_code(kernel),
        };
        if calls_other_code(kernel) || watched.has_async_work {
            // A proof would not see all its accesses. Called code goes by the first flag.
            watched.access_count = watched.access_count.max(1);
        } else if !accesses.is_empty() {
            watched.blueprint = proof::describe(kernel, &accesses, tracked, queries);
        }
        if !watched.blueprint.is_null()
            && !is_a_librarys_algorithm(kernel, &accesses, queries, frames)
        {
            watched.twin = kernel.private_copy();
        }
        all.insert(kernel, watched);
    }
    all
}

/// Adds the detector's calls to one function.
pub(super) struct Watcher {
    queries: ThreadQueries,
    /// By their first instructions and their addresses, each with its number.
    accesses: HashMap<(Value, Value), (u32, WatchedAccess)>,
}

impl Watcher {
    /// `None` if the function has no access to watch. It watches the fences at once.
    pub(super) fn new(
        function: Value,
        is_a_twin: bool,
        side: CodeSide,
        queries: ThreadQueries,
    ) -> Option<Self> {
        let found = if is_a_twin {
            accesses::of_kernel(function, side)
        } else {
            accesses::of_function(function, side)
        };
        if is_a_twin && found.is_empty() && !calls_other_code(function) && !has_async_work(function)
        {
            return None;
        }
        for fence in fences_in(function, side, queries) {
            let builder = IrBuilder::after(fence);
            let order = builder.module.u32(order_of(fence) as u32);
            let reach = builder.module.u32(reach_of(fence, side) as u32);
            builder.call(queries.watch_fence, &[order, reach]);
        }
        let mut accesses = HashMap::new();
        for (number, access) in (0..).zip(found) {
            let number = if is_a_twin { number } else { 0 };
            accesses.insert((access.first, access.address), (number, access));
        }
        Some(Self { queries, accesses })
    }

    /// The call comes after the access, so that the detector can see what it has stored.
    pub(super) fn watch(
        &self,
        source: &SourceAccess,
        is_in_bounds: Value,
        origins: &mut Origins,
        frames: &mut FrameTable,
    ) {
        let Some((number, access)) = self.accesses.get(&(source.first, source.address)) else {
            return;
        };
        let location = access.first.location();
        let builder = IrBuilder::after(access.last).at(location);
        let module = builder.module;
        let mut label = module.null();
        let mut variable = module.null();
        let mut variable_bytes = 0;
        if let [object] = origins::objects_of(access.address)[..]
            && let Some(known) = origins.label_of_variable(object, module)
        {
            label = known;
            variable = builder.convert(object, module.pointer());
            variable_bytes = origins::known_length(object, module).unwrap_or(0);
        }
        let is_in_a_library = frames.innermost_user_position(location) != location;
        let site = constant_struct!(
            module,
            WatchedSite {
                frame: frames.frame(location),
                label: label,
                variable_bytes: module.u64(variable_bytes),
                id: module.u32(0),
                direction: module.u32(access.direction as u32),
                strength: module.u32(access.strength as u32),
                order: module.u32(access.order as u32),
                is_in_a_library: module.u32(is_in_a_library.into()),
                takes_a_ticket: module.u32(access.takes_a_ticket.into()),
            }
        );
        // A bad access is reported only as that.
        let size = builder.convert(access.size, module.int(64));
        let arguments = [
            module.add_variable("scabbard.watched", site),
            module.u32(*number),
            builder.convert(access.address, module.pointer()),
            builder.select(is_in_bounds, size, module.u64(0)),
            variable,
        ];
        builder.call(self.queries.watch, &arguments);
    }
}
