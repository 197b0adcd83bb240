//! A graph, its nodes, and what they do.

use std::sync::Arc;

use scabbard_api::gpu::{ConditionKind, Launch, Movement, NodeType, ValueOperation};
use scabbard_recorder::Position;

use super::memory::GraphMemory;
use crate::cuda::context::CallContext;
use crate::ffi::call_with;

#[derive(Clone, Default)]
pub(super) struct Graph {
    /// One that has been destroyed leaves a gap, so that the others keep their numbers.
    pub(super) nodes: Vec<Option<GraphNode>>,
    /// The graph that this is a copy of, or zero.
    pub(super) origin: u64,
    /// The graph of whose node it is the child or a body, or zero.
    pub(super) parent: u64,
    pub(super) conditions: Vec<Condition>,
    /// With the number of its references to each.
    pub(super) objects: Vec<(Arc<UserObject>, u32)>,
}

impl Graph {
    /// With their numbers.
    pub(super) fn live_nodes(&self) -> impl Iterator<Item = (usize, &GraphNode)> {
        let numbered = self.nodes.iter().enumerate();
        numbered.filter_map(|(number, node)| Some((number, node.as_ref()?)))
    }
}

/// The value that a conditional node tests. Its handle is its address, where a kernel stores to it.
#[derive(Clone)]
pub(super) struct Condition {
    pub(super) memory: Arc<GraphMemory>,
    pub(super) default: Option<u32>,
}

/// Its destructor runs once nothing refers to it.
pub(super) struct UserObject {
    pub(super) handle: u64,
    pub(super) destructor: u64,
    pub(super) data: u64,
}

impl Drop for UserObject {
    fn drop(&mut self) {
        // SAFETY: the program gave a function that takes this pointer.
        unsafe { call_with(self.destructor, &[self.data]) };
    }
}

/// A node's dependency on another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Edge {
    /// The earlier node's number.
    pub(super) node: usize,
    /// A `cudaGraphEdgeData`.
    pub(super) data: u64,
}

impl Edge {
    pub(super) fn plain(node: usize) -> Self {
        Self { node, data: 0 }
    }

    /// Any other port than the usual one is reached before its kernel has ended.
    pub(super) fn lets_a_kernel_start_early(self) -> bool {
        self.data != 0
    }
}

/// The start of a `cudaLaunchAttributeValue`. Older headers' unions have no more.
pub(super) type AttributeValue = [u64; 4];

#[derive(Clone)]
pub(super) struct GraphNode {
    pub(super) action: Action,
    pub(super) after: Vec<Edge>,
    pub(super) position: Position,
    pub(super) device: u32,
    pub(super) is_enabled: bool,
    /// Those that the program has set, by their ids.
    pub(super) attributes: Vec<(u32, AttributeValue)>,
}

impl GraphNode {
    pub(super) fn new(context: CallContext, action: Action, after: Vec<Edge>) -> Self {
        Self {
            action,
            after,
            position: context.call.position,
            device: context.device.number,
            is_enabled: true,
            attributes: Vec::new(),
        }
    }
}

/// The values that a kernel's arguments had when its node was made.
pub(super) struct KernelArguments {
    _values: Vec<Box<[u8]>>,
    pointers: Vec<u64>,
}

impl KernelArguments {
    pub(super) fn new(values: Vec<Box<[u8]>>) -> Self {
        Self {
            pointers: values.iter().map(|value| value.as_ptr() as u64).collect(),
            _values: values,
        }
    }

    /// Of an array with a pointer to each.
    pub(super) fn address(&self) -> u64 {
        self.pointers.as_ptr() as u64
    }
}

#[rustfmt::skip]
#[derive(Clone)]
pub(super) enum Action {
    Nothing,
    Kernel { launch: Launch, arguments: Arc<KernelArguments> },
    Transfer(Movement),
    /// The start and the end of an allocation's life, by the call of this name.
    Allocate { name: &'static str, memory: Arc<GraphMemory> },
    Free { name: &'static str, memory: Arc<GraphMemory> },
    Host { function: u64, data: u64 },
    RecordEvent(u64),
    WaitForEvent(u64),
    Values(Arc<[ValueOperation]>),
    /// These two own the graphs whose handles they have.
    Child(u64),
    Conditional { condition: u64, kind: ConditionKind, bodies: Arc<[u64]> },
}

impl Action {
    pub(super) fn node_type(&self) -> NodeType {
        match self {
            Self::Nothing => NodeType::Empty,
            Self::Kernel { .. } => NodeType::Kernel,
            Self::Transfer(movement) if movement.source().is_some() => NodeType::Copy,
            Self::Transfer(_) => NodeType::Fill,
            Self::Allocate { .. } => NodeType::Allocate,
            Self::Free { .. } => NodeType::Free,
            Self::Host { .. } => NodeType::Host,
            Self::RecordEvent(_) => NodeType::RecordEvent,
            Self::WaitForEvent(_) => NodeType::WaitForEvent,
            Self::Values(_) => NodeType::Values,
            Self::Child(_) => NodeType::Child,
            Self::Conditional { .. } => NodeType::Conditional,
        }
    }

    pub(super) fn inner_graphs(&self) -> &[u64] {
        match self {
            Self::Child(graph) => std::slice::from_ref(graph),
            Self::Conditional { bodies, .. } => bodies,
            _ => &[],
        }
    }
}
