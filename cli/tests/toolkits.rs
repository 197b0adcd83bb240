//! Both releases of CUDA, the vendors' libraries, and calls that the CPU device lacks.

mod support;

use support::{Folder, lines_of, marked};

const OLD: &str = "#include <cuda_runtime.h>
int newer_count();
int main() {
  cudaDeviceProp device;
  float* values;
  cudaGetDeviceProperties(&device, 0);
  cudaMallocManaged(&values, 4);
  cudaMemAdvise(values, 4, cudaMemAdviseSetReadMostly, 0);
  cudaMemPrefetchAsync(values, 4, 0);
  cudaThreadSynchronize();
  bool agrees = device.clockRate > 0 && device.multiProcessorCount == newer_count();
  return CUDART_VERSION / 1000 == 12 && agrees ? cudaGetLastError() : 1;
}";
const NEW: &str = "#include <cuda_runtime.h>
int newer_count() {
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  return device.multiProcessorCount;
}";

/// A cache of the test's own, whose CUDA has no library, and where pip finds only `wheels/`.
const BARE_CACHE: &str = r#"real=$(scabbard locate cuda)
export XDG_CACHE_HOME=$PWD/cache PIP_NO_INDEX=1 PIP_FIND_LINKS=wheels
unset CUDA_PATH CUDA_HOME
if [ ! -d cache ]; then
  mkdir -p cache/scabbard/cuda/{include,lib} wheels
  ln -s "$real"/{bin,nvvm} cache/scabbard/cuda/
  ln -s lib cache/scabbard/cuda/lib64
  ln -s "$real"/lib/libcudart_static.a cache/scabbard/cuda/lib/
  ln -s "$real"/include/* cache/scabbard/cuda/include/
  rm -f cache/scabbard/cuda/include/nvjpeg.h
fi
"#;
const MOCK_WHEEL: &str = r#"mkdir -p w/nvidia/cu13/{include,lib} w/nvidia_nvjpeg-13.0.1.86.dist-info
cd w
echo 'int nvjpegCreateSimple(void);' > nvidia/cu13/include/nvjpeg.h
echo 'int nvjpegCreateSimple(void) { return 42; }' |
  cc -shared -xc - -Wl,-soname,libnvjpeg.so.13 -o nvidia/cu13/lib/libnvjpeg.so.13
printf 'Metadata-Version: 2.1\nName: nvidia-nvjpeg\nVersion: 13.0.1.86\n' > METADATA
echo 'Wheel-Version: 1.0' > WHEEL
echo mock > License.txt
mv METADATA WHEEL License.txt nvidia_nvjpeg-*/
python3 -m zipfile -c ../wheels/nvidia_nvjpeg-13.0.1.86-py3-none-any.whl *
"#;

#[test]
fn older_code_gets_cuda_12_beside_objects_of_13() {
    let folder = Folder::with("old.cpp", OLD);
    folder.write("new.cpp", NEW);
    folder
        .shell("scabbard instr --device cpu g++ -w -I$(scabbard locate cuda)/include old.cpp new.cpp && ./a.out")
        .exits(0)
        .says("using CUDA 12, since with CUDA 13 old.cpp did not compile");
}

#[test]
fn a_program_for_a_gpu_has_one_release() {
    let folder = Folder::with("old.cpp", OLD);
    folder.write("new.cpp", NEW);
    folder
        .scabbard("instr nvcc -w old.cpp new.cpp")
        .exits(2)
        .says("old.cpp was compiled with CUDA 12 and new.cpp was not");
    folder
        .shell("SCABBARD_CUDA=12 scabbard instr nvcc -w -cudart shared old.cpp new.cpp && readelf -d a.out")
        .exits(0)
        .says("libcudart.so.12");
    folder
        .shell("SCABBARD_CUDA=13 scabbard instr nvcc -c old.cpp")
        .exits(2)
        .says("cudaMemAdvise");
    folder
        .shell("SCABBARD_CUDA=11 scabbard instr nvcc -c old.cpp")
        .exits(2)
        .says("SCABBARD_CUDA is `11`, and must be 12 or 13");
}

#[test]
fn cub_builds_as_cpp_14() {
    Folder::with("a.cu", "#include <cub/block/block_reduce.cuh>\n")
        .scabbard("instr --device cpu nvcc -std=c++14 -c a.cu")
        .exits(0)
        .says("using CUDA 12");
}

#[test]
fn a_library_is_fetched_when_it_is_first_needed() {
    let source = "#include <nvjpeg.h>\nint main() { return nvjpegCreateSimple(); }\n";
    let folder = Folder::with("a.c", source);
    let shell = |script: &str| folder.shell(&format!("{BARE_CACHE}{script}"));
    shell("scabbard instr --device cpu gcc -c a.c")
        .exits(2)
        .says("nvjpeg.h: No such file")
        .says("could not download nvidia-nvjpeg");
    shell(MOCK_WHEEL).exits(0);
    shell("scabbard instr --device cpu gcc a.c -lnvjpeg && ./a.out")
        .exits(2)
        .says("adding nvidia-nvjpeg")
        .says("the CPU device does not support `nvjpegCreateSimple`");
    let toolkit = folder.path("cache/scabbard/cuda");
    assert!(toolkit.join("licences/nvidia_nvjpeg/License.txt").exists());
    assert!(!toolkit.join("lib/libnvjpeg.so.13").exists());
    shell("scabbard instr --device gpu nvcc a.c -lnvjpeg && ./a.out").exits(42);
}

