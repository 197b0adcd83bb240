//! Compares two ranks' collectives.
//!
//! The members of a communicator must make the same collectives on it, in the same order. So the
//! two histories are cut down to the calls that both ranks are members of, and walked side by
//! side, as `diff` would. After a difference, the walk looks ahead for a line at which both call
//! again, so that one fault is not reported for every later call.
//!
//! Counts that are not known are compared only where the two ranks call from one line.

use crate::finding::{DraftFinding, FindingKind, Findings, list};
use crate::history::{Alternatives, CollectiveRecord, Histories, HistoryEntry, Signature};
use crate::value::{Ranks, Scalar, only};

/// How far ahead two histories that differ are searched for a call that they share.
const LOOK_AHEAD: usize = 64;

pub(crate) fn compare(histories: &Histories, pair: [usize; 2], findings: &mut Findings) {
    let both = only(pair[0]) | only(pair[1]);
    let [first, second] = pair.map(|rank| shared_by(&histories.entries(rank), both));
    HistoryComparison { pair, findings }.run(&first, &second);
}

/// Compares what each sends to the other, in the collectives that have a count for each rank.
pub(crate) fn compare_exchanges(histories: &Histories, pair: [usize; 2], findings: &mut Findings) {
    let both = only(pair[0]) | only(pair[1]);
    let [first, second] = pair.map(|rank| shared_by(&histories.entries(rank), both));
    HistoryComparison { pair, findings }.run_over_exchanges(&first, &second);
}

/// Only the calls that both ranks must make.
fn shared_by(entries: &[HistoryEntry], both: Ranks) -> Vec<HistoryEntry> {
    let mut kept = Vec::new();
    for entry in entries {
        match entry {
            HistoryEntry::Call(call) if call.members & both == both => kept.push(entry.clone()),
            HistoryEntry::Call(_) => {}
            HistoryEntry::Choice(choice) => keep_choice(choice, both, &mut kept),
        }
    }
    kept
}

/// What both arms begin or end with happens either way, so it is taken out of the choice.
fn keep_choice(choice: &Alternatives, both: Ranks, kept: &mut Vec<HistoryEntry>) {
    let [first, second] = choice.arms.each_ref().map(|arm| shared_by(arm, both));
    let match_strictly =
        |(mine, theirs): &(&HistoryEntry, &HistoryEntry)| are_alike(mine, theirs, true);
    let prefix = first.iter().zip(&second).take_while(match_strictly).count();
    let backwards = first[prefix..]
        .iter()
        .rev()
        .zip(second[prefix..].iter().rev());
    let suffix = backwards.take_while(match_strictly).count();
    let arms = [&first, &second].map(|arm| arm[prefix..arm.len() - suffix].to_vec());
    kept.extend_from_slice(&first[..prefix]);
    kept.extend(HistoryEntry::choice(choice.cause, arms, choice.junction));
    kept.extend_from_slice(&first[first.len() - suffix..]);
}

fn differ(mine: Scalar, theirs: Scalar) -> bool {
    mine.object != theirs.object || mine.likeness() != theirs.likeness()
}

fn signatures_differ(mine: Signature, theirs: Signature, compares_unknown_counts: bool) -> bool {
    let are_known = mine.count.as_number().is_some() && theirs.count.as_number().is_some();
    let counts_differ = (are_known || compares_unknown_counts) && differ(mine.count, theirs.count);
    let is_empty = mine.count.as_number() == Some(0);
    counts_differ || (!is_empty && differ(mine.basic_type, theirs.basic_type))
}

/// What the two disagree on. If `is_strict`, unknown counts are compared even across lines.
fn difference(
    mine: &CollectiveRecord,
    theirs: &CollectiveRecord,
    is_strict: bool,
) -> Option<&'static str> {
    if mine.name != theirs.name {
        Some("call")
    } else if mine.communicator != theirs.communicator {
        Some("communicator")
    } else if differ(mine.root, theirs.root) {
        Some("root")
    } else if differ(mine.operator, theirs.operator) {
        Some("operator")
    } else if let Some(my_data) = mine.signature
        && let Some(their_data) = theirs.signature
        && signatures_differ(my_data, their_data, is_strict || mine.site == theirs.site)
    {
        Some("type or count")
    } else {
        None
    }
}

