//! All that a check of a run, or of a program's source, has to say.

use std::path::PathBuf;

use scabbard_findings::{Finding, SourcePlace, Unchecked, merge_findings};
use scabbard_spmd::Analysis;
use scabbard_trace::{ModuleIdentity, WorkKind};
use serde::{Deserialize, Serialize};

use crate::{Digest, MemoryCoverage, ProcessAdvice, Sharer};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// In source order, so that reports do not depend on timing.
    pub findings: Vec<Finding>,
    /// With the costliest first. `None` unless it was asked for.
    pub advice: Option<Vec<Finding>>,
    /// What was looked for, which is all that "clean" claims.
    pub subjects: Vec<String>,
    pub memory_coverage: MemoryCoverage,
    /// A kernel has used ordinary host memory, which only some machines allow.
    pub needs_unified_memory: bool,
    /// The program was ended early, as its user asked.
    pub was_stopped: bool,
    /// The numbers of ranks that the source was checked for, if there was no run.
    pub analysed_ranks: Option<Vec<u32>>,
    pub checked: Checked,
    pub unchecked: Vec<Unchecked>,
    pub modules: Vec<ModuleIdentity>,
    pub traces: Vec<PathBuf>,
    /// Until they have been checked against each other.
    pub digests: Vec<Digest>,
    pub sharers: Vec<Sharer>,
    pub advice_of_processes: Vec<ProcessAdvice>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Checked {
    pub modules: u64,
    pub threads: u64,
    pub streams: u64,
    pub kernels: u64,
    /// Those of them whose threads were checked against each other.
    pub watched_kernels: u64,
    /// Those of them that had got some way when the run was stopped.
    pub partial_kernels: u64,
    /// Seen, but not checked.
    pub prebuilt_kernels: u64,
    pub transfers: u64,
    pub ranks: u64,
    /// Of MPI and the like, that held a buffer.
    pub calls: u64,
    /// Launches, transfers and callbacks that the user asked to leave out.
    pub left_out: u64,
}

impl Checked {
    /// The count that has work of this kind, if any does.
    pub(crate) fn count_of(&mut self, kind: WorkKind) -> Option<&mut u64> {
        match kind {
            WorkKind::Kernel => Some(&mut self.kernels),
            WorkKind::PrebuiltKernel => Some(&mut self.prebuilt_kernels),
            WorkKind::Transfer => Some(&mut self.transfers),
            WorkKind::LeftOut => Some(&mut self.left_out),
            WorkKind::Callback => None,
        }
    }

    fn add(&mut self, other: Self) {
        // A job's ranks all load the same files.
        let are_ranks = self.ranks > 0 && other.ranks > 0;
        self.modules = if are_ranks {
            self.modules.max(other.modules)
        } else {
            self.modules + other.modules
        };
        self.ranks += other.ranks;
        self.calls += other.calls;
        self.threads += other.threads;
        self.streams += other.streams;
        self.kernels += other.kernels;
        self.watched_kernels += other.watched_kernels;
        self.partial_kernels += other.partial_kernels;
        self.prebuilt_kernels += other.prebuilt_kernels;
        self.transfers += other.transfers;
        self.left_out += other.left_out;
    }
}

impl Report {
    pub fn is_complete(&self) -> bool {
        !self.unchecked.iter().any(|unchecked| unchecked.fatal)
    }

    /// Says why the run cannot be called clean.
    pub fn mark_incomplete(&mut self, why: impl ToString) {
        self.unchecked.push(Unchecked {
            what: why.to_string(),
            place: None,
            fatal: true,
        });
    }

    /// Adds the report of another process.
    pub fn merge(&mut self, other: Self) {
        self.add_findings(other.findings);
        self.checked.add(other.checked);
        self.memory_coverage.merge(other.memory_coverage);
        self.needs_unified_memory |= other.needs_unified_memory;
        self.was_stopped |= other.was_stopped;
        self.digests.extend(other.digests);
        self.sharers.extend(other.sharers);
        self.advice_of_processes.extend(other.advice_of_processes);
        self.modules.extend(other.modules);
        self.traces.extend(other.traces);
        for subject in other.subjects {
            if !self.subjects.contains(&subject) {
                self.subjects.push(subject);
            }
        }
        for new in other.unchecked {
            let is_the_same = |old: &Unchecked| {
                old.what == new.what
                    && old.place.as_deref().map(SourcePlace::line)
                        == new.place.as_deref().map(SourcePlace::line)
            };
            if !self.unchecked.iter().any(is_the_same) {
                self.unchecked.push(new);
            }
        }
    }

    pub(crate) fn add_findings(&mut self, new: Vec<Finding>) {
        if !new.is_empty() {
            self.findings = merge_findings(self.findings.drain(..).chain(new));
        }
    }

    /// The process was this rank of a job.
    pub(crate) fn belong_to(&mut self, digest: Digest) {
        for finding in &mut self.findings {
            finding.ranks = [digest.rank].into();
        }
        self.checked.ranks = 1;
        self.digests.push(digest);
    }
}

impl From<Analysis> for Report {
    fn from(analysis: Analysis) -> Self {
        let mut report = Self {
            findings: analysis.findings,
            subjects: scabbard_spmd::SUBJECTS.map(String::from).into(),
            analysed_ranks: Some(analysis.ranks),
            unchecked: analysis.notes,
            ..Self::default()
        };
        if let Some(why) = analysis.failure {
            report.mark_incomplete(why);
        }
        report
    }
}
