//! Response files: `@FILE` stands for the words in it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MAX_RESPONSE_DEPTH: usize = 16;

pub(super) fn expand_response_files(words: Vec<OsString>, depth: usize) -> Result<Vec<OsString>> {
    let mut expanded = Vec::new();
    for word in words {
        let Some(path) = word.as_bytes().strip_prefix(b"@").map(|path| Path::new(OsStr::from_bytes(path))) else {
            expanded.push(word);
            continue;
        };
        let name = path.display();
        ensure!(depth < MAX_RESPONSE_DEPTH, "the response file {name} is nested more than {MAX_RESPONSE_DEPTH} deep");
        let text = crate::read_text(path).with_context(|| format!("cannot read the response file {name}"))?;
        let inner = shlex::split(&text.lines().collect::<Vec<_>>().join("\n"));
        let inner = inner.with_context(|| format!("the response file {name} has an unclosed quote"))?;
        expanded.extend(expand_response_files(inner.into_iter().map(OsString::from).collect(), depth + 1)?);
    }
    Ok(expanded)
}
