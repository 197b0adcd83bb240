//! Translates `wmma.load` and `wmma.store` into each lane's own loads and stores, which are then
//! instrumented like any others.
//!
//! PTX does not say which lane has which element. They are laid out here as for `mma`.

use scabbard_abi::matrix::{Fragment, Role};

use crate::emitter::{Emitter, value};
use crate::matrices::{register_count, words_per_register};
use crate::mnemonic::{Mnemonic, PtxType};
use crate::syntax::PtxOperand;

/// A matrix in memory, as one lane sees it.
struct Tile {
    fragment: Fragment,
    /// The elements of one of the fragment's rows are neighbours in memory.
    are_rows_whole: bool,
    start: String,
    stride: String,
    /// The index of the lane's first element.
    first: String,
}

impl Tile {
    fn register_bits(&self) -> usize {
        32 * words_per_register(self.fragment)
    }

    /// Of one load or store.
    fn piece_bits(&self) -> usize {
        if self.are_rows_whole {
            self.register_bits()
        } else {
            self.fragment.element.bits()
        }
    }
}

impl Emitter<'_> {
    pub(crate) fn tile(&mut self, mnemonic: &Mnemonic, operands: &[PtxOperand]) -> Option<()> {
        let known = "load store a b c d sync aligned row col global shared shared::cta";
        let (registers, address, stride) = match operands {
            _ if !mnemonic.is_a_matrix_form_of(known) => return None,
            [to, address, stride @ ..] if mnemonic.has("load") => (to, address, stride.first()),
            [address, from, stride @ ..] => (from, address, stride.first()),
            _ => return None,
        };
        let tile = self.find_tile(mnemonic, address, stride)?;
        let registers = registers.elements();
        // The lanes make these accesses together, so none may run ahead of them or lag behind.
        self.run("meet_the_warp", &[])?;
        if mnemonic.has("load") {
            self.load_tile(&tile, registers)?;
        } else {
            self.store_tile(&tile, registers)?;
        }
        self.run("meet_the_warp", &[])
    }

    fn find_tile(
        &mut self,
        mnemonic: &Mnemonic,
        address: &PtxOperand,
        stride: Option<&PtxOperand>,
    ) -> Option<Tile> {
        let role = if mnemonic.has("a") {
            Role::A
        } else if mnemonic.has("b") {
            Role::B
        } else {
            Role::Sum
        };
        let fragment = Fragment::of(role, *mnemonic.elements().first()?, mnemonic.shape()?);
        let are_rows_whole = mnemonic.has("col") == (role == Role::B);
        if !fragment.is_valid() || (fragment.element.bits() < 8 && !are_rows_whole) {
            return None;
        }
        let mut address = self.read(address, PtxType::WORD)?;
        if mnemonic.is_on_shared_memory() {
            address = self.call("shared_address", &[address])?;
        }
        let stride = match stride {
            Some(operand) => {
                let word = self.read(operand, PtxType::WORD)?;
                let narrow = self.word_as(&word, "i32")?;
                self.as_word(&narrow, "i32", false)?
            }
            None if are_rows_whole => fragment.columns.to_string(),
            None => fragment.rows.to_string(),
        };
        let lane = self.call("llvm_nvvm_read_ptx_sreg_laneid", &[])?;
        let row = value!(self, "lshr i64 {lane}, 2");
        let quarter = value!(self, "and i64 {lane}, 3");
        let column = value!(self, "mul i64 {quarter}, {}", fragment.run());
        Some(Tile {
            fragment,
            are_rows_whole,
            start: self.word_as(&address, "ptr")?,
            first: self.index_of([row, column], are_rows_whole, &stride),
            stride,
        })
    }

    fn index_of(
        &mut self,
        [row, column]: [String; 2],
        are_rows_whole: bool,
        stride: &str,
    ) -> String {
        let (outer, inner) = if are_rows_whole {
            (row, column)
        } else {
            (column, row)
        };
        let line = value!(self, "mul i64 {outer}, {stride}");
        value!(self, "add i64 {line}, {inner}")
    }

    /// A pointer to the piece that starts at this bit of the lane's registers.
    fn piece_at(&mut self, tile: &Tile, bit: usize) -> String {
        let fragment = tile.fragment;
        let bits = fragment.element.bits();
        let element = bit / bits;
        let (top, left) = fragment.corner(element / fragment.run());
        let place = [top, left + element % fragment.run()].map(|it| it.to_string());
        let step = self.index_of(place, tile.are_rows_whole, &tile.stride);
        let index = value!(self, "add i64 {}, {step}", tile.first);
        let offset = if bits < 8 {
            value!(self, "udiv i64 {index}, {}", 8 / bits)
        } else {
            value!(self, "mul i64 {index}, {}", bits / 8)
        };
        value!(self, "getelementptr i8, ptr {}, i64 {offset}", tile.start)
    }

    fn load_tile(&mut self, tile: &Tile, registers: &[PtxOperand]) -> Option<()> {
        let bits = tile.piece_bits();
        let mut words = Vec::new();
        for register in 0..register_count(tile.fragment) {
            let mut pieces = Vec::new();
            for bit in (0..tile.register_bits()).step_by(bits) {
                let pointer = self.piece_at(tile, register * tile.register_bits() + bit);
                let piece = value!(self, "load i{bits}, ptr {pointer}, align {}", bits / 8);
                pieces.push(self.as_word(&piece, &format!("i{bits}"), false)?);
            }
            words.push(self.pack(&pieces, bits as u32));
        }
        for (register, word) in registers.iter().zip(words.iter().cycle()) {
            self.write(register, PtxType::WORD, word)?;
        }
        Some(())
    }

    fn store_tile(&mut self, tile: &Tile, registers: &[PtxOperand]) -> Option<()> {
        let bits = tile.piece_bits();
        let registers = registers.get(..register_count(tile.fragment))?;
        for (number, register) in registers.iter().enumerate() {
            let word = self.read(register, PtxType::of_element(tile.fragment.element))?;
            for bit in (0..tile.register_bits()).step_by(bits) {
                let pointer = self.piece_at(tile, number * tile.register_bits() + bit);
                let shifted = value!(self, "lshr i64 {word}, {bit}");
                let piece = self.word_as(&shifted, &format!("i{bits}"))?;
                self.line(format!(
                    "store i{bits} {piece}, ptr {pointer}, align {}",
                    bits / 8
                ));
            }
        }
        Some(())
    }
}
