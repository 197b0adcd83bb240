//! Lists the functions that have a row in `api/` and whose meaning `src/calls.rs` carries out.

use std::fmt::Write;
use std::path::Path;

use scabbard_api::gpu::Operation;

/// The rest are questions, which `src/exports/` answers, or are for the tracer to answer or refuse.
fn is_carried_out(operation: Operation) -> bool {
    use Operation::*;
    !matches!(
        operation,
        Nothing
            | ReadLastError { .. }
            | RegisterImage
            | RegisterVariable
            | RegisterManagedVariable
            | FindVariable
            | FindKernel { .. }
            | FindEntryPoint
            | ConfigureKernel
            | MapHostMemory
            | CreateContext
            | DestroyContext
            | SwitchContext
            | Graph(_)
            | Mapping(_)
            | ValueBatch
    )
}

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libscabbard_cpu_device.so");
    let mut text = String::new();
    for spelling in scabbard_api::gpu::spellings() {
        let function = spelling.function();
        if is_carried_out(function.operation) && function.takes_only_words() {
            let scabbard_api::gpu::Spelling {
                name,
                row,
                vendor,
                per_thread,
            } = spelling;
            writeln!(
                text,
                "export_row!({name}, {row}, {vendor:?}, {per_thread});"
            )
            .expect("it is a string");
        }
    }
    let out = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    std::fs::write(Path::new(&out).join("rows.rs"), text).expect("OUT_DIR is writable");
}
