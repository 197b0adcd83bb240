//! Races and misused barriers among the threads of one launch. The CPU device has judged each
//! already, so all that is left is to word it.

mod barriers;
mod operands;
mod races;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use scabbard_findings::{Finding, FindingKind, MisusedObject, SourcePlace, Sources, Who};
use scabbard_trace::{Access, FaultId, GridThread, Hazard};

use super::{Check, Subject};
use crate::Report;

/// A trace's incident, with what its ids stand for.
#[derive(Clone)]
pub(crate) struct SeenIncident {
    pub(crate) hazard: Hazard,
    pub(crate) kernel: Who,
    /// One or two.
    pub(crate) parties: Vec<SeenParty>,
    /// These three are of the last party's access.
    pub(crate) address: u64,
    pub(crate) size: u64,
    pub(crate) object: Option<MisusedObject>,
}

#[derive(Clone)]
pub(crate) struct SeenParty {
    pub(crate) place: Arc<SourcePlace>,
    pub(crate) access: Option<Access>,
    pub(crate) thread: GridThread,
}

#[derive(Default)]
pub(super) struct InsideKernels {
    /// Each with its count.
    incidents: BTreeMap<FaultId, (SeenIncident, u64)>,
}

impl Check for InsideKernels {
    /// The trace itself says which launches were checked.
    fn subject(&self) -> Subject {
        Subject::None
    }

    fn see_incident(&mut self, id: FaultId, incident: &SeenIncident) {
        self.incidents.insert(id, (incident.clone(), 1));
    }

    fn see_fault_count(&mut self, id: FaultId, count: u64) {
        if let Some((_, known)) = self.incidents.get_mut(&id) {
            *known = count;
        }
    }

    fn conclude(&mut self, report: &mut Report, _sources: &Sources) {
        let mut findings = Vec::new();
        for (incident, count) in std::mem::take(&mut self.incidents).into_values() {
            let mut finding = operands::finding(&incident)
                .or_else(|| races::finding(&incident))
                .unwrap_or_else(|| barriers::finding(&incident));
            finding.count = count;
            findings.push(finding);
        }
        excuse_racing_reads(&findings, report);
        report.add_findings(findings);
    }
}

/// Whether such a read finds its memory written depends only on which thread ran first.
fn excuse_racing_reads(races: &[Finding], report: &mut Report) {
    let mut lines = BTreeSet::new();
    for participant in races.iter().flat_map(Finding::participants) {
        if participant.access.reads() {
            lines.insert(participant.place.line());
        }
    }
    report.findings.retain(|finding| {
        finding.kind != FindingKind::UnmatchedRead
            || !lines.contains(&finding.locations[0].place.line())
    });
}
