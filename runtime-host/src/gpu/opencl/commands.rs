//! Enqueues a command as work, and records it once it is over.

use scabbard_abi::MarkKind;
use scabbard_api::opencl::{Command, MAP_DISCARD, MAP_READ, Place, Rectangle};
use scabbard_api::{Arg, Shape, Strides};
use scabbard_trace::{Actor, QueueId, SignalId, WorkKind};

use super::launch::{self, Launch};
use super::memory::{Buffer, Mapping};
use super::programs::Argument;
use super::{Call, OpenCl, events, library, succeeded, with};
use crate::counters::{self, Fresh};
use crate::gpu::transfers::Transfer;
use crate::gpu::{symbols, work};
use crate::record::{self, WorkView, allocations};
use crate::thread::State;
use crate::{log, process};

#[derive(Default)]
struct Body {
    transfer: Option<Transfer>,
    launch: Option<Launch>,
    /// Its addresses lead to these for as long as it has them.
    buffers: Vec<Buffer>,
    freed: Vec<u64>,
}

pub(super) struct Pending {
    work: WorkView,
    event: u64,
    body: Body,
}

impl OpenCl {
    fn locate(&self, call: &Call, place: Place, body: &mut Body) -> Option<u64> {
        let (handle, offset) = match place {
            Place::Pointer(pointer) => return Some(call.get(pointer)),
            Place::Buffer(handle, offset) => (call.get(handle), call.get(offset)),
        };
        body.buffers.push(self.buffers.get(handle)?);
        body.buffers.last().map(|buffer| buffer.addresses.start + offset)
    }

    fn locate_rectangle(&self, call: &Call, it: Rectangle, shape: Shape, body: &mut Body) -> Option<Strides> {
        let buffer = if it.is_a_buffer { Some(self.buffers.get(call.get(it.memory))?) } else { None };
        let address = buffer.as_ref().map_or(call.get(it.memory), |buffer| buffer.addresses.start);
        body.buffers.extend(buffer);
        let pitch = Some(call.get(it.pitch)).filter(|it| *it != 0).unwrap_or(shape.width);
        let slice = Some(call.get(Arg(it.pitch.0 + 1))).filter(|it| *it != 0).unwrap_or(pitch * shape.rows);
        Some(Strides { address, pitch, slice }.at(library::words(call.get(it.origin), 3).try_into().ok()?))
    }

    /// What a command that has been enqueued will move. A mapping is a copy to the host, and perhaps one back.
    fn transfer(&mut self, call: &Call, command: Command, result: u64, body: &mut Body) -> Option<Transfer> {
        let (position, read, [_, handle, third, flags, ..]) = (call.position, MarkKind::LoadToMove, call.words);
        let flat = |to: Option<u64>, from: Option<u64>, size| {
            let [to, from] = [to, from].map(|side| side.map(|address| Strides::flat(address, 0)));
            Some(Transfer { position, to, from, shape: Shape::flat(size, 1), read })
        };
        match command {
            Command::Copy { to, from, size } => {
                flat(self.locate(call, to, body), self.locate(call, from, body), call.get(size))
            }
            Command::Fill { to, size } => flat(self.locate(call, to, body), None, call.get(size)),
            Command::CopyRectangle { to, from, region } => {
                let [width, rows, slices] = library::words(call.get(region), 3).try_into().ok()?;
                let shape = Shape { width, rows, slices };
                let [to, from] = [to, from].map(|side| self.locate_rectangle(call, side, shape, body));
                Some(Transfer { position, to, from, shape, read })
            }
            Command::Map => {
                let (start, size) = (self.locate(call, Place::Buffer(Arg(1), Arg(4)), body)?, call.words[5]);
                let others = self.buffers.mappings.entry((handle, result)).or_default();
                let is_copied = others.is_empty() && !body.buffers[0].is_the_hosts();
                others.push(Mapping { in_buffer: start..start + size, writes: flags != MAP_READ });
                flat(is_copied.then_some(result), (flags & MAP_DISCARD == 0).then_some(start), size)
            }
            Command::Unmap => {
                let others = self.buffers.mappings.get_mut(&(handle, third))?;
                let Mapping { in_buffer, writes } = others.pop()?;
                others.is_empty().then(|| self.buffers.mappings.remove(&(handle, third)));
                body.buffers.push(self.buffers.get(handle).filter(|_| writes)?);
                flat(
                    Some(in_buffer.start),
                    (!body.buffers[0].is_the_hosts()).then_some(third),
                    in_buffer.end - in_buffer.start,
                )
            }
            Command::FreeList => (body.freed = library::words(third, (handle as u32).into()), None).1,
            Command::Opaque => {
                call.words[1..3]
                    .iter()
                    .filter_map(|it| self.buffers.get(*it))
                    .for_each(|it| _ = allocations::assume_written_from(it.addresses.start));
                (position.report_unchecked(format!("what `{}` touches", call.name), false), None).1
            }
            Command::Launch | Command::Marker { .. } | Command::Move => None,
        }
    }

