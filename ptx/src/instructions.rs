//! Translates an instruction. Most become a call of the builtin that is named after them, in
//! `builtins/ptx.c`, so an instruction or modifier that is not supported is one that has no
//! builtin.

use crate::emitter::{Emitter, value};
use crate::mnemonic::{Mnemonic, PtxType};
use crate::syntax::{Instruction, PtxOperand};

const MOST_SOURCES: usize = 4;
/// Modifiers that are flags for the builtin, and no part of its name. `builtins/ptx.h` mirrors
/// them.
pub(crate) const FLAGS: [(&str, u32); 13] = [
    (
        "rn approx full uni aligned noftz cta acquire release ca cg L2::64B L2::128B L2::256B",
        0,
    ),
    ("rz", 1),
    ("rm", 2),
    ("rp", 3),
    ("rni", 4),
    ("rzi", 5),
    ("rmi", 6),
    ("rpi", 7),
    ("sat", 8),
    ("relu", 16),
    ("NaN", 32),
    ("ftz", 64),
    ("satfinite", 128),
];
/// A comparison is the set of outcomes for which it holds, in this order: less, equal, greater,
/// unordered.
const COMPARISONS: &str = "never lt|lo eq le|ls gt|hi ne ge|hs num nan ltu equ leu gtu neu geu";
pub(crate) const COMPARISON_SHIFT: u32 = 8;
/// Their first operand is no destination.
const HAVE_NO_RESULT: [&str; 6] = [
    "griddepcontrol",
    "bar",
    "barrier",
    "nanosleep",
    "exit",
    "trap",
];

fn name_and_flags(mnemonic: &Mnemonic) -> (String, u32) {
    let compares = mnemonic.name.contains("set");
    let comparison = |word: &str| {
        COMPARISONS
            .split(' ')
            .position(|names| names.split('|').any(|name| name == word))
    };
    let mut name = format!("ptx_{}", mnemonic.name);
    let mut flags = 0;
    for modifier in &mnemonic.modifiers {
        let flag = FLAGS
            .iter()
            .find(|(names, _)| names.split(' ').any(|name| name == *modifier));
        match (flag, comparison(modifier)) {
            // Only here does `uni` ask a question.
            _ if mnemonic.name == "vote" => name += &format!("_{modifier}"),
            _ if modifier.starts_with("shared") => name += "_shared",
            (Some((_, flag)), _) => flags |= flag,
            (_, Some(outcomes)) if compares => flags |= (outcomes as u32) << COMPARISON_SHIFT,
            _ => name += &format!("_{modifier}"),
        }
    }
    (name, flags)
}

impl Emitter<'_> {
    pub(crate) fn instruction(&mut self, instruction: &Instruction) -> Option<()> {
        let Instruction {
            mnemonic, operands, ..
        } = instruction;
        if mnemonic.types.iter().any(|ty| ty.width() > 64) {
            return None;
        }
        match (mnemonic.name, &operands[..]) {
            _ if mnemonic.is_a_hint() => Some(()),
            _ if mnemonic.is_asynchronous() => self.asynchronous(mnemonic, operands),
            ("mma" | "wmma" | "wgmma" | "ldmatrix" | "stmatrix" | "movmatrix", _) => {
                self.matrices(mnemonic, operands)
            }
            _ if mnemonic.kind().is_some() => self.access(mnemonic, operands),
            ("tex" | "suld" | "sust", _) => self.image(mnemonic, operands),
            ("bra", [PtxOperand::Word(label)]) => {
                let after = self.fresh();
                self.line(format!("br label %\"label.{label}\"\n{after}:"));
                Some(())
            }
            ("mov", [to, from]) => {
                let ty = *mnemonic.types.first()?;
                let word = self.read(from, ty)?;
                self.write(to, ty, &word)
            }
            _ => self.compute(mnemonic, operands),
        }
    }

    fn compute(&mut self, mnemonic: &Mnemonic, operands: &[PtxOperand]) -> Option<()> {
        let has_result = !HAVE_NO_RESULT.contains(&mnemonic.name);
        let (result, sources) = operands.split_at_checked(has_result.into())?;
        let to = mnemonic.types.first().copied().unwrap_or(PtxType::WORD);
        let from = mnemonic.types.last().copied().unwrap_or(PtxType::WORD);
        let words = self.read_all(sources, from)?;
        let word = match (to.lanes, from.lanes) {
            (1, 1) => self.apply(mnemonic, to, from, words)?,
            // `cvt` packs two sources, of which the first is the upper.
            (_, 1) => {
                let mut lanes = Vec::new();
                for word in words.into_iter().rev() {
                    lanes.push(self.apply(mnemonic, to, from, vec![word])?);
                }
                self.pack(&lanes, to.bits)
            }
            _ => {
                let mut upper = Vec::new();
                for word in &words {
                    upper.push(value!(self, "lshr i64 {word}, {}", from.bits));
                }
                let bits = if mnemonic.name == "cvt" {
                    to.bits
                } else {
                    from.bits
                };
                let lane = PtxType { bits, ..to };
                let lanes = [
                    self.apply(mnemonic, lane, from, words)?,
                    self.apply(mnemonic, lane, from, upper)?,
                ];
                self.pack(&lanes, if mnemonic.name == "setp" { 32 } else { bits })
            }
        };
        if let [result] = result {
            self.write(result, to, &word)?;
        }
        Some(())
    }

    fn apply(
        &mut self,
        mnemonic: &Mnemonic,
        to: PtxType,
        from: PtxType,
        sources: Vec<String>,
    ) -> Option<String> {
        let (name, flags) = name_and_flags(mnemonic);
        // `dp4a` and the like name a type for each of two sources.
        let first = match mnemonic.types[..] {
            [_, .., first_source, _] => first_source,
            _ => to,
        };
        self.call_with_types(&name, [first, from], flags, sources)
    }

    pub(crate) fn call_with_types(
        &mut self,
        builtin: &str,
        [to, from]: [PtxType; 2],
        flags: u32,
        mut sources: Vec<String>,
    ) -> Option<String> {
        if sources.len() > MOST_SOURCES {
            return None;
        }
        let count = sources.len() as u32;
        sources.resize(MOST_SOURCES, "0".into());
        let form = [to.code(), from.code(), flags, count].map(|number| number.to_string());
        self.call(builtin, &[&form[..], &sources].concat())
    }
}
