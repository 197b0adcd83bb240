//! Writes down a kernel's accesses and barriers in order, with their guards and the loops around
//! them.

use std::collections::HashMap;

use scabbard_ir::Value;
use scabbard_plan::proof::{Action, Blueprint, CarriedVariable, PlacedAccess, Repetition};
use scabbard_plan::{Expression, Node, NodeId};

use super::Leaves;
use super::barriers::{Event, Events};
use crate::checks::races::accesses::WatchedAccess;
use crate::plan::{Block, Flow, Region, Translator, UsedNodes};

/// Finding the guards takes time that grows with the square of this.
const MOST_BLOCKS: usize = 600;

pub(super) fn describe(
    kernel: Value,
    accesses: &[WatchedAccess],
    events: &Events,
    leaves: Leaves,
    blueprint: &mut Blueprint,
) {
    let Some(mut flow) = Flow::of(kernel).filter(|flow| flow.blocks.len() <= MOST_BLOCKS) else {
        describe_nothing(accesses, blueprint);
        return;
    };
    flow.focus_on(|block| !events.in_block(block).is_empty());
    let mut writer = Writer {
        translator: Translator::new(kernel.module(), &flow, leaves),
        used: UsedNodes::default(),
        by_block: HashMap::new(),
        loops: HashMap::new(),
    };
    for (number, block) in flow.blocks.iter().enumerate() {
        writer.add_block(number, events.in_block(*block), accesses);
    }
    writer.add_carried_variables();
    blueprint.actions = writer.assemble(None);
    blueprint.nodes = writer.used.nodes;
    for old in writer.used.inputs {
        let input = writer.translator.purpose.inputs[old as usize].clone();
        blueprint.inputs.push(input);
    }
}

/// Any thread may make any access, anywhere in its objects.
fn describe_nothing(accesses: &[WatchedAccess], blueprint: &mut Blueprint) {
    let unknown = NodeId(0);
    blueprint.nodes.push(Node {
        bits: 64,
        expression: Expression::Unknown,
    });
    let anywhere = |number| PlacedAccess {
        number,
        address: unknown,
        size: unknown,
    };
    blueprint.actions.push(Action::Accesses {
        guard: unknown,
        accesses: (0..accesses.len() as u32).map(anywhere).collect(),
    });
}

struct Writer<'a> {
    translator: Translator<'a, Leaves>,
    used: UsedNodes,
    by_block: HashMap<Block, Vec<Action>>,
    /// By their headers, and with no actions yet.
    loops: HashMap<Block, Repetition>,
}

impl Writer<'_> {
    fn take(&mut self, node: Option<NodeId>, bits: u8) -> NodeId {
        let nodes = &mut self.translator.nodes;
        let node = match node {
            Some(node) => node,
            None => nodes.leaf(bits, Expression::Unknown),
        };
        self.used.take(node, nodes)
    }

    fn add_block(&mut self, block: Block, events: &[Event], accesses: &[WatchedAccess]) {
        if events.is_empty() {
            return;
        }
        let region = self.translator.flow.region_of(block);
        self.add_loops_around(region);
        let guard = self.translator.reaches(region, block);
        let guard = self.take(guard, 1);
        let mut actions = Vec::new();
        for event in events {
            match *event {
                Event::Barrier(number) => actions.push(Action::Barrier { guard, number }),
                Event::Access(number) => {
                    let placed = self.place(number, &accesses[number as usize]);
                    match actions.last_mut() {
                        Some(Action::Accesses { accesses, .. }) => accesses.push(placed),
                        _ => actions.push(Action::Accesses {
                            guard,
                            accesses: vec![placed],
                        }),
                    }
                }
            }
        }
        self.by_block.insert(block, actions);
    }

    fn place(&mut self, number: u32, access: &WatchedAccess) -> PlacedAccess {
        let address = self.translator.operand(access.address, access.first);
        let size = self.translator.operand(access.size, access.first);
        PlacedAccess {
            number,
            address: self.take(address, 64),
            size: self.take(size, 64),
        }
    }

    fn add_loops_around(&mut self, region: Region) {
        let Some(header) = region.filter(|header| !self.loops.contains_key(header)) else {
            return;
        };
        let around = self.translator.flow.region_around(header);
        self.add_loops_around(around);
        let guard = self.translator.reaches(around, header);
        let repeats = self.translator.repeats(header);
        let repetition = Repetition {
            dimension: self.translator.dimension_of(header),
            guard: self.take(guard, 1),
            repeats: self.take(repeats, 1),
            carried: Vec::new(),
            actions: Vec::new(),
        };
        self.loops.insert(header, repetition);
    }

    /// Those that are used. Each may bring in more nodes, and so more variables.
    fn add_carried_variables(&mut self) {
        let mut position = 0;
        while let Some(&Node { bits, expression }) = self.used.nodes.get(position) {
            position += 1;
            let Expression::Carried(number) = expression else {
                continue;
            };
            let carried = self.translator.carried[usize::from(number)];
            self.add_loops_around(Some(carried.header));
            let next = self.translator.next_value_of(carried);
            let variable = CarriedVariable {
                number,
                first: self.take(Some(carried.first), bits),
                next: self.take(next, bits),
            };
            let repetition = self.loops.get_mut(&carried.header);
            repetition.expect("it was added").carried.push(variable);
        }
    }

    fn assemble(&mut self, region: Region) -> Vec<Action> {
        let flow = self.translator.flow;
        let mut actions = Vec::new();
        for member in flow.members(region) {
            if flow.region_of(member) == region {
                actions.extend(self.by_block.remove(&member).unwrap_or_default());
            } else if let Some(mut repetition) = self.loops.remove(&member) {
                repetition.actions = self.assemble(Some(member));
                actions.push(Action::Loop(repetition));
            }
        }
        actions
    }
}
