//! The footprints that something still to come may be unordered with.
//!
//! Comparing each footprint with all earlier ones would take quadratic time. So they are kept in
//! *lanes*, one for each thread's or stream's reads or writes of each allocation, sorted by tick.
//! A new footprint's clock then says, by a binary search, where the unordered part of each lane
//! begins. In a correct program that part is nearly always empty. Where it is long, or the lanes
//! are many, an index leads to those that touch the same bytes.
//!
//! A footprint is forgotten only once everything that can still run knows it, so nothing is missed.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_footprint::ByteSet;
use scabbard_trace::{AllocationId, QueueId};
use smallvec::{SmallVec, smallvec};

use crate::clock::{Clock, ClockSlot, Tick};
use crate::order::Unrecorded;
use crate::places::{PlaceIndex, Spans};
use crate::repeats;
use crate::touch::TracedTouch;

/// Up to so many lanes, or unordered touches in a lane, are simply gone through.
const FEW: usize = 16;

#[derive(Default)]
pub(crate) struct History {
    lanes: FxHashMap<AllocationId, Lanes>,
    len: usize,
}

/// Those of one allocation.
#[derive(Default)]
struct Lanes {
    all: Vec<HistoryLane>,
    /// Made when there are many, and dropped when their numbers may change.
    directory: Option<Box<Directory>>,
}

/// The lanes' numbers.
#[derive(Default)]
struct Directory {
    by_place: PlaceIndex<usize>,
    /// The flag says whether the lane is of writes.
    by_slot: FxHashMap<(ClockSlot, bool), usize>,
}

/// One slot's reads, or its writes, of one allocation.
struct HistoryLane {
    slot: ClockSlot,
    /// The one that the slot belongs to, if any.
    queue: Option<QueueId>,
    writes: bool,
    /// By tick, so those that a clock does not know are at the back.
    touches: VecDeque<TracedTouch>,
    /// Spares a long queue of launches from being compared one by one with work on other bytes.
    covered: Spans,
    /// The touches' ticks. Made when many are unordered with a new one, and dropped when any is removed.
    by_place: Option<PlaceIndex<Tick>>,
}

/// Where a touch is among its allocation's.
struct Rival {
    lane: usize,
    position: usize,
}

impl HistoryLane {
    /// How many of its first touches are early. That is mostly none or nearly all, and each look at
    /// a touch in a long lane misses the cache. So the search starts at the ends.
    fn count_early(&self, is_early: impl Fn(&TracedTouch) -> bool) -> usize {
        if !self.touches.front().is_some_and(&is_early) {
            return 0;
        }
        let mut late = self.touches.len();
        let mut early = 0;
        let mut step = 1;
        while late - early > 1 {
            let probe = late - step.min((late - early) / 2);
            if is_early(&self.touches[probe]) {
                early = probe;
            } else {
                late = probe;
                step = step.saturating_mul(2);
            }
        }
        late
    }

    /// How many of its first touches come before `clock`.
    fn known_to(&self, clock: &Clock) -> usize {
        self.count_early(|old| old.origin.moment.precedes(clock))
    }

    /// The positions, from `first` on, of the touches that may overlap `bytes`.
    fn positions_near(&mut self, bytes: &ByteSet, first: usize) -> SmallVec<[Range<usize>; 1]> {
        let all = first..self.touches.len();
        if all.len() <= FEW {
            return smallvec![all];
        }
        let by_place = self.by_place.get_or_insert_with(|| {
            let mut index = PlaceIndex::default();
            for touch in &self.touches {
                index.add(&touch.bytes, touch.origin.moment.tick());
            }
            index
        });
        let Some(ticks) = by_place.near(bytes, all.len()) else {
            return smallvec![all];
        };
        let mut positions = SmallVec::new();
        for tick in ticks {
            let start = self.count_early(|old| old.origin.moment.tick() < tick);
            if start >= first {
                positions.push(start..self.end_of(tick));
            }
        }
        positions
    }

    /// Just past the touches that have this tick.
    fn end_of(&self, tick: Tick) -> usize {
        self.count_early(|old| old.origin.moment.tick() <= tick)
    }

    /// `found` is given their positions.
    fn find_rivals(&mut self, new: &TracedTouch, span: &Range<u64>, mut found: impl FnMut(usize)) {
        let queue = new.queue();
        let moment = &new.origin.moment;
        // A queue's work is in order, but for the strands of one kernel, which are not rivals.
        let is_its_own = self.slot == moment.slot || (queue.is_some() && self.queue == queue);
        if is_its_own || !(self.writes || new.access.writes()) {
            return;
        }
        let known = self.known_to(&moment.clock);
        if known == self.touches.len() || !self.covered.meets(span) {
            return;
        }
        for positions in self.positions_near(&new.bytes, known) {
            for position in positions {
                if !new.is_known_to(&self.touches[position]) {
                    found(position);
                }
            }
        }
    }

    fn add(&mut self, touch: TracedTouch, span: Range<u64>) {
        let tick = touch.origin.moment.tick();
        self.covered.add(span);
        if let Some(by_place) = &mut self.by_place {
            by_place.add(&touch.bytes, tick);
        }
        self.touches.insert(self.end_of(tick), touch);
    }

    fn forget(&mut self, frontier: Option<&Clock>, forgotten: &mut Vec<TracedTouch>) {
        let count = frontier.map_or(self.touches.len(), |clock| self.known_to(clock));
        if count == 0 {
            return;
        }
        forgotten.extend(self.touches.drain(..count));
        self.by_place = None;
        self.covered = Spans::default();
        for span in self.touches.iter().filter_map(|kept| kept.bytes.span()) {
            self.covered.add(span);
        }
    }
}

