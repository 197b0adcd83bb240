//! A function's parameters, by what they mean, and reading arguments by those meanings.

use super::streams::StreamName;
use crate::{Arguments, Vendor, Word};

/// The C ABIs pass a `dim3` as two words.
pub(super) const DIM3_WORDS: usize = 2;

/// A row may stop after its last parameter that matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Ignored,
    /// Where the call's main result goes.
    Out,
    PitchOut,
    SizeOut,
    /// Text.
    Name,
    /// The host's address for a device variable.
    Symbol,
    Pointer,
    Size,
    Flags,
    Device,
    Context,
    Stream,
    Event,
    /// What `RegisterImage` returned.
    Image,
    /// A library's handle, or a graph's.
    Handle,

    Kernel,
    /// These two are each a `dim3`.
    Grid,
    Block,
    /// These two are each three `unsigned`s.
    GridSizes,
    BlockSizes,
    /// The same, for a grid that is measured in threads.
    GridThreads,
    /// A `size_t`.
    SharedBytes,
    /// An `unsigned`.
    NarrowSharedBytes,
    /// An array with a pointer to each of a kernel's arguments.
    KernelArguments,
    /// A list of keys and values, which may lead to the arguments packed into one buffer.
    Extra,
    /// Events to record on either side of a kernel. Each may be null.
    StartEvent,
    StopEvent,
    /// A pointer to a struct that holds the rest.
    Struct,
    Function,
    Data,

    To,
    From,
    ToPitch,
    FromPitch,
    ToSymbol,
    FromSymbol,
    /// Into the symbol.
    Offset,
    /// For a fill it counts elements, and otherwise bytes.
    Width,
    Rows,
    /// What a fill repeats.
    Value,
    /// A `cudaMemcpyKind`.
    Direction,
    /// These two are passed by value. Their words are pointers to them.
    PitchedPointer,
    Extent,
    /// So is this, a `cudaIpcMemHandle_t` or the like.
    SharedHandle,
    /// The bits of a word that a wait reads.
    Mask,
    /// Which of something's attributes.
    Attribute,

    Graph,
    Executable,
    Node,
    /// Arrays of nodes, and their length.
    Dependencies,
    Dependents,
    Count,
    /// An array of the edges' data. CUDA 13 added it to several calls and kept their names, so a
    /// call with one argument fewer than its row lacks it.
    Edges,
    /// Where the facts about a capture go. Each may be null.
    IdOut,
    GraphOut,
    DependenciesOut,
    EdgesOut,
}

impl Parameter {
    fn words(self, dim3_words: usize) -> usize {
        match self {
            Self::Grid | Self::Block => dim3_words,
            Self::GridSizes | Self::BlockSizes | Self::GridThreads => 3,
            _ => 1,
        }
    }
}

pub(super) fn position(all: &[Parameter], wanted: Parameter, dim3_words: usize) -> Option<usize> {
    let mut position = 0;
    for parameter in all {
        if *parameter == wanted {
            return Some(position);
        }
        position += parameter.words(dim3_words);
    }
    None
}

/// The arguments of one call, with their meanings.
pub(super) struct Reader<'a, A> {
    pub(super) arguments: &'a A,
    pub(super) vendor: Vendor,
    parameters: &'static [Parameter],
    pub(super) per_thread: bool,
    dim3_words: usize,
}

impl<'a, A: Arguments> Reader<'a, A> {
    pub(super) fn new(
        arguments: &'a A,
        parameters: &'static [Parameter],
        vendor: Vendor,
        per_thread: bool,
    ) -> Self {
        // The static analysis sees the compiler's own parameters, and on AArch64 a `dim3` is one.
        let words: usize = parameters
            .iter()
            .map(|parameter| parameter.words(DIM3_WORDS))
            .sum();
        let dim3_words = if arguments.count() < words {
            1
        } else {
            DIM3_WORDS
        };
        Self {
            arguments,
            vendor,
            parameters,
            per_thread,
            dim3_words,
        }
    }

    pub(super) fn position(&self, parameter: Parameter) -> Option<usize> {
        let found = position(self.parameters, parameter, self.dim3_words)?;
        if self.arguments.count() < self.parameters.len()
            && let Some(edges) = position(self.parameters, Parameter::Edges, self.dim3_words)
            && found >= edges
        {
            return if found == edges {
                None
            } else {
                Some(found - 1)
            };
        }
        Some(found)
    }

    pub(super) fn has(&self, parameter: Parameter) -> bool {
        self.parameters.contains(&parameter)
    }

    pub(super) fn find(&self, parameter: Parameter) -> Option<A::Word> {
        Some(self.arguments.word(self.position(parameter)?))
    }

    /// Zero if the function has no such parameter.
    pub(super) fn get(&self, parameter: Parameter) -> A::Word {
        self.find(parameter).unwrap_or(Word::of(0))
    }

    /// For a parameter of 32 bits. Zero if there is none, or its value is not known.
    pub(super) fn int(&self, parameter: Parameter) -> u32 {
        known_int(self.get(parameter))
    }

    /// The default stream if the function takes none.
    pub(super) fn stream(&self) -> StreamName<A::Word> {
        self.stream_named(self.get(Parameter::Stream))
    }

    pub(super) fn stream_named(&self, handle: A::Word) -> StreamName<A::Word> {
        StreamName::of(handle, self.per_thread)
    }

    /// A field of 8 bytes. Behind a null pointer there are zeros.
    pub(super) fn field(&self, pointer: A::Word, offset: u64) -> A::Word {
        self.load(pointer, offset, 8)
    }

    /// A field of 4 bytes. Zero if it is not known.
    pub(super) fn int_field(&self, pointer: A::Word, offset: u64) -> u32 {
        known_int(self.load(pointer, offset, 4))
    }

    pub(super) fn load(&self, pointer: A::Word, offset: u64, bytes: u64) -> A::Word {
        if is_null(pointer) {
            return Word::of(0);
        }
        self.arguments.load(pointer.plus(offset), bytes)
    }
}

pub(super) fn is_null(pointer: impl Word) -> bool {
    pointer.number() == Some(0)
}

pub(super) fn known_int(word: impl Word) -> u32 {
    word.number().unwrap_or(0) as u32
}
