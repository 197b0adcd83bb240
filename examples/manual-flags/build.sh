#!/usr/bin/env bash
# The flags of the original Scabbard's manual, for an AMD GPU. Arguments go to every step.
#   export SCABBARD_PATH=$(scabbard path)
#   CXX=clang++-22 ./build.sh --offload-arch=gfx942 --offload-new-driver && scabbard check ./download
set -euo pipefail
export SCABBARD_METADATA_FILE=download.scabbard.meta

for source in main kernel; do
  "${CXX:-hipcc}" -g -fgpu-rdc -flto -c "$source.hip" "$@"
done
"${CXX:-hipcc}" main.o kernel.o -o download --hip-link "$@" \
  -flto -fgpu-rdc -Wl,--load-pass-plugin="$SCABBARD_PATH/libinstr.so" \
  -Xoffload-linker --load-pass-plugin="$SCABBARD_PATH/libinstr.so" -L"$SCABBARD_PATH" -ltrace -ltrace.device -lpthread -lz
