//! The host memory that a call holds or that other ranks can reach. A lone thread with no work pending records only this.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rangemap::RangeSet;

use crate::lock;

struct Watched {
    all: RangeSet<u64>,
    exposed: BTreeMap<u64, Vec<Range<u64>>>,
}

static WATCHED: Mutex<Watched> = Mutex::new(Watched { all: RangeSet::new(), exposed: BTreeMap::new() });
static IS_EMPTY: AtomicBool = AtomicBool::new(true);

pub(crate) fn is_empty() -> bool {
    IS_EMPTY.load(Relaxed)
}

pub(crate) fn hold(addresses: Range<u64>) {
    if !addresses.is_empty() {
        lock(&WATCHED).all.insert(addresses);
        IS_EMPTY.store(false, Relaxed);
    }
}

pub(crate) fn expose(space: u64, addresses: Range<u64>) {
    lock(&WATCHED).exposed.entry(space).or_default().push(addresses.clone());
    hold(addresses);
}

/// Its memory is watched until the next [`release_all`].
pub(crate) fn conceal(space: u64) {
    lock(&WATCHED).exposed.remove(&space);
}

/// Keeps only what is exposed.
pub(crate) fn release_all() {
    let mut watched = lock(&WATCHED);
    watched.all = watched.exposed.values().flatten().filter(|it| !it.is_empty()).cloned().collect();
    IS_EMPTY.store(watched.all.is_empty(), Relaxed);
}

/// The watched addresses around `address`, or else those that are not, within `bounds`.
pub(super) fn around(address: u64, bounds: Range<u64>) -> Result<Range<u64>, Range<u64>> {
    if is_empty() {
        return Err(bounds);
    }
    let all = &lock(&WATCHED).all;
    if let Some(watched) = all.get(&address) {
        return Ok(watched.start.max(bounds.start)..watched.end.min(bounds.end));
    }
    let below = all.overlapping(bounds.start..address).next_back().map_or(bounds.start, |it| it.end);
    Err(below..all.overlapping(address..bounds.end).next().map_or(bounds.end, |it| it.start))
}
