//! Tells the trace what this rank begins and what it waits for, so that the verifier can find
//! deadlocks and pair messages.
//!
//! A wait is written when it returns. Until then it is kept here, where the writer thread finds it
//! if the rank hangs.

use std::cell::RefCell;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_recorder::{Position, lock, names};
use scabbard_trace::{Amount, CallSite, JobEvent, Operation, ProgressEvent, Signature, Wait};

use super::events::emit;

/// An operation's place among all that this rank has begun.
#[derive(Clone, Copy)]
pub(super) struct OperationId(u64);

struct OpenWait {
    call: CallSite,
    operations: Vec<OperationId>,
    needs_all: bool,
}

#[derive(Default)]
struct Ledger {
    begun: u64,
    /// It grows with each event, and with each wait that opens.
    changes: u64,
    /// By the kernel's id of the thread.
    waits: FxHashMap<i32, OpenWait>,
    signatures: u32,
}

/// It is held while an event is written, since events name operations by how many came after.
static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);

thread_local! {
    /// By the call that this thread is making.
    static BEGUN: RefCell<Vec<OperationId>> = const { RefCell::new(Vec::new()) };
    // SAFETY: it has no preconditions.
    static THREAD: i32 = unsafe { libc::gettid() };
}

impl Ledger {
    fn write(&mut self, event: ProgressEvent) {
        self.changes += 1;
        emit(JobEvent::Progress(event));
    }

    fn age_of(&self, id: OperationId) -> u64 {
        self.begun - 1 - id.0
    }

    fn describe(&self, call: CallSite, operations: &[OperationId], needs_all: bool) -> Wait {
        let ages = operations.iter().map(|id| self.age_of(*id)).collect();
        Wait {
            call,
            ages,
            needs_all,
        }
    }
}

pub(super) fn call_site(name: &'static str, position: Position) -> CallSite {
    CallSite {
        name: names::fixed(name),
        site: position.site(),
    }
}

/// For an event that names no operation.
pub(super) fn note(event: ProgressEvent) {
    lock(&LEDGER).write(event);
}

/// Returns its number.
pub(super) fn define(signature: Signature) -> u32 {
    let mut ledger = lock(&LEDGER);
    ledger.write(ProgressEvent::Signature(signature));
    ledger.signatures += 1;
    ledger.signatures - 1
}

/// A blocking call waits for all that it begins. Any other must [`take_begun`].
pub(super) fn begin(call: CallSite, operation: Operation) -> OperationId {
    let mut ledger = lock(&LEDGER);
    ledger.write(ProgressEvent::Begin { operation, call });
    let id = OperationId(ledger.begun);
    ledger.begun += 1;
    wait_also_for(&[id]);
    id
}

/// As if this call had begun them.
pub(super) fn wait_also_for(operations: &[OperationId]) {
    // A thread that is ending has lost its list, and its waits go unrecorded.
    _ = BEGUN.try_with(|begun| begun.borrow_mut().extend(operations));
}

pub(super) fn take_begun() -> Vec<OperationId> {
    BEGUN.try_with(RefCell::take).unwrap_or_default()
}

pub(super) fn note_match(id: OperationId, from: u32, tag: u64) {
    let mut ledger = lock(&LEDGER);
    let age = ledger.age_of(id);
    ledger.write(ProgressEvent::Matched { age, from, tag });
}

pub(super) fn cancel(operations: &[OperationId]) {
    let mut ledger = lock(&LEDGER);
    for id in operations {
        let age = ledger.age_of(*id);
        ledger.write(ProgressEvent::Cancel { age });
    }
}

pub(super) fn accept(id: OperationId, amount: Amount, call: CallSite) {
    let mut ledger = lock(&LEDGER);
    let age = ledger.age_of(id);
    ledger.write(ProgressEvent::Accept { age, amount, call });
}

/// The thread is about to block until all of `operations` are complete, or else any.
pub(super) fn open_wait(call: CallSite, operations: Vec<OperationId>, needs_all: bool) {
    let wait = OpenWait {
        call,
        operations,
        needs_all,
    };
    let mut ledger = lock(&LEDGER);
    ledger.changes += 1;
    ledger.waits.insert(THREAD.with(|id| *id), wait);
}

/// The call has returned, with `completed` complete. It need not have opened a wait.
pub(super) fn close_wait(call: CallSite, completed: &[OperationId], needed_all: bool) {
    let mut ledger = lock(&LEDGER);
    let was_open = ledger.waits.remove(&THREAD.with(|id| *id)).is_some();
    if was_open || !completed.is_empty() {
        let wait = ledger.describe(call, completed, needed_all);
        ledger.write(ProgressEvent::Waited(wait));
    }
}

/// The ledger at one moment.
#[derive(Clone, PartialEq)]
pub(super) struct Snapshot {
    changes: u64,
    /// The kernel's ids of the threads that are in a wait.
    pub(super) waiting: Vec<i32>,
}

pub(super) fn snapshot() -> Snapshot {
    let ledger = lock(&LEDGER);
    Snapshot {
        changes: ledger.changes,
        waiting: ledger.waits.keys().copied().collect(),
    }
}

/// Writes the open waits, unless something has happened since `snapshot`. Returns whether it did.
pub(super) fn write_stall(snapshot: &Snapshot) -> bool {
    let ledger = lock(&LEDGER);
    if ledger.changes != snapshot.changes {
        return false;
    }
    let waits = ledger
        .waits
        .values()
        .map(|wait| ledger.describe(wait.call, &wait.operations, wait.needs_all));
    emit(JobEvent::Progress(ProgressEvent::Stalled(waits.collect())));
    true
}
