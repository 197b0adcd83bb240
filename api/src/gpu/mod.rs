//! CUDA's runtime and driver APIs, HIP, and the vendors' math libraries.
//!
//! A function is one row of a table: its names, what it does, and its parameters in the order of
//! the vendor's header. [`GpuFunction::decode`] turns a row and some arguments into a [`GpuCall`],
//! which has named fields and no trace of which function made it. The tracer, the CPU device and
//! the static analysis act only on that, so they cannot disagree on what an argument means.

mod boxes;
mod call;
mod classes;
mod decode;
mod graphs;
mod launches;
pub mod libraries;
mod mappings;
mod names;
mod operation;
mod rows;
mod signature;
mod streams;
mod transfers;
mod values;

use std::collections::BTreeMap;

pub use self::boxes::{Shape, Strides, Unreadable};
pub use self::call::{Allocate, AllocationSize, Awaited, Callback, GpuCall};
pub use self::classes::{UndescribedCall, class_of_undescribed};
pub use self::graphs::{
    CaptureAnswers, ConditionKind, FillLayout, GraphCall, KernelLayout, Listing, NewNode, NodeList,
    NodeType, UserObjectCall,
};
pub use self::launches::{Dim3, Launch};
pub use self::mappings::MappingCall;
pub use self::operation::{Issue, LaunchKind, Memory, Operation};
pub use self::signature::Parameter;
pub use self::streams::{NON_BLOCKING_FLAG, StreamKind, StreamName};
pub use self::transfers::{Blocking, Contents, Movement, Placement, Side, Transfer, TransferRules};
pub use self::values::{ValueAction, ValueOperation, ValueTest};
use self::{rows::ROWS, signature::Reader};
use crate::{Arg, Arguments, Effect, Vendor};

/// A function of one vendor's. It has its effect only if it returns zero, or nothing.
#[derive(Clone, Copy, Debug)]
pub struct GpuFunction {
    pub vendor: Vendor,
    /// The null stream is the calling thread's own.
    pub per_thread: bool,
    pub operation: Operation,
    parameters: &'static [Parameter],
}

/// One of the names of a row.
#[derive(Clone, Debug)]
pub struct Spelling {
    pub name: String,
    pub row: usize,
    pub vendor: Vendor,
    pub per_thread: bool,
}

impl Spelling {
    pub fn function(&self) -> GpuFunction {
        GpuFunction::of_row(self.row, self.vendor, self.per_thread)
    }
}

impl GpuFunction {
    pub const fn of_row(row: usize, vendor: Vendor, per_thread: bool) -> Self {
        let (_, operation, parameters) = ROWS[row];
        Self {
            vendor,
            per_thread,
            operation,
            parameters,
        }
    }

    pub fn decode<A: Arguments>(&self, arguments: &A) -> GpuCall<A::Word> {
        let reader = Reader::new(arguments, self.parameters, self.vendor, self.per_thread);
        decode::call(&reader, self.operation)
    }

    /// Where a parameter is among the call's words, for replacing it.
    pub fn position(&self, parameter: Parameter) -> Option<Arg> {
        signature::position(self.parameters, parameter, signature::DIM3_WORDS).map(Arg)
    }

    /// False if it takes a struct by value, which is not where a word would be.
    pub fn takes_only_words(&self) -> bool {
        !self.parameters.contains(&Parameter::Extent)
            && !self.parameters.contains(&Parameter::SharedHandle)
    }
}

/// Every name in the runtime and driver APIs that has a row.
pub fn spellings() -> impl Iterator<Item = Spelling> {
    // A later row replaces an earlier one's use of a name.
    let mut by_name = BTreeMap::new();
    for (row, (patterns, ..)) in ROWS.iter().enumerate() {
        for (name, vendor, per_thread) in names::expand(patterns) {
            by_name.insert(
                name.clone(),
                Spelling {
                    name,
                    row,
                    vendor,
                    per_thread,
                },
            );
        }
    }
    by_name.into_values()
}

/// For a function of a math library. What it returns is never freed.
pub(crate) fn describe_library_function(name: &str) -> Option<Effect> {
    let function = libraries::LibraryFunction::named(name)?;
    if function.action.is_inert() {
        return Some(Effect::Inert);
    }
    Some(Effect::Gpu(GpuFunction {
        vendor: function.vendor,
        per_thread: false,
        operation: Operation::Library(Box::leak(Box::new(function))),
        parameters: &[],
    }))
}

pub(crate) fn all() -> Vec<(String, Effect)> {
    let mut all = Vec::new();
    for spelling in spellings() {
        let function = spelling.function();
        all.push((spelling.name, Effect::Gpu(function)));
    }
    for (name, ..) in names::expand(rows::INERT) {
        all.push((name, Effect::Inert));
    }
    for (name, vendor) in [
        ("scabbard_cuda_waited", Vendor::Cuda),
        ("scabbard_hip_waited", Vendor::Hip),
    ] {
        let operation = Operation::ClaimWait;
        let parameters = &[Parameter::Stream];
        let function = GpuFunction {
            vendor,
            per_thread: false,
            operation,
            parameters,
        };
        all.push((name.into(), Effect::Gpu(function)));
    }
    all
}
