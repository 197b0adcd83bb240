//! Allocating and freeing. A free covers the whole allocation, so it races with any work that is
//! still using it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use scabbard_abi::cpu::{MemoryFacts, MemoryType};
use scabbard_api::gpu::{Allocate, AllocationSize, GpuFunction, Parameter, StreamName};
use scabbard_api::{Memory, Vendor};
use scabbard_recorder::allocations::{self, Allocation, DeviceId, MadeBy, Margin};
use scabbard_recorder::{counters, emit_stretch, faults, filter, lock, work};
use scabbard_trace::{Access, Actor, FaultKind, MemoryCheck, Stamp, WorkId, WorkKind};

use super::context::CallContext;
use super::streams::WaitTarget;
use super::waits::Wait;
use super::{Sequel, misuse, nothing, on_success};
use crate::call::CallOrigin;
use crate::devices::{Cpu, Opaque, gpu, kernels, pending, vendor};
use crate::ffi::{read_text, read_word};
use crate::memory_errors::leaks;
use crate::thread::State;

/// Asks a GPU for a little more than the program has, so that an access just past the end is in
/// nothing else. Returns how much more.
fn pad(context: CallContext, function: &GpuFunction, allocate: Allocate) -> u64 {
    const PADDING_BYTES: u64 = 256;
    /// One more byte than a multiple of this would cost a whole page.
    const GPU_PAGE_BYTES: u64 = 2 << 20;
    let is_wanted = kernels::any_has_the_gpus_recorder()
        && !context.is_prebuilt()
        && faults::is_on(MemoryCheck::OutOfBounds);
    if is_wanted
        && let AllocationSize::Bytes(size) = allocate.size
        && !size.is_multiple_of(GPU_PAGE_BYTES)
        && let Some(padded) = size.checked_add(PADDING_BYTES)
        && let Some(position) = function.position(Parameter::Size)
    {
        context.call.arguments.set(position, padded);
        return PADDING_BYTES;
    }
    0
}

pub(super) fn allocate(context: CallContext, function: &GpuFunction, allocate: Allocate) -> Sequel {
    let padding = pad(context, function, allocate);
    on_success(move |state| {
        let address = context.output(state, allocate.out);
        let size = match allocate.size {
            AllocationSize::Bytes(size) => size,
            AllocationSize::Rows {
                pitch_out, rows, ..
            } => context.output(state, pitch_out) * rows,
            AllocationSize::Box { rows, slices, .. } => {
                // The rest of a `cudaPitchedPtr`.
                let [pitch, _width, _rows] =
                    [8, 16, 24].map(|offset| context.output(state, allocate.out + offset));
                pitch * rows * slices
            }
        };
        let site = context.call.position.site();
        let made_by = match allocate.stream {
            _ if context.is_prebuilt() => MadeBy::CallThatWrites(site),
            Some(_) => MadeBy::CallOnStream(site),
            None => MadeBy::Call(site),
        };
        Cpu::note_allocation(address);
        match allocate.stream.and_then(|_| Cpu::facts_of(address)) {
            Some(facts) => add_described(state, context, facts, made_by),
            None => state.add_allocation(allocate.memory, context.device, address, size, made_by),
        }
        if padding > 0 {
            let margin = Margin {
                before: 0,
                after: padding,
                fault: FaultKind::OutOfBounds,
            };
            allocations::set_margin(address, margin);
        }
        if allocate.memory != Memory::Pinned && context.call.origin == CallOrigin::Instrumented {
            let call = misuse::suspect(state, context);
            leaks::note_allocation(call, context.device, address, size);
        }
        if let Some(stream) = allocate.stream {
            cover_on_stream(state, context, stream, address, Access::WRITE);
        }
    })
}

/// For memory whose place and permissions the CPU device knows, and its call does not tell.
pub(super) fn add_described(
    state: &mut State,
    context: CallContext,
    facts: MemoryFacts,
    made_by: MadeBy,
) {
    let memory = match facts.memory {
        MemoryType::Device => Memory::Device,
        MemoryType::Managed => Memory::Managed,
        MemoryType::Pinned | MemoryType::Pageable => Memory::Pinned,
    };
    let device = DeviceId {
        number: facts.device,
        ..context.device
    };
    // HIP does not document that a pool's memory is outside peer access.
    let follows_peers = device.vendor == Vendor::Hip && matches!(made_by, MadeBy::CallOnStream(_));
    Cpu::note_allocation(facts.start);
    state.add_allocation(memory, device, facts.start, facts.size, made_by);
    if facts.has_permissions
        && !follows_peers
        && let Some(allocation) = allocations::starting_at(facts.start)
    {
        allocation.set_permitted(facts.permitted);
    }
}

pub(super) fn register(context: CallContext, pointer: u64, size: u64) -> Sequel {
    on_success(move |state| {
        let made_by = MadeBy::CallThatWrites(context.call.position.site());
        state.add_allocation(Memory::Pinned, context.device, pointer, size, made_by);
        // The program may learn the device's address in ways that are not seen.
        if !context.is_prebuilt()
            && let Some(imports) = vendor::imports(context.device.vendor)
            && let Some(mapped) = imports.mapped_address(pointer)
        {
            allocations::add_alias(pointer, mapped);
        }
    })
}

