//! Spares most accesses in a loop their call to the runtime.
//!
//! For each access in the source, each thread has a [`Cursor`], in which the runtime says what it
//! expects next: the following address of a strided run, or any address in a window that has a bit
//! for each element. `fast_path.ll` checks that inline, and calls the runtime only on a miss.

use std::collections::HashSet;
use std::mem::offset_of;

use scabbard_abi::{Cursor, Site, ThreadSlot};
use scabbard_ir::{AttributeSite, Module, Value};

use crate::marks;

const NAME: &str = "scabbard.fast_path";
/// In one function.
const MOST_FAST_PATHS: usize = 64;

/// No name here may start with another, since they are replaced as plain text.
const LAYOUT: [(&str, usize); 13] = [
    ("$Site.cursor", offset_of!(Site, cursor)),
    ("$ThreadSlot.cursors", offset_of!(ThreadSlot, cursors)),
    (
        "$ThreadSlot.cursor_count",
        offset_of!(ThreadSlot, cursor_count),
    ),
    ("$Cursor.size", size_of::<Cursor>()),
    ("$Cursor.next", offset_of!(Cursor, next)),
    ("$Cursor.stride", offset_of!(Cursor, stride)),
    ("$Cursor.limit", offset_of!(Cursor, limit)),
    ("$Cursor.caller", offset_of!(Cursor, caller)),
    ("$Cursor.window_start", offset_of!(Cursor, window_start)),
    (
        "$Cursor.window_elements",
        offset_of!(Cursor, window_elements),
    ),
    ("$Cursor.word_mask", offset_of!(Cursor, word_mask)),
    ("$Cursor.words", offset_of!(Cursor, words)),
    ("$Cursor.repeated", offset_of!(Cursor, repeated)),
];

/// The marks for which the fast path is worth its size. A short loop body gains most from it, and
/// a long one would take most of the compile.
pub(super) fn hot_marks(function: Value) -> HashSet<Value> {
    let mut hot = HashSet::new();
    if function.has_attribute(AttributeSite::Whole, "optnone") || function.blocks().len() == 1 {
        return hot;
    }
    // A wide kernel has plain marks mostly on paths that it seldom takes.
    if scabbard_retarget::is_wide(function) {
        return hot;
    }
    let in_loops = function.blocks_in_loops();
    let mut counted = Vec::new();
    for block in function.blocks() {
        if in_loops.contains(&block) {
            counted.push(marks::among(&block.instructions()));
        }
    }
    counted.sort_by_key(Vec::len);
    for marks in counted {
        if hot.len() + marks.len() > MOST_FAST_PATHS {
            break;
        }
        hot.extend(marks);
    }
    hot
}

/// Adds the fast path to the module if it lacks it, and returns its name.
pub(super) fn link(module: Module) -> &'static str {
    if module.function(NAME).is_none() {
        let mut text = include_str!("fast_path.ll").to_owned();
        for (name, bytes) in LAYOUT {
            text = text.replace(name, &bytes.to_string());
        }
        let library = module
            .parse_sibling(text.as_bytes())
            .expect("the fast path is valid IR");
        module.absorb(library).expect("the fast path links");
    }
    NAME
}

pub(super) fn inline_all(module: Module) {
    if let Some(fast_path) = module.function(NAME) {
        for call in fast_path.users() {
            call.inline();
        }
        fast_path.erase_function();
    }
}
