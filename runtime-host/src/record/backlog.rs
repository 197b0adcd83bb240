//! A thread's releases that nobody has acquired yet, and the few accesses between them.
//!
//! Locks and reference counts release millions of times, and nearly always to nobody. While a thread learns nothing new,
//! whatever races with one of its accesses races with the same access made later, and a later release of an object covers
//! an earlier. So only the latest of each is kept, and they are written when another thread asks, or the stretch ends.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use rustc_hash::FxHashMap;
use scabbard_footprint::ByteSet;
use scabbard_trace::{Access, Actor, AllocationId, Footprint, SignalId, SiteId, Stamp};

use crate::host::Key;
use crate::position::Position;
use crate::{counters, lock, log};

const PLACES: usize = 1 << 12;
const MOST_PROBES: usize = 8;
/// With more new accesses between two releases, cursors and a stretch of their own are the cheaper.
const MOST_NEW_TOUCHES: usize = 96;

thread_local! {
    static OPEN: Cell<Option<&'static Backlog>> = const { Cell::new(None) };
}

/// Only its own thread changes it, and needs no lock to repeat an access.
pub(crate) struct Backlog {
    places: Box<[Place]>,
    /// The number of the next release.
    next: AtomicU64,
    /// No access since it was opened has been recorded in any other way.
    is_whole: AtomicBool,
    entries: Mutex<Entries>,
}

/// A position, a mark's code and a size, and an address.
pub(crate) struct Identity([u64; 4]);

#[derive(Default)]
struct Place {
    identity: [AtomicU64; 4],
    /// The release that follows the latest such access. Zero if the place is free.
    number: AtomicU64,
}

#[derive(Default)]
struct Entries {
    thread: Option<Actor>,
    taken: Vec<usize>,
    touches: Vec<(usize, Touch)>,
    touches_at_last_release: usize,
    releases: FxHashMap<Key, Release>,
    /// All up to this release is in the trace.
    written: u64,
    last_release: Option<Stamp>,
}

/// An access to ordinary host memory.
pub(super) struct Touch {
    pub(super) site: SiteId,
    pub(super) access: Access,
    pub(super) addresses: Range<u64>,
    pub(super) first: Stamp,
}

struct Release {
    signal: SignalId,
    number: u64,
}

impl Identity {
    #[inline]
    pub(crate) fn new(position: Position, mark_code: u32, address: u64, size: u64) -> Self {
        let [frame, caller] = position.words();
        Self([frame, caller, size << 8 | u64::from(mark_code), address])
    }

    /// No access has a size of zero.
    #[inline]
    fn of_object(key: Key) -> Option<Self> {
        if let Key::Address(address) = key { Some(Self([0, 0, 0, address])) } else { None }
    }

    #[inline]
    fn places(&self) -> impl Iterator<Item = usize> + use<> {
        let [frame, caller, _, address] = self.0;
        let hash = (((frame + caller) << 20) ^ address).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - PLACES.ilog2());
        (0..MOST_PROBES).map(move |probe| (hash as usize + probe) % PLACES)
    }
}

