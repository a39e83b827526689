"""Times the Python package beside mpi4py and beside Rust, and the PyTorch backend beside Gloo.

The times go to benches/results/python.csv, and the tables into the manual.
"""

import os
import shutil
import subprocess
from collections import defaultdict
from statistics import median

import hosts
import records

TABLE = records.RESULTS / "python.csv"
PACKAGES = hosts.WORK / "python"
ROUNDS = 3
RUST = "Rust"
# What follows each peer's folder to start two bound ranks on shared memory.
LAUNCHERS = {
    "Open MPI": ("openmpi", "bin/mpirun --allow-run-as-root -n 2 --bind-to core --mca pml ob1 --mca btl self,sm"),
    "MPICH": ("mpich", "bin/mpiexec -hosts 127.0.0.1 -n 2 -bind-to core -genv UCX_TLS self,sm"),
    "Intel MPI": ("intel", "bin/mpiexec.hydra -bootstrap fork -hosts 127.0.0.1 -n 2 -genv I_MPI_FABRICS shm"),
}


def install() -> str:
    """Builds the wheel, installs it and mpi4py, and returns a Python that has PyTorch."""
    python = subprocess.check_output([hosts.ROOT / "python/environment", "torch"], text=True).strip() + "/bin/python"
    shutil.rmtree(PACKAGES, ignore_errors=True)
    hosts.build(hosts.ROOT / "python/wheel", PACKAGES, "--release")
    hosts.build(
        python, "-m", "pip", "install", "--quiet", "--target", PACKAGES, "mpi4py==4.1.*", *PACKAGES.glob("*.whl")
    )
    return python


def one_round(python: str) -> list[list[str]]:
    """Rows of a name, our time, the other's time and the speed-up."""
    start, benches = (
        ["env", f"PYTHONPATH={PACKAGES}", "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1"],
        hosts.ROOT / "benches",
    )
    torchrun = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2".split()
    lines = hosts.launch([*start, python, *torchrun, benches / "python_torch.py"]).stdout.splitlines()
    for name, (peer, launcher) in LAUNCHERS.items():
        if peer != "intel" or os.uname().machine == "x86_64":
            hosts.install_peer(peer)
            prefix, (program, *options) = hosts.PEERS / peer, launcher.split()
            rank = ["env", f"LD_LIBRARY_PATH={prefix}/lib", python, str(benches / "python_allreduce.py")]
            job: hosts.Command = [*start, f"I_MPI_ROOT={prefix}", prefix / program, *options, *rank]
            lines.append(f"{name},{hosts.launch(job).stdout.splitlines()[-1]}")
    command = [*start, python, "-m", "allhands"]
    bench = hosts.launch([*command, "run", "-n", "2", *command, "bench", "allreduce", "--max-bytes", "8", "--csv"])
    return [*(line.split(",") for line in lines), [RUST, bench.stdout.splitlines()[1].split(",")[4], "0", "0"]]


def publish() -> str:
    """Writes the recorded times into the manual, and returns the tables."""
    if not TABLE.exists():
        return ""
    processor, rows = records.read(TABLE)
    rounds = defaultdict(list)
    for name, *figures in rows:
        rounds[name].append(list(map(float, figures)))
    medians = {name: [median(column) for column in zip(*each)] for name, each in rounds.items()}
    rust = medians.pop(RUST)[0]

    def table(first: str, other: str, decimals: int, is_mpi: bool) -> list[str]:
        lines = [f"| {first} | allhands, µs | {other}, µs | speed-up |", "| --- | ---: | ---: | ---: |"]
        for name, (ours, theirs, speedup) in medians.items():
            if (name in LAUNCHERS) == is_mpi:
                lines.append(f"| {name} | {ours:.{decimals}f} | {theirs:.{decimals}f} | {speedup:.2f} |")
        return lines

    where = f"Measured on {processor}."
    python = [*table("MPI", "mpi4py", 2, True), "", f"From Rust the same call takes {rust:.2f} µs. {where}"]
    torch = [*table("work", "Gloo", 0, False), "", where]
    return f"{records.publish('python', chr(10).join(python))}\n\n{records.publish('pytorch', chr(10).join(torch))}"


def measure() -> None:
    hosts.require_root()
    hosts.require_two_cores()
    python = install()
    rows = [row for _ in range(ROUNDS) for row in one_round(python)]
    records.write(TABLE, ["name", "allhands_us", "other_us", "speedup"], rows)
    print(publish())
