//! Starting, testing and waiting for MPI's requests.

use scabbard_api::spmd::{Kind, Role};

use super::{Communication, STATUS_BYTES};
use crate::accesses::INT_BYTES;
use crate::machine::Machine;
use crate::memory::{Place, UNKNOWN_SIZE};
use crate::messages::Action;
use crate::pending::Owner;
use crate::value::{Scalar, Value, only};

/// A longer array of requests is treated as one of unknown length.
const MOST_REQUESTS: i64 = 256;

/// What a call does to the operations of the requests that it is given.
enum Ending {
    Now {
        frees: bool,
    },
    /// When the program reads what a test has written at one of these.
    OnReading {
        places: Vec<Place>,
        frees: bool,
    },
}

impl Machine<'_> {
    /// Where each of the call's requests is, and the handle there. If their number is not known,
    /// one place has them all.
    fn requests(&self, call: Communication, rank: usize) -> Vec<(Place, Scalar)> {
        if let Some(handle) = call.get(Role::RequestValue, rank) {
            return vec![(Place::new(Scalar::default(), UNKNOWN_SIZE), handle)];
        }
        if !call.has(Role::Request) {
            return Vec::new();
        }
        let first = call
            .get(Role::Request, rank)
            .unwrap_or_default()
            .as_pointer();
        let count = call.get(Role::Count, rank).unwrap_or(Scalar::number(1));
        let Some(count @ ..=MOST_REQUESTS) = count.as_number() else {
            return vec![(Place::new(first, UNKNOWN_SIZE), Scalar::unknown(0, 0))];
        };
        let size = self.handles.abi.handle_bytes();
        let mut requests = Vec::new();
        for index in 0..count {
            let place = Place::new(first.plus(index * size as i64), size);
            let handle = self.state.memory.load(place, only(rank)).on(rank);
            requests.push((place, handle));
        }
        requests
    }

    /// A test whose answer is read, or a wait for any, is taken to be repeated until all are
    /// complete.
    pub(super) fn complete_requests(&mut self, call: Communication) {
        if let Some(team) = &mut self.team {
            team.has_waited = true;
        }
        let answer = self.own_arrival(call);
        let may_leave_some = call.has(Role::Flag) || call.has(Role::Index) || call.has(Role::Done);
        let handle_afterwards: Value = if may_leave_some {
            answer.clone()
        } else {
            self.handles.value_of(self.handles.abi.no_request()).into()
        };
        for rank in self.running() {
            let mut awaited = Vec::new();
            for (place, handle) in self.requests(call, rank) {
                if handle.term == 0 {
                    awaited.push(handle.object);
                }
                let ending = self.ending(call, rank, place);
                self.end_requests(rank, place, handle, &ending);
                if call.row.kind == Kind::Inspect {
                    continue;
                }
                let is_persistent = self.handles.persistent.contains_key(&(handle.object, rank));
                let is_freed = call.row.kind == Kind::FreeRequest || !is_persistent;
                if is_freed && place.size != UNKNOWN_SIZE {
                    self.state.memory.store(
                        place,
                        handle_afterwards.clone(),
                        only(rank),
                        self.state.ranks,
                    );
                }
            }
            if call.row.kind == Kind::Complete && !may_leave_some {
                self.add_step(rank, call.name, Action::Wait(awaited));
            }
        }
        for role in [Role::Flag, Role::Index, Role::Done, Role::Indices] {
            self.give(call, role, INT_BYTES, &answer);
        }
        self.give(call, Role::Status, STATUS_BYTES, &answer);
    }

    /// `request` is where one of the call's requests is.
    fn ending(&self, call: Communication, rank: usize, request: Place) -> Ending {
        let frees = call.row.kind != Kind::Inspect;
        // Another thread may be the one that reads the answer.
        if !call.has(Role::Flag) || self.team.is_some() {
            return Ending::Now { frees };
        }
        let mut places = vec![request];
        for role in [Role::Flag, Role::Index] {
            places.extend(call.get(role, rank).map(|out| Place::new(out, INT_BYTES)));
        }
        Ending::OnReading { places, frees }
    }

    /// Returns whether the rank has any operation with such an owner.
    fn end(&mut self, rank: usize, is_named: impl Fn(&Owner) -> bool, ending: &Ending) -> bool {
        match *ending {
            Ending::Now { frees: true } => self.complete(rank, is_named),
            Ending::Now { frees: false } => self.give_back_buffers(rank, is_named),
            Ending::OnReading { ref places, frees } => {
                let mut has_found = false;
                for place in places.iter().copied() {
                    self.handles.answer_objects.insert(place.start.object);
                    has_found |= self.add_owner(rank, &is_named, Owner::Answer { place, frees });
                }
                has_found
            }
        }
    }

    /// Ends the request with this handle or, if that is not known, those that may be at `place`.
    fn end_requests(&mut self, rank: usize, place: Place, handle: Scalar, ending: &Ending) {
        if handle.term == 0 {
            self.end(rank, |owner| owner.request() == Some(handle.object), ending);
            return;
        }
        // The handles may have been copied there, one at a time.
        let cells = self.state.memory.cells(place, only(rank));
        let held: Vec<_> = cells
            .iter()
            .map(|(.., handle)| handle.on(rank).object)
            .collect();
        let is_here = |owner: &Owner| {
            let Owner::Request(id, stored) = owner else {
                return false;
            };
            let was_stored_here =
                stored.start.object == place.start.object && stored.may_overlap(place);
            was_stored_here || held.contains(id)
        };
        let found_any = self.end(rank, is_here, ending);
        // Handles got there in a way that was not followed, so they may be any.
        if !found_any && !self.handles.request_objects.contains(&place.start.object) {
            self.end(rank, |owner| owner.request().is_some(), ending);
        }
    }

    pub(super) fn start_requests(&mut self, call: Communication) {
        for rank in self.running() {
            for (place, handle) in self.requests(call, rank) {
                self.add_steps_of_a_start(call, rank, handle);
                let persistent = self.handles.persistent.get(&(handle.object, rank));
                let Some((name, mut uses)) = persistent.cloned() else {
                    continue;
                };
                for new in &mut uses {
                    new.site = self.site;
                    self.make_use(only(rank), *new, Some(&name));
                }
                self.begin(
                    rank,
                    &name,
                    vec![Owner::Request(handle.object, place)],
                    &uses,
                );
            }
        }
    }
}