impl Backlog {
    pub(super) fn new() -> &'static Self {
        let places = (0..PLACES).map(|_| Place::default()).collect();
        Box::leak(Box::new(Self { places, next: 1.into(), is_whole: false.into(), entries: Mutex::default() }))
    }

    /// The calling thread's, if all that it has done since its last stretch is in there.
    #[inline]
    pub(crate) fn current() -> Option<&'static Self> {
        OPEN.get().filter(|backlog| backlog.is_whole.load(Relaxed))
    }

    pub(super) fn open(&'static self, thread: Actor) {
        lock(&self.entries).thread = Some(thread);
        self.is_whole.store(true, Relaxed);
        OPEN.set(Some(self));
    }

    pub(super) fn note_other_record(&self) {
        self.is_whole.store(false, Relaxed);
    }

    #[inline]
    fn find(&self, identity: &Identity) -> Option<&Place> {
        let mut taken =
            identity.places().map(|index| &self.places[index]).take_while(|place| place.number.load(Relaxed) != 0);
        taken.find(|place| {
            place.identity.iter().zip(identity.0).fold(0, |all, (word, wanted)| all | (word.load(Relaxed) ^ wanted))
                == 0
        })
    }

    fn insert(&self, entries: &mut Entries, identity: Identity) -> Option<usize> {
        let index = identity.places().find(|index| self.places[*index].number.load(Relaxed) == 0)?;
        self.places[index].identity.iter().zip(identity.0).for_each(|(word, value)| word.store(value, Relaxed));
        self.places[index].number.store(self.next.load(Relaxed), Relaxed);
        entries.taken.push(index);
        Some(index)
    }

    /// False unless it has such an access already.
    #[inline]
    pub(crate) fn touch_again(&self, identity: &Identity) -> bool {
        self.find(identity).map(|place| place.number.store(self.next.load(Relaxed), Relaxed)).is_some()
    }

    /// False if it has no room.
    pub(super) fn touch(&self, identity: Identity, touch: Touch) -> bool {
        let mut entries = lock(&self.entries);
        let has_room = entries.touches.len() < entries.touches_at_last_release + MOST_NEW_TOUCHES;
        has_room
            .then(|| self.insert(&mut entries, identity))
            .flatten()
            .map(|index| entries.touches.push((index, touch)))
            .is_some()
    }

    fn count_release(&self, entries: &mut Entries) -> u64 {
        let number = self.next.load(Relaxed);
        self.next.store(number + 1, Relaxed);
        (entries.touches_at_last_release, entries.last_release) = (entries.touches.len(), Some(counters::now()));
        number
    }

    /// False if the object has no release here to replace.
    pub(crate) fn release_again(&self, key: Key) -> bool {
        let mut entries = lock(&self.entries);
        let number = self.count_release(&mut entries);
        entries.releases.get_mut(&key).map(|release| release.number = number).is_some()
    }

    /// `is_informed` if the thread knew of all the object's earlier releases.
    pub(crate) fn release(&self, key: Key, signal: SignalId, is_informed: bool) {
        let mut entries = lock(&self.entries);
        let number = self.count_release(&mut entries);
        entries.releases.insert(key, Release { signal, number });
        Identity::of_object(key)
            .filter(|it| is_informed && self.find(it).is_none())
            .map(|it| self.insert(&mut entries, it));
        if entries.releases.len() > PLACES {
            self.note_other_record();
        }
    }

    /// If so, the thread has nothing to learn from the object: any other's release would have closed the backlog.
    #[inline]
    pub(crate) fn is_up_to_date_with(&self, key: Key) -> bool {
        Identity::of_object(key).is_some_and(|identity| self.find(&identity).is_some())
    }

    pub(crate) fn forget(&self, key: Key) {
        if lock(&self.entries).releases.remove(&key).is_some() {
            // The next object there will not know of this backlog.
            Identity::of_object(key)
                .and_then(|it| self.find(&it))
                .into_iter()
                .for_each(|place| place.identity[3].store(0, Relaxed));
        }
    }

    /// For any thread. An access that is repeated meanwhile gets a later number, and so is written next time.
    pub(crate) fn write_releases(&self) {
        let mut entries = lock(&self.entries);
        if let Some(ended) = entries.last_release.filter(|_| !entries.releases.is_empty()) {
            self.write(&mut entries, self.next.load(Relaxed) - 1, ended);
            // The thread's own next chance to empty the table keeps these scans short.
            self.note_other_record();
        }
    }

    /// No stretch is written until `body` returns.
    pub(super) fn with_unwritten_touches(&self, body: impl FnOnce(Vec<Footprint>)) {
        let entries = lock(&self.entries);
        let mut touches: Vec<_> = self.numbered(&entries).filter(|(number, _)| *number > entries.written).collect();
        body(footprints(counters::now(), &mut touches));
    }

    fn numbered<'a>(&self, entries: &'a Entries) -> impl Iterator<Item = (u64, &'a Touch)> {
        entries.touches.iter().map(|(index, touch)| (self.places[*index].number.load(Relaxed), touch))
    }

    pub(super) fn close(&self) {
        let mut entries = lock(&self.entries);
        let last = self.count_release(&mut entries);
        self.write(&mut entries, last, counters::tick());
        entries.touches.clear();
        entries.taken.drain(..).for_each(|index| self.places[index].number.store(0, Relaxed));
        entries.touches_at_last_release = 0;
        self.note_other_record();
        OPEN.set(None);
    }

    fn write(&self, entries: &mut Entries, last: u64, ended: Stamp) {
        let (thread, due) = (entries.thread.expect("it is open"), entries.written + 1..=last);
        let mut releases: Vec<_> = std::mem::take(&mut entries.releases).into_values().collect();
        let mut touches: Vec<_> = self.numbered(entries).filter(|(number, _)| due.contains(number)).collect();
        touches.sort_unstable_by_key(|(number, _)| *number);
        releases.sort_unstable_by_key(|release| release.number);
        let mut rest = &mut touches[..];
        for release in releases {
            let before;
            (before, rest) = rest.split_at_mut(rest.partition_point(|(number, _)| *number <= release.number));
            write_stretch(thread, entries.last_release.unwrap_or(ended), before);
            log::order(thread, Actor::Signal(release.signal));
        }
        write_stretch(thread, ended, rest);
        entries.written = last;
    }
}

fn write_stretch(thread: Actor, ended: Stamp, touches: &mut [(u64, &Touch)]) {
    if !touches.is_empty() {
        super::emit_stretch(thread, ended, footprints(ended, touches));
    }
}

fn footprints(ended: Stamp, touches: &mut [(u64, &Touch)]) -> Vec<Footprint> {
    touches.sort_unstable_by_key(|(_, touch)| (touch.site, touch.access, touch.addresses.start));
    let alike = touches.chunk_by(|(_, one), (_, other)| (one.site, one.access) == (other.site, other.access));
    let footprints = alike.map(|group| Footprint {
        site: group[0].1.site,
        access: group[0].1.access,
        allocation: AllocationId::HOST,
        first_touch: group.iter().map(|(_, touch)| touch.first).fold(ended, Stamp::min),
        bytes: group.iter().map(|(_, touch)| touch.addresses.clone()).collect(),
        unwritten: ByteSet::default(),
    });
    footprints.collect()
}
