//! The calls that make, change, launch and destroy an executable graph.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use scabbard_api::gpu::NodeType;
use scabbard_recorder::lock;

use super::nodes::Action;
use super::replay::Executable;
use super::schedule::Schedule;
use super::store::Store;
use super::{INVALID_VALUE, Result, capture, give, memory};
use crate::cuda::context::CallContext;
use crate::cuda::streams::StreamKey;
use crate::ffi::write_result;

const UPDATE_FAILURE: i32 = 910;
// Both vendors number an update's results alike, and have that number first in their structs.
const UPDATED: u32 = 0;
const TOPOLOGY_CHANGED: u32 = 2;
const NODE_TYPE_CHANGED: u32 = 3;

type SharedExecutable = Arc<Mutex<Executable>>;

static ALL: Mutex<BTreeMap<u64, SharedExecutable>> = Mutex::new(BTreeMap::new());

fn find(handle: u64) -> Result<SharedExecutable> {
    lock(&ALL).get(&handle).cloned().ok_or(INVALID_VALUE)
}

pub(super) fn flags_of(handle: u64) -> Result<u32> {
    Ok(lock(&*find(handle)?).flags)
}

/// The executable's copy of the node, or with none, the node itself.
pub(super) fn locate(executable: Option<u64>, node: u64) -> Result<u64> {
    let Some(executable) = executable else {
        return Ok(node);
    };
    let graph = lock(&*find(executable)?).graph;
    Store::get().counterpart(node, graph)
}

/// Fails if it or any graph inside it has a cycle.
fn checked_copy(store: &mut Store, graph: u64) -> Result<u64> {
    let handles: Vec<_> = store
        .tree(graph)
        .iter()
        .map(|(handle, _)| *handle)
        .collect();
    for handle in handles {
        Schedule::of(store, handle)?;
    }
    store.copy(graph, 0)
}

pub(super) fn instantiate(out: u64, graph: u64, flags: u32, result_out: Option<u64>) -> Result {
    let mut store = Store::get();
    let copy = checked_copy(&mut store, graph);
    if let Some(result_out) = result_out {
        write_result(result_out, u32::from(copy.is_err()));
    }
    let executable = Executable::new(copy?, flags);
    let handle = store.fresh_handle();
    drop(store);
    lock(&ALL).insert(handle, Arc::new(Mutex::new(executable)));
    give(out, handle)
}

pub(super) fn launch(context: CallContext, handle: u64, key: StreamKey, stream: u64) -> Result {
    let executable = find(handle)?;
    let mut executable = lock(&executable);
    if !capture::is_capturing(key) {
        return executable.launch(context, stream);
    }
    let child = Store::get().copy(executable.graph, capture::graph_of(key)?)?;
    capture::add(context, key, Action::Child(child))
}

/// The types of a graph's nodes, sorted, and the number of its edges.
fn outline(store: &Store, graph: u64) -> (Vec<NodeType>, usize) {
    let mut types = Vec::new();
    let mut edges = 0;
    for (_, graph) in store.tree(graph) {
        for (_, node) in graph.live_nodes() {
            types.push(node.action.node_type());
            edges += node.after.len();
        }
    }
    types.sort();
    (types, edges)
}

/// A vendor pairs the nodes off, and may refuse more than this does.
pub(super) fn update(context: CallContext, handle: u64, graph: u64, out: u64) -> Result {
    let executable = find(handle)?;
    let mut executable = lock(&executable);
    let mut store = Store::get();
    store.graph(graph)?;
    let (old_types, old_edges) = outline(&store, executable.graph);
    let (types, edges) = outline(&store, graph);
    let result = if types.len() != old_types.len() || edges != old_edges {
        TOPOLOGY_CHANGED
    } else if types != old_types {
        NODE_TYPE_CHANGED
    } else {
        UPDATED
    };
    write_result(out, result);
    if result != UPDATED {
        return Err(UPDATE_FAILURE);
    }

    let copy = checked_copy(&mut store, graph)?;
    // The program goes on naming its nodes by those of the graph that it was made from.
    let old_tree = store.tree(executable.graph);
    let origins: Vec<_> = old_tree.iter().map(|(_, old)| old.origin).collect();
    let handles: Vec<_> = store.tree(copy).iter().map(|(handle, _)| *handle).collect();
    for (handle, origin) in handles.into_iter().zip(origins) {
        store.graph(handle)?.origin = origin;
    }
    let replaced = store.remove(executable.graph);
    drop(store);
    executable.graph = copy;
    executable.drop_in_time(context, replaced)
}

/// Of a graph or an executable.
pub(super) fn destroy_either(context: CallContext, handle: u64) -> Result {
    let executable = lock(&ALL).remove(&handle);
    if let Some(executable) = executable {
        let mut executable = lock(&executable);
        let graphs = Store::get().remove(executable.graph);
        executable.drop_in_time(context, graphs)?;
        executable.release(context);
    } else {
        let mut store = Store::get();
        // A child or a body is its node's.
        if store.graph(handle)?.parent != 0 {
            return Err(INVALID_VALUE);
        }
        let graphs = store.remove(handle);
        drop(store);
        drop(graphs);
    }
    memory::release_unused(context);
    Ok(())
}
