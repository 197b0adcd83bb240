//! Vector clocks.
//!
//! Each thread and each stream has a *slot* in every clock, and counts *ticks* there: a thread one
//! for each time that it passes order to another, and a stream one for each kernel or copy. A
//! clock holds the latest tick of each slot that is known to come before. So one access comes
//! before another if the second one's clock has reached the first one's tick.
//!
//! A kernel or copy has no slot. It is identified by its stream and its tick on that stream, so
//! clocks do not grow with launches.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A thread's or a queue's place in every clock. Slots are recycled, and their ticks go on
/// counting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ClockSlot(pub(crate) usize);

/// How far a slot's owner has come.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct Tick {
    whole: u64,
    /// A kernel that sets a flag passes on order before it ends, and so has several parts.
    part: u64,
}

impl Tick {
    pub(crate) const ZERO: Self = Self { whole: 0, part: 0 };

    pub(crate) fn next(self) -> Self {
        Self {
            whole: self.whole + 1,
            part: 0,
        }
    }

    pub(crate) fn next_part(self) -> Self {
        Self {
            part: self.part.saturating_add(1),
            ..self
        }
    }

    pub(crate) fn later_by(self, ticks: u64) -> Self {
        Self {
            whole: self.whole + ticks,
            ..self
        }
    }

    /// The most whole ticks that `earlier` can advance without passing this.
    pub(crate) fn ticks_since(self, earlier: Self) -> Option<u64> {
        self.whole
            .checked_sub(earlier.whole + u64::from(earlier.part > self.part))
    }

    /// The latest tick that is over, for one who knows this one.
    pub(crate) fn latest_completed(self) -> Self {
        if self == self.completed() {
            self
        } else {
            self.previous_completed()
        }
    }

    /// The end of the tick before this one.
    pub(crate) fn previous_completed(self) -> Self {
        match self.whole.checked_sub(1) {
            Some(whole) => Self { whole, part: 0 }.completed(),
            None => Self::ZERO,
        }
    }

    /// After every part of this tick.
    pub(crate) fn completed(self) -> Self {
        Self {
            part: u64::MAX,
            ..self
        }
    }
}

/// By slot, and only for those that it has heard of: of thousands of streams, each knows few others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Clock(SmallVec<[(ClockSlot, Tick); 2]>);

impl Clock {
    fn position_of(&self, slot: ClockSlot) -> Result<usize, usize> {
        match self.0.get(slot.0) {
            // Most clocks have every slot.
            Some((found, _)) if *found == slot => Ok(slot.0),
            _ => self.0.binary_search_by_key(&slot, |(known, _)| *known),
        }
    }

    pub(crate) fn get(&self, slot: ClockSlot) -> Tick {
        match self.position_of(slot) {
            Ok(position) => self.0[position].1,
            Err(_) => Tick::default(),
        }
    }

    pub(crate) fn ticks(&self) -> impl Iterator<Item = (ClockSlot, Tick)> {
        self.0.iter().copied()
    }

    pub(crate) fn set(&mut self, slot: ClockSlot, tick: Tick) {
        match self.position_of(slot) {
            Ok(position) => self.0[position].1 = tick,
            Err(position) => self.0.insert(position, (slot, tick)),
        }
    }

    pub(crate) fn join(&mut self, other: &Self) {
        let mut new = Vec::new();
        for (slot, theirs) in other.ticks() {
            match self.position_of(slot) {
                Ok(position) => self.0[position].1 = self.0[position].1.max(theirs),
                Err(_) => new.push((slot, theirs)),
            }
        }
        let Some(&(first_new, _)) = new.first() else {
            return;
        };
        let unmoved = self.0.partition_point(|(slot, _)| *slot < first_new);
        self.0.extend(new);
        self.0[unmoved..].sort_by_key(|(slot, _)| *slot);
    }

    /// Whether it knows of the end of some kernel or copy that `other` does not.
    pub(crate) fn has_work_beyond(&self, other: &Self) -> bool {
        self.ticks()
            .any(|(slot, tick)| tick == tick.completed() && tick > other.get(slot))
    }

    /// Keeps only what both clocks know.
    pub(crate) fn meet(&mut self, other: &Self) {
        self.0.retain(|(slot, tick)| {
            *tick = other.get(*slot).min(*tick);
            *tick != Tick::default()
        });
    }
}

/// A point in one actor's run, with all that is known to come before it.
#[derive(Clone, Debug)]
pub(crate) struct Moment {
    pub(crate) slot: ClockSlot,
    pub(crate) clock: Clock,
}

/// A point in one actor's run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ClockPoint {
    slot: ClockSlot,
    tick: Tick,
}

impl ClockPoint {
    /// Every clock knows it.
    pub(crate) const FIRST: Self = Self {
        slot: ClockSlot(0),
        tick: Tick::ZERO,
    };

    /// For a point in a piece of work, the end of that work.
    pub(crate) fn completed(self) -> Self {
        Self {
            tick: self.tick.completed(),
            ..self
        }
    }

    pub(crate) fn is_known_to(self, clock: &Clock) -> bool {
        self.tick <= clock.get(self.slot)
    }
}

impl Moment {
    pub(crate) fn point(&self) -> ClockPoint {
        ClockPoint {
            slot: self.slot,
            tick: self.tick(),
        }
    }

    pub(crate) fn tick(&self) -> Tick {
        self.clock.get(self.slot)
    }

    pub(crate) fn precedes(&self, later: &Clock) -> bool {
        self.tick() <= later.get(self.slot)
    }
}
