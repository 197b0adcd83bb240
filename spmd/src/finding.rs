//! Collects what the analysis finds, once for each set of sites.

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use scabbard_findings::FindingKind;
use scabbard_findings::{Evidence, Finding, FindingLocation, SourcePlace, Unchecked, words};

use crate::history::Parting;
use crate::program::{LinkedProgram, UserSite};
use crate::value::{Ranks, each};

/// A finding's words, before its sites are turned into source lines.
pub(crate) struct DraftFinding {
    pub(crate) title: String,
    pub(crate) places: Vec<(UserSite, String)>,
    pub(crate) parting: Option<Parting>,
    pub(crate) fix: String,
}

#[derive(Default)]
pub(crate) struct Findings {
    drafts: BTreeMap<(FindingKind, Vec<UserSite>), (DraftFinding, Ranks)>,
    notes: BTreeMap<String, UserSite>,
}

pub(crate) fn list(ranks: Ranks) -> String {
    let numbers: Vec<_> = each(ranks).map(|rank| rank.to_string()).collect();
    format!(
        "{} {}",
        if numbers.len() == 1 { "rank" } else { "ranks" },
        numbers.join(", ")
    )
}

pub(crate) fn is_about_messages(kind: FindingKind) -> bool {
    matches!(kind, FindingKind::Deadlock | FindingKind::MessageMismatch)
}

impl Findings {
    pub(crate) fn has_any(&self, kind: FindingKind) -> bool {
        self.drafts.keys().any(|(found, _)| *found == kind)
    }

    pub(crate) fn has_at(&self, kind: FindingKind, site: UserSite) -> bool {
        self.drafts.contains_key(&(kind, vec![site]))
    }

    /// `draft` is called only for the first instance at these sites. Later ones add their ranks.
    pub(crate) fn add(
        &mut self,
        kind: FindingKind,
        sites: &[UserSite],
        ranks: Ranks,
        draft: impl FnOnce() -> DraftFinding,
    ) {
        let mut sites = sites.to_vec();
        sites.sort();
        let entry = self.drafts.entry((kind, sites));
        let (_, known_ranks) = entry.or_insert_with(|| (draft(), 0));
        *known_ranks |= ranks;
    }

    pub(crate) fn note(&mut self, what: String, site: UserSite) {
        self.notes.entry(what).or_insert(site);
    }

    pub(crate) fn finish(self, program: &LinkedProgram) -> (Vec<Finding>, Vec<Unchecked>) {
        let place = |site| Arc::new(SourcePlace::new(vec![program.frame(site)]));
        let mut findings = Vec::new();
        for ((kind, _), (draft, ranks)) in self.drafts {
            let locations = draft.places.iter().map(|(site, label)| {
                FindingLocation::new(place(*site), words::with_symbols(label))
            });
            let mut finding = Finding::new(
                kind,
                words::with_symbols(&draft.title),
                locations.collect(),
                draft.fix,
            );
            finding.branch = draft
                .parting
                .map(|parting| FindingLocation::new(place(parting.site), label_of(&parting)));
            finding.evidence = Evidence::Static { reached: None };
            finding.ranks = each(ranks).map(|rank| rank as u32).collect();
            if kind == FindingKind::CollectiveMismatch || is_about_messages(kind) {
                // It is found by comparing ranks, and its labels speak for both.
                finding.named_ranks = 2;
            }
            findings.push(finding);
        }
        let notes = self.notes.into_iter().map(|(what, site)| Unchecked {
            what,
            place: Some(place(site)),
            fatal: false,
        });
        (findings, notes.collect())
    }
}

fn label_of(parting: &Parting) -> String {
    match parting.ways {
        Some([these, others]) => {
            format!(
                "the ranks part here: this way for {}, and the other for {}",
                list(these),
                list(others)
            )
        }
        None => "the ranks part here: the condition may differ between them".into(),
    }
}
