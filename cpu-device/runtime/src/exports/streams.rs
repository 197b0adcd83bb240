//! Questions about streams and events.

use std::cell::Cell;
use std::ffi::c_int;

use scabbard_api::gpu::StreamKind;

use super::Out;
use crate::error::{Error, Result, give};
use crate::{events, streams};

/// The mode only says which calls a vendor refuses during a capture, and here none is.
fn exchange_capture_mode(mode: Out<u32>) -> Result {
    thread_local!(static MODE: Cell<u32> = const { Cell::new(0) });
    let mode = mode.ok_or(Error::InvalidValue)?;
    *mode = MODE.replace(*mode);
    Ok(())
}

calls! {
    everywhere ThreadExchangeStreamCaptureMode(mode: Out<u32>) |_| exchange_capture_mode(mode);
    streamed StreamGetDevice(stream: u64, out: Out<c_int>) |name|
        give(out, || Ok(streams::find(name.stream(stream))?.device as c_int));
    everywhere StreamGetFlags(stream: u64, out: Out<u32>) |name|
        give(out, || Ok((streams::find(name.stream(stream))?.kind == StreamKind::NonBlocking).into()));
    everywhere StreamGetPriority(stream: u64, out: Out<c_int>) |name|
        give(out, || streams::find(name.stream(stream)).map(|_| 0));
    everywhere EventElapsedTime(out: Out<f32>, start: u64, end: u64) |_|
        give(out, || events::milliseconds_between(start, end));
}

// Unlike the rest, it returns its answer. That is negative for a bad handle.
spelled!(hip GetStreamDeviceId |name| (stream: u64) -> c_int {
    streams::find(name.stream(stream)).map_or(-1, |found| found.device as c_int)
});
