//! Brings the times of different machines onto one scale, without trusting their clocks to agree.
//!
//! No rank leaves a barrier before all have entered it. So each barrier bounds the offset between
//! two machines' clocks from both sides, and the bounds widen from there only as fast as clocks can
//! drift. Within them, the likeliest offset is the one by which the ranks left together.
//!
//! A time therefore becomes a range. Two events on different machines whose ranges overlap may have
//! come in either order. Those on one machine keep their order exactly.

use std::collections::BTreeMap;

use super::Digest;

/// Two clocks are taken to part by at most one part in this many. Quartz is usually within 50 parts
/// in a million.
const DRIFT_DIVISOR: i64 = 5_000;
/// A later time would overflow the arithmetic. It is over 70 years.
const LATEST_TIME: u64 = 1 << 61;

/// In nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Estimate {
    pub(super) least: i64,
    pub(super) likeliest: i64,
    pub(super) most: i64,
}

/// What must be added to a machine's clock when it shows `time`.
#[derive(Clone, Copy)]
struct Anchor {
    time: i64,
    offset: Estimate,
}

/// One machine's part in a meeting: the last of its ranks to enter, and the first to leave.
#[derive(Clone, Copy)]
struct Stay {
    entered: i64,
    left: i64,
}

/// By clock.
type Stays = BTreeMap<u64, Stay>;

#[derive(Default)]
pub(super) struct Alignment {
    /// By clock, and then by time. One that the others are aligned with has none.
    anchors: BTreeMap<u64, Vec<Anchor>>,
}

fn signed(time: u64) -> i64 {
    time.min(LATEST_TIME) as i64
}

fn drift_between(one: i64, other: i64) -> i64 {
    (one - other).abs() / DRIFT_DIVISOR + 1
}

impl Alignment {
    pub(super) fn of(ranks: &[Digest]) -> Self {
        let mut unaligned = Vec::new();
        for rank in ranks {
            if rank.has_windows() && !unaligned.contains(&rank.clock) {
                unaligned.push(rank.clock);
            }
        }
        let mut alignment = Self::default();
        if unaligned.len() < 2 {
            return alignment;
        }
        let meetings = meetings_of(ranks);
        while !unaligned.is_empty() {
            // It has met none of those so far, and so shares no memory with them.
            alignment.anchors.insert(unaligned.remove(0), Vec::new());
            while alignment.align_more(&mut unaligned, &meetings) {}
        }
        alignment
    }

    pub(super) fn has_several_clocks(&self) -> bool {
        !self.anchors.is_empty()
    }

    /// Aligns the clocks that have met one that is aligned. Returns whether there were any.
    fn align_more(&mut self, unaligned: &mut Vec<u64>, meetings: &[Stays]) -> bool {
        let mut new = BTreeMap::<u64, Vec<Anchor>>::new();
        for stays in meetings {
            let is_aligned = |clock: &u64| self.anchors.contains_key(clock);
            let Some((known, theirs)) = stays.iter().find(|(clock, _)| is_aligned(clock)) else {
                continue;
            };
            let entered = self.place(*known, theirs.entered);
            let left = self.place(*known, theirs.left);
            for (clock, own) in stays.iter().filter(|(clock, _)| !is_aligned(clock)) {
                let drift = drift_between(own.entered, own.left);
                let offset = Estimate {
                    least: entered.least - own.left,
                    likeliest: left.likeliest - own.left,
                    most: left.most - own.entered + drift,
                };
                let time = own.left;
                new.entry(*clock).or_default().push(Anchor { time, offset });
            }
        }
        unaligned.retain(|clock| !new.contains_key(clock));
        let has_any = !new.is_empty();
        for (clock, mut anchors) in new {
            tighten(&mut anchors);
            self.anchors.insert(clock, anchors);
        }
        has_any
    }

    /// When `clock` showed `time`, on the common scale.
    pub(super) fn moment(&self, clock: u64, time: u64) -> Estimate {
        self.place(clock, signed(time))
    }

    fn place(&self, clock: u64, time: i64) -> Estimate {
        let offset = match self.anchors.get(&clock) {
            Some(anchors) if !anchors.is_empty() => offset_at(anchors, time),
            _ => Estimate::default(),
        };
        let moved = |by: i64| (time + by).clamp(-signed(u64::MAX), signed(u64::MAX));
        Estimate {
            least: moved(offset.least),
            likeliest: moved(offset.likeliest),
            most: moved(offset.most),
        }
    }
}

