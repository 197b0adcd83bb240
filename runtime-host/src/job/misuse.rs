//! Reports a call that breaks MPI's rules.
//!
//! The library may well abort in that call, so the trace is flushed before the call is made.

use std::cell::Cell;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashSet;
use scabbard_recorder::{Position, faults, lock, log};
use scabbard_trace::{JobEvent, MemoryCheck, Misuse, MisuseKind, SiteLabel};

use super::call::JobCall;
use super::events::emit;

thread_local! {
    /// Of the call that this thread is making.
    static HAS_BEEN_BLAMED: Cell<bool> = const { Cell::new(false) };
    static IS_FORBIDDEN: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn begin_call() {
    HAS_BEEN_BLAMED.set(false);
    IS_FORBIDDEN.set(false);
}

/// Whether a finding already says why the library may refuse the call. A buffer that is too short
/// does not, since the library cannot know of that.
pub(super) fn explains_a_failure() -> bool {
    IS_FORBIDDEN.get()
}

pub(super) fn has_been_blamed() -> bool {
    HAS_BEEN_BLAMED.get()
}

pub(super) struct Complaint {
    pub(super) kind: MisuseKind,
    pub(super) is_harmless: bool,
    /// It follows the call's name.
    pub(super) what: String,
    pub(super) fix: String,
    /// Another line that has a part in it.
    pub(super) related: Option<(Position, &'static str)>,
}

impl Complaint {
    pub(super) fn new(what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            kind: MisuseKind::Forbidden,
            is_harmless: false,
            what: what.into(),
            fix: fix.into(),
            related: None,
        }
    }

    pub(super) fn report(self, call: JobCall) {
        self.report_at(call.name(), call.position());
    }

    /// Each kind is reported once for each line.
    pub(super) fn report_at(self, name: &str, position: Position) {
        type Said = FxHashSet<(MisuseKind, bool, Position)>;
        static SAID: LazyLock<Mutex<Said>> = LazyLock::new(Mutex::default);
        // A call whose types do not match still has arguments that can be followed.
        if !self.is_harmless && self.kind != MisuseKind::Mismatch {
            HAS_BEEN_BLAMED.set(true);
            if self.kind != MisuseKind::OutOfBounds {
                IS_FORBIDDEN.set(true);
            }
        }
        let is_on = match self.kind {
            MisuseKind::Forbidden => faults::is_on(MemoryCheck::ApiError),
            MisuseKind::OutOfBounds => faults::is_on(MemoryCheck::OutOfBounds),
            MisuseKind::Leak => faults::is_on(MemoryCheck::Leak),
            MisuseKind::Mismatch | MisuseKind::Threads => true,
        };
        if !is_on || !lock(&SAID).insert((self.kind, self.is_harmless, position)) {
            return;
        }
        let mut labels = vec![SiteLabel {
            site: position.site(),
            text: "called here".into(),
        }];
        if let Some((other, text)) = self.related {
            labels.push(SiteLabel {
                site: other.site(),
                text: text.into(),
            });
        }
        emit(JobEvent::Misuse(Box::new(Misuse {
            kind: self.kind,
            is_harmless: self.is_harmless,
            title: format!("`{name}` {}", self.what),
            labels,
            fix: self.fix,
        })));
        log::flush();
    }
}
