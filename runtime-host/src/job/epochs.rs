//! What completes one-sided operations, and orders the ranks around them: flushes, fences, locks,
//! MPI's access and exposure epochs, and waits for flags.
//!
//! Who had a lock first, and which write a wait saw, are judged by `clock`. So that order is the
//! run's own, and a race that needs another can be missed.

use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Kind, Model, Role, Timing};
use scabbard_recorder::lock;
use scabbard_trace::{Delivery, Operation, RemotePlace, SendMode, Stage, Turn};

use super::call::{JobCall, OnReturn, SUCCESS, on_return};
use super::clock::now;
use super::events::{await_on, number_for, post_to};
use super::library::Mpi;
use super::outstanding::{self, Completion};
use super::progress::{self, OperationId};
use super::{epoch_rules, groups, rounds, windows, world};
use crate::thread::State;

#[derive(Default)]
struct WindowEpochs {
    /// By target, or `None` for all.
    locks: FxHashMap<Option<u32>, WindowLock>,
    access: Pairings,
    exposure: Pairings,
}

struct WindowLock {
    /// Where to post at the unlock.
    channels: Vec<u64>,
    /// A time at which it was held.
    time: u64,
}

/// The epochs in which this rank has been on one side.
#[derive(Default)]
struct Pairings {
    /// Those of the latest.
    peers: Vec<u32>,
    /// How many there have been with each peer.
    counts: FxHashMap<u32, u64>,
    /// What the end of the latest waits for.
    awaited: Vec<OperationId>,
}

#[derive(Clone, Copy, PartialEq)]
enum EpochSide {
    Origin,
    Target,
}

/// By window.
static EPOCHS: LazyLock<Mutex<FxHashMap<u64, WindowEpochs>>> = LazyLock::new(Mutex::default);

fn with_epochs<Output>(window: u64, body: impl FnOnce(&mut WindowEpochs) -> Output) -> Output {
    body(lock(&EPOCHS).entry(window).or_default())
}

pub(super) fn synchronise(state: &mut State, call: JobCall) -> OnReturn {
    let scope = windows::scope_of(call)?;
    let target = if call.has(Role::To) {
        Some(windows::target_of(call)?)
    } else {
        None
    };
    if call.model() == Model::Mpi {
        epoch_rules::check(call, scope, target);
    }
    match call.description.kind {
        Kind::Flush { is_local } => {
            let completion = if is_local {
                Completion::Here
            } else {
                Completion::AtTheTarget
            };
            observe_on_return(outstanding::flush(state, Some(scope), target, completion))
        }
        Kind::Fence | Kind::FreeWindow => flush_and_meet(state, call, scope),
        Kind::Order => {
            outstanding::fence(state, scope);
            None
        }
        Kind::Lock if call.model() == Model::Mpi => lock_window(call, scope, target),
        Kind::Lock => lock_variable(call),
        Kind::Unlock => unlock(state, call, scope, target),
        Kind::BeginAccess => await_peers(call, pair_up(call, scope, EpochSide::Origin, true)?),
        Kind::EndAccess => end_access(
            state,
            scope,
            pair_up(call, scope, EpochSide::Origin, false)?,
        ),
        Kind::Post => {
            for pair in pair_up(call, scope, EpochSide::Target, true)? {
                post_to(state, pair.channel, Turn::Numbered(pair.number));
            }
            None
        }
        Kind::EndExposure => await_peers(call, pair_up(call, scope, EpochSide::Target, false)?),
        _ => watch_flags(call),
    }
}

fn observe_on_return(flags: Vec<RemotePlace>) -> OnReturn {
    on_return(move |state, _| outstanding::observe(state, flags))
}

fn flush_and_meet(state: &mut State, call: JobCall, scope: u64) -> OnReturn {
    let flags = outstanding::flush(state, Some(scope), None, Completion::AtTheTarget);
    let group = match call.model() {
        Model::Mpi => windows::group_of(call),
        _ => groups::of(call),
    };
    if call.description.kind == Kind::FreeWindow {
        windows::free(call, scope);
        lock(&EPOCHS).remove(&scope);
    }
    windows::free_symmetric(call);
    let stage = match call.description.timing {
        Timing::Stream => Stage::NonBlocking,
        _ => Stage::Blocking,
    };
    let barrier = rounds::barrier(state, call, group, stage);
    on_return(move |state, _| {
        barrier.finish(state, None);
        outstanding::observe(state, flags);
    })
}

/// Only an exclusive lock orders anything. The locks on all targets have channels of their own, so
/// as to cost no more.
fn lock_window(call: JobCall, window: u64, target: Option<u32>) -> OnReturn {
    let mpi = Mpi::get();
    if call.int(Role::Assertion)? & mpi.abi.no_check() != 0 {
        return None;
    }
    let exclusive = |target: Option<u32>| number_for((window, true, target));
    let shared = |target: Option<u32>| number_for((window, false, target));
    let mut awaited = vec![exclusive(target)];
    let channels = if call.int(Role::Exclusivity) == Some(mpi.abi.exclusive_lock()) {
        awaited.extend([shared(target), shared(None)]);
        vec![exclusive(target), exclusive(None)]
    } else {
        vec![shared(target)]
    };
    on_return(move |state, result| {
        if result != SUCCESS {
            return;
        }
        if let (Some(rank), Some(handle)) = (call.get(Role::To), call.handle(Role::Window)) {
            mpi.make_sure_of_lock(rank, handle);
        }
        let time = now();
        for channel in awaited {
            await_on(state, channel, Turn::At(time));
        }
        with_epochs(window, |epochs| {
            epochs.locks.insert(target, WindowLock { channels, time })
        });
    })
}

