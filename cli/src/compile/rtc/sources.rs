//! Puts a program's texts in files, where the compiler and later the report can read them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use scabbard_abi::rtc::{NamedText, Request};

use crate::cache;

/// `#include` has no way to spell these.
const UNSPEAKABLE: [char; 3] = ['"', '\n', '\r'];

/// Returns the words of a compiler command that reads them all, and then `ending`.
pub(super) fn write(
    request: &Request,
    defaults_to_the_device: bool,
    ending: &str,
    scratch: &Path,
) -> Result<Vec<OsString>> {
    let mut words: Vec<OsString> = Vec::new();
    for header in &request.headers {
        let folder = write_header(header)?;
        // Programs supply stand-ins for standard headers, since NVRTC has none. Clang's own code
        // needs the real ones, so only an include in quotes prefers the program's.
        for flag in ["-iquote", "-idirafter"] {
            words.extend([flag.into(), folder.clone().into()]);
        }
    }
    let named_folder = Path::new(&request.source.name).parent();
    let beside_the_source = Path::new(".").join(named_folder.unwrap_or("".as_ref()));
    words.extend(["-idirafter".into(), beside_the_source.into()]);

    let mut text = format!("#include \"{}\"\n", file_with(&request.source)?.display());
    if defaults_to_the_device {
        let pragma = "#pragma clang force_cuda_host_device";
        text = format!("{pragma} begin\n{text}{pragma} end\n");
    }
    if request.is_hip {
        text.insert_str(0, "#include <hip/hip_runtime.h>\n");
    }
    text += ending;
    let whole = scratch.join("program");
    std::fs::write(&whole, text)?;
    let language = if request.is_hip { "-xhip" } else { "-xcuda" };
    words.extend([language.into(), whole.into()]);
    Ok(words)
}

/// So that findings name the user's own file, if the text came from the one that it is named after.
fn file_with(source: &NamedText) -> Result<PathBuf> {
    let text = source.text.as_bytes();
    let named = Path::new(&source.name);
    if named.is_file() && std::fs::read(named).is_ok_and(|bytes| bytes == text) {
        let path = std::path::absolute(named)?;
        if path.to_str().is_some_and(|it| !it.contains(UNSPEAKABLE)) {
            return Ok(path);
        }
    }
    let name = named.file_name().unwrap_or("default_program".as_ref());
    cache::users_file(&name.to_string_lossy().replace(UNSPEAKABLE, "_"), text)
}

/// Returns the folder in which its name finds it.
fn write_header(header: &NamedText) -> Result<PathBuf> {
    let name = Path::new(&header.name);
    ensure!(
        name.is_relative() && name.file_name().is_some(),
        "a header that is given as text cannot be named `{}`: use a relative path",
        name.display()
    );
    // A name that climbs is looked for in a folder that is deep enough for that.
    let climbs = name.components().filter(|it| *it == Component::ParentDir);
    let depth = "inner/".repeat(climbs.count());
    let relative = format!("{depth}{}", name.display());
    let path = cache::users_file(&relative, header.text.as_bytes())?;
    let path = path.as_os_str().as_bytes();
    let folder = &path[..path.len() - relative.len() + depth.len()];
    Ok(std::ffi::OsStr::from_bytes(folder).into())
}
