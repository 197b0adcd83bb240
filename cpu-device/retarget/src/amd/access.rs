//! Plain accesses that are made only if a condition holds, and otherwise give zero.

use scabbard_ir::Opcode::{LLVMOr, LLVMShl};
use scabbard_ir::{IrBuilder, Type, Value};

/// An access of one integer or real, which is all that an atomic instruction takes.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) address: Value,
    pub(super) condition: Value,
    /// It goes past the caches that keep it from other blocks. That is all that a relaxed atomic
    /// access does on these GPUs, so it counts as one.
    pub(super) is_coherent: bool,
}

const RELAXED: &str = "syncscope(\"agent\") monotonic";

impl Access {
    pub(super) fn load(self, ty: Type, builder: &IrBuilder) -> Result<Value, String> {
        let bytes = builder.module.stored_size(ty);
        let body = if self.is_coherent {
            format!("%result = load atomic {ty}, ptr %address {RELAXED}, align {bytes}")
        } else {
            format!("%result = load {ty}, ptr %address, align 1")
        };
        self.make(&body, ty, &[], builder)
    }

    pub(super) fn store(self, value: Value, builder: &IrBuilder) -> Result<(), String> {
        let ty = value.ty();
        let bytes = builder.module.stored_size(ty);
        let body = if self.is_coherent {
            format!("store atomic {ty} %operand0, ptr %address {RELAXED}, align {bytes}")
        } else {
            format!("store {ty} %operand0, ptr %address, align 1")
        };
        self.make(&body, builder.module.void(), &[value], builder)?;
        Ok(())
    }

    /// `operation` is as `atomicrmw` spells it.
    pub(super) fn update(
        self,
        operation: &str,
        value: Value,
        builder: &IrBuilder,
    ) -> Result<Value, String> {
        let ty = value.ty();
        let body =
            format!("%result = atomicrmw {operation} ptr %address, {ty} %operand0 {RELAXED}");
        self.make(&body, ty, &[value], builder)
    }

    pub(super) fn compare_and_swap(
        self,
        expected: Value,
        new: Value,
        builder: &IrBuilder,
    ) -> Result<Value, String> {
        let ty = new.ty();
        let body = format!(
            "%pair = cmpxchg ptr %address, {ty} %operand0, {ty} %operand1 {RELAXED} monotonic
             %result = extractvalue {{ {ty}, i1 }} %pair, 0"
        );
        self.make(&body, ty, &[expected, new], builder)
    }

    /// The branch goes in a function of its own, so that the caller's block need not be split.
    fn make(
        self,
        body: &str,
        result: Type,
        operands: &[Value],
        builder: &IrBuilder,
    ) -> Result<Value, String> {
        let device = builder.module;
        let name: String = format!("scabbard.access.{body}")
            .chars()
            .filter(|letter| letter.is_ascii_alphanumeric() || *letter == '.')
            .collect();
        if device.function(&name).is_none() {
            let text = guarded_function(&name, body, result, operands);
            device.absorb(device.parse_sibling(text.as_bytes())?)?;
        }
        let function = device.function(&name).expect("it has been added");
        function.internalise();
        let address = builder.convert(self.address, device.pointer());
        Ok(builder.call(function, &[&[self.condition, address], operands].concat()))
    }
}

fn guarded_function(name: &str, body: &str, result: Type, operands: &[Value]) -> String {
    let mut parameters = String::from("i1 %condition, ptr %address");
    for (index, operand) in operands.iter().enumerate() {
        parameters += &format!(", {} %operand{index}", operand.ty());
    }
    let (found, nothing) = if result.is_void() {
        ("", "")
    } else {
        ("%result", "zeroinitializer")
    };
    format!(
        "define {result} @{name}({parameters}) {{
           br i1 %condition, label %make, label %skip
         make:
           {body}
           ret {result} {found}
         skip:
           ret {result} {nothing}
         }}"
    )
}

/// Loads a value in pieces of at most `most_bytes`. `access_at` takes a piece's offset and size.
pub(super) fn load_in_pieces(
    ty: Type,
    most_bytes: u64,
    access_at: impl Fn(u64, u64) -> Access,
    builder: &IrBuilder,
) -> Result<Value, String> {
    let device = builder.module;
    let whole = device.integer_like(ty);
    let mut bits = whole.zero();
    for (offset, bytes) in pieces(device.stored_size(ty), most_bytes) {
        let piece = access_at(offset, bytes).load(device.int(8 * bytes as u32), builder)?;
        let widened = builder.convert(piece, whole);
        let placed = builder.binary(LLVMShl, widened, whole.constant(8 * offset));
        bits = builder.binary(LLVMOr, bits, placed);
    }
    Ok(builder.convert(bits, ty))
}

/// As [`load_in_pieces`].
pub(super) fn store_in_pieces(
    value: Value,
    most_bytes: u64,
    access_at: impl Fn(u64, u64) -> Access,
    builder: &IrBuilder,
) -> Result<(), String> {
    let device = builder.module;
    let bits = builder.convert(value, device.integer_like(value.ty()));
    for (offset, bytes) in pieces(device.stored_size(value.ty()), most_bytes) {
        let shifted = builder.shift_down(bits, 8 * offset);
        let piece = builder.convert(shifted, device.int(8 * bytes as u32));
        access_at(offset, bytes).store(piece, builder)?;
    }
    Ok(())
}

/// Each one's offset and size, which is a power of two.
fn pieces(total: u64, most_bytes: u64) -> Vec<(u64, u64)> {
    let mut pieces = Vec::new();
    let mut offset = 0;
    while offset < total {
        let bytes = 1 << (total - offset).min(most_bytes).ilog2();
        pieces.push((offset, bytes));
        offset += bytes;
    }
    pieces
}
