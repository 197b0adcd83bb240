//! Findings about calls, and those that rest on the source.

use std::sync::Arc;

use scabbard_spmd::{Analysis, Finding, Kind};
use serde::{Deserialize, Serialize};

use crate::{Place, Report, Unchecked};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Evidence {
    #[default]
    Dynamic,
    Both,
    /// Whether a run reached any of its calls, if there was a run.
    Static {
        reached: Option<bool>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Diagnosis {
    pub what: Finding,
    pub evidence: Evidence,
    pub count: u64,
    /// Where a run made the calls.
    pub calls: Vec<Arc<Place>>,
}

impl From<Finding> for Diagnosis {
    fn from(what: Finding) -> Self {
        Self { what, evidence: Evidence::Dynamic, count: 1, calls: Vec::new() }
    }
}

impl Diagnosis {
    pub(crate) fn missing_wait(name: &str, place: &Arc<Place>) -> Self {
        let what = Finding {
            kind: Kind::MissingWait,
            title: format!("the request from `{name}` was never completed"),
            places: vec![(place.frame().clone(), "begun here".into())],
            branch: None,
            fix: "wait for it, or free it, before communication ends".into(),
            ranks: Vec::new(),
        };
        Self { calls: vec![place.clone()], ..what.into() }
    }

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
        let diagnosis = |what| Diagnosis { evidence: Evidence::Static { reached: None }, ..Diagnosis::from(what) };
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
