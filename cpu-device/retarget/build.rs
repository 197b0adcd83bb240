use std::path::Path;
use std::process::Command;

/// The builtins are C because they must be bitcode of the plugin's own LLVM, which rustc's need not
/// be.
fn main() {
    println!("cargo::rerun-if-changed=builtins");
    let clang = std::env::var("DEP_SCABBARD_IR_CLANG").expect("scabbard-ir names the compiler");
    let out = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    for name in [
        "copies", "grids", "halves", "heap", "math", "numeric", "ptx", "textures", "threads",
    ] {
        let status = Command::new(&clang)
            .args([
                "-std=gnu23",
                "-O1",
                "-fPIC",
                "-fno-math-errno",
                "-fno-strict-aliasing",
                "-emit-llvm",
                "-c",
            ])
            .args([
                "-Wall",
                "-Wextra",
                "-Werror",
                &format!("builtins/{name}.c"),
                "-o",
            ])
            .arg(Path::new(&out).join(format!("{name}.bc")))
            .status();
        assert!(
            status.is_ok_and(|status| status.success()),
            "{clang} could not compile builtins/{name}.c"
        );
    }
}
