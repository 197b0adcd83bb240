//! The graph API's rows. Where a call has `Edges` in CUDA 13 and not before, a first row is for HIP
//! and the driver's first version, and a second replaces its `_v2`.

use super::GraphOperation as Op;
use super::{Listing, NodeType};
use crate::gpu::boxes::BoxLayout::{Driver3D, Runtime};
use crate::gpu::operation::{NodeKind, Operation};
use crate::gpu::rows::Row;
use crate::gpu::signature::Parameter::*;

const fn graph(operation: Op) -> Operation {
    Operation::Graph(operation)
}

const fn add(kind: NodeKind) -> Operation {
    graph(Op::Add(kind))
}

const fn set(kind: NodeKind) -> Operation {
    graph(Op::Set(kind))
}

const fn get(expected: NodeType) -> Operation {
    graph(Op::Get(expected))
}

const fn list(listing: Listing) -> Operation {
    graph(Op::List(listing))
}

#[rustfmt::skip]
pub(in crate::gpu) const ROWS: &[Row] = &[
    // Capture.
    ("*StreamBeginCapture cuStreamBeginCapture", graph(Op::BeginCapture), &[Stream]),
    ("*StreamBeginCaptureToGraph cuStreamBeginCaptureToGraph",
        graph(Op::BeginCapture), &[Stream, Graph, Dependencies, Edges, Count]),
    ("*StreamEndCapture cuStreamEndCapture", graph(Op::EndCapture), &[Stream, Out]),
    ("*StreamIsCapturing cuStreamIsCapturing", graph(Op::DescribeCapture), &[Stream, Out]),
    // The plain name had three parameters until CUDA 12, and has had all seven since CUDA 13.
    ("*StreamGetCaptureInfo cudaStreamGetCaptureInfo_v3 cuStreamGetCaptureInfo cuStreamGetCaptureInfo_v3",
        graph(Op::DescribeCapture), &[Stream, Out, IdOut, GraphOut, DependenciesOut, EdgesOut, SizeOut]),
    ("*StreamGetCaptureInfo_v2 cuStreamGetCaptureInfo_v2",
        graph(Op::DescribeCapture), &[Stream, Out, IdOut, GraphOut, DependenciesOut, SizeOut]),
    ("hipStreamUpdateCaptureDependencies cuStreamUpdateCaptureDependencies",
        graph(Op::UpdateCapture), &[Stream, Dependencies, Count, Flags]),
    ("cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2 cuStreamUpdateCaptureDependencies_v2",
        graph(Op::UpdateCapture), &[Stream, Dependencies, Edges, Count, Flags]),

    // Whole graphs.
    ("*GraphCreate cuGraphCreate", graph(Op::Create), &[Out]),
    ("*GraphClone cuGraphClone", graph(Op::Clone), &[Out, Graph]),
    ("*GraphDestroy *GraphExecDestroy cuGraphDestroy cuGraphExecDestroy", graph(Op::Destroy), &[Handle]),
    ("*GraphDebugDotPrint cuGraphDebugDotPrint", graph(Op::Print), &[Graph, Name]),
    ("cudaGraphConditionalHandleCreate", graph(Op::CreateCondition), &[Out, Graph, Value, Flags]),
    ("cuGraphConditionalHandleCreate", graph(Op::CreateCondition), &[Out, Graph, Ignored, Value, Flags]),

    // Adding nodes.
    ("*GraphAddEmptyNode cuGraphAddEmptyNode", add(NodeKind::Empty), &[Out, Graph, Dependencies, Count]),
    ("*GraphAddKernelNode cuGraphAddKernelNode", add(NodeKind::Kernel), &[Out, Graph, Dependencies, Count, Struct]),
    ("*GraphAddMemcpyNode", add(NodeKind::Copy(Runtime)), &[Out, Graph, Dependencies, Count, Struct]),
    ("cuGraphAddMemcpyNode", add(NodeKind::Copy(Driver3D)), &[Out, Graph, Dependencies, Count, Struct]),
    ("*GraphAddMemcpyNode1D", add(NodeKind::FlatCopy), &[Out, Graph, Dependencies, Count, To, From, Width]),
    ("*GraphAddMemcpyNodeToSymbol",
        add(NodeKind::FlatCopy), &[Out, Graph, Dependencies, Count, ToSymbol, From, Width, Offset]),
    ("*GraphAddMemcpyNodeFromSymbol",
        add(NodeKind::FlatCopy), &[Out, Graph, Dependencies, Count, To, FromSymbol, Width, Offset]),
    ("*GraphAddMemsetNode cuGraphAddMemsetNode", add(NodeKind::Fill), &[Out, Graph, Dependencies, Count, Struct]),
    ("*GraphAddHostNode cuGraphAddHostNode", add(NodeKind::Host), &[Out, Graph, Dependencies, Count, Struct]),
    ("*GraphAddChildGraphNode cuGraphAddChildGraphNode", add(NodeKind::Child), &[Out, Graph, Dependencies, Count, Handle]),
    ("*GraphAddEventRecordNode cuGraphAddEventRecordNode",
        add(NodeKind::RecordEvent), &[Out, Graph, Dependencies, Count, Event]),
    ("*GraphAddEventWaitNode cuGraphAddEventWaitNode",
        add(NodeKind::WaitForEvent), &[Out, Graph, Dependencies, Count, Event]),
    ("*GraphAddMemAllocNode cuGraphAddMemAllocNode", add(NodeKind::Allocate), &[Out, Graph, Dependencies, Count, Struct]),
    ("*GraphAddMemFreeNode cuGraphAddMemFreeNode hipDrvGraphAddMemFreeNode",
        add(NodeKind::Free), &[Out, Graph, Dependencies, Count, Pointer]),
    ("cuGraphAddBatchMemOpNode hipGraphAddBatchMemOpNode", add(NodeKind::Values), &[Out, Graph, Dependencies, Count, Struct]),
    ("hipGraphAddNode", add(NodeKind::Any(Runtime)), &[Out, Graph, Dependencies, Count, Struct]),
    ("cuGraphAddNode", add(NodeKind::Any(Driver3D)), &[Out, Graph, Dependencies, Count, Struct]),
    ("cudaGraphAddNode cudaGraphAddNode_v2", add(NodeKind::Any(Runtime)), &[Out, Graph, Dependencies, Edges, Count, Struct]),
    ("cuGraphAddNode_v2", add(NodeKind::Any(Driver3D)), &[Out, Graph, Dependencies, Edges, Count, Struct]),

    // Changing a node in its graph.
    ("*GraphKernelNodeSetParams cuGraphKernelNodeSetParams", set(NodeKind::Kernel), &[Node, Struct]),
    ("*GraphMemcpyNodeSetParams", set(NodeKind::Copy(Runtime)), &[Node, Struct]),
    ("cuGraphMemcpyNodeSetParams", set(NodeKind::Copy(Driver3D)), &[Node, Struct]),
    ("*GraphMemcpyNodeSetParams1D", set(NodeKind::FlatCopy), &[Node, To, From, Width]),
    ("*GraphMemcpyNodeSetParamsToSymbol", set(NodeKind::FlatCopy), &[Node, ToSymbol, From, Width, Offset]),
    ("*GraphMemcpyNodeSetParamsFromSymbol", set(NodeKind::FlatCopy), &[Node, To, FromSymbol, Width, Offset]),
    ("*GraphMemsetNodeSetParams cuGraphMemsetNodeSetParams", set(NodeKind::Fill), &[Node, Struct]),
    ("*GraphHostNodeSetParams cuGraphHostNodeSetParams", set(NodeKind::Host), &[Node, Struct]),
    ("*GraphEventRecordNodeSetEvent cuGraphEventRecordNodeSetEvent", set(NodeKind::RecordEvent), &[Node, Event]),
    ("*GraphEventWaitNodeSetEvent cuGraphEventWaitNodeSetEvent", set(NodeKind::WaitForEvent), &[Node, Event]),
    ("cuGraphBatchMemOpNodeSetParams hipGraphBatchMemOpNodeSetParams", set(NodeKind::Values), &[Node, Struct]),
    ("*GraphNodeSetParams", set(NodeKind::Any(Runtime)), &[Node, Struct]),
    ("cuGraphNodeSetParams", set(NodeKind::Any(Driver3D)), &[Node, Struct]),
    ("*GraphKernelNodeSetAttribute cuGraphKernelNodeSetAttribute", graph(Op::SetAttribute), &[Node, Attribute, Struct]),
    ("cudaGraphKernelNodeCopyAttributes cuGraphKernelNodeCopyAttributes", graph(Op::CopyAttributes), &[Node, From]),
    ("hipGraphKernelNodeCopyAttributes", graph(Op::CopyAttributes), &[From, Node]),
    ("*GraphDestroyNode cuGraphDestroyNode", graph(Op::Remove), &[Node]),

    // Changing it in an executable.
    ("*GraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams", set(NodeKind::Kernel), &[Executable, Node, Struct]),
    ("*GraphExecMemcpyNodeSetParams", set(NodeKind::Copy(Runtime)), &[Executable, Node, Struct]),
    ("cuGraphExecMemcpyNodeSetParams", set(NodeKind::Copy(Driver3D)), &[Executable, Node, Struct]),
    ("*GraphExecMemcpyNodeSetParams1D", set(NodeKind::FlatCopy), &[Executable, Node, To, From, Width]),
    ("*GraphExecMemcpyNodeSetParamsToSymbol", set(NodeKind::FlatCopy), &[Executable, Node, ToSymbol, From, Width, Offset]),
    ("*GraphExecMemcpyNodeSetParamsFromSymbol", set(NodeKind::FlatCopy), &[Executable, Node, To, FromSymbol, Width, Offset]),
    ("*GraphExecMemsetNodeSetParams cuGraphExecMemsetNodeSetParams", set(NodeKind::Fill), &[Executable, Node, Struct]),
    ("*GraphExecHostNodeSetParams cuGraphExecHostNodeSetParams", set(NodeKind::Host), &[Executable, Node, Struct]),
    ("*GraphExecChildGraphNodeSetParams cuGraphExecChildGraphNodeSetParams", set(NodeKind::Child), &[Executable, Node, Handle]),
    ("*GraphExecEventRecordNodeSetEvent cuGraphExecEventRecordNodeSetEvent",
        set(NodeKind::RecordEvent), &[Executable, Node, Event]),
    ("*GraphExecEventWaitNodeSetEvent cuGraphExecEventWaitNodeSetEvent", set(NodeKind::WaitForEvent), &[Executable, Node, Event]),
    ("cuGraphExecBatchMemOpNodeSetParams hipGraphExecBatchMemOpNodeSetParams", set(NodeKind::Values), &[Executable, Node, Struct]),
    ("*GraphExecNodeSetParams", set(NodeKind::Any(Runtime)), &[Executable, Node, Struct]),
    ("cuGraphExecNodeSetParams", set(NodeKind::Any(Driver3D)), &[Executable, Node, Struct]),
    ("*GraphNodeSetEnabled cuGraphNodeSetEnabled", graph(Op::SetEnabled), &[Executable, Node, Flags]),

    // Questions about a node.
    ("*GraphNodeGetType cuGraphNodeGetType", graph(Op::GetType), &[Node, Out]),
    ("*GraphKernelNodeGetParams cuGraphKernelNodeGetParams", get(NodeType::Kernel), &[Node, Out]),
    ("*GraphMemcpyNodeGetParams", get(NodeType::Copy), &[Node, Out]),
    ("*GraphMemsetNodeGetParams cuGraphMemsetNodeGetParams", get(NodeType::Fill), &[Node, Out]),
    ("*GraphHostNodeGetParams cuGraphHostNodeGetParams", get(NodeType::Host), &[Node, Out]),
    ("*GraphChildGraphNodeGetGraph cuGraphChildGraphNodeGetGraph", get(NodeType::Child), &[Node, Out]),
    ("*GraphEventRecordNodeGetEvent cuGraphEventRecordNodeGetEvent", get(NodeType::RecordEvent), &[Node, Out]),
    ("*GraphEventWaitNodeGetEvent cuGraphEventWaitNodeGetEvent", get(NodeType::WaitForEvent), &[Node, Out]),
    ("*GraphMemAllocNodeGetParams cuGraphMemAllocNodeGetParams", get(NodeType::Allocate), &[Node, Out]),
    ("*GraphMemFreeNodeGetParams cuGraphMemFreeNodeGetParams", get(NodeType::Free), &[Node, Out]),
    ("*GraphKernelNodeGetAttribute cuGraphKernelNodeGetAttribute", graph(Op::GetAttribute), &[Node, Attribute, Out]),
    ("*GraphNodeGetEnabled cuGraphNodeGetEnabled", graph(Op::GetEnabled), &[Executable, Node, Out]),
    ("*GraphNodeFindInClone cuGraphNodeFindInClone", graph(Op::FindInClone), &[Out, Node, Graph]),

    // Edges, and lists.
    ("hipGraphAddDependencies cuGraphAddDependencies", graph(Op::AddDependencies), &[Graph, Dependencies, Dependents, Count]),
    ("cudaGraphAddDependencies cudaGraphAddDependencies_v2 cuGraphAddDependencies_v2",
        graph(Op::AddDependencies), &[Graph, Dependencies, Dependents, Edges, Count]),
    ("hipGraphRemoveDependencies cuGraphRemoveDependencies",
        graph(Op::RemoveDependencies), &[Graph, Dependencies, Dependents, Count]),
    ("cudaGraphRemoveDependencies cudaGraphRemoveDependencies_v2 cuGraphRemoveDependencies_v2",
        graph(Op::RemoveDependencies), &[Graph, Dependencies, Dependents, Edges, Count]),
    ("*GraphGetNodes cuGraphGetNodes", list(Listing::Nodes), &[Graph, Out, SizeOut]),
    ("*GraphGetRootNodes cuGraphGetRootNodes", list(Listing::Roots), &[Graph, Out, SizeOut]),
    ("hipGraphGetEdges cuGraphGetEdges", list(Listing::Edges), &[Graph, Out, Dependents, SizeOut]),
    ("cudaGraphGetEdges cudaGraphGetEdges_v2 cuGraphGetEdges_v2", list(Listing::Edges), &[Graph, Out, Dependents, Edges, SizeOut]),
    ("hipGraphNodeGetDependencies cuGraphNodeGetDependencies", list(Listing::Dependencies), &[Node, Out, SizeOut]),
    ("cudaGraphNodeGetDependencies cudaGraphNodeGetDependencies_v2 cuGraphNodeGetDependencies_v2",
        list(Listing::Dependencies), &[Node, Out, Edges, SizeOut]),
    ("hipGraphNodeGetDependentNodes cuGraphNodeGetDependentNodes", list(Listing::Dependents), &[Node, Out, SizeOut]),
    ("cudaGraphNodeGetDependentNodes cudaGraphNodeGetDependentNodes_v2 cuGraphNodeGetDependentNodes_v2",
        list(Listing::Dependents), &[Node, Out, Edges, SizeOut]),

    // Executables.
    ("hipGraphInstantiate cuGraphInstantiate", graph(Op::Instantiate), &[Out, Graph]),
    ("cudaGraphInstantiate *GraphInstantiateWithFlags cuGraphInstantiateWithFlags", graph(Op::Instantiate), &[Out, Graph, Flags]),
    ("*GraphInstantiateWithParams cuGraphInstantiateWithParams", graph(Op::Instantiate), &[Out, Graph, Struct]),
    ("*GraphExecGetFlags cuGraphExecGetFlags", graph(Op::GetFlags), &[Executable, Out]),
    ("*GraphLaunch cuGraphLaunch", graph(Op::Launch), &[Executable, Stream]),
    ("*GraphUpload cuGraphUpload", graph(Op::Upload), &[Executable]),
    ("hipGraphExecUpdate cuGraphExecUpdate", graph(Op::Update), &[Executable, Graph, Ignored, Out]),
    ("cudaGraphExecUpdate cuGraphExecUpdate_v2", graph(Op::Update), &[Executable, Graph, Out]),

    // Memory, and user objects.
    ("*DeviceGetGraphMemAttribute cuDeviceGetGraphMemAttribute", graph(Op::GetMemoryAttribute), &[Device, Attribute, Out]),
    ("*DeviceSetGraphMemAttribute cuDeviceSetGraphMemAttribute", graph(Op::ResetMemoryPeak), &[Device, Attribute]),
    ("*DeviceGraphMemTrim cuDeviceGraphMemTrim", graph(Op::TrimMemory), &[Device]),
    ("*UserObjectCreate cuUserObjectCreate", graph(Op::CreateObject), &[Out, Data, Function, Count]),
    ("*UserObjectRetain cuUserObjectRetain", graph(Op::RetainObject), &[Handle, Count]),
    ("*UserObjectRelease cuUserObjectRelease", graph(Op::ReleaseObject), &[Handle, Count]),
    ("*GraphRetainUserObject cuGraphRetainUserObject", graph(Op::RetainObject), &[Graph, Handle, Count, Flags]),
    ("*GraphReleaseUserObject cuGraphReleaseUserObject", graph(Op::ReleaseObject), &[Graph, Handle, Count]),
];
