//! What an installation needs besides the command.

use std::ffi::OsStr;
use std::path::Path;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::CommandFactory;
use clap_complete::Shell;
use scabbard_api::Vendor;

use crate::compile::{EMPTY_LIBRARIES, Packages, Toolkit, VENDOR_LIBRARIES, VendorLibrary};
use crate::{arguments, cache};

const TOOLKITS: &str = concat!(
    include_str!("../../scripts/lib/apt.sh"),
    include_str!("../../scripts/lib/toolkits.sh")
);
/// Each has a folder of its own in the cache.
const KITS: [&str; 6] = ["cuda", "cuda12", "hip", "nccl", "nvshmem", "opencl"];

/// What `scabbard setup` takes.
pub(crate) fn names() -> Vec<&'static str> {
    let mut names = KITS.to_vec();
    names.extend(VENDOR_LIBRARIES.iter().map(|library| library.name));
    names
}

/// Does nothing if the machine has one of its own.
pub(crate) fn set_up(name: &str) -> Result<()> {
    if let Some(library) = VendorLibrary::named(name) {
        return set_up_headers(library);
    }
    let is_elsewhere = |vendor| Toolkit::find(vendor, None).is_ok_and(|it| !it.is_in_the_cache());
    let is_installed = match name {
        "cuda" => is_elsewhere(Vendor::Cuda),
        "hip" => is_elsewhere(Vendor::Hip),
        "nccl" | "nvshmem" => std::env::var_os(format!("{}_HOME", name.to_uppercase())).is_some(),
        _ => false,
    };
    if is_installed {
        return Ok(());
    }
    let root = cache::folder()?.join(name);
    run_script(&["provide".as_ref(), name.as_ref(), root.as_ref()])
        .with_context(|| format!("`{name}` was not installed"))?;
    if name.starts_with("cuda") {
        let toolkit = Toolkit { root };
        add_placeholders(&toolkit)?;
        // Code asks whether these headers exist, so they cannot wait until one is missed.
        headers(
            &toolkit,
            VendorLibrary::named("nvtx").expect("it has a row"),
        )?;
    }
    Ok(())
}

fn set_up_headers(library: &VendorLibrary) -> Result<()> {
    set_up(library.vendor().prefix())?;
    let mut toolkits = vec![Toolkit::find(library.vendor(), None)?];
    if library.vendor() == Vendor::Cuda {
        toolkits.extend(Toolkit::cached_cuda_12());
    }
    for toolkit in toolkits.iter().filter(|toolkit| toolkit.is_in_the_cache()) {
        headers(toolkit, library)?;
    }
    Ok(())
}

/// Fetches it first if need be.
pub(crate) fn cuda_12() -> Result<Toolkit> {
    if let Some(toolkit) = Toolkit::cached_cuda_12()
        && toolkit.package_of_part("nvtx-headers").is_some()
    {
        return Ok(toolkit);
    }
    set_up("cuda12")?;
    Toolkit::cached_cuda_12().context("`cuda12` was not installed")
}

pub(crate) fn headers(toolkit: &Toolkit, library: &VendorLibrary) -> Result<()> {
    for name in library.needs {
        headers(toolkit, VendorLibrary::named(name).expect("it has a row"))?;
    }
    let how = match library.packages {
        Packages::Wheels { .. } => "headers_of_wheels",
        Packages::Debian(_) => "headers_of_packages",
    };
    add_part(toolkit, library, "headers", how)
}

/// The real one, for a GPU.
pub(crate) fn library(toolkit: &Toolkit, wanted: &VendorLibrary) -> Result<()> {
    for name in wanted.needs {
        library(toolkit, VendorLibrary::named(name).expect("it has a row"))?;
    }
    add_part(toolkit, wanted, "library", "libraries_of_wheels")
}

/// `how` is the function of the script that gathers the part's files.
fn add_part(toolkit: &Toolkit, library: &VendorLibrary, kind: &str, how: &str) -> Result<()> {
    let package = match library.packages {
        Packages::Wheels { cuda_13, .. } if toolkit.is_cuda_13() => cuda_13,
        Packages::Wheels { cuda_12, .. } => cuda_12,
        Packages::Debian(package) => package,
    };
    let part = format!("{}-{kind}", library.name);
    // The script would find this too, but only after taking a lock, which needs a writable cache.
    if toolkit.package_of_part(&part).as_deref() == Some(package) {
        return Ok(());
    }
    let root = toolkit.root.as_ref();
    run_script(&[
        "add_part".as_ref(),
        root,
        part.as_ref(),
        how.as_ref(),
        package.as_ref(),
    ])
    .with_context(|| format!("{}'s {kind} could not be fetched", library.name))
}

/// CMake makes a target such as `CUDA::cublas` only if it finds a file for it, long before any link
/// could fetch the library. These files are empty, and a link replaces them. Returns their folder.
pub(crate) fn add_placeholders(cuda: &Toolkit) -> Result<PathBuf> {
    let mut names = vec!["cuda", "nvidia-ml"];
    names.extend(EMPTY_LIBRARIES);
    for library in VENDOR_LIBRARIES
        .iter()
        .filter(|it| it.vendor() == Vendor::Cuda)
    {
        names.push(library.name);
        names.extend(library.link_names);
    }
    let folder = cuda.root.join("lib/stubs");
    for name in names {
        let shared: &[u8] = b"/* A placeholder, which a link under Scabbard replaces. */\n";
        let files = [
            (format!("lib{name}.so"), shared),
            (format!("lib{name}_static.a"), b"!<arch>\n"),
        ];
        for (file, content) in files {
            if !folder.join(&file).exists() {
                cache::write(&folder.join(file), content)?;
            }
        }
    }
    Ok(folder)
}

/// Runs one function of the script. A compile's own input and output are kept from it.
fn run_script(words: &[&OsStr]) -> Result<()> {
    let script = format!("{TOOLKITS}\n\"$@\"");
    let status = Command::new("bash")
        .args(["-euo", "pipefail", "-c", &script, "scabbard"])
        .args(words)
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status();
    ensure!(
        status.context("cannot run bash")?.success(),
        "the download or its unpacking failed"
    );
    Ok(())
}

/// The manual pages and the shells' completions, as they lie under a prefix's `share`.
pub(crate) fn write_help(share: &Path) -> Result<()> {
    let mut command = arguments::Subcommand::command();
    for (shell, folder) in [
        (Shell::Bash, "bash-completion/completions"),
        (Shell::Zsh, "zsh/site-functions"),
        (Shell::Fish, "fish/vendor_completions.d"),
    ] {
        let folder = share.join(folder);
        std::fs::create_dir_all(&folder)?;
        clap_complete::generate_to(shell, &mut command, "scabbard", folder)?;
    }
    let manuals = share.join("man/man1");
    std::fs::create_dir_all(&manuals)?;
    clap_mangen::generate_to(arguments::Subcommand::command(), manuals)?;
    Ok(())
}
