//! The trace file: the only code that knows its bytes. `docs/trace-format.md` describes them.
#![forbid(unsafe_code)]

mod board;
mod chunks;
mod codec;
mod error;
mod event;
mod fault;
mod files;
mod hazard;
mod hint;
mod ids;
mod job;
mod launch;
mod metadata;
mod progress;
mod sets;
mod stream;
mod wire;

pub use board::{BOARD_VARIABLE, Board, BoardReading, RankState};
pub use chunks::{FORMAT_VERSION, MAGIC};
pub use error::ReadError;
pub use event::*;
pub use fault::*;
pub use files::{
    Claim, TRACE_FILE_VARIABLE, TRACE_GROUP_VARIABLE, create_trace, default_trace_path, group_line,
    traces_of_run,
};
pub use hazard::*;
pub use hint::*;
pub use ids::*;
pub use job::*;
pub use launch::{FORWARDED, Launch, setting};
pub use metadata::*;
pub use progress::*;
pub use stream::{Meter, Reader, Writer};
