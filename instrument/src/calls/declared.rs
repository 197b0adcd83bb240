//! Tells the runtime what each buffer of an MPI call was declared as, so that the call's count and
//! datatype can be held against that.
//!
//! A variable's size and type are known. Of what a local pointer points to, only the type is, from
//! how the function indexes it. Signs are known only with full debug information.

use scabbard_abi::declared::{FieldClass, MOST_VARIABLES, encode};
use scabbard_api::spmd::{Kind, Model, Role, SpmdCall};
use scabbard_ir::{IrBuilder, Module, Opcode, Type, Value};

use super::given::variable_type;
use super::variables::{holder_of, is_a_captured_word, is_unwritten_at, variables_behind};

/// A struct with more is not described.
const MOST_FIELDS: usize = 64;

/// Each with its offset, its length and its class.
type Fields = Vec<(u64, u64, FieldClass)>;

pub(super) fn announce_buffers(call: Value, description: SpmdCall) {
    if description.model != Model::Mpi {
        return;
    }
    let arguments = call.arguments();
    if description.kind == Kind::NewWindow
        && let Some(memory) = description
            .position(Role::Base)
            .and_then(|it| arguments.get(it))
    {
        announce_end_of(*memory);
    }
    let mut positions: Vec<_> = [Role::Send, Role::Recv]
        .iter()
        .filter_map(|role| description.position(*role))
        .collect();
    positions.dedup();
    for position in positions {
        let Some(argument) = arguments.get(position).filter(|it| it.ty().is_pointer()) else {
            continue;
        };
        for object in objects_behind(*argument) {
            announce(call, position, object);
        }
    }
}

/// What a buffer points into.
#[derive(Clone, Copy)]
struct DeclaredObject {
    start: Value,
    ty: Type,
    /// If it is no variable, the local variable that points to it.
    holder: Option<Value>,
}

/// More than one if the function chooses among its variables.
fn objects_behind(buffer: Value) -> Vec<DeclaredObject> {
    let mut objects = Vec::new();
    let variables = variables_behind(buffer);
    if variables.len() > MOST_VARIABLES || variables.iter().copied().any(is_a_captured_word) {
        return objects;
    }
    for start in variables {
        if let Some(ty) = variable_type(start) {
            objects.push(DeclaredObject {
                start,
                ty,
                holder: None,
            });
        }
    }
    if objects.is_empty()
        && let [start] = buffer.origins()[..]
        && let Some(holder) = holder_of(start)
        && let Some(ty) = indexed_type(holder)
    {
        objects.push(DeclaredObject {
            start,
            ty,
            holder: Some(holder),
        });
    }
    objects
}

fn announce(call: Value, position: usize, object: DeclaredObject) {
    let module = call.block().function().module();
    let element = innermost_element(object.ty, module);
    let mut fields = Fields::new();
    add_fields(&mut fields, element, 0, module);
    if fields.len() > MOST_FIELDS {
        fields = vec![(0, module.allocated_size(element), FieldClass::Any)];
    }
    add_signs(&mut fields, object);
    let size = match object.holder {
        Some(_) => 0,
        None => module.allocated_size(object.ty),
    };
    let words = [
        module.u64(position as u64),
        object.start,
        module.u64(size),
        module.add_text(&encode(module.allocated_size(element), &fields)),
        module.u64(is_unwritten_at(object.start, call).into()),
    ];
    IrBuilder::before(call).call_named("__scabbard_declare_buffer", module.void(), &words);
}

fn add_signs(fields: &mut Fields, object: DeclaredObject) {
    let variable = object.holder.unwrap_or(object.start);
    for (offset, _, class) in fields {
        if let FieldClass::Integer(bytes) = *class {
            match variable.is_declared_signed(object.holder.is_some(), *offset, bytes) {
                Some(true) => *class = FieldClass::Signed(bytes),
                Some(false) => *class = FieldClass::Unsigned(bytes),
                None => {}
            }
        }
    }
}

/// A window over a local variable must be freed before the function returns.
fn announce_end_of(memory: Value) {
    for variable in variables_behind(memory) {
        if variable.opcode() != Some(Opcode::LLVMAlloca) {
            continue;
        }
        let function = variable.block().function();
        let module = function.module();
        let size = module.u64(module.allocated_size(variable.allocated_type()));
        for block in function.blocks() {
            let end = block.terminator();
            if end.opcode() == Some(Opcode::LLVMRet) {
                IrBuilder::before(end).call_named(
                    "__scabbard_end_variable",
                    module.void(),
                    &[variable, size],
                );
            }
        }
    }
}

/// The one type as which the function indexes the pointer in the local variable `holder`.
fn indexed_type(holder: Value) -> Option<Type> {
    let mut found = None;
    for load in holder.users() {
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
