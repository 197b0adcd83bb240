//! Compares the processes' accesses to the memory that they share.

use std::collections::BTreeMap;

use scabbard_findings::{FindingKind, FirstByte, Sources};

use super::knowledge::{Knowledge, Received};
use super::{SharedAccess, Sharer};
use crate::Report;
use crate::checks::races::{Race, RaceTable};
use crate::clock::{ClockSlot, Tick};
use crate::lines::{LineIds, LinePair};

struct Entry<'a> {
    process: usize,
    access: &'a SharedAccess,
    known: Knowledge,
}

impl Entry<'_> {
    fn tick(&self) -> Tick {
        self.access.clock.get(self.access.slot)
    }

    fn precedes(&self, later: &Self) -> bool {
        self.tick() <= later.known.of_process(self.process).get(self.access.slot)
    }
}

/// One memory's accesses, by process and slot. Each list is sorted by tick.
type Lanes<'a> = BTreeMap<(usize, ClockSlot), Vec<Entry<'a>>>;

#[derive(Default)]
struct Comparison {
    races: RaceTable,
    lines: LineIds,
    /// Two processes have used one word as an atomic or a flag.
    has_flags: bool,
}

pub(super) fn report(sharers: &[Sharer], report: &mut Report) {
    let received = Received::by(sharers);
    let mut memories = BTreeMap::<u64, Lanes>::new();
    for (process, sharer) in sharers.iter().enumerate() {
        for access in &sharer.accesses {
            let lanes = memories.entry(access.identity).or_default();
            lanes
                .entry((process, access.slot))
                .or_default()
                .push(Entry {
                    process,
                    access,
                    known: received.known_to(process, &access.clock),
                });
        }
    }
    let mut comparison = Comparison::default();
    for lanes in memories.values_mut() {
        for lane in lanes.values_mut() {
            lane.sort_by_key(Entry::tick);
        }
        for entry in lanes.values().flatten() {
            for (_, lane) in lanes.range((entry.process + 1, ClockSlot(0))..) {
                comparison.compare(entry, lane);
            }
        }
    }

    let mut found = Report::default();
    comparison.races.report(&mut found, &Sources::default());
    if comparison.has_flags && !found.findings.is_empty() {
        report.mark_incomplete(
            "the order between processes that use flags or atomics in the device memory that they \
             share",
        );
        return;
    }
    for finding in &mut found.findings {
        finding.notes = vec!["the two are in different processes, which share this memory".into()];
        finding.fix = "record an interprocess event after one and make the other's stream wait \
                        for it, or wait for one before its process lets the other go on"
            .into();
    }
    report.unchecked.extend(found.unchecked);
    report.add_findings(found.findings);
}

impl Comparison {
    fn compare(&mut self, entry: &Entry, lane: &[Entry]) {
        let first = entry.access;
        let start = lane.partition_point(|other| other.precedes(entry));
        for other in lane[start..]
            .iter()
            .take_while(|other| !entry.precedes(other))
        {
            let second = other.access;
            let accesses = [first.participant.access, second.participant.access];
            if !accesses.iter().any(|access| access.writes()) {
                continue;
            }
            let Some(offset) = first.bytes.first_common(&second.bytes) else {
                continue;
            };
            if accesses.iter().all(|access| access.atomic.is_some()) {
                self.has_flags = true;
                continue;
            }
            let race = Race {
                kind: FindingKind::DataRace,
                first: first.participant.clone(),
                second: second.participant.clone(),
                first_byte: FirstByte::new(first.memory.clone(), offset),
                are_issued_in_order: false,
                target: None,
                count: 1,
            };
            let lines = [&race.first, &race.second].map(|it| self.lines.of(&it.place));
            self.races.add(LinePair::new(lines[0], lines[1]), race);
        }
    }
}
