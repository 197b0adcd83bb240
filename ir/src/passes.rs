//! Joining the compiler's pipeline, and running pipelines of our own.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use llvm_sys::core::{LLVMGetGlobalParent, LLVMGetTarget};
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMGetErrorMessage};
use llvm_sys::prelude::{LLVMModuleRef, LLVMValueRef};
use llvm_sys::target_machine::*;
use llvm_sys::transforms::pass_builder::*;

use crate::handles::during_a_pass;
use crate::module::take_message;
use crate::{Module, Value, c_string, shim};

#[repr(transparent)]
pub struct PassBuilder(*mut c_void);

/// What to do at each point of the compiler's pipeline. Each returns whether it changed anything.
pub trait Passes {
    /// Before any optimisation.
    fn at_compile(module: Module) -> bool;
    /// Before link-time optimisation.
    fn at_link(module: Module) -> bool;
    /// After each round of simplifying a function.
    fn between_rounds(function: Value) -> bool;
    /// Before loops are vectorised or unrolled. Full link-time optimisation has no such point.
    fn after_inlining(module: Module) -> bool;
    fn last(module: Module) -> bool;
}

/// `Passes` in `shim.cpp`.
#[repr(C)]
pub(crate) struct PassCallbacks {
    at_compile: extern "C" fn(LLVMModuleRef) -> bool,
    at_link: extern "C" fn(LLVMModuleRef) -> bool,
    between_rounds: extern "C" fn(LLVMValueRef) -> bool,
    after_inlining: extern "C" fn(LLVMModuleRef) -> bool,
    last: extern "C" fn(LLVMModuleRef) -> bool,
}

impl PassBuilder {
    pub fn add_passes<P: Passes>(self) {
        extern "C" fn at_compile<P: Passes>(module: LLVMModuleRef) -> bool {
            during_a_pass(module, P::at_compile)
        }
        extern "C" fn at_link<P: Passes>(module: LLVMModuleRef) -> bool {
            during_a_pass(module, P::at_link)
        }
        extern "C" fn after_inlining<P: Passes>(module: LLVMModuleRef) -> bool {
            during_a_pass(module, P::after_inlining)
        }
        extern "C" fn last<P: Passes>(module: LLVMModuleRef) -> bool {
            during_a_pass(module, P::last)
        }
        extern "C" fn between_rounds<P: Passes>(function: LLVMValueRef) -> bool {
            let module = llvm!(LLVMGetGlobalParent(function));
            during_a_pass(module, |_| P::between_rounds(Value::new(function)))
        }
        let callbacks = PassCallbacks {
            at_compile: at_compile::<P>,
            at_link: at_link::<P>,
            between_rounds: between_rounds::<P>,
            after_inlining: after_inlining::<P>,
            last: last::<P>,
        };
        llvm!(shim::scabbard_add_passes(self.0, callbacks));
    }
}

/// LLVM's `PassPluginLibraryInfo`.
#[repr(C)]
pub struct PluginInfo {
    api_version: u32,
    name: *const c_char,
    version: *const c_char,
    register: extern "C" fn(PassBuilder),
    #[cfg(not(first_plugin_interface))]
    before_code_generation: Option<extern "C" fn()>,
}

impl PluginInfo {
    pub fn new(name: &'static CStr, register: extern "C" fn(PassBuilder)) -> Self {
        Self {
            api_version: if cfg!(first_plugin_interface) { 1 } else { 2 },
            name: name.as_ptr(),
            version: concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast(),
            register,
            #[cfg(not(first_plugin_interface))]
            before_code_generation: None,
        }
    }
}

impl Module {
    /// Runs a pipeline, written as for `opt -passes`, for the module's own target.
    pub fn run_passes(self, pipeline: &str) -> Result<(), String> {
        let triple = llvm!(LLVMGetTarget(self.raw()));
        let mut target = null_mut();
        let mut message = null_mut();
        if llvm!(LLVMGetTargetFromTriple(triple, &mut target, &mut message)) != 0 {
            return Err(take_message(message));
        }
        let machine = llvm!(LLVMCreateTargetMachine(
            target,
            triple,
            c"".as_ptr(),
            c"".as_ptr(),
            LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault,
            LLVMRelocMode::LLVMRelocPIC,
            LLVMCodeModel::LLVMCodeModelDefault,
        ));
        let options = llvm!(LLVMCreatePassBuilderOptions());
        let error = llvm!(LLVMRunPasses(
            self.raw(),
            c_string(pipeline).as_ptr(),
            machine,
            options
        ));
        llvm!(LLVMDisposePassBuilderOptions(options));
        llvm!(LLVMDisposeTargetMachine(machine));
        if error.is_null() {
            return Ok(());
        }
        let message = llvm!(LLVMGetErrorMessage(error));
        let text = llvm!(CStr::from_ptr(message))
            .to_string_lossy()
            .into_owned();
        llvm!(LLVMDisposeErrorMessage(message));
        Err(text)
    }
}

/// Functions.
impl Value {
    /// Runs function passes on this alone, for no target in particular.
    pub fn run_passes(self, pipeline: &str) {
        let text = shim::Text::new(pipeline.as_ptr().cast(), pipeline.len());
        let is_valid = llvm!(shim::scabbard_run_function_passes(self.raw(), text));
        assert!(is_valid, "LLVM does not know the passes {pipeline}");
    }
}
