//! Lets clang take the CUDA that nvcc takes.
//!
//! nvcc's language is laxer than clang's in three ways, each with its own answer:
//!
//! - It declares more. [`HEADERS`] are included first, and add that.
//! - It only warns of some things that clang refuses by default. [`FLAGS`] turns those off.
//! - It has more grammar, as in `kernel<<<1, {4, 2}>>>()`. No flag helps there, so clang's errors
//!   are read, and `repairs` rewrites each such place in a copy of its file. Clang reads the copy
//!   under the original's name. No repair adds or removes a line, so findings keep their lines,
//!   though a column to the right of a repair moves.
//!
//! Code that clang takes is never rewritten. So where both compilers take something and read it
//! differently, as with two declarations that differ only in `__device__`, clang's reading holds.

mod diagnostics;
mod launches;
mod repairs;
mod shared;
mod text;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use self::text::{Edit, SourceText};
use crate::cache;

const HEADERS: [(&str, &[u8]); 2] = [
    ("nvcc.h", include_bytes!("../nvcc.h")),
    ("nvcc_intrinsics.h", include_bytes!("../nvcc_intrinsics.h")),
];

const FLAGS: [&str; 6] = [
    // Not every clang knows all the others.
    "-Wno-unknown-warning-option",
    "-Wno-register",
    "-Wno-c++11-narrowing",
    "-Wno-reserved-user-defined-literal",
    "-Wno-missing-template-arg-list-after-template-kw",
    // nvcc knows `typeof` whatever the standard, and NCCL's headers use it.
    "-fgnu-keywords",
];

pub(super) fn add_flags(command: &mut Command) -> Result<()> {
    command.args(FLAGS);
    for (name, text) in HEADERS {
        command
            .arg("-include")
            .arg(cache::lasting_file(name, text)?);
    }
    Ok(())
}

/// The rewritten copies of one compile's files.
#[derive(Clone, Default)]
pub(super) struct Copies {
    /// By their originals.
    files: BTreeMap<PathBuf, Copy>,
    shows_every_error: bool,
}

#[derive(Clone)]
struct Copy {
    /// As clang knows the original.
    name: PathBuf,
    path: PathBuf,
}

impl Copies {
    pub(super) fn flags(&self) -> Vec<OsString> {
        let mut flags: Vec<OsString> = Vec::new();
        if self.shows_every_error {
            flags.push("-ferror-limit=0".into());
        }
        for copy in self.files.values() {
            let mut pair = copy.name.clone().into_os_string();
            pair.push(";");
            pair.push(&copy.path);
            flags.extend([
                "-Xclang".into(),
                "-remap-file".into(),
                "-Xclang".into(),
                pair,
            ]);
        }
        flags
    }

    /// `messages` are clang's, about the copies so far. Returns whether another try may do better.
    pub(super) fn repair(&mut self, messages: &str) -> Result<bool> {
        let mut texts: BTreeMap<PathBuf, (PathBuf, SourceText)> = BTreeMap::new();
        let mut edits: BTreeMap<PathBuf, BTreeSet<Edit>> = BTreeMap::new();
        for error in diagnostics::errors_in(messages) {
            for (place, repair) in repairs::candidates_for(&error) {
                let Ok(original) = place.file.canonicalize() else {
                    continue;
                };
                if !texts.contains_key(&original) {
                    let latest = self
                        .files
                        .get(&original)
                        .map_or(&original, |copy| &copy.path);
                    let text = SourceText::new(std::fs::read(latest)?);
                    texts.insert(original.clone(), (place.file.clone(), text));
                }
                let (_, text) = &texts[&original];
                let offset = text.offset_of(place.line, place.column);
                if let Some(found) = offset.and_then(|offset| repair(text.code(), offset)) {
                    edits.entry(original).or_default().extend(found);
                    break;
                }
            }
        }
        if edits.is_empty() {
            return Ok(false);
        }
        // The variables of one declaration must be repaired together.
        if messages.contains("too many errors emitted") && !self.shows_every_error {
            self.shows_every_error = true;
            return Ok(true);
        }
        for (original, edits) in edits {
            let (name, text) = &texts[&original];
            let copy = Copy {
                name: name.clone(),
                path: cache::lasting_file("repaired.cu", &text.edited(&edits))?,
            };
            self.files.insert(original, copy);
        }
        Ok(true)
    }
}
