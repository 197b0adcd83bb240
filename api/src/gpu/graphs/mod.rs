//! The graph API's calls.

mod call;
mod nodes;
mod rows;

pub use self::call::{CaptureAnswers, GraphCall, Listing, NodeList, UserObjectCall};
pub use self::nodes::{ConditionKind, FillLayout, KernelLayout, NewNode, NodeType};
pub(super) use self::rows::ROWS;
use super::operation::NodeKind;
use super::signature::Parameter::{self, *};
use super::signature::Reader;
use crate::{Arguments, Word};

#[derive(Clone, Copy, Debug)]
pub enum GraphOperation {
    BeginCapture,
    EndCapture,
    DescribeCapture,
    UpdateCapture,
    Create,
    Clone,
    Destroy,
    Print,
    Add(NodeKind),
    Set(NodeKind),
    Get(NodeType),
    GetType,
    Remove,
    FindInClone,
    SetAttribute,
    GetAttribute,
    CopyAttributes,
    SetEnabled,
    GetEnabled,
    AddDependencies,
    RemoveDependencies,
    List(Listing),
    CreateCondition,
    Instantiate,
    GetFlags,
    Launch,
    Upload,
    Update,
    GetMemoryAttribute,
    ResetMemoryPeak,
    TrimMemory,
    CreateObject,
    RetainObject,
    ReleaseObject,
}

fn list<A: Arguments>(reader: &Reader<A>, nodes: Parameter) -> NodeList<A::Word> {
    NodeList {
        address: reader.get(nodes),
        edges: reader.get(Edges),
        count: reader.get(Count).number().unwrap_or(0),
    }
}

