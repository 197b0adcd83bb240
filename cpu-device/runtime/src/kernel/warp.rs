//! Chooses which of a warp's paused lanes go on together. A group is a mask of lanes.

use scabbard_abi::cpu::Pause;

use super::fiber::Request;

fn lanes_where(lanes: &[Option<Request>], wanted: impl Fn(&Request) -> bool) -> u64 {
    lanes.iter().enumerate().filter(|(_, lane)| lane.as_ref().is_some_and(&wanted)).map(|(index, _)| 1 << index).sum()
}

/// Each mask that lanes are waiting with, and those lanes.
fn masked_groups(lanes: &[Option<Request>]) -> impl Iterator<Item = (u64, u64)> {
    let mut left = lanes_where(lanes, |lane| lane.why == Pause::MaskedExchange);
    std::iter::from_fn(move || {
        let mask = lanes.get(left.trailing_zeros() as usize).filter(|_| left != 0)?.as_ref()?.mask;
        let group = lanes_where(lanes, |lane| lane.why == Pause::MaskedExchange && lane.mask == mask);
        left &= !group;
        Some((mask, group))
    })
}

pub(super) fn ready_groups(lanes: &[Option<Request>]) -> Vec<u64> {
    let alive = lanes_where(lanes, |_| true);
    let complete = masked_groups(lanes).filter(|(mask, group)| mask & alive & !group == 0);
    let groups: Vec<_> = complete.map(|(_, group)| group).collect();
    if groups.is_empty() { earliest_in_lockstep(lanes).into_iter().collect() } else { groups }
}

/// The lanes that are furthest behind go first, and so catch up with the others.
fn earliest_in_lockstep(lanes: &[Option<Request>]) -> Option<u64> {
    let in_lockstep = |lane: &Request| matches!(lane.why, Pause::LockstepExchange | Pause::Converge);
    let earliest = lanes.iter().flatten().filter(|lane| in_lockstep(lane)).min_by_key(|lane| lane.point)?;
    let must_wait = earliest.why == Pause::LockstepExchange && lanes_where(lanes, |lane| lane.why == Pause::Poll) != 0;
    (!must_wait).then(|| lanes_where(lanes, |lane| in_lockstep(lane) && lane.point == earliest.point))
}

/// For when nothing else can run: a mask names lanes that will never come. CUDA leaves that undefined, and programs
/// that do it tend to work, so those that did come go on.
pub(super) fn stuck_groups(lanes: &[Option<Request>]) -> Vec<u64> {
    masked_groups(lanes).map(|(_, group)| group).collect()
}
