//! A call's arguments, found by their roles, and the meanings of the vendors' enumerations.

use scabbard_api::Memory;
use scabbard_api::gpu::libraries::{Element, LibraryFunction, Role};

/// The memory of the program that makes the calls.
pub trait ProgramMemory {
    /// It is asked only for bytes that the routine itself reads.
    fn read(&self, address: u64, bytes: &mut [u8]);

    fn kind_at(&self, address: u64) -> Memory;

    /// An unsigned integer of at most 8 bytes.
    fn number(&self, address: u64, bytes: u64) -> u64 {
        let mut word = [0; 8];
        self.read(address, &mut word[..bytes as usize]);
        u64::from_le_bytes(word)
    }
}

/// Why a call has no work.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The library is documented to return an error.
    Invalid,
    /// It asks for this, which has no description.
    Unsupported(String),
}

pub(crate) type Result<Value = ()> = std::result::Result<Value, Refusal>;

pub(crate) fn require(condition: bool) -> Result {
    if condition {
        Ok(())
    } else {
        Err(Refusal::Invalid)
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: &'a LibraryFunction,
    /// One for each of the function's roles.
    pub words: &'a [u64],
    pub memory: &'a dyn ProgramMemory,
}

impl Call<'_> {
    fn position(&self, role: Role) -> Option<usize> {
        self.function.roles.iter().position(|it| *it == role)
    }

    pub fn has(&self, role: Role) -> bool {
        self.position(role).is_some()
    }

    pub fn find(&self, role: Role) -> Option<u64> {
        Some(self.words[self.position(role)?])
    }

    /// Zero if the function has no such parameter.
    pub fn word(&self, role: Role) -> u64 {
        self.find(role).unwrap_or(0)
    }

    /// For an `int` or an enumeration, whose register may hold anything in its upper half.
    pub fn int(&self, role: Role) -> u32 {
        self.word(role) as u32
    }

    pub fn handle(&self) -> u64 {
        match self.function.handle_bytes() {
            4 => self.int(Role::Handle).into(),
            _ => self.word(Role::Handle),
        }
    }

    /// The value of a parameter that has the width of the function's counts.
    pub(crate) fn signed(&self, word: u64) -> i64 {
        if self.function.has_wide_counts {
            word as i64
        } else {
            (word as i32).into()
        }
    }

    pub(crate) fn size(&self, role: Role) -> Result<u64> {
        u64::try_from(self.signed(self.word(role))).or(Err(Refusal::Invalid))
    }

    pub(crate) fn batch(&self) -> Result<u64> {
        if self.has(Role::Batch) {
            self.size(Role::Batch)
        } else {
            Ok(1)
        }
    }

    /// One of the parameters that follow an operand and say more about it.
    pub(crate) fn detail(&self, operand: Role, detail: Role) -> Option<u64> {
        let first = self.position(operand)? + 1;
        let following = self.function.roles[first..].iter();
        let distance = following
            .take_while(|role| role.is_a_detail())
            .position(|role| *role == detail)?;
        Some(self.words[first + distance])
    }

    pub(crate) fn step(&self, operand: Role) -> i64 {
        self.signed(self.detail(operand, Role::Step).unwrap_or(0))
    }

    /// An operand's own type, or else the one in the function's name.
    pub(crate) fn element(&self, operand: Role) -> Result<Element> {
        match self.detail(operand, Role::Type) {
            Some(code) => element_of(code),
            None => self.function.element.ok_or(Refusal::Invalid),
        }
    }

    /// For a choice between two, of which cuBLAS's are 0 and 1. AMD numbers them apart.
    pub(crate) fn is_second_choice(&self, role: Role, amds: [u32; 2]) -> Result<bool> {
        let code = self.int(role);
        require(code <= 1 || amds.contains(&code))?;
        Ok(code == 1 || code == amds[1])
    }
}

/// For a `cudaDataType`, which HIP's equals, or one of the types of rocBLAS and the older hipBLAS.
pub(crate) fn element_of(code: u64) -> Result<Element> {
    Ok(match code as u32 {
        0 | 151 => Element::F32,
        1 | 152 => Element::F64,
        2 | 150 => Element::F16,
        3 | 160 => Element::I8,
        4 | 154 => Element::C32,
        5 | 155 => Element::C64,
        8 | 161 => Element::U8,
        10 | 162 => Element::I32,
        14 | 168 => Element::Bf16,
        other => return Err(Refusal::Unsupported(format!("the data type {other}"))),
    })
}
