//! The ordinary host memory that an MPI call holds, or that other ranks can reach.
//!
//! While the process is [quiet](crate::activity::is_quiet), only this is recorded.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rangemap::RangeSet;

use crate::lock;
use crate::screen::{self, Layer};

struct WatchedMemory {
    all: RangeSet<u64>,
    exposed: BTreeMap<u64, Vec<Range<u64>>>,
    /// What each layer of the screen has. Together they cover `all`.
    held_entries: Vec<Range<u64>>,
    exposed_entries: Vec<Range<u64>>,
    has_concealed: bool,
}

static WATCHED: Mutex<WatchedMemory> = Mutex::new(WatchedMemory {
    all: RangeSet::new(),
    exposed: BTreeMap::new(),
    held_entries: Vec::new(),
    exposed_entries: Vec::new(),
    has_concealed: false,
});
static IS_EMPTY: AtomicBool = AtomicBool::new(true);

#[inline]
pub fn is_empty() -> bool {
    IS_EMPTY.load(Relaxed)
}

pub fn hold(addresses: Range<u64>) {
    if addresses.is_empty() {
        return;
    }
    let mut watched = lock(&WATCHED);
    if watched.all.gaps(&addresses).next().is_some() {
        screen::enter(Layer::Held, &addresses);
        watched.held_entries.push(addresses.clone());
    }
    watched.all.insert(addresses);
    IS_EMPTY.store(false, Relaxed);
}

pub fn expose(space: u64, addresses: Range<u64>) {
    if addresses.is_empty() {
        return;
    }
    let mut watched = lock(&WATCHED);
    screen::enter(Layer::Exposed, &addresses);
    watched.exposed_entries.push(addresses.clone());
    watched.all.insert(addresses.clone());
    watched.exposed.entry(space).or_default().push(addresses);
    IS_EMPTY.store(false, Relaxed);
}

/// Its memory is watched until the next [`release_all`].
pub fn conceal(space: u64) {
    let mut watched = lock(&WATCHED);
    watched.exposed.remove(&space);
    watched.has_concealed = true;
}

/// Keeps only what is exposed.
pub fn release_all() {
    let mut watched = lock(&WATCHED);
    let exposed: Vec<_> = watched.exposed.values().flatten().cloned().collect();
    watched.all = exposed.iter().cloned().collect();
    IS_EMPTY.store(exposed.is_empty(), Relaxed);

    screen::clear(Layer::Held, &watched.held_entries);
    watched.held_entries.clear();
    if std::mem::take(&mut watched.has_concealed) {
        screen::clear(Layer::Exposed, &watched.exposed_entries);
        for addresses in &exposed {
            screen::enter(Layer::Exposed, addresses);
        }
        watched.exposed_entries = exposed;
    }
}

/// The watched addresses around `address`, or else those that are not, within `bounds`.
pub(crate) fn around(address: u64, bounds: Range<u64>) -> Result<Range<u64>, Range<u64>> {
    if is_empty() {
        return Err(bounds);
    }
    let all = &lock(&WATCHED).all;
    if let Some(watched) = all.get(&address) {
        return Ok(watched.start.max(bounds.start)..watched.end.min(bounds.end));
    }
    let below = all.overlapping(bounds.start..address).next_back();
    let above = all.overlapping(address..bounds.end).next();
    Err(below.map_or(bounds.start, |below| below.end)
        ..above.map_or(bounds.end, |above| above.start))
}
