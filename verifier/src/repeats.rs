//! Folds a time loop's stretches together, so that a host that never waits does not make the
//! history grow.
//!
//! Take two stretches of one stream that touch the same bytes from the same lines. Once nothing
//! that is still to be recorded can come before the later one, whatever races with the earlier
//! races with the later too. So the later can stand for both, and needs only the other's tick, for
//! the count.
//!
//! No race and no count is lost. A folded race is labelled by its latest instance.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::clock::Tick;
use crate::order::Unrecorded;
use crate::touch::{TouchOrigin, TracedTouch};

/// The ticks of the earlier stretches that one stands for.
#[derive(Default)]
pub(crate) struct Repeats(Vec<Series>);

/// Evenly spaced ticks.
#[derive(Clone, Copy)]
struct Series {
    first: Tick,
    spacing: u64,
    count: u64,
}

impl Repeats {
    pub(crate) fn count_after(&self, known: Tick) -> u64 {
        let mut count = 0;
        for series in &self.0 {
            let known_part = match known.ticks_since(series.first) {
                Some(ticks) => (ticks / series.spacing + 1).min(series.count),
                None => 0,
            };
            count += series.count - known_part;
        }
        count
    }

    fn push(&mut self, tick: Tick) {
        if let Some(last) = self.0.last_mut()
            && let Some(distance @ 1..) = tick.ticks_since(last.first)
            && last.first.later_by(distance) == tick
            && (last.count == 1 || distance == last.spacing * last.count)
        {
            last.spacing = distance / last.count;
            last.count += 1;
        } else {
            self.0.push(Series {
                first: tick,
                spacing: 1,
                count: 1,
            });
        }
    }
}

/// Returns the serial numbers of the stretches that others now stand for.
pub(crate) fn fold<'a>(
    touches: impl Iterator<Item = &'a TracedTouch>,
    unrecorded: &Unrecorded,
) -> FxHashSet<u64> {
    let mut all: Vec<_> = touches.map(HashedTouch::of).collect();
    all.sort_by_key(|it| it.serial);
    let mut stretches = Vec::new();
    for touches in all.chunk_by(|one, other| one.serial == other.serial) {
        let hashes = touches.iter().map(|it| it.hash);
        stretches.push((hashes.fold(0, u64::wrapping_add), touches));
    }
    stretches.sort_unstable_by_key(|(hash, _)| *hash);

    // Most stretches of a long history are like no other, and are never looked at again.
    let mut folded = FxHashSet::default();
    for alike in stretches.chunk_by(|one, other| one.0 == other.0) {
        if alike.len() > 1 {
            let mut alike: Vec<_> = alike.iter().map(|(_, touches)| *touches).collect();
            alike.sort_unstable_by_key(|touches| (touches[0].tick, touches[0].serial));
            fold_among(&alike, unrecorded, &mut folded);
        }
    }
    folded
}

/// With all that sorting needs, since reaching the touch itself would miss the cache.
struct HashedTouch<'a> {
    touch: &'a TracedTouch,
    serial: u64,
    tick: Tick,
    hash: u64,
}

impl<'a> HashedTouch<'a> {
    fn of(touch: &'a TracedTouch) -> Self {
        let origin = &touch.origin;
        Self {
            touch,
            serial: origin.serial,
            tick: origin.moment.tick(),
            hash: FxBuildHasher.hash_one((origin.moment.slot, likeness(touch))),
        }
    }
}

fn likeness(touch: &TracedTouch) -> impl Eq + Hash {
    (touch.line, touch.access, touch.allocation, &touch.bytes)
}

/// The stretches are in the order of their ticks.
fn fold_among(stretches: &[&[HashedTouch]], unrecorded: &Unrecorded, folded: &mut FxHashSet<u64>) {
    let mut latest = FxHashMap::<_, &Rc<TouchOrigin>>::default();
    for stretch in stretches {
        let touches: Vec<_> = stretch.iter().map(|it| it.touch).collect();
        let origin = &touches[0].origin;
        let is_plain =
            origin.carried.is_empty() && touches.iter().all(|touch| touch.unmatched.is_empty());
        if !is_plain || unrecorded.may_precede(&origin.moment) {
            continue;
        }
        let what: Vec<_> = touches.iter().map(|touch| likeness(touch)).collect();
        match latest.entry((origin.moment.slot, touches[0].device(), what)) {
            Entry::Vacant(place) => {
                place.insert(origin);
            }
            Entry::Occupied(mut place) => {
                let earlier = place.insert(origin);
                let mut repeats = earlier.repeats.take();
                repeats.push(earlier.moment.tick());
                repeats.0.extend(origin.repeats.take().0);
                origin.repeats.replace(repeats);
                folded.insert(earlier.serial);
            }
        }
    }
}
