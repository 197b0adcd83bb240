//! Works out on the host what a GPU's kernel touched, so that its threads need record nothing.
//!
//! Most addresses, and the tests that guard them, depend only on a kernel's arguments, on the
//! indices of the thread and its block, and on loops' counters. The compiler writes those
//! expressions down in a [`Plan`]. A [`Launch`] then evaluates them for whole boxes of threads and
//! rounds at once, as linear functions of the indices. Where one is not linear over a box, because
//! a guard changes or an index wraps there, the box is cut, in the end down to one thread. So the
//! result is always exact, and a regular kernel costs the same whatever its grid.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `format` | What a plan holds, and how it travels |
//! | `cell` | Boxes of threads and rounds, and how they are cut |
//! | `linear` | Arithmetic on linear functions, and where to cut when a result is not one |
//! | `values` | Evaluates a plan's expressions over a cell |
//! | `sources`, `budget` | What each expression depends on, and how much work may go into it |
//! | `renumbering` | Gives a launch dimensions that suit indices which are divided |
//! | `search` | Finds where a guard holds, and which rounds a loop runs |
//! | `runs` | Turns a linear address into runs of bytes |
//! | `launch` | Walks a plan's accesses and loops |
//! | `cpu` | Spares the CPU device's kernels their recording too, where that pays |
//! | [`proof`] | Shows in the same way that a launch on the CPU device has no race |
//!
//! What depends on memory is not in a plan: the kernel records that itself. A kernel whose
//! behaviour is undefined, as when a signed index overflows, may do other than its plan says.
#![forbid(unsafe_code)]

mod budget;
mod cell;
mod cpu;
mod format;
mod launch;
mod linear;
pub mod proof;
mod renumbering;
mod runs;
mod search;
mod sources;
mod values;

pub use cpu::{CpuPlan, Evaluator};
pub use format::{
    Access, BLOCK_INDEX, Expression, FIRST_LOOP, Loop, MOST_CARRIED, MOST_NESTED_LOOPS, Node,
    NodeId, Operator, Phase, Plan, Site, SiteNumber, StagesHold, Step, THREAD_INDEX,
};
pub use launch::{Arguments, EndlessLoop, Launch, Memory, Touched};
