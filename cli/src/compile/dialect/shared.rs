//! Repairs a `__shared__` variable whose type has a constructor or a destructor.
//!
//! nvcc warns, and runs neither. That is how `cuda::barrier` is meant to be used. Clang refuses it,
//! unless the value is inside a union. Taking a C++ declaration apart needs a compiler, so the
//! declaration is instead turned into a `typedef`, which has the same grammar:
//!
//! ```text
//! __shared__ Gate gates[2];
//! typedef Gate gates_type[2]; __shared__ Union<gates_type> gates_; constexpr auto& gates = ...
//! ```
//!
//! Like the variable, a `constexpr` reference can be used in a lambda that does not capture it.

use super::text::{Edit, find_words, name_at, statement_around};

/// `offset` is that of the variable's name.
pub(super) fn repair(code: &str, offset: usize) -> Option<Vec<Edit>> {
    let name = name_at(code, offset);
    let statement = statement_around(code, offset);
    // nvcc too refuses a value that is spelled out.
    let has_a_value = code[offset..statement.end].contains(['=', '{']);
    if name.is_empty() || has_a_value || statement.end == code.len() {
        return None;
    }
    let words = |word| find_words(code, statement.start..offset, word);
    let mut edits = vec![Edit::replace(words("__shared__").pop()?, "typedef")];
    for (word, replacement) in [("static", ""), ("__device__", ""), ("alignas", "__align__")] {
        for range in words(word) {
            edits.push(Edit::replace(range, replacement));
        }
    }
    edits.push(Edit::insert(offset + name.len(), "_scabbard_type"));
    let definition = format!(" SCABBARD_UNCONSTRUCTED({name}_scabbard_type, {name}, {name}_);");
    edits.push(Edit::insert(statement.end + 1, &definition));
    Some(edits)
}
