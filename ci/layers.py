#!/usr/bin/env python3
"""Checks that dependencies point one way.

coll has no unsafe code, does no I/O and depends on no transport. In every crate, no modules with the same parent
import each other in a circle. A module's imports include its children's, and a name that a parent passes on counts as
an import of the module that defines it. Tests inside a crate are exempt.
"""

import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

COLL_MAY_USE = {"allhands-coll", "allhands-parse"}
NOT_IN_COLL = re.compile(r"\bunsafe\b|\bstd::(?:\{[^;]*?\b)?(?:env|fs|io|net|os|process)\b|\be?print(?:ln)?!")
USE = re.compile(r"\buse\s+([^;]+);")


def code(path: Path) -> str:
    """A file without its comments, strings and tests."""
    text = re.sub(r"""//[^\n]*|r#".*?"#|'\\?"'|"(?:\\.|[^"\\])*\"""", "", path.read_text(), flags=re.DOTALL)
    return re.split(r"#\[cfg\((?:all\()?test\b[^\n]*\s*mod \w+ \{", text)[0]


def paths(tree: str) -> Iterator[Module]:
    """The paths of a use declaration: a::{b, c::d} gives a::b and a::c::d."""
    stems: list[Module] = [()]
    for path, mark in re.findall(r"([^{},]*)([{},]|$)", re.sub(r"\s+as\s+\w+", "", tree)):
        names = tuple(re.findall(r"\w+", path))
        if mark == "{":
            stems.append(stems[-1] + names)
        elif names:
            yield stems[-1] + (() if names == ("self",) else names)
        if mark == "}":
            stems.pop()


def circles(sources: dict[Module, str]) -> Iterator[str]:
    """One circle for each module whose children have any."""
    uses = {module: [path for tree in USE.findall(text) for path in paths(tree)] for module, text in sources.items()}

    def home(module: Module, path: Module) -> Module | None:
        """The module that defines what `module` calls `path`, if that is in this crate."""
        if path[0] not in ("crate", "super", "self") and module + path[:1] not in sources:
            return None
        for name in path:
            if name == "crate":
                module = ()
            elif name == "super":
                module = module[:-1]
            elif module + (name,) in sources:
                module += (name,)
            elif name != "self":
                passed = next((use for use in uses.get(module, []) if use[-1] == name), None)
                return home(module, passed) if passed else module
        return module

    imports: dict[Module, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for module, text in sources.items():
        inline = re.findall(r"\b(?:crate|super)(?:::\w+)+", USE.sub("", re.sub(r"pub\(in [^)]*\)", "", text)))
        for path in uses[module] + [tuple(path.split("::")) for path in inline]:
            for depth, (own, other) in enumerate(zip(module, home(module, path) or ())):
                if own != other:
                    imports[module[:depth]][own].add(other)
                    break
    for parent, graph in sorted(imports.items()):
        try:
            TopologicalSorter({name: sorted(others) for name, others in graph.items()}).prepare()
        except CycleError as circle:
            yield "/".join(parent) + ": " + " imports ".join(reversed(circle.args[1]))


def modules(folder: Path) -> dict[Module, str]:
    """A crate's files by their module paths."""
    names = {path: path.relative_to(folder).with_suffix("").parts for path in sorted(folder.rglob("*.rs"))}
    return {
        name[:-1] if name[-1] == "mod" or name in (("lib",), ("main",)) else name: code(path)
        for path, name in names.items()
        if "tests" not in name
    }


def faults_of_coll() -> Iterator[str]:
    command = ["cargo", "tree", "--locked", "-p", "allhands-coll", "-e", "normal,build", "--prefix", "none"]
    tree = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    for crate in sorted(set(re.findall(r"^allhands[\w-]*", tree, flags=re.MULTILINE)) - COLL_MAY_USE):
        yield f"coll depends on {crate}; hand it plain data instead"
    for path in sorted(Path("coll/src").rglob("*.rs")):
        if found := NOT_IN_COLL.search(code(path)):
            yield f"{path} has `{found[0]}`; coll only describes, so that belongs in the engine"


def main() -> None:
    planted = {(): "pub use b::Thing;", ("a",): "use crate::{Thing, c::Other};", ("b",): "super::a::call();"}
    if not list(circles(planted)):
        sys.exit("ci/layers.py misses a planted circle")
    faults = list(faults_of_coll())
    for folder in [Path("src"), *sorted(Path().glob("*/src"))]:
        faults += [f"{folder}/{circle}; move what they share below them" for circle in circles(modules(folder))]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
