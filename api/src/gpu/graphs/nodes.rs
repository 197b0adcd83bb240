//! The kinds of node, and the structs that describe them.

use crate::gpu::boxes::BoxLayout;
use crate::gpu::launches::{self, Launch};
use crate::gpu::operation::{Issue, NodeKind};
use crate::gpu::signature::Parameter::*;
use crate::gpu::signature::{Reader, is_null};
use crate::gpu::transfers::{self, Transfer};
use crate::gpu::values::{self, ValueOperation};
use crate::{Arguments, Vendor, Word};

/// Numbered as `CUgraphNodeType` is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeType {
    Kernel = 0,
    Copy = 1,
    Fill = 2,
    Host = 3,
    Child = 4,
    Empty = 5,
    WaitForEvent = 6,
    RecordEvent = 7,
    Allocate = 10,
    Free = 11,
    Values = 12,
    Conditional = 13,
}

impl NodeType {
    pub fn number(self, vendor: Vendor) -> u32 {
        match (self, vendor) {
            (Self::Values, Vendor::Hip) => 14,
            _ => self as u32,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionKind {
    /// The first body runs if the value is not zero, and any second one if it is.
    If,
    While,
    /// The value is the number of the body that runs, if there is one.
    Switch,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NewNode<W = u64> {
    Empty,
    Kernel(Launch<W>),
    Transfer(Transfer<W>),
    Host {
        function: W,
        data: W,
    },
    Child {
        graph: W,
    },
    RecordEvent {
        event: W,
    },
    WaitForEvent {
        event: W,
    },
    Allocate {
        out: W,
        size: W,
        device: u32,
        /// A bit for each other device that may use it.
        peers: u32,
    },
    Free {
        pointer: W,
    },
    Values(Vec<ValueOperation<W>>),
    /// A pointer to an array of its bodies' handles goes in `bodies_out`.
    Conditional {
        condition: W,
        kind: ConditionKind,
        body_count: u32,
        bodies_out: W,
    },
    /// The call will fail.
    Invalid,
    /// It waits for a graphics API's semaphore, or signals one.
    Semaphores,
}

/// Byte offsets in a `cudaKernelNodeParams` or a `hipKernelNodeParams`.
pub struct KernelLayout {
    pub kernel: u64,
    pub grid: u64,
    pub block: u64,
    pub shared_bytes: u64,
    pub arguments: u64,
    pub extra: u64,
}

impl KernelLayout {
    pub fn of(vendor: Vendor) -> Self {
        let [kernel, grid, block, shared_bytes, arguments, extra] = match vendor {
            Vendor::Cuda => [0, 8, 20, 32, 40, 48],
            Vendor::Hip => [24, 32, 0, 56, 48, 16],
        };
        Self {
            kernel,
            grid,
            block,
            shared_bytes,
            arguments,
            extra,
        }
    }
}

/// The same in a `cudaMemsetParams` or a `hipMemsetParams`. The target comes first.
pub struct FillLayout {
    pub pitch: u64,
    pub value: u64,
    pub element_bytes: u64,
    pub width: u64,
    pub rows: u64,
}

impl FillLayout {
    pub fn of(vendor: Vendor) -> Self {
        let [pitch, value, element_bytes, width, rows] = match vendor {
            Vendor::Cuda => [8, 16, 20, 24, 32],
            Vendor::Hip => [24, 32, 8, 40, 16],
        };
        Self {
            pitch,
            value,
            element_bytes,
            width,
            rows,
        }
    }
}

impl NewNode {
    /// In a `cudaMemAllocNodeParams`, and in HIP's and the driver's.
    pub const ALLOCATION_DEVICE: u64 = 12;
    pub const ALLOCATION_SIZE: u64 = 104;
    pub const ALLOCATION_ADDRESS: u64 = 112;
}

pub(super) fn decode<A: Arguments>(reader: &Reader<A>, kind: NodeKind) -> NewNode<A::Word> {
    let pointer = reader.get(Struct);
    match kind {
        NodeKind::Empty => NewNode::Empty,
        NodeKind::FlatCopy => NewNode::Transfer(transfers::copy(reader, Issue::ASYNC)),
        NodeKind::Child => NewNode::Child {
            graph: reader.get(Handle),
        },
        NodeKind::RecordEvent => NewNode::RecordEvent {
            event: reader.get(Event),
        },
        NodeKind::WaitForEvent => NewNode::WaitForEvent {
            event: reader.get(Event),
        },
        NodeKind::Free => NewNode::Free {
            pointer: reader.get(Pointer),
        },
        _ if is_null(pointer) => NewNode::Invalid,
        NodeKind::Kernel => NewNode::Kernel(launches::of_node(reader, pointer)),
        NodeKind::Copy(layout) => copy(reader, pointer, layout),
        NodeKind::Fill => NewNode::Transfer(transfers::fill_node(reader, pointer)),
        NodeKind::Host => host(reader, pointer),
        NodeKind::Allocate => allocate(reader, pointer),
        NodeKind::Values => batch(reader, pointer),
        NodeKind::Any(layout) => any(reader, pointer, layout),
    }
}

/// From a `cudaGraphNodeParams`: a type, and then the struct for that type.
fn any<A: Arguments>(reader: &Reader<A>, typed: A::Word, layout: BoxLayout) -> NewNode<A::Word> {
    let pointer = typed.plus(16);
    let first = reader.field(pointer, 0);
    match (reader.int_field(typed, 0), reader.vendor) {
        (0, _) => NewNode::Kernel(launches::of_node(reader, pointer)),
        (1, _) => copy(reader, pointer.plus(16), layout),
        (2, _) => NewNode::Transfer(transfers::fill_node(reader, pointer)),
        (3, _) => host(reader, pointer),
        (4, _) => NewNode::Child { graph: first },
        (5, _) => NewNode::Empty,
        (6, _) => NewNode::WaitForEvent { event: first },
        (7, _) => NewNode::RecordEvent { event: first },
        (8 | 9, _) => NewNode::Semaphores,
        (10, _) => allocate(reader, pointer),
        (11, _) => NewNode::Free { pointer: first },
        (12, Vendor::Cuda) => batch(reader, pointer),
        (13, Vendor::Cuda) => conditional(reader, pointer),
        _ => NewNode::Invalid,
    }
}

fn copy<A: Arguments>(reader: &Reader<A>, pointer: A::Word, layout: BoxLayout) -> NewNode<A::Word> {
    NewNode::Transfer(transfers::copy_node(reader, pointer, layout))
}

fn host<A: Arguments>(reader: &Reader<A>, pointer: A::Word) -> NewNode<A::Word> {
    NewNode::Host {
        function: reader.field(pointer, 0),
        data: reader.field(pointer, 8),
    }
}

fn allocate<A: Arguments>(reader: &Reader<A>, pointer: A::Word) -> NewNode<A::Word> {
    const ACCESSES: u64 = 88;
    const ACCESS_COUNT: u64 = 96;
    /// Each is a kind of location, a device and flags.
    const ACCESS_BYTES: u64 = 12;

    let accesses = reader.field(pointer, ACCESSES);
    let mut peers = 0;
    for index in 0..u64::from(reader.int_field(pointer, ACCESS_COUNT)) {
        let device = reader.int_field(accesses, index * ACCESS_BYTES + 4);
        if reader.int_field(accesses, index * ACCESS_BYTES + 8) != 0 {
            peers |= 1u32.checked_shl(device).unwrap_or(0);
        }
    }
    NewNode::Allocate {
        out: pointer.plus(NewNode::ALLOCATION_ADDRESS),
        size: reader.field(pointer, NewNode::ALLOCATION_SIZE),
        device: reader.int_field(pointer, NewNode::ALLOCATION_DEVICE),
        peers,
    }
}

/// From a `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
fn batch<A: Arguments>(reader: &Reader<A>, pointer: A::Word) -> NewNode<A::Word> {
    match values::batch(
        reader,
        reader.field(pointer, 16),
        reader.int_field(pointer, 8),
    ) {
        Some(operations) => NewNode::Values(operations),
        None => NewNode::Invalid,
    }
}

/// From a `cudaConditionalNodeParams`.
fn conditional<A: Arguments>(reader: &Reader<A>, pointer: A::Word) -> NewNode<A::Word> {
    let body_count = reader.int_field(pointer, 12);
    let kind = match (reader.int_field(pointer, 8), body_count) {
        (0, 1 | 2) => ConditionKind::If,
        (1, 1) => ConditionKind::While,
        (2, 1..) => ConditionKind::Switch,
        _ => return NewNode::Invalid,
    };
    NewNode::Conditional {
        condition: reader.field(pointer, 0),
        kind,
        body_count,
        bodies_out: pointer.plus(16),
    }
}
