//! Draws parts of a timeline as SVG.
//!
//! A run may have millions of steps, so a figure shows only windows of time around the moments of
//! interest, with a gap between them that counts what is hidden. The numbers of lanes and steps are
//! bounded too, and the caption says what was left out.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use scabbard_findings::words::counted;

use super::timeline::{LaneStep, StepId, StepShape, Timeline};
use super::{escaped, prose};

const MOST_LANES: usize = 32;
const MOST_STEPS: usize = 3000;
/// In pixels.
const UNIT: u64 = 15;
const GAP: u64 = 110;
pub(super) const LANE: u64 = 46;
/// What a window of 1,200 pixels has left, beside the margins and the longest names of lanes.
const WIDTH_IN_VIEW: u64 = 860;
pub(super) const BAR: u64 = 22;
const LETTERS_IN_A_BAR: usize = 11;
const LETTER_OF_A_RANGE: u64 = 5;

/// A span of time that is shown.
struct Window {
    times: Range<u64>,
    /// Where it starts on the page.
    x: u64,
}

impl Window {
    /// With `margin` units of time beyond its end, for the steps that start just before that.
    fn right(&self, margin: u64) -> u64 {
        self.x + (self.times.end - self.times.start + margin) * UNIT
    }
}

/// Where a step is on the page.
#[derive(Clone, Copy)]
struct Placement {
    left: u64,
    right: u64,
    /// Of its middle line.
    y: u64,
}

struct Figure<'a> {
    timeline: &'a Timeline,
    windows: Vec<Window>,
    /// For each lane that is shown, its number from the top.
    rows: HashMap<usize, u64>,
}

/// Shows what lies within `reach` of each of `times`. `marked` are a finding's accesses, each with
/// its number.
pub(super) fn draw(
    timeline: &Timeline,
    times: &[u64],
    reach: u64,
    marked: &[(usize, StepId)],
) -> String {
    let windows = windows(timeline, times, reach);
    let mut shown = Vec::new();
    for window in &windows {
        shown.extend_from_slice(timeline.starting_in(&window.times));
    }
    let busy: BTreeSet<_> = shown.iter().map(|id| timeline.steps[*id].lane).collect();
    let lanes = choose_lanes(timeline, &busy, marked);
    shown.retain(|id| lanes.contains(&timeline.steps[*id].lane));
    let width = width_of(&windows);
    let height = lanes.len() as u64 * LANE;
    let figure = Figure {
        timeline,
        windows,
        rows: lanes.iter().copied().zip(0..).collect(),
    };
    let drawn = figure.ranges(&shown)
        + &figure.steps(&shown, marked)
        + &figure.gaps(height)
        + &figure.race(marked);

    let names: Vec<_> = lanes.iter().map(|it| timeline.lane_name(*it)).collect();
    let mut caption = String::new();
    for (count, one, many) in [
        (busy.len() - lanes.len(), "lane", "lanes"),
        (shown.len().saturating_sub(MOST_STEPS), "step", "steps"),
    ] {
        if count > 0 {
            caption += &format!("Not shown: {}. ", counted(count as u64, one, many));
        }
    }
    frame("Timeline", &names, width, &drawn, &caption)
}

/// The most that can be shown around each of `times`, up to `most`, with all of them in view at once.
pub(super) fn reach_in_view(timeline: &Timeline, times: &[u64], most: u64) -> u64 {
    let fits = |reach: &u64| width_of(&windows(timeline, times, *reach)) <= WIDTH_IN_VIEW;
    (1..=most).rfind(fits).unwrap_or(1)
}

fn width_of(windows: &[Window]) -> u64 {
    windows.last().map_or(0, |window| window.right(7))
}

/// Puts the names of the lanes beside a drawing. Only `drawn` and `caption` are markup.
pub(super) fn frame(
    title: &str,
    lanes: &[String],
    width: u64,
    drawn: &str,
    caption: &str,
) -> String {
    let mut names = String::new();
    for name in lanes {
        names += &format!("<div><span>{}</span></div>", prose(name));
    }
    let height = lanes.len() as u64 * LANE;
    format!(
        "<figure><div class=lanes>{names}</div><div class=scroll><svg width={width} \
         height={height} role=img \
         aria-label='{title}'>{drawn}</svg></div><figcaption>{caption}</figcaption></figure>\n"
    )
}

pub(super) fn badge(number: usize, x: u64, y: u64) -> String {
    format!(
        "<g class=badge><circle cx={x} cy={y} r=8 /><text x={x} y={}>{number}</text></g>",
        y + 4
    )
}

