//! Memory that is mapped by hand, given permissions of its own, or shared with other processes.

use super::operation::Operation;
use super::rows::Row;
use super::signature::Parameter::*;
use super::signature::Reader;
use crate::Arguments;

#[derive(Clone, Copy, Debug)]
pub enum MappingOperation {
    Map,
    Unmap,
    Permit,
    AskPool,
    ExportMemory,
    ImportMemory,
    CloseMemory,
    ExportEvent,
    ImportEvent,
}

#[rustfmt::skip]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MappingCall<W = u64> {
    /// Puts physical memory at reserved addresses.
    Map { pointer: W, size: W },
    /// It waits for nothing.
    Unmap { pointer: W, size: W },
    /// Changes which devices may use some mappings, or a pool's memory.
    Permit,
    /// Its answer depends on what has gone back to a pool.
    AskPool,
    /// Other processes may use the allocation around `pointer` from now on.
    ExportMemory { pointer: W },
    /// Leaves the address of another process's allocation in `out`.
    ImportMemory { out: W },
    CloseMemory { pointer: W },
    ExportEvent { event: W },
    ImportEvent { out: W },
}

const fn mapping(operation: MappingOperation) -> Operation {
    Operation::Mapping(operation)
}

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    ("cuMemMap hipMemMap", mapping(MappingOperation::Map), &[Pointer, Size]),
    ("cuMemUnmap hipMemUnmap", mapping(MappingOperation::Unmap), &[Pointer, Size]),
    ("cuMemSetAccess hipMemSetAccess *MemPoolSetAccess cuMemPoolSetAccess", mapping(MappingOperation::Permit), &[]),
    ("*MemPoolGetAttribute cuMemPoolGetAttribute", mapping(MappingOperation::AskPool), &[]),
    ("*IpcGetMemHandle cuIpcGetMemHandle *MemPoolExportPointer cuMemPoolExportPointer",
        mapping(MappingOperation::ExportMemory), &[Ignored, Pointer]),
    ("*IpcOpenMemHandle cuIpcOpenMemHandle", mapping(MappingOperation::ImportMemory), &[Out, SharedHandle]),
    ("*MemPoolImportPointer cuMemPoolImportPointer", mapping(MappingOperation::ImportMemory), &[Out]),
    ("*IpcCloseMemHandle cuIpcCloseMemHandle", mapping(MappingOperation::CloseMemory), &[Pointer]),
    ("*IpcGetEventHandle cuIpcGetEventHandle", mapping(MappingOperation::ExportEvent), &[Ignored, Event]),
    ("*IpcOpenEventHandle cuIpcOpenEventHandle", mapping(MappingOperation::ImportEvent), &[Out, SharedHandle]),
];

pub(super) fn decode<A: Arguments>(
    reader: &Reader<A>,
    operation: MappingOperation,
) -> MappingCall<A::Word> {
    let out = reader.get(Out);
    let pointer = reader.get(Pointer);
    let size = reader.get(Size);
    match operation {
        MappingOperation::Map => MappingCall::Map { pointer, size },
        MappingOperation::Unmap => MappingCall::Unmap { pointer, size },
        MappingOperation::Permit => MappingCall::Permit,
        MappingOperation::AskPool => MappingCall::AskPool,
        MappingOperation::ExportMemory => MappingCall::ExportMemory { pointer },
        MappingOperation::ImportMemory => MappingCall::ImportMemory { out },
        MappingOperation::CloseMemory => MappingCall::CloseMemory { pointer },
        MappingOperation::ExportEvent => MappingCall::ExportEvent {
            event: reader.get(Event),
        },
        MappingOperation::ImportEvent => MappingCall::ImportEvent { out },
    }
}
