use std::sync::Arc;

use crate::findings::Findings;
use crate::{Diagnosis, Finding, Place};

#[derive(Debug, Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub diagnoses: Vec<Diagnosis>,
    /// The numbers of ranks that the source was checked for, if there was no run.
    pub analysed_ranks: Option<Vec<u32>>,
    pub checked: Checked,
    pub unchecked: Vec<Unchecked>,
    pub modules: Vec<scabbard_trace::ModuleIdentity>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Checked {
    pub modules: u64,
    pub threads: u64,
    pub streams: u64,
    pub kernels: u64,
    /// Seen, but not checked.
    pub prebuilt_kernels: u64,
    pub transfers: u64,
    /// Launches, transfers and callbacks that the user asked to leave out.
    pub left_out: u64,
}

#[derive(Debug)]
pub struct Unchecked {
    pub what: String,
    pub place: Option<Arc<Place>>,
    /// The run cannot be called clean.
    pub fatal: bool,
}

impl Report {
    pub fn is_complete(&self) -> bool {
        !self.unchecked.iter().any(|unchecked| unchecked.fatal)
    }

    /// The findings that are more than notes.
    pub fn failures(&self) -> usize {
        self.findings.len() + self.diagnoses.iter().filter(|it| !it.is_a_note()).count()
    }

    /// Adds the report of another process.
    pub fn merge(&mut self, other: Self) {
        let mut findings = Findings::default();
        self.findings.drain(..).chain(other.findings).for_each(|finding| findings.merge(finding));
        self.findings = findings.into_sorted();
        self.checked.modules += other.checked.modules;
        self.checked.threads += other.checked.threads;
        self.checked.streams += other.checked.streams;
        self.checked.kernels += other.checked.kernels;
        self.checked.prebuilt_kernels += other.checked.prebuilt_kernels;
        self.checked.transfers += other.checked.transfers;
        self.checked.left_out += other.checked.left_out;
        self.modules.extend(other.modules);
        self.unchecked.extend(other.unchecked);
    }

    /// Says why the run cannot be called clean.
    pub fn mark_incomplete(&mut self, why: impl ToString) {
        self.unchecked.push(Unchecked { what: why.to_string(), place: None, fatal: true });
    }
}
