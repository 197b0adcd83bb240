//! Where a kernel's accesses are among its barriers.

use std::collections::{BTreeSet, HashMap, HashSet};

use scabbard_abi::watch::BlockBarrier;
use scabbard_ir::{BasicBlock, Value, constant_struct};
use scabbard_plan::proof::BarrierNumber;
use scabbard_retarget::ThreadQueries;

use crate::checks::races::accesses::WatchedAccess;
use crate::checks::races::{PLACE_OPERAND, is_a_block_barrier};

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// One whose instructions are on both sides of a barrier is there on both.
    Access(u32),
    Barrier(BarrierNumber),
}

/// `None` is the kernel's start.
type Latest = BTreeSet<Option<BarrierNumber>>;

pub(super) struct Events {
    by_block: HashMap<BasicBlock, Vec<Event>>,
    /// For each access, the barriers that may be the latest before it.
    pub(super) follows: Vec<Latest>,
}

impl Events {
    pub(super) fn of(kernel: Value, accesses: &[WatchedAccess], queries: ThreadQueries) -> Self {
        let barriers = number_barriers(kernel, queries);
        let mut starting_at: HashMap<Value, Vec<u32>> = HashMap::new();
        for (number, access) in (0..).zip(accesses) {
            starting_at.entry(access.first).or_default().push(number);
        }
        let mut by_block = HashMap::new();
        for block in kernel.blocks() {
            let mut events = Vec::new();
            let mut unfinished = Vec::new();
            for instruction in block.instructions() {
                if let Some(barrier) = barriers.get(&instruction) {
                    events.push(Event::Barrier(*barrier));
                    events.extend(unfinished.iter().copied().map(Event::Access));
                }
                for &number in starting_at.get(&instruction).into_iter().flatten() {
                    events.push(Event::Access(number));
                    unfinished.push(number);
                }
                unfinished.retain(|number| accesses[*number as usize].last != instruction);
            }
            by_block.insert(block, events);
        }
        let mut events = Self {
            by_block,
            follows: vec![Latest::new(); accesses.len()],
        };
        events.follow_paths(kernel.blocks()[0]);
        events
    }

    pub(super) fn in_block(&self, block: BasicBlock) -> &[Event] {
        &self.by_block[&block]
    }

    fn follow_paths(&mut self, entry: BasicBlock) {
        let mut on_entry = HashMap::from([(entry, Latest::from([None]))]);
        let mut open = vec![entry];
        while let Some(block) = open.pop() {
            let mut latest = on_entry[&block].clone();
            for event in &self.by_block[&block] {
                match *event {
                    Event::Access(number) => self.follows[number as usize].extend(&latest),
                    Event::Barrier(number) => latest = Latest::from([Some(number)]),
                }
            }
            for successor in block.successors() {
                let known = on_entry.entry(successor).or_default();
                if !latest.is_subset(known) {
                    known.extend(&latest);
                    open.push(successor);
                }
            }
        }
    }
}

/// Threads may wait for each other only at barriers of one number. The scheduler goes by their
/// places, and one with no place may meet any other.
fn number_barriers(kernel: Value, queries: ThreadQueries) -> HashMap<Value, BarrierNumber> {
    let mut barriers = kernel.instructions();
    barriers.retain(|it| is_a_block_barrier(*it, queries));
    let is_placed = |barrier: &Value| barrier.operand(PLACE_OPERAND).is_variable();
    if !barriers.iter().all(is_placed) {
        return barriers.into_iter().map(|barrier| (barrier, 0)).collect();
    }
    let mut by_place = HashMap::new();
    let mut numbers = HashMap::new();
    for barrier in barriers {
        let fresh = by_place.len() as BarrierNumber;
        let place = barrier.operand(PLACE_OPERAND);
        numbers.insert(barrier, *by_place.entry(place).or_insert(fresh));
    }
    numbers
}

/// Gives a list with a `BlockBarrier` for each number, and its length.
pub(in crate::checks::races) fn list_barriers(
    kernel: Value,
    queries: ThreadQueries,
) -> (Value, u32) {
    /// What these do depends on the order of the threads, though no access shows it.
    const CALLS_THAT_SHOW_ORDER: [&str; 4] = [
        "__scabbard_cpu_print",
        "__scabbard_cpu_malloc",
        "__scabbard_cpu_free",
        "clock_gettime",
    ];
    let module = kernel.module();
    let shows_order = |instruction: &Value| {
        let name = instruction.callee().map(Value::name).unwrap_or_default();
        CALLS_THAT_SHOW_ORDER.iter().any(|it| name.starts_with(it))
            || scabbard_retarget::is_a_grid_hook(*instruction)
    };
    let instructions = kernel.instructions();
    let mut barriers = instructions.clone();
    barriers.retain(|it| is_a_block_barrier(*it, queries));
    let is_placed = |barrier: &Value| barrier.operand(PLACE_OPERAND).is_variable();
    let is_plain = barriers.iter().all(is_placed) && !instructions.iter().any(shows_order);

    // They are numbered as their places first appear.
    let mut places = Vec::new();
    let mut voting = HashSet::new();
    for barrier in barriers.into_iter().filter(is_placed) {
        let place = barrier.operand(PLACE_OPERAND);
        if !places.contains(&place) {
            places.push(place);
        }
        if !barrier.users().is_empty() {
            voting.insert(place);
        }
    }
    let mut entries = Vec::new();
    for place in places {
        let can_be_judged = is_plain && !voting.contains(&place);
        entries.push(constant_struct!(
            module,
            BlockBarrier {
                frame: place,
                can_be_judged: module.u32(can_be_judged.into()),
            }
        ));
    }
    let Some(first) = entries.first() else {
        return (module.null(), 0);
    };
    let list = module.add_constant("scabbard.barriers", first.ty().constant_array(&entries));
    (list, entries.len() as u32)
}
