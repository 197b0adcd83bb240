//! Turns signed work into footprints, in an order that agrees with the streams'.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex, Once};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use scabbard_abi::gpu::notice;
use scabbard_trace::{Actor, QueueId, WorkId};

use super::arena;
use super::pinned::Receipt;
use super::records::Ring;
use crate::gpu::symbols::Kernel;
use crate::gpu::transfers::Transfer;
use crate::gpu::work::Issued;
use crate::gpu::{After, vendor};
use crate::record::Recorder;
use crate::record::allocations::{self, Allocation};
use crate::{counters, lock, process, thread};

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// At exit, work that is still running gets this long to complete.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) enum Body {
    Kernel { kernel: &'static Kernel, ring: Arc<Ring>, promise: u64 },
    Transfers(Vec<Transfer>, Option<allocations::Doubt>),
}

pub(super) struct Pending {
    pub(super) issued: Issued,
    pub(super) receipt: Receipt,
    pub(super) body: Body,
}

/// Apart from the drain's own lock, so that a launch never waits for a drain.
static PENDING: LazyLock<Mutex<FxHashMap<QueueId, VecDeque<Pending>>>> = LazyLock::new(Mutex::default);
static RECORDER: LazyLock<Mutex<Recorder>> = LazyLock::new(Mutex::default);
/// Allocations that were freed under pending work, each with the newest such work.
static FREED: Mutex<Vec<(WorkId, Arc<Allocation>)>> = Mutex::new(Vec::new());
static IN_USE: AtomicBool = AtomicBool::new(false);

pub(super) fn follow(pending: Pending) {
    static START: Once = Once::new();
    START.call_once(|| {
        IN_USE.store(true, Relaxed);
        process::spawn("scabbard-drain", || {
            loop {
                std::thread::sleep(POLL_INTERVAL);
                drain();
            }
        })
        .expect("the runtime cannot start its drain thread");
        // SAFETY: a plain function. Being registered after the vendor's own handler, it runs before the GPU is let go.
        unsafe { libc::atexit(finish_work_in_flight) };
    });
    lock(&PENDING).entry(pending.issued.queue).or_default().push_back(pending);
}

/// `is_awaited` says that the call returns only once the transfer is done.
pub(crate) fn follow_transfers(issued: Issued, transfers: Vec<Transfer>, is_awaited: bool) -> After {
    let doubt = transfers.iter().find_map(|transfer| transfer.doubt());
    Box::new(move |_, succeeded| {
        if !succeeded {
            return issued.abandon();
        }
        let imports = vendor::imports(issued.device.vendor).expect("the calling module gave them");
        let signed = Receipt::new(imports, issued.device).and_then(|receipt| {
            if is_awaited {
                receipt.sign()
            } else {
                imports.fill(receipt.device_address(), 1, 1, issued.stream)?
            }
            Ok(receipt)
        });
        let receipt = signed
            .unwrap_or_else(|why| process::give_up(issued.position, &format!("a transfer cannot be traced: {why}")));
        follow(Pending { issued, receipt, body: Body::Transfers(transfers, doubt) });
    })
}

/// If one piece of work comes before another, it was signed first, but may have been looked at before that. So the
/// streams are looked at again, for older work, until none turns up.
fn take_signed() -> Vec<Pending> {
    let (mut pending, mut signed, mut limit) = (lock(&PENDING), Vec::new(), WorkId(u64::MAX));
    loop {
        let count = signed.len();
        pending.retain(|_, queue| {
            while queue.front().is_some_and(|work| work.issued.id < limit && work.receipt.is_signed()) {
                signed.extend(queue.pop_front());
            }
            !queue.is_empty()
        });
        signed.sort_by_key(|work| work.issued.id);
        match signed.last() {
            Some(newest) if signed.len() > count => limit = newest.issued.id,
            _ => return signed,
        }
    }
}

