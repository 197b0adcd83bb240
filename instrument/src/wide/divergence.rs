//! Works out where a gang's lanes may part, and where they are together again.
//!
//! Blocks are written in the order of a tree. A block's parent is the last block that every way to
//! it goes through. If that lies in a loop which the block does not, it is the loop's header.

use std::collections::{BTreeMap, HashSet};

use crate::plan::{Block, Flow};

pub(super) struct Divergence {
    parents: Vec<Block>,
    /// The blocks that end in a branch on which lanes may differ.
    branches: HashSet<Block>,
    /// Lanes may come to these by different ways, or in different rounds of a loop.
    meetings: HashSet<Block>,
    /// These may get only some of their parents' lanes.
    narrowed: HashSet<Block>,
    /// The headers of the loops that lanes may leave in different rounds.
    uneven_loops: HashSet<Block>,
}

/// What follows from one branch.
#[derive(Default)]
struct Parting {
    /// The blocks that some of its lanes may run without the others.
    apart: HashSet<Block>,
    meetings: HashSet<Block>,
    uneven_loops: HashSet<Block>,
}

impl Divergence {
    pub(super) fn new(flow: &Flow) -> Self {
        let mut parents = dominators(flow);
        for (block, parent) in parents.iter_mut().enumerate() {
            // A failure must end the kernel at once, and not when its loop is over.
            while !flow.is_doomed(block)
                && let Some(header) = loop_left(*parent, block, flow)
            {
                *parent = header;
            }
        }
        Self {
            parents,
            branches: HashSet::new(),
            meetings: HashSet::new(),
            narrowed: HashSet::new(),
            uneven_loops: HashSet::new(),
        }
    }

    /// In the order in which they are to be written.
    pub(super) fn children(&self, parent: Block, flow: &Flow) -> Vec<Block> {
        let mut children: Vec<_> = (1..self.parents.len())
            .filter(|it| self.parents[*it] == parent)
            .collect();
        children.sort_by_key(|it| !flow.is_doomed(*it));
        children
    }

    /// Whether each way to a failure can be taken straight after its branch.
    pub(super) fn fails_at_once(&self, flow: &Flow) -> bool {
        let is_direct = |from: Block| {
            let is_fine = |to: &Block| !flow.is_doomed(*to) || self.parents[*to] == from;
            flow.is_doomed(from) || flow.successors[from].iter().all(is_fine)
        };
        !flow.is_doomed(0) && (0..flow.blocks.len()).all(is_direct)
    }

    /// Returns whether it is new.
    pub(super) fn add_branch(&mut self, block: Block, flow: &Flow) -> bool {
        if !self.branches.insert(block) {
            return false;
        }
        let ends_the_kernel = |to: Block| flow.is_doomed(to) && !flow.is_doomed(block);
        let parting = Parting::at(block, flow, ends_the_kernel);
        for &apart in &parting.apart {
            if !parting.apart.contains(&self.parents[apart]) {
                self.narrowed.insert(apart);
            }
        }
        self.meetings.extend(parting.meetings);
        self.uneven_loops.extend(parting.uneven_loops);
        true
    }

    pub(super) fn is_a_meeting(&self, block: Block) -> bool {
        self.meetings.contains(&block)
    }

    /// Whether lanes may leave the loop in different rounds.
    pub(super) fn is_uneven(&self, header: Block) -> bool {
        self.uneven_loops.contains(&header)
    }

    /// Otherwise it gets all of its parent's lanes, or none.
    pub(super) fn has_its_own_mask(&self, block: Block) -> bool {
        self.narrowed.contains(&block) || self.is_uneven(block)
    }

    /// Whether some lanes may be elsewhere while the block runs, with more to do than to end.
    pub(super) fn may_leave_work_elsewhere(&self, block: Block, flow: &Flow) -> bool {
        self.branches.iter().any(|branch| {
            let parting = Parting::at(*branch, flow, |to| flow.is_quiet(to));
            let mut loops = parting.uneven_loops.iter();
            parting.apart.contains(&block) || loops.any(|header| flow.is_inside(block, *header))
        })
    }
}

/// The header of a loop that `from` is in and `to` is not, unless `from` is that of the outermost.
fn loop_left(from: Block, to: Block, flow: &Flow) -> Option<Block> {
    flow.region_around(from)
        .filter(|header| !flow.is_inside(to, *header))
}

/// For each block, the last one that every way to it goes through.
fn dominators(flow: &Flow) -> Vec<Block> {
    let mut found: Vec<Option<Block>> = vec![None; flow.blocks.len()];
    for (from, successors) in flow.successors.iter().enumerate() {
        for &to in successors.iter().filter(|to| **to > from) {
            let mut one = from;
            let mut other = found[to].unwrap_or(from);
            while one != other {
                let later = if one > other { &mut one } else { &mut other };
                *later = found[*later].expect("a way leads to each block");
            }
            found[to] = Some(one);
        }
    }
    found.into_iter().map(|it| it.unwrap_or(0)).collect()
}

impl Parting {
    /// Follows the branch's ways until only one is left. Lanes that go to an ignored block are
    /// forgotten.
    fn at(branch: Block, flow: &Flow, is_ignored: impl Fn(Block) -> bool) -> Self {
        let mut parting = Self::default();
        let mut region = flow.region_of(branch);
        // Where lanes wait, each with a name for the way by which they have come.
        let mut waiting = BTreeMap::new();
        for &to in flow.successors[branch]
            .iter()
            .filter(|it| !is_ignored(**it))
        {
            waiting.insert(to, to);
        }
        let mut have_some_ended = false;
        while waiting.len() + usize::from(have_some_ended) > 1 {
            let is_in_this_round = |it: &Block| {
                region.is_none_or(|header| *it != header && flow.is_inside(*it, header))
            };
            let Some(block) = waiting.keys().copied().find(is_in_this_round) else {
                let header = region.expect("outside loops, every block is in the round");
                parting.uneven_loops.insert(header);
                waiting.clear();
                for &(_, exit) in flow.exits(header).iter().filter(|(_, to)| !is_ignored(*to)) {
                    waiting.insert(exit, exit);
                    parting.meetings.insert(exit);
                }
                region = flow.region_around(header);
                continue;
            };
            let way = waiting.remove(&block).expect("it was found there");
            parting.apart.insert(block);
            have_some_ended |= flow.successors[block].is_empty();
            for &to in &flow.successors[block] {
                let repeats_an_inner_loop = to <= block && Some(to) != region;
                if !repeats_an_inner_loop
                    && !is_ignored(to)
                    && *waiting.entry(to).or_insert(way) != way
                {
                    parting.meetings.insert(to);
                    waiting.insert(to, to);
                }
            }
        }
        parting
    }
}
