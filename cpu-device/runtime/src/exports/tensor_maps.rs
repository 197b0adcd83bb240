//! The driver's calls that describe a tensor to the copies of sm_90.

use std::ffi::{CStr, c_char};

use super::Out;
use crate::error::{Error, Result, give};
use crate::observer;
use crate::tensor_map::{TensorMap, Tiling};

const MAP_ALIGNMENT: usize = 64;

/// # Safety
/// `start` must be null, or have so many items.
unsafe fn items<'a, Item>(start: *const Item, count: u32) -> Result<&'a [Item]> {
    if count == 0 {
        Ok(&[])
    } else if start.is_null() {
        Err(Error::InvalidValue)
    } else {
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts(start, count as usize) })
    }
}

fn aligned(map: Out<'_, TensorMap>) -> Result<&mut TensorMap> {
    map.filter(|it| std::ptr::from_ref(*it).addr().is_multiple_of(MAP_ALIGNMENT))
        .ok_or(Error::InvalidValue)
}

fn replace_address(map: Out<TensorMap>, address: u64) -> Result {
    if !address.is_multiple_of(16) {
        return Err(Error::InvalidValue);
    }
    aligned(map)?.address = address;
    Ok(())
}

/// Programs that do not link the driver find these calls by name.
///
/// # Safety
/// `name` must be null or a terminated text.
unsafe fn find_entry_point(name: *const c_char, out: Out<u64>, status: Out<u32>) -> Result {
    unsafe extern "C" {
        fn cuTensorMapEncodeTiled();
        fn cuTensorMapReplaceAddress();
    }
    if name.is_null() {
        return Err(Error::InvalidValue);
    }
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let function = match &*name {
        "cuTensorMapEncodeTiled" => cuTensorMapEncodeTiled as *const (),
        "cuTensorMapReplaceAddress" => cuTensorMapReplaceAddress as *const (),
        _ => observer::abort(
            None,
            &format!("the CPU device does not support looking up `{name}` by its name"),
        ),
    };
    if let Some(status) = status {
        *status = 0;
    }
    give(out, || Ok(function as u64))
}

calls! {
    cuda GetDriverEntryPoint(name: *const c_char, out: Out<u64>, _flags: u64, status: Out<u32>) |_|
        // SAFETY: the program's promise to the API.
        unsafe { find_entry_point(name, out, status) };
    cuda GetDriverEntryPointByVersion(
        name: *const c_char, out: Out<u64>, _version: u32, _flags: u64, status: Out<u32>
    ) |_|
        // SAFETY: the program's promise to the API.
        unsafe { find_entry_point(name, out, status) };
    driver TensorMapEncodeTiled(
        map: Out<TensorMap>, element: u32, rank: u32, address: u64, sizes: *const u64,
        strides: *const u64, box_sizes: *const u32, steps: *const u32, interleave: u32,
        swizzle: u32, _promotion: u32, fill: u32
    ) |_| {
        if !Tiling::RANKS.contains(&rank) {
            return Err(Error::InvalidValue);
        }
        // SAFETY: the program's promise to the API.
        let tiling = unsafe {
            Tiling {
                element,
                address,
                sizes: items(sizes, rank)?,
                strides: items(strides, rank - 1)?,
                box_sizes: items(box_sizes, rank)?,
                steps: items(steps, rank)?,
                interleave,
                swizzle,
                fill,
            }
        };
        *aligned(map)? = tiling.encode()?;
        Ok(())
    };
    driver TensorMapReplaceAddress(map: Out<TensorMap>, address: u64) |_|
        replace_address(map, address);
}
