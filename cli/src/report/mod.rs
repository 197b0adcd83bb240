//! Renders a report.

mod json;
mod text;
mod words;

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result};
use scabbard_verifier::Report;

use crate::arguments::{Format, ReportOptions};

/// Where a report goes if no file is named.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

pub(crate) fn write(report: &Report, options: &ReportOptions, stream: Stream) -> Result<()> {
    let render = |on_a_terminal: bool| match options.format {
        Format::Text => {
            text::render(report, on_a_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()))
        }
        Format::Json => json::render(report),
    };
    let print = |mut stream: Box<dyn Write>, on_a_terminal| match stream.write_all(render(on_a_terminal).as_bytes()) {
        // A reader that has seen enough must not change the exit status.
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot print the report"),
    };
    match (&options.output, stream) {
        (Some(path), _) => {
            std::fs::write(path, render(false)).with_context(|| format!("cannot write {}", path.display()))
        }
        (None, Stream::Stdout) => print(Box::new(std::io::stdout()), std::io::stdout().is_terminal()),
        (None, Stream::Stderr) => print(Box::new(std::io::stderr()), std::io::stderr().is_terminal()),
    }
}
