//! Turns a generator's bits into each distribution.

use std::f64::consts::TAU;

use scabbard_api::gpu::libraries::{Distribution, Element};
use scabbard_routines::Generation;

use super::dense::set_element;
use crate::xorwow::{Lane, Lanes};

/// Above zero, and at most one.
fn uniform(lane: &mut Lane, element: Element) -> f64 {
    if element == Element::F32 {
        // Each rounding is part of what cuRAND's numbers are.
        let unit = 1.0 / (1u64 << 32) as f32;
        return (lane.draw() as f32 * unit + unit / 2.0).into();
    }
    let unit = 1.0 / (1u64 << 53) as f64;
    let low = u64::from(lane.draw());
    let high = u64::from(lane.draw());
    (low ^ (high << 21)) as f64 * unit + unit / 2.0
}

/// By Box and Muller's method.
fn normal_pair(lane: &mut Lane, element: Element) -> [f64; 2] {
    let radius = (-2.0 * uniform(lane, element).ln()).sqrt();
    let (sine, cosine) = (TAU * uniform(lane, element)).sin_cos();
    [radius * sine, radius * cosine]
}

/// The chance of each count or fewer, from the first that is at all likely.
struct PoissonTable {
    first: f64,
    cumulative: Vec<f64>,
}

impl PoissonTable {
    fn new(mean: f64) -> Self {
        let reach = 10.0 * mean.sqrt() + 20.0;
        let first = (mean - reach).max(0.0).floor();
        let mut cumulative = Vec::new();
        let mut weight = 1.0;
        let mut total = 0.0;
        for count in first as u64..=(mean + reach) as u64 {
            total += weight;
            cumulative.push(total);
            weight *= mean / (count + 1) as f64;
        }
        for chance in &mut cumulative {
            *chance /= total;
        }
        Self { first, cumulative }
    }

    fn draw(&self, lane: &mut Lane) -> f64 {
        let wanted = uniform(lane, Element::F64);
        self.first + self.cumulative.partition_point(|it| *it < wanted) as f64
    }
}

pub(super) fn generate(lanes: &mut Lanes, generation: &Generation) {
    let to = &generation.to;
    let mut fill = |draw: &dyn Fn(&mut Lane) -> f64| {
        for row in 0..to.rows {
            set_element(to, row, 0, draw(lanes.take_turn()));
        }
    };
    match generation.distribution {
        Distribution::Bits => fill(&|lane| lane.draw().into()),
        Distribution::Uniform => fill(&|lane| uniform(lane, to.element)),
        Distribution::Poisson => {
            let table = PoissonTable::new(generation.mean);
            fill(&|lane| table.draw(lane));
        }
        Distribution::Normal | Distribution::LogNormal => {
            for first in (0..to.rows).step_by(2) {
                let pair = normal_pair(lanes.take_turn(), to.element);
                for (row, normal) in (first..to.rows).zip(pair) {
                    let mut value = generation.mean + generation.deviation * normal;
                    if generation.distribution == Distribution::LogNormal {
                        value = value.exp();
                    }
                    set_element(to, row, 0, value);
                }
            }
        }
    }
}
