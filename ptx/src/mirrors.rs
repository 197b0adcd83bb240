//! Holds the enums of the CPU device's builtins to the numbers that translated code passes them.

use crate::instructions::{COMPARISON_SHIFT, FLAGS};
use crate::mnemonic::NumberClass;
use crate::textures::{BOUNDARIES, GEOMETRIES};

const PTX_H: &str = include_str!("../../cpu-device/retarget/builtins/ptx.h");
const TEXTURES_C: &str = include_str!("../../cpu-device/retarget/builtins/textures.c");

/// What is between the braces of a C enum.
fn members<'a>(source: &'a str, name: &str) -> Vec<&'a str> {
    let (_, rest) = source.split_once(&format!("enum {name} {{")).unwrap();
    let (inside, _) = rest.split_once('}').unwrap();
    inside.split(',').map(str::trim).collect()
}

#[test]
fn classes_flags_and_outcomes() {
    let classes = members(PTX_H, "Class");
    assert_eq!(classes[NumberClass::Unsigned as usize], "UNSIGNED");
    assert_eq!(classes[NumberClass::Signed as usize], "SIGNED");
    assert_eq!(classes[NumberClass::Float as usize], "FLOAT");
    assert_eq!(classes[NumberClass::BrainFloat as usize], "BRAIN_FLOAT");
    assert_eq!(classes[NumberClass::E4m3 as usize], "E4M3");
    assert_eq!(classes[NumberClass::E5m2 as usize], "E5M2");

    let flags = [
        ("ROUNDING", "rp"),
        ("TO_WHOLE", "rni"),
        ("SATURATE", "sat"),
        ("RELU", "relu"),
        ("KEEP_NAN", "NaN"),
        ("FLUSH", "ftz"),
        ("FINITE", "satfinite"),
    ];
    let expected = flags.map(|(in_c, modifier)| {
        let (_, number) = FLAGS.iter().find(|(name, _)| *name == modifier).unwrap();
        format!("{in_c} = {number}")
    });
    assert_eq!(members(PTX_H, "Flag"), expected);

    let outcomes = ["LESS = 1", "EQUAL = 2", "GREATER = 4", "UNORDERED = 8"];
    assert_eq!(
        members(PTX_H, "Outcome"),
        outcomes.map(|it| format!("{it} << {COMPARISON_SHIFT}"))
    );
}

#[test]
fn geometries_and_boundaries() {
    let in_c = |modifier| match modifier {
        "1d" => "LINE",
        "2d" => "PLANE",
        "3d" => "VOLUME",
        "a1d" => "LAYERED_LINE",
        "a2d" => "LAYERED_PLANE",
        "cube" => "CUBE",
        "acube" => "LAYERED_CUBE",
        "zero" => "ZERO",
        "clamp" => "CLAMPED",
        "trap" => "TRAPPED",
        other => panic!("{other} has no name in C"),
    };
    assert_eq!(members(TEXTURES_C, "Geometry"), GEOMETRIES.map(in_c));
    assert_eq!(members(TEXTURES_C, "Boundary"), BOUNDARIES.map(in_c));
}
