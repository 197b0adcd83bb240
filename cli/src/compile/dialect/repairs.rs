//! Which of clang's errors are about code that nvcc takes, and how each is rewritten.

use super::diagnostics::{CompileError, Place};
use super::text::{Edit, find_words, is_of_a_name, line_around, statement_around};
use super::{launches, shared};

/// It is given a file's code and a place in it. `None` if the code there is not what it repairs.
pub(super) type Repair = fn(&str, usize) -> Option<Vec<Edit>>;

/// By the words of the error, whose place the repair is given.
const REPAIRS: [(&str, Repair); 7] = [
    (
        "initialization is not supported for __shared__",
        shared::repair,
    ),
    (
        "cannot overload __host__ __device__ function",
        for_both_sides,
    ),
    ("out-of-line definition of", for_the_device),
    ("constructor of '__cuda_builtin_", copy_builtin_variable),
    ("invalid % escape in inline assembly", escape_registers),
    ("loop to follow '#pragma unroll", drop_unroll),
    ("expected ", launches::repair),
];

/// The first that applies is the one to make.
pub(super) fn candidates_for<'a>(error: &'a CompileError) -> Vec<(&'a Place, Repair)> {
    let text = error.remark.text;
    let (places, repair): (_, Repair) = match REPAIRS.iter().find(|(words, _)| text.contains(words))
    {
        Some((_, repair)) => (error.places(), *repair),
        None if text.starts_with("__host__ __device__ function") && text.contains("overload") => (
            error.places_of_notes("previous declaration"),
            for_both_sides,
        ),
        None => (
            error.places_of_notes("not viable: call to __"),
            defaulted_for_both_sides,
        ),
    };
    places.into_iter().map(|place| (place, repair)).collect()
}

/// nvcc gives a function every side that any of its declarations names.
fn for_both_sides(code: &str, name: usize) -> Option<Vec<Edit>> {
    let before = &code[statement_around(code, name).start..name];
    if before.contains("__host__") && before.contains("__device__") {
        return None;
    }
    let start = start_of_qualified_name(code, name)?;
    Some(vec![Edit::insert(start, " __host__ __device__ ")])
}

/// nvcc ignores the side of a member that is `= default`.
fn defaulted_for_both_sides(code: &str, name: usize) -> Option<Vec<Edit>> {
    let declaration = code[name..statement_around(code, name).end].trim_end();
    if !declaration
        .strip_suffix("default")?
        .trim_end()
        .ends_with('=')
        || declaration.contains('{')
    {
        return None;
    }
    for_both_sides(code, name)
}

/// The definition of a `__device__` member need not say so again.
fn for_the_device(code: &str, name: usize) -> Option<Vec<Edit>> {
    if code[statement_around(code, name).start..name].contains("__device__") {
        return None;
    }
    let start = start_of_qualified_name(code, name)?;
    Some(vec![Edit::insert(start, " __device__ ")])
}

/// From the `get` of `Outer::Box<int>::get`, this finds `Outer`.
fn start_of_qualified_name(code: &str, name: usize) -> Option<usize> {
    let mut start = name;
    while let Some(before) = code[..start].trim_end().strip_suffix("::") {
        let mut before = before.trim_end();
        if before.ends_with('>') {
            before = &before[..start_of_template_arguments(before)?];
        }
        start = before.trim_end().trim_end_matches(is_of_a_name).len();
    }
    Some(start)
}

/// Of those that `code` ends with.
fn start_of_template_arguments(code: &str) -> Option<usize> {
    let mut depth = 0;
    for (index, letter) in code.char_indices().rev() {
        match letter {
            '>' => depth += 1,
            '<' if depth == 1 => return Some(index),
            '<' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// To nvcc, `threadIdx` and the like are ordinary structs. Clang's cannot be copied, but convert.
fn copy_builtin_variable(code: &str, offset: usize) -> Option<Vec<Edit>> {
    let variables = [
        ("threadIdx", ".operator uint3()"),
        ("blockIdx", ".operator uint3()"),
        ("blockDim", ".operator dim3()"),
        ("gridDim", ".operator dim3()"),
    ];
    let rest = offset..statement_around(code, offset).end;
    let mut edits = Vec::new();
    for (variable, conversion) in variables {
        for range in find_words(code, rest.clone(), variable) {
            if !code[range.end..].trim_start().starts_with('.') {
                edits.push(Edit::insert(range.end, conversion));
            }
        }
    }
    (!edits.is_empty()).then_some(edits)
}

/// nvcc passes `%laneid` on as it is, where clang wants `%%laneid`.
fn escape_registers(code: &str, offset: usize) -> Option<Vec<Edit>> {
    let line = line_around(code, offset);
    let mut edits = Vec::new();
    let mut is_in_a_string = false;
    let mut letters = code[line.clone()].char_indices().peekable();
    while let Some((index, letter)) = letters.next() {
        match (letter, letters.peek()) {
            ('"', _) => is_in_a_string = !is_in_a_string,
            ('%', Some((_, '%'))) | ('\\', _) => {
                letters.next();
            }
            ('%', Some((_, next))) if is_in_a_string && next.is_alphabetic() => {
                edits.push(Edit::insert(line.start + index, "%"));
            }
            _ => {}
        }
    }
    (!edits.is_empty()).then_some(edits)
}

/// nvcc ignores one that no loop follows. `offset` is that of the statement after it.
fn drop_unroll(code: &str, offset: usize) -> Option<Vec<Edit>> {
    let line = line_around(code, code[..offset].trim_end().len().checked_sub(1)?);
    let text = code[line.clone()].trim_start();
    (text.starts_with('#') && text.contains("unroll")).then(|| vec![Edit::replace(line, "")])
}
