//! `scabbard doctor`: what this machine has, what it lacks, and whether a check works.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use scabbard_api::Vendor;

use crate::compile::{self, Compiler, LLVM_VERSIONS, Toolkit, VENDOR_LIBRARIES, VendorLibrary};
use crate::{CLEAN, COULD_NOT_CHECK, FINDINGS, home};

const PROGRAM: &str = "__global__ void set(int* x) { *x = 1; }
int main() { int* x; ALLOCATE((void**)&x, 4); set<<<1, 1>>>(x); *x = 2; }";

/// Returns whether all is well.
fn say(topic: &str, outcome: Result<String>) -> bool {
    match &outcome {
        Ok(text) => println!("ok       {topic}: {text}"),
        Err(error) => println!("missing  {topic}: {error:#}"),
    }
    outcome.is_ok()
}

pub(crate) fn examine() -> u8 {
    say("Scabbard's libraries", home::folder().map(shown));
    for version in LLVM_VERSIONS {
        let path = Compiler::of_version(version).map(|compiler| shown(compiler.path));
        // An older one is worth a word only if it is there.
        let is_absent = path
            .as_ref()
            .is_err_and(|why| why.to_string().starts_with("no clang"));
        if version == LLVM_VERSIONS[0] || !is_absent {
            say(&format!("clang {version}"), path);
        }
    }
    let mut has_tried = false;
    let mut have_all_worked = true;
    for (vendor, title, maker) in [
        (Vendor::Cuda, "CUDA", "NVIDIA"),
        (Vendor::Hip, "HIP", "AMD"),
    ] {
        let has_toolkit = examine_toolkit(vendor, title);
        say(&format!("{maker} GPUs"), gpus(vendor));
        if has_toolkit {
            has_tried = true;
            have_all_worked &= say(
                &format!("A check of a {title} program"),
                try_a_check(vendor),
            );
        }
    }
    say("MPI", mpi_wrappers());
    say(
        "OpenCL devices",
        compile::kernels::vendors().map(|(folder, _)| shown(folder)),
    );
    if has_tried && have_all_worked {
        CLEAN
    } else {
        COULD_NOT_CHECK
    }
}

/// Returns whether there is one.
fn examine_toolkit(vendor: Vendor, title: &str) -> bool {
    let toolkit = match Toolkit::find(vendor, None) {
        Ok(toolkit) => toolkit,
        Err(error) => return say(title, Err(error)),
    };
    say(title, Ok(described(&toolkit, vendor)));
    if vendor == Vendor::Cuda && toolkit.is_cuda_13() {
        let older = Toolkit::cached_cuda_12().map(|older| described(&older, vendor));
        let advice = if toolkit.is_in_the_cache() {
            "it is fetched when a source needs it, or by `scabbard setup cuda12`"
        } else {
            "it is fetched and used if SCABBARD_CUDA is 12"
        };
        say("CUDA 12, for older code", older.context(advice));
    }
    let libraries = VENDOR_LIBRARIES.iter().filter(|it| it.vendor() == vendor);
    let (present, absent): (Vec<_>, Vec<_>) = libraries.partition(|it| toolkit.has_headers_of(it));
    let listed = |libraries: Vec<&VendorLibrary>| {
        let names: Vec<_> = libraries.iter().map(|library| library.name).collect();
        names.join(", ")
    };
    let topic = format!("{title} libraries' headers");
    if !present.is_empty() {
        say(&topic, Ok(listed(present)));
    }
    if !absent.is_empty() {
        let advice = if toolkit.is_in_the_cache() {
            "Each is fetched when a build needs it, or by `scabbard setup NAME`"
        } else {
            "Only programs that include them need them"
        };
        say(&topic, Err(anyhow!("{}. {advice}", listed(absent))));
    }
    true
}

fn described(toolkit: &Toolkit, vendor: Vendor) -> String {
    let root = toolkit.root.display();
    match toolkit.version(vendor) {
        Some((major, minor)) => format!("{root} (version {major}.{minor})"),
        None => root.to_string(),
    }
}

fn shown(path: PathBuf) -> String {
    path.display().to_string()
}

fn gpus(vendor: Vendor) -> Result<String> {
    ensure!(
        compile::has_gpu(vendor),
        "none has a driver here, so `run` will use the CPU device"
    );
    Ok(Compiler::find()?.native_architectures(vendor)?.join(", "))
}

fn mpi_wrappers() -> Result<String> {
    let folders = crate::search_path();
    let mut found = Vec::new();
    for name in ["mpicc", "mpicc.mpich", "mpicc.openmpi", "oshcc"] {
        let mut candidates = folders.iter().map(|folder| folder.join(name));
        if let Some(path) = candidates.find(|path| path.exists()) {
            found.push(shown(path));
        }
    }
    ensure!(
        !found.is_empty(),
        "no `mpicc` is on PATH. Only MPI programs need one: install MPICH or Open MPI"
    );
    Ok(found.join(", "))
}

fn try_a_check(vendor: Vendor) -> Result<String> {
    let folder = crate::temporary_folder()?;
    let (name, prelude) = match vendor {
        Vendor::Cuda => ("race.cu", "#define ALLOCATE cudaMallocHost"),
        Vendor::Hip => (
            "race.hip",
            "#include <hip/hip_runtime.h>\n#define ALLOCATE hipHostMalloc",
        ),
    };
    std::fs::write(folder.path().join(name), format!("{prelude}\n{PROGRAM}"))?;
    let output = Command::new(std::env::current_exe()?)
        .arg("run")
        .arg(folder.path().join(name))
        .output()?;
    ensure!(
        output.status.code() == Some(FINDINGS.into()),
        "its race was not found:\n{}",
        String::from_utf8_lossy(&output.stderr).trim_end()
    );
    Ok("its race was found".into())
}
