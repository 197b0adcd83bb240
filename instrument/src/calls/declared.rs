//! Tells the runtime what each buffer of an MPI call was declared as, so that the call's count and
//! datatype can be held against that.
//!
//! A variable's size and type are known. Of what a local pointer points to, only the type is, from
//! how the function indexes it. LLVM's types do not tell signed from unsigned.

use scabbard_abi::declared::{FieldClass, encode};
use scabbard_api::spmd::{Model, Role, SpmdCall};
use scabbard_ir::{IrBuilder, Module, Opcode, Type, Value};

use super::given::variable_type;

/// A struct with more is not described.
const MOST_FIELDS: usize = 64;

/// Each with its offset, its length and its class.
type Fields = Vec<(u64, u64, FieldClass)>;

pub(super) fn announce_buffers(call: Value, description: SpmdCall) {
    if description.model != Model::Mpi {
        return;
    }
    let module = call.block().function().module();
    let arguments = call.arguments();
    let mut positions: Vec<_> = [Role::Send, Role::Recv]
        .iter()
        .filter_map(|role| description.position(*role))
        .collect();
    positions.dedup();
    for position in positions {
        let Some(argument) = arguments.get(position).filter(|it| it.ty().is_pointer()) else {
            continue;
        };
        let [start] = argument.origins()[..] else {
            continue;
        };
        let (ty, size) = match (variable_type(start), indexed_type(start)) {
            (Some(ty), _) => (ty, module.allocated_size(ty)),
            (None, Some(ty)) => (ty, 0),
            (None, None) => continue,
        };
        let element = innermost_element(ty, module);
        let mut fields = Fields::new();
        add_fields(&mut fields, element, 0, module);
        if fields.len() > MOST_FIELDS {
            fields = vec![(0, module.allocated_size(element), FieldClass::Any)];
        }
        let layout = module.add_text(&encode(module.allocated_size(element), &fields));
        let words = [module.u64(position as u64), start, module.u64(size), layout];
        IrBuilder::before(call).call_named("__scabbard_declare_buffer", module.void(), &words);
    }
}

/// If `pointer` is loaded from a local variable, the one type as which the function indexes that.
fn indexed_type(pointer: Value) -> Option<Type> {
    if pointer.opcode() != Some(Opcode::LLVMLoad)
        || pointer.operand(0).opcode() != Some(Opcode::LLVMAlloca)
    {
        return None;
    }
    let mut found = None;
    for load in pointer.operand(0).users() {
        if load.opcode() != Some(Opcode::LLVMLoad) {
            continue;
        }
        for user in load.users() {
            if user.opcode() == Some(Opcode::LLVMGetElementPtr) && user.operand(0) == load {
                let ty = user.indexed_type();
                if *found.get_or_insert(ty) != ty {
                    return None;
                }
            }
        }
    }
    found
}

fn innermost_element(mut ty: Type, module: Module) -> Type {
    while ty.is_aggregate()
        && ty.fields().is_empty()
        && let Some((_, first)) = ty.zero().members(module).next()
    {
        ty = first.ty();
    }
    ty
}

fn add_fields(fields: &mut Fields, ty: Type, offset: u64, module: Module) {
    // A union has the type of one member, and so may a global with an initialiser, which has no name.
    let name = ty.to_string();
    if name.starts_with("%struct.") || name.starts_with("%class.") {
        for (inner, member) in ty.zero().members(module) {
            add_fields(fields, member.ty(), offset + inner, module);
        }
        return;
    }
    let element = innermost_element(ty, module);
    let bytes = module.allocated_size(element);
    let class = if element.is_aggregate()
        || element.is_pointer()
        || element.lanes().is_some()
        || bytes == 1
    {
        FieldClass::Any
    } else if element.is_integer() {
        FieldClass::Integer(bytes)
    } else {
        FieldClass::Real(bytes)
    };
    fields.push((offset, module.allocated_size(ty), class));
}