/// OpenSHMEM's lock is a symmetric variable, and one lock for all ranks.
fn channel_of_variable(call: JobCall) -> Option<u64> {
    let place = windows::place_of(call, Role::Remote, 0)?;
    Some(number_for((place.space, place.displacement)))
}

fn lock_variable(call: JobCall) -> OnReturn {
    let channel = channel_of_variable(call)?;
    on_return(move |state, result| {
        if result == SUCCESS {
            await_on(state, channel, Turn::At(now()));
        }
    })
}

fn unlock(state: &mut State, call: JobCall, scope: u64, target: Option<u32>) -> OnReturn {
    let flags = outstanding::flush(state, Some(scope), target, Completion::AtTheTarget);
    if call.model() == Model::Mpi {
        if let Some(held) = with_epochs(scope, |epochs| epochs.locks.remove(&target)) {
            for channel in held.channels {
                post_to(state, channel, Turn::At(held.time));
            }
        }
    } else if let Some(channel) = channel_of_variable(call) {
        post_to(state, channel, Turn::At(now()));
    }
    observe_on_return(flags)
}

/// Where an origin and a target meet, at the start or at the end of an epoch.
struct EpochPair {
    peer: u32,
    channel: u64,
    /// Which of the two ranks' epochs it is.
    number: u64,
}

impl WindowEpochs {
    fn of_side(&mut self, side: EpochSide) -> &mut Pairings {
        match side {
            EpochSide::Origin => &mut self.access,
            EpochSide::Target => &mut self.exposure,
        }
    }
}

/// To the search for deadlocks, a target sends each origin a message when it opens its epoch, and an
/// origin sends one when it closes its own. Each side waits for the other's as it closes.
///
/// With the `new_peers` of an epoch that opens, returns what its end will wait for.
fn begin_exchanges(
    call: JobCall,
    group: u64,
    side: EpochSide,
    new_peers: Option<&[u32]>,
) -> Vec<OperationId> {
    let site = progress::call_site(call.name(), call.position());
    let is_origin = side == EpochSide::Origin;
    let send_to = |peers: &[u32]| {
        for to in peers.iter().copied() {
            let tag = is_origin.into();
            progress::begin(
                site,
                Operation::Send {
                    group,
                    to,
                    tag,
                    mode: SendMode::Epoch,
                    amount: None,
                },
            );
        }
    };
    let Some(peers) = new_peers else {
        let (peers, awaited) = with_epochs(group, |epochs| {
            let pairings = epochs.of_side(side);
            (pairings.peers.clone(), pairings.awaited.clone())
        });
        if is_origin {
            send_to(&peers);
        }
        progress::wait_also_for(&awaited);
        return Vec::new();
    };
    if !is_origin {
        send_to(peers);
        progress::take_begun();
    }
    for from in peers.iter().copied().map(Some) {
        let tag = Some((!is_origin).into());
        progress::begin(
            site,
            Operation::Receive {
                group,
                from,
                tag,
                takes: true,
                amount: None,
            },
        );
    }
    progress::take_begun()
}

fn pair_up(call: JobCall, window: u64, side: EpochSide, begins: bool) -> Option<Vec<EpochPair>> {
    let own = world::rank()?;
    let mut new_peers = None;
    if begins {
        new_peers = Mpi::get().members_of_group(call.handle(Role::Group)?);
    }
    let awaited = begin_exchanges(call, window, side, new_peers.as_deref());
    with_epochs(window, |epochs| {
        let pairings = epochs.of_side(side);
        if let Some(peers) = new_peers {
            pairings.awaited = awaited;
            for peer in &peers {
                *pairings.counts.entry(*peer).or_default() += 1;
            }
            pairings.peers = peers;
        }
        let mut pairs = Vec::new();
        for &peer in &pairings.peers {
            let origin_and_target = match side {
                EpochSide::Origin => [own, peer],
                EpochSide::Target => [peer, own],
            };
            let channel = number_for((window, begins, origin_and_target));
            pairs.push(EpochPair {
                peer,
                channel,
                number: pairings.counts[&peer],
            });
        }
        Some(pairs)
    })
}

fn await_peers(call: JobCall, pairs: Vec<EpochPair>) -> OnReturn {
    on_return(move |state, _| {
        if call.has_answered_no() {
            return;
        }
        for pair in pairs {
            await_on(state, pair.channel, Turn::Numbered(pair.number));
        }
    })
}

/// The writes have reached a target only when it has ended its own epoch.
fn end_access(state: &mut State, window: u64, pairs: Vec<EpochPair>) -> OnReturn {
    let flags = outstanding::flush(state, Some(window), None, Completion::Here);
    for EpochPair {
        peer,
        channel,
        number,
    } in pairs
    {
        outstanding::deliver_writes(state, window, peer, Delivery::With { channel, number });
        post_to(state, channel, Turn::Numbered(number));
    }
    observe_on_return(flags)
}

/// A wait for, or a look at, flags in this rank's own memory.
fn watch_flags(call: JobCall) -> OnReturn {
    let own = world::rank().unwrap_or(0);
    let count = call.count(Role::Count).unwrap_or(1);
    let (_, size) = call.description.element?;
    on_return(move |state, result| {
        let is_a_failed_test = result == 0 && call.program.name.ends_with("_test");
        if is_a_failed_test {
            return;
        }
        if let Some(first) = windows::place_of(call, Role::Remote, own) {
            let flags = (0..count).map(|index| RemotePlace {
                displacement: first.displacement + index * size,
                ..first
            });
            outstanding::observe(state, flags);
        }
        outstanding::release_signalling(state);
    })
}
