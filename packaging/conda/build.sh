#!/bin/bash
set -euo pipefail

machine=$(uname -m)
export "CARGO_TARGET_${machine^^}_UNKNOWN_LINUX_GNU_LINKER=$CC"
export CARGO_TARGET_DIR=$SRC_DIR/target PKG_CONFIG_PATH=$SRC_DIR/descriptions PYO3_BUILD_EXTENSION_MODULE=1
# The Makefile expects no folder for the target's name.
unset CARGO_BUILD_TARGET

# hwloc's bindings ask for what a static link needs, which is not installed and not needed. In a folder named
# pkgconfig, conda's pkg-config would replace the file's prefix by that folder's.
mkdir -p "$PKG_CONFIG_PATH"
grep -v '\.private:' "$PREFIX/lib/pkgconfig/hwloc.pc" >"$PKG_CONFIG_PATH/hwloc.pc"

"$PYTHON" -m pip install --no-deps --no-build-isolation .
# This reuses pip's build, and replaces its script for the command by the program itself.
LD_LIBRARY_PATH=$PREFIX/lib make install PREFIX="$PREFIX" LIBDIR=lib FC="$FC" MPICC= \
    TARGETS="$(echo --package=allhands-{cli,capi,mpi,python}) --features allhands-python/extension"
