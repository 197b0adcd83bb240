//! Builds for real GPUs. None of them runs: these tests look at what the compilers made.

mod support;

use std::path::Path;

use support::{Folder, Outcome, clang, findings};

const HEADER: &str = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n";
const CALLER: &str = "extern __device__ int twice(int*);\nextern __device__ int bias;
    __global__ void first(int* out) { __shared__ int own; own = 3; out[1] = twice(out) + own + \
    bias; }
    int launch_second(int*);
    int main() {
      int* out; ALLOCATE(&out, 12); *out = 5;
      first<<<1, 1>>>(out);
      return launch_second(out);
    }";
const CALLEE: &str = "__device__ int bias = 1;
    __device__ int twice(int* in) { __shared__ int other; other = 2; return other * in[0]; }
    __global__ void second(int* out) { out[2] = out[1]; }
    int launch_second(int* out) { second<<<1, 1>>>(out); (void)WAIT(); return out[2]; }";
const CUDA_NAMES: &str = "-DALLOCATE=cudaMallocManaged -DWAIT=cudaDeviceSynchronize";
const HIP_NAMES: &str = "-DALLOCATE=(void)hipMallocManaged -DWAIT=hipDeviceSynchronize";

fn two_files(extension: &str) -> Folder {
    let folder = Folder::with(&format!("a.{extension}"), HEADER.to_owned() + CALLER);
    folder.write(&format!("b.{extension}"), HEADER.to_owned() + CALLEE);
    folder
}

fn beside_the_command(name: &str) -> String {
    Path::new(env!("CARGO_BIN_EXE_scabbard"))
        .with_file_name(name)
        .to_str()
        .unwrap()
        .to_owned()
}

fn count(haystack: &[u8], needle: &str) -> usize {
    haystack
        .windows(needle.len())
        .filter(|window| *window == needle.as_bytes())
        .count()
}

/// The host registers each kernel under its new name, and the device code has that name, just once
/// over, and its sites.
#[track_caller]
fn assert_instrumented_once(program: &[u8]) {
    for kernel in ["_Z5firstPi__scabbard\0", "_Z6secondPi__scabbard\0"] {
        assert!(count(program, kernel) >= 2, "{kernel} is not on both sides");
    }
    assert_eq!(count(program, "__scabbard__scabbard"), 0);
    assert!(
        count(program, "twice\x005\0") + count(program, "twice\x002\0") > 0,
        "no site names the device function"
    );
}

/// For each kernel in ptxas's report, its name, registers and bytes of shared memory.
fn resources(source: &str) -> Vec<(String, u32, u32)> {
    let report = Folder::with("a.cu", source)
        .scabbard("instr nvcc -arch=sm_90 -Xptxas -v -c a.cu")
        .exits(0)
        .stderr;
    let number_before = |text: &str, unit| {
        text.split_once(unit).map_or(0, |(head, _): (&str, _)| {
            head.rsplit(' ').next().unwrap().parse().unwrap()
        })
    };
    let mut kernels = Vec::new();
    for entry in report.split("Compiling entry function '").skip(1) {
        let name = entry.split("__scabbard").next().unwrap();
        let registers = number_before(entry, " registers");
        let shared = number_before(entry, " bytes smem");
        kernels.push((name.to_owned(), registers, shared));
    }
    kernels
}

#[test]
fn what_launched_before_still_fits() {
    let source = r#"#include <cooperative_groups.h>
        template <int COUNT> __device__ void crowded(float* data) {
          float kept[COUNT];
          _Pragma("unroll") for (int i = 0; i < COUNT; i++) kept[i] = data[threadIdx.x * i];
          __syncthreads();
          _Pragma("unroll") for (int i = 0; i < COUNT; i++) data[threadIdx.x + i] = kept[i] * kept[COUNT - 1 - i];
        }
        extern "C" __global__ void full_block(float* data) { crowded<48>(data); }
        extern "C" __global__ void __launch_bounds__(1024, 2) bounded(float* data) { crowded<20>(data); }
        extern "C" __global__ void cooperative(float* data) { crowded<16>(data); cooperative_groups::this_grid().sync(); }
        __device__ __noinline__ void put(char* to, char value) { *to = value; }
        extern "C" __global__ void all_shared(char* out) {
          __shared__ char all[48 << 10];
          put(all + threadIdx.x, 1); __syncthreads(); put(out, all[*out]);
        }"#;
    let kernels = resources(source);
    assert_eq!(kernels.len(), 4);
    for (name, registers, shared) in kernels {
        let most = if name == "bounded" || name == "cooperative" {
            32
        } else {
            64
        };
        assert!(
            (1..=most).contains(&registers),
            "{name} has {registers} registers"
        );
        assert_eq!(
            shared,
            if name == "all_shared" { 48 << 10 } else { 0 },
            "{name}"
        );
    }
}

