//! Carries a kernel's `__cluster_dims__` to its record in the image. Clang drops that attribute, so
//! `nvcc.h` makes it an annotation.

use scabbard_ir::{Module, Value};

const ANNOTATION: &[u8] = b"scabbard.cluster\0";
const ATTRIBUTE: &str = "nvvm.cluster_dim";

/// What the variable that this constant points to holds.
fn pointee(pointer: Value) -> Option<Value> {
    let variable = pointer.origins().pop().filter(|it| it.is_variable())?;
    variable.initializer()
}

/// Gives each kernel the attribute that LLVM has for it. To be called while the module still has its
/// annotations.
pub(crate) fn note_sizes(device: Module) {
    let annotations = device.variable("llvm.global.annotations");
    let Some(annotations) = annotations.and_then(Value::initializer) else {
        return;
    };
    for annotation in annotations.operands() {
        if let [kernel, text, _file, _line, sizes] = annotation.operands()[..]
            && pointee(text).and_then(Value::as_bytes).as_deref() == Some(ANNOTATION)
            && let Some(sizes) = pointee(sizes)
            && let Some(kernel) = kernel.origins().pop().filter(|it| it.is_function())
        {
            let sizes = sizes.operands().into_iter().filter_map(Value::as_integer);
            let sizes: Vec<_> = sizes.map(|size| size.to_string()).collect();
            kernel.set_text_attribute(ATTRIBUTE, &sizes.join(","));
        }
    }
}

/// An array of three, which are zeros if it has no such attribute.
pub(crate) fn size_of_kernel(kernel: Value) -> Value {
    let device = kernel.module();
    let mut sizes = vec![0; 3];
    if let Some(text) = kernel.text_attribute(ATTRIBUTE) {
        sizes = text.split(',').flat_map(str::parse).collect();
        sizes.resize(3, 1);
    }
    let sizes: Vec<_> = sizes.into_iter().map(|size| device.u32(size)).collect();
    device.int(32).constant_array(&sizes)
}
