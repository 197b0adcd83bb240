//! Windows and symmetric memory, and the calls that reach into another rank's.

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{Role, Timing};

use super::Communication;
use super::buffers::{AT_THE_TARGET, COMPARED, RECEIVED, SENT};
use crate::accesses::INT_BYTES;
use crate::handles::{KnownWindow, RankGroup};
use crate::machine::Machine;
use crate::memory::Place;
use crate::pending::Owner;
use crate::remote::{HandoffSide, Means, RemoteCall};
use crate::value::{Scalar, Value, hash};

/// What one rank's one-sided call does at its target.
#[derive(Clone, Copy)]
struct RemoteEffect {
    reads: bool,
    writes: bool,
    is_atomic: bool,
    /// The window or context, and the target, by which a flush covers it.
    scope: Scalar,
    to: Scalar,
}

impl Machine<'_> {
    pub(super) fn allocate_symmetric(&mut self, call: Communication) -> Value {
        self.all_meet(call);
        let block = if call.has(Role::Count) {
            self.allocate(Value::default()).into()
        } else {
            self.give_memory(call)
        };
        self.exposure.expose(block.on(0).object);
        block
    }

    pub(super) fn make_window(&mut self, call: Communication) {
        let base = if call.has(Role::BaseOut) {
            self.give_memory(call)
        } else {
            call.value(Role::Base).cloned().unwrap_or_default()
        };
        let groups = self.groups_of(call);
        let mut by_group = FxHashMap::default();
        let handle = Value::by_rank(self.state.ranks, |rank| {
            self.exposure.expose(base.on(rank).object);
            let group = groups[rank].as_ref();
            let id = group.map(|group| group.id);
            if let Some(known) = by_group.get(&id) {
                return *known;
            }
            let new = self.add_window(call, group, &base);
            by_group.insert(id, new);
            new
        });
        self.all_meet(call);
        self.give_handle(call, Role::Out, &handle);
    }

    /// Returns its handle.
    fn add_window(
        &mut self,
        call: Communication,
        group: Option<&RankGroup>,
        base: &Value,
    ) -> Scalar {
        // Where other ranks' memory is, is known only if they are here too.
        let are_all_here = group.is_some_and(|group| group.is_within(self.state.ranks));
        let window = KnownWindow {
            group: group.cloned(),
            base: if are_all_here {
                base.clone()
            } else {
                Value::number(0)
            },
            unit: call.value(Role::Unit).cloned().unwrap_or_default(),
        };
        let object = self.next_serial();
        self.handles.windows.insert(object, window);
        Scalar::address(object)
    }

    /// The target, and the first byte there.
    fn target(&self, call: Communication, rank: usize) -> Option<(usize, Scalar)> {
        let target = self
            .group_of(call, rank)?
            .member(call.get(Role::To, rank)?)?;
        let Some(window) = call.get(Role::Window, rank) else {
            return Some((target, call.get(Role::Remote, rank)?));
        };
        let window = self.handles.windows.get(&window.object)?;
        let unit = window.unit.on(target).as_number()?;
        let offset = call.number(Role::Offset, rank)?.wrapping_mul(unit);
        Some((target, window.base.on(target).plus(offset)))
    }

    pub(super) fn reach_out(
        &mut self,
        call: Communication,
        reads: bool,
        writes: bool,
        is_atomic: bool,
    ) -> Value {
        let request = self.new_request(call);
        let data = self.own_arrival(call);
        if reads && is_atomic {
            self.hand_off_to_any(HandoffSide::Acquire, Means::Flag);
        }
        for rank in self.running() {
            if self.names_no_process(call, Role::To, rank) {
                continue;
            }
            let no_operation = self.handles.abi.no_operation();
            let only_fetches = call
                .get(Role::Op, rank)
                .is_some_and(|op| self.handles.is(op, no_operation));
            let scope = call
                .get(Role::Window, rank)
                .or(call.get(Role::Context, rank));
            let reach = RemoteEffect {
                reads,
                writes: writes && !only_fetches,
                is_atomic,
                scope: scope.unwrap_or_default(),
                to: call.get(Role::To, rank).unwrap_or_default(),
            };
            let sides = [(SENT, reach.writes.into()), (COMPARED, 1), (RECEIVED, 1)];
            let uses = self.buffers(call, rank, &sides);
            let mut owners = vec![Owner::Flush(reach.scope, reach.to)];
            if call.has(Role::Signal) {
                owners.push(Owner::Signal);
            }
            self.own(call, rank, uses, request, owners);
            self.deliver(call, rank, 1, &data);
            if reads {
                self.note_a_read_of_exposed_memory(rank);
            }
            if self.follows_operations() {
                self.access_the_target(call, rank, reach, request);
            }
        }
        // Such a write may be a flag that its target waits for.
        if writes && (is_atomic || !call.is_mpi()) {
            self.hand_off_to_any(HandoffSide::Release, Means::Flag);
        }
        if call.is_mpi() || !reads {
            Value::number(0)
        } else {
            data
        }
    }

    /// Does nothing unless the target and its bytes are known.
    fn access_the_target(
        &mut self,
        call: Communication,
        rank: usize,
        reach: RemoteEffect,
        request: u64,
    ) {
        let Some((target, start)) = self.target(call, rank) else {
            return;
        };
        let Some((mut datatype, count)) = self.amount(call, rank, AT_THE_TARGET) else {
            return;
        };
        if datatype.first_block.is_none() && call.is_strided(Role::Stride, rank) {
            datatype.first_block = Some(1);
        }
        let Some(what) = self.bytes_at(start, datatype, count, target, reach.writes) else {
            return;
        };
        let mut owners = Vec::new();
        if reach.reads {
            // What has been fetched is done at the target too.
            owners.push(Owner::Flush(reach.scope, reach.to));
            if let Some(out) = call.get(Role::Request, rank) {
                owners.push(Owner::Request(request, Place::new(out, INT_BYTES)));
            }
        } else {
            owners.push(Owner::RemoteFlush(reach.scope, reach.to));
        }
        let serial = self.begin(rank, call.name, owners, &[]);
        let atomic = reach.is_atomic.then(|| {
            let alignment = start.number.rem_euclid(datatype.size as i64);
            hash((datatype.basic, alignment))
        });
        let remote = RemoteCall {
            name: call.name.into(),
            serial,
            atomic,
        };
        self.note_exposed(rank, target, what, Some(remote));
        let returns_when_done = matches!(call.row.timing, Timing::Blocking | Timing::Stream);
        if (reach.reads && returns_when_done) || call.has(Role::Signal) {
            let now = self.now();
            self.state
                .pending
                .remove(|operation| operation.serial == serial);
            self.exposure.note_completion(serial, now);
        }
    }
}
