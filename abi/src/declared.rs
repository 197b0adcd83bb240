//! How the plugin describes a buffer's declared type to the runtime.
//!
//! The text has the size of one element, and then for each field its offset, its length, and its
//! class as a letter and a size. A field may be an array.

/// The most variables that one buffer is said to be one of.
pub const MOST_VARIABLES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldClass {
    /// Bytes, or something that is not described.
    Any,
    /// Each with its size.
    Integer(u64),
    /// Integers whose declaration is known to have a sign, or none.
    Signed(u64),
    Unsigned(u64),
    Real(u64),
}

/// `fields` has the offset, length and class of each.
pub fn encode(element_bytes: u64, fields: &[(u64, u64, FieldClass)]) -> String {
    let mut text = element_bytes.to_string();
    for (offset, length, class) in fields {
        let (letter, bytes) = match *class {
            FieldClass::Any => ('a', 1),
            FieldClass::Integer(bytes) => ('i', bytes),
            FieldClass::Signed(bytes) => ('s', bytes),
            FieldClass::Unsigned(bytes) => ('u', bytes),
            FieldClass::Real(bytes) => ('r', bytes),
        };
        text += &format!(" {offset} {length} {letter} {bytes}");
    }
    text
}

/// What is at `offset` in an array of such elements, and how far into its field that is. `None` for
/// padding.
pub fn field_at(text: &str, offset: i64) -> Option<(FieldClass, u64)> {
    let mut words = text.split(' ');
    let element_bytes: i64 = words.next()?.parse().ok()?;
    let wanted = offset.rem_euclid(element_bytes.max(1)) as u64;
    loop {
        let start: u64 = words.next()?.parse().ok()?;
        let length: u64 = words.next()?.parse().ok()?;
        let letter = words.next()?;
        let bytes = words.next()?.parse().ok()?;
        if (start..start + length).contains(&wanted) {
            let class = match letter {
                "i" => FieldClass::Integer(bytes),
                "s" => FieldClass::Signed(bytes),
                "u" => FieldClass::Unsigned(bytes),
                "r" => FieldClass::Real(bytes),
                _ => FieldClass::Any,
            };
            return Some((class, wanted - start));
        }
    }
}
