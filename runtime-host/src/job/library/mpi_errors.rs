//! MPI's error handlers, and its errors.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use super::mpi::{Mpi, value_of};
use super::{ask, call, call_on_handle, room};

/// More than any MPI's `MPI_MAX_ERROR_STRING`.
const TEXT_BYTES: usize = 1024;

/// It takes the address of the object's handle, and of the error's code.
type Handler = extern "C" fn(*mut c_void, &c_int);

/// The handle of something that has an error handler.
#[derive(Clone, Copy)]
pub(in crate::job) enum Guarded {
    Communicator(u64),
    Window(u64),
}

impl Guarded {
    /// MPI's handle for `handler`, which must always be the same function.
    fn handle_of(self, handler: Handler) -> Option<u64> {
        static MADE: [OnceLock<Option<[u64; 1]>>; 2] = [const { OnceLock::new() }; 2];
        let (made, function) = match self {
            Self::Communicator(_) => (&MADE[0], "PMPI_Comm_create_errhandler"),
            Self::Window(_) => (&MADE[1], "PMPI_Win_create_errhandler"),
        };
        let [handle] = (*made.get_or_init(|| ask(function, &[handler as usize as u64])))?;
        Some(handle)
    }

    fn swap_handler(self, old: u64, new: u64) {
        let (object, get, set) = match self {
            Self::Communicator(it) => (it, "PMPI_Comm_get_errhandler", "PMPI_Comm_set_errhandler"),
            Self::Window(it) => (it, "PMPI_Win_get_errhandler", "PMPI_Win_set_errhandler"),
        };
        let Some([current]) = ask(get, &[object]) else {
            return;
        };
        if current == old {
            call(set, &[object, new]);
        }
        call_on_handle("PMPI_Errhandler_free", current);
    }
}

impl Mpi {
    pub(in crate::job) fn replace_fatal_handler(&self, object: Guarded, handler: Handler) {
        if let Some(own) = object.handle_of(handler) {
            object.swap_handler(value_of(self.abi.fatal_errors()), own);
        }
    }

    pub(in crate::job) fn restore_fatal_handler(&self, object: Guarded, handler: Handler) {
        if let Some(own) = object.handle_of(handler) {
            object.swap_handler(own, value_of(self.abi.fatal_errors()));
        }
    }

    pub(in crate::job) fn error_text(&self, code: c_int) -> String {
        let mut text = [0u8; TEXT_BYTES];
        ask::<1>("PMPI_Error_string", &[code as u64, room(&mut text)]);
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
        text.to_string_lossy().into_owned()
    }

    /// A message was too long, or one of several requests has failed, which as a rule is the same.
    pub(in crate::job) fn is_an_error_of_receipt(&self, code: c_int) -> bool {
        let class = ask("PMPI_Error_class", &[code as u64]);
        class.is_some_and(|[class]| self.abi.errors_of_receipt().contains(&(class as i64)))
    }

    pub(in crate::job) fn abort(&self, code: c_int) {
        let [class] = ask("PMPI_Error_class", &[code as u64]).unwrap_or([1]);
        call("PMPI_Abort", &[self.world, class]);
    }
}
