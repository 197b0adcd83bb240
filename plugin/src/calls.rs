//! Wraps the calls that `api/` describes, so that the runtime hears of each before and after.

use scabbard_abi::MAX_ARGUMENTS;
use scabbard_api::{Effect, Vendor, describe};
use scabbard_ir::{AttributeSite, Builder, Module, Value};

use crate::lower;

/// The function that clang writes for `<<<...>>>` to call.
fn is_kernel_stub(function: Value) -> bool {
    function.name().contains("__device_stub__")
}

/// Code that clang writes to register and launch kernels touches nothing of the user's.
pub(crate) fn is_generated(function: Value) -> bool {
    is_kernel_stub(function) || ["__cuda_module_", "__hip_module_"].iter().any(|it| function.name().starts_with(it))
}

/// A stub claims the kernel's line. Without one, a launch takes the line of its `<<<...>>>`.
pub(crate) fn hide_kernel_stubs(module: Module) {
    module.definitions().into_iter().filter(|function| is_kernel_stub(*function)).for_each(Value::strip_debug_info);
}

/// Returns the vendors whose API the module uses.
pub(crate) fn wrap_described(module: Module) -> Vec<Vendor> {
    let mut vendors = Vec::new();
    for function in module.functions() {
        let Some(effect) = describe(&function.name()).filter(|effect| !matches!(effect, Effect::Inert)) else {
            continue;
        };
        if function.is_declaration() && !function.users().is_empty() && has_plain_signature(function) {
            wrap(function);
            if let Effect::Gpu(call) = effect
                && !vendors.contains(&call.vendor)
            {
                vendors.push(call.vendor);
            }
        }
    }
    vendors
}

fn has_plain_signature(function: Value) -> bool {
    !function.value_type().is_variadic() && function.parameters().len() <= MAX_ARGUMENTS
}

/// Every use goes through the wrapper, so calls through pointers are seen too.
fn wrap(function: Value) {
    let (module, name) = (function.module(), function.name());
    let wrapper = module.add_function(&format!("scabbard.wrap.{name}"), function.value_type());
    function.replace_with(wrapper);
    // The caller's promises about the real function, such as that it only reads, do not hold for the wrapper.
    for call in wrapper.users().into_iter().filter(|user| user.is_call()) {
        call.remove_attribute(AttributeSite::Whole, "memory");
    }

    let builder = Builder::at_end(wrapper.append_block());
    let (long, parameters) = (module.int(64), wrapper.parameters());
    let is_word = |value: Value| value.ty().is_integer() || value.ty().is_pointer();
    let words = builder.stack_slot(long.array(MAX_ARGUMENTS as u64));
    let word = |index: usize| builder.offset(words, module.u64(8 * index as u64));
    for (index, parameter) in parameters.iter().enumerate() {
        builder.store(if is_word(*parameter) { builder.convert(*parameter, long) } else { long.zero() }, word(index));
    }

    let callee = module.add_variable("scabbard.callee", module.record(&[module.add_text(&name), module.null()]));
    let count = module.u64(parameters.len() as u64);
    let slot = lower::thread_slot(&builder);
    let pending = builder.call_named("__scabbard_before_call", module.pointer(), &[slot, callee, words, count]);
    // The runtime may have changed an argument.
    let reload = |(index, parameter): (usize, &Value)| {
        if is_word(*parameter) { builder.convert(builder.load(long, word(index)), parameter.ty()) } else { *parameter }
    };
    let call = builder.call(function, &parameters.iter().enumerate().map(reload).collect::<Vec<_>>());
    for site in (0..parameters.len()).map(AttributeSite::Parameter).chain([AttributeSite::Result]) {
        for attribute in ["byval", "align", "zeroext", "signext"] {
            wrapper.copy_attribute(function, site, attribute);
            call.copy_attribute(function, site, attribute);
        }
    }
    let result = match call.ty() {
        ty if ty.is_integer() => builder.sign_extend(call, long),
        ty if ty.is_pointer() => builder.convert(call, long),
        _ => long.zero(),
    };
    builder.call_named("__scabbard_after_call", module.void(), &[pending, result]);
    builder.finish(Some(call).filter(|call| !call.ty().is_void()));
}
