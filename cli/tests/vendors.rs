//! Real builds for GPUs, run against the strict stand-ins for the vendors' libraries that are in
//! `tests/mock_vendor`. Those run no kernel, so these tests are of all that surrounds one.

mod support;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use object::{Object, ObjectSymbol};
use scabbard_api::Vendor;
use scabbard_api::gpu::class_of_undescribed;
use serde_json::Value;
use support::{Folder, Outcome, lines_of, marked, root};

const VENDORS: [Vendor; 2] = [Vendor::Cuda, Vendor::Hip];
const PROGRAM: &str = include_str!("../../tests/mock_vendor/program.cu");

/// The folder with a vendor's stand-in and the program, which all the tests share.
fn built(vendor: Vendor) -> &'static Path {
    static FOLDERS: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    FOLDERS[vendor as usize].get_or_init(|| {
        let name = vendor.prefix();
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mock_{name}"));
        let build = root().join("tests/mock_vendor/build.sh");
        let script = format!("{} {name} {}", quoted(&build), quoted(&folder));
        Folder::new().shell(&script).exits(0);
        folder
    })
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into()
}

struct TracedRun {
    program: Outcome,
    folder: Folder,
}

/// `$built` in the command is that folder.
fn run(vendor: Vendor, command: &str) -> TracedRun {
    let folder = Folder::new();
    let script = format!(
        "built={}; export LD_LIBRARY_PATH=$built:$built/kit/lib MOCK_ROCM=602; {command}",
        quoted(built(vendor))
    );
    let program = folder.shell(&script);
    TracedRun { program, folder }
}

fn run_mode(vendor: Vendor, settings: &str, mode: &str) -> TracedRun {
    let traced = run(
        vendor,
        &format!("{settings} scabbard trace -t out \"$built/app\" {mode}"),
    );
    let log = &traced.program.stderr;
    assert!(!log.contains("mock: refused"), "{log}");
    traced
}

impl TracedRun {
    #[track_caller]
    fn report(&self, program_status: i32, status: i32) -> Value {
        assert_eq!(self.program.status, program_status, "{:?}", self.program);
        let verified = self.folder.scabbard("verif --format json out");
        verified.exits(status).json()
    }

    /// The rest of each of the stand-in's lines of this kind.
    fn logged(&self, kind: &str) -> Vec<&str> {
        let prefix = format!("mock: {kind} ");
        let lines = self.program.stderr.lines();
        lines.filter_map(|it| it.strip_prefix(&prefix)).collect()
    }

    /// Whether the kernel was launched with the program's arguments last, after any hidden ones.
    fn has_launched(&self, kernel: &str, arguments: &str) -> bool {
        let is_it = |line: &&str| line.starts_with(kernel) && line.ends_with(arguments);
        self.logged("launch").iter().any(is_it)
    }
}

#[test]
fn a_variable_that_the_device_code_lacks_does_no_harm() {
    for vendor in VENDORS {
        let traced = run_mode(vendor, "", "launch");
        assert_eq!(traced.report(0, 0)["checked"]["kernels"], 1);
        assert_eq!(traced.logged("variable"), ["counter"]);
    }
}

#[test]
fn a_kernel_that_is_compiled_at_run_time_is_instrumented() {
    for vendor in VENDORS {
        let toolkit = "CUDA_PATH=$built/kit ROCM_PATH=$built/kit";
        let traced = run_mode(vendor, toolkit, "rtc");
        assert_eq!(traced.report(0, 0)["checked"]["kernels"], 2);
        for arguments in ["7 memory 8 1", "7 memory 8 2"] {
            assert!(traced.has_launched("_Z3addIfE", arguments));
        }
        let launches = traced.logged("launch");
        assert!(launches.iter().all(|it| it.contains("__scabbard")));

        let edited = run_mode(vendor, toolkit, "rtc-edited").report(0, 2);
        let why = "`, loaded at run time, since its module is not";
        assert!(edited.to_string().contains(why), "{edited}");
    }
    let rejected = run_mode(Vendor::Cuda, "", "rtc-rejected").report(0, 2);
    let why = "error: only for the vendor";
    assert!(rejected.to_string().contains(why), "{rejected}");
}