#[test]
fn an_affine_loop_over_loaded_pointers_calls_the_recorder_only_before_it() {
    let source = "__global__ void dot(const float** vectors, float* out, int n) {
          const float *a = vectors[0], *b = vectors[1];
          float sum = 0;
          _Pragma(\"nounroll\") for (int k = 0; k < n; k++) sum += a[k] * b[k * 64 + threadIdx.x];
          *out = sum;
        }";
    let line = "instr clang -O2 --offload-device-only -S -emit-llvm -o - a.cu";
    let ir = Folder::with("a.cu", source).scabbard(line).exits(0).stdout;
    let kernel = ir
        .split("ptx_kernel void")
        .nth(1)
        .unwrap()
        .split("\n}")
        .next()
        .unwrap();
    let the_loop = kernel
        .split("\n\n")
        .find(|block| block.contains("fmul"))
        .unwrap();
    assert!(
        the_loop.contains("!llvm.loop") && !the_loop.contains("call"),
        "{the_loop}"
    );
    assert_eq!(kernel.matches("@record_loop(").count(), 2);
}

#[test]
fn relocatable_code_through_nvcc() {
    let folder = two_files("cu");
    folder.write(
        "options",
        format!(
            "-gencode arch=compute_80,code=[sm_80,compute_80] \
             -gencode=arch=compute_90,code=sm_90\r\n{CUDA_NAMES}"
        ),
    );
    let compile = "nvcc -dc --options-file options -O3 -std=c++17 --extended-lambda -Xcompiler \
        -fPIC,-Wall -lineinfo a.cu b.cu";
    for device in ["gpu", "cpu"] {
        folder
            .scabbard(&format!("instr --device {device} {compile}"))
            .exits(0);
        folder
            .scabbard(&format!(
                "instr --device {device} nvcc -arch=sm_80 -dlink a.o b.o -o link.o"
            ))
            .exits(0);
        folder
            .scabbard(&format!(
                "instr --device {device} nvcc a.o b.o link.o -o {device}"
            ))
            .exits(0);
    }
    assert_instrumented_once(&folder.read("gpu"));
    folder.scabbard("trace -t out ./cpu").exits(14);
    folder
        .scabbard("verif out")
        .exits(0)
        .says("2 kernel launches");
}

#[test]
fn relocatable_code_through_hipcc() {
    let folder = two_files("cpp");
    for device in ["gpu", "cpu"] {
        let instr =
            format!("instr --device {device} /opt/rocm/bin/hipcc -fgpu-rdc --amdgpu-target=gfx90a");
        folder
            .scabbard(&format!(
                "{instr} '{}' -c a.cpp b.cpp",
                HIP_NAMES.replace(' ', "' '")
            ))
            .exits(0);
        folder
            .scabbard(&format!("{instr} --hip-link a.o b.o -o {device}"))
            .exits(0);
    }
    assert_instrumented_once(&folder.read("gpu"));
    folder.scabbard("trace -t out ./cpu").exits(14);
    folder.scabbard("verif out").exits(0);
}

#[test]
fn nvccs_per_thread_default_stream_and_shared_runtime() {
    let source = "__global__ void fill(int* out) { *out = 1; }
        int main() { int* data; cudaStream_t stream; if (cudaMalloc(&data, 4)) return 9; \
        cudaStreamCreate(&stream);
          fill<<<1, 1>>>(data); fill<<<1, 1, 0, stream>>>(data); }";
    let folder = Folder::with("a.cu", source);
    for (stream, status) in [("legacy", 0), ("per-thread", 1)] {
        folder
            .scabbard(&format!(
                "instr --device cpu nvcc --default-stream {stream} a.cu"
            ))
            .exits(0);
        folder.scabbard("trace -t out ./a.out").exits(0);
        folder.scabbard("verif out").exits(status);
    }
    // With no driver the real runtime fails politely, which shows that the calls reach it.
    if Path::new("/dev/nvidiactl").exists() {
        return;
    }
    for kind in ["static", "shared"] {
        folder
            .scabbard(&format!("instr nvcc -cudart {kind} a.cu"))
            .exits(0);
        assert_eq!(
            count(&folder.read("a.out"), "libcudart.so") > 0,
            kind == "shared"
        );
        folder.scabbard("trace -t out ./a.out").exits(9);
    }
}

