//! Finds accesses to buffers that an operation still owns, and requests that nothing completes.
//!
//! A call that may return before it is done with its buffers begins an *operation*, which lists
//! those buffers and its *owners*: the requests, windows or streams whose wait completes it. Each
//! later access of the rank is compared with its pending operations.
//!
//! Only bytes that are known to overlap are reported, since programs that overlap work with
//! communication share arrays all the time. So a race at an unknown index is missed, unless the
//! operation owns the whole object.

use std::rc::Rc;

use crate::finding::{DraftFinding, FindingKind};
use crate::machine::Machine;
use crate::memory::Place;
pub(crate) use crate::operations::Operation;
use crate::program::UserSite;
use crate::streams::is_on_a_stream;
use crate::value::{Ranks, Scalar, Value, each, includes, only};

/// What can complete an operation.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Owner {
    /// Its handle, and where that was stored.
    Request(u64, Place),
    /// A window or a context, and the target.
    Flush(Scalar, Scalar),
    /// The same, for what it does at the target.
    RemoteFlush(Scalar, Scalar),
    /// A stream or an event.
    Stream(Scalar),
    /// Its target may answer its signal.
    Signal,
    /// Where a test has left its answer. A program that reads it is taken to act on it. A test that
    /// `frees` the request completes it, and any other gives back only its buffers.
    Answer { place: Place, frees: bool },
}

impl Owner {
    pub(crate) fn request(&self) -> Option<u64> {
        match self {
            Self::Request(id, _) => Some(*id),
            _ => None,
        }
    }

    fn is_an_answer(&self) -> bool {
        matches!(self, Self::Answer { .. })
    }

    pub(crate) fn is_a_flush(&self) -> bool {
        matches!(self, Self::Flush(..) | Self::RemoteFlush(..))
    }
}

/// One read or write of a buffer, by the program or by a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Use {
    pub(crate) place: Place,
    pub(crate) writes: bool,
    /// It is all of its object.
    pub(crate) is_whole: bool,
    pub(crate) site: UserSite,
}

impl Use {
    /// Only where they are known to overlap.
    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        let is_in_one_object = self.place.start.object == other.place.start.object;
        is_in_one_object
            && (self.writes || other.writes)
            && (self.is_whole || other.is_whole || self.place.must_overlap(other.place))
    }

    pub(crate) fn verb(&self) -> &'static str {
        if self.writes { "write" } else { "read" }
    }
}

fn describe_race(operation: &Operation, old: &Use, new: &Use, call: Option<&str>) -> DraftFinding {
    let name = &operation.name;
    let by = match call {
        Some(call) => format!(" by `{call}`"),
        None => String::new(),
    };
    let wait = match operation.owners.first() {
        _ if operation.owners.iter().any(Owner::is_an_answer) => {
            "check the test's flag, or wait for the request,"
        }
        Some(Owner::Request(..)) => "wait for its request",
        Some(Owner::Stream(_)) => "wait for its stream",
        _ => "complete it with a fence, flush or quiet",
    };
    DraftFinding {
        title: format!(
            "a {}{by} comes while `{name}` may still {} the same memory",
            new.verb(),
            old.verb()
        ),
        places: vec![
            (old.site, format!("{} by `{name}`", old.verb())),
            (new.site, format!("{}{by}", new.verb())),
        ],
        parting: None,
        fix: format!("{wait} first"),
    }
}

