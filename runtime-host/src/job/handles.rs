//! The handles that the program has made and not freed, which are notes at the end.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{HandleChange, HandleKind, Kind, MpiAbi, Role, Timing};
use scabbard_recorder::{Position, lock};
use scabbard_trace::MisuseKind;

use super::call::JobCall;
use super::library::Mpi;
use super::misuse::Complaint;
use crate::call::CallOrigin;

/// The calls that gave each handle. A library may give the same one several times.
type Makers = FxHashMap<(HandleKind, u64), Vec<Maker>>;

struct Maker {
    name: &'static str,
    position: Position,
    /// A library uses a handle's value again once it has been freed, but this is never repeated.
    serial: u64,
}

static MAKERS: LazyLock<Mutex<Makers>> = LazyLock::new(Mutex::default);

/// With the role of the argument that points to the handle.
fn change_by(call: JobCall) -> Option<(HandleChange, Role)> {
    let description = call.description;
    if description.kind == Kind::FreeRequest {
        Some((HandleChange::Frees(HandleKind::Request), Role::Request))
    } else if description.timing == Timing::Persistent || description.kind == Kind::Partitioned {
        Some((HandleChange::Makes(HandleKind::Request), Role::Request))
    } else {
        Some((description.handle_change?, Role::Out))
    }
}

pub(super) fn before(call: JobCall) {
    if let Some((HandleChange::Frees(kind), role)) = change_by(call)
        && let Some(handle) = call.handle_at(role, 0)
        && let Some(makers) = lock(&MAKERS).get_mut(&(kind, handle))
    {
        makers.pop();
    }
}

pub(super) fn after_success(call: JobCall) {
    // A prebuilt library's handles are not the user's to free.
    if call.program.origin == CallOrigin::Instrumented
        && let Some((HandleChange::Makes(kind), role)) = change_by(call)
        && let Some(handle) = call.handle_at(role, 0)
        && !Mpi::get().is_null(handle, kind)
        && !Mpi::get().is(handle, MpiAbi::empty_group)
    {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let maker = Maker {
            name: call.name(),
            position: call.position(),
            serial: MADE.fetch_add(1, Relaxed),
        };
        lock(&MAKERS).entry((kind, handle)).or_default().push(maker);
    }
}

/// The line that made it, if that was seen.
pub(super) fn maker_of(kind: HandleKind, handle: u64) -> Option<Position> {
    Some(lock(&MAKERS).get(&(kind, handle))?.last()?.position)
}

/// `None` if it is predefined, or if the program has been given it more than once.
pub(super) fn serial_of(kind: HandleKind, handle: u64) -> Option<u64> {
    match &lock(&MAKERS).get(&(kind, handle))?[..] {
        [maker] => Some(maker.serial),
        _ => None,
    }
}

pub(super) fn report_leaks() {
    let all = std::mem::take(&mut *lock(&MAKERS));
    for ((kind, _), makers) in all {
        for Maker { name, position, .. } in makers {
            let what = format!(
                "is called, and the {} that it makes is never freed",
                kind.noun()
            );
            let fix = format!("pass it to `{}` after its last use", kind.freeing_call());
            let complaint = Complaint {
                kind: MisuseKind::Leak,
                ..Complaint::new(what, fix)
            };
            complaint.report_at(name, position);
        }
    }
}
