//! `scabbard build`: instruments a build that knows nothing of it.
//!
//! A folder of links to this program, each named as a compiler, goes first on `PATH`. The settings
//! lie beside them, so a CMake tree that has learnt their paths keeps those. A preloaded library
//! catches compilers named by their full paths.

mod stand_in;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use scabbard_api::Vendor;
use scabbard_trace::METADATA_FILE_VARIABLE;

pub(crate) use self::stand_in::{is_a_stand_in, step_aside};
use crate::arguments::BuildOptions;
use crate::compile::{Driver, Toolkit};
use crate::{aliases, cache, home, install, program};

/// Names the folder. `native/intercept.c` reads it too.
const VARIABLE: &str = "SCABBARD_BUILD";
const SETTINGS: &str = "scabbard-settings";
const INTERCEPTOR: &str = "libscabbard_intercept.so";
/// These get a link even if they are not installed.
const ALWAYS: [&str; 8] = [
    "cc",
    "c++",
    "clang",
    "clang++",
    "nvcc",
    "hipcc",
    "amdclang",
    "amdclang++",
];
/// A build that names no compiler gets one that can be instrumented, and so does an MPI or SHMEM
/// wrapper.
const DEFAULTS: [(&str, &str); 2] = [
    ("cc", "CC OMPI_CC OSHMEM_CC MPICH_CC I_MPI_CC"),
    ("c++", "CXX OMPI_CXX OSHMEM_CXX MPICH_CXX I_MPI_CXX"),
];

pub(crate) fn build(options: &BuildOptions, words: &[OsString]) -> Result<u8> {
    let folder = prepare_folder(options)?;
    let links = folder.join("bin");
    // If the command is itself a compiler, its link is named here, since the search would miss it.
    let own_link = links.join(Path::new(&words[0]).file_name().unwrap_or_default());
    let mut command = if own_link.is_file() {
        Command::new(own_link)
    } else {
        Command::new(&words[0])
    };
    command
        .arg0(&words[0])
        .args(&words[1..])
        .env(VARIABLE, &folder);
    home::prepend(&mut command, "PATH", links);
    home::preload(&mut command, &folder, INTERCEPTOR)?;
    name_compilers_and_toolkits(&mut command)?;
    if let Some(path) = &options.meta_file {
        scabbard_trace::update_metadata(path, None, &[])
            .with_context(|| format!("cannot write {}", path.display()))?;
        command.env(METADATA_FILE_VARIABLE, std::path::absolute(path)?);
    }
    let status = command
        .status()
        .with_context(|| format!("cannot run {}", words[0].display()))?;
    Ok(program::exit_code(status))
}

/// Sets the variables by which a build finds them, except those that the user has set.
fn name_compilers_and_toolkits(command: &mut Command) -> Result<()> {
    let home = aliases::without(aliases::AWKWARD, &home::complete()?)?;
    set_default(command, "SCABBARD_PATH", &home);
    for (compiler, variables) in DEFAULTS {
        for variable in variables.split(' ') {
            set_default(command, variable, compiler);
        }
    }
    let mut prefixes = vec![home];
    for (vendor, variable) in [(Vendor::Cuda, "CUDA_PATH"), (Vendor::Hip, "ROCM_PATH")] {
        if let Ok(toolkit) = Toolkit::find(vendor, None)
            && toolkit.root != Path::new("/usr")
        {
            if vendor == Vendor::Cuda && toolkit.is_in_the_cache() {
                let placeholders = install::add_placeholders(&toolkit)?;
                // CMake's older `FindCUDA` would not look there.
                set_default(command, "CUDA_LIB_PATH", placeholders);
            }
            set_default(command, variable, &toolkit.root);
            prefixes.push(toolkit.root);
        }
    }
    home::prepend(
        command,
        "CMAKE_PREFIX_PATH",
        std::env::join_paths(prefixes)?,
    );
    Ok(())
}

fn set_default(command: &mut Command, variable: &str, value: impl AsRef<OsStr>) {
    if std::env::var_os(variable).is_none() {
        command.env(variable, value);
    }
}

fn prepare_folder(options: &BuildOptions) -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let settings = options.as_words();
    let interceptor = include_bytes!(concat!(env!("OUT_DIR"), "/libscabbard_intercept.so"));
    let folder = cache::lasting_subfolder((&program, &settings, interceptor))?;
    if !folder.join(SETTINGS).exists() {
        cache::write(&folder.join(INTERCEPTOR), interceptor)?;
        let words: Vec<_> = settings.iter().map(|word| word.as_bytes()).collect();
        cache::write(&folder.join(SETTINGS), &words.join(&0))?;
    }
    for name in compiler_names() {
        cache::link(&folder.join("bin").join(name), &program)?;
    }
    Ok(folder)
}

/// A wrapper needs no link, since the compiler that it starts has one.
fn compiler_names() -> Vec<OsString> {
    let mut names = ALWAYS.map(OsString::from).to_vec();
    for folder in crate::search_path() {
        for path in crate::paths_in(&folder) {
            if Driver::of(&path).is_some_and(|driver| driver != Driver::Wrapper) {
                names.push(path.file_name().unwrap_or_default().to_owned());
            }
        }
    }
    names
}
