//! Whatever stops a check is named, and exits 2.

mod support;

use support::{Folder, Outcome, findings};

const CLEAN: &str = "__global__ void fill(int* out) { *out = 1; }
int main() { int* data; cudaMallocManaged(&data, 4); fill<<<1, 1>>>(data); \
    cudaDeviceSynchronize(); return *data - 1; }";

fn run(file: &str, source: &str) -> Outcome {
    Folder::with(file, source).scabbard(&format!("run {file}"))
}

fn kernel(body: &str) -> String {
    format!(
        "__global__ void kernel(int* out) {{\n{body}\n}}\n\
         int main() {{ int* out; cudaMalloc(&out, 4); kernel<<<1, 1>>>(out); }}"
    )
}

#[test]
fn a_missing_or_unsuitable_compiler() {
    let folder = Folder::with("a.cu", CLEAN);
    folder
        .scabbard("instr --device cpu no-such-clang a.cu")
        .exits(2)
        .says("cannot run the compiler no-such-clang");
    folder
        .scabbard("instr --device cpu --other-compilers=refuse c++ a.cu")
        .exits(2)
        .says("the plugin needs a clang");
    let mut command = folder.scabbard_command();
    Outcome::of(
        command
            .args(["run", "a.cu"])
            .env("SCABBARD_LLVM", "/nowhere"),
    )
    .exits(2)
    .says("SCABBARD_LLVM has no clang")
    .says("/nowhere");
}

#[test]
fn a_missing_toolkit_or_source() {
    let folder = Folder::with("a.cu", CLEAN);
    folder
        .scabbard("run a.cu --cuda-path=.")
        .exits(2)
        .says("is no CUDA toolkit");
    folder
        .scabbard("run b.cu")
        .exits(2)
        .says("cannot read b.cu");
    folder
        .scabbard("run -O2")
        .exits(2)
        .says("no source was given");
}

#[test]
fn a_compile_error_also_replaces_an_earlier_report() {
    let folder = Folder::with("a.cu", "int main() { return nonsense; }");
    folder.write("report.json", r#"{ "complete": true }"#);
    folder
        .scabbard("run a.cu --format json --output report.json")
        .exits(2)
        .says("nonsense")
        .says("a.cu did not compile");
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&folder.read("report.json")).unwrap()["complete"],
        false
    );
}

#[test]
fn a_file_that_is_not_a_trace() {
    let folder = Folder::with("notes.txt", "some words");
    folder.write("empty", "");
    folder
        .scabbard("verif notes.txt")
        .exits(2)
        .says("notes.txt: it is not a Scabbard trace");
    folder
        .scabbard("verif empty")
        .exits(2)
        .says("it is not a Scabbard trace");
    folder
        .scabbard("verif .")
        .exits(2)
        .says("the folder . holds no trace");
    folder
        .scabbard("verif /dev/null")
        .exits(2)
        .says("not a regular file");
    folder
        .scabbard("verif absent")
        .exits(2)
        .says("absent: No such file");
}

#[test]
fn no_file_of_the_users_is_overwritten() {
    let folder = Folder::with("a.cu", CLEAN);
    folder
        .scabbard("trace --trace-file a.cu true")
        .exits(2)
        .says("a.cu is not a trace");
    folder
        .scabbard("run a.cu --output ./a.cu")
        .exits(2)
        .says("would overwrite");
    assert_eq!(folder.read("a.cu"), CLEAN.as_bytes());
}

#[test]
fn a_program_that_was_never_instrumented_does_not_inherit_an_old_trace() {
    let folder = Folder::with("a.cu", CLEAN);
    folder
        .scabbard("instr --device cpu clang a.cu -o a")
        .exits(0);
    folder.scabbard("trace -t out ./a").exits(0);
    folder
        .scabbard("trace -t out true")
        .exits(2)
        .says("true wrote no trace, so it was never instrumented");
    folder.scabbard("verif out").exits(2);
}

#[test]
fn an_unsupported_call() {
    let source = "int main() { return cudaDestroyExternalMemory(nullptr); }";
    run("a.cu", source)
        .exits(2)
        .says("the call `cudaDestroyExternalMemory` is not supported");
}

