//! Works out which addresses a described touch stands for, from a call's arguments and result.

use std::mem::offset_of;
use std::ops::Range;

use libc::{iovec, mmsghdr, msghdr};
use scabbard_api::Extent::*;
use scabbard_api::{Arg, Touch, When};

use super::fortran_arrays;
use super::pointer::{CallPointer, NO_LIMIT};
use super::std_string::StdString;
use crate::ffi::CallArguments;

/// The kernel refuses more `iovec`s than this, without looking at them.
const MOST_VECTORS: u64 = 1024;

// libstdc++ and libc++ agree on these.
const GCOUNT_OFFSET: usize = 8;
const STREAM_STATE_OFFSET: usize = 32;
const END_OF_FILE: u32 = 2;
const FAILED: u32 = 4;
/// The C++ ABI keeps the offset of the first virtual base this far before the table of virtual
/// functions.
const VIRTUAL_BASE_BEFORE_TABLE: u64 = 24;

pub(super) fn is_known_beforehand(touch: &Touch) -> bool {
    if touch.when != When::Always || touch.is_indirect {
        return false;
    }
    match touch.extent {
        Fixed(_) | Count(_) | Product(..) | Distance(..) => true,
        Appended { .. } | Compared { .. } | Integer { .. } | Real | UpToByte { .. } => true,
        // An intrinsic may allocate its result.
        FortranArray | FortranArrayWithGaps => !touch.writes,
        Text | TextWithin(_) | Vectors(_) | Message | Messages(_) | WholeString | Substring(..) => {
            !touch.writes
        }
        _ => false,
    }
}

/// Whether all of its bytes are in the object that its pointer points into.
pub(super) fn is_at_the_pointer(touch: &Touch) -> bool {
    let is_elsewhere = matches!(
        touch.extent,
        Token | EndOfToken | Vectors(_) | Message | Messages(_) | WholeString | Substring(..)
    );
    let is_a_descriptor = matches!(touch.extent, FortranArray | FortranArrayWithGaps);
    !touch.is_indirect && !is_elsewhere && !is_a_descriptor
}

/// `result` is unused if the touch is known beforehand.
pub(super) fn for_each_range(
    touch: &Touch,
    arguments: CallArguments,
    result: i64,
    visit: &mut dyn FnMut(Range<u64>),
) {
    if !has_happened(touch.when, arguments, result) {
        return;
    }
    let mut start = CallPointer::new(arguments.get(touch.pointer), touch.unit);
    if touch.is_indirect && result >= 0 {
        start = start.follow(0);
    }
    let transferred = if touch.writes {
        result.max(0) as u64
    } else {
        NO_LIMIT
    };
    match touch.extent {
        Token | EndOfToken => {
            let token = CallPointer::new(result as u64, touch.unit);
            let length = token.text_length(NO_LIMIT);
            visit(if touch.writes {
                token.skip(length).first(1)
            } else {
                token.first(length + 1)
            });
        }
        _ if start.is_null() => {}
        FortranArray | FortranArrayWithGaps => {
            if let Some(array) = fortran_arrays::FortranArray::at(start)
                && (array.has_gaps() || matches!(touch.extent, FortranArray))
            {
                array.for_each_range(visit);
            }
        }
        Vectors(count) => vectors(start, arguments.get(count), transferred, visit),
        Message if result >= 0 => message(start, transferred, visit),
        Message => {}
        Messages(count) => {
            for index in 0..arguments.get(count).min(transferred).min(MOST_VECTORS) {
                let header = start.skip(index * size_of::<mmsghdr>() as u64);
                let length = if touch.writes {
                    header.read::<u32>(offset_of!(mmsghdr, msg_len)).into()
                } else {
                    NO_LIMIT
                };
                message(header, length, visit);
            }
        }
        _ => visit(one_range(touch, start, arguments, result)),
    }
}

fn has_happened(when: When, arguments: CallArguments, result: i64) -> bool {
    match when {
        When::Always => true,
        When::ResultIsZero => result == 0,
        When::ResultIsNotZero => result != 0,
        When::ResultIsNotNegative => result >= 0,
        When::StreamIsGood => stream_state(arguments) & FAILED == 0,
        When::StreamHadInput => {
            stream_state(arguments) & (FAILED | END_OF_FILE) != FAILED | END_OF_FILE
        }
    }
}

fn stream_state(arguments: CallArguments) -> u32 {
    let stream = CallPointer::in_argument(arguments, Arg(0));
    // The state is in a virtual base.
    let table = stream.follow(0).address;
    let offset_of_base: usize = CallPointer::new(table - VIRTUAL_BASE_BEFORE_TABLE, 1).read(0);
    stream.read(offset_of_base + STREAM_STATE_OFFSET)
}

