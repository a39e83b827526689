"""Builds the MPI layer and the benchmarks for an MPI, and launches jobs with loopback as their only network."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import records

ROOT = records.ROOT
WORK = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "bench"
PROGRAMS = WORK.parent / "release"
PEERS = Path(os.environ.get("PEERS_DIR", Path.home() / ".cache/allhands-peers")).resolve()
# conda-forge's wrappers name compilers that are not installed.
COMPILERS = {"OMPI_CC": "gcc", "MPICH_CC": "gcc", "I_MPI_ROOT": str(PEERS / "intel")}
DEBIAN_JOB = ["mpiexec.openmpi", "--allow-run-as-root", "-n", "2", "--bind-to", "core"]
DEBIAN_JOB += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
LOOPBACK_ONLY = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
JOB_SECONDS = 500

Command = Sequence[str | Path]


def build(*command: str | Path) -> None:
    if subprocess.run(command, check=False, stdout=sys.stderr, env=os.environ | COMPILERS).returncode:
        sys.exit(f"this failed: {' '.join(map(str, command))}")


def require_root() -> None:
    if os.geteuid():
        sys.exit("jobs run in a network namespace of their own, which takes root; use sudo")


def require_two_cores() -> None:
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("the two ranks need a core each")


def install_peer(mpi: str) -> Path:
    """Installs `openmpi` or `mpich` 5.0 or `intel` 2021 unless it is there, and returns its C compiler."""
    prefix = PEERS / mpi
    mpicc = prefix / ("bin/mpigcc" if mpi == "intel" else "bin/mpicc")
    if mpicc.exists():
        return mpicc
    if mpi == "intel":
        build(sys.executable, "-m", "venv", prefix)
        build(prefix / "bin/pip", "install", "--quiet", "impi-rt==2021.*", "impi-devel==2021.*")
    else:
        channel = ["--override-channels", "--channel", "conda-forge"]
        build("env", "micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *channel, f"{mpi}=5.0")
    return mpicc


def build_program(name: str, mpicc: str | Path, source: str, *options: str) -> Path:
    """Builds benches/SOURCE.c for the MPI called `name`."""
    program = WORK / name / source
    program.parent.mkdir(parents=True, exist_ok=True)
    build(mpicc, "-O2", "-Wall", "-Wextra", ROOT / f"benches/{source}.c", *options, "-o", program)
    return program


def prepare_debian() -> Path:
    """Installs Debian's Open MPI and the applications, and returns a layer for it."""
    require_root()
    require_two_cores()
    build(ROOT / "ci/install-packages", ROOT / "benches/packages")
    return build_layer("debian", "mpicc.openmpi")


@cache
def build_layer(name: str, mpicc: str | Path) -> Path:
    build("make", "-s", "-C", ROOT, "install-mpi", f"PREFIX={WORK / name}", "DESTDIR=", f"MPICC={mpicc}")
    layer = WORK / name / "lib/liballhands_mpi.so"
    if " PMPI_" in subprocess.check_output(["nm", "--dynamic", "--defined-only", layer], text=True):
        sys.exit("the layer defines PMPI_ symbols, so the peer cannot be timed beside it")
    return layer


@cache
def library_options() -> list[str]:
    """Installs liballhands, and returns what a C program needs to use it."""
    prefix = WORK / "library"
    build("make", "-s", "-C", ROOT, "install-library", f"PREFIX={prefix}", "DESTDIR=", "FC=")
    return [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lallhands"]


def launch(job: Command, folder: Path = WORK) -> subprocess.CompletedProcess[str]:
    # `timeout` asks the launcher to stop, which then ends its ranks.
    command = ["timeout", "--foreground", "--kill-after=5", str(JOB_SECONDS), *LOOPBACK_ONLY, *job]
    done = subprocess.run(command, check=False, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, job))}\n{done.stderr}\nthe job failed with status {done.returncode}")
    return done


def count_calls(job: Command, folder: Path = WORK) -> tuple[int, int]:
    """Runs a job, and returns how many collectives the layer handled and how many it passed on."""
    report = launch(["env", "ALLHANDS_REPORT=1", *job], folder).stderr
    found = re.search(r"^allhands: handled ([1-9]\d*) collectives, passed on (\d+)", report, re.MULTILINE)
    if not found:
        sys.exit(f"{' '.join(map(str, job))}\n{report}\nthe layer handled no call")
    return int(found[1]), int(found[2])
