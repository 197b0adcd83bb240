//! cuBLASLt's product, most of whose arguments are in descriptors.

use scabbard_api::gpu::libraries::{Element, Role};

use super::operands::Turn;
use crate::call::{Call, Refusal, Result, element_of, require};
use crate::matrix::Matrix;
use crate::objects::{Object, Objects};
use crate::scalar::Scalar;
use crate::work::{Activation, Epilogue, Product, Step};

/// The values of `cublasLtMatrixLayoutAttribute_t`.
mod layout {
    pub(super) const TYPE: u32 = 0;
    pub(super) const ORDER: u32 = 1;
    pub(super) const ROWS: u32 = 2;
    pub(super) const COLUMNS: u32 = 3;
    pub(super) const LEADING: u32 = 4;
    pub(super) const BATCH: u32 = 5;
    pub(super) const STRIDE: u32 = 6;
    pub(super) const PLANE_OFFSET: u32 = 7;
    pub(super) const IS_A_TABLE: u32 = 8;
}

/// Those of `cublasLtMatmulDescAttributes_t`.
mod setting {
    pub(super) const COMPUTE_TYPE: u32 = 0;
    pub(super) const SCALE_TYPE: u32 = 1;
    pub(super) const POINTER_MODE: u32 = 2;
    pub(super) const TURN_A: u32 = 3;
    pub(super) const TURN_B: u32 = 4;
    pub(super) const FILL_MODE: u32 = 6;
    pub(super) const EPILOGUE: u32 = 7;
    pub(super) const BIAS: u32 = 8;
    pub(super) const BIAS_STRIDE: u32 = 10;
    pub(super) const KEPT: u32 = 11;
    pub(super) const KEPT_LEADING: u32 = 12;
    pub(super) const KEPT_STRIDE: u32 = 13;
    pub(super) const MULTIPROCESSORS: u32 = 15;
    pub(super) const KEPT_TYPE: u32 = 22;
    pub(super) const FAST_SUMS: u32 = 25;
    pub(super) const BIAS_TYPE: u32 = 26;
}

/// The bits of `cublasLtEpilogue_t`.
mod stage {
    pub(super) const RELU: u64 = 2;
    pub(super) const BIAS: u64 = 4;
    pub(super) const RELU_GRADIENT: u64 = 8;
    pub(super) const SUMS_OF_RESULT: u64 = 16;
    pub(super) const GELU: u64 = 32;
    pub(super) const GELU_GRADIENT: u64 = 64;
    pub(super) const KEEPS: u64 = 128;
    pub(super) const SUMS_OF_LEFT: u64 = 256;
    pub(super) const SUMS_OF_RIGHT: u64 = 512;
    pub(super) const ALL: u64 = 1023;
}

pub(super) fn steps_and_batch(objects: &Objects, call: &Call) -> Result<(Vec<Step>, u64)> {
    let settings = objects.descriptor(call.word(Role::Descriptor))?;
    refuse_unknown_settings(settings)?;
    let setting = |number| settings.attribute(number).unwrap_or(0);
    let layout_of = |role| objects.descriptor(call.detail(role, Role::Layout).unwrap_or(0));
    let matrix = |role| matrix_of(call.word(role), layout_of(role)?);

    let left = Turn::of(setting(setting::TURN_A) as u32)?.apply(matrix(Role::A)?);
    let right = Turn::of(setting(setting::TURN_B) as u32)?.apply(matrix(Role::B)?);
    let addend = matrix(Role::C)?;
    let to = matrix(Role::D)?;
    require(left.columns == right.rows)?;
    require(to.size() == [left.rows, right.columns] && addend.size() == to.size())?;

    let scale_type = settings.attribute(setting::SCALE_TYPE);
    let scale_type = element_of(scale_type.unwrap_or(settings.word(Role::Type)))?;
    let is_on_the_stream = setting(setting::POINTER_MODE) == 1;
    let scalar = |role| Scalar::at(call.word(role), scale_type, is_on_the_stream, call.memory);
    let product = Product {
        alpha: scalar(Role::Alpha)?,
        left,
        right,
        addend: Some((scalar(Role::Beta)?, addend)),
        to,
        epilogue: epilogue_of(settings, &to)?,
    };

    let mut steps = vec![Step::Product(Box::new(product))];
    if call.word(Role::Workspace) != 0 {
        let size = call.word(Role::WorkspaceSize);
        let bytes = Matrix::by_columns(call.word(Role::Workspace), Element::U8, [size, 1], 0);
        steps.push(Step::Touch {
            bytes,
            writes: true,
        });
    }
    let batch = layout_of(Role::D)?.attribute(layout::BATCH).unwrap_or(1);
    require(batch as i32 >= 0)?;
    Ok((steps, batch))
}