impl Lanes {
    fn rivals_of(&mut self, new: &TracedTouch) -> Vec<Rival> {
        let mut rivals = Vec::new();
        let Some(span) = new.bytes.span() else {
            return rivals;
        };
        let near = self.near(&new.bytes);
        let count = self.all.len();
        let mut search = |lane: usize| {
            self.all[lane]
                .find_rivals(new, &span, |position| rivals.push(Rival { lane, position }));
        };
        match near {
            Some(numbers) => {
                for lane in numbers {
                    search(lane);
                }
            }
            None => {
                for lane in 0..count {
                    search(lane);
                }
            }
        }
        rivals
    }

    /// The numbers of those that may overlap `bytes`. `None` stands for all.
    fn near(&mut self, bytes: &ByteSet) -> Option<BTreeSet<usize>> {
        if self.all.len() <= FEW {
            return None;
        }
        let directory = self.directory.get_or_insert_with(|| {
            let mut directory = Box::<Directory>::default();
            for (number, lane) in self.all.iter().enumerate() {
                directory.by_slot.insert((lane.slot, lane.writes), number);
                for touch in &lane.touches {
                    directory.by_place.add(&touch.bytes, number);
                }
            }
            directory
        });
        directory.by_place.near(bytes, self.all.len())
    }

    fn add(&mut self, touch: TracedTouch, span: Range<u64>) {
        let slot = touch.origin.moment.slot;
        let writes = touch.access.writes();
        let fresh = self.all.len();
        let number = match &mut self.directory {
            Some(directory) => {
                let number = *directory.by_slot.entry((slot, writes)).or_insert(fresh);
                directory.by_place.add(&touch.bytes, number);
                number
            }
            None => {
                let is_its_lane = |lane: &HistoryLane| lane.slot == slot && lane.writes == writes;
                self.all.iter().position(is_its_lane).unwrap_or(fresh)
            }
        };
        if number == fresh {
            // Most allocations never have another lane, nor most lanes another touch.
            if self.all.is_empty() {
                self.all.reserve_exact(1);
            }
            self.all.push(HistoryLane {
                slot,
                queue: touch.queue(),
                writes,
                touches: VecDeque::with_capacity(1),
                covered: Spans::default(),
                by_place: None,
            });
        }
        self.all[number].add(touch, span);
    }
}

impl History {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Visits the touches that are unordered with `new` and may overlap it, where at least one of
    /// the two writes. Each comes with the first byte on which the two race, if they do.
    pub(crate) fn for_each_rival(
        &mut self,
        new: &mut TracedTouch,
        mut visit: impl FnMut(&mut TracedTouch, &mut TracedTouch, Option<u64>),
    ) {
        let Some(lanes) = self.lanes.get_mut(&new.allocation) else {
            return;
        };
        let rivals = lanes.rivals_of(new);
        if rivals.is_empty() {
            return;
        }
        let olds = rivals
            .iter()
            .map(|it| &lanes.all[it.lane].touches[it.position]);
        let races = new.races_with_each(olds);
        for (rival, race) in rivals.into_iter().zip(races) {
            visit(
                new,
                &mut lanes.all[rival.lane].touches[rival.position],
                race,
            );
        }
    }

    pub(crate) fn remember(&mut self, touch: TracedTouch) {
        if let Some(span) = touch.bytes.span() {
            let lanes = self.lanes.entry(touch.allocation).or_default();
            lanes.add(touch, span);
            self.len += 1;
        }
    }

    pub(crate) fn touches_of(
        &self,
        allocation: AllocationId,
    ) -> impl Iterator<Item = &TracedTouch> {
        let lanes = self.lanes.get(&allocation).into_iter();
        lanes
            .flat_map(|lanes| &lanes.all)
            .flat_map(|lane| &lane.touches)
    }

    fn all_lanes(&self) -> impl Iterator<Item = &HistoryLane> {
        self.lanes.values().flat_map(|lanes| &lanes.all)
    }

    /// Removes the touches that come before `frontier`, or all of them, and returns them as they
    /// arrived.
    pub(crate) fn forget(&mut self, frontier: Option<&Clock>) -> Vec<TracedTouch> {
        let mut forgotten = Vec::new();
        self.lanes.retain(|_, lanes| {
            lanes.directory = None;
            lanes.all.retain_mut(|lane| {
                lane.forget(frontier, &mut forgotten);
                !lane.touches.is_empty()
            });
            !lanes.all.is_empty()
        });
        self.len -= forgotten.len();
        forgotten.sort_by_cached_key(|touch| touch.origin.serial);
        forgotten
    }

    pub(crate) fn fold_repeats(&mut self, unrecorded: &Unrecorded) {
        let folded = repeats::fold(self.all_lanes().flat_map(|lane| &lane.touches), unrecorded);
        if folded.is_empty() {
            return;
        }
        self.len = 0;
        for lane in self.lanes.values_mut().flat_map(|lanes| &mut lanes.all) {
            lane.by_place = None;
            lane.touches
                .retain(|touch| !folded.contains(&touch.origin.serial));
            self.len += lane.touches.len();
        }
    }

    pub(crate) fn slots(&self) -> FxHashSet<ClockSlot> {
        self.all_lanes().map(|lane| lane.slot).collect()
    }
}
