"""Times allhands beside Open MPI 5, Open MPI with UCC, MPICH 5 and Intel MPI.

Each peer runs collbench or habits with the MPI layer preloaded, or messages linked to liballhands, so both are timed
in the same processes. A cell's speed-up is the median of the rounds, over the peer that is hardest to beat there. Intel
MPI comes from PyPI, and the others from conda-forge, by micromamba.

The usual runs replace benches/results/RUN.csv and docs/plots/RUN.svg, and the tables in the manual. With other rounds,
ranks, sizes or calls, the two files go to target/bench instead. The runs floor, startup and applications are made only
when named.
"""

import argparse
import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import applications
import floor
import hosts
import pythons
import records
import results
import startup


class Setup(NamedTuple):
    title: str
    program: str
    path: str
    ranks: int
    pairs: int


RUNS = {
    "shm": Setup("shared memory, {} ranks", "collbench", "shm", 2, 15),
    "crowded": Setup("{} ranks on 2 cores", "collbench", "crowded", 8, 15),
    "tcp": Setup("TCP over loopback, {} ranks", "collbench", "tcp", 2, 15),
    "habits": Setup("habits, shared memory, {} ranks", "habits", "shm", 2, 11),
    "habits-crowded": Setup("habits, {} ranks on 2 cores", "habits", "crowded", 8, 11),
    "habits-tcp": Setup("habits, TCP over loopback, {} ranks", "habits", "tcp", 2, 11),
    "messages": Setup("messages, shared memory, {} ranks", "messages", "shm", 2, 15),
}
OTHER_RUNS = {"python": pythons.measure, "floor": floor.measure, "startup": startup.measure}
OTHER_RUNS |= {"applications": lambda: applications.main([])}
COLLECTIVES = ["barrier", "bcast", "reduce", "allreduce", "iallreduce", "gather", "scatter", "allgather"]
COLLECTIVES += ["iallgatherv", "alltoall", "reduce_scatter"]
LOSSES_SHOWN = 3


@cache
def rank_command(mpi: str, source: str) -> hosts.Command:
    mpicc = hosts.install_peer(mpi)
    rpath = f"-Wl,-rpath,{hosts.PEERS / mpi / 'lib'}"
    if source == "messages":
        return [hosts.build_program(mpi, mpicc, source, rpath, *hosts.library_options())]
    program = hosts.build_program(mpi, mpicc, source, rpath)
    return ["env", f"LD_PRELOAD={hosts.build_layer(mpi, mpicc)}", program]


def jobs(setup: Setup) -> dict[str, hosts.Command]:
    """The command that starts the program under each peer."""
    ranks = setup.ranks
    cores = sorted(os.sched_getaffinity(0))
    start = ["env"]
    ucx = ch4 = "UCX_TLS=self,sm"
    btl = "self,sm"
    if setup.path == "crowded":
        cores = cores[:2]
        start = ["taskset", "--cpu-list", ",".join(map(str, cores)), "env"]
    elif setup.path == "tcp":
        start += ["ALLHANDS_TRANSPORT=ofi:tcp", "ALLHANDS_DEVICE=lo", "ALLHANDS_RANKS_PER_NODE=1"]
        ucx = "UCX_TLS=self,tcp UCX_NET_DEVICES=lo"
        ch4 = "MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo"
        btl = "self,tcp --mca btl_tcp_if_include lo"
    is_crowded = ranks > len(cores)

    def mpirun(options: str) -> hosts.Command:
        binding = "none --mca mpi_yield_when_idle 1" if is_crowded else "core"
        options = f"--allow-run-as-root --oversubscribe -n {ranks} --bind-to {binding} {options}"
        return [hosts.PEERS / "openmpi/bin/mpirun", *options.split(), *rank_command("openmpi", setup.program)]

    found: dict[str, hosts.Command] = {"Open MPI": [*start, *mpirun(f"--mca pml ob1 --mca btl {btl}")]}
    # The others spin through whole time slices when ranks outnumber cores.
    if not is_crowded:
        ucc = "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
        found["UCC"] = [*start, *ucx.split(), *mpirun(f"{ucc} --mca coll_ucc_enable 1 --mca coll_ucc_priority 100")]
        options = f"-hosts 127.0.0.1 -n {ranks} -bind-to core".split()
        mpiexec = hosts.PEERS / "mpich/bin/mpiexec"
        found["MPICH"] = [*start, *ch4.split(), mpiexec, *options, *rank_command("mpich", setup.program)]
    if not is_crowded and setup.path != "tcp" and os.uname().machine == "x86_64":
        intel = hosts.PEERS / "intel"
        start += [f"I_MPI_ROOT={intel}", "I_MPI_FABRICS=shm", f"{intel}/bin/mpiexec.hydra"]
        options = f"-bootstrap fork -hosts 127.0.0.1 -n {ranks}".split()
        found["Intel MPI"] = [*start, *options, *rank_command("intel", setup.program)]
    return found


