//! Stream capture: calls on a capturing stream become nodes, and events become edges.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::gpu::{
    Allocate, AllocationSize, Callback, CaptureAnswers, GpuCall, Launch, LaunchKind, NewNode,
    NodeList,
};
use scabbard_recorder::lock;

use super::nodes::{Action, Edge, Graph, GraphNode};
use super::store::{self, Store};
use super::{INVALID_VALUE, Result, actions, give};
use crate::cuda::context::CallContext;
use crate::cuda::streams::StreamKey;
use crate::ffi::write_result;
use crate::process;

const ILLEGAL_STATE: i32 = 401;
const UNSUPPORTED_IN_CAPTURE: i32 = 900;
const MERGED: i32 = 902;
const UNMATCHED: i32 = 903;
const UNJOINED: i32 = 904;

/// A place in a graph that is being captured: the nodes that whatever comes next depends on.
#[derive(Clone)]
struct Frontier {
    /// No two captures have the same.
    id: u64,
    origin: StreamKey,
    graph: u64,
    edges: Vec<Edge>,
}

impl Frontier {
    fn join(&mut self, edges: Vec<Edge>) {
        for edge in edges {
            if !self.edges.iter().any(|other| other.node == edge.node) {
                self.edges.push(edge);
            }
        }
    }
}

#[derive(Default)]
struct Captures {
    streams: FxHashMap<StreamKey, Frontier>,
    events: FxHashMap<u64, Frontier>,
    /// The handles of each stream's frontier, as last given to the program.
    described: FxHashMap<StreamKey, Vec<u64>>,
    /// The captures whose graphs the program has not made itself.
    with_new_graphs: Vec<u64>,
}

static CAPTURES: LazyLock<Mutex<Captures>> = LazyLock::new(Mutex::default);
static IS_UNDER_WAY: AtomicBool = AtomicBool::new(false);

pub(super) fn is_under_way() -> bool {
    IS_UNDER_WAY.load(Relaxed)
}

pub(in crate::cuda) fn is_capturing(stream: StreamKey) -> bool {
    is_under_way() && lock(&CAPTURES).streams.contains_key(&stream)
}

pub(super) fn graph_of(stream: StreamKey) -> Result<u64> {
    let captures = lock(&CAPTURES);
    Ok(captures.streams.get(&stream).ok_or(ILLEGAL_STATE)?.graph)
}

pub(super) fn describe(stream: StreamKey, answers: CaptureAnswers) -> Result {
    let mut captures = lock(&CAPTURES);
    let frontier = captures.streams.get(&stream).cloned();
    give(answers.status, u32::from(frontier.is_some()))?;
    let Some(Frontier {
        id, graph, edges, ..
    }) = frontier
    else {
        return Ok(());
    };
    write_result(answers.id, id);
    write_result(answers.graph, graph);
    write_result(answers.dependency_count, edges.len());
    if answers.dependencies != 0 {
        // The arrays are ours to keep. The edges' data follows the handles.
        let mut words = Vec::new();
        words.extend(
            edges
                .iter()
                .map(|edge| store::node_handle(graph, edge.node)),
        );
        words.extend(edges.iter().map(|edge| edge.data));
        write_result(answers.dependencies, words.as_ptr());
        write_result(answers.edges, words[edges.len()..].as_ptr());
        captures.described.insert(stream, words);
    }
    Ok(())
}

pub(super) fn begin(stream: StreamKey, given: Option<u64>, dependencies: NodeList) -> Result {
    if matches!(stream, StreamKey::Legacy(_)) {
        return Err(UNSUPPORTED_IN_CAPTURE);
    }
    let mut captures = lock(&CAPTURES);
    if captures.streams.contains_key(&stream) {
        return Err(ILLEGAL_STATE);
    }
    let mut store = Store::get();
    let id = store.fresh_handle();
    let graph = match given {
        Some(graph) => graph,
        None => {
            captures.with_new_graphs.push(id);
            store.add(Graph::default())
        }
    };
    let frontier = Frontier {
        id,
        origin: stream,
        graph,
        edges: store.edges_from(graph, dependencies)?,
    };
    captures.streams.insert(stream, frontier);
    IS_UNDER_WAY.store(true, Relaxed);
    Ok(())
}

pub(super) fn update(stream: StreamKey, dependencies: NodeList, replaces: bool) -> Result {
    let mut captures = lock(&CAPTURES);
    let frontier = captures.streams.get_mut(&stream).ok_or(ILLEGAL_STATE)?;
    let edges = Store::get().edges_from(frontier.graph, dependencies)?;
    if replaces {
        frontier.edges.clear();
    }
    frontier.join(edges);
    Ok(())
}

