//! Compares what is sent with what its receiver expects.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use scabbard_api::spmd::TypeClass;
use scabbard_findings::{Finding, FindingKind, FindingLocation};
use scabbard_trace::{Amount, NO_RANK, Operation, SendMode};

use super::pairing::{EntryId, Pairing, Partner, Round};

pub(super) enum Misfit {
    TooLong,
    Types {
        index: u64,
        sent: String,
        expected: String,
        are_alike: bool,
    },
}

impl Misfit {
    /// Two names for one representation, such as `MPI_LONG` and `MPI_INT64_T`.
    pub(super) fn is_harmless(&self) -> bool {
        matches!(
            self,
            Self::Types {
                are_alike: true,
                ..
            }
        )
    }
}

fn amount_of(pairing: &Pairing, id: EntryId) -> Option<Amount> {
    match pairing.entry(id).operation {
        Operation::Send { amount, .. } | Operation::Receive { amount, .. } => amount,
        _ => None,
    }
}

pub(super) fn misfit(pairing: &Pairing, send: EntryId, receive: EntryId) -> Option<Misfit> {
    let amount = amount_of(pairing, send)?;
    let room = amount_of(pairing, receive)?;
    let sent = pairing.ledger(send.rank).signature(amount);
    let expected = pairing.ledger(receive.rank).signature(room);
    let is_too_long =
        sent.bytes.saturating_mul(amount.count) > expected.bytes.saturating_mul(room.count);
    if let Some(difference) = sent.first_difference(amount.count, expected, room.count) {
        let [one, other] = [difference.sent, difference.expected];
        let are_alike =
            one.bytes == other.bytes && TypeClass::of(&one.name) == TypeClass::of(&other.name);
        if !(are_alike && is_too_long) {
            return Some(Misfit::Types {
                index: difference.index,
                sent: one.name.clone(),
                expected: other.name.clone(),
                are_alike,
            });
        }
    }
    if is_too_long {
        Some(Misfit::TooLong)
    } else {
        None
    }
}

/// A send's or a receive's line, with what it gives or has room for.
pub(super) fn end_of_message(pairing: &Pairing, id: EntryId) -> FindingLocation {
    let ledger = pairing.ledger(id.rank);
    let data = match amount_of(pairing, id) {
        Some(amount) => ledger.signature(amount).describe(amount.count),
        None => "a message".into(),
    };
    let label = match pairing.entry(id).operation {
        Operation::Send { to, tag, .. } => format!(
            "rank {} sends {data} to rank {to}, with tag {}",
            id.rank, tag as u32
        ),
        _ => format!("rank {} expects {data}", id.rank),
    };
    FindingLocation::new(ledger.call_of(id.index).place.clone(), label)
}

/// Its locations name all of `ranks`.
pub(super) fn message_finding(
    title: String,
    locations: Vec<FindingLocation>,
    fix: &str,
    ranks: &[u32],
) -> Finding {
    let mut finding = Finding::new(FindingKind::MessageMismatch, title, locations, fix.into());
    finding.ranks = ranks.iter().copied().collect();
    finding.named_ranks = finding.ranks.len();
    finding
}

fn misfit_finding(pairing: &Pairing, send: EntryId, receive: EntryId, misfit: &Misfit) -> Finding {
    let (title, fix) = match misfit {
        Misfit::TooLong => (
            "a message is longer than its receive's buffer".into(),
            "give the receive a count that is at least the send's",
        ),
        Misfit::Types { sent, expected, .. } => (
            format!("what is sent as `{sent}` is received as `{expected}`"),
            "give both ends the same sequence of predefined types",
        ),
    };
    let locations = vec![
        end_of_message(pairing, send),
        end_of_message(pairing, receive),
    ];
    let mut finding = message_finding(title, locations, fix, &[send.rank, receive.rank]);
    if let Misfit::Types {
        index: index @ 1.., ..
    } = misfit
    {
        finding
            .notes
            .push(format!("they first differ at element {index}"));
    }
    finding.is_harmless = misfit.is_harmless();
    finding
}

/// Whether the receive may in fact have taken another of that rank's messages, which fits it. A
/// trace does not say in which order the library took the calls of several threads.
fn may_have_got_another(pairing: &Pairing, send: EntryId, receive: EntryId) -> bool {
    if !pairing.ledger(send.rank).is_concurrent && !pairing.ledger(receive.rank).is_concurrent {
        return false;
    }
    let mut sends = pairing.incoming[receive.rank as usize].iter().copied();
    sends.any(|other| {
        other.rank == send.rank
            && pairing.accepts(receive, other)
            && misfit(pairing, other, receive).is_none()
    })
}

