//! What a call asks for, once it has been decoded. `W` is a pointer or a handle.

use super::graphs::{GraphCall, NewNode};
use super::launches::Launch;
use super::libraries::LibraryCall;
use super::mappings::MappingCall;
use super::operation::Memory;
use super::streams::StreamName;
use super::transfers::Transfer;
use super::values::ValueOperation;
use crate::Word;

#[derive(Clone, Debug, PartialEq)]
pub enum GpuCall<W = u64> {
    /// It orders nothing. It may fill one word at `out`.
    Nothing {
        out: Option<W>,
    },
    /// The program can do nothing with the driver or library if this fails.
    Start,
    /// Its result is the thread's last error.
    ReadLastError {
        clears: bool,
    },
    /// The call's result is the handle by which the image's variables are registered.
    RegisterImage {
        wrapper: W,
    },
    RegisterVariable {
        image: W,
        symbol: W,
        name: W,
        size: W,
    },
    /// The variable's address is left in `out`.
    RegisterManagedVariable {
        out: W,
        name: W,
        size: W,
    },
    /// Leaves the address of a loaded module's variable in `out`, and its size in `size_out` unless
    /// that is null.
    FindVariable {
        out: W,
        size_out: W,
        name: W,
    },
    /// Leaves another handle for `kernel` in `out`.
    FindKernel {
        out: W,
        kernel: W,
        survives_a_reset: bool,
    },
    /// Leaves a pointer to the API's function of this name in `out`.
    FindEntryPoint {
        name: W,
        out: W,
        /// To that function, the null stream is the calling thread's own.
        per_thread: bool,
    },

    SetDevice {
        device: u32,
    },
    /// Waits for the device, which is the current one if `None`, and frees all that it holds.
    ResetDevice {
        device: Option<u32>,
    },
    /// Makes a context for this device. It may become the current one.
    CreateContext {
        out: W,
        device: u32,
    },
    DestroyContext {
        context: W,
    },
    /// Another context may be current afterwards, and so another device.
    SwitchContext,

    Allocate(Allocate<W>),
    /// Waits for the device too. CUDA does not promise that, but does it, and correct programs rely
    /// on it.
    Free {
        pointer: W,
        is_for_pinned_memory: bool,
    },
    FreeOnStream {
        pointer: W,
        stream: StreamName<W>,
    },
    Register {
        pointer: W,
        size: W,
    },
    /// Leaves the current device's address for `pointer` in `out`.
    MapHostMemory {
        out: W,
        pointer: W,
    },
    Unregister {
        pointer: W,
        waits: bool,
    },

    CreateStream {
        out: W,
        flags: u32,
    },
    DestroyStream {
        stream: W,
    },
    CreateEvent {
        out: W,
        flags: u32,
    },
    DestroyEvent {
        event: W,
    },
    RecordEvent {
        event: W,
        stream: StreamName<W>,
        /// In a capture it becomes a node, and no edge.
        is_external: bool,
    },
    StreamWaitsForEvent {
        stream: StreamName<W>,
        event: W,
    },
    /// If it `polls`, it fails where it would otherwise have to wait.
    Wait {
        awaited: Awaited<W>,
        polls: bool,
    },
    /// The program says that the stream is idle. What tracing itself put there may not be, yet.
    ClaimWait {
        stream: StreamName<W>,
    },

    Launch(Launch<W>),
    Callback(Callback<W>),
    Transfer(Transfer<W>),
    Value {
        stream: StreamName<W>,
        operation: ValueOperation<W>,
    },
    /// With `None`, the call will fail.
    ValueBatch {
        stream: StreamName<W>,
        operations: Option<Vec<ValueOperation<W>>>,
    },
    Mapping(MappingCall<W>),
    Graph(GraphCall<W>),
    Library(LibraryCall<W>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allocate<W = u64> {
    pub memory: Memory,
    pub out: W,
    pub size: AllocationSize<W>,
    /// If there is one, the allocation is work on it.
    pub stream: Option<StreamName<W>>,
    /// If there is none, such an allocation comes from the pool of its stream's device.
    pub pool: Option<W>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AllocationSize<W = u64> {
    Bytes(W),
    /// The call chooses the distance between rows, and leaves it in `pitch_out`.
    Rows {
        pitch_out: W,
        width: W,
        rows: W,
    },
    /// The same, but the call's result is a whole `cudaPitchedPtr`.
    Box {
        width: W,
        rows: W,
        slices: W,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Awaited<W = u64> {
    Device,
    /// The device of this context, or the current device if it is null.
    Context(W),
    Stream(StreamName<W>),
    Event(W),
}

/// A host function that runs as work on a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Callback<W = u64> {
    pub stream: StreamName<W>,
    pub function: W,
    pub data: W,
    /// It is given the stream and a status before its data.
    pub takes_status: bool,
}

impl<W: Word> GpuCall<W> {
    /// The stream that the call puts something on, or waits for. A library's handle has its own.
    pub fn stream(&self) -> Option<StreamName<W>> {
        match self {
            Self::Allocate(allocate) => allocate.stream,
            Self::Launch(Launch { stream, .. })
            | Self::Callback(Callback { stream, .. })
            | Self::Transfer(Transfer { stream, .. })
            | Self::FreeOnStream { stream, .. }
            | Self::Value { stream, .. }
            | Self::ValueBatch { stream, .. }
            | Self::RecordEvent { stream, .. }
            | Self::StreamWaitsForEvent { stream, .. }
            | Self::Wait {
                awaited: Awaited::Stream(stream),
                ..
            } => Some(*stream),
            _ => None,
        }
    }

    /// The pointers that it lends to work, any of which may be to ordinary host memory.
    pub fn lent_pointers(&self) -> Vec<W> {
        match self {
            Self::Register { pointer, .. } => vec![*pointer],
            Self::Callback(callback) => vec![callback.data],
            Self::Transfer(transfer)
            | Self::Graph(GraphCall::AddNode {
                node: NewNode::Transfer(transfer),
                ..
            }) => transfer.pointers(),
            _ => Vec::new(),
        }
    }
}
