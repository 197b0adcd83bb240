//! The lines that advice may be given on.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_findings::{NamedStream, SourcePlace};
use scabbard_trace::{CallSite, ErrorCodeFate, SiteId, WaitKind};
use serde::{Deserialize, Serialize};

use crate::Inconsistent;
use crate::catalog::Catalog;

/// About what a link between a host and a GPU carries. It ranks bytes against time.
const BYTES_PER_MICROSECOND: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct SubjectId(pub(super) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum SubjectKind {
    /// For a device, a stream or an event.
    Wait(WaitKind),
    JobBarrier,
    KernelBarrier,
    Copy,
    Fill,
    Message,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Change {
    Remove,
    /// Wait for this stream alone.
    Narrow(Arc<NamedStream>),
    /// Wait just before the statement that starts on this line.
    Move(u32),
    Skip(Redundancy),
}

/// Which executions of a transfer add nothing, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Redundancy {
    NoneIsRead,
    AllAreHeld,
    OnlyTheFirstIsNew,
    OnlyTheLastIsRead,
}

/// In the order of how much a user must know of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum ErrorCodeUse {
    Ignored,
    Unknown,
    AskedFor,
    Used,
}

/// All the calls of one function on one line.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) kind: SubjectKind,
    pub(super) call: Arc<str>,
    pub(super) place: Arc<SourcePlace>,
    pub(super) executions: u64,
    /// Microseconds for a wait, and the bytes that could be saved for a transfer.
    pub(super) cost: u64,
    pub(super) error_code: ErrorCodeUse,
    /// Something has ruled out any advice.
    pub(super) must_stay: bool,
    pub(super) change: Option<Change>,
    pub(super) ranks: BTreeSet<u32>,
    pub(super) trace: PathBuf,
}

pub(super) type SubjectKey = (String, u32, Arc<str>);

impl Subject {
    pub(super) fn key(&self) -> SubjectKey {
        key_of(&self.place, self.call.clone())
    }

    /// Adds the same line of another process. Advice stands only if both give it.
    pub(super) fn merge(&mut self, other: Self) {
        let agree = match (&self.change, &other.change) {
            (Some(own), Some(theirs)) => own.is_the_same_as(theirs),
            _ => false,
        };
        if !agree {
            self.change = None;
        }
        self.executions += other.executions;
        self.cost = self.cost.saturating_add(other.cost);
        self.error_code = self.error_code.max(other.error_code);
        self.ranks.extend(other.ranks);
    }

    /// The microseconds that it stands for.
    pub(super) fn weight(&self) -> u64 {
        match self.kind {
            SubjectKind::Copy | SubjectKind::Fill | SubjectKind::Message => {
                self.cost / BYTES_PER_MICROSECOND
            }
            _ => self.cost,
        }
    }
}

impl Change {
    fn is_the_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Remove, Self::Remove) => true,
            (Self::Narrow(own), Self::Narrow(theirs)) => {
                let own_line = own.created_at.as_deref().map(SourcePlace::line);
                let their_line = theirs.created_at.as_deref().map(SourcePlace::line);
                own_line == their_line && own.earlier_siblings == theirs.earlier_siblings
            }
            (Self::Move(own), Self::Move(theirs)) => own == theirs,
            (Self::Skip(own), Self::Skip(theirs)) => own == theirs,
            _ => false,
        }
    }
}

fn key_of(place: &SourcePlace, call: Arc<str>) -> SubjectKey {
    let (file, line) = place.line();
    (file.to_owned(), line, call)
}

#[derive(Default)]
pub(super) struct Subjects {
    all: Vec<Subject>,
    by_line: FxHashMap<SubjectKey, SubjectId>,
    by_site: FxHashMap<(SiteId, Arc<str>), SubjectId>,
    /// What the trace has said of the error codes at each site.
    fates: FxHashMap<SiteId, Vec<ErrorCodeFate>>,
}

impl Subjects {
    pub(super) fn of_call(
        &mut self,
        call: CallSite,
        kind: SubjectKind,
        catalog: &Catalog,
    ) -> Result<SubjectId, Inconsistent> {
        self.named(catalog.name(call.name)?, call.site, kind, catalog)
    }

    pub(super) fn named(
        &mut self,
        call: Arc<str>,
        site: SiteId,
        kind: SubjectKind,
        catalog: &Catalog,
    ) -> Result<SubjectId, Inconsistent> {
        if let Some(known) = self.by_site.get(&(site, call.clone())) {
            return Ok(*known);
        }
        let place = catalog.place(site)?;
        let next = SubjectId(self.all.len());
        let key = key_of(&place, call.clone());
        let id = *self.by_line.entry(key).or_insert(next);
        self.by_site.insert((site, call.clone()), id);
        if id == next {
            self.all.push(Subject {
                kind,
                call,
                must_stay: place.frame().library || place.frame().line == 0,
                place,
                executions: 0,
                cost: 0,
                error_code: ErrorCodeUse::Ignored,
                change: None,
                ranks: BTreeSet::new(),
                trace: PathBuf::new(),
            });
        }
        Ok(id)
    }

    pub(super) fn note_error_code(&mut self, site: SiteId, fate: ErrorCodeFate) {
        self.fates.entry(site).or_default().push(fate);
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = SubjectId> + use<> {
        (0..self.all.len()).map(SubjectId)
    }

    pub(super) fn finish(mut self) -> Vec<Subject> {
        for ((site, _), id) in &self.by_site {
            let fates = self.fates.get(site).map_or(&[][..], Vec::as_slice);
            let subject = &mut self.all[id.0];
            subject.error_code = subject.error_code.max(use_of(fates));
        }
        self.all
    }
}

fn use_of(fates: &[ErrorCodeFate]) -> ErrorCodeUse {
    if fates.contains(&ErrorCodeFate::AskedFor) {
        ErrorCodeUse::AskedFor
    } else if fates.contains(&ErrorCodeFate::Ignored) {
        ErrorCodeUse::Ignored
    } else if fates.contains(&ErrorCodeFate::Unknown) {
        ErrorCodeUse::Unknown
    } else {
        ErrorCodeUse::Used
    }
}

impl Index<SubjectId> for Subjects {
    type Output = Subject;

    fn index(&self, id: SubjectId) -> &Subject {
        &self.all[id.0]
    }
}

impl IndexMut<SubjectId> for Subjects {
    fn index_mut(&mut self, id: SubjectId) -> &mut Subject {
        &mut self.all[id.0]
    }
}
