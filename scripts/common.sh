# shellcheck shell=bash
# What the scripts share: installing what is missing, and building. Source this file.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build
venv=$build/venv

say() { printf '==> %s\n' "$*" >&2; }

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

usage() {
  printf 'usage: %s\n' "$*" >&2
  exit 2
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    fail "sudo is missing; run this as root, then try again: $*"
  fi
}

# Debian 12 has LLVM 22 only among its security updates, which a minimal system does not list.
need_llvm_source() {
  [[ $(</etc/debian_version) == 12.* && -z $(apt-cache policy libmlir-22-dev) ]] || return 0
  local list=/etc/apt/sources.list.d/bookworm-security.list
  say "adding Debian's security updates, which have LLVM 22, as $list"
  echo "deb http://deb.debian.org/debian-security bookworm-security main" |
    as_root tee "$list" >/dev/null
  as_root apt-get update -qq || true
}

# need_packages PACKAGE...
# Installs the missing ones on Debian and its derivatives. Elsewhere it can only name them.
need_packages() {
  if [[ ! -e /etc/debian_version ]]; then
    say "this step needs your system's equivalents of these Debian packages: $*"
    return
  fi
  local package missing=()
  for package; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) != installed ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]})) || return 0
  say "installing with apt: ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  as_root apt-get update -qq || true
  [[ " ${missing[*]} " != *-22[\ -]* ]] || need_llvm_source
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
    "${missing[@]}" >&2 ||
    fail "apt could not install ${missing[*]}; LLVM 22 for older releases is at apt.llvm.org"
}

# llvm_tool NAME prints the path of LLVM 22's NAME. Only some systems put the version in the name.
llvm_tool() {
  command -v "$1-22" "/usr/lib/llvm-22/bin/$1" "$1" | sed -n 1p | grep . ||
    fail "$1 is missing; install LLVM 22's"
}

# need_cuda_headers NAME VERSION
# Installs NVIDIA's wheel nvidia-NAME into build/NAME. gptc also works without it, more slowly.
need_cuda_headers() {
  local folder=$build/$1
  [[ ! -e $folder ]] && command -v nvcc >/dev/null || return 0
  say "installing the headers of nvidia-$1 with pip into $folder"
  PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check \
    --no-deps --only-binary :all: --target "$folder" "nvidia-$1==$2" >&2 ||
    say "pip failed, so gptc will not use nvidia-$1"
}

# build_gptc tools|tests [CMAKE OPTION]...
build_gptc() {
  # LLVM's CMake package links zlib and zstd, which its Debian package does not depend on.
  local packages=(cmake ninja-build ccache g++ clang-22 lld-22 libmlir-22-dev mlir-22-tools
    llvm-22-dev llvm-22-tools libzstd-dev zlib1g-dev nlohmann-json3-dev
    libboost-context-dev libopenmpi-dev openmpi-bin libpcre2-dev libutf8proc-dev libxxhash-dev
    libtomlplusplus-dev libfmt-dev libutfcpp-dev libcli11-dev)
  local options=("${@:2}") targets=(all) cc cxx
  if [[ $1 == tests ]]; then
    packages+=(libgtest-dev libgmock-dev libclang-rt-22-dev iproute2)
    options+=(-DGPTC_BUILD_TESTS=ON)
    targets+=(sanitized)
  fi
  need_packages "${packages[@]}"
  need_cuda_headers cudnn-frontend 1.23.0
  need_cuda_headers cutlass 4.2.0.0
  # A job keeps `set -e`, which bash suspends in a function whose status is tested.
  need_python_libraries &
  wait $! || say "gptc will train on text and token files, but conversations, tables and hub names" \
    "need Python 3.10 or later with the libraries in pyproject.toml"
  cc=$(llvm_tool clang)
  cxx=$(llvm_tool clang++)
  say "building in $build"
  # CC and CXX count only in a new folder, so a folder configured by hand keeps its compiler.
  CC=$cc CXX=$cxx cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${options[@]}" >&2
  cmake --build "$build" --parallel "$(nproc)" --target "${targets[@]}" >&2
  has_cuda || say "no CUDA toolkit (12 or later) was found, so only the cpu target was built"
}

has_cuda() { [[ -e $build/lib/libgptc-cuda.a ]]; }

# Sets GPTC to a fresh build of the command, unless it already names one.
need_gptc() {
  [[ -n ${GPTC-} ]] || build_gptc tools
  export GPTC=${GPTC:-$build/bin/gptc}
}

# make_venv DIR
make_venv() {
  python3 -c 'import ensurepip' 2>/dev/null || need_packages python3 python3-venv
  python3 -m venv --clear "$1"
}

# pip_install DIR ARGUMENT...
pip_install() { "$1/bin/python" -m pip install --quiet --disable-pip-version-check "${@:2}" >&2; }

# need_in_venv NAME REQUIREMENTS [PIP OPTION]...
# Installs into build/venv, unless the list called NAME is as it was the last time.
need_in_venv() {
  local installed=$venv/$1.txt
  "$venv/bin/python" -c 'import pip' 2>/dev/null || make_venv "$venv"
  [[ ! -e $installed || $(<"$installed") != "$2" ]] || return 0
  say "installing the Python $1 with pip into $venv"
  pip_install "$venv" -r <(echo "$2") "${@:3}"
  echo "$2" >"$installed"
}

