"""A collector under titles that stream at full rate."""
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from . import checks, workloads
from .queries import QUICK_QUERIES
from .report import mebibytes, milliseconds, paragraph, require, seconds, table, verdict
from .rig import Rig

TARGET_S = 0.25
PAUSE_S = 0.05
TITLE_COUNT = 8


def latency_row(query: str, times_s: list[float]) -> list[str]:
    if not times_s:
        return [f"`{query}`", "0", "", "", "not measured: the title ended first"]
    return [f"`{query}`", str(len(times_s)), milliseconds(median(times_s)), milliseconds(max(times_s)),
            verdict(f"each in {milliseconds(TARGET_S)}", max(times_s) <= TARGET_S)]


def live_query(rig: Rig) -> None:
    """Queries while a title streams at full rate"""
    churn = workloads.churn(rig, 50_000_000)
    times_s: dict[str, list[float]] = {query: [] for query in QUICK_QUERIES}
    with ThreadPoolExecutor() as pool, rig.serving() as collector:
        title = pool.submit(rig.run, [rig.heapwire, "run", *collector.flags, "--", *churn.command])
        while not title.done() and not rig.ask("sessions", *collector.flags)["sessions"]:
            time.sleep(PAUSE_S)
        for query in itertools.takewhile(lambda _: not title.done(), itertools.cycle(QUICK_QUERIES)):
            outcome = rig.run([rig.heapwire, *query.split(), *collector.flags, "--json"])
            if json.loads(outcome.stdout)["live"]:
                times_s[query].append(outcome.wall_s)
            time.sleep(PAUSE_S)
        recorded = title.result()
    info = checks.complete_session(rig, "latest")
    checks.require_exact(rig, "latest", churn.counted_function, recorded.stdout)
    table(["Query, with `--json`", "Live answers", "Median", "Slowest", "Target"],
          itertools.starmap(latency_row, times_s.items()))
    paragraph(f"churn sent {info['event_count']:,} events in {seconds(recorded.wall_s)}, and waited "
              f"{seconds(info['wait_ns'] / 1e9)} for room in its buffer. None was lost, and its totals are exact.")


def titles(rig: Rig) -> None:
    """8 titles at once on one collector"""
    # Each has a size of its own, so that a session given to the wrong title shows.
    churns = {f"title-{i}": workloads.churn(rig, 2_000_000 + 100_000 * i) for i in range(TITLE_COUNT)}
    with ThreadPoolExecutor(TITLE_COUNT) as pool, rig.serving() as collector:
        start_s = time.perf_counter()
        outcomes = list(pool.map(rig.run, ([rig.heapwire, "run", *collector.flags, "--name", name, "--", *churn.command]
                                           for name, churn in churns.items())))
        wall_s = time.perf_counter() - start_s
        peak_bytes = collector.peak_bytes()
    session_count = len(rig.ask("sessions")["sessions"])
    require(session_count == TITLE_COUNT, f"{TITLE_COUNT} titles made {session_count} sessions")
    event_count = 0
    for (name, churn), outcome in zip(churns.items(), outcomes):
        event_count += checks.complete_session(rig, name)["event_count"]
        checks.require_exact(rig, name, churn.counted_function, outcome.stdout)
    table(["Titles", "Events", "Wall time", "Collector's peak", "Target"],
          [[f"{TITLE_COUNT} of churn", f"{event_count:,}", seconds(wall_s), mebibytes(peak_bytes),
            "all exact: met"]])
