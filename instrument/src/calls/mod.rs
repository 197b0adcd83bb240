//! Wraps the calls that `api/` describes, so that the runtime hears of each before and after.
//!
//! The wrapper goes in the calling module, because a vendor's library that is linked statically
//! cannot be interposed. So calls from code that was not compiled with the plugin are not seen
//! here.

mod declared;
pub(crate) mod foreign;
mod given;
pub(crate) mod notices;
pub(crate) mod statuses;
mod variables;
mod wrapper;

use scabbard_abi::MAX_WRAPPED_ARGUMENTS;
use scabbard_api::{Effect, Vendor, describe};
use scabbard_ir::{AttributeSite, Linkage, Module, Type, Value};

use self::wrapper::{CallWrapper, word_starts};
use crate::stage;

/// The function that clang writes for `<<<...>>>` to call.
fn is_kernel_stub(function: Value) -> bool {
    function.name().contains("__device_stub__")
}

/// Code that clang writes to register and launch kernels touches nothing of the user's.
pub(crate) fn is_generated(function: Value) -> bool {
    is_kernel_stub(function)
        || ["__cuda_module_", "__hip_module_"]
            .iter()
            .any(|it| function.name().starts_with(it))
}

/// Clang gives a stub the line of the kernel's definition. With that gone, a launch is blamed on
/// the line of its `<<<...>>>`.
pub(crate) fn hide_kernel_stubs(functions: &[Value]) {
    for &function in functions {
        if is_kernel_stub(function) {
            function.strip_debug_info();
        }
    }
}

/// Returns the vendors whose API the module uses.
pub(crate) fn wrap_described(module: Module) -> Vec<Vendor> {
    let mut vendors = Vec::new();
    let is_all_fresh = module.definitions().into_iter().all(stage::is_fresh);
    for function in module.functions() {
        let Some(effect) =
            describe(&function.name()).filter(|effect| !matches!(effect, Effect::Inert))
        else {
            continue;
        };
        let in_fresh_code =
            |user: &Value| user.is_instruction() && stage::is_fresh(user.block().function());
        let users: Vec<_> = function
            .users()
            .into_iter()
            .filter(|user| is_all_fresh || in_fresh_code(user))
            .collect();
        if users.is_empty() || !needs_a_wrapper(function, effect) {
            continue;
        }
        if function.value_type().is_variadic() {
            if effect.only_uses_buffers() || matches!(effect, Effect::FreeHeap { .. }) {
                wrap_variadic_calls(function, effect, &users);
            }
            continue;
        }
        let types = types_of(&function.parameters());
        if types.len() > MAX_WRAPPED_ARGUMENTS || !fits(function, effect, &types) {
            continue;
        }
        let wrapper = CallWrapper::declare(function, &types);
        for user in users.into_iter().filter(|user| user.is_instruction()) {
            if let Effect::Spmd(Some(description)) = effect
                && user.callee() == Some(function)
            {
                declared::announce_buffers(user, *description);
            }
            wrapper.take_over(user);
        }
        if is_all_fresh {
            // Tables of pointers to it, too.
            function.replace_with(wrapper.own);
        }
        wrapper.define(effect, function);
        if let Effect::Gpu(call) = effect
            && !vendors.contains(&call.vendor)
        {
            vendors.push(call.vendor);
        }
    }
    vendors
}

/// When optimising, clang has the bodies of some library functions, but only to inline them: where
/// it does not, the library's own is called. Such a body has been instrumented, and is faster than
/// a wrapper, so it is made the file's own.
fn needs_a_wrapper(function: Value, effect: &Effect) -> bool {
    if function.is_declaration() {
        return true;
    }
    let is_only_for_inlining = function.linkage() == Linkage::LLVMAvailableExternallyLinkage;
    if is_only_for_inlining && matches!(effect, Effect::KeepBuffer { .. }) {
        return true;
    }
    if !is_only_for_inlining
        || !effect.only_uses_buffers()
        || function.has_attribute(AttributeSite::Whole, "alwaysinline")
    {
        return false;
    }
    // A virtual call, as in `streambuf::sgetn`, leads into the library with no description.
    let is_indirect_call =
        |instruction: Value| instruction.is_call() && instruction.callee().is_none();
    if function.instructions().into_iter().any(is_indirect_call) {
        return true;
    }
    function.internalise();
    false
}

/// A variadic function cannot pass its arguments on. So it gets an ordinary wrapper for each list
/// of types that it is called with, which Linux passes in the same places either way.
fn wrap_variadic_calls(function: Value, effect: &Effect, users: &[Value]) {
    let mut wrappers: Vec<(Vec<Type>, CallWrapper)> = Vec::new();
    for &call in users {
        if !call.is_instruction() || call.callee() != Some(function) {
            continue;
        }
        let arguments = call.arguments();
        let types = types_of(&arguments);
        let is_a_buffer =
            |it: &Value| it.ty().is_pointer() && !(it.is_variable() && it.is_read_only());
        let has_its_own_type = call.ty() != function.value_type().result();
        if has_its_own_type || !arguments.iter().any(is_a_buffer) || !fits(function, effect, &types)
        {
            continue;
        }
        // A struct by value looks like a pointer.
        let has_a_struct = (0..types.len())
            .any(|index| call.has_attribute(AttributeSite::Parameter(index), "byval"));
        if let Some((_, wrapper)) = wrappers
            .iter()
            .find(|(known, _)| *known == types && !has_a_struct)
        {
            wrapper.take_over(call);
            continue;
        }
        let wrapper = CallWrapper::declare(function, &types);
        wrapper.take_over(call);
        wrapper.define(effect, call);
        if !has_a_struct {
            wrappers.push((types, wrapper));
        }
    }
}

fn types_of(values: &[Value]) -> Vec<Type> {
    values.iter().map(|value| value.ty()).collect()
}

/// False for a C program's own `index` or `link`, whose numbers must not be followed as pointers.
fn fits(function: Value, effect: &Effect, types: &[Type]) -> bool {
    if function.name().starts_with("_Z") {
        return true;
    }
    let starts = word_starts(function, types);
    let is_a_pointer = |word| {
        types
            .iter()
            .zip(&starts)
            .any(|(ty, start)| *start == word && ty.is_pointer())
    };
    effect
        .buffers()
        .into_iter()
        .all(|buffer| is_a_pointer(buffer.0))
}