    /// Launches the twin if it can, and else the kernel itself.
    fn launch(&mut self, call: Call, lane: QueueId, waits: Arg, is_held_back: bool) -> (u64, Option<Launch>) {
        let Some(kernel) = self.programs.kernels.get(&call.words[1]) else { return (call.make(), None) };
        let why = match launch::launch(
            &mut self.arenas,
            &self.order.queues[&call.words[0]],
            lane,
            kernel,
            call,
            waits.0,
            is_held_back,
        ) {
            Ok(launch) => return (0, Some(launch)),
            Err(why) => why,
        };
        let result = call.make();
        for argument in kernel.arguments.iter().filter(|_| succeeded(result)) {
            match argument {
                Argument::Buffer(buffer) => _ = allocations::assume_written_from(buffer.addresses.start),
                Argument::Pointer(pointer) => _ = allocations::assume_written_from(*pointer),
                Argument::Other => {}
            }
        }
        // With a twin, the launch has been counted as checked.
        succeeded(result)
            .then(|| call.position.report_unchecked(format!("a kernel, since {why}"), kernel.twin.is_ok()));
        (result, None)
    }

    /// Returns the call's result, and if it was enqueued, its event and its lane.
    fn enqueue(
        &mut self,
        state: &mut State,
        mut call: Call,
        command: Command,
        waits: Option<Arg>,
        out: Option<Arg>,
    ) -> (u64, Option<(u64, QueueId)>) {
        let awaited = waits
            .map(|count| library::words(call.words[count.0 + 1], (call.get(count) as u32).into()))
            .unwrap_or_default();
        let (queue, is_a_marker) = (call.words[0], matches!(command, Command::Marker { .. }));
        let lane = self.order.lane_for(queue, &awaited, is_a_marker && awaited.is_empty(), call.position);
        let kernel = self.programs.kernels.get(&call.words[1]).filter(|_| matches!(command, Command::Launch));
        let kind = match (command, kernel) {
            (Command::Launch, Some(kernel)) if kernel.twin.is_ok() => WorkKind::Kernel,
            (Command::Launch, _) => WorkKind::PrebuiltKernel,
            (Command::Marker { .. } | Command::Move, _) => WorkKind::Callback,
            _ => WorkKind::Transfer,
        };
        let name = kernel.map_or((symbols::name(call.name), false), |it| (it.name.id, it.name.is_skipped));
        let (actor, work) = (state.actor(), work::announce(state, lane, kind, name, call.position).0);
        matches!(actor, Actor::Work(_)).then(|| log::order(actor, Actor::Work(work.id)));
        // A callback must not wait.
        let is_held_back =
            self.order.hold_back(&awaited, work.id) || !self.pending.is_empty() || matches!(actor, Actor::Work(_));

        let (mut event, mut body, theirs) = (0u64, Body::default(), out.map_or(0, |out| call.get(out)));
        out.into_iter().for_each(|out| call.words[out.0] = &raw mut event as u64);
        let result;
        (result, body.launch) = match (command, waits) {
            (Command::Launch, Some(waits)) => self.launch(call, lane, waits, is_held_back),
            _ => (call.make(), None),
        };
        if out.is_none() && succeeded(result) {
            _ = library::run(c"clEnqueueMarkerWithWaitList", &[queue, 0, 0, &raw mut event as u64]);
        }
        if event == 0 {
            self.order.let_go(&awaited, work.id);
            work::abandon(work.id, kind, call.position);
            return (result, None);
        }
        library::give(theirs, &event.to_ne_bytes());
        // One reference for the program if it asked, one for the drain, and one for a wait.
        (0..1 + u32::from(theirs != 0)).for_each(|_| _ = library::run(c"clRetainEvent", &[event]));
        self.order.note_command(
            queue,
            (theirs != 0).then_some(event),
            matches!(command, Command::Marker { is_a_barrier: true }),
        );
        body.transfer = self.transfer(&call, command, result, &mut body);
        self.pending.push(Pending { work, event, body });
        if !is_held_back {
            _ = library::wait_for(event);
        }
        self.drain();
        (result, Some((event, lane)))
    }

