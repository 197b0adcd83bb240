//! The pointers that a call gives to its callee, with as much of their objects' extents as the
//! compiler knows.

use std::mem::offset_of;

use scabbard_abi::Given;
use scabbard_ir::{AttributeSite, IrBuilder, Module, Opcode, Type, Value};

use crate::marks::is_on_the_stack;

/// A struct's later pointers are left out, to bound the code at each call.
const MOST_FIELDS: usize = 16;

pub(crate) struct GivenPointer {
    argument: Value,
    reach: Reach,
    flags: u64,
}

#[derive(Clone, Copy)]
enum Reach {
    /// The argument points into an object of unknown size.
    Unknown,
    /// The argument points into the object of `size` bytes at `start`.
    Object { start: Value, size: u64 },
    /// What is given is the pointer that is stored at this offset from the argument.
    Field(u64),
}

pub(crate) fn given_pointers(call: Value) -> Vec<GivenPointer> {
    let module = call.block().function().module();
    let name = call.callee().map(Value::name).unwrap_or_default();
    let is_of_the_cpp_library = ["_ZNS", "_ZNKS", "_ZSt"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    let is_a_query = is_a_query_about_memory(&name);

    let mut pointers = Vec::new();
    for (index, argument) in call.arguments().into_iter().enumerate() {
        let site = AttributeSite::Parameter(index);
        if argument.ty().address_space() != Some(0)
            || argument.origins().into_iter().all(is_never_written)
        {
            continue;
        }
        let is_a_variable = argument
            .origins()
            .into_iter()
            .all(|it| is_on_the_stack(it) || it.is_variable());
        // The optimiser gives a size of one to any pointer that a known function reads through.
        let referent_size = call
            .number_attribute(site, "dereferenceable")
            .filter(|size| *size > 1);
        // A local string or stream is no kernel's memory, and its methods are called very often.
        if is_a_variable && (is_a_query || (is_of_the_cpp_library && referent_size.is_some())) {
            continue;
        }

        let mut flags = 0;
        if !call.only_reads_argument(index) {
            flags |= Given::MAY_WRITE;
        }
        if !is_a_query {
            flags |= Given::MAY_RACE;
        }
        // A struct that is passed by value has been read by the caller, but the pointers in it are
        // given all the same.
        if !call.has_attribute(site, "byval") {
            let reach = match referent_size {
                Some(size) => Reach::Object {
                    start: argument,
                    size,
                },
                None => reach_in_a_variable(argument, module),
            };
            pointers.push(GivenPointer {
                argument,
                reach,
                flags,
            });
        }

        // An object that the call is about to construct holds only stale bytes.
        let is_being_made =
            call.has_attribute(site, "sret") || (index == 0 && is_a_constructor(&name));
        if !is_being_made
            && !is_of_the_cpp_library
            && let Some(ty) = variable_type(argument)
        {
            for offset in pointer_offsets(ty, module).into_iter().take(MOST_FIELDS) {
                let flags = Given::MAY_WRITE | Given::MAY_RACE;
                pointers.push(GivenPointer {
                    argument,
                    reach: Reach::Field(offset),
                    flags,
                });
            }
        }
    }
    pointers
}

impl GivenPointer {
    /// Writes it to `entry`, in the layout of [`Given`].
    pub(crate) fn store(&self, builder: &IrBuilder, entry: Value) {
        let module = builder.module;
        let (address, end) = match self.reach {
            Reach::Unknown => (self.argument, module.null()),
            Reach::Object { start, size } => {
                (self.argument, builder.offset(start, module.u64(size)))
            }
            Reach::Field(offset) => {
                let field = builder.offset(self.argument, module.u64(offset));
                (builder.load(module.pointer(), field), module.null())
            }
        };
        let fields = [
            (offset_of!(Given, address), address),
            (offset_of!(Given, end), end),
            (offset_of!(Given, flags), module.u64(self.flags)),
        ];
        for (offset, value) in fields {
            builder.store(value, builder.offset(entry, module.u64(offset as u64)));
        }
    }
}

fn is_never_written(object: Value) -> bool {
    object.is_function() || object.is_null() || (object.is_variable() && object.is_read_only())
}

/// A GPU runtime's calls that touch the program's buffers are described, or else refused. The rest
/// only ask about a pointer, or keep it. Profilers' calls do the same.
fn is_a_query_about_memory(name: &str) -> bool {
    const FAMILIES: [&str; 7] = ["cuda", "cu", "hip", "cl", "nvml", "nvtx", "roctx"];
    FAMILIES.iter().any(|family| {
        name.strip_prefix(family)
            .is_some_and(|rest| rest.starts_with(char::is_uppercase))
    })
}

fn is_a_constructor(symbol: &str) -> bool {
    symbol.starts_with("_ZN")
        && ["C1E", "C2E", "C1I", "C2I"]
            .iter()
            .any(|code| symbol.contains(code))
}

/// `None` unless `pointer` is the address of a local or global variable of a fixed size.
pub(super) fn variable_type(pointer: Value) -> Option<Type> {
    if pointer.opcode() == Some(Opcode::LLVMAlloca) {
        return (pointer.operand(0).as_integer() == Some(1)).then(|| pointer.allocated_type());
    }
    // A declaration's type may be incomplete.
    (pointer.is_variable() && !pointer.is_declaration()).then(|| pointer.value_type())
}

/// A pointer into an array reaches the rest of it, but one to a struct's member does not reach the
/// other members.
fn reach_in_a_variable(pointer: Value, module: Module) -> Reach {
    let [start] = pointer.origins()[..] else {
        return Reach::Unknown;
    };
    match variable_type(start) {
        Some(ty) if start == pointer || ty.fields().is_empty() => Reach::Object {
            start,
            size: module.allocated_size(ty),
        },
        _ => Reach::Unknown,
    }
}

/// Of a struct's members, and of the members of the structs inside it.
fn pointer_offsets(ty: Type, module: Module) -> Vec<u64> {
    let mut offsets = Vec::new();
    if ty.fields().is_empty() {
        return offsets;
    }
    for (offset, member) in ty.zero().members(module) {
        if member.ty().address_space() == Some(0) {
            offsets.push(offset);
        }
        for inner in pointer_offsets(member.ty(), module) {
            offsets.push(offset + inner);
        }
    }
    offsets
}
