"""What a sampled capture costs, beside jemalloc's own profiler at the same interval.

A target of 2% is far below the noise of a shared machine. So CPU time is compared between two runs that share one core
at the same time, where they meet the same noise. Wall time, which also has the waits, comes from runs that take turns.
"""
import contextlib
import math
import os
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

from . import checks, workloads
from .report import milliseconds, paragraph, progress, require, seconds, table, verdict
from .rig import Collector, Rig
from .workloads import Workload

INTERVAL_BITS = 19
NATIVE: dict[str, str] = {}
JEMALLOC = {"LD_PRELOAD": "libjemalloc.so.2"}
PROFILER = {**JEMALLOC, "MALLOC_CONF": f"prof:true,lg_prof_sample:{INTERVAL_BITS},prof_final:true,prof_prefix:jeprof"}
MAX_SHARE = 0.02
MAX_CALL_NS = 3

Settings = Mapping[str, str]


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_side_by_side(rig: Rig, workload: Workload, ways: Sequence[Settings]) -> list[float]:
    """The CPU time of all threads of each run."""
    core = {max(os.sched_getaffinity(0))}
    times_s = []
    with contextlib.ExitStack() as cleanup:
        processes = []
        for settings in ways:
            home = cleanup.enter_context(tempfile.TemporaryDirectory(dir=rig.folder))  # Godot keeps its log there.
            processes.append(cleanup.enter_context(rig.started(
                workload.command, {**workload.env, **settings, "HOME": home}, stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL, preexec_fn=lambda: os.sched_setaffinity(0, core))))
        for process in processes:
            before_s = children_cpu_s()
            require(process.wait() == 0, f"{workload.command[0]} ended with status {process.returncode}")
            times_s.append(children_cpu_s() - before_s)
    return times_s


