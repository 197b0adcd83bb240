//! What the program has given to NVRTC or hipRTC, and which code came of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Mutex;

use scabbard_abi::rtc::{NamedText, Request};
use scabbard_api::rtc::CodeKind;
use scabbard_api::{Arg, Vendor};
use scabbard_recorder::lock;

use crate::ffi::{CallArguments, read_bytes, read_os_text, read_word};

#[derive(Default)]
struct Program {
    request: Request,
    sizes: BTreeMap<CodeKind, u64>,
}

/// By handle. A new program replaces a destroyed one that had the same.
static PROGRAMS: Mutex<BTreeMap<u64, Program>> = Mutex::new(BTreeMap::new());
/// All the code that the program has copied out, oldest first. It may be loaded at any later time.
static COMPILED: Mutex<Vec<(Vec<u8>, Request)>> = Mutex::new(Vec::new());

pub(super) fn any_was_made() -> bool {
    !lock(&PROGRAMS).is_empty()
}

fn read_texts(count: i32, list: u64) -> Vec<OsString> {
    let text = |index: i32| read_os_text(read_word(list + 8 * index as u64, 8));
    (0..count).map(text).collect()
}

pub(super) fn create(vendor: Vendor, arguments: CallArguments) {
    let [out, text, name, count, texts, names] =
        [0, 1, 2, 3, 4, 5].map(|place| arguments.get(Arg(place)));
    let mut program = Program::default();
    program.request.is_hip = vendor == Vendor::Hip;
    program.request.source = NamedText {
        name: read_os_text(name),
        text: read_os_text(text),
    };
    let names = read_texts(count as i32, names);
    for (name, text) in names.into_iter().zip(read_texts(count as i32, texts)) {
        program.request.headers.push(NamedText { name, text });
    }
    lock(&PROGRAMS).insert(read_word(out, 8), program);
}

pub(super) fn add_name_expression(handle: u64, expression: u64) {
    if let Some(Program { request, .. }) = lock(&PROGRAMS).get_mut(&handle) {
        request.name_expressions.push(read_os_text(expression));
    }
}

pub(super) fn set_options(handle: u64, count: i32, options: u64) {
    if let Some(Program { request, sizes }) = lock(&PROGRAMS).get_mut(&handle) {
        request.options = read_texts(count, options);
        request.folder = std::env::current_dir().unwrap_or_default().into();
        sizes.clear();
    }
}

pub(super) fn note_size(handle: u64, kind: CodeKind, size: u64) {
    if let Some(program) = lock(&PROGRAMS).get_mut(&handle) {
        program.sizes.insert(kind, size);
    }
}

pub(super) fn note_code(handle: u64, kind: CodeKind, buffer: u64) {
    if let Some(program) = lock(&PROGRAMS).get(&handle)
        && let Some(&size @ 1..) = program.sizes.get(&kind)
    {
        let mut code = vec![0; size as usize];
        read_bytes(buffer, &mut code);
        lock(&COMPILED).push((code, program.request.clone()));
    }
}

/// What a module is loaded from.
pub(super) enum Code {
    /// The program's memory, of no given size.
    At(u64),
    Read(Vec<u8>),
}

impl Code {
    fn equals(&self, compiled: &[u8]) -> bool {
        match self {
            // PTX ends in a terminator and machine code begins with its size, so other code differs
            // before it ends. Nothing after the first difference is read.
            Self::At(start) => (*start..).zip(compiled).all(|(address, wanted)| {
                let mut byte = [0];
                read_bytes(address, &mut byte);
                byte[0] == *wanted
            }),
            // A file of PTX need not have the terminator.
            Self::Read(bytes) => bytes == compiled || compiled.strip_suffix(b"\0") == Some(bytes),
        }
    }
}

/// Of sources that gave the same code, it is the latest.
pub(super) fn source_of(code: &Code) -> Option<Request> {
    let compiled = lock(&COMPILED);
    let (_, request) = compiled.iter().rfind(|(bytes, _)| code.equals(bytes))?;
    Some(request.clone())
}
