//! The calls that build or change a graph by hand.

use scabbard_api::gpu::{LaunchKind, NewNode, NodeList, NodeType};

use super::memory::GraphMemory;
use super::nodes::{Action, AttributeValue, Condition, GraphNode};
use super::store::{self, Store};
use super::{INVALID_VALUE, Result, actions};
use crate::cuda::context::CallContext;
use crate::devices::Cpu;
use crate::ffi::read_word;
use crate::process;

const NOT_SUPPORTED: i32 = 801;
/// Both vendors number a kernel's attributes alike.
pub(super) const COOPERATIVE_ATTRIBUTE: u32 = 2;
/// The access policy, scheduling, the priority, memory domains and the carve-out only tune speed.
const HINTS: [u32; 7] = [1, 3, 5, 8, 9, 10, 14];

/// Memory and conditions have one owner, so a graph that has any cannot be cloned.
pub(super) fn clone(graph: u64) -> Result<u64> {
    let mut store = Store::get();
    let is_unique = |(_, node): (usize, &GraphNode)| has_one_owner(node.action.node_type());
    if store.graph(graph)?.live_nodes().any(is_unique) {
        return Err(NOT_SUPPORTED);
    }
    store.copy(graph, 0)
}

fn has_one_owner(kind: NodeType) -> bool {
    matches!(
        kind,
        NodeType::Allocate | NodeType::Free | NodeType::Conditional
    )
}

/// Returns the node's handle.
pub(super) fn add_node(
    context: CallContext,
    graph: u64,
    dependencies: NodeList,
    node: &NewNode,
) -> Result<u64> {
    let after = Store::get().edges_from(graph, dependencies)?;
    let action = actions::of_node(context, graph, node)?;
    let number = Store::get().push(graph, GraphNode::new(context, action, after))?;
    Ok(store::node_handle(graph, number))
}

pub(super) fn set_node(context: CallContext, node: u64, new: &NewNode) -> Result {
    let old_type = Store::get().node(node)?.action.node_type();
    let makes_something = matches!(new, NewNode::Allocate { .. } | NewNode::Conditional { .. });
    if has_one_owner(old_type) || makes_something {
        return Err(INVALID_VALUE);
    }
    let mut action = actions::of_node(context, store::graph_of(node), new)?;
    if action.node_type() != old_type {
        discard(action);
        return Err(INVALID_VALUE);
    }
    let mut store = Store::get();
    let old = &mut store.node(node)?.action;
    // A kernel's attributes are no part of its parameters.
    if let Action::Kernel { launch, .. } = &mut action
        && let Action::Kernel { launch: before, .. } = old
    {
        *launch = before.with_parameters_of(*launch);
    }
    let replaced = std::mem::replace(old, action);
    drop(store);
    discard(replaced);
    Ok(())
}

fn discard(action: Action) {
    for inner in action.inner_graphs() {
        let removed = Store::get().remove(*inner);
        drop(removed);
    }
}

pub(super) fn remove_node(handle: u64) -> Result {
    let mut store = Store::get();
    store.node(handle)?;
    let number = store::number_of(handle);
    let nodes = &mut store.graph(store::graph_of(handle))?.nodes;
    let removed = nodes[number].take();
    for node in nodes.iter_mut().flatten() {
        node.after.retain(|edge| edge.node != number);
    }
    drop(store);
    if let Some(removed) = removed {
        discard(removed.action);
    }
    Ok(())
}

pub(super) fn set_enabled(node: u64, is_enabled: bool) -> Result {
    let mut store = Store::get();
    let node = store.node(node)?;
    if !matches!(node.action, Action::Kernel { .. } | Action::Transfer(_)) {
        return Err(INVALID_VALUE);
    }
    node.is_enabled = is_enabled;
    Ok(())
}

pub(super) fn set_attribute(context: CallContext, node: u64, id: u32, address: u64) -> Result {
    if address == 0 {
        return Err(INVALID_VALUE);
    }
    let mut value = AttributeValue::default();
    for (index, word) in (0..).zip(&mut value) {
        *word = read_word(address + 8 * index, 8);
    }
    apply_attribute(context, Store::get().node(node)?, id, value)
}

fn apply_attribute(
    context: CallContext,
    node: &mut GraphNode,
    id: u32,
    value: AttributeValue,
) -> Result {
    let Action::Kernel { launch, .. } = &mut node.action else {
        return Err(INVALID_VALUE);
    };
    match id {
        COOPERATIVE_ATTRIBUTE if value[0] as u32 == 0 => launch.kind = LaunchKind::Plain,
        COOPERATIVE_ATTRIBUTE => launch.kind = LaunchKind::Cooperative,
        _ if HINTS.contains(&id) => {}
        _ => {
            let why = format!("the attribute {id} of a graph's kernel is not supported");
            process::give_up(context.call.position, &why)
        }
    }
    node.attributes.retain(|(other, _)| *other != id);
    node.attributes.push((id, value));
    Ok(())
}

pub(super) fn copy_attributes(context: CallContext, to: u64, from: u64) -> Result {
    let mut store = Store::get();
    for (id, value) in store.node(from)?.attributes.clone() {
        apply_attribute(context, store.node(to)?, id, value)?;
    }
    Ok(())
}

pub(super) fn change_edges(graph: u64, earlier: NodeList, later: NodeList, adds: bool) -> Result {
    let mut store = Store::get();
    let edges = store.edges_from(graph, earlier)?;
    let targets = store.edges_from(graph, later)?;
    for (edge, target) in edges.into_iter().zip(targets) {
        let after = &mut store.node(store::node_handle(graph, target.node))?.after;
        let existing = after.iter().position(|other| other.node == edge.node);
        match (existing, adds) {
            (None, true) if edge.node != target.node => after.push(edge),
            (Some(index), false) => {
                after.remove(index);
            }
            _ => return Err(INVALID_VALUE),
        }
    }
    Ok(())
}

/// Returns its handle.
pub(super) fn create_condition(
    context: CallContext,
    graph: u64,
    default: Option<u32>,
) -> Result<u64> {
    // A GPU's `cudaGraphSetConditional` needs a handle that its driver has made.
    if !Cpu::is_in_use() {
        let why = "a graph's conditional nodes are supported only on the CPU device";
        process::give_up(context.call.position, why);
    }
    Store::get().graph(graph)?;
    let memory = GraphMemory::new(context, 4, context.device.number, 0)?;
    let handle = memory.address();
    let condition = Condition { memory, default };
    Store::get().graph(graph)?.conditions.push(condition);
    Ok(handle)
}