#[test]
fn the_last_error_is_what_it_would_be_with_no_tracer() {
    let kept = "after a launch: 101 101 0\nafter an annotation: 101\nafter a bad graph: 1\n\
        and a success: 1\n";
    let overwritten = "after a launch: 0 0 0\nafter an annotation: 101\nafter a bad graph: 1\n\
        and a success: 0\n";
    for (vendor, settings, expected) in [
        (Vendor::Cuda, "", kept),
        (Vendor::Hip, "MOCK_ROCM=700", kept),
        (Vendor::Hip, "MOCK_ROCM=602", overwritten),
    ] {
        let program = run_mode(vendor, settings, "errors").program.exits(0);
        assert_eq!(program.stdout, expected, "{vendor:?} {settings}");
    }
}

#[test]
fn the_code_object_version_is_one_that_the_users_rocm_loads() {
    let source = "#include <hip/hip_runtime.h>\ntemplate <int> __global__ void set(int* out) { *out = 1; }\n\
        int main() { int* out; hipMalloc(&out, 4); set<0><<<1, 1>>>(out); return hipGetLastError(); }";
    let build_and_run = |flags: &str| {
        let command = format!(
            "echo '{source}' > a.hip; scabbard instr $CLANG -w --rocm-path=\"$built/kit\" {flags} a.hip
            scabbard trace -t out ./a.out"
        );
        run(Vendor::Hip, &command)
    };
    // The other tests' program shows the same of code that is not relocatable.
    let relocatable = build_and_run("-fgpu-rdc");
    assert_eq!(relocatable.report(0, 0)["checked"]["kernels"], 1);
    let chosen = build_and_run("-mcode-object-version=6").program;
    chosen.exits(98).says("refused: code object version 6");
}

#[test]
fn a_template_that_a_prebuilt_library_has_too_gets_the_right_arguments() {
    const SHARED: &str = "_Z5scaleIfEvPT_i__scabbard";
    for vendor in VENDORS {
        let traced = run_mode(vendor, "", "template");
        let report = traced.report(0, 0);
        assert!(traced.has_launched(SHARED, " memory 4"));
        assert!(traced.has_launched(SHARED, " memory 5"));
        assert_eq!(traced.logged("about"), [SHARED; 3]);
        let mut prebuilt = traced.logged("launch");
        prebuilt.retain(|line| !line.contains("__scabbard"));
        assert_eq!(prebuilt, ["_Z5scaleIdEvPT_i memory 6"]);
        assert_eq!(report["checked"]["kernels"], 2);
        assert_eq!(report["checked"]["prebuilt_kernels"], 1);
    }
}

#[test]
fn registered_memory_is_the_same_at_the_devices_address() {
    for vendor in VENDORS {
        run_mode(vendor, "", "mapped").report(0, 0);
        let report = run_mode(vendor, "", "mapped-racy").report(0, 1);
        let lines = ["fill", "store"].map(|name| marked(PROGRAM, name));
        assert_eq!(lines_of(&report), [lines]);
    }
}

#[test]
fn a_kernels_fault_is_reported_at_its_launch() {
    let launch = format!("program.cu:{}", marked(PROGRAM, "crash"));
    let names_the_launch = |traced: &TracedRun, what: &str| {
        let report = traced.folder.scabbard("verif out").exits(2).stdout;
        let is_it = |line: &str| line.contains(what) && line.contains(&launch);
        assert!(report.lines().any(is_it), "{report}");
        assert!(!report.contains("cannot be traced"), "{report}");
    };
    let cause = "a kernel faulted with an illegal memory access (error 700)";
    // The first call to fail may be the tracer's or the program's, or there may be none.
    for (settings, mode, output) in [
        ("MOCK_FAULTS_AT_ONCE=1", "fault", "the program saw 700\n"),
        ("", "fault", "the program saw 700\n"),
        ("", "fault-unseen", ""),
    ] {
        let traced = run_mode(Vendor::Cuda, settings, mode);
        names_the_launch(&traced, cause);
        assert_eq!(traced.program.exits(0).stdout, output);
    }
    let aborted = run_mode(Vendor::Hip, "", "fault");
    names_the_launch(&aborted, "how ROCm reports a fault");
}

