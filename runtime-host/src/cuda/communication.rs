//! NCCL's and NVSHMEM's calls, as work on a stream.

use std::ops::Range;

use scabbard_api::gpu::StreamName;
use scabbard_api::{Effect, Shape, Strides, Vendor};
use scabbard_trace::{Actor, QueueId, WorkKind};

use super::context::CallContext;
use super::graphs;
use super::streams::{Streams, WaitTarget};
use crate::call::ProgramCall;
use crate::devices::{AfterEnqueue, DescribedAccess, Device, vendor};
use crate::process;
use crate::thread::State;

pub(crate) struct Communication {
    pub(crate) call: ProgramCall,
    pub(crate) communicator: u64,
    pub(crate) stream: u64,
    /// The communicator's, whose default stream a null one means. `None` is for the current one.
    pub(crate) device: Option<u32>,
    /// Each comes with whether it is written.
    pub(crate) ranges: Vec<(bool, Range<u64>)>,
}

/// RCCL has NCCL's names, so a call does not say whose it is.
fn vendor_in_use() -> Option<Vendor> {
    let mut vendors = [Vendor::Cuda, Vendor::Hip].into_iter();
    vendors.find(|vendor| vendor::imports(*vendor).is_some())
}

/// For NCCL's calls that allocate and free device memory, the runtime API's that do the same.
pub(crate) fn allocator_behind(name: &str) -> Option<&'static Effect> {
    let stem = match name {
        "ncclMemAlloc" => "Malloc",
        "ncclMemFree" => "Free",
        _ => return None,
    };
    scabbard_api::describe(&format!("{}{stem}", vendor_in_use()?.prefix()))
}

/// Enqueues calls that the library makes one operation of. Where those of one communicator are on
/// several streams, it waits for all of them, and holds them all back.
pub(crate) fn communicate(state: &mut State, group: Vec<Communication>) -> Option<AfterEnqueue> {
    let Some(vendor) = vendor_in_use() else {
        for Communication { call, .. } in group {
            call.position.make_incomplete(format!(
                "`{}`, since no instrumented code uses its streams",
                call.name
            ));
        }
        return None;
    };
    let mut queues = Vec::new();
    for each in &group {
        let context = each.context(state, vendor);
        let stream = StreamName::of(each.stream, false);
        if graphs::is_capturing(context.key(state.id(), stream)) {
            let why = format!("`{}` cannot be captured in a graph", each.call.name);
            process::give_up(each.call.position, &why);
        }
        let used = (each.communicator, context.queue(state, stream));
        if !queues.contains(&used) {
            queues.push(used);
        }
    }

    tie_together(&queues);
    let mut afters = Vec::new();
    for each in group {
        afters.push(each.enqueue(state, vendor));
    }
    tie_together(&queues);
    Some(Box::new(move |succeeded| {
        for after in afters {
            after(succeeded);
        }
    }))
}

/// Makes each queue follow the others of its communicator.
fn tie_together(queues: &[(u64, QueueId)]) {
    for &(communicator, earlier) in queues {
        for &(other, later) in queues {
            if other == communicator && later != earlier {
                Streams::get().order_before(WaitTarget::Queue(earlier), Actor::Queue(later));
            }
        }
    }
}

impl Communication {
    fn context(&self, state: &State, vendor: Vendor) -> CallContext {
        let mut context = CallContext::new(state, self.call, vendor);
        context.device.number = self.device.unwrap_or(state.device);
        context
    }

    fn enqueue(self, state: &mut State, vendor: Vendor) -> AfterEnqueue {
        let context = self.context(state, vendor);
        let mut accesses = Vec::new();
        for (writes, range) in self.ranges {
            accesses.push(DescribedAccess::one_sided(
                self.call.position,
                writes,
                Strides::flat(range.start, 0),
                Shape::flat(range.end - range.start, 1),
            ));
        }
        let stream = StreamName::of(self.stream, false);
        let enqueued = context.enqueue(state, stream, WorkKind::Transfer);
        let after = enqueued.gpu(false).transfer(enqueued.work, accesses);
        let current = state.device;
        if enqueued.device.number == current {
            return after;
        }
        // The work's receipt must go to its own device's stream.
        let imports = vendor::imports(vendor).expect("that is how the vendor was chosen");
        Box::new(move |succeeded| {
            imports.call_quietly("SetDevice", &[enqueued.device.number.into()]);
            after(succeeded);
            imports.call_quietly("SetDevice", &[current.into()]);
        })
    }
}
