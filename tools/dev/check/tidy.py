"""Runs clang-tidy on all cores, on each of the project's sources that the builds compile.

    tidy.py CLANG_TIDY BUILD_FOLDER KIT_BUILD_FOLDER...

A source is checked as the first of those builds compiles it, and again for a kit if it has code for that kit alone.
"""
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

GCC_ONLY_FLAGS = re.compile(r" (-fno-gnu-unique|-mtls-dialect=\S+|-fno-ipa-\S+|-fno-tree-loop-\S+)(?= )")
KIT_MACROS = {"windows-x86_64": "_WIN32", "linux-aarch64": "__aarch64__"}
SOURCE = Path(__file__).resolve().parents[3]
# Lets malloc use huge pages, which takes a tenth off the analyzer's time.
ENVIRONMENT = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", **os.environ}


def own_commands(build: Path) -> dict[Path, dict[str, str]]:
    """One compile command per source. clang-tidy would check a file again for every target that has it."""
    commands: dict[Path, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.suffix in (".c", ".cpp") and build not in source.parents:
            commands.setdefault(source, {**entry, "command": GCC_ONLY_FLAGS.sub("", entry["command"])})
    return commands


def conditional_files(source: Path, macro: str) -> set[Path]:
    """Those that test the macro, of the source and the project's headers that it names."""
    headers = (SOURCE / name for name in re.findall(r'^#include "(.*)"', source.read_text(), re.MULTILINE))
    return {file for file in (source, *headers) if file.exists() and macro in file.read_text()}


def all_commands(builds: list[Path]) -> list[dict[str, str]]:
    commands: list[dict[str, str]] = []
    checked: set[Path] = set()
    for build in builds:
        macro = KIT_MACROS.get(build.name)
        checked_for_kit: set[Path] = set()
        for source, entry in own_commands(build).items():
            conditional = conditional_files(source, macro) if macro else set()
            if source not in checked or conditional - checked_for_kit:
                commands.append(entry)
            checked.add(source)
            checked_for_kit |= conditional
    return commands


def is_clean(clang_tidy: str, entry: dict[str, str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps([entry]))
        done = subprocess.run([clang_tidy, "--quiet", "-p", folder, entry["file"]], capture_output=True,
                              env=ENVIRONMENT)
    if done.returncode != 0:
        sys.stdout.buffer.write(f"In {entry['directory']}:\n".encode() + done.stdout + done.stderr)
    return done.returncode == 0


def main(clang_tidy: str, *builds: str) -> int:
    commands = all_commands([Path(build).resolve() for build in builds])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean_count = sum(pool.map(lambda entry: is_clean(clang_tidy, entry), commands))
    print(f"{clean_count} of {len(commands)} files are clean")
    return 0 if commands and clean_count == len(commands) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
