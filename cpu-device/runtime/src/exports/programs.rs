//! NVRTC and hipRTC.

use std::ffi::{CStr, OsString, c_char, c_int};

use scabbard_abi::rtc::{NamedText, Request};
use scabbard_api::Vendor;

use super::Out;
use super::texts::{Text, TextList};
use crate::rtc::programs::{self, Product, RtcError, RtcResult};

/// NVRTC's numbers for the architectures whose code the CPU device runs.
const ARCHITECTURES: [c_int; 5] = [75, 80, 86, 89, 90];

macro_rules! rtc_calls {
    ($($vendors:ident $name:ident $parameters:tt |$caller:pat_param| $body:expr;)*) => {
        $(rtc_calls!(@one $vendors $name |$caller| $parameters -> c_int { status(|| $body) });)*
    };
    (@one cuda $name:ident $($rest:tt)*) => { symbol!(concat!("nvrtc", stringify!($name)), Cuda, false, $($rest)*); };
    (@one hip $name:ident $($rest:tt)*) => { symbol!(concat!("hiprtc", stringify!($name)), Hip, false, $($rest)*); };
    (@one both $name:ident $($rest:tt)*) => { rtc_calls!(@one cuda $name $($rest)*); rtc_calls!(@one hip $name $($rest)*); };
}

rtc_calls! {
    both CreateProgram(out: Out<u64>, source: Text, name: Text, count: c_int, headers: TextList, names: TextList) |caller| {
        let out = out.ok_or(RtcError::InvalidProgram)?;
        let source = NamedText {
            name: name.to_os_string().unwrap_or("default_program".into()),
            text: given(source.to_os_string())?,
        };
        let headers = named_texts(given(names.read(count))?, given(headers.read(count))?);
        let is_hip = caller.vendor == Vendor::Hip;
        *out = programs::create(Request { is_hip, source, headers, ..Request::default() });
        Ok(())
    };
    both DestroyProgram(program: Out<u64>) |_| {
        let program = program.ok_or(RtcError::InvalidProgram)?;
        programs::destroy(std::mem::take(program))
    };
    both AddNameExpression(program: u64, expression: Text) |_|
        programs::add_name_expression(program, given(expression.to_os_string())?);
    both CompileProgram(program: u64, count: c_int, options: TextList) |_|
        programs::compile(program, given(options.read(count))?);
    both GetLoweredName(program: u64, expression: Text, out: Out<*const c_char>) |_|
        put(out, programs::lowered_name(program, &given(expression.to_os_string())?)?);

    both GetProgramLogSize(program: u64, out: Out<usize>) |_| put_size(program, Product::Log, out);
    both GetProgramLog(program: u64, out: Buffer) |_| out.fill(program, Product::Log);
    cuda GetPTXSize(program: u64, out: Out<usize>) |_| put_size(program, Product::Code, out);
    cuda GetPTX(program: u64, out: Buffer) |_| out.fill(program, Product::Code);
    cuda GetCUBINSize(program: u64, out: Out<usize>) |_| put_size(program, Product::MachineCode, out);
    cuda GetCUBIN(program: u64, out: Buffer) |_| out.fill(program, Product::MachineCode);
    hip GetCodeSize(program: u64, out: Out<usize>) |_| put_size(program, Product::Code, out);
    hip GetCode(program: u64, out: Buffer) |_| out.fill(program, Product::Code);

    cuda GetNumSupportedArchs(out: Out<c_int>) |_| put(out, ARCHITECTURES.len() as c_int);
    cuda GetSupportedArchs(out: Out<[c_int; ARCHITECTURES.len()]>) |_| put(out, ARCHITECTURES);
}

macro_rules! error_names {
    ($prefix:literal) => {
        error_names!($prefix: "SUCCESS" "ERROR_OUT_OF_MEMORY" "ERROR_PROGRAM_CREATION_FAILURE"
            "ERROR_INVALID_INPUT" "ERROR_INVALID_PROGRAM" "ERROR_INVALID_OPTION" "ERROR_COMPILATION"
            "ERROR_BUILTIN_OPERATION_FAILURE" "ERROR_NO_NAME_EXPRESSIONS_AFTER_COMPILATION"
            "ERROR_NO_LOWERED_NAMES_BEFORE_COMPILATION" "ERROR_NAME_EXPRESSION_NOT_VALID"
            "ERROR_INTERNAL_ERROR")
    };
    ($prefix:literal: $($name:literal)*) => { [$(concat!($prefix, $name, "\0")),*] };
}

rtc_calls!(@one both GetErrorString |caller| (code: u32) -> *const c_char {
    let names = match caller.vendor {
        Vendor::Cuda => error_names!("NVRTC_"),
        Vendor::Hip => error_names!("HIPRTC_"),
    };
    let name = names.get(code as usize);
    let name = name.and_then(|name| CStr::from_bytes_with_nul(name.as_bytes()).ok());
    name.unwrap_or(c"unknown error").as_ptr()
});

fn status(call: impl FnOnce() -> RtcResult) -> c_int {
    match call() {
        Ok(()) => 0,
        Err(error) => error as c_int,
    }
}

fn given<Value>(value: Option<Value>) -> RtcResult<Value> {
    value.ok_or(RtcError::InvalidInput)
}

fn put<Value>(out: Out<Value>, value: Value) -> RtcResult {
    *given(out)? = value;
    Ok(())
}

fn put_size(program: u64, product: Product, out: Out<usize>) -> RtcResult {
    put(out, programs::bytes_of(program, product)?.len())
}

fn named_texts(names: Vec<OsString>, texts: Vec<OsString>) -> Vec<NamedText> {
    let pairs = names.into_iter().zip(texts);
    pairs.map(|(name, text)| NamedText { name, text }).collect()
}

/// The program's, and as large as it has been told.
#[repr(transparent)]
struct Buffer(*mut u8);

impl Buffer {
    fn fill(self, program: u64, product: Product) -> RtcResult {
        let bytes = programs::bytes_of(program, product)?;
        if self.0.is_null() {
            return Err(RtcError::InvalidInput);
        }
        // SAFETY: the program's promise to the API.
        unsafe { self.0.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}
