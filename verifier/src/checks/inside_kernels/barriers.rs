//! What is said of threads that should have met at a barrier or a warp operation.

use scabbard_findings::{Finding, FindingKind, FindingLocation, words};
use scabbard_trace::Hazard;

use super::SeenIncident;

pub(super) fn finding(incident: &SeenIncident) -> Finding {
    let kernel = words::name_of_work(&incident.kernel);
    let (title, fix) = match incident.hazard {
        Hazard::AbsentLane => (
            format!("a mask in kernel {kernel} names a lane that never comes"),
            "name only the lanes that make this call, as `__ballot_sync` gives them before the \
             branch, or have all make it",
        ),
        Hazard::CallerNotInMask => (
            format!("a mask in kernel {kernel} leaves out a lane that calls with it"),
            "put each lane that makes this call in the mask, or have the others skip the call",
        ),
        Hazard::EndlessBarrier => (
            format!("a barrier in kernel {kernel} can never complete"),
            "give the barrier the number of threads that really come to it",
        ),
        Hazard::EndlessPhase => (
            format!("a wait in kernel {kernel} is for a phase that can never end"),
            "check the barrier's count of arrivals, the bytes that it expects, and the parity that \
             is waited for",
        ),
        _ => (
            format!("the threads of one block of kernel {kernel} wait at different barriers"),
            "move the barrier out of the branch, so that all the block's threads reach the same one",
        ),
    };
    let mut locations = Vec::new();
    for party in &incident.parties {
        let label = format!("{} waits here", words::grid_thread(party.thread));
        let mut location = FindingLocation::new(party.place.clone(), label);
        location.thread = Some(party.thread);
        locations.push(location);
    }
    Finding::new(FindingKind::BarrierDivergence, title, locations, fix.into())
}
