//! The calls that gcc's code makes. Each is surrounded by these two hooks, which see the caller's
//! registers.

use std::ffi::{c_char, c_void};

use scabbard_abi::gcc::{CallRole, CallSite};
use scabbard_abi::{Callee, Given, MAX_WRAPPED_ARGUMENTS, ThreadSlot};
use scabbard_trace::ErrorCodeFate;

use super::atomics::{self, MemoryOrder};
use super::open_calls::{self, CallWords, UnfinishedCall};
use crate::advice;
use crate::ffi::keeping_errno;
use crate::memory_errors::unread_errors::{self, ResultFate};
use crate::thread::with_state;

// The plugin's code calls these too. They are in `entry`.
unsafe extern "C" {
    fn __scabbard_before_call(
        slot: &ThreadSlot,
        callee: &Callee,
        words: *mut u64,
        count: usize,
    ) -> *mut c_void;
    fn __scabbard_after_call(pending: *mut c_void, result: i64);
    fn __scabbard_unmodelled(slot: &ThreadSlot, marker: *const u8, callee: *const c_char);
    fn __scabbard_foreign(
        slot: &ThreadSlot,
        marker: *const u8,
        target: u64,
        callee: *const c_char,
        given: *const Given,
        count: usize,
    );
}

const ARGUMENT_REGISTERS: usize = 6;

/// As the stubs save them. What is changed here is changed for the call.
#[repr(C)]
struct Registers {
    arguments: [u64; ARGUMENT_REGISTERS],
    result: u64,
    /// The function that is about to be called, if it is described or called through a pointer.
    target: u64,
    /// The caller's stack pointer, which is where the rest of its arguments are.
    stack: *mut u64,
}

impl Registers {
    fn argument(&mut self, site: &CallSite, index: usize) -> &mut u64 {
        assert!(index < site.words.into());
        match index.checked_sub(site.registers.into()) {
            None => &mut self.arguments[index],
            // SAFETY: the site says that the caller has put this many words on its stack.
            Some(on_the_stack) => unsafe { &mut *self.stack.add(on_the_stack) },
        }
    }
}

fn is_narrow(site: &CallSite, index: usize) -> bool {
    index < site.registers.into() && site.narrow_registers & (1 << index) != 0
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_gcc_before_call(
    registers: &mut Registers,
    site: &'static CallSite,
    slot: &'static ThreadSlot,
) {
    advice::take_notice(site.notice);
    open_calls::open(slot, registers.stack.addr(), site.line, || {
        match site.role {
            CallRole::Harmless => None,
            CallRole::MaybeForeign | CallRole::ThroughAPointer => {
                if site.marker.is_null() {
                    give_pointers(registers, site, slot);
                }
                None
            }
            CallRole::Described if !site.marker.is_null() => None,
            CallRole::Described => begin_described(registers, site, slot),
            CallRole::Unmodelled => {
                // SAFETY: constants of the site's.
                unsafe { __scabbard_unmodelled(slot, site.marker, site.callee.name) };
                None
            }
            CallRole::Atomic => {
                let order = MemoryOrder::new(registers.arguments[usize::from(site.order_argument)]);
                let address = registers.arguments[0];
                keeping_errno(|| atomics::before(site.operation, site.access, slot, address, order))
                    .map(UnfinishedCall::Atomic)
            }
        }
    });
}

#[unsafe(no_mangle)]
extern "C" fn __scabbard_gcc_after_call(registers: &Registers, site: &CallSite, slot: &ThreadSlot) {
    match open_calls::close(slot, registers.stack.addr()) {
        Some(UnfinishedCall::Atomic(acquisition)) if site.role == CallRole::Atomic => {
            keeping_errno(|| acquisition.complete())
        }
        Some(UnfinishedCall::Described { after, _words }) if site.role == CallRole::Described => {
            let result = if site.result_is_narrow {
                (registers.result as i32).into()
            } else {
                registers.result as i64
            };
            // SAFETY: `after` came from `__scabbard_before_call`, and its words are alive until
            // this arm ends.
            unsafe { __scabbard_after_call(after, result) };
            advice::note_error_code(ErrorCodeFate::Unknown);
            if unread_errors::has_just_failed() {
                with_state(|_| unread_errors::note_result(ResultFate::Unknown));
            }
        }
        // A `setjmp` that returns again finds the call that jumped, which never ended.
        _ => {}
    }
}

/// Machine code has no types, so every whole word is taken for a pointer. A mere number points at
/// nothing that work uses.
fn give_pointers(registers: &mut Registers, site: &CallSite, slot: &ThreadSlot) {
    let mut given = [Given {
        address: 0,
        end: 0,
        flags: Given::MAY_WRITE | Given::MAY_RACE,
    }; MAX_WRAPPED_ARGUMENTS];
    let mut count = 0;
    for index in 0..site.words.into() {
        if !is_narrow(site, index) {
            given[count].address = *registers.argument(site, index);
            count += 1;
        }
    }
    let target = if site.role == CallRole::ThroughAPointer {
        registers.target
    } else {
        0
    };
    // SAFETY: `count` entries have been filled, and the name is a constant of the site's.
    unsafe {
        __scabbard_foreign(
            slot,
            site.marker,
            target,
            site.callee.name,
            given.as_ptr(),
            count,
        )
    };
}

fn begin_described(
    registers: &mut Registers,
    site: &CallSite,
    slot: &ThreadSlot,
) -> Option<UnfinishedCall> {
    let count = usize::from(site.words) + site.real_arguments.count_ones() as usize;
    // A description counts floating-point arguments too, but never reads them.
    let places = (0..count)
        .filter(|place| site.real_arguments & (1 << place) == 0)
        .enumerate();
    let mut words: Box<CallWords> = Box::default();
    for (index, place) in places.clone() {
        let word = *registers.argument(site, index);
        words[place] = if is_narrow(site, index) {
            word & u64::from(u32::MAX)
        } else {
            word
        };
    }
    words[count] = registers.target;

    // SAFETY: `words` holds the call's arguments and its function, and lives until the call has
    // ended.
    let after = unsafe { __scabbard_before_call(slot, &site.callee, words.as_mut_ptr(), count) };

    // The runtime may have changed an argument, or the function.
    for (index, place) in places {
        *registers.argument(site, index) = words[place];
    }
    registers.target = words[count];
    if after.is_null() {
        return None;
    }
    Some(UnfinishedCall::Described {
        after,
        _words: words,
    })
}
