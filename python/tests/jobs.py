"""Runs a function of a test module as the ranks of a job. Run as a program, this file is one such rank."""

import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

SECONDS = 300
COMMAND = [sys.executable, "-m", "allhands"]
PRETEND_NODES = {"ALLHANDS_RANKS_PER_NODE": "2", "ALLHANDS_TRANSPORT": "ofi:tcp", "ALLHANDS_DEVICE": "lo"}
DONE = "<rank done>"


def allhands_run(ranks: int, *options: str) -> list[str]:
    return [*COMMAND, "run", "-n", str(ranks), *options, sys.executable]


def torchrun(ranks: int) -> list[str]:
    options = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", str(ranks)]
    return [sys.executable, "-m", "torch.distributed.run", *options]


def launch(
    launcher: Sequence[str], function: Callable[[], None], variables: Mapping[str, str] = {}
) -> subprocess.CompletedProcess[str]:
    command = ["timeout", "-k", "5", str(SECONDS), *launcher, __file__, function.__module__, function.__name__]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", **variables}
    job = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(job.stdout, job.stderr)
    return job


def succeed(
    launcher: Sequence[str], function: Callable[[], None], ranks: int, variables: Mapping[str, str] = {}
) -> None:
    job = launch(launcher, function, variables)
    assert (job.returncode, job.stdout.count(DONE)) == (0, ranks)
    assert "allhands: " not in job.stderr


def on_ranks(function: Callable[[], None], ranks: int, variables: Mapping[str, str] = {}) -> None:
    succeed(allhands_run(ranks), function, ranks, variables)


if __name__ == "__main__":
    getattr(importlib.import_module(sys.argv[1]), sys.argv[2])()
    os.write(1, f"{DONE}\n".encode())
