//! What MPI asks of a buffer: that it is there, is large enough, and holds what its datatype says.
//!
//! Only the compiler knows a variable's size and type, and it tells them just before the call. So a
//! variable whose address came through another function is not checked.

use std::cell::RefCell;
use std::ops::Range;

use scabbard_abi::declared::{FieldClass, MOST_VARIABLES, field_at};
use scabbard_api::spmd::{HandleKind, Role, TypeClass};
use scabbard_footprint::ByteSet;
use scabbard_trace::MisuseKind;

use super::call::JobCall;
use super::handles;
use super::layout::TypeLayout;
use super::misuse::Complaint;
use super::sequences::BasicType;

/// What the compiler knows of the object that an argument points into.
#[derive(Clone, Copy)]
pub(crate) struct DeclaredBuffer {
    pub(crate) argument: usize,
    pub(crate) start: u64,
    /// Zero unless it is a variable. Its type is then only a guess, from how it is indexed.
    pub(crate) size: u64,
    pub(crate) layout: &'static str,
    /// It is a local number that nothing can have written yet.
    pub(crate) is_unwritten: bool,
}

/// A call has at most two buffers.
type Declarations = [Option<DeclaredBuffer>; 2 * MOST_VARIABLES];

thread_local! {
    /// For the call that this thread is about to make.
    static DECLARED: RefCell<Declarations> = const { RefCell::new([None; 2 * MOST_VARIABLES]) };
}

pub(crate) fn declare_buffer(buffer: DeclaredBuffer) {
    DECLARED.with_borrow_mut(|declared| {
        declared.rotate_right(1);
        declared[0] = Some(buffer);
    });
}

pub(super) fn forget_declarations() {
    DECLARED.take();
}

/// No memory is this low. A null pointer alone is no error, since `MPI_BOTTOM` is one.
const FIRST_PAGE_END: u64 = 4096;

/// Reports what is wrong with the buffer at `role`, whose `parts` cover `bytes`. False if there is
/// no such memory.
pub(super) fn is_valid(call: JobCall, role: Role, parts: &[TypeLayout], bytes: &ByteSet) -> bool {
    let Some(span) = bytes.span() else {
        return true;
    };
    if span.start < FIRST_PAGE_END {
        let noun = if role == Role::Recv {
            "receive"
        } else {
            "send"
        };
        Complaint::new(
            format!("is given a null pointer for its {noun} buffer"),
            "pass memory that holds the data",
        )
        .report(call);
        return false;
    }
    let size = parts
        .iter()
        .map(|part| part.size)
        .fold(0, u64::saturating_add);
    if role == Role::Recv && size > bytes.len() {
        let complaint = Complaint::new(
            "would receive into some bytes twice",
            "check the strides, displacements and extents",
        );
        with_its_type(complaint, call, role).report(call);
    }
    if let Some(complaint) = against_its_declaration(call, role, parts, span) {
        with_its_type(complaint, call, role).report(call);
    }
    true
}

fn against_its_declaration(
    call: JobCall,
    role: Role,
    parts: &[TypeLayout],
    span: Range<u64>,
) -> Option<Complaint> {
    let address = call.get(role)?;
    let declared = declaration_of(call.arg(role)?.0, address)?;
    match overrun(declared, span, role) {
        Some(_) if parts.iter().any(|part| part.may_join_objects) => None,
        Some(complaint) => Some(complaint),
        None => wrong_type(declared, address, parts).or_else(|| no_value(declared, role)),
    }
}

/// The compiler names every variable that the argument may point into.
fn declaration_of(argument: usize, address: u64) -> Option<DeclaredBuffer> {
    let all = DECLARED.with_borrow(|declared| *declared);
    let mut candidates = Vec::new();
    for declared in all.into_iter().flatten() {
        // Null is `MPI_BOTTOM`.
        if declared.argument == argument && address != 0 {
            candidates.push(declared);
        }
    }
    if candidates.len() > 1 {
        candidates.retain(|it| (it.start..it.start + it.size).contains(&address));
    }
    match candidates[..] {
        [declared] => Some(declared),
        _ => None,
    }
}

