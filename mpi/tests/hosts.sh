# shellcheck shell=bash
# Sourced by ci/cluster/mpi-*: builds the layer for an MPI, and runs programs under it with loopback as the only network.

profile=${PROFILE:-release}
target=$(realpath "${CARGO_TARGET_DIR:-target}")/$profile
peers=${PEERS_DIR:-$HOME/.cache/allhands-peers}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
ulimit -c 0
[[ $profile != release ]] || cargo build --quiet --release --workspace --bins --lib --examples

# conda-forge's wrappers name compilers that are not installed.
export OMPI_CC=gcc MPICH_CC=gcc OMPI_FC=gfortran MPICH_FC=gfortran OMPI_CXX=g++ MPICH_CXX=g++
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 UCX_TLS=self,sm
# shellcheck disable=SC2034
pretend_nodes=(ALLHANDS_RANKS_PER_NODE=2 ALLHANDS_TRANSPORT=ofi:tcp ALLHANDS_DEVICE=lo)

require() {
    command -v "$1" >/dev/null || { echo "skipped: $1 is missing" >&2; exit 77; }
}

# Usage: use_host openmpi4|openmpi5|mpich4|mpich5|abi|intel
# Debian has the fourth versions, conda-forge the fifth, and PyPI has Intel MPI.
# shellcheck disable=SC2034
use_host() {
    host=$1
    unset LD_RUN_PATH "${!I_MPI_@}"
    local family=${host%[45]}
    [[ $host != abi ]] || family=mpich
    local bin=$peers/$family/bin
    case $host in
    openmpi4 | mpich4)
        mpicc=mpicc.$family mpicxx=mpicxx.$family mpifort=mpifort.$family launcher=("mpiexec.$family")
        ;;
    openmpi5 | mpich5 | abi)
        if [[ ! -e $bin/mpicc ]]; then
            require micromamba
            micromamba create --quiet --yes --prefix "$peers/$family" --override-channels --channel conda-forge "$family=5.0"
        fi
        mpicc=$bin/mpicc mpicxx=$bin/mpicxx mpifort=$bin/mpifort launcher=("$bin/mpiexec")
        [[ $host != abi ]] || mpicc=$bin/mpicc_abi mpicxx=$bin/mpicxx_abi
        ;;
    intel)
        [[ $(uname -m) == x86_64 ]] || { echo "skipped: Intel MPI exists for x86-64 only" >&2 && exit 77; }
        if [[ ! -e $bin/mpigcc ]]; then
            python3 -m venv "$peers/intel"
            "$bin/pip" install --quiet 'impi-rt==2021.18.*' 'impi-devel==2021.18.*'
        fi
        mpicc=$bin/mpigcc mpicxx=$bin/mpigxx mpifort=$bin/mpif90 launcher=("$bin/mpiexec.hydra" -bootstrap fork)
        export I_MPI_ROOT=$peers/intel I_MPI_FABRICS=shm I_MPI_PIN=off I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=1
        ;;
    *) echo "$host is not an MPI that the tests know" >&2 && exit 2 ;;
    esac
    [[ $host == *4 ]] || export LD_RUN_PATH=$peers/$family/lib
    require "$mpicc"
    if [[ $family == openmpi ]]; then
        launcher+=(--oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl "^openib,ofi,uct"
            --mca btl_tcp_if_include lo --mca osc ^ucx)
    else
        launcher+=(-hosts 127.0.0.1)
    fi

    layer=$target/mpi/$host/liballhands_mpi.so
    if [[ ! -e $layer || -n $(find mpi/shim mpi/build "$target/liballhands_mpi.a" -newer "$layer") ]]; then
        CFLAGS="-O2 -Werror" mpi/build "$mpicc" "$target/liballhands_mpi.a" "$layer"
    fi
}

# Usage: job succeeds|fails ARGUMENT..., which are the launcher's. A hang is neither.
# Leaves the output in $work/out and $work/err.
job() {
    local status=0
    TMPDIR=$work timeout -k 5 "${LAUNCH_SECONDS:-120}" unshare --net sh -c 'ip link set lo up && exec "$@"' - \
        "${launcher[@]}" "${@:2}" </dev/null >"$work/out" 2>"$work/err" || status=$?
    case $1:$status in
    succeeds:[1-9]* | fails:0 | fails:124 | fails:137) fail "status $status from: ${*:2}" ;;
    esac
}

# Usage: launch RANKS [VARIABLE=VALUE...] PROGRAM [ARGUMENT...]
launch() {
    job succeeds -n "$1" env "${@:2}"
}

# As launch, with the layer preloaded and reporting.
launch_layered() {
    launch "$1" "LD_PRELOAD=$layer" ALLHANDS_REPORT=1 "${@:2}"
}

# Usage: expect REGEX, which the last job's stderr must match.
expect() {
    grep -Eq "$1" "$work/err" || fail "nothing matches: $1"
}

# Usage: expect_no REGEX
expect_no() {
    ! grep -Eq "$1" "$work/err" || fail "a line matches: $1"
}

fail() {
    tail -n 40 "$work/out" "$work/err" >&2
    echo "FAILED under $host: ${subject:+$subject: }$1" >&2
    exit 1
}
