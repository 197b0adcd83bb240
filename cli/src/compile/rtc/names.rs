//! Name expressions, such as `reduce<float>`, by which a program instantiates a template and learns
//! its symbol.
//!
//! Each becomes the initialiser of a pointer. The compiler's output then shows the symbol.

use std::ffi::OsString;

use anyhow::{Context, Result};

const POINTER_PREFIX: &str = "scabbard_name_expression_";

/// To follow the program's source.
pub(super) fn definitions(expressions: &[OsString]) -> String {
    let mut text = String::new();
    for (index, expression) in expressions.iter().enumerate() {
        text += &format!(
            "#line 1 \"name expression {index}\"\n\
             extern \"C\" {{ __device__ const void* {POINTER_PREFIX}{index} = (const void*)({}); }}\n",
            expression.display()
        );
    }
    text
}

/// The same where the source is read for the host too, and the symbols are not needed.
pub(super) fn instantiations(expressions: &[OsString]) -> String {
    let mut text = String::new();
    for (index, expression) in expressions.iter().enumerate() {
        let expression = expression.display();
        text += &format!("const void* {POINTER_PREFIX}{index} = (const void*)({expression});\n");
    }
    text
}

/// Returns the code with those pointers made null, and the symbols that they held. A kernel whose
/// address is taken would be compiled a second time, as a function that others can call.
pub(super) fn take_lowered(code: &str, expressions: &[OsString]) -> Result<(String, Vec<String>)> {
    let mut code = code.to_owned();
    let mut symbols = Vec::new();
    for (index, expression) in expressions.iter().enumerate() {
        let start = format!("@{POINTER_PREFIX}{index} = ");
        let line = code.lines().find(|line| line.starts_with(&start));
        let (symbol, cleared) = line.and_then(take_symbol).with_context(|| {
            format!(
                "the name expression `{}` is not the address of a kernel or a variable",
                expression.display()
            )
        })?;
        code = code.replacen(line.unwrap_or_default(), &cleared, 1);
        symbols.push(symbol);
    }
    Ok((code, symbols))
}

/// From a line such as `@p = addrspace(1) global ptr @_Z1fv, align 8`.
fn take_symbol(line: &str) -> Option<(String, String)> {
    let (head, initialiser) = line.split_once(" global ptr ")?;
    let (_, rest) = initialiser.split_once('@')?;
    let symbol = rest.split([' ', ',', ')']).next()?.trim_matches('"');
    Some((symbol.to_owned(), format!("{head} global ptr null")))
}
