//! The functions that the CPU device's kernels call to have their accesses checked. Their pointers
//! come from the plugin, in the layouts of `abi/`.

use scabbard_abi::Frame;
use scabbard_abi::check::{Check, Direction, Label, Storage, UNKNOWN_LENGTH};
use scabbard_footprint::ADDRESS_LIMIT;
use scabbard_recorder::Position;
use scabbard_recorder::allocations::heap_blocks;
use scabbard_recorder::bounds::{CheckedAccess, Verdict, scratch};
use scabbard_recorder::faults::{self, FaultDetails};
use scabbard_trace::{Access, FaultKind, FaultObject, FaultyAccess, GridThread, MemoryCheck};

use crate::devices::incidents;
use crate::thread::{State, with_state};

/// The first address at which such an access may start, and in the upper half, how many aligned
/// places there are from that on.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_extent(base: u64, length: u64, size: u64, code: u32) -> u128 {
    let check = Check::from_code(code);
    let bounds = if length == UNKNOWN_LENGTH {
        let writes = check.direction != Direction::Read;
        let extent = with_state(|state| state.recorder.extent(base, writes));
        extent.flatten().unwrap_or(0..ADDRESS_LIMIT)
    } else {
        base..base.saturating_add(length)
    };
    let first = (bounds.start + check.alignment() - 1) & !(check.alignment() - 1);
    let places = match bounds.end.checked_sub(first + size) {
        Some(room) => (room >> check.alignment_bits) + 1,
        None => 0,
    };
    u128::from(places) << 64 | u128::from(first)
}

/// Gives the address at which to make the access. It may be asked of one that is never made.
#[unsafe(no_mangle)]
extern "C" fn __scabbard_confine(
    address: u64,
    base: u64,
    length: u64,
    size: u64,
    code: u32,
) -> u64 {
    let check = Check::from_code(code);
    let access = CheckedAccess {
        address,
        base,
        length,
        size,
        check,
    };
    match with_state(|state| state.recorder.judge(access)).flatten() {
        Some(_) => scratch::address_for(check.direction, size),
        None => address,
    }
}

/// The same for an access that is made, and which it reports if it is bad.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_check(
    frame: *const Frame,
    caller: *const Frame,
    address: u64,
    base: u64,
    length: u64,
    size: u64,
    code: u32,
    label: Option<&Label>,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    x: u32,
    y: u32,
    z: u32,
) -> u64 {
    let check = Check::from_code(code);
    let culprit = Culprit {
        // SAFETY: the plugin's frames.
        position: unsafe { Position::new(frame, caller) },
        access: CheckedAccess {
            address,
            base,
            length,
            size,
            check,
        },
        label,
        thread: GridThread {
            block: [block_x, block_y, block_z],
            thread: [x, y, z],
        },
    };
    let instead = with_state(|state| {
        let verdict = state.recorder.judge(culprit.access)?;
        culprit.report(state, verdict);
        Some(scratch::address_for(check.direction, size))
    });
    instead.flatten().unwrap_or(address)
}

/// For a read of shared memory whose first bytes are not all written.
#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_check_written(
    frame: *const Frame,
    caller: *const Frame,
    address: u64,
    base: u64,
    length: u64,
    size: u64,
    code: u32,
    label: Option<&Label>,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    x: u32,
    y: u32,
    z: u32,
    shadow_distance: u64,
    mark: u64,
) {
    let check = Check::from_code(code);
    let is_good = address >= base
        && address.saturating_add(size) <= base + length
        && (address - base).is_multiple_of(check.alignment());
    // A bad access is reported only as that.
    if !is_good || !faults::is_on(MemoryCheck::UnmatchedRead) {
        return;
    }
    let shadow = (address + shadow_distance) as *const u8;
    // SAFETY: each byte of a shared variable has its shadow there.
    let shadow = unsafe { std::slice::from_raw_parts(shadow, size as usize) };
    if check.may_have_padding && shadow.contains(&(mark as u8)) {
        return;
    }
    let culprit = Culprit {
        // SAFETY: the plugin's frames.
        position: unsafe { Position::new(frame, caller) },
        access: CheckedAccess {
            address,
            base,
            length,
            size,
            check,
        },
        label,
        thread: GridThread {
            block: [block_x, block_y, block_z],
            thread: [x, y, z],
        },
    };
    with_state(|state| culprit.report(state, Verdict::new(FaultKind::UnwrittenRead, None)));
}

struct Culprit<'a> {
    position: Position,
    access: CheckedAccess,
    label: Option<&'a Label>,
    thread: GridThread,
}

impl Culprit<'_> {
    fn report(&self, state: &State, verdict: Verdict) {
        let Some(work) = state.recorder.work().filter(|work| !work.is_left_out) else {
            return;
        };
        let kind = incidents::access_kind(self.access.check.direction);
        let mut note = verdict.note;
        if self
            .label
            .is_some_and(|it| it.storage == Storage::DynamicShared)
        {
            note = Some("that is dynamic shared memory, whose size the launch gives");
        }
        faults::report(verdict.kind, self.position, 1, || FaultDetails {
            access: Some(FaultyAccess {
                access: Access { kind, atomic: None },
                address: self.access.address,
                size: self.access.size,
            }),
            thread: Some(self.thread),
            object: verdict.object.or(self.variable()),
            note: note.map(String::from),
            ..FaultDetails::by(work.actor())
        });
    }

    /// The object, if the compiler knew it.
    fn variable(&self) -> Option<FaultObject> {
        let label = self
            .label
            .filter(|_| self.access.length != UNKNOWN_LENGTH)?;
        Some(incidents::variable(
            label,
            self.access.base,
            self.access.length,
        ))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_heap_block_made(
    frame: *const Frame,
    caller: *const Frame,
    block: u64,
    size: u64,
) {
    // SAFETY: the plugin's frames.
    let position = unsafe { Position::new(frame, caller) };
    if block != 0 {
        with_state(|_| heap_blocks::add(block, size, position.site()));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __scabbard_heap_block_freed(
    frame: *const Frame,
    caller: *const Frame,
    block: u64,
) {
    // SAFETY: the plugin's frames.
    let position = unsafe { Position::new(frame, caller) };
    with_state(|state| {
        if block == 0
            || heap_blocks::free(block, position.site())
            || state.recorder.leaves_out(position)
        {
            return;
        }
        let object = heap_blocks::at(block);
        let kind = match &object {
            Some(object) if object.freed.is_some() => FaultKind::DoubleFree,
            _ => FaultKind::MismatchedFree,
        };
        let actor = state.actor();
        faults::report(kind, position, 1, || FaultDetails {
            access: Some(FaultyAccess {
                access: Access::FREE,
                address: block,
                size: 0,
            }),
            object,
            ..FaultDetails::by(actor)
        });
    });
}
