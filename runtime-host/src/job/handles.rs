//! The handles that the program has made and not freed, which are notes at the end.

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
type Makers = FxHashMap<(HandleKind, u64), Vec<(&'static str, Position)>>;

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
        let mut makers = lock(&MAKERS);
        makers
            .entry((kind, handle))
            .or_default()
            .push((call.name(), call.position()));
    }
}

/// The line that made it, if that was seen.
pub(super) fn maker_of(kind: HandleKind, handle: u64) -> Option<Position> {
    let (_, position) = *lock(&MAKERS).get(&(kind, handle))?.last()?;
    Some(position)
}

pub(super) fn report_leaks() {
    let all = std::mem::take(&mut *lock(&MAKERS));
    for ((kind, _), makers) in all {
        for (name, position) in makers {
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
