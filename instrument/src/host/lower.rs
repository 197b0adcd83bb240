//! Turns marks into calls to the recorder, and gives library code its calling context.
//!
//! Before each call, the user's line goes into a thread-local. A function that has no line of the
//! user's in its own inline chains reads that on entry, and passes it on. So `std::fill` is blamed
//! on its caller at `-O0` as at `-O3`.

use std::collections::HashSet;

use scabbard_abi::{Site, element_shift};
use scabbard_ir::{AttributeSite, IrBuilder, Module, Value, constant_struct};
use scabbard_retarget::is_a_grid_hook;

use super::call_chains::CallChainUpdates;
use super::{fast_path, idle, screen, thread_slot};
use crate::marks::{self, MarkedAccess, SweepMark};
use crate::positions::FrameTable;
use crate::side::CodeSide;
use crate::stage;

/// The runtime's entry points that ask for the calling context.
const NEED_CONTEXT: [&str; 4] = [
    "__scabbard_before_call",
    "__scabbard_foreign",
    "__scabbard_unmodelled",
    "__scabbard_unsupported",
];

pub(crate) fn lower(module: Module, side: CodeSide) {
    let mut frames = FrameTable::new(module);
    let is_screened = side == CodeSide::Host && !idle::is_seldom_quiet(module);
    for function in stage::functions_to_lower(module) {
        marks::prune(function, side);
        if !function.has_attribute(AttributeSite::Whole, "naked") {
            let hot = fast_path::hot_marks(function);
            if is_screened {
                screen::guard_marks(function);
            }
            let lowering = Lowering {
                function,
                frames: &mut frames,
                slot: None,
                inherited_caller: None,
                chain: None,
                hot,
            };
            lowering.run(side);
        }
    }
    fast_path::inline_all(module);
}

/// The [`Site`] of one side of the mark `call`.
pub(crate) fn site_of(call: Value, access: MarkedAccess, frames: &mut FrameTable) -> Value {
    let module = call.called().module();
    constant_struct!(
        module,
        Site {
            frame: frames.frame(call.location()),
            cursor: module.u32(0),
            size: module.u32(access.fixed_size()),
            mark: module.u32(access.mark.code()),
        }
    )
}

/// The same, as a variable in which the runtime notes its cursor.
pub(crate) fn add_site(call: Value, access: MarkedAccess, frames: &mut FrameTable) -> Value {
    let site = site_of(call, access, frames);
    call.called().module().add_variable("scabbard.site", site)
}

pub(super) struct Lowering<'a> {
    pub(super) function: Value,
    pub(super) frames: &'a mut FrameTable,
    slot: Option<Value>,
    inherited_caller: Option<Value>,
    chain: Option<CallChainUpdates>,
    /// The marks for which the fast path is worth its size.
    hot: HashSet<Value>,
}

