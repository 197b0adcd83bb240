//! What a call's success or failure says of whether the program's work has run.

use std::path::Path;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_api::Vendor;
use scabbard_api::gpu::GpuCall;
use scabbard_api::gpu::libraries::{Action, ObjectKind};

use super::context::CallContext;
use crate::call::CallOrigin;
use crate::devices::Cpu;
use crate::start_ups;

#[derive(Clone, Copy)]
pub(super) enum StartUpRole {
    StartsALibrary,
    Prepares,
    Launches,
    RunsARoutine,
    Other,
}

pub(super) fn role_of(call: &GpuCall) -> StartUpRole {
    match call {
        GpuCall::Start => StartUpRole::StartsALibrary,
        GpuCall::Allocate(_) | GpuCall::SetDevice { .. } | GpuCall::CreateContext { .. } => {
            StartUpRole::Prepares
        }
        GpuCall::Launch(_) => StartUpRole::Launches,
        GpuCall::Library(call) => match call.function.action {
            Action::Start
            | Action::Create(ObjectKind::Handle | ObjectKind::HostGenerator)
            | Action::Plan => StartUpRole::StartsALibrary,
            action if action.is_a_routine() => StartUpRole::RunsARoutine,
            _ => StartUpRole::Other,
        },
        _ => StartUpRole::Other,
    }
}

/// Returns false for a failure that is nothing to do with starting up.
pub(super) fn note_outcome(context: CallContext, role: StartUpRole, succeeded: bool) -> bool {
    if succeeded {
        if matches!(role, StartUpRole::Launches | StartUpRole::RunsARoutine) {
            start_ups::note_work();
        }
        return true;
    }
    // Prebuilt libraries look for GPUs that the program may never have wanted.
    if context.call.origin != CallOrigin::Instrumented {
        return true;
    }
    let name = context.call.name;
    let position = context.call.position;
    if !start_ups::has_work_run() && lacks_a_gpu(context.device.vendor) {
        static IS_REPORTED: AtomicBool = AtomicBool::new(false);
        if !IS_REPORTED.swap(true, Relaxed) {
            position.make_incomplete(format!(
                "the program's GPU work: `{name}` failed, since this machine has no GPU or no \
                 driver for it. Build with `--device cpu` to check it here"
            ));
        }
        return true;
    }
    match role {
        StartUpRole::StartsALibrary => start_ups::note_failure(name, position),
        StartUpRole::Prepares => start_ups::note_failed_preparation(name, position),
        StartUpRole::RunsARoutine => start_ups::note_failed_work(name, position),
        StartUpRole::Launches | StartUpRole::Other => {}
    }
    match role {
        StartUpRole::StartsALibrary => true,
        StartUpRole::RunsARoutine => start_ups::has_a_start_failed(),
        StartUpRole::Prepares | StartUpRole::Launches | StartUpRole::Other => false,
    }
}

/// Whether this is a build for a real GPU, on a machine that has none of the files through which its
/// driver is reached.
fn lacks_a_gpu(vendor: Vendor) -> bool {
    fn has_any(paths: &[&str]) -> bool {
        paths.iter().any(|path| Path::new(path).exists())
    }
    // `/dev/dxg` is WSL's, and `/dev/nvmap` Tegra's.
    static HAS_NVIDIAS: LazyLock<bool> =
        LazyLock::new(|| has_any(&["/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"]));
    static HAS_AMDS: LazyLock<bool> = LazyLock::new(|| has_any(&["/dev/kfd", "/dev/dxg"]));
    let has_driver = match vendor {
        Vendor::Cuda => *HAS_NVIDIAS,
        Vendor::Hip => *HAS_AMDS,
    };
    !has_driver && !Cpu::is_in_use()
}
