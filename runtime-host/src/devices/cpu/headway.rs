//! How far each running kernel has got, for a run that a time limit may end in mid-launch.
//!
//! One launch can take hours on the CPU device. Once some of its blocks have ended, or have gone
//! through many barriers, that part is worth a verdict, if the report says how small it was. A
//! kernel that shows neither may be stuck, and does not count as checked.

use std::collections::BTreeMap;
use std::sync::Mutex;

use scabbard_abi::cpu::Headway;
use scabbard_recorder::log;
use scabbard_recorder::work::IssuedWork;
use scabbard_trace::{Event, WorkId};

use crate::limit;
use crate::thread::with_state;

struct RunningKernel {
    work: IssuedWork,
    blocks: u64,
    headway: Headway,
}

static RUNNING: Mutex<BTreeMap<WorkId, RunningKernel>> = Mutex::new(BTreeMap::new());

pub(super) fn add(work: IssuedWork, blocks: u64, more: Headway) {
    if !limit::is_a_time() || work.is_left_out {
        return;
    }
    with_state(|_| {
        let mut running = RUNNING.lock().expect("a panic aborts");
        let kernel = running.entry(work.id).or_insert(RunningKernel {
            work,
            blocks,
            headway: Headway::default(),
        });
        kernel.headway.ended_blocks += more.ended_blocks;
        kernel.headway.barriers += more.barriers;
    });
}

pub(super) fn forget(work: IssuedWork) {
    if limit::is_a_time() {
        RUNNING.lock().expect("a panic aborts").remove(&work.id);
    }
}

/// To be called before open stretches are saved, so that those hold all the work that it counts.
pub(crate) fn report() {
    let running = std::mem::take(&mut *RUNNING.lock().expect("a panic aborts"));
    for kernel in running.into_values() {
        let ended = kernel.headway.ended_blocks;
        let barriers = kernel.headway.barriers;
        let mut note = format!(
            "the rest of this launch, which was stopped with {ended} of {} blocks known to have ended",
            kernel.blocks
        );
        if ended == 0 && barriers > 0 {
            note += &format!(", and at least {barriers} barriers passed");
        }
        kernel.work.position.note_unchecked(note);
        if ended > 0 || barriers > 0 {
            log::emit(Event::PartlyRun {
                work: kernel.work.id,
            });
        }
    }
}
