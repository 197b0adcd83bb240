//! Turns marks into calls to the recorder, and gives library code its calling context.
//!
//! Before each call, the user's line goes into a thread-local. A function that has no line of the user's in its own
//! inline chains reads that on entry, and passes it on. So `std::fill` is blamed on its caller at `-O0` as at `-O3`.

use scabbard_ir::{AttributeSite, Builder, Linkage, Module, Value};

use crate::frames::Frames;
use crate::marks::{self, Access};
use crate::side::Side;
use crate::stage;

const SLOT: &str = "__scabbard_thread_slot";
/// The runtime's entry points that ask for the calling context.
const NEED_CONTEXT: [&str; 4] =
    ["__scabbard_before_call", "__scabbard_foreign", "__scabbard_unmodelled", "__scabbard_unsupported"];

/// The address of this thread's `scabbard_abi::ThreadSlot`, which is also that of its `caller`.
pub(crate) fn thread_slot(builder: &Builder) -> Value {
    let module = builder.module;
    let slot = module.variable(SLOT).unwrap_or_else(|| {
        let slot = module.add_variable(SLOT, module.pointer().array(2).zero());
        slot.set_linkage(Linkage::LLVMWeakAnyLinkage);
        slot.make_thread_local();
        slot
    });
    builder.call_named("llvm.threadlocal.address.p0", module.pointer(), &[slot])
}

pub(crate) fn lower(module: Module, side: Side) {
    let mut frames = Frames::new(module);
    for function in stage::functions_to_lower(module) {
        marks::prune(function, side);
        if !function.has_attribute(AttributeSite::Whole, "naked") {
            Lowering { function, frames: &mut frames, slot: None, inherited_caller: None }.run(side);
        }
    }
}

struct Lowering<'a> {
    function: Value,
    frames: &'a mut Frames,
    slot: Option<Value>,
    inherited_caller: Option<Value>,
}

impl Lowering<'_> {
    fn run(mut self, side: Side) {
        for call in self.function.instructions().into_iter().filter(|instruction| instruction.is_call()) {
            if marks::is_mark(call) {
                self.lower_mark(call);
            } else if may_need_context(call, side) && !stage::is_lowered(self.function) {
                self.pass_context(call);
            }
        }
        if self.slot.is_some() {
            // A later, link-time optimiser must not believe what was inferred before.
            self.function.remove_attribute(AttributeSite::Whole, "memory");
        }
    }

    fn slot(&mut self) -> Value {
        let at_entry = || thread_slot(&Builder::before(self.function.blocks()[0].instructions()[0]));
        *self.slot.get_or_insert_with(at_entry)
    }

    fn inherited_caller(&mut self) -> Value {
        // What the stream's thread ran before has nothing to do with this kernel.
        if self.function.name().starts_with(scabbard_retarget::ENTRY_PREFIX) {
            return self.function.module().null();
        }
        let slot = self.slot();
        *self.inherited_caller.get_or_insert_with(|| Builder::after(slot).load(slot.ty(), slot))
    }

    fn pass_context(&mut self, call: Value) {
        let caller = match self.frames.innermost_user_position(call.location()) {
            None => self.inherited_caller(),
            position => self.frames.frame(position),
        };
        let slot = self.slot();
        Builder::before(call).store(caller, slot);
    }

    fn lower_mark(&mut self, call: Value) {
        let (module, access, slot) = (self.function.module(), Access::of_mark(call), self.slot());
        let fixed_size = access.fixed_size();
        let frame = self.frames.frame(call.location());
        let site = module.record(&[frame, module.u32(0), module.u32(fixed_size), module.u32(access.mark.code())]);
        let site = module.add_variable("scabbard.site", site);
        let caller = match self.frames.innermost_user_position(call.location()) {
            None => self.inherited_caller(),
            Some(_) => module.null(),
        };
        let (address, size) = (access.address, access.size);
        let (hook, arguments): (_, &[_]) = match access.source {
            Some(source) => ("__scabbard_copy", &[site, caller, address, source, size]),
            None if fixed_size != 0 && caller.is_null() && !access.mark.may_set_a_flag() => {
                ("__scabbard_access", &[slot, site, address])
            }
            None => ("__scabbard_access_range", &[site, caller, address, size]),
        };
        Builder::before(call).call_named(hook, module.void(), arguments);
        call.erase();
    }
}

fn may_need_context(call: Value, side: Side) -> bool {
    let Some(callee) = call.callee() else { return call.called().as_inline_assembly().is_none() };
    let name = callee.name();
    if name.starts_with("__scabbard_") {
        NEED_CONTEXT.contains(&name.as_str())
    } else {
        !callee.is_intrinsic() && (side == Side::Host || !callee.is_declaration())
    }
}
