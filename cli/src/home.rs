//! The folder that holds the libraries and the CMake modules: what `SCABBARD_PATH` names.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};

use crate::{aliases, cache};

pub(crate) const RUNTIME: &str = "libscabbard_runtime.so";
pub(crate) const CPU_DEVICE: &str = "libscabbard_cpu_device.so";
pub(crate) const CPU_LIBRARIES: &str = "libscabbard_cpu_libraries.so";

/// Empty unless the build has the feature `bundled`.
const LIBRARIES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/libraries.rs"));
const FOR_OTHER_BUILD_SYSTEMS: &[(&str, &[u8])] = &[
    (
        "scabbard.cmake",
        include_bytes!("../../cmake/scabbard.cmake"),
    ),
    (
        "ScabbardConfig.cmake",
        include_bytes!("../../cmake/ScabbardConfig.cmake"),
    ),
    ("scabbard.h", include_bytes!("../../include/scabbard.h")),
    (
        "libinstr.so",
        include_bytes!(concat!(env!("OUT_DIR"), "/libinstr.so")),
    ),
    // The runtime has no soname, so a program that is linked through this script knows its full
    // path.
    ("libtrace.so", b"INPUT(libscabbard_runtime.so)\n"),
    // The plugin links the device's recorder itself.
    ("libtrace.device.a", b"!<arch>\n"),
];

pub(crate) fn folder() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    if !LIBRARIES.is_empty() {
        // Hashing the libraries themselves would slow every compile.
        let folder = cache::lasting_subfolder((&program, program.metadata()?.modified()?))?;
        for (name, bytes) in LIBRARIES {
            if !folder.join(name).exists() {
                cache::write(&folder.join(name), bytes)?;
            }
        }
        return Ok(folder);
    }
    let beside = program.parent().map(Path::to_owned);
    let named = std::env::var_os("SCABBARD_PATH").map(PathBuf::from);
    for folder in [beside, named].into_iter().flatten() {
        if folder.join(RUNTIME).exists() {
            return Ok(folder);
        }
    }
    bail!(
        "{RUNTIME} is not beside {}: set SCABBARD_PATH to its folder, or install again",
        program.display()
    )
}

/// The same, with all that a build needs to do without the command.
pub(crate) fn complete() -> Result<PathBuf> {
    let folder = folder()?;
    let program = std::env::current_exe()?;
    for (name, bytes) in FOR_OTHER_BUILD_SYSTEMS {
        if std::fs::read(folder.join(name)).ok().as_deref() != Some(bytes) {
            cache::write(&folder.join(name), bytes)?;
        }
    }
    // The second is the name in the original's manual.
    for name in ["scabbard", "scabbard.py"] {
        cache::link(&folder.join(name), &program)?;
    }
    Ok(folder)
}

/// Puts `item` first in a variable that is a list with colons.
pub(crate) fn prepend(command: &mut Command, variable: &str, item: impl Into<OsString>) {
    let mut list = item.into();
    if let Some(rest) = std::env::var_os(variable)
        && !rest.is_empty()
    {
        list.push(":");
        list.push(rest);
    }
    command.env(variable, list);
}

/// The loader's list cannot hold a space, so such a folder goes in its search path instead.
pub(crate) fn preload(command: &mut Command, folder: &Path, name: &str) -> Result<()> {
    let folder = aliases::without(b":;$", folder)?;
    if folder.as_os_str().as_bytes().contains(&b' ') {
        prepend(command, "LD_LIBRARY_PATH", folder);
        prepend(command, "LD_PRELOAD", name);
    } else {
        prepend(command, "LD_PRELOAD", folder.join(name));
    }
    Ok(())
}
