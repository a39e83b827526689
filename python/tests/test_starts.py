"""Each way to start a job. Debian's interpreter has mpi4py, and shows that one build serves two versions of Python."""

import subprocess
import sys

import pytest
from jobs import COMMAND, SECONDS

DEBIAN = "/usr/bin/python3"
OPEN_MPI = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 3".split()
MPICH = "mpiexec.mpich -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -n 3".split()
REPORT = "import os; os.write(1, f'{world.allgather_object(world.rank)}\\n'.encode())"


def output(*command: str) -> list[str]:
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=SECONDS).splitlines()


@pytest.mark.parametrize("launcher, ranks", [([], 1), (OPEN_MPI, 3), (MPICH, 3)])
def test_launchers(launcher: list[str], ranks: int) -> None:
    lines = output(*launcher, sys.executable, "-c", f"import allhands; world = allhands.init(); {REPORT}")
    assert lines == [str(list(range(ranks)))] * ranks


def test_from_mpi4py() -> None:
    start = "import allhands; from mpi4py.MPI import COMM_WORLD as all; world = allhands.init(all.Split(all.rank % 2))"
    assert sorted(output(*OPEN_MPI, DEBIAN, "-c", f"{start}; {REPORT}")) == ["[0, 1]", "[0, 1]", "[0]"]


def test_the_command_keeps_its_exit_status() -> None:
    assert subprocess.run([*COMMAND, "run", "-n", "1", "sh", "-c", "exit 7"]).returncode == 7
    abort = "import allhands; world = allhands.init(); world.abort(9) if world.rank else world.barrier()"
    assert subprocess.run([*COMMAND, "run", "-n", "2", sys.executable, "-c", abort], timeout=SECONDS).returncode == 9
