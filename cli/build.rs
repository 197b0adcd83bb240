//! Builds the files that the command carries inside itself.

use std::collections::BTreeMap;
use std::env::var_os;
use std::path::{Path, PathBuf};
use std::process::Command;

const LLVM_VERSIONS: std::ops::RangeInclusive<u32> = 18..=22;

fn run(command: &mut Command) {
    assert!(
        command.status().is_ok_and(|status| status.success()),
        "{command:?} failed"
    );
}

fn shared_library(source: &str, output: PathBuf) {
    let is_cpp = source.ends_with(".cpp");
    let mut compiler = cc::Build::new().cpp(is_cpp).get_compiler().to_command();
    if is_cpp {
        compiler.arg("-std=c++17");
    }
    compiler.args(["-D_GNU_SOURCE", "-shared", "-s", source, "-ldl", "-o"]);
    run(compiler.arg(output));
}

/// The installations that have both clang and LLVM's headers, by what their plugins are to be
/// called: the major version, or if another installation has taken that, the whole version.
fn llvms() -> BTreeMap<String, PathBuf> {
    let mut prefixes = Vec::new();
    if let Some(named) = var_os("SCABBARD_LLVM") {
        prefixes.push(PathBuf::from(named));
    } else {
        for version in LLVM_VERSIONS {
            prefixes.push(format!("/usr/lib/llvm-{version}").into());
        }
        let rocm = var_os("ROCM_PATH").unwrap_or("/opt/rocm".into());
        prefixes.push(PathBuf::from(rocm).join("llvm"));
    }
    let mut found = BTreeMap::new();
    for prefix in prefixes {
        let has_headers = prefix.join("include/llvm/Passes/PassBuilder.h").exists();
        if has_headers
            && let Some((major, whole)) = version_of(&prefix)
            && LLVM_VERSIONS.contains(&major)
        {
            let major = major.to_string();
            let name = if found.contains_key(&major) {
                whole
            } else {
                major
            };
            found.insert(name, prefix);
        }
    }
    found
}

/// The major version, and the whole one without any suffix.
fn version_of(prefix: &Path) -> Option<(u32, String)> {
    let mut clang = Command::new(prefix.join("bin/clang"));
    let printed = clang.arg("-dumpversion").output().ok()?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    let whole = printed.trim_end().trim_end_matches(char::is_alphabetic);
    Some((whole.split('.').next()?.parse().ok()?, whole.to_owned()))
}

fn cargo_build(out: &Path, packages: &[&str]) -> Command {
    let mut cargo = Command::new(var_os("CARGO").expect("cargo sets CARGO"));
    cargo.args(["build", "--release", "--locked", "--target-dir"]);
    cargo.arg(out.join("target"));
    for name in packages {
        cargo.arg(format!("--package=scabbard-{name}"));
    }
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo
}

/// `cargo install` installs only programs, and a package cannot yet depend on another's shared
/// library.
fn libraries(out: &Path) -> Vec<(String, PathBuf)> {
    let built = out.join("target/release");
    run(&mut cargo_build(
        out,
        &["runtime", "cpu-device", "cpu-libraries"],
    ));
    let mut files = Vec::new();
    for name in [
        "libscabbard_runtime.so",
        "libscabbard_cpu_device.so",
        "libscabbard_cpu_libraries.so",
    ] {
        files.push((name.to_owned(), built.join(name)));
    }
    let llvms = llvms();
    if llvms.is_empty() {
        println!(
            "cargo::warning=no LLVM 18 to 22 with its headers was found, so this build can verify \
             traces but not compile"
        );
    }
    for (version, prefix) in llvms {
        let name = format!("libscabbard_plugin_{version}.so");
        run(cargo_build(out, &["plugin"]).env("SCABBARD_LLVM", prefix));
        std::fs::copy(built.join("libscabbard_plugin.so"), out.join(&name))
            .expect("OUT_DIR is writable");
        files.push((name.clone(), out.join(name)));
    }
    files
}

fn main() {
    let out = PathBuf::from(var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=native");
    shared_library("native/loader.cpp", out.join("libinstr.so"));
    shared_library("native/intercept.c", out.join("libscabbard_intercept.so"));
    let mut rows = String::new();
    if var_os("CARGO_FEATURE_BUNDLED").is_some() {
        println!("cargo::rerun-if-env-changed=SCABBARD_LLVM");
        for folder in [
            "cpu-device",
            "instrument",
            "ir",
            "plugin",
            "ptx",
            "routines",
            "runtime-device",
            "runtime-host",
            "summary",
        ] {
            println!("cargo::rerun-if-changed=../{folder}");
        }
        for (name, path) in libraries(&out) {
            rows += &format!("({name:?}, include_bytes!({path:?})),");
        }
    }
    std::fs::write(out.join("libraries.rs"), format!("&[{rows}]")).expect("OUT_DIR is writable");
}
