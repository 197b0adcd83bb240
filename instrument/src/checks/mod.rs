//! Keeps the CPU device's kernels inside the objects that their pointers came from.
//!
//! Red zones miss an index that jumps into another object. So each access is compared with the
//! bounds of its *base*: the variable, argument or loaded pointer that its address was computed
//! from. The compiler knows a variable's bounds, and the runtime looks the others up.
//!
//! A check is two placeholder calls. One gives the address to use, which is in scratch memory if
//! the access is bad. It is pure, so it moves and merges along with the access. The other reports,
//! and stays at its line as a mark does. `loops` takes both out of a loop that is known to stay in
//! bounds, and `host` lowers the rest to a comparison and a rare call.
//!
//! A pointer that goes through memory, an integer or a call that was not inlined is a new base. If
//! it has strayed into another object by then, that is missed. So is an index that leaves one
//! member of a struct for another.

mod arrays;
mod calls;
mod discarded;
mod leaves;
mod origins;
mod planned;
mod races;
mod shared;
mod sources;

use std::collections::HashSet;

use scabbard_abi::MarkKind;
use scabbard_abi::check::{Check, Direction, SCRATCH_BYTES, UNKNOWN_LENGTH};
use scabbard_ir::Comparison::LLVMIntEQ;
use scabbard_ir::Opcode::{LLVMLoad, LLVMStore};
use scabbard_ir::{AttributeSite, IrBuilder, Module, Value};
use scabbard_retarget::{DEVICE_PREFIX, ThreadQueries, WatchedKernels};

pub(crate) use self::arrays::pin_doubtful_arrays;
pub(crate) use self::calls::{
    AFRESH, Confinement, EXTENT, IS_WRITTEN, Report, Subject, is_a_placeholder,
};
pub(crate) use self::discarded::move_reads_to_their_uses;
use self::origins::{Origin, Origins};
pub(crate) use self::planned::PLANNED_TAG;
use self::races::Watcher;
use self::shared::SharedShadow;
use self::sources::{MOVED_TAG, SCALAR_TAG, SourceAccess};
use crate::accesses::load_kind;
use crate::positions::FrameTable;
use crate::side::CodeSide;

/// Short loops over a local array must be unrolled for it to live in registers, and checks would
/// make them look too long for that. None of these passes moves or merges an access.
const UNROLLING: &str = "function(simplifycfg<no-speculate-blocks>,loop(loop-rotate,indvars),\
    loop-unroll<O3;no-partial;no-peeling;no-runtime;no-upperbound;no-profile-peeling>,\
    simplifycfg<no-speculate-blocks>)";

pub(crate) const DEVICE_MALLOC: &str = "__scabbard_cpu_malloc";
pub(crate) const DEVICE_FREE: &str = "__scabbard_cpu_free";

/// Notes what only the unoptimised code shows.
pub(crate) fn prepare(device: Module, side: CodeSide) {
    for function in device.definitions() {
        // Otherwise the optimiser deletes a path that uses a null pointer.
        function.add_attribute(AttributeSite::Whole, "null_pointer_is_valid");
        pin_doubtful_arrays(function);
        races::tag_relaxed_atomics(function, side);
        for instruction in function.instructions() {
            match instruction.opcode() {
                Some(LLVMStore) => instruction.tag(SCALAR_TAG),
                Some(LLVMLoad) => match load_kind(instruction) {
                    MarkKind::LoadToMove => instruction.tag(MOVED_TAG),
                    MarkKind::Load if instruction.ty().lanes().is_none() => {
                        instruction.tag(SCALAR_TAG)
                    }
                    _ => {}
                },
                _ => {}
            }
        }
    }
}

/// To be called once all is inlined, and variables are in registers.
pub(crate) fn insert(
    device: Module,
    side: CodeSide,
    queries: ThreadQueries,
    kernels: &[Value],
    relocatable: bool,
) -> Result<WatchedKernels, String> {
    let mut functions = device.definitions();
    functions.retain(|function| function.name().starts_with(DEVICE_PREFIX));
    let mut frames = FrameTable::new(device);
    for &function in &functions {
        races::give_pauses_their_places(function, queries, &mut frames);
        sources::make_undefined_addresses_null(function);
        races::tag_signals(function);
        arrays::unroll_loops_over_tiles(function, &mut frames);
    }
    device.run_passes(UNROLLING)?;

    let tracked = shared::tracked_variables(device, relocatable);
    for &function in &functions {
        arrays::unpin(function);
    }
    let mut watched = races::make_twins(kernels, &tracked, side, queries, &mut frames);
    for kernel in kernels {
        if let Some(versions) = watched.get_mut(kernel)
            && !versions.has_handoffs
            && !versions.is_its_own_twin(*kernel)
            && let Some(plan) = planned::describe(*kernel, side, queries, &mut frames)
        {
            versions.plan = plan;
        }
    }
    let twins: HashSet<_> = watched.values().map(|it| it.twin).collect();
    for kernel in kernels {
        if watched[kernel].twin != *kernel {
            functions.push(watched[kernel].twin);
        }
    }

    let mut origins = Origins::new(queries);
    for function in functions {
        let is_a_twin = twins.contains(&function);
        let mut watcher = None;
        if is_a_twin || !kernels.contains(&function) {
            watcher = Watcher::new(function, is_a_twin, side, queries);
        }
        let start = IrBuilder::at_start(function);
        let mut indices = Vec::new();
        for query in [queries.block_index, queries.thread_index] {
            for axis in 0..3 {
                indices.push(start.call(query, &[device.u32(axis)]));
            }
        }
        let mut checker = Checker {
            side,
            frames: &mut frames,
            origins: &mut origins,
            shadow: SharedShadow::new(&tracked, queries, &start),
            indices,
            may_free: may_free(function),
            watcher,
        };
        for block in function.blocks() {
            for access in sources::in_block(block) {
                let is_fine = checker.check(&access);
                if let Some(watcher) = &mut checker.watcher {
                    watcher.watch(&access, is_fine, checker.origins, checker.frames);
                }
            }
        }
    }
    device.run_passes("function(dce)")?;
    Ok(watched)
}

