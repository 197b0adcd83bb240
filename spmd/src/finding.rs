use std::collections::{BTreeMap, BTreeSet};

use scabbard_trace::Frame;
use serde::{Deserialize, Serialize};

use crate::history::Parting;
use crate::program::{Program, Site};
use crate::value::{Ranks, each};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Race,
    CollectiveMismatch,
    MissingWait,
    ThreadSafety,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub title: String,
    /// The calls and accesses, each with what it does.
    pub places: Vec<(Frame, String)>,
    /// Where the ranks part, and who goes which way.
    pub branch: Option<(Frame, String)>,
    pub fix: String,
    pub ranks: Vec<u32>,
}

impl Finding {
    /// What tells it from another finding.
    pub fn identity(&self) -> (Kind, BTreeSet<(String, u32)>) {
        (self.kind, self.places.iter().map(|(frame, _)| (frame.file.clone(), frame.line)).collect())
    }
}

pub(crate) struct Draft {
    pub(crate) title: String,
    pub(crate) places: Vec<(Site, String)>,
    pub(crate) parting: Option<Parting>,
    pub(crate) fix: String,
}

#[derive(Default)]
pub(crate) struct Findings {
    drafts: BTreeMap<(Kind, Vec<Site>), (Draft, Ranks)>,
    notes: BTreeMap<String, Site>,
}

pub(crate) fn list(ranks: Ranks) -> String {
    let numbers: Vec<_> = each(ranks).map(|rank| rank.to_string()).collect();
    format!("{} {}", if numbers.len() == 1 { "rank" } else { "ranks" }, numbers.join(", "))
}

impl Findings {
    pub(crate) fn add(&mut self, kind: Kind, sites: &[Site], ranks: Ranks, draft: impl FnOnce() -> Draft) {
        let mut sites = sites.to_vec();
        sites.sort();
        self.drafts.entry((kind, sites)).or_insert_with(|| (draft(), 0)).1 |= ranks;
    }

    pub(crate) fn note(&mut self, what: String, site: Site) {
        self.notes.entry(what).or_insert(site);
    }

    pub(crate) fn finish(self, program: &Program) -> (Vec<Finding>, Vec<(String, Frame)>) {
        let findings = self.drafts.into_iter().map(|((kind, _), (Draft { title, places, parting, fix }, ranks))| {
            let branch = parting.map(|Parting { site, ways }| {
                let known = ways
                    .map(|[these, others]| format!("this way for {}, and the other for {}", list(these), list(others)));
                (
                    program.frame(site),
                    format!("the ranks part here: {}", known.unwrap_or("the condition may differ between them".into())),
                )
            });
            let places = places.into_iter().map(|(site, what)| (program.frame(site), what)).collect();
            Finding { kind, title, places, branch, fix, ranks: each(ranks).map(|rank| rank as u32).collect() }
        });
        (findings.collect(), self.notes.into_iter().map(|(what, site)| (what, program.frame(site))).collect())
    }
}
