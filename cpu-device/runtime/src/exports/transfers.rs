use std::ffi::c_int;

use scabbard_api::{BoxLayout, Shape, Strides};

use super::memory::Extent;
use crate::device::Caller;
use crate::error::{Error, Result};
use crate::registry;
use crate::transfer::{self, Issue};

/// `cudaMemcpyDefault`. The addresses say where memory is, so a kind need only be valid.
const INFERRED: c_int = 4;
const HIP_DEVICE_TO_DEVICE_NO_CU: c_int = 1024;

alike! {
    [streamed Memcpy] (to: u64, from: u64, size: u64, kind: c_int) |caller| copy(to, from, size, kind, blocking(caller, 0));
    [streamed MemcpyAsync] (to: u64, from: u64, size: u64, kind: c_int, stream: u64) |caller|
        copy(to, from, size, kind, queued(caller, stream));
    [hip MemcpyWithStream] (to: u64, from: u64, size: u64, kind: c_int, stream: u64) |caller|
        copy(to, from, size, kind, blocking(caller, stream));
    [hip MemcpyHtoD, hip MemcpyDtoH, hip MemcpyDtoD, driver Memcpy, driver MemcpyHtoD, driver MemcpyDtoH, driver MemcpyDtoD]
        (to: u64, from: u64, size: u64) |caller| copy(to, from, size, INFERRED, blocking(caller, 0));
    [hip MemcpyHtoDAsync, hip MemcpyDtoHAsync, hip MemcpyDtoDAsync, driver MemcpyAsync, driver MemcpyHtoDAsync,
     driver MemcpyDtoHAsync, driver MemcpyDtoDAsync]
        (to: u64, from: u64, size: u64, stream: u64) |caller| copy(to, from, size, INFERRED, queued(caller, stream));
    [everywhere MemcpyPeer] (to: u64, _owner: u64, from: u64, _other: u64, size: u64) |caller|
        copy(to, from, size, INFERRED, blocking(caller, 0));
    [everywhere MemcpyPeerAsync] (to: u64, _owner: u64, from: u64, _other: u64, size: u64, stream: u64) |caller|
        copy(to, from, size, INFERRED, queued(caller, stream));

    [streamed MemcpyToSymbol] (symbol: u64, from: u64, size: u64, offset: u64, kind: c_int) |caller|
        copy(within(symbol, offset)?, from, size, kind, blocking(caller, 0));
    [streamed MemcpyToSymbolAsync] (symbol: u64, from: u64, size: u64, offset: u64, kind: c_int, stream: u64) |caller|
        copy(within(symbol, offset)?, from, size, kind, queued(caller, stream));
    [streamed MemcpyFromSymbol] (to: u64, symbol: u64, size: u64, offset: u64, kind: c_int) |caller|
        copy(to, within(symbol, offset)?, size, kind, blocking(caller, 0));
    [streamed MemcpyFromSymbolAsync] (to: u64, symbol: u64, size: u64, offset: u64, kind: c_int, stream: u64) |caller|
        copy(to, within(symbol, offset)?, size, kind, queued(caller, stream));

    [streamed Memcpy2D] (to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: c_int) |caller|
        copy_rows([to, to_pitch, from, from_pitch, width, rows], kind, blocking(caller, 0));
    [streamed Memcpy2DAsync] (to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: u64, rows: u64, kind: c_int, stream: u64)
        |caller| copy_rows([to, to_pitch, from, from_pitch, width, rows], kind, queued(caller, stream));
    [streamed Memcpy3D] (it: *const u64) |caller| copy_box(BoxLayout::Runtime, it, blocking(caller, 0));
    [streamed Memcpy3DAsync] (it: *const u64, stream: u64) |caller| copy_box(BoxLayout::Runtime, it, queued(caller, stream));
    [driver Memcpy2D, driver Memcpy2DUnaligned] (it: *const u64) |caller| copy_box(BoxLayout::Driver2D, it, blocking(caller, 0));
    [driver Memcpy2DAsync] (it: *const u64, stream: u64) |caller| copy_box(BoxLayout::Driver2D, it, queued(caller, stream));
    [driver Memcpy3D] (it: *const u64) |caller| copy_box(BoxLayout::Driver3D, it, blocking(caller, 0));
    [driver Memcpy3DAsync] (it: *const u64, stream: u64) |caller| copy_box(BoxLayout::Driver3D, it, queued(caller, stream));

    [streamed Memset, hip MemsetD8, driver MemsetD8] (to: u64, value: u32, count: u64) |caller| fill(to, [value as u8], count, blocking(caller, 0));
    [streamed MemsetAsync, hip MemsetD8Async, driver MemsetD8Async] (to: u64, value: u32, count: u64, stream: u64) |caller|
        fill(to, [value as u8], count, queued(caller, stream));
    [hip MemsetD16, driver MemsetD16] (to: u64, value: u32, count: u64) |caller| fill(to, (value as u16).to_ne_bytes(), count, blocking(caller, 0));
    [hip MemsetD16Async, driver MemsetD16Async] (to: u64, value: u32, count: u64, stream: u64) |caller|
        fill(to, (value as u16).to_ne_bytes(), count, queued(caller, stream));
    [hip MemsetD32, driver MemsetD32] (to: u64, value: u32, count: u64) |caller| fill(to, value.to_ne_bytes(), count, blocking(caller, 0));
    [hip MemsetD32Async, driver MemsetD32Async] (to: u64, value: u32, count: u64, stream: u64) |caller|
        fill(to, value.to_ne_bytes(), count, queued(caller, stream));
    [streamed Memset2D, driver MemsetD2D8] (to: u64, pitch: u64, value: u32, width: u64, rows: u64) |caller|
        fill_box(Strides::flat(to, pitch), [value as u8], Shape::flat(width, rows), blocking(caller, 0));
    [streamed Memset2DAsync, driver MemsetD2D8Async] (to: u64, pitch: u64, value: u32, width: u64, rows: u64, stream: u64) |caller|
        fill_box(Strides::flat(to, pitch), [value as u8], Shape::flat(width, rows), queued(caller, stream));
    [streamed Memset3D] (to: PitchedPointer, value: u32, extent: Extent) |caller| fill_3d(to, value, extent, blocking(caller, 0));
    [streamed Memset3DAsync] (to: PitchedPointer, value: u32, extent: Extent, stream: u64) |caller|
        fill_3d(to, value, extent, queued(caller, stream));
}

