//! Draws a finding inside a kernel: a lane for each thread, and the barriers around what they do.

use std::collections::BTreeSet;

use scabbard_findings::{Finding, FindingKind, FindingLocation, Sources, words};
use scabbard_trace::GridThread;

use super::barriers::{self, Members, SourceOrder, WrittenBarrier};
use super::figure::{BAR, LANE, badge, frame, shortened};
use super::{escaped, prose};

/// In pixels. Six columns fit the width that a figure has.
const COLUMN: u64 = 140;
const BOX: u64 = 120;
const LETTERS_IN_A_COLUMN: usize = 22;
/// Of the barriers between the two threads' places, the first and the last are drawn.
const MOST_BETWEEN: usize = 2;

/// One of the finding's threads, and where it is.
struct Party<'a> {
    location: &'a FindingLocation,
    thread: GridThread,
    order: SourceOrder,
}

impl Party<'_> {
    fn is_at(&self, barrier: &WrittenBarrier) -> bool {
        self.location.participant.is_none() && lines(&self.order) == lines(&barrier.order)
    }
}

fn lines(order: &SourceOrder) -> Vec<u32> {
    order.iter().map(|(line, _)| *line).collect()
}

enum Column<'a> {
    Barrier(&'a WrittenBarrier),
    /// By their lanes.
    Parties(Vec<usize>),
}

struct Picture<'a> {
    finding: &'a Finding,
    parties: Vec<Party<'a>>,
    /// In the order of the source.
    barriers: BTreeSet<WrittenBarrier>,
    has_the_source: bool,
}

/// `None` unless the finding is among the threads of one launch.
pub(super) fn draw(finding: &Finding, sources: &Sources) -> Option<String> {
    let mut picture = Picture {
        finding,
        parties: Vec::new(),
        barriers: BTreeSet::new(),
        has_the_source: true,
    };
    for location in &finding.locations {
        picture.parties.push(Party {
            location,
            thread: location.thread?,
            order: barriers::order_of(&location.place, sources),
        });
        match barriers::around(&location.place, sources) {
            Some(found) => picture.barriers.extend(found),
            None => picture.has_the_source = false,
        }
    }
    Some(picture.draw())
}

fn middle_of_lane(lane: usize) -> u64 {
    lane as u64 * LANE + LANE / 2
}

