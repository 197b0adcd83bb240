//! What a check reports.
//!
//! The verifier and the static checks both make [`Finding`]s, and every format of report shows them
//! without knowing their [`FindingKind`]s. A check writes its own title, labels and fix, with the
//! phrases in [`words`].
#![forbid(unsafe_code)]

mod finding;
mod kind;
mod labels;
mod participant;
mod place;
mod scene;
mod sources;
pub mod streams;
pub mod words;

pub use finding::{
    Cost, Evidence, Finding, FindingIdentity, FindingLocation, FirstByte, Unchecked, merge_findings,
};
pub use kind::{FindingKind, Level};
pub use labels::Labels;
pub use participant::{NamedMemory, NamedStream, Occasion, Participant, Who};
pub use place::SourcePlace;
pub use scene::{FaultScene, MisusedObject};
pub use sources::{SourceText, Sources, decode};
