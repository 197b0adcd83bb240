//! Wraps the calls that `api/` describes, so that the runtime hears of each before and after.

use scabbard_abi::MAX_ARGUMENTS;
use scabbard_api::{Effect, Vendor, describe};
use scabbard_ir::{AttributeSite, Builder, Module, Value};

use crate::{lower, stage};

/// The function that clang writes for `<<<...>>>` to call.
fn is_kernel_stub(function: Value) -> bool {
    function.name().contains("__device_stub__")
}

/// Code that clang writes to register and launch kernels touches nothing of the user's.
pub(crate) fn is_generated(function: Value) -> bool {
    is_kernel_stub(function) || ["__cuda_module_", "__hip_module_"].iter().any(|it| function.name().starts_with(it))
}

/// A stub claims the kernel's line. Without one, a launch takes the line of its `<<<...>>>`.
pub(crate) fn hide_kernel_stubs(functions: &[Value]) {
    functions.iter().copied().filter(|function| is_kernel_stub(*function)).for_each(Value::strip_debug_info);
}

/// Returns the vendors whose API the module uses.
pub(crate) fn wrap_described(module: Module) -> Vec<Vendor> {
    let mut vendors = Vec::new();
    let is_all_fresh = module.definitions().into_iter().all(stage::is_fresh);
    for function in module.functions() {
        let Some(effect) = describe(&function.name()).filter(|effect| !matches!(effect, Effect::Inert)) else {
            continue;
        };
        let in_fresh_code = |user: &Value| user.is_instruction() && stage::is_fresh(user.block().function());
        let users: Vec<_> = function.users().into_iter().filter(|user| is_all_fresh || in_fresh_code(user)).collect();
        if function.is_declaration() && !users.is_empty() && has_plain_signature(function) {
            let wrapper = module.add_function(&format!("scabbard.wrap.{}", function.name()), function.value_type());
            for user in users.into_iter().filter(|user| user.is_instruction()) {
                user.replace_operand(function, wrapper);
                // What the caller knows of the real function, such as that it only reads, is not true of the wrapper.
                user.is_call().then(|| user.remove_attribute(AttributeSite::Whole, "memory"));
            }
            if is_all_fresh {
                // Tables of pointers to it, too.
                function.replace_with(wrapper);
            }
            write_wrapper(wrapper, function);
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

fn write_wrapper(wrapper: Value, function: Value) {
    let (module, name) = (function.module(), function.name());
    let builder = Builder::at_end(wrapper.append_block());
    let (long, parameters) = (module.int(64), wrapper.parameters());
    let is_word = |value: Value| value.ty().is_integer() || value.ty().is_pointer();
    // A `dim3` fills two words, whether the machine passes it as one parameter or as two.
    let mut starts = vec![0];
    for parameter in &parameters {
        starts.push(starts[starts.len() - 1] + module.allocated_size(parameter.ty()).div_ceil(8));
    }
    let words = builder.stack_slot(long.array(starts[parameters.len()] + 1));
    let word = |index: usize| builder.offset(words, module.u64(8 * starts[index]));
    for (index, parameter) in parameters.iter().enumerate() {
        builder.store(if is_word(*parameter) { builder.convert(*parameter, long) } else { *parameter }, word(index));
    }

    // The word after the arguments is the function to call.
    builder.store(function, word(parameters.len()));
    let callee = module.add_variable("scabbard.callee", module.record(&[module.add_text(&name), module.null()]));
    let count = module.u64(starts[parameters.len()]);
    let slot = lower::thread_slot(&builder);
    let pending = builder.call_named("__scabbard_before_call", module.pointer(), &[slot, callee, words, count]);
    // The runtime may have changed an argument, or the function.
    let reload = |(index, parameter): (usize, &Value)| {
        if is_word(*parameter) { builder.convert(builder.load(long, word(index)), parameter.ty()) } else { *parameter }
    };
    let target = builder.load(module.pointer(), word(parameters.len()));
    let call = builder.call_pointer(
        function.value_type(),
        target,
        &parameters.iter().enumerate().map(reload).collect::<Vec<_>>(),
    );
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
