//! The graph API. The runtime keeps graphs itself, and replays their nodes as ordinary calls on streams of their own.

use crate::{Arg, Operation, Vendor};

/// A call that adds a node takes the node's place, the graph, its dependencies and their number first.
#[derive(Clone, Copy, Debug)]
pub enum GraphCall {
    BeginCapture,
    EndCapture,
    IsCapturing,
    Create,
    Clone,
    Destroy,
    Add(NodeKind),
    AddDependencies,
    GetNodes,
    Instantiate,
    Launch,
    Upload,
    /// Takes the executable, the graph, and where the result goes.
    Update {
        result: Arg,
    },
    /// Its node and parameters come after the executable, if it has one.
    SetKernel {
        executable: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum NodeKind {
    Empty,
    Kernel,
    Copy,
    Copy1D,
    Fill,
    Host,
    Child,
    RecordEvent,
    WaitForEvent,
}

/// Byte offsets in `cudaKernelNodeParams` or `hipKernelNodeParams`.
pub struct KernelNodeLayout {
    pub kernel: u64,
    pub grid: u64,
    pub block: u64,
    pub shared_bytes: u64,
    pub arguments: u64,
}

/// Byte offsets in `cudaMemsetParams` or `hipMemsetParams`. The target comes first.
pub struct FillNodeLayout {
    pub pitch: u64,
    pub value: u64,
    pub element_size: u64,
    pub width: u64,
    pub rows: u64,
}

impl Vendor {
    pub fn kernel_node_layout(self) -> KernelNodeLayout {
        match self {
            Self::Cuda => KernelNodeLayout { kernel: 0, grid: 8, block: 20, shared_bytes: 32, arguments: 40 },
            Self::Hip => KernelNodeLayout { kernel: 24, grid: 32, block: 0, shared_bytes: 56, arguments: 48 },
        }
    }

    pub fn fill_node_layout(self) -> FillNodeLayout {
        match self {
            Self::Cuda => FillNodeLayout { pitch: 8, value: 16, element_size: 20, width: 24, rows: 32 },
            Self::Hip => FillNodeLayout { pitch: 24, value: 32, element_size: 8, width: 40, rows: 16 },
        }
    }
}

pub(crate) fn rows() -> impl Iterator<Item = (&'static str, Operation)> {
    use GraphCall::*;
    let calls = [
        ("*StreamBeginCapture cuStreamBeginCapture", BeginCapture),
        ("*StreamEndCapture cuStreamEndCapture", EndCapture),
        ("*StreamIsCapturing cuStreamIsCapturing", IsCapturing),
        ("*GraphCreate cuGraphCreate", Create),
        ("*GraphClone cuGraphClone", Clone),
        ("*GraphDestroy *GraphExecDestroy cuGraphDestroy cuGraphExecDestroy", Destroy),
        ("*GraphAddEmptyNode cuGraphAddEmptyNode", Add(NodeKind::Empty)),
        ("*GraphAddKernelNode", Add(NodeKind::Kernel)),
        ("*GraphAddMemcpyNode", Add(NodeKind::Copy)),
        ("*GraphAddMemcpyNode1D", Add(NodeKind::Copy1D)),
        ("*GraphAddMemsetNode cuGraphAddMemsetNode", Add(NodeKind::Fill)),
        ("*GraphAddHostNode cuGraphAddHostNode", Add(NodeKind::Host)),
        ("*GraphAddChildGraphNode cuGraphAddChildGraphNode", Add(NodeKind::Child)),
        ("*GraphAddEventRecordNode cuGraphAddEventRecordNode", Add(NodeKind::RecordEvent)),
        ("*GraphAddEventWaitNode cuGraphAddEventWaitNode", Add(NodeKind::WaitForEvent)),
        ("*GraphAddDependencies cuGraphAddDependencies", AddDependencies),
        ("*GraphGetNodes cuGraphGetNodes", GetNodes),
        ("*GraphInstantiate *GraphInstantiateWithFlags cuGraphInstantiate cuGraphInstantiateWithFlags", Instantiate),
        ("*GraphLaunch cuGraphLaunch", Launch),
        ("*GraphUpload cuGraphUpload", Upload),
        ("cudaGraphExecUpdate", Update { result: Arg(2) }),
        ("hipGraphExecUpdate", Update { result: Arg(3) }),
        ("*GraphKernelNodeSetParams", SetKernel { executable: false }),
        ("*GraphExecKernelNodeSetParams", SetKernel { executable: true }),
    ];
    calls.into_iter().map(|(names, call)| (names, Operation::Graph(call)))
}
