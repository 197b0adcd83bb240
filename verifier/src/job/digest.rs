//! What one rank's replay keeps for the checks across ranks.
//!
//! A job's traces are too large to hold together. So each is replayed alone, and leaves a *digest*:
//! its collectives, and a list of *steps*. A step passes order to other ranks, takes order from
//! them, or accesses memory that they can reach. Each has the rank's own clock at that point.
//!
//! No steps are kept until the rank exposes memory. If it does so before all ranks have, earlier
//! order may matter, and the traces are replayed again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use scabbard_findings::{NamedMemory, Occasion, Participant, SourcePlace, Who};
use scabbard_footprint::{ADDRESS_LIMIT, ByteSet};
use scabbard_trace::{
    Access, Actor, AllocationId, Collective, Delivery, Exposure, JobEvent, Meeting, RemoteAccess,
    RemotePlace, Scope, Stamp, Turn, WorkId,
};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Ledger;
use crate::Inconsistent;
use crate::catalog::Catalog;
use crate::clock::{Clock, ClockSlot, Tick};
use crate::order::HappensBefore;
use crate::touch::TracedTouch;

/// A point in one rank's run.
pub(super) type RankPoint = (ClockSlot, Tick);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Digest {
    pub(crate) rank: u32,
    pub(crate) size: u32,
    pub(super) slots: usize,
    pub(crate) summaries: Vec<Vec<u8>>,
    /// The lines that the run is known to have reached.
    pub(crate) lines: BTreeSet<(String, u32)>,
    pub(crate) collectives: Vec<CollectiveCall>,
    pub(super) spaces: BTreeMap<u64, (Exposure, Option<Arc<NamedMemory>>)>,
    /// All that each space has had. Only a dynamic window has more than one.
    pub(super) exposures: BTreeMap<u64, Vec<Exposure>>,
    pub(crate) ledger: Ledger,
    /// Which clock its times are from, and the times by which that is aligned with others.
    pub(super) clock: u64,
    pub(super) meetings: Vec<Meeting>,
    pub(super) steps: Vec<DigestStep>,
    /// On each channel, how many posts and awaits in order came before the first step.
    pub(super) skipped: BTreeMap<(u64, PostOrAwait), u64>,
    /// It exposed memory before all ranks did, so what they did until then matters.
    pub(super) is_exposed_early: bool,
}

