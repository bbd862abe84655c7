# shellcheck shell=bash
# Ways to get a program into the cache. None needs root or changes the system's packages.
#
# A source is a function `NAME DIR` that leaves programs in DIR/bin. Sources run as conditions, where `set -e` is off,
# so they chain their steps with &&.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/etcd-warden

have() { command -v "$1" >/dev/null; }

# by_arch AMD64 ARM64: the word for this machine.
by_arch() { if [[ $HOSTTYPE == aarch64 ]]; then echo "$2"; else echo "$1"; fi; }

# provide NAME VERIFY SOURCE...: fills $CACHE/NAME from the first source whose result passes `VERIFY DIR/bin`.
provide() (
  dir=$CACHE/$1 verify=$2
  mkdir -p "$CACHE"
  exec 8>"$dir.lock"
  flock 8
  if [[ -e $dir/complete ]] && "$verify" "$dir/bin" &>/dev/null; then exit 0; fi
  : >"$dir.log"
  for source in "${@:3}"; do
    rm -rf "$dir"
    echo "== $source" >>"$dir.log"
    if { "$source" "$dir" && "$verify" "$dir/bin"; } &>>"$dir.log" </dev/null; then
      touch "$dir/complete"
      echo "$1: $source" >&2
      exit 0
    fi
  done
  rm -rf "$dir"
  tail -n 20 "$dir.log" >&2
  echo "could not get $1: put it on PATH, or see $dir.log" >&2
  exit 1
)

# from_path DIR PROGRAM...
from_path() {
  local program path
  mkdir -p "$1/bin"
  for program in "${@:2}"; do
    path=$(type -P "$program") && ln -s "$(realpath -s "$path")" "$1/bin/$program" || return
  done
}

# from_conda DIR SPEC...
from_conda() {
  have micromamba && micromamba create -y -q -r "$CACHE/mamba" -p "$1" --override-channels -c conda-forge "${@:2}"
}

# private_apt STATE ARGS...: apt-get with its lists and downloads in STATE.
private_apt() {
  mkdir -p "$1"/{lists,cache/archives}/partial &&
    apt-get -qq -o "Dir::State::lists=$1/lists" -o "Dir::Cache=$1/cache" -o "Dir::Cache::archives=archives" \
      -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" -o Acquire::Languages=none \
      -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false "${@:2}"
}

unpack_debs() {
  local deb
  for deb in "$1"/apt/cache/archives/*.deb; do dpkg-deb -x "$deb" "$1/root" || return; done
  rm -rf "$1/apt"
}

# from_apt DIR PROGRAM PACKAGE...: from the system's own suite, with the libraries that the system lacks.
from_apt() {
  local dir=$1 program=$2 path libraries
  have apt-get && private_apt "$dir/apt" update &&
    private_apt "$dir/apt" install -y --download-only --reinstall --no-install-recommends "${@:3}" &&
    unpack_debs "$dir" || return
  path=$(find "$dir/root" -type f -path "*bin/$program" -print -quit)
  libraries=$dir/root/usr/lib/$HOSTTYPE-linux-gnu:$dir/root/lib/$HOSTTYPE-linux-gnu
  mkdir -p "$dir/bin"
  printf '#!/bin/bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$libraries" "$path" >"$dir/bin/$program"
  chmod +x "$dir/bin/$program"
}

# from_debian DIR SUITE PACKAGE...: from any Debian suite, without dependencies, which suits Go programs.
from_debian() {
  local dir=$1 keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror
  have apt-get && [[ -e $keyring ]] || return
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
  mkdir -p "$dir/apt/empty"
  echo "deb [signed-by=$keyring] ${mirror:-http://deb.debian.org/debian} $2 main" >"$dir/apt/list"
  local apt=(private_apt "$dir/apt" -o "Dir::Etc::sourcelist=$dir/apt/list" -o "Dir::Etc::sourceparts=$dir/apt/empty"
    -o Dir::State::status=/dev/null)
  "${apt[@]}" update && (cd "$dir/apt/cache/archives" && "${apt[@]}" download "${@:3}") &&
    unpack_debs "$dir" && ln -s root/usr/bin "$dir/bin"
}

get() { curl --fail --silent --show-error --location --proto '=https' --connect-timeout 15 --retry 2 "$@"; }

# download FILE URL SUMS_URL: SUMS_URL holds one bare SHA-256, or sha256sum's lines.
download() {
  local sum
  sum=$(get "$3" | awk -v name="${2##*/}" '{ file = $2; sub(/^.*[*\/]/, "", file) }
    length($1) == 64 && (NF == 1 || file == name) { print $1 }') &&
    download_pinned "$1" "$2" "$sum"
}

# download_pinned FILE URL SHA256
download_pinned() { get --create-dirs -o "$1" "$2" && sha256sum --check --strict <<<"$3  $1"; }

# download_tar DIR URL SUMS_URL [TAR_OPTION...]
download_tar() {
  download "$1/archive" "$2" "$3" && tar -xf "$1/archive" -C "$1" --no-same-owner "${@:4}" && rm "$1/archive"
}
