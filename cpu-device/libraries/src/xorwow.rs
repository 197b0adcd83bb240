//! Marsaglia's XORWOW, laid out as cuRAND's default generator is.
//!
//! That has 4,096 lanes, each 2^67 numbers further along one sequence, which take turns. All but the
//! counter in the state changes linearly in its bits, so a jump is a power of a matrix of bits.

use std::sync::{Arc, LazyLock, Mutex};

const LANES: usize = 4096;
const WORDS: usize = 5;
const COUNTER_STEP: u32 = 362_437;

type Bits = [u32; WORDS];

fn stepped([oldest, a, b, c, newest]: Bits) -> Bits {
    let mixed = oldest ^ (oldest >> 2);
    [
        a,
        b,
        c,
        newest,
        newest ^ (newest << 4) ^ mixed ^ (mixed << 1),
    ]
}

/// What becomes of each bit of the state over some number of steps.
#[derive(Clone)]
struct Jump(Vec<Bits>);

impl Jump {
    fn one_step() -> Self {
        let mut images = Vec::new();
        for bit in 0..32 * WORDS {
            let mut alone = [0; WORDS];
            alone[bit / 32] = 1 << (bit % 32);
            images.push(stepped(alone));
        }
        Self(images)
    }

    fn apply(&self, bits: Bits) -> Bits {
        let mut sum = [0; WORDS];
        for (bit, image) in self.0.iter().enumerate() {
            let mask = (bits[bit / 32] >> (bit % 32) & 1).wrapping_neg();
            for (total, word) in sum.iter_mut().zip(image) {
                *total ^= word & mask;
            }
        }
        sum
    }

    fn doubled(&self) -> Self {
        Self(self.0.iter().map(|image| self.apply(*image)).collect())
    }
}

/// Jumps of 1, 2, 4 and so on, up to the distance between two lanes.
static POWERS_OF_TWO: LazyLock<Vec<Jump>> = LazyLock::new(|| {
    let mut jumps = vec![Jump::one_step()];
    for power in 0..67 {
        jumps.push(jumps[power].doubled());
    }
    jumps
});

#[derive(Clone, Copy)]
pub(crate) struct Lane {
    bits: Bits,
    counter: u32,
}

impl Lane {
    /// The constants are those that cuRAND's sequences are defined by.
    fn seeded(seed: u64) -> Self {
        let low = (seed as u32 ^ 0xaad2_6b49).wrapping_mul(1_099_087_573);
        let high = ((seed >> 32) as u32 ^ 0xf7dc_efdd).wrapping_mul(2_591_861_531);
        Self {
            bits: [
                low.wrapping_add(123_456_789),
                low ^ 362_436_069,
                high.wrapping_add(521_288_629),
                high ^ 88_675_123,
                low.wrapping_add(5_783_321),
            ],
            counter: low.wrapping_add(high).wrapping_add(6_615_241),
        }
    }

    fn skip(&mut self, steps: u64) {
        for (power, jump) in POWERS_OF_TWO[..64].iter().enumerate() {
            if steps >> power & 1 == 1 {
                self.bits = jump.apply(self.bits);
            }
        }
        let counted = COUNTER_STEP.wrapping_mul(steps as u32);
        self.counter = self.counter.wrapping_add(counted);
    }

    pub(crate) fn draw(&mut self) -> u32 {
        self.bits = stepped(self.bits);
        self.counter = self.counter.wrapping_add(COUNTER_STEP);
        self.bits[WORDS - 1].wrapping_add(self.counter)
    }
}

pub(crate) struct Lanes {
    lanes: Vec<Lane>,
    seed: u64,
    /// Including those that its offset stands for.
    turns: u64,
}

impl Lanes {
    /// As if `offset` turns had each drawn one number.
    pub(crate) fn new(seed: u64, offset: u64) -> Self {
        let mut next = Lane::seeded(seed);
        next.skip(offset / LANES as u64);
        let mut lanes = Vec::new();
        for _ in 0..LANES {
            lanes.push(next);
            // The counter comes round again in a jump of this size.
            next.bits = POWERS_OF_TWO[67].apply(next.bits);
        }
        let turns = offset - offset % LANES as u64;
        let mut all = Self { lanes, seed, turns };
        for _ in 0..offset % LANES as u64 {
            all.take_turn().draw();
        }
        all
    }

    /// A new seed keeps the place in the sequence, as cuRAND's does.
    pub(crate) fn use_seed(&mut self, seed: u64) {
        if seed != self.seed {
            *self = Self::new(seed, self.turns);
        }
    }

    pub(crate) fn take_turn(&mut self) -> &mut Lane {
        let lane = self.turns as usize % LANES;
        self.turns = self.turns.wrapping_add(1);
        &mut self.lanes[lane]
    }
}

/// A generator as one call finds it.
pub(crate) struct Generator {
    pub(crate) lanes: Arc<Mutex<Lanes>>,
    pub(crate) seed: u64,
}
