//! What instrumented and prebuilt code calls. Its pointers come from the plugin, in the layouts of
//! `abi/`.

mod accesses;
mod checks;
mod foreign;
mod gcc;
mod grids;
mod instrumented_code;
mod prebuilt;

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::{CallNotice, Callee, Handoff, Reach, ThreadSlot};
use scabbard_api::{Effect, Vendor};
use scabbard_recorder::{ObjectKey, Position, activity, copy_text, log};
use scabbard_trace::{ErrorCodeFate, Event, ModuleIdentity};

use crate::call::{AfterCall, CallOrigin, ProgramCall};
use crate::devices::kernels;
use crate::devices::vendor::{self, Imports};
use crate::ffi::{CallArguments, keeping_errno};
use crate::memory_errors::unread_errors::{self, ResultFate};
use crate::thread::handoffs::{hand_off, hand_off_in_a_kernel, is_in_a_kernel};
use crate::thread::with_state;
use crate::{advice, devices, job, lifecycle, process};

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_register_module_3(tagged: *const c_char, already_optimised: u32) {
    lifecycle::start();
    with_state(|_| {
        instrumented_code::add_library_at(tagged as u64);
        // SAFETY: a constant of the plugin's.
        let module = ModuleIdentity::from_tagged(&unsafe { copy_text(tagged) })
            .expect("the plugin wrote it");
        log::emit(Event::Module {
            source: module.source.clone(),
        });
        log::emit(Event::Identity(module));
        if already_optimised != 0 {
            let what = "the source as written: some code was instrumented only at the link, after the optimiser had moved and merged its accesses";
            Position::default().note_unchecked(what);
        }
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_register_summary(bytes: *const u8, length: usize) {
    // SAFETY: a constant of the plugin's. Instrumented libraries are never unloaded.
    let bytes = unsafe { std::slice::from_raw_parts(bytes, length) };
    with_state(|_| job::add_summary(bytes));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_unchecked(what: *const c_char) {
    lifecycle::start();
    // SAFETY: a constant of the link's.
    with_state(|_| Position::default().note_unchecked(unsafe { copy_text(what) }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_register_kernel(
    handle: u64,
    name: *const c_char,
    sizes: *const u64,
    count: usize,
    hidden: u32,
) {
    // SAFETY: constants of the plugin's.
    let name = unsafe { copy_text(name) };
    // SAFETY: as above.
    let argument_sizes = unsafe { std::slice::from_raw_parts(sizes, count) };
    kernels::add(handle, name, argument_sizes, hidden != 0);
}

/// For a kernel that has just been registered.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_register_offsets(handle: u64, offsets: *const u64) {
    let kernel = kernels::find(handle).expect("it is registered");
    // SAFETY: a constant of the plugin's, with one for each argument.
    let offsets = unsafe { std::slice::from_raw_parts(offsets, kernel.argument_sizes.len()) };
    kernel.argument_offsets.get_or_init(|| offsets);
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_register_handle(handle: u64, private_handle: u64) {
    kernels::add_programs_handle(handle, private_handle);
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_register_vendor(vendor: u32, imports: &'static Imports) {
    vendor::register_imports(
        if vendor == Vendor::Cuda as u32 {
            Vendor::Cuda
        } else {
            Vendor::Hip
        },
        imports,
    );
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_kernels_hand_off() {
    activity::note_work_that_hands_off();
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_handoff(handoff: Handoff, address: u64, reach: Reach) {
    if is_in_a_kernel() {
        hand_off_in_a_kernel(handoff, address, reach);
    } else if reach == Reach::System {
        hand_off_at(handoff, address);
    }
}

/// For an atomic or volatile access, whose other side may be a kernel.
fn hand_off_at(handoff: Handoff, address: u64) {
    devices::catch_up_for(handoff, address);
    hand_off(handoff, ObjectKey::Address(address));
}

/// Going on would give false findings, or false silence.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_unmodelled(
    slot: &ThreadSlot,
    marker: *const u8,
    callee: *const c_char,
) {
    if marker.is_null() {
        // SAFETY: a constant of the plugin's.
        let callee = unsafe { copy_text(callee) };
        process::give_up(
            Position::of_caller(slot),
            &format!("the call `{callee}` is not supported"),
        );
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_unsupported(slot: &ThreadSlot, intrinsic: *const c_char) {
    // SAFETY: a constant of the plugin's.
    let intrinsic = unsafe { CStr::from_ptr(intrinsic) };
    with_state(|_| {
        let name = intrinsic.to_string_lossy();
        let what = format!("the memory that the unsupported intrinsic `{name}` touches");
        Position::of_caller(slot).make_incomplete(what);
    });
}

fn description_of(callee: &Callee, name: &str) -> &'static Effect {
    // SAFETY: only a `&'static Effect` is ever cached there.
    if let Some(cached) = unsafe { callee.description.load(Relaxed).cast::<Effect>().as_ref() } {
        return cached;
    }
    let effect = scabbard_api::describe(name).expect("the plugin wraps only described calls");
    callee
        .description
        .store(std::ptr::from_ref(effect).cast_mut().cast(), Relaxed);
    effect
}

fn position_of_call(slot: &'static ThreadSlot, effect: &Effect) -> Position {
    // The C library's calls are too many to look up their chains of calls, and the footprints that
    // they make find their own.
    let needs_its_chain = matches!(
        effect,
        Effect::Gpu(_) | Effect::Spmd(_) | Effect::Offload { .. } | Effect::TakePart { .. }
    );
    let is_slot_known = !slot.cursors.load(Relaxed).is_null();
    if is_slot_known && !needs_its_chain {
        return Position::of_caller(slot);
    }
    let with_its_chain = with_state(|state| {
        state.fill_slot(slot);
        state.recorder.caller_in(slot)
    });
    with_its_chain.unwrap_or(Position::of_caller(slot))
}

/// Comes just before a call of MPI, for each buffer whose declaration is known.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_declare_buffer(
    argument: usize,
    start: u64,
    size: u64,
    layout: *const std::ffi::c_char,
    is_unwritten: u64,
) {
    // SAFETY: a constant of the plugin's, which lives as long as the program.
    let layout = unsafe { CStr::from_ptr::<'static>(layout) }
        .to_str()
        .expect("it is ASCII");
    // A call from inside a library is not followed, and would leave this for the next.
    if !crate::thread::is_nested() {
        crate::job::declare_buffer(crate::job::DeclaredBuffer {
            argument,
            start,
            size,
            layout,
            is_unwritten: is_unwritten != 0,
        });
    }
}

/// Comes as a function returns, for each of its variables that it may have made a window of.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_end_variable(start: u64, size: u64) {
    keeping_errno(|| crate::job::before_variable_ends(start..start + size));
}

/// The result is for `__scabbard_after_call`.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_before_call(
    slot: &'static ThreadSlot,
    callee: &Callee,
    words: *mut u64,
    count: usize,
) -> *mut c_void {
    // SAFETY: a constant of the plugin's, which lives as long as the program.
    let name = unsafe { CStr::from_ptr::<'static>(callee.name) }
        .to_str()
        .expect("API names are ASCII");
    let effect = description_of(callee, name);
    // SAFETY: the wrapper keeps its `count` words alive until after `__scabbard_after_call`.
    let arguments = unsafe { CallArguments::new(words, count) };
    let after = keeping_errno(|| {
        let position = position_of_call(slot, effect);
        prebuilt::before(
            ProgramCall {
                name,
                arguments,
                position,
                origin: CallOrigin::Instrumented,
            },
            effect,
        )
    });
    match after {
        Some(after) => Box::into_raw(Box::new(after)).cast(),
        None => std::ptr::null_mut(),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_after_call(pending: *mut AfterCall, result: i64) {
    if !pending.is_null() {
        // SAFETY: it came from `Box::into_raw` above, and is passed here once.
        keeping_errno(|| unsafe { Box::from_raw(pending) }(result));
    }
}

/// The program makes no use of the result of the GPU call that has just returned.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_status_ignored() {
    advice::note_error_code(ErrorCodeFate::Ignored);
    if unread_errors::has_just_failed() {
        with_state(|_| unread_errors::note_result(ResultFate::Ignored));
    }
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_notice(notice: CallNotice) {
    advice::take_notice(notice);
}
