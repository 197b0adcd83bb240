//! Turns each MFMA intrinsic into calls of the one builtin in `amd_matrices.h`. The sparse and the
//! scaled forms stay as they are, and are reported if a thread reaches them.

use scabbard_ir::Opcode::LLVMXor;
use scabbard_ir::{IrBuilder, Value};
use scabbard_ptx::BUILTIN_PREFIX;

/// As `MfmaElement` in `amd_matrices.h`.
#[derive(Clone, Copy, PartialEq)]
enum Element {
    F32,
    Xf32,
    F64,
    F16,
    Bf16,
    I8,
    Fp8,
    Bf8,
    OcpFp8,
    OcpBf8,
}

impl Element {
    fn named(name: &str, processor: &str) -> Option<Self> {
        let has_ocp_formats = processor.starts_with("gfx95");
        Some(match name {
            "f32" => Self::F32,
            "xf32" => Self::Xf32,
            "f64" => Self::F64,
            "f16" => Self::F16,
            "bf16" => Self::Bf16,
            "i8" => Self::I8,
            "fp8" if has_ocp_formats => Self::OcpFp8,
            "bf8" if has_ocp_formats => Self::OcpBf8,
            "fp8" => Self::Fp8,
            "bf8" => Self::Bf8,
            _ => return None,
        })
    }

    fn bytes(self) -> u64 {
        match self {
            Self::F64 => 8,
            Self::F32 | Self::Xf32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::I8 | Self::Fp8 | Self::Bf8 | Self::OcpFp8 | Self::OcpBf8 => 1,
        }
    }
}

struct Variant {
    /// The rows of the result, and its columns.
    side: u32,
    a: Element,
    b: Element,
}

impl Variant {
    /// Such as `f32.32x32x8f16`, `f32.4x4x4bf16.1k` or `f32.16x16x32.fp8.bf8`.
    fn named(name: &str, processor: &str) -> Option<Self> {
        let (_result, rest) = name.split_once('.')?;
        let [side, _, depth_and_types] = rest.splitn(3, 'x').collect::<Vec<_>>()[..] else {
            return None;
        };
        let types = depth_and_types
            .trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
            .trim_end_matches(".1k");
        let (a, b) = types.split_once('.').unwrap_or((types, types));
        Some(Self {
            side: side.parse().ok()?,
            a: Element::named(a, processor)?,
            b: Element::named(b, processor)?,
        })
    }
}

pub(super) fn lower(call: Value, name: &str) {
    let processor = super::processor_of(call);
    let Some(variant) = Variant::named(name, &processor) else {
        return;
    };
    let [mut a, mut b, mut c, sharing, chosen, b_pattern] = call.arguments()[..] else {
        return;
    };
    let builder = IrBuilder::before(call);
    let device = builder.module;
    let mut modifiers = [sharing, chosen, b_pattern];
    if variant.a == Element::F64 {
        // Doubles have no broadcasts. After gfx90a, the last modifier's bits negate the operands.
        let negations = b_pattern.as_integer().unwrap_or(0);
        for (bit, operand) in [&mut a, &mut b, &mut c].into_iter().enumerate() {
            if negations >> bit & 1 != 0 && processor != "gfx90a" {
                *operand = negated_doubles(*operand, &builder);
            }
        }
        modifiers = [device.u32(0); 3];
    }

    let sums = IrBuilder::at_start(call.block().function()).stack_slot(c.ty());
    builder.store(c, sums);
    let outputs = c.ty().lanes().map_or(1, |(_, count)| count);
    let operand_bytes = device.stored_size(a.ty());
    let elements = operand_bytes.min(8) / variant.a.bytes();
    // Lanes exchange 64 bits at a time. The products of a wider operand's halves just add up.
    for offset in (0..operand_bytes).step_by(8) {
        let word_of = |operand: Value| {
            let bits = builder.convert(operand, device.integer_like(operand.ty()));
            builder.convert(builder.shift_down(bits, 8 * offset), device.int(64))
        };
        let mut arguments = vec![
            device.u32(variant.side),
            device.u32(outputs),
            device.u32(elements as u32),
            device.u32(variant.a as u32),
            device.u32(variant.b as u32),
        ];
        arguments.extend(modifiers);
        arguments.extend([word_of(a), word_of(b), sums]);
        builder.call_named(&format!("{BUILTIN_PREFIX}mfma"), device.void(), &arguments);
    }
    super::replace(call, Some(builder.load(c.ty(), sums)));
}

fn negated_doubles(operand: Value, builder: &IrBuilder) -> Value {
    let device = builder.module;
    let negated = |real: Value| {
        let bits = builder.convert(real, device.int(64));
        let flipped = builder.binary(LLVMXor, bits, device.u64(1 << 63));
        builder.convert(flipped, real.ty())
    };
    let Some((_, count)) = operand.ty().lanes() else {
        return negated(operand);
    };
    let mut vector = operand;
    for index in 0..count {
        vector = builder.with_lane(vector, index, negated(builder.lane(operand, index)));
    }
    vector
}