fn are_alike(mine: &HistoryEntry, theirs: &HistoryEntry, is_strict: bool) -> bool {
    let same = |mine: &[HistoryEntry], theirs: &[HistoryEntry]| {
        let mut pairs = mine.iter().zip(theirs);
        mine.len() == theirs.len() && pairs.all(|(mine, theirs)| are_alike(mine, theirs, is_strict))
    };
    match (mine, theirs) {
        (HistoryEntry::Call(mine), HistoryEntry::Call(theirs)) => {
            difference(mine, theirs, is_strict).is_none()
        }
        (HistoryEntry::Choice(mine), HistoryEntry::Choice(theirs))
            if mine.cause == theirs.cause =>
        {
            // The order of the arms depends on the layout of the code.
            let [a, b] = &mine.arms;
            let [c, d] = &theirs.arms;
            (same(a, c) && same(b, d)) || (same(a, d) && same(b, c))
        }
        _ => false,
    }
}

/// How many entries of each to pass, fewest first, for both to be at one line or at their ends.
fn next_in_step(first: &[HistoryEntry], second: &[HistoryEntry]) -> (usize, usize) {
    let ends = (first.len(), second.len());
    for total in 1..LOOK_AHEAD {
        for in_first in 0..=total {
            let in_second = total - in_first;
            let is_in_step = match (first.get(in_first), second.get(in_second)) {
                (Some(mine), Some(theirs)) => are_at_one_site(mine, theirs),
                _ => (in_first, in_second) == ends,
            };
            if is_in_step {
                return (in_first, in_second);
            }
        }
    }
    ends
}

fn are_at_one_site(mine: &HistoryEntry, theirs: &HistoryEntry) -> bool {
    mine.first_call().site == theirs.first_call().site
}

struct HistoryComparison<'a> {
    pair: [usize; 2],
    findings: &'a mut Findings,
}

