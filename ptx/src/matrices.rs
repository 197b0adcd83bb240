//! Translates the instructions of tensor cores.
//!
//! Most hand the lanes' registers to a builtin in `builtins/tensor_cores.h`. The loads and stores of
//! `wmma` are written out in `tiles`.

use scabbard_abi::cpu::WorkKind;
use scabbard_abi::matrix::{Element, Fragment, Product, Role};

use crate::emitter::{Emitter, flag, value};
use crate::mnemonic::{Mnemonic, PtxType};
use crate::syntax::PtxOperand;

/// The rows that each warp of a warpgroup has.
const WARP_ROWS: usize = 16;

impl Mnemonic<'_> {
    /// `[m, n, k]`, from a word such as `m16n8k16`.
    pub(crate) fn shape(&self) -> Option<[usize; 3]> {
        self.words.iter().find_map(|word| shape_in(word))
    }

    pub(crate) fn elements(&self) -> Vec<Element> {
        let words = self.words.iter();
        words.filter_map(|word| Element::named(word)).collect()
    }

    /// Whether each word is its shape, an element's type, or one of these.
    pub(crate) fn is_a_matrix_form_of(&self, known: &str) -> bool {
        self.words.iter().all(|word| {
            shape_in(word).is_some()
                || Element::named(word).is_some()
                || known.split(' ').any(|it| it == *word)
        })
    }

    fn product(&self, shape: [usize; 3]) -> Option<Product> {
        let [d, a, b, c] = match self.elements()[..] {
            [d, a, b, c] => [d, a, b, c],
            [d, a, b] if self.name == "wgmma" => [d, a, b, d],
            [d, c] if self.name == "wmma" => [d, Element::F16, Element::F16, c],
            _ => return None,
        };
        let are_valid = [(Role::A, a), (Role::Sum, c), (Role::Sum, d)]
            .into_iter()
            .all(|(role, element)| Fragment::of(role, element, shape).is_valid());
        let saturates = self.has("satfinite");
        if !are_valid || a.bits() != b.bits() || (saturates && d != Element::S32) {
            return None;
        }
        Some(Product {
            shape,
            a,
            b,
            c,
            d,
            saturates,
            counts_differences: self.has("xor"),
        })
    }
}

pub(crate) fn shape_in(word: &str) -> Option<[usize; 3]> {
    let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
    let (n, k) = rest.split_once('k')?;
    let shape = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
    shape.iter().all(|size| *size <= 256).then_some(shape)
}

/// The 32-bit words in each register of a fragment.
pub(crate) fn words_per_register(fragment: Fragment) -> usize {
    fragment.element.bits().div_ceil(32)
}

/// `wmma` repeats some fragments in more registers than these.
pub(crate) fn register_count(fragment: Fragment) -> usize {
    fragment.words() / words_per_register(fragment)
}

