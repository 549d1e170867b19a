"""Holds the product's includes against the layers that its CMakeLists.txt files state.

    layers.py TOP_FOLDER

Each folder of C lists after USES the other folders whose headers it includes. It is a fault to include from a folder
that is not listed, to list one that is not included from, and for the lists to go in a circle.
"""
import graphlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path

PRODUCT = ("agent", "proto", "server", "tools")


def stated_uses(folder: Path) -> set[str]:
    commands = re.sub(r"#.*", "", (folder / "CMakeLists.txt").read_text())
    return {used for listed in re.findall(r"\bUSES\s+([a-z0-9_/\s]+)", commands) for used in listed.split()}


def includes(source: Path, top: Path) -> Iterator[tuple[int, str]]:
    """The line and the folder of each header that it takes from the tree. Generated headers are not in the tree."""
    for line, text in enumerate(source.read_text().splitlines(), 1):
        if named := re.match(r'\s*#\s*include\s*["<](.*)[">]', text):
            for header in source.parent / named[1], top / named[1]:
                if header.is_file():
                    yield line, header.resolve().parent.relative_to(top).as_posix()
                    break


def faults(top: Path) -> Iterator[str]:
    sources: dict[str, list[Path]] = {}
    for source in sorted(file for part in PRODUCT for file in (top / part).rglob("*.[ch]")):
        sources.setdefault(source.parent.relative_to(top).as_posix(), []).append(source)

    layers: dict[str, set[str]] = {}
    for folder, files in sources.items():
        stated = layers[folder] = stated_uses(top / folder) if (top / folder / "CMakeLists.txt").exists() else set()
        included = set()
        for source in files:
            for line, other in includes(source, top):
                included.add(other)
                if other != folder and other not in stated:
                    yield f"{source.relative_to(top)}:{line}: {other} is not among the USES of {folder}/CMakeLists.txt"
        for other in sorted(stated - included):
            yield f"{folder}/CMakeLists.txt: it USES {other}, but includes nothing from there"

    try:
        graphlib.TopologicalSorter(layers).prepare()
    except graphlib.CycleError as error:
        yield "these folders use each other in a circle: " + " uses ".join(reversed(error.args[1]))


def main(top: str) -> int:
    found = list(faults(Path(top).resolve()))
    print("\n".join(found) or "Every include follows the layers")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
