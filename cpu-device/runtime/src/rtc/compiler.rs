//! Runs the `scabbard` command on a program's source.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Mutex;

use scabbard_abi::rtc::{COMPILE_COMMAND, OPTION_REJECTED, Request, SOURCE_REJECTED};

use crate::{lock, observer};

pub(super) struct Compilation {
    pub(super) log: String,
    pub(super) outcome: Result<Compiled, Rejected>,
}

pub(super) struct Compiled {
    pub(super) library: PathBuf,
    /// One for each name expression.
    pub(super) lowered_names: Vec<CString>,
}

pub(super) enum Rejected {
    Source,
    Option,
}

/// What the latest compile of each request gave, so that loading its code needs no second one.
static LIBRARIES: Mutex<BTreeMap<Request, PathBuf>> = Mutex::new(BTreeMap::new());

/// A failure that is not the program's own ends the check.
pub(super) fn compile(request: &Request) -> Compilation {
    let output = match request.give_to(COMPILE_COMMAND) {
        Ok(output) => output,
        Err(why) => give_up(request, &why),
    };
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    let mut lines = output.stdout.split(|byte| *byte == b'\n');
    let outcome = match output.status.code().map(|code| code as u8) {
        Some(0) => {
            let library = PathBuf::from(OsStr::from_bytes(lines.next().unwrap_or_default()));
            lock(&LIBRARIES).insert(request.clone(), library.clone());
            Ok(Compiled {
                library,
                lowered_names: lines.filter_map(|name| CString::new(name).ok()).collect(),
            })
        }
        Some(SOURCE_REJECTED) => Err(Rejected::Source),
        Some(OPTION_REJECTED) => Err(Rejected::Option),
        _ => give_up(request, log.trim_start_matches("scabbard: error: ")),
    };
    Compilation { log, outcome }
}

/// For code that has been compiled before, though perhaps by another run.
pub(super) fn library_for(request: &Request) -> PathBuf {
    if let Some(library) = lock(&LIBRARIES).get(request) {
        return library.clone();
    }
    let Compilation { log, outcome } = compile(request);
    match outcome {
        Ok(compiled) => compiled.library,
        Err(_) => give_up(request, &log),
    }
}

fn give_up(request: &Request, why: &str) -> ! {
    let name = request.source.name.display();
    let why = why.trim_end();
    observer::abort(None, &format!("cannot compile `{name}` at run time: {why}"))
}
