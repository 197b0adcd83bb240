//! Checks the kernels that a program compiles at run time, on a GPU.
//!
//! The vendor's compiler and loader do their work as always, and what they make is never looked
//! into. When the program loads code that it has compiled, the same source is built again with
//! clang and the plugin, as a *double*: a shared library like any other with kernels. The program
//! is then handed the double's kernels and variables in the place of the module's.
//!
//! A module with no double keeps its own kernels, and the report is incomplete. Only the calls of
//! instrumented code are seen, so a prebuilt library's own modules stay as they are. The CPU device
//! is its own compiler, and needs none of this.

mod doubles;
mod programs;

use std::collections::BTreeMap;
use std::ffi::{OsString, c_int};
use std::sync::{Arc, Mutex};

use scabbard_api::rtc::RtcCall;
use scabbard_api::{Arg, Vendor};
use scabbard_recorder::lock;

use self::doubles::Double;
use self::programs::Code;
use crate::call::{AfterCall, CallOrigin, ProgramCall};
use crate::devices::Cpu;
use crate::ffi::symbols::find_in_any_library;
use crate::ffi::{read_os_text, read_text, read_word, write_result};
use crate::process;
use crate::thread::with_state;

/// By handle, each module whose source is known: its double, or why it has none.
static MODULES: Mutex<BTreeMap<u64, Result<Arc<Double>, String>>> = Mutex::new(BTreeMap::new());

pub(crate) fn before(call: ProgramCall, vendor: Vendor, what: RtcCall) -> Option<AfterCall> {
    if Cpu::is_in_use() {
        return None;
    }
    if what == RtcCall::UnloadModule {
        // Another thread may be given the same handle as soon as the call returns.
        lock(&MODULES).remove(&call.arguments.get(Arg(0)));
        return None;
    }
    Some(Box::new(move |status| {
        if status == 0 {
            after_success(call, vendor, what);
        }
    }))
}

fn after_success(call: ProgramCall, vendor: Vendor, what: RtcCall) {
    let [first, second, third] = [0, 1, 2].map(|place| call.arguments.get(Arg(place)));
    match what {
        RtcCall::CreateProgram => programs::create(vendor, call.arguments),
        RtcCall::AddNameExpression => programs::add_name_expression(first, second),
        RtcCall::Compile => programs::set_options(first, second as i32, third),
        RtcCall::MeasureCode(kind) => programs::note_size(first, kind, read_word(second, 8)),
        RtcCall::CopyCode(kind) => programs::note_code(first, kind, second),
        RtcCall::LoadModule { from_a_file: false } => {
            load(read_word(first, 8), vendor, Code::At(second));
        }
        RtcCall::LoadModule { from_a_file: true } => {
            load(read_word(first, 8), vendor, in_a_file(read_os_text(second)));
        }
        RtcCall::FindModuleOfLibrary => {
            let mut modules = lock(&MODULES);
            match modules.get(&second).cloned() {
                Some(double) => modules.insert(read_word(first, 8), double),
                None => modules.remove(&read_word(first, 8)),
            };
        }
        RtcCall::FindKernel { is_for_any_context } => {
            let name = read_text(third);
            if let Some(double) = double_for(call, vendor, second, &format!("`{name}`")) {
                match double.kernel(&name, is_for_any_context) {
                    Ok(kernel) => write_result(first, kernel),
                    Err(why) => process::give_up(call.position, &why),
                };
            }
        }
        RtcCall::ListKernels => {
            if double_for(call, vendor, third, "a module's kernels").is_some() {
                let why = format!("on a GPU, `{}` cannot list checked kernels", call.name);
                process::give_up(call.position, &why);
            }
        }
        RtcCall::UnloadModule => unreachable!("it is followed before the call"),
    }
}

fn in_a_file(path: OsString) -> Code {
    Code::Read(std::fs::read(path).unwrap_or_default())
}

fn load(module: u64, vendor: Vendor, code: Code) {
    let Some(request) = programs::source_of(&code) else {
        lock(&MODULES).remove(&module);
        return;
    };
    let double = Double::build(&request, vendor).map(Arc::new);
    lock(&MODULES).insert(module, double);
}

/// Where there is none, the report is told that `kernels` are not checked.
fn double_for(
    call: ProgramCall,
    vendor: Vendor,
    module: u64,
    kernels: &str,
) -> Option<Arc<Double>> {
    let known = lock(&MODULES).get(&module).cloned();
    let why = match known {
        Some(Ok(double)) => return Some(double),
        Some(Err(why)) => why,
        None if has_a_compiler(vendor) => "its module is not what a compile in this run gave: it \
            may be linked, edited, or from the program's own cache"
            .to_owned(),
        // It is like a prebuilt library.
        None => return None,
    };
    let what = format!("the accesses of {kernels}, loaded at run time, since {why}");
    with_state(|_| call.position.make_incomplete(what));
    None
}

/// HIP's runtime library has hipRTC's functions too, so it says nothing that they are loaded.
fn has_a_compiler(vendor: Vendor) -> bool {
    programs::any_was_made()
        || (vendor == Vendor::Cuda && !find_in_any_library(c"nvrtcCompileProgram").is_null())
}

/// For a call such as `cuModuleGetGlobal`. A double's kernels use the double's variables.
pub(super) fn redirect_variable_lookup(call: ProgramCall) {
    let module = call.arguments.get(Arg(2));
    if call.origin == CallOrigin::Instrumented && matches!(lock(&MODULES).get(&module), Some(Ok(_)))
    {
        call.arguments.set_function(find_variable as *const ());
    }
}

extern "C" fn find_variable(out: u64, size_out: u64, module: u64, name: u64) -> c_int {
    /// Both vendors' number for it.
    const NOT_FOUND: c_int = 500;
    let Some(Ok(double)) = lock(&MODULES).get(&module).cloned() else {
        return NOT_FOUND;
    };
    let Some((address, size)) = double.variable(&read_text(name)) else {
        return NOT_FOUND;
    };
    write_result(out, address);
    write_result(size_out, size);
    0
}
