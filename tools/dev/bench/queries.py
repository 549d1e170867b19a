"""How fast large sessions answer, and how much memory the collector needs for them."""
import json
import random
from dataclasses import dataclass
from statistics import median

from . import checks, hold, workloads
from .report import NOT_MEASURED, mebibytes, milliseconds, paragraph, progress, table, verdict
from .rig import Collector, Json, Rig
from .workloads import Workload

QUICK_QUERIES = ["unfreed", "counters", "tree --depth 8", "allocations --limit 100"]
WHOLE_TREE = "tree"
QUERIES = [*QUICK_QUERIES, WHOLE_TREE]
QUICK_S, SLOW_S = 0.1, 0.5
TARGET_BLOCK_BYTES = 32
SEED = 1
HOARDS: list[tuple[str, list[str], str]] = [
    ("keep", [], "never freed, so that the last snapshot has them all"),
    ("keep", ["--no-snapshot"], "never freed, with `--no-snapshot`"),
    ("free", [], "freed at the end, in a scattered order"),
]


def ranges(duration_ns: int, with_at: bool) -> dict[str, list[str]]:
    """The flags of each range, by its name."""
    generator = random.Random(SEED)
    shares = {"whole": [0, 1, 0.97], "narrow": [0.613, 0.6131, 0.83], "wide": [0.043, 0.911, 0.93]}
    for number in (1, 2):
        shares[f"random {number}"] = sorted(generator.random() for _ in range(3))
    result = {}
    for name, (start, end, at) in shares.items():
        times = {} if name == "whole" else {"--from": start, "--to": end}
        if with_at:
            times["--at"] = at
        result[name] = [word for flag, share in times.items() for word in (flag, f"{int(share * duration_ns)}ns")]
    return result


def ask_all(rig: Rig, info: Json, collector: Collector) -> None:
    for with_at in (False, True):
        for flags in ranges(info["duration_ns"], with_at).values():
            for query in QUERIES:
                rig.run([rig.heapwire, *query.split(), *flags, *collector.flags, "--json"])


@dataclass(frozen=True)
class Capture:
    info: Json
    idle_bytes: int  # The collector's peak before the capture,
    recording_bytes: int  # after it,
    peak_bytes: int  # and after the queries too.

    def bytes_each(self, block_count: int) -> float:
        return (self.peak_bytes - self.idle_bytes) / block_count


def capture(rig: Rig, workload: Workload, *flags: str) -> Capture:
    """Records a session, which becomes the latest, and has the same collector answer every query over every range."""
    with rig.serving() as collector:
        idle_bytes = collector.peak_bytes()
        title = rig.run([rig.heapwire, "run", *collector.flags, *flags, "--", *workload.command])
        recording_bytes = collector.peak_bytes()
        info = checks.complete_session(rig, "latest")
        checks.require_exact(rig, "latest", workload.counted_function, title.stdout)
        ask_all(rig, info, collector)
        return Capture(info, idle_bytes, recording_bytes, collector.peak_bytes())


def query_row(rig: Rig, info: Json, query: str, with_at: bool, limit_s: float) -> list[str]:
    text_s, json_s, answers = {}, {}, []
    for name, flags in ranges(info["duration_ns"], with_at).items():
        command = [str(rig.heapwire), *query.split(), *flags]
        text_s[name] = median(rig.run(command).wall_s for _ in range(rig.rounds))
        runs = [rig.run([*command, "--json"]) for _ in range(rig.rounds)]
        json_s[name] = median(run.wall_s for run in runs)
        answers.append(json.loads(runs[0].stdout))
    slowest = max(text_s, key=lambda name: max(text_s[name], json_s[name]))
    return [f"`{query}{' --at T' if with_at else ''}`", milliseconds(max(text_s.values())),
            milliseconds(max(json_s.values())), slowest,
            f"{max(answer['blocks_decoded'] for answer in answers):,} (file: {answers[0]['block_count']:,})",
            verdict(milliseconds(limit_s), max(text_s[slowest], json_s[slowest]) <= limit_s)]


def print_query_times(rig: Rig, info: Json, quick_s: float) -> None:
    progress("timing queries")
    table(["Query", "Text", "`--json`", "Slowest range", "Most blocks decoded", "Target"],
          [query_row(rig, info, query, with_at, SLOW_S if with_at or query == WHOLE_TREE else quick_s)
           for with_at in (False, True) for query in QUERIES])


METHOD = ("Each time is that of a whole command, which starts its own collector, with the file in the page cache. It "
          "is the median for the slowest of five ranges: whole, narrow, wide and two random ones.")


def queries(rig: Rig) -> None:
    """Queries on 100 M events, and the collector's memory"""
    progress("recording")
    small, large = (capture(rig, workloads.churn(rig, count)) for count in (5_000_000, 50_000_000))
    paragraph(f"churn, with {large.info['event_count']:,} events in {mebibytes(large.info['file_bytes'])}. {METHOD}")
    print_query_times(rig, large.info, QUICK_S)
    growth = large.peak_bytes / small.peak_bytes
    table(["Events", "Collector's peak, recording", "With those queries", "Target"],
          [[f"{c.info['event_count']:,}", mebibytes(c.recording_bytes), mebibytes(c.peak_bytes), target]
           for c, target in ((small, ""), (large, verdict("under 256 MiB", large.peak_bytes < 256 << 20)))]
          + [["Growth", f"{large.recording_bytes / small.recording_bytes:.2f} times", f"{growth:.2f} times",
              verdict("at most 1.5 times", growth <= 1.5)]])


def live_blocks(rig: Rig) -> None:
    """10 M blocks live at once"""
    block_count = 10_000_000
    paragraph(METHOD)
    rows = []
    for ending, flags, fate in HOARDS:
        progress(f"recording blocks that are {fate}")
        held = capture(rig, workloads.hoard(rig, block_count, ending), *flags)
        if not flags:
            paragraph(f"{rig.scaled(block_count):,} blocks, {fate}:")
            print_query_times(rig, held.info, SLOW_S)
        each_bytes = held.bytes_each(rig.scaled(block_count))
        old = rig.released and capture(rig.released, workloads.hoard(rig, block_count, ending))
        rows.append([fate.capitalize(), mebibytes(held.peak_bytes), f"{each_bytes:.1f}",
                     f"{old.bytes_each(rig.scaled(block_count)):.1f}" if old else NOT_MEASURED,
                     verdict(f"at most {TARGET_BLOCK_BYTES}", each_bytes <= TARGET_BLOCK_BYTES)])
    table(["Blocks", "Collector's peak", "Bytes per block", "The release's", "Target"], rows)
    paragraph("Bytes per block count all that the collector has beyond what it takes when idle, with the queries.")
    hold.record_and_ask(rig, workloads.hoard(rig, block_count, "keep"))
