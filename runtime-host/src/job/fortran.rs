//! What only a Fortran binding's own arguments tell.
//!
//! The binding goes on to make the C call, which is followed as any other. But Open MPI gives that
//! call a temporary in the place of each request, and requests that share a handle are told apart
//! by where the program keeps them. So that address is noted here.

use std::cell::Cell;

use scabbard_api::Arg;
use scabbard_api::spmd::{Role, SpmdCall, fortran};

use crate::call::{AfterCall, CallOrigin, ProgramCall};

/// Every handle is a default `integer`, or a type that holds just one.
const HANDLE_BYTES: u64 = 4;

thread_local! {
    /// The first request of the binding that is running, if it has any.
    static REQUESTS: Cell<Option<u64>> = const { Cell::new(None) };
    static HAS_CALLED_C: Cell<bool> = const { Cell::new(false) };
    static IS_IN_THE_PROGRAMS_CALL: Cell<bool> = const { Cell::new(false) };
}

/// A call from instrumented code may come here twice, from its site and then from our definition of
/// its name.
pub(crate) fn before_binding(call: ProgramCall, description: SpmdCall) -> AfterCall {
    let position = description.position(Role::Request);
    let outer = REQUESTS.replace(position.map(|position| call.arguments.get(Arg(position))));
    HAS_CALLED_C.set(false);
    let was_in_the_programs_call = is_in_the_programs_call();
    if call.origin == CallOrigin::Instrumented {
        IS_IN_THE_PROGRAMS_CALL.set(true);
    }
    Box::new(move |_| {
        IS_IN_THE_PROGRAMS_CALL.set(was_in_the_programs_call);
        REQUESTS.set(outer);
        if fortran::always_calls_c(description) && !HAS_CALLED_C.get() {
            let what = "this MPI's Fortran bindings, whose calls of its C functions cannot be seen";
            call.position.make_incomplete(what);
        }
    })
}

/// Whether a binding is running that instrumented code has called.
pub(super) fn is_in_the_programs_call() -> bool {
    IS_IN_THE_PROGRAMS_CALL.get()
}

pub(super) fn note_a_call_of_c() {
    HAS_CALLED_C.set(true);
}

/// Where the program keeps the running call's request at `index`, if it has come from Fortran.
pub(super) fn request_address(index: u64) -> Option<u64> {
    Some(REQUESTS.get()? + index * HANDLE_BYTES)
}
