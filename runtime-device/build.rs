use std::path::Path;
use std::process::Command;

/// The oldest that the recorder needs. The plugin replaces these with the program's own.
const TARGETS: [(&str, &[&str]); 2] = [
    ("nvptx", &["--target=nvptx64-nvidia-cuda", "-march=sm_70", "--cuda-feature=+ptx63"]),
    ("amdgpu", &["--target=amdgcn-amd-amdhsa", "-Xclang", "-mcode-object-version=none"]),
];

fn main() {
    println!("cargo::rerun-if-changed=c");
    let clang = std::env::var("DEP_SCABBARD_IR_CLANG").expect("scabbard-ir names the compiler");
    let out = std::env::var("OUT_DIR").expect("cargo sets OUT_DIR");
    for (name, flags) in TARGETS {
        let status = Command::new(&clang)
            .args(flags)
            .args(["-std=gnu23", "-O2", "-ffreestanding", "-nogpulib", "-Wall", "-Wextra", "-Werror", "-emit-llvm"])
            .args(["-c", "c/recorder.c", "-o"])
            .arg(Path::new(&out).join(format!("{name}.bc")))
            .status();
        assert!(status.is_ok_and(|status| status.success()), "{clang} could not compile the recorder for {name}");
    }
}
