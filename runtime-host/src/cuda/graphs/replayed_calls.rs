//! The vendor's calls that a replay makes. They are traced as if the program had made them.

use std::ffi::CStr;
use std::sync::Mutex;

use scabbard_api::gpu::{
    Contents, GpuCall, Launch, LaunchKind, Movement, NON_BLOCKING_FLAG, ValueAction, ValueOperation,
};
use scabbard_api::{Effect, Shape, Strides};
use scabbard_recorder::{allocations, lock};

use super::Result;
use crate::call::{CallOrigin, UnwrappedCall};
use crate::cuda::context::CallContext;
use crate::devices::vendor::{self, Imports};
use crate::ffi::symbols::find_once;
use crate::{cuda, process};

const EVENT_WITHOUT_TIMING: u64 = 2;
const INFERRED_DIRECTION: u64 = 4;
/// By vendor, and by width.
const WRITES_OF_VALUES: [[&CStr; 2]; 2] = [
    [c"cuStreamWriteValue32", c"cuStreamWriteValue64"],
    [c"hipStreamWriteValue32", c"hipStreamWriteValue64"],
];
const WAITS_FOR_VALUES: [[&CStr; 2]; 2] = [
    [c"cuStreamWaitValue32", c"cuStreamWaitValue64"],
    [c"hipStreamWaitValue32", c"hipStreamWaitValue64"],
];

fn imports(context: CallContext) -> &'static Imports {
    match vendor::imports(context.device.vendor) {
        Some(imports) => imports,
        None => process::give_up(context.call.position, "only a prebuilt library uses graphs"),
    }
}

/// `name` lacks its prefix. This is private, so that each use is here beside its function's name.
fn call(context: CallContext, name: &str, words: &[u64]) -> Result {
    call_amended(context, name, words, |_| {})
}

/// `amend` adds what the tracer should know of the call, and its arguments cannot say.
fn call_amended(
    context: CallContext,
    name: &str,
    words: &[u64],
    amend: impl FnOnce(&mut GpuCall),
) -> Result {
    let full_name = format!("{}{name}", context.device.vendor.prefix());
    call_at(
        context,
        &full_name,
        imports(context).named(name),
        words,
        amend,
    )
}

fn call_at(
    context: CallContext,
    name: &str,
    address: u64,
    words: &[u64],
    amend: impl FnOnce(&mut GpuCall),
) -> Result {
    let Some(Effect::Gpu(function)) = scabbard_api::describe(name) else {
        unreachable!("`{name}` has a row")
    };
    let call = UnwrappedCall {
        name: context.call.name,
        position: context.call.position,
        origin: CallOrigin::Graph,
        function: address,
        words,
        library: "the program's GPU library",
    };
    let before = |call| {
        let mut decoded = cuda::decode(call, function);
        amend(&mut decoded);
        cuda::before(call, function, decoded)
    };
    // SAFETY: each caller gives this function's arguments.
    let status = unsafe { call.make(before) };
    if status == 0 { Ok(()) } else { Err(status) }
}

/// Returns the address.
pub(super) fn allocate(context: CallContext, device: u32, size: u64) -> Result<u64> {
    let home = context.device.number;
    if device != home {
        set_device(context, device)?;
    }
    let mut address = 0u64;
    let outcome = call(context, "Malloc", &[&raw mut address as u64, size]);
    if device != home {
        set_device(context, home)?;
    }
    outcome?;
    Ok(address)
}

/// It gives no order in the trace.
pub(super) fn wait_unseen(context: CallContext, stream: u64) {
    imports(context).call_quietly("StreamSynchronize", &[stream]);
}

pub(super) fn use_values(
    context: CallContext,
    operations: &[ValueOperation],
    stream: u64,
) -> Result {
    for operation in operations {
        let (names, mask) = match operation.action {
            ValueAction::Write { .. } => (WRITES_OF_VALUES, 0),
            ValueAction::Wait { mask, .. } => (WAITS_FOR_VALUES, mask),
        };
        let name = names[context.device.vendor as usize][usize::from(operation.bytes == 8)];
        let flags = operation.action.flags().into();
        let words = [stream, operation.address, operation.value, flags, mask];
        let address = find_once(name).unwrap_or(0);
        call_at(context, &name.to_string_lossy(), address, &words, |_| {})?;
    }
    Ok(())
}

pub(super) fn set_device(context: CallContext, device: u32) -> Result {
    call(context, "SetDevice", &[device.into()])
}

