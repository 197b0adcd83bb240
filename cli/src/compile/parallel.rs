//! Finds MPI, OpenSHMEM, NCCL and NVSHMEM for the commands that drive clang themselves.

use std::env::var_os;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::source::joined;

/// A library with a compiler wrapper, and a launcher beside that.
#[derive(Clone, Copy)]
struct Wrapped {
    variable: &'static str,
    wrapper: &'static str,
    launcher: &'static str,
}

const MPI: Wrapped = Wrapped {
    variable: "MPICC",
    wrapper: "mpicc",
    launcher: "mpirun",
};
const SHMEM: Wrapped = Wrapped {
    variable: "OSHCC",
    wrapper: "oshcc",
    launcher: "oshrun",
};
/// Open MPI refuses root and more ranks than cores, and its memory hooks crash OpenSHMEM programs
/// as they exit.
const OPEN_MPI_DEFAULTS: [(&str, &str); 6] = [
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
    ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
    ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("OMPI_MCA_memory", "^patcher"),
];

impl Wrapped {
    fn wrapper(self) -> PathBuf {
        crate::path_from_variable(self.variable).unwrap_or(self.wrapper.into())
    }

    /// None if it is not installed.
    fn flags(self) -> Result<Vec<String>> {
        let flags = flags_of_wrapper(&self.wrapper());
        let is_named = self.wrapper() != Path::new(self.wrapper);
        ensure!(
            flags.is_some() || !is_named,
            "{} is {}, which does not run",
            self.variable,
            self.wrapper().display()
        );
        Ok(flags.unwrap_or_default())
    }
}

/// Its headers and libraries. `None` if it does not run.
pub(super) fn flags_of_wrapper(wrapper: &Path) -> Option<Vec<String>> {
    let shown = Command::new(wrapper).arg("-show").output().ok()?;
    if !shown.status.success() {
        return None;
    }
    let mut flags = Vec::new();
    for word in shlex::split(&String::from_utf8_lossy(&shown.stdout)).unwrap_or_default() {
        if let Some(folder) = word.strip_prefix("-I") {
            flags.push(format!("-isystem{folder}"));
        } else if word.starts_with("-L") || word.starts_with("-l") || word.starts_with("-Wl,") {
            flags.push(word);
        }
    }
    Some(flags)
}

/// They go after the user's own flags, which therefore win. A program is linked only with what it
/// calls.
pub(crate) fn flags() -> Result<Vec<OsString>> {
    let mut flags: Vec<OsString> = vec![
        "-DOMPI_SKIP_MPICXX".into(),
        "-DMPICH_SKIP_MPICXX".into(),
        // Open MPI's libraries leave symbols to others that they do not name.
        "-Wl,--allow-shlib-undefined,--push-state,--as-needed".into(),
    ];
    for library in [MPI, SHMEM] {
        flags.extend(library.flags()?.into_iter().map(OsString::from));
    }
    flags.push("-Wl,--pop-state".into());

    let named = ["NCCL_HOME", "NVSHMEM_HOME"].into_iter().filter_map(var_os);
    let mut roots: Vec<PathBuf> = named.map(PathBuf::from).collect();
    if let Ok(cache) = crate::cache::folder() {
        roots.extend([cache.join("nccl"), cache.join("nvshmem")]);
    }
    for root in roots {
        let headers = root.join("include");
        if headers.is_dir() {
            flags.push(joined("-isystem", &headers));
        }
    }
    Ok(flags)
}

/// The modules and libraries of the Fortran wrapper that is beside MPI's C one, if there is one.
pub(super) fn fortran_flags() -> Result<Vec<OsString>> {
    let wrapper = MPI.wrapper();
    let name = wrapper.file_name().unwrap_or_default().to_string_lossy();
    let wrapper = wrapper.with_file_name(name.replacen(MPI.wrapper, "mpif90", 1));
    // Most programs give `mpif.h`'s routines buffers of several types.
    let mut flags: Vec<OsString> = vec!["-fallow-argument-mismatch".into()];
    for flag in flags_of_wrapper(&wrapper).unwrap_or_default() {
        // gfortran looks for modules only in the folders of `-I`.
        flags.push(flag.replacen("-isystem", "-I", 1).into());
    }
    // Other languages' files need their headers. OpenSHMEM's libraries would bring a second MPI.
    for flag in self::flags()? {
        if flag.as_encoded_bytes().starts_with(b"-isystem")
            || flag.as_encoded_bytes().starts_with(b"-D")
        {
            flags.push(flag);
        }
    }
    Ok(flags)
}

/// The words that come between `env` and the program, to start it on so many ranks.
pub(crate) fn launcher(program: &Path, ranks: u32) -> Result<Vec<OsString>> {
    let library = if super::objects::imports(program, &["shmem_init", "start_pes"])? {
        SHMEM
    } else {
        MPI
    };
    let wrapper = library.wrapper();
    let name = wrapper.file_name().unwrap_or_default().to_string_lossy();
    let (_, suffix) = name.split_once(library.wrapper).with_context(|| {
        format!(
            "no launcher is known for {}: use `instr` and `trace` with your own",
            wrapper.display()
        )
    })?;
    let launcher = wrapper.with_file_name(format!("{}{suffix}", library.launcher));
    let mut words: Vec<OsString> = Vec::new();
    for (name, value) in OPEN_MPI_DEFAULTS {
        if var_os(name).is_none() {
            words.push(format!("{name}={value}").into());
        }
    }
    words.extend([launcher.into(), "-n".into(), ranks.to_string().into()]);
    Ok(words)
}
