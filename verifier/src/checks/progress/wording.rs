//! What a deadlock's finding says.

use scabbard_findings::{Finding, FindingKind, FindingLocation};
use scabbard_trace::{NO_RANK, Operation, SendMode};

use super::mismatches::end_of_message;
use super::pairing::Pairing;
use super::unbuffered::Link;

fn need_of(pairing: &Pairing, link: &Link) -> String {
    let other = link.needs;
    let begun_by = &pairing
        .ledger(link.entry.rank)
        .call_of(link.entry.index)
        .name;
    match pairing.entry(link.entry).operation {
        Operation::Send { tag, .. } => format!(
            "rank {other} to receive its message with tag {}",
            tag as u32
        ),
        Operation::Receive { .. } if begun_by.starts_with("MPI_Win") => {
            format!("rank {other} to do its part of the epoch")
        }
        Operation::Receive { from, tag, .. } => {
            let source = from.map_or("any rank".into(), |rank| format!("rank {rank}"));
            let tag = tag.map_or(String::new(), |tag| format!(" with tag {}", tag as u32));
            format!("a message{tag} from {source}")
        }
        Operation::Collective { .. } | Operation::Finish => {
            format!("rank {other} to call `{begun_by}`")
        }
    }
}

/// One location for each line at which ranks wait.
fn finding(pairing: &Pairing, links: &[Link], title: &str, fix: &str) -> Finding {
    let mut locations: Vec<FindingLocation> = Vec::new();
    for link in links {
        let rank = link.entry.rank;
        let call = &pairing.ledger(rank).calls[link.call as usize];
        if locations
            .iter()
            .all(|known| known.place.line() != call.place.line())
        {
            let label = format!(
                "rank {rank} waits in `{}` for {}",
                call.name,
                need_of(pairing, link)
            );
            locations.push(FindingLocation::new(call.place.clone(), label));
        }
    }
    let named_ranks = locations.len();
    let mut finding = Finding::new(FindingKind::Deadlock, title.into(), locations, fix.into());
    finding.ranks = links.iter().map(|link| link.entry.rank).collect();
    finding.named_ranks = named_ranks;
    finding
}

fn is_a_standard_send(pairing: &Pairing, link: &Link) -> bool {
    matches!(
        pairing.entry(link.entry).operation,
        Operation::Send {
            mode: SendMode::Standard,
            ..
        }
    )
}

const FIX_FOR_SENDS: &str =
    "begin the receives first with `MPI_Irecv`, use `MPI_Sendrecv`, or have one side receive first";

pub(super) fn of_a_cycle(pairing: &Pairing, cycle: &[Link]) -> Finding {
    let (title, fix, luck) = if cycle.iter().any(|link| is_a_standard_send(pairing, link)) {
        (
            "ranks wait for each other unless MPI buffers a message",
            FIX_FOR_SENDS,
            "this run went on because the library buffered it, which it may not do for a longer one",
        )
    } else {
        (
            "ranks wait for each other if a collective synchronises them",
            "make the calls in the same order on every rank",
            "this run went on because the library let a rank leave early, which it need not do",
        )
    };
    let mut finding = finding(pairing, cycle, title, fix);
    finding.notes.push(luck.into());
    finding
}

pub(super) fn of_a_hang(pairing: &Pairing, stuck: &[Link]) -> Finding {
    let fix = if stuck.iter().all(|link| is_a_standard_send(pairing, link)) {
        FIX_FOR_SENDS
    } else {
        "give each of these calls its partner, with the same communicator and tag, before its rank waits for anything else"
    };
    let mut finding = finding(
        pairing,
        stuck,
        "the job hangs, since none of these calls can return",
        fix,
    );
    for link in stuck {
        if pairing.ledger(link.needs).has_exited {
            finding
                .notes
                .push(format!("rank {} has exited", link.needs));
            break;
        }
    }
    for link in stuck {
        if let Some(send) = near_miss(pairing, link) {
            // The line that waits may not be the one that gave the source and the tag.
            add_if_new(&mut finding, end_of_message(pairing, link.entry));
            add_if_new(&mut finding, send);
            break;
        }
    }
    finding
}

fn add_if_new(finding: &mut Finding, new: FindingLocation) {
    let mut known = finding.locations.iter();
    if known.all(|known| known.place.line() != new.place.line()) {
        finding.locations.push(new);
    }
}

/// The send that was most likely meant for a receive that is stuck: one that it passes over, or one
/// that went to no rank.
fn near_miss(pairing: &Pairing, link: &Link) -> Option<FindingLocation> {
    if !matches!(
        pairing.entry(link.entry).operation,
        Operation::Receive {
            amount: Some(_),
            ..
        }
    ) {
        return None;
    }
    if let Some(send) = pairing
        .unreceived_by(link.entry.rank)
        .find(|send| send.rank == link.needs)
    {
        let mut location = end_of_message(pairing, send);
        location.label += ", which no receive matches";
        return Some(location);
    }
    let lost = pairing.entries(link.needs).filter(|(id, entry)| {
        matches!(entry.operation, Operation::Send { to: NO_RANK, .. })
            && pairing.accepts(link.entry, *id)
    });
    let (send, _) = lost.last()?;
    let place = pairing.ledger(send.rank).call_of(send.index).place.clone();
    Some(FindingLocation::new(
        place,
        format!("rank {} sends such a message to `MPI_PROC_NULL`", send.rank),
    ))
}
