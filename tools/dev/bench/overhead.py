"""What recording costs the title."""
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import geometric_mean, median

from . import checks, heaptrack, workloads
from .report import paragraph, progress, require, seconds, table, verdict
from .rig import Outcome, Rig
from .workloads import Workload

TARGET_MEAN, TARGET_EACH, TARGET_CC1PLUS, TARGET_UNTUNED_MEAN = 0.20, 0.30, 0.40, 0.22
MEAN = "Geometric mean"


@dataclass
class Comparison:
    """One program's runs under each tool. Each run is checked as it ends."""
    rig: Rig
    name: str
    workload: Workload
    runs: dict[str, list[Outcome]] = field(default_factory=dict)
    recorded_counts: list[int] = field(default_factory=list)
    floor_counts: list[int] = field(default_factory=list)

    def measure(self, with_floor: bool) -> None:
        self.reference = self.run_native()  # It also fills the page cache.
        tools: list[tuple[str, Callable[[], Outcome]]] = [
            ("native", self.run_native), ("heaptrack", self.run_heaptrack), ("heapwire", self.run_heapwire)]
        if released := self.rig.released:
            tools.append(("released", partial(self.run_released, released)))
        if with_floor:
            tools.append(("floor", self.run_floor))
        for round_number in range(1, self.rig.rounds + 1):
            progress(f"{self.name}, round {round_number}")
            for tool, run in tools:
                self.runs.setdefault(tool, []).append(run())
            tools.append(tools.pop(0))  # No tool always has the first turn.
        self.peer = heaptrack.count_last_recording(self.rig)
        for tool, counts in (("heapwire", self.recorded_counts), ("the floor", self.floor_counts)):
            for count in counts:
                checks.require_near(count, self.peer.allocation_count, f"on {self.name}, {tool}")

    def run_native(self) -> Outcome:
        return self.rig.run(self.workload.command, self.workload.env)

    def run_heaptrack(self) -> Outcome:
        return heaptrack.record(self.rig, self.workload)

    def run_floor(self) -> Outcome:
        count_file = self.rig.folder / "floor-count"
        preload = {"LD_PRELOAD": str(self.rig.tool("bench-floor.so")), "FLOOR_COUNT_FILE": str(count_file)}
        outcome = self.rig.run(self.workload.command, {**self.workload.env, **preload})
        self.require_same_output(outcome, "the floor")
        self.floor_counts.append(int(count_file.read_text()))
        count_file.unlink()
        return outcome

    def run_heapwire(self) -> Outcome:
        outcome = self.rig.run([self.rig.heapwire, "run", "--", *self.workload.command], self.workload.env)
        self.require_same_output(outcome, "heapwire")
        self.recorded_counts.append(checks.heap_allocation_count(checks.complete_session(self.rig, "latest")))
        if self.workload.counted_function:
            checks.require_exact(self.rig, "latest", self.workload.counted_function, outcome.stdout)
        self.rig.ask("delete", "latest")
        return outcome

    def run_released(self, rig: Rig) -> Outcome:
        outcome = rig.run([rig.heapwire, "run", "--", *self.workload.command], self.workload.env)
        checks.complete_session(rig, "latest")
        rig.ask("delete", "latest")
        return outcome

    def require_same_output(self, outcome: Outcome, tool: str) -> None:
        steady_part = self.workload.steady_part
        require(steady_part(outcome.stdout) == steady_part(self.reference.stdout)
                and outcome.stderr.startswith(self.reference.stderr), f"{self.name} prints otherwise under {tool}")

    def wall_s(self, tool: str) -> float:
        return median(run.wall_s for run in self.runs[tool])

    def added_s(self, tool: str) -> float:
        return self.wall_s(tool) - self.wall_s("native")

    def ratio(self, tool: str) -> float:
        """NaN, which meets no target, if noise made either tool look faster than native."""
        ours_s, peer_s = self.added_s(tool), self.added_s("heaptrack")
        return ours_s / peer_s if ours_s > 0 and peer_s > 0 else math.nan


def compare(rig: Rig, makers: workloads.Makers, with_floor: bool) -> list[Comparison]:
    comparisons = [Comparison(rig, name, workload) for name, workload in workloads.chosen(rig, makers).items()]
    for comparison in comparisons:
        comparison.measure(with_floor)
    return comparisons


def ratio_text(ratio: float) -> str:
    return "within noise" if math.isnan(ratio) else f"{ratio:.2f}"


