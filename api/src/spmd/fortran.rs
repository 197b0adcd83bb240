//! The names of MPI's Fortran bindings: `mpif.h`, `use mpi` and `use mpi_f08`.
//!
//! They need no rows of their own. A binding converts its handles, statuses and array sections, and
//! then calls the C function, which is where the runtime follows it.

use super::{Kind, Role, SpmdCall, mpi};

/// What follows a call's name. `ts` marks one that takes array descriptors, and `large` one whose
/// counts have 64 bits. Each comes before any that it ends with.
const SUFFIXES: [&str; 5] = ["_f08ts_large_", "_f08_large_", "_f08ts_", "_f08_", "_"];
const INTERPOSED_SUFFIXES: [&str; 3] = ["_f08ts_", "_f08_", "_"];

/// The C call behind a binding, whose arguments are in the same order, but passed by address.
pub fn describe(name: &str) -> Option<SpmdCall> {
    let name = name.strip_prefix('p').unwrap_or(name);
    let name = name.strip_prefix("mpi_")?;
    let stem = SUFFIXES.iter().find_map(|end| name.strip_suffix(end))?;
    mpi::describe(&format!("MPI_{stem}"))
}

/// Whether a binding that has not called the C function must have hidden something.
pub fn always_calls_c(call: SpmdCall) -> bool {
    matches!(
        call.kind,
        Kind::Message | Kind::Collective(_) | Kind::Remote { .. }
    )
}

/// Those that must be noticed even where the caller was not instrumented. The rest keep a program
/// linked with its bindings.
pub(crate) fn interposed() -> Vec<String> {
    let mut names = Vec::new();
    for in_c in mpi::interposed() {
        let is_wanted = mpi::describe(&in_c).is_some_and(|call| {
            let makes_a_handle =
                matches!(call.kind, Kind::NewCommunicator { .. } | Kind::NewWindow);
            always_calls_c(call) || call.has(Role::Request) || makes_a_handle
        });
        if is_wanted {
            let stem = in_c.to_lowercase();
            names.extend(INTERPOSED_SUFFIXES.map(|suffix| format!("{stem}{suffix}")));
        }
    }
    names
}

/// Whether a binding's import is a C function of MPI's that returns a status. The others return a
/// time, an address or a converted handle, and do nothing that matters to a check.
pub fn returns_a_status(name: &str) -> bool {
    let Some(stem) = name.strip_prefix("MPI_") else {
        return false;
    };
    // Constants, such as `MPI_F_STATUS_IGNORE`, are all in capitals.
    let is_a_function = stem.chars().nth(1).is_some_and(char::is_lowercase);
    let gives_a_value = ["Wti", "Aint_"].iter().any(|start| stem.starts_with(start))
        || ["2c", "2f", "2f08"].iter().any(|end| stem.ends_with(end));
    is_a_function && !gives_a_value
}