pub(super) fn of_messages(pairing: &Pairing) -> Vec<Finding> {
    let mut findings = Vec::new();
    for rank in 0..pairing.ranks.len() as u32 {
        // A loop's messages are compared once, and its mismatches reported once.
        let mut compared = FxHashSet::default();
        let mut reported = FxHashSet::default();
        for send in pairing.incoming[rank as usize].iter().copied() {
            let Partner::Entry(receive) = pairing.partner(send) else {
                continue;
            };
            let calls = (
                send.rank,
                pairing.entry(send).call,
                pairing.entry(receive).call,
            );
            if compared.insert((calls, amount_of(pairing, send), amount_of(pairing, receive)))
                && let Some(misfit) = misfit(pairing, send, receive)
                && !may_have_got_another(pairing, send, receive)
                && reported.insert((calls, misfit.is_harmless()))
            {
                findings.push(misfit_finding(pairing, send, receive, &misfit));
            }
        }
        findings.extend(never_received_by(pairing, rank));
    }
    findings
}

fn never_received_by(pairing: &Pairing, rank: u32) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !pairing.ledger(rank).has_finished() || pairing.unreceived_by(rank).next().is_none() {
        return findings;
    }
    let open_receives = pairing.open_receives_of(rank);
    let mut reported = FxHashSet::default();
    for send in pairing.unreceived_by(rank) {
        let entry = pairing.entry(send);
        let is_a_message = !matches!(
            entry.operation,
            Operation::Send {
                mode: SendMode::Epoch,
                ..
            }
        );
        // Until then it might be cancelled.
        let is_final = entry.is_complete || pairing.ledger(send.rank).has_finished();
        let has_a_taker = open_receives
            .iter()
            .any(|receive| pairing.accepts(*receive, send));
        if is_a_message && is_final && !has_a_taker && reported.insert((send.rank, entry.call)) {
            let mut locations = vec![end_of_message(pairing, send)];
            locations.extend(receive_from_no_rank(pairing, rank, send));
            findings.push(message_finding(
                "a message is never received".into(),
                locations,
                "receive it, or check its destination, tag and communicator",
                &[send.rank],
            ));
        }
    }
    findings
}

/// A receive of `rank` that would have taken the message, had it named a source.
fn receive_from_no_rank(pairing: &Pairing, rank: u32, send: EntryId) -> Option<FindingLocation> {
    let Operation::Send {
        group: sent_group,
        tag: sent_tag,
        ..
    } = pairing.entry(send).operation
    else {
        return None;
    };
    let sent_at = &pairing.ledger(send.rank).call_of(send.index).place;
    for (id, entry) in pairing.entries(rank) {
        let place = &pairing.ledger(rank).call_of(id.index).place;
        if let Operation::Receive {
            group, from, tag, ..
        } = entry.operation
            && from == Some(NO_RANK)
            && group == sent_group
            && tag.is_none_or(|tag| tag == sent_tag)
            && place.line() != sent_at.line()
        {
            let label = format!("rank {rank} receives such a message from `MPI_PROC_NULL`");
            return Some(FindingLocation::new(place.clone(), label));
        }
    }
    None
}

/// For a message that the library found too long, if its send is not in the traces.
pub(super) fn truncations(pairing: &Pairing) -> Vec<Finding> {
    let mut findings = Vec::new();
    for digest in pairing.ranks {
        if let Some(call) = digest.ledger.truncated_in {
            let call = &digest.ledger.calls[call as usize];
            findings.push(message_finding(
                format!("`{}` got more data than it had room for", call.name),
                vec![FindingLocation::new(
                    call.place.clone(),
                    format!("it failed here, in rank {}", digest.rank),
                )],
                "give the receive a count that is at least the send's",
                &[digest.rank],
            ));
        }
    }
    findings
}

/// What differs between the ends of some block of a collective, if anything does.
fn imbalance(pairing: &Pairing, round: &Round) -> Option<&'static str> {
    if round.calls.len() != round.members as usize {
        return None;
    }
    let mut bytes = 0u64;
    let mut types = Some(0u64);
    for call in &round.calls {
        let Operation::Collective { balance, .. } = pairing.entry(*call).operation else {
            return None;
        };
        bytes = bytes.wrapping_add(balance?.bytes);
        types = types
            .zip(balance?.types)
            .map(|(sum, own)| sum.wrapping_add(own));
    }
    if bytes != 0 {
        Some("amount")
    } else if types.is_some_and(|sum| sum != 0) {
        Some("type")
    } else {
        None
    }
}

pub(super) fn of_collectives(pairing: &Pairing) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut reported = BTreeSet::new();
    for round in &pairing.rounds {
        let Some(what) = imbalance(pairing, round) else {
            continue;
        };
        let mut lines = BTreeSet::new();
        let mut locations = Vec::new();
        let mut name = "";
        for id in &round.calls {
            let call = pairing.ledger(id.rank).call_of(id.index);
            name = &call.name;
            if lines.insert(call.place.line()) {
                locations.push(FindingLocation::new(
                    call.place.clone(),
                    format!("`{name}` is called here"),
                ));
            }
        }
        if reported.insert(lines) {
            let mut finding = Finding::new(
                FindingKind::CollectiveMismatch,
                format!("the senders and receivers of `{name}` disagree on the {what} of its data"),
                locations,
                "describe each block by the same count and type where it is sent and where it is received".into(),
            );
            finding.ranks = round.calls.iter().map(|id| id.rank).collect();
            findings.push(finding);
        }
    }
    findings
}