#[derive(Clone, Copy)]
#[repr(C)]
struct PitchedPointer([u64; 4]);

fn blocking(caller: Caller, stream: u64) -> Issue {
    Issue { caller, stream, asynchronous: false }
}

fn queued(caller: Caller, stream: u64) -> Issue {
    Issue { caller, stream, asynchronous: true }
}

fn within(symbol: u64, offset: u64) -> Result<u64> {
    let (address, size) = registry::variable(symbol)?;
    (offset < size).then(|| address + offset).ok_or(Error::InvalidValue)
}

fn copy(to: u64, from: u64, size: u64, kind: c_int, issue: Issue) -> Result {
    copy_rows([to, size, from, size, size, 1], kind, issue)
}

fn copy_rows([to, to_pitch, from, from_pitch, width, rows]: [u64; 6], kind: c_int, issue: Issue) -> Result {
    if !matches!(kind, 0..=INFERRED | HIP_DEVICE_TO_DEVICE_NO_CU) {
        return Err(Error::InvalidDirection);
    }
    // SAFETY: the program's promise to the API.
    unsafe {
        transfer::copy(Strides::flat(to, to_pitch), Strides::flat(from, from_pitch), Shape::flat(width, rows), issue)
    }
}

fn copy_box(layout: BoxLayout, parameters: *const u64, issue: Issue) -> Result {
    // SAFETY: the program's promise to the API, here and below.
    let word_at = |address: u64| unsafe { *(address as *const u64) };
    let word = |index| word_at(parameters as u64 + 8 * index);
    let (to, from, shape) =
        (!parameters.is_null()).then(|| layout.read(word, Some(word_at))).flatten().ok_or(Error::InvalidValue)?;
    // SAFETY: as above.
    unsafe { transfer::copy(to, from, shape, issue) }
}

fn fill<const UNIT: usize>(to: u64, element: [u8; UNIT], count: u64, issue: Issue) -> Result {
    let width = count.checked_mul(UNIT as u64).ok_or(Error::InvalidValue)?;
    fill_box(Strides::flat(to, width), element, Shape::flat(width, 1), issue)
}

fn fill_3d(to: PitchedPointer, value: u32, extent: Extent, issue: Issue) -> Result {
    let shape = Shape::of_extent(|index| extent.0[index as usize]);
    fill_box(Strides::of_pitched_pointer(|index| to.0[index as usize]), [value as u8], shape, issue)
}

fn fill_box<const UNIT: usize>(to: Strides, element: [u8; UNIT], shape: Shape, issue: Issue) -> Result {
    // SAFETY: the program's promise to the API.
    unsafe { transfer::fill(to, element, shape, issue) }
}
