//! The vocabulary of the descriptions.

use crate::{Memory, Vendor};

/// An argument's position, in machine words: a `dim3` fills two.
#[derive(Clone, Copy, Debug)]
pub struct Arg(pub usize);

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// Orders nothing, and writes through none of its pointers that matter.
    Inert,
    Gpu(GpuCall),
    /// The call only reads or writes the program's memory.
    Touch(&'static [Touch]),
    /// Releases through the object at this address, before the call.
    Release(Arg),
    /// Acquires from it, after the call.
    Acquire(Arg),
    /// The C library copies memory.
    Copy {
        to: Arg,
        from: Arg,
        bytes: Arg,
    },
}

/// Has its effect only if it returns zero, or nothing.
#[derive(Clone, Copy, Debug)]
pub struct GpuCall {
    pub vendor: Vendor,
    /// The null stream is the thread's own.
    pub per_thread: bool,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    /// It orders nothing, and neither do the calls that it makes itself. It may fill one word at `out`.
    Nothing {
        out: Option<Arg>,
    },
    RegisterKernel {
        handle: Arg,
        name: Arg,
    },
    RegisterVariable {
        symbol: Arg,
        name: Arg,
        size: Arg,
    },
    /// The variable's address is left in `out`.
    RegisterManagedVariable {
        out: Arg,
        name: Arg,
        size: Arg,
    },
    SetDevice {
        device: Arg,
    },
    Allocate {
        memory: Memory,
        out: Arg,
        size: Arg,
    },
    AllocateRows {
        out: Arg,
        pitch_out: Arg,
        rows: Arg,
    },
    /// Waits for the device too. CUDA does not promise that, but does it, and correct programs rely on it.
    Free {
        pointer: Arg,
    },
    CreateStream {
        out: Arg,
        flags: Option<Arg>,
    },
    DestroyStream {
        stream: Arg,
    },
    DestroyEvent {
        event: Arg,
    },
    Launch {
        kernel: Arg,
        arguments: Arg,
        configuration: Configuration,
    },
    /// A launch of code that was loaded as a module, and so is not instrumented. `extra` may hold packed arguments.
    LaunchPrebuilt {
        kernel: Arg,
        arguments: Arg,
        extra: Option<Arg>,
        configuration: Configuration,
    },
    Copy {
        to: Buffer,
        from: Buffer,
        width: Arg,
        rows: Option<Arg>,
        issue: Issue,
    },
    /// `width` counts elements of `unit` bytes.
    Fill {
        to: Buffer,
        width: Arg,
        unit: u64,
        rows: Option<Arg>,
        issue: Issue,
    },
    /// The function runs as work on the stream.
    Callback {
        stream: Arg,
        function: Arg,
        data: Arg,
        takes_status: bool,
    },
    RecordEvent {
        event: Arg,
        stream: Arg,
    },
    StreamWaitsForEvent {
        stream: Arg,
        event: Arg,
    },
    /// A wait, or a query that reports completion.
    Wait(Awaited),
    /// Waits for the device, and frees all that it holds.
    ResetDevice,
}

#[derive(Clone, Copy, Debug)]
pub enum Configuration {
    /// `block` is a `dim3` only for [`Operation::Launch`].
    Arguments { block: Arg, stream: Arg },
    /// A pointer to a `cudaLaunchConfig_t` or a `CUlaunchConfig`, which agree on these offsets.
    Struct(Arg),
}

impl Configuration {
    pub const BLOCK_OFFSET: u64 = 12;
    pub const STREAM_OFFSET: u64 = 32;
}

#[derive(Clone, Copy, Debug)]
pub enum Awaited {
    Device,
    Stream(Arg),
    Event(Arg),
}

#[derive(Clone, Copy, Debug)]
pub enum Buffer {
    Pointer(Arg),
    Pitched { pointer: Arg, pitch: Arg },
    Symbol { symbol: Arg, offset: Arg },
}

/// A transfer's form. Whether it really blocks is for [`crate::copy_blocking`] and [`crate::fill_blocking`] to say.
#[derive(Clone, Copy, Debug)]
pub struct Issue {
    /// The default stream if `None`.
    pub stream: Option<Arg>,
    pub asynchronous: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub writes: bool,
    pub pointer: Arg,
    pub extent: Extent,
}

/// A number of bytes, as known once the call has returned.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Bytes(Arg),
    /// The result, unless that is negative.
    Result,
    /// The result, times this.
    Items(Arg),
    /// Up to and including the terminator.
    Text,
    /// The same, but nothing if the result is null.
    TextIfReturned,
}