def measure(run: str, setup: Setup, rounds: int, work: list[str]) -> list[results.Cell]:
    peers = jobs(setup)
    for peer, job in peers.items():
        # A layer that passed its calls on would tie with every peer.
        if setup.program != "messages" and (passed := hosts.count_calls([*job, "1", *work])[1]):
            sys.exit(f"under {peer} the layer passed on {passed} calls; ALLHANDS_REPORT=1 says why")
    cells = []
    for number in range(1, rounds + 1):
        print(f"{run}: round {number} of {rounds}", file=sys.stderr)
        for peer, job in peers.items():
            lines = hosts.launch([*job, str(setup.pairs), *work]).stdout.splitlines()
            rows = [line.split(",") for line in lines if line.count(",") == 4]
            if not rows:
                sys.exit(f"under {peer} {setup.program} printed no cell")
            for name, size, ours, theirs, speedup in rows:
                cells.append(results.Cell(name, int(size), peer, float(ours), float(theirs), float(speedup), number))
    return cells


def publish() -> None:
    """Rewrites the manual's tables and plots from what is in benches/results."""
    runs = []
    for name, setup in RUNS.items():
        if (table := records.RESULTS / f"{name}.csv").exists():
            runs.append(results.read(table, setup.title.format(setup.ranks)))
            results.draw(hosts.ROOT / f"docs/plots/{name}.svg", runs[-1])
    records.publish("headline", results.summary(runs, with_spread=False))
    records.publish("comparison", results.summary(runs, with_spread=True))
    records.publish("losses", results.losses(runs, LOSSES_SHOWN))
    pythons.publish()
    floor.publish()
    applications.publish()
    startup.publish()


def parse() -> tuple[argparse.Namespace, bool]:
    """The options, and whether they ask for the usual runs."""
    parser = argparse.ArgumentParser("benches/run", description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    runs = [*RUNS, *OTHER_RUNS]
    parser.add_argument("--run", nargs="+", type=str.lower, choices=runs, metavar="RUN", help=", ".join(runs))
    parser.add_argument("--redraw", action="store_true", help="time nothing: write the manual from the CSV files")
    parser.add_argument("--rounds", type=int, default=3, help="of how many jobs a cell is the median (3)")
    parser.add_argument("--ranks", type=int, help="(2, and 8 in the crowded runs)")
    parser.add_argument("--first-bytes", type=int, default=8, help="the first block; each is 8 times the last (8)")
    parser.add_argument("--max-bytes", type=int, default=2 << 20, help="no block is larger (2097152)")
    parser.add_argument("--collectives", nargs="+", type=str.lower, choices=COLLECTIVES, default=[], metavar="NAME")
    parser.add_argument("--habits", nargs="+", type=str.lower, default=[], metavar="NAME", help="or a name's start")
    args = parser.parse_args()
    if args.rounds < 1 or (args.ranks is not None and args.ranks < 2):
        parser.error("it takes at least 1 round and 2 ranks")
    if args.first_bytes % 8 or not 8 <= args.first_bytes <= args.max_bytes:
        parser.error("--first-bytes must be a multiple of 8, from 8 up to --max-bytes")
    shaping = ["rounds", "ranks", "first_bytes", "max_bytes", "collectives", "habits"]
    is_usual = all(getattr(args, name) == parser.get_default(name) for name in shaping)
    if (others := OTHER_RUNS.keys() & (args.run or [])) and not is_usual:
        parser.error(f"the run {others.pop()!r} takes none of these options")
    return args, is_usual


def main() -> None:
    args, is_usual = parse()
    tables: Path = records.RESULTS if is_usual else hosts.WORK
    runs = []
    for name in args.run or [*RUNS, *["python"] * is_usual]:
        if name in OTHER_RUNS:
            (publish if args.redraw else OTHER_RUNS[name])()
            continue
        setup, table = RUNS[name]._replace(ranks=args.ranks or RUNS[name].ranks), tables / f"{name}.csv"
        if not args.redraw:
            hosts.require_root()
            sizes = [str(args.first_bytes), str(args.max_bytes)]
            work = {"habits": args.habits, "messages": sizes, "collbench": sizes + args.collectives}[setup.program]
            results.write(table, measure(name, setup, args.rounds, work))
        elif not table.exists():
            print(f"{table} is missing; run without --redraw first", file=sys.stderr)
            continue
        runs.append(results.read(table, setup.title.format(setup.ranks)))
        print(f"{name}: see {table}", file=sys.stderr)
        if is_usual:
            publish()
        else:
            results.draw(table.with_suffix(".svg"), runs[-1])
    if runs:
        print(f"{results.summary(runs, with_spread=True)}\n\n{results.losses(runs)}")


if __name__ == "__main__":
    main()
