//! What is said of an instruction that is given shared memory which it cannot use.

use scabbard_findings::{Finding, FindingKind, FindingLocation, words};
use scabbard_trace::Hazard;

use super::SeenIncident;

/// `None` if the incident is of another kind.
pub(super) fn finding(incident: &SeenIncident) -> Option<Finding> {
    let kernel = words::name_of_work(&incident.kernel);
    let (kind, title, fix) = match incident.hazard {
        Hazard::EndedBlock => (
            FindingKind::UseAfterFree,
            format!(
                "kernel {kernel} uses the shared memory of another block, which may have ended"
            ),
            "call the cluster's `sync()` after the last such access, before any block returns",
        ),
        Hazard::OutsideSharedMemory => (
            FindingKind::OutOfBounds,
            format!("kernel {kernel} uses an address outside its shared memory"),
            "check the address, the rank of the block, and the size of shared memory at the launch",
        ),
        Hazard::MisalignedOperand => (
            FindingKind::InvalidAccess,
            format!(
                "kernel {kernel} uses an address or a size that is not a multiple of {} bytes",
                incident.size
            ),
            "align the array and each offset into it, as this instruction needs",
        ),
        Hazard::SurplusArrival => (
            FindingKind::BarrierDivergence,
            format!("an `mbarrier` in kernel {kernel} gets an arrival that it does not expect"),
            "initialise the barrier first, with the number of arrivals in each phase",
        ),
        _ => return None,
    };
    let party = incident.parties.last()?;
    let label = format!("by {}", words::grid_thread(party.thread));
    let mut location = FindingLocation::new(party.place.clone(), label);
    location.thread = Some(party.thread);
    Some(Finding::new(kind, title, vec![location], fix.into()))
}
