"""Keeps measurements in benches/results, and writes what they say into the marked parts of the manual."""

import csv
import os
import re
from collections.abc import Sequence
from math import comb
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benches/results"
PAGES = [ROOT / "README.md", ROOT / "docs/performance.md"]


def processor() -> str:
    """This machine's. A virtual machine may blur the name, so the family and the model follow it."""
    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    facts = dict(re.findall(r"(?m)^(.*?)\s*: (.*)$", first))
    name = " ".join(facts.get("model name", os.uname().machine).split())
    numbers = [f"{key} {facts[key]}" for key in ("cpu family", "model", "CPU implementer", "CPU part") if key in facts]
    return f"{name} ({', '.join(numbers).replace('cpu ', '')}), {len(os.sched_getaffinity(0))} cores"


def write(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Writes CSV, after a comment that names the processor."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        file.write(f"# {processor()}\n")
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def read(path: Path) -> tuple[str, list[list[str]]]:
    """The processor and the rows."""
    with path.open(newline="") as file:
        return file.readline().removeprefix("# ").strip(), list(csv.reader(file))[1:]


def median_interval(values: Sequence[float], decimals: int) -> str:
    """Where the true median lies with 95% confidence, by the sign test. Fewer than six values cannot tell."""
    ordered, count = sorted(values), len(values)
    tails = [cut for cut in range(count // 2) if sum(comb(count, below) for below in range(cut + 1)) * 40 <= 2**count]
    return f"{ordered[tails[-1]]:.{decimals}f} to {ordered[-1 - tails[-1]]:.{decimals}f}" if tails else "too few"


def publish(name: str, text: str) -> str:
    """Replaces what stands between `<!-- benches: NAME -->` and `<!-- end -->`, on any page. Returns the text."""
    part = re.compile(rf"(<!-- benches: {re.escape(name)} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in PAGES:
        page.write_text(part.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page.read_text()))
    return text
