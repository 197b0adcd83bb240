//! A source file's text, and changes to it.

use std::collections::BTreeSet;
use std::ops::Range;

pub(super) struct SourceText {
    bytes: Vec<u8>,
    code: String,
}

/// It never adds or removes a line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Edit {
    start: usize,
    end: usize,
    text: String,
}

impl Edit {
    pub(super) fn insert(offset: usize, text: &str) -> Self {
        Self::replace(offset..offset, text)
    }

    pub(super) fn replace(range: Range<usize>, text: &str) -> Self {
        debug_assert!(!text.contains('\n'));
        Self {
            start: range.start,
            end: range.end,
            text: text.to_owned(),
        }
    }
}

impl SourceText {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        let code = without_comments(&bytes);
        debug_assert_eq!(code.len(), bytes.len());
        Self { bytes, code }
    }

    /// It has the file's offsets and is all ASCII. Comments are spaces.
    pub(super) fn code(&self) -> &str {
        &self.code
    }

    pub(super) fn offset_of(&self, line: usize, column: usize) -> Option<usize> {
        let lines_before = self.code.split_inclusive('\n').take(line.checked_sub(1)?);
        let offset = lines_before.map(str::len).sum::<usize>() + column.checked_sub(1)?;
        (offset < self.code.len()).then_some(offset)
    }

    /// An edit that overlaps an earlier one is left for the next round.
    pub(super) fn edited(&self, edits: &BTreeSet<Edit>) -> Vec<u8> {
        let mut result = Vec::new();
        let mut done = 0;
        for edit in edits {
            if edit.start < done {
                continue;
            }
            result.extend(&self.bytes[done..edit.start]);
            result.extend(edit.text.as_bytes());
            let removed = &self.bytes[edit.start..edit.end];
            result.extend(removed.iter().filter(|byte| **byte == b'\n'));
            done = edit.end;
        }
        result.extend(&self.bytes[done..]);
        result
    }
}

fn without_comments(bytes: &[u8]) -> String {
    let ascii = |byte: &u8| if byte.is_ascii() { *byte as char } else { '_' };
    let text: String = bytes.iter().map(ascii).collect();
    let mut code = String::new();
    while code.len() < text.len() {
        let rest = &text[code.len()..];
        let comment_length = if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if let Some(inside) = rest.strip_prefix("/*") {
            inside
                .find("*/")
                .map_or(rest.len(), |end| end + "/**/".len())
        } else {
            code += &rest[..literal_length(rest).unwrap_or(1)];
            continue;
        };
        for letter in rest[..comment_length].chars() {
            code.push(if letter == '\n' { '\n' } else { ' ' });
        }
    }
    code
}

/// Of the string or character that `rest` starts with, if that ends on its line.
fn literal_length(rest: &str) -> Option<usize> {
    let mut letters = rest.char_indices();
    let (_, quote) = letters.next().filter(|(_, first)| "\"'".contains(*first))?;
    while let Some((index, letter)) = letters.next() {
        match letter {
            '\\' => {
                letters.next();
            }
            '\n' => return None,
            _ if letter == quote => return Some(index + 1),
            _ => {}
        }
    }
    None
}

pub(super) fn is_of_a_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// Empty if no name starts there.
pub(super) fn name_at(code: &str, offset: usize) -> &str {
    let rest = &code[offset..];
    &rest[..rest
        .find(|letter| !is_of_a_name(letter))
        .unwrap_or(rest.len())]
}

/// The places of a whole word in a part of the code.
pub(super) fn find_words(code: &str, part: Range<usize>, word: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (index, _) in code[part.clone()].match_indices(word) {
        let start = part.start + index;
        if !code[..start].ends_with(is_of_a_name) && name_at(code, start) == word {
            found.push(start..start + word.len());
        }
    }
    found
}

/// From after the `;` or brace before `offset`, up to the next `;`.
pub(super) fn statement_around(code: &str, offset: usize) -> Range<usize> {
    let start = code[..offset]
        .rfind([';', '{', '}'])
        .map_or(0, |end| end + 1);
    let end = code[offset..]
        .find(';')
        .map_or(code.len(), |length| offset + length);
    start..end
}

pub(super) fn line_around(code: &str, offset: usize) -> Range<usize> {
    let start = code[..offset].rfind('\n').map_or(0, |end| end + 1);
    let end = code[offset..]
        .find('\n')
        .map_or(code.len(), |length| offset + length);
    start..end
}
