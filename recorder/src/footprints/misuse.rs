//! Memory errors that show in an access's address alone, as host code's do.
//!
//! A cursor runs only within one region, and none is aimed at a bad one. So it is enough to look
//! at the accesses that reach the slow path. The CPU device leaves wide gaps between allocations,
//! so only an index that jumps a whole gap and lands in another is missed.

use std::ops::Range;

use scabbard_abi::Mark;
use scabbard_api::{Memory, Vendor};
use scabbard_trace::{Actor, FaultKind, FaultObject, FaultyAccess, WorkKind};

use super::regions::Content;
use super::{Recorder, access_of};
use crate::allocations::{self, DeviceId};
use crate::bounds::{self, CheckedAccess, Verdict};
use crate::faults::{self, FaultDetails};
use crate::position::Position;

pub struct Misuse {
    pub(super) kind: FaultKind,
    pub(super) object: Option<FaultObject>,
}

impl Recorder {
    /// What is wrong with an instrumented access. A CPU kernel's have been checked already.
    #[inline]
    pub fn misuse_of(&mut self, position: Position, addresses: Range<u64>) -> Option<Misuse> {
        let is_a_kernel = self.work.is_some_and(|it| it.kind == WorkKind::Kernel);
        if self.kernel.is_some() || addresses.is_empty() {
            return None;
        }
        if is_a_kernel {
            let misuse = self.stray_misuse(&addresses)?;
            return self.if_wanted(misuse, position);
        }
        let work = self.work.map(|work| work.id);
        let region = self.regions.find(addresses.start);
        let is_in_the_area = allocations::area().contains(&addresses.start);
        let misuse = match &region.content {
            Content::Allocation(allocation) => {
                let is_out_of_reach = allocation.memory == Memory::Device
                    && allocation.device.vendor == Vendor::Cuda
                    && allocation.device != DeviceId::OTHER;
                let kind = if allocation.is_freed_for(work) && is_in_the_area {
                    FaultKind::UseAfterFree
                } else if is_out_of_reach {
                    FaultKind::DeviceMemoryOnHost
                } else if addresses.end > region.addresses.end && is_in_the_area {
                    return self.misuse_across_regions(position, addresses);
                } else {
                    return None;
                };
                Misuse {
                    kind,
                    object: Some(allocation.describe()),
                }
            }
            _ if is_in_the_area => misuse_of_a_vacancy(addresses.start),
            _ => return None,
        };
        self.if_wanted(misuse, position)
    }

    /// Without its pointer, an access that runs from one of a pool's parts to the next may be good.
    fn misuse_across_regions(
        &mut self,
        position: Position,
        addresses: Range<u64>,
    ) -> Option<Misuse> {
        let whole = allocations::find(addresses.start).ok()?;
        if addresses.end <= whole.addresses.end {
            return None;
        }
        let misuse = Misuse {
            kind: FaultKind::OutOfBounds,
            object: Some(whole.describe()),
        };
        self.if_wanted(misuse, position)
    }

    fn if_wanted(&mut self, misuse: Misuse, position: Position) -> Option<Misuse> {
        (faults::is_on(misuse.kind.check()) && !self.leaves_out(position)).then_some(misuse)
    }

    /// In the place of recording the access.
    pub fn report_misuse(
        &mut self,
        misuse: Misuse,
        actor: Actor,
        position: Position,
        mark: Mark,
        addresses: Range<u64>,
    ) {
        let access = access_of(mark);
        // The host's store is not dropped, so a later read of its bytes is no second bug.
        if access.writes()
            && let Some(allocation) = allocations::innermost(addresses.start)
        {
            let end = addresses.end.min(allocation.addresses.end);
            let origin = allocation.origin;
            allocation
                .shadow
                .mark_written(addresses.start - origin..end - origin);
        }
        let position = position.within(&mut self.call_chains);
        faults::report(misuse.kind, position, 1, || FaultDetails {
            access: Some(FaultyAccess {
                access,
                address: addresses.start,
                size: addresses.end - addresses.start,
            }),
            object: misuse.object,
            ..FaultDetails::by(actor)
        });
    }

    /// Tells the trace of each line at which a CPU kernel uses memory that is only the host's.
    #[inline]
    pub fn note_if_host_memory(&mut self, position: Position, mark: Mark, addresses: Range<u64>) {
        let address = addresses.start;
        let (Some(kernel), Some(work)) = (&mut self.kernel, self.work) else {
            return;
        };
        if addresses.is_empty()
            || !matches!(self.regions.find(address).content, Content::Host)
            || self.users_of_host_memory.contains(&position)
        {
            return;
        }
        // The device's own literals and tables lie among the host's, and are read-only.
        if work.is_left_out
            || kernel
                .extent(address, true, &self.regions.private)
                .is_empty()
        {
            return;
        }
        self.users_of_host_memory.insert(position);
        crate::allocations::note_sharing_with_the_host();
        faults::report(FaultKind::HostMemoryOnDevice, position, 1, || {
            FaultDetails {
                access: Some(FaultyAccess {
                    access: access_of(mark),
                    address,
                    size: addresses.end - address,
                }),
                ..FaultDetails::by(work.actor())
            }
        });
    }

    /// Addresses that the running kernel may use through a pointer to `base`. `None` if it is not
    /// being checked.
    pub fn extent(&mut self, base: u64, writes: bool) -> Option<Range<u64>> {
        self.work.filter(|work| !work.is_left_out)?;
        Some(
            self.kernel
                .as_mut()?
                .extent(base, writes, &self.regions.private),
        )
    }

    /// The same, but `None` too unless `base` is inside an allocation that the kernel may use.
    pub fn allocated_extent(&mut self, base: u64) -> Option<Range<u64>> {
        self.work.filter(|work| !work.is_left_out)?;
        self.kernel.as_mut()?.allocated_extent(base)
    }

    /// `None` if the running kernel may make the access.
    pub fn judge(&mut self, access: CheckedAccess) -> Option<Verdict> {
        self.work.filter(|work| !work.is_left_out)?;
        let verdict = self.kernel.as_mut()?.judge(access, &self.regions.private)?;
        faults::is_on(verdict.kind.check()).then_some(verdict)
    }
}

fn misuse_of_a_vacancy(address: u64) -> Misuse {
    if let Some(freed) = allocations::grave_at(address) {
        return Misuse {
            kind: FaultKind::UseAfterFree,
            object: Some(freed),
        };
    }
    let object = bounds::nearest_allocation(address);
    let kind = match object {
        Some(_) => FaultKind::OutOfBounds,
        None => FaultKind::WildPointer,
    };
    Misuse { kind, object }
}
