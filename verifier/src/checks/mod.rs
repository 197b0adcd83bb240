//! The checks. Each is a file or a folder here, and a line in [`all`]. The replay knows none of
//! them.

pub(crate) mod collectives;
pub(crate) mod inside_kernels;
pub(crate) mod memory_errors;
mod missing_waits;
pub(crate) mod misuse;
pub(crate) mod progress;
pub(crate) mod races;
mod remote_races;
mod source;
mod stale_reads;
mod unmatched_reads;

use std::sync::Arc;

use scabbard_findings::{NamedMemory, SourcePlace, Sources};
use scabbard_trace::{AllocationId, FaultId};

use self::inside_kernels::SeenIncident;
use self::memory_errors::SeenFault;
use crate::touch::TracedTouch;
use crate::{Digest, Report};

/// Is told what happens in one trace, or is shown a whole job. It overrides only what it needs.
pub(crate) trait Check {
    /// What it looks for, as a report's last line lists it.
    fn subject(&self) -> Subject;

    /// The touches of a stretch or a call are about to be compared with earlier ones.
    fn begin_stretch(&mut self) {}

    fn see_unordered(&mut self, _pair: &mut Unordered) {}

    /// They have all been compared.
    fn see_stretch(&mut self, _touches: &[TracedTouch]) {}

    /// `memory` is a device's copy of the ordinary memory from `host_address` on.
    fn see_mapping(&mut self, _memory: &Arc<NamedMemory>, _host_address: u64) {}

    fn see_free(&mut self, _id: AllocationId) {}

    /// Nothing that is still to come can be unordered with these, which are in the order of their
    /// arrival.
    fn see_settled(&mut self, _touches: &[TracedTouch]) {}

    /// Communication has ended while the call at `place` still owned its buffers.
    fn see_abandoned_call(&mut self, _name: &str, _place: &Arc<SourcePlace>) {}

    /// The recorder has found a memory error.
    fn see_fault(&mut self, _id: FaultId, _fault: &SeenFault) {}

    /// The CPU device has found a hazard among the threads of a launch.
    fn see_incident(&mut self, _id: FaultId, _incident: &SeenIncident) {}

    /// That error or hazard has had `count` instances so far.
    fn see_fault_count(&mut self, _id: FaultId, _count: u64) {}

    /// The trace has ended.
    fn conclude(&mut self, _report: &mut Report, _sources: &Sources) {}

    /// Every rank's trace has been replayed, each with checks of its own.
    fn compare_ranks(&mut self, _job: &JobDigests, _report: &mut Report, _sources: &Sources) {}
}

pub(crate) enum Subject {
    OfEveryRun(&'static str),
    OfJobs(&'static str),
    /// A clean report claims nothing for it.
    None,
}

/// Two touches of one allocation that nothing orders, of which at least one writes. They need not
/// share a byte.
pub(crate) struct Unordered<'a> {
    /// The one that has just arrived.
    pub(crate) new: &'a mut TracedTouch,
    pub(crate) old: &'a mut TracedTouch,
    /// The first byte on which they race, if they do.
    pub(crate) race: Option<u64>,
}

pub(crate) struct JobDigests {
    /// In the order of their numbers.
    pub(crate) ranks: Vec<Digest>,
    /// No rank's trace is missing.
    pub(crate) is_whole: bool,
}

pub(crate) fn all() -> Vec<Box<dyn Check>> {
    vec![
        Box::<races::Races>::default(),
        Box::<unmatched_reads::UnmatchedReads>::default(),
        Box::<stale_reads::StaleReads>::default(),
        Box::<memory_errors::MemoryErrors>::default(),
        // It takes back some of the unmatched reads of those above.
        Box::<inside_kernels::InsideKernels>::default(),
        Box::new(remote_races::RemoteRaces),
        Box::new(collectives::Collectives),
        // It needs to know whether the collectives are in step.
        Box::new(progress::Progress),
        Box::new(misuse::Misuses),
        Box::<missing_waits::MissingWaits>::default(),
        // It compares its findings with those of all the others.
        Box::new(source::StaticAnalysis),
    ]
}
