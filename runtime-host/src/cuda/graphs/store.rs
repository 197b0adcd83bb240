//! All graphs, by their handles. A node's child or body is one of them, and so is an executable's
//! copy of its graph.

use std::sync::{LazyLock, Mutex, MutexGuard};

use rustc_hash::FxHashMap;
use scabbard_api::gpu::NodeList;
use scabbard_recorder::lock;

use super::nodes::{Action, Edge, Graph, GraphNode};
use super::{INVALID_VALUE, Result};
use crate::ffi::read_word;

/// A node's handle is its graph's, plus its number counted from one.
const NODE_BITS: u32 = 32;

#[derive(Default)]
pub(super) struct Store {
    graphs: FxHashMap<u64, Graph>,
    handles_made: u64,
}

impl Store {
    pub(super) fn get() -> MutexGuard<'static, Self> {
        static STORE: LazyLock<Mutex<Store>> = LazyLock::new(Mutex::default);
        lock(&STORE)
    }

    /// No two things ever have the same.
    pub(super) fn fresh_handle(&mut self) -> u64 {
        self.handles_made += 1;
        self.handles_made << NODE_BITS
    }

    pub(super) fn add(&mut self, graph: Graph) -> u64 {
        let handle = self.fresh_handle();
        self.graphs.insert(handle, graph);
        handle
    }

    pub(super) fn graph(&mut self, handle: u64) -> Result<&mut Graph> {
        self.graphs.get_mut(&handle).ok_or(INVALID_VALUE)
    }

    pub(super) fn node(&mut self, handle: u64) -> Result<&mut GraphNode> {
        let nodes = &mut self.graph(graph_of(handle))?.nodes;
        let place = nodes.get_mut(number_of(handle)).ok_or(INVALID_VALUE)?;
        place.as_mut().ok_or(INVALID_VALUE)
    }

    /// The graph, and all those inside it.
    pub(super) fn tree(&self, handle: u64) -> Vec<(u64, &Graph)> {
        let mut tree = Vec::new();
        let mut to_visit = vec![handle];
        while let Some(handle) = to_visit.pop() {
            if let Some(graph) = self.graphs.get(&handle) {
                tree.push((handle, graph));
                for (_, node) in graph.live_nodes() {
                    to_visit.extend(node.action.inner_graphs());
                }
            }
        }
        tree
    }

    /// With all the graphs inside it. `parent` may be zero.
    pub(super) fn copy(&mut self, origin: u64, parent: u64) -> Result<u64> {
        let mut graph = self.graph(origin)?.clone();
        let handle = self.fresh_handle();
        graph.origin = origin;
        graph.parent = parent;
        for node in graph.nodes.iter_mut().flatten() {
            let mut copies = Vec::new();
            for inner in node.action.inner_graphs() {
                copies.push(self.copy(*inner, handle)?);
            }
            match &mut node.action {
                Action::Child(child) => *child = copies[0],
                Action::Conditional { bodies, .. } => *bodies = copies.into(),
                _ => {}
            }
        }
        self.graphs.insert(handle, graph);
        Ok(handle)
    }

    /// With all the graphs inside it. They are returned, since dropping them may call the program.
    #[must_use]
    pub(super) fn remove(&mut self, handle: u64) -> Vec<Graph> {
        let handles: Vec<_> = self
            .tree(handle)
            .iter()
            .map(|(handle, _)| *handle)
            .collect();
        let mut removed = Vec::new();
        for handle in handles {
            removed.extend(self.graphs.remove(&handle));
        }
        removed
    }

    /// The node's own copy, in the copy of a graph that holds it at any depth.
    pub(super) fn counterpart(&mut self, node: u64, copy: u64) -> Result<u64> {
        let tree = self.tree(copy);
        let found = tree.iter().find(|(_, it)| it.origin == graph_of(node));
        let (graph, _) = *found.ok_or(INVALID_VALUE)?;
        let counterpart = graph + (node - graph_of(node));
        self.node(counterpart)?;
        Ok(counterpart)
    }

    /// The edges from some of a graph's nodes.
    pub(super) fn edges_from(&mut self, graph: u64, list: NodeList) -> Result<Vec<Edge>> {
        if list.address == 0 && list.count > 0 {
            return Err(INVALID_VALUE);
        }
        self.graph(graph)?;
        let mut edges = Vec::new();
        for index in 0..list.count {
            let handle = read_word(list.address + 8 * index, 8);
            if graph_of(handle) != graph {
                return Err(INVALID_VALUE);
            }
            self.node(handle)?;
            let mut edge = Edge::plain(number_of(handle));
            if list.edges != 0 {
                edge.data = read_word(list.edges + 8 * index, 8);
            }
            edges.push(edge);
        }
        Ok(edges)
    }

    /// Returns its number.
    pub(super) fn push(&mut self, graph: u64, node: GraphNode) -> Result<usize> {
        let nodes = &mut self.graph(graph)?.nodes;
        nodes.push(Some(node));
        Ok(nodes.len() - 1)
    }
}

pub(super) fn node_handle(graph: u64, number: usize) -> u64 {
    graph + number as u64 + 1
}

pub(super) fn graph_of(node: u64) -> u64 {
    node >> NODE_BITS << NODE_BITS
}

/// For a graph's own handle, it is the number of no node.
pub(super) fn number_of(node: u64) -> usize {
    ((node - graph_of(node)) as usize).wrapping_sub(1)
}
