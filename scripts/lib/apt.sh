# Installing and unpacking Debian's packages.
# shellcheck shell=bash

say() { echo "scabbard: $*" >&2; }

fail() {
  say "error: $*"
  exit 2
}

install_packages() {
  local as_root=()
  command -v apt-get >/dev/null || fail "these are missing, and there is no apt-get to install them: $*"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "these are missing; install them as root: apt-get install $*"
    as_root=(sudo)
  fi
  say "installing $*"
  "${as_root[@]}" apt-get -qq update || say "some package lists could not be updated"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends --no-remove "$@" >/dev/null 2> >(grep -v ^debconf: >&2) ||
    fail "could not install $*"
}

# unpack_packages SUITE FOLDER PACKAGE...: from another Debian release, on this machine's own mirror, without
# installing anything or touching the system's package lists.
unpack_packages() {
  local suite=$1 folder=$2 state mirror package
  shift 2
  # shellcheck disable=SC2016 # apt-get expands this itself.
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep -m1 '/debian/$') ||
    fail "this machine has no Debian mirror to take $* from"
  state=$(mktemp -d "$folder.XXXXXX")
  mkdir -p "$state/lists/partial"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >"$state/sources.list"
  # A mirror's copy may be older than a week, and its signature is what matters here.
  local options=(-qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::Cache=$state"
    -o "Dir::State::Lists=$state/lists" -o Acquire::Check-Valid-Until=false -o Acquire::Languages=none
    -o "APT::Sandbox::User=$(id -un)")
  (cd "$state" && apt-get "${options[@]}" update && apt-get "${options[@]}" download "$@") ||
    fail "could not download $* from Debian $suite"
  for package in "$state"/*.deb; do
    dpkg-deb -x "$package" "$state/files"
  done
  rm -rf "$folder"
  mv "$state/files/usr" "$folder"
  rm -rf "$state"
}
