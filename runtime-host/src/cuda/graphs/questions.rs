//! The calls that ask what a graph holds.

use std::fmt::Write;

use scabbard_api::Vendor;
use scabbard_api::gpu::{
    Contents, FillLayout, KernelLayout, LaunchKind, Listing, Movement, NewNode, NodeType, Strides,
};

use super::editing::COOPERATIVE_ATTRIBUTE;
use super::nodes::{Action, AttributeValue};
use super::store::{self, Store, node_handle};
use super::{INVALID_VALUE, Result, give};
use crate::ffi::{read_text, read_word, write_result};

const LOSSY_QUERY: i32 = 402;
const OPERATING_SYSTEM: i32 = 304;

/// Each item is a node, and for an edge, also the later node and its data.
fn items(listing: Listing, of: u64) -> Result<Vec<[u64; 3]>> {
    let mut store = Store::get();
    let is_of_a_node = matches!(listing, Listing::Dependencies | Listing::Dependents);
    if is_of_a_node {
        store.node(of)?;
    }
    let graph = if is_of_a_node {
        store::graph_of(of)
    } else {
        of
    };
    let mut items = Vec::new();
    for (number, node) in store.graph(graph)?.live_nodes() {
        let later = node_handle(graph, number);
        if listing == Listing::Nodes || (listing == Listing::Roots && node.after.is_empty()) {
            items.push([later, 0, 0]);
        }
        for edge in &node.after {
            let earlier = node_handle(graph, edge.node);
            match listing {
                Listing::Edges => items.push([earlier, later, edge.data]),
                Listing::Dependencies if later == of => items.push([earlier, 0, edge.data]),
                Listing::Dependents if earlier == of => items.push([later, 0, edge.data]),
                _ => {}
            }
        }
    }
    Ok(items)
}

/// `arrays` are for the three words of each item.
pub(super) fn list(listing: Listing, of: u64, arrays: [u64; 3], count: u64) -> Result {
    let items = items(listing, of)?;
    if arrays[0] == 0 {
        return give(count, items.len());
    }
    if arrays[2] == 0 && items.iter().any(|[_, _, data]| *data != 0) {
        return Err(LOSSY_QUERY);
    }
    let room = read_word(count, 8) as usize;
    for index in 0..room {
        let item = items.get(index).copied().unwrap_or_default();
        for (array, word) in arrays.into_iter().zip(item) {
            if array != 0 {
                write_result(array + 8 * index as u64, word);
            }
        }
    }
    give(count, room.min(items.len()))
}

pub(super) fn attribute(node: u64, id: u32) -> Result<AttributeValue> {
    let mut store = Store::get();
    let node = store.node(node)?;
    let Action::Kernel { launch, .. } = node.action else {
        return Err(INVALID_VALUE);
    };
    let found = node.attributes.iter().find(|(other, _)| *other == id);
    let mut value: AttributeValue = found.map(|(_, value)| *value).unwrap_or_default();
    if id == COOPERATIVE_ATTRIBUTE {
        value[0] = (launch.kind == LaunchKind::Cooperative).into();
    }
    Ok(value)
}

pub(super) fn describe_node(vendor: Vendor, node: u64, expected: NodeType, out: u64) -> Result {
    let mut store = Store::get();
    let action = &store.node(node)?.action;
    if action.node_type() != expected || out == 0 {
        return Err(INVALID_VALUE);
    }
    match action {
        Action::Kernel { launch, arguments } => {
            let layout = KernelLayout::of(vendor);
            give(out + layout.kernel, launch.kernel)?;
            give(out + layout.grid, launch.grid)?;
            give(out + layout.block, launch.block)?;
            give(out + layout.shared_bytes, launch.shared_bytes as u32)?;
            give(out + layout.arguments, arguments.address())?;
            give(out + layout.extra, 0u64)
        }
        Action::Transfer(movement) => describe_transfer(vendor, *movement, out),
        Action::Allocate { memory, .. } => {
            // It is pinned to a device. Nothing is kept of its other properties.
            let mut words = [0u32; 30];
            words[0] = 1;
            words[2] = 1;
            give(out, words)?;
            give(out + NewNode::ALLOCATION_DEVICE, memory.device())?;
            give(out + NewNode::ALLOCATION_SIZE, memory.size())?;
            give(out + NewNode::ALLOCATION_ADDRESS, memory.address())
        }
        Action::Free { memory, .. } => give(out, memory.address()),
        Action::Host { function, data } => give(out, [*function, *data]),
        Action::RecordEvent(handle) | Action::WaitForEvent(handle) | Action::Child(handle) => {
            give(out, *handle)
        }
        Action::Nothing | Action::Values(_) | Action::Conditional { .. } => Err(INVALID_VALUE),
    }
}

fn describe_transfer(vendor: Vendor, movement: Movement, out: u64) -> Result {
    const INFERRED_DIRECTION: u32 = 4;
    let shape = movement.shape;
    match movement.contents {
        // A `cudaMemcpy3DParms`. Each side is an array, a position and a pitched pointer.
        Contents::CopyOf(from) => {
            let side = |strides: Strides| {
                let pitch = strides.pitch.max(shape.width);
                let rows = (strides.slice / pitch.max(1)).max(shape.rows);
                [0, 0, 0, 0, strides.address, pitch, shape.width, rows]
            };
            give(out, [side(from), side(movement.to)])?;
            give(out + 128, [shape.width, shape.rows, shape.slices])?;
            give(out + 152, INFERRED_DIRECTION)
        }
        Contents::Pattern {
            value,
            element_bytes,
        } => {
            let layout = FillLayout::of(vendor);
            give(out, movement.to.address)?;
            give(out + layout.pitch, movement.to.pitch)?;
            give(out + layout.value, value)?;
            give(out + layout.element_bytes, element_bytes as u32)?;
            give(out + layout.width, shape.width / element_bytes)?;
            give(out + layout.rows, shape.rows)
        }
    }
}

/// Each node is labelled with its type.
pub(super) fn print(root: u64, path: u64) -> Result {
    let mut store = Store::get();
    store.graph(root)?;
    if path == 0 {
        return Err(INVALID_VALUE);
    }
    let mut text = String::from("digraph dot {\n");
    for (handle, graph) in store.tree(root) {
        let _ = writeln!(text, "subgraph cluster_{handle} {{");
        for (number, node) in graph.live_nodes() {
            let later = node_handle(handle, number);
            let kind = node.action.node_type();
            let _ = writeln!(text, "{later} [label=\"{number}: {kind:?}\"];");
            for edge in &node.after {
                let _ = writeln!(text, "{} -> {later};", node_handle(handle, edge.node));
            }
        }
        text += "}\n";
    }
    text += "}\n";
    drop(store);
    std::fs::write(read_text(path), text).map_err(|_| OPERATING_SYSTEM)
}
