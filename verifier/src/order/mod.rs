//! Happens-before: the clock of every live thread, queue, piece of work and signal.
//!
//! An ordering event joins one actor's clock into another's, and then advances the first, so that
//! what it does afterwards is not ordered too. A *signal* is whatever carries a clock from one
//! moment to a later one, such as a CUDA event or a lock. Only the order in the trace counts, so
//! order that the runtime could not see, such as through a hand-written lock in prebuilt code,
//! shows up as a race.

mod strands;

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_trace::{Actor, SignalId, Work, WorkId};

use self::strands::Strands;
use crate::Inconsistent;
use crate::clock::{Clock, ClockPoint, ClockSlot, Moment, Tick};

const NOT_LIVE: Inconsistent =
    Inconsistent("an event names a thread, queue or piece of work that is not live");

#[derive(Default)]
pub(crate) struct HappensBefore {
    /// Threads, queues and work. A kernel or copy has its queue's slot, and one tick there.
    actors: FxHashMap<Actor, Moment>,
    signals: FxHashMap<SignalId, Clock>,
    /// Where each unfinished piece of work's thread was when it issued it.
    issues: FxHashMap<Actor, ClockPoint>,
    strands: Strands,
    /// Snapshots of queues that other processes may wait for. Like signals, they go on learning
    /// what the work that they cover does.
    held: Vec<Clock>,
    slot_count: usize,
    /// With each slot's last tick. A retired slot is spare once nothing of its old owner can still
    /// be compared.
    retired_slots: Vec<(ClockSlot, Tick)>,
    spare_slots: Vec<(ClockSlot, Tick)>,
}

/// The earliest tick of each queue's work that may still have stretches to come.
pub(crate) struct Unrecorded(FxHashMap<ClockSlot, Tick>);

impl Unrecorded {
    pub(crate) fn may_precede(&self, moment: &Moment) -> bool {
        self.0
            .iter()
            .any(|(slot, tick)| *slot != moment.slot && *tick <= moment.clock.get(*slot))
    }
}

impl HappensBefore {
    pub(crate) fn unrecorded(&self) -> Unrecorded {
        let mut earliest = FxHashMap::<_, Tick>::default();
        for (actor, moment) in &self.actors {
            if let Actor::Work(_) = actor {
                let tick = earliest.entry(moment.slot).or_insert(moment.tick());
                *tick = moment.tick().min(*tick);
            }
        }
        Unrecorded(earliest)
    }

    pub(crate) fn moment(&self, actor: Actor) -> Result<&Moment, Inconsistent> {
        self.actors.get(&actor).ok_or(NOT_LIVE)
    }

    /// For a thread, that is where it is now.
    pub(crate) fn issue(&self, actor: Actor) -> Result<ClockPoint, Inconsistent> {
        match self.issues.get(&actor) {
            Some(point) => Ok(*point),
            None => Ok(self.moment(actor)?.point()),
        }
    }

    fn moment_mut(&mut self, actor: Actor) -> Result<&mut Moment, Inconsistent> {
        self.actors.get_mut(&actor).ok_or(NOT_LIVE)
    }

    fn insert(&mut self, actor: Actor, moment: Moment) -> Result<(), Inconsistent> {
        match self.actors.insert(actor, moment) {
            None => Ok(()),
            Some(_) => Err(Inconsistent("an id is used twice")),
        }
    }

    fn new_slot(&mut self) -> ClockSlot {
        self.slot_count += 1;
        ClockSlot(self.slot_count - 1)
    }

    /// Those of all actors and signals.
    fn clocks_mut(&mut self) -> impl Iterator<Item = &mut Clock> {
        let of_actors = self.actors.values_mut().map(|moment| &mut moment.clock);
        of_actors
            .chain(self.signals.values_mut())
            .chain(&mut self.held)
    }

    /// Starts a thread or a queue.
    pub(crate) fn start(&mut self, actor: Actor) -> Result<(), Inconsistent> {
        let (slot, last) = match self.spare_slots.pop() {
            Some(spare) => spare,
            None => (self.new_slot(), Tick::default()),
        };
        let mut clock = Clock::default();
        clock.set(slot, last.next());
        self.insert(actor, Moment { slot, clock })
    }

    pub(crate) fn enqueue(&mut self, work: &Work) -> Result<(), Inconsistent> {
        self.issues.insert(
            Actor::Work(work.id),
            self.moment(Actor::Thread(work.thread))?.point(),
        );
        self.order(Actor::Thread(work.thread), Actor::Queue(work.queue))?;
        self.begin_on_its_queue(work)
    }

    /// No thread has a part in such work, so its issue is taken to be known to all.
    pub(crate) fn enqueue_from_a_kernel(&mut self, work: &Work) -> Result<(), Inconsistent> {
        self.issues.insert(Actor::Work(work.id), ClockPoint::FIRST);
        self.begin_on_its_queue(work)
    }

    fn begin_on_its_queue(&mut self, work: &Work) -> Result<(), Inconsistent> {
        let queue = self.actors.get_mut(&Actor::Queue(work.queue));
        let queue = queue.ok_or(NOT_LIVE)?;
        let mut begin = queue.clone();
        let tick = queue.tick().next();
        begin.clock.set(queue.slot, tick);
        queue.clock.set(queue.slot, tick.completed());
        for &slot in self.strands.slots_beside(queue.slot) {
            queue.clock.set(slot, tick.completed());
        }
        self.insert(Actor::Work(work.id), begin)
    }

