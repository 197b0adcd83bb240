//! The function that the program's stubs call.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use scabbard_abi::MAX_WRAPPED_ARGUMENTS;
use scabbard_api::gpu::libraries::{LibraryFunction, Role};
use scabbard_api::spmd::is_of_nccl;
use scabbard_routines::Call;

use crate::memory::Program;
use crate::{calls, device, lock, nccl};

/// Returns what the function does: a status, a number or a pointer.
///
/// # Safety
/// `name` must be a string constant. `words` must start with the function's integers and pointers,
/// which must be as good as its documentation demands. The two reals are its others, if it has any.
#[unsafe(no_mangle)]
unsafe extern "C" fn scabbard_cpu_library_call(
    name: *const c_char,
    words: &[u64; MAX_WRAPPED_ARGUMENTS],
    first_real: f64,
    second_real: f64,
) -> u64 {
    // SAFETY: the caller's promise. What has the stubs is never unloaded.
    let name: &'static CStr = unsafe { CStr::from_ptr(name) };
    let name = name.to_str().expect("it is a C function's");
    if is_of_nccl(name) {
        return nccl::call(name, words);
    }
    let function = function_named(name);
    let mut words = words[..function.roles.len()].to_vec();
    // These come last, so they move no other. A `float` is in the low half of its register.
    for (role, word) in function.roles.iter().zip(&mut words) {
        match role {
            Role::Mean => *word = first_real.to_bits(),
            Role::Deviation => *word = second_real.to_bits(),
            _ => {}
        }
    }
    let call = Call {
        function,
        words: &words,
        memory: &Program,
    };
    calls::carry_out(name, &call)
}

/// The tracer asks these of whichever NCCL is loaded, even if the program has no stub for them.
macro_rules! export_questions {
    ($($name:ident)*) => {$(
        /// # Safety
        /// `out` must have room for an `int`.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(communicator: u64, out: u64) -> u64 {
            nccl::call(stringify!($name), &[communicator, out])
        }
    )*};
}
export_questions!(ncclCommCount ncclCommUserRank ncclCommCuDevice);

fn function_named(name: &'static str) -> &'static LibraryFunction {
    static KNOWN: Mutex<BTreeMap<&str, &LibraryFunction>> = Mutex::new(BTreeMap::new());
    if let Some(known) = lock(&KNOWN).get(name) {
        return known;
    }
    let Some(function) = LibraryFunction::named(name) else {
        device::refuse(&format!("`{name}`"))
    };
    let function = Box::leak(Box::new(function));
    lock(&KNOWN).insert(name, function);
    function
}
