//! Runs the kernels, copies and fills that a kernel launches.
//!
//! A parent cannot wait for its children, and is not complete until they are. So they run on its
//! stream's thread once it has ended: in the order of their launches, each with all its own
//! descendants, and tail launches last. That agrees with any order that streams and events give.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;

use scabbard_abi::cpu::{NestedLaunch, NestedTransfer};
use scabbard_api::Vendor;
use scabbard_api::gpu::{Dim3, Launch};

use crate::error::{Error, Result};
use crate::kernel::{Arena, KernelRun};
use crate::observer::{self, Failure, Observation};
use crate::registry::{self, RegisteredModule};
use crate::{device, limits};

enum Task {
    Kernel(Box<KernelRun>),
    Transfer(NestedTransfer),
}

struct Child {
    task: Task,
    is_tail: bool,
    observation: Option<Observation>,
}

thread_local! {
    /// The module and the device of the kernel that is running.
    static PARENT: Cell<Option<(RegisteredModule, usize)>> = const { Cell::new(None) };
    /// What it has launched.
    static CHILDREN: RefCell<Vec<Child>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn run_parent(run: &KernelRun, arena: &mut Arena) -> std::result::Result<(), Failure> {
    PARENT.set(Some((run.kernel.module, run.device)));
    run.run(arena)
}

/// Of the work that has just ended on this thread.
pub(crate) fn run_children(arena: &mut Arena) {
    let mut last_first = Vec::new();
    loop {
        let mut children = CHILDREN.take();
        children.sort_by_key(|child| child.is_tail);
        last_first.extend(children.into_iter().rev());
        let Some(child) = last_first.pop() else {
            return;
        };
        if let Some(observation) = &child.observation {
            observation.begin(&arena.addresses());
        }
        let result = match child.task {
            Task::Kernel(run) => run_parent(&run, arena),
            Task::Transfer(transfer) => {
                carry_out(transfer);
                Ok(())
            }
        };
        observer::conclude(child.observation, result);
    }
}

fn carry_out(transfer: NestedTransfer) {
    let to = transfer.to as *mut u8;
    let bytes = transfer.bytes as usize;
    // SAFETY: the promise of whoever called `transfer`.
    unsafe {
        if transfer.from == 0 {
            to.write_bytes(transfer.value, bytes);
        } else {
            to.copy_from(transfer.from as *const u8, bytes);
        }
    }
}

fn add(task: Task, is_tail: bool) {
    let child = Child {
        task,
        is_tail,
        observation: Observation::take(),
    };
    CHILDREN.with_borrow_mut(|children| children.push(child));
}

/// # Safety
/// Its bytes must be there until its parent is complete.
pub(crate) unsafe extern "C" fn transfer(transfer: &NestedTransfer, is_tail: bool) {
    add(Task::Transfer(*transfer), is_tail);
}

/// # Safety
/// Its name must be terminated, and its buffer must hold the kernel's arguments.
pub(crate) unsafe extern "C" fn launch(launch: &NestedLaunch, is_tail: bool) -> u32 {
    // SAFETY: the caller's promise.
    match unsafe { prepare(launch) } {
        Ok(run) => {
            add(Task::Kernel(Box::new(run)), is_tail);
            0
        }
        Err(error) => error as u32,
    }
}

/// # Safety
/// As for [`launch`].
unsafe fn prepare(launch: &NestedLaunch) -> Result<KernelRun> {
    let (module, device) = PARENT.get().ok_or(Error::LaunchFailure)?;
    // SAFETY: the caller's promise.
    let kernel = registry::kernel_named(module, unsafe { CStr::from_ptr(launch.kernel) })?;
    let shape = Launch::plain(
        kernel.handle,
        Dim3(launch.grid),
        Dim3(launch.block),
        launch.shared_bytes.into(),
    );
    // The limits that the program has raised are the current device's.
    device::select(device as i32)?;
    limits::check_launch(Vendor::Cuda, kernel, shape, device)?;
    let mut arguments = Vec::new();
    for parameter in kernel.parameters {
        // SAFETY: the caller's promise.
        let value = unsafe {
            let start = launch.arguments.add(parameter.natural_offset as usize);
            std::slice::from_raw_parts(start, parameter.size as usize)
        };
        arguments.resize(parameter.offset as usize, 0);
        arguments.extend_from_slice(value);
    }
    Ok(KernelRun {
        vendor: Vendor::Cuda,
        device,
        kernel,
        grid: shape.grid,
        block: shape.block,
        cluster: limits::cluster_of(kernel, shape)?,
        dynamic_shared_bytes: launch.shared_bytes as usize,
        arguments,
    })
}
