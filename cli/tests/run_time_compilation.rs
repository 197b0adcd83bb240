//! NVRTC, hipRTC, modules, and programs that open the driver by name.

mod support;

use std::path::{Path, PathBuf};
use std::process::Command;

use support::{Folder, Outcome, findings, marked, root};

const BINDINGS: [&str; 2] = ["cuda-bindings==13.0.3", "cuda-pathfinder==1.10.2"];

fn compiles_loads_and_checks(flags: &str) {
    let source = root().join("tests/programs/run_time_compilation.cpp");
    let source = std::fs::read_to_string(source).unwrap();
    let folder = Folder::with("a.cpp", &source);
    folder.write("headers/on_disk.h", "#define FROM_DISK 100");
    folder
        .scabbard(&format!("instr --device cpu clang a.cpp {flags}"))
        .exits(0);

    let fixed = folder.scabbard("check ./a.out fixed").exits(0);
    fixed.says("first 1111").says("second 1113");
    let buggy = folder.scabbard("check --format json ./a.out buggy");
    let lines = vec![marked(&source, "write"), marked(&source, "read")];
    assert_eq!(support::lines_of(&buggy.exits(1).json()), [lines]);

    // The cache notices a header's change, and so does code that the program has kept.
    folder.write("headers/on_disk.h", "#error it has changed");
    let kept = folder.scabbard("check ./a.out kept").exits(2);
    kept.says("cannot compile `fill.cu`").says("it has changed");

    let rejected = folder.scabbard("check ./a.out reject").exits(0);
    rejected
        .says("RTC_ERROR_COMPILATION")
        .says("broken.cu:2:23: error: use of undeclared identifier")
        .says("`broken.cu` did not compile at run time, so its kernels are not checked");
    let foreign = folder.scabbard("check ./a.out foreign").exits(2);
    foreign
        .says("ModuleLoadData` was given PTX or machine code")
        .says("incomplete");
}

#[test]
fn nvrtc_and_the_driver_api() {
    compiles_loads_and_checks("-lnvrtc -lcuda");
}

#[test]
fn hiprtc_and_modules() {
    compiles_loads_and_checks("-DHIP -lhiprtc -lamdhip64");
}

/// The folder with NVIDIA's bindings, which are downloaded once.
fn bindings() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(BINDINGS.join(","));
    if !folder.join("cuda").exists() {
        let mut pip = Command::new("python3");
        pip.args("-m pip install -q --no-deps --no-compile --target".split(' '));
        Outcome::of(pip.arg(&folder).args(BINDINGS)).exits(0);
    }
    folder
}

#[test]
fn a_kernel_from_python_is_checked() {
    let example = std::fs::read_to_string(root().join("examples/missing_barrier.py")).unwrap();
    let bindings = bindings();
    let check = |script: &str| {
        let folder = Folder::with("a.py", script);
        let mut command = folder.scabbard_command();
        command.args(["check", "--format", "json", "python3", "a.py"]);
        command.env("PYTHONPATH", &bindings);
        Outcome::of(command.env("SCABBARD_DEVICE", "cpu"))
    };
    let line_of = |text| 1 + example.lines().position(|it| it.contains(text)).unwrap() as u64;
    let race = vec![line_of("tile[threadIdx.x] ="), line_of("= tile[255")];
    let found = findings(&check(&example).exits(1).json());
    assert!(found.contains(&("data-race".into(), race)), "{found:?}");

    let fixed = example.replace("// __syncthreads", "__syncthreads");
    check(&fixed)
        .exits(0)
        .says("the first value is 255")
        .says("the interpreter's or main program's own accesses");

    // Python could touch this memory while the kernel runs, and that would not be seen.
    let managed = fixed.replace("cuMemAlloc(size)", "cuMemAllocManaged(size, 1)");
    check(&managed).exits(2).says("may race with work");
}