impl Emitter<'_> {
    pub(crate) fn matrices(&mut self, mnemonic: &Mnemonic, operands: &[PtxOperand]) -> Option<()> {
        match mnemonic.name {
            "wmma" if !mnemonic.has("mma") => self.tile(mnemonic, operands),
            "wmma" | "mma" => self.multiply(mnemonic, operands),
            "wgmma" => self.warpgroup(mnemonic, operands),
            _ => self.move_matrices(mnemonic, operands),
        }
    }

    fn give_register(&mut self, number: usize, word: String) -> Option<()> {
        self.run("give_register", &[number.to_string(), word])
    }

    fn take_register(&mut self, number: usize) -> Option<String> {
        self.call("take_register", &[number.to_string()])
    }

    fn give_fragment(&mut self, fragment: Fragment, operand: &PtxOperand) -> Option<()> {
        if !fragment.is_valid() {
            return None;
        }
        let mut number = fragment.role.first_register();
        for register in operand.elements().get(..register_count(fragment))? {
            let word = self.read(register, PtxType::of_element(fragment.element))?;
            for part in 0..words_per_register(fragment) {
                let half = value!(self, "lshr i64 {word}, {}", 32 * part);
                self.give_register(number, half)?;
                number += 1;
            }
        }
        Some(())
    }

    fn take_sums(&mut self, product: Product, operand: &PtxOperand) -> Option<()> {
        let fragment = Fragment::of(Role::Sum, product.d, product.shape);
        if operand.elements().len() != register_count(fragment) {
            return None;
        }
        let mut number = Role::Sum.first_register();
        for register in operand.elements() {
            let mut parts = Vec::new();
            for _ in 0..words_per_register(fragment) {
                parts.push(self.take_register(number)?);
                number += 1;
            }
            let word = self.pack(&parts, 32);
            self.write(register, PtxType::WORD, &word)?;
        }
        Some(())
    }

    fn multiply(&mut self, mnemonic: &Mnemonic, operands: &[PtxOperand]) -> Option<()> {
        let [d, a, b, c] = operands else { return None };
        if !mnemonic.is_a_matrix_form_of("mma sync aligned row col satfinite rn xor and popc") {
            return None;
        }
        // A fragment of `wmma` is the same whichever way its matrix lay in memory.
        let product = mnemonic.product(mnemonic.shape()?)?;
        self.give_fragment(Fragment::of(Role::A, product.a, product.shape), a)?;
        self.give_fragment(Fragment::of(Role::B, product.b, product.shape), b)?;
        self.give_fragment(Fragment::of(Role::Sum, product.c, product.shape), c)?;
        self.run("multiply", &[product.code().to_string()])?;
        self.take_sums(product, d)
    }

    fn move_matrices(&mut self, mnemonic: &Mnemonic, operands: &[PtxOperand]) -> Option<()> {
        if !mnemonic.is_a_matrix_form_of("sync aligned m8n8 x1 x2 x4 trans shared shared::cta b16")
        {
            return None;
        }
        let (address, given, taken) = match (mnemonic.name, operands) {
            ("ldmatrix", [to, address]) => (Some(address), &[][..], to.elements()),
            ("stmatrix", [address, from]) => (Some(address), from.elements(), &[][..]),
            ("movmatrix", [to, from]) => (None, from.elements(), to.elements()),
            _ => return None,
        };
        let count = given.len().max(taken.len());
        if count > 4 {
            return None;
        }
        for (number, register) in (1..).zip(given) {
            let word = self.read(register, PtxType::WORD)?;
            self.give_register(number, word)?;
        }
        if let Some(address) = address {
            let word = self.read(address, PtxType::WORD)?;
            self.give_register(0, word)?;
            let builtin = if given.is_empty() {
                "load_matrices"
            } else {
                "store_matrices"
            };
            self.run(builtin, &[count.to_string(), flag(mnemonic.has("trans"))])?;
        } else {
            self.run("transpose_matrix", &[])?;
        }
        for (number, register) in (1..).zip(taken) {
            let word = self.take_register(number)?;
            self.write(register, PtxType::WORD, &word)?;
        }
        Some(())
    }

    fn warpgroup(&mut self, mnemonic: &Mnemonic, operands: &[PtxOperand]) -> Option<()> {
        match *mnemonic.words.first()? {
            // It orders registers, and here a product's are ready at once.
            "fence" => Some(()),
            "mma_async" => self.multiply_as_a_warpgroup(mnemonic, operands),
            _ => self.groups(WorkKind::Products, mnemonic, operands),
        }
    }

    fn multiply_as_a_warpgroup(
        &mut self,
        mnemonic: &Mnemonic,
        operands: &[PtxOperand],
    ) -> Option<()> {
        let [d, a, b, keeps_sums, options @ ..] = operands else {
            return None;
        };
        let [64, n, k] = mnemonic.shape()? else {
            return None;
        };
        let product = mnemonic.product([WARP_ROWS, n, k])?;
        if !mnemonic.is_a_matrix_form_of("mma_async sync aligned satfinite") || product.a.bits() < 8
        {
            return None;
        }
        let is_a_in_registers = matches!(a, PtxOperand::Vector(_));
        let mut a_descriptor = flag(false);
        if is_a_in_registers {
            self.give_fragment(Fragment::of(Role::A, product.a, product.shape), a)?;
        } else {
            a_descriptor = self.read(a, PtxType::WORD)?;
        }
        self.give_fragment(Fragment::of(Role::Sum, product.c, product.shape), d)?;

        // The two scales, and whether each factor is transposed.
        let mut options = self.read_all(options, PtxType::WORD)?;
        match options.len() {
            0 => options = [true, true, false, false].map(flag).into(),
            2 => options.extend([false; 2].map(flag)),
            3 if is_a_in_registers => options.insert(2, flag(false)),
            4 if !is_a_in_registers => {}
            _ => return None,
        }
        let mut arguments = vec![
            product.code().to_string(),
            flag(is_a_in_registers),
            a_descriptor,
            self.read(b, PtxType::WORD)?,
            self.read(keeps_sums, PtxType::WORD)?,
        ];
        arguments.extend(options);
        self.run("multiply_as_a_warpgroup", &arguments)?;
        self.take_sums(product, d)
    }
}
