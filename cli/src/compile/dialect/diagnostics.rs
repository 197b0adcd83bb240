//! Reads clang's errors from its messages.

use std::path::PathBuf;

pub(super) struct Place {
    pub(super) file: PathBuf,
    pub(super) line: usize,
    /// In bytes, from 1.
    pub(super) column: usize,
}

pub(super) struct Remark<'a> {
    pub(super) place: Place,
    pub(super) text: &'a str,
}

pub(super) struct CompileError<'a> {
    pub(super) remark: Remark<'a>,
    pub(super) notes: Vec<Remark<'a>>,
}

impl CompileError<'_> {
    /// Where its text may be written: at its own place, or in a macro that is used there.
    pub(super) fn places(&self) -> Vec<&Place> {
        let mut places = vec![&self.remark.place];
        for note in &self.notes {
            if !note.text.starts_with("expanded from") {
                break;
            }
            places.push(&note.place);
        }
        places
    }

    pub(super) fn places_of_notes(&self, words: &str) -> Vec<&Place> {
        let notes = self.notes.iter().filter(|note| note.text.contains(words));
        notes.map(|note| &note.place).collect()
    }
}

pub(super) fn errors_in(messages: &str) -> Vec<CompileError<'_>> {
    let mut errors: Vec<CompileError> = Vec::new();
    let mut is_in_an_error = false;
    for line in messages.lines() {
        if let Some(remark) = remark_in(line, ": error: ") {
            errors.push(CompileError {
                remark,
                notes: Vec::new(),
            });
            is_in_an_error = true;
        } else if remark_in(line, ": warning: ").is_some() {
            is_in_an_error = false;
        } else if let Some(note) = remark_in(line, ": note: ")
            && let Some(error) = errors.last_mut()
            && is_in_an_error
        {
            error.notes.push(note);
        }
    }
    errors
}

/// The line is as `FILE:LINE:COLUMN: LEVEL: TEXT`.
fn remark_in<'a>(line: &'a str, level: &str) -> Option<Remark<'a>> {
    let (place, text) = line.split_once(level)?;
    let mut parts = place.rsplitn(3, ':');
    let column = parts.next()?.parse().ok()?;
    let line = parts.next()?.parse().ok()?;
    let file = parts.next()?.into();
    Some(Remark {
        place: Place { file, line, column },
        text,
    })
}
