//! Compares the members' collectives on each group. After the first difference, the rest would only be out of step.

use std::collections::BTreeMap;
use std::sync::Arc;

use scabbard_spmd::{Finding, Kind};
use scabbard_trace::{Collective, Stage};

use super::Digest;
use crate::{Diagnosis, Place, Report};

type Call = (Collective, Arc<str>, Arc<Place>);

fn difference((mine, name, _): &Call, (theirs, other, _): &Call) -> Option<&'static str> {
    let differ =
        |first: Option<u64>, second: Option<u64>| first.zip(second).is_some_and(|(first, second)| first != second);
    let reasons = [
        ("call", name != other),
        ("root", differ(mine.root.map(u64::from), theirs.root.map(u64::from))),
        ("operator", differ(mine.operator, theirs.operator)),
        ("type or count", differ(mine.bytes, theirs.bytes) || differ(mine.element, theirs.element)),
    ];
    reasons.into_iter().find(|(_, differs)| *differs).map(|(what, _)| what)
}

fn mismatch(what: &str, sides: [(&Digest, &Call); 2]) -> Diagnosis {
    let [(first, (_, name, place)), (second, (_, other, theirs))] = sides;
    let (one, two) = (first.rank, second.rank);
    let places = if place.line() == theirs.line() {
        vec![(place.frame().clone(), format!("ranks {one} and {two} called `{name}` with a different {what}"))]
    } else {
        vec![
            (place.frame().clone(), format!("rank {one} called `{name}`")),
            (theirs.frame().clone(), format!("rank {two} called `{other}` instead")),
        ]
    };
    let (title, fix) = (
        format!("ranks disagree on the {what} where one makes `{name}`"),
        format!("make every member of the communicator give the same {what} here"),
    );
    let ranks = vec![one.min(two), one.max(two)];
    let what = Finding { kind: Kind::CollectiveMismatch, title, places, branch: None, fix, ranks };
    Diagnosis { calls: [place, theirs].into_iter().take(what.places.len()).cloned().collect(), ..what.into() }
}

fn skipped((maker, (_, name, place)): (&Digest, &Call), skipper: &Digest) -> Diagnosis {
    let label = format!("rank {} made this call, and rank {} ended without it", maker.rank, skipper.rank);
    let what = Finding {
        kind: Kind::CollectiveMismatch,
        title: format!("some ranks skip `{name}`"),
        places: vec![(place.frame().clone(), label)],
        branch: None,
        fix: "have every member of the communicator make the call".into(),
        ranks: vec![maker.rank.min(skipper.rank), maker.rank.max(skipper.rank)],
    };
    Diagnosis { calls: vec![place.clone()], ..what.into() }
}

pub(super) fn compare(ranks: &[Digest], report: &mut Report) {
    let mut groups = BTreeMap::<u64, BTreeMap<usize, Vec<&Call>>>::new();
    for (index, digest) in ranks.iter().enumerate() {
        for call in &digest.collectives {
            let calls = groups.entry(call.0.group).or_default().entry(index).or_default();
            calls.extend(matches!(call.0.stage, Stage::Blocking | Stage::NonBlocking).then_some(call));
        }
    }
    let last_of = |index: usize| ranks[index].collectives.iter().rfind(|call| call.0.stage != Stage::Joining);
    let count = |group: u64, index: usize| groups[&group].get(&index).map(Vec::len);
    for members in groups.values() {
        let Some((leader, longest)) = members.iter().rev().max_by_key(|(_, calls)| calls.len()) else { continue };
        let first_fault = |(member, calls): (&usize, &Vec<&Call>)| {
            let sides = |mine, theirs| [(&ranks[*leader], mine), (&ranks[*member], theirs)];
            let pairs = longest.iter().zip(calls).enumerate();
            let found = pairs.into_iter().find_map(|(at, (mine, theirs))| {
                Some((at, mismatch(difference(mine, theirs)?, sides(*mine, *theirs))))
            });
            found.or_else(|| {
                let (missed, last) = (*longest.get(calls.len())?, last_of(*member)?);
                // A rank that was killed may only have been slow, unless each of the two is waiting for the other.
                let is_waiting = |index: usize, call: &Call| {
                    call.0.stage == Stage::Blocking && last_of(index).is_some_and(|it| std::ptr::eq(it, call))
                };
                let is_ahead =
                    count(last.0.group, *leader).is_some_and(|theirs| Some(theirs) < count(last.0.group, *member));
                let is_deadlocked = is_ahead && is_waiting(*leader, missed) && is_waiting(*member, last);
                match last.0.stage {
                    Stage::Ending => Some((calls.len(), skipped((&ranks[*leader], missed), &ranks[*member]))),
                    _ => is_deadlocked.then(|| (calls.len(), mismatch("communicator", sides(missed, last)))),
                }
            })
        };
        let faults: Vec<_> = members.iter().filter_map(first_fault).collect();
        let first = faults.iter().map(|(at, _)| *at).min();
        faults
            .into_iter()
            .filter(|(at, _)| Some(*at) == first)
            .for_each(|(_, diagnosis)| report.add_diagnosis(diagnosis));
    }
}
