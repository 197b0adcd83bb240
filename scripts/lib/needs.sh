# Installs what only some sources need. The caller has sourced `state.sh` and `apt.sh`.
# shellcheck shell=bash

includes() { grep -qE "^\s*#\s*include\s*[<\"]($1)" -- "$2"; }

provide_for() {
  local word library
  for word; do
    if [[ $word == -lOpenCL ]]; then
      [[ -f /usr/include/CL/cl.h && $(cc -print-file-name=libOpenCL.so) == /* ]] || install_packages ocl-icd-opencl-dev
      [[ -n ${OCL_ICD_VENDORS:-} ]] || "${target:?}/release/scabbard" setup opencl
    elif [[ $word == -fopenmp-targets=* && $SCABBARD_LLVM == /usr/lib/llvm-22 ]]; then
      [[ -e $SCABBARD_LLVM/lib/libomptarget.so ]] || install_packages liboffload-22-dev
    fi
    [[ -f $word && $word =~ \.(c|cc|cpp|cxx|cu|hip|mlir)$ ]] || continue
    if [[ $word == *.mlir ]]; then
      command -v mlir-opt-22 >/dev/null || install_packages mlir-22-tools
    fi
    if [[ $word == *.mlir ]] || includes 'mpi\.h' "$word"; then
      command -v "${MPICC:-mpicc}" >/dev/null || install_packages libopenmpi-dev openmpi-bin
    fi
    if includes 'shmem\.h' "$word"; then
      command -v "${OSHCC:-oshcc}" >/dev/null || install_packages libopenmpi-dev openmpi-bin
    fi
    for library in nccl nvshmem; do
      if includes "$library" "$word"; then "${target:?}/release/scabbard" setup "$library"; fi
    done
  done
}