impl Digest {
    pub(crate) fn has_windows(&self) -> bool {
        !self.spaces.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum PostOrAwait {
    Post,
    Await,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CollectiveCall {
    pub(crate) what: Collective,
    pub(crate) name: Arc<str>,
    pub(crate) place: Arc<SourcePlace>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct DigestStep {
    pub(super) clock: Clock,
    /// The latest step of each slot that learnt something, and that this one comes after.
    pub(super) after: SmallVec<[usize; 2]>,
    pub(super) action: StepAction,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum StepAction {
    Post { channel: u64, turn: Turn },
    Learn { at: RankPoint, from: Informant },
    Local(Box<Local>),
    Remote(Box<Remote>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Informant {
    /// Only that the rank's own accesses have ended.
    Own,
    Channel(u64, Turn),
    /// With the time of the read. It is boxed, since it is rare and would make every step larger.
    Flag(Box<(RemotePlace, u64)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Local {
    pub(super) participant: Participant,
    pub(super) allocation: AllocationId,
    pub(super) bytes: ByteSet,
    pub(super) end: RankPoint,
    /// If it is of another rank's part of a shared window. Its bytes then count from there.
    pub(super) elsewhere: Option<RemotePlace>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Remote {
    pub(super) id: WorkId,
    pub(super) slot: ClockSlot,
    pub(super) participant: Participant,
    pub(super) access: RemoteAccess,
    /// If it is an accumulate that writes.
    pub(super) operator: Option<Arc<str>>,
    /// Where its own rank knows it to be complete.
    pub(super) end: Option<RankPoint>,
    /// Where its rank orders it before its later writes to the same target.
    pub(super) fenced: Option<RankPoint>,
    /// The channel and the number of an await that completes it.
    pub(super) ends_with: Option<(u64, u64)>,
}

#[derive(Default)]
pub(crate) struct Digester {
    digest: Digest,
    /// Until some rank exposes memory, order between ranks is of no use.
    is_keeping: bool,
    exposed: Vec<(u64, Exposure)>,
    /// Other ranks' parts of shared windows, and their addresses here.
    shared: Vec<(RemotePlace, Range<u64>)>,
    /// Each slot's steps that learnt something.
    learnt: BTreeMap<usize, Vec<(Tick, usize)>>,
    undelivered: FxHashMap<WorkId, usize>,
}

impl Digester {
    pub(crate) fn new(keeps_all_order: bool) -> Self {
        Self {
            is_keeping: keeps_all_order,
            ..Self::default()
        }
    }

    /// Another rank may know a slot's old owner, so it cannot be given to a new one.
    pub(crate) fn pins_slots(&self) -> bool {
        self.is_keeping
    }

    fn push(&mut self, clock: Clock, action: StepAction) -> usize {
        let mut after = SmallVec::new();
        for (slot, steps) in &self.learnt {
            let known = steps.partition_point(|(tick, _)| *tick <= clock.get(ClockSlot(*slot)));
            if let Some((_, latest)) = steps[..known].last() {
                after.push(*latest);
            }
        }
        self.digest.steps.push(DigestStep {
            after,
            clock,
            action,
        });
        self.digest.steps.len() - 1
    }

    fn learn(
        &mut self,
        order: &mut HappensBefore,
        actor: Actor,
        from: Informant,
    ) -> Result<RankPoint, Inconsistent> {
        order.release(actor)?;
        let moment = order.moment(actor)?;
        let slot = moment.slot;
        let tick = moment.tick();
        let at = (slot, tick);
        let step = self.push(moment.clock.clone(), StepAction::Learn { at, from });
        self.learnt.entry(slot.0).or_default().push((tick, step));
        Ok(at)
    }

    fn skip(&mut self, channel: u64, turn: Turn, end: PostOrAwait) {
        if matches!(turn, Turn::InOrder(_)) {
            *self.digest.skipped.entry((channel, end)).or_default() += 1;
        }
    }

    pub(crate) fn apply(
        &mut self,
        event: JobEvent,
        catalog: &Catalog,
        order: &mut HappensBefore,
    ) -> Result<(), Inconsistent> {
        match event {
            JobEvent::Rank { rank, size } if rank < size => {
                self.digest.rank = rank;
                self.digest.size = size;
            }
            JobEvent::Rank { .. } => return Err(Inconsistent("a rank is outside its job")),
            JobEvent::Summary(bytes) => self.digest.summaries.push(bytes),
            JobEvent::Collective { call, name, site } => {
                let call = CollectiveCall {
                    what: call,
                    name: catalog.name(name)?,
                    place: catalog.place(site)?,
                };
                self.digest.collectives.push(call);
            }
            JobEvent::Expose {
                space,
                ranks,
                exposure,
            } => {
                if !self.is_keeping && ranks < self.digest.size {
                    self.digest.is_exposed_early = true;
                }
                self.is_keeping = true;
                self.digest
                    .spaces
                    .insert(space, (exposure, catalog.memory(exposure.allocation)?));
                self.digest
                    .exposures
                    .entry(space)
                    .or_default()
                    .push(exposure);
                self.exposed.push((space, exposure));
            }
            JobEvent::Share {
                space,
                rank,
                start,
                size,
            } => {
                let place = RemotePlace {
                    rank,
                    space,
                    displacement: 0,
                };
                let end = start.saturating_add(size).min(ADDRESS_LIMIT);
                self.shared.push((place, start..end));
            }
            JobEvent::Conceal { space } => {
                self.exposed.retain(|(theirs, _)| *theirs != space);
                self.shared.retain(|(place, _)| place.space != space);
            }
            JobEvent::Progress(event) => self.digest.ledger.apply(event, catalog)?,
            JobEvent::Clock { id } => self.digest.clock = id,
            JobEvent::Meeting(meeting) => self.digest.meetings.push(meeting),
            // The replay makes their findings.
            JobEvent::Misuse(_) | JobEvent::Use(_) => {}
            JobEvent::Post { channel, turn, .. } if !self.is_keeping => {
                self.skip(channel, turn, PostOrAwait::Post)
            }
            JobEvent::Await { channel, turn, .. } if !self.is_keeping => {
                self.skip(channel, turn, PostOrAwait::Await)
            }
            _ if !self.is_keeping => {}
            JobEvent::Post {
                actor,
                channel,
                turn,
            } => {
                self.push(order.release(actor)?, StepAction::Post { channel, turn });
            }
            JobEvent::Await {
                actor,
                channel,
                turn,
            } => {
                self.learn(order, actor, Informant::Channel(channel, turn))?;
            }
            JobEvent::Observe { actor, place, time } => {
                self.learn(order, actor, Informant::Flag(Box::new((place, time))))?;
            }
            JobEvent::Remote {
                id,
                actor,
                name,
                site,
                access,
            } => {
                let who = Who::Call {
                    name: catalog.name(name)?,
                    issued: Stamp(0),
                };

                let participant = Participant {
                    place: catalog.place(site)?,
                    access: kind_of(&access),
                    who,
                    rank: Some(self.digest.rank),
                    occasion: Occasion::Remote(id),
                };
                let remote = Remote {
                    id,
                    slot: order.moment(actor)?.slot,
                    participant,
                    access,
                    operator: None,
                    end: None,
                    fenced: None,
                    ends_with: None,
                };
                let step = self.push(order.release(actor)?, StepAction::Remote(Box::new(remote)));
                self.undelivered.insert(id, step);
            }
            JobEvent::Operator { id, name } => {
                if let Some(step) = self.undelivered.get(&id)
                    && let StepAction::Remote(remote) = &mut self.digest.steps[*step].action
                {
                    remote.operator = Some(catalog.name(name)?);
                }
            }
            JobEvent::Deliver { ids, actor, how } => {
                let at = self.learn(order, actor, Informant::Own)?;
                for id in ids {
                    self.deliver(id, how, at)?;
                }
            }
        }
        Ok(())
    }

    fn deliver(&mut self, id: WorkId, how: Delivery, at: RankPoint) -> Result<(), Inconsistent> {
        let index = match how {
            Delivery::Fenced => self.undelivered.get(&id).copied(),
            Delivery::Now | Delivery::With { .. } => self.undelivered.remove(&id),
        };
        let action = index.map(|index| &mut self.digest.steps[index].action);
        let Some(StepAction::Remote(remote)) = action else {
            return Err(Inconsistent(
                "a remote access that is not under way is delivered",
            ));
        };
        match how {
            Delivery::Now => remote.end = Some(at),
            Delivery::Fenced => remote.fenced = remote.fenced.or(Some(at)),
            Delivery::With { channel, number } => remote.ends_with = Some((channel, number)),
        }
        Ok(())
    }

    /// Keeps the touch if it is of exposed memory. `begun` is the clock that the touch began with.
    pub(crate) fn note(&mut self, touch: &TracedTouch, begun: &Clock) {
        let is_exposed = |(_, exposed): &(u64, Exposure)| {
            let end = exposed
                .start
                .saturating_add(exposed.size)
                .min(ADDRESS_LIMIT);
            exposed.allocation == touch.allocation
                && touch
                    .bytes
                    .span()
                    .is_some_and(|span| span.start < end && exposed.start < span.end)
        };
        if touch.access == Access::LEFT_OUT {
            return;
        }
        let mut parts = Vec::new();
        if self.exposed.iter().any(is_exposed) {
            parts.push((None, touch.bytes.clone()));
        }
        for (place, addresses) in &self.shared {
            if touch.allocation == AllocationId::HOST
                && let Some(bytes) = part_within(&touch.bytes, addresses)
            {
                parts.push((Some(*place), bytes));
            }
        }
        for (elsewhere, bytes) in parts {
            let participant = Participant {
                rank: Some(self.digest.rank),
                ..touch.participant()
            };
            let local = Local {
                participant,
                allocation: touch.allocation,
                bytes,
                end: (touch.origin.moment.slot, touch.origin.moment.tick()),
                elsewhere,
            };
            self.push(begun.clone(), StepAction::Local(Box::new(local)));
        }
    }

    /// `None` if the process is no rank of a job.
    pub(crate) fn finish(mut self, catalog: &Catalog, order: &HappensBefore) -> Option<Digest> {
        if self.digest.size == 0 {
            return None;
        }
        self.digest.steps.shrink_to_fit();
        self.digest.slots = order.slot_count();
        for (file, line) in catalog.places().map(SourcePlace::line) {
            self.digest.lines.insert((file.to_owned(), line));
        }
        Some(self.digest)
    }
}

fn kind_of(access: &RemoteAccess) -> Access {
    let plain = if access.writes {
        Access::WRITE
    } else {
        Access::READ
    };
    Access {
        atomic: access.atomic.map(|_| Scope::System),
        ..plain
    }
}

/// Counted from the start of `addresses`. `None` if there are none.
fn part_within(bytes: &ByteSet, addresses: &Range<u64>) -> Option<ByteSet> {
    let whole: ByteSet = std::iter::once(addresses.clone()).collect();
    bytes.first_common(&whole)?;
    bytes
        .without(&bytes.without(&whole))
        .moved_by(addresses.start.wrapping_neg())
}
