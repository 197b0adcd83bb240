//! What a plan holds. It travels in the kernel's code, and reaches the host with the records of
//! the kernel's first launch.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The *dimensions* in which a kernel's accesses repeat: three of the thread's index, three of the
/// block's, and one for each level of loops.
pub const THREAD_INDEX: u8 = 0;
pub const BLOCK_INDEX: u8 = 3;
pub const FIRST_LOOP: u8 = 6;
pub const MOST_NESTED_LOOPS: u8 = 4;
/// The number of variables that [`Expression::Carried`] can name.
pub const MOST_CARRIED: u8 = 48;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// Each refers only to earlier ones.
    pub nodes: Vec<Node>,
    pub sites: Vec<Site>,
    pub phases: Vec<Phase>,
    /// The number of values that the device sends with each launch.
    pub inputs: u32,
    /// Otherwise the kernel's threads never call the recorder.
    pub needs_an_arena: bool,
    pub stages_hold: StagesHold,
}

/// A kernel's system-scope releases and acquires cut it into *stages*. This says in which launches
/// every access surely lies in the stage of its site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StagesHold {
    #[default]
    Never,
    ForOneThread,
    ForOneBlock,
}

/// An index into [`Plan::sites`].
pub type SiteNumber = u32;

/// An access in the source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    /// The words of a `scabbard_abi::gpu::SiteText`, less its length.
    pub text: Vec<[u8; 8]>,
    /// It is a fault for it to find memory unwritten.
    pub checks: bool,
    pub writes: bool,
    pub stage: u32,
    /// It is no access, but a `scabbard_abi::Handoff` at the end of its stage, with a byte at each
    /// of its addresses.
    pub handoff: Option<u32>,
}

/// A part of the kernel that every thread can finish before any starts the next. Whether a read
/// finds memory written then depends only on earlier phases, and on the order within its own.
#[derive(Debug, Serialize, Deserialize)]
pub struct Phase {
    /// Of its steps, and of the accesses that the kernel records.
    pub sites: Range<SiteNumber>,
    pub steps: Vec<Step>,
    /// The order within it is not known here, so the kernel notes which of its reads come before
    /// its writes.
    pub is_ordered_by_the_device: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    Access(Access),
    Loop(Loop),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Access {
    pub site: SiteNumber,
    /// Whether it is made, in one round of the loop around it or else in the kernel.
    pub guard: NodeId,
    pub address: NodeId,
    pub size: NodeId,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Loop {
    /// That of its counter, which starts at zero.
    pub dimension: u8,
    /// Whether it has a first round.
    pub guard: NodeId,
    /// Whether another round follows this one.
    pub repeats: NodeId,
    pub steps: Vec<Step>,
}

/// An index into [`Plan::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

/// An integer, which wraps round. A truth value has one bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    pub bits: u8,
    pub expression: Expression,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expression {
    Constant(u64),
    /// One of the values that the device sends, such as an argument or a variable's address.
    Input(u32),
    /// The index in a dimension.
    Index(u8),
    /// The size of the block or of the grid, in one of their dimensions.
    Extent(u8),
    Binary(Operator, NodeId, NodeId),
    /// The second if the first is true, or else the third.
    Select(NodeId, NodeId, NodeId),
    /// The operand in this node's number of bits.
    ZeroExtendOrTruncate(NodeId),
    SignExtend(NodeId),
    /// A loop's variable in the current round, or after the loop, in the last. Only a blueprint has
    /// these two.
    Carried(u8),
    /// Anything at all, and not always the same.
    Unknown,
}

/// Apart from sums, differences and comparisons, each is fast only if its right operand is the
/// same for many threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide { is_signed: bool },
    Remainder { is_signed: bool },
    ShiftLeft,
    ShiftRight { is_signed: bool },
    And,
    Or,
    Xor,
    IsEqual,
    IsLess { is_signed: bool },
}

impl Expression {
    /// The same, with each operand replaced. `None` as soon as `replace` gives that.
    pub fn with_operands(self, mut replace: impl FnMut(NodeId) -> Option<NodeId>) -> Option<Self> {
        Some(match self {
            Self::Binary(operator, left, right) => {
                Self::Binary(operator, replace(left)?, replace(right)?)
            }
            Self::Select(condition, then, otherwise) => {
                Self::Select(replace(condition)?, replace(then)?, replace(otherwise)?)
            }
            Self::ZeroExtendOrTruncate(value) => Self::ZeroExtendOrTruncate(replace(value)?),
            Self::SignExtend(value) => Self::SignExtend(replace(value)?),
            leaf => leaf,
        })
    }

    pub fn operands(self) -> Vec<NodeId> {
        match self {
            Self::Binary(_, left, right) => vec![left, right],
            Self::Select(condition, then, otherwise) => vec![condition, then, otherwise],
            Self::ZeroExtendOrTruncate(value) | Self::SignExtend(value) => vec![value],
            _ => Vec::new(),
        }
    }
}

/// A plan lies in memory that a faulty kernel can write.
fn checksum(words: &[u64]) -> u64 {
    const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut sum = 1u64;
    for word in words {
        sum = (sum ^ word).wrapping_mul(ODD_MULTIPLIER).rotate_left(29);
    }
    sum
}

impl Plan {
    /// A checksum, and then the plan.
    pub fn to_words(&self) -> Vec<u64> {
        let mut bytes = postcard::to_stdvec(self).expect("a plan is plain data");
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        let (chunks, _) = bytes.as_chunks();
        let body: Vec<_> = chunks.iter().copied().map(u64::from_le_bytes).collect();
        [&[checksum(&body)], &body[..]].concat()
    }

    /// `None` if the words have been damaged.
    pub fn from_words(words: &[u64]) -> Option<Self> {
        let (sum, body) = words.split_first()?;
        if *sum != checksum(body) {
            return None;
        }
        let bytes: Vec<_> = body.iter().flat_map(|word| word.to_le_bytes()).collect();
        postcard::from_bytes(&bytes).ok()
    }
}
