//! The `scabbard` command.
#![forbid(unsafe_code)]

mod arguments;
mod cache;
mod commands;
mod compile;
mod doctor;
mod home;
mod install;
mod metadata;
mod program;
mod report;
mod verify;
mod wrap;

use std::process::ExitCode;

const CLEAN: u8 = 0;
const FINDINGS: u8 = 1;
const COULD_NOT_CHECK: u8 = 2;

pub fn main() -> ExitCode {
    ExitCode::from(wrap::step_aside().and_then(|()| commands::execute(arguments::parse())).unwrap_or_else(|error| {
        eprintln!("scabbard: error: {error:#}");
        COULD_NOT_CHECK
    }))
}

/// A user's file as text, whatever its encoding's faults.
fn read_text(path: &std::path::Path) -> std::io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&std::fs::read(path)?).0.into_owned())
}