/// The rest are for 8-bit floats, or scale each row by itself.
fn refuse_unknown_settings(settings: &Object) -> Result {
    use setting::*;
    const WHOLE_MATRIX: u64 = 2;
    for (number, value) in settings.attributes() {
        let is_known = match number {
            POINTER_MODE => value <= 1,
            FILL_MODE => value == WHOLE_MATRIX,
            EPILOGUE => value <= stage::ALL,
            COMPUTE_TYPE | SCALE_TYPE | TURN_A | TURN_B | MULTIPROCESSORS | FAST_SUMS => true,
            BIAS | BIAS_STRIDE | BIAS_TYPE | KEPT | KEPT_LEADING | KEPT_STRIDE | KEPT_TYPE => true,
            _ => value == 0,
        };
        if !is_known {
            let what = format!("the value of its descriptor's attribute {number}");
            return Err(Refusal::Unsupported(what));
        }
    }
    Ok(())
}

fn matrix_of(pointer: u64, described: &Object) -> Result<Matrix> {
    const BY_ROWS: u64 = 1;
    let attribute = |number| described.attribute(number).unwrap_or(0);
    let latest = |number, role| described.attribute(number).unwrap_or(described.word(role));
    if attribute(layout::ORDER) > BY_ROWS || attribute(layout::PLANE_OFFSET) != 0 {
        return Err(Refusal::Unsupported("tiled or planar layouts".into()));
    }
    let is_by_rows = attribute(layout::ORDER) == BY_ROWS;
    let mut size = [
        latest(layout::ROWS, Role::M),
        latest(layout::COLUMNS, Role::N),
    ];
    if is_by_rows {
        size.reverse();
    }
    let leading = latest(layout::LEADING, Role::Step) as i64;
    require(leading >= size[0] as i64)?;
    let element = element_of(latest(layout::TYPE, Role::Type))?;
    let stored = Matrix {
        is_a_table: attribute(layout::IS_A_TABLE) != 0,
        batch_step: attribute(layout::STRIDE) as i64,
        ..Matrix::by_columns(pointer, element, size, leading)
    };
    Ok(if is_by_rows {
        stored.transposed()
    } else {
        stored
    })
}

fn epilogue_of(settings: &Object, to: &Matrix) -> Result<Epilogue> {
    let setting = |number| settings.attribute(number).unwrap_or(0);
    let has = |stage| setting(setting::EPILOGUE) & stage != 0;
    let element = |number| match settings.attribute(number) {
        Some(code) if code as i32 >= 0 => element_of(code),
        _ if to.element == Element::I8 => Ok(Element::F32),
        _ => Ok(to.element),
    };
    // One pointer serves for the bias and for each of its gradients.
    let vector = |stage, length| {
        if !has(stage) {
            return Ok(None);
        }
        require(setting(setting::BIAS) != 0)?;
        let element = element(setting::BIAS_TYPE)?;
        Ok(Some(Matrix {
            batch_step: setting(setting::BIAS_STRIDE) as i64,
            ..Matrix::packed(setting(setting::BIAS), element, length)
        }))
    };
    let activations = [
        (stage::RELU, Activation::Relu),
        (stage::GELU, Activation::Gelu),
        (stage::RELU_GRADIENT, Activation::ReluGradient),
        (stage::GELU_GRADIENT, Activation::GeluGradient),
    ];
    let activation = activations.into_iter().find(|(stage, _)| has(*stage));
    let activation = activation.map(|(_, activation)| activation);
    require(has(stage::KEEPS) || !activation.is_some_and(Activation::is_a_gradient))?;
    require(activation.is_none() || !to.element.is_complex())?;

    let mut kept = None;
    if has(stage::KEEPS) {
        let leading = setting(setting::KEPT_LEADING);
        require(activation.is_some() && setting(setting::KEPT) != 0 && leading >= to.rows)?;
        // A ReLU's sizes count bits.
        let (element, in_each, multiple) = if has(stage::RELU | stage::RELU_GRADIENT) {
            (Element::U8, 8, 128)
        } else {
            (element(setting::KEPT_TYPE)?, 1, 8)
        };
        require(leading % multiple == 0)?;
        let size = [to.rows.div_ceil(in_each), to.columns];
        let leading = (leading / in_each) as i64;
        kept = Some(Matrix {
            batch_step: (setting(setting::KEPT_STRIDE) / in_each) as i64,
            ..Matrix::by_columns(setting(setting::KEPT), element, size, leading)
        });
    }
    Ok(Epilogue {
        bias: vector(stage::BIAS, to.rows)?,
        activation,
        kept,
        sums_of_result: vector(stage::SUMS_OF_RESULT, to.rows)?,
        sums_of_left: vector(stage::SUMS_OF_LEFT, to.rows)?,
        sums_of_right: vector(stage::SUMS_OF_RIGHT, to.columns)?,
    })
}
