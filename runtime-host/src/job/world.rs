//! This process's place in its job.

use std::sync::Mutex;

use scabbard_api::spmd::Model;
use scabbard_recorder::lock;
use scabbard_trace::{JobEvent, Launch};

use super::events::emit;
use super::library::{self, Membership};

struct World {
    membership: Option<Membership>,
    /// The compiler's summaries of the program, until it is known whether this is rank 0. No other
    /// rank writes them.
    summaries: Vec<&'static [u8]>,
}

static WORLD: Mutex<World> = Mutex::new(World {
    membership: None,
    summaries: Vec::new(),
});

pub(crate) fn has_started() -> bool {
    lock(&WORLD).membership.is_some()
}

pub(super) fn rank() -> Option<u32> {
    Some(lock(&WORLD).membership?.rank)
}

pub(super) fn launch() -> Option<Launch> {
    let Membership { rank, size } = lock(&WORLD).membership?;
    Some(Launch { rank, size })
}

pub(super) fn size() -> Option<u32> {
    Some(lock(&WORLD).membership?.size)
}

pub(crate) fn add_summary(bytes: &'static [u8]) {
    let mut world = lock(&WORLD);
    match world.membership {
        None => world.summaries.push(bytes),
        Some(Membership { rank: 0, .. }) => emit(JobEvent::Summary(bytes.into())),
        Some(_) => {}
    }
}

/// Finds out the rank, once. False if the library has not been started.
pub(super) fn identify(model: Model) -> bool {
    let mut world = lock(&WORLD);
    if world.membership.is_some() {
        return true;
    }
    let Some(Membership { rank, size }) = library::world_membership(model) else {
        return false;
    };
    world.membership = Some(Membership { rank, size });
    emit(JobEvent::Rank { rank, size });
    let summaries = std::mem::take(&mut world.summaries);
    if rank == 0 {
        for bytes in summaries {
            emit(JobEvent::Summary(bytes.into()));
        }
    }
    true
}
