//! The vocabulary of the descriptions.

use crate::gpu::GpuFunction;
use crate::opencl::ClFunction;
use crate::rtc::RtcCall;
use crate::spmd::SpmdCall;
use crate::{Format, StringEdit, Touch, Vendor};

/// An argument's position, in machine words: a `dim3` fills two.
#[derive(Clone, Copy, Debug)]
pub struct Arg(pub usize);

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    /// Orders nothing, and touches none of the program's buffers. It may keep or print a pointer, or use a library's own object.
    Inert,
    Gpu(GpuFunction),
    /// A call that compiles kernels, or loads them.
    Rtc(Vendor, RtcCall),
    /// A call of MPI or the like. It may have no description.
    Spmd(Option<SpmdCall>),
    /// One of MPI's Fortran bindings, with the description of the C call that it makes.
    FortranMpi(SpmdCall),
    /// The runtime defines it too, and makes the call itself.
    OpenCl(ClFunction),
    /// OpenMP's tools interface says what it does.
    Offload {
        is_a_launch: bool,
    },
    /// The call only reads or writes the program's memory.
    Touch(&'static [Touch]),
    /// The same, for a C++ input stream's call, which may fill part of its buffer and then throw. Its arguments are at
    /// most four integers or pointers, of which the stream is the first.
    Extract(&'static [Touch]),
    /// A call of the `printf` family: the format says which of its values are text to read, or counts to write.
    Print(Format),
    /// A call of the `scanf` family: the format says what is written through its pointers.
    Scan(Format),
    /// Changes the text of a `std::string`, and may move it to another block.
    EditString {
        string: Arg,
        edit: StringEdit,
    },
    /// The library keeps a buffer, and uses it at times that cannot be seen. With a `field`, the buffer's address is at
    /// that offset in the struct that the argument points to.
    KeepBuffer {
        pointer: Arg,
        field: Option<u64>,
    },
    /// Has each of these effects.
    Several(&'static [Effect]),
    /// Releases through the object at this address, before the call.
    Release(Arg),
    /// Acquires from it, after the call.
    Acquire(Arg),
    /// Returns a block of the heap, whose size is the product of these.
    AllocateHeap(&'static [Arg]),
    /// Ends a block's life, which counts as writing all of it. With no size given, the C library is asked.
    FreeHeap {
        pointer: Arg,
        size: Option<Arg>,
    },
    /// A pool hands out a part of an allocation.
    TakePart {
        start: Arg,
        size: Arg,
        name: Arg,
    },
    GiveBackPart(Arg),
    SetRecording(bool),
    StartKokkos,
    /// The C library copies memory.
    Copy {
        to: Arg,
        from: Arg,
        bytes: Arg,
    },
}

impl Effect {
    /// Whether all that the call does is to use buffers, which is of no interest while nothing is being watched.
    pub fn only_uses_buffers(&self) -> bool {
        match self {
            Self::Several(effects) => effects.iter().all(Self::only_uses_buffers),
            Self::Touch(_) | Self::Extract(_) | Self::Copy { .. } => true,
            Self::Print(_) | Self::Scan(_) | Self::EditString { .. } => true,
            _ => false,
        }
    }

    /// The arguments that the description takes for pointers to buffers.
    pub fn buffers(&self) -> Vec<Arg> {
        match *self {
            Self::Several(effects) => effects.iter().flat_map(Self::buffers).collect(),
            Self::Touch(touches) | Self::Extract(touches) => {
                touches.iter().map(|touch| touch.pointer).collect()
            }
            Self::Print(format) | Self::Scan(format) => vec![format.text],
            Self::EditString { string, .. } => vec![string],
            Self::KeepBuffer { pointer, .. } => vec![pointer],
            Self::Copy { to, from, .. } => vec![to, from],
            _ => Vec::new(),
        }
    }
}
