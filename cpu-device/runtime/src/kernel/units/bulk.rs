//! Bulk copies between global and shared memory: of plain bytes, or of a box of a tensor.
//!
//! A copy goes through a dense buffer. The side in shared memory is done here. The side in global
//! memory is cut into *pieces*, which the kernel's own code moves one by one, so that they are
//! recorded and kept in bounds as any other access.

use scabbard_abi::Frame;
use scabbard_abi::cpu::{Addend, BULK_PIECE_BYTES};
use scabbard_races::{AsyncWork, Queue};

use super::shared::{CHUNK_BYTES, swizzled};
use super::{Caller, Units, with_units};
use crate::kernel::watch;
use crate::tensor_map::{Stretch, TensorMap};

const TENSOR_ALIGNMENT: u64 = 128;

/// The copy that the running thread is in the middle of. It never pauses there.
#[derive(Default)]
pub(super) struct Transfer {
    buffer: Vec<u8>,
    /// What is still to be moved, with the next one last.
    left: Vec<Stretch>,
    /// The part of the buffer that the latest piece is for.
    piece: std::ops::Range<usize>,
    /// Of the rows in shared memory, as for [`swizzled`].
    width: u32,
    alignment: u64,
    addend: Addend,
}

/// `builtins/units.h` mirrors this.
#[repr(C)]
struct Piece {
    /// From the start of the tensor or of the bytes.
    offset: u64,
    /// Zero after the last.
    bytes: u64,
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_plan_bytes(
    place: *const Frame,
    thread: u32,
    start: u64,
    size: u32,
) {
    let caller = Caller::new(place, thread);
    with_units(|units| {
        let is_fine = units.is_aligned(caller, start | u64::from(size), CHUNK_BYTES as u64);
        let transfer = &mut units.transfer;
        transfer.width = CHUNK_BYTES as u32;
        transfer.alignment = CHUNK_BYTES as u64;
        transfer.buffer.clear();
        transfer.buffer.resize(size as usize, 0);
        if is_fine {
            transfer.left.push(Stretch {
                in_tensor: 0,
                in_box: 0..size as usize,
            });
        }
    });
}

/// Returns where the tensor starts.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_plan_box(
    _place: *const Frame,
    map: &[u8; TensorMap::BYTES],
    rank: u32,
    corner: &[i32; 5],
) -> u64 {
    with_units(|units| {
        units.transfer = Transfer {
            width: CHUNK_BYTES as u32,
            alignment: TENSOR_ALIGNMENT,
            ..Transfer::default()
        };
        let map = match TensorMap::for_a_copy(map, rank) {
            Ok(map) => map,
            Err(what) => {
                units.refuse(what);
                return 0;
            }
        };
        let transfer = &mut units.transfer;
        transfer.width = map.swizzle_width();
        transfer.addend = map.addend();
        transfer.buffer.resize(map.box_bytes(), map.filler());
        transfer.left = map.stretches(*corner);
        transfer.left.reverse();
        map.address
    })
}

/// For a copy that adds to the planned box.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_planned_addend() -> Addend {
    with_units(|units| {
        if units.transfer.addend == Addend::None {
            units.refuse("`cp.reduce.async.bulk.tensor` on elements of fewer than 32 bits");
        }
        units.transfer.addend
    })
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_next_piece() -> Piece {
    with_units(|units| {
        let transfer = &mut units.transfer;
        let Some(mut stretch) = transfer.left.pop() else {
            return Piece {
                offset: 0,
                bytes: 0,
            };
        };
        let bytes = stretch.in_box.len().min(BULK_PIECE_BYTES);
        let piece = Piece {
            offset: stretch.in_tensor,
            bytes: bytes as u64,
        };
        transfer.piece = stretch.in_box.start..stretch.in_box.start + bytes;
        stretch.in_tensor += bytes as u64;
        stretch.in_box.start += bytes;
        if !stretch.in_box.is_empty() {
            transfer.left.push(stretch);
        }
        piece
    })
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_give_piece(bytes: &[u8; BULK_PIECE_BYTES]) {
    with_units(|units| {
        let piece = units.transfer.piece.clone();
        units.transfer.buffer[piece.clone()].copy_from_slice(&bytes[..piece.len()]);
    });
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_take_piece(bytes: &mut [u8; BULK_PIECE_BYTES]) {
    with_units(|units| {
        let piece = units.transfer.piece.clone();
        bytes[..piece.len()].copy_from_slice(&units.transfer.buffer[piece]);
    });
}

impl Units {
    /// Fills the buffer from shared memory.
    fn read_buffer(&mut self, caller: Caller, from: u32, work: Option<AsyncWork>) {
        let mut buffer = std::mem::take(&mut self.transfer.buffer);
        if self.is_aligned(caller, from.into(), self.transfer.alignment) {
            for (offset, chunk) in (0..)
                .step_by(CHUNK_BYTES)
                .zip(buffer.chunks_mut(CHUNK_BYTES))
            {
                let address = swizzled(from.wrapping_add(offset), self.transfer.width);
                if let Some(span) = self.locate(caller, address, chunk.len(), 1) {
                    span.read(caller, chunk, work);
                }
            }
        }
        self.transfer.buffer = buffer;
    }

    /// The barrier is told of all the bytes even if the address is bad, so that the run goes on.
    fn land_buffer(&self, caller: Caller, to: u32, barrier: u32, work: Option<AsyncWork>) {
        let buffer = &self.transfer.buffer;
        if self.is_aligned(caller, to.into(), self.transfer.alignment) {
            for (offset, chunk) in (0..).step_by(CHUNK_BYTES).zip(buffer.chunks(CHUNK_BYTES)) {
                let address = swizzled(to.wrapping_add(offset), self.transfer.width);
                if let Some(span) = self.locate(caller, address, chunk.len(), 1) {
                    span.write(caller, chunk, work);
                }
            }
        }
        self.signal(caller, barrier, buffer.len(), work);
    }
}

/// The pieces of the planned copy are read next.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_mbarrier_begin_load(_place: *const Frame, barrier: u32) {
    let work = watch::with_detector(|_, block| block.start_for(barrier.into(), true));
    watch::set_running_work(work);
}

/// In place of its pieces, for a copy from one block to another.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_read_shared(place: *const Frame, thread: u32, from: u32) {
    let work = watch::set_running_work(None);
    with_units(|units| {
        units.transfer.left.clear();
        units.read_buffer(Caller::new(place, thread), from, work);
    });
    watch::set_running_work(work);
}

/// `ranks` has a bit for each block that gets a copy, or is negative if `to` names the only one.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_end_load(
    place: *const Frame,
    thread: u32,
    to: u32,
    barrier: u32,
    ranks: i32,
) {
    let caller = Caller::new(place, thread);
    let work = watch::set_running_work(None);
    with_units(|units| {
        if ranks < 0 {
            units.land_buffer(caller, to, barrier, work);
            return;
        }
        for rank in (0..16).filter(|rank| ranks >> rank & 1 != 0) {
            let to = units.map_to_rank(to, rank) as u32;
            let barrier = units.map_to_rank(barrier, rank) as u32;
            units.land_buffer(caller, to, barrier, work);
        }
    });
}

/// The pieces of the planned copy are written next.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_unit_begin_store(place: *const Frame, thread: u32, from: u32) {
    let caller = Caller::new(place, thread);
    let start = |queue| watch::with_detector(|_, block| block.start_in(caller.thread, queue));
    with_units(|units| units.read_buffer(caller, from, start(Queue::BulkReads)));
    watch::set_running_work(start(Queue::BulkWrites));
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_cpu_end_store() {
    watch::set_running_work(None);
}
