# shellcheck shell=bash
# Sourced at the root of the sources, this makes cargo build for glibc 2.28, in a target folder of its own.
# It sets `tools` to a folder with a linker, that glibc, maturin, patchelf and an hwloc to carry, and
# `licences` to one with the licences of that hwloc and of the libraries that it needs.

machine=$(uname -m)
platform=linux-${machine/x86_64/64}
tools=$(CONDA_OVERRIDE_GLIBC=2.28 packaging/environment portable \
    "gcc_impl_$platform" "sysroot_$platform=2.28" 'libhwloc=2' 'maturin>=1.9.4,<2' 'patchelf>=0.18' pkg-config)
licences=$tools/allhands/licences

if [[ ! -e $tools/allhands/hwloc.pc ]]; then
    rm -rf "$licences"
    mkdir -p "$licences"
    # Only micromamba's cache has these, and that may be emptied later.
    for package in libhwloc libxml2-16 libiconv libzlib; do
        unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$tools/conda-meta/$package"-[0-9]*.json)
        cp -r "$unpacked/info/licenses" "$licences/$package"
    done
    # hwloc's bindings ask for what a static link needs, which is not installed and not needed.
    # shellcheck disable=SC2016
    sed -e '/\.private:/d' -e 's|^prefix=.*|prefix=${pcfiledir}/..|' "$tools/lib/pkgconfig/hwloc.pc" >"$tools/allhands/hwloc.pc"
fi

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}/portable")
export CARGO_TARGET_DIR PKG_CONFIG=$tools/bin/pkg-config PKG_CONFIG_PATH=$tools/allhands
export "CARGO_TARGET_${machine^^}_UNKNOWN_LINUX_GNU_LINKER=$tools/bin/$machine-conda-linux-gnu-gcc"
