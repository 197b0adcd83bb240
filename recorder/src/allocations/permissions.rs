//! Memory that devices may use by leave of its own, and not by peer access: a pool's, or what the
//! program has mapped by hand. Mappings that touch are one buffer to the program.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use super::{Allocation, VERSION, find};

#[derive(Default)]
pub(super) struct Permissions {
    are_its_own: AtomicBool,
    /// A bit for each device.
    devices: AtomicU32,
    is_a_mapping: AtomicBool,
}

impl Allocation {
    pub fn set_permitted(&self, devices: u32) {
        self.permissions.devices.store(devices, Relaxed);
        self.permissions.are_its_own.store(true, Relaxed);
        VERSION.fetch_add(1, Release);
    }

    /// `None` if peer access decides.
    pub fn permitted(&self) -> Option<u32> {
        let are_its_own = self.permissions.are_its_own.load(Relaxed);
        are_its_own.then(|| self.permissions.devices.load(Relaxed))
    }

    pub fn note_mapping(&self) {
        self.permissions.is_a_mapping.store(true, Relaxed);
    }

    fn is_a_mapping(&self) -> bool {
        self.permissions.is_a_mapping.load(Relaxed)
    }

    /// Its addresses, with those of the mappings that continue it and that `may_join`.
    pub fn joined_addresses(&self, may_join: impl Fn(&Self) -> bool) -> Range<u64> {
        let mut addresses = self.addresses.clone();
        if !self.is_a_mapping() {
            return addresses;
        }
        let neighbour_at = |address| {
            find(address)
                .ok()
                .filter(|it| it.is_a_mapping() && may_join(it))
        };
        while let Some(above) = neighbour_at(addresses.end) {
            addresses.end = above.addresses.end;
        }
        while let Some(below) = neighbour_at(addresses.start - 1) {
            addresses.start = below.addresses.start;
        }
        addresses
    }
}
