//! Groups races by their pair of source lines.

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use scabbard_findings::{FindingKind, FirstByte, Participant, Sources};
use scabbard_trace::Access;

use super::wording;
use crate::Report;
use crate::lines::LinePair;

/// One instance, which stands for `count` of them.
pub(crate) struct Race {
    pub(crate) kind: FindingKind,
    /// In the order of their issue. Between ranks, the first is a remote access.
    pub(crate) first: Participant,
    pub(crate) second: Participant,
    pub(crate) first_byte: FirstByte,
    /// Whether the program orders the issue of the first before the second. If not, their threads
    /// race too, and which of them came first is only timing.
    pub(crate) are_issued_in_order: bool,
    /// The rank whose memory it is, if it is between ranks.
    pub(crate) target: Option<u32>,
    pub(crate) count: u64,
}

impl Race {
    /// False if one side is code that was not seen, which may not have touched the bytes at all.
    fn is_proven(&self) -> bool {
        self.first.access != Access::UNSEEN && self.second.access != Access::UNSEEN
    }

    fn severity(&self) -> impl Ord + use<> {
        (self.is_proven(), self.kind.level())
    }
}

/// Each pair of lines keeps its most severe instance, and the ranks that had a part in any.
#[derive(Default)]
pub(crate) struct RaceTable(FxHashMap<LinePair, (Race, BTreeSet<u32>)>);

impl RaceTable {
    pub(crate) fn add(&mut self, lines: LinePair, mut race: Race) {
        let ranks = [race.first.rank, race.second.rank].into_iter().flatten();
        match self.0.entry(lines) {
            Entry::Vacant(entry) => {
                entry.insert((race, ranks.collect()));
            }
            Entry::Occupied(entry) => {
                let (kept, known_ranks) = entry.into_mut();
                if race.severity() > kept.severity() {
                    std::mem::swap(kept, &mut race);
                }
                kept.count += race.count;
                known_ranks.extend(ranks);
            }
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn report(self, report: &mut Report, sources: &Sources) {
        let mut findings = Vec::new();
        let mut unproven = BTreeSet::new();
        for (race, ranks) in self.0.into_values() {
            if race.is_proven() {
                let mut finding = wording::finding(race, sources);
                finding.ranks = ranks;
                findings.push(finding);
            } else {
                unproven.insert(wording::unproven(&race, sources));
            }
        }
        report.add_findings(findings);
        for why in unproven {
            report.mark_incomplete(why);
        }
    }
}
