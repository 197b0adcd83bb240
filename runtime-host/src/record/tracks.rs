//! The slow path of the sites that have cursors, which aims them anew.
//!
//! A sweep of reads runs only over bytes that are written already. A sweep of writes may run over fresh ones, and the
//! shadow hears of that later: at the latest when a read finds a gap.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::{Cursor, Mark, MarkKind};
use scabbard_footprint::Run;

use super::cursor::{Aimed, Sweep};
use super::recorder::{Recorder, access_of};
use super::window::{Misses, Window};
use crate::position::Position;

#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub(crate) cursor: usize,
    pub(crate) position: Position,
    pub(crate) mark: Mark,
    pub(crate) size: u64,
}

/// What the slow path remembers of a cursor, for one stretch.
pub(super) struct Track {
    pub(super) site: Site,
    /// The draft and the region of the latest access. The window is that draft's too.
    pub(super) draft: usize,
    region: Range<u64>,
    /// The first access that was left to the cursor.
    aimed_at: Option<u64>,
    latest: u64,
    pub(super) window: Option<Window>,
    misses: Misses,
    /// Its writes are read back at once, so putting off the shadow's update would not pay.
    is_read_back: bool,
}

impl Track {
    /// What its cursor has counted, if that now expects `next`. Offsets count from `base`.
    #[inline]
    pub(super) fn swept(&self, next: u64, stride: u64, base: u64) -> Option<Run> {
        let first = self.aimed_at.filter(|first| next > *first)?;
        Some(
            Run::new(first - base, self.site.size, stride, (next - first) / stride)
                .expect("it stays inside its region"),
        )
    }
}

