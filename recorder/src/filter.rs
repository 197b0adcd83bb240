//! What the user has asked to leave out, by file, by kernel or by time.
//!
//! Leaving code out must cause no false finding. So the order that it gives is still recorded, and
//! so are its writes to memory that has not been fully written yet.

use std::ffi::CString;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cpp_demangle::{DemangleOptions, Symbol};
use scabbard_abi::filter::*;
use scabbard_trace::Hint;

use crate::log;
use crate::position::Position;

struct Pattern {
    text: String,
    has_matched: AtomicBool,
}

struct Filter {
    subject: &'static str,
    /// A pattern stands for each of these, with itself in the place of the `%`.
    forms: &'static [&'static str],
    only: Vec<Pattern>,
    skip: Vec<Pattern>,
}

static FILES: LazyLock<Filter> = LazyLock::new(|| {
    Filter::new(
        "files",
        &["%", "*/%", "%/*", "*/%/*"],
        ONLY_FILES,
        SKIP_FILES,
    )
});
static KERNELS: LazyLock<Filter> = LazyLock::new(|| {
    Filter::new(
        "kernels",
        &["%", "*::%", "%<*", "*::%<*"],
        ONLY_KERNELS,
        SKIP_KERNELS,
    )
});
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

fn is_match(pattern: String, name: &str) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else {
        return false;
    };
    // SAFETY: both are terminated.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0 }
}

/// The setting has one on each line.
fn patterns_in(variable: &str) -> Vec<Pattern> {
    let setting = scabbard_trace::setting(variable).unwrap_or_default();
    let pattern = |line: &str| Pattern {
        text: line.trim_start_matches("./").trim_end_matches('/').into(),
        has_matched: AtomicBool::new(false),
    };
    setting.to_string_lossy().lines().map(pattern).collect()
}

impl Filter {
    fn new(subject: &'static str, forms: &'static [&'static str], only: &str, skip: &str) -> Self {
        Self {
            subject,
            forms,
            only: patterns_in(only),
            skip: patterns_in(skip),
        }
    }

    fn is_in_use(&self) -> bool {
        !(self.only.is_empty() && self.skip.is_empty())
    }

    /// Also notes each pattern that matches.
    fn match_any(&self, patterns: &[Pattern], name: &str) -> bool {
        let mut any_matches = false;
        for pattern in patterns {
            // Brackets are common in names, and stay text.
            let escaped = pattern.text.replace('[', "\\[");
            if self
                .forms
                .iter()
                .any(|form| is_match(form.replace('%', &escaped), name))
            {
                pattern.has_matched.store(true, Relaxed);
                any_matches = true;
            }
        }
        any_matches
    }

    fn leaves_out(&self, name: &str) -> bool {
        let is_wanted = self.only.is_empty() || self.match_any(&self.only, name);
        !is_wanted || self.match_any(&self.skip, name)
    }

    fn report(&self) {
        for (patterns, relation) in [(&self.only, "other than"), (&self.skip, "that match")] {
            let texts: Vec<_> = patterns
                .iter()
                .map(|pattern| format!("`{}`", pattern.text))
                .collect();
            if !texts.is_empty() {
                let what = format!(
                    "the accesses in {} {relation} {}, as asked",
                    self.subject,
                    texts.join(" or ")
                );
                Position::default().note_unchecked(what);
            }
        }
    }
}

pub fn start() {
    FILES.report();
    KERNELS.report();
    if FILES.is_in_use() || KERNELS.is_in_use() {
        log::hint(Hint::Filtered);
    }
    if scabbard_trace::setting(START_STOPPED).is_some_and(|value| !value.is_empty()) {
        IS_STOPPED.store(true, Relaxed);
        log::hint(Hint::Filtered);
        Position::default().note_unchecked("the accesses before recording was started, as asked");
    }
}

/// A mistyped pattern must not pass for a clean run.
pub fn report_unmatched() {
    for filter in [&FILES, &KERNELS] {
        for pattern in filter
            .only
            .iter()
            .filter(|pattern| !pattern.has_matched.load(Relaxed))
        {
            let what = format!(
                "none of the {} that ran matches `{}`",
                filter.subject, pattern.text
            );
            Position::default().make_incomplete(what);
        }
    }
}

/// The calling thread's stretch must have just ended.
pub fn set_stopped(is_stopped: bool, position: Position) {
    IS_STOPPED.store(is_stopped, Relaxed);
    if is_stopped {
        log::hint(Hint::Filtered);
        position.note_unchecked("the accesses after recording was stopped, as asked");
    }
}

pub fn is_stopped() -> bool {
    IS_STOPPED.load(Relaxed)
}

pub fn has_file_patterns() -> bool {
    FILES.is_in_use()
}

/// The first of `positions` that has a line of the user's decides.
pub fn leaves_out_file(positions: impl IntoIterator<Item = Position>) -> bool {
    if !has_file_patterns() {
        return false;
    }
    let file = positions.into_iter().find_map(Position::users_file);
    FILES.leaves_out(&file.unwrap_or_default())
}

fn demangled(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    Symbol::new(symbol)
        .ok()?
        .demangle_with_options(&options)
        .ok()
}

/// `name` is a symbol or a label.
pub fn leaves_out_kernel(name: &str) -> bool {
    KERNELS.is_in_use() && KERNELS.leaves_out(demangled(name).as_deref().unwrap_or(name))
}
