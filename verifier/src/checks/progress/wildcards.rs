//! Finds the other messages that a receive from any source could have got.
//!
//! A message could have come instead unless its send followed from the receive's completion. To
//! know that, one pass over the job works out how much of the receiver's run each send has heard of.
//! A pass for every rank would be quadratic, so only a few ranks are looked at for each line.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use scabbard_findings::{Finding, FindingLocation};
use scabbard_trace::{Operation, SendMode};

use super::mismatches::{end_of_message, message_finding, misfit};
use super::pairing::{EntryId, Pairing, Partner};

const RANKS_FOR_A_LINE: usize = 4;
/// How far into one sender's messages to look for one with the right tag.
const MOST_SKIPPED: usize = 16;
/// For one rank, a limit on its receives times its senders.
const MOST_CANDIDATES: usize = 10_000_000;

/// `order` has the rank of each wait, in an order in which the run could have passed them.
pub(super) fn find(pairing: &Pairing, order: &[u32]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut looks_by_line = BTreeMap::<_, usize>::new();
    // Such ranks are ordered in ways that the ledgers do not show.
    let is_order_whole = pairing
        .ranks
        .iter()
        .all(|rank| !rank.has_windows() && !rank.ledger.is_concurrent);
    for rank in 0..pairing.ranks.len() as u32 {
        let mut receives = Vec::new();
        let mut calls = FxHashSet::default();
        let mut is_wanted = false;
        for (id, entry) in pairing.entries(rank) {
            if !matches!(entry.operation, Operation::Receive { from: None, .. })
                || !entry.is_complete
            {
                continue;
            }
            receives.push(id);
            if calls.insert(entry.call) {
                let line = pairing.ledger(rank).call_of(id.index).place.line();
                let looks = looks_by_line.entry(line).or_default();
                *looks += 1;
                is_wanted |= *looks <= RANKS_FOR_A_LINE;
            }
        }
        if is_wanted {
            findings.extend(of_rank(pairing, order, rank, &receives, is_order_whole));
        }
    }
    findings
}

/// For each entry of the job, how many of `receiver`'s waits are known to have ended when it begins.
fn spread_news(pairing: &Pairing, order: &[u32], receiver: u32) -> Vec<Vec<u32>> {
    let size = pairing.ranks.len();
    let mut heard: Vec<Vec<u32>> = vec![Vec::new(); size];
    let mut of_rounds = vec![0; pairing.rounds.len()];
    let mut of_ranks = vec![0; size];
    let mut passed = vec![0; size];
    let begin_next = |rank: u32,
                      next_wait: usize,
                      news: u32,
                      heard: &mut Vec<Vec<u32>>,
                      of_rounds: &mut [u32]| {
        let ledger = pairing.ledger(rank);
        let end = ledger
            .waits
            .get(next_wait)
            .map_or(ledger.entries.len() as u32, |wait| wait.begun);
        for index in heard[rank as usize].len() as u32..end {
            heard[rank as usize].push(news);
            if let Partner::Round(round) = pairing.partner(EntryId { rank, index }) {
                of_rounds[round as usize] = news.max(of_rounds[round as usize]);
            }
        }
    };
    for rank in 0..size as u32 {
        begin_next(rank, 0, 0, &mut heard, &mut of_rounds);
    }
    for rank in order.iter().copied() {
        let own = rank as usize;
        let mut news = of_ranks[own];
        for index in &pairing.ledger(rank).waits[passed[own]].entries {
            let id = EntryId {
                rank,
                index: *index,
            };
            let learns = match pairing.entry(id).operation {
                Operation::Send { mode, .. } => mode == SendMode::Synchronous,
                _ => true,
            };
            let theirs = match pairing.partner(id) {
                Partner::Entry(other) if learns => {
                    heard[other.rank as usize].get(other.index as usize)
                }
                Partner::Round(round) => of_rounds.get(round as usize),
                _ => None,
            };
            news = news.max(theirs.copied().unwrap_or(0));
        }
        passed[own] += 1;
        if rank == receiver {
            news = passed[own] as u32;
        }
        of_ranks[own] = news;
        begin_next(rank, passed[own], news, &mut heard, &mut of_rounds);
    }
    heard
}

fn of_rank(
    pairing: &Pairing,
    order: &[u32],
    rank: u32,
    receives: &[EntryId],
    is_order_whole: bool,
) -> Vec<Finding> {
    let mut senders: Vec<&[EntryId]> = pairing.incoming[rank as usize]
        .chunk_by(|one, next| one.rank == next.rank)
        .collect();
    if senders.len() < 2 {
        return Vec::new();
    }
    let heard = spread_news(pairing, order, rank);
    let ledger = pairing.ledger(rank);
    // How many waits have ended once each entry is complete.
    let mut completions = vec![u32::MAX; ledger.entries.len()];
    for (number, wait) in (1..).zip(&ledger.waits) {
        for index in &wait.entries {
            completions[*index as usize] = completions[*index as usize].min(number);
        }
    }

    let mut findings = Vec::new();
    let mut reported = FxHashSet::default();
    for receive in receives
        .iter()
        .copied()
        .take(MOST_CANDIDATES / senders.len())
    {
        let Partner::Entry(got) = pairing.partner(receive) else {
            continue;
        };
        let is_taken_earlier = |send: &EntryId| matches!(pairing.partner(*send), Partner::Entry(taker) if taker < receive);
        for sends in &mut senders {
            while sends.first().is_some_and(is_taken_earlier) {
                *sends = &sends[1..];
            }
            let mut nearest = sends.iter().copied().take(MOST_SKIPPED);
            let Some(other) =
                nearest.find(|send| !is_taken_earlier(send) && pairing.accepts(receive, *send))
            else {
                continue;
            };
            let news = heard[other.rank as usize][other.index as usize];
            if other.rank == got.rank || news >= completions[receive.index as usize] {
                continue;
            }
            let fits = misfit(pairing, other, receive).is_none_or(|it| it.is_harmless());
            let is_harmless = fits || !is_order_whole;
            let line = pairing.ledger(other.rank).call_of(other.index).place.line();
            let key = (
                pairing.entry(receive).call,
                if is_harmless { None } else { Some(line) },
            );
            if reported.insert(key) {
                findings.push(word(pairing, receive, got.rank, other, is_harmless));
            }
        }
    }
    findings
}

fn word(
    pairing: &Pairing,
    receive: EntryId,
    source: u32,
    other: EntryId,
    is_harmless: bool,
) -> Finding {
    let fix =
        "name the source, or give the messages different tags, if it matters which comes first";
    if !is_harmless {
        let title = "a receive from any source could get a message that does not fit it";
        let locations = vec![
            end_of_message(pairing, other),
            end_of_message(pairing, receive),
        ];
        let mut finding =
            message_finding(title.into(), locations, fix, &[receive.rank, other.rank]);
        finding
            .notes
            .push(format!("in this run it got one from rank {source}"));
        return finding;
    }
    let call = pairing.ledger(receive.rank).call_of(receive.index);
    let label = format!(
        "rank {} got rank {source}'s message, and could have got rank {}'s",
        receive.rank, other.rank
    );
    let mut finding = message_finding(
        format!("timing decides whose message `{}` gets", call.name),
        vec![FindingLocation::new(call.place.clone(), label)],
        fix,
        &[receive.rank],
    );
    finding.is_harmless = true;
    finding
}
