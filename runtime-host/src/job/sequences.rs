//! The sequence of predefined types in a datatype, which MPI calls its signature. The two ends of a
//! message must have the same one, wherever in memory their elements lie.

use std::sync::{LazyLock, Mutex};

use rustc_hash::{FxHashMap, FxHashSet};
use scabbard_recorder::lock;
use scabbard_trace::{Signature, TypeRun};

use super::events::number_for;
use super::progress;

/// A struct with more runs than this is taken to match any type.
const MOST_RUNS: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct BasicType {
    pub(super) name: &'static str,
    pub(super) bytes: u64,
}

/// `runs`, `repeats` times over. With no runs, it matches any type.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Sequence {
    runs: &'static [(BasicType, u64)],
    repeats: u64,
}

impl Sequence {
    fn of_runs(runs: Vec<(BasicType, u64)>) -> Self {
        // A program has few different types, however often it makes them.
        type Known = FxHashSet<&'static [(BasicType, u64)]>;
        static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
        let mut known = lock(&KNOWN);
        let runs = match known.get(&runs[..]) {
            Some(runs) => *runs,
            None => &*runs.leak(),
        };
        known.insert(runs);
        Self { runs, repeats: 1 }
    }

    pub(super) fn of(basic: BasicType) -> Self {
        Self::of_runs(vec![(basic, 1)])
    }

    pub(super) fn times(self, count: u64) -> Self {
        Self {
            repeats: self.repeats.saturating_mul(count),
            ..self
        }
    }

    /// None of `parts` may be empty.
    pub(super) fn joined(parts: &[Self]) -> Self {
        let Some(first) = parts.first() else {
            return Self::default();
        };
        if parts.iter().all(|part| std::ptr::eq(part.runs, first.runs)) {
            let repeats = parts
                .iter()
                .map(|part| part.repeats)
                .fold(0, u64::saturating_add);
            return Self { repeats, ..*first };
        }
        let mut runs: Vec<(BasicType, u64)> = Vec::new();
        for part in parts {
            let (copies, factor) = match part.runs.len() {
                0 => return Self::default(),
                1 => (1, part.repeats),
                _ => (part.repeats, 1),
            };
            if copies.saturating_mul(part.runs.len() as u64)
                > MOST_RUNS.saturating_sub(runs.len() as u64)
            {
                return Self::default();
            }
            for (basic, count) in part.runs.repeat(copies as usize) {
                let count = count.saturating_mul(factor);
                match runs.last_mut() {
                    Some((last, total)) if *last == basic => *total = total.saturating_add(count),
                    _ => runs.push((basic, count)),
                }
            }
        }
        Self::of_runs(runs)
    }

    /// The one type that it is made of.
    pub(super) fn sole_type(self) -> Option<&'static str> {
        match self.runs {
            [(basic, _)] => Some(basic.name),
            _ => None,
        }
    }

    /// `bytes` is the size of the whole.
    pub(super) fn signature(self, bytes: u64) -> Signature {
        let mut runs = Vec::new();
        for (basic, count) in self.runs {
            runs.push(TypeRun {
                name: basic.name.into(),
                bytes: basic.bytes,
                count: *count,
            });
        }
        Signature {
            bytes,
            runs,
            repeats: self.repeats,
        }
    }

    /// The number of its signature in the trace.
    pub(super) fn number(self, bytes: u64) -> u32 {
        static NUMBERS: LazyLock<Mutex<FxHashMap<(Sequence, u64), u32>>> =
            LazyLock::new(Mutex::default);
        let known = lock(&NUMBERS).get(&(self, bytes)).copied();
        if let Some(number) = known {
            return number;
        }
        let number = progress::define(self.signature(bytes));
        lock(&NUMBERS).insert((self, bytes), number);
        number
    }

    /// The same for equal sequences, however they are grouped. `None` if it matches any type.
    pub(super) fn checksum(self) -> Option<u64> {
        if self.runs.is_empty() {
            return None;
        }
        let mut once = Polynomial::EMPTY;
        for (basic, count) in self.runs {
            once = once.then(Polynomial::of(number_for(basic.name)).times(*count));
        }
        Some(once.times(self.repeats).value)
    }
}

/// A sequence's numbers as the coefficients of a polynomial, at a fixed point.
#[derive(Clone, Copy)]
struct Polynomial {
    value: u64,
    /// The point to the power of the length.
    shift: u64,
}

impl Polynomial {
    const EMPTY: Self = Self { value: 0, shift: 1 };
    const POINT: u64 = 0x9e37_79b9_7f4a_7c15;

    fn of(value: u64) -> Self {
        Self {
            value,
            shift: Self::POINT,
        }
    }

    fn then(self, next: Self) -> Self {
        Self {
            value: self.value.wrapping_mul(next.shift).wrapping_add(next.value),
            shift: self.shift.wrapping_mul(next.shift),
        }
    }

    fn times(self, mut count: u64) -> Self {
        let mut all = Self::EMPTY;
        let mut doubled = self;
        while count > 0 {
            if count % 2 == 1 {
                all = all.then(doubled);
            }
            doubled = doubled.then(doubled);
            count /= 2;
        }
        all
    }
}
