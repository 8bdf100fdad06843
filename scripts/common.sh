# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository's root.

set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

# As in the library, a relative XDG_CACHE_HOME is ignored.
if [[ ${XDG_CACHE_HOME:-} == /* ]]; then cache=$XDG_CACHE_HOME/planfuse; else cache=$HOME/.cache/planfuse; fi
rust_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)

say() { printf '\n==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

cargo_is_new_enough() {
  local found
  found=$(RUSTUP_AUTO_INSTALL=0 cargo --version 2>/dev/null | cut -d' ' -f2) || return 1
  printf '%s\n' "$rust_version" "$found" | sort --check=quiet --version-sort
}

# Makes `cargo` one that is new enough, if there is one, without changing the user's default toolchain.
find_rust() {
  cargo_is_new_enough && return
  export PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
  cargo_is_new_enough && return
  RUSTUP_TOOLCHAIN=$rust_version cargo_is_new_enough && export RUSTUP_TOOLCHAIN=$rust_version
}

set_up() {
  scripts/setup
  find_rust || die "there is no Rust $rust_version or later"
}

# Every build has the same profile, packages and features, so the dependencies are compiled once. A script that exports
# PLANFUSE_ALL_FEATURES=1 turns the optional features on for all the scripts that it calls.
workspace() { cargo "$1" --release --workspace --locked ${PLANFUSE_ALL_FEATURES:+--all-features} "${@:2}"; }

binaries() {
  cargo metadata --format-version 1 --no-deps | sed -n 's|.*"target_directory":"\([^"]*\)".*|\1/release|p'
}

# Makes python/ an importable package. Arguments name further targets to build.
build_python_package() {
  say "Building the Python package"
  workspace build --lib "$@"
  install "$(binaries)/lib_native.so" python/planfuse/_native.abi3.so
}

# Installs Python packages into a folder of the cache, which appears only once they are all there.
install_wheels() {
  local folder=$cache/$1
  rm -rf "$folder.partial"
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --only-binary :all: \
    --target "$folder.partial" "${@:2}" || return
  rm -rf "$folder"
  mv "$folder.partial" "$folder"
}

# Prints a folder of the cache that holds these requirements. It is named after them, so changing one installs afresh.
wheels() {
  local name
  name=wheels-$({ python3 --version && echo "$*"; } | sha256sum | cut -c1-12)
  if [[ ! -d $cache/$name ]]; then
    say "Installing $* into $cache/$name"
    install_wheels "$name" "$@" >&2 || die "pip could not install $*, which need Python 3.11 or later and python3-pip"
  fi
  echo "$cache/$name"
}

# What the Python package is tested and type-checked with, as a PYTHONPATH. The argument is a series of Polars.
python_path() {
  local shared polars table_formats
  shared=$(wheels 'pytest==9.*' 'pytest-xdist==3.*' 'pyarrow==27.*' 'pandas==3.1.*' 'numpy==2.4.*' \
    'distributed==2026.11.*') || return
  polars=$(wheels "polars==${1:-2.2}.*") || return
  table_formats=$(wheels 'deltalake==1.8.*' 'pyiceberg[sql-sqlite]==0.12.*') || return
  echo "$polars:$shared:$table_formats"
}