pub(crate) fn drain() {
    if IN_USE.load(Relaxed) {
        let mut recorder = lock(&RECORDER);
        let mut freed = lock(&FREED);
        for work in take_signed() {
            let since = freed.iter().filter(|(newest, _)| work.issued.id <= *newest);
            recorder.set_freed(since.map(|(_, allocation)| allocation.clone()).collect());
            recorder.set_work(Some(work.issued.view()));
            work.conclude(&mut recorder);
        }
        let oldest = lock(&PENDING).values().filter_map(|queue| Some(queue.front()?.issued.id)).min();
        freed.retain(|(newest, _)| oldest.is_some_and(|oldest| oldest <= *newest));
    }
}

/// Records hold addresses, which must still lead to this allocation when pending work's arrive.
pub(crate) fn keep_for_pending_work(allocation: &Arc<Allocation>) {
    let mut freed = lock(&FREED);
    let newest = lock(&PENDING).values().filter_map(|queue| Some(queue.back()?.issued.id)).max();
    freed.extend(newest.map(|newest| (newest, allocation.clone())));
}

pub(crate) extern "C" fn finish_work_in_flight() {
    let unfinished = || lock(&PENDING).values().map(VecDeque::len).sum::<usize>();
    let (mut last_progress, mut count) = (Instant::now(), usize::MAX);
    while process::is_recording() && count > 0 && last_progress.elapsed() < PATIENCE {
        thread::guarded(drain).unwrap_or_else(drain);
        if std::mem::replace(&mut count, unfinished()) > count {
            last_progress = Instant::now();
        }
        std::thread::sleep(POLL_INTERVAL * u32::from(count > 0));
    }
    // The verifier will say that they never completed.
    if process::is_recording() {
        lock(&PENDING).clear();
    }
}

impl Pending {
    fn conclude(self, recorder: &mut Recorder) {
        let Self { issued, receipt, body } = self;
        let actor = Actor::Work(issued.id);
        let is_usable = match &body {
            Body::Transfers(transfers, _doubt) => {
                transfers.iter().for_each(|transfer| transfer.record(recorder));
                true
            }
            Body::Kernel { kernel, ring, promise } => {
                let words = ring.take(receipt.ring_end());
                kernel.most_sent.fetch_max(words.len() as u64 + 1, Relaxed);
                let is_usable = record_kernel(issued, receipt.notices(), ring, &words, recorder);
                ring.promised.fetch_sub(*promise, Relaxed);
                is_usable
            }
        };
        recorder.finish(|mut footprints| {
            // All that is known of when the work began is that it was not before its issue.
            footprints.iter_mut().for_each(|footprint| footprint.first_touch = issued.stamp);
            if is_usable {
                crate::record::emit_stretch(actor, counters::tick(), footprints);
            }
        });
        issued.retire();
        receipt.recycle();
    }
}

pub(crate) fn complaint(notices: u32) -> Option<String> {
    let (name, size) = (arena::SIZE_VARIABLE, arena::size_kb().unwrap_or_default());
    let is_full = notices & (notice::ARENA_FULL | notice::RING_FULL) != 0;
    let full =
        is_full.then(|| format!("a kernel touched more than its stream's arena can record: set {name} above {size}"));
    full.or((notices & notice::UNSUPPORTED != 0)
        .then(|| "what a function that could not be inlined in a kernel touches".into()))
}

/// Returns whether the footprints can be checked.
fn record_kernel(issued: Issued, notices: u32, ring: &Ring, words: &[u64], recorder: &mut Recorder) -> bool {
    // After lost writes, every later read might seem unmatched, so the run ends here.
    if let Some(why) = complaint(notices & !notice::UNSUPPORTED) {
        process::give_up(issued.position, &why);
    }
    let touched = ring
        .sites
        .parse(words)
        .unwrap_or_else(|| process::give_up(issued.position, "a kernel wrote over its own trace"));
    touched.record(recorder);
    if notices & notice::UNSUPPORTED != 0 {
        issued.position.report_unchecked(
            "the memory that an unsupported intrinsic or assembly in this kernel touches".into(),
            true,
        );
    }
    let hands_off = notices & notice::HANDED_OFF != 0 && touched.has_system_atomics();
    if hands_off {
        let what = "a kernel that releases or acquires at system scope, which only the CPU device can follow";
        issued.position.report_unchecked(what.into(), true);
    }
    !hands_off
}