#[test]
fn cmake_finds_the_usual_targets_and_a_native_architecture() {
    let project = "cmake_minimum_required(VERSION 3.24)
        project(a CXX CUDA)
        find_package(CUDAToolkit REQUIRED)
        find_package(CUDA REQUIRED)
        add_executable(a a.cu)
        target_link_libraries(a ${CUDA_LIBRARIES} ${CUDA_CUBLAS_LIBRARIES} ${CUDA_CUFFT_LIBRARIES})
        target_link_libraries(a CUDA::cudart CUDA::cuda_driver CUDA::cublas CUDA::cublasLt
          CUDA::cublas_static CUDA::cufft CUDA::curand CUDA::cusparse CUDA::cusolver CUDA::nvrtc
          CUDA::nvml CUDA::nvToolsExt CUDA::nppc CUDA::nvjpeg)";
    let folder = Folder::with("CMakeLists.txt", project);
    folder.write(
        "a.cu",
        "#include <stdio.h>\nint main() { cudaDeviceProp p; cudaGetDeviceProperties(&p, 0); printf(\"sm_%d%d\", p.major, p.minor); }",
    );
    folder
        .shell(
            "scabbard build --device cpu cmake -S . -B build -DCMAKE_CUDA_ARCHITECTURES=native && \
             scabbard build --device cpu cmake --build build && build/a",
        )
        .exits(0)
        .says("sm_80");
}

#[test]
fn an_unsupported_call_fails_only_when_it_is_reached() {
    let source = "#include <cuda_runtime.h>
        int nvmlDeviceResetGpuLockedClocks(void*);
        int main(int count, char** words) {
          if (count > 1) nvmlDeviceResetGpuLockedClocks(0);
          return count > 2 ? cudaGraphicsUnregisterResource(0) : 0;
        }";
    let folder = Folder::with("a.c", source);
    folder
        .scabbard("instr --device cpu nvcc a.c -lnvidia-ml -o a")
        .exits(0);
    folder.scabbard("check ./a").exits(0);
    let report = folder
        .scabbard("check --format json ./a reach")
        .exits(2)
        .json();
    assert_eq!(report["complete"], false);
    let why = "the CPU device does not support `nvmlDeviceResetGpuLockedClocks`";
    assert!(report.to_string().contains(why), "{report}");
}

#[test]
fn so_does_one_in_relocatable_device_code() {
    let source = "extern \"C\" __device__ int cudaCDP2NoSuchCall();
        __global__ void k(int count) { if (count > 1) cudaCDP2NoSuchCall(); }
        int main(int count, char**) { k<<<1, 1>>>(count); return cudaDeviceSynchronize(); }";
    let folder = Folder::with("a.cu", source);
    folder
        .scabbard("instr --device cpu nvcc -rdc=true a.cu -o a")
        .exits(0);
    folder.scabbard("check ./a").exits(0);
    folder
        .scabbard("check ./a reach")
        .exits(2)
        .says("does not support `cudaCDP2NoSuchCall` in a kernel");
}

/// cuRAND's header has such a table.
#[test]
fn static_variables_of_relocatable_files_stay_apart() {
    let file = |name: &str, value: u32| {
        format!(
            "static __constant__ int plain = {value};
            namespace inner {{ static __device__ int nested = {value}; }}
            __global__ void {name}(int* out) {{ *out += plain + inner::nested; }}\n"
        )
    };
    let main = "__global__ void other(int*);
        int main() {
          int* sum;
          cudaMallocManaged(&sum, 4);
          *sum = 0;
          own<<<1, 1>>>(sum);
          other<<<1, 1>>>(sum);
          cudaDeviceSynchronize();
          return *sum;
        }";
    let folder = Folder::with("a.cu", file("own", 1) + main);
    folder.write("b.cu", file("other", 10));
    folder
        .shell("scabbard instr --device cpu nvcc -rdc=true a.cu b.cu && ./a.out")
        .exits(22);
}

#[test]
fn a_users_lost_function_is_still_the_links_error() {
    Folder::with(
        "a.c",
        "int cudaSolveAll(void);\nint main() { return cudaSolveAll(); }\n",
    )
    .scabbard("instr --device cpu nvcc a.c")
    .exits(2)
    .says("undefined symbol: cudaSolveAll");
}

#[test]
fn nvtx_ranges_and_names_are_in_findings_and_on_the_timeline() {
    let source = include_str!("../../tests/programs/nvtx_ranges.cu");
    let folder = Folder::with("a.cu", source);
    folder
        .scabbard("instr --device cpu nvcc a.cu -lnvToolsExt -o a")
        .exits(0);
    folder.scabbard("trace -t a.trace ./a").exits(0);
    let write = marked(source, "write");
    let read = marked(source, "read");
    let report = folder
        .scabbard("verif --format json a.trace")
        .exits(1)
        .json();
    assert_eq!(lines_of(&report), [[write, read]]);
    folder
        .scabbard("verif a.trace")
        .says(&format!(
            "the write at a.cu:{write} is in the range `run > step > fill <all>`"
        ))
        .says(&format!(
            "the write at a.cu:{write} is on the stream named `compute`"
        ))
        .says(&format!(
            "the read at a.cu:{read} is in the range `run > step > output`"
        ))
        .says(&format!(
            "the read at a.cu:{read} is on the thread named `driver`"
        ));
    folder
        .scabbard("verif --format html a.trace")
        .says("stream <code>compute</code>")
        .says("<g class=range><title>run &gt; step &gt; fill &lt;all&gt;</title>");
}
