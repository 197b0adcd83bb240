//! Puts the ranges and names that a program gives through NVTX into the trace.
//!
//! NVTX is only headers. At its first call it opens the tool that a variable names, which is this
//! library, and lets that fill its tables of functions. The layouts and numbers here are those of
//! `nvToolsExt.h` and `nvtxTypes.h`.
//!
//! Labels never bear on a verdict. Marks, colours, categories and payloads are left out, and so is
//! a name for a default stream, or one that a thread gives to another.

use std::ffi::{c_char, c_int};

use scabbard_recorder::names::WorkName;
use scabbard_recorder::{copy_text, log};
use scabbard_trace::{Actor, Event, Label, NameId, ThreadId};

use crate::cuda;
use crate::thread::{State, with_state};

const TABLE_OF_CALLBACKS: u32 = 1;
const CORE: u32 = 1;
const CUDA_DRIVER: u32 = 2;
const CUDA_RUNTIME: u32 = 4;
const DOMAINS: u32 = 5;

const DEFAULT_DOMAIN: u64 = 0;
/// What NVTX's calls return in the place of a range's depth, when no tool keeps count.
const NOT_TRACKED: c_int = -2;

#[repr(C)]
struct Callbacks {
    _size: usize,
    table_of:
        unsafe extern "C" fn(module: u32, *mut *const *mut *const (), count: *mut u32) -> c_int,
}

#[repr(C)]
struct Attributes {
    _before: [u64; 4],
    message_kind: u32,
    message: u64,
}

/// Text of the program's. Only NVTX's calls make one, from a pointer that is null or terminated.
#[derive(Clone, Copy)]
enum Message {
    Narrow(*const c_char),
    Wide(*const u32),
    /// By the handle that [`register`] gave it.
    Registered(u64),
}

impl Message {
    fn of(attributes: Option<&Attributes>) -> Self {
        match attributes.map(|it| (it.message_kind, it.message)) {
            Some((1, text)) => Self::Narrow(text as _),
            Some((2, text)) => Self::Wide(text as _),
            Some((3, handle)) => Self::Registered(handle),
            _ => Self::Registered(0),
        }
    }

    fn name(self) -> NameId {
        let mut text = String::new();
        match self {
            Self::Registered(handle) if handle != 0 => return NameId(handle - 1),
            // SAFETY: it is terminated.
            Self::Narrow(start) if !start.is_null() => text = unsafe { copy_text(start) },
            Self::Wide(start) if !start.is_null() => {
                // SAFETY: it is terminated, and nothing is read after that.
                let units = (0..).map(|index| unsafe { start.add(index).read() });
                for unit in units.take_while(|unit| *unit != 0) {
                    text.push(char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER));
                }
            }
            _ => {}
        }
        WorkName::of_kernel(&text).id
    }
}

/// Makes a function of NVTX's from one that takes a [`Message`] last, in each of that's spellings.
macro_rules! taking {
    ($variant:ident, $function:ident($($argument:ident),*) -> $result:ty) => {{
        extern "C" fn entry($($argument: u64,)* text: *const ()) -> $result {
            $function($($argument,)* Message::$variant(text.cast()))
        }
        entry as *const ()
    }};
    (attributes $function:ident($($argument:ident),*) -> $result:ty) => {{
        extern "C" fn entry($($argument: u64,)* attributes: Option<&Attributes>) -> $result {
            $function($($argument,)* Message::of(attributes))
        }
        entry as *const ()
    }};
}

#[unsafe(export_name = "InitializeInjectionNvtx2")]
unsafe extern "C" fn initialise(
    export_table: extern "C" fn(u32) -> Option<&'static Callbacks>,
) -> c_int {
    let Some(callbacks) = export_table(TABLE_OF_CALLBACKS) else {
        return 0;
    };
    // Each by its module and its `NVTX_CBID_` number. NVTX turns off the slots that are left empty.
    let functions = [
        (CORE, 4, taking!(attributes start() -> u64)),
        (CORE, 5, taking!(Narrow, start() -> u64)),
        (CORE, 6, taking!(Wide, start() -> u64)),
        (CORE, 7, end as *const ()),
        (CORE, 8, taking!(attributes push() -> c_int)),
        (CORE, 9, taking!(Narrow, push() -> c_int)),
        (CORE, 10, taking!(Wide, push() -> c_int)),
        (CORE, 11, pop as *const ()),
        (CORE, 14, taking!(Narrow, name_thread(thread) -> ())),
        (CORE, 15, taking!(Wide, name_thread(thread) -> ())),
        (CUDA_DRIVER, 5, taking!(Narrow, name_stream(stream) -> ())),
        (CUDA_DRIVER, 6, taking!(Wide, name_stream(stream) -> ())),
        (CUDA_RUNTIME, 3, taking!(Narrow, name_stream(stream) -> ())),
        (CUDA_RUNTIME, 4, taking!(Wide, name_stream(stream) -> ())),
        (DOMAINS, 2, taking!(attributes start_in(domain) -> u64)),
        (DOMAINS, 3, end_in as *const ()),
        (DOMAINS, 4, taking!(attributes push_in(domain) -> c_int)),
        (DOMAINS, 5, pop_in as *const ()),
        (DOMAINS, 10, taking!(Narrow, register_in(domain) -> u64)),
        (DOMAINS, 11, taking!(Wide, register_in(domain) -> u64)),
        (DOMAINS, 12, taking!(Narrow, register() -> u64)),
        (DOMAINS, 13, taking!(Wide, register() -> u64)),
    ];
    for (module, number, function) in functions {
        let mut table = std::ptr::null();
        let mut count = 0;
        // SAFETY: NVTX gives a table of so many entries, each of which but the first points to a
        // slot for that function.
        unsafe {
            if (callbacks.table_of)(module, &mut table, &mut count) != 0 && number < count {
                table.add(number as usize).read().write(function);
            }
        }
    }
    1
}

