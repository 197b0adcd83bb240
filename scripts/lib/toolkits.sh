# Unpacks a toolkit into a folder of the user's own. `scabbard setup` carries this file, and `apt.sh` before it.
# shellcheck shell=bash

cuda_parts=(nvidia-cuda-runtime==13.0.96 nvidia-cuda-nvcc==13.0.88 nvidia-cuda-crt==13.0.88 nvidia-nvvm==13.0.88
  nvidia-cuda-cccl==13.0.85 nvidia-curand==10.4.5.76 nvidia-cuda-profiler-api==13.0.85 nvidia-nvml-dev==13.0.87)
cuda12_parts=(nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86 nvidia-cuda-cccl-cu12==12.9.27
  nvidia-curand-cu12==10.3.10.19 nvidia-cuda-profiler-api-cu12==12.9.79 nvidia-nvml-dev-cu12==12.9.79)
hip_parts=(libamdhip64-dev '~n^libamdhip64-[0-9]+$ ~V.' '~n^rocm-device-libs-2[12]$ ~V.')
nccl_parts=(nvidia-nccl-cu13==2.32.7)
nvshmem_parts=(nvidia-nvshmem-cu13==3.9.1)
opencl_parts=(pocl-cpu=7.1)

# shellcheck disable=SC2034 # `provide` refers to these by name.
{
  cuda_terms="NVIDIA's licence agreement for the CUDA Toolkit"
  cuda12_terms=$cuda_terms
  hip_terms="their authors' licences, chiefly MIT and NCSA"
  nccl_terms="NVIDIA's licence for NCCL"
  nvshmem_terms="NVIDIA's licence for NVSHMEM"
  opencl_terms="their authors' licences (PoCL's is MIT)"
}

# provide cuda|cuda12|hip|nccl|nvshmem|opencl FOLDER
provide() {
  local -n parts=$1_parts terms=$1_terms
  mkdir -p "${2%/*}"
  exec 8>"$2.lock"
  flock 8
  local notice="these files are under $terms; the texts are kept in $2/licences"
  if [[ $(cat "$2/parts" 2>/dev/null) != "${parts[*]}" ]]; then
    "unpack_$1" "$2" "$notice"
    echo "${parts[*]}" >"$2/parts"
  elif [[ ! -d $2/licences ]]; then
    # Builds may be using the folder, so it is only added to.
    say "adding the licences to $2: $notice"
    ("add_licences_$1" "$2") || say "the licences of $2 are still missing"
  fi
}

# download_wheels FOLDER WHEEL...
download_wheels() {
  python3 -m pip --version &>/dev/null || install_packages python3-pip
  python3 -m pip download -q --no-deps --dest "$@"
}

# keep_licences_of_wheels WHEELS FOLDER: from each wheel in the first folder.
keep_licences_of_wheels() {
  rm -rf "$2/licences.new"
  python3 -c 'import pathlib, re, sys, zipfile
for path in pathlib.Path(sys.argv[1]).glob("*.whl"):
    with zipfile.ZipFile(path) as wheel:
        names = [name for name in wheel.namelist() if re.search(r"(?i)dist-info/.*(licen[cs]e|eula|notice|copying).*[^/]$", name)]
        if not names:
            sys.exit(f"{path.name} holds no licence")
        for name in names:
            copy = pathlib.Path(sys.argv[2], path.name.split("-")[0], name.split("dist-info/")[1].replace("licenses/", "", 1))
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(wheel.read(name))' "$1" "$2/licences.new" && mv "$2/licences.new" "$2/licences"
}

# add_licences_of_wheels FOLDER WHEEL...
add_licences_of_wheels() {
  local wheels status=0
  wheels=$(mktemp -d "$1.XXXXXX")
  download_wheels "$wheels" "${@:2}" && keep_licences_of_wheels "$wheels" "$1" || status=$?
  rm -rf "$wheels"
  return "$status"
}

add_licences_cuda() { add_licences_of_wheels "$1" "${cuda_parts[@]}"; }

