//! Copies of a stretch that is still open, for a run that may never get to end it. Its thread runs on meanwhile.

use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustc_hash::FxBuildHasher;
use scabbard_trace::{Actor, Event, Footprint, Stretch};

use super::recorder::Recorder;
use crate::{counters, log};

/// Each is a little under a multiple of the writer's interval. Most stretches end before their first copy is due.
const FIRST_AFTER: Duration = Duration::from_millis(200);
const NEXT_AFTER: Duration = Duration::from_millis(450);
/// Larger copies are made less often, lest a long stretch fill the disk.
const BYTES_A_SECOND: f64 = 2e6;

#[derive(Default)]
pub(super) struct Snapshots {
    due: Option<Instant>,
    latest_hash: u64,
    /// Set once a copy is in the trace.
    actor: Option<Actor>,
}

impl Recorder {
    pub(crate) fn is_empty(&self) -> bool {
        self.drafts.is_empty() && self.open_backlog.is_none()
    }

    pub(crate) fn save_open_stretch(&mut self, actor: Actor, is_urgent: bool) {
        let now = Instant::now();
        if now < *self.snapshots.due.get_or_insert(now + FIRST_AFTER) && !is_urgent {
            return;
        }
        let (mut footprints, backlog) = (self.footprints_so_far(), self.open_backlog);
        let emit = |more: Vec<Footprint>| {
            footprints.extend(more);
            let parts = footprints.iter().map(|it| (it.site, it.access, it.allocation, it.first_touch, &it.bytes));
            let hash = FxBuildHasher.hash_one(parts.collect::<Vec<_>>());
            let is_new = std::mem::replace(&mut self.snapshots.latest_hash, hash) != hash || backlog.is_some();
            let (is_worth_it, ended) = (is_new && !footprints.is_empty(), counters::now());
            let event = Event::Provisional(Stretch { actor, ended, footprints });
            let pause = Duration::from_secs_f64(event.weight() as f64 / BYTES_A_SECOND);
            self.snapshots.due = Some(now + pause.max(NEXT_AFTER).max(20 * now.elapsed()));
            if is_worth_it {
                self.snapshots.actor = Some(actor);
                log::emit(event);
            }
        };
        match backlog {
            Some(backlog) => backlog.with_unwritten_touches(emit),
            None => emit(Vec::new()),
        }
    }

    /// Ends the stretch, and leaves it out of the trace.
    pub(crate) fn discard(&mut self) {
        if let Some(actor) = self.snapshots.actor {
            log::emit(Event::Provisional(Stretch { actor, ended: counters::now(), footprints: Vec::new() }));
        }
        self.finish(drop);
    }

    fn footprints_so_far(&mut self) -> Vec<Footprint> {
        let mut copies: Vec<_> = self.drafts.iter().map(|draft| draft.bytes.clone()).collect();
        for track in &self.tracks {
            let cursor = &self.cursors[track.site.cursor];
            let Some((bytes, draft)) = copies.get_mut(track.draft).zip(self.drafts.get(track.draft)) else { continue };
            let (next, stride) = (cursor.next.load(Relaxed), cursor.stride.load(Relaxed));
            track.swept(next, stride, draft.base).into_iter().for_each(|run| bytes.add_run(run));
            track.window.iter().for_each(|window| window.copy_into(bytes, draft.base));
        }
        let footprints = self.drafts.iter().zip(copies);
        let footprints =
            footprints.map(|(draft, bytes)| draft.footprint(draft.position.site(), bytes, draft.unwritten.clone()));
        footprints.filter(|footprint| !footprint.bytes.is_empty()).collect()
    }
}
