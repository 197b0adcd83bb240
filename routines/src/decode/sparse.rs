//! cuSPARSE's generic products, whose operands are descriptors.

use scabbard_api::gpu::libraries::{Element, ObjectKind, Role};

use super::operands::{Operands, Turn};
use crate::call::{Refusal, Result, element_of, require};
use crate::matrix::Matrix;
use crate::objects::{Object, Objects};
use crate::sparse::SparseMatrix;
use crate::work::Step;

pub(super) fn product(objects: &Objects, given: &Operands) -> Result<Step> {
    let descriptor = |role| {
        let found = objects.descriptor(given.call.word(role))?;
        if found.int(Role::Batch) > 1 {
            return Err(Refusal::Unsupported("batches".into()));
        }
        Ok(found)
    };
    let sparse = sparse_matrix(descriptor(Role::A)?, given.turn(Role::TransA)?)?;
    let dense = dense_matrix(descriptor(Role::B)?)?;
    let dense = given.turn(Role::TransB)?.apply(dense);
    let to = dense_matrix(descriptor(Role::C)?)?;
    let mut size = sparse.size;
    if sparse.is_transposed {
        size.reverse();
    }
    require(size == [to.rows, dense.rows] && to.columns == dense.columns)?;

    let scalar_type = element_of(given.call.word(Role::Compute))?;
    Ok(Step::SparseProduct {
        alpha: given.scalar_of(Role::Alpha, scalar_type)?,
        sparse: Box::new(sparse),
        dense,
        beta: given.scalar_of(Role::Beta, scalar_type)?,
        to,
    })
}

fn size(described: &Object, role: Role) -> Result<u64> {
    require(described.word(role) as i64 >= 0)?;
    Ok(described.word(role))
}

fn index_type(code: u32) -> Result<Element> {
    match code {
        2 => Ok(Element::I32),
        3 => Ok(Element::I64),
        _ => Err(Refusal::Unsupported(format!("the index type {code}"))),
    }
}

fn sparse_matrix(described: &Object, turn: Turn) -> Result<SparseMatrix> {
    let count = size(described, Role::Count)?;
    let size = [size(described, Role::M)?, size(described, Role::N)?];
    let (start_type, start_count) = match described.kind {
        ObjectKind::CompressedRows => (Role::StartType, size[0] + 1),
        ObjectKind::CompressedColumns => (Role::StartType, size[1] + 1),
        ObjectKind::Coordinates => (Role::IndexType, count),
        _ => return Err(Refusal::Invalid),
    };
    let list = |role, element, length| Matrix::packed(described.word(role), element, length);
    let start_type = index_type(described.int(start_type))?;
    let index_type = index_type(described.int(Role::IndexType))?;
    let values = list(Role::Values, element_of(described.word(Role::Type))?, count);
    Ok(SparseMatrix {
        format: described.kind,
        size,
        starts: list(Role::Starts, start_type, start_count),
        indices: list(Role::Indices, index_type, count),
        values: values.conjugated_if(turn == Turn::ConjugateTranspose),
        base: described.int(Role::Base).into(),
        is_transposed: turn != Turn::None,
    })
}

fn dense_matrix(described: &Object) -> Result<Matrix> {
    const BY_ROWS: u32 = 2;
    require(described.kind == ObjectKind::Descriptor)?;
    let pointer = described.word(Role::Values);
    let element = element_of(described.word(Role::Type))?;
    let rows = size(described, Role::M)?;
    if described.find(Role::N).is_none() {
        return Ok(Matrix::packed(pointer, element, rows));
    }
    let columns = size(described, Role::N)?;
    let leading = size(described, Role::Step)?;
    if described.int(Role::Order) == BY_ROWS {
        require(leading >= columns)?;
        Ok(Matrix::by_columns(pointer, element, [columns, rows], leading as i64).transposed())
    } else {
        require(leading >= rows)?;
        Ok(Matrix::by_columns(
            pointer,
            element,
            [rows, columns],
            leading as i64,
        ))
    }
}
