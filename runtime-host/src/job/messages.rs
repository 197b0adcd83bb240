//! Sends and receives. Messages between two ranks with one tag cannot overtake each other, so they are matched by count.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use scabbard_api::spmd::{Model, Role};
use scabbard_trace::{JobEvent, Turn};

use super::groups::Group;
use super::library::Mpi;
use super::requests::{Ending, Order, Plan};
use super::{Invocation, emit, job, number_for};
use crate::thread::State;

/// The source and the tag that a receive found, or `None` if it was cancelled.
pub(super) type Envelope = Option<[i64; 2]>;

#[derive(Clone)]
pub(super) struct Receive {
    group: Arc<Group>,
    source_and_tag: [i64; 2],
}

#[derive(Clone, Default)]
pub(super) struct Message {
    channel: Option<u64>,
    receive: Option<Receive>,
}

fn own_rank() -> Option<u32> {
    job().identity.map(|(rank, _)| rank)
}

impl Message {
    pub(super) fn start(&self, state: &mut State) -> Ending {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        // Sends are in the trace in order already, and equal numbers compress better.
        self.channel
            .into_iter()
            .for_each(|channel| emit(JobEvent::Post { actor: state.actor(), channel, turn: Turn::InOrder(0) }));
        self.receive
            .clone()
            .map_or(Ending::Nothing, |it| Ending::Receive(it, Turn::InOrder(SERIALS.fetch_add(1, Relaxed))))
    }
}

impl Receive {
    pub(super) fn has_a_wildcard(&self) -> bool {
        self.source_and_tag.iter().any(|it| *it < 0)
    }

    pub(super) fn channel(&self, found: Option<Envelope>) -> Option<u64> {
        let [source, tag] = found.unwrap_or(Some(self.source_and_tag))?;
        Some(number_for((self.group.id, self.group.peer(source), own_rank(), tag)))
    }
}

pub(super) fn plan(it: Invocation) -> Option<Plan> {
    let is_mpi = it.what.model == Model::Mpi;
    let peer = |role| it.int(role).filter(|peer| !is_mpi || *peer != Mpi::get().abi.no_process());
    let (to, from, mut message) = (peer(Role::To), peer(Role::From), Message::default());
    if let Some(group) = is_mpi.then(|| it.group()).flatten() {
        message.channel =
            to.zip(it.int(Role::Tag)).map(|(to, tag)| number_for((group.id, own_rank(), group.peer(to), tag)));
        message.receive =
            from.zip(it.int(Role::RecvTag)).map(|(from, tag)| Receive { group, source_and_tag: [from, tag] });
    }
    let buffers = [(Role::Send, to), (Role::Recv, from)]
        .into_iter()
        .filter_map(|(role, peer)| it.buffer(role, peer.is_some().into()));
    Some(Plan { name: it.name(), buffers: buffers.collect(), order: Order::Message(message) })
}