pub(super) fn add_managed_variable(context: CallContext, out: u64, name: u64, size: u64) -> Sequel {
    on_success(move |state| {
        let address = context.output(state, out);
        state.add_allocation(
            Memory::Managed,
            context.device,
            address,
            size,
            MadeBy::Variable(&read_text(name)),
        );
    })
}

/// Otherwise the variable would be taken for pageable memory, whose copies block where a device's do
/// not.
pub(super) fn find_variable(
    context: CallContext,
    function: &GpuFunction,
    out: u64,
    mut size_out: u64,
    name: u64,
) -> Sequel {
    // A module's managed variable would otherwise be taken for device memory.
    if Cpu::is_in_use() {
        super::variables::locate_all(context.device);
    }
    // The program need not ask for the size.
    let mut own_size = Box::new(0u64);
    if size_out == 0 {
        size_out = &raw mut *own_size as u64;
        context.call.arguments.set(
            function
                .position(Parameter::SizeOut)
                .expect("its row has it"),
            size_out,
        );
    }
    on_success(move |state| {
        let address = read_word(out, 8);
        let size = read_word(size_out, 8);
        drop(own_size);
        if address != 0 && allocations::find(address).is_err() {
            state.add_allocation(
                Memory::Device,
                context.device,
                address,
                size,
                MadeBy::Variable(&read_text(name)),
            );
        }
    })
}

pub(super) fn free(context: CallContext, pointer: u64, waits: bool) -> Sequel {
    let Some(allocation) = allocations::starting_at(pointer) else {
        return nothing();
    };
    let awaited_device = (waits && !allocation.is_stream_ordered).then_some(allocation.device);
    let wait = awaited_device.map(|device| Wait::begin(WaitTarget::Device(device)));
    Box::new(move |state, succeeded| {
        if let Some(wait) = wait {
            wait.end(state, succeeded);
        }
        if succeeded {
            cover_now(state, context, &allocation, Access::FREE);
            allocation.note_free(context.call.position.site());
            pending::free(allocation);
            if let Some(device) = awaited_device {
                gpu::shrink_pool(device);
            }
        }
    })
}

pub(super) fn free_on_stream(
    state: &mut State,
    context: CallContext,
    pointer: u64,
    stream: StreamName,
) -> Sequel {
    let Some(allocation) = allocations::starting_at(pointer) else {
        return nothing();
    };
    cover_on_stream(state, context, stream, pointer, Access::FREE);
    allocation.note_free(context.call.position.site());
    if vendor::imports(context.device.vendor).is_none() || context.is_prebuilt() {
        return on_success(move |_| pending::free(allocation));
    }
    context.call.arguments.answer(0);
    release_in_time(context, allocation, stream);
    nothing()
}

/// Withholds the allocation from the vendor until the work so far is over, and gives back on
/// `stream` those whose time has come.
pub(super) fn release_in_time(
    context: CallContext,
    allocation: Arc<Allocation>,
    stream: StreamName,
) {
    let_the_device_catch_up(allocation.device);
    if let Some(imports) = vendor::imports(context.device.vendor) {
        for address in allocations::release_withheld(allocation.device) {
            imports.call_quietly("FreeAsync", &[address, stream.handle()]);
        }
    }
    allocations::withhold(allocation);
}

/// Untraced, a loop that allocates and frees on a stream uses the same memory in each round, however
/// far the host runs ahead. Here each round has its own until its work is over, so the host is held
/// back. That gives no order in the trace.
fn let_the_device_catch_up(device: DeviceId) {
    const MOST_WITHHELD_BYTES: u64 = 256 << 20;
    /// The work may be waiting for this very thread.
    const PATIENCE: Duration = Duration::from_secs(10);
    static STUCK_AT: Mutex<Option<WorkId>> = Mutex::new(None);

    let mut oldest = work::first_unfinished();
    let mut last_progress = Instant::now();
    while allocations::withheld_bytes_in_use(device) > MOST_WITHHELD_BYTES
        && *lock(&STUCK_AT) != Some(oldest)
    {
        std::thread::sleep(Duration::from_micros(200));
        if work::first_unfinished() != oldest {
            oldest = work::first_unfinished();
            last_progress = Instant::now();
        } else if last_progress.elapsed() > PATIENCE {
            *lock(&STUCK_AT) = Some(oldest);
        }
    }
}

/// Records the start or the end of the life of the allocation at `address` as work, and leaves it in
/// the table. Nothing says when that work happens.
pub(super) fn cover_on_stream(
    state: &mut State,
    context: CallContext,
    stream: StreamName,
    address: u64,
    access: Access,
) {
    let Some(allocation) = allocations::starting_at(address) else {
        return;
    };
    let work = context.enqueue(state, stream, WorkKind::Transfer).work;
    emit_whole_access(context, work.actor(), &allocation, access, Opaque::NEVER);
    work.retire();
}

/// The same, as the calling thread's doing. Its stretch must have ended.
pub(super) fn cover_now(
    state: &mut State,
    context: CallContext,
    allocation: &Allocation,
    access: Access,
) {
    emit_whole_access(context, state.actor(), allocation, access, counters::tick());
}

fn emit_whole_access(
    context: CallContext,
    actor: Actor,
    allocation: &Allocation,
    access: Access,
    ended: Stamp,
) {
    let position = context.call.position;
    if filter::is_stopped() || filter::leaves_out_file([position]) {
        return;
    }
    let footprint = allocation.footprint_from(allocation.addresses.start, position.site(), access);
    emit_stretch(actor, ended, vec![footprint]);
}
