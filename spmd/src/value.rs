//! What is known of a value, on each rank.
//!
//! Most values cannot be worked out without running the program. The checks need less than that:
//! whether two pointers are into one object, and whether two ranks have the same value. So an
//! unknown value carries two hashes. Its *term* tells it from every other unknown, so that
//! `p + i` and `p + i + 4` are seen to be four bytes apart. Its *lineage* covers only what it was
//! made from, so that two ranks that do the same sums on the same inputs are seen to agree.
//!
//! Equal values that were worked out in different ways look different, which can raise a false
//! alarm. Two unknown pointers are taken never to alias, which can hide a race.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

/// A set of ranks, one bit each.
pub(crate) type Ranks = u64;

/// An object that is only known to lie behind an unknown pointer has a hash for its id. This bit
/// is set in every hash, and in no other id.
const HASH_BIT: u64 = 1 << 63;

/// Whether the analysis saw this object come to be.
pub(crate) fn is_a_known_object(id: u64) -> bool {
    id != 0 && id & HASH_BIT == 0
}

pub(crate) fn only(rank: usize) -> Ranks {
    1 << rank
}

pub(crate) fn includes(ranks: Ranks, rank: usize) -> bool {
    ranks & only(rank) != 0
}

/// In ascending order.
pub(crate) fn each(ranks: Ranks) -> impl Iterator<Item = usize> + Clone {
    let without_the_lowest = |rest: &Ranks| Some(rest & rest.wrapping_sub(1));
    std::iter::successors(Some(ranks), without_the_lowest)
        .take_while(|rest| *rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

/// Never zero.
pub(crate) fn hash(parts: impl Hash) -> u64 {
    let mixed = rustc_hash::FxBuildHasher.hash_one(parts);
    (mixed ^ mixed >> 29)
        .wrapping_mul(0xbf58_476d_1ce4_e5b9)
        .rotate_left(31)
        | HASH_BIT
}

pub(crate) fn common_divisor(first: u64, second: u64) -> u64 {
    if second == 0 {
        first
    } else {
        common_divisor(second, first % second)
    }
}

/// The address of `object`, plus the unknown `term`, plus `number`. The first two may be zero, for
/// none.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scalar {
    pub(crate) object: u64,
    pub(crate) term: u64,
    /// What the unknown part is made from. Two ranks with one lineage are taken to have one value,
    /// wherever each worked it out.
    pub(crate) lineage: u64,
    pub(crate) number: i64,
    /// The term is a multiple of this.
    pub(crate) stride: u32,
    /// The array that it points into, if that is only part of its object. Empty otherwise.
    pub(crate) array: (u32, u32),
    /// It is the result of an all-reduce, or one of several values of which one is.
    pub(crate) may_be_reduced: bool,
}

impl Scalar {
    pub(crate) fn number(number: i64) -> Self {
        Self {
            number,
            ..Self::default()
        }
    }

    pub(crate) fn real(number: f64) -> Self {
        Self::number(number.to_bits() as i64)
    }

    pub(crate) fn address(object: u64) -> Self {
        Self {
            object,
            ..Self::default()
        }
    }

    pub(crate) fn unknown(term: impl Hash, lineage: impl Hash) -> Self {
        Self {
            term: hash(term),
            lineage: hash(lineage),
            ..Self::default()
        }
    }

    pub(crate) fn as_number(self) -> Option<i64> {
        (self.object == 0 && self.term == 0).then_some(self.number)
    }

    /// Equal on two ranks if the values are. Where an object lies is of no interest.
    pub(crate) fn likeness(self) -> u64 {
        hash((self.lineage, self.number))
    }

    /// An unknown pointer is taken to point to an object of its own.
    pub(crate) fn as_pointer(self) -> Self {
        if self.object == 0 {
            Self {
                object: self.term,
                term: 0,
                ..self
            }
        } else {
            self
        }
    }

    pub(crate) fn plus(self, bytes: i64) -> Self {
        Self {
            number: self.number.wrapping_add(bytes),
            ..self
        }
    }

    /// The address of an element of `scale` bytes, in an array of `length` that starts here.
    pub(crate) fn indexed(self, index: Self, scale: u64, length: u64) -> Self {
        let mut sum = self.as_pointer();
        if sum.term == 0
            && length > 1
            && let Some(array) = array_at(sum.number, scale, length)
        {
            sum.array = array;
        }
        if index.as_number().is_none() {
            sum.term = hash((sum.term, index.term, index.object, scale));
            sum.lineage = hash((sum.lineage, index.lineage));
            sum.stride = common_divisor(sum.stride.into(), scale) as u32;
        }
        sum.plus(index.number.wrapping_mul(scale as i64))
    }

    /// One or the other, as `cause` decides. `serial` tells this choice from others between the
    /// same two.
    pub(crate) fn either(self, other: Self, cause: u64, serial: u64) -> Self {
        // The order of the two depends on the layout of the code.
        let mut either = Self::unknown(
            (self, other, serial),
            (self.likeness().wrapping_add(other.likeness()), cause),
        );
        either.may_be_reduced = self.may_be_reduced || other.may_be_reduced;
        match (self.object, other.object) {
            _ if self == other => self,
            (0, 1..) if self == Self::default() => other,
            (1.., 0) if other == Self::default() => self,
            (object @ 1.., theirs) if object == theirs => {
                let apart = common_divisor(
                    self.number.abs_diff(other.number),
                    common_divisor(self.stride.into(), other.stride.into()),
                );
                let array = if self.array == other.array {
                    self.array
                } else {
                    (0, 0)
                };
                Self {
                    object,
                    number: self.number.min(other.number),
                    stride: apart.max(1) as u32,
                    array,
                    ..either
                }
            }
            _ => either,
        }
    }
}

/// The array's start and end, if they are small enough to keep.
fn array_at(start: i64, scale: u64, length: u64) -> Option<(u32, u32)> {
    let end = length.checked_mul(scale)?.checked_add_signed(start)?;
    Some((start.try_into().ok()?, end.try_into().ok()?))
}

/// A scalar for each rank. What it holds for a rank that is not running means nothing.
#[derive(Clone, PartialEq)]
pub(crate) enum Value {
    Same(Scalar),
    Each(Rc<[Scalar]>),
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        Self::Same(scalar)
    }
}

