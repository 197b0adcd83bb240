use std::fs::File;
use std::io;
use std::path::Path;

use memmap2::Mmap;
use scabbard_trace::{ReadError, Reader};

use crate::{Options, Report, verify};

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error(transparent)]
    Format(#[from] ReadError),
}

/// Damage after the header is no error: the report holds what came before it, and is incomplete.
pub fn verify_file(path: &Path, options: Options) -> Result<Report, OpenError> {
    if !path.metadata()?.is_file() {
        return Err(OpenError::NotAFile);
    }
    // SAFETY: traces are only appended to, and a new run unlinks an old one rather than truncating it.
    let bytes = unsafe { Mmap::map(&File::open(path)?) }?;
    Ok(verify(Reader::new(&bytes)?, options))
}