pub(super) fn decode<A: Arguments>(
    reader: &Reader<A>,
    operation: GraphOperation,
) -> GraphCall<A::Word> {
    /// `cudaStreamSetCaptureDependencies`
    const REPLACES_DEPENDENCIES: u32 = 1;
    /// `cudaGraphCondAssignDefault` and `cudaGraphUserObjectMove`
    const ASSIGNS_DEFAULT: u32 = 1;
    const MOVES_REFERENCES: u32 = 1;

    let stream = reader.stream();
    let out = reader.get(Out);
    let graph = reader.get(Graph);
    let executable = reader.get(Executable);
    let node = reader.get(Node);
    let flags = reader.int(Flags);
    match operation {
        GraphOperation::BeginCapture => GraphCall::BeginCapture {
            stream,
            graph: reader.find(Graph),
            dependencies: list(reader, Dependencies),
        },
        GraphOperation::EndCapture => GraphCall::EndCapture { stream, out },
        GraphOperation::DescribeCapture => GraphCall::DescribeCapture {
            stream,
            answers: CaptureAnswers {
                status: out,
                id: reader.get(IdOut),
                graph: reader.get(GraphOut),
                dependencies: reader.get(DependenciesOut),
                edges: reader.get(EdgesOut),
                dependency_count: reader.get(SizeOut),
            },
        },
        GraphOperation::UpdateCapture => GraphCall::UpdateCapture {
            stream,
            dependencies: list(reader, Dependencies),
            replaces: flags & REPLACES_DEPENDENCIES != 0,
        },
        GraphOperation::Create => GraphCall::Create { out },
        GraphOperation::Clone => GraphCall::Clone { out, graph },
        GraphOperation::Destroy => GraphCall::Destroy {
            handle: reader.get(Handle),
        },
        GraphOperation::Print => GraphCall::Print {
            graph,
            path: reader.get(Name),
        },
        GraphOperation::Add(kind) => GraphCall::AddNode {
            out,
            graph,
            dependencies: list(reader, Dependencies),
            node: nodes::decode(reader, kind),
        },
        GraphOperation::Set(kind) => GraphCall::SetNode {
            executable: reader.find(Executable),
            node,
            new: nodes::decode(reader, kind),
        },
        GraphOperation::Get(expected) => GraphCall::GetNode {
            node,
            expected,
            out,
        },
        GraphOperation::GetType => GraphCall::GetType { node, out },
        GraphOperation::Remove => GraphCall::RemoveNode { node },
        GraphOperation::FindInClone => GraphCall::FindInClone {
            out,
            node,
            clone: graph,
        },
        GraphOperation::SetAttribute => GraphCall::SetAttribute {
            node,
            id: reader.int(Attribute),
            value: reader.get(Struct),
        },
        GraphOperation::GetAttribute => GraphCall::GetAttribute {
            node,
            id: reader.int(Attribute),
            out,
        },
        GraphOperation::CopyAttributes => GraphCall::CopyAttributes {
            to: node,
            from: reader.get(From),
        },
        GraphOperation::SetEnabled => GraphCall::SetEnabled {
            executable,
            node,
            is_enabled: flags != 0,
        },
        GraphOperation::GetEnabled => GraphCall::GetEnabled {
            executable,
            node,
            out,
        },
        GraphOperation::AddDependencies | GraphOperation::RemoveDependencies => {
            GraphCall::ChangeEdges {
                graph,
                earlier: list(reader, Dependencies),
                later: list(reader, Dependents),
                adds: matches!(operation, GraphOperation::AddDependencies),
            }
        }
        GraphOperation::List(listing) => GraphCall::List {
            listing,
            of: reader.find(Node).unwrap_or(graph),
            out,
            later_out: reader.get(Dependents),
            edges_out: reader.get(Edges),
            count: reader.get(SizeOut),
        },
        GraphOperation::CreateCondition => GraphCall::CreateCondition {
            out,
            graph,
            default: Some(reader.int(Value)).filter(|_| flags & ASSIGNS_DEFAULT != 0),
        },
        GraphOperation::Instantiate => instantiate(reader),
        GraphOperation::GetFlags => GraphCall::GetFlags { executable, out },
        GraphOperation::Launch => GraphCall::Launch { executable, stream },
        GraphOperation::Upload => GraphCall::Upload { executable },
        GraphOperation::Update => GraphCall::Update {
            executable,
            graph,
            out,
        },
        GraphOperation::GetMemoryAttribute => GraphCall::GetMemoryAttribute {
            device: reader.int(Device),
            id: reader.int(Attribute),
            out,
        },
        GraphOperation::ResetMemoryPeak => GraphCall::ResetMemoryPeak {
            device: reader.int(Device),
            id: reader.int(Attribute),
        },
        GraphOperation::TrimMemory => GraphCall::TrimMemory {
            device: reader.int(Device),
        },
        GraphOperation::CreateObject => GraphCall::UserObject(UserObjectCall::Create {
            out,
            destructor: reader.get(Function),
            data: reader.get(Data),
            count: reader.int(Count),
        }),
        GraphOperation::RetainObject => GraphCall::UserObject(UserObjectCall::Retain {
            object: reader.get(Handle),
            count: reader.int(Count),
            graph: reader.find(Graph),
            is_moved: flags & MOVES_REFERENCES != 0,
        }),
        GraphOperation::ReleaseObject => GraphCall::UserObject(UserObjectCall::Release {
            object: reader.get(Handle),
            count: reader.int(Count),
            graph: reader.find(Graph),
        }),
    }
}

fn instantiate<A: Arguments>(reader: &Reader<A>) -> GraphCall<A::Word> {
    let mut flags = reader.int(Flags);
    let mut result_out = None;
    if let Some(parameters) = reader.find(Struct) {
        // In a `cudaGraphInstantiateParams`, or a `hipGraphInstantiateParams`.
        let (flags_offset, result_offset) = match reader.vendor {
            crate::Vendor::Cuda => (0, 24),
            crate::Vendor::Hip => (8, 16),
        };
        flags = reader.int_field(parameters, flags_offset);
        if parameters.number() != Some(0) {
            result_out = Some(parameters.plus(result_offset));
        }
    }
    GraphCall::Instantiate {
        out: reader.get(Out),
        graph: reader.get(Graph),
        flags,
        result_out,
    }
}
