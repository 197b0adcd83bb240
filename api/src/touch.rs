//! How a description says which bytes a call of the C or C++ library reads and writes.

use crate::Arg;

/// One buffer that a call uses. A null pointer touches nothing.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    pub writes: bool,
    pub pointer: Arg,
    /// The argument points to the buffer's address, as `getline`'s does.
    pub is_indirect: bool,
    pub extent: Extent,
    /// The size of what the extent counts: 4 for wide text.
    pub unit: u64,
    pub when: When,
}

/// The outcome that a touch depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    Always,
    ResultIsZero,
    ResultIsNotZero,
    ResultIsNotNegative,
    /// The C++ stream in the first argument has not failed.
    StreamIsGood,
    /// That stream did not fail for want of input. A number that cannot be parsed is still stored,
    /// as zero.
    StreamHadInput,
}

/// The part of a buffer that is touched. It starts at the pointer unless it says otherwise.
#[derive(Clone, Copy, Debug)]
pub enum Extent {
    Fixed(u64),
    Count(Arg),
    /// The product of two arguments.
    Product(Arg, Arg),
    /// The distance from one address to another.
    Distance(Arg, Arg),
    /// The `socklen_t` behind this argument, as the call leaves it.
    SocketLength(Arg),

    /// The elements of the array whose gfortran descriptor is at the pointer.
    FortranArray,
    /// The same, but none if they are contiguous, and so need no packing.
    FortranArrayWithGaps,

    /// The result, unless that is negative.
    Result,
    /// The same, but no more than this.
    ResultWithin(Arg),
    /// The result, times this.
    Items(Arg),
    /// The result and a terminator.
    ResultAndOne,
    /// The same, but no more than this.
    ResultAndOneWithin(Arg),

    /// Up to and including the terminator.
    Text,
    /// The same, but no more than this.
    TextWithin(Arg),
    /// The terminator, and after it room for another text, as `strcat` writes.
    Appended {
        text: Arg,
        limit: Option<Arg>,
    },
    /// Up to and including the first character that differs from another text's, or that ends both.
    Compared {
        other: Arg,
        limit: Option<Arg>,
        ignores_case: bool,
    },
    /// An integer in this base, or else in decimal, and the character that ends it.
    Integer {
        base: Option<Arg>,
    },
    /// The same for a floating-point number.
    Real,

    /// Up to and including what the result points to. If that is null, the whole text, or else
    /// `limit`.
    UpToFound {
        limit: Option<Arg>,
    },
    /// The same, where what is found is as long as this other text, or as `length`.
    UpToMatch {
        text: Arg,
        length: Option<Arg>,
        limit: Option<Arg>,
    },
    /// From what the result points to, or else from the start, up to this count.
    FromFound(Arg),
    /// Up to the address in the result, or `limit` if that is null.
    UpToResult {
        limit: Arg,
    },
    /// As far as `memccpy` copies.
    UpToByte {
        byte: Arg,
        limit: Arg,
    },
    /// The token that the result points to and its terminator, whatever the pointer is.
    Token,
    /// Only that terminator.
    EndOfToken,

    /// The buffers of this many `iovec`s. The result says how much was written to them.
    Vectors(Arg),
    /// Those of a `msghdr`.
    Message,
    /// Those of this many `mmsghdr`s.
    Messages(Arg),

    /// As many characters as the C++ stream in the first argument has just extracted.
    Extracted,
    /// The text of the `std::string` that the pointer refers to.
    WholeString,
    /// A part of that, from a position and of at most a length.
    Substring(Arg, Arg),
}

/// Where a call of the `printf` or `scanf` family has its format and its values.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub text: Arg,
    pub is_wide: bool,
    /// The next argument is a `va_list`. Otherwise the values follow the format.
    pub has_a_list: bool,
}

/// Where the characters that a call writes to a `std::string` begin. They run to its new
/// terminator.
#[derive(Clone, Copy, Debug)]
pub enum StringEdit {
    /// It writes them all, to a string that did not exist.
    Construct,
    Assign,
    Append,
    FromIndex(Arg),
    FromIterator(Arg),
    /// It writes none, but may free the block that holds them.
    Release,
}
