//! CUDA's and HIP's streams, as owners of buffers.
//!
//! Work holds its buffers until the host waits for one of its *owners*: at first its own stream, and
//! later each stream or event that has been made to wait for that. The host's own accesses and its
//! MPI calls are checked against those buffers. Races between two streams are left to a run, and all
//! streams are taken to be of one device.

use scabbard_api::gpu::{StreamKind, StreamName};

use crate::machine::Machine;
use crate::pending::{self, Owner, Use};
use crate::value::{Scalar, only};

pub(crate) fn is_on_a_stream(operation: &pending::Operation) -> bool {
    matches!(operation.owners.first(), Some(Owner::Stream(_)))
}

/// A stream or an event that is not known may be any.
fn is_unknown(handle: Scalar) -> bool {
    handle.object == 0 && handle.as_number().is_none()
}

impl Machine<'_> {
    /// An event counts as a non-blocking stream.
    fn kind_of(&self, stream: Scalar) -> StreamKind {
        match StreamName::of(stream, false).kind() {
            Some(kind) => kind,
            None if self.handles.apart_from_legacy.contains(&stream.object) => {
                StreamKind::NonBlocking
            }
            None => StreamKind::Blocking,
        }
    }

    /// The streams and events that hold pending work, and pass the test.
    fn owners_where(&self, rank: usize, is_wanted: impl Fn(Scalar) -> bool) -> Vec<Owner> {
        let mut owners = Vec::new();
        for operation in self
            .state
            .pending
            .iter()
            .filter(|operation| operation.rank == rank)
        {
            for owner in &operation.owners {
                if matches!(owner, Owner::Stream(held) if is_wanted(*held))
                    && !owners.contains(owner)
                {
                    owners.push(*owner);
                }
            }
        }
        owners
    }

    /// Those whose work a wait for `waited` may cover.
    fn covered_by(&self, rank: usize, waited: Scalar) -> Vec<Owner> {
        let also = self.kind_of(waited).wait_also_covers();
        self.owners_where(rank, |held| {
            held == waited
                || is_unknown(held)
                || is_unknown(waited)
                || also == Some(self.kind_of(held))
        })
    }

    /// Whatever completes the work of these owners, a wait for `later` now does too.
    fn pass_on(&mut self, rank: usize, owners: &[Owner], later: Scalar) {
        let later = Owner::Stream(later);
        let is_behind = |operation: &pending::Operation| {
            operation.rank == rank
                && !operation.owners.contains(&later)
                && operation.owners.iter().any(|owner| owners.contains(owner))
        };
        if !self
            .state
            .pending
            .iter()
            .any(|operation| is_behind(operation))
        {
            return;
        }
        for operation in self.state.pending.edit() {
            if is_behind(operation) {
                std::rc::Rc::make_mut(operation).owners.push(later);
            }
        }
    }

    /// For when something is put on a stream.
    pub(crate) fn prepare_stream(&mut self, rank: usize, stream: Scalar) {
        if let Some(followed) = self.kind_of(stream).follows() {
            let owners = self.owners_where(rank, |held| self.kind_of(held) == followed);
            self.pass_on(rank, &owners, stream);
        }
    }

    pub(crate) fn enqueue(&mut self, rank: usize, name: &str, stream: Scalar, uses: &[Use]) {
        for new in uses {
            self.expose_use(only(rank), *new);
        }
        self.occupy_stream(rank, name, stream, uses);
    }

    /// Runs `body` as one piece of work on a stream.
    pub(crate) fn as_stream_work<Output>(
        &mut self,
        body: impl FnOnce(&mut Self) -> Output,
    ) -> Output {
        let work = self.next_serial();
        let outer = self.stream_work.replace(work);
        let output = body(self);
        self.stream_work = outer;
        output
    }

    /// The kernels and calls on streams that the rank has not waited for.
    pub(crate) fn unfinished_work(&self, rank: usize) -> Vec<u64> {
        let all = self.state.pending.iter();
        let own = all.filter(|operation| operation.rank == rank && is_on_a_stream(operation));
        own.filter_map(|operation| operation.work).collect()
    }

    pub(crate) fn occupy_stream(&mut self, rank: usize, name: &str, stream: Scalar, uses: &[Use]) {
        let stream = StreamName::of(stream, false).handle();
        let work = self.stream_work;
        let is_a_rival = |operation: &pending::Operation| {
            let is_its_own = work.is_some() && operation.work == work;
            !is_on_a_stream(operation) && !is_its_own
        };
        for new in uses {
            self.meet_pending(only(rank), *new, Some(name), is_a_rival);
        }
        self.prepare_stream(rank, stream);
        self.begin(rank, name, vec![Owner::Stream(stream)], uses);
    }

    /// For a stream or an event.
    pub(crate) fn wait_for(&mut self, rank: usize, waited: Scalar) {
        let covered = self.covered_by(rank, waited);
        self.complete(rank, |owner| covered.contains(owner));
    }

    pub(crate) fn wait_for_the_device(&mut self, rank: usize) {
        self.complete(rank, |owner| matches!(owner, Owner::Stream(_)));
    }

    /// For a call that is itself on the stream, and is waited for.
    pub(crate) fn wait_on(&mut self, rank: usize, stream: Scalar) {
        self.prepare_stream(rank, stream);
        self.wait_for(rank, stream);
    }

    /// An event that is recorded again no longer stands for what it did.
    pub(crate) fn forget_earlier_record(&mut self, rank: usize, event: Scalar) {
        if is_unknown(event) || self.owners_where(rank, |held| held == event).is_empty() {
            return;
        }
        let event = Owner::Stream(event);
        for operation in self.state.pending.edit() {
            if operation.rank == rank && operation.owners.contains(&event) {
                let owners = &mut std::rc::Rc::make_mut(operation).owners;
                owners.retain(|owner| *owner != event);
            }
        }
    }

    /// What a wait for `earlier` would cover, one for `later` now does.
    pub(crate) fn order_streams(&mut self, rank: usize, earlier: Scalar, later: Scalar) {
        self.pass_on(rank, &self.covered_by(rank, earlier), later);
    }
}
