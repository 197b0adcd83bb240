//! Compares the members' collectives on each group. After the first difference, the rest would only
//! be out of step.

use std::collections::BTreeMap;

use scabbard_findings::{Finding, FindingKind, FindingLocation, Sources};
use scabbard_trace::Stage;

use super::{Check, JobDigests, Subject};
use crate::job::CollectiveCall;
use crate::{Digest, Report};

pub(crate) struct Collectives;

/// One rank's collectives on one group, in order.
struct Member<'a> {
    rank: &'a Digest,
    calls: Vec<&'a CollectiveCall>,
}

/// The members of each group, by their ranks.
type MembersByGroup<'a> = BTreeMap<u64, BTreeMap<u32, Member<'a>>>;

impl Check for Collectives {
    fn subject(&self) -> Subject {
        Subject::OfJobs("mismatched collectives")
    }

    fn compare_ranks(&mut self, job: &JobDigests, report: &mut Report, _sources: &Sources) {
        let groups = groups_of(job);
        let mut findings = Vec::new();
        for members in groups.values() {
            // The lowest of the ranks that got furthest.
            let Some(leader) = members
                .values()
                .rev()
                .max_by_key(|member| member.calls.len())
            else {
                continue;
            };
            let faults: Vec<_> = members
                .values()
                .filter_map(|member| first_fault(leader, member, &groups))
                .collect();
            let earliest = faults.iter().map(|(index, _)| *index).min();
            for (index, finding) in faults {
                if Some(index) == earliest {
                    findings.push(finding);
                }
            }
        }
        report.add_findings(findings);
    }
}

fn groups_of(job: &JobDigests) -> MembersByGroup<'_> {
    let mut groups = MembersByGroup::new();
    for rank in &job.ranks {
        for call in &rank.collectives {
            let members = groups.entry(call.what.group).or_default();
            let member = members.entry(rank.rank).or_insert(Member {
                rank,
                calls: Vec::new(),
            });
            if matches!(call.what.stage, Stage::Blocking | Stage::NonBlocking) {
                member.calls.push(call);
            }
        }
    }
    groups
}

/// With the number of calls that agreed before it.
fn first_fault(
    leader: &Member,
    member: &Member,
    groups: &MembersByGroup,
) -> Option<(usize, Finding)> {
    for (index, (expected, made)) in leader.calls.iter().zip(&member.calls).enumerate() {
        if let Some(what) = difference(expected, made) {
            return Some((
                index,
                mismatch(what, (leader.rank, expected), (member.rank, made)),
            ));
        }
    }

    let index = member.calls.len();
    let missed = *leader.calls.get(index)?;
    let last = last_call(member.rank)?;
    if last.what.stage == Stage::Ending {
        return Some((index, skipped(leader.rank, missed, member.rank)));
    }
    // A rank that was killed may only have been slow, unless each of the two is waiting for the
    // other.
    let other_group = &groups[&last.what.group];
    let made_there = other_group[&member.rank.rank].calls.len();
    let is_ahead = other_group
        .get(&leader.rank.rank)
        .is_some_and(|leader| leader.calls.len() < made_there);
    let is_deadlocked =
        is_ahead && is_waiting_in(leader.rank, missed) && is_waiting_in(member.rank, last);
    is_deadlocked.then(|| {
        (
            index,
            mismatch("communicator", (leader.rank, missed), (member.rank, last)),
        )
    })
}

fn last_call(rank: &Digest) -> Option<&CollectiveCall> {
    rank.collectives
        .iter()
        .rfind(|call| call.what.stage != Stage::Joining)
}

fn is_waiting_in(rank: &Digest, call: &CollectiveCall) -> bool {
    let blocks = call.what.stage == Stage::Blocking || rank.ledger.is_stalled_on(call.what.group);
    blocks && last_call(rank).is_some_and(|last| std::ptr::eq(last, call))
}

/// What only one of them knows is no difference.
fn differ<Value: PartialEq>(one: Option<Value>, other: Option<Value>) -> bool {
    one.is_some() && other.is_some() && one != other
}

fn difference(one: &CollectiveCall, other: &CollectiveCall) -> Option<&'static str> {
    if one.name != other.name {
        Some("call")
    } else if differ(one.what.root, other.what.root) {
        Some("root")
    } else if differ(one.what.operator, other.what.operator) {
        Some("operator")
    } else if differ(one.what.bytes, other.what.bytes)
        || differ(one.what.element, other.what.element)
    {
        Some("type or count")
    } else {
        None
    }
}

fn mismatch(
    what: &str,
    (leader, expected): (&Digest, &CollectiveCall),
    (member, made): (&Digest, &CollectiveCall),
) -> Finding {
    let name = &expected.name;
    let locations = if expected.place.line() == made.place.line() {
        let label = format!(
            "ranks {} and {} called `{name}` with a different {what}",
            leader.rank, member.rank
        );
        vec![FindingLocation::new(expected.place.clone(), label)]
    } else {
        vec![
            FindingLocation::new(
                expected.place.clone(),
                format!("rank {} called `{name}`", leader.rank),
            ),
            FindingLocation::new(
                made.place.clone(),
                format!("rank {} called `{}` instead", member.rank, made.name),
            ),
        ]
    };
    let mut finding = Finding::new(
        FindingKind::CollectiveMismatch,
        format!("ranks disagree on the {what} where one makes `{name}`"),
        locations,
        format!("make every member of the communicator give the same {what} here"),
    );
    finding.ranks = [leader.rank, member.rank].into();
    finding.named_ranks = 2;
    finding
}

fn skipped(maker: &Digest, call: &CollectiveCall, skipper: &Digest) -> Finding {
    let label = format!(
        "rank {} made this call, and rank {} ended without it",
        maker.rank, skipper.rank
    );
    let mut finding = Finding::new(
        FindingKind::CollectiveMismatch,
        format!("some ranks skip `{}`", call.name),
        vec![FindingLocation::new(call.place.clone(), label)],
        "have every member of the communicator make the call".into(),
    );
    finding.ranks = [maker.rank, skipper.rank].into();
    finding.named_ranks = 2;
    finding
}
