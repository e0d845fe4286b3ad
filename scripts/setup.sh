#!/bin/sh
# Installs the missing dependencies of a make target into .local/. It changes nothing outside that directory.
#   setup.sh cargo ARGUMENT...         runs cargo, with a downloaded libclang if none is installed
#   setup.sh conda DIRECTORY SPEC...   installs programs from conda-forge into .local/DIRECTORY
set -eu
cd "$(dirname "$0")/.."
tools_venv=$PWD/.local/tools

pip_install() {
    [ -x "$tools_venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$tools_venv"
    "$tools_venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

has_libclang() {
    for library in /usr/lib/llvm*/lib/libclang*.so* /usr/lib*/libclang*.so* /usr/lib/*-linux-*/libclang*.so*; do
        case $library in *libclang-cpp*) ;; *) [ -e "$library" ] && return ;; esac
    done
    [ -n "${LIBCLANG_PATH:-}" ] || [ "$(uname)" = Darwin ]
}

case $1 in
cargo)
    if ! has_libclang; then
        export LIBCLANG_PATH="$PWD/.local/libclang/clang/native"
        if [ ! -d "$LIBCLANG_PATH" ]; then
            echo "==> Installing libclang, which the Redis bindings are built with"
            pip_install --target .local/libclang libclang
        fi
        # That build does not include stddef.h.
        BINDGEN_EXTRA_CLANG_ARGS="-isystem $(cc -print-file-name=include)"
        export BINDGEN_EXTRA_CLANG_ARGS
    fi
    exec "$@"
    ;;
conda)
    directory=$PWD/.local/$2
    shift 2
    echo "==> Installing $* from conda-forge"
    rm -rf "$directory"
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$directory" --override-channels --channel conda-forge "$@"
    else
        pip_install py-rattler
        "$tools_venv/bin/python" scripts/conda_install.py "$directory" "$@"
    fi
    ;;
esac