impl Recorder {
    pub(crate) fn cursors(&self) -> &'static [Cursor] {
        self.cursors
    }

    /// Records the accesses, unless `only_if_written` and nothing has written some of their bytes. May move the cursors.
    pub(crate) fn record_and_aim(&mut self, site: Site, sweep: Sweep, only_if_written: bool) -> bool {
        let Site { position, mark, size, .. } = site;
        if sweep.count == 1 && self.put_in_backlog(position, mark, sweep.start..sweep.start.saturating_add(size)) {
            return true;
        }
        let number = self.track(site);
        self.collect_sweep(number);
        let span = sweep.start..sweep.last().saturating_add(size);
        let (cursor, track) = (Aimed(&self.cursors[site.cursor]), &self.tracks[number]);
        if track.site.position != position || span.start < track.region.start || span.end > track.region.end {
            let is_new_caller = track.site.position != position;
            let (region, draft) = self.draft_at(position, access_of(mark), span.start);
            if span.end > region.end {
                let mut starts = (0..sweep.count).map(|index| sweep.start + index * sweep.stride);
                return !only_if_written
                    && starts.all(|start| (self.record(position, mark, start..start.saturating_add(size)), true).1);
            }
            // A window is worth more than a place to ignore.
            if is_new_caller || draft.is_some() {
                self.collect_window(number);
                self.tracks[number].region = 0..0;
            }
            cursor.0.caller.store(position.caller(), Relaxed);
            let track = &mut self.tracks[number];
            track.site = site;
            match draft {
                None if track.window.is_none() => return (cursor.ignore(region, span.start, size), true).1,
                None => return true,
                Some(draft) => (track.draft, track.region, track.misses) = (draft, region, Misses::default()),
            }
        }
        let draft = self.tracks[number].draft;
        let run = Run::new(span.start - self.drafts[draft].base, size, sweep.stride, sweep.count)
            .expect("it is inside its region");
        let must_look = only_if_written || mark.kind != MarkKind::Store;
        let is_written = must_look
            && (self.drafts[draft].is_written(run) || (self.settle_writes() && self.drafts[draft].is_written(run)));
        match (is_written, only_if_written) {
            (true, _) => self.drafts[draft].bytes.add_run(run),
            (false, true) => return false,
            (false, false) if mark.kind == MarkKind::Store => self.drafts[draft].add_writes(run),
            (false, false) => self.drafts[draft].add(mark.kind, span.clone()),
        }
        self.aim(number, sweep, is_written || !must_look, only_if_written);
        true
    }

    fn aim(&mut self, number: usize, sweep: Sweep, may_repeat: bool, only_if_written: bool) {
        let track = &mut self.tracks[number];
        let (Site { size, mark, cursor, .. }, draft, last) = (track.site, &mut self.drafts[track.draft], sweep.last());
        let cursor = Aimed(&self.cursors[cursor]);
        cursor.0.repeated.store(if may_repeat { last } else { 0 }, Relaxed);
        let is_repeat = std::mem::replace(&mut track.latest, last) == last;
        let stride = if sweep.count > 1 { Some(sweep.stride) } else { draft.bytes.stride(size) };
        let may_defer = mark.kind == MarkKind::Store && !track.is_read_back && !only_if_written;
        if let Some(stride) = stride.filter(|stride| last + stride < track.region.end && !is_repeat) {
            let end = if may_defer { track.region.end } else { draft.written_end(last + stride, track.region.end) };
            cursor.aim(last + stride, stride, end + 1 - size);
            track.aimed_at = Some(last + stride);
            if may_defer && !draft.is_settled() && !self.deferring.contains(&number) {
                self.deferring.push(number);
            }
        }
        if sweep.count > 64 && sweep.stride != size {
            return;
        }
        track.misses.add(sweep.start..last + size);
        if let Some(window) = track.misses.window(track.window.as_ref(), &track.region, draft.base, size) {
            cursor.open(&window, draft.unwritten_in(&window.addresses));
            track.window.replace(window).into_iter().for_each(|old| old.empty_into(&mut draft.bytes, draft.base));
        }
    }

    fn track(&mut self, site: Site) -> usize {
        if site.cursor >= self.cursors.len() {
            self.close_tracks();
            // The old ones are leaked, since a signal handler may be using them.
            self.cursors = Box::leak((0..2 * site.cursor).map(|_| Cursor::default()).collect());
        }
        let cursor = &self.cursors[site.cursor];
        if cursor.track.load(Relaxed) == 0 {
            let (window, misses) = Default::default();
            self.tracks.push(Track {
                site,
                draft: 0,
                region: 0..0,
                aimed_at: None,
                latest: 0,
                window,
                misses,
                is_read_back: false,
            });
            cursor.track.store(self.tracks.len() as u64, Relaxed);
        }
        cursor.track.load(Relaxed) as usize - 1
    }

    /// Adds the accesses that the fast path only counted. False if there were none.
    #[inline]
    fn collect_sweep(&mut self, number: usize) -> bool {
        let track = &mut self.tracks[number];
        if track.aimed_at.is_none() {
            return false;
        }
        let ((next, stride), draft) = (Aimed(&self.cursors[track.site.cursor]).stop(), &mut self.drafts[track.draft]);
        let swept = track.swept(next, stride, draft.base);
        track.aimed_at = None;
        if let Some(run) = swept {
            if track.site.mark.kind == MarkKind::Store {
                draft.add_writes(run)
            } else {
                draft.bytes.add_run(run)
            }
            track.latest = next - stride;
        }
        swept.is_some()
    }

    fn collect_window(&mut self, number: usize) {
        let track = &mut self.tracks[number];
        Aimed(&self.cursors[track.site.cursor]).close_window();
        if let Some(window) = track.window.take() {
            let draft = &mut self.drafts[track.draft];
            window.empty_into(&mut draft.bytes, draft.base);
        }
    }

    /// Brings the shadows up to date. False if they were.
    pub(super) fn settle_writes(&mut self) -> bool {
        let mut has_changed = false;
        while let Some(number) = self.deferring.pop() {
            let track = &self.tracks[number];
            let was_short = track
                .aimed_at
                .is_some_and(|first| self.cursors[track.site.cursor].next.load(Relaxed) <= first + 4 * track.site.size);
            let has_written = self.collect_sweep(number);
            self.tracks[number].is_read_back |= has_written && was_short;
            has_changed |= has_written;
        }
        has_changed
    }

    /// Leaves every site to the slow path.
    pub(super) fn close_tracks(&mut self) {
        for number in 0..self.tracks.len() {
            self.collect_sweep(number);
            self.collect_window(number);
        }
        self.deferring.clear();
        self.tracks.drain(..).for_each(|track| self.cursors[track.site.cursor].track.store(0, Relaxed));
    }
}
