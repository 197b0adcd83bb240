//! Puts a race into words.

use scabbard_findings::{Finding, FindingKind, FirstByte, Participant, Sources, Who, words};
use scabbard_trace::{Access, WorkKind};

use super::{Race, advice};

const PAGEABLE_CAVEAT: &str = "CUDA does not promise that an asynchronous copy is done with \
    pageable memory when it returns. That bites on GH200, and seldom elsewhere; \
    `--ignore-pageable-copies` leaves such findings out";

pub(super) fn finding(race: Race, sources: &Sources) -> Finding {
    let mut title = format!(
        "nothing orders {} and {}",
        words::owned_access(&race.first),
        words::owned_access(&race.second)
    );
    let mut fix = advice::fix(&race, sources);
    if let Some(rank) = race.target {
        if [&race.first, &race.second]
            .iter()
            .all(|it| matches!(it.who, Who::Thread(_)))
        {
            title = "nothing orders two ranks' own accesses".into();
            fix =
                "put a barrier, a message or a lock between them, with `MPI_Win_sync` on each side"
                    .into();
        }
        title += &format!(" of rank {rank}'s memory");
    }
    let is_of_pageable_memory = matches!(race.first_byte, FirstByte::Address(_));
    let is_of_a_pageable_copy =
        is_of_pageable_memory && (is_a_copy(&race.first) || is_a_copy(&race.second));

    let locations = vec![
        words::labelled(race.first, sources),
        words::labelled(race.second, sources),
    ];
    let mut finding = Finding::new(race.kind, title, locations, fix);
    finding.first_byte = Some(race.first_byte);
    finding.count = race.count;
    if race.kind == FindingKind::MissingSync {
        finding
            .notes
            .push("this run had (1) before (2), but only by luck of timing".into());
    }
    if is_of_a_pageable_copy {
        finding.caveat = Some(PAGEABLE_CAVEAT.into());
    }
    finding
}

fn is_a_copy(participant: &Participant) -> bool {
    match &participant.who {
        Who::Work { kind, name, .. } => *kind == WorkKind::Transfer && name.contains("Memcpy"),
        Who::Thread(_) | Who::Call { .. } => false,
    }
}

/// Why the run cannot be called clean, where one side is code that was not seen.
pub(super) fn unproven(race: &Race, sources: &Sources) -> String {
    let (unseen, other) = if race.first.access == Access::UNSEEN {
        (&race.first, &race.second)
    } else {
        (&race.second, &race.first)
    };
    let other_use = if other.access == Access::UNSEEN {
        format!("the call of {}", unseen_code(other, sources))
    } else {
        format!(
            "the {} by {}",
            words::access(other.access),
            words::who(other, sources)
        )
    };
    format!(
        "{} is not instrumented, and at {} is given memory that {other_use} at {} uses, with \
         nothing to order them: wait between the two, or instrument that code",
        unseen_code(unseen, sources),
        words::line_of(&unseen.place),
        words::line_of(&other.place),
    )
}

fn unseen_code(participant: &Participant, sources: &Sources) -> String {
    // A call's innermost frame names its callee, or says in words what that is.
    let callee = &participant.place.inline_chain()[0];
    match participant.who {
        Who::Work {
            kind: WorkKind::PrebuiltKernel,
            ..
        } => words::who(participant, sources),
        _ if callee.function.contains(' ') => callee.function.clone(),
        _ => format!("`{}`", words::function(callee)),
    }
}
