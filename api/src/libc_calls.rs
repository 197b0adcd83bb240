//! The C and C++ libraries' use of the program's memory, and the other calls that involve no
//! stream.
//!
//! A row is a list of names and an effect. Names are separated by spaces, and `a{b,c}` stands for
//! `ab` and `ac`. Sizes of the C library's structs are those of 64-bit Linux.

mod cpp_streams;
mod cpp_strings;
mod fortran;
mod input_output;
mod memory;
mod system;
mod text;

use crate::Extent::{self, Count};
use crate::{Arg, Effect, Touch, When};

type Rows = &'static [(&'static str, Effect)];

/// The size of a `wchar_t`.
const WIDE: u64 = 4;

const fn reads(pointer: usize, extent: Extent) -> Touch {
    Touch {
        writes: false,
        pointer: Arg(pointer),
        is_indirect: false,
        extent,
        unit: 1,
        when: When::Always,
    }
}

const fn writes(pointer: usize, extent: Extent) -> Touch {
    Touch {
        writes: true,
        ..reads(pointer, extent)
    }
}

impl Touch {
    const fn only_if(self, when: When) -> Self {
        Self { when, ..self }
    }

    const fn in_units_of(self, unit: u64) -> Self {
        Self { unit, ..self }
    }

    const fn indirectly(self) -> Self {
        Self {
            is_indirect: true,
            ..self
        }
    }
}

const ANNOTATIONS_AND_HOOKS: Rows = &[
    ("scabbard_read", Effect::Touch(&[reads(0, Count(Arg(1)))])),
    ("scabbard_write", Effect::Touch(&[writes(0, Count(Arg(1)))])),
    // With the first use of a function's static variable.
    (
        "__cxa_guard_release scabbard_release",
        Effect::Release(Arg(0)),
    ),
    (
        "__cxa_guard_acquire scabbard_acquire",
        Effect::Acquire(Arg(0)),
    ),
    (
        "scabbard_allocated",
        Effect::TakePart {
            start: Arg(0),
            size: Arg(1),
            name: Arg(2),
        },
    ),
    ("scabbard_freed", Effect::GiveBackPart(Arg(0))),
    ("scabbard_start_recording", Effect::SetRecording(true)),
    ("scabbard_stop_recording", Effect::SetRecording(false)),
    // Kokkos::initialize
    (
        "_ZN6Kokkos10initializeERiPPc _ZN6Kokkos10initializeERKNS_22InitializationSettingsE",
        Effect::StartKokkos,
    ),
];

pub(crate) fn all() -> impl Iterator<Item = (String, Effect)> {
    let tables = [
        ANNOTATIONS_AND_HOOKS,
        fortran::ROWS,
        input_output::ROWS,
        memory::ROWS,
        system::ROWS,
        text::ROWS,
    ];
    let mut calls = Vec::new();
    for (names, effect) in tables.into_iter().flatten() {
        add(&mut calls, names, *effect);
    }
    text::add_narrow_and_wide(&mut calls);
    cpp_streams::add_all(&mut calls);
    cpp_strings::add_all(&mut calls);
    calls.into_iter()
}

fn add(calls: &mut Vec<(String, Effect)>, names: &str, effect: Effect) {
    add_members(calls, "", names, effect);
}

/// Each of the names is put after `prefix`, which may have braces too.
fn add_members(calls: &mut Vec<(String, Effect)>, prefix: &str, names: &str, effect: Effect) {
    for pattern in names.split_whitespace() {
        for name in expand(&format!("{prefix}{pattern}")) {
            calls.push((name, effect));
        }
    }
}

/// Braces do not nest.
fn expand(pattern: &str) -> Vec<String> {
    let Some((head, rest)) = pattern.split_once('{') else {
        return vec![pattern.to_owned()];
    };
    let (choices, tail) = rest.split_once('}').expect("each brace is closed");
    let tails = expand(tail);
    let mut names = Vec::new();
    for choice in choices.split(',') {
        for tail in &tails {
            names.push([head, choice, tail].concat());
        }
    }
    names
}

pub fn replaces_the_process(name: &str) -> bool {
    "execl execle execlp execv execve execveat execvp execvpe fexecve"
        .split(' ')
        .any(|listed| listed == name)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn braces_give_every_combination() {
        assert_eq!(
            super::expand("{,v}f{put,get}c"),
            ["fputc", "fgetc", "vfputc", "vfgetc"]
        );
    }

    #[test]
    fn no_call_is_described_twice() {
        let mut seen = HashSet::new();
        for (name, _) in super::all() {
            assert!(seen.insert(name.clone()), "{name} has two rows");
        }
    }
}
