//! Source positions, from the frames that the plugin put in the program.

use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_trace::{Event, Frame, SiteId};

use crate::counters::Fresh;
use crate::{lock, log};

/// An inline chain, and for library code the user's line that called it. Either may be missing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    chains: [usize; 2],
}

/// # Safety
/// `text` must point to NUL-terminated bytes.
pub(crate) unsafe fn copy_text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

impl Position {
    /// # Safety
    /// Each pointer must be null, or a frame from the plugin. Instrumented libraries are never unloaded.
    pub(crate) unsafe fn new(frame: *const scabbard_abi::Frame, caller: *const scabbard_abi::Frame) -> Self {
        Self { chains: [frame as usize, caller as usize] }
    }

    /// Defines the site in the trace the first time.
    pub(crate) fn site(self) -> SiteId {
        static SITES: LazyLock<Mutex<FxHashMap<Position, SiteId>>> = LazyLock::new(Mutex::default);
        *lock(&SITES).entry(self).or_insert_with(|| {
            let id = SiteId::fresh();
            log::emit(Event::Site { id, frames: self.frames() });
            id
        })
    }

    fn frames(self) -> Vec<Frame> {
        let mut frames = Vec::new();
        for mut next in self.chains.map(|address| address as *const scabbard_abi::Frame) {
            // SAFETY: by `new`, these are the plugin's constants, and so are their names and outer frames.
            while let Some(frame) = unsafe { next.as_ref() } {
                // SAFETY: as above.
                let (file, function) = unsafe { (copy_text(frame.file), copy_text(frame.function)) };
                frames.push(Frame {
                    file,
                    function,
                    line: frame.line,
                    column: frame.column,
                    library: frame.library != 0,
                });
                next = frame.inlined_at;
            }
        }
        frames
    }

    /// Says once for each position that something there was not checked.
    pub(crate) fn report_unchecked(self, what: String, fatal: bool) {
        static SAID: LazyLock<Mutex<FxHashSet<(Position, String)>>> = LazyLock::new(Mutex::default);
        if lock(&SAID).insert((self, what.clone())) {
            log::emit(Event::Unchecked { what, site: (self != Self::default()).then(|| self.site()), fatal });
        }
    }
}
