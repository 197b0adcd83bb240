//! What intrinsics do to memory.

use scabbard_abi::{Atomicity, Mark, MarkKind};
use scabbard_ir::Opcode::*;
use scabbard_ir::{IrBuilder, Value};

use super::{load_kind, vectors};
use crate::host::thread_slot;
use crate::marks::MarkedAccess;

/// A copy of a constant size up to this is taken for the assignment of a struct.
const LARGEST_VALUE: u64 = 256;
/// These take pointers, but read and write nothing that could be shared.
const HARMLESS: &str = "lifetime. invariant. launder. strip. va_ stack prefetch ptr.annotation var.annotation \
    threadlocal. objectsize assume is.constant ptrmask coro. eh. instrprof. type. public.type. load.relative clear_cache \
    localescape fake.use x86.sse2.clflush x86.clflushopt x86.clwb x86.sse.ldmxcsr x86.sse.stmxcsr nvvm.reflect";

pub(crate) fn accesses(call: Value, name: &str, builder: &IrBuilder) -> Vec<MarkedAccess> {
    let module = builder.module;
    let name = name.trim_start_matches("llvm.");
    let is = |prefixes: &str| {
        prefixes
            .split_whitespace()
            .any(|prefix| name.starts_with(prefix))
    };
    let sized_like_result = |mark| {
        vec![MarkedAccess::new(
            mark,
            call.operand(0),
            module.u64(module.stored_size(call.ty())),
        )]
    };
    let update = |atomicity| {
        sized_like_result(Mark {
            kind: MarkKind::Update,
            atomicity,
        })
    };
    if is("memcpy memmove") {
        copy(call, builder)
    } else if is("memset") {
        vec![MarkedAccess::new(
            Mark::plain(MarkKind::Store),
            call.operand(0),
            call.operand(2),
        )]
    } else if is("amdgcn.flat.atomic. amdgcn.global.atomic. nvvm.atomic.load.") {
        update(Atomicity::Device)
    } else if is("nvvm.atomic.") {
        update(if name.contains(".sys.") {
            Atomicity::System
        } else {
            Atomicity::Block
        })
    } else if is("nvvm.ldg. nvvm.ldu. x86.sse3.ldu.dq x86.avx.ldu.dq") {
        sized_like_result(Mark::plain(MarkKind::Load))
    } else if is("amdgcn.raw. amdgcn.struct. amdgcn.s.buffer.load") {
        // Their addresses come from a descriptor, which need not be a pointer.
        report_unsupported(&format!("llvm.{name}"), builder);
        Vec::new()
    } else if let Some(lanes) = vectors::accesses(call, name, builder) {
        lanes
    } else {
        let takes_a_pointer = call
            .arguments()
            .iter()
            .any(|argument| argument.ty().is_pointer());
        if takes_a_pointer && call.may_touch_arguments() && !is(HARMLESS) {
            report_unsupported(&format!("llvm.{name}"), builder);
        }
        Vec::new()
    }
}

pub(crate) fn report_unsupported(what: &str, builder: &IrBuilder) {
    let arguments = [thread_slot(builder), builder.module.add_text(what)];
    builder.call_named("__scabbard_unsupported", builder.module.void(), &arguments);
}

fn copy(call: Value, builder: &IrBuilder) -> Vec<MarkedAccess> {
    let to = call.operand(0);
    let from = call.operand(1);
    let size = call.operand(2);
    let is_value = size.as_integer().is_some_and(|size| size <= LARGEST_VALUE);
    let mark = Mark::plain(if is_value {
        MarkKind::CopyValue
    } else {
        MarkKind::CopyBytes
    });
    let mut accesses = vec![MarkedAccess {
        source: Some(from),
        ..MarkedAccess::new(mark, to, size)
    }];
    for (offset, size) in fields_surely_used(call) {
        let field = builder.offset(from, builder.module.u64(offset));
        accesses.push(MarkedAccess::new(
            Mark::plain(MarkKind::Load),
            field,
            builder.module.u64(size),
        ));
    }
    accesses
}

/// After `Point p = points[i]`, the fields of `p` that are loaded before the next branch, as offset
/// and size. Nothing tracks what is unwritten on the stack, so they count as loaded by the copy.
fn fields_surely_used(copy: Value) -> Vec<(u64, u64)> {
    let variable = copy.operand(0);
    let size = copy.operand(2).as_integer().unwrap_or(0);
    let origins = variable.origins();
    let mut fields = Vec::new();
    if !origins
        .iter()
        .all(|origin| origin.opcode() == Some(LLVMAlloca))
    {
        return fields;
    }
    for instruction in std::iter::successors(copy.next(), |each| each.next()) {
        let uses_variable = || {
            instruction
                .operands()
                .iter()
                .any(|it| it.ty().is_pointer() && it.origins() == origins)
        };
        match instruction.opcode() {
            Some(LLVMLoad) => {
                let address = instruction.operand(0);
                let whole_field = address.is_instruction()
                    && address
                        .field()
                        .is_some_and(|(_, ty)| ty == instruction.ty());
                let width = copy
                    .block()
                    .function()
                    .module()
                    .stored_size(instruction.ty());
                if whole_field
                    && load_kind(instruction) == MarkKind::Load
                    && let Some(offset) =
                        offset_in(address, variable).filter(|offset| offset + width <= size)
                    && !fields.contains(&(offset, width))
                {
                    fields.push((offset, width));
                }
            }
            Some(LLVMGetElementPtr) => {}
            _ if uses_variable() => break,
            _ => {}
        }
    }
    fields
}

fn offset_in(address: Value, variable: Value) -> Option<u64> {
    if address == variable {
        return Some(0);
    }
    if !address.is_instruction() {
        return None;
    }
    let (offset, _) = address.field()?;
    Some(offset + offset_in(address.operand(0), variable)?)
}