pub(super) fn shortened(name: &str, letters: usize) -> String {
    if name.chars().count() <= letters {
        return name.to_owned();
    }
    name.chars().take(letters - 1).chain(['…']).collect()
}

/// Where there is no room for the whole name, the innermost range's end is shown.
fn band(range: &str, Placement { left, right, y }: Placement) -> String {
    let room = ((right - left) / LETTER_OF_A_RANGE) as usize;
    let hidden = range.chars().count().saturating_sub(room);
    let mut short = range.to_owned();
    if hidden > 0 {
        short = "…".chars().chain(range.chars().skip(hidden + 1)).collect();
    }
    let top = y - LANE / 2 + 1;
    format!(
        "<g class=range><title>{}</title><rect x={left} y={top} width={} height=10 />\
         <text x={} y={}>{}</text></g>",
        escaped(range),
        right - left - 2,
        left + 2,
        top + 8,
        escaped(&short),
    )
}

/// Two that would be nearer than a gap's width become one.
fn windows(timeline: &Timeline, times: &[u64], reach: u64) -> Vec<Window> {
    let mut windows: Vec<Window> = Vec::new();
    for time in BTreeSet::from_iter(times) {
        let times = time.saturating_sub(reach)..(time + reach).min(timeline.last_start() + 1);
        if let Some(last) = windows.last_mut()
            && times.start <= last.times.end + GAP / UNIT
        {
            last.times.end = times.end;
        } else {
            let x = windows.last().map_or(0, |last| last.right(6) + GAP);
            windows.push(Window { times, x });
        }
    }
    windows
}

/// The marked lanes come first, then the others of their processes.
fn choose_lanes(
    timeline: &Timeline,
    busy: &BTreeSet<usize>,
    marked: &[(usize, StepId)],
) -> Vec<usize> {
    let marked: Vec<_> = marked
        .iter()
        .map(|(_, id)| timeline.steps[*id].lane)
        .collect();
    let is_near = |lane: usize| {
        marked
            .iter()
            .any(|other| timeline.lanes[*other].trace == timeline.lanes[lane].trace)
    };
    let mut lanes = Vec::from_iter(busy.iter().copied());
    lanes.sort_by_key(|lane| (!marked.contains(lane), !is_near(*lane)));
    lanes.truncate(MOST_LANES);
    lanes.sort_by_key(|index| {
        let lane = &timeline.lanes[*index];
        (
            timeline.ranks[lane.trace],
            lane.trace,
            lane.is_a_stream,
            *index,
        )
    });
    lanes
}

