//! Finds the checks whose addresses are a constant distance apart, as an unrolled loop's are.
//!
//! If the lowest and the highest of them are in bounds, all are.

use scabbard_ir::Opcode::LLVMGetElementPtr;
use scabbard_ir::{BasicBlock, IrBuilder, Value};

use crate::checks::Confinement;

/// With constants no larger than this, their differences cannot overflow.
const LARGEST_CONSTANT: u64 = 1 << 31;

/// An address without its constant part.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct VaryingPart {
    root: Value,
    /// Each index, with the bytes that it counts.
    terms: Vec<(Value, u64)>,
}

/// What neighbours have in common.
#[derive(PartialEq)]
struct Likeness {
    block: BasicBlock,
    varying: VaryingPart,
    first: Value,
    places: Value,
    alignment: u64,
    /// Of the constant part, so that all are aligned if one is.
    remainder: i64,
}

pub(super) struct Neighbours {
    pub(super) calls: Vec<Value>,
    likeness: Likeness,
    lowest: Confinement,
    /// The constant parts of the lowest address and the highest.
    least: i64,
    most: i64,
}

impl Neighbours {
    /// Each confinement is in one of the results.
    pub(super) fn among(instructions: &[Value]) -> Vec<Self> {
        let mut groups: Vec<Self> = Vec::new();
        for &call in instructions {
            let Some(confinement) = Confinement::of(call) else {
                continue;
            };
            let (varying, constant) = split(confinement.subject.address);
            let alignment = confinement.subject.check.alignment();
            let likeness = Likeness {
                block: call.block(),
                varying,
                first: confinement.first,
                places: confinement.places,
                alignment,
                remainder: constant.rem_euclid(alignment as i64),
            };
            match groups.iter_mut().find(|it| it.likeness == likeness) {
                Some(group) => group.add(call, confinement, constant),
                None => groups.push(Self {
                    calls: vec![call],
                    likeness,
                    lowest: confinement,
                    least: constant,
                    most: constant,
                }),
            }
        }
        groups
    }

    fn add(&mut self, call: Value, confinement: Confinement, constant: i64) {
        self.calls.push(call);
        self.most = self.most.max(constant);
        if constant < self.least {
            self.least = constant;
            self.lowest = confinement;
        }
    }

    pub(super) fn lowest(&self) -> Confinement {
        self.lowest
    }

    /// The lowest, with only those of its places that leave room for the rest.
    pub(super) fn as_one(&self, builder: &IrBuilder) -> Confinement {
        self.lowest
            .with_room_for(self.most.abs_diff(self.least), builder)
    }
}

pub(crate) fn split(address: Value) -> (VaryingPart, i64) {
    let mut root = address;
    let mut terms = Vec::new();
    let mut constant = 0i64;
    while root.is_instruction() && root.opcode() == Some(LLVMGetElementPtr) {
        for step in root.indices() {
            let scale = step.scale as i64;
            match step.index {
                None => constant = constant.wrapping_add(scale),
                Some(index) => match index.as_signed() {
                    Some(count) => constant = constant.wrapping_add(count.wrapping_mul(scale)),
                    None => terms.push((index, step.scale)),
                },
            }
        }
        root = root.operand(0);
    }
    if constant.unsigned_abs() > LARGEST_CONSTANT {
        let whole = VaryingPart {
            root: address,
            terms: Vec::new(),
        };
        return (whole, 0);
    }
    (VaryingPart { root, terms }, constant)
}
