//! The body of one translated function. Each register is a stack slot of 64 bits, whose bits beyond
//! the register's own width mean nothing.

use std::collections::BTreeSet;

use crate::mnemonic::{NumberClass, PtxType};
use crate::syntax::PtxOperand;
use crate::translator::BUILTIN_PREFIX;

/// Appends an instruction that has a result, and gives the result's name.
macro_rules! value {
    ($emitter:expr, $($text:tt)*) => {{
        let text = format!($($text)*);
        let name = format!("%{}", $emitter.fresh());
        $emitter.line(format!("{name} = {text}"));
        name
    }};
}
pub(crate) use value;

pub(crate) struct Emitter<'a> {
    pub(crate) slots: String,
    pub(crate) body: String,
    pub(crate) declarations: BTreeSet<String>,
    /// Each scope's registers, with their slots.
    pub(crate) scopes: Vec<Vec<(String, String)>>,
    /// The registers that are declared as such.
    pub(crate) predicates: BTreeSet<String>,
    has_builtin: &'a dyn Fn(&str) -> bool,
    names: usize,
}

impl<'a> Emitter<'a> {
    pub(crate) fn new(has_builtin: &'a dyn Fn(&str) -> bool) -> Self {
        Self {
            slots: String::new(),
            body: String::new(),
            declarations: BTreeSet::new(),
            scopes: vec![Vec::new()],
            predicates: BTreeSet::new(),
            has_builtin,
            names: 0,
        }
    }

    pub(crate) fn fresh(&mut self) -> String {
        self.names += 1;
        format!("v{}", self.names)
    }

    pub(crate) fn line(&mut self, text: String) {
        self.body += &(text + "\n");
    }

    /// Ends the block by falling through into a new one.
    pub(crate) fn begin_block(&mut self, label: &str) {
        self.line(format!("br label %\"{label}\"\n\"{label}\":"));
    }

    pub(crate) fn slot(&mut self, words: u32) -> String {
        let name = format!("%{}", self.fresh());
        self.slots += &format!("{name} = alloca [{words} x i64], align 16\n");
        name
    }

    pub(crate) fn declare(&mut self, register: String) -> Option<()> {
        let slot = self.slot(1);
        self.line(format!("store i64 0, ptr {slot}"));
        self.scopes.last_mut()?.push((register, slot));
        Some(())
    }

    fn slot_of(&self, register: &str) -> Option<String> {
        self.scopes
            .iter()
            .flatten()
            .rfind(|(name, _)| name == register)
            .map(|(_, slot)| slot.clone())
    }

    /// All of a builtin's parameters, and its result, are words here. The retargeting converts
    /// them.
    pub(crate) fn call(&mut self, builtin: &str, arguments: &[String]) -> Option<String> {
        if !(self.has_builtin)(builtin) {
            return None;
        }
        let function = format!("i64 @{BUILTIN_PREFIX}{builtin}");
        self.declarations.insert(format!(
            "declare {function}({})\n",
            vec!["i64"; arguments.len()].join(", ")
        ));
        let arguments: Vec<_> = arguments
            .iter()
            .map(|argument| format!("i64 {argument}"))
            .collect();
        Some(value!(self, "call {function}({})", arguments.join(", ")))
    }

    /// The same, for a builtin whose result is not needed.
    pub(crate) fn run(&mut self, builtin: &str, arguments: &[String]) -> Option<()> {
        self.call(builtin, arguments).map(drop)
    }

    pub(crate) fn is_a_predicate(&self, operand: &PtxOperand) -> bool {
        match operand {
            PtxOperand::Word(register) => self.predicates.contains(*register),
            other => matches!(other, PtxOperand::Not(_)),
        }
    }

    /// `ty` gives a constant its meaning.
    pub(crate) fn read(&mut self, operand: &PtxOperand, ty: PtxType) -> Option<String> {
        match operand {
            PtxOperand::Word(word) => match self.slot_of(word) {
                Some(slot) => Some(value!(self, "load i64, ptr {slot}")),
                None if word.starts_with('%') => self.call(
                    &format!("llvm_nvvm_read_ptx_sreg_{}", word[1..].replace('.', "_")),
                    &[],
                ),
                None if *word == "WARP_SZ" => self.call("llvm_nvvm_read_ptx_sreg_warpsize", &[]),
                None => constant(operand, word, ty).map(|bits| bits.to_string()),
            },
            PtxOperand::Not(predicate) => {
                let bit = self.read(predicate, ty)?;
                Some(value!(self, "xor i64 {bit}, 1"))
            }
            PtxOperand::Vector(elements) => {
                let parts = self.read_all(elements, PtxType::WORD)?;
                Some(self.pack(&parts, ty.width() / elements.len() as u32))
            }
            PtxOperand::Address(terms) => {
                let mut sum = "0".to_owned();
                for term in self.read_all(terms, PtxType::WORD)? {
                    sum = value!(self, "add i64 {sum}, {term}");
                }
                Some(sum)
            }
            PtxOperand::Pair(_) | PtxOperand::Texel(..) => None,
        }
    }

