//! The sizes and alignments of a kernel's arguments, as far as the host's code shows them.

use scabbard_ir::Opcode::{LLVMAlloca, LLVMStore};
use scabbard_ir::{Module, Value};

const STACK_SLOT: u64 = 8;

#[derive(Clone, Copy)]
pub(super) struct Argument {
    /// Zero if it is not known.
    pub(super) size: u64,
    alignment: Alignment,
}

#[derive(Clone, Copy)]
enum Alignment {
    Exactly(u64),
    AtMost(u64),
    Unknown,
}

impl Argument {
    const UNKNOWN: Self = Self {
        size: 0,
        alignment: Alignment::Unknown,
    };

    /// `address` is where the stub keeps it.
    fn at(address: Value, module: Module) -> Self {
        if address.opcode() == Some(LLVMAlloca) {
            return Self {
                size: module.allocated_size(address.allocated_type()),
                alignment: Alignment::Exactly(address.alignment()),
            };
        }
        if !address.is_argument() {
            return Self::UNKNOWN;
        }
        let Some(ty) = address.passed_type() else {
            return Self::UNKNOWN;
        };
        // The host rounds up the alignment of what it passes on the stack.
        let alignment = match address.passed_alignment() {
            Some(bytes) if bytes > STACK_SLOT => Alignment::Exactly(bytes),
            Some(bytes) => Alignment::AtMost(bytes),
            None => Alignment::Unknown,
        };
        Self {
            size: module.allocated_size(ty),
            alignment,
        }
    }
}

/// Where each is if a launch packs them into one buffer.
pub(super) fn offsets_of(arguments: &[Argument]) -> Option<Vec<u64>> {
    let mut offsets = Vec::new();
    let mut end = 0u64;
    for argument in arguments {
        let offset = match argument.alignment {
            Alignment::Exactly(bytes) => end.next_multiple_of(bytes),
            Alignment::AtMost(bytes) if end.is_multiple_of(bytes) => end,
            Alignment::AtMost(_) | Alignment::Unknown => return None,
        };
        offsets.push(offset);
        end = offset + argument.size;
    }
    Some(offsets)
}

/// Clang writes a stub for each kernel, which fills an array with its arguments' addresses and
/// launches it. `None` if `handle` is not a kernel's.
pub(super) fn arguments_of(handle: Value) -> Option<Vec<Argument>> {
    // CUDA's handle is the stub, and HIP's points to it.
    let stub = if handle.is_variable() {
        handle.initializer()?
    } else {
        handle
    };
    if !stub.is_function() {
        return None;
    }
    let instructions = stub.instructions();
    let launch = instructions.iter().find(|it| {
        it.callee()
            .is_some_and(|callee| callee.name().contains("LaunchKernel"))
    })?;
    let [.., array, _shared_bytes, _stream] = launch.arguments()[..] else {
        return None;
    };
    if array.opcode() != Some(LLVMAlloca) {
        return None;
    }
    let module = stub.module();
    let count = module.allocated_size(array.allocated_type()) * array.operand(0).as_integer()? / 8;

    let mut arguments = Vec::new();
    for store in instructions {
        if store.opcode() == Some(LLVMStore) && store.operand(1).origins() == [array] {
            arguments.push(Argument::at(store.operand(0), module));
        }
    }
    // The array has one element even for a kernel that takes nothing.
    if arguments.is_empty() && stub.parameters().is_empty() {
        arguments.push(Argument {
            size: 0,
            alignment: Alignment::Exactly(1),
        });
    }
    if arguments.len() as u64 != count {
        return Some(vec![Argument::UNKNOWN; count as usize]);
    }
    Some(arguments)
}
