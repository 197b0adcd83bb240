# What the last set-up left behind. The caller sets `root`.
# shellcheck shell=bash
: "${root:?}"
target=$(cd "$root" && realpath -m "${CARGO_TARGET_DIR:-target}")
# Dated when the last good build began. It lists the folders that the build relies on, LLVM's first.
stamp=$target/scabbard-ready

# The libraries lie beside the command, so it need not carry them.
# shellcheck disable=SC2034 # The callers use it.
workspace=(--workspace --no-default-features)

is_up_to_date() {
  local folder
  [[ -f $stamp && -x $target/release/scabbard ]] || return 1
  while IFS= read -r folder; do
    [[ -d $folder ]] || return 1
  done <"$stamp"
  local sources=("$root"/Cargo.{toml,lock} "$root"/{cmake,include,scripts/lib}) manifest
  for manifest in "$root"/*/Cargo.toml "$root"/*/*/Cargo.toml; do
    sources+=("${manifest%/*}")
  done
  [[ -z $(find "${sources[@]}" -name tests -prune -o -type f -newer "$stamp" -print -quit) ]]
}

use_recorded_llvm() {
  [[ -n ${SCABBARD_LLVM:-} ]] || IFS= read -r SCABBARD_LLVM <"$stamp"
  export SCABBARD_LLVM
}