# The dependencies in pyproject.toml. A gptc in the build folder uses this environment.
need_python_libraries() {
  need_in_venv libraries \
    "$(sed -n '/^dependencies = \[/,/^\]/s/^ *"\(.*\)",$/\1/p' "$root/pyproject.toml")"
}

# What the tests and the linters need.
need_python_tools() {
  need_python_libraries
  need_in_venv tools "$(<"$root/scripts/requirements.txt")"
}

# The tests read TRL's chat templates, and never import it.
need_chat_templates() { need_in_venv templates trl==1.21.0 --no-deps; }

find_conda() { command -v micromamba || command -v mamba || command -v conda; }

# Sets GPTC_TORCH_PYTHON to a Python with PyTorch and transformers, unless it already names one.
need_pytorch() {
  [[ -z ${GPTC_TORCH_PYTHON-} ]] || return 0
  local torch=2.13.0 transformers=5.17.0 conda
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gptc-pytorch-$torch-$transformers
  export GPTC_TORCH_PYTHON=$prefix/bin/python
  [[ ! -e $prefix/complete ]] || return 0
  rm -rf "$prefix"
  # conda-forge has a build for the CPU alone. PyPI's brings several GB of CUDA libraries.
  if conda=$(find_conda); then
    say "installing PyTorch and transformers from conda-forge into $prefix"
    "$conda" create --yes --prefix "$prefix" --override-channels --channel conda-forge \
      "pytorch-cpu=$torch" "transformers=$transformers" pip >&2
  else
    say "installing PyTorch and transformers with pip into $prefix (several GB)"
    make_venv "$prefix"
    pip_install "$prefix" "torch==$torch" "transformers==$transformers"
  fi
  touch "$prefix/complete"
}

# Sets GPTC_TRANSFORMERS4 to a folder that, as PYTHONPATH, gives that Python transformers 4.57.
need_transformers4() {
  [[ -z ${GPTC_TRANSFORMERS4-} ]] || return 0
  local version=4.57.6 numpy
  export GPTC_TRANSFORMERS4=${XDG_CACHE_HOME:-$HOME/.cache}/gptc-transformers-$version
  [[ ! -e $GPTC_TRANSFORMERS4/complete ]] || return 0
  rm -rf "$GPTC_TRANSFORMERS4"
  say "installing transformers $version with pip into $GPTC_TRANSFORMERS4"
  numpy=$("$GPTC_TORCH_PYTHON" -c 'import numpy; print(numpy.__version__)')
  PIP_ROOT_USER_ACTION=ignore "$GPTC_TORCH_PYTHON" -m pip install --quiet --no-warn-conflicts \
    --disable-pip-version-check --target "$GPTC_TRANSFORMERS4" "transformers==$version" \
    "numpy==$numpy" >&2
  touch "$GPTC_TRANSFORMERS4/complete"
}

# Sets GPTC_PEFT to a folder that, as PYTHONPATH, gives that Python PEFT and bitsandbytes.
need_peft() {
  [[ -z ${GPTC_PEFT-} ]] || return 0
  local peft=0.22.0 bitsandbytes=0.51.0
  export GPTC_PEFT=${XDG_CACHE_HOME:-$HOME/.cache}/gptc-peft-$peft-$bitsandbytes
  [[ ! -e $GPTC_PEFT/complete ]] || return 0
  rm -rf "$GPTC_PEFT"
  say "installing PEFT and bitsandbytes with pip into $GPTC_PEFT"
  PIP_ROOT_USER_ACTION=ignore "$GPTC_TORCH_PYTHON" -m pip install --quiet --no-deps \
    --disable-pip-version-check --target "$GPTC_PEFT" "peft==$peft" "bitsandbytes==$bitsandbytes" \
    accelerate==1.16.0 psutil >&2
  touch "$GPTC_PEFT/complete"
}

# Sets GPTC_LLAMA_CPP to a prefix with llama.cpp, and with the Python package gguf in its folder
# `gguf`. Without a conda it stays unset, and the comparison with llama.cpp is skipped.
need_llama_cpp() {
  local version=9222 conda
  [[ -z ${GPTC_LLAMA_CPP-} ]] && conda=$(find_conda) || return 0
  export GPTC_LLAMA_CPP=${XDG_CACHE_HOME:-$HOME/.cache}/gptc-llama.cpp-$version
  [[ ! -e $GPTC_LLAMA_CPP/complete ]] || return 0
  rm -rf "$GPTC_LLAMA_CPP"
  say "installing llama.cpp from conda-forge into $GPTC_LLAMA_CPP"
  "$conda" create --yes --prefix "$GPTC_LLAMA_CPP" --override-channels --channel conda-forge \
    "llama.cpp=$version=cpu*" >&2
  pip_install "$venv" --no-deps --target "$GPTC_LLAMA_CPP/gguf" gguf==0.19.0
  touch "$GPTC_LLAMA_CPP/complete"
}

# Sets GPTC_TRL_PYTHON to a Python that has TRL besides PyTorch, unless it already names one.
need_trl() {
  [[ -z ${GPTC_TRL_PYTHON-} ]] || return 0
  need_pytorch
  local version=1.21.0
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/gptc-trl-$version
  export GPTC_TRL_PYTHON=$prefix/bin/python
  [[ ! -e $prefix/complete ]] || return 0
  say "installing TRL with pip into $prefix"
  "$GPTC_TORCH_PYTHON" -m venv --clear --system-site-packages "$prefix"
  pip_install "$prefix" "trl==$version"
  touch "$prefix/complete"
}
