//! The calls that complete and order one-sided operations: fences, flushes, locks and flags.

use scabbard_api::spmd::{Kind, Role, describe};

use super::Communication;
use crate::accesses::INT_BYTES;
use crate::handles::RankGroup;
use crate::machine::Machine;
use crate::pending::Owner;
use crate::remote::{HandoffSide, Means};
use crate::value::{Scalar, Value};

/// Where a flush completes operations.
#[derive(Clone, Copy, PartialEq)]
enum FlushedAt {
    Origin,
    Target,
    BothEnds,
}

/// Unless both are known, and differ.
fn may_be_one(first: Scalar, second: Scalar) -> bool {
    first == second || first.term != 0 || second.term != 0
}

impl Machine<'_> {
    /// For a collective that moves no data.
    pub(super) fn all_meet(&mut self, call: Communication) {
        let groups = self.groups_of(call);
        for rank in self.running() {
            self.record_collective(call, rank, groups[rank].as_ref(), None);
            self.add_collective_steps(call, rank, groups[rank].as_ref(), None);
        }
        self.meet(&groups, true);
    }

    fn flush(&mut self, call: Communication, scope: &Value, flushed: FlushedAt) {
        if let Some(team) = &mut self.team {
            team.has_waited = true;
        }
        for rank in self.running() {
            let to = call.get(Role::To, rank);
            let is_covered = |their_scope, target| {
                may_be_one(scope.on(rank), their_scope)
                    && to.is_none_or(|to| may_be_one(to, target))
            };
            self.complete(rank, |owner| match *owner {
                Owner::Flush(scope, target) => {
                    flushed != FlushedAt::Target && is_covered(scope, target)
                }
                Owner::RemoteFlush(scope, target) => {
                    flushed != FlushedAt::Origin && is_covered(scope, target)
                }
                _ => false,
            });
        }
    }

    /// The window or context that the call is on.
    fn scope_of(&self, call: Communication) -> Value {
        if let Some(handle) = call.value(Role::Window).or(call.value(Role::Context)) {
            handle.clone()
        } else if let Some(freed) = call.value(Role::Out) {
            self.load(freed, self.handles.abi.handle_bytes())
        } else {
            Value::number(0)
        }
    }

    fn lock(&mut self, call: Communication) {
        let exclusive = self.handles.abi.exclusive_lock();
        let may_exclude = |rank| match call.get(Role::Exclusivity, rank) {
            Some(kind) => kind.as_number().is_none_or(|kind| kind == exclusive),
            None => false,
        };
        if !call.is_mpi() || self.running().any(may_exclude) {
            self.exposure.note_an_exclusive_lock();
        }
        self.take_a_lock();
    }

    /// With the group that a post or a start names.
    fn hand_off_in_an_epoch(&mut self, call: Communication, side: HandoffSide) {
        for rank in self.running() {
            let handle = call.get(Role::Group, rank).unwrap_or_default();
            let group = self.handles.groups.get(&handle.object);
            let peers = group.filter(|group| group.is_exact).map(RankGroup::ranks);
            self.hand_off(rank, side, Means::Epoch, peers);
        }
    }

    pub(super) fn synchronise(&mut self, call: Communication) -> Value {
        let scope = self.scope_of(call);
        match call.row.kind {
            Kind::Flush { is_local: true } => self.flush(call, &scope, FlushedAt::Origin),
            Kind::Flush { is_local: false } => self.flush(call, &scope, FlushedAt::BothEnds),
            Kind::Order => self.flush(call, &scope, FlushedAt::Target),
            Kind::Fence => {
                // Programs rely on SHMEM's barrier to complete every context, and not just its own.
                let scope = if call.is_mpi() {
                    scope
                } else {
                    Value::default()
                };
                self.flush(call, &scope, FlushedAt::BothEnds);
                self.all_meet(call);
            }
            Kind::FreeWindow => {
                self.flush(call, &scope, FlushedAt::BothEnds);
                // Its own argument is only the handle's address.
                self.all_meet(Communication {
                    name: call.name,
                    row: describe("MPI_Win_fence").expect("it is described"),
                    arguments: &[Value::number(0), scope],
                });
            }
            Kind::Lock => self.lock(call),
            Kind::Unlock => {
                self.flush(call, &scope, FlushedAt::BothEnds);
                self.give_up_a_lock();
            }
            Kind::EndAccess => {
                self.flush(call, &scope, FlushedAt::BothEnds);
                self.hand_off_to_any(HandoffSide::Release, Means::Epoch);
            }
            Kind::Post => self.hand_off_in_an_epoch(call, HandoffSide::Release),
            Kind::BeginAccess | Kind::EndExposure => {
                self.hand_off_in_an_epoch(call, HandoffSide::Acquire);
            }
            // The rest wait for another rank.
            _ => {
                for rank in self.running() {
                    self.complete(rank, |owner| *owner == Owner::Signal);
                }
                self.hand_off_to_any(HandoffSide::Acquire, Means::Flag);
            }
        }
        let answer = self.own_arrival(call);
        self.give(call, Role::Flag, INT_BYTES, &answer);
        if !call.is_mpi() && matches!(call.row.kind, Kind::Watch | Kind::Lock) {
            answer
        } else {
            Value::number(0)
        }
    }
}
