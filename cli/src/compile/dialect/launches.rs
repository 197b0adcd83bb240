//! Repairs a launch's `<<<...>>>`.

use std::ops::Range;

use super::text::Edit;

/// nvcc takes spaces between the chevrons, which editors put there, and a braced list for the grid
/// or the block. `offset` is anywhere in the launch.
pub(super) fn repair(code: &str, offset: usize) -> Option<Vec<Edit>> {
    let start = code[..offset].rfind(';').map_or(0, |end| end + 1);
    let opening = (start..=offset)
        .rev()
        .find_map(|at| chevrons_at(code, at, '<'))?;
    let closing = closing_after(code, opening.end)?;
    let mut edits = Vec::new();
    for argument in arguments(code, opening.end..closing.start)
        .into_iter()
        .take(2)
    {
        if code[argument..].trim_start().starts_with('{') {
            edits.push(Edit::insert(argument, "dim3"));
        }
    }
    for (range, chevrons) in [(opening, "<<<"), (closing, ">>>")] {
        if range.len() > chevrons.len() {
            edits.push(Edit::replace(range, chevrons));
        }
    }
    (!edits.is_empty()).then_some(edits)
}

/// Three of them, with any spaces between.
fn chevrons_at(code: &str, start: usize, chevron: char) -> Option<Range<usize>> {
    let mut rest = code[start..].strip_prefix(chevron)?;
    for _ in 0..2 {
        rest = rest.trim_start_matches([' ', '\t']).strip_prefix(chevron)?;
    }
    Some(start..code.len() - rest.len())
}

/// The kernel's own arguments come next.
fn closing_after(code: &str, start: usize) -> Option<Range<usize>> {
    let end = code[start..]
        .find(';')
        .map_or(code.len(), |length| start + length);
    let mut candidates = (start..end).filter_map(|at| chevrons_at(code, at, '>'));
    candidates.find(|range| {
        let is_a_space = |letter: char| letter.is_whitespace() || letter == '\\';
        code[range.end..]
            .trim_start_matches(is_a_space)
            .starts_with('(')
    })
}

/// Where each starts.
fn arguments(code: &str, list: Range<usize>) -> Vec<usize> {
    let mut starts = vec![list.start];
    let mut depth = 0;
    for (index, letter) in code[list.clone()].char_indices() {
        match letter {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            ',' if depth == 0 => starts.push(list.start + index + 1),
            _ => {}
        }
    }
    starts
}
