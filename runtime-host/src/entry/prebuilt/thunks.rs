//! Stand-ins for the driver's functions, handed out as they are looked up, and for those that MPI's
//! Fortran bindings import.
//!
//! A function pointer carries no data, so there is a fixed number of thunks, each a function of its
//! own. Each has a slot that says which function it stands for.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use scabbard_abi::{Words, taking_words};
use scabbard_api::Effect;
use scabbard_api::gpu::{GpuCall, Operation};
use scabbard_recorder::Position;

use super::forward;
use crate::call::{AfterCall, CallOrigin, ProgramCall, UnwrappedCall};
use crate::ffi::symbols::library_holding;
use crate::ffi::{TakesWords, read_text, read_word, write_result};
use crate::process;
use crate::thread::{State, with_state};

struct ThunkTarget {
    real: usize,
    name: String,
    /// `None` for a function that is not supported.
    effect: Option<&'static Effect>,
}

macro_rules! thunks {
    ($($high:literal)*) => { [$(thunks!(@row $high: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    (@row $high:literal: $($low:literal)*) => { [$(thunk::<{ 16 * $high + $low }>),*] };
}
/// Enough for each described GPU call in each of its versions, and for all of MPI.
static THUNKS: [[TakesWords; 16]; 80] = thunks!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32 33 34
    35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66
    67 68 69 70 71 72 73 74 75 76 77 78 79
);
static TARGETS: [OnceLock<ThunkTarget>; 16 * 80] = [const { OnceLock::new() }; _];

taking_words! {
    fn thunk<const SLOT>(words) -> c_int {
        let target = TARGETS[SLOT].get().expect("a thunk is handed out only once it is set");
        // SAFETY: the caller took this thunk for the target's function.
        unsafe { call(target, words) }
    }
}

/// # Safety
/// `words` must be the target's arguments.
#[inline(never)]
unsafe fn call(target: &'static ThunkTarget, words: Words) -> c_int {
    let Some(effect) = target.effect else {
        let position = with_state(State::latest_caller).unwrap_or_default();
        let why = format!("the call `{}` is not supported", target.name);
        process::give_up(position, &why)
    };
    if !is_a_lookup(effect) {
        // SAFETY: the caller's promise.
        return unsafe { forward(&target.name, || effect, target.real as *mut c_void, words) };
    }
    // What a library finds inside one of its calls, it may go on to use outside any.
    let lookup = UnwrappedCall {
        name: &target.name,
        position: Position::default(),
        origin: CallOrigin::Prebuilt,
        function: target.real as u64,
        words: &words,
        library: "the driver",
    };
    // SAFETY: the caller's promise.
    unsafe { lookup.make(|call| before_lookup(call, effect)) }
}

fn is_a_lookup(effect: &Effect) -> bool {
    matches!(effect, Effect::Gpu(function) if matches!(function.operation, Operation::FindEntryPoint))
}

/// For a call such as `cuGetProcAddress`, whose result is to be replaced with a thunk.
pub(super) fn before_lookup(call: ProgramCall, effect: &Effect) -> Option<AfterCall> {
    let Effect::Gpu(function) = effect else {
        return None;
    };
    if !is_a_lookup(effect) {
        return None;
    }
    let GpuCall::FindEntryPoint {
        name,
        out,
        per_thread,
    } = function.decode(&call.arguments.decodable(false))
    else {
        unreachable!("its row says so")
    };
    Some(Box::new(move |status| {
        if status != 0 || read_word(out, 8) == 0 {
            return;
        }
        let name = read_text(name);
        let real = read_word(out, 8) as *mut c_void;
        // NVIDIA's libraries look up every function, and rely on many that have no description.
        if call.origin == CallOrigin::Instrumented && scabbard_api::is_unmodelled(&name) {
            write_result(out, thunk_for(&name, None, real));
        } else {
            write_result(out, stand_in(&name, per_thread, real));
        }
    }))
}

fn effect_of(name: &str, per_thread: bool) -> Option<&'static Effect> {
    if per_thread {
        scabbard_api::describe(&format!("{name}_ptsz"))
    } else {
        scabbard_api::describe(name)
    }
}

pub(super) fn is_wanted(name: &str) -> bool {
    (name.starts_with("cu") || name.starts_with("hip"))
        && matches!(scabbard_api::describe(name), Some(Effect::Gpu(_)))
}

/// `real` itself, if nothing is to be learnt from calls to it.
pub(super) fn stand_in(name: &str, per_thread: bool, real: *mut c_void) -> *mut c_void {
    if real.is_null() || !is_wanted(name) {
        return real;
    }
    match effect_of(name, per_thread) {
        Some(effect) => thunk_for(name, Some(effect), real),
        None => real,
    }
}

pub(super) fn thunk_for(
    name: &str,
    effect: Option<&'static Effect>,
    real: *mut c_void,
) -> *mut c_void {
    // One way to look a function up may be built on another, or may find this library's own
    // definition. Calls of either are seen already.
    if library_holding(real) == library_holding(thunk_for as *const c_void) {
        return real;
    }
    let thunks = THUNKS.as_flattened();
    let address = |effect: Option<&Effect>| effect.map(std::ptr::from_ref);
    for (slot, thunk) in TARGETS.iter().zip(thunks) {
        // The first free slot is claimed, unless an earlier one has this function already.
        let target = slot.get_or_init(|| ThunkTarget {
            real: real as usize,
            name: name.to_owned(),
            effect,
        });
        if target.real == real as usize && address(target.effect) == address(effect) {
            return *thunk as *mut c_void;
        }
    }
    process::give_up(
        Position::default(),
        "the program's libraries have too many entry points",
    )
}
