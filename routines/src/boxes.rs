//! Turns the axes of an array into boxes of bytes.

use scabbard_api::{Shape, Strides};

/// So many elements, so far apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub count: u64,
    pub step: u64,
}

/// The bytes of an element that is repeated along each axis, as few boxes.
pub(crate) fn boxes(start: u64, element_bytes: u64, axes: &[Axis]) -> Vec<(Strides, Shape)> {
    if axes.iter().any(|axis| axis.count == 0) {
        return Vec::new();
    }
    let mut axes = axes.to_vec();
    axes.retain(|axis| axis.count != 1 && axis.step != 0);
    axes.sort_by_key(|axis| axis.step);
    let mut in_bytes = vec![Axis {
        count: element_bytes,
        step: 1,
    }];
    for Axis { count, step } in axes {
        let step = step.saturating_mul(element_bytes);
        match in_bytes.last_mut() {
            Some(inner) if inner.count.saturating_mul(inner.step) == step => {
                inner.count = inner.count.saturating_mul(count);
            }
            _ => in_bytes.push(Axis { count, step }),
        }
    }
    while in_bytes.len() < 3 {
        in_bytes.push(Axis { count: 1, step: 0 });
    }

    let mut starts = vec![start];
    for outer in &in_bytes[3..] {
        let copies = |start: u64| (0..outer.count).map(move |index| start + index * outer.step);
        starts = starts.into_iter().flat_map(copies).collect();
    }
    let shape = Shape {
        width: in_bytes[0].count,
        rows: in_bytes[1].count,
        slices: in_bytes[2].count,
    };
    let side_at = |address| Strides {
        address,
        pitch: in_bytes[1].step,
        slice: in_bytes[2].step,
    };
    starts.into_iter().map(|it| (side_at(it), shape)).collect()
}
