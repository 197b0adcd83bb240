//! Notices memory that is handed to code that was not instrumented, since that code may read or
//! write it.
//!
//! Whether a function in another file is instrumented is known only at the link. So each
//! instrumented function defines a marker symbol, and each caller refers to it weakly. For a call
//! through a pointer, the runtime looks at which library the target is in.

use std::collections::HashMap;

use scabbard_abi::Given;
use scabbard_ir::{AttributeSite, IrBuilder, Linkage, Module, Value};

use super::given::given_pointers;
use crate::host::thread_slot;
use crate::stage;

pub(super) fn marker(function: Value) -> Value {
    let module = function.module();
    // A leading byte of 1 asks LLVM not to mangle a name.
    let name = format!(
        "__scabbard_instrumented.{}",
        function.name().trim_start_matches('\u{1}')
    );
    match module.variable(&name) {
        Some(marker) => marker,
        None => module.declare_variable(&name, module.int(8), Linkage::LLVMExternalWeakLinkage),
    }
}

pub(crate) fn announce_definitions(module: Module) {
    use Linkage::*;
    for function in module.definitions().into_iter().chain(module.aliases()) {
        if matches!(
            function.linkage(),
            LLVMExternalLinkage | LLVMWeakODRLinkage | LLVMWeakAnyLinkage
        ) {
            // At the link, an instrumented caller may have declared it already.
            let marker = marker(function);
            marker.set_initializer(module.int(8).zero());
            marker.set_linkage(LLVMWeakAnyLinkage);
        }
    }
}

/// A call's target, when that may not be instrumented.
#[derive(Clone, Copy)]
enum ForeignCallee {
    /// A function with no body in this file.
    Declared(Value),
    Pointer(Value),
    Assembly,
}

pub(crate) fn watch_calls(module: Module) {
    let mut names = HashMap::new();
    for function in module.definitions() {
        if stage::is_lowered(function) || function.has_attribute(AttributeSite::Whole, "naked") {
            continue;
        }
        let mut calls = Vec::new();
        for call in function.instructions() {
            let Some(callee) = ForeignCallee::of(call) else {
                continue;
            };
            if let ForeignCallee::Declared(declared) = callee {
                watch_special_call(call, declared);
            }
            let pointers = given_pointers(call);
            if !pointers.is_empty() {
                calls.push((call, callee, pointers));
            }
        }

        // All of a function's calls take turns with one list on its stack.
        let Some(longest) = calls.iter().map(|(_, _, pointers)| pointers.len()).max() else {
            continue;
        };
        let bytes = (longest * size_of::<Given>()) as u64;
        let list = IrBuilder::before(function.blocks()[0].first())
            .stack_slot(module.int(64).array(bytes / 8));
        for (call, callee, pointers) in calls {
            let name = *names
                .entry(callee.name())
                .or_insert_with_key(|name| module.add_text(name));
            let builder = IrBuilder::before(call);
            for (index, pointer) in pointers.iter().enumerate() {
                pointer.store(
                    &builder,
                    builder.offset(list, module.u64((index * size_of::<Given>()) as u64)),
                );
            }
            let marker = match callee {
                ForeignCallee::Declared(declared) => marker(declared),
                _ => module.null(),
            };
            let target = match callee {
                ForeignCallee::Pointer(target) => target,
                _ => module.null(),
            };
            let arguments = [
                thread_slot(&builder),
                marker,
                target,
                name,
                list,
                module.u64(pointers.len() as u64),
            ];
            builder.call_named("__scabbard_foreign", module.void(), &arguments);
        }
    }
}

/// Tells the runtime of a GPU call that it cannot follow, and of an `exec`.
fn watch_special_call(call: Value, callee: Value) {
    let module = callee.module();
    let name = callee.name();
    if scabbard_api::is_unmodelled(&name) {
        let builder = IrBuilder::before(call);
        let arguments = [
            thread_slot(&builder),
            marker(callee),
            module.add_text(&name),
        ];
        builder.call_named("__scabbard_unmodelled", module.void(), &arguments);
    }
    if scabbard_api::replaces_the_process(&name) {
        IrBuilder::before(call).call_named("__scabbard_before_exec", module.void(), &[]);
        if let Some(next) = call.next() {
            IrBuilder::before(next).call_named("__scabbard_after_exec", module.void(), &[]);
        }
    }
}

impl ForeignCallee {
    /// `None` unless `instruction` calls code that may not be instrumented.
    fn of(instruction: Value) -> Option<Self> {
        if !instruction.is_call() {
            return None;
        }
        if let Some(function) = instruction.callee() {
            return may_be_foreign(function).then_some(Self::Declared(function));
        }
        let target = instruction.called();
        if let Some(assembly) = target.as_inline_assembly() {
            // With no instructions, it only keeps the optimiser from removing or moving something.
            return (!assembly.text.trim().is_empty()).then_some(Self::Assembly);
        }
        // A wrapper calls through a pointer so that the runtime can answer the described call
        // itself.
        let is_in_a_wrapper = instruction
            .block()
            .function()
            .name()
            .starts_with("scabbard.");
        let is_computed = target.is_instruction() || target.is_argument();
        (is_computed && !is_in_a_wrapper).then_some(Self::Pointer(target))
    }

    fn name(self) -> String {
        match self {
            Self::Declared(function) => function.name(),
            Self::Pointer(_) => "a function called through a pointer".into(),
            Self::Assembly => "inline assembly".into(),
        }
    }
}

fn may_be_foreign(function: Value) -> bool {
    /// These runtimes touch only objects of their own, and pass other pointers on to the program's
    /// code.
    const HARMLESS: [&str; 9] = [
        "__scabbard_",
        "scabbard.",
        "__kmpc_",
        "__tgt_",
        "omp_",
        "pthread_",
        "sem_",
        "__cxa_",
        "_Unwind_",
    ];
    let name = function.name();
    let has_no_body =
        function.is_declaration() || function.linkage() == Linkage::LLVMAvailableExternallyLinkage;
    let is_harmless =
        function.is_intrinsic() || HARMLESS.iter().any(|prefix| name.starts_with(prefix));
    has_no_body && !is_harmless && scabbard_api::describe(&name).is_none()
}