impl Machine<'_> {
    pub(crate) fn touch(&mut self, pointer: &Value, size: u64, writes: bool) {
        for (pointer, ranks) in pointer.groups(self.state.ranks) {
            self.touch_for(ranks, Place::new(pointer, size), writes);
        }
    }

    pub(crate) fn touch_for(&mut self, ranks: Ranks, place: Place, writes: bool) {
        let new = Use {
            place,
            writes,
            is_whole: false,
            site: self.site,
        };
        self.make_use(ranks, new, None);
    }

    /// Writes all of the object, as freeing it does.
    pub(crate) fn touch_whole(&mut self, pointer: &Value) {
        for (pointer, ranks) in pointer.groups(self.state.ranks) {
            if pointer.object != 0 {
                let new = Use {
                    place: Place::new(pointer, 1),
                    writes: true,
                    is_whole: true,
                    site: self.site,
                };
                self.make_use(ranks, new, None);
            }
        }
    }

    /// Shows an access to every check. `call` is `None` for the program's own access.
    pub(crate) fn make_use(&mut self, ranks: Ranks, new: Use, call: Option<&str>) {
        if call.is_none() {
            self.observe_access(new);
        }
        if let Some(kernel) = &mut self.kernel {
            kernel.note(ranks, new);
            if self.follows_operations() {
                self.expose_use(ranks, new);
                // The launch as a whole is compared with the host's operations.
                self.meet_pending(ranks, new, call, |operation| {
                    operation.work.is_some() && !is_on_a_stream(operation)
                });
            }
            return;
        }
        if !new.writes
            && self
                .handles
                .answer_objects
                .contains(&new.place.start.object)
        {
            self.read_answers(ranks, new.place);
        }
        self.expose_use(ranks, new);
        if let Some(team) = &mut self.team {
            team.note(ranks, new, call);
            // The threads run one after the other, so what the first left pending means nothing
            // here.
            if !team.is_on_the_main_thread() {
                return;
            }
        }
        self.meet_pending(ranks, new, call, |_| true);
    }

    pub(crate) fn expose_use(&mut self, ranks: Ranks, new: Use) {
        if self.exposure.holds(new.place.start.object) {
            for rank in each(ranks) {
                self.note_exposed(rank, rank, new, None);
            }
        }
    }

    fn read_answers(&mut self, ranks: Ranks, read: Place) {
        let is_read = |owner: &Owner, wanted: bool| match *owner {
            Owner::Answer { place, frees } => {
                frees == wanted
                    && place.start.object == read.start.object
                    && place.may_overlap(read)
            }
            _ => false,
        };
        for rank in each(ranks) {
            self.complete(rank, |owner| is_read(owner, true));
            self.give_back_buffers(rank, |owner| is_read(owner, false));
        }
    }

    /// Gives `new` to each of the rank's operations that has such an owner. Returns whether there
    /// were any.
    pub(crate) fn add_owner(
        &mut self,
        rank: usize,
        is_wanted: impl Fn(&Owner) -> bool,
        new: Owner,
    ) -> bool {
        let mut has_found = false;
        for operation in self.state.pending.edit() {
            if operation.rank == rank && operation.owners.iter().any(&is_wanted) {
                has_found = true;
                if !operation.owners.contains(&new) {
                    Rc::make_mut(operation).owners.push(new);
                }
            }
        }
        has_found
    }

    pub(crate) fn meet_pending(
        &mut self,
        ranks: Ranks,
        new: Use,
        call: Option<&str>,
        is_a_rival: impl Fn(&Operation) -> bool,
    ) {
        if !self.watched.contains(&new.place.start.object) {
            return;
        }
        for operation in self.state.pending.iter() {
            if !includes(ranks, operation.rank) || !is_a_rival(operation) {
                continue;
            }
            for old in operation.uses.iter().filter(|old| old.conflicts_with(&new)) {
                let draft = || describe_race(operation, old, &new, call);
                self.findings.add(
                    FindingKind::DataRace,
                    &[old.site, new.site],
                    only(operation.rank),
                    draft,
                );
            }
        }
    }

    /// Adds a pending operation, and returns its serial number.
    pub(crate) fn begin(
        &mut self,
        rank: usize,
        name: &str,
        owners: Vec<Owner>,
        uses: &[Use],
    ) -> u64 {
        self.watched
            .extend(uses.iter().map(|used| used.place.start.object));
        let serial = self.next_serial();
        let operation = Operation {
            serial,
            rank,
            name: name.into(),
            site: self.site,
            owners,
            uses: uses.into(),
            guards: self.state.guards(rank),
            work: self.stream_work,
            is_certain: true,
            is_ruled_out: false,
        };
        // A loop's later rounds add nothing, where one wait completes them all.
        let is_a_repeat = |old: &Operation| {
            old.rank == rank
                && old.site == operation.site
                && old.uses == operation.uses
                && old.owners.starts_with(&operation.owners)
                && !uses.is_empty()
        };
        self.state.pending.remove(is_a_repeat);
        self.state.pending.edit().push(Rc::new(operation));
        serial
    }

    /// Completes the rank's operations that have such an owner. Returns whether there were any.
    pub(crate) fn complete(&mut self, rank: usize, is_done: impl Fn(&Owner) -> bool) -> bool {
        // The host cannot complete what a stream may not have begun yet.
        let unfinished = match self.stream_work {
            None => self.unfinished_work(rank),
            Some(_) => Vec::new(),
        };
        let may_be_to_come = |operation: &Operation| {
            !is_on_a_stream(operation)
                && operation
                    .work
                    .is_some_and(|work| unfinished.contains(&work))
        };
        let is_over = |operation: &Operation| {
            operation.rank == rank
                && operation.owners.iter().any(&is_done)
                && !may_be_to_come(operation)
        };
        let completed = self.state.pending.remove(is_over);
        if self.follows_operations() && !completed.is_empty() {
            let now = self.now();
            for operation in &completed {
                self.exposure.note_completion(operation.serial, now);
            }
        }
        !completed.is_empty()
    }

    /// For operations that are over, and have yet to be waited for. Returns whether there were any.
    pub(crate) fn give_back_buffers(
        &mut self,
        rank: usize,
        is_done: impl Fn(&Owner) -> bool,
    ) -> bool {
        let mut has_found = false;
        for operation in self.state.pending.edit() {
            if operation.rank == rank && operation.owners.iter().any(&is_done) {
                Rc::make_mut(operation).uses = Rc::new([]);
                has_found = true;
            }
        }
        has_found
    }

    pub(crate) fn report_missing_waits(&mut self) {
        let running = self.state.ranks;
        let needs_a_wait = |operation: &Operation| {
            includes(running, operation.rank)
                && !operation.is_ruled_out
                && operation.owners.split_first().is_some_and(|(first, rest)| {
                    first.request().is_some() && rest.iter().all(Owner::is_an_answer)
                })
        };
        for operation in self.state.pending.remove(needs_a_wait) {
            let Operation {
                name, site, rank, ..
            } = &*operation;
            let draft = || DraftFinding {
                title: format!("the request from `{name}` may never be completed"),
                places: vec![(*site, "begun here".into())],
                parting: None,
                fix: "wait for it, or free it, before communication ends".into(),
            };
            self.findings
                .add(FindingKind::MissingWait, &[*site], only(*rank), draft);
        }
    }
}
