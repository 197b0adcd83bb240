//! Tells the runtime of the calls that bear on advice, just before each is made.

use scabbard_abi::CallNotice;
use scabbard_ir::{IrBuilder, Module, Value};

use crate::positions::FrameTable;
use crate::stage;

pub(crate) const HOOK: &str = "__scabbard_notice";

/// It must come before the calls are wrapped.
pub(crate) fn announce(module: Module) {
    let mut frames = FrameTable::new(module);
    for function in module.functions() {
        let name = function.name();
        if !function.is_declaration() && !name.starts_with("_Z") {
            continue;
        }
        let of_every_call = scabbard_api::notice_of(&name);
        if of_every_call == CallNotice::None && !scabbard_api::may_get_advice(&name) {
            continue;
        }
        for call in function.users() {
            let is_a_call = call.is_instruction() && call.callee() == Some(function);
            if !is_a_call || !stage::is_fresh(call.block().function()) {
                continue;
            }
            if of_every_call != CallNotice::None {
                announce_before(call, of_every_call);
            } else if call.location().is_none_or(|it| frames.is_library(it)) {
                announce_before(call, CallNotice::MadeByALibrary);
            }
        }
    }
}

fn announce_before(call: Value, notice: CallNotice) {
    let module = call.block().function().module();
    let builder = IrBuilder::before(call).at(call.location());
    builder.call_named(HOOK, module.void(), &[module.u32(notice as u32)]);
}
