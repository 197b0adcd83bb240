//! Source positions, from the frames that the plugin put in the program.

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_abi::ThreadSlot;
use scabbard_abi::gpu::FrameText;
use scabbard_trace::{Event, Frame, SiteId};

use crate::call_chains::{CallChain, CallChains};
use crate::counters::Fresh;
use crate::{lock, log};

/// An inline chain, and for library code the user's line that called it. Either may be missing.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    chains: [usize; 2],
    /// The calls around those.
    calls: CallChain,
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
        Self { chains: [frame as usize, caller as usize], calls: CallChain::default() }
    }

    pub(crate) fn of_caller(slot: &ThreadSlot) -> Self {
        Self { chains: [0, slot.caller.load(Relaxed) as usize], calls: CallChain::default() }
    }

    /// Adds the calls that the thread is inside now, unless it has some.
    pub(crate) fn within(self, chains: &mut CallChains) -> Self {
        if self.calls == CallChain::default() { Self { calls: chains.current(self.chains[1]), ..self } } else { self }
    }

    pub(crate) fn words(self) -> [u64; 2] {
        self.chains.map(|chain| chain as u64)
    }

    pub(crate) fn caller(self) -> *mut scabbard_abi::Frame {
        self.chains[1] as *mut _
    }

    /// `identity` stands for the frames, which each stream's arena sends afresh.
    pub(crate) fn of_device_site(identity: &[u64], frames: Vec<FrameText>) -> Self {
        static KNOWN: LazyLock<Mutex<FxHashMap<Vec<u64>, Position>>> = LazyLock::new(Mutex::default);
        *lock(&KNOWN).entry(identity.to_vec()).or_insert_with(|| {
            let leaked = |text: String| CString::new(text).unwrap_or_default().into_raw().cast_const();
            let innermost = frames.into_iter().rfold(std::ptr::null(), |inlined_at, frame| {
                let (file, function, library) = (leaked(frame.file), leaked(frame.function), frame.library.into());
                Box::leak(Box::new(scabbard_abi::Frame {
                    file,
                    function,
                    inlined_at,
                    line: frame.line,
                    column: frame.column,
                    library,
                }))
            });
            Self { chains: [innermost as usize, 0], calls: CallChain::default() }
        })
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

    pub(crate) fn users_file(self) -> Option<String> {
        self.frames().into_iter().find(|frame| !frame.library).map(|frame| frame.file)
    }

    pub(crate) fn users_function(self) -> String {
        self.frames().into_iter().find(|frame| !frame.library).map(|frame| frame.function).unwrap_or_default()
    }

    fn frames(self) -> Vec<Frame> {
        let mut frames = Vec::new();
        for address in self.chains.iter().chain(self.calls.calls().iter().rev()) {
            let mut next = *address as *const scabbard_abi::Frame;
            // SAFETY: these are the plugin's constants or were leaked, and so are their names and outer frames.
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
        if lock(&SAID).insert((Self { calls: CallChain::default(), ..self }, what.clone())) {
            log::emit(Event::Unchecked { what, site: (self != Self::default()).then(|| self.site()), fatal });
        }
    }
}
