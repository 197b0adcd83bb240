//! Memory that is mapped by hand, given permissions of its own, or shared with other processes.
//! The CPU device is asked what each call has done.

use scabbard_abi::cpu::MAX_DEVICES;
use scabbard_api::gpu::MappingCall;
use scabbard_recorder::allocations::{self, DeviceId, MadeBy};
use scabbard_trace::Access;

use super::context::CallContext;
use super::streams::WaitTarget;
use super::waits::Wait;
use super::{Sequel, memory, nothing, on_success, processes};
use crate::devices::{Cpu, pending};
use crate::thread::State;

pub(super) fn apply(context: CallContext, call: MappingCall) -> Sequel {
    match call {
        // A GPU's permissions are not checked, and its pools' counts are its own.
        MappingCall::Permit | MappingCall::AskPool if !Cpu::is_in_use() => nothing(),
        _ if !context.is_followed_on_the_cpu_device() => nothing(),
        MappingCall::Permit => on_success(|_| refresh_permissions()),
        MappingCall::AskPool => {
            release_what_is_freed(context);
            nothing()
        }
        MappingCall::Map { pointer, .. } => on_success(move |state| map(state, context, pointer)),
        MappingCall::Unmap { pointer, size } => on_success(move |state| {
            let mut next = pointer;
            while next - pointer < size
                && let Some(mapping) = allocations::starting_at(next)
            {
                next = mapping.addresses.end;
                remove(state, context, mapping.addresses.start);
            }
        }),
        MappingCall::ExportMemory { pointer } => {
            on_success(move |state| share(state, pointer, true))
        }
        MappingCall::ImportMemory { out } => on_success(move |state| {
            let address = context.output(state, out);
            if allocations::starting_at(address).is_none()
                && let Some(facts) = Cpu::facts_of(address)
            {
                let made_by = MadeBy::CallThatWrites(context.call.position.site());
                memory::add_described(state, context, facts, made_by);
                share(state, address, false);
            }
        }),
        MappingCall::CloseMemory { pointer } => close(context, pointer),
        MappingCall::ExportEvent { event } => {
            on_success(move |state| processes::share_event(state, event))
        }
        MappingCall::ImportEvent { out } => on_success(move |state| {
            let event = context.output(state, out);
            processes::share_event(state, event);
        }),
    }
}

/// A stream-ordered free reaches the device only with some later call.
fn release_what_is_freed(context: CallContext) {
    for number in 0..MAX_DEVICES as u32 {
        let device = DeviceId {
            number,
            ..context.device
        };
        for address in allocations::release_withheld(device) {
            Cpu::release(address);
        }
    }
}

fn refresh_permissions() {
    for allocation in allocations::all() {
        if allocation.permitted().is_some()
            && let Some(facts) = Cpu::facts_of(allocation.addresses.start)
            && facts.has_permissions
        {
            allocation.set_permitted(facts.permitted);
        }
    }
}

fn map(state: &mut State, context: CallContext, pointer: u64) {
    let Some(facts) = Cpu::facts_of(pointer) else {
        return;
    };
    let position = context.call.position;
    if facts.is_mapped_twice {
        position.make_incomplete("races between two mappings of the same physical memory");
    }
    let made_by = if facts.is_fresh {
        MadeBy::Call(position.site())
    } else {
        MadeBy::CallThatWrites(position.site())
    };
    memory::add_described(state, context, facts, made_by);
    if let Some(mapping) = allocations::starting_at(pointer) {
        mapping.note_mapping();
    }
    if facts.identity != 0 {
        share(state, pointer, false);
    }
}

fn share(state: &mut State, address: u64, is_owner: bool) {
    if let Ok(allocation) = allocations::find(address)
        && let Some(facts) = Cpu::facts_of(address)
    {
        processes::share_memory(state, &allocation, facts.identity, is_owner);
    }
}

/// It races with any of this process's work that may still be using the memory.
fn remove(state: &mut State, context: CallContext, start: u64) {
    if let Some(allocation) = allocations::starting_at(start) {
        memory::cover_now(state, context, &allocation, Access::FREE);
        allocation.note_free(context.call.position.site());
        pending::free(allocation);
    }
}

/// The last close waits for the device, as a free does.
fn close(context: CallContext, pointer: u64) -> Sequel {
    let wait = Wait::begin(WaitTarget::Device(context.device));
    Box::new(move |state, succeeded| {
        let is_gone = succeeded && Cpu::facts_of(pointer).is_none();
        wait.end(state, is_gone);
        if is_gone {
            remove(state, context, pointer);
        }
    })
}
