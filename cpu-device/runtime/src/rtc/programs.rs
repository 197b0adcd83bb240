//! NVRTC's and hipRTC's programs: a source, and what its latest compile gave.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString, c_char};
use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_abi::rtc::Request;

use super::compiler::{self, Compilation, Rejected};
use crate::lock;

/// Both vendors number these alike.
#[derive(Clone, Copy)]
pub(crate) enum RtcError {
    InvalidInput = 3,
    InvalidProgram = 4,
    InvalidOption = 5,
    Compilation = 6,
    NoNameExpressionsAfterCompilation = 8,
    NoLoweredNamesBeforeCompilation = 9,
    NameExpressionNotValid = 10,
}

pub(crate) type RtcResult<Value = ()> = Result<Value, RtcError>;

/// What a program can copy out.
#[derive(Clone, Copy)]
pub(crate) enum Product {
    Log,
    Code,
    /// NVRTC has none unless an option names a real architecture.
    MachineCode,
}

struct Program {
    request: Request,
    latest: Option<Compilation>,
}

static PROGRAMS: Mutex<BTreeMap<u64, Program>> = Mutex::new(BTreeMap::new());
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1);

fn with_program<Value>(
    handle: u64,
    act: impl FnOnce(&mut Program) -> RtcResult<Value>,
) -> RtcResult<Value> {
    let mut programs = lock(&PROGRAMS);
    act(programs.get_mut(&handle).ok_or(RtcError::InvalidProgram)?)
}

/// The request has no options yet.
pub(crate) fn create(request: Request) -> u64 {
    let handle = NEXT_HANDLE.fetch_add(1, Relaxed);
    let program = Program {
        request,
        latest: None,
    };
    lock(&PROGRAMS).insert(handle, program);
    handle
}

pub(crate) fn destroy(handle: u64) -> RtcResult {
    let removed = lock(&PROGRAMS).remove(&handle);
    removed.map(drop).ok_or(RtcError::InvalidProgram)
}

pub(crate) fn add_name_expression(handle: u64, expression: OsString) -> RtcResult {
    with_program(handle, |program| {
        if program.latest.is_some() {
            return Err(RtcError::NoNameExpressionsAfterCompilation);
        }
        program.request.name_expressions.push(expression);
        Ok(())
    })
}

pub(crate) fn compile(handle: u64, options: Vec<OsString>) -> RtcResult {
    // The lock is not held meanwhile, since programs compile on many threads at once.
    let mut request = with_program(handle, |program| Ok(program.request.clone()))?;
    request.options = options;
    request.folder = std::env::current_dir().unwrap_or_default().into();
    let compilation = compiler::compile(&request);
    let status = match compilation.outcome {
        Ok(_) => Ok(()),
        Err(Rejected::Source) => Err(RtcError::Compilation),
        Err(Rejected::Option) => Err(RtcError::InvalidOption),
    };
    if status.is_err() {
        tell_of_a_rejection(&request, &compilation.log);
    }
    with_program(handle, |program| {
        program.request = request;
        program.latest = Some(compilation);
        status
    })
}

/// Clang may reject what the vendor's compiler takes, and a program that then does without the
/// kernel would look as if it had been checked.
fn tell_of_a_rejection(request: &Request, log: &str) {
    let first_error = log.lines().find(|line| line.contains("error"));
    let _ = writeln!(
        std::io::stderr(),
        "scabbard: `{}` did not compile at run time, so its kernels are not checked: {}",
        request.source.name.display(),
        first_error.unwrap_or_default()
    );
}

/// With a terminator, unless there is no such product.
pub(crate) fn bytes_of(handle: u64, product: Product) -> RtcResult<Vec<u8>> {
    with_program(handle, |Program { request, latest }| {
        let is_compiled = latest.as_ref().is_some_and(|it| it.outcome.is_ok());
        let names_a_real_architecture = request.options.iter().any(|option| {
            let option = option.to_string_lossy();
            option.starts_with("sm_") || (option.contains("arch") && option.contains("sm_"))
        });
        let text = match product {
            Product::Log => latest.as_ref().map_or("", |it| &it.log).to_owned(),
            Product::MachineCode if !is_compiled || !names_a_real_architecture => {
                return Ok(Vec::new());
            }
            Product::Code if !is_compiled => String::new(),
            Product::Code | Product::MachineCode => request.to_text(),
        };
        Ok([text.as_bytes(), b"\0"].concat())
    })
}

/// The text lives until the program is compiled again or destroyed.
pub(crate) fn lowered_name(handle: u64, expression: &OsStr) -> RtcResult<*const c_char> {
    with_program(handle, |Program { request, latest }| {
        let Some(Ok(compiled)) = latest.as_ref().map(|it| &it.outcome) else {
            return Err(RtcError::NoLoweredNamesBeforeCompilation);
        };
        let expressions = &request.name_expressions;
        let position = expressions.iter().position(|it| it == expression);
        let name = position.and_then(|index| compiled.lowered_names.get(index));
        name.map(CString::as_c_str)
            .map(CStr::as_ptr)
            .ok_or(RtcError::NameExpressionNotValid)
    })
}
