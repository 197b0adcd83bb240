//! An instruction's name, and what the words between its dots mean.

use scabbard_abi::matrix::Element;

pub(crate) struct Mnemonic<'a> {
    pub(crate) name: &'a str,
    /// All after the name, in order. Each is also in one of the next two.
    pub(crate) words: Vec<&'a str>,
    pub(crate) modifiers: Vec<&'a str>,
    pub(crate) types: Vec<PtxType>,
}

/// `builtins/ptx.h` mirrors this.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NumberClass {
    Unsigned,
    Signed,
    Float,
    BrainFloat,
    E4m3,
    E5m2,
}

#[derive(Clone, Copy)]
pub(crate) struct PtxType {
    pub(crate) class: NumberClass,
    /// Of one lane.
    pub(crate) bits: u32,
    pub(crate) lanes: u32,
}

impl PtxType {
    pub(crate) const WORD: Self = Self {
        class: NumberClass::Unsigned,
        bits: 64,
        lanes: 1,
    };

    /// One that gives a constant its meaning in a register of a matrix.
    pub(crate) fn of_element(element: Element) -> Self {
        Self {
            class: NumberClass::Float,
            bits: if element == Element::F64 { 64 } else { 32 },
            lanes: 1,
        }
    }

    fn named(name: &str) -> Option<Self> {
        let (scalar, lanes) = name
            .strip_suffix("x2")
            .map_or((name, 1), |scalar| (scalar, 2));
        let first_digit = scalar.find(|it: char| it.is_ascii_digit()).unwrap_or(0);
        let (class, bits) = match scalar.split_at(first_digit) {
            ("", "pred") => (NumberClass::Unsigned, "1"),
            ("e", "4m3") => (NumberClass::E4m3, "8"),
            ("e", "5m2") => (NumberClass::E5m2, "8"),
            ("b" | "u", bits) => (NumberClass::Unsigned, bits),
            ("s", bits) => (NumberClass::Signed, bits),
            ("f", bits) => (NumberClass::Float, bits),
            ("bf", bits) => (NumberClass::BrainFloat, bits),
            _ => return None,
        };
        Some(Self {
            class,
            bits: bits.parse().ok()?,
            lanes,
        })
    }

    pub(crate) fn width(self) -> u32 {
        self.bits * self.lanes
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self.class, NumberClass::Float | NumberClass::BrainFloat)
    }

    pub(crate) fn code(self) -> u32 {
        (self.class as u32) << 8 | self.bits
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PtxOperation {
    Load,
    Store,
    Update,
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PtxOrder {
    Plain,
    Volatile,
    Relaxed(PtxScope),
    Acquire(PtxScope),
    Release(PtxScope),
    Both(PtxScope),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PtxScope {
    Block,
    Device,
    System,
}

/// AMD's instructions that are PTX's by another name.
const AMD: [(&str, &str); 7] = [
    ("v_mov_b32", "mov.b32"),
    ("s_mov_b32", "mov.b32"),
    ("v_add_f32", "add.f32"),
    ("v_mul_f32", "mul.f32"),
    ("v_fma_f32", "fma.f32"),
    ("v_add_u32", "add.u32"),
    ("s_nop", "nanosleep"),
];

impl<'a> Mnemonic<'a> {
    pub(crate) fn new(word: &'a str) -> Self {
        let amd = AMD
            .iter()
            .find(|(name, _)| *name == word.trim_end_matches("_e32").trim_end_matches("_e64"));
        let mut parts = amd.map_or(word, |(_, ptx)| ptx).split('.');
        let name = parts.next().unwrap_or_default();
        let types = parts.clone().filter_map(PtxType::named).collect();
        Self {
            name,
            words: parts.clone().collect(),
            modifiers: parts
                .filter(|part| PtxType::named(part).is_none())
                .collect(),
            types,
        }
    }

    pub(crate) fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub(crate) fn is_on_shared_memory(&self) -> bool {
        self.modifiers
            .iter()
            .any(|modifier| modifier.starts_with("shared"))
    }

    pub(crate) fn kind(&self) -> Option<PtxOperation> {
        Some(match self.name {
            "ld" | "ldu" => PtxOperation::Load,
            "st" if !self.has("async") && !self.has("bulk") => PtxOperation::Store,
            "atom" | "red" if !self.has("async") => PtxOperation::Update,
            "fence" | "membar" if !self.has("proxy") => PtxOperation::Fence,
            _ => return None,
        })
    }

    pub(crate) fn order(&self) -> PtxOrder {
        let scope = if self.has("sys") {
            PtxScope::System
        } else if self.has("cta") {
            PtxScope::Block
        } else {
            PtxScope::Device
        };
        match self.kind() {
            _ if self.has("acquire") => PtxOrder::Acquire(scope),
            _ if self.has("release") => PtxOrder::Release(scope),
            kind if self.has("acq_rel") || kind == Some(PtxOperation::Fence) => {
                PtxOrder::Both(scope)
            }
            kind if self.has("relaxed") || kind == Some(PtxOperation::Update) => {
                PtxOrder::Relaxed(scope)
            }
            _ if self.has("volatile") => PtxOrder::Volatile,
            _ => PtxOrder::Plain,
        }
    }

    pub(crate) fn vector_length(&self) -> u32 {
        self.modifiers
            .iter()
            .find_map(|modifier| modifier.strip_prefix('v')?.parse().ok())
            .unwrap_or(1)
    }

    /// It asks the caches for something, and changes no value.
    pub(crate) fn is_a_hint(&self) -> bool {
        [
            "prefetch",
            "prefetchu",
            "applypriority",
            "discard",
            "setmaxnreg",
            "s_waitcnt",
        ]
        .contains(&self.name)
            || (self.name == "cp" && self.has("prefetch"))
    }
}
