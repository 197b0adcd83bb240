//! What a kernel on the CPU device tells the runtime about an access that it wants checked.

use std::ffi::c_char;

/// The length of an object that the compiler cannot see. The runtime finds it by its address.
pub const UNKNOWN_LENGTH: u64 = u64::MAX;
/// A bad access of up to this size is sent to scratch memory. A longer one is cut to nothing.
pub const SCRATCH_BYTES: u64 = 4096;

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
    Update,
}

/// All that is constant about a checked access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Check {
    pub direction: Direction,
    /// A GPU faults unless the address has this many low bits clear.
    pub alignment_bits: u32,
    /// Its own line is in a library's header.
    pub is_in_a_library: bool,
    /// It reads a whole struct, whose padding is never written.
    pub may_have_padding: bool,
}

impl Check {
    pub fn code(self) -> u32 {
        self.direction as u32
            | u32::from(self.is_in_a_library) << 2
            | u32::from(self.may_have_padding) << 3
            | self.alignment_bits << 4
    }

    #[inline]
    pub fn from_code(code: u32) -> Self {
        Self {
            direction: match code & 3 {
                0 => Direction::Read,
                1 => Direction::Write,
                _ => Direction::Update,
            },
            is_in_a_library: code & 4 != 0,
            may_have_padding: code & 8 != 0,
            alignment_bits: code >> 4,
        }
    }

    #[inline]
    pub fn alignment(self) -> u64 {
        1 << self.alignment_bits
    }
}

#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Shared,
    DynamicShared,
    /// A thread's variable, or an argument that is passed by value.
    Local,
    Constant,
    /// A `__device__` or `__managed__` variable, or a literal.
    Global,
}

/// How a report names an object that the compiler can see.
#[repr(C)]
pub struct Label {
    /// Its symbol. Null if it has none.
    pub name: *const c_char,
    pub storage: Storage,
}
