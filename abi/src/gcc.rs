//! The constants that describe each access and call in code that gcc compiled.
//!
//! gcc cannot load the plugin, so the `scabbard` command rewrites gcc's assembly instead. It writes
//! one of these constants for each event, and the rewritten code passes its address to the runtime.

use crate::{CallNotice, Callee, Frame, Site};

#[repr(C)]
pub struct AccessSite {
    pub site: Site,
    /// None of its inline chain is the user's, so the line that called the library is wanted too.
    pub is_in_a_library: bool,
    pub role: AccessRole,
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessRole {
    Plain,
    /// May poll a flag.
    VolatileLoad,
    /// May set a flag, since its file has a fence.
    FlagStore,
    /// No access, but the point just after a volatile load has read its value.
    AfterVolatileLoad,
}

#[repr(C)]
pub struct CallSite {
    /// The innermost position in the user's own code, or null.
    pub line: *mut Frame,
    pub callee: Callee,
    /// Null unless the callee is instrumented.
    pub marker: *const u8,
    /// For an atomic operation other than a fence.
    pub access: Option<&'static AccessSite>,
    pub role: CallRole,
    /// How many words of arguments there are, in registers and then on the stack.
    pub words: u8,
    /// How many of those are in registers.
    pub registers: u8,
    /// A bit for each register that holds less than a word, and so no pointer.
    pub narrow_registers: u8,
    pub result_is_narrow: bool,
    pub operation: AtomicOperation,
    /// Which of an atomic operation's arguments is its memory order.
    pub order_argument: u8,
    pub notice: CallNotice,
    /// A bit for each argument that is a floating-point number. `words` does not count those.
    pub real_arguments: u16,
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallRole {
    /// Only its line matters.
    Harmless,
    /// The callee may not be instrumented, and may touch what its arguments point to.
    MaybeForeign,
    ThroughAPointer,
    /// `api/` says what it does.
    Described,
    /// It belongs to a GPU or MPI library, but `api/` does not say what it does.
    Unmodelled,
    Atomic,
}

#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AtomicOperation {
    Load,
    Store,
    Update,
    Fence,
}
