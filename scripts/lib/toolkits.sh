# Unpacks a toolkit into a folder of the user's own. `scabbard setup` carries this file, and `apt.sh` before it.
# shellcheck shell=bash

cuda_parts=(nvidia-cuda-runtime==13.0.96 nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
  nvidia-cuda-cccl==13.0.85 nvidia-curand==10.4.5.76 nvidia-cuda-profiler-api==13.0.85 nvidia-nvml-dev==13.0.87)
hip_parts=(libamdhip64-dev '~n^libamdhip64-[0-9]+$ ~V.' '~n^rocm-device-libs-2[12]$ ~V.')
nccl_parts=(nvidia-nccl-cu13==2.32.7)
nvshmem_parts=(nvidia-nvshmem-cu13==3.9.1)
opencl_parts=(pocl-cpu=7.1)

# provide cuda|hip|nccl|nvshmem|opencl FOLDER
provide() {
  local -n parts=$1_parts
  mkdir -p "${2%/*}"
  exec 8>"$2.lock"
  flock 8
  [[ $(cat "$2/parts" 2>/dev/null) == "${parts[*]}" ]] && return
  "unpack_$1" "$2"
  echo "${parts[*]}" >"$2/parts"
}

unpack_cuda() {
  python3 -m pip --version &>/dev/null || install_packages python3-pip
  say "unpacking CUDA 13.0 from NVIDIA's wheels into $1"
  local wheels
  wheels=$(mktemp -d "$1.XXXXXX")
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install -q --no-deps --no-compile --target "$wheels" "${cuda_parts[@]}" ||
    fail "could not download CUDA; set CUDA_PATH to a toolkit of your own"
  rm -rf "$1"
  mv "$wheels/nvidia/cu13" "$1"
  rm -rf "$wheels"
  # nvcc and CMake look for these names, which the wheels lack.
  ln -s lib "$1/lib64"
  ln -s libcudart.so.13 "$1/lib/libcudart.so"
}

# Debian 12's PoCL takes no SPIR-V.
unpack_opencl() {
  local installer
  installer=$(command -v micromamba || command -v mamba || command -v conda) ||
    fail "PoCL comes from conda-forge, so install micromamba, or set OCL_ICD_VENDORS to a SPIR-V device of your own"
  say "installing PoCL from conda-forge into $1"
  rm -rf "$1"
  "$installer" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${opencl_parts[@]}" >/dev/null ||
    fail "could not install PoCL"
}

unpack_nccl() { unpack_headers nccl "$1" "${nccl_parts[@]}"; }

unpack_nvshmem() { unpack_headers nvshmem "$1" "${nvshmem_parts[@]}"; }

# unpack_headers NAME FOLDER WHEEL: the libraries are large, and of no use without a GPU.
unpack_headers() {
  python3 -m pip --version &>/dev/null || install_packages python3-pip
  say "unpacking the headers of $3 into $2"
  local wheels
  wheels=$(mktemp -d "$2.XXXXXX")
  python3 -m pip download -q --no-deps --no-cache-dir --dest "$wheels" "$3" ||
    fail "could not download $3; set ${1^^}_HOME to an installation of your own"
  python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if "/include/" in name])' "$wheels"/*.whl "$wheels"
  rm -rf "$2"
  mv "$wheels/nvidia/$1" "$2"
  rm -rf "$wheels"
}

unpack_hip() {
  say "unpacking ROCm's HIP headers and libraries from Debian forky into $1"
  unpack_packages forky "$1" "${hip_parts[@]}"
  # Its own CMake packages need all the rest of ROCm. In these, the compiler that stands in adds the libraries.
  rm -r "$1"/lib/*/cmake
  mkdir -p "$1"/lib/cmake/{hip,hip-lang}
  local package
  for package in hip hip-lang; do
    cat >"$1/lib/cmake/$package/$package-config.cmake" <<CMAKE
if(NOT TARGET $package::host)
  add_library($package::host INTERFACE IMPORTED)
  add_library($package::device INTERFACE IMPORTED)
  target_include_directories($package::host INTERFACE "\${CMAKE_CURRENT_LIST_DIR}/../../../include")
  target_compile_definitions($package::host INTERFACE __HIP_PLATFORM_AMD__)
  target_link_libraries($package::host INTERFACE amdhip64)
  target_link_libraries($package::device INTERFACE $package::host)
  target_compile_options($package::device INTERFACE "\$<\$<COMPILE_LANGUAGE:CXX>:-x$package>")
endif()
CMAKE
  done
  sed -i /-xhip-lang/d "$1/lib/cmake/hip-lang/hip-lang-config.cmake"
}
