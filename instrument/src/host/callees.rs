//! Finds the functions of which something holds, however deep their calls go.

use std::collections::HashSet;

use scabbard_api::spmd::{self, Kind};
use scabbard_ir::{AttributeSite, Linkage, Value};

/// The most of `functions` in which `allows` accepts each instruction, given that very set. One
/// that the linker may replace is never among them.
pub(super) fn closed_set(
    functions: &[Value],
    allows: impl Fn(Value, &HashSet<Value>) -> bool,
) -> HashSet<Value> {
    let is_final = |it: &Value| {
        !matches!(
            it.linkage(),
            Linkage::LLVMWeakAnyLinkage | Linkage::LLVMLinkOnceAnyLinkage
        ) && !it.value_type().is_variadic()
    };
    // All start in the set. One that leaves makes its users doubtful again.
    let mut set: HashSet<_> = functions.iter().copied().filter(is_final).collect();
    let mut doubtful = functions.to_vec();
    while let Some(function) = doubtful.pop() {
        if !set.contains(&function) {
            continue;
        }
        let instructions = function.instructions();
        if instructions.into_iter().all(|it| allows(it, &set)) {
            continue;
        }
        set.remove(&function);
        for user in function.users() {
            if user.is_instruction() {
                doubtful.push(user.block().function());
            }
        }
    }
    set
}

/// The name of the library's function, if `callee` is the plugin's wrapper of one.
pub(super) fn wrapped_name(callee: Value) -> Option<String> {
    let name = callee.name();
    // The wrappers of a variadic function have numbers after their names.
    let wrapped = name.strip_prefix("scabbard.wrap.")?.split('.').next()?;
    Some(wrapped.to_owned())
}

pub(super) fn never_returns(callee: Value) -> bool {
    let call = wrapped_name(callee).and_then(|name| spmd::describe(&name));
    call.is_some_and(|it| it.kind == Kind::Abort)
        || (callee.is_declaration() && callee.has_attribute(AttributeSite::Whole, "noreturn"))
}