    pub(crate) fn order(&mut self, from: Actor, to: Actor) -> Result<(), Inconsistent> {
        let known = self.release(from)?;
        match to {
            Actor::Signal(id) => self.signals.entry(id).or_default().join(&known),
            Actor::Thread(_) | Actor::Queue(_) => self.learn(to, &known)?,
            Actor::Work(_) => {
                let work = self.moment_mut(to)?;
                work.clock.join(&known);
                // Whatever is already waiting for this work to complete learns the same.
                let slot = work.slot;
                let completed = work.tick().completed();
                for clock in self.clocks_mut() {
                    if clock.get(slot) >= completed {
                        clock.join(&known);
                    }
                }
            }
        }
        Ok(())
    }

    /// For a thread or a queue.
    pub(crate) fn learn(&mut self, actor: Actor, known: &Clock) -> Result<(), Inconsistent> {
        self.moment_mut(actor)?.clock.join(known);
        Ok(())
    }

    pub(crate) fn knows(
        &self,
        actor: Actor,
        slot: ClockSlot,
        tick: Tick,
    ) -> Result<bool, Inconsistent> {
        let clock = match actor {
            Actor::Signal(id) => self.signals.get(&id),
            _ => Some(&self.moment(actor)?.clock),
        };
        Ok(tick <= clock.map_or(Tick::ZERO, |it| it.get(slot)))
    }

    /// The work's tick stays, so the signal also covers its stretches up to its next release.
    pub(crate) fn order_ahead(&mut self, from: WorkId, to: SignalId) -> Result<(), Inconsistent> {
        let work = self.actors.get(&Actor::Work(from)).ok_or(NOT_LIVE)?;
        self.signals.entry(to).or_default().join(&work.clock);
        Ok(())
    }

    pub(crate) fn order_end(&mut self, from: WorkId, to: SignalId) -> Result<(), Inconsistent> {
        let work = self.moment(Actor::Work(from))?;
        let completed = work.tick().completed();
        let mut known = work.clock.clone();
        known.set(work.slot, completed);
        for &slot in self.strands.slots_beside(work.slot) {
            known.set(slot, completed);
        }
        self.signals.entry(to).or_default().join(&known);
        Ok(())
    }

    /// What `actor` knows now. What it does afterwards is not part of that.
    pub(crate) fn release(&mut self, actor: Actor) -> Result<Clock, Inconsistent> {
        if let Actor::Signal(id) = actor {
            return Ok(self.signals.get(&id).cloned().unwrap_or_default());
        }
        let moment = self.moment_mut(actor)?;
        let known = moment.clock.clone();
        match actor {
            Actor::Thread(_) => moment.clock.set(moment.slot, moment.tick().next()),
            Actor::Work(_) => moment.clock.set(moment.slot, moment.tick().next_part()),
            Actor::Queue(_) | Actor::Signal(_) => {}
        }
        Ok(known)
    }

    /// Returns the number by which [`Self::held`] finds it.
    pub(crate) fn hold(&mut self, clock: Clock) -> usize {
        self.held.push(clock);
        self.held.len() - 1
    }

    pub(crate) fn held(&self, number: usize) -> &Clock {
        &self.held[number]
    }

    /// Moves `actor` on, and returns a point that only what comes after now can know.
    pub(crate) fn advance(&mut self, actor: Actor) -> Result<(ClockSlot, Tick), Inconsistent> {
        self.release(actor)?;
        let moment = self.moment_mut(actor)?;
        if let Actor::Queue(_) = actor {
            moment
                .clock
                .set(moment.slot, moment.tick().next().completed());
        }
        Ok((moment.slot, moment.tick()))
    }

    pub(crate) fn retire(&mut self, actor: Actor) -> Result<(), Inconsistent> {
        if let Actor::Signal(id) = actor {
            self.signals.remove(&id);
            return Ok(());
        }
        let last = self.actors.remove(&actor).ok_or(NOT_LIVE)?;
        if matches!(actor, Actor::Work(_)) {
            self.issues.remove(&actor);
            self.strands.retire(actor);
        } else {
            self.retired_slots.push((last.slot, last.tick()));
        }
        Ok(())
    }

    /// What every stretch that is still to come already knows. `None` if none can come.
    pub(crate) fn frontier(&self) -> Option<Clock> {
        let running = self
            .actors
            .iter()
            .filter(|(actor, _)| !matches!(actor, Actor::Queue(_)));
        let mut clocks = running.map(|(_, moment)| &moment.clock);
        let mut frontier = clocks.next()?.clone();
        for clock in clocks {
            frontier.meet(clock);
        }
        Some(frontier)
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.slot_count
    }

    pub(crate) fn retired_slots(&self) -> usize {
        self.retired_slots.len()
    }

    /// `remembered` holds the slots of the stretches that may still be compared.
    pub(crate) fn recycle_slots(&mut self, mut remembered: FxHashSet<ClockSlot>) {
        remembered.extend(self.actors.values().map(|moment| moment.slot));
        self.strands.add_their_queues(&mut remembered);
        self.spare_slots.extend(
            self.retired_slots
                .extract_if(.., |(slot, _)| !remembered.contains(slot)),
        );
    }
}
