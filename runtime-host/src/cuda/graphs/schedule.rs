//! Turns a graph into *steps*, in an order in which they can be issued, and puts those in *chains*.
//! A chain is a path along edges, and so can be a stream.

use std::collections::BTreeSet;

use scabbard_recorder::Position;

use super::nodes::{Action, Edge, GraphNode};
use super::store::Store;
use super::{INVALID_VALUE, Result};

pub(super) struct Step {
    pub(super) action: Action,
    pub(super) position: Position,
    pub(super) device: u32,
    pub(super) chain: usize,
    /// It has no dependency.
    pub(super) is_a_root: bool,
    /// The steps of other chains that it depends on.
    pub(super) waits_for: Vec<usize>,
    /// Another chain waits for it.
    pub(super) is_awaited: bool,
}

#[derive(Default)]
pub(super) struct Schedule {
    pub(super) steps: Vec<Step>,
    /// Each chain's last step.
    pub(super) tails: Vec<usize>,
}

/// Of the nodes that are ready, the lowest goes first. A use that is not ordered with an allocation
/// or a free then falls within the memory's life, and is found as the race that it is. A
/// conditional node holds up all that is issued after it.
fn urgency(node: &GraphNode) -> u8 {
    match node.action {
        Action::Allocate { .. } => 0,
        Action::Conditional { .. } => 2,
        Action::Free { .. } => 3,
        _ => 1,
    }
}

impl Schedule {
    /// Child graphs are spliced in. It fails on a cycle.
    pub(super) fn of(store: &mut Store, graph: u64) -> Result<Self> {
        let mut schedule = Self::default();
        schedule.add_graph(store, graph, &[])?;
        Ok(schedule)
    }

    /// Its roots depend on the steps `after`. Returns its own steps.
    fn add_graph(&mut self, store: &mut Store, graph: u64, after: &[Edge]) -> Result<Vec<usize>> {
        let graph = store.graph(graph)?.clone();
        let mut waiting_for = vec![0; graph.nodes.len()];
        let mut successors = vec![Vec::new(); graph.nodes.len()];
        let mut ready = BTreeSet::new();
        for (number, node) in graph.live_nodes() {
            waiting_for[number] = node.after.len();
            for edge in &node.after {
                successors[edge.node].push((number, urgency(node)));
            }
            if node.after.is_empty() {
                ready.insert((urgency(node), number));
            }
        }

        let mut step_of = vec![0; graph.nodes.len()];
        let mut steps = Vec::new();
        while let Some((_, number)) = ready.pop_first() {
            let node = graph.nodes[number]
                .as_ref()
                .expect("only live nodes are ready");
            let mut earlier = Vec::new();
            for edge in &node.after {
                earlier.push(Edge {
                    node: step_of[edge.node],
                    ..*edge
                });
            }
            if earlier.is_empty() {
                earlier = after.to_vec();
            }
            if let Action::Child(child) = node.action {
                let inner = self.add_graph(store, child, &earlier)?;
                earlier.extend(inner.into_iter().map(Edge::plain));
            }
            step_of[number] = self.steps.len();
            steps.push(self.steps.len());
            self.add_step(node, &earlier);
            for &(later, urgency) in &successors[number] {
                waiting_for[later] -= 1;
                if waiting_for[later] == 0 {
                    ready.insert((urgency, later));
                }
            }
        }
        if steps.len() < graph.live_nodes().count() {
            return Err(INVALID_VALUE);
        }
        Ok(steps)
    }

    fn add_step(&mut self, node: &GraphNode, earlier: &[Edge]) {
        let number = self.steps.len();
        let continued = earlier.iter().copied().find(|edge| {
            let step = &self.steps[edge.node];
            self.tails[step.chain] == edge.node && step.device == node.device
        });
        let chain = match continued {
            Some(edge) => self.steps[edge.node].chain,
            None => {
                self.tails.push(number);
                self.tails.len() - 1
            }
        };
        self.tails[chain] = number;

        let mut waits_for = Vec::new();
        for edge in earlier {
            if self.steps[edge.node].chain != chain {
                self.steps[edge.node].is_awaited = true;
                waits_for.push(edge.node);
            }
        }
        let mut action = match node.action {
            Action::Child(_) => Action::Nothing,
            _ if !node.is_enabled => Action::Nothing,
            _ => node.action.clone(),
        };
        if let Action::Kernel { launch, .. } = &mut action {
            let was_captured_so = launch.may_start_early;
            launch.may_start_early = continued.is_some_and(|edge| {
                matches!(self.steps[edge.node].action, Action::Kernel { .. })
                    && (was_captured_so || edge.lets_a_kernel_start_early())
            });
        }
        self.steps.push(Step {
            action,
            position: node.position,
            device: node.device,
            chain,
            is_a_root: earlier.is_empty(),
            waits_for,
            is_awaited: false,
        });
    }
}
