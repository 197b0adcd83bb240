//! Integers and addresses whose lanes are a known distance apart, such as a thread's index.

use scabbard_ir::Comparison::{self, *};
use scabbard_ir::Opcode::{self, *};

/// In each lane the value is `base + offsets[lane]`, and wraps at `bits`. The base is the same in
/// all lanes. All that is known of it is that its low `zeros` bits are clear.
#[derive(Clone, PartialEq)]
pub(super) struct Pattern {
    bits: u32,
    zeros: u32,
    offsets: Vec<i64>,
}

fn low_bits(count: u32) -> i64 {
    if count >= 64 { -1 } else { !(-1 << count) }
}

impl Pattern {
    pub(super) fn new(bits: u32, zeros: u32, mut offsets: Vec<i64>) -> Self {
        let unused = 64 - bits;
        for offset in &mut offsets {
            *offset = *offset << unused >> unused;
        }
        Self {
            bits,
            zeros: zeros.min(bits),
            offsets,
        }
    }

    pub(super) fn uniform(bits: u32, zeros: u32, lanes: u32) -> Self {
        Self::new(bits, zeros, vec![0; lanes as usize])
    }

    pub(super) fn constant(bits: u32, value: i64, lanes: u32) -> Self {
        Self::new(bits, bits, vec![value; lanes as usize])
    }

    fn map(&self, zeros: u32, change: impl Fn(i64) -> i64) -> Self {
        let offsets = self.offsets.iter().copied().map(change);
        Self::new(self.bits, zeros, offsets.collect())
    }

    /// From the first lane.
    pub(super) fn distances(&self) -> Vec<i64> {
        self.map(0, |it| it.wrapping_sub(self.offsets[0])).offsets
    }

    /// The distance from each lane to the next, if that is always the same.
    pub(super) fn stride(&self) -> Option<i64> {
        let distances = self.distances();
        let stride = distances[1];
        let mut lanes = (0..).zip(distances);
        let is_even = lanes.all(|(lane, it)| stride.checked_mul(lane) == Some(it));
        is_even.then_some(stride)
    }

    /// Whether each lane is one more than the last, as a signed number and as an unsigned one.
    pub(super) fn counts_up_without_wrapping(&self) -> bool {
        let below_the_sign = self.map(self.zeros.min(self.bits - 1), |it| it);
        self.stride() == Some(1) && below_the_sign.without_carries().is_some()
    }

    pub(super) fn is_uniform(&self) -> bool {
        self.offsets.iter().all(|it| *it == self.offsets[0])
    }

    /// Its value in each lane, if that is known.
    pub(super) fn constants(&self) -> Option<&[i64]> {
        (self.zeros == self.bits).then_some(&self.offsets)
    }

    fn as_constant(&self) -> Option<i64> {
        (self.zeros == self.bits && self.is_uniform()).then_some(self.offsets[0])
    }

    /// How many low bits are clear in every lane.
    pub(super) fn alignment(&self) -> u32 {
        let of_offsets = self.offsets.iter().map(|it| it.trailing_zeros());
        of_offsets.fold(self.zeros, u32::min)
    }

    /// What holds whichever of the two a value has.
    pub(super) fn common_to(&self, other: &Self) -> Option<Self> {
        if self.distances() != other.distances() {
            return None;
        }
        let shift = other.offsets[0].wrapping_sub(self.offsets[0]);
        let zeros = self.zeros.min(other.zeros).min(shift.trailing_zeros());
        Some(self.map(zeros, |it| it))
    }

    pub(super) fn plus(&self, other: &Self) -> Self {
        let pairs = self.offsets.iter().zip(&other.offsets);
        let sums = pairs.map(|(left, right)| left.wrapping_add(*right));
        Self::new(self.bits, self.zeros.min(other.zeros), sums.collect())
    }

    pub(super) fn times(&self, factor: i64) -> Self {
        let zeros = self.zeros + factor.trailing_zeros();
        self.map(zeros, |it| it.wrapping_mul(factor))
    }

    /// The same with offsets that fit into the base's clear bits, so that adding them carries
    /// nothing. `None` if the lanes may differ in a higher bit.
    fn without_carries(&self) -> Option<Self> {
        let low = low_bits(self.zeros);
        let high = |offset: i64| offset & !low & low_bits(self.bits);
        let are_alike = (self.offsets.iter()).all(|it| high(*it) == high(self.offsets[0]));
        are_alike.then(|| self.map(self.zeros, |it| it & low))
    }

    pub(super) fn truncated(&self, bits: u32) -> Self {
        Self::new(bits, self.zeros, self.offsets.clone())
    }

    /// `None` unless it is sure that no lane has wrapped where another has not.
    pub(super) fn extended(&self, bits: u32, is_signed: bool) -> Option<Self> {
        let plain = self.without_carries()?;
        if self.zeros < self.bits {
            return Some(Self::new(bits, self.zeros, plain.offsets));
        }
        let kept = if is_signed { -1 } else { low_bits(self.bits) };
        let offsets = plain.offsets.iter().map(|it| it & kept);
        Some(Self::new(bits, bits, offsets.collect()))
    }

    /// What [`Self::extended`] would give if no lane wrapped.
    pub(super) fn extended_with_luck(&self, bits: u32) -> Self {
        Self::new(bits, 0, self.distances())
    }

