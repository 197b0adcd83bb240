//! The CPU device. It says when each piece of work begins and ends, on the thread that runs it.

pub(crate) mod headway;
pub(crate) mod nested;
pub(crate) mod overlap;
mod values;

use std::cell::Cell;
use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use scabbard_abi::cpu::{
    ALLOCATION_AREA, HOOKS_SYMBOL, Headway, Hooks, MemoryFacts, Observer, Outcome, WidePlan,
};
use scabbard_abi::watch::Incident;
use scabbard_api::Memory;
use scabbard_api::gpu::ValueOperation;
use scabbard_recorder::allocations::{self, DeviceId, MadeBy};
use scabbard_recorder::bounds::{KernelView, scratch};
use scabbard_recorder::work::IssuedWork;
use scabbard_recorder::{Position, copy_text, faults};
use scabbard_trace::{CheckedCode, MemoryCheck};

use self::nested::Lineage;
use self::overlap::Overlap;
use super::{AfterEnqueue, DescribedAccess, Device, cpu_plans, incidents};
use crate::advice;
use crate::ffi::symbols::find_in_any_library;
use crate::process;
use crate::thread::{self, State, ThreadHandle, handoffs, with_state};

static HOOKS: LazyLock<Option<&Hooks>> = LazyLock::new(|| {
    // SAFETY: the CPU device, which is never unloaded, exports a `Hooks` under this name.
    unsafe { find_in_any_library(HOOKS_SYMBOL).cast::<Hooks>().as_ref() }
});

/// The launch of the kernel that has crashed.
static CRASHED: OnceLock<Position> = OnceLock::new();

thread_local! {
    /// The launch of the kernel that this thread is running.
    static LAUNCH: Cell<Option<Position>> = const { Cell::new(None) };
}

pub(crate) struct Cpu {
    pub(crate) device: DeviceId,
}

/// What work touches, beside what its own code records.
pub(crate) enum Accesses {
    Known(Vec<DescribedAccess>),
    /// They depend on what is in memory when the work begins, which is when this is asked.
    Late(Box<dyn Fn() -> Vec<DescribedAccess> + Send + Sync>),
}

struct Observed {
    work: IssuedWork,
    device: DeviceId,
    accesses: Accesses,
    /// For a kernel, a bit for each other device whose memory it may use.
    peers: Option<u32>,
    /// The thread that has begun it.
    owner: OnceLock<ThreadHandle>,
    ties: Ties,
}

/// How work is bound to other work, beyond the order of its stream.
#[derive(Default)]
pub(crate) struct Ties {
    overlap: Option<Overlap>,
    /// Only for work that a kernel has launched.
    lineage: Option<Lineage>,
    /// Only for a stream memory operation.
    value: Option<ValueOperation>,
}

impl From<Option<Overlap>> for Ties {
    fn from(overlap: Option<Overlap>) -> Self {
        Self {
            overlap,
            ..Self::default()
        }
    }
}

impl Cpu {
    pub(crate) fn is_in_use() -> bool {
        HOOKS.is_some()
    }

    /// To be called for each allocation, before it is added.
    pub(crate) fn note_allocation(address: u64) {
        if ALLOCATION_AREA.contains(&address) && Self::is_in_use() {
            allocations::note_area();
            claim_checks(CheckedCode::HostCode);
        }
    }

    /// Gives memory to those of `addresses` that are near or in a freed allocation.
    pub(crate) fn fill_vacancy(addresses: Range<u64>) {
        if let Some(hooks) = *HOOKS {
            (hooks.fill_vacancy)(addresses.start, addresses.end);
        }
    }

    pub(crate) fn facts_of(address: u64) -> Option<MemoryFacts> {
        let mut facts = MaybeUninit::uninit();
        if !((*HOOKS)?.facts_of)(address, &mut facts) {
            return None;
        }
        // SAFETY: the device has filled it.
        Some(unsafe { facts.assume_init() })
    }

    pub(crate) fn identity_of_event(event: u64) -> u64 {
        (hooks().identity_of_event)(event)
    }

    /// Frees an allocation that no work is using, and waits for nothing.
    pub(crate) fn release(address: u64) {
        (hooks().release)(address);
    }

    pub(crate) fn use_value(self, work: IssuedWork, operation: ValueOperation) -> AfterEnqueue {
        let ties = Ties {
            value: Some(operation),
            ..Ties::default()
        };
        self.observe(work, Vec::new(), None, ties)
    }

    /// For the handler of a signal that the thread cannot survive.
    pub(crate) fn note_crash() {
        if let Some(launch) = LAUNCH.get() {
            CRASHED.get_or_init(|| launch);
        }
    }

