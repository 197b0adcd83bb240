//! Turning accesses into footprints.

pub(crate) mod allocations;
mod cursor;
mod recorder;
mod regions;
mod shadow;

pub(crate) use cursor::Cursor;
pub(crate) use recorder::Recorder;
