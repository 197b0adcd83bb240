//! Notices memory that is handed to code that was not instrumented, since that code may write it.
//!
//! Whether a function in another file is instrumented is known only at the link. So each instrumented function
//! defines a marker symbol, and each caller refers to it weakly.

use scabbard_ir::{Builder, Linkage, Module, Value};

use crate::lower::thread_slot;
use crate::privacy::is_on_the_stack;
use crate::stage;

fn marker(function: Value) -> Value {
    let (module, name) =
        (function.module(), format!("__scabbard_instrumented.{}", function.name().trim_start_matches('\u{1}')));
    module
        .variable(&name)
        .unwrap_or_else(|| module.declare_variable(&name, module.int(8), Linkage::LLVMExternalWeakLinkage))
}

pub(crate) fn announce_definitions(module: Module) {
    use Linkage::*;
    for function in module.definitions().into_iter().chain(module.aliases()) {
        if matches!(function.linkage(), LLVMExternalLinkage | LLVMWeakODRLinkage | LLVMWeakAnyLinkage) {
            // At the link, an instrumented caller may have declared it already.
            let marker = marker(function);
            marker.set_initializer(module.int(8).zero());
            marker.set_linkage(LLVMWeakAnyLinkage);
        }
    }
}

pub(crate) fn watch_calls(module: Module) {
    for function in module.functions().into_iter().filter(|function| may_be_foreign(*function)) {
        let mut description = None;
        let is_a_new_call =
            |user: &Value| user.callee() == Some(function) && !stage::is_lowered(user.block().function());
        for call in function.users().into_iter().filter(is_a_new_call) {
            if scabbard_api::is_unmodelled(&function.name()) {
                let ((marker, name), builder) =
                    (*description.get_or_insert_with(|| describe(function)), Builder::before(call));
                builder.call_named("__scabbard_unmodelled", module.void(), &[thread_slot(&builder), marker, name]);
            }
            if scabbard_api::replaces_the_process(&function.name()) {
                Builder::before(call).call_named("__scabbard_before_exec", module.void(), &[]);
                call.next().map(|next| Builder::before(next).call_named("__scabbard_after_exec", module.void(), &[]));
            }
            for (index, argument) in call.arguments().into_iter().enumerate() {
                if may_be_gpu_memory(argument) && !call.only_reads_argument(index) {
                    let (marker, name) = *description.get_or_insert_with(|| describe(function));
                    let builder = Builder::before(call);
                    builder.call_named(
                        "__scabbard_foreign",
                        module.void(),
                        &[thread_slot(&builder), marker, name, argument],
                    );
                }
            }
        }
    }
}

fn may_be_foreign(function: Value) -> bool {
    let name = function.name();
    let has_no_body = function.is_declaration() || function.linkage() == Linkage::LLVMAvailableExternallyLinkage;
    let is_ours = name.starts_with("__scabbard_") || name.starts_with("scabbard.");
    // OpenMP's runtime only passes pointers on to the region's own code.
    let is_harmless = is_ours || function.is_intrinsic() || name.starts_with("__kmpc_");
    has_no_body && !is_harmless && scabbard_api::describe(&name).is_none()
}

fn may_be_gpu_memory(argument: Value) -> bool {
    let is_ordinary = |it: Value| is_on_the_stack(it) || it.is_variable() || it.is_function() || it.is_null();
    argument.ty().address_space() == Some(0) && !argument.origins().into_iter().all(is_ordinary)
}

fn describe(function: Value) -> (Value, Value) {
    (marker(function), function.module().add_text(&function.name()))
}
