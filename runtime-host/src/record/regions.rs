//! What kind of memory an address is in, for one stretch.

use std::ops::Range;
use std::sync::Arc;

use scabbard_footprint::ADDRESS_LIMIT;

use super::allocations::{self, Allocation};

/// A masked-off lane gives a null address.
const NULL_PAGE: Range<u64> = 0..4096;
const CACHED: usize = 16;

#[derive(Clone)]
pub(super) struct Region {
    pub(super) addresses: Range<u64>,
    pub(super) content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    /// Nothing here can be part of a finding.
    Ignored,
    Host,
    Allocation(Arc<Allocation>),
}

#[derive(Default)]
pub(super) struct Regions {
    /// A kernel's stacks and shared memory.
    pub(super) private: Range<u64>,
    cache: Vec<Region>,
    version: u64,
}

impl Regions {
    pub(super) fn forget(&mut self) {
        self.cache.clear();
    }

    pub(super) fn find(&mut self, address: u64) -> &Region {
        let version = allocations::version();
        if std::mem::replace(&mut self.version, version) != version {
            self.forget();
        }
        let index = self.cache.iter().position(|region| region.addresses.contains(&address)).unwrap_or_else(|| {
            self.cache.truncate(CACHED - 1);
            self.cache.insert(0, self.look_up(address));
            0
        });
        &self.cache[index]
    }

    fn look_up(&self, address: u64) -> Region {
        let ignored = [NULL_PAGE, self.private.clone(), ADDRESS_LIMIT..u64::MAX];
        if let Some(addresses) = ignored.iter().find(|addresses| addresses.contains(&address)).cloned() {
            return Region { addresses, content: Content::Ignored };
        }
        match allocations::find(address) {
            Ok(allocation) => {
                Region { addresses: allocation.addresses.clone(), content: Content::Allocation(allocation) }
            }
            Err(mut gap) => {
                for other in ignored {
                    if other.end <= address {
                        gap.start = gap.start.max(other.end);
                    } else {
                        gap.end = gap.end.min(other.start);
                    }
                }
                Region {
                    addresses: gap,
                    content: if crate::process::is_quiet() { Content::Ignored } else { Content::Host },
                }
            }
        }
    }
}
