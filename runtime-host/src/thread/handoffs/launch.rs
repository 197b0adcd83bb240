//! The hand-offs of a kernel that is running on the CPU device.
//!
//! A GPU runs blocks in any order, so a block's flag publishes only what that block has done or
//! acquired, and its wait orders only itself. The launch is therefore cut into *strands*, which are
//! actors of their own in the trace. Each is one block, or in a large grid a run of neighbours, so
//! that clocks do not grow with the grid.
//!
//! The threads of a block count as one actor, as do the blocks of a strand. So a hand-off that lacks
//! a barrier or a flag among those may pass for correct.

pub(crate) mod other_grids;

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_abi::{Handoff, Reach};
use scabbard_recorder::allocations::DeviceId;
use scabbard_recorder::counters::Fresh;
use scabbard_recorder::log;
use scabbard_recorder::work::IssuedWork;
use scabbard_trace::{Actor, SignalId, WorkId};

use self::other_grids::Overlap;
use super::flags::{self, Publisher};
use super::knowledge::{Glimpse, Knowledge, Milestone, News, Source};
use super::sites::LaunchSite;
use super::strand::{Allowance, Strand};
use super::{fences, releases_by_the_host};
use crate::thread::State;

const MOST_STRANDS: u64 = 32;

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
}

pub(super) struct Launch {
    publisher: Arc<Publisher>,
    is_followed_closely: bool,
    block_count: u64,
    blocks_per_strand: u64,
    /// Those that have begun and not ended, by their indices.
    strands: FxHashMap<usize, Strand>,
    blocks: FxHashMap<u64, Block>,
    running: u64,
    overlap: Overlap,
}

/// What a block's fences act on.
#[derive(Default)]
struct Block {
    /// What came before its latest release fence, and before its latest one at system scope.
    fenced: Knowledge,
    fenced_for_the_system: Knowledge,
    glimpse: Glimpse,
    /// It has waited for the kernel before, and has let the one after start.
    has_waited: bool,
    has_triggered: bool,
}

/// Whether the calling thread is running a kernel that hands off.
pub(crate) fn is_in_a_kernel() -> bool {
    IS_RUNNING.get()
}

/// The thread's accesses and hand-offs are those of this block of `count`, until its next turn.
/// Until it has waited for the kernel before, they are the `early` work's, if there is any.
pub(crate) fn turn_to_block(
    state: &mut State,
    device: DeviceId,
    block: u64,
    count: u64,
    early: Option<WorkId>,
) {
    let Some(work) = state.recorder.work() else {
        return;
    };
    if !IS_RUNNING.replace(true) {
        state.end_stretch();
    }
    fences::forget();
    let begin = || Box::new(Launch::new(work, device, count, early));
    let launch = state.handoffs.launch.get_or_insert_with(begin);
    let strand = launch.turn_to(block).id;
    if early.is_some() && !launch.blocks[&block].has_waited {
        state.recorder.turn_to_strand(early);
    } else if early.is_some() || strand != work.id {
        state.recorder.turn_to_strand(Some(strand));
    }
}

pub(crate) fn end_block(state: &mut State) {
    let Some(launch) = &mut state.handoffs.launch else {
        return;
    };
    launch.blocks.remove(&launch.running);
    if let Entry::Occupied(mut entry) = launch.strands.entry(launch.strand_index()) {
        entry.get_mut().blocks_left -= 1;
        if entry.get().blocks_left == 0 {
            let strand = entry.remove();
            end_strand(state, strand);
        }
    }
}

/// Strands are left only if the kernel was stopped.
pub(crate) fn end_launch(state: &mut State) {
    if let Some(launch) = state.handoffs.launch.take() {
        IS_RUNNING.set(false);
        for strand in launch.strands.into_values() {
            end_strand(state, strand);
        }
        if let Some(early) = launch.overlap.early {
            end_stretch_of(state, early);
            end_stretch_of(state, launch.publisher.work.id);
        }
    }
}

fn end_stretch_of(state: &mut State, actor: WorkId) {
    state.recorder.turn_to_strand(Some(actor));
    state.end_stretch();
    state.recorder.turn_to_strand(None);
}

fn end_strand(state: &mut State, strand: Strand) {
    let is_the_kernel = state
        .recorder
        .work()
        .is_some_and(|work| work.id == strand.id);
    if !is_the_kernel {
        end_stretch_of(state, strand.id);
        log::retire(Actor::Work(strand.id));
    }
}

pub(crate) fn hand_off(state: &mut State, handoff: Handoff, address: u64, reach: Reach) {
    // A flag is the other way to wait for the kernel before.
    other_grids::note_wait(state);
    if let Some(mut launch) = state.handoffs.launch.take() {
        if let Some(turn) = launch.turn(state) {
            turn.hand_off(handoff, address, reach);
        }
        state.handoffs.launch = Some(launch);
    }
}

impl Launch {
    fn new(work: IssuedWork, device: DeviceId, block_count: u64, early: Option<WorkId>) -> Self {
        let site = LaunchSite::at(work.position);
        let is_followed_closely = site.begin_launch();
        let most_strands = if is_followed_closely { MOST_STRANDS } else { 1 };
        Self {
            publisher: Arc::new(Publisher { work, device, site }),
            is_followed_closely,
            block_count,
            blocks_per_strand: block_count.div_ceil(most_strands),
            strands: FxHashMap::default(),
            blocks: FxHashMap::default(),
            running: 0,
            overlap: Overlap::new(early),
        }
    }

    fn strand_index(&self) -> usize {
        (self.running / self.blocks_per_strand) as usize
    }