#[test]
fn what_has_no_equivalent_is_named() {
    let folder = Folder::with(
        "a.cu",
        "int main() { cudaIpcMemHandle_t handle; return cudaIpcGetMemHandle(&handle, nullptr); }",
    );
    folder
        .scabbard("instr nvcc --optix-ir a.cu")
        .exits(2)
        .says("`--optix-ir` has no equivalent");
    folder
        .scabbard("instr nvcc -lib a.cu")
        .exits(2)
        .says("`-lib` has no equivalent");
    folder
        .scabbard("instr nvcc -rdc=maybe a.cu")
        .exits(2)
        .says("for `maybe`");
    folder
        .scabbard("instr hipcc --genco a.cu")
        .exits(2)
        .says("`--genco` has no equivalent");
    folder.scabbard("instr nvcc a.cu").exits(0);
    folder
        .scabbard("trace -t out ./a.out")
        .exits(2)
        .says("the call `cudaIpcGetMemHandle` is supported only on the CPU device");
    folder.write("b.cu", "__managed__ int shared;");
    folder
        .scabbard("instr nvcc -c b.cu")
        .exits(2)
        .says("cannot build __managed__ variables");
}

/// Builds with clang alone, as `docs/building.md` shows.
fn with_plugin_flags(hip: bool, lto: &str, at_compile: bool) -> Vec<u8> {
    let (extension, toolkit) = if hip { ("hip", "hip") } else { ("cu", "cuda") };
    let folder = two_files(extension);
    let plugin = beside_the_command("libscabbard_plugin.so");
    let root = folder
        .scabbard(&format!("locate {toolkit}"))
        .stdout
        .trim()
        .to_owned();
    let words = |text: String| text.split('|').map(String::from).collect::<Vec<_>>();
    let mut compile = words(format!(
        "-O2|-g|-w|-fgpu-rdc|--offload-new-driver|-flto={lto}|-foffload-lto|-c|a.{extension}|b.{extension}"
    ));
    if at_compile {
        compile.push(format!("-fpass-plugin={plugin}"));
    }
    let mut link = words(format!(
        "--offload-link|-flto={lto}|-fuse-ld=lld|a.o|b.o|{}",
        beside_the_command("libscabbard_runtime.so")
    ));
    link.extend(words(format!(
        "-Wl,--load-pass-plugin={plugin}|-Xoffload-linker"
    )));
    if hip {
        compile.extend(words(format!(
            "--rocm-path={root}|--offload-arch=gfx942|-nogpulib|-D__AMDGCN_WAVEFRONT_SIZE=64|{}",
            HIP_NAMES.replace(' ', "|")
        )));
        link.extend(words(format!(
            "--load-pass-plugin={plugin}|-L{root}/lib|-L{root}/lib/x86_64-linux-gnu|-lamdhip64"
        )));
    } else {
        compile.extend(words(format!(
            "--cuda-path={root}|--offload-arch=sm_80|{}",
            CUDA_NAMES.replace(' ', "|")
        )));
        link.extend(words(format!(
            "--plugin-opt=-load-pass-plugin={plugin}|-Xoffload-linker|--plugin-opt=-mattr=+ptx87"
        )));
        link.extend(words(format!(
            "--cuda-path={root}|-L{root}/lib|-L{root}/lib64|-lcudart_static"
        )));
    }
    Outcome::of(folder.command(&clang()).args(compile)).exits(0);
    let path = format!("{root}/bin:{}", std::env::var("PATH").unwrap());
    Outcome::of(folder.command(&clang()).args(link).env("PATH", path)).exits(0);
    folder.read("a.out")
}

#[test]
fn the_plugin_at_the_link_alone_and_at_both_steps() {
    for (hip, lto, at_compile) in [
        (false, "full", false),
        (false, "thin", true),
        (true, "thin", false),
        (true, "full", true),
    ] {
        assert_instrumented_once(&with_plugin_flags(hip, lto, at_compile));
    }
}

