//! How NVIDIA's matrix instructions spread a matrix over the registers of a warp's lanes.
//!
//! All their shapes follow one rule. A matrix is cut into *tiles* of eight rows. Lane `l` holds a
//! *run* of neighbouring elements in row `l / 4` of each tile, and four lanes' runs fill a row. A run
//! is one register of a factor, or two elements of a sum. The second factor is held transposed.

/// The lanes pass their registers to the CPU device in an array, which has a row of 32 words for
/// each of so many registers of each warp.
pub const FRAGMENT_REGISTERS: usize = 160;
pub const LANES: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F16,
    Bf16,
    Tf32,
    F32,
    F64,
    E4m3,
    E5m2,
    S8,
    U8,
    S4,
    U4,
    B1,
    S32,
}

/// In the order of the enum, with PTX's name and the bits of each.
const ELEMENTS: [(Element, &str, usize); 13] = [
    (Element::F16, "f16", 16),
    (Element::Bf16, "bf16", 16),
    (Element::Tf32, "tf32", 32),
    (Element::F32, "f32", 32),
    (Element::F64, "f64", 64),
    (Element::E4m3, "e4m3", 8),
    (Element::E5m2, "e5m2", 8),
    (Element::S8, "s8", 8),
    (Element::U8, "u8", 8),
    (Element::S4, "s4", 4),
    (Element::U4, "u4", 4),
    (Element::B1, "b1", 1),
    (Element::S32, "s32", 32),
];

impl Element {
    pub fn named(name: &str) -> Option<Self> {
        let (element, ..) = ELEMENTS.iter().find(|(_, own, _)| *own == name)?;
        Some(*element)
    }

    #[inline]
    pub const fn bits(self) -> usize {
        ELEMENTS[self as usize].2
    }
}

/// A matrix's part in `D = A * B + C`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    A,
    B,
    Sum,
}

impl Role {
    /// Where its registers start in the array. `D` takes the place of `C`.
    pub fn first_register(self) -> usize {
        match self {
            Self::A => 0,
            Self::B => 16,
            Self::Sum => 32,
        }
    }
}

/// One warp's matrix.
#[derive(Clone, Copy, Debug)]
pub struct Fragment {
    pub role: Role,
    pub element: Element,
    pub rows: usize,
    pub columns: usize,
}

impl Fragment {
    /// `shape` is `[m, n, k]`.
    pub fn of(role: Role, element: Element, shape: [usize; 3]) -> Self {
        let [m, n, k] = shape;
        let (rows, columns) = match role {
            Role::A => (m, k),
            Role::B => (n, k),
            Role::Sum => (m, n),
        };
        Self {
            role,
            element,
            rows,
            columns,
        }
    }

    #[inline]
    pub fn run(self) -> usize {
        match self.role {
            Role::Sum => 2,
            Role::A | Role::B => (32 / self.element.bits()).max(1),
        }
    }

    /// Whether it is made of whole tiles, and fits its part of the array.
    pub fn is_valid(self) -> bool {
        let room = match self.role {
            Role::A | Role::B => Role::B.first_register(),
            Role::Sum => FRAGMENT_REGISTERS - Role::Sum.first_register(),
        };
        self.rows.is_multiple_of(8)
            && self.columns.is_multiple_of(4 * self.run())
            && (1..=room).contains(&self.words())
    }

    #[inline]
    pub fn tiles(self) -> usize {
        self.rows * self.columns / (LANES * self.run())
    }

    /// The 32-bit words that each lane holds.
    pub fn words(self) -> usize {
        self.rows * self.columns * self.element.bits() / (LANES * 32)
    }

    /// The row and column at which a tile starts.
    #[inline]
    pub fn corner(self, tile: usize) -> (usize, usize) {
        let width = 4 * self.run();
        if self.role == Role::B {
            let across = self.columns / width;
            (tile / across * 8, tile % across * width)
        } else {
            let down = self.rows / 8;
            (tile % down * 8, tile / down * width)
        }
    }
}

/// What one warp computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    /// `[m, n, k]`
    pub shape: [usize; 3],
    pub a: Element,
    pub b: Element,
    pub c: Element,
    pub d: Element,
    /// A sum that overflows is clamped.
    pub saturates: bool,
    /// Single bits are combined with `xor`, and not with `and`.
    pub counts_differences: bool,
}

impl Product {
    /// As one word, for translated code to pass. Each size is a multiple of four.
    pub fn code(self) -> u64 {
        let [m, n, k] = self.shape.map(|size| (size / 4) as u8);
        let flags = u8::from(self.saturates) | u8::from(self.counts_differences) << 1;
        let [a, b, c, d] = [self.a, self.b, self.c, self.d].map(|it| it as u8);
        u64::from_le_bytes([m, n, k, a, b, c, d, flags])
    }

    pub fn from_code(code: u64) -> Self {
        let [m, n, k, a, b, c, d, flags] = code.to_le_bytes().map(usize::from);
        Self {
            shape: [m * 4, n * 4, k * 4],
            a: ELEMENTS[a].0,
            b: ELEMENTS[b].0,
            c: ELEMENTS[c].0,
            d: ELEMENTS[d].0,
            saturates: flags & 1 != 0,
            counts_differences: flags & 2 != 0,
        }
    }
}
