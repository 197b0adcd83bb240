//! Collective calls: what they add to each rank's history, and what they deliver.

use scabbard_api::spmd::{Model, Pattern, Role, Timing};

use super::Communication;
use super::buffers::{BufferRoles, RECEIVED, SENT};
use crate::arithmetic::times;
use crate::finding::{DraftFinding, FindingKind};
use crate::handles::RankGroup;
use crate::history::{CollectiveRecord, Signature};
use crate::machine::Machine;
use crate::memory::Place;
use crate::remote::{HandoffSide, Means};
use crate::value::{Scalar, each, only};

/// What a collective puts in one rank's buffer.
enum Received {
    /// What the root has there.
    Copy {
        root: usize,
        from: Place,
    },
    Unknown {
        blocks: u64,
    },
}

/// Whether every member receives the same data.
fn gives_all_the_same(pattern: Pattern) -> bool {
    matches!(
        pattern,
        Pattern::Broadcast | Pattern::AllGather | Pattern::AllReduce
    )
}

impl Machine<'_> {
    fn signature(&self, call: Communication, rank: usize, side: BufferRoles) -> Option<Signature> {
        let pointer = call.get(side.pointer, rank)?;
        if call.is_mpi() && pointer.as_number() == Some(self.handles.abi.in_place()) {
            return None;
        }
        let (datatype, count) = self.amount(call, rank, side)?;
        Some(Signature {
            basic_type: datatype.basic?,
            count: times(count, datatype.count),
        })
    }

    /// Adds the call to the rank's history.
    pub(super) fn record_collective(
        &mut self,
        call: Communication,
        rank: usize,
        group: Option<&RankGroup>,
        signature: Option<Signature>,
    ) {
        let Some(group) = group else {
            let what = "the collectives on a communicator whose members are not known";
            self.findings.note(what.into(), self.site);
            return;
        };
        let is_a_kernels_repeat = self
            .kernel
            .as_ref()
            .is_some_and(|kernel| !kernel.is_first_thread());
        let copies = match &self.team {
            Some(team) => team.copies_of_call(self.site),
            None => 1,
        };
        if is_a_kernels_repeat || copies == 0 {
            return;
        }
        // The profiling and large-count forms of a call match the plain one.
        let name = call.name.trim_start_matches('P').trim_end_matches("_c");
        let record = CollectiveRecord {
            name: name.into(),
            site: self.site,
            communicator: group.id,
            members: group.ranks(),
            root: call.get(Role::Root, rank).unwrap_or_default(),
            operator: call.get(Role::Op, rank).unwrap_or_default(),
            signature,
            exchanges: self.exchanges(call, rank, group),
            parting: self.state.parting(),
        };
        self.handles.has_vector_collectives |= !record.exchanges.is_empty();
        self.handles.collectives.insert(group.ranks());
        for record in std::iter::repeat_n(record, copies) {
            self.state.histories.push(rank, record);
        }
    }

    /// Adds the order that a collective gives. `groups` is by rank.
    pub(super) fn meet(&mut self, groups: &[Option<RankGroup>], is_a_barrier: bool) {
        let is_in_the_world =
            |rank: usize| groups[rank].as_ref().map(RankGroup::ranks) == Some(self.world);
        if is_a_barrier && self.running().all(is_in_the_world) {
            self.pass_a_barrier();
        } else {
            for rank in self.running() {
                let exact_group = groups[rank].as_ref().filter(|group| group.is_exact);
                let members = exact_group.map(RankGroup::ranks);
                self.hand_off(rank, HandoffSide::Release, Means::Collective, members);
                self.hand_off(rank, HandoffSide::Acquire, Means::Collective, members);
            }
        }
    }

    pub(super) fn groups_of(&self, call: Communication) -> Vec<Option<RankGroup>> {
        each(self.world)
            .map(|rank| self.group_of(call, rank))
            .collect()
    }

    pub(super) fn take_part(&mut self, call: Communication, pattern: Pattern) {
        let request = self.new_request(call);
        let groups = self.groups_of(call);
        let mut data = self.arrival(call, |rank| {
            let group = groups[rank].as_ref().map_or(0, |group| group.id);
            gives_all_the_same(pattern).then_some(group)
        });
        if pattern == Pattern::AllReduce {
            data = data.map(self.state.ranks, |data| Scalar {
                may_be_reduced: true,
                ..data
            });
        }
        let mut deliveries = Vec::new();
        for rank in self.running() {
            let received = self.contribute(call, pattern, rank, groups[rank].as_ref(), request);
            deliveries.push((rank, received));
        }
        for (rank, received) in deliveries {
            match received {
                Received::Copy { root, .. } if root == rank => {}
                Received::Copy { root, from } => {
                    let to = call.get(Role::Recv, rank).unwrap_or_default();
                    self.copy(only(rank), to, from, Some(root));
                }
                Received::Unknown { blocks } => self.deliver(call, rank, blocks, &data),
            }
        }
        // NVSHMEM's work on streams is followed as if it were done at once.
        let is_done = call.row.timing == Timing::Blocking || call.row.model == Model::Nvshmem;
        self.meet(&groups, pattern.is_a_barrier() && is_done);
    }

    /// Records one rank's call, and takes hold of its buffers.
    fn contribute(
        &mut self,
        call: Communication,
        pattern: Pattern,
        rank: usize,
        group: Option<&RankGroup>,
        request: u64,
    ) -> Received {
        let root = call
            .get(Role::Root, rank)
            .and_then(|root| group?.member(root));
        let exact_group = group.filter(|group| group.is_exact);
        let members = exact_group.map_or(1, |group| group.members.len() as u64);
        let [root_sends, root_receives] = pattern.blocks(true, members);
        let [others_send, others_receive] = pattern.blocks(false, members);
        // These are the blocks that the rank is certain to use.
        let (sends, receives) = match root {
            Some(root) if root == rank => (root_sends, root_receives),
            Some(_) => (others_send, others_receive),
            // On an intercommunicator, it is the root or takes no part.
            None if call.number(Role::Root, rank).is_some_and(|root| root < 0) => (0, 0),
            None => (
                root_sends.min(others_send),
                root_receives.min(others_receive),
            ),
        };

        let sent = self.signature(call, rank, SENT);
        let received = self.signature(call, rank, RECEIVED);
        let surely_sent = sent.filter(|_| sends > 0);
        let surely_received = received.filter(|_| receives > 0);
        if let Some(sent) = surely_sent
            && let Some(received) = surely_received
        {
            self.compare_own_sides(call, rank, sent, received);
        }
        let signature = match pattern {
            _ if call.has(Role::SendCounts) || call.has(Role::RecvCounts) => None,
            Pattern::Neighbours { .. } => None,
            Pattern::Scatter => received.or(surely_sent),
            _ => sent.or(surely_received),
        };
        self.record_collective(call, rank, group, signature);
        self.add_collective_steps(call, rank, group, Some(request));
        let mut uses = self.buffers(call, rank, &[(SENT, sends), (RECEIVED, receives)]);
        if let Some(group) = exact_group
            && call.has_a_count_for_each_member()
        {
            uses.extend(self.vector_uses(call, rank, group, [sends > 0, receives > 0]));
        }
        self.own(call, rank, uses, request, Vec::new());

        // With every member here, what the root knows is known to all.
        if pattern == Pattern::Broadcast
            && call.is_mpi()
            && group.is_some_and(|group| group.is_within(self.state.ranks))
            && self.sends_a_known_size(call, rank)
            && let Some(root) = root
            && let Some(source) = self.buffer(call, root, SENT, 1)
        {
            return Received::Copy {
                root,
                from: source.place,
            };
        }
        let mut blocks = receives;
        if gives_all_the_same(pattern) || root.is_none() {
            blocks = root_receives.max(others_receive);
        }
        if exact_group.is_none() && members != root_receives {
            blocks = blocks.min(1);
        }
        Received::Unknown { blocks }
    }

    fn sends_a_known_size(&self, call: Communication, rank: usize) -> bool {
        self.amount(call, rank, SENT)
            .is_some_and(|(datatype, count)| {
                datatype.first_block.is_none() && count.as_number().is_some()
            })
    }

    /// A rank that both sends and receives must agree with itself.
    fn compare_own_sides(
        &mut self,
        call: Communication,
        rank: usize,
        sent: Signature,
        received: Signature,
    ) {
        let is_known = |side: Signature| side.count.as_number().is_some_and(|count| count > 0);
        if !is_known(sent) || !is_known(received) || sent == received {
            return;
        }
        let site = self.site;
        let draft = || DraftFinding {
            title: format!(
                "`{}` sends another type or count than it receives",
                call.name
            ),
            places: vec![(site, "each block must be the same on both sides".into())],
            parting: None,
            fix: "give both sides the same type, and the count of one rank's block".into(),
        };
        self.findings
            .add(FindingKind::CollectiveMismatch, &[site], only(rank), draft);
    }
}