impl Default for Value {
    fn default() -> Self {
        Scalar::unknown(0, 0).into()
    }
}

impl Value {
    pub(crate) fn number(number: i64) -> Self {
        Scalar::number(number).into()
    }

    pub(crate) fn on(&self, rank: usize) -> Scalar {
        match self {
            Self::Same(scalar) => *scalar,
            Self::Each(scalars) => scalars[rank.min(scalars.len() - 1)],
        }
    }

    pub(crate) fn same(&self) -> Option<Scalar> {
        if let Self::Same(scalar) = self {
            Some(*scalar)
        } else {
            None
        }
    }

    /// Calls `scalar` once for each of `ranks`, in ascending order.
    pub(crate) fn by_rank(ranks: Ranks, mut scalar: impl FnMut(usize) -> Scalar) -> Self {
        let mut running = each(ranks);
        let Some(lowest_rank) = running.next() else {
            return Self::default();
        };
        let lowest = scalar(lowest_rank);
        let length = (Ranks::BITS - ranks.leading_zeros()) as usize;
        // It stays empty for as long as the ranks agree.
        let mut scalars = Vec::new();
        for rank in running {
            let own = scalar(rank);
            if own != lowest {
                scalars.resize(length, lowest);
                scalars[rank] = own;
            }
        }
        if scalars.is_empty() {
            Self::Same(lowest)
        } else {
            Self::Each(scalars.into())
        }
    }

    /// `scalar` must depend on the rank only through `inputs`.
    pub(crate) fn from_inputs<'a>(
        ranks: Ranks,
        inputs: impl IntoIterator<Item = &'a Self>,
        mut scalar: impl FnMut(usize) -> Scalar,
    ) -> Self {
        if inputs.into_iter().all(|input| input.same().is_some()) {
            scalar(0).into()
        } else {
            Self::by_rank(ranks, scalar)
        }
    }

    pub(crate) fn map(&self, ranks: Ranks, mut change: impl FnMut(Scalar) -> Scalar) -> Self {
        Self::from_inputs(ranks, [self], |rank| change(self.on(rank)))
    }

    pub(crate) fn is_alike_on(&self, ranks: Ranks) -> bool {
        if self.same().is_some() {
            return true;
        }
        let lowest = self.on(ranks.trailing_zeros() as usize).likeness();
        each(ranks).all(|rank| self.on(rank).likeness() == lowest)
    }

    /// Each of its values, with the ranks that have it.
    pub(crate) fn groups(&self, ranks: Ranks) -> impl Iterator<Item = (Scalar, Ranks)> {
        let mut left = ranks;
        std::iter::from_fn(move || {
            let scalar = self.on(each(left).next()?);
            let group = if self.same().is_some() {
                left
            } else {
                each(left)
                    .filter(|rank| self.on(*rank) == scalar)
                    .map(only)
                    .sum()
            };
            left &= !group;
            Some((scalar, group))
        })
    }
}
