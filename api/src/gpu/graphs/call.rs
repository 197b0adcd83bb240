//! What a call of the graph API asks for.

use super::nodes::{NewNode, NodeType};
use crate::gpu::streams::StreamName;

#[rustfmt::skip]
#[derive(Clone, Debug, PartialEq)]
pub enum GraphCall<W = u64> {
    /// With a graph, the capture adds to that one, after `dependencies`.
    BeginCapture { stream: StreamName<W>, graph: Option<W>, dependencies: NodeList<W> },
    EndCapture { stream: StreamName<W>, out: W },
    DescribeCapture { stream: StreamName<W>, answers: CaptureAnswers<W> },
    /// Adds to what the stream's next node will depend on, or replaces that.
    UpdateCapture { stream: StreamName<W>, dependencies: NodeList<W>, replaces: bool },

    Create { out: W },
    Clone { out: W, graph: W },
    /// Of a graph or an executable.
    Destroy { handle: W },
    /// To a file, for Graphviz.
    Print { graph: W, path: W },

    AddNode { out: W, graph: W, dependencies: NodeList<W>, node: NewNode<W> },
    /// With no executable, it changes the node in its own graph.
    SetNode { executable: Option<W>, node: W, new: NewNode<W> },
    /// Leaves in `out` what a node of this type was made from.
    GetNode { node: W, expected: NodeType, out: W },
    GetType { node: W, out: W },
    RemoveNode { node: W },
    FindInClone { out: W, node: W, clone: W },
    /// These three are for a kernel's launch attributes.
    SetAttribute { node: W, id: u32, value: W },
    GetAttribute { node: W, id: u32, out: W },
    CopyAttributes { to: W, from: W },
    SetEnabled { executable: W, node: W, is_enabled: bool },
    GetEnabled { executable: W, node: W, out: W },
    /// Each edge is from one of `earlier` to its counterpart in `later`.
    ChangeEdges { graph: W, earlier: NodeList<W>, later: NodeList<W>, adds: bool },
    /// `of` is a graph or a node. `count` points to the room in the arrays, and is where the number
    /// of items goes. Any array may be null.
    List { listing: Listing, of: W, out: W, later_out: W, edges_out: W, count: W },
    /// Makes the value that a conditional node tests. Each launch starts by setting any `default`.
    CreateCondition { out: W, graph: W, default: Option<u32> },

    Instantiate { out: W, graph: W, flags: u32, result_out: Option<W> },
    GetFlags { executable: W, out: W },
    Launch { executable: W, stream: StreamName<W> },
    Upload { executable: W },
    Update { executable: W, graph: W, out: W },

    /// These three are about the memory of all the allocation nodes on a device.
    GetMemoryAttribute { device: u32, id: u32, out: W },
    ResetMemoryPeak { device: u32, id: u32 },
    TrimMemory { device: u32 },

    UserObject(UserObjectCall<W>),
}

/// A *user object* is a count of references, with a destructor. With a graph, the references are
/// that graph's, and otherwise the program's.
#[rustfmt::skip]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UserObjectCall<W = u64> {
    Create { out: W, destructor: W, data: W, count: u32 },
    /// If they are moved, the program has as many fewer.
    Retain { object: W, count: u32, graph: Option<W>, is_moved: bool },
    Release { object: W, count: u32, graph: Option<W> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Nodes,
    Roots,
    Edges,
    Dependencies,
    Dependents,
}

/// Where to leave the facts about a stream's capture. All but the first may be null.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CaptureAnswers<W = u64> {
    pub status: W,
    pub id: W,
    pub graph: W,
    /// For a pointer to the nodes that the stream's next node will depend on.
    pub dependencies: W,
    /// For a pointer to the data of those edges.
    pub edges: W,
    pub dependency_count: W,
}

/// An array of nodes' handles. It is left unread, so that a reader can stop at the first bad one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NodeList<W = u64> {
    pub address: W,
    /// An array with a `cudaGraphEdgeData` for each, or null.
    pub edges: W,
    pub count: u64,
}