    pub(crate) fn read_all(&mut self, operands: &[PtxOperand], ty: PtxType) -> Option<Vec<String>> {
        let mut words = Vec::new();
        for operand in operands {
            words.push(self.read(operand, ty)?);
        }
        Some(words)
    }

    /// A pair's predicate is bit 32 of `word`.
    pub(crate) fn write(&mut self, operand: &PtxOperand, ty: PtxType, word: &str) -> Option<()> {
        let (parts, step) = match operand {
            PtxOperand::Word("_") => return Some(()),
            PtxOperand::Word(register) => {
                let slot = self.slot_of(register)?;
                self.line(format!("store i64 {word}, ptr {slot}"));
                return Some(());
            }
            PtxOperand::Vector(elements) => (&elements[..], ty.width() / elements.len() as u32),
            PtxOperand::Pair(pair) => (&pair[..], 32),
            _ => return None,
        };
        for (index, part) in (0..).zip(parts) {
            let shifted = value!(self, "lshr i64 {word}, {}", index * step);
            self.write(part, ty, &shifted)?;
        }
        Some(())
    }

    pub(crate) fn pack(&mut self, parts: &[String], bits: u32) -> String {
        let mask = (u64::MAX >> (64 - bits.max(1))) as i64;
        let mut whole = "0".to_owned();
        for (index, part) in (0..).zip(parts) {
            let masked = value!(self, "and i64 {part}, {mask}");
            let shifted = value!(self, "shl i64 {masked}, {}", index * bits);
            whole = value!(self, "or i64 {whole}, {shifted}");
        }
        whole
    }

    /// To an LLVM type. `None` for one that no register holds.
    pub(crate) fn word_as(&mut self, word: &str, ty: &str) -> Option<String> {
        if ty.starts_with("ptr") {
            return Some(value!(self, "inttoptr i64 {word} to {ty}"));
        }
        let bits = bits_in(ty)?;
        let narrow = if bits < 64 {
            value!(self, "trunc i64 {word} to i{bits}")
        } else {
            word.into()
        };
        Some(value!(self, "bitcast i{bits} {narrow} to {ty}"))
    }

    pub(crate) fn as_word(&mut self, value: &str, ty: &str, is_signed: bool) -> Option<String> {
        if ty.starts_with("ptr") {
            return Some(value!(self, "ptrtoint {ty} {value} to i64"));
        }
        let bits = bits_in(ty)?;
        let extend = if is_signed { "sext" } else { "zext" };
        let narrow = value!(self, "bitcast {ty} {value} to i{bits}");
        Some(if bits < 64 {
            value!(self, "{extend} i{bits} {narrow} to i64")
        } else {
            narrow
        })
    }
}

/// As an argument of a builtin.
pub(crate) fn flag(is_set: bool) -> String {
    u8::from(is_set).to_string()
}

fn bits_in(ty: &str) -> Option<u32> {
    match ty {
        "half" | "bfloat" => Some(16),
        "float" | "<2 x half>" | "<2 x i16>" => Some(32),
        "double" => Some(64),
        _ => ty
            .strip_prefix('i')?
            .parse()
            .ok()
            .filter(|bits| (1..=64).contains(bits)),
    }
}

fn constant(operand: &PtxOperand, word: &str, ty: PtxType) -> Option<i64> {
    let exact = |bits| match word.get(..2)? {
        "0f" | "0F" => Some(f32::from_bits(bits as u32).into()),
        "0d" | "0D" => Some(f64::from_bits(bits as u64)),
        _ => None,
    };
    let decimal = || word.parse::<f64>().ok().filter(|_| word.contains('.'));
    let real = operand.integer().and_then(exact).or_else(decimal);
    match (real, ty.class, ty.bits) {
        (Some(real), _, 32) => Some((real as f32).to_bits().into()),
        (Some(real), NumberClass::Float, 64) => Some(real.to_bits() as i64),
        _ => operand.integer(),
    }
}
