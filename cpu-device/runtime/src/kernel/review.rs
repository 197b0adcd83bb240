//! Looks at the threads that the scheduler is about to let go on: at the order that this gives them,
//! and at whether they had any right to meet.
//!
//! Threads that have ended are excused from every barrier and mask.

use std::ops::Range;

use scabbard_abi::Frame;
use scabbard_abi::cpu::{Block, Pause, Stop};
use scabbard_abi::watch::{Hazard, Incident, Party};
use scabbard_races::{BlockState, Meeting};

use super::meetings::{Release, Released};
use super::{warp, watch};
use crate::observer;

pub(super) struct Review<'a> {
    pub(super) block: &'a Block,
    pub(super) stops: &'a [Stop],
    pub(super) released: &'a Released,
    /// Where a thread has paused. Null for a barrier that threads may come to at different places.
    pub(super) place_of: &'a dyn Fn(usize) -> *const Frame,
    /// Threads with the same stop are at the same place.
    pub(super) do_stops_tell_places: bool,
    /// If there are more than one, each stop is a gang's, and its detail is a lane that has come.
    pub(super) lanes: u32,
}

impl Review<'_> {
    /// Those of the warps whose first released lane is in `release`, each with its threads.
    fn warps_led_from(&self, release: &Release) -> impl Iterator<Item = (usize, Range<usize>)> {
        let size = self.block.warp_size as usize;
        let leader = release.answer.trailing_zeros() as usize;
        let threads = release.threads.clone();
        let count = self.stops.len();
        (threads.start / size..threads.end.div_ceil(size))
            .filter(move |warp| threads.contains(&(warp * size + leader)))
            .map(move |warp| (warp, warp * size..count.min((warp + 1) * size)))
    }

    pub(super) fn add_order(&self, state: &mut BlockState) {
        if self.released.is_of_a_barrier() {
            state.pass_barrier();
            return;
        }
        for release in self.released.iter() {
            let why = release.stop.why();
            let meeting = match why {
                Pause::WarpBarrier | Pause::WavefrontFence => Meeting::Barrier,
                Pause::MaskedExchange | Pause::LockstepExchange => Meeting::Exchange,
                _ => continue,
            };
            for (warp, threads) in self.warps_led_from(release) {
                let mut ended =
                    warp::lanes_where(&self.stops[threads], |it| it.why() == Pause::Exit);
                if why.has_a_mask() {
                    ended &= u64::from(release.stop.detail());
                }
                state.meet(warp, release.answer | ended, meeting);
            }
        }
    }

    pub(super) fn look_for_divergence(&self) {
        if self.released.is_of_a_barrier() {
            self.compare_barriers();
            return;
        }
        for release in self.released.iter() {
            let mask = u64::from(release.stop.detail());
            if release.stop.why().has_a_mask() && mask != release.answer {
                for (_, threads) in self.warps_led_from(release) {
                    self.check_mask(threads, mask, release.answer);
                }
            }
        }
    }

    fn compare_barriers(&self) {
        let step = if self.do_stops_tell_places {
            usize::MAX
        } else {
            1
        };
        let mut waiting = (self.released.iter())
            .flat_map(|release| release.threads.clone().step_by(step))
            .filter(|thread| !(self.place_of)(*thread).is_null());
        if let Some(first) = waiting.next()
            && let Some(other) = waiting.find(|it| (self.place_of)(*it) != (self.place_of)(first))
        {
            self.report(Hazard::DifferentBarriers, other, first);
        }
    }

    fn check_mask(&self, threads: Range<usize>, mask: u64, callers: u64) {
        let alive = warp::lanes_where(&self.stops[threads.clone()], |it| it.why() != Pause::Exit);
        let first_of = |lanes: u64| threads.start + lanes.trailing_zeros() as usize;
        let left_out = callers & !mask;
        let absent = mask & alive & !callers;
        if left_out != 0 {
            self.report(
                Hazard::CallerNotInMask,
                first_of(left_out),
                first_of(left_out),
            );
        } else if absent != 0 {
            self.report(Hazard::AbsentLane, first_of(callers), first_of(absent));
        }
    }

    /// A thread that waits at a barrier with a count, if only such threads can go on.
    pub(super) fn lone_waiter(&self) -> Option<usize> {
        let waits = |release: &Release| {
            release.stop.why() == Pause::Poll
                && release.stop.detail() == Pause::AT_A_COUNTING_BARRIER
        };
        let first = self.released.iter().next()?;
        self.released
            .iter()
            .all(waits)
            .then_some(first.threads.start)
    }

    fn number_in_its_block(&self, thread: usize) -> u64 {
        let lane = self.stops[thread].detail() % self.lanes;
        thread as u64 * u64::from(self.lanes) + u64::from(lane)
    }

    pub(super) fn report(&self, hazard: Hazard, thread: usize, other: usize) {
        let party = |thread| Party {
            frame: (self.place_of)(thread),
            site: None,
            block: self.block.index,
            thread: watch::index_of(self.number_in_its_block(thread), self.block.size),
        };
        observer::report(&Incident {
            hazard,
            party: party(thread),
            other: party(other),
            address: 0,
            size: 0,
            variable_start: 0,
            variable_bytes: 0,
            count: 1,
        });
    }
}
