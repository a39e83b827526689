#!/usr/bin/env python3
"""Draws docs/plots/scaling.svg from what `allhands explain` prints, and prints the table of docs/scaling.md.

Usage: docs/plots/scaling.py [PATH_TO_ALLHANDS]
"""

import heapq
import math
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

RANKS = [2**power for power in range(1, 21)]
RANKS_PER_NODE = 128
TABLED = [2, 128, 1024, 32768, 1048576]
PANELS = {"8 bytes": 8, "1 MiB": 1 << 20}
STYLES = {
    "flat": 'stroke="#d55e00"',
    "hierarchical": 'stroke="#0072b2"',
    "lower bound": 'stroke="#555" stroke-dasharray="5 4"',
    "without memory": 'stroke="#aaa" stroke-dasharray="2 3"',
}
WIDTH, HEIGHT, LEFT, TOP = 380, 260, 70, 70


@dataclass
class Point:
    microseconds: float
    algorithm: str


def memory_bound(text: str, mates: int, size: int) -> float:
    """The microseconds in which a node's memory lets each of its ranks read a vector and write one."""
    (rate,) = re.findall(r"memory: (\S+) GB/s", text)
    return 2 * mates * size / float(rate) / 1e3


def message_bound(text: str, nodes: int, size: int) -> float:
    """No allreduce passes its messages faster in the model, in microseconds. docs/scaling.md gives the reasons."""
    latency, overhead, rate = map(float, re.findall(r"latency (\S+) ns, overhead (\S+) ns, (\S+) GB/s", text)[-1])
    hop = latency + 2 * overhead
    if nodes == 1:
        return max(hop, size / rate) / 1e3
    # The soonest that one node's news reaches all, if every rank of an informed node sends without a pause.
    arrivals, informed, time = [hop], 1, 0.0
    while informed < nodes:
        time = heapq.heappop(arrivals)
        informed += RANKS_PER_NODE
        for later in [time + overhead] + [time + hop] * RANKS_PER_NODE:
            heapq.heappush(arrivals, later)
    return max(time, 2 * (nodes - 1) / nodes * size / rate) / 1e3


def explain(command: str, ranks: int, size: int) -> dict[str, Point]:
    nodes = math.ceil(ranks / RANKS_PER_NODE)
    arguments = ["explain", "allreduce", f"--ranks={ranks}", f"--nodes={nodes}", f"--bytes={size}"]
    text = subprocess.run([command, *arguments], env={}, check=True, capture_output=True, text=True).stdout
    points: dict[str, Point] = {}
    for name, time in re.findall(r"^[* ] (\S+) +(\d+\.\d+)  ", text, re.MULTILINE):
        points.setdefault("hierarchical" if name.startswith("hier") else "flat", Point(float(time), name))
    messages = message_bound(text, nodes, size)
    points["lower bound"] = Point(max(messages, memory_bound(text, ranks // nodes, size)), "")
    points["without memory"] = Point(messages, "")
    return points


def panel(title: str, left: int, points: dict[int, dict[str, Point]]) -> list[str]:
    powers = [math.log10(point.microseconds) for row in points.values() for point in row.values()]
    low, high = math.floor(min(powers)), math.ceil(max(powers))

    def x(ranks: int) -> float:
        return left + WIDTH * math.log(ranks / RANKS[0]) / math.log(RANKS[-1] / RANKS[0])

    def y(microseconds: float) -> float:
        return TOP + HEIGHT * (high - math.log10(microseconds)) / (high - low)

    parts = [f'<text x="{left}" y="{TOP - 12}" font-size="14">{title}, in modelled microseconds</text>']
    for tick in (10.0**power for power in range(low, high + 1)):
        parts.append(f'<path d="M{left} {y(tick):.1f}h{WIDTH}" stroke="#ddd"/>')
        parts.append(f'<text x="{left - 6}" y="{y(tick) + 4:.1f}" text-anchor="end">{tick:,g}</text>')
    for ranks in TABLED:
        parts.append(f'<path d="M{x(ranks):.1f} {TOP}v{HEIGHT}" stroke="#ddd"/>')
        parts.append(f'<text x="{x(ranks):.1f}" y="{TOP + HEIGHT + 16}" text-anchor="middle">{ranks:,}</text>')
    parts.append(f'<text x="{left + WIDTH // 2}" y="{TOP + HEIGHT + 36}" text-anchor="middle">ranks</text>')
    for name, style in STYLES.items():
        line = " ".join(f"{x(ranks):.1f},{y(row[name].microseconds):.1f}" for ranks, row in points.items() if name in row)
        parts.append(f'<polyline points="{line}" fill="none" stroke-width="2" {style}/>')
    return parts


def main() -> None:
    command = sys.argv[1] if len(sys.argv) > 1 else "target/release/allhands"
    width, height = len(PANELS) * (LEFT + WIDTH) + 40, TOP + HEIGHT + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="26" font-size="16">Allreduce, {RANKS_PER_NODE} ranks a node (modelled)</text>',
    ]
    for place, (name, style) in enumerate(STYLES.items()):
        left = WIDTH + 30 + 120 * place
        parts.append(f'<path d="M{left} 22h24" stroke-width="2" {style}/><text x="{left + 30}" y="26">{name}</text>')
    print("| size | ranks | " + " | ".join(STYLES) + " |\n| --- | ---: | --- | --- | ---: | ---: |")
    for place, (title, size) in enumerate(PANELS.items()):
        points = {ranks: explain(command, ranks, size) for ranks in RANKS}
        parts += panel(title, LEFT + place * (LEFT + WIDTH), points)
        for ranks in TABLED:
            row = (points[ranks].get(name) for name in STYLES)
            cells = (f"{point.microseconds:,.1f} {point.algorithm}".strip() if point else "" for point in row)
            print(f"| {title} | {ranks:,} | " + " | ".join(cells) + " |")
    Path(__file__).with_name("scaling.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