fn no_value(declared: DeclaredBuffer, role: Role) -> Option<Complaint> {
    if role != Role::Send || !declared.is_unwritten {
        return None;
    }
    let mut complaint = Complaint::new(
        "sends a variable that has been given no value",
        "set it first. OpenMP's `private` gives a new variable, and `firstprivate` a copy",
    );
    // A message may be only a signal, whose content nobody reads.
    complaint.is_harmless = true;
    Some(complaint)
}

fn overrun(declared: DeclaredBuffer, span: Range<u64>, role: Role) -> Option<Complaint> {
    let DeclaredBuffer { start, size, .. } = declared;
    if size == 0 || (start <= span.start && span.end <= start + size) {
        return None;
    }
    let verb = if role == Role::Recv {
        "may write"
    } else {
        "reads"
    };
    let [first, last] =
        [span.start, span.end - 1].map(|address| address.wrapping_sub(start) as i64);
    let what = format!("{verb} bytes {first} to {last} of a variable that has {size}");
    let fix = "check the count and the datatype against the variable";
    Some(Complaint {
        kind: MisuseKind::OutOfBounds,
        ..Complaint::new(what, fix)
    })
}

/// What the field is, if an element of type `basic` cannot lie `inside` bytes into it.
fn misfit(basic: BasicType, field: Option<(FieldClass, u64)>) -> Option<String> {
    let class = TypeClass::of(basic.name)?;
    let (is_real, bytes, inside) = match field {
        None => return Some("padding".into()),
        Some((FieldClass::Any, _)) => return None,
        Some((
            FieldClass::Integer(bytes) | FieldClass::Signed(bytes) | FieldClass::Unsigned(bytes),
            inside,
        )) => (false, bytes, inside),
        Some((FieldClass::Real(bytes), inside)) => (true, bytes, inside),
    };
    let fits = match class {
        TypeClass::Real => is_real && basic.bytes == bytes,
        TypeClass::Complex => is_real && basic.bytes == 2 * bytes,
        _ => !is_real && basic.bytes == bytes,
    };
    if fits && inside % bytes == 0 {
        return None;
    }
    let noun = if is_real {
        "floating-point number"
    } else {
        "integer"
    };
    Some(format!("part or all of a {bytes}-byte {noun}"))
}

/// What the field is, if it has a sign and `basic` has none, or the reverse.
fn other_sign(basic: BasicType, field: Option<(FieldClass, u64)>) -> Option<&'static str> {
    match (TypeClass::of(basic.name)?, field?.0) {
        (TypeClass::Unsigned, FieldClass::Signed(_)) => Some("a signed integer"),
        (TypeClass::Signed, FieldClass::Unsigned(_)) => Some("an unsigned integer"),
        _ => None,
    }
}

fn wrong_type(declared: DeclaredBuffer, address: u64, parts: &[TypeLayout]) -> Option<Complaint> {
    let mut of_a_sign = None;
    for (offset, basic) in &parts.first()?.samples {
        let offset = offset.wrapping_add(address.wrapping_sub(declared.start) as i64);
        let field = field_at(declared.layout, offset);
        let complain = |field: &str, is_harmless| {
            let name = basic.name;
            let what = format!("takes {field}, at byte {offset} of its buffer, for `{name}`");
            let fix = "give the datatype that the buffer is declared with, or `MPI_BYTE`";
            Complaint {
                kind: MisuseKind::Mismatch,
                is_harmless,
                ..Complaint::new(what, fix)
            }
        };
        if let Some(field) = misfit(*basic, field) {
            // Many programs use characters for bytes.
            return Some(complain(&field, declared.size == 0 || basic.bytes == 1));
        }
        if of_a_sign.is_none()
            && let Some(field) = other_sign(*basic, field)
        {
            of_a_sign = Some(complain(field, true));
        }
    }
    of_a_sign
}

/// Adds the line that made the buffer's datatype.
fn with_its_type(mut complaint: Complaint, call: JobCall, buffer: Role) -> Complaint {
    let role = if buffer == Role::Recv {
        Role::RecvType
    } else {
        Role::SendType
    };
    let maker = call
        .handle(role)
        .and_then(|ty| handles::maker_of(HandleKind::Datatype, ty));
    complaint.related = maker.map(|position| (position, "its datatype is made here"));
    complaint
}