    /// Of the result of an operation on two integers.
    pub(super) fn combined(&self, opcode: Opcode, right: &Self) -> Option<Self> {
        let amount = right
            .as_constant()
            .filter(|it| (0..self.bits.into()).contains(it));
        match (opcode, right.as_constant(), amount) {
            (LLVMAdd, ..) => Some(self.plus(right)),
            (LLVMSub, ..) => Some(self.plus(&right.times(-1))),
            (LLVMMul, Some(factor), _) => Some(self.times(factor)),
            (LLVMShl, _, Some(places)) => Some(self.times(1 << places)),
            (LLVMMul, ..) if self.is_uniform() && right.is_uniform() => {
                Some(self.map(self.alignment() + right.alignment(), |_| 0))
            }
            (LLVMAnd, Some(mask), _) => self.masked(mask),
            (LLVMOr, Some(set), _) => self.with_low_bits(|it| it | set),
            (LLVMXor, Some(flipped), _) => self.with_low_bits(|it| it ^ flipped),
            (LLVMLShr | LLVMAShr, _, Some(places)) => self.shifted_down(opcode, places as u32),
            _ => None,
        }
    }

    fn masked(&self, mask: i64) -> Option<Self> {
        let low = low_bits(self.zeros);
        let zeros = (mask & !low).trailing_zeros();
        // Carries go only upwards.
        if zeros < self.bits {
            self.without_carries()?;
        }
        Some(self.map(zeros, |it| it & mask & low))
    }

    fn with_low_bits(&self, change: impl Fn(i64) -> i64) -> Option<Self> {
        let low = low_bits(self.zeros);
        Some(
            self.without_carries()?
                .map(self.zeros, |it| change(it) & low),
        )
    }

    fn shifted_down(&self, opcode: Opcode, places: u32) -> Option<Self> {
        let wide = self.extended(64, opcode == LLVMAShr)?;
        let shift = |offset: i64| match opcode {
            LLVMAShr => offset >> places,
            _ => (offset as u64 >> places) as i64,
        };
        let has_no_base = self.zeros == self.bits;
        let zeros = if has_no_base {
            64
        } else {
            self.zeros.saturating_sub(places)
        };
        Some(wide.map(zeros, shift).truncated(self.bits))
    }

    /// Whether the comparison gives the same in all lanes, as `thread < 32` does in one warp.
    pub(super) fn compares_alike(&self, comparison: Comparison, right: &Self) -> bool {
        let one = Self::constant(self.bits, 1, self.offsets.len() as u32);
        let limit = match comparison {
            LLVMIntULT | LLVMIntSLT | LLVMIntUGE | LLVMIntSGE => right.clone(),
            LLVMIntULE | LLVMIntSLE | LLVMIntUGT | LLVMIntSGT => right.plus(&one),
            LLVMIntEQ | LLVMIntNE => return false,
        };
        // All lanes must lie between the same two multiples of the limit's alignment.
        let coarse = self.map(self.zeros.min(limit.alignment()).min(self.bits - 1), |it| {
            it
        });
        limit.is_uniform() && coarse.without_carries().is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BITS: u32 = 8;

    fn values(pattern: &Pattern) -> impl Iterator<Item = Vec<u8>> {
        let bases = (0..256).step_by(1 << pattern.zeros);
        bases.map(|base| pattern.offsets.iter().map(|it| (base + it) as u8).collect())
    }

    fn samples() -> Vec<Pattern> {
        let mut all = Vec::new();
        for zeros in [0, 2, 3, 4, 7, 8] {
            for (first, stride) in [
                (0, 1),
                (1, 1),
                (14, 1),
                (-2, 1),
                (3, -1),
                (126, 1),
                (0, 4),
                (5, 0),
            ] {
                let offsets = (0..4).map(|lane| first + stride * lane);
                all.push(Pattern::new(BITS, zeros, offsets.collect()));
            }
        }
        all
    }

    #[test]
    fn each_rule_holds_for_every_base() {
        type Operation = fn(u8, u8) -> u8;
        let operations: [(Opcode, Operation); 8] = [
            (LLVMSub, u8::wrapping_sub),
            (LLVMMul, u8::wrapping_mul),
            (LLVMAnd, |left, right| left & right),
            (LLVMOr, |left, right| left | right),
            (LLVMXor, |left, right| left ^ right),
            (LLVMShl, |left, right| left << right),
            (LLVMLShr, |left, right| left >> right),
            (LLVMAShr, |left, right| (left as i8 >> right) as u8),
        ];
        for pattern in samples() {
            for right in [0, 1, 2, 3, 5, 7, 12, 31, 128, 240, 255] {
                for (opcode, operate) in operations {
                    let constant = Pattern::constant(BITS, right.into(), 4);
                    let Some(result) = pattern.combined(opcode, &constant) else {
                        continue;
                    };
                    for lanes in values(&pattern) {
                        let found: Vec<_> = lanes.iter().map(|it| operate(*it, right)).collect();
                        assert!(
                            values(&result).any(|it| it == found),
                            "{lanes:?} {opcode:?} {right}"
                        );
                    }
                }
            }
        }
    }

    #[test]
    fn comparisons_that_are_said_to_agree_do() {
        type Test = fn(u8, u8) -> bool;
        let tests: [(Comparison, Test); 4] = [
            (LLVMIntULT, |left, right| left < right),
            (LLVMIntUGT, |left, right| left > right),
            (LLVMIntSLT, |left, right| (left as i8) < right as i8),
            (LLVMIntSGT, |left, right| left as i8 > right as i8),
        ];
        let mut agreeing = 0;
        for pattern in samples() {
            for right in 0..=u8::MAX {
                for (comparison, holds) in tests {
                    if pattern.compares_alike(comparison, &Pattern::constant(BITS, right.into(), 4))
                    {
                        agreeing += 1;
                        for lanes in values(&pattern) {
                            assert!(
                                lanes
                                    .iter()
                                    .all(|it| holds(*it, right) == holds(lanes[0], right))
                            );
                        }
                    }
                }
            }
        }
        assert!(agreeing > 1000);
    }
}
