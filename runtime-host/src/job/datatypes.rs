//! Finds the layout of a call's datatype.
//!
//! MPI says how each derived type was made, so a type is taken apart when it is first used. One
//! that was made in a way that is not known here is measured by unpacking into it.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;
use scabbard_api::spmd::{
    Combiner, HandleKind, Model, Role, TypeClass, halves_of_pair, nccl_element_size,
};
use scabbard_recorder::lock;
use scabbard_trace::Amount;

use super::call::{JobCall, OnReturn};
use super::events::number_for;
use super::layout::{Blocks, TypeLayout};
use super::library::{Mpi, TypeContents};
use super::misuse::{self, Complaint};
use super::sequences::{BasicType, Sequence};

/// By handle. `None` is for a type that cannot be followed.
static LAYOUTS: LazyLock<Mutex<FxHashMap<u64, Option<Arc<TypeLayout>>>>> =
    LazyLock::new(Mutex::default);

/// `handle` is `None` for a call whose name gives the type.
pub(super) fn layout(call: JobCall, handle: Option<u64>) -> Option<Arc<TypeLayout>> {
    if call.model() == Model::Mpi && Mpi::get().is_null(handle?, HandleKind::Datatype) {
        null_handle(HandleKind::Datatype).report(call);
        return None;
    }
    let layout = look_up(call, handle);
    if layout.is_none() {
        call.report_unknown_buffers("a buffer whose datatype cannot be followed, in");
    }
    layout
}

fn look_up(call: JobCall, handle: Option<u64>) -> Option<Arc<TypeLayout>> {
    let Some(ty) = handle else {
        let (name, size) = call.description.element?;
        return Some(Arc::new(TypeLayout::basic(number_for(name), size)));
    };
    if call.model() != Model::Mpi {
        let size = nccl_element_size(ty)?;
        return Some(Arc::new(TypeLayout::basic((ty as u32).into(), size)));
    }
    of_mpi_type(ty)
}

pub(super) fn null_handle(kind: HandleKind) -> Complaint {
    let noun = kind.noun();
    Complaint::new(
        format!("is given a null {noun}"),
        "pass one that has been made, and not freed",
    )
}

pub(super) fn negative(noun: &str, value: i64) -> Complaint {
    Complaint::new(
        format!("is given {value} as a {noun}"),
        "give one that is not negative, and check for overflow",
    )
}

/// The name of the one predefined type that an MPI datatype is made of.
pub(super) fn sole_type(ty: u64) -> Option<&'static str> {
    let layout = of_mpi_type(ty)?;
    layout.sequence.sole_type().filter(|_| layout.is_distinct)
}

/// What one end of a message gives or has room for, in the trace's terms.
pub(super) fn amount_of_message(call: JobCall, [count, ty]: [Role; 2]) -> Option<Amount> {
    let count = call.count(count)?.saturating_mul(
        call.count(Role::Partitions)
            .map_or(1, |it| u64::from(it as u32)),
    );
    if misuse::has_been_blamed() && count == 0 {
        return None;
    }
    let layout = if count == 0 {
        Arc::default()
    } else {
        layout(call, call.handle(ty))?
    };
    Some(Amount {
        signature: layout.sequence.number(layout.size),
        count,
    })
}

fn of_mpi_type(ty: u64) -> Option<Arc<TypeLayout>> {
    let mut layouts = lock(&LAYOUTS);
    if let Some(known) = layouts.get(&ty) {
        return known.clone();
    }
    let layout = decode(Mpi::get(), ty).map(Arc::new);
    layouts.insert(ty, layout.clone());
    layout
}

/// `blocks` times what the call's count says, or one if it has none. A type that is not used need
/// not be valid.
pub(super) fn amount(
    call: JobCall,
    [count, ty]: [Role; 2],
    stride: Option<Role>,
    blocks: u64,
) -> Option<TypeLayout> {
    if call.model() == Model::Mpi
        && blocks > 0
        && let Some(value @ ..0) = call.signed_count(count)
    {
        negative("count", value).report(call);
    }
    let count = call.count(count).unwrap_or(1).checked_mul(blocks)?;
    if count == 0 {
        return None;
    }
    let layout = layout(call, call.handle(ty))?;
    let stride = stride.and_then(|role| call.get(role)).unwrap_or(1);
    Some(layout.repeated(0, count, layout.extent.wrapping_mul(stride as i64)))
}

/// Another type may get its handle.
pub(super) fn free(call: JobCall) -> OnReturn {
    let handle = call.handle_at(Role::Out, 0)?;
    lock(&LAYOUTS).remove(&handle);
    None
}

fn decode(mpi: &Mpi, ty: u64) -> Option<TypeLayout> {
    let (size, extent) = mpi.measure(ty)?;
    let combiner = mpi.combiner(ty);
    let has_addresses = matches!(
        combiner,
        Combiner::Struct
            | Combiner::Other
            | Combiner::Indexed { in_bytes: true }
            | Combiner::Blocks { in_bytes: true }
    );
    let layout = match combiner {
        _ if size == 0 => TypeLayout::default(),
        Combiner::Named => named(mpi, ty, size, extent)?,
        Combiner::Other => probed(mpi, ty)?,
        _ => mpi.with_contents(ty, |contents| derived(mpi, combiner, contents))?,
    };
    Some(TypeLayout {
        size,
        extent,
        may_join_objects: layout.may_join_objects || has_addresses,
        ..layout
    })
}