/// The handle of a string or a domain. It is never zero while anything is recorded.
fn register(message: Message) -> u64 {
    with_state(|_| message.name().0 + 1).unwrap_or(0)
}

fn register_in(_domain: u64, message: Message) -> u64 {
    register(message)
}

/// The thread's accesses so far are outside the change. `None` inside a stream's host function,
/// which is in the ranges that it was issued in.
fn begin_a_change(state: &mut State) -> Option<ThreadId> {
    let Actor::Thread(thread) = state.actor() else {
        return None;
    };
    state.end_stretch();
    Some(thread)
}

fn push(message: Message) -> c_int {
    push_in(DEFAULT_DOMAIN, message)
}

/// Each domain has a stack of its own. Returns the range's depth in that.
fn push_in(domain: u64, message: Message) -> c_int {
    let depth = with_state(|state| {
        let thread = begin_a_change(state)?;
        let name = message.name();
        log::emit(Event::Label(Label::OpenRange { thread, name }));
        let depth = depth_in(state, domain);
        state.ranges.push((domain, name));
        Some(depth)
    });
    depth.flatten().unwrap_or(NOT_TRACKED)
}

extern "C" fn pop() -> c_int {
    pop_in(DEFAULT_DOMAIN)
}

extern "C" fn pop_in(domain: u64) -> c_int {
    let depth = with_state(|state| {
        let index = state.ranges.iter().rposition(|range| range.0 == domain)?;
        let thread = begin_a_change(state)?;
        let (_, name) = state.ranges.remove(index);
        log::emit(Event::Label(Label::CloseRange { thread, name }));
        Some(depth_in(state, domain))
    });
    depth.flatten().unwrap_or(NOT_TRACKED)
}

fn depth_in(state: &State, domain: u64) -> c_int {
    state
        .ranges
        .iter()
        .filter(|range| range.0 == domain)
        .count() as c_int
}

/// Any thread may end such a range, so its handle holds both its thread and its name.
fn start(message: Message) -> u64 {
    let handle = with_state(|state| {
        let thread = begin_a_change(state)?;
        let name = message.name();
        log::emit(Event::Label(Label::OpenRange { thread, name }));
        Some((thread.0 + 1) << 32 | name.0)
    });
    handle.flatten().unwrap_or(0)
}

fn start_in(_domain: u64, message: Message) -> u64 {
    start(message)
}

extern "C" fn end(handle: u64) {
    let Some(thread) = (handle >> 32).checked_sub(1).map(ThreadId) else {
        return;
    };
    let name = NameId(handle & u64::from(u32::MAX));
    with_state(|state| {
        begin_a_change(state);
        log::emit(Event::Label(Label::CloseRange { thread, name }));
    });
}

extern "C" fn end_in(_domain: u64, handle: u64) {
    end(handle);
}

/// Programs give either of a thread's numbers, cut to 32 bits.
fn name_thread(number: u64, message: Message) {
    // SAFETY: neither has any condition.
    let own_numbers = unsafe { [libc::gettid() as u32, libc::pthread_self() as u32] };
    if own_numbers.contains(&(number as u32)) {
        with_state(|state| name_actor(Actor::Thread(state.id()), message));
    }
}

fn name_stream(handle: u64, message: Message) {
    with_state(|_| {
        if let Some(queue) = cuda::queue_of_stream(handle) {
            name_actor(Actor::Queue(queue), message);
        }
    });
}

fn name_actor(actor: Actor, message: Message) {
    let name = message.name();
    log::emit(Event::Label(Label::NameActor { actor, name }));
}
