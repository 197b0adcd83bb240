//! Kernel launches, whether their shape comes in arguments or in a struct.

use super::graphs::KernelLayout;
use super::operation::LaunchKind;
use super::signature::Parameter::{self, *};
use super::signature::{Reader, is_null, known_int};
use super::streams::StreamName;
use crate::{Arguments, Word};

/// A grid's size in blocks, or a block's in threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    pub fn count(self) -> u64 {
        let [x, y, z] = self.0.map(u64::from);
        (x * y).saturating_mul(z)
    }

    /// As the C ABIs pass it.
    pub fn words(self) -> [u64; 2] {
        let [x, y, z] = self.0.map(u64::from);
        [x | y << 32, z]
    }
}

/// Sizes that are not known are zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Launch<W = u64> {
    pub kind: LaunchKind,
    pub kernel: W,
    /// An array with a pointer to each of the kernel's arguments.
    pub arguments: W,
    /// The address and size of the arguments, where they come packed into one buffer.
    pub packed_arguments: Option<(W, u64)>,
    pub grid: Dim3,
    pub block: Dim3,
    /// In blocks, if an attribute gives it.
    pub cluster: Option<Dim3>,
    pub shared_bytes: u64,
    pub stream: StreamName<W>,
    /// It is a programmatic dependent launch, or one of HIP's in any order, and so may overlap the
    /// kernel before it.
    pub may_start_early: bool,
    /// Events that the call records on the stream, before and after the kernel.
    pub start_event: Option<W>,
    pub stop_event: Option<W>,
}

impl Launch {
    /// The launch of another kernel, with this one's attributes.
    pub fn with_parameters_of(self, other: Self) -> Self {
        Self {
            kernel: other.kernel,
            arguments: other.arguments,
            packed_arguments: other.packed_arguments,
            grid: other.grid,
            block: other.block,
            shared_bytes: other.shared_bytes,
            ..self
        }
    }

    /// With no arguments and no attributes, on the default stream.
    pub fn plain(kernel: u64, grid: Dim3, block: Dim3, shared_bytes: u64) -> Self {
        Self {
            kind: LaunchKind::Plain,
            kernel,
            arguments: 0,
            packed_arguments: None,
            grid,
            block,
            cluster: None,
            shared_bytes,
            stream: StreamName::Legacy,
            may_start_early: false,
            start_event: None,
            stop_event: None,
        }
    }
}

/// `hipExtAnyOrderLaunch`
const ANY_ORDER: u32 = 1;

/// Byte offsets in `cudaLaunchConfig_t` and `CUlaunchConfig`, which agree.
mod configuration {
    pub(super) const GRID: u64 = 0;
    pub(super) const BLOCK: u64 = 12;
    pub(super) const SHARED_BYTES: u64 = 24;
    pub(super) const STREAM: u64 = 32;
    pub(super) const ATTRIBUTES: u64 = 40;
    pub(super) const ATTRIBUTE_COUNT: u64 = 48;

    /// Each attribute starts with its id.
    pub(super) const ATTRIBUTE_BYTES: u64 = 72;
    pub(super) const ATTRIBUTE_VALUE: u64 = 8;
    pub(super) const COOPERATIVE: u32 = 2;
    pub(super) const CLUSTER_SIZE: u32 = 4;
    pub(super) const PROGRAMMATIC_SERIALIZATION: u32 = 6;
    pub(super) const PROGRAMMATIC_EVENT: u32 = 7;
    pub(super) const LAUNCH_COMPLETION_EVENT: u32 = 12;
}

pub(super) fn of_call<A: Arguments>(reader: &Reader<A>, kind: LaunchKind) -> Launch<A::Word> {
    let shared_bytes = match reader.find(SharedBytes) {
        Some(bytes) => bytes.number().unwrap_or(0),
        None => reader.int(NarrowSharedBytes).into(),
    };
    let mut launch = Launch {
        kind,
        kernel: reader.get(Kernel),
        arguments: reader.get(KernelArguments),
        packed_arguments: packed_arguments(reader),
        grid: sizes_in_arguments(reader, Grid, GridSizes),
        block: sizes_in_arguments(reader, Block, BlockSizes),
        cluster: None,
        shared_bytes,
        stream: reader.stream(),
        may_start_early: reader.int(Flags) & ANY_ORDER != 0,
        start_event: reader.find(StartEvent).filter(|event| !is_null(*event)),
        stop_event: reader.find(StopEvent).filter(|event| !is_null(*event)),
    };
    if reader.has(GridThreads) {
        let threads = sizes_in_arguments(reader, Grid, GridThreads);
        let blocks = |axis: usize| threads.0[axis].div_ceil(launch.block.0[axis].max(1));
        launch.grid = Dim3([0, 1, 2].map(blocks));
    }
    if let Some(pointer) = reader.find(Struct) {
        read_configuration(reader, pointer, &mut launch);
    }
    launch
}

