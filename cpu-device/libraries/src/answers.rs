//! The calls that only ask something.

use scabbard_api::gpu::libraries::{Answer, Library, Role};
use scabbard_routines::{Call, Object};

use crate::memory;
use crate::status::{Codes, Failure, Result};

/// Nothing here needs one, but programs allocate it and expect a pointer.
pub(crate) const WORKSPACE_SIZE: u64 = 16;

/// Where a call's result is to go.
pub(crate) fn out(call: &Call, role: Role) -> Result<u64> {
    match call.word(role) {
        0 => Err(Failure::InvalidValue),
        address => Ok(address),
    }
}

/// Those of CUDA 13.0, whose headers `scabbard setup` fetches.
fn version_of(library: Library) -> u64 {
    match library {
        Library::Fft => 12_000,
        Library::Rand => 10_400,
        Library::Sparse => 12_600,
        _ => 130_000,
    }
}

/// Returns what the function does.
pub(crate) fn give(call: &Call, answer: Answer) -> Result<u64> {
    let library = call.function.library;
    match answer {
        Answer::Nothing => {}
        Answer::Version => memory::write_number(out(call, Role::Out)?, 4, version_of(library)),
        Answer::BareVersion => return Ok(version_of(library)),
        Answer::StatusText => {
            let text = Codes::of(library).text(call.int(Role::Value).into());
            return Ok(text.as_ptr() as u64);
        }
        Answer::WorkspaceSize { bytes } => {
            memory::write_number(out(call, Role::Out)?, bytes, WORKSPACE_SIZE);
        }
        Answer::Algorithms => {
            // A `cublasLtMatmulHeuristicResult_t` of zeros succeeds, and needs no workspace.
            const RESULT_BYTES: usize = 96;
            if (call.int(Role::Count) as i32) < 1 {
                return Err(Failure::InvalidValue);
            }
            memory::write(out(call, Role::Out)?, [0u8; RESULT_BYTES]);
            memory::write(out(call, Role::Written)?, 1i32);
        }
    }
    Ok(0)
}

pub(crate) fn give_setting(call: &Call, object: &Object, role: Role) -> Result {
    let bytes = match role {
        Role::Stream | Role::Values => 8,
        _ => 4,
    };
    memory::write_number(out(call, Role::Out)?, bytes, object.word(role));
    Ok(())
}

pub(crate) fn give_attribute(call: &Call, object: &Object) -> Result {
    let number = call.int(Role::Attribute);
    let size = call.word(Role::ValueSize);
    let value = object.attribute(number).filter(|_| size > 0 && size <= 8);
    let Some(value) = value else {
        let what = format!("the attribute {number}, unless the program has set it");
        return Err(Failure::Unsupported(what));
    };
    memory::write_number(out(call, Role::Value)?, size, value);
    if let Ok(written) = out(call, Role::Written) {
        memory::write(written, size);
    }
    Ok(())
}
