//! Launches a graph. Each chain of nodes has a non-blocking stream, and each other edge an event.
//!
//! Which body of a conditional node runs is known only once the work before it has. So the launch
//! waits for that, unseen by the trace, and then goes on issuing.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use scabbard_api::gpu::{ConditionKind, Contents, Movement, Shape, StreamName, Strides};
use scabbard_trace::Access;

use super::nodes::{Action, Graph};
use super::schedule::{Schedule, Step};
use super::store::Store;
use super::{INVALID_VALUE, Result, replayed_calls};
use crate::cuda::context::CallContext;
use crate::cuda::memory;
use crate::ffi::read_word;
use crate::limit;
use crate::thread::with_state;

/// `cudaGraphInstantiateFlagAutoFreeOnLaunch`
const FREES_ON_LAUNCH: u32 = 1;

/// What one of an executable's events stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Milestone {
    Start,
    EndOfStep(usize),
    End,
}

/// A device, and how many conditional nodes are around.
type Scope = (u32, usize);

#[derive(Default)]
pub(super) struct Executable {
    /// Its own copy.
    pub(super) graph: u64,
    pub(super) flags: u32,
    /// By chain or milestone. They are made as they are first needed.
    streams: FxHashMap<(Scope, usize), u64>,
    events: FxHashMap<(Scope, Milestone), u64>,
    /// The end of the latest launch, which the next one waits for.
    finished: Option<u64>,
}

impl Executable {
    pub(super) fn new(graph: u64, flags: u32) -> Self {
        Self {
            graph,
            flags,
            ..Self::default()
        }
    }

    fn stream_of_chain(&mut self, context: CallContext, scope: Scope, chain: usize) -> Result<u64> {
        Ok(match self.streams.entry((scope, chain)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(replayed_calls::create_stream(context)?),
        })
    }

    /// Returns the event.
    fn record(
        &mut self,
        context: CallContext,
        scope: Scope,
        milestone: Milestone,
        stream: u64,
    ) -> Result<u64> {
        let event = match self.events.entry((scope, milestone)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => *place.insert(replayed_calls::create_event(context)?),
        };
        replayed_calls::record_event(context, event, stream)?;
        Ok(event)
    }

    pub(super) fn launch(&mut self, context: CallContext, stream: u64) -> Result {
        let schedule = Schedule::of(&mut Store::get(), self.graph)?;
        check_lives(&schedule, self.flags & FREES_ON_LAUNCH != 0)?;
        if let Some(finished) = self.finished {
            replayed_calls::wait_for_event(context, stream, finished)?;
        }
        set_defaults(context, self.graph, stream)?;
        let scope = (context.device.number, 0);
        self.play(context, &schedule, scope, stream)?;
        self.finished = Some(self.record(context, scope, Milestone::End, stream)?);
        Ok(())
    }

    /// As one piece of work on `stream`, whose device is the current one.
    fn play(
        &mut self,
        context: CallContext,
        schedule: &Schedule,
        home: Scope,
        stream: u64,
    ) -> Result {
        let start = self.record(context, home, Milestone::Start, stream)?;
        let mut events = vec![0; schedule.steps.len()];
        let mut scope = home;
        for (number, step) in schedule.steps.iter().enumerate() {
            if step.device != scope.0 {
                scope.0 = step.device;
                replayed_calls::set_device(context, step.device)?;
            }
            let own_stream = self.stream_of_chain(context, scope, step.chain)?;
            if step.is_a_root {
                replayed_calls::wait_for_event(context, own_stream, start)?;
            }
            for earlier in &step.waits_for {
                replayed_calls::wait_for_event(context, own_stream, events[*earlier])?;
            }
            self.run(context, step, scope, own_stream)?;
            if step.is_awaited || schedule.tails[step.chain] == number {
                let milestone = Milestone::EndOfStep(number);
                events[number] = self.record(context, scope, milestone, own_stream)?;
            }
        }
        if scope != home {
            replayed_calls::set_device(context, home.0)?;
        }
        for tail in &schedule.tails {
            replayed_calls::wait_for_event(context, stream, events[*tail])?;
        }
        Ok(())
    }