    pub(crate) fn report_crash() {
        if let Some(launch) = CRASHED.get() {
            launch.make_incomplete(
                "the rest of the run, since the kernel that was launched here crashed",
            );
        }
    }

    pub(super) fn finish_work_in_flight() {
        if let Some(hooks) = *HOOKS {
            (hooks.drain)();
        }
    }
}

fn claim_checks(code: CheckedCode) {
    faults::claim(MemoryCheck::OutOfBounds, code);
    faults::claim(MemoryCheck::UseAfterFree, code);
    faults::claim(MemoryCheck::InvalidAccess, code);
}

impl Device for Cpu {
    type Launch = Ties;

    /// A kernel's own code records its accesses.
    fn launch(self, work: IssuedWork, ties: Ties) -> AfterEnqueue {
        claim_checks(CheckedCode::HostCode);
        claim_checks(CheckedCode::Kernels);
        faults::claim(MemoryCheck::UnmatchedRead, CheckedCode::Kernels);
        let peers = (hooks().peers_of)(self.device.number);
        self.observe(work, Vec::new(), Some(peers), ties)
    }

    fn transfer(self, work: IssuedWork, accesses: Vec<DescribedAccess>) -> AfterEnqueue {
        self.observe(work, accesses, None, Ties::default())
    }
}

fn hooks() -> &'static Hooks {
    HOOKS.expect("the CPU device is in use")
}

impl Cpu {
    /// For a call of the CPU device's own math libraries.
    pub(crate) fn routine(self, work: IssuedWork, accesses: Accesses) -> AfterEnqueue {
        let was_enqueued = self.attach_observer(work, accesses, None, Ties::default());
        Box::new(move |succeeded| {
            if !was_enqueued() && succeeded {
                let what =
                    "a library's routine that the program defines in code that is not checked";
                work.position.make_incomplete(what);
            }
        })
    }

    fn observe(
        self,
        work: IssuedWork,
        accesses: Vec<DescribedAccess>,
        peers: Option<u32>,
        ties: Ties,
    ) -> AfterEnqueue {
        let was_enqueued = self.attach_observer(work, Accesses::Known(accesses), peers, ties);
        Box::new(move |_| _ = was_enqueued())
    }

    /// What it returns must be called once the program's call has been made.
    fn attach_observer(
        self,
        work: IssuedWork,
        accesses: Accesses,
        peers: Option<u32>,
        ties: Ties,
    ) -> impl FnOnce() -> bool {
        let hooks = hooks();
        let observed = Box::into_raw(Box::new(Observed {
            work,
            device: self.device,
            accesses,
            peers,
            owner: OnceLock::new(),
            ties,
        }));
        (hooks.observe)(Observer {
            context: observed as usize,
            begin,
            private_memory_added,
            heap_changed,
            block_runs,
            block_ended,
            add_headway,
            offer_to_watch,
            offer_plan,
            incident,
            barriers_judged: advice::is_asked_for().then_some(advice::kernels::barriers_judged),
            printed: advice::kernels::printed,
            begin_helping,
            end_helping,
            set_calls_hidden,
            end,
        });
        move || {
            let was_enqueued = !(hooks.withdraw)();
            if !was_enqueued {
                // SAFETY: no work took the observer, so `end` will never free it.
                let observed = unsafe { Box::from_raw(observed) };
                if let Some(early) = observed.early_work() {
                    early.abandon();
                }
                work.abandon();
            }
            was_enqueued
        }
    }
}

unsafe extern "C" fn begin(context: usize, private: *const [u64; 2], count: usize) {
    // SAFETY: the device passes a list of that length.
    let private = unsafe { std::slice::from_raw_parts(private, count) };
    // SAFETY: `transfer` boxed it, and only `end` frees it.
    let observed = unsafe { &*(context as *const Observed) };
    with_state(|state| {
        // A library's work before this may not have been recorded yet.
        super::drain();
        observed.owner.get_or_init(ThreadHandle::current);
        overlap::begin(observed.ties.overlap.as_ref());
        nested::begin(observed);
        observed.begin_on(state, private);
        let accesses = match &observed.accesses {
            Accesses::Known(known) => known,
            Accesses::Late(find) => &find(),
        };
        for access in accesses {
            access.record(&mut state.recorder);
        }
        values::begin(state, observed);
    });
}

impl Observed {
    fn early_work(&self) -> Option<IssuedWork> {
        self.ties.overlap.as_ref()?.early_work()
    }

    /// The work that the host issued, as of which this sees memory.
    fn root(&self) -> IssuedWork {
        let lineage = self.ties.lineage.as_ref();
        lineage.map_or(self.work, Lineage::root)
    }

