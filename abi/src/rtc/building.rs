//! Has the `scabbard` command build a module's library, and opens that.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::Request;
use crate::COMMAND_VARIABLE;

impl Request {
    /// Runs one of the hidden subcommands. It is an error only if that cannot be started.
    pub fn give_to(&self, subcommand: &str) -> Result<Output, String> {
        let program = std::env::var_os(COMMAND_VARIABLE).unwrap_or("scabbard".into());
        let mut command = Command::new(&program);
        // The compilers are no part of the program, and must not be traced.
        command.arg(subcommand).env_remove("LD_PRELOAD");
        let output = run_with_input(&mut command, &self.to_text());
        output.map_err(|error| format!("{}: {error}", program.display()))
    }
}

fn run_with_input(command: &mut Command, text: &str) -> std::io::Result<Output> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    // It reads all of the request before it writes anything.
    if let Some(mut input) = child.stdin.take() {
        input.write_all(text.as_bytes())?;
    }
    child.wait_with_output()
}

/// Each load of a module has variables of its own, but the loader opens a file only once. So later
/// loads open a copy.
pub fn open_afresh<Table>(
    path: &Path,
    open: fn(&CStr) -> Result<Table, String>,
) -> Result<Table, String> {
    static OPENED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    static COPIES: AtomicU32 = AtomicU32::new(0);
    let is_the_first = OPENED
        .lock()
        .expect("inserting does not panic")
        .insert(path.to_owned());
    if is_the_first {
        return open(&terminated(path)?);
    }
    let number = COPIES.fetch_add(1, Relaxed);
    let copy = path.with_extension(format!("{}.{number}.so", std::process::id()));
    std::fs::copy(path, &copy).map_err(|error| error.to_string())?;
    let table = open(&terminated(&copy)?);
    std::fs::remove_file(&copy).map_err(|error| error.to_string())?;
    table
}

fn terminated(path: &Path) -> Result<CString, String> {
    CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())
}
