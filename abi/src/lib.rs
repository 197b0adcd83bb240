//! The layouts that the plugin emits and the runtimes read. Change one, and change
//! [`REGISTER_MODULE`]'s number, so that a stale object fails to link.
#![forbid(unsafe_code)]

pub mod check;
pub mod cpu;
mod cursor;
pub mod declared;
pub mod filter;
pub mod gcc;
pub mod gpu;
pub mod limit;
mod mark;
pub mod matrix;
pub mod rtc;
pub mod screen;
pub mod watch;
mod words;

use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

pub use cursor::{Cursor, element_shift};
pub use mark::{Atomicity, HANDOFF_HOOK, Handoff, Mark, MarkKind, Reach};
pub use words::Words;

pub const REGISTER_MODULE: &str = "__scabbard_register_module_3";
/// The directories, separated by colons, whose headers are not the user's own code.
pub const LIBRARY_PATHS_VARIABLE: &str = "SCABBARD_LIBRARY_PATHS";
/// The same for directories whose sources are not either.
pub const LIBRARY_SOURCES_VARIABLE: &str = "SCABBARD_LIBRARY_SOURCES";

/// The path of the `scabbard` command, which compiles programs' kernels as they run.
pub const COMMAND_VARIABLE: &str = "SCABBARD_COMMAND";

/// Set while compiling for the CPU device with relocatable device code.
pub const RELOCATABLE_VARIABLE: &str = "SCABBARD_RELOCATABLE";

/// A source position, and the position that its function was inlined at.
#[repr(C)]
pub struct Frame {
    pub file: *const c_char,
    pub function: *const c_char,
    pub inlined_at: *const Frame,
    pub line: u32,
    pub column: u32,
    pub library: u32,
}

/// What advice must know of a call that is about to be made.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallNotice {
    None,
    ReadsAClock,
    /// It does input or output, or asks whether something has happened yet.
    DealsWithTheOutside,
    /// It may give the program memory that a file or another process shares.
    MapsMemory,
    /// It is a wait or a transfer in a library's header, which the user cannot take out.
    MadeByALibrary,
}

/// One instrumented access.
#[repr(C)]
pub struct Site {
    pub frame: *const Frame,
    /// Its cursor's index. Zero until the runtime first meets the site.
    pub cursor: AtomicU32,
    /// Zero if it is not a constant.
    pub size: u32,
    /// A [`Mark`]'s code.
    pub mark: u32,
}

/// A thread-local of the program's. Reaching one of the runtime's own, in a shared library, would
/// cost a call.
#[repr(C)]
pub struct ThreadSlot {
    /// The user's line that the running library code was called from.
    pub caller: AtomicPtr<Frame>,
    pub cursors: AtomicPtr<Cursor>,
    /// Zero until the runtime knows of this slot.
    pub cursor_count: AtomicUsize,
    /// How many calls from the user's host code the thread is inside.
    pub depth: AtomicUsize,
    /// Their lines, outermost first. All deeper calls share the last, which is never read.
    pub calls: [AtomicPtr<Frame>; MOST_CALLS + 1],
}

pub const MOST_CALLS: usize = 64;

/// A function that `api/` describes.
#[repr(C)]
pub struct Callee {
    pub name: *const c_char,
    /// The runtime's cache of the description.
    pub description: AtomicPtr<c_void>,
}

/// A pointer that is passed to code which may not be instrumented.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Given {
    pub address: u64,
    /// The end of the object that it points into, or zero if the compiler does not know that.
    pub end: u64,
    pub flags: u64,
}

impl Given {
    /// The code may write there, so later reads are not of unwritten memory.
    pub const MAY_WRITE: u64 = 1;
    /// The code may touch bytes that a kernel or a transfer uses, unlike a query about the pointer
    /// itself.
    pub const MAY_RACE: u64 = 2;
}

/// The most words that the arguments fill, in a call that the runtime makes or defines itself.
pub const MAX_ARGUMENTS: usize = 14;
/// The same for any described call. The math libraries' routines take the most.
pub const MAX_WRAPPED_ARGUMENTS: usize = 30;