/// Whether an object may end while the function runs, so that its bounds must not be kept.
fn may_free(function: Value) -> bool {
    if function.module().function(DEVICE_FREE).is_none() {
        return false;
    }
    function.instructions().into_iter().any(|it| {
        it.is_call()
            && it.callee().is_none_or(|callee| {
                callee.name() == DEVICE_FREE || callee.name().starts_with(DEVICE_PREFIX)
            })
    })
}

/// For one function.
struct Checker<'a> {
    side: CodeSide,
    frames: &'a mut FrameTable,
    origins: &'a mut Origins,
    shadow: SharedShadow<'a>,
    /// The block's three, and the thread's.
    indices: Vec<Value>,
    may_free: bool,
    watcher: Option<Watcher>,
}

impl Checker<'_> {
    /// Returns whether the access is made where it was meant to be.
    fn check(&mut self, access: &SourceAccess) -> Value {
        let builder = IrBuilder::before(access.first);
        let module = builder.module;
        let mut is_fine = module.bool(true);
        let objects = origins::objects_of(access.address);
        let is_the_devices_own = objects.iter().all(|it| origins::is_running_state(*it));
        if is_the_devices_own && !access.is_marked {
            return is_fine;
        }
        let alignment = access.needed_alignment(self.side);
        let is_inside = origins::is_plainly_inside(access, module, alignment);
        let is_shadowed = self.shadow.covers(&objects);
        if is_inside && !is_shadowed {
            return is_fine;
        }

        let writes = access.direction != Direction::Read;
        let mut origin = self.origins.of(access.address, &builder);
        // The runtime knows which memory cannot be written.
        if writes
            && objects
                .iter()
                .any(|it| it.is_variable() && it.is_read_only())
        {
            origin.length = module.u64(UNKNOWN_LENGTH);
        }
        let location = access.first.location();
        let mut subject = Subject {
            address: builder.convert(access.address, module.pointer()),
            base: origin.base,
            length: origin.length,
            size: builder.convert(access.size, module.int(64)),
            check: Check {
                direction: access.direction,
                alignment_bits: alignment.trailing_zeros(),
                is_in_a_library: self.frames.innermost_user_position(location) != location,
                may_have_padding: !access.is_scalar,
            },
        };
        let mut safe = subject.address;
        if !is_inside {
            let is_known = origin.length.as_integer() != Some(UNKNOWN_LENGTH)
                && objects.iter().all(|it| origins::has_known_bounds(*it));
            if self.may_free && !is_known {
                subject.base = calls::afresh(subject.base, &builder);
            }
            // In the loop over threads, a tile's checks become one. Before it, each is made.
            let thread_x = self.indices[3];
            let anchor = if is_shadowed { thread_x } else { module.u32(0) };
            safe = Confinement::new(subject, is_known, &builder).insert(anchor, &builder);
            is_fine = builder.compare(LLVMIntEQ, safe, subject.address);
            self.report(subject, origin, is_fine).insert(&builder);
            access.redirect(safe);
        }
        if subject
            .size
            .as_integer()
            .is_none_or(|it| it > SCRATCH_BYTES)
        {
            access.drop_unless(is_fine);
            subject.size = builder.select(is_fine, subject.size, module.u64(0));
        }
        if is_shadowed {
            let report = self.report(subject, origin, is_fine);
            self.shadow.follow(access, &objects, safe, report, &builder);
        }
        is_fine
    }

    fn report(&self, subject: Subject, origin: Origin, is_fine: Value) -> Report {
        Report {
            is_fine,
            subject,
            label: origin.label,
            indices: self.indices.clone(),
            shadow: None,
        }
    }
}

/// Lets the checks that no loop has got rid of move out of the loops over threads.
pub(crate) fn release_anchors(function: Value) {
    for call in function.instructions() {
        if Confinement::of(call).is_some() {
            Confinement::release_anchor(call);
        }
    }
}

/// Takes out the checks that optimisation has decided, and those that repeat the one before.
pub(crate) fn drop_needless(function: Value) {
    for call in function.instructions() {
        if let Some(confinement) = Confinement::of(call)
            && confinement.surely_fits(function.module())
        {
            call.replace_with(confinement.subject.address);
            call.erase();
        }
    }
    for block in function.blocks() {
        let mut seen = HashSet::new();
        for call in block.instructions() {
            if let Some(report) = Report::of(call)
                && (report.surely_passes() || !seen.insert((report.is_fine, call.location())))
            {
                call.erase();
            }
        }
    }
}