#[test]
fn a_kernel_is_traced_by_any_handle_and_through_any_entry_point() {
    for vendor in VENDORS {
        let traced = run_mode(vendor, "", "handles");
        let report = traced.report(0, 0);
        assert_eq!(report["checked"]["kernels"], 2);
        assert_eq!(report["checked"]["prebuilt_kernels"], 0);
        for arguments in [" memory 2", " memory 3"] {
            assert!(traced.has_launched("_Z6updatePfi__scabbard", arguments));
        }
        let unsupported = run_mode(vendor, "", "unsupported").program;
        unsupported.exits(2).says("ArrayCreate` is not supported");
    }
}

#[test]
fn a_capture_describes_itself() {
    for vendor in VENDORS {
        let program = run_mode(vendor, "", "capture").program.exits(0);
        let expected = "capturing 0 after 0\ncapturing 1 after 0\ncapturing 1 after 1\n";
        assert_eq!(program.stdout, expected);
    }
}

fn exports_of(library: &Path) -> Vec<String> {
    let bytes = std::fs::read(library).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let mut names = Vec::new();
    for symbol in file.dynamic_symbols() {
        if symbol.is_definition() && symbol.kind() == object::SymbolKind::Text {
            names.push(symbol.name().unwrap().to_owned());
        }
    }
    names
}

/// Each declared function, and each versioned name that a macro puts in the place of one.
fn drivers_functions(header: &str) -> Vec<String> {
    let mut names = Vec::new();
    let words_of = |text: &str| -> Vec<String> {
        let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let is_a_function =
            |word: &&str| word.starts_with("cu") && word[2..].starts_with(char::is_uppercase);
        words.filter(is_a_function).map(String::from).collect()
    };
    for declaration in header.split("CUresult CUDAAPI").skip(1) {
        names.extend(words_of(declaration.split('(').next().unwrap()));
    }
    for line in header.lines() {
        if line.trim_start().starts_with("#define cu") {
            names.extend(words_of(line));
        }
    }
    names
}

#[test]
fn every_function_of_the_vendors_has_a_class() {
    let folder = Folder::new();
    let find = |toolkit: &str, file: &str| {
        let script = format!("find -L \"$(scabbard locate {toolkit})\" -name {file} -print -quit");
        PathBuf::from(folder.shell(&script).exits(0).stdout.trim())
    };
    let mut without_a_class = BTreeSet::new();
    for names in [
        exports_of(&find("cuda", "libcudart.so")),
        exports_of(&find("hip", "libamdhip64.so")),
        drivers_functions(&std::fs::read_to_string(find("cuda", "cuda.h")).unwrap()),
    ] {
        assert!(names.len() > 400, "{names:?}");
        for name in names {
            if scabbard_api::describe(&name).is_none() && class_of_undescribed(&name).is_none() {
                without_a_class.insert(name);
            }
        }
    }
    assert!(
        without_a_class.is_empty(),
        "each needs either a row or a place in `api/src/gpu/classes`: {without_a_class:?}"
    );
}

#[test]
fn a_call_that_is_newer_than_the_lists_is_unsupported() {
    for name in ["cudaGetSomethingNew", "hipDeviceGetNew", "cuDeviceGet_v9"] {
        assert!(scabbard_api::is_unmodelled(name), "{name}");
    }
    for name in ["cudaDeviceGetLimit", "cuDeviceTotalMem_v2", "cube"] {
        assert!(!scabbard_api::is_unmodelled(name), "{name}");
    }
}
