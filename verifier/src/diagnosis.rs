//! Findings about calls, and those that rest on the source.

use scabbard_spmd::{Analysis, Kind};

use crate::{Place, Report, Unchecked};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Evidence {
    #[default]
    Dynamic,
    Both,
    /// Whether a run reached all its calls, if there was a run.
    Static {
        reached: Option<bool>,
    },
}

#[derive(Debug)]
pub struct Diagnosis {
    pub what: scabbard_spmd::Finding,
    pub evidence: Evidence,
    pub count: u64,
}

impl Diagnosis {
    /// As under `run` and `verif`, where only what the run has shown fails.
    pub fn is_a_note(&self) -> bool {
        matches!(self.evidence, Evidence::Static { reached: Some(_) })
    }

    pub fn is_an_error(&self) -> bool {
        self.what.kind != Kind::MissingWait
    }
}

impl From<Analysis> for Report {
    fn from(analysis: Analysis) -> Self {
        let diagnosis = |what| Diagnosis { what, evidence: Evidence::Static { reached: None }, count: 1 };
        let note = |(what, frame)| Unchecked { what, place: Some(Place::new(vec![frame]).into()), fatal: false };
        let mut report = Self {
            diagnoses: analysis.findings.into_iter().map(diagnosis).collect(),
            unchecked: analysis.notes.into_iter().map(note).collect(),
            ..Self::default()
        };
        report.analysed_ranks = Some(analysis.ranks);
        analysis.failure.into_iter().for_each(|why| report.mark_incomplete(why));
        report
    }
}
