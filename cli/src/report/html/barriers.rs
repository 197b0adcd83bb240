//! Finds the barriers that are written around a place in a kernel.
//!
//! A trace names only the two threads of a race, and not the barriers that they passed. So these are
//! read from the text of each function that leads to the place. That misses a barrier in a macro or
//! in another function, and takes one under `#if 0` for real. Only the picture depends on it.

use std::ops::Range;

use scabbard_findings::{SourcePlace, Sources};
use scabbard_trace::Frame;

const OF_A_BLOCK: [&str; 6] = [
    "__syncthreads",
    "__syncthreads_and",
    "__syncthreads_or",
    "__syncthreads_count",
    "__barrier_sync",
    "__builtin_amdgcn_s_barrier",
];

/// A line, and an offset into its file.
type TextPosition = (u32, usize);

/// The position of each call from the kernel inwards. These sort in the order of the source, as if
/// each function were written out where it is called.
pub(super) type SourceOrder = Vec<TextPosition>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Members {
    Warp,
    Block,
    SeveralBlocks,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WrittenBarrier {
    pub(super) order: SourceOrder,
    pub(super) line: u32,
    pub(super) name: String,
    pub(super) members: Members,
}

fn outermost_first(place: &SourcePlace) -> Vec<&Frame> {
    let mut frames: Vec<_> = place.call_chain().collect();
    frames.reverse();
    frames
}

fn position_of(frame: &Frame, sources: &Sources) -> TextPosition {
    let span = sources.of(frame).span(frame);
    (frame.line, span.map_or(0, |span| span.start))
}

pub(super) fn order_of(place: &SourcePlace, sources: &Sources) -> SourceOrder {
    let frames = outermost_first(place).into_iter();
    frames.map(|frame| position_of(frame, sources)).collect()
}

/// `None` if the source of a function that leads there cannot be read.
pub(super) fn around(place: &SourcePlace, sources: &Sources) -> Option<Vec<WrittenBarrier>> {
    let mut found = Vec::new();
    let mut callers = SourceOrder::new();
    for frame in outermost_first(place) {
        let source = sources.of(frame);
        let offset = source.span(frame)?.start;
        let code = without_comments(&source.text);
        for (start, name, members) in barriers_in(&code, function_around(&code, offset)?) {
            let line = code[..start].matches('\n').count() as u32 + 1;
            found.push(WrittenBarrier {
                order: [&callers[..], &[(line, start)]].concat(),
                line,
                name,
                members,
            });
        }
        callers.push((frame.line, offset));
    }
    Some(found)
}

/// Comments and literals become spaces, so that all the rest keeps its offset and its line.
fn without_comments(text: &str) -> String {
    let mut code = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let is_in_a_number = code.ends_with(|it: char| it.is_ascii_hexdigit());
        let hidden = match first {
            '/' if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map_or(rest.len(), |end| end + 4),
            '"' => length_of_literal(rest, first),
            '\'' if !is_in_a_number => length_of_literal(rest, first),
            _ => 0,
        };
        if hidden == 0 {
            code.push(first);
            rest = &rest[first.len_utf8()..];
        } else {
            for byte in rest[..hidden].bytes() {
                code.push(if byte == b'\n' { '\n' } else { ' ' });
            }
            rest = &rest[hidden..];
        }
    }
    code
}

/// One that is never closed ends with its line.
fn length_of_literal(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (offset, character) in text.char_indices().skip(1) {
        if !is_escaped && (character == quote || character == '\n') {
            return offset + 1;
        }
        is_escaped = !is_escaped && character == '\\';
    }
    text.len()
}

/// The body of the innermost function that is marked as the device's, or else of the outermost.
fn function_around(code: &str, offset: usize) -> Option<Range<usize>> {
    let mut open_braces = Vec::new();
    for (position, brace) in code.get(..offset)?.match_indices(['{', '}']) {
        if brace == "{" {
            open_braces.push(position);
        } else {
            open_braces.pop();
        }
    }
    let heading = |brace: usize| code[..brace].rsplit([';', '{', '}']).next().unwrap_or("");
    let is_the_devices = |it: &str| it.contains("__global__") || it.contains("__device__");
    let marked = open_braces.iter().rfind(|it| is_the_devices(heading(**it)));
    let start = *marked.or(open_braces.iter().find(|it| heading(**it).contains('(')))?;

    let mut depth = 0;
    for (distance, brace) in code[start..].match_indices(['{', '}']) {
        depth += if brace == "{" { 1 } else { -1 };
        if depth == 0 {
            return Some(start..start + distance);
        }
    }
    None
}

fn is_of_a_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn last_name_in(code: &str) -> &str {
    &code[code.trim_end_matches(is_of_a_name).len()..]
}

/// Each with the offset of its function's name.
fn barriers_in(code: &str, body: Range<usize>) -> Vec<(usize, String, Members)> {
    let mut found = Vec::new();
    for (distance, _) in code[body.clone()].match_indices('(') {
        let before = code[..body.start + distance].trim_end();
        let name = last_name_in(before);
        let start = before.len() - name.len();
        if OF_A_BLOCK.contains(&name) {
            found.push((start, format!("{name}()"), Members::Block));
        } else if name == "__syncwarp" {
            found.push((start, format!("{name}()"), Members::Warp));
        } else if name == "sync" {
            let (call, members) = sync_of_a_group(&code[..start], &code[before.len()..]);
            found.push((start, call, members));
        }
    }
    found
}

/// For `group.sync()` and `sync(group)`. Only the group's name tells who is in it.
fn sync_of_a_group(before: &str, after: &str) -> (String, Members) {
    let group = match before.strip_suffix('.') {
        Some(object) => last_name_in(object.trim_end_matches("()")),
        None => last_name_in(after.split(')').next().unwrap_or("").trim_end_matches('(')),
    };
    let members = if group.contains("grid") || group.contains("cluster") {
        Members::SeveralBlocks
    } else if group.contains("warp") || group.contains("tile") {
        Members::Warp
    } else {
        Members::Block
    };
    (format!("{group}.sync()"), members)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names_around_the_mark(text: &str) -> Vec<String> {
        let code = without_comments(text);
        assert_eq!(code.len(), text.len());
        let body = function_around(&code, text.find("HERE").unwrap()).unwrap();
        let barriers = barriers_in(&code, body).into_iter();
        barriers.map(|(_, name, _)| name).collect()
    }

    #[test]
    fn comments_literals_and_other_functions_have_no_barriers() {
        let text = r#"namespace n { __global__ void other() { __syncthreads_or(1); }
            KERNEL void own() { /* } é __syncthreads(); */ int n = 1'000; __syncwarp ();
              printf("\" } __syncthreads()", '}'); // __syncthreads();
              if (n) { HERE; cg::sync(cta); } cg::this_grid().sync(); my__syncthreads(); }
            void later() { __syncthreads(); } }"#;
        assert_eq!(
            names_around_the_mark(text),
            ["__syncwarp()", "cta.sync()", "this_grid.sync()"]
        );
    }

    #[test]
    fn a_device_lambda_is_a_function_of_its_own() {
        let text = "int main() { run([] __device__ () { __syncwarp(); });
            run([] __device__ () { HERE; __syncthreads(); }); }";
        assert_eq!(names_around_the_mark(text), ["__syncthreads()"]);
    }
}