fn one_range(
    touch: &Touch,
    start: CallPointer,
    arguments: CallArguments,
    result: i64,
) -> Range<u64> {
    // A count of a signed type, such as `streamsize`, may be negative.
    let count = |arg| (arguments.get(arg) as i64).max(0) as u64;
    let limit_in = |arg: Option<Arg>| arg.map_or(NO_LIMIT, |arg| arguments.get(arg));
    let pointer_in = |arg| CallPointer::new(arguments.get(arg), touch.unit);
    let returned = result.max(0) as u64;
    let returned_and_one = if result < 0 { 0 } else { returned + 1 };
    let found = CallPointer::new(result as u64, touch.unit);
    let all_searched = |limit: Option<Arg>| match limit {
        Some(limit) => start.first(count(limit)),
        None => start.text(NO_LIMIT),
    };

    match touch.extent {
        Fixed(count) => start.first(count),
        Count(arg) => start.first(count(arg)),
        Product(first, second) => start.first(count(first).saturating_mul(count(second))),
        Distance(from, to) => start.first(arguments.get(to).saturating_sub(arguments.get(from))),
        SocketLength(length) => start.first(pointer_in(length).read::<u32>(0).into()),

        Result => start.first(returned),
        ResultWithin(limit) => start.first(returned.min(arguments.get(limit))),
        Items(size) => start.first(returned.saturating_mul(count(size))),
        ResultAndOne => start.first(returned_and_one),
        ResultAndOneWithin(limit) => start.first(returned_and_one.min(arguments.get(limit))),

        Text => start.text(NO_LIMIT),
        TextWithin(limit) if touch.writes => start.text(count(limit)),
        TextWithin(limit) => start.text(arguments.get(limit)),
        Appended { text, limit } => {
            let added = pointer_in(text).text_length(limit_in(limit));
            start.skip(start.text_length(NO_LIMIT)).first(added + 1)
        }
        Compared {
            other,
            limit,
            ignores_case,
        } => start.first(compared_length(
            start,
            pointer_in(other),
            limit_in(limit),
            ignores_case,
        )),
        Integer { base } => start.number(Some(base.map_or(10, |base| arguments.get(base) as i32))),
        Real => start.number(None),

        UpToFound { limit } | UpToMatch { limit, .. } if found.is_null() => all_searched(limit),
        UpToFound { .. } => start.address..found.skip(1).address,
        UpToMatch { text, length, .. } => {
            let length = length.map_or_else(|| pointer_in(text).text_length(NO_LIMIT), count);
            start.address..found.skip(length).address
        }
        FromFound(length) => start.address.max(found.address)..start.skip(count(length)).address,
        UpToResult { limit } if found.is_null() => start.first(count(limit)),
        UpToResult { .. } => start.address..found.address,
        UpToByte { byte, limit } => {
            let wanted = u32::from(arguments.get(byte) as u8);
            let index = (0..count(limit)).find(|index| start.character(*index) == wanted);
            start.first(index.map_or(count(limit), |index| index + 1))
        }

        Extracted => start.first(pointer_in(Arg(0)).read(GCOUNT_OFFSET)),
        WholeString => StdString(start).part(0, NO_LIMIT),
        Substring(position, length) => {
            StdString(start).part(arguments.get(position), arguments.get(length))
        }
        Token | EndOfToken | Vectors(_) | Message | Messages(_) | FortranArray
        | FortranArrayWithGaps => {
            unreachable!("these are not one range at the pointer")
        }
    }
}

fn compared_length(first: CallPointer, second: CallPointer, limit: u64, ignores_case: bool) -> u64 {
    let folded = |character: u32| match char::from_u32(character) {
        Some(letter) if ignores_case => letter.to_ascii_lowercase() as u32,
        _ => character,
    };
    for index in 0..limit {
        let character = first.character(index);
        if character == 0 || folded(character) != folded(second.character(index)) {
            return index + 1;
        }
    }
    limit
}

/// The first `bytes` of an array of `iovec`s.
fn vectors(array: CallPointer, count: u64, mut bytes: u64, visit: &mut dyn FnMut(Range<u64>)) {
    if count > MOST_VECTORS {
        return;
    }
    for index in 0..count {
        if bytes == 0 {
            return;
        }
        let vector = array.skip(index * size_of::<iovec>() as u64);
        let length = vector.read::<u64>(offset_of!(iovec, iov_len)).min(bytes);
        visit(vector.follow(offset_of!(iovec, iov_base)).first(length));
        bytes -= length;
    }
}

fn message(header: CallPointer, bytes: u64, visit: &mut dyn FnMut(Range<u64>)) {
    let name = header.follow(offset_of!(msghdr, msg_name));
    let name_length: u32 = header.read(offset_of!(msghdr, msg_namelen));
    visit(name.first(name_length.into()));

    let control = header.follow(offset_of!(msghdr, msg_control));
    visit(control.first(header.read(offset_of!(msghdr, msg_controllen))));

    let array = header.follow(offset_of!(msghdr, msg_iov));
    let count = header.read(offset_of!(msghdr, msg_iovlen));
    vectors(array, count, bytes, visit);
}
