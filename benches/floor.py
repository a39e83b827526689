"""Times the shortest calls on 2 ranks beside the floor: two plain loops that pass a cache line."""

import csv
import subprocess
from statistics import median

import hosts
import records

TABLE = records.RESULTS / "floor.csv"
RUNS = 9
CALLS = {
    "barrier": "barrier",
    "bcast": "bcast",
    "allreduce": "allreduce",
    "iallreduce": "allreduce, non-blocking",
    "allreduce_init": "allreduce, persistent",
}


def publish() -> str:
    """Writes the recorded times into the manual, and returns the table."""
    if not TABLE.exists():
        return ""
    processor, rows = records.read(TABLE)
    lines = ["| call of 8 bytes | ns | floor, ns | ratio | 95% interval |", "| --- | ---: | ---: | ---: | ---: |"]
    for name, title in CALLS.items():
        calls, floors = ([float(row[column]) * 1e3 for row in rows if row[0] == name] for column in (1, 2))
        ratios = [call / floor for call, floor in zip(calls, floors, strict=True)]
        lines.append(
            f"| {title} | {median(calls):.0f} | {median(floors):.0f}"
            f" | {median(ratios):.2f} | {records.median_interval(ratios, 2)} |"
        )
    return records.publish("floor", "\n".join([*lines, "", f"Measured on {processor}."]))


def measure() -> None:
    hosts.require_two_cores()
    hosts.build("make", "-s", "-C", hosts.ROOT, "all")
    allhands = hosts.PROGRAMS / "allhands"
    job: hosts.Command = [allhands, "run", "-n", "2", allhands, "bench", *CALLS, "--max-bytes", "8", "--csv"]
    header = ["collective", "microseconds", "floor_microseconds"]
    outputs = [subprocess.check_output(job, text=True).splitlines() for _ in range(RUNS)]
    records.write(TABLE, header, [[row[name] for name in header] for lines in outputs for row in csv.DictReader(lines)])
    print(publish())
