//! What kind of memory an address is in, for one stretch.

use std::ops::Range;
use std::sync::Arc;

use scabbard_footprint::ADDRESS_LIMIT;
use scabbard_trace::WorkId;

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
    pub(super) private: Vec<Range<u64>>,
    /// Freed since the work was issued, oldest first. They hide whatever has their addresses now.
    pub(super) freed: Vec<Arc<Allocation>>,
    /// The work whose view of pools this is.
    pub(super) work: Option<WorkId>,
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
        let always = [NULL_PAGE, ADDRESS_LIMIT..u64::MAX];
        let ignored = always.iter().chain(&self.private);
        if let Some(addresses) = ignored.clone().find(|addresses| addresses.contains(&address)).cloned() {
            return Region { addresses, content: Content::Ignored };
        }
        let (hiding, rest) =
            self.freed.split_at(self.freed.iter().take_while(|it| !it.addresses.contains(&address)).count());
        let region = match rest.first().cloned().map_or_else(|| allocations::find(address), Ok) {
            Ok(whole) => {
                let part = crate::lock(&whole.parts).find(address, self.work);
                let (addresses, allocation) = match part {
                    Ok(part) => (part.addresses.clone(), part),
                    Err(gap) => (gap.start.max(whole.addresses.start)..gap.end.min(whole.addresses.end), whole),
                };
                Region { addresses, content: Content::Allocation(allocation) }
            }
            Err(gap) => {
                let region =
                    match if crate::process::is_quiet() { super::watched::around(address, gap) } else { Ok(gap) } {
                        Ok(addresses) => Region { addresses, content: Content::Host },
                        Err(addresses) => Region { addresses, content: Content::Ignored },
                    };
                ignored.fold(region, |region, other| region.without(other, address))
            }
        };
        hiding.iter().fold(region, |region, freed| region.without(&freed.addresses, address))
    }
}

impl Region {
    /// Keeps the side that holds `address`.
    fn without(mut self, other: &Range<u64>, address: u64) -> Self {
        if other.end <= address {
            self.addresses.start = self.addresses.start.max(other.end);
        } else {
            self.addresses.end = self.addresses.end.min(other.start);
        }
        self
    }
}
