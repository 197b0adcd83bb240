//! Chooses which of a site's accesses to a word must be remembered.
//!
//! A report names pairs of lines. So it is enough that, if a later access races with any of a site's,
//! it races with one that is kept. An access that a newer one is bound to come after can go: what
//! races with it races with the newer too.
//!
//! Where barriers are the only order, one access by another warp and one by another block stand for
//! all such. With flags, a thread may learn of any of them and not of the rest, so all are kept.

use crate::agents::Agent;
use crate::order::{BlockOrder, Distance};
use crate::shadow::{Record, RecordId, Shadow};

pub(crate) struct History<'a> {
    pub(crate) shadow: &'a mut Shadow,
    pub(crate) order: &'a BlockOrder,
    pub(crate) has_handoffs: bool,
}

impl History<'_> {
    /// `latest` is the first record of the site that `new` is of.
    #[inline]
    pub(crate) fn add(&mut self, latest: RecordId, thread: usize, mut new: Record) {
        let old = &mut self.shadow[latest];
        // An update comes after those whose sum it has read, so whoever has the last ticket may
        // reset the counter.
        if new.operation.takes_a_ticket() {
            old.stamp = new.stamp;
            return;
        }
        let is_the_same_moment = old.stamp.block == new.stamp.block
            && old.stamp.row == new.stamp.row
            && old.stamp.time == new.stamp.time
            && old.stamp.agent == new.stamp.agent;
        if is_the_same_moment {
            old.stamp.threads |= new.stamp.threads;
            if old.value != new.value {
                old.other_values_from = Some(Distance::Warp);
            }
            return;
        }
        // The first record keeps its place, since the list of sites leads to it.
        let old = *old;
        new.next_site = old.next_site;
        new.older = Some(self.shadow.add(old));
        self.shadow[latest] = new;
        self.prune(latest, thread);
    }

    fn prune(&mut self, latest: RecordId, thread: usize) {
        let mut has_kept = [false; Distance::Grid as usize + 1];
        let mut newer = latest;
        while let Some(id) = self.shadow[newer].older {
            let old = self.shadow[id];
            let distance = self.order.distance(thread, old.stamp);
            let mut needed = self.order.unordered(thread, old.stamp).by_the_model;
            // Each warp waits for its own asynchronous work, so there none stands for another.
            let can_be_stood_for = match distance {
                Distance::Warp => false,
                Distance::Block => old.stamp.agent == Agent::THE_THREAD,
                Distance::Grid => true,
            };
            if can_be_stood_for && has_kept[distance as usize] {
                needed = 0;
            }
            if needed != old.stamp.threads {
                self.stand_for(latest, old);
            }
            if needed == 0 {
                self.shadow[newer].older = old.older;
                self.shadow.remove(id);
                continue;
            }
            self.shadow[id].stamp.threads = needed;
            // Such a list can be as long as the grid, so it is pruned only from its start.
            if self.has_handoffs && distance != Distance::Warp {
                return;
            }
            has_kept[distance as usize] = true;
            newer = id;
        }
    }

    fn stand_for(&mut self, latest: RecordId, dropped: Record) {
        let new = &mut self.shadow[latest];
        let mut differs_from = dropped.other_values_from;
        if dropped.value != new.value {
            differs_from = Some(Distance::Warp);
        }
        if let Some(distance) = differs_from {
            let distance = distance.max(self.order.nearest_stranger_to(dropped.stamp));
            let nearest = new.other_values_from.unwrap_or(distance).min(distance);
            new.other_values_from = Some(nearest);
        }
    }
}