impl Figure<'_> {
    /// `None` if it is not shown.
    fn place(&self, step: &LaneStep) -> Option<Placement> {
        let window = self
            .windows
            .iter()
            .find(|window| window.times.contains(&step.start))?;
        let x_of = |time| window.x + (time - window.times.start) * UNIT + 2;
        Some(Placement {
            left: x_of(step.start),
            right: x_of(step.end()),
            y: self.middle_of(step.lane)?,
        })
    }

    fn middle_of(&self, lane: usize) -> Option<u64> {
        Some(self.rows.get(&lane)? * LANE + LANE / 2)
    }

    /// A band over each run of a lane's steps that are in the same range of the program's.
    fn ranges(&self, shown: &[StepId]) -> String {
        let mut bands: Vec<(&str, Placement)> = Vec::new();
        let mut open_bands: HashMap<usize, usize> = HashMap::new();
        for id in shown.iter().take(MOST_STEPS) {
            let step = &self.timeline.steps[*id];
            let open = open_bands.remove(&step.lane);
            let (Some(range), Some(place)) = (self.timeline.ranges.get(id), self.place(step))
            else {
                continue;
            };
            let index = open
                .filter(|index| bands[*index].0 == &**range)
                .unwrap_or(bands.len());
            match bands.get_mut(index) {
                Some((_, band)) => band.right = place.right,
                None => bands.push((range, place)),
            }
            open_bands.insert(step.lane, index);
        }
        bands
            .into_iter()
            .map(|(range, place)| band(range, place))
            .collect()
    }

    /// The bars of the steps that are not marked, and the arrows of all.
    fn steps(&self, shown: &[StepId], marked: &[(usize, StepId)]) -> String {
        let marked: Vec<StepId> = marked.iter().map(|(_, id)| *id).collect();
        let plain: Vec<_> = shown
            .iter()
            .filter(|id| !marked.contains(id))
            .take(MOST_STEPS)
            .collect();
        let mut drawn = String::new();
        for id in &plain {
            let step = &self.timeline.steps[**id];
            match self.timeline.advised.get(id) {
                Some(number) => drawn += &self.advised_bar(step, *number),
                None => drawn += &self.bar(step, ""),
            }
        }
        for id in plain.into_iter().chain(&marked) {
            if let Some(arrow) = self.arrow(&self.timeline.steps[*id]) {
                drawn += &arrow;
            }
        }
        drawn
    }

    fn bar(&self, step: &LaneStep, more_classes: &str) -> String {
        let Some(Placement { left, right, y }) = self.place(step) else {
            return String::new();
        };
        let (class, name) = match step.shape {
            StepShape::Host => ("host", "host code"),
            StepShape::Call => ("call", &*step.name),
            StepShape::Kernel => ("kernel", &*step.name),
            StepShape::Transfer => ("transfer", &*step.name),
            StepShape::Issue | StepShape::Wait | StepShape::Meeting => {
                return format!("<circle cx={} cy={y} r=3 />", left + UNIT / 2);
            }
        };
        format!(
            "<g class='{class}{more_classes}'><title>{} at {}</title><rect x={left} y={} width={} \
             height={BAR} rx=3 />\
             <text x={} y={}>{}</text></g>",
            escaped(name),
            escaped(&step.line),
            y - BAR / 2,
            right - left - 2,
            left + 4,
            y + 4,
            escaped(&shortened(name, LETTERS_IN_A_BAR)),
        )
    }

    /// It has the number of its advice, and leads there.
    fn advised_bar(&self, step: &LaneStep, number: usize) -> String {
        let Some(Placement { right, y, .. }) = self.place(step) else {
            return String::new();
        };
        format!(
            "<a class=advised href=#finding-{number}>{}{}</a>",
            self.bar(step, ""),
            badge(number, right - 8, y - BAR / 2)
        )
    }

    fn arrow(&self, step: &LaneStep) -> Option<String> {
        let cause = &self.timeline.steps[step.cause?];
        if cause.lane == step.lane {
            return None;
        }
        let Placement { left, y: to, .. } = self.place(step)?;
        let row = self.middle_of(cause.lane)?;
        let from = match self.place(cause) {
            Some(dot) if dot.right - dot.left == UNIT => dot.right - UNIT / 2,
            Some(bar) => bar.right - 2,
            // One whose cause is out of sight comes from just before.
            None => left.saturating_sub(UNIT),
        };
        let (class, x, margin) = if step.shape == StepShape::Wait {
            ("wait", left + UNIT / 2, 5)
        } else {
            ("issue", left + 3, BAR / 2)
        };
        let y = if row < to { to - margin } else { to + margin };
        Some(format!(
            "<path class={class} d='M{from} {row}L{x} {y}' marker-end='url(#{class})' />"
        ))
    }

    fn gaps(&self, height: u64) -> String {
        let mut drawn = String::new();
        for (before, after) in self.windows.iter().zip(self.windows.iter().skip(1)) {
            let hidden = self
                .timeline
                .starting_in(&(before.times.end..after.times.start));
            let is_a_bar = |id: &&StepId| {
                !matches!(
                    self.timeline.steps[**id].shape,
                    StepShape::Issue | StepShape::Wait
                )
            };
            let count = hidden.iter().filter(is_a_bar).count();
            let left = after.x - GAP + 4;
            let middle = after.x - GAP / 2;
            drawn += &format!(
                "<g class=gap><rect x={left} width={} height={height} /><text x={middle} \
                 y={}>{count} more</text></g>",
                GAP - 8,
                height / 2 + 4
            );
        }
        drawn
    }

    /// The marked steps, each with its number, and a line that joins them.
    fn race(&self, marked: &[(usize, StepId)]) -> String {
        let mut middles = Vec::new();
        let mut bars = String::new();
        let mut badges = String::new();
        for (number, id) in marked {
            let step = &self.timeline.steps[*id];
            let Some(Placement { left, right, y }) = self.place(step) else {
                continue;
            };
            middles.push(format!("{} {y}", left.midpoint(right)));
            // Both accesses may be one call's, and then their badges stand side by side.
            let is_first_of_two =
                matches!(marked, [(first, one), (_, other)] if one == other && first == number);
            let x = right - if is_first_of_two { 22 } else { 4 };
            bars += &self.bar(step, " racing");
            badges += &badge(*number, x, y - BAR / 2);
        }
        if middles.len() < 2 {
            return bars + &badges;
        }
        format!(
            "<path class=race d='M{}' />{bars}{badges}",
            middles.join("L")
        )
    }
}
