//! Opens a trace file, and checks it.

use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;
use scabbard_trace::{Event, ReadError, Reader};

use crate::advice::Adviser;
use crate::{Options, Report, labels, verify};

/// More could not keep one replay any busier.
const MOST_INFLATERS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error(transparent)]
    Format(#[from] ReadError),
}

pub struct MappedTrace(Mmap);

impl MappedTrace {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        if !path.metadata()?.is_file() {
            return Err(OpenError::NotAFile);
        }
        // SAFETY: traces only grow, but for the end that a failed `exec` takes back at once. A new
        // run unlinks an old one.
        Ok(Self(unsafe { Mmap::map(&File::open(path)?) }?))
    }

    /// `progress` is told of the file's bytes as they are read.
    pub fn events(
        &self,
        progress: &dyn Fn(u64),
    ) -> Result<impl Iterator<Item = Result<Event, ReadError>>, ReadError> {
        Ok(with_progress(Reader::new(&self.0)?, progress))
    }
}

fn with_progress(
    mut reader: Reader,
    progress: &dyn Fn(u64),
) -> impl Iterator<Item = Result<Event, ReadError>> {
    let mut told = 0;
    std::iter::from_fn(move || {
        if reader.offset() > told {
            progress((reader.offset() - told) as u64);
            told = reader.offset();
        }
        reader.next()
    })
}

/// Damage after the header is no error: the report holds what came before it, and is incomplete.
/// It is the same for any number of `cores`.
pub fn verify_file(
    path: &Path,
    options: Options,
    cores: usize,
    progress: &dyn Fn(u64),
) -> Result<Report, OpenError> {
    let file = MappedTrace::open(path)?;
    let mut reader = Reader::new(&file.0)?;
    let mut has_labels = false;
    let mut adviser = options.gives_advice.then(Adviser::default);
    // Decoding stays on this thread. Handing events to another costs more than decoding them does.
    let mut report = std::thread::scope(|scope| {
        reader.start_helpers(scope, cores.saturating_sub(1).min(MOST_INFLATERS));
        let events = with_progress(reader, progress).inspect(|event| {
            has_labels |= matches!(event, Ok(Event::Label(_)));
            if let (Some(adviser), Ok(event)) = (&mut adviser, event) {
                adviser.see(event);
            }
        });
        verify(events, options)
    });
    if has_labels && !report.findings.is_empty() {
        let readable = file.events(&|_| {})?.map_while(Result::ok);
        labels::add_notes(&mut report.findings, readable);
    }
    for finding in &mut report.findings {
        finding.trace = Some(path.into());
    }
    if let Some(adviser) = adviser {
        report.advice_of_processes.push(adviser.finish(path));
    }
    report.traces.push(path.into());
    Ok(report)
}
