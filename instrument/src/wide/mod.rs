//! Turns a function that runs one of a kernel's threads into one that runs a *gang* of them, each in
//! a lane of the host's vectors.
//!
//! This is how a GPU runs a warp, so it suits the way that kernels are written: neighbouring
//! threads use neighbouring addresses, and mostly take the same branches. A value that is the same
//! in all lanes stays one number, and so does the address of a row of elements. Where lanes part,
//! each way is run in turn, with a *mask* of the lanes that take it.
//!
//! One test stands for all the lanes' checks of an access. If it fails, that stretch of the code is
//! run lane by lane as it was written, with all its checks. So what is reported is the same as
//! without gangs. Threads interleave differently, which can show only through a race or an atomic.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `preparation` | Simplifies the function, and refuses what cannot be done |
//! | `patterns`, `shapes` | How each value differs from lane to lane |
//! | `divergence` | Where lanes part, and where they meet again |
//! | `writer` | The new function, and the forms that values take in it |
//! | `control` | Branches, loops and phis |
//! | `segments` | Tests, and what is run when one fails |
//! | `lanes` | Runs instructions lane by lane |
//! | `operations`, `guards`, `addresses`, `memory`, `bounds`, `records`, `pauses` | Each kind of instruction |

mod addresses;
mod bounds;
mod control;
mod divergence;
mod guards;
mod lanes;
mod memory;
mod operations;
mod patterns;
mod pauses;
mod preparation;
mod records;
mod segments;
mod shapes;
mod writer;

use scabbard_abi::cpu::Pause;
use scabbard_retarget::{OneGang, OneThread};

use self::shapes::Shapes;
use self::writer::Writer;
use crate::plan::Flow;

/// Finding where lanes meet again takes time that grows with the square of this.
const MOST_BLOCKS: usize = 500;

/// `None` if the kernel is better left as it is.
pub(crate) fn widen(thread: OneThread) -> Option<OneGang> {
    preparation::simplify(thread.function);
    let mut flow = Flow::of(thread.function).filter(|it| it.blocks.len() <= MOST_BLOCKS)?;
    preparation::find_quiet_blocks(&mut flow);
    let lanes = preparation::count_lanes(thread, &flow)?;
    let shapes = Shapes::of(thread, &flow, lanes);
    if !preparation::suits_a_gang(&flow, &shapes)
        || (lanes != thread.warp_size && preparation::walks_lists(&flow, &shapes))
    {
        return None;
    }
    let mut writer = Writer::new(thread, &shapes, lanes);
    control::write(&mut writer, &flow);
    let mut instructions = thread.function.instructions().into_iter();
    Some(OneGang {
        function: writer.finish(),
        lanes,
        has_barriers: instructions.any(|it| pauses::reason_for(it) == Some(Pause::Barrier)),
    })
}
