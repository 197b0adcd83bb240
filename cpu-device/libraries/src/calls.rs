//! Carries out a call of a math library.

use std::sync::Mutex;

use scabbard_api::Vendor;
use scabbard_api::gpu::libraries::{Action, Library, Role};
use scabbard_routines::{Call, Objects, Work};

use crate::answers::{self, WORKSPACE_SIZE, out};
use crate::compute::Context;
use crate::status::{Codes, Failure, Result};
use crate::{device, generators, lock, memory};

struct Table {
    objects: Objects,
    made: u64,
    /// Programs make descriptors for each call, and the tracer keeps one object for each handle.
    spare_handles: Vec<u64>,
}

static TABLE: Mutex<Table> = Mutex::new(Table {
    objects: Objects::new(),
    made: 0,
    spare_handles: Vec::new(),
});

/// Returns what the function does.
pub(crate) fn carry_out(name: &'static str, call: &Call) -> u64 {
    let codes = Codes::of(call.function.library);
    match act(name, call) {
        Ok(result) => result,
        Err(Failure::NoSuchHandle) => codes.no_such_handle,
        Err(Failure::InvalidValue) => codes.invalid_value,
        Err(Failure::Execution) => codes.execution,
        Err(Failure::Own(status)) => status,
        Err(Failure::Unsupported(what)) => device::refuse(&format!("`{name}` with {what}")),
    }
}

fn act(name: &'static str, call: &Call) -> Result<u64> {
    let mut table = lock(&TABLE);
    let handle = call.handle();
    let object = table.objects.get(handle).ok_or(Failure::NoSuchHandle);
    if call.has(Role::Handle) && object.is_err() {
        return Err(Failure::NoSuchHandle);
    }
    match call.function.action {
        Action::Start => device::refuse(&format!("`{name}`")),
        Action::Answer(answer) => return answers::give(call, answer),
        Action::Get(role) => answers::give_setting(call, object?, role)?,
        Action::GetAttribute => answers::give_attribute(call, object?)?,
        Action::Create(_) | Action::Plan if call.has(Role::Out) => table.create(call)?,
        Action::Create(_) | Action::Plan | Action::Set | Action::SetAttribute => {
            table.change(call, handle)?;
        }
        Action::Destroy { waits } => {
            table.objects.remove(handle);
            table.spare_handles.push(handle);
            generators::forget(handle);
            drop(table);
            if waits {
                device::wait_for_device(call.function.vendor)?;
            }
        }
        Action::Transfer => {
            drop(table);
            let (_, words) = scabbard_routines::copy_of(call)?;
            device::copy(call.function.vendor, call.has(Role::Stream), words)?;
        }
        _ => {
            let work = table.objects.work_of(call)?;
            let generator = generators::for_call(call, object?)?;
            drop(table);
            start(Context { name, generator }, work)?;
        }
    }
    Ok(0)
}

impl Table {
    fn create(&mut self, call: &Call) -> Result {
        // Handles must fit in an `int`, and be told apart from a null pointer or a small mistake.
        const FIRST_HANDLE: u64 = 0x10_000;
        let out = out(call, Role::Out)?;
        if call.function.library == Library::Rand {
            generators::check_kind(call.int(Role::Kind))?;
        }
        let handle = match self.spare_handles.pop() {
            Some(spare) => spare,
            None => {
                self.made += 1;
                FIRST_HANDLE + 16 * self.made
            }
        };
        if let Err(failure) = self.change(call, handle) {
            self.objects.remove(handle);
            self.spare_handles.push(handle);
            return Err(failure);
        }
        memory::write_number(out, call.function.handle_bytes(), handle);
        Ok(())
    }

    fn change(&mut self, call: &Call, handle: u64) -> Result {
        const INVALID_SIZE: Failure = Failure::Own(8);
        if call.function.action == Action::Plan {
            self.objects.apply(call, handle).or(Err(INVALID_SIZE))?;
            self.objects.check_plan(handle)?;
            if let Ok(size) = out(call, Role::Written) {
                memory::write(size, WORKSPACE_SIZE);
            }
            return Ok(());
        }
        // A new seed starts hipRAND's sequence again, but not cuRAND's.
        let is_reseeded = call.has(Role::Seed) && call.function.vendor == Vendor::Hip;
        if call.has(Role::Offset) || is_reseeded {
            generators::forget(handle);
        }
        Ok(self.objects.apply(call, handle)?)
    }
}

fn start(context: Context, work: Work) -> Result {
    context.check_before_the_stream(&work);
    context.run(&work.at_once, 1);
    if work.steps.is_empty() {
        return Ok(());
    }
    let stream = work.stream.handle();
    device::enqueue(stream, move || context.run(&work.steps, work.batch))?;
    if work.is_awaited {
        device::wait_for_stream(stream)?;
    }
    Ok(())
}
