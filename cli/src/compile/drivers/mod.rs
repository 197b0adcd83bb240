//! Translates nvcc's and hipcc's command lines into clang's.
//!
//! An option of nvcc's that has no equivalent is an error that names it, unless the command asks
//! for unknown options to be passed on.

mod nvcc_options;
mod values;

use std::ffi::OsString;

use anyhow::{Context, Result, bail};

use self::nvcc_options::{Meaning, find_option};
use self::values::{split, split_outside_quotes};
use super::response::{Syntax, expand_response_files, read_words};

/// These are not flags of clang's: `CompilerInvocation` takes them out. Unlike clang++, the
/// vendors' drivers compile `.c` as C, and the GPUs that they name are not for OpenMP.
pub(super) const FROM_A_GPU_DRIVER: &str = "--scabbard-from-a-gpu-driver";
pub(super) const HOST_COMPILER: &str = "--scabbard-host-compiler";
pub(super) const DEVICE_LINK: &str = "--scabbard-device-link";

/// `depth` is the number of files of options that led to these, and `was_forwarding` is whether one
/// of those asked for unknown options to be passed on.
fn from_nvcc(
    arguments: Vec<OsString>,
    depth: usize,
    was_forwarding: bool,
) -> Result<Vec<OsString>> {
    let mut arguments = expand_response_files(arguments, depth)?;
    let asks_to_forward = |word: &OsString| {
        let word = word.to_string_lossy();
        word.ends_with("-forward-unknown-to-host-compiler")
            || word.ends_with("-forward-unknown-opts")
    };
    let is_forwarding = was_forwarding || arguments.iter().any(asks_to_forward);
    arguments.retain(|word| !asks_to_forward(word));

    let mut translated = Vec::new();
    let mut arguments = arguments.into_iter();
    while let Some(argument) = arguments.next() {
        let word = argument.to_string_lossy().into_owned();
        let Some((meaning, attached)) = find_option(&word) else {
            if word.starts_with('-') && !is_forwarding {
                bail!("nvcc's option `{word}` has no equivalent in clang");
            }
            translated.push(argument);
            continue;
        };
        let value = match attached {
            Some(value) => value.to_owned(),
            None if meaning.takes_a_value() => {
                let next = arguments
                    .next()
                    .with_context(|| format!("`{word}` needs a value"))?;
                next.to_string_lossy().into_owned()
            }
            None => String::new(),
        };
        match meaning {
            Meaning::Flags(flags) => translated.extend(split(flags).map(OsString::from)),
            Meaning::IgnoredValue => {}
            Meaning::Joined(flag) => translated.push(format!("{flag}{value}").into()),
            Meaning::List(flag) => {
                for item in split_outside_quotes(&value, &[',']) {
                    translated.push(format!("{flag}{item}").into());
                }
            }
            Meaning::OptionsFiles => {
                for file in split_outside_quotes(&value, &[',']) {
                    let words = read_words(file.as_ref(), Syntax::Nvcc, depth)?;
                    translated.extend(from_nvcc(words, depth + 1, is_forwarding)?);
                }
            }
            Meaning::Special(translate) => {
                let Some(flags) = translate(&value) else {
                    bail!("nvcc's option `{word}` has no equivalent in clang for `{value}`");
                };
                translated.extend(flags.into_iter().map(OsString::from));
            }
        }
    }
    Ok(translated)
}

/// hipcc passes nearly everything on to clang, but takes C++ and CUDA files for HIP, and optimises
/// by default.
fn from_hipcc(arguments: Vec<OsString>) -> Result<Vec<OsString>> {
    let mut translated = vec!["-O3".into()];
    let mut language_is_given = false;
    for argument in expand_response_files(arguments, 0)? {
        let word = argument.to_string_lossy().into_owned();
        let is_source = !word.starts_with('-')
            && [".cpp", ".cxx", ".cc", ".cu"]
                .iter()
                .any(|extension| word.ends_with(extension));
        language_is_given |= word.starts_with("-x");
        match word.strip_prefix("--amdgpu-target=") {
            Some(names) => translated.push(format!("--offload-arch={names}").into()),
            None if word == "--genco" => {
                bail!("hipcc's option `{word}` has no equivalent: a code object cannot be traced")
            }
            None if word == "-use_fast_math" => translated.push("-ffast-math".into()),
            None if is_source && !language_is_given => {
                translated.extend(["-xhip".into(), argument, "-xnone".into()])
            }
            None => translated.push(argument),
        }
    }
    Ok(translated)
}

pub(super) fn from_nvcc_line(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut words = from_nvcc(arguments.to_vec(), 0, false)?;
    // The build's `-Werror` was meant for other compilers' warnings than clang's.
    words.retain(|word| !word.as_encoded_bytes().starts_with(b"-Werror"));
    words.push(FROM_A_GPU_DRIVER.into());
    Ok(words)
}

pub(super) fn from_hipcc_line(arguments: &[OsString]) -> Result<Vec<OsString>> {
    let mut words = from_hipcc(arguments.to_vec())?;
    words.push(FROM_A_GPU_DRIVER.into());
    Ok(words)
}