add_licences_cuda12() { add_licences_of_wheels "$1" "${cuda12_parts[@]}"; }

add_licences_nccl() { add_licences_of_wheels "$1" "${nccl_parts[@]}"; }

add_licences_nvshmem() { add_licences_of_wheels "$1" "${nvshmem_parts[@]}"; }

add_licences_hip() {
  local file package
  for file in "$1"/share/doc/*/copyright; do
    package=$(basename "${file%/*}")
    install -D -m 644 "$file" "$1/licences/$package/copyright" || return
  done
}

# conda leaves each package's licence in its own cache, which may have been cleaned since. The record still names it.
add_licences_opencl() {
  python3 -c 'import json, pathlib, shutil, sys
prefix = pathlib.Path(sys.argv[1])
for path in prefix.glob("conda-meta/*.json"):
    record = json.loads(path.read_text())
    folder = prefix / "licences" / record["name"]
    texts = pathlib.Path(record.get("extracted_package_dir", ""), "info/licenses")
    folder.mkdir(parents=True, exist_ok=True)
    if texts.is_dir():
        shutil.copytree(texts, folder, dirs_exist_ok=True)
    (folder / "SUMMARY").write_text("{}\n{}\n".format(record.get("license", ""), record.get("url", "")))' "$1"
}

# Each unpack_NAME takes the folder, and what to say of its licence.
unpack_cuda() {
  say "unpacking CUDA 13.0 from NVIDIA's wheels into $1: $2"
  local wheels
  wheels=$(mktemp -d "$1.XXXXXX")
  download_wheels "$wheels" "${cuda_parts[@]}" || fail "could not download CUDA; set CUDA_PATH to a toolkit of your own"
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install -q --no-deps --no-compile --target "$wheels/files" "$wheels"/*.whl
  keep_licences_of_wheels "$wheels" "$wheels/files/nvidia/cu13"
  rm -rf "$1"
  mv "$wheels/files/nvidia/cu13" "$1"
  rm -rf "$wheels"
  # nvcc and CMake look for these names, which the wheels lack.
  ln -s lib "$1/lib64"
  ln -s libcudart.so.13 "$1/lib/libcudart.so"
}

# These wheels have no nvcc, and of its tools only ptxas.
unpack_cuda12() {
  say "unpacking CUDA 12.9 from NVIDIA's wheels into $1: $2"
  local wheels
  wheels=$(mktemp -d "$1.XXXXXX")
  download_wheels "$wheels" "${cuda12_parts[@]}" || {
    rm -rf "$wheels"
    fail "could not download CUDA 12; set CUDA_PATH to a toolkit of your own"
  }
  extract_wheels "$wheels" "$wheels/files" 'bin|include|lib/libcuda|nvvm/libdevice'
  keep_licences_of_wheels "$wheels" "$wheels/files"
  chmod +x "$wheels"/files/bin/*
  ln -s ../../cuda/bin/{fatbinary,nvlink} "$wheels/files/bin/"
  ln -s lib "$wheels/files/lib64"
  ln -s libcudart.so.12 "$wheels/files/lib/libcudart.so"
  rm -rf "$1"
  mv "$wheels/files" "$1"
  rm -rf "$wheels"
}

# extract_wheels WHEELS FOLDER PATTERN: the files of each `nvidia/NAME/` whose paths below it start with the pattern.
extract_wheels() {
  python3 -c 'import pathlib, re, shutil, sys, zipfile
for path in pathlib.Path(sys.argv[1]).glob("*.whl"):
    with zipfile.ZipFile(path) as wheel:
        for name in wheel.namelist():
            inside = re.fullmatch(f"nvidia/[^/]+/((?:{sys.argv[3]}).*)", name)
            if inside and not name.endswith(("/", ".py")) and ".." not in name.split("/"):
                copy = pathlib.Path(sys.argv[2], inside[1])
                copy.parent.mkdir(parents=True, exist_ok=True)
                with wheel.open(name) as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target)' "$@"
}

# add_part FOLDER PART HOW PACKAGE...: adds to a toolkit that builds may be using, so each file appears whole, and none
# is removed. HOW is one of the three functions below, which gather the files in a folder that is laid out as the toolkit is.
add_part() {
  local folder=$1 part=$2 how=$3
  shift 3
  exec 8>"$folder.lock"
  flock 8
  [[ $(cat "$folder/added/$part" 2>/dev/null) != "$*" ]] || return 0
  say "adding $* to $folder, under the licences that are kept in $folder/licences"
  staging=$(mktemp -d "$folder.XXXXXX")
  trap 'rm -rf "$staging"' EXIT
  "$how" "$staging/files" "$@"
  python3 -c 'import pathlib, sys
for path in list(pathlib.Path(sys.argv[1]).rglob("*")):
    if path.is_symlink() or path.is_file():
        place = pathlib.Path(sys.argv[2], path.relative_to(sys.argv[1]))
        place.parent.mkdir(parents=True, exist_ok=True)
        path.replace(place)' "$staging/files" "$folder"
  mkdir -p "$folder/added"
  echo "$*" >"$folder/added/$part"
}

headers_of_wheels() { gather_from_wheels include/ "$@"; }

libraries_of_wheels() { gather_from_wheels lib/ "$@"; }

# gather_from_wheels PATTERN FOLDER WHEEL...
gather_from_wheels() {
  download_wheels "$2.wheels" --no-cache-dir "${@:3}" || fail "could not download ${*:3}"
  extract_wheels "$2.wheels" "$2" "$1"
  keep_licences_of_wheels "$2.wheels" "$2"
}

# headers_of_packages FOLDER PACKAGE[/RELEASE]
# Only a library that is all headers can keep its CMake package, since the others' name files that are not there.
headers_of_packages() {
  local package release=forky
  [[ $2 != */* ]] || release=${2#*/}
  unpack_packages "$release" "$1.usr" "${2%/*}"
  add_licences_hip "$1.usr"
  mkdir -p "$1/lib/cmake"
  for package in "$1".usr/{share,lib,lib/*}/cmake/{rocprim,hipcub,rocthrust}; do
    [[ ! -d $package ]] || mv "$package" "$1/lib/cmake/"
  done
  mv "$1.usr/include" "$1.usr/licences" "$1/"
}

# Debian 12's PoCL takes no SPIR-V.
unpack_opencl() {
  local installer
  installer=$(command -v micromamba || command -v mamba || command -v conda) ||
    fail "PoCL comes from conda-forge, so install micromamba, or set OCL_ICD_VENDORS to a SPIR-V device of your own"
  say "installing PoCL from conda-forge into $1: $2"
  rm -rf "$1"
  "$installer" create --quiet --yes --prefix "$1" --override-channels --channel conda-forge "${opencl_parts[@]}" >/dev/null ||
    fail "could not install PoCL"
  add_licences_opencl "$1"
}

unpack_nccl() { unpack_headers nccl "$1" "${nccl_parts[@]}" "$2"; }

unpack_nvshmem() { unpack_headers nvshmem "$1" "${nvshmem_parts[@]}" "$2"; }

# unpack_headers NAME FOLDER WHEEL NOTICE: the libraries are large, and of no use without a GPU.
unpack_headers() {
  say "unpacking the headers of $3 into $2: $4"
  local wheels
  wheels=$(mktemp -d "$2.XXXXXX")
  download_wheels "$wheels" --no-cache-dir "$3" ||
    fail "could not download $3; set ${1^^}_HOME to an installation of your own"
  python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if "/include/" in name])' "$wheels"/*.whl "$wheels"
  keep_licences_of_wheels "$wheels" "$wheels/nvidia/$1"
  rm -rf "$2"
  mv "$wheels/nvidia/$1" "$2"
  rm -rf "$wheels"
}

unpack_hip() {
  say "unpacking ROCm's HIP headers and libraries from Debian forky into $1: $2"
  unpack_packages forky "$1" "${hip_parts[@]}"
  add_licences_hip "$1"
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
