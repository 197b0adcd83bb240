//! The kinds of finding.
//!
//! A new kind is one row below, and a check that makes it. Reports, SARIF's rules, `--fail-on`,
//! suppressions and baselines all take the kinds from here. A report's last line takes what was
//! looked for from the checks.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Note,
    Warning,
    Error,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

/// Keeps a kind's variant, name, level and meaning in one row, so that none can be forgotten.
macro_rules! kinds {
    ($($variant:ident: $name:literal, $level:ident, $meaning:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum FindingKind {
            $(#[doc = $meaning] $variant,)*
        }

        impl FindingKind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// As reports, suppressions and `--fail-on` spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn level(self) -> Level {
                match self {
                    $(Self::$variant => Level::$level,)*
                }
            }

            pub fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }
        }
    };
}

kinds! {
    UnmatchedRead: "unmatched-read", Warning, "A load of GPU memory that nothing has written";
    MissingSync: "missing-sync", Warning,
        "A race that this run had in the order of issue, or one between the lanes of a warp";
    DataRace: "data-race", Error, "Two accesses overlap, one writes, and nothing orders them";
    BarrierDivergence: "barrier-divergence", Error,
        "Threads that must meet at a barrier or a warp operation do not";
    CollectiveMismatch: "collective-mismatch", Error, "Ranks disagree on a collective call";
    MessageMismatch: "message-mismatch", Error,
        "A message does not fit its receive, or is never received";
    Deadlock: "deadlock", Error, "Ranks wait for each other, or would if MPI buffered nothing";
    MissingWait: "missing-wait", Warning, "A request is never completed";
    ThreadSafety: "thread-safety", Error,
        "Threads make calls that the library does not allow at once";
    OutOfBounds: "out-of-bounds", Error,
        "An access falls outside the object that its pointer came from";
    UseAfterFree: "use-after-free", Error, "Memory is used after its free, or is freed wrongly";
    InvalidAccess: "invalid-access", Error,
        "An access is null, wild or misaligned, or is to memory that this side cannot reach";
    StaleRead: "stale-read", Warning, "A load of mapped data whose other copy is newer";
    ApiError: "api-error", Error,
        "A call is one that its API forbids, or failed and the program never looked at the error";
    Leak: "leak", Note, "Device memory or one of MPI's handles is never freed";
    NeedlessWait: "needless-wait", Note, "A wait or a barrier could go, be narrower, or come later";
    RedundantTransfer: "redundant-transfer", Note,
        "A copy, fill or message brings bytes that are there already, or that nothing reads";
}

impl FindingKind {
    pub const RACE_CLASS: &str = "race";

    /// Timing picks between a race's two kinds, so whatever must be the same from run to run takes
    /// them for one.
    pub fn without_timing(self) -> Self {
        match self {
            Self::MissingSync => Self::DataRace,
            other => other,
        }
    }

    /// Advice is about speed, and never fails a check.
    pub fn is_advice(self) -> bool {
        matches!(self, Self::NeedlessWait | Self::RedundantTransfer)
    }

    /// A name that does not depend on timing, for baselines and suppressions.
    pub fn class(self) -> &'static str {
        match self.without_timing() {
            Self::DataRace => Self::RACE_CLASS,
            other => other.name(),
        }
    }
}
