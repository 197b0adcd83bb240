//! Copies and fills.

use scabbard_abi::{Mark, MarkKind};
use scabbard_api::{Arg, Blocking, Buffer, Issue, Memory, copy_blocking, fill_blocking};
use scabbard_trace::WorkKind;

use super::waits::{Target, Wait};
use super::{After, Context, on_success, symbols, work};
use crate::position::Position;
use crate::record::Recorder;
use crate::record::allocations::{self, Doubt};
use crate::thread::State;

#[derive(Clone, Copy)]
struct Rows {
    address: u64,
    pitch: u64,
    memory: Memory,
}

#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    position: Position,
    to: Option<Rows>,
    from: Option<Rows>,
    width: u64,
    rows: u64,
}

impl Transfer {
    pub(super) fn record(self, recorder: &mut Recorder) {
        let Self { position, width, .. } = self;
        for row in 0..self.rows {
            let start = |side: Option<Rows>| side.map(|rows| rows.address + row * rows.pitch);
            match (start(self.to), start(self.from)) {
                (Some(to), Some(from)) => recorder.record_copy(position, MarkKind::LoadToMove, to, from, width),
                (Some(to), None) => recorder.record(position, Mark::plain(MarkKind::Store), to..to + width),
                (None, Some(from)) => recorder.record(position, Mark::plain(MarkKind::LoadToMove), from..from + width),
                (None, None) => return,
            }
        }
    }

    pub(super) fn record_without_carrying(self, recorder: &mut Recorder) {
        [Self { to: None, ..self }, Self { from: None, ..self }].into_iter().for_each(|side| side.record(recorder));
    }

    pub(super) fn doubt(self) -> Option<Doubt> {
        Doubt::of_copy(self.to?.address, self.from?.address)
    }

    fn only(self, wanted: impl Fn(&Rows) -> bool) -> Self {
        Self { to: self.to.filter(&wanted), from: self.from.filter(&wanted), ..self }
    }
}

fn locate(it: Context, buffer: Buffer) -> Option<Rows> {
    let (address, pitch) = match buffer {
        Buffer::Pointer(pointer) => (it.get(pointer), 0),
        Buffer::Pitched { pointer, pitch } => (it.get(pointer), it.get(pitch)),
        Buffer::Symbol { symbol, offset } => {
            (symbols::address_of(it.device.vendor, it.get(symbol))?.wrapping_add(it.get(offset)), 0)
        }
    };
    // Clang's new offload driver registers variables out of the plugin's sight.
    let unknown = if matches!(buffer, Buffer::Symbol { .. }) { Memory::Device } else { Memory::Pageable };
    Some(Rows { address, pitch, memory: allocations::find(address).map_or(unknown, |allocation| allocation.memory) })
}

pub(super) fn before(
    state: &mut State,
    it: Context,
    to: Buffer,
    from: Option<Buffer>,
    (width, rows): (u64, Option<Arg>),
    issue: Issue,
) -> After {
    if !it.call.prebuilt {
        symbols::locate_variables(it.device);
    }
    let rows = rows.map_or(1, |rows| it.get(rows));
    // An empty transfer neither waits nor orders, and one that names no variable fails.
    let Some(target) = locate(it, to).filter(|_| width != 0 && rows != 0) else { return on_success(|_| {}) };
    let transfer = Transfer {
        position: it.call.position,
        to: Some(target),
        from: from.and_then(|from| locate(it, from)),
        width,
        rows,
    };
    let blocking = match transfer.from {
        Some(source) => copy_blocking(it.device.vendor, issue.asynchronous, target.memory, source.memory),
        None => fill_blocking(issue.asynchronous, target.memory),
    };

    // A blocking call is done with pageable memory when it returns, so that side is the calling thread's own access.
    let is_the_threads = move |side: &Rows| blocking != Blocking::No && side.memory == Memory::Pageable;
    let destination = it.destination(state, issue.stream.map_or(0, |stream| it.get(stream)));
    let queue = destination.queue;
    let staged = (blocking == Blocking::UntilStaged).then(|| Wait::begin_now(Target::Queue(queue)));
    let issued = it.enqueue(state, destination, WorkKind::Transfer, symbols::name(it.call.name));
    let enqueued =
        work::follow_transfer(it, issued, transfer.only(|side| !is_the_threads(side)), blocking == Blocking::UntilDone);
    let wait = staged.or_else(|| (blocking == Blocking::UntilDone).then(|| Wait::begin(Target::Queue(queue))));
    Box::new(move |state, succeeded| {
        enqueued(state, succeeded);
        wait.into_iter().for_each(|wait| wait.end(state, succeeded));
        if succeeded {
            transfer.only(is_the_threads).record(&mut state.recorder);
        }
    })
}
