//! What the plugin leaves alone, and what it takes out of loops, as seen in the IR that it emits.

mod support;

use support::Folder;

fn accesses(file: &str, source: &str, flags: &str) -> usize {
    let outcome = Folder::with(file, source).scabbard(&format!(
        "instr --device cpu clang {flags} -S -emit-llvm -o - {file}"
    ));
    outcome
        .exits(0)
        .stdout
        .lines()
        .filter(|line| line.contains("call void @__scabbard_access"))
        .count()
}

#[test]
fn stack_that_does_not_escape_is_skipped() {
    let source = |escape| {
        format!(
            "void keep(int*);
            static const int table[4] = {{1, 2, 3, 4}};
            int pick(int i) {{ int local[4]; local[i] = table[i]; {escape} return local[3 - i]; }}"
        )
    };
    for level in ["-O0", "-O2"] {
        assert_eq!(accesses("a.cpp", &source(""), level), 0);
        assert_eq!(accesses("a.cpp", &source("keep(local);"), level), 2);
    }
}

#[test]
fn private_and_shared_memory_are_skipped_even_behind_helpers() {
    let source = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif
        struct Box { int items[4]; __device__ int& at(int i) { return items[i]; } };
        __global__ void kernel(Box given, int* out) {
          __shared__ Box shared;
          Box own;
          own.at(threadIdx.x) = given.at(threadIdx.y);
          shared.at(threadIdx.x) = own.at(threadIdx.z);
          *out = shared.at(2);
        }";
    // The one store is in the kernel, and in the version of it that looks for races. The wide
    // version has it twice: for a whole gang, and lane by lane.
    assert_eq!(accesses("a.cu", source, "-O0"), 4);
    assert_eq!(accesses("a.hip", source, "-O0"), 4);
}

#[test]
fn code_for_gpus_may_read_one_type_through_another() {
    let body = "{ *real = 2; *bits = 0; *out = *real; }";
    let kernel =
        format!("__attribute__((global)) void pun(float* real, int* bits, float* out) {body}");
    let builds = [
        (
            "a.cu",
            kernel.clone(),
            "--offload-arch=sm_80 --offload-device-only",
        ),
        (
            "a.hip",
            kernel,
            "--offload-arch=gfx942 --offload-device-only",
        ),
        (
            "a.cl",
            format!(
                "kernel void pun(global float* real, global int* bits, global float* out) {body}"
            ),
            "-target spirv64v1.2",
        ),
        (
            "a.c",
            format!(
                "#pragma omp declare target\nvoid pun(float* real, int* bits, float* out) {body}\n#pragma omp end declare target"
            ),
            "-fopenmp -fopenmp-targets=x86_64-pc-linux-gnu --offload-device-only",
        ),
    ];
    for (file, source, flags) in builds {
        let line = format!("instr clang -O2 {flags} -S -emit-llvm -o - {file}");
        let code = Folder::with(file, source).scabbard(&line).exits(0).stdout;
        assert!(
            code.contains("load float"),
            "{file} takes the float to be unchanged:\n{code}"
        );
    }
}

/// On an H100, nvcc makes 44 of `(unsigned char)300.0f`, and clang by itself makes 300.
#[test]
fn an_nvidia_gpu_converts_a_real_to_a_narrow_integer_as_nvcc_does() {
    let source = "__attribute__((global)) void narrow(float real, int* out) {
          out[0] = (unsigned char)real;
          out[1] = (short)real;
        }";
    let line = "instr clang -O2 --offload-arch=sm_80 --offload-device-only -S -o - a.cu";
    let code = Folder::with("a.cu", source).scabbard(line).exits(0).stdout;
    assert!(code.contains("cvt.rzi.u32.f32"), "{code}");
    assert!(code.contains("cvt.rzi.s32.f32"), "{code}");
    assert!(!code.contains("16.f32"), "{code}");
}

#[test]
fn a_gpu_describes_a_loop_with_a_guard_and_an_index_that_may_wrap() {
    // The start comes from memory, so the host cannot work the loop out by itself.
    let source = "__attribute__((global)) void sum(const float* in, float* out, unsigned* start, int n, int end) {
          float sum = 0;
          unsigned at = *start;
          _Pragma(\"nounroll\") for (int k = 0; k < n; k++) if (at + k < end) sum += in[(at + k) % 1000];
          *out = sum;
        }";
    for (file, gpu) in [("a.cu", "sm_80"), ("a.hip", "gfx942")] {
        let line = format!(
            "instr clang -O2 --offload-arch={gpu} --offload-device-only -S -emit-llvm -o - {file}"
        );
        let code = Folder::with(file, source).scabbard(&line).exits(0).stdout;
        let (_, kernel) = code.split_once("_kernel void").unwrap();
        let (kernel, _) = kernel.split_once("\n}").unwrap();
        let (_, later) = kernel.split_once("@record_loop(").expect(kernel);
        // Single accesses are recorded only if the prediction fails.
        assert!(later.contains("@record_access("), "{kernel}");
    }
}
