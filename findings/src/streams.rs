//! Names a stream as the program's author would: by its variable, or else by where it was created.
//!
//! A number of our own would mislead, since "stream 0" is the default stream to anyone who writes
//! CUDA.

use std::collections::BTreeMap;

use scabbard_trace::{Frame, QueueRole};

use crate::{NamedStream, SourcePlace, Sources, words};

/// A longer argument is more of a computation than a name.
const LONGEST_VARIABLE: usize = 48;

/// How many streams each call in the source has created, which tells those of one loop apart.
#[derive(Default)]
pub struct StreamCounts(BTreeMap<Frame, u64>);

impl StreamCounts {
    /// Returns how many there were before this one. The runtime's own queues do not count.
    pub fn add(&mut self, role: QueueRole, created_at: &SourcePlace) -> u64 {
        if role != QueueRole::Created {
            return 0;
        }
        let count = self.0.entry(created_at.frame().clone()).or_default();
        *count += 1;
        *count - 1
    }
}

pub fn name(stream: &NamedStream, sources: &Sources) -> String {
    let name = match (stream.role, &stream.created_at) {
        (QueueRole::Default, _) => "the default stream".into(),
        (QueueRole::PerThread, _) => "a per-thread default stream".into(),
        (QueueRole::Region, _) => "the offload device".into(),
        (QueueRole::Early, _) => "its stream, ahead of its `cudaGridDependencySynchronize`".into(),
        (QueueRole::Nested, _) => "a kernel's own stream".into(),
        (QueueRole::Graph, Some(place)) => format!(
            "a branch of the graph launched at {}",
            words::line_of(place)
        ),
        (QueueRole::Graph, None) => "a branch of a graph".into(),
        (QueueRole::Created | QueueRole::Unordered, Some(place)) => {
            let noun = if &*stream.api == "cl" {
                "queue"
            } else {
                "stream"
            };
            created(noun, place.frame(), stream.earlier_siblings, sources)
        }
        (QueueRole::Created | QueueRole::Unordered, None) => {
            "a stream whose creation was not seen".into()
        }
    };
    if stream.device == 0 {
        name
    } else {
        format!("{name} of device {}", stream.device)
    }
}

fn created(noun: &str, call: &Frame, earlier_siblings: u64, sources: &Sources) -> String {
    let position = words::position(call);
    let variable = variable(call, sources);
    let is_one_of_several =
        earlier_siblings > 0 || variable.as_ref().is_some_and(|name| name.contains('['));
    let which = ordinal(earlier_siblings + 1);
    match (variable, is_one_of_several) {
        (Some(variable), false) => format!("{noun} `{variable}` (created at {position})"),
        (Some(variable), true) => {
            format!("{noun} `{variable}` (the {which} created at {position})")
        }
        (None, false) => format!("the {noun} created at {position}"),
        (None, true) => format!("the {which} {noun} created at {position}"),
    }
}

/// For the margin of a timeline.
pub fn short_name(call: &Frame, earlier_siblings: u64, sources: &Sources) -> String {
    let name = match variable(call, sources) {
        Some(variable) => format!("stream `{variable}`"),
        None => format!("stream from line {}", call.line),
    };
    if earlier_siblings == 0 {
        name
    } else {
        format!("{name} ({})", ordinal(earlier_siblings + 1))
    }
}

fn ordinal(number: u64) -> String {
    let suffix = match (number % 100, number % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{number}{suffix}")
}

/// The text of the variable that the call at this position puts its new stream in.
fn variable(call: &Frame, sources: &Sources) -> Option<String> {
    let source = sources.of(call);
    let (before, rest) = source.text.split_at(source.span(call)?.start);
    variable_around(before, rest)
}

/// `rest` starts at the call, or at a macro around it.
fn variable_around(before: &str, rest: &str) -> Option<String> {
    let statement = rest.split(';').next()?;
    let text = if statement.starts_with("clCreateCommandQueue") {
        let target = before.trim_end().strip_suffix('=')?.trim_end();
        target
            .rsplit(|character: char| character.is_whitespace() || "(;,{".contains(character))
            .next()?
    } else {
        let (_, after_the_name) = statement.split_once("StreamCreate")?;
        let (_, arguments) = after_the_name.split_once('(')?;
        let argument = first_argument(arguments)?.trim().strip_prefix('&')?.trim();
        argument
            .strip_prefix('(')
            .and_then(|inner| inner.strip_suffix(')'))
            .unwrap_or(argument)
    };
    let is_a_name =
        !text.is_empty() && text.len() <= LONGEST_VARIABLE && !text.contains(['`', '\n']);
    is_a_name.then(|| text.to_owned())
}

fn first_argument(arguments: &str) -> Option<&str> {
    let mut depth = 0;
    for (index, character) in arguments.char_indices() {
        match character {
            ',' | ')' if depth == 0 => return Some(&arguments[..index]),
            '(' | '[' => depth += 1,
            ')' | ']' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_read_from_the_usual_ways_to_create_a_stream() {
        let table = [
            ("", "cudaStreamCreate(&upload);", Some("upload")),
            ("", "cudaStreamCreate(&a), cudaStreamCreate(&b);", Some("a")),
            (
                "",
                "CHECK(hipStreamCreateWithFlags( &plan[f(i, j)].stream, 1));",
                Some("plan[f(i, j)].stream"),
            ),
            (
                "",
                "cuStreamCreate(\n    &(self->stream), 0);",
                Some("self->stream"),
            ),
            (
                "  cl_command_queue queue = ",
                "clCreateCommandQueueWithProperties(context, device, 0, 0);",
                Some("queue"),
            ),
            ("error = ", "cudaStreamCreate(streams + i);", None),
            (
                "auto pool = ",
                "make_pool(); cudaStreamCreate(&other);",
                None,
            ),
            (
                "return ",
                "clCreateCommandQueue(context, device, 0, 0);",
                None,
            ),
        ];
        for (before, rest, expected) in table {
            assert_eq!(variable_around(before, rest).as_deref(), expected, "{rest}");
        }
    }

    #[test]
    fn ordinals_have_their_english_endings() {
        assert_eq!(
            [1, 2, 3, 4, 11, 12, 21, 113].map(ordinal),
            ["1st", "2nd", "3rd", "4th", "11th", "12th", "21st", "113th"]
        );
    }
}
