//! Links the CPU device's own math libraries and NCCL, in the place of the vendors'.
//!
//! Those have thousands of functions, and gain more with each release. So the CPU device has one
//! entry for them all, and a link makes a stub for each name that the program uses. A function that
//! is not supported still links, and is named if it is ever called.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Write;

use anyhow::Result;
use scabbard_abi::{MAX_WRAPPED_ARGUMENTS, cpu::LIBRARY_ENTRY};
use scabbard_api::gpu::libraries::is_of_a_library;
use scabbard_api::spmd::is_of_nccl;

use super::Build;
use crate::home;

/// A C function may take more arguments than it is given, so one signature serves for all. Real
/// numbers come in registers of their own, and no function has more than two.
fn stubs_for(names: &[&str]) -> String {
    let words: Vec<_> = (0..MAX_WRAPPED_ARGUMENTS)
        .map(|index| format!("w{index}"))
        .collect();
    let parameters = words.join(", Word ");
    let words = words.join(", ");
    let mut text = format!(
        "typedef unsigned long Word;\n\
         Word {entry}(const char*, const Word*, double, double);\n\
         #define STUB(name) Word name(Word {parameters}, double first, double second) {{ \
           Word words[] = {{{words}}}; return {entry}(#name, words, first, second); }}\n",
        entry = LIBRARY_ENTRY.to_string_lossy()
    );
    for name in names {
        writeln!(text, "STUB({name})").expect("it is a string");
    }
    text
}

impl Build<'_> {
    /// What a link must add for those of its `undefined` symbols that are the libraries'.
    pub(super) fn cpu_libraries(&self, undefined: &BTreeSet<String>) -> Result<Vec<OsString>> {
        // A C++ function's name comes with its parameters.
        let is_plain = |name: &str| name.chars().all(|it| it.is_alphanumeric() || it == '_');
        let names: Vec<_> = undefined
            .iter()
            .map(String::as_str)
            .filter(|name| is_plain(name) && (is_of_a_library(name) || is_of_nccl(name)))
            .collect();
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let object = self.object_from_c("libraries", &stubs_for(&names))?;
        let library = home::folder()?.join(home::CPU_LIBRARIES);
        Ok(vec![object, library.into()])
    }
}
