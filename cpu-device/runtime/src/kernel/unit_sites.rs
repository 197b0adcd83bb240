//! The sites of the accesses that the CPU device makes on a thread's behalf. The compiler gives only
//! their places, since one instruction may both read and write.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;

use scabbard_abi::Frame;
use scabbard_abi::check::Direction;
use scabbard_abi::watch::{MemoryOrder, Strength, WatchedSite};

use crate::lock;

/// A frame's address, and a direction.
type Key = (usize, u32);

#[derive(Clone, Copy)]
struct Site(&'static WatchedSite);

// SAFETY: it points only to a constant frame, and its id is atomic.
unsafe impl Send for Site {}

/// They last as long as the compiler's own sites do.
static ALL: Mutex<BTreeMap<Key, Site>> = Mutex::new(BTreeMap::new());

/// Those that one launch has used.
#[derive(Default)]
pub(super) struct UnitSites {
    known: BTreeMap<Key, Site>,
    latest: Option<(Key, Site)>,
}

impl UnitSites {
    #[inline]
    pub(super) fn at(&mut self, frame: *const Frame, direction: Direction) -> &'static WatchedSite {
        let key = (frame as usize, direction as u32);
        if let Some((latest, site)) = self.latest
            && latest == key
        {
            return site.0;
        }
        let site = match self.known.get(&key) {
            Some(site) => *site,
            None => {
                let site = *lock(&ALL)
                    .entry(key)
                    .or_insert_with(|| make(frame, direction));
                self.known.insert(key, site);
                site
            }
        };
        self.latest = Some((key, site));
        site.0
    }
}

fn make(frame: *const Frame, direction: Direction) -> Site {
    Site(Box::leak(Box::new(WatchedSite {
        frame,
        label: None,
        variable_bytes: 0,
        id: AtomicU32::new(0),
        direction,
        strength: Strength::Plain,
        order: MemoryOrder::Relaxed,
        is_in_a_library: 0,
        takes_a_ticket: 0,
    })))
}