#[test]
fn host_code_instrumented_at_the_link_is_checked_and_the_report_says_so() {
    let declarations =
        "extern \"C\" int cudaMallocHost(int**, long), cudaMemsetAsync(int*, int, long, long);\n";
    let folder = Folder::with(
        "a.cpp",
        format!(
            "{declarations}int peek(int*);\nint main() {{ int* data; cudaMallocHost(&data, 8);\n\
             cudaMemsetAsync(data, 0, 8, 0); return peek(data); }}"
        ),
    );
    folder.write("b.cpp", "int peek(int* data) { return data[1]; }");
    let plugin = beside_the_command("libscabbard_plugin.so");
    let run_clang = |words: &[&str]| {
        Outcome::of(folder.command(&clang()).args(["-O2", "-g"]).args(words)).exits(0)
    };
    for (lto, first_at_compile, second_at_compile) in [
        ("-flto", false, false),
        ("-flto=thin", true, false),
        ("-flto", false, true),
        ("-flto=thin", true, true),
    ] {
        for (source, at_compile) in [("a.cpp", first_at_compile), ("b.cpp", second_at_compile)] {
            run_clang(&[
                lto,
                "-c",
                source,
                &if at_compile {
                    format!("-fpass-plugin={plugin}")
                } else {
                    "-w".into()
                },
            ]);
        }
        let [runtime, device, folder_of_both] =
            ["libscabbard_runtime.so", "libscabbard_cpu_device.so", ""].map(beside_the_command);
        let flags = format!("-Wl,--load-pass-plugin={plugin},-rpath={folder_of_both}");
        run_clang(&[lto, "-fuse-ld=lld", "a.o", "b.o", &runtime, &device, &flags]);
        folder.scabbard("trace -t out ./a.out").exits(0);
        let report = folder.scabbard("verif --format json out").exits(1).json();
        assert_eq!(findings(&report).pop().unwrap().1, vec![1, 4]);
        assert_eq!(report["findings"][0]["count"], 1);
        assert_eq!(report["checked"]["transfers"], 1);
        assert_eq!(
            report["unchecked"].to_string().contains("only at the link"),
            !(first_at_compile && second_at_compile)
        );
    }
}

#[test]
fn the_bundle_checks_its_own_cases() {
    let folder = Folder::new();
    let script = support::root().join("scripts/gpu-bundle");
    let options = [
        "--device",
        "cpu",
        "--only",
        "read_beats|kernel_reads|launches|constant_table",
        "bundle.tar.gz",
    ];
    Outcome::of(folder.command(script.to_str().unwrap()).args(options)).exits(0);
    Outcome::of(folder.command("tar").args(["xf", "bundle.tar.gz"])).exits(0);
    let run = || Outcome::of(&mut folder.command("scabbard-bundle/run"));
    run()
        .exits(0)
        .says("5 passed, 0 failed")
        .says("unmatched-read 7")
        .says("launches");

    folder.write(
        "scabbard-bundle/cases/kernel_reads_unwritten.buggy.expected",
        "race 1 2\n",
    );
    run().exits(1).says("4 passed, 1 failed");
}

#[test]
fn the_plugin_for_llvm_19_builds_for_an_amd_gpu_at_either_step() {
    let folder = two_files("hip");
    let script = format!(
        "names='{HIP_NAMES}'; export PATH=/usr/lib/llvm-19/bin:$PATH; rocm=$(scabbard locate \
         hip); plugin=$SCABBARD_PATH/libinstr.so
        clang++ -O2 -g -w -fgpu-rdc --offload-new-driver -flto -foffload-lto --rocm-path=$rocm \
         --offload-arch=gfx942 -nogpulib $names \\
          -c a.hip b.hip ${{1:+-fpass-plugin=$plugin}}
        clang++ --offload-link -flto -fuse-ld=lld a.o b.o -L$SCABBARD_PATH -ltrace -L$rocm/lib \
         -L$rocm/lib/x86_64-linux-gnu -lamdhip64 \\
          -foffload-lto -Wl,--load-pass-plugin=$plugin -Wl,--offload-opt=-load-pass-plugin=$plugin"
    );
    for at_compile in ["", "yes"] {
        folder
            .shell(&format!("set -- {at_compile}; {script}"))
            .exits(0);
        assert_instrumented_once(&folder.read("a.out"));
    }
}

#[test]
fn nvccs_c_files_are_c_and_a_file_may_hold_only_device_functions() {
    let folder = Folder::with("a.c", "int three(void) { int class = 3; return class; }");
    folder.write("b.cu", "__device__ int twice(int x) { return 2 * x; }");
    folder.write(
        "c.cu",
        "extern \"C\" int three(); __device__ int twice(int);\n\
         __global__ void set(int* x, int y) { *x = twice(y); }
        int main() { int* x; cudaMallocManaged(&x, 4); set<<<1, 1>>>(x, three()); \
         cudaDeviceSynchronize(); return *x; }",
    );
    folder
        .scabbard("instr --device cpu nvcc -arch=sm_35 -rdc=true a.c b.cu c.cu")
        .exits(0);
    folder.scabbard("trace ./a.out").exits(6);
}
