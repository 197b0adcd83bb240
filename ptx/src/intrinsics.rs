//! Spells LLVM's intrinsics for `wmma` as the PTX that they stand for, so that both are translated
//! by the same code.

use scabbard_abi::matrix::{Element, Fragment, Role};

use crate::matrices::{register_count, shape_in};
use crate::translator::TypedAssembly;

/// A factor of halves has this many registers in any shape.
const HALF_REGISTERS: usize = 8;

/// `None` if the function of this name and these types is no such intrinsic.
pub fn as_assembly(name: &str, parameters: Vec<String>, result: String) -> Option<TypedAssembly> {
    let is_a_pointer = |word: &str| matches!(word, "p0" | "p1" | "p3");
    let mut words: Vec<_> = name.strip_prefix("llvm.nvvm.wmma.")?.split('.').collect();
    words.retain(|word| *word != "stride" && !is_a_pointer(word));
    let outputs = match result.as_str() {
        "void" => 0,
        fields => fields.split(',').count(),
    };
    let end = outputs + parameters.len();
    let registers = |start: usize, end: usize| {
        let names: Vec<_> = (start..end).map(|number| format!("${number}")).collect();
        format!("{{{}}}", names.join(", "))
    };

    let mut operands = Vec::new();
    if outputs > 0 {
        operands.push(registers(0, outputs));
    }
    if words.contains(&"mma") {
        let [a, b] = name_all_types(&mut words)?;
        operands.push(registers(outputs, outputs + a));
        operands.push(registers(outputs + a, outputs + a + b));
        operands.push(registers(outputs + a + b, end));
    } else {
        let has_a_stride = name.contains(".stride.");
        operands.push(format!("[${outputs}]"));
        if outputs == 0 {
            operands.push(registers(1, end - usize::from(has_a_stride)));
        }
        if has_a_stride {
            operands.push(format!("${}", end - 1));
        }
    }
    let constraints = [vec!["=r"; outputs], vec!["r"; parameters.len()]].concat();
    Some(TypedAssembly {
        text: format!("wmma.{} {};", words.join("."), operands.join(", ")),
        constraints: constraints.join(","),
        parameters,
        result,
    })
}

/// A product's intrinsic names only its factors' type, unless that is half. Returns how many
/// registers each factor has.
fn name_all_types(words: &mut Vec<&str>) -> Option<[usize; 2]> {
    let shape = shape_in(words.first()?)?;
    let position = words.iter().position(|it| Element::named(it).is_some())?;
    let name = words[position];
    let element = Element::named(name)?;
    let sum = match element {
        Element::F16 | Element::F32 => return Some([HALF_REGISTERS; 2]),
        Element::Bf16 | Element::Tf32 => "f32",
        Element::F64 => "f64",
        _ => "s32",
    };
    words.remove(position);
    words.extend([sum, name, name, sum]);
    Some([Role::A, Role::B].map(|role| register_count(Fragment::of(role, element, shape))))
}
