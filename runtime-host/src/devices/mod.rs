//! Finds out what work touched, wherever it runs.
//!
//! The modules of the APIs say where work stands in the order of the run. They then give it to a
//! [`Device`], which gets its accesses into the trace and retires it.
//!
//! | Device | How it learns of the accesses |
//! | --- | --- |
//! | [`Cpu`] | They happen on a thread of this process, and are recorded as the host's are |
//! | [`Gpu`] | The kernel keeps records in its device's memory, which are read once it is over |
//! | OpenCL's, in `opencl` | The same, through OpenCL's own calls |
//! | [`Opaque`] | It does not. It takes the work to touch all that it was given |

pub(crate) mod cpu;
mod cpu_plans;
mod described;
pub(crate) mod faults;
pub(crate) mod gpu;
pub(crate) mod incidents;
pub(crate) mod kernels;
pub(crate) mod last_error;
mod opaque;
pub(crate) mod pending;
pub(crate) mod vendor;

use scabbard_abi::Handoff;
use scabbard_api::Vendor;
use scabbard_recorder::work::IssuedWork;
use scabbard_recorder::{activity, allocations};

pub(crate) use self::cpu::{Accesses, Cpu};
pub(crate) use self::described::DescribedAccess;
pub(crate) use self::gpu::Gpu;
pub(crate) use self::opaque::Opaque;
use crate::thread;

/// Takes whether the call that enqueues the work succeeded.
pub(crate) type AfterEnqueue = Box<dyn FnOnce(bool)>;

/// Each method is given work that has been announced to the trace. The device retires it, or
/// abandons it if its call fails.
pub(crate) trait Device {
    /// What it needs to know of a kernel.
    type Launch;

    fn launch(self, work: IssuedWork, launch: Self::Launch) -> AfterEnqueue;

    /// For a copy, a fill or a library's routine, whose accesses are known from its arguments.
    fn transfer(self, work: IssuedWork, accesses: Vec<DescribedAccess>) -> AfterEnqueue;
}

/// Puts the accesses of all the work that is over in the trace, on every device. Whoever has waited
/// for work must do this before it goes on, since what it reads may be what that work wrote.
pub(crate) fn drain() {
    pending::drain();
}

/// For a program that is dying of `SIGABRT`.
pub(crate) fn report_abort() {
    if vendor::imports(Vendor::Hip).is_some() && !Cpu::is_in_use() {
        faults::report_abort(&pending::running_kernels());
    }
}

/// For a thread's atomic or volatile access to `address`. A GPU's kernel is recorded only once it is
/// over, so this brings the trace up to date with those that may use the same flag.
pub(crate) fn catch_up_for(handoff: Handoff, address: u64) {
    if !activity::is_work_pending()
        || !kernels::any_has_the_gpus_recorder()
        || allocations::find(address).is_err()
    {
        return;
    }
    activity::note_work_that_hands_off();
    if matches!(handoff, Handoff::Release | Handoff::RelaxedWrite) {
        thread::guarded(pending::drain);
    } else {
        thread::guarded(pending::await_releases);
    }
}

/// For the end of the run.
pub(crate) fn finish_work_in_flight() {
    Cpu::finish_work_in_flight();
    pending::finish_work_in_flight();
}