    fn turn_to(&mut self, block: u64) -> &Strand {
        self.running = block;
        self.blocks.entry(block).or_default();
        let index = self.strand_index();
        if !self.strands.contains_key(&index) {
            self.strands.insert(index, self.begin_strand(index));
        }
        &self.strands[&index]
    }

    fn begin_strand(&self, index: usize) -> Strand {
        let work = self.publisher.work;
        let count = self.block_count.div_ceil(self.blocks_per_strand) as usize;
        let id = if count == 1 { work.id } else { work.fork() };
        let first = index as u64 * self.blocks_per_strand;
        let blocks = self.blocks_per_strand.min(self.block_count - first);
        let mut strand = Strand::new(id, work.queue, index, blocks, Allowance::for_one_of(count));
        if !self.is_followed_closely {
            strand.give_up_exact_releases_to_the_device();
        }
        strand
    }

    /// Of the running block's release fences so far.
    pub(super) fn widest_fence(&self) -> Option<Reach> {
        let block = self.blocks.get(&self.running)?;
        if !block.fenced_for_the_system.is_empty() {
            Some(Reach::System)
        } else if !block.fenced.is_empty() {
            Some(Reach::Device)
        } else {
            None
        }
    }

    /// `None` between blocks.
    fn turn<'a>(&'a mut self, state: &'a mut State) -> Option<Turn<'a>> {
        let index = self.strand_index();
        Some(Turn {
            state,
            publisher: &self.publisher,
            strand: self.strands.get_mut(&index)?,
            block: self.blocks.get_mut(&self.running)?,
        })
    }
}

/// The running block, with all that it belongs to.
struct Turn<'a> {
    state: &'a mut State,
    publisher: &'a Arc<Publisher>,
    strand: &'a mut Strand,
    block: &'a mut Block,
}

impl Turn<'_> {
    fn hand_off(mut self, handoff: Handoff, address: u64, reach: Reach) {
        match handoff {
            Handoff::Release => {
                self.strand.release(self.state, reach);
                flags::publish(address, self.publisher, reach, &self.strand.knowledge);
            }
            Handoff::ReleaseFence => {
                self.strand.fence(self.state, reach);
                self.block.fenced.add(&self.strand.knowledge);
                if reach == Reach::System {
                    self.block.fenced_for_the_system.add(&self.strand.knowledge);
                }
            }
            Handoff::RelaxedWrite => {
                if reach == Reach::System {
                    self.set_flag(address, Reach::System);
                }
                self.set_flag(address, Reach::Device);
            }
            Handoff::Acquire | Handoff::VolatileRead => {
                let mut glimpse = Glimpse::default();
                self.read_flag(address, reach, &mut glimpse);
                self.acquire(reach, &mut glimpse);
            }
            Handoff::RelaxedRead => {
                let mut glimpse = std::mem::take(&mut self.block.glimpse);
                self.read_flag(address, reach, &mut glimpse);
                self.block.glimpse = glimpse;
            }
            Handoff::AcquireFence => {
                let mut glimpse = std::mem::take(&mut self.block.glimpse);
                self.acquire(reach, &mut glimpse);
                self.block.glimpse = glimpse;
            }
        }
        fences::note(handoff, reach, self.strand.has_an_open_milestone());
    }

    fn set_flag(&mut self, address: u64, reach: Reach) {
        let fenced = match reach {
            Reach::Device => &self.block.fenced,
            Reach::System => &self.block.fenced_for_the_system,
        };
        if !fenced.is_empty() {
            self.strand.set_flag(self.state, reach, fenced);
            flags::publish(address, self.publisher, reach, fenced);
        }
    }

    fn acquire(&mut self, reach: Reach, glimpse: &mut Glimpse) {
        let has_news = self.strand.acquire(self.state, reach, glimpse);
        if has_news {
            self.publisher.site.note_order_across();
        }
    }

    fn read_flag(&self, address: u64, reach: Reach, glimpse: &mut Glimpse) {
        let own = self.publisher;
        flags::for_each_publication(address, |publication| {
            let by = &publication.by;
            if by.work.id == own.work.id {
                glimpse.of_the_launch.add(&publication.knowledge);
                return;
            }
            let news = if by.device == own.device {
                &mut glimpse.of_the_device
            } else if reach == Reach::System && publication.reach == Reach::System {
                &mut glimpse.of_the_system
            } else {
                return;
            };
            let follows_it_anyway = by.work.queue == own.work.queue;
            if follows_it_anyway || self.is_its_own(address) || publication.is_stale(address) {
                return;
            }
            by.site.note_order_across();
            for milestone in publication.knowledge.milestones() {
                if !self.strand.learnt.has(milestone.source, milestone.number) {
                    news.add(milestone);
                }
            }
        });
        if reach == Reach::System {
            self.read_host_flag(address, &mut glimpse.of_the_system);
        }
    }

    /// Such memory may have been another launch's before, but no two share it.
    fn is_its_own(&self, address: u64) -> bool {
        let private = self.state.recorder.private_memory();
        address == 0 || private.iter().any(|range| range.contains(&address))
    }

    fn read_host_flag(&self, address: u64, news: &mut News) {
        let Some(releases) = releases_by_the_host(address) else {
            return;
        };
        let source = Source::Host(releases.signal);
        if self.strand.learnt.has(source, releases.count) || news.has(source, releases.count) {
            return;
        }
        // The object's own signal may gather more before the block acquires.
        let signal = SignalId::fresh();
        log::order(Actor::Signal(releases.signal), Actor::Signal(signal));
        news.add(&Arc::new(Milestone {
            source,
            number: releases.count,
            lessons: 0,
            signal,
        }));
    }
}
