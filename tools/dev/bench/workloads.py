"""The programs that are recorded, with their inputs from tools/dev/workloads cut to the rig's scale."""
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .checks import printed_totals
from .report import require
from .rig import Command, Rig

INPUTS = Path(__file__).resolve().parents[1] / "workloads"


@dataclass(frozen=True)
class Workload:
    command: Command
    env: Mapping[str, str] = field(default_factory=dict)
    counted_function: str = ""  # Set if the program prints its own totals, which are those under this function.

    def steady_part(self, stdout: bytes) -> object:
        """What every run must print alike."""
        return printed_totals(stdout) if self.counted_function else stdout


def scaled_copy(rig: Rig, name: str, pattern: str, count: int) -> str:
    """Copies a script that has its size written in it. Returns the copy's name."""
    text = (INPUTS / name).read_text()
    require(pattern.format(count) in text, f"{name} has no '{pattern.format(count)}' to scale")
    (rig.folder / name).write_text(text.replace(pattern.format(count), pattern.format(rig.scaled(count))))
    return name


def churn(rig: Rig, allocation_count: int = 5_000_000, thread_count: int = 1, extra_frame_count: int = 0) -> Workload:
    return Workload([rig.tool("churn"), rig.scaled(allocation_count), thread_count, extra_frame_count],
                    counted_function="churn_allocate")


def hoard(rig: Rig, block_count: int, ending: str) -> Workload:
    return Workload([rig.tool("hoard"), rig.scaled(block_count), ending], counted_function="hoard_allocate")


def cc1plus(rig: Rig) -> Workload:
    """The compiler proper, without the driver, so that every tool records the same single process."""
    large = int(rig.scale >= 0.5)  # The file comes in two sizes only.
    rig.run(["g++", "-std=c++20", "-E", f"-DLARGE={large}", INPUTS / "systems.cpp", "-o", "systems.ii"])
    compiler = rig.run(["g++", "-print-prog-name=cc1plus"]).stdout.decode().strip()
    return Workload([compiler, "-std=c++20", "-fpreprocessed", "-quiet", "-frandom-seed=1", "systems.ii", "-o", "-"])


def clang_format(rig: Rig) -> Workload:
    (rig.folder / "many.cpp").write_text((INPUTS / "systems.cpp").read_text() * rig.scaled(150))
    return Workload(["clang-format", "--style=LLVM", "many.cpp"])


def xmllint(rig: Rig) -> Workload:
    entities = (f'<entity id="{i}" kind="{("tree", "rock", "orc")[i % 3]}"><place x="{i * 37 % 1000}" y="{i % 640}"/>'
                f"<name>entity {i}</name></entity>" for i in range(rig.scaled(150_000)))
    (rig.folder / "level.xml").write_text("<level>\n" + "\n".join(entities) + "\n</level>\n")
    return Workload(["xmllint", "--xpath", "count(//entity[@kind='orc'][place/@x > 500])", "level.xml"])


Makers = Mapping[str, Callable[[Rig], Workload]]

TUNED: Makers = {
    "churn": churn,
    "churn-2-threads": lambda rig: churn(rig, thread_count=2),
    "lua": lambda rig: Workload(["lua5.4", scaled_copy(rig, "trees.lua", "1, {} do", 400)]),
    "sqlite": lambda rig: Workload(
        ["sqlite3", "-batch", "-init", scaled_copy(rig, "inventory.sql", "i < {}", 250_000), ":memory:", ".quit"]),
    "godot": lambda rig: Workload(
        ["godot3-server", "--fixed-fps", 60, "-s", scaled_copy(rig, "waves.gd", "== {}", 150)]),
}

OTHERS: Makers = {
    "cc1plus": cc1plus,
    "perl": lambda rig: Workload(["perl", INPUTS / "chat.pl", rig.scaled(200_000)], {"PERL_HASH_SEED": "0"}),
    "python": lambda rig: Workload([sys.executable, INPUTS / "saves.py", rig.scaled(300)],
                                   {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}),
    "jq": lambda rig: Workload(["jq", "-n", "--argjson", "count", rig.scaled(35_000), "-f", INPUTS / "scores.jq"]),
    "cmake": lambda rig: Workload(["cmake", f"-DCOUNT={rig.scaled(20_000)}", "-P", INPUTS / "assets.cmake"]),
}

# These show whether a gain holds for programs that it was not made for. Never profile them to tune heapwire.
UNTUNED: Makers = {
    "bash": lambda rig: Workload(["bash", INPUTS / "loot.sh", rig.scaled(40_000)]),
    "gawk": lambda rig: Workload(["gawk", "-v", f"count={rig.scaled(300_000)}", "-f", INPUTS / "kills.awk"]),
    "ruby": lambda rig: Workload(["ruby", "--disable-gems", INPUTS / "quests.rb", rig.scaled(150_000)]),
    "xmllint": xmllint,
    "clang-format": clang_format,
}

SHAPES: Makers = {
    "churn-16-threads": lambda rig: churn(rig, thread_count=16),
    "churn-100-frames": lambda rig: churn(rig, extra_frame_count=85),
}


def chosen(rig: Rig, makers: Makers) -> dict[str, Workload]:
    return {name: make(rig) for name, make in makers.items() if not rig.programs or name in rig.programs}
