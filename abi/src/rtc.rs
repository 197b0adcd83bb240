//! Run-time compilation: what the CPU device and the runtime ask of the `scabbard` command, and
//! what they find in the library that the command builds.

mod building;

use std::ffi::{CStr, OsString};
use std::fmt::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

pub use self::building::open_afresh;

/// The hidden subcommand that reads a [`Request`]. It prints the path of the module's library and
/// then the lowered name of each name expression, each on a line. Its errors are the log.
pub const COMPILE_COMMAND: &str = "module";
/// Its exit statuses for a fault of the program's. With any other, the check cannot go on.
pub const SOURCE_REJECTED: u8 = 10;
pub const OPTION_REJECTED: u8 = 11;
/// The same for a GPU. It prints only the library's path.
pub const DOUBLE_COMMAND: &str = "double";
/// The hidden subcommand that prints the path of a library with all of a vendor's API.
pub const STAND_IN_COMMAND: &str = "stand-in";
/// If it is `cpu`, a program that opens a vendor's libraries by name gets the CPU device.
pub const DEVICE_VARIABLE: &str = "SCABBARD_DEVICE";

/// The table that `cli/src/compile/rtc/module.c` defines.
pub const MODULE_SYMBOL: &CStr = c"scabbard_module";
/// The one that `cli/src/compile/rtc/double.h` does.
pub const DOUBLE_SYMBOL: &CStr = c"scabbard_double";

const HEADING: &str = "// A module for scabbard's CPU device. It holds source, and no PTX.\n";

/// All that a program has given to NVRTC or hipRTC for one compile.
///
/// Its text is also what the program gets as the compiled code. Programs keep such code in files of
/// their own, and as source it still loads once our cache is gone or this tool has changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Request {
    pub is_hip: bool,
    /// The program's working folder, against which relative paths count.
    pub folder: OsString,
    pub source: NamedText,
    pub headers: Vec<NamedText>,
    pub options: Vec<OsString>,
    pub name_expressions: Vec<OsString>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamedText {
    pub name: OsString,
    pub text: OsString,
}

impl Request {
    /// Each line is a key and its values, in hexadecimal so that any bytes are safe.
    pub fn to_text(&self) -> String {
        let mut text = HEADING.to_owned();
        let mut add = |key: &str, values: &[&OsString]| {
            text += key;
            for value in values {
                text.push(' ');
                for byte in value.as_bytes() {
                    write!(text, "{byte:02x}").expect("it is a string");
                }
            }
            text.push('\n');
        };
        add(if self.is_hip { "hip" } else { "cuda" }, &[&self.folder]);
        add("source", &[&self.source.name, &self.source.text]);
        for header in &self.headers {
            add("header", &[&header.name, &header.text]);
        }
        for option in &self.options {
            add("option", &[option]);
        }
        for expression in &self.name_expressions {
            add("expression", &[expression]);
        }
        add("end", &[]);
        text
    }

    /// `None` unless the bytes start with a whole request. Whatever follows it is ignored.
    pub fn from_text(bytes: &[u8]) -> Option<Self> {
        let mut request = Self::default();
        let body = bytes.strip_prefix(HEADING.as_bytes())?;
        for line in body.split(|byte| *byte == b'\n') {
            let mut words = std::str::from_utf8(line).ok()?.split(' ');
            let key = words.next()?;
            let mut value = || from_hexadecimal(words.next()?);
            match key {
                "cuda" | "hip" => {
                    request.is_hip = key == "hip";
                    request.folder = value()?;
                }
                "source" | "header" => {
                    let name = value()?;
                    let text = value()?;
                    if key == "source" {
                        request.source = NamedText { name, text };
                    } else {
                        request.headers.push(NamedText { name, text });
                    }
                }
                "option" => request.options.push(value()?),
                "expression" => request.name_expressions.push(value()?),
                "end" => return Some(request),
                _ => return None,
            }
        }
        None
    }
}

fn from_hexadecimal(digits: &str) -> Option<OsString> {
    let mut bytes = Vec::new();
    for start in (0..digits.len()).step_by(2) {
        bytes.push(u8::from_str_radix(digits.get(start..start + 2)?, 16).ok()?);
    }
    Some(OsString::from_vec(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_request_is_read_back() {
        let named = |name: &str, text: &[u8]| NamedText {
            name: name.into(),
            text: OsString::from_vec(text.to_vec()),
        };
        let request = Request {
            is_hip: true,
            folder: "/a b".into(),
            source: named("", b"end\n\xff"),
            headers: vec![named("a.h", b""), named("b/c.h", b"int x;")],
            options: vec!["-DA=1 2".into(), "".into()],
            name_expressions: vec!["f<int, 2>".into()],
        };
        let text = request.to_text();
        let padded = format!("{text}\0\0");
        assert_eq!(Request::from_text(padded.as_bytes()), Some(request));
        for length in 0..text.len() - 1 {
            assert_eq!(Request::from_text(&text.as_bytes()[..length]), None);
        }
    }
}