fn probed(mpi: &Mpi, ty: u64) -> Option<TypeLayout> {
    let (mut start, marks) = mpi.probe(ty)?;
    let mut layout = TypeLayout::default();
    for run in marks.chunk_by(|first, second| (*first == 0) == (*second == 0)) {
        if run[0] != 0 {
            layout.blocks.push(Blocks::one(start, run.len() as u64));
        }
        start += run.len() as i64;
    }
    Some(layout)
}

fn named(mpi: &Mpi, ty: u64, size: u64, extent: i64) -> Option<TypeLayout> {
    let name = mpi.type_name(ty)?;
    let name = name.as_str();
    let is_a_pair = name.starts_with("MPI_2")
        || (name.ends_with("_INT") && !matches!(name, "MPI_INT" | "MPI_LONG_LONG_INT"));
    let mut layout = TypeLayout::basic(number_for(name), extent as u64);
    layout.is_distinct = !is_a_pair && !matches!(name, "MPI_BYTE" | "MPI_PACKED");
    if let Some(halves) = halves_of_pair(name) {
        // The second half is an `int` unless the two are alike.
        let second = if halves[0] == halves[1] {
            size / 2
        } else {
            size_of::<i32>() as u64
        };
        let first = BasicType {
            name: halves[0],
            bytes: size.saturating_sub(second),
        };
        let second = BasicType {
            name: halves[1],
            bytes: second,
        };
        layout.sequence = Sequence::joined(&[Sequence::of(first), Sequence::of(second)]);
    } else if TypeClass::of(name).is_some_and(|class| class != TypeClass::Raw) {
        let basic = BasicType {
            name: interned(name),
            bytes: size,
        };
        layout.sequence = Sequence::of(basic);
        layout.samples = vec![(0, basic)];
    }
    let has_padding = size != extent as u64;
    if has_padding {
        layout.blocks = probed(mpi, ty)?.blocks;
    }
    Some(layout)
}

fn interned(name: &str) -> &'static str {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let mut names = lock(&NAMES);
    if let Some(known) = names.get(name) {
        return known;
    }
    let new = &*String::from(name).leak();
    names.insert(new);
    new
}

/// The places in `contents` are those that the standard lists for `MPI_Type_get_contents`.
fn derived(mpi: &Mpi, combiner: Combiner, contents: &TypeContents) -> Option<TypeLayout> {
    let TypeContents {
        integers,
        addresses,
        types,
    } = contents;
    let mut parts = Vec::new();
    for ty in types {
        parts.push(decode(mpi, *ty)?);
    }
    let Some(old) = parts.first() else {
        return Some(TypeLayout::default());
    };
    let count = integers.first().map_or(0, |count| *count as usize);
    let number = |index: usize| integers[index] as u64;
    // The distance that is `index` among the addresses, or else `place` among the integers.
    let distance = |in_bytes, index: usize, place: usize| {
        if in_bytes {
            addresses[index]
        } else {
            i64::from(integers[place]) * old.extent
        }
    };
    let each = |part: &dyn Fn(usize) -> TypeLayout| TypeLayout::joined((0..count).map(part));
    Some(match combiner {
        Combiner::Contiguous => old.times(0, number(0)),
        Combiner::Vector { in_bytes } => {
            let block = old.times(0, number(1));
            block.repeated(0, number(0), distance(in_bytes, 0, 2))
        }
        Combiner::Indexed { in_bytes } => each(&|index| {
            let start = distance(in_bytes, index, 1 + count + index);
            old.times(start, number(1 + index))
        }),
        Combiner::Blocks { in_bytes } => {
            each(&|index| old.times(distance(in_bytes, index, 2 + index), number(1)))
        }
        Combiner::Struct => each(&|index| parts[index].times(addresses[index], number(1 + index))),
        Combiner::Subarray => subarray(mpi, old, integers),
        Combiner::Same | Combiner::Named | Combiner::Other => old.clone(),
    })
}

/// `integers` has the number of axes, their sizes, the part's sizes, its starts, and the order.
fn subarray(mpi: &Mpi, element: &TypeLayout, integers: &[i32]) -> TypeLayout {
    let count = integers[0] as usize;
    let mut fastest_first: Vec<usize> = (0..count).collect();
    if mpi.abi.is_in_c_order(integers[1 + 3 * count].into()) {
        fastest_first.reverse();
    }
    let mut layout = element.clone();
    for axis in fastest_first {
        let whole = i64::from(integers[1 + axis]);
        let part = integers[1 + count + axis] as u64;
        let start = i64::from(integers[1 + 2 * count + axis]);
        let step = layout.extent;
        layout = layout.times(step * start, part);
        layout.extent = step * whole;
    }
    layout
}
