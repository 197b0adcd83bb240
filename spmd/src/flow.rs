//! A function's loops, and where its branches meet again.
//!
//! The interpreter runs a block once for all the ways that lead to it, so it needs an order in
//! which they have all arrived. That is a topological order of the control-flow graph's strongly
//! connected components, each of which is a loop and is ordered in the same way inside.

use std::collections::BTreeSet;

use petgraph::algo::{dominators, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;
use petgraph::visit::{DfsPostOrder, Reversed, Walker};
use rustc_hash::FxHashMap;
use scabbard_summary::{BlockId, Exit, FunctionBody};

/// Stands for the function's return.
pub(crate) const END: BlockId = BlockId::MAX;

pub(crate) enum FlowPart {
    Block(BlockId),
    /// Its first part is its head.
    Loop(BlockId, Vec<FlowPart>),
}

impl FlowPart {
    pub(crate) fn add_blocks_to(&self, blocks: &mut Vec<BlockId>) {
        match self {
            Self::Block(block) => blocks.push(*block),
            Self::Loop(_, parts) => {
                for part in parts {
                    part.add_blocks_to(blocks);
                }
            }
        }
    }
}

/// The blocks to which a loop with these parts may be left.
pub(crate) fn ways_out(function: &FunctionBody, parts: &[FlowPart]) -> BTreeSet<BlockId> {
    let mut inside = Vec::new();
    for part in parts {
        part.add_blocks_to(&mut inside);
    }
    let mut targets = BTreeSet::new();
    for block in &inside {
        targets.extend(function.blocks[*block as usize].exit.targets());
    }
    targets.retain(|target| !inside.contains(target));
    targets
}

pub(crate) struct Flow {
    /// Only a loop's own edges lead backwards.
    pub(crate) parts: Vec<FlowPart>,
    /// The first block on every way from each to the end. A way that stops the program is no way.
    pub(crate) meetings: Vec<BlockId>,
}

impl Flow {
    pub(crate) fn of(function: &FunctionBody) -> Self {
        let mut graph = DiGraphMap::<BlockId, ()>::new();
        graph.add_node(END);
        graph.add_node(0);
        let returns = function
            .blocks
            .iter()
            .any(|block| matches!(block.exit, Exit::Return(_)));
        for (id, block) in (0..).zip(&function.blocks) {
            for target in block.exit.targets() {
                if (target as usize) < function.blocks.len() {
                    graph.add_edge(id, target, ());
                }
            }
            let is_last = match block.exit {
                Exit::Return(_) => true,
                Exit::Stop => !returns,
                Exit::Jump(_) | Exit::Switch { .. } => false,
            };
            if is_last {
                graph.add_edge(id, END, ());
            }
        }
        let after = dominators::simple_fast(Reversed(&graph), END);
        let meetings = (0..function.blocks.len() as BlockId)
            .map(|id| after.immediate_dominator(id).unwrap_or(END))
            .collect();
        let mut order: Vec<_> = DfsPostOrder::new(&graph, 0)
            .iter(&graph)
            .filter(|id| *id != END)
            .collect();
        order.reverse();
        Self {
            parts: nest(&graph, &order, None),
            meetings,
        }
    }
}

/// `blocks` are in reverse post-order. Edges to `head` are left out.
fn nest(
    graph: &DiGraphMap<BlockId, ()>,
    blocks: &[BlockId],
    head: Option<BlockId>,
) -> Vec<FlowPart> {
    let places: FxHashMap<_, _> = blocks.iter().zip(0..).collect();
    let mut inner = DiGraphMap::<BlockId, ()>::new();
    for block in blocks {
        inner.add_node(*block);
        for next in graph.neighbors(*block) {
            if places.contains_key(&next) && Some(next) != head {
                inner.add_edge(*block, next, ());
            }
        }
    }
    let part = |mut members: Vec<BlockId>| {
        members.sort_unstable_by_key(|block| places[block]);
        match members[..] {
            [only] if !inner.contains_edge(only, only) => FlowPart::Block(only),
            _ => FlowPart::Loop(members[0], nest(graph, &members, Some(members[0]))),
        }
    };
    kosaraju_scc(&inner).into_iter().rev().map(part).collect()
}
