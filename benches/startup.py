"""Times a whole small job of allhands, and what the MPI layer adds to the start and the end of Debian's Open MPI.

The times go to benches/results/startup.csv, and the table into the manual. It fails if a median is above its budget.
"""

import argparse
import subprocess
import sys
import time
from statistics import median

import hosts
import records

TABLE = records.RESULTS / "startup.csv"
RUNS = 15
# In milliseconds.
BUDGETS = {
    "a job of 4 ranks that solves a tiny system, launcher included": 100,
    "the layer's part of `MPI_Init`, 2 ranks": 2,
    "the layer's part of `MPI_Finalize`, 2 ranks": 2,
}


def whole_job() -> float:
    programs = hosts.PROGRAMS
    start = time.perf_counter()
    job: hosts.Command = [programs / "allhands", "run", "-n", "4", programs / "examples/solver", "--grid", "2"]
    subprocess.run(job, check=True, stdout=subprocess.DEVNULL)
    return round((time.perf_counter() - start) * 1e3, 3)


def recorded() -> tuple[str, dict[str, list[float]]]:
    processor, rows = records.read(TABLE)
    return processor, {name: [float(row[index]) for row in rows] for index, name in enumerate(BUDGETS)}


def publish() -> str:
    """Writes the recorded times into the manual, and returns the table."""
    if not TABLE.exists():
        return ""
    processor, times = recorded()
    lines = ["| what | median, ms | 95% interval |", "| --- | ---: | ---: |"]
    lines += [f"| {name} | {median(ms):.2f} | {records.median_interval(ms, 2)} |" for name, ms in times.items()]
    return records.publish("startup", "\n".join([*lines, "", f"Measured on {processor}."]))


def measure() -> None:
    layer = hosts.prepare_debian()
    program = hosts.build_program("debian", "mpicc.openmpi", "init", "-ldl")
    job: hosts.Command = [*hosts.DEBIAN_JOB, "env", f"LD_PRELOAD={layer}", program]
    # A layer that failed to start would look quick.
    hosts.count_calls(job)
    rows = [[whole_job(), *hosts.launch(job).stdout.split()] for _ in range(RUNS)]
    records.write(TABLE, ["job_ms", "init_ms", "finalize_ms"], rows)
    print(publish())
    for name, times in recorded()[1].items():
        if median(times) > BUDGETS[name]:
            sys.exit(f"{name} takes more than its budget of {BUDGETS[name]} ms")


if __name__ == "__main__":
    argparse.ArgumentParser("benches/startup", description=__doc__).parse_args()
    measure()