    fn begin_on(&self, state: &mut State, private: &[[u64; 2]]) {
        let mut private: Vec<_> = private.iter().map(|[start, end]| *start..*end).collect();
        if let Some(peers) = self.peers {
            private.push(scratch::addresses());
            state.recorder.kernel = Some(KernelView::new(self.root(), self.device, peers));
            LAUNCH.set(Some(self.work.position));
        }
        // A kernel that never tells of its blocks has no wait either, and so is early to its end.
        state.begin_work(self.early_work().unwrap_or(self.work), private);
    }
}

unsafe extern "C" fn begin_helping(context: usize, private: *const [u64; 2], count: usize) {
    // SAFETY: as in `begin`.
    let private = unsafe { std::slice::from_raw_parts(private, count) };
    // SAFETY: as in `begin`.
    let observed = unsafe { &*(context as *const Observed) };
    with_state(|state| {
        observed.begin_on(state, private);
        state.helps = observed.owner.get().copied();
    });
}

extern "C" fn end_helping() {
    with_state(|state| {
        LAUNCH.set(None);
        state.recorder.kernel = None;
        state.end_helping();
    });
}

extern "C" fn set_calls_hidden(are_hidden: bool) {
    thread::set_owned_by_a_library(are_hidden);
}

extern "C" fn private_memory_added(start: u64, end: u64) {
    with_state(|state| {
        if let Some(mut running) = state.running_work() {
            running.private_memory.push(start..end);
            state.share_work(Some(running));
        }
    });
}

extern "C" fn heap_changed(context: usize, start: u64, size: u64) {
    // SAFETY: as in `begin`.
    let observed = unsafe { &*(context as *const Observed) };
    with_state(|state| {
        state.end_stretch();
        allocations::remove_around(start);
        state.add_allocation(
            Memory::Device,
            observed.device,
            start,
            size,
            MadeBy::DeviceHeap,
        );
    });
}

extern "C" fn block_runs(context: usize, block: u64, count: u64) {
    // SAFETY: as in `begin`.
    let observed = unsafe { &*(context as *const Observed) };
    let early = observed.early_work().map(|work| work.id);
    with_state(|state| {
        if early.is_some()
            && state.recorder.work().map(|work| work.id) == early
            && let Some(mut running) = state.running_work()
        {
            running.work = observed.work;
            state.share_work(Some(running));
        }
        handoffs::turn_to_block(state, observed.device, block, count, early);
    });
}

extern "C" fn block_ended() {
    with_state(handoffs::end_block);
}

extern "C" fn add_headway(context: usize, blocks: u64, headway: Headway) {
    // SAFETY: as in `begin`.
    let observed = unsafe { &*(context as *const Observed) };
    headway::add(observed.work, blocks, headway);
}

extern "C" fn offer_to_watch(context: usize) -> bool {
    // SAFETY: as in `begin`.
    let observed = unsafe { &*(context as *const Observed) };
    with_state(|_| incidents::take_offer(observed.work)).unwrap_or(false)
}

unsafe extern "C" fn offer_plan(plan: &'static WidePlan, words: *const u64, count: usize) -> bool {
    // SAFETY: the device passes a list of that length.
    let words = unsafe { std::slice::from_raw_parts(words, count) };
    with_state(|state| cpu_plans::record(plan, words, &mut state.recorder)).unwrap_or(false)
}

unsafe extern "C" fn incident(context: usize, incident: &Incident) {
    // SAFETY: as in `begin`.
    let observed = unsafe { &*(context as *const Observed) };
    // SAFETY: the device passes the plugin's frames and sites.
    with_state(|_| unsafe { incidents::report(observed.work, incident) });
}

unsafe extern "C" fn end(context: usize, outcome: Outcome, why: *const c_char) {
    // SAFETY: `transfer` boxed it, and the device calls this once.
    let observed = unsafe { Box::from_raw(context as *mut Observed) };
    with_state(|state| {
        LAUNCH.set(None);
        state.recorder.kernel = None;
        headway::forget(observed.work);
        if outcome == Outcome::Completed {
            values::end(state, &observed);
        }
        overlap::end(state, observed.ties.overlap.as_ref());
        state.leave_work();
        if let Some(early) = observed.early_work() {
            early.retire();
        }
        nested::end(&observed);
        if outcome != Outcome::Completed {
            // SAFETY: the device gives terminated text.
            observed
                .work
                .position
                .make_incomplete(unsafe { copy_text(why) });
        }
    });
    // This may complete the kernels that launched it.
    with_state(|_| drop(observed));
    if outcome == Outcome::Fatal {
        process::close_trace();
    }
}
