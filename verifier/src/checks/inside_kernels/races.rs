//! What is said of a race between two threads of one launch.

use scabbard_findings::{
    Finding, FindingKind, FindingLocation, FirstByte, Occasion, Participant, Who, words,
};
use scabbard_trace::{Access, AccessKind, Hazard, MemoryKind, Scope};

use super::{SeenIncident, SeenParty};

/// `None` if the incident is not one between two accesses.
pub(super) fn finding(incident: &SeenIncident) -> Option<Finding> {
    let [first, second] = &incident.parties[..] else {
        return None;
    };
    let Who::Work { issued, .. } = incident.kernel else {
        return None;
    };
    let pair = Pair {
        parties: [first, second],
        accesses: [first.access?, second.access?],
        is_in_shared_memory: incident
            .object
            .as_ref()
            .is_some_and(|it| it.memory.kind == MemoryKind::Shared),
    };
    let mut locations = Vec::new();
    for (party, access) in pair.parties.into_iter().zip(pair.accesses) {
        locations.push(FindingLocation {
            place: party.place.clone(),
            label: format!(
                "{} by {}",
                words::access(access),
                words::grid_thread(party.thread)
            ),
            participant: Some(Participant {
                place: party.place.clone(),
                access,
                who: incident.kernel.clone(),
                rank: None,
                occasion: Occasion::Issue(issued),
            }),
            thread: Some(party.thread),
        });
    }
    let (kind, threads) = match incident.hazard {
        Hazard::UnsyncedLanes => (FindingKind::MissingSync, "two lanes of one warp"),
        Hazard::NoProxyFence | Hazard::NoProxyFenceAfterACopy => (FindingKind::MissingSync, ""),
        _ if pair.is_in_one_block() => (FindingKind::DataRace, "two threads of one block"),
        _ => (FindingKind::DataRace, "two blocks"),
    };
    let [earlier, later] = pair.accesses.map(words::access);
    let kernel = words::name_of_work(&incident.kernel);
    let title = match incident.hazard {
        Hazard::UnfinishedWork => format!(
            "an asynchronous {earlier} in kernel {kernel} may still be under way at a later {later}"
        ),
        Hazard::NoProxyFence | Hazard::NoProxyFenceAfterACopy => format!(
            "no proxy fence comes between a {earlier} and an asynchronous {later} in kernel {kernel}"
        ),
        _ => {
            format!("nothing orders the {earlier} and the {later} by {threads} of kernel {kernel}")
        }
    };
    let mut finding = Finding::new(kind, title, locations, pair.fix(incident.hazard));
    add_whereabouts(incident, &mut finding);
    if let Some(reason) = reason_to_be_harmless(incident.hazard) {
        finding.is_harmless = true;
        finding.notes.push(reason.into());
    }
    Some(finding)
}

fn add_whereabouts(incident: &SeenIncident, finding: &mut Finding) {
    let Some(object) = incident.object.as_ref().filter(|it| it.offset >= 0) else {
        finding.first_byte = Some(FirstByte::Address(incident.address));
        return;
    };
    let offset = object.offset as u64;
    finding.first_byte = Some(FirstByte::In {
        memory: object.memory.clone(),
        offset,
    });
    if incident.size != 0
        && object.memory.size > incident.size
        && offset.is_multiple_of(incident.size)
    {
        let index = offset / incident.size;
        finding.notes.push(format!(
            "in {}-byte elements, that is index {index}",
            incident.size
        ));
    }
}

fn reason_to_be_harmless(hazard: Hazard) -> Option<&'static str> {
    Some(match hazard {
        Hazard::SameValue => "this does no harm, since both store the same value",
        Hazard::PartedByAShuffle => {
            "this works on today's GPUs, since both lanes take part in a shuffle or a vote between the two"
        }
        Hazard::HalfFenced => {
            "this works on today's GPUs, since a fence and a flag come between the two"
        }
        Hazard::LanesInStep => "this works on AMD's GPUs, since a wavefront's lanes move in step",
        Hazard::NoProxyFenceAfterACopy => {
            "NVIDIA's own kernels leave this fence out, once `cp.async` has been waited for"
        }
        _ => return None,
    })
}

struct Pair<'a> {
    parties: [&'a SeenParty; 2],
    accesses: [Access; 2],
    is_in_shared_memory: bool,
}

impl Pair<'_> {
    fn is_in_one_block(&self) -> bool {
        self.parties[0].thread.block == self.parties[1].thread.block
    }

    fn fix(&self, hazard: Hazard) -> String {
        let are_both = |test: fn(Access) -> bool| self.accesses.into_iter().all(test);
        let is_either = |test: fn(Access) -> bool| self.accesses.into_iter().any(test);
        let is_one_line = self.parties[0].place.line() == self.parties[1].place.line();
        let fix = match hazard {
            Hazard::SameValue => "make the stores atomic, or have only one thread make them",
            Hazard::UnfinishedWork => {
                "wait for it first: with `wait_group` in the thread that started it and then a \
                 barrier, or on the `mbarrier` that it signals; `__syncthreads()` alone does not \
                 complete it"
            }
            Hazard::NoProxyFence | Hazard::NoProxyFenceAfterACopy => {
                "have the thread that writes run `fence.proxy.async` after its write, and before \
                 the barrier that follows"
            }
            Hazard::HalfFenced => {
                "have the thread that sets the flag call `__threadfence()` just before, and the \
                 thread that reads it just after"
            }
            _ if are_both(|it| it.atomic.is_some())
                && is_either(|it| it.atomic == Some(Scope::Block))
                && !self.is_in_one_block() =>
            {
                "give the atomic operations device scope, as `atomicAdd` has and `atomicAdd_block` \
                 has not"
            }
            _ if is_one_line && are_both(|it| it.kind == AccessKind::Write) => {
                "give each thread an element of its own, or use an atomic operation such as \
                 `atomicAdd` or `atomicMax`"
            }
            Hazard::UnsyncedLanes | Hazard::PartedByAShuffle | Hazard::LanesInStep => {
                return self.barrier("__syncwarp()", is_one_line);
            }
            _ if self.is_in_one_block() => return self.barrier("__syncthreads()", is_one_line),
            _ if self.is_in_shared_memory => {
                "call the cluster's `sync()` between the two, or pass the data with an `mbarrier`"
            }
            _ => {
                "blocks have no order: use two arrays or two launches, make both accesses atomic, \
                 or pass the data with an atomic flag and a `__threadfence()` on each side of it"
            }
        };
        fix.into()
    }

    fn barrier(&self, barrier: &str, is_one_line: bool) -> String {
        let mut places = self.parties.map(|party| &party.place);
        places.sort_by_key(|place| place.line());
        let [first, second] = places.map(|place| words::line_of(place));
        if is_one_line {
            format!(
                "if threads add to one element, use an atomic operation; otherwise read into a \
                 variable, call `{barrier}`, and only then write, with another after {first} if it \
                 is in a loop"
            )
        } else {
            format!(
                "call `{barrier}` between {first} and {second}; in a loop that goes on from the \
                 second to the first, call it after {second}"
            )
        }
    }
}
