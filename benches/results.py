"""The cells of a comparison: kept as CSV, summed up as Markdown and drawn as SVG."""

import math
from collections import defaultdict
from dataclasses import astuple, dataclass, fields
from html import escape
from pathlib import Path
from statistics import geometric_mean, median

import records

SMALL_BYTES = 4096
CELL_WIDTH, CELL_HEIGHT, LEFT, TOP = 76, 26, 170, 84
FASTER, SLOWER = (0, 114, 178), (213, 94, 0)


@dataclass(frozen=True)
class Cell:
    """One collective or habit at one size beside one peer, in one job.

    Each figure is a median, the speed-up that of paired samples.
    """

    collective: str
    block_bytes: int
    peer: str
    allhands_us: float
    peer_us: float
    speedup: float
    round: int


@dataclass(frozen=True)
class Run:
    title: str
    processor: str
    cells: list[Cell]


def write(path: Path, cells: list[Cell]) -> None:
    records.write(path, [field.name for field in fields(Cell)], [astuple(cell) for cell in cells])


def read(path: Path, title: str) -> Run:
    processor, rows = records.read(path)
    cells = [
        Cell(row[0], int(row[1]), row[2], float(row[3]), float(row[4]), float(row[5]), int(row[6])) for row in rows
    ]
    return Run(title, processor, cells)


def hardest(cells: list[Cell]) -> list[Cell]:
    """For each collective and size, the median of the rounds beside the peer that is hardest to beat."""
    rounds: dict[tuple[str, int, str], list[tuple[float, float, float]]] = defaultdict(list)
    for cell in cells:
        rounds[cell.collective, cell.block_bytes, cell.peer].append((cell.allhands_us, cell.peer_us, cell.speedup))
    found: dict[tuple[str, int], Cell] = {}
    for key, figures in rounds.items():
        ours, theirs, speedup = map(median, zip(*figures, strict=True))
        cell = Cell(*key, ours, theirs, speedup, 0)
        found[key[:2]] = min(found.get(key[:2], cell), cell, key=lambda it: it.speedup)
    return list(found.values())


def size_name(size: int) -> str:
    for unit, name in (1 << 20, "MiB"), (1 << 10, "KiB"):
        if size >= unit and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size:,} B"


def headline(cells: list[Cell]) -> list[float]:
    """The geometric means of the small and the large blocks, and the worst cell."""
    best = hardest(cells)
    small = [cell.speedup for cell in best if cell.block_bytes <= SMALL_BYTES]
    large = [cell.speedup for cell in best if cell.block_bytes > SMALL_BYTES]
    return [*(geometric_mean(speedups) if speedups else math.nan for speedups in (small, large)), min(small + large)]


def figure(value: float) -> str:
    return "none" if math.isnan(value) else f"{value:.2f}"


def summary(runs: list[Run], with_spread: bool) -> str:
    """A row for each run. The spread is that of the same figure worked out from each round alone."""
    lines = ["| run | small | large | worst cell |", "| --- | ---: | ---: | ---: |"]
    for run in runs:
        columns = [figure(value) for value in headline(run.cells)]
        numbers = {cell.round for cell in run.cells}
        if with_spread and len(numbers) > 1:
            rounds = [headline([cell for cell in run.cells if cell.round == number]) for number in numbers]
            for index, values in enumerate(zip(*rounds, strict=True)):
                if not math.isnan(values[0]):
                    columns[index] += f" ({min(values):.2f} to {max(values):.2f})"
        lines.append(f"| {run.title} | {' | '.join(columns)} |")
    processors = dict.fromkeys(run.processor for run in runs)
    for processor in processors:
        titles = "; ".join(run.title for run in runs if run.processor == processor)
        lines += ["", f"Measured on {processor}{f': {titles}' if len(processors) > 1 else ''}."]
    return "\n".join(lines)


def losses(runs: list[Run], most: int | None = None) -> str:
    """The cells below 1.0: all, or the `most` worst of each run."""
    lines = []
    for run in runs:
        best = hardest(run.cells)
        lost = sorted((cell for cell in best if cell.speedup < 1), key=lambda cell: cell.speedup)
        lines += [
            f"| {'' if index else f'{run.title}: {len(lost)} of {len(best)} cells'} | {cell.collective}"
            f" | {size_name(cell.block_bytes)} | {cell.peer}"
            f" | {cell.allhands_us:.2f} | {cell.peer_us:.2f} | {cell.speedup:.3f} |"
            for index, cell in enumerate(lost[:most])
        ]
    header = ["| run | call | block | peer | allhands, µs | peer, µs | speed-up |"]
    header += ["| --- | --- | ---: | --- | ---: | ---: | ---: |"]
    return "\n".join(header + lines) if lines else "No cell is below 1.0."


def shade(speedup: float) -> str:
    """White at 1, and deepest at 4 and at a half. Black text stays legible on all."""
    depth = 0.65 * min(1, math.log(speedup, 4 if speedup >= 1 else 0.5))
    return "#" + "".join(f"{round(255 + depth * (full - 255)):02x}" for full in (FASTER if speedup >= 1 else SLOWER))


def draw(path: Path, run: Run) -> None:
    best = hardest(run.cells)
    collectives = list(dict.fromkeys(cell.collective for cell in best))
    # A barrier has no size, and stands in the first column.
    sizes = sorted({cell.block_bytes for cell in best} - {0}) or [0]
    width, bottom = LEFT + CELL_WIDTH * max(len(sizes), 7) + 16, TOP + CELL_HEIGHT * len(collectives)
    small, large, worst = map(figure, headline(run.cells))
    peers = ", ".join(dict.fromkeys(cell.peer for cell in run.cells))

    def text(x: int, y: int, words: str, style: str = "") -> str:
        return f'<text x="{x}" y="{y}"{style}>{escape(words)}</text>'

    start = ' text-anchor="start"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 50}" width="{width}"',
        ' font-family="sans-serif" font-size="13" text-anchor="middle">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 26, f"Speed-up over the best peer: {run.title}", start + ' font-size="16"'),
        text(16, 47, f"Geometric mean {small} up to 4 KiB and {large} above; worst cell {worst}", start),
        text(
            16,
            bottom + 22,
            f"Blue is faster, orange slower. Sizes are one rank's block. Peers: {peers}",
            start + ' font-size="11"',
        ),
        text(16, bottom + 38, run.processor, start + ' font-size="11"'),
    ]
    for column, size in enumerate(sizes):
        parts.append(text(LEFT + CELL_WIDTH * column + CELL_WIDTH // 2, TOP - 8, size_name(size)))
    for row, collective in enumerate(collectives):
        parts.append(text(LEFT - 8, TOP + CELL_HEIGHT * row + 17, collective, ' text-anchor="end"'))
    for cell in best:
        x = LEFT + CELL_WIDTH * sizes.index(cell.block_bytes or sizes[0])
        y = TOP + CELL_HEIGHT * collectives.index(cell.collective)
        box = f'<path d="M{x} {y}h{CELL_WIDTH - 2}v{CELL_HEIGHT - 2}H{x}z" fill="{shade(cell.speedup)}"/>'
        weight = ' font-weight="bold"' if cell.speedup < 1 else ""
        parts.append(box + text(x + CELL_WIDTH // 2, y + 17, f"{cell.speedup:.2f}", weight))
    path.write_text("\n".join([*parts, "</svg>\n"]))