    /// Records the commands that are over. The newest are asked first, so what they waited for is seen to be over too.
    pub(super) fn drain(&mut self) {
        let are_over: Vec<_> = self.pending.iter().rev().map(|it| library::is_over(it.event)).collect();
        let mut are_over = are_over.into_iter().rev();
        for Pending { work, event, body } in self.pending.extract_if(.., |_| are_over.next() == Some(true)) {
            self.recorder.set_work(Some(work));
            body.transfer.into_iter().for_each(|transfer| transfer.record(&mut self.recorder));
            match body.launch.as_ref().map(|launch| launch.read(&mut self.arenas)) {
                Some(Ok(touched)) if touched.has_system_atomics() => {
                    work.issued_at
                        .report_unchecked("the order that a kernel's atomics across all devices give".into(), true);
                    touched.record(&mut self.recorder);
                }
                Some(Ok(touched)) => touched.record(&mut self.recorder),
                Some(Err(why)) => work.issued_at.report_unchecked(why, true),
                None => {}
            }
            self.recorder.finish(|footprints| record::emit_stretch(Actor::Work(work.id), counters::tick(), footprints));
            body.freed
                .iter()
                .flat_map(|address| allocations::find(*address))
                .for_each(|allocation| _ = allocations::remove(&allocation));
            work::retire(work.id);
            _ = library::run(c"clReleaseEvent", &[event]);
        }
    }

    pub(super) fn drain_at_exit(&mut self) {
        const TRIES: u32 = 200;
        for _ in (0..TRIES).take_while(|_| process::is_recording()) {
            self.drain();
            if self.pending.is_empty() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(10));
        }
    }
}

/// A blocking call is made without blocking, so that its wait can come after the lock is free.
pub(super) fn enqueue(
    call: Call,
    command: Command,
    blocking: Option<Arg>,
    waits: Option<Arg>,
    out: Option<Arg>,
) -> u64 {
    let (is_blocking, snapshot) = (blocking.is_some_and(|flag| call.get(flag) as u32 != 0), SignalId::fresh());
    let call = blocking.map_or(call, |flag| call.with_word(flag.0, 0));
    let (result, enqueued) = with(|cl, state| {
        let outcome = cl.enqueue(state, call, command, waits, out);
        outcome
            .1
            .filter(|_| is_blocking)
            .into_iter()
            .for_each(|(_, lane)| log::order(Actor::Queue(lane), Actor::Signal(snapshot)));
        outcome
    });
    let Some((event, _)) = enqueued else { return result };
    let waited = if is_blocking { library::make(c"clWaitForEvents", &[1, library::address(&[event])]) } else { 0 };
    is_blocking.then(|| events::end_wait(snapshot, true));
    _ = library::run(c"clReleaseEvent", &[event]);
    if succeeded(waited) || call.name.starts_with("clEnqueueMap") { result } else { waited }
}
