//! Which earlier accesses a new one conflicts with, and so must stay after.
//!
//! The check for races forgets an access once everything has waited for it. Advice asks what would
//! happen without those waits, so it remembers accesses for as long as their memory lives. To bound
//! that, an actor's oldest accesses are merged, as if all had been made with the last of them. That
//! can only make a wait seem more needed than it is.

use rustc_hash::FxHashMap;
use scabbard_footprint::ByteSet;
use scabbard_trace::AllocationId;

use super::outline::{Need, TransferId};
use crate::clock::{ClockSlot, Moment, Tick};

const MOST_ACCESSES_IN_A_LANE: usize = 32;
/// In pieces and words of bitmaps. A merged set that is larger becomes the range that it spans.
const LARGEST_MERGED_SET: usize = 1024;
/// A conflict with a transfer that may be taken out does not stand for those before it. So many are
/// looked behind, and the next is taken to stay.
pub(super) const MOST_TRANSFERS_IN_A_ROW: usize = 2;

struct PastAccess {
    tick: Tick,
    bytes: ByteSet,
    transfer: Option<TransferId>,
}

/// One thread's or queue's reads, or else its writes, of one allocation. The oldest come first.
#[derive(Default)]
struct Lane(Vec<PastAccess>);

#[derive(Default)]
pub(super) struct Dependences {
    lanes: FxHashMap<AllocationId, FxHashMap<(ClockSlot, bool), Lane>>,
}

/// Bytes of a whole allocation.
pub(super) struct Touch<'a> {
    pub(super) allocation: AllocationId,
    pub(super) bytes: &'a ByteSet,
    pub(super) writes: bool,
}

impl Dependences {
    /// Adds what an actor at `moment` must come after, as far as it did in this run.
    pub(super) fn find_needs(&self, touch: &Touch, moment: &Moment, needs: &mut Vec<Need>) {
        let Some(lanes) = self.lanes.get(&touch.allocation) else {
            return;
        };
        for (&(slot, writes), lane) in lanes {
            if slot == moment.slot || !(writes || touch.writes) {
                continue;
            }
            let latest_first = lane.0.iter().rev();
            let conflicts = latest_first.filter(|it| it.bytes.first_common(touch.bytes).is_some());
            for (index, past) in conflicts.enumerate() {
                let transfer = past.transfer.filter(|_| index < MOST_TRANSFERS_IN_A_ROW);
                needs.push(Need {
                    slot,
                    tick: past.tick.min(moment.clock.get(slot)),
                    transfer,
                });
                if transfer.is_none() {
                    break;
                }
            }
        }
    }

    pub(super) fn remember(
        &mut self,
        touch: &Touch,
        moment: &Moment,
        transfer: Option<TransferId>,
    ) {
        let lanes = self.lanes.entry(touch.allocation).or_default();
        let lane = lanes.entry((moment.slot, touch.writes)).or_default();
        let tick = moment.tick();
        if transfer.is_none() {
            lane.0
                .retain(|it| it.tick > tick || it.bytes != *touch.bytes);
        }
        // A GPU's records may arrive out of order.
        let position = lane.0.partition_point(|it| it.tick <= tick);
        let access = PastAccess {
            tick,
            bytes: touch.bytes.clone(),
            transfer,
        };
        lane.0.insert(position, access);
        if lane.0.len() > MOST_ACCESSES_IN_A_LANE {
            lane.merge_the_older_half();
        }
    }

    pub(super) fn forget(&mut self, allocation: AllocationId) {
        self.lanes.remove(&allocation);
    }
}

impl Lane {
    fn merge_the_older_half(&mut self) {
        let mut merged = PastAccess {
            tick: Tick::default(),
            bytes: ByteSet::default(),
            transfer: None,
        };
        for access in self.0.drain(..MOST_ACCESSES_IN_A_LANE / 2) {
            merged.tick = access.tick;
            merged.bytes = coarse(merged.bytes.union(&coarse(access.bytes)));
        }
        self.0.insert(0, merged);
    }
}

fn coarse(bytes: ByteSet) -> ByteSet {
    if bytes.pieces().len() + bytes.bitmap_words() <= LARGEST_MERGED_SET {
        return bytes;
    }
    bytes.span().into_iter().collect()
}
