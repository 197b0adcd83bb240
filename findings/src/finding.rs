//! The one shape that every finding has, and how instances are merged into it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use scabbard_trace::{Frame, GridThread};
use serde::{Deserialize, Serialize};

use crate::{FaultScene, FindingKind, Level, NamedMemory, Participant, SourcePlace};

/// All instances of one kind of fault at one set of source lines. Its details describe one of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub title: String,
    /// The accesses or calls at fault. Accesses are in the order of their issue.
    pub locations: Vec<FindingLocation>,
    /// Where the ranks part, and who goes which way.
    pub branch: Option<FindingLocation>,
    pub first_byte: Option<FirstByte>,
    /// Of a memory error.
    pub scene: Option<FaultScene>,
    pub notes: Vec<String>,
    /// What a reader should know before deciding that it is of no concern.
    pub caveat: Option<String>,
    pub fix: String,
    pub evidence: Evidence,
    /// It breaks the rules in a way that does no harm in practice.
    pub is_harmless: bool,
    pub count: u64,
    /// Those that had a part in it, in a job.
    pub ranks: BTreeSet<u32>,
    /// How many of those its labels name. A report lists the ranks only if there are more.
    pub named_ranks: usize,
    /// The file that has the instance, unless it is between ranks.
    pub trace: Option<PathBuf>,
    /// What the call cost in all its executions, for advice that a run has measured.
    pub cost: Option<Cost>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cost {
    /// The host stood waiting for so long.
    Microseconds(u64),
    Bytes(u64),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FindingLocation {
    pub place: Arc<SourcePlace>,
    /// What happens there.
    pub label: String,
    /// If a run made an access there.
    pub participant: Option<Participant>,
    /// If the finding is among the threads of one launch.
    pub thread: Option<GridThread>,
}

/// The lowest byte that a finding is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FirstByte {
    /// In ordinary host memory.
    Address(u64),
    In {
        memory: Arc<NamedMemory>,
        offset: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Evidence {
    Dynamic,
    Both,
    Static {
        /// Whether a run reached any of its lines, if there was a run.
        reached: Option<bool>,
    },
}

/// What tells one finding from another. Reports are in this order, and baselines number lookalike
/// findings by it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FindingIdentity {
    has_no_accesses: bool,
    pub lines: BTreeSet<(String, u32)>,
    /// With both kinds of race as one.
    pub kind: FindingKind,
}

/// Something that a check did not look at.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unchecked {
    pub what: String,
    pub place: Option<Arc<SourcePlace>>,
    /// The program cannot be called clean.
    pub fatal: bool,
}

impl Finding {
    /// One instance, which a run has shown.
    pub fn new(
        kind: FindingKind,
        title: String,
        locations: Vec<FindingLocation>,
        fix: String,
    ) -> Self {
        debug_assert!(!locations.is_empty(), "a finding is known by its lines");
        Self {
            kind,
            title,
            locations,
            branch: None,
            first_byte: None,
            scene: None,
            notes: Vec::new(),
            caveat: None,
            fix,
            evidence: Evidence::Dynamic,
            is_harmless: false,
            count: 1,
            ranks: BTreeSet::new(),
            named_ranks: 0,
            trace: None,
            cost: None,
        }
    }

    /// Where there was a run, only what that has shown fails the check.
    pub fn level(&self) -> Level {
        match self.evidence {
            Evidence::Static { reached: Some(_) } => Level::Note,
            _ if self.is_harmless => Level::Note,
            _ => self.kind.level(),
        }
    }

    /// Reports leave these out unless they are asked for. A note on a call is always shown.
    pub fn is_a_harmless_race(&self) -> bool {
        self.is_harmless
            && !matches!(
                self.kind,
                FindingKind::MessageMismatch | FindingKind::ApiError | FindingKind::ThreadSafety
            )
    }

    pub fn participants(&self) -> impl Iterator<Item = &Participant> {
        self.locations
            .iter()
            .filter_map(|location| location.participant.as_ref())
    }

    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.locations.iter().map(|location| location.place.frame())
    }

    pub fn identity(&self) -> FindingIdentity {
        FindingIdentity {
            has_no_accesses: self.participants().next().is_none(),
            lines: self
                .frames()
                .map(|frame| (frame.file.clone(), frame.line))
                .collect(),
            kind: self.kind.without_timing(),
        }
    }
}

impl Unchecked {
    pub fn level(&self) -> Level {
        if self.fatal {
            Level::Error
        } else {
            Level::Note
        }
    }

    pub fn heading(&self) -> &'static str {
        if self.fatal {
            "incomplete"
        } else {
            "not checked"
        }
    }
}

impl FindingLocation {
    pub fn new(place: Arc<SourcePlace>, label: String) -> Self {
        Self {
            place,
            label,
            participant: None,
            thread: None,
        }
    }
}

impl FirstByte {
    /// `offset` is into the whole allocation, of which `memory` may be a part. With no memory, it
    /// is an address.
    pub fn new(memory: Option<Arc<NamedMemory>>, offset: u64) -> Self {
        match memory {
            Some(memory) => Self::In {
                offset: offset.saturating_sub(memory.start),
                memory,
            },
            None => Self::Address(offset),
        }
    }
}

/// Makes one finding of those with the same identity, which describes the most severe, and sorts
/// them.
pub fn merge_findings(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut merged = BTreeMap::new();
    for mut finding in findings {
        match merged.entry(finding.identity()) {
            Entry::Vacant(entry) => {
                entry.insert(finding);
            }
            Entry::Occupied(entry) => {
                let kept = entry.into_mut();
                if finding.level() > kept.level() {
                    std::mem::swap(kept, &mut finding);
                }
                if finding.is_harmless == kept.is_harmless {
                    kept.count = kept.count.saturating_add(finding.count);
                }
                kept.ranks.extend(finding.ranks);
            }
        }
    }
    merged.into_values().collect()
}