fn meetings_of(ranks: &[Digest]) -> Vec<Stays> {
    let mut meetings = BTreeMap::<_, Stays>::new();
    for rank in ranks {
        for meeting in &rank.meetings {
            let own = Stay {
                entered: signed(meeting.entered),
                left: signed(meeting.left),
            };
            let stays = meetings.entry((meeting.group, meeting.number)).or_default();
            let stay = stays.entry(rank.clock).or_insert(own);
            stay.entered = stay.entered.max(own.entered);
            stay.left = stay.left.min(own.left);
        }
    }
    meetings.into_values().collect()
}

impl Anchor {
    /// Narrows its bounds to what `other` allows.
    fn narrow_by(&mut self, other: Self) {
        let drift = drift_between(self.time, other.time);
        self.offset.least = self.offset.least.max(other.offset.least - drift);
        self.offset.most = self.offset.most.min(other.offset.most + drift);
    }

    /// Bounds cross only if the clocks have drifted faster than was allowed for.
    fn put_in_order(&mut self) {
        let offset = &mut self.offset;
        if offset.least > offset.most {
            std::mem::swap(&mut offset.least, &mut offset.most);
        }
        offset.likeliest = offset.likeliest.clamp(offset.least, offset.most);
    }
}

/// Lets each anchor's bounds narrow its neighbours'.
fn tighten(anchors: &mut Vec<Anchor>) {
    anchors.sort_by_key(|anchor| anchor.time);
    anchors.dedup_by_key(|anchor| anchor.time);
    for index in (1..anchors.len()).rev() {
        let later = anchors[index];
        anchors[index - 1].narrow_by(later);
    }
    for index in 1..anchors.len() {
        let earlier = anchors[index - 1];
        anchors[index].narrow_by(earlier);
    }
    let mut earlier: Option<Anchor> = None;
    for anchor in anchors {
        // The offset changes slowly, which also keeps each machine's own events in order.
        if let Some(earlier) = earlier {
            let drift = drift_between(earlier.time, anchor.time);
            let last = earlier.offset.likeliest;
            anchor.offset.likeliest = anchor.offset.likeliest.clamp(last - drift, last + drift);
        }
        anchor.put_in_order();
        earlier = Some(*anchor);
    }
}

fn offset_at(anchors: &[Anchor], time: i64) -> Estimate {
    let next = anchors.partition_point(|anchor| anchor.time <= time);
    let before = anchors[next.saturating_sub(1)];
    let after = anchors[next.min(anchors.len() - 1)];
    let mut likeliest = before.offset.likeliest;
    if before.time < after.time {
        let change = i128::from(after.offset.likeliest) - i128::from(likeliest);
        let share = change * i128::from(time - before.time) / i128::from(after.time - before.time);
        likeliest += share as i64;
    }
    let offset = Estimate {
        least: i64::MIN,
        likeliest,
        most: i64::MAX,
    };
    let mut here = Anchor { time, offset };
    here.narrow_by(before);
    here.narrow_by(after);
    here.put_in_order();
    here.offset
}

#[cfg(test)]
mod tests {
    use scabbard_trace::{AllocationId, Exposure, Meeting};

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    /// Each meeting is a group, and the true time at which it begins. It takes 10 microseconds.
    fn rank(clock: u64, shows: impl Fn(u64) -> u64, meetings: &[(u64, u64)]) -> Digest {
        let exposure = Exposure {
            allocation: AllocationId::HOST,
            base: 0,
            start: 0,
            size: 1,
            unit: 1,
        };
        let mut digest = Digest {
            clock,
            ..Digest::default()
        };
        digest.spaces.insert(0, (exposure, None));
        for &(group, time) in meetings {
            digest.meetings.push(Meeting {
                group,
                number: time,
                entered: shows(time),
                left: shows(time + 10_000),
            });
        }
        digest
    }

    #[test]
    fn offsets_and_drift_are_taken_out_even_through_a_third_machine() {
        let fast = |time| time + 500 * SECOND + time / 20_000;
        let slow = |time| time - SECOND - time / 20_000;
        let first_pair = [(1, 2 * SECOND), (1, 12 * SECOND)];
        let second_pair = [(2, 3 * SECOND), (2, 11 * SECOND)];
        let alignment = Alignment::of(&[
            rank(7, |time| time, &first_pair),
            rank(8, fast, &[first_pair, second_pair].concat()),
            rank(9, slow, &second_pair),
        ]);
        for time in [3 * SECOND, 7 * SECOND, 11 * SECOND] {
            for (clock, shown) in [(7, time), (8, fast(time)), (9, slow(time))] {
                let moment = alignment.moment(clock, shown);
                assert!((moment.least..=moment.most).contains(&signed(time)));
                assert!(moment.likeliest.abs_diff(signed(time)) < 100);
                assert!(moment.most - moment.least < 3_000_000);
            }
        }
    }
}