impl HistoryComparison<'_> {
    fn run(&mut self, mut first: &[HistoryEntry], mut second: &[HistoryEntry]) {
        while !first.is_empty() || !second.is_empty() {
            let (in_first, in_second) = self.compare_heads(first, second);
            debug_assert!(in_first + in_second > 0, "the walk always advances");
            first = &first[in_first..];
            second = &second[in_second..];
        }
    }

    /// Goes only as far as the two agree in everything else.
    fn run_over_exchanges(&mut self, first: &[HistoryEntry], second: &[HistoryEntry]) {
        for (mine, theirs) in first.iter().zip(second) {
            if !are_alike(mine, theirs, false) {
                return;
            }
            match (mine, theirs) {
                (HistoryEntry::Call(mine), HistoryEntry::Call(theirs)) => {
                    let [one, other] = self.pair;
                    self.compare_exchange([(one, mine), (other, theirs)]);
                    self.compare_exchange([(other, theirs), (one, mine)]);
                }
                (HistoryEntry::Choice(mine), HistoryEntry::Choice(theirs))
                    if mine.junction.serial == theirs.junction.serial =>
                {
                    self.run_over_exchanges(&mine.arms[0], &theirs.arms[0]);
                    self.run_over_exchanges(&mine.arms[1], &theirs.arms[1]);
                }
                _ => {}
            }
        }
    }

    fn compare_exchange(&mut self, ends: [(usize, &CollectiveRecord); 2]) {
        let [(sender, sending), (receiver, receiving)] = ends;
        let sent = sending.exchanges.get(receiver).and_then(|with| with.sent);
        let received = receiving
            .exchanges
            .get(sender)
            .and_then(|with| with.received);
        let (Some(sent), Some(received)) = (sent, received) else {
            return;
        };
        let is_known = |side: Signature| side.count.as_number().is_some();
        if !is_known(sent) || !is_known(received) || !signatures_differ(sent, received, false) {
            return;
        }
        let sends = format!(
            "rank {sender} sends {} to rank {receiver}",
            sent.count.number
        );
        let expects = format!("expects {}", received.count.number);
        let places = if sending.site == receiving.site {
            vec![(sending.site, format!("{sends}, which {expects}"))]
        } else {
            let expects = format!("rank {receiver} {expects}");
            vec![(sending.site, sends), (receiving.site, expects)]
        };
        let sites: Vec<_> = places.iter().map(|(site, _)| *site).collect();
        let draft = || DraftFinding {
            title: format!(
                "ranks disagree on the type or count of a block of `{}`",
                sending.name
            ),
            places,
            parting: None,
            fix: "give each block the same type and count at its sender and its receiver".into(),
        };
        let both = only(sender) | only(receiver);
        self.findings
            .add(FindingKind::CollectiveMismatch, &sites, both, draft);
    }

    /// Returns how many entries of each it has dealt with.
    fn compare_heads(&mut self, first: &[HistoryEntry], second: &[HistoryEntry]) -> (usize, usize) {
        let (in_first, in_second) = next_in_step(first, second);
        if let Some(mine) = first.first()
            && let Some(theirs) = second.first()
        {
            let is_a_match = are_alike(mine, theirs, false);
            if are_at_one_site(mine, theirs) {
                if !is_a_match {
                    self.explain(mine, theirs);
                }
                return (1, 1);
            }
            // The same calls at different lines are a match, unless one rank has more to go and is
            // only out of step.
            let both_skip = in_first > 0 && in_second > 0;
            if is_a_match && (both_skip || first.len() == second.len()) {
                return (1, 1);
            }
            if both_skip {
                self.explain(mine, theirs);
                return (in_first, in_second);
            }
        }
        if in_first > 0 {
            self.report_skipped(self.pair[0], &first[0]);
        } else {
            self.report_skipped(self.pair[1], &second[0]);
        }
        (in_first, in_second)
    }

    /// Reports why two entries that should match do not.
    fn explain(&mut self, mine: &HistoryEntry, theirs: &HistoryEntry) {
        if let (HistoryEntry::Choice(mine), HistoryEntry::Choice(theirs)) = (mine, theirs)
            && mine.cause == theirs.cause
        {
            let mut their_arms = theirs.arms.each_ref();
            if mine.arms[0].is_empty() != theirs.arms[0].is_empty() {
                their_arms.reverse();
            }
            self.run(&mine.arms[0], their_arms[0]);
            self.run(&mine.arms[1], their_arms[1]);
        } else if let Some(what) = difference(mine.first_call(), theirs.first_call(), false) {
            self.report_mismatch(mine, theirs, what);
        } else if matches!(mine, HistoryEntry::Choice(_)) {
            self.report_skipped(self.pair[0], mine);
        } else {
            self.report_skipped(self.pair[1], theirs);
        }
    }

    fn report_mismatch(&mut self, mine: &HistoryEntry, theirs: &HistoryEntry, what: &str) {
        let first = mine.first_call();
        let second = theirs.first_call();
        let name = &first.name;
        let [one, other] = self.pair.map(|rank| list(only(rank)));
        let places = if first.site == second.site {
            let label = format!("{one} and {other} call `{name}` with a different {what}");
            vec![(first.site, label)]
        } else {
            vec![
                (first.site, format!("{one} calls `{name}`")),
                (
                    second.site,
                    format!("{other} calls `{}` instead", second.name),
                ),
            ]
        };
        let sites: Vec<_> = places.iter().map(|(site, _)| *site).collect();
        let draft = || DraftFinding {
            title: format!("ranks disagree on the {what} where one makes `{name}`"),
            places,
            parting: mine.parting().or(theirs.parting()),
            fix: format!("make every member of the communicator give the same {what} here"),
        };
        let both = only(self.pair[0]) | only(self.pair[1]);
        self.findings
            .add(FindingKind::CollectiveMismatch, &sites, both, draft);
    }

    /// `rank` makes the call, and the other does not.
    fn report_skipped(&mut self, rank: usize, entry: &HistoryEntry) {
        let call = entry.first_call();
        let verb = match entry {
            HistoryEntry::Call(_) => "skip",
            HistoryEntry::Choice(_) => "may skip",
        };
        let label = "every member of the communicator must make this call, equally often";
        let fix = "move the call out of the branch, or have the ranks agree on the condition \
            first, as with an all-reduce";
        let draft = || DraftFinding {
            title: format!("some ranks {verb} `{}`", call.name),
            places: vec![(call.site, label.into())],
            parting: entry.parting(),
            fix: fix.into(),
        };
        self.findings.add(
            FindingKind::CollectiveMismatch,
            &[call.site],
            only(rank),
            draft,
        );
    }
}
