//! Copies and fills, and when one holds up the thread that asks for it.
//!
//! The sources of the rules are CUDA's "API synchronization behavior" and "Peer-to-Peer Memory
//! Copy", and `ihipMemcpy`, `ihipMemcpyParam3D` and `ihipMemset` in ROCm 6's `hip_memory.cpp`.

use super::boxes::{self, BoxLayout, Fields, Shape, Strides, Unreadable, known};
use super::graphs::FillLayout;
use super::operation::{Issue, Memory};
use super::signature::Parameter::{self, *};
use super::signature::{Reader, known_int};
use super::streams::StreamName;
use crate::{Arguments, Vendor, Word};

/// After 6.2, ROCm puts an asynchronous upload of up to this size in a staging buffer, and does not
/// wait for it.
const HIP_STAGING_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer<W = u64> {
    pub stream: StreamName<W>,
    pub issue: Issue,
    pub is_a_copy: bool,
    /// It comes from a 2D or 3D call.
    pub is_pitched: bool,
    /// A `cudaMemcpyKind`, if the call takes one. The addresses tell the same.
    pub direction: Option<u32>,
    pub movement: Result<Movement<Side<W>, W>, Unreadable>,
}

/// The bytes that a transfer moves. `Place` is a [`Side`] until its variables have been located.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Movement<Place = Strides, W = u64> {
    pub to: Place,
    pub contents: Contents<Place>,
    pub shape: Shape<W>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contents<Place = Strides> {
    CopyOf(Place),
    /// The low bytes of `value`, over and over.
    Pattern {
        value: u32,
        element_bytes: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side<W = u64> {
    Memory(Strides<W>),
    /// The current device's instance of a device variable.
    Variable {
        symbol: W,
        offset: u64,
    },
}

impl<Place: Copy, W> Movement<Place, W> {
    /// `None` for a fill.
    pub fn source(&self) -> Option<Place> {
        match self.contents {
            Contents::CopyOf(source) => Some(source),
            Contents::Pattern { .. } => None,
        }
    }
}

impl<W: Word> Movement<Side<W>, W> {
    /// `address_of` is given a variable's symbol and an offset into it.
    pub fn locate<Error>(
        self,
        address_of: impl Fn(W, u64) -> Result<W, Error>,
    ) -> Result<Movement<Strides<W>, W>, Error> {
        let locate = |side| match side {
            Side::Memory(strides) => Ok(strides),
            Side::Variable { symbol, offset } => Ok(Strides::flat(address_of(symbol, offset)?, 0)),
        };
        let to = locate(self.to)?;
        let contents = match self.contents {
            Contents::CopyOf(source) => Contents::CopyOf(locate(source)?),
            Contents::Pattern {
                value,
                element_bytes,
            } => Contents::Pattern {
                value,
                element_bytes,
            },
        };
        Ok(Movement {
            to,
            contents,
            shape: self.shape,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocking {
    /// The call may return before anything has happened.
    No,
    /// The source has been read, and nothing else need have happened.
    UntilRead,
    /// The stream's earlier work is done and the source has been read, but the data may not have
    /// arrived.
    UntilStaged,
    UntilDone,
}

/// Where one side of a transfer lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub memory: Memory,
    /// It matters only for a device's own memory.
    pub device: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransferRules {
    pub blocking: Blocking,
    /// It runs after all the earlier work of both sides' devices and of the current one, and before
    /// any more.
    pub serialises_devices: bool,
}

impl<W: Word> Transfer<W> {
    /// `from` is `None` for a fill.
    pub fn rules(
        &self,
        vendor: Vendor,
        bytes: u64,
        to: Placement,
        from: Option<Placement>,
    ) -> TransferRules {
        use Memory::*;
        let is_asynchronous = self.issue.is_asynchronous;
        let Some(from) = from else {
            let returns_at_once = is_asynchronous || to.memory == Device;
            let blocking = if returns_at_once {
                Blocking::No
            } else {
                Blocking::UntilDone
            };
            return TransferRules {
                blocking,
                serialises_devices: false,
            };
        };
        let crosses_devices =
            to.memory == Device && from.memory == Device && to.device != from.device;
        let blocking = match (vendor, is_asynchronous, to.memory, from.memory) {
            (Vendor::Hip, false, ..) if crosses_devices && !self.is_pitched => Blocking::UntilDone,
            (_, _, Device, Device) => Blocking::No,
            (Vendor::Cuda, false, Device, Pageable) => Blocking::UntilStaged,
            (Vendor::Hip, true, Device, Pageable) if bytes <= HIP_STAGING_BYTES => {
                Blocking::UntilRead
            }
            (_, false, ..)
            | (Vendor::Cuda, true, Pageable | Pinned, Pageable | Pinned)
            | (Vendor::Hip, true, Pageable, _)
            | (Vendor::Hip, true, _, Pageable) => Blocking::UntilDone,
            (_, true, ..) => Blocking::No,
        };
        let serialises_devices = crosses_devices && vendor == Vendor::Cuda && !is_asynchronous;
        TransferRules {
            blocking,
            serialises_devices,
        }
    }

    pub(super) fn pointers(&self) -> Vec<W> {
        let Ok(movement) = self.movement else {
            return Vec::new();
        };
        let mut pointers = Vec::new();
        for side in [Some(movement.to), movement.source()] {
            if let Some(Side::Memory(strides)) = side {
                pointers.push(strides.address);
            }
        }
        pointers
    }
}

type Decoded<W> = boxes::Result<Movement<Side<W>, W>>;

fn transfer<A: Arguments>(
    reader: &Reader<A>,
    issue: Issue,
    is_a_copy: bool,
    movement: Decoded<A::Word>,
) -> Transfer<A::Word> {
    Transfer {
        stream: reader.stream(),
        issue,
        is_a_copy,
        is_pitched: reader.has(Rows) || reader.has(Struct) || reader.has(Extent),
        direction: reader.find(Direction).map(known_int),
        movement,
    }
}

fn side<A: Arguments>(
    reader: &Reader<A>,
    [pointer, pitch, symbol]: [Parameter; 3],
) -> boxes::Result<Side<A::Word>> {
    if let Some(symbol) = reader.find(symbol) {
        return Ok(Side::Variable {
            symbol,
            offset: known(reader.get(Offset))?,
        });
    }
    Ok(Side::Memory(Strides::flat(
        reader.get(pointer),
        known(reader.get(pitch))?,
    )))
}

const TARGET: [Parameter; 3] = [To, ToPitch, ToSymbol];
const SOURCE: [Parameter; 3] = [From, FromPitch, FromSymbol];

fn shape<A: Arguments>(reader: &Reader<A>, element_bytes: u64) -> boxes::Result<Shape<A::Word>> {
    let rows = reader.find(Rows).map_or(Ok(1), known)?;
    Ok(Shape::flat(reader.get(Width).times(element_bytes), rows))
}

pub(super) fn copy<A: Arguments>(reader: &Reader<A>, issue: Issue) -> Transfer<A::Word> {
    transfer(reader, issue, true, copy_in_arguments(reader))
}

fn copy_in_arguments<A: Arguments>(reader: &Reader<A>) -> Decoded<A::Word> {
    Ok(Movement {
        to: side(reader, TARGET)?,
        contents: Contents::CopyOf(side(reader, SOURCE)?),
        shape: shape(reader, 1)?,
    })
}

pub(super) fn copy_box<A: Arguments>(
    reader: &Reader<A>,
    layout: BoxLayout,
    issue: Issue,
) -> Transfer<A::Word> {
    transfer(
        reader,
        issue,
        true,
        copy_in_a_struct(reader, reader.get(Struct), layout),
    )
}

pub(super) fn copy_node<A: Arguments>(
    reader: &Reader<A>,
    pointer: A::Word,
    layout: BoxLayout,
) -> Transfer<A::Word> {
    transfer(
        reader,
        Issue::ASYNC,
        true,
        copy_in_a_struct(reader, pointer, layout),
    )
}

fn copy_in_a_struct<A: Arguments>(
    reader: &Reader<A>,
    pointer: A::Word,
    layout: BoxLayout,
) -> Decoded<A::Word> {
    let copy = Fields::new(reader, pointer)?.copy(layout)?;
    Ok(Movement {
        to: Side::Memory(copy.to),
        contents: Contents::CopyOf(Side::Memory(copy.from)),
        shape: copy.shape,
    })
}

pub(super) fn fill<A: Arguments>(
    reader: &Reader<A>,
    element_bytes: u64,
    issue: Issue,
) -> Transfer<A::Word> {
    transfer(
        reader,
        issue,
        false,
        fill_in_arguments(reader, element_bytes),
    )
}

fn fill_in_arguments<A: Arguments>(reader: &Reader<A>, element_bytes: u64) -> Decoded<A::Word> {
    let contents = Contents::Pattern {
        value: reader.int(Value),
        element_bytes,
    };
    let Some(extent) = reader.find(Extent) else {
        let shape = shape(reader, element_bytes)?;
        return Ok(Movement {
            to: side(reader, TARGET)?,
            contents,
            shape,
        });
    };
    let to = Fields::new(reader, reader.get(PitchedPointer))?.pitched_pointer()?;
    let shape = Fields::new(reader, extent)?.extent()?;
    Ok(Movement {
        to: Side::Memory(to),
        contents,
        shape,
    })
}

/// From a `cudaMemsetParams` or a `hipMemsetParams`.
pub(super) fn fill_node<A: Arguments>(reader: &Reader<A>, pointer: A::Word) -> Transfer<A::Word> {
    transfer(
        reader,
        Issue::ASYNC,
        false,
        fill_in_a_struct(reader, pointer),
    )
}

fn fill_in_a_struct<A: Arguments>(reader: &Reader<A>, pointer: A::Word) -> Decoded<A::Word> {
    let offsets = FillLayout::of(reader.vendor);
    let field = |offset| reader.field(pointer, offset);
    let element_bytes = reader.int_field(pointer, offsets.element_bytes).into();
    if !matches!(element_bytes, 1 | 2 | 4) {
        return Err(Unreadable::Invalid);
    }
    let value = reader.int_field(pointer, offsets.value);
    Ok(Movement {
        to: Side::Memory(Strides::flat(field(0), known(field(offsets.pitch))?)),
        contents: Contents::Pattern {
            value,
            element_bytes,
        },
        shape: Shape::flat(
            field(offsets.width).times(element_bytes),
            known(field(offsets.rows))?,
        ),
    })
}