impl Lowering<'_> {
    fn run(mut self, side: CodeSide) {
        for call in self
            .function
            .instructions()
            .into_iter()
            .filter(|instruction| instruction.is_call())
        {
            if marks::is_mark(call) {
                self.lower_mark(call);
            } else if let Some(sweep) = SweepMark::of(call) {
                self.lower_sweep(call, sweep);
            } else if is_a_grid_hook(call) {
                self.pass_context(call, side);
                call.set_operand(0, self.slot());
            } else if may_need_context(call, side) && !stage::is_lowered(self.function) {
                self.pass_context(call, side);
            }
        }
        if side != CodeSide::Host {
            self.lower_checks();
        }
        if self.slot.is_some() {
            // A later, link-time optimiser must not believe what was inferred before.
            self.function
                .remove_attribute(AttributeSite::Whole, "memory");
        }
    }

    fn slot(&mut self) -> Value {
        if let Some(slot) = self.slot {
            return slot;
        }
        let slot = thread_slot(&IrBuilder::at_start(self.function));
        self.slot = Some(slot);
        slot
    }

    /// The user's line that this function was called from.
    fn inherited_caller(&mut self) -> Value {
        // What the stream's thread ran before has nothing to do with this kernel.
        if self
            .function
            .name()
            .starts_with(scabbard_retarget::ENTRY_PREFIX)
        {
            return self.function.module().null();
        }
        if let Some(caller) = self.inherited_caller {
            return caller;
        }
        let slot = self.slot();
        let caller = IrBuilder::after(slot).load(slot.ty(), slot);
        self.inherited_caller = Some(caller);
        caller
    }

    fn pass_context(&mut self, call: Value, side: CodeSide) {
        let position = self.frames.innermost_user_position(call.location());
        let caller = if position.is_some() {
            self.frames.frame(position)
        } else {
            self.inherited_caller()
        };
        let slot = self.slot();
        IrBuilder::before(call).store(caller, slot);
        let is_a_hook = call
            .callee()
            .is_some_and(|callee| callee.name().starts_with("__scabbard_"));
        // Device functions are inlined, and so have their chains already.
        if side == CodeSide::Host && position.is_some() && !is_a_hook && !call.must_be_a_tail_call()
        {
            self.chain
                .get_or_insert_with(|| CallChainUpdates::new(slot))
                .surround(call, caller);
        }
    }

    fn site(&mut self, call: Value, access: MarkedAccess) -> Value {
        add_site(call, access, self.frames)
    }

    /// Null for the user's own code.
    pub(super) fn caller(&mut self, call: Value) -> Value {
        match self.frames.innermost_user_position(call.location()) {
            None => self.inherited_caller(),
            Some(_) => self.function.module().null(),
        }
    }

    fn lower_mark(&mut self, call: Value) {
        let module = self.function.module();
        let access = MarkedAccess::of_mark(call);
        let MarkedAccess { address, size, .. } = access;
        let slot = self.slot();
        let caller = self.caller(call);
        let mut sites = Vec::new();
        for side in access.sides() {
            sites.push(self.site(call, side));
        }
        let builder = IrBuilder::before(call);
        let record =
            |hook: &str, arguments: &[Value]| builder.call_named(hook, module.void(), arguments);
        let has_cursor = access.fixed_size() != 0 && !access.mark.may_set_a_flag();
        if let Some(source) = access.source {
            record(
                "__scabbard_copy",
                &[slot, sites[1], sites[0], caller, address, source, size],
            );
        } else if !has_cursor {
            record(
                "__scabbard_access_range",
                &[slot, sites[0], caller, address, size],
            );
        } else if self.hot.remove(&call) {
            let shift = module.u64(element_shift(access.fixed_size().into()).into());
            let has_caller = module.bool(!caller.is_null());
            record(
                fast_path::link(module),
                &[slot, sites[0], caller, address, shift, has_caller],
            );
        } else {
            record("__scabbard_access", &[slot, sites[0], caller, address]);
        }
        call.erase();
    }

    fn lower_sweep(&mut self, call: Value, sweep: SweepMark) {
        let builder = IrBuilder::before(call);
        let word = builder.module.int(32);
        let arguments = [
            self.slot(),
            self.site(call, sweep.access),
            self.caller(call),
            sweep.access.address,
            sweep.repeat.stride,
            sweep.repeat.count,
            builder.convert(sweep.go_on, word),
            builder.convert(sweep.only_if_written, word),
        ];
        let was_recorded = builder.call_named("__scabbard_sweep", word, &arguments);
        call.replace_with(builder.convert(was_recorded, call.ty()));
        call.erase();
    }
}

fn may_need_context(call: Value, side: CodeSide) -> bool {
    let Some(callee) = call.callee() else {
        return call.called().as_inline_assembly().is_none();
    };
    let name = callee.name();
    if name.starts_with("__scabbard_") {
        NEED_CONTEXT.contains(&name.as_str())
    } else {
        !callee.is_intrinsic() && (side == CodeSide::Host || !callee.is_declaration())
    }
}
