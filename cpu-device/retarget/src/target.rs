//! Removes what ties a module to a GPU.

use scabbard_ir::Opcode::{LLVMAShr, LLVMLShr, LLVMShl};
use scabbard_ir::{AttributeSite, Builder, Linkage, Module, Value};

pub(crate) fn adopt(device: Module, host: Module, relocatable: bool) {
    device.take_target_of(host);
    for variable in device.variables() {
        if variable.name().starts_with("llvm.") {
            variable.erase_variable();
        }
    }
    for global in device.functions().into_iter().chain(device.variables()).chain(device.aliases()) {
        let name = global.name();
        if global.is_variable() && global.is_declaration() && is_index_variable(&name) {
            global.set_initializer(global.value_type().zero());
            global.internalise();
        }
        let links = relocatable && (global.linkage() == Linkage::LLVMExternalLinkage || global.is_variable());
        if !global.is_declaration() && (!links || name.starts_with("__hip_cuid")) {
            global.internalise();
        } else if !global.is_declaration() {
            global.leave_comdat();
        }
        if !name.starts_with("llvm.") {
            global.set_name(&format!("{DEVICE_PREFIX}{name}"));
        }
    }
}

/// Keeps the device's symbols apart from the host's: `__host__ __device__` code exists twice, and a device's `malloc`
/// is not the C library's.
pub(crate) const DEVICE_PREFIX: &str = "device.";

/// These have methods, but no storage.
fn is_index_variable(name: &str) -> bool {
    ["threadIdx", "blockIdx", "blockDim", "gridDim"].contains(&name)
}

pub(crate) fn make_ordinary(function: Value) {
    function.use_c_calling_convention();
    function.remove_attribute(AttributeSite::Whole, "optnone");
    for key in
        ["target-cpu", "target-features", "tune-cpu", "frame-pointer", "denormal-fp-math", "denormal-fp-math-f32"]
    {
        function.remove_text_attribute(key);
    }
    for instruction in function.instructions() {
        if instruction.is_call() {
            instruction.use_c_calling_convention();
            instruction.remove_attribute(AttributeSite::Whole, "noinline");
        }
        // Shared and private memory are no longer apart from the rest, nor `__constant__` memory constant.
        instruction.remove_metadata("noalias.addrspace");
        instruction.remove_metadata("invariant.load");
        // `#pragma unroll` is tuned for a GPU, and here would only slow the compile.
        instruction.remove_metadata("llvm.loop");
    }
}

/// C leaves a shift by a whole word or more undefined. NVIDIA's hardware shifts everything out, and programs rely on that.
pub(crate) fn clamp_shifts(device: Module) {
    for shift in device.definitions().into_iter().flat_map(Value::instructions) {
        let (Some(opcode @ (LLVMShl | LLVMLShr | LLVMAShr)), Some(bits)) = (shift.opcode(), shift.ty().integer_bits())
        else {
            continue;
        };
        let (builder, [value, amount]) = (Builder::before(shift), [0, 1].map(|index| shift.operand(index)));
        if amount.as_integer().is_none_or(|amount| amount >= bits.into()) {
            let all_out = if opcode == LLVMAShr {
                builder.binary(opcode, value, shift.ty().constant(u64::from(bits) - 1))
            } else {
                shift.ty().zero()
            };
            let fits = builder.is_below(amount, shift.ty().constant(bits.into()));
            shift.replace_with(builder.select(fits, builder.binary(opcode, value, amount), all_out));
            shift.erase();
        }
    }
}
