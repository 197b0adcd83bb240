//! From a row and some arguments to a call.

use super::call::{Allocate, AllocationSize, Awaited, Callback, GpuCall};
use super::operation::{Memory, Operation};
use super::signature::Parameter::*;
use super::signature::{Reader, known_int};
use super::{graphs, launches, libraries, mappings, transfers, values};
use crate::Arguments;

pub(super) fn call<A: Arguments>(reader: &Reader<A>, operation: Operation) -> GpuCall<A::Word> {
    let get = |parameter| reader.get(parameter);
    match operation {
        Operation::Nothing | Operation::ConfigureKernel => GpuCall::Nothing {
            out: reader.find(Out),
        },
        Operation::Start => GpuCall::Start,
        Operation::ReadLastError { clears } => GpuCall::ReadLastError { clears },
        Operation::RegisterImage => GpuCall::RegisterImage {
            wrapper: get(Struct),
        },
        Operation::RegisterVariable => GpuCall::RegisterVariable {
            image: get(Image),
            symbol: get(Symbol),
            name: get(Name),
            size: get(Size),
        },
        Operation::RegisterManagedVariable => GpuCall::RegisterManagedVariable {
            out: get(Out),
            name: get(Name),
            size: get(Size),
        },
        Operation::FindVariable => GpuCall::FindVariable {
            out: get(Out),
            size_out: get(SizeOut),
            name: get(Name),
        },
        Operation::FindKernel { survives_a_reset } => GpuCall::FindKernel {
            out: get(Out),
            kernel: get(Kernel),
            survives_a_reset,
        },
        Operation::FindEntryPoint => GpuCall::FindEntryPoint {
            name: get(Name),
            out: get(Out),
            per_thread: asks_for_per_thread_streams(reader),
        },

        Operation::SetDevice => GpuCall::SetDevice {
            device: reader.int(Device),
        },
        Operation::ResetDevice => GpuCall::ResetDevice {
            device: reader.find(Device).map(known_int),
        },
        Operation::CreateContext => GpuCall::CreateContext {
            out: get(Out),
            device: reader.int(Device),
        },
        Operation::DestroyContext => GpuCall::DestroyContext {
            context: get(Context),
        },
        Operation::SwitchContext => GpuCall::SwitchContext,

        Operation::Allocate(memory) => GpuCall::Allocate(allocate(reader, memory)),
        Operation::Free { .. } if reader.has(Stream) => GpuCall::FreeOnStream {
            pointer: get(Pointer),
            stream: reader.stream(),
        },
        Operation::Free {
            is_for_pinned_memory,
        } => GpuCall::Free {
            pointer: get(Pointer),
            is_for_pinned_memory,
        },
        Operation::Register => GpuCall::Register {
            pointer: get(Pointer),
            size: get(Size),
        },
        Operation::MapHostMemory => GpuCall::MapHostMemory {
            out: get(Out),
            pointer: get(Pointer),
        },
        Operation::Unregister { waits } => GpuCall::Unregister {
            pointer: get(Pointer),
            waits,
        },

        Operation::CreateStream => GpuCall::CreateStream {
            out: get(Out),
            flags: reader.int(Flags),
        },
        Operation::DestroyStream => GpuCall::DestroyStream {
            stream: get(Stream),
        },
        Operation::CreateEvent => GpuCall::CreateEvent {
            out: get(Out),
            flags: reader.int(Flags),
        },
        Operation::DestroyEvent => GpuCall::DestroyEvent { event: get(Event) },
        Operation::RecordEvent => GpuCall::RecordEvent {
            event: get(Event),
            stream: reader.stream(),
            is_external: reader.int(Flags) != 0,
        },
        Operation::StreamWaitsForEvent => GpuCall::StreamWaitsForEvent {
            stream: reader.stream(),
            event: get(Event),
        },
        Operation::Wait => GpuCall::Wait {
            awaited: awaited(reader),
            polls: false,
        },
        Operation::Poll => GpuCall::Wait {
            awaited: awaited(reader),
            polls: true,
        },
        Operation::ClaimWait => GpuCall::ClaimWait {
            stream: reader.stream(),
        },

        Operation::Launch(kind) => GpuCall::Launch(launches::of_call(reader, kind)),
        Operation::Callback { takes_status } => GpuCall::Callback(Callback {
            stream: reader.stream(),
            function: get(Function),
            data: get(Data),
            takes_status,
        }),
        Operation::Copy(issue) => GpuCall::Transfer(transfers::copy(reader, issue)),
        Operation::CopyBox(layout, issue) => {
            GpuCall::Transfer(transfers::copy_box(reader, layout, issue))
        }
        Operation::Fill(element_bytes, issue) => {
            GpuCall::Transfer(transfers::fill(reader, element_bytes, issue))
        }
        Operation::WriteValue(bytes) | Operation::WaitForValue(bytes) => GpuCall::Value {
            stream: reader.stream(),
            operation: values::single(
                reader,
                bytes,
                matches!(operation, Operation::WaitForValue(_)),
            ),
        },
        Operation::ValueBatch => GpuCall::ValueBatch {
            stream: reader.stream(),
            operations: values::batch(reader, get(Struct), reader.int(Count)),
        },
        Operation::Mapping(operation) => GpuCall::Mapping(mappings::decode(reader, operation)),
        Operation::Graph(operation) => GpuCall::Graph(graphs::decode(reader, operation)),
        Operation::Library(function) => {
            let positions = 0..function.roles.len();
            let words = positions.map(|at| reader.arguments.word(at)).collect();
            GpuCall::Library(libraries::LibraryCall { function, words })
        }
    }
}

/// CUDA's runtime and its driver number these flags alike. HIP ignores them.
fn asks_for_per_thread_streams<A: Arguments>(reader: &Reader<A>) -> bool {
    const AS_THE_CALLER_WAS_COMPILED: u32 = 0;
    const PER_THREAD: u32 = 2;
    match reader.int(Flags) {
        AS_THE_CALLER_WAS_COMPILED => reader.per_thread,
        flags => flags & PER_THREAD != 0,
    }
}

fn allocate<A: Arguments>(reader: &Reader<A>, memory: Memory) -> Allocate<A::Word> {
    let size = if let Some(extent) = reader.find(Extent) {
        let [width, rows, slices] = [0, 8, 16].map(|offset| reader.field(extent, offset));
        AllocationSize::Box {
            width,
            rows,
            slices,
        }
    } else if let Some(pitch_out) = reader.find(PitchOut) {
        AllocationSize::Rows {
            pitch_out,
            width: reader.get(Width),
            rows: reader.get(Rows),
        }
    } else {
        AllocationSize::Bytes(reader.get(Size))
    };
    let stream = reader
        .find(Stream)
        .map(|handle| reader.stream_named(handle));
    Allocate {
        memory,
        out: reader.get(Out),
        size,
        stream,
        pool: reader.find(Handle),
    }
}

fn awaited<A: Arguments>(reader: &Reader<A>) -> Awaited<A::Word> {
    if reader.has(Stream) {
        Awaited::Stream(reader.stream())
    } else if let Some(event) = reader.find(Event) {
        Awaited::Event(event)
    } else if let Some(context) = reader.find(Context) {
        Awaited::Context(context)
    } else {
        Awaited::Device
    }
}