pub(super) fn end(stream: StreamKey, out: u64) -> Result {
    let mut captures = lock(&CAPTURES);
    let ended = captures
        .streams
        .get(&stream)
        .cloned()
        .ok_or(ILLEGAL_STATE)?;
    if ended.origin != stream {
        return Err(UNMATCHED);
    }
    let members = captures.streams.extract_if(|_, other| other.id == ended.id);
    let members: Vec<_> = members.collect();
    captures.events.retain(|_, other| other.id != ended.id);
    IS_UNDER_WAY.store(!captures.streams.is_empty(), Relaxed);
    let is_graph_new = captures.with_new_graphs.contains(&ended.id);
    captures.with_new_graphs.retain(|id| *id != ended.id);

    let is_joined = leading_to(Store::get().graph(ended.graph)?, ended.edges);
    for (_, member) in members {
        if member.edges.iter().any(|edge| !is_joined[edge.node]) {
            write_result(out, 0u64);
            return Err(UNJOINED);
        }
    }
    if !write_result(out, ended.graph) && is_graph_new {
        return Err(INVALID_VALUE);
    }
    Ok(())
}

/// For each node, whether it is or comes before one of `to_visit`.
fn leading_to(graph: &Graph, mut to_visit: Vec<Edge>) -> Vec<bool> {
    let mut is_reached = vec![false; graph.nodes.len()];
    while let Some(edge) = to_visit.pop() {
        if !is_reached[edge.node] {
            is_reached[edge.node] = true;
            if let Some(node) = &graph.nodes[edge.node] {
                to_visit.extend(&node.after);
            }
        }
    }
    is_reached
}

pub(super) fn add(context: CallContext, stream: StreamKey, action: Action) -> Result {
    let mut captures = lock(&CAPTURES);
    let frontier = captures.streams.get_mut(&stream).ok_or(ILLEGAL_STATE)?;
    let node = GraphNode::new(context, action, std::mem::take(&mut frontier.edges));
    frontier.edges = vec![Edge::plain(Store::get().push(frontier.graph, node)?)];
    Ok(())
}

/// `None` if the call has nothing to do with a capture.
pub(super) fn intercept(context: CallContext, stream: StreamKey, call: &GpuCall) -> Option<Result> {
    let mut captures = lock(&CAPTURES);
    let frontier = captures.streams.get(&stream).cloned();
    match *call {
        GpuCall::RecordEvent {
            event, is_external, ..
        } if !is_external || frontier.is_none() => {
            captures.events.remove(&event);
            captures.events.insert(event, frontier?);
            Some(Ok(()))
        }
        // This brings the stream into the event's capture, if it is not there yet.
        GpuCall::StreamWaitsForEvent { event, .. } if captures.events.contains_key(&event) => {
            let recorded = captures.events[&event].clone();
            let joined = captures.streams.entry(stream).or_insert(recorded.clone());
            if joined.id != recorded.id {
                return Some(Err(MERGED));
            }
            joined.join(recorded.edges);
            Some(Ok(()))
        }
        _ => {
            drop(captures);
            Some(add_nodes(context, stream, frontier?.graph, call))
        }
    }
}

fn add_nodes(context: CallContext, stream: StreamKey, graph: u64, call: &GpuCall) -> Result {
    let action = actions::of_node(context, graph, &node_for(context, call)?)?;
    let (start_event, stop_event) = match call {
        GpuCall::Launch(launch) => (launch.start_event, launch.stop_event),
        _ => (None, None),
    };
    if let Some(event) = start_event {
        add(context, stream, Action::RecordEvent(event))?;
    }
    add(context, stream, action)?;
    if let Some(event) = stop_event {
        add(context, stream, Action::RecordEvent(event))?;
    }
    Ok(())
}

fn node_for(context: CallContext, call: &GpuCall) -> Result<NewNode> {
    Ok(match *call {
        GpuCall::Launch(Launch {
            kind: LaunchKind::Prebuilt,
            ..
        })
        | GpuCall::Library(_) => process::give_up(
            context.call.position,
            "a prebuilt library's work cannot be captured in a graph",
        ),
        GpuCall::Launch(launch) => NewNode::Kernel(launch),
        GpuCall::Callback(Callback {
            function,
            data,
            takes_status: false,
            ..
        }) => NewNode::Host { function, data },
        GpuCall::RecordEvent { event, .. } => NewNode::RecordEvent { event },
        GpuCall::StreamWaitsForEvent { event, .. } => NewNode::WaitForEvent { event },
        GpuCall::Transfer(transfer) if transfer.issue.is_asynchronous => {
            NewNode::Transfer(transfer)
        }
        GpuCall::Allocate(Allocate {
            out,
            size: AllocationSize::Bytes(0),
            ..
        }) => {
            give(out, 0u64)?;
            NewNode::Empty
        }
        GpuCall::Allocate(Allocate {
            out,
            size: AllocationSize::Bytes(size),
            ..
        }) => NewNode::Allocate {
            out,
            size,
            device: context.device.number,
            peers: 0,
        },
        GpuCall::FreeOnStream { pointer: 0, .. } => NewNode::Empty,
        GpuCall::FreeOnStream { pointer, .. } => NewNode::Free { pointer },
        GpuCall::Value { operation, .. } => NewNode::Values(vec![operation]),
        GpuCall::ValueBatch { ref operations, .. } => {
            NewNode::Values(operations.clone().ok_or(INVALID_VALUE)?)
        }
        _ => return Err(UNSUPPORTED_IN_CAPTURE),
    })
}