pub(super) fn create_stream(context: CallContext) -> Result<u64> {
    let mut stream = 0u64;
    call(
        context,
        "StreamCreateWithFlags",
        &[&raw mut stream as u64, NON_BLOCKING_FLAG.into()],
    )?;
    Ok(stream)
}

pub(super) fn create_event(context: CallContext) -> Result<u64> {
    let mut event = 0u64;
    call(
        context,
        "EventCreateWithFlags",
        &[&raw mut event as u64, EVENT_WITHOUT_TIMING],
    )?;
    Ok(event)
}

pub(super) fn destroy_stream(context: CallContext, stream: u64) -> Result {
    call(context, "StreamDestroy", &[stream])
}

pub(super) fn destroy_event(context: CallContext, event: u64) -> Result {
    call(context, "EventDestroy", &[event])
}

pub(super) fn record_event(context: CallContext, event: u64, stream: u64) -> Result {
    call(context, "EventRecord", &[event, stream])
}

pub(super) fn wait_for_event(context: CallContext, stream: u64, event: u64) -> Result {
    call(context, "StreamWaitEvent", &[stream, event, 0])
}

pub(super) fn call_back(context: CallContext, stream: u64, function: u64, data: u64) -> Result {
    call(context, "LaunchHostFunc", &[stream, function, data])
}

pub(super) fn launch(context: CallContext, launch: Launch, arguments: u64, stream: u64) -> Result {
    if launch.cluster.is_some_and(|size| size.count() > 1) {
        let why =
            "a graph has a launch with the attribute of a cluster's size, which is not supported";
        process::give_up(context.call.position, why);
    }
    let name = if launch.kind == LaunchKind::Cooperative {
        "LaunchCooperativeKernel"
    } else {
        "LaunchKernel"
    };
    let mut words = vec![launch.kernel];
    words.extend(launch.grid.words());
    words.extend(launch.block.words());
    words.extend([arguments, launch.shared_bytes, stream]);
    call_amended(context, name, &words, |call| {
        if let GpuCall::Launch(decoded) = call {
            decoded.may_start_early = launch.may_start_early;
        }
    })
}

/// One slice at a time.
pub(super) fn transfer(context: CallContext, movement: Movement, stream: u64) -> Result {
    let shape = movement.shape;
    for slice in 0..shape.slices {
        let to = movement.to.at([0, 0, slice]);
        match movement.contents {
            Contents::CopyOf(from) => {
                copy_rows(context, to, from.at([0, 0, slice]), shape, stream)?
            }
            Contents::Pattern {
                value,
                element_bytes,
            } => {
                fill_rows(
                    context,
                    to,
                    &value.to_le_bytes()[..element_bytes as usize],
                    shape,
                    stream,
                )?;
            }
        }
    }
    Ok(())
}

fn copy_rows(
    context: CallContext,
    to: Strides,
    from: Strides,
    shape: Shape,
    stream: u64,
) -> Result {
    // An asynchronous copy may read pageable memory at once, and an earlier node may not have
    // written it yet.
    if allocations::find(from.address).is_err() {
        wait_unseen(context, stream);
    }
    let Shape { width, rows, .. } = shape;
    let words = [
        to.address,
        to.pitch.max(width),
        from.address,
        from.pitch.max(width),
        width,
        rows,
        INFERRED_DIRECTION,
        stream,
    ];
    call(context, "Memcpy2DAsync", &words)
}

fn fill_rows(
    context: CallContext,
    to: Strides,
    element: &[u8],
    shape: Shape,
    stream: u64,
) -> Result {
    let Shape { width, rows, .. } = shape;
    if element.iter().all(|byte| *byte == element[0]) {
        return call(
            context,
            "Memset2DAsync",
            &[
                to.address,
                to.pitch.max(width),
                element[0].into(),
                width,
                rows,
                stream,
            ],
        );
    }
    // The runtime API fills only with single bytes.
    let source = pattern(element, (width * rows) as usize);
    copy_rows(
        context,
        to,
        Strides::flat(source.as_ptr() as u64, 0),
        shape,
        stream,
    )
}

/// At least `size` bytes that repeat `element`. They are kept, since a copy may read them at any time.
fn pattern(element: &[u8], size: usize) -> &'static [u8] {
    static PATTERNS: Mutex<Vec<(Vec<u8>, &[u8])>> = Mutex::new(Vec::new());
    let mut patterns = lock(&PATTERNS);
    if let Some((_, bytes)) = patterns
        .iter()
        .find(|(repeated, bytes)| repeated == element && bytes.len() >= size)
    {
        return bytes;
    }
    let bytes = element.repeat(size / element.len()).leak();
    patterns.push((element.to_vec(), bytes));
    bytes
}