fn sizes_in_arguments<A: Arguments>(reader: &Reader<A>, dim3: Parameter, ints: Parameter) -> Dim3 {
    let word = |position| reader.arguments.word(position);
    if let Some(first) = reader.position(dim3) {
        let x_and_y = word(first).number().unwrap_or(0);
        Dim3([
            x_and_y as u32,
            (x_and_y >> 32) as u32,
            known_int(word(first + 1)),
        ])
    } else if let Some(first) = reader.position(ints) {
        Dim3([first, first + 1, first + 2].map(|position| known_int(word(position))))
    } else {
        Dim3([0; 3])
    }
}

fn sizes_in_struct<A: Arguments>(reader: &Reader<A>, pointer: A::Word, offset: u64) -> Dim3 {
    Dim3([0, 4, 8].map(|axis| reader.int_field(pointer, offset + axis)))
}

fn read_configuration<A: Arguments>(
    reader: &Reader<A>,
    pointer: A::Word,
    launch: &mut Launch<A::Word>,
) {
    launch.grid = sizes_in_struct(reader, pointer, configuration::GRID);
    launch.block = sizes_in_struct(reader, pointer, configuration::BLOCK);
    launch.shared_bytes = reader
        .int_field(pointer, configuration::SHARED_BYTES)
        .into();
    launch.stream = reader.stream_named(reader.field(pointer, configuration::STREAM));

    let attributes = reader.field(pointer, configuration::ATTRIBUTES);
    for index in 0..reader.int_field(pointer, configuration::ATTRIBUTE_COUNT) {
        let start = u64::from(index) * configuration::ATTRIBUTE_BYTES;
        if reader.int_field(attributes, start + configuration::ATTRIBUTE_VALUE) == 0 {
            continue;
        }
        match reader.int_field(attributes, start) {
            configuration::COOPERATIVE if launch.kind == LaunchKind::Plain => {
                launch.kind = LaunchKind::Cooperative;
            }
            configuration::CLUSTER_SIZE => {
                let value = start + configuration::ATTRIBUTE_VALUE;
                launch.cluster = Some(sizes_in_struct(reader, attributes, value));
            }
            configuration::PROGRAMMATIC_SERIALIZATION => launch.may_start_early = true,
            configuration::PROGRAMMATIC_EVENT | configuration::LAUNCH_COMPLETION_EVENT => {
                let event = reader.field(attributes, start + configuration::ATTRIBUTE_VALUE);
                launch.stop_event = Some(event);
            }
            _ => {}
        }
    }
}

fn packed_arguments<A: Arguments>(reader: &Reader<A>) -> Option<(A::Word, u64)> {
    // The keys of the list, which both vendors number alike. Any other ends it.
    const BUFFER_POINTER: u64 = 1;
    const BUFFER_SIZE: u64 = 2;

    let list = reader.find(Extra)?;
    let mut buffer = Word::of(0);
    let mut size = None;
    for offset in (0..).step_by(16) {
        match reader.field(list, offset).number() {
            Some(BUFFER_POINTER) => buffer = reader.field(list, offset + 8),
            Some(BUFFER_SIZE) => size = reader.field(reader.field(list, offset + 8), 0).number(),
            _ => break,
        }
    }
    if is_null(buffer) {
        None
    } else {
        Some((buffer, size?))
    }
}

/// From a `cudaKernelNodeParams` or a `hipKernelNodeParams`.
pub(super) fn of_node<A: Arguments>(reader: &Reader<A>, pointer: A::Word) -> Launch<A::Word> {
    let offsets = KernelLayout::of(reader.vendor);
    Launch {
        kind: LaunchKind::Plain,
        kernel: reader.field(pointer, offsets.kernel),
        arguments: reader.field(pointer, offsets.arguments),
        packed_arguments: None,
        grid: sizes_in_struct(reader, pointer, offsets.grid),
        block: sizes_in_struct(reader, pointer, offsets.block),
        cluster: None,
        shared_bytes: reader.int_field(pointer, offsets.shared_bytes).into(),
        stream: reader.stream(),
        may_start_early: false,
        start_event: None,
        stop_event: None,
    }
}