#[test]
fn an_event_that_a_launch_may_reach_early() {
    let source = "__global__ void add(int* out) { ++*out; }
        int main(int count, char**) {
          int* out; cudaMalloc(&out, 4), cudaMemset(out, 0, 4);
          cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributeProgrammaticStreamSerialization}, \
        {cudaLaunchAttributeProgrammaticEvent}};
          attributes[0].val.programmaticStreamSerializationAllowed = 1;
          cudaEventCreate(&attributes[1].val.programmaticEvent.event);
          cudaLaunchConfig_t configuration = {1, 1, 0, 0, attributes, (unsigned)count};
          add<<<1, 1>>>(out), cudaLaunchKernelEx(&configuration, add, out);
          return cudaDeviceSynchronize(); }";
    let folder = Folder::with("a.cu", source);
    // Before sm_90, no launch starts early.
    folder
        .shell("scabbard instr --device cpu $CLANG a.cu -o a; scabbard check ./a")
        .exits(0);
    folder
        .scabbard("check ./a event")
        .exits(2)
        .says("before the kernel has ended")
        .says("a.cu:8");
}

#[test]
fn an_unsupported_intrinsic_assembly_or_device_function() {
    run("a.cu", &kernel("*out = __nvvm_read_ptx_sreg_pm0();"))
        .exits(2)
        .says("`llvm.nvvm.read.ptx.sreg.pm0`")
        .says("a.cu:2");
    run("a.cu", &kernel(r#"asm volatile("pmevent 1;");"#))
        .exits(2)
        .says("the inline assembly `pmevent 1;`");
    run(
        "a.cu",
        &kernel("extern __device__ int elsewhere(); *out = elsewhere();"),
    )
    .exits(2)
    .says("function `elsewhere`");
    let hip = "#include <hip/hip_runtime.h>
        __global__ void kernel() { __builtin_amdgcn_s_sendmsg(1, 0); }
        int main() { kernel<<<1, 1>>>(); }";
    run("a.hip", hip).exits(2).says("`llvm.amdgcn.s.sendmsg`");
}

#[test]
fn an_unsupported_path_that_never_runs_is_no_failure() {
    run(
        "a.cu",
        &kernel("if (threadIdx.x > 0) *out = __nvvm_read_ptx_sreg_pm0();"),
    )
    .exits(0);
}

#[test]
fn a_failed_device_assertion() {
    let source = format!(
        "#include <assert.h>\n{}",
        kernel("assert(threadIdx.x == 1);")
    );
    run("a.cu", &source)
        .exits(2)
        .says("threadIdx.x == 1")
        .says("trapped or failed an assertion");
}

#[test]
fn a_crash() {
    run(
        "a.cu",
        "int main() { int* data; cudaMalloc(&data, 4); abort(); }",
    )
    .exits(2)
    .says("SIGABRT")
    .says("cut off");
}

#[test]
fn a_kernel_that_never_ends_is_stopped_and_its_race_is_kept() {
    let source = "__global__ void spin(int* data) { data[1] = 1;
        while (!__atomic_load_n(data, __ATOMIC_RELAXED)) {} }
        int main() { int* data; cudaMallocManaged(&data, 8); data[0] = 0; spin<<<1, 1>>>(data); \
        return data[1] > 1; }";
    let outcome = Folder::with("a.cu", source)
        .scabbard("run a.cu --format json")
        .exits(1)
        .says("still polling");
    assert_eq!(
        findings(&outcome.json()),
        [("data-race".into(), vec![1, 3])]
    );
    assert_eq!(outcome.json()["complete"], false);
}

#[test]
fn gpu_calls_in_a_forked_child() {
    let source = "#include <sys/wait.h>\n#include <unistd.h>
        int main() { int* data; if (fork()) return wait(nullptr) < 0; cudaMalloc(&data, 4); \
        cudaMemset(data, 0, 4); }";
    run("a.cu", source).exits(2).says("forked without `exec`");
}

#[test]
fn a_run_in_which_no_launch_succeeds() {
    // An error that nobody read would be a finding.
    let launch = "<<<1, 2000>>>(out); cudaGetLastError();";
    run("a.cu", &kernel("").replace("<<<1, 1>>>(out);", launch))
        .exits(2)
        .says("every kernel launch failed");
}
