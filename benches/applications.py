"""Times applications on 2 ranks under Debian's Open MPI, with and without the MPI layer. It installs their packages.

A time is that of the whole job, launcher included, and every job checks its answer. The two kinds of run alternate, and
the speed-up is the median of the pairs' ratios. The pairs go to benches/results/applications/NAME.csv, and the table
into the manual.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import hosts
import records

RESULTS = records.RESULTS / "applications"
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
HPCC_ORDER = 500
MELT = "/usr/share/lammps/examples/melt/in.melt"


@dataclass(frozen=True)
class Application:
    title: str
    # A program that has a source in benches is built from it.
    command: list[str]
    # A pattern for what a good run prints, or writes to hpcc's file.
    success: str = "solved"
    # What pkg-config calls the libraries to build with, and other options.
    libraries: tuple[str, ...] = ()
    options: tuple[str, ...] = ("-lm",)


APPLICATIONS = {
    "petsc": Application("PETSc's CG, 288 unknowns a rank", ["petsc", "24", "4000"], libraries=("petsc",)),
    "fftw": Application(
        "FFTW, 32 by 32", ["fftw", "32", "100000"], libraries=("fftw3",), options=("-lfftw3_mpi", "-lm")
    ),
    "solver": Application("a plain CG, 512 unknowns a rank", ["solver", "32", "1000"]),
    "large-solver": Application("a plain CG, 32,768 unknowns a rank", ["solver", "256", "4"]),
    "espresso": Application(
        "Quantum ESPRESSO, silicon",
        ["pw.x", "-input", str(hosts.ROOT / "benches/silicon.in")],
        r"(?m)^! +total energy += +-15\.8473341\d Ry",
    ),
    "lammps": Application("LAMMPS, melt", ["lmp", "-log", "none", "-in", MELT], r"(?m)^ +250 +1\.6\d+ +-4\.7\d+ "),
    "hpcc": Application(f"hpcc, N = {HPCC_ORDER}", ["hpcc"], "Success=1"),
}


def rank_command(application: Application) -> hosts.Command:
    program, *arguments = application.command
    if not (hosts.ROOT / f"benches/{program}.c").exists():
        return application.command
    options = list(application.options)
    for library in application.libraries:
        options += subprocess.check_output(["pkg-config", "--cflags", "--libs", library], text=True).split()
    return [hosts.build_program("debian", "mpicc.openmpi", program, *options), *arguments]


def seconds(application: Application, job: hosts.Command, folder: Path) -> float:
    report = folder / "hpccoutf.txt"
    report.write_text("")
    start = time.perf_counter()
    output = hosts.launch(job, folder).stdout
    spent = time.perf_counter() - start
    if not re.search(application.success, output + report.read_text()):
        sys.exit(f"{output}\n{application.title}: nothing in the output matches {application.success!r}")
    return round(spent, 4)


def measure(application: Application, layer: Path, folder: Path, budget: float) -> list[list[float]]:
    """Runs pairs while another fits the budget. A row has the two times, and the calls handled and passed on."""
    command = rank_command(application)
    deadline = time.perf_counter() + budget
    # A threaded BLAS would crowd the cores.
    jobs: list[hosts.Command] = [
        [*hosts.DEBIAN_JOB, "env", "OMP_NUM_THREADS=1", f"LD_PRELOAD={preload}", *command] for preload in ("", layer)
    ]
    calls = hosts.count_calls(jobs[1], folder)
    rows: list[list[float]] = []
    while not rows or time.perf_counter() + rows[-1][0] + rows[-1][1] < deadline:
        order = -1 if len(rows) % 2 else 1
        rows.append([*[seconds(application, job, folder) for job in jobs[::order]][::order], *calls])
    return rows


def publish() -> str:
    """Writes the recorded pairs into the manual, and returns the table."""
    lines = ["| application | without, s | with, s | speed-up | 95% interval | pairs | collectives handled |"]
    lines += ["| --- | ---: | ---: | ---: | ---: | ---: | ---: |"]
    brief = ["| application | speed-up |", "| --- | ---: |"]
    processors = set()
    for name, application in APPLICATIONS.items():
        if not (path := RESULTS / f"{name}.csv").exists():
            continue
        processor, rows = records.read(path)
        processors.add(processor)
        without, layered, handled, passed = ([float(text) for text in column] for column in zip(*rows, strict=True))
        ratios = [before / after for before, after in zip(without, layered, strict=True)]
        brief.append(f"| {application.title} | {median(ratios):.2f} |")
        lines.append(
            f"| {application.title} | {median(without):.3f} | {median(layered):.3f} | {median(ratios):.2f}"
            f" | {records.median_interval(ratios, 2)} | {len(ratios)}"
            f" | {handled[0]:,.0f} of {handled[0] + passed[0]:,.0f} |"
        )
    table = "\n".join([*lines, "", f"Measured on {' and '.join(sorted(processors))}."])
    if processors:
        records.publish("applications", table)
        records.publish("applications headline", "\n".join(brief))
    return table


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("benches/applications", description=__doc__)
    parser.add_argument("--seconds", type=int, default=210, help="shared equally; each gets at least a pair (210)")
    parser.add_argument("names", nargs="*", type=str.lower, help=f"only these of {', '.join(APPLICATIONS)}")
    args = parser.parse_args(arguments)
    names = args.names or list(APPLICATIONS)
    if unknown := set(names) - set(APPLICATIONS):
        parser.error(f"there is no {unknown.pop()!r}; choose from {', '.join(APPLICATIONS)}")
    layer = hosts.prepare_debian()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # Debian's input is for a grid of 2 by 2.
        text = re.sub(r"(?m)^\d+( +Ps)$", r"1\1", HPCC_INPUT.read_text())
        (folder / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+( +Ns)$", rf"{HPCC_ORDER}\1", text))
        for name in names:
            print(f"timing {name}", file=sys.stderr)
            rows = measure(APPLICATIONS[name], layer, folder, args.seconds / len(names))
            records.write(RESULTS / f"{name}.csv", ["without_s", "with_s", "handled", "passed_on"], rows)
    print(publish())


if __name__ == "__main__":
    main(sys.argv[1:])
