//! Writes the hints from which the verifier works out advice.
//!
//! Those on waits cost next to nothing, and are in every trace. The rest need more of the host's
//! accesses, and hashes of its buffers, so a run makes them only when it is asked to.

pub(crate) mod kernels;
pub(crate) mod transfers;

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use rustc_hash::FxHashSet;
use scabbard_abi::CallNotice;
use scabbard_recorder::{Position, lock, log, names};
use scabbard_trace::{
    ADVICE_VARIABLE, Actor, CallSite, ErrorCodeFate, GuardKind, Hint, SiteId, ThreadId, WaitKind,
    setting,
};

use crate::ffi::keeping_errno;
use crate::thread::{State, with_state};

/// Until there has been a wait or a transfer, there is nothing for a guard to protect.
static HAS_A_SUBJECT: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// For each kind of guard, the thread's count of events just after its latest.
    static GUARDED_AT: [Cell<u64>; 3] = const { [const { Cell::new(0) }; 3] };
    /// Set if the thread's latest call was a wait.
    static LATEST_WAIT: Cell<Option<SiteId>> = const { Cell::new(None) };
    /// Whether the thread's next call, and then its present one, is in a library's header.
    static NEXT_IS_A_LIBRARYS: Cell<bool> = const { Cell::new(false) };
    static IS_A_LIBRARYS: Cell<bool> = const { Cell::new(false) };
}

pub(crate) fn is_asked_for() -> bool {
    static IS_ASKED_FOR: LazyLock<bool> =
        LazyLock::new(|| setting(ADVICE_VARIABLE).is_some_and(|value| !value.is_empty()));
    *IS_ASKED_FOR
}

pub(crate) fn start() {
    if is_asked_for() {
        log::hint(Hint::RecordsForAdvice);
        HAS_A_SUBJECT.store(true, Relaxed);
    }
}

#[inline]
pub(crate) fn take_notice(notice: CallNotice) {
    static MAPS_MEMORY: AtomicBool = AtomicBool::new(false);
    match notice {
        CallNotice::None => {}
        CallNotice::ReadsAClock => guard(GuardKind::Clock),
        CallNotice::DealsWithTheOutside => guard(GuardKind::Outside),
        CallNotice::MapsMemory => {
            if !MAPS_MEMORY.swap(true, Relaxed) {
                keeping_errno(|| with_state(|_| log::hint(Hint::MapsMemory)));
            }
            guard(GuardKind::Outside);
        }
        CallNotice::MadeByALibrary => NEXT_IS_A_LIBRARYS.set(true),
    }
}

/// Whether the call in progress is in a library's header.
pub(crate) fn is_a_librarys_call() -> bool {
    IS_A_LIBRARYS.get()
}

/// Nothing is written unless the thread has made some event since its last guard of this kind, so
/// a loop that reads a clock costs the trace nothing.
#[inline]
pub(crate) fn guard(kind: GuardKind) {
    if HAS_A_SUBJECT.load(Relaxed) && has_news_since(kind) {
        keeping_errno(|| with_state(|state| write_guard(state, kind)));
    }
}

fn has_news_since(kind: GuardKind) -> bool {
    GUARDED_AT.with(|counts| counts[kind as usize].get()) != log::count_of_own_events()
}

pub(crate) fn write_guard(state: &mut State, kind: GuardKind) {
    let Some(actor) = state.known_actor() else {
        return;
    };
    let before = log::count_of_own_events();
    if is_asked_for() && matches!(actor, Actor::Thread(_)) {
        // A wait may be moved only past accesses that are known to come before the guard.
        state.end_stretch();
    }
    let has_news = log::count_of_own_events() != before;
    log::hint(Hint::Guard { actor, kind });
    GUARDED_AT.with(|counts| {
        for (index, count) in counts.iter().enumerate() {
            // One guard is no news to the other kinds.
            if index == kind as usize || (count.get() == before && !has_news) {
                count.set(log::count_of_own_events());
            }
        }
    });
}

fn call_site(name: &'static str, position: Position) -> CallSite {
    CallSite {
        name: names::fixed(name),
        site: position.site(),
    }
}

/// A wait that the program's own code is making.
pub(crate) struct TimedWait {
    thread: ThreadId,
    site: SiteId,
    begun: Instant,
}

impl TimedWait {
    pub(crate) fn begin(
        state: &mut State,
        name: &'static str,
        position: Position,
        kind: WaitKind,
    ) -> Self {
        HAS_A_SUBJECT.store(true, Relaxed);
        let thread = state.id();
        let call = call_site(name, position);
        log::hint(Hint::WaitBegins { thread, call, kind });
        Self {
            thread,
            site: call.site,
            begun: Instant::now(),
        }
    }

    pub(crate) fn end(self, has_succeeded: bool) {
        let time = rounded(self.begun.elapsed().as_micros() as u64);
        log::hint(Hint::WaitEnds {
            thread: self.thread,
            microseconds: has_succeeded.then_some(time),
        });
        LATEST_WAIT.set(Some(self.site));
    }
}

/// To within a sixteenth. The digits after that are noise, which would not compress.
fn rounded(number: u64) -> u64 {
    const KEPT_BITS: u32 = 4;
    let dropped = (u64::BITS - number.leading_zeros()).saturating_sub(KEPT_BITS);
    let step = 1 << dropped;
    (number + step / 2) / step * step
}

/// To be called as each call of a GPU's or a job's library begins.
pub(crate) fn begin_call(reads_the_last_error: bool) {
    if reads_the_last_error {
        note_error_code(ErrorCodeFate::AskedFor);
    }
    LATEST_WAIT.set(None);
    IS_A_LIBRARYS.set(NEXT_IS_A_LIBRARYS.take());
}

/// It has a meaning only if the thread's latest call was a wait.
pub(crate) fn note_error_code(fate: ErrorCodeFate) {
    static NOTED: LazyLock<Mutex<FxHashSet<(SiteId, ErrorCodeFate)>>> =
        LazyLock::new(Mutex::default);
    let Some(site) = LATEST_WAIT.get() else {
        return;
    };
    with_state(|_| {
        let is_new = lock(&NOTED).insert((site, fate));
        if is_new {
            log::hint(Hint::ErrorCode { site, fate });
        }
    });
}
