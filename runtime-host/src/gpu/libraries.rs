//! Calls to cuBLAS, cuFFT, cuRAND and their HIP twins, as work on the stream that their handle is bound to.

use std::ops::Range;
use std::sync::{LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_abi::MarkKind;
use scabbard_api::{Arg, Layout, Operand, Queueing, Shape, Strides, Vendor, transposes};
use scabbard_trace::WorkKind;

use super::transfers::Transfer;
use super::waits::{Target, Wait};
use super::{After, Context, DeviceId, device, on_success, symbols, vendor};
use crate::calls::Call;
use crate::lock;
use crate::record::allocations;
use crate::thread::State;

#[derive(Clone, Copy, Default)]
struct Handle {
    stream: u64,
    /// For a transform's plan: how many rows it has, over all batches, and their length.
    size: Option<(u64, u64)>,
}

static HANDLES: LazyLock<Mutex<FxHashMap<u64, Handle>>> = LazyLock::new(Mutex::default);

impl Context {
    /// cuFFT's handles are `int`s, and all the others pointers.
    fn handle_from(self, word: u64) -> u64 {
        if self.device.vendor == Vendor::Cuda && self.call.name.contains("fft") {
            word & u64::from(u32::MAX)
        } else {
            word
        }
    }

    fn handle(self) -> Handle {
        lock(&HANDLES).get(&self.handle_from(self.get(Arg(0)))).copied().unwrap_or_default()
    }

    fn count(self, arg: Arg) -> u64 {
        (self.get(arg) as i32).max(0) as u64
    }

    pub(super) fn routine_stream(self, queueing: Queueing) -> u64 {
        match queueing {
            Queueing::Handle => self.handle().stream,
            Queueing::Stream => self.get(Arg(0)),
        }
    }

    /// The distance between rows and the shape, in elements. `None` for a plan of unknown size.
    fn extent(self, layout: Layout, is_in_place: bool) -> Option<(u64, Shape)> {
        let choose = |pair: [Arg; 2], transposed: Option<Arg>| {
            self.count(pair[usize::from(transposed.is_some_and(|it| transposes(self.get(it))))])
        };
        Some(match layout {
            Layout::One => (0, Shape::flat(1, 1)),
            Layout::Count(count) => (0, Shape::flat(self.get(count), 1)),
            Layout::Vector { length, transposed, step } => match (self.get(step) as i32).unsigned_abs() {
                1 => (0, Shape::flat(choose(length, transposed), 1)),
                step => (step.into(), Shape::flat(1, choose(length, transposed))),
            },
            Layout::Matrix { rows, columns, transposed, leading } => (
                self.count(leading),
                Shape::flat(choose([rows, columns], transposed), choose([columns, rows], transposed)),
            ),
            // In place, a real signal's rows are padded to the length of its spectrum's.
            Layout::Signal => self.handle().size.map(|(rows, length)| {
                (if is_in_place { length / 2 * 2 + 2 } else { length }, Shape::flat(length, rows))
            })?,
            Layout::HalfSpectrum => {
                self.handle().size.map(|(rows, length)| (0, Shape::flat(rows * (length / 2 + 1), 1)))?
            }
        })
    }
}

pub(super) fn create(it: Context, plan: Option<(usize, Option<Arg>)>) -> After {
    let size = plan.map(|(dimensions, batch)| {
        let outer: u64 = (1..dimensions).map(Arg).chain(batch).map(|arg| it.count(arg)).product();
        (outer, it.count(Arg(dimensions)))
    });
    on_success(move |_| _ = lock(&HANDLES).insert(it.handle_from(it.word_of(Arg(0))(0)), Handle { stream: 0, size }))
}

pub(super) fn bind(it: Context) -> After {
    on_success(move |_| lock(&HANDLES).entry(it.handle_from(it.get(Arg(0)))).or_default().stream = it.get(Arg(1)))
}

pub(super) fn routine(state: &mut State, it: Context, queueing: Queueing, operands: &[Operand]) -> After {
    let has_spectrum = operands.iter().any(|operand| matches!(operand.layout, Layout::HalfSpectrum));
    let is_in_place = has_spectrum && it.get(operands[0].pointer) == it.get(operands[1].pointer);
    let (mut on_the_stream, mut on_the_host) = (Vec::new(), Vec::new());
    for &Operand { pointer, writes, element, layout } in operands {
        let address = it.get(pointer);
        let Some((pitch, shape)) = it.extent(layout, is_in_place) else {
            allocations::assume_written_from(address);
            it.call.position.report_unchecked(
                format!("what `{}` touches, since its plan's size is not known", it.call.name),
                false,
            );
            continue;
        };
        let side = Some(Strides::flat(address, pitch * element));
        let (to, from) = if writes { (side, None) } else { (None, side) };
        let transfer = Transfer {
            position: it.call.position,
            to,
            from,
            shape: Shape { width: shape.width * element, ..shape },
            read: MarkKind::Load,
        };
        // A result for the host, such as a dot product, is there when the call returns.
        let is_for_the_host = writes
            && matches!(queueing, Queueing::Handle)
            && allocations::find(address).is_err()
            && matches!(layout, Layout::One | Layout::Count(_));
        if is_for_the_host { &mut on_the_host } else { &mut on_the_stream }.push(transfer);
    }
    let destination = it.destination(state, it.routine_stream(queueing));
    let issued = it.enqueue(state, destination, WorkKind::Transfer, symbols::name(it.call.name));
    let waits = on_the_host.iter().any(|transfer| transfer.shape.width <= 16);
    let wait = waits.then(|| Wait::begin(Target::Queue(destination.queue)));
    let enqueued = device::follow_transfers(issued, on_the_stream, waits);
    Box::new(move |state, succeeded| {
        enqueued(state, succeeded);
        wait.into_iter().for_each(|wait| wait.end(state, succeeded));
        on_the_host.iter().filter(|_| succeeded).for_each(|transfer| transfer.record(&mut state.recorder));
    })
}

/// For NCCL's and NVSHMEM's calls. Each range comes with whether it is written.
pub(crate) fn communicate(
    state: &mut State,
    call: Call,
    stream: u64,
    ranges: Vec<(bool, Range<u64>)>,
) -> Option<After> {
    let Some(vendor) = [Vendor::Cuda, Vendor::Hip].into_iter().find(|vendor| vendor::imports(*vendor).is_some()) else {
        call.position.report_unchecked(format!("`{}`, since no instrumented code uses its streams", call.name), true);
        return None;
    };
    let it = Context { call, device: DeviceId { vendor, number: state.device }, per_thread: false };
    let transfer = |(writes, range): (bool, Range<u64>)| {
        let (side, shape) = (Some(Strides::flat(range.start, 0)), Shape::flat(range.end - range.start, 1));
        Transfer {
            position: call.position,
            to: side.filter(|_| writes),
            from: side.filter(|_| !writes),
            shape,
            read: MarkKind::LoadToMove,
        }
    };
    let destination = it.destination(state, stream);
    let issued = it.enqueue(state, destination, WorkKind::Transfer, symbols::name(call.name));
    Some(device::follow_transfers(issued, ranges.into_iter().map(transfer).collect(), false))
}
