//! Finds races between the threads of one kernel launch.
//!
//! Two accesses race if they overlap, one writes, and nothing orders them. A [`Detector`] is told of
//! each access, barrier and fence as it happens. It remembers who has touched each word of memory,
//! and asks of each earlier access whether the new one's thread is bound to come after it. So the
//! verdict does not depend on which thread happened to run first.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `detector`, `access` | What it is told of a launch, and what it answers |
//! | `comparison` | Compares an access with earlier ones, and keeps count of the hazards |
//! | `rules` | Which pairs of accesses conflict, and how bad it is if nothing orders them |
//! | `history` | Which earlier accesses must be remembered |
//! | `shadow` | Where they are kept |
//! | `flags` | What releases have published through each address |
//! | `order` | What each thread of a block is bound to come after |
//! | `agents` | Asynchronous work, which only its own wait completes |
//! | `clock` | Vector clocks that share most of their memory |
//!
//! It sees only the paths that this run took. And a lock orders its holders as this run had them,
//! so it can hide a race on something that it was not meant to guard.
#![forbid(unsafe_code)]

mod access;
mod agents;
mod clock;
mod comparison;
mod detector;
mod flags;
mod history;
mod order;
mod rules;
mod shadow;

pub use access::{Access, Accessor, Conflict, LaunchShape};
pub use agents::{AsyncWork, Queue, WARPGROUP_THREADS};
pub use detector::{BlockState, Detector};
pub use order::Meeting;
pub use rules::Operation;
