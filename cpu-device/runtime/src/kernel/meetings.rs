//! Chooses which of a block's paused threads go on.

use std::ffi::CStr;
use std::ops::Range;

use scabbard_abi::cpu::{Pause, Stop, Threads};

use super::warp;
use crate::error::Error;
use crate::observer::Failure;

/// Neighbouring threads that go on from one stop with one answer.
pub(super) struct Release {
    pub(super) threads: Range<usize>,
    pub(super) stop: Stop,
    pub(super) answer: u64,
}

#[derive(Default)]
pub(super) struct Released(Vec<Release>);

impl Released {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether they have met at a barrier of the whole block.
    pub(super) fn is_of_a_barrier(&self) -> bool {
        let first = self.0.first();
        first.is_some_and(|it| it.stop.why() == Pause::Barrier)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Release> {
        self.0.iter()
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = Release> {
        self.0.drain(..)
    }

    /// They all have the same stop.
    fn add(&mut self, threads: &mut Threads, range: Range<usize>, answer: u64) {
        let stop = threads.stops[range.start];
        if matches!(stop.why(), Pause::MaskedExchange | Pause::LockstepExchange) {
            threads.exchanged[range.clone()].copy_from_slice(&threads.given[range.clone()]);
        }
        match self.0.last_mut() {
            Some(last)
                if (last.threads.end, last.stop, last.answer) == (range.start, stop, answer) =>
            {
                last.threads.end = range.end
            }
            _ => self.0.push(Release {
                threads: range,
                stop,
                answer,
            }),
        }
    }

    fn add_lanes(&mut self, threads: &mut Threads, first: usize, lanes: u64, answer: u64) {
        for lane in warp::each_lane(lanes) {
            self.add(threads, first + lane..first + lane + 1, answer);
        }
    }
}

/// Fails if the thread stopped for good.
pub(super) fn check(stop: Stop, value: u64) -> Result<(), Failure> {
    // SAFETY: with these stops the value is a string constant.
    let message = || unsafe { CStr::from_ptr(value as *const _) }.to_string_lossy();
    match stop.why() {
        Pause::Trap => Err(Failure::Faulted(
            Error::LaunchFailure,
            message().into_owned(),
        )),
        Pause::Assertion => Err(Failure::Faulted(Error::Assertion, message().into_owned())),
        Pause::Unsupported => Err(Failure::Fatal(format!(
            "the CPU device does not support {}",
            message()
        ))),
        _ => Ok(()),
    }
}

/// With no early exit, so that it is vectorised.
fn are_alike(stops: &[Stop]) -> bool {
    stops
        .iter()
        .fold(0, |differences, stop| differences | (stop.0 ^ stops[0].0))
        == 0
}

/// Releases some threads, unless all have ended. Returns whether any was polling.
pub(super) fn resolve(
    threads: &mut Threads,
    count: usize,
    warp_size: usize,
    released: &mut Released,
) -> Result<bool, Failure> {
    let all_lanes = u64::MAX >> (64 - warp_size);
    match threads.stops[0].why() {
        _ if !are_alike(&threads.stops[..count]) => {}
        Pause::Exit => return Ok(false),
        Pause::Barrier => {
            released.add(threads, 0..count, threads.given[..count].iter().sum());
            return Ok(false);
        }
        Pause::Poll if threads.stops[0].detail() == Pause::FOR_ITS_CLUSTER => {
            released.add(threads, 0..count, 0);
            return Ok(false);
        }
        why if (why.has_a_mask() || why.is_in_lockstep()) && count.is_multiple_of(warp_size) => {
            released.add(threads, 0..count, all_lanes);
            return Ok(false);
        }
        _ => {}
    }

    let warps = || {
        (0..count)
            .step_by(warp_size)
            .map(|first| first..count.min(first + warp_size))
    };
    let mut has_polled = false;
    let mut are_all_at_the_barrier = true;
    for lanes in warps() {
        let is_at_the_barrier = |stop: &Stop| matches!(stop.why(), Pause::Barrier | Pause::Exit);
        if !threads.stops[lanes.clone()].iter().all(is_at_the_barrier) {
            are_all_at_the_barrier = false;
            has_polled |= resolve_warp(threads, lanes, released)?;
        }
    }
    if are_all_at_the_barrier {
        release_the_barrier(threads, count, released);
    } else if released.is_empty() {
        for lanes in warps() {
            for group in warp::stuck_groups(&threads.stops[lanes.clone()]) {
                released.add_lanes(threads, lanes.start, group, group);
            }
        }
    }
    Ok(has_polled)
}

/// Returns whether any lane was polling for what another cluster might do.
fn resolve_warp(
    threads: &mut Threads,
    lanes: Range<usize>,
    released: &mut Released,
) -> Result<bool, Failure> {
    for thread in lanes.clone() {
        check(threads.stops[thread], threads.given[thread])?;
    }
    let stops = &threads.stops[lanes.clone()];
    if are_alike(stops) && stops[0].why() != Pause::Poll {
        released.add(threads, lanes.clone(), u64::MAX >> (64 - lanes.len()));
        return Ok(false);
    }
    let polling = warp::lanes_where(stops, |stop| stop.why() == Pause::Poll);
    let may_wait_for_others =
        warp::each_lane(polling).any(|lane| stops[lane].detail() != Pause::FOR_ITS_CLUSTER);
    for group in warp::ready_groups(stops) {
        released.add_lanes(threads, lanes.start, group, group);
    }
    released.add_lanes(threads, lanes.start, polling, 0);
    Ok(may_wait_for_others)
}

/// Threads that have ended are not waited for.
fn release_the_barrier(threads: &mut Threads, count: usize, released: &mut Released) {
    let is_waiting =
        |threads: &Threads, thread: usize| threads.stops[thread].why() == Pause::Barrier;
    let waiting = (0..count).filter(|thread| is_waiting(threads, *thread));
    let votes = waiting.map(|thread| threads.given[thread]).sum();
    for thread in 0..count {
        if is_waiting(threads, thread) {
            released.add(threads, thread..thread + 1, votes);
        }
    }
}