    fn run(&mut self, launch: CallContext, step: &Step, scope: Scope, stream: u64) -> Result {
        // A finding names the line that made the node.
        let mut context = launch;
        context.call.position = step.position;
        context.device.number = step.device;
        match step.action {
            Action::Nothing | Action::Child(_) => Ok(()),
            Action::Kernel {
                launch,
                ref arguments,
            } => replayed_calls::launch(context, launch, arguments.address(), stream),
            Action::Transfer(movement) => replayed_calls::transfer(context, movement, stream),
            Action::Allocate { name, ref memory } => {
                context.call.name = name;
                memory.begin_life(context, StreamName::Created(stream));
                Ok(())
            }
            Action::Free { name, ref memory } => {
                context.call.name = name;
                memory.free(context, Some(StreamName::Created(stream)))
            }
            Action::Host { function, data } => {
                replayed_calls::call_back(context, stream, function, data)
            }
            Action::RecordEvent(event) => replayed_calls::record_event(context, event, stream),
            Action::WaitForEvent(event) => replayed_calls::wait_for_event(context, stream, event),
            Action::Values(ref operations) => {
                replayed_calls::use_values(context, operations, stream)
            }
            Action::Conditional {
                condition,
                kind,
                ref bodies,
            } => {
                while let Some(body) = bodies.get(choose_body(context, condition, kind, stream)) {
                    let schedule = Schedule::of(&mut Store::get(), *body)?;
                    self.play(launch, &schedule, (scope.0, scope.1 + 1), stream)?;
                    if kind != ConditionKind::While {
                        break;
                    }
                    limit::hold_if_reached();
                }
                Ok(())
            }
        }
    }

    /// Drops `graphs`, with their user objects, once the launches so far are over.
    pub(super) fn drop_in_time(&mut self, context: CallContext, graphs: Vec<Graph>) -> Result {
        struct Retired {
            _graphs: Vec<Graph>,
        }
        extern "C" fn drop_objects(objects: Box<Retired>) {
            drop(objects);
        }
        let has_objects = graphs.iter().any(|graph| !graph.objects.is_empty());
        let Some(finished) = self.finished.filter(|_| has_objects) else {
            return Ok(());
        };
        let stream = replayed_calls::create_stream(context)?;
        replayed_calls::wait_for_event(context, stream, finished)?;
        let objects = Box::into_raw(Box::new(Retired { _graphs: graphs })) as u64;
        replayed_calls::call_back(context, stream, drop_objects as *const () as u64, objects)?;
        replayed_calls::destroy_stream(context, stream)
    }

    /// The program could do nothing about a failure here.
    pub(super) fn release(&mut self, context: CallContext) {
        for (_, stream) in self.streams.drain() {
            let _ = replayed_calls::destroy_stream(context, stream);
        }
        for (_, event) in self.events.drain() {
            let _ = replayed_calls::destroy_event(context, event);
        }
    }
}

/// A launch is refused if it would allocate what is still allocated, or free what is not.
fn check_lives(schedule: &Schedule, frees_on_launch: bool) -> Result {
    let mut allocated = Vec::new();
    for step in &schedule.steps {
        match &step.action {
            Action::Allocate { memory, .. } if memory.is_live() && !frees_on_launch => {
                return Err(INVALID_VALUE);
            }
            Action::Allocate { memory, .. } => allocated.push(memory.address()),
            Action::Free { memory, .. }
                if !memory.is_live() && !allocated.contains(&memory.address()) =>
            {
                return Err(INVALID_VALUE);
            }
            _ => {}
        }
    }
    Ok(())
}

fn set_defaults(context: CallContext, graph: u64, stream: u64) -> Result {
    let mut conditions = Vec::new();
    for (_, graph) in Store::get().tree(graph) {
        conditions.extend(graph.conditions.iter().cloned());
    }
    for condition in conditions {
        if let Some(value) = condition.default {
            let fill = Movement {
                to: Strides::flat(condition.memory.address(), 0),
                contents: Contents::Pattern {
                    value,
                    element_bytes: 4,
                },
                shape: Shape::flat(4, 1),
            };
            replayed_calls::transfer(context, fill, stream)?;
        }
    }
    Ok(())
}

/// The number of the body that is to run, which the node need not have. The test reads the
/// condition, and so races with a kernel that sets it and is not ordered with the node.
fn choose_body(context: CallContext, condition: u64, kind: ConditionKind, stream: u64) -> usize {
    let name = StreamName::Created(stream);
    with_state(|state| memory::cover_on_stream(state, context, name, condition, Access::READ));
    replayed_calls::wait_unseen(context, stream);
    // Only the CPU device has conditions, and the host can read its memory.
    let value = read_word(condition, 4) as usize;
    match kind {
        ConditionKind::If | ConditionKind::While => usize::from(value == 0),
        ConditionKind::Switch => value,
    }
}