def print_ratios(comparisons: list[Comparison], limits: Mapping[str, float], with_mean: bool) -> None:
    """`limits` has the targets, by the name of their row."""
    if not comparisons:
        return
    beside = [tool for tool in ("released", "floor") if tool in comparisons[0].runs]

    def ratio_cells(name: str, ratio: Callable[[str], float]) -> list[str]:
        ours = ratio("heapwire")
        target = verdict(f"at most {limits[name]:.2f}", ours <= limits[name]) if name in limits else "none"
        return [ratio_text(ours), target, *(ratio_text(ratio(tool)) for tool in beside)]

    rows = [[c.name, seconds(c.wall_s("native")), seconds(c.added_s("heaptrack")), seconds(c.added_s("heapwire")),
             *ratio_cells(c.name, c.ratio)] for c in comparisons]
    if with_mean:
        rows.append([MEAN, "", "", "",
                     *ratio_cells(MEAN, lambda tool: geometric_mean([c.ratio(tool) for c in comparisons]))])
    table(["Program", "Native", "`heaptrack -r` adds", "`heapwire run` adds", "Ratio", "Target",
           *(f"Ratio, {tool}" for tool in beside)], rows)
    print_details(comparisons)


def print_details(comparisons: list[Comparison]) -> None:
    def row(c: Comparison) -> list[str]:
        recorded = c.runs["heapwire"]
        walls_s = [run.wall_s for run in recorded]
        return [c.name, f"{c.recorded_counts[-1]:,}", f"{c.peer.allocation_count:,}", f"{c.peer.stack_count:,}",
                f"{min(walls_s):.2f} to {seconds(max(walls_s))}",
                seconds(median(run.own_cpu_s for run in c.runs["native"])),
                seconds(median(run.children_cpu_s for run in recorded)),
                seconds(median(run.own_cpu_s for run in recorded))]

    table(["Program", "Allocations", "heaptrack's count", "heaptrack's distinct stacks", "`heapwire run` took",
           "CPU, native", "CPU, title with agent", "CPU, collector"], map(row, comparisons))
    paragraph("Every session was complete, and every program printed what it does natively. Counts of allocations are "
              f"within {checks.MARGIN_TEXT} of heaptrack's, which come from another run with another environment.")


def overhead(rig: Rig) -> None:
    """The wall time that recording adds, beside heaptrack's and the floor"""
    paragraph("A ratio is the added time over heaptrack's. The floor is a hook that only reads the clock, walks the "
              "stack and writes the event to memory.")
    print_ratios(compare(rig, workloads.TUNED, with_floor=True),
                 {**dict.fromkeys(workloads.TUNED, TARGET_EACH), MEAN: TARGET_MEAN}, with_mean=not rig.programs)


def others(rig: Rig) -> None:
    """The same for a compiler and four interpreters"""
    print_ratios(compare(rig, workloads.OTHERS, with_floor=False), {"cc1plus": TARGET_CC1PLUS}, with_mean=False)


def untuned(rig: Rig) -> None:
    """The same for programs that heapwire is not tuned on"""
    print_ratios(compare(rig, workloads.UNTUNED, with_floor=False), {MEAN: TARGET_UNTUNED_MEAN},
                 with_mean=not rig.programs)


def shapes(rig: Rig) -> None:
    """The same for 16 threads, and for stacks 100 frames deep"""
    print_ratios(compare(rig, workloads.SHAPES, with_floor=False), {}, with_mean=False)


def idle(rig: Rig) -> None:
    """The cost of a call while the agent is loaded and no capture runs"""
    pairs = [str(rig.tool("pairs")), str(rig.scaled(200))]
    native_ns, loaded_ns = [], []
    for _ in range(rig.rounds):
        native_ns.append(json.loads(rig.run(pairs).stdout)["call_ns"])
        loaded = json.loads(rig.run([rig.heapwire, "run", "--capture", "none", "--", *pairs]).stdout)
        require(loaded["hooked"], "the agent did not take the program's calls")
        loaded_ns.append(loaded["call_ns"])
    require(not rig.ask("sessions")["sessions"], "a capture ran")
    added_ns = median(loaded_ns) - median(native_ns)
    table(["Calls", "Native", "With the agent", "Added", "Target"],
          [["`malloc` and `free`, each", f"{median(native_ns):.1f} ns", f"{median(loaded_ns):.1f} ns",
            f"{added_ns:.1f} ns", verdict("at most 5 ns", added_ns <= 5)]])
