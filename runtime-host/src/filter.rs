//! What the user has asked to leave out. Its order is recorded like any other, and so are its writes to memory that is
//! not yet fully written, so leaving it out causes no false finding.

use std::ffi::CString;
use std::sync::LazyLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cpp_demangle::{DemangleOptions, Symbol};
use scabbard_abi::filter::*;

use crate::position::Position;
use crate::thread::State;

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

static FILES: LazyLock<Filter> =
    LazyLock::new(|| Filter::new("files", &["%", "*/%", "%/*", "*/%/*"], ONLY_FILES, SKIP_FILES));
static KERNELS: LazyLock<Filter> =
    LazyLock::new(|| Filter::new("kernels", &["%", "*::%", "%<*", "*::%<*"], ONLY_KERNELS, SKIP_KERNELS));
static IS_STOPPED: AtomicBool = AtomicBool::new(false);

fn is_match(pattern: String, name: &str) -> bool {
    // SAFETY: both are terminated.
    let matches =
        |(pattern, name): (CString, CString)| unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) } == 0;
    CString::new(pattern).ok().zip(CString::new(name).ok()).is_some_and(matches)
}

impl Filter {
    fn new(subject: &'static str, forms: &'static [&'static str], only: &str, skip: &str) -> Self {
        let [only, skip] = [only, skip].map(|variable| {
            let pattern = |text: &str| Pattern {
                text: text.trim_start_matches("./").trim_end_matches('/').into(),
                has_matched: false.into(),
            };
            scabbard_trace::setting(variable).unwrap_or_default().to_string_lossy().lines().map(pattern).collect()
        });
        Self { subject, forms, only, skip }
    }

    fn is_in_use(&self) -> bool {
        !(self.only.is_empty() && self.skip.is_empty())
    }

    fn leaves_out(&self, name: &str) -> bool {
        let any_match = |patterns: &[Pattern]| {
            // Brackets are common in names, and stay text.
            let fits = |it: &&Pattern| {
                self.forms.iter().any(|form| is_match(form.replace('%', &it.text.replace('[', "\\[")), name))
            };
            patterns.iter().filter(fits).map(|pattern| pattern.has_matched.store(true, Relaxed)).count() > 0
        };
        !(self.only.is_empty() || any_match(&self.only)) || any_match(&self.skip)
    }

    fn report(&self) {
        for (patterns, relation) in [(&self.only, "other than"), (&self.skip, "that match")] {
            let texts: Vec<_> = patterns.iter().map(|pattern| format!("`{}`", pattern.text)).collect();
            if !texts.is_empty() {
                let what = format!("the accesses in {} {relation} {}, as asked", self.subject, texts.join(" or "));
                Position::default().report_unchecked(what, false);
            }
        }
    }
}

pub(crate) fn start() {
    [&FILES, &KERNELS].into_iter().for_each(|filter| filter.report());
    if scabbard_trace::setting(START_STOPPED).is_some_and(|value| !value.is_empty()) {
        IS_STOPPED.store(true, Relaxed);
        Position::default().report_unchecked("the accesses before recording was started, as asked".into(), false);
    }
}

/// A mistyped pattern must not pass for a clean run.
pub(crate) fn report_unmatched() {
    for filter in [&FILES, &KERNELS] {
        for pattern in filter.only.iter().filter(|pattern| !pattern.has_matched.load(Relaxed)) {
            let what = format!("none of the {} that ran matches `{}`", filter.subject, pattern.text);
            Position::default().report_unchecked(what, true);
        }
    }
}

pub(crate) fn set_stopped(state: &mut State, is_stopped: bool, position: Position) {
    state.end_stretch();
    IS_STOPPED.store(is_stopped, Relaxed);
    if is_stopped {
        position.report_unchecked("the accesses after recording was stopped, as asked".into(), false);
    }
}

pub(crate) fn is_stopped() -> bool {
    IS_STOPPED.load(Relaxed)
}

pub(crate) fn has_file_patterns() -> bool {
    FILES.is_in_use()
}

/// The first of `positions` that has a line of the user's decides.
pub(crate) fn leaves_out_file(positions: impl IntoIterator<Item = Position>) -> bool {
    has_file_patterns() && FILES.leaves_out(&positions.into_iter().find_map(Position::users_file).unwrap_or_default())
}

/// `name` is a symbol or a label.
pub(crate) fn leaves_out_kernel(name: &str) -> bool {
    let options = DemangleOptions::new().no_params().no_return_type();
    let demangled = || Symbol::new(name).ok().filter(|_| name.starts_with("_Z"))?.demangle_with_options(&options).ok();
    KERNELS.is_in_use() && KERNELS.leaves_out(demangled().as_deref().unwrap_or(name))
}
