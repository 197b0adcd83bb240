//! One-sided accesses that do not lie within their target's window.

use std::collections::BTreeSet;

use scabbard_findings::{Finding, FindingKind, FindingLocation};
use scabbard_trace::{Exposure, RemoteAccess};

use super::Digest;
use super::digest::StepAction;

/// The access's first byte and its end, counted from the start of the exposed memory.
fn reach(access: &RemoteAccess, exposure: &Exposure) -> Option<[i128; 2]> {
    let span = access.bytes.span()?;
    let distance = i128::from(access.place.displacement as i64) * i128::from(exposure.unit);
    let base = i128::from(exposure.base.wrapping_sub(exposure.start) as i64);
    let origin = base + distance - i128::from(access.lead);
    Some([span.start, span.end].map(|offset| origin + i128::from(offset)))
}

/// `None` if the access is within the window, or the target's trace does not have that.
fn complaint(access: &RemoteAccess, target: &Digest) -> Option<String> {
    let exposures = target.exposures.get(&access.place.space)?;
    let holds =
        |exposure: &Exposure, offset: i128| (0..i128::from(exposure.size)).contains(&offset);
    // A datatype may reach into several blocks of a dynamic window.
    let mut holds_first = false;
    let mut holds_last = false;
    for exposure in exposures {
        let [start, end] = reach(access, exposure)?;
        holds_first |= holds(exposure, start);
        holds_last |= holds(exposure, end - 1);
    }
    if holds_first && holds_last {
        return None;
    }
    let rank = target.rank;
    match &exposures[..] {
        [window] if window.size > 0 => {
            let [start, end] = reach(access, window)?;
            Some(format!(
                "it reaches bytes {start} to {} of rank {rank}'s window, which has {}",
                end - 1,
                window.size
            ))
        }
        // A trace that was cut off may lack the last that was attached.
        _ if !target.ledger.has_finished() && target.ledger.stalled.is_empty() => None,
        _ => Some(format!(
            "it reaches memory that rank {rank} has not put in the window"
        )),
    }
}

pub(crate) fn find_overruns(ranks: &[Digest]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for origin in ranks {
        let mut reported = BTreeSet::new();
        for step in &origin.steps {
            if let StepAction::Remote(remote) = &step.action
                && let Some(target) = ranks.get(remote.access.place.rank as usize)
                && let Some(label) = complaint(&remote.access, target)
                && reported.insert(remote.participant.place.line())
            {
                let mut finding = Finding::new(
                    FindingKind::OutOfBounds,
                    "a one-sided access is outside its window".into(),
                    vec![FindingLocation::new(
                        remote.participant.place.clone(),
                        label,
                    )],
                    "check the displacement, which counts the target's units, and the count".into(),
                );
                finding.ranks = [origin.rank].into();
                findings.push(finding);
            }
        }
    }
    findings
}
