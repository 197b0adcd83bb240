//! What a row can say that its function does. Where the arguments are is for its parameters.

use super::boxes::BoxLayout;
use super::graphs::GraphOperation;
use super::libraries::LibraryFunction;
use super::mappings::MappingOperation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Pageable,
    Pinned,
    Managed,
    Device,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    /// It orders nothing, and neither do the calls that it makes itself.
    Nothing,
    /// The program can do nothing with the driver if this fails.
    Start,
    ReadLastError {
        clears: bool,
    },
    /// Gives the runtime a file's device code, and returns a handle for that.
    RegisterImage,
    RegisterVariable,
    RegisterManagedVariable,
    FindVariable,
    /// Gives another kind of handle for a kernel.
    FindKernel {
        survives_a_reset: bool,
    },
    /// Gives a pointer to one of the API's own functions.
    FindEntryPoint,
    /// It orders nothing, but later launches of its kernel depend on it.
    ConfigureKernel,

    SetDevice,
    ResetDevice,
    CreateContext,
    DestroyContext,
    SwitchContext,

    /// With a stream among its parameters, this and the next are work on that stream.
    Allocate(Memory),
    Free {
        is_for_pinned_memory: bool,
    },
    Register,
    /// Gives the device's address for pinned memory.
    MapHostMemory,
    Unregister {
        waits: bool,
    },

    CreateStream,
    DestroyStream,
    CreateEvent,
    DestroyEvent,
    RecordEvent,
    StreamWaitsForEvent,
    /// Waits for the stream, event or context among its parameters, or else for the device.
    Wait,
    /// The same, but fails where that would have to wait.
    Poll,
    /// The program says that a stream is idle.
    ClaimWait,

    Launch(LaunchKind),
    Callback {
        takes_status: bool,
    },
    Copy(Issue),
    CopyBox(BoxLayout, Issue),
    /// With the bytes of one element.
    Fill(u64, Issue),
    /// With the bytes of the value.
    WriteValue(u64),
    WaitForValue(u64),
    ValueBatch,

    Mapping(MappingOperation),
    Graph(GraphOperation),
    Library(&'static LibraryFunction),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchKind {
    Plain,
    /// Its blocks may wait for each other.
    Cooperative,
    /// Its code was loaded as a module, and so is not instrumented.
    Prebuilt,
}

/// A transfer's form. Whether it really blocks is for its rules to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Issue {
    pub is_asynchronous: bool,
    /// The default stream of the target's device waits for it.
    pub holds_back_target: bool,
}

impl Issue {
    pub(super) const PLAIN: Self = Self {
        is_asynchronous: false,
        holds_back_target: false,
    };
    pub(super) const ASYNC: Self = Self {
        is_asynchronous: true,
        holds_back_target: false,
    };
}

/// How a call describes a node.
#[derive(Clone, Copy, Debug)]
pub enum NodeKind {
    Empty,
    Kernel,
    Copy(BoxLayout),
    FlatCopy,
    Fill,
    Host,
    Child,
    RecordEvent,
    WaitForEvent,
    Allocate,
    Free,
    Values,
    /// Its struct says which. A copy has this layout there.
    Any(BoxLayout),
}