def count_instructions(rig: Rig, workload: Workload, settings: Settings) -> float:
    """NaN where perf has no such counter, as in many virtual machines."""
    if not shutil.which("perf"):
        return math.nan
    counts = rig.folder / "counts"
    variables = [f"{name}={value}" for name, value in settings.items()]
    with rig.started(["perf", "stat", "-x,", "-o", counts, "-e", "instructions:u", "env", *variables,
                      *workload.command], workload.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as perf:
        lines = counts.read_text().splitlines() if perf.wait() == 0 else []
    numbers = [line.split(",")[0] for line in lines]
    return sum(int(number) for number in numbers if number.isdigit()) or math.nan


@dataclass
class Pairs:
    """Times without and with a tool, each pair from one round."""
    times_s: list[tuple[float, float]] = field(default_factory=list)

    def base_s(self) -> float:
        return median(base_s for base_s, _ in self.times_s)

    def added_s(self) -> float:
        return median(with_s - base_s for base_s, with_s in self.times_s)

    def shares(self) -> list[float]:
        return sorted(with_s / base_s - 1 for base_s, with_s in self.times_s)

    def share(self) -> float:
        return median(self.shares())

    def text(self) -> str:
        shares = self.shares()
        quarter = len(shares) // 4
        return f"{self.share():.1%} ({shares[quarter]:.1%} to {shares[-1 - quarter]:.1%})"


class Comparison:
    def __init__(self, rig: Rig, collector: Collector, name: str, workload: Workload) -> None:
        self.rig, self.collector, self.name, self.workload = rig, collector, name, workload
        self.agent = {"LD_PRELOAD": str(rig.agent), "HEAPWIRE_COLLECTOR": collector.flags[1],
                      "HEAPWIRE_SAMPLE": str(1 << INTERVAL_BITS)}
        self.cpu, self.peer_cpu, self.wall, self.run_wall = Pairs(), Pairs(), Pairs(), Pairs()
        self.reference = rig.run(workload.command, workload.env)  # It also fills the page cache.
        self.instruction_share = math.nan

    def measure(self, round_count: int) -> None:
        for number in range(round_count):
            progress(f"{self.name}, round {number + 1}")
            order = -1 if number % 2 else 1  # No way always has the first turn.
            for pairs, base, tool in ((self.cpu, NATIVE, self.agent), (self.peer_cpu, JEMALLOC, PROFILER)):
                base_s, with_s = cpu_side_by_side(self.rig, self.workload, [base, tool][::order])[::order]
                pairs.times_s.append((base_s, with_s))
            self.check_session()
            self.check_profile()
            runs = [self.time_agent, self.time_native, self.time_run]
            agent_s, native_s, run_s = [run() for run in runs[::order]][::order]
            self.wall.times_s.append((native_s, agent_s))
            self.run_wall.times_s.append((native_s, run_s))
        native_count = count_instructions(self.rig, self.workload, NATIVE)
        if not math.isnan(native_count):
            self.instruction_share = count_instructions(self.rig, self.workload, self.agent) / native_count - 1
            self.check_session()

    def time_native(self) -> float:
        return self.rig.run(self.workload.command, self.workload.env).wall_s

    def time_agent(self) -> float:
        outcome = self.rig.run(self.workload.command, {**self.workload.env, **self.agent})
        steady_part = self.workload.steady_part
        require(steady_part(outcome.stdout) == steady_part(self.reference.stdout), f"{self.name} prints otherwise")
        self.check_session()
        return outcome.wall_s

    def time_run(self) -> float:
        store = self.rig.folder / "run-store"
        wall_s = self.rig.run([self.rig.heapwire, "run", "--sample", 1 << INTERVAL_BITS, "--", *self.workload.command],
                              {**self.workload.env, "HEAPWIRE_STORE": str(store)}).wall_s
        shutil.rmtree(store)
        return wall_s

    def check_session(self) -> None:
        info = self.rig.ask("wait", *self.collector.flags)
        require(info["complete"] and "sampled" in info["caveats"] and not info["unmatched_free_count"],
                f"the session of {self.name} is no whole sample: {'; '.join(info['warnings'])}")
        if self.workload.counted_function:
            true_bytes = checks.printed_totals(self.reference.stdout)["allocated_bytes"]
            found_bytes = sum(each["allocated_bytes"] for each in info["allocators"] if each["allocator"] == "heap")
            # A sum of such estimates has a variance of at most the interval times the true total.
            require(abs(found_bytes - true_bytes) <= 8 * math.sqrt(true_bytes << INTERVAL_BITS),
                    f"{self.name} allocated {true_bytes:,} bytes, and the estimate is {found_bytes:,}")
        self.rig.ask("delete", "latest", *self.collector.flags)

    def check_profile(self) -> None:
        profiles = list(self.rig.folder.glob("jeprof.*.heap"))
        require(len(profiles) == 1 and profiles[0].read_text().startswith(f"heap_v2/{1 << INTERVAL_BITS}\n"),
                f"jemalloc wrote no profile of {self.name}: it must be built with --enable-prof")
        profiles[0].unlink()

    def call_ns(self, pairs: Pairs) -> float:
        """For churn, which counts its calls."""
        totals = checks.printed_totals(self.reference.stdout)
        return pairs.added_s() * 1e9 / (2 * totals["allocation_count"] - totals["unfreed_count"])


def share_verdict(pairs: Pairs) -> str:
    return verdict(f"under {MAX_SHARE:.0%}", pairs.share() < MAX_SHARE)


def print_tables(comparisons: list[Comparison]) -> None:
    churns = [c for c in comparisons if c.workload.counted_function]
    programs = [c for c in comparisons if not c.workload.counted_function]
    if churns:
        table(["Program", "CPU time added per call", "Target", "jemalloc's profiler adds"],
              ([c.name, f"{c.call_ns(c.cpu):.1f} ns",
                verdict(f"at most {MAX_CALL_NS} ns", c.call_ns(c.cpu) <= MAX_CALL_NS),
                f"{c.call_ns(c.peer_cpu):.1f} ns"] for c in churns))
    if not programs:
        return
    table(["Program", "CPU time, native", "The agent adds", "Target", "jemalloc's profiler adds", "Instructions added"],
          ([c.name, seconds(c.cpu.base_s()), c.cpu.text(), share_verdict(c.cpu), c.peer_cpu.text(),
            "no counter" if math.isnan(c.instruction_share) else f"{c.instruction_share:.1%}"] for c in programs))
    table(["Program", "Wall time, native", "The agent adds", "Target", "`heapwire run` adds"],
          ([c.name, seconds(c.wall.base_s()), c.wall.text(), share_verdict(c.wall),
            f"{c.run_wall.text()}, or {milliseconds(c.run_wall.added_s())}"] for c in programs))


def sampling(rig: Rig) -> None:
    """What --sample 512KiB adds, beside jemalloc's own profiler"""
    round_count = 4 * rig.rounds - 3
    with rig.serving() as collector:
        comparisons = [Comparison(rig, collector, name, workload)
                       for name, workload in workloads.chosen(rig, {**workloads.TUNED, **workloads.OTHERS}).items()]
        for comparison in comparisons:
            comparison.measure(round_count)
    print_tables(comparisons)
    paragraph(f"A figure is the median of {round_count} pairs of runs, with the quartiles in brackets. The agent sends "
              "to a collector that is already running, and its figures include its start, its thread and its exit. "
              "`heapwire run` also starts a collector, and names the stacks' frames before it returns. The profiler is "
              "compared with jemalloc without it, takes no stacks on frees, and names no frames.")
