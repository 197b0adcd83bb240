//! Finds the kernels that host code registers with the vendor's runtime.
//!
//! On a GPU an instrumented kernel has hidden arguments and a new name, so the host must register
//! that name instead. It does so under a *private* handle: the program's own may be shared with a
//! prebuilt library's copy of the kernel, which takes no hidden arguments. The runtime puts the one
//! in the place of the other in each call.

use scabbard_abi::gpu::KERNEL_SUFFIX;
use scabbard_ir::{Linkage, Module, Value};

use super::kernel_arguments::{arguments_of, offsets_of};

/// Arguments of `__cudaRegisterFunction` and `__hipRegisterFunction`, which take the name twice.
const HANDLE_ARGUMENT: usize = 1;
const FUNCTION_NAME_ARGUMENT: usize = 2;
const NAME_ARGUMENT: usize = 3;
/// Fields of LLVM's `EntryTy`.
const HANDLE_FIELD: usize = 4;
const NAME_FIELD: usize = 5;

pub(crate) struct RegisteredKernel {
    /// The one that the vendor is given.
    pub(crate) handle: Value,
    pub(crate) programs_handle: Value,
    pub(crate) name: String,
    /// One for each of a launch's argument pointers that may be read. Zero if the stub does not
    /// show the size.
    pub(crate) argument_sizes: Vec<u64>,
    /// Where each is if a launch packs them into one buffer. `None` if the stub does not show that.
    pub(crate) argument_offsets: Option<Vec<u64>>,
    pub(crate) has_hidden_arguments: bool,
}

impl RegisteredKernel {
    /// `None` unless these are the handle and the name of a kernel that has not been renamed
    /// before.
    fn of(handle: Value, name: Value, has_hidden_arguments: bool) -> Option<Self> {
        let text = String::from_utf8(name.initializer()?.as_bytes()?).ok()?;
        let name = text.trim_end_matches('\0').to_owned();
        if name.ends_with(KERNEL_SUFFIX) {
            return None;
        }
        let arguments = arguments_of(handle)?;
        Some(Self {
            handle: if has_hidden_arguments {
                private_handle(handle)
            } else {
                handle
            },
            programs_handle: handle,
            name,
            argument_sizes: arguments.iter().map(|it| it.size).collect(),
            argument_offsets: offsets_of(&arguments),
            has_hidden_arguments,
        })
    }

    fn new_name(&self, module: Module) -> Value {
        module.add_text(&format!("{}{KERNEL_SUFFIX}", self.name))
    }
}

/// The vendors use only a handle's address. The files of one program or library share this one if
/// they share the program's.
fn private_handle(handle: Value) -> Value {
    let module = handle.module();
    let name = format!("{}{KERNEL_SUFFIX}.handle", handle.name());
    let private = module.add_variable(&name, module.u64(0));
    if !matches!(
        handle.linkage(),
        Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage
    ) {
        private.set_linkage(Linkage::LLVMWeakAnyLinkage);
        private.hide();
    }
    private
}

/// If the kernels get hidden arguments, this also gives them their private handles, and the names
/// that the device side will have.
pub(crate) fn find(module: Module, has_hidden_arguments: bool) -> Vec<RegisteredKernel> {
    let mut kernels = Vec::new();
    for name in ["__cudaRegisterFunction", "__hipRegisterFunction"] {
        let Some(register) = module.function(name) else {
            continue;
        };
        for call in register.users() {
            if !call.is_call() || !call.operand(NAME_ARGUMENT).is_variable() {
                continue;
            }
            let handle = call.operand(HANDLE_ARGUMENT);
            let name = call.operand(NAME_ARGUMENT);
            let Some(kernel) = RegisteredKernel::of(handle, name, has_hidden_arguments) else {
                continue;
            };
            if has_hidden_arguments {
                let name = kernel.new_name(module);
                call.set_operand(HANDLE_ARGUMENT, kernel.handle);
                call.set_operand(FUNCTION_NAME_ARGUMENT, name);
                call.set_operand(NAME_ARGUMENT, name);
            }
            kernels.push(kernel);
        }
    }
    // With clang's new offload driver, the link registers these entries.
    for entry in module.variables() {
        if entry.section().as_deref() != Some("llvm_offload_entries") {
            continue;
        }
        let Some(mut fields) = entry.initializer().map(Value::operands) else {
            continue;
        };
        let Some(kernel) = RegisteredKernel::of(
            fields[HANDLE_FIELD],
            fields[NAME_FIELD],
            has_hidden_arguments,
        ) else {
            continue;
        };
        if has_hidden_arguments {
            // The entry is weak, and must not give way to a prebuilt file's.
            entry.set_name(&(entry.name() + KERNEL_SUFFIX));
            fields[HANDLE_FIELD] = kernel.handle;
            fields[NAME_FIELD] = kernel.new_name(module);
            entry.set_initializer(entry.value_type().constant_record(&fields));
        }
        kernels.push(kernel);
    }
    kernels
}
