//! Communicators and teams, under numbers that all their members agree on without talking.
//!
//! A handle means nothing to another rank. So a group's number is made of its members, its parent,
//! and how many like it that parent has had. If its creation was not seen, only the members are
//! known, and two such groups with the same members are taken for one.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Model, MpiAbi, Role};
use scabbard_recorder::lock;

use super::call::JobCall;
use super::events::number_for;
use super::library::{self, Mpi};
use super::world;

const NVSHMEM_TEAM_WORLD: u64 = 0;

pub(super) struct Group {
    pub(super) id: u64,
    /// As ranks of the world: those that a rank in a call stands for. For NCCL, only their number
    /// is known.
    pub(super) peers: Vec<u32>,
    /// This rank's place among them, unless they are the other side of an intercommunicator.
    pub(super) own: Option<u32>,
    /// The first rank of this rank's own side, which tells an intercommunicator's two sides apart.
    pub(super) leader: u32,
    /// This rank's own side of an intercommunicator. Otherwise it is empty.
    pub(super) side: Vec<u32>,
    /// Whether its members are sure to have the same `id`.
    pub(super) is_agreed: bool,
    collectives: AtomicU64,
}

impl Group {
    pub(super) fn peer(&self, rank: i64) -> Option<u32> {
        self.peers.get(usize::try_from(rank).ok()?).copied()
    }

    pub(super) fn next_collective(&self) -> u64 {
        self.collectives.fetch_add(1, Relaxed)
    }

    /// The copy has collectives of its own.
    pub(super) fn copy_as(&self, id: u64) -> Self {
        Self {
            id,
            peers: self.peers.clone(),
            side: self.side.clone(),
            collectives: 0.into(),
            ..*self
        }
    }
}

/// By model and handle. An active set, or a world that has no handle, has a number made of its
/// bounds.
type KnownGroups = FxHashMap<(u8, u64), Option<Arc<Group>>>;

static KNOWN: LazyLock<Mutex<KnownGroups>> = LazyLock::new(Mutex::default);

/// The call's communicator, team or active set, or else the world.
pub(super) fn of(call: JobCall) -> Option<Arc<Group>> {
    let model = call.model();
    let handle = match (model, call.handle(Role::Comm)) {
        (Model::Mpi, None) => Some(Mpi::get().world),
        (Model::Nvshmem, Some(NVSHMEM_TEAM_WORLD)) => None,
        (_, handle) => handle,
    };
    let key = match handle {
        Some(handle) => (model as u8, handle),
        None => {
            let everyone = world::size().map(ActiveSet::everyone);
            let set = ActiveSet::of(call).filter(|set| Some(*set) != everyone);
            (model as u8, number_for(set))
        }
    };
    match lock(&KNOWN).get(&key) {
        // NCCL answers no question about a communicator until it is ready.
        Some(None) if model == Model::Nccl => {}
        Some(known) => return known.clone(),
        None => {}
    }
    let is_predefined = handle.is_none_or(|handle| {
        model == Model::Shmem
            || (model == Model::Mpi
                && [Mpi::get().world, Mpi::get().own_communicator()].contains(&handle))
    });
    let group = ask_library(call, handle).map(|mut group| {
        // In a job of one rank, only this tells the two predefined communicators apart.
        let is_own = model == Model::Mpi && handle == Some(Mpi::get().own_communicator());
        group.id = number_for((group.id, is_predefined, handle.is_some(), is_own));
        group.is_agreed &= is_predefined;
        Arc::new(group)
    });
    let mut known = lock(&KNOWN);
    let entry = known.entry(key).or_default();
    if entry.is_none() {
        *entry = group;
    }
    entry.clone()
}

pub(super) fn remember(model: Model, handle: u64, group: Option<Arc<Group>>) {
    lock(&KNOWN).insert((model as u8, handle), group);
}

pub(super) fn forget(model: Model, handle: u64) {
    lock(&KNOWN).remove(&(model as u8, handle));
}

/// The group's `id` tells only its members. The caller must add what tells it from others with the
/// same.
pub(super) fn ask_library(call: JobCall, handle: Option<u64>) -> Option<Group> {
    let model = call.model();
    let (members, others) = match (model, handle) {
        (Model::Mpi, Some(handle)) if Mpi::get().is(handle, MpiAbi::no_communicator) => {
            return None;
        }
        (Model::Mpi, Some(handle)) => Mpi::get().members(handle)?,
        (Model::Nccl, _) => return ask_nccl(handle?),
        (_, Some(team)) => (library::team_members(model, team)?, None),
        (_, None) => {
            let size = world::size()?;
            let set = ActiveSet::of(call).unwrap_or(ActiveSet::everyone(size));
            (set.members(size), None)
        }
    };
    let mut sides = [Some(&members), others.as_ref()];
    sides.sort();
    let id = number_for((model as u8, sides));
    let own_rank = world::rank();
    let own = match others {
        Some(_) => None,
        None => members.iter().position(|rank| Some(*rank) == own_rank),
    };
    // A process that was spawned or connected to has no rank in this world.
    let size = world::size().unwrap_or(u32::MAX);
    let is_within_the_job = members
        .iter()
        .chain(others.iter().flatten())
        .all(|rank| *rank < size);
    if !is_within_the_job {
        call.report_gap("communication with processes outside this job, through");
    }
    Some(Group {
        id,
        side: if others.is_some() {
            members.clone()
        } else {
            Vec::new()
        },
        leader: members.first().copied().unwrap_or(0),
        peers: others.unwrap_or(members),
        own: own.map(|place| place as u32),
        is_agreed: is_within_the_job,
        collectives: 0.into(),
    })
}

fn ask_nccl(communicator: u64) -> Option<Group> {
    let membership = library::nccl_membership(communicator)?;
    Some(Group {
        id: number_for((Model::Nccl as u8, membership.size)),
        peers: (0..membership.size).collect(),
        own: Some(membership.rank),
        leader: 0,
        side: Vec::new(),
        is_agreed: world::size() == Some(membership.size),
        collectives: 0.into(),
    })
}

/// How OpenSHMEM's oldest collectives name their members.
#[derive(Clone, Copy, PartialEq, Hash)]
struct ActiveSet {
    first: i64,
    log_stride: i64,
    count: i64,
}

impl ActiveSet {
    fn of(call: JobCall) -> Option<Self> {
        Some(Self {
            first: call.int(Role::First)?,
            log_stride: call.int(Role::LogStride)?,
            count: call.int(Role::Members)?,
        })
    }

    fn everyone(world_size: u32) -> Self {
        Self {
            first: 0,
            log_stride: 0,
            count: world_size.into(),
        }
    }

    /// Bad arguments must neither overflow the shift nor make a huge list.
    fn members(self, world_size: u32) -> Vec<u32> {
        let shift = self.log_stride as u32 % u32::BITS;
        let indices = 0..self.count.min(world_size.into());
        indices
            .map(|index| (self.first + (index << shift)) as u32)
            .collect()
    }
}