impl Picture<'_> {
    fn draw(&self) -> String {
        let [before, between, after] = self.barriers_by_side();
        let columns = self.columns(&before, &between, &after);
        let width = columns.len() as u64 * COLUMN;
        let mut drawn = String::new();
        let mut names = Vec::new();
        for (lane, party) in self.parties.iter().enumerate() {
            let y = middle_of_lane(lane);
            drawn += &format!("<path class=issue d='M0 {y}H{width}' />");
            names.push(words::grid_thread(party.thread));
        }
        let mut middles = Vec::new();
        let mut boxes = String::new();
        for (index, column) in (0..).zip(&columns) {
            let x = index * COLUMN + COLUMN / 2;
            match column {
                Column::Barrier(barrier) => drawn += &self.barrier(barrier, x),
                Column::Parties(lanes) => {
                    for lane in lanes {
                        middles.push(format!("{x} {}", middle_of_lane(*lane)));
                        boxes += &self.party(*lane, x);
                    }
                }
            }
        }
        drawn += &format!("<path class=race d='M{}' />{boxes}", middles.join("L"));

        // The barriers' names have a row of their own.
        names.push(String::new());
        let caption = self.caption([&before, &between, &after].map(Vec::len));
        frame("Threads and barriers", &names, width, &drawn, &caption)
    }

    /// Those before both places, between them, and after both.
    fn barriers_by_side(&self) -> [Vec<&WrittenBarrier>; 3] {
        // A warp's barrier does nothing for threads of different warps.
        let is_about_warps = self.finding.kind != FindingKind::DataRace;
        let mut sides = [Vec::new(), Vec::new(), Vec::new()];
        for barrier in &self.barriers {
            let is_a_party = self.parties.iter().any(|party| party.is_at(barrier));
            if is_a_party || (barrier.members == Members::Warp && !is_about_warps) {
                continue;
            }
            let earlier = self.parties.iter().filter(|it| it.order < barrier.order);
            let side = match earlier.count() {
                0 => 0,
                count if count < self.parties.len() => 1,
                _ => 2,
            };
            sides[side].push(barrier);
        }
        sides
    }

    fn columns<'a>(
        &self,
        before: &[&'a WrittenBarrier],
        between: &[&'a WrittenBarrier],
        after: &[&'a WrittenBarrier],
    ) -> Vec<Column<'a>> {
        let mut lanes = Vec::from_iter(0..self.parties.len());
        lanes.sort_by_key(|lane| &self.parties[*lane].order);
        let mut columns = Vec::from_iter(before.last().map(|it| Column::Barrier(it)));
        match lanes[..] {
            [first, second]
                if !between.is_empty()
                    || lines(&self.parties[first].order) != lines(&self.parties[second].order) =>
            {
                columns.push(Column::Parties(vec![first]));
                for (index, barrier) in between.iter().enumerate() {
                    if index == 0 || index + 1 == between.len() {
                        columns.push(Column::Barrier(barrier));
                    }
                }
                columns.push(Column::Parties(vec![second]));
            }
            _ => columns.push(Column::Parties(lanes)),
        }
        columns.extend(after.first().map(|it| Column::Barrier(it)));
        columns
    }

    fn is_in_one_block(&self) -> bool {
        let block = self.parties[0].thread.block;
        self.parties.iter().all(|it| it.thread.block == block)
    }

    /// One bar across the lanes, or one in each if the threads do not meet there.
    fn barrier(&self, barrier: &WrittenBarrier, x: u64) -> String {
        let count = self.parties.len() as u64;
        let bar = |first_lane: u64, lanes: u64| {
            format!(
                "<rect x={} y={} width=6 height={} rx=2 />",
                x - 3,
                first_lane * LANE + 8,
                lanes * LANE - 16
            )
        };
        let bars = if self.is_in_one_block() || barrier.members == Members::SeveralBlocks {
            bar(0, count)
        } else {
            (0..count).map(|lane| bar(lane, 1)).collect()
        };
        let top = count * LANE;
        format!(
            "<g class=barrier><title>{}</title>{bars}<text x={x} y={}>{}</text>\
             <text x={x} y={}>line {}</text></g>",
            escaped(&barrier.name),
            top + 15,
            escaped(&shortened(&barrier.name, LETTERS_IN_A_COLUMN)),
            top + 30,
            barrier.line
        )
    }

    fn party(&self, lane: usize, x: u64) -> String {
        let location = self.parties[lane].location;
        let line = location.place.frame().line;
        let text = match &location.participant {
            Some(participant) => {
                // The label beside the source has the scope too.
                let access = words::access(participant.access);
                format!("{}, line {line}", access.rsplit(' ').next().unwrap_or(""))
            }
            None if self.finding.kind == FindingKind::BarrierDivergence => {
                format!("barrier, line {line}")
            }
            None => format!("line {line}"),
        };
        let y = middle_of_lane(lane);
        let top = y - BAR / 2;
        let mut drawn = format!(
            "<g class='thread racing'><title>{} at {}</title><rect x={} y={top} width={BOX} \
             height={BAR} rx=3 /><text x={x} y={}>{text}</text></g>",
            escaped(&location.label),
            escaped(&words::line_of(&location.place)),
            x - BOX / 2,
            y + 4,
        );
        if location.participant.is_some() {
            drawn += &badge(lane + 1, x + BOX / 2 - 2, top);
        }
        drawn
    }

    /// The counts are of the barriers on each side.
    fn caption(&self, [before, between, after]: [usize; 3]) -> String {
        if !self.has_the_source {
            return "Not all of the kernel's source can be read, so barriers may be missing."
                .into();
        }
        let mut text = String::from(
            "Left to right is the order of the source, with the nearest barriers that are written \
             in these functions.",
        );
        if before + between + after == 0 {
            text =
                "Left to right is the order of the source. No other barrier is written in these \
                    functions."
                    .into();
        } else if !self.is_in_one_block() {
            text += " A block's barrier does not hold another block's threads.";
        } else if between > 0 && self.finding.participants().count() == 2 {
            text += " What stands between the accesses did not order them: they may be in \
                     different rounds of a loop, or on a way that skips it.";
        }
        if between > MOST_BETWEEN {
            let hidden = (between - MOST_BETWEEN) as u64;
            let hidden = words::counted(hidden, "more barrier", "more barriers");
            text += &format!(" Not shown: {hidden} between the two.");
        }
        prose(&text)
    }
}
