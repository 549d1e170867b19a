"""Builds fixtures/windows.cpp in several ways, and reads the results with LLVM's own tools."""
import os
import re
import shutil
import struct
import subprocess
import uuid
from pathlib import Path

from harness.fake_agent import FakeAgent

SOURCE = Path(__file__).parent / "fixtures/windows.cpp"
INLINED, OVERLOAD, EXPORTED, HIDDEN = PROBES = (0x5eed01, 0x5eed02, 0x5eed03, 0x5eed04)

MSVC = ["clang++", "--target=x86_64-pc-windows-msvc", "-fuse-ld=lld", "-Wl,/noentry"]
MINGW = ["clang++", "--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-Wl,-e,probe"]
RECIPES = {
    "msvc": [*MSVC, "-g", "-gcodeview"],
    "publics": [*MSVC, "-Wl,/debug"],
    "exports": MSVC,
    "msvc-dwarf": [*MSVC, "-g", "-gdwarf", "-Wl,/debug:dwarf"],
    "mingw-pdb": [*MINGW, "-g", "-gcodeview", "-Wl,--pdb="],
    "mingw-dwarf": [*MINGW, "-g"],
    "mingw-table": MINGW,
    "gcc": ["x86_64-w64-mingw32-g++", "-g", "-Wl,--build-id,-e,probe"],
}


def output(*command):
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def line_of(text):
    (number,) = [i + 1 for i, line in enumerate(SOURCE.read_text().splitlines()) if text in line]
    return number


class Image:
    """`dll` and `pdb` are its files, `calls` has an RVA within each probe's call, and `id` is what an agent sends."""

    def __init__(self, folder, recipe, *flags, source=SOURCE):
        self.dll, self.pdb = folder / "Game.dll", folder / "Game.pdb"
        output(*RECIPES[recipe], "-O1", "-fno-exceptions", "-funwind-tables", "-shared", "-nostdlib", *flags, source,
               "-o", self.dll)
        headers = output("llvm-readobj", "--file-headers", "--coff-debug-directory", self.dll)

        def field(name):
            return int(re.search(rf"{name}: (?:.*\()?(\w+)", headers)[1], 0)
        self.stamp_key = f"{field('TimeDateStamp'):08X}{field('SizeOfImage'):x}"
        self.id = struct.pack("<II", field("TimeDateStamp"), field("SizeOfImage"))
        if found := re.search(r"PDBGUID: (\(.*\)|\{.*\})", headers):
            digits = re.sub(r"\W", "", found[1])
            guid = uuid.UUID(digits) if found[1][0] == "{" else uuid.UUID(bytes_le=bytes.fromhex(digits))
            self.id = guid.bytes_le + struct.pack("<I", field("PDBAge"))
            self.guid_key = f"{guid.hex.upper()}{field('PDBAge'):X}"
        code = output("llvm-objdump", "-d", "--print-imm-hex", self.dll)
        base = field("ImageBase")
        self.all_calls = [int(address, 16) - base + 4 for address in re.findall(r"^\s*(\w+):.*\scall", code, re.M)]
        if source == SOURCE:
            self.calls = {probe: int(re.search(rf"\${probe:#x}\b.*\n(?:.*\n)*?\s*(\w+):.*call", code)[1], 16) - base + 4
                          for probe in PROBES}


def put(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(file, path))


def record(server, *modules, name=""):
    """One leak per probe of each (path, image). Its size is 16 times the module's index plus the probe's last digit."""
    with FakeAgent(server.address, server.token, path=b"C:\\Games\\Game.exe", os="windows") as agent:
        session = agent.begin(name)
        for index, (path, image) in enumerate(modules):
            for probe, rva in image.calls.items():
                size = 16 * index + probe % 16
                agent.heap_alloc(size, size << 12, size, stack=agent.stack((agent.module(path, image.id), rva)))
        agent.end()
    server.cli("wait", session)
    return session


class Found:
    """What a session from record() says."""

    def __init__(self, cli, session):
        answer = cli.json("unfreed", session)
        self.warnings = answer["warnings"]
        self.sources = [module["symbols"] for module in cli.json("info", session)["modules"]]
        self._stacks = {entry["unfreed_bytes"]: entry["stack"] for entry in answer["stacks"]}

    def stack(self, probe, module=0):
        return self._stacks[16 * module + probe % 16]

    def name(self, probe, module=0):
        return self.stack(probe, module)[-1]["name"]


def assert_has_lines(found, module=0):
    assert [(frame["name"].split("(")[0], frame["line"]) for frame in found.stack(HIDDEN, module)] == [
        ("hidden", line_of("0x5eed04"))]


def symbolizer(path, text, version=15):
    """A shell script that passes for an llvm-symbolizer."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\nPATH='{os.environ['PATH']}'\n"
                    f"[ \"$1\" = --version ] && exec echo 'LLVM version {version}.0.1'\n{text}\n")
    path.chmod(0o755)
    return path


def real_symbolizer():
    """The name of the newest."""
    return output("bash", "-c", "compgen -c llvm-symbolizer | sort -V | tail -1").strip()
