"""A long run under --keep."""
import contextlib
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from . import checks, workloads
from .report import mebibytes, paragraph, seconds, table, verdict
from .rig import LONG_TIMEOUT_S, Rig

KEEP_MIB = 200
LEAST_KEEP_MIB = 4
DISK_FACTOR = 1.25
MEMORY_FACTOR = 1.1  # churn's own leak is part of what the collector holds.
PAUSE_S = 0.01
PARTS = 5


def disk_bytes(store: Path) -> int:
    """Of the session's file and all beside it."""
    size_bytes = 0
    for path in store.glob("*.heapwire*"):
        with contextlib.suppress(FileNotFoundError):
            size_bytes += path.stat().st_size
    return size_bytes


def resident_bytes(pid: int) -> int:
    return int(re.findall(r"VmRSS:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[0]) * 1024


def window(rig: Rig) -> None:
    """1 billion events under --keep 200MiB"""
    churn = workloads.churn(rig, 500_000_000)
    keep_mib = max(rig.scaled(KEEP_MIB), LEAST_KEEP_MIB)
    disk, memory = [0], []
    with ThreadPoolExecutor() as pool, rig.serving() as collector:
        title = pool.submit(replace(rig, timeout_s=LONG_TIMEOUT_S).run,
                            [rig.heapwire, "run", *collector.flags, "--keep", f"{keep_mib}MiB", "--", *churn.command])
        while not title.done():
            disk.append(disk_bytes(rig.store))
            memory.append(resident_bytes(collector.pid))
            time.sleep(PAUSE_S)
        recorded = title.result()
    info = checks.complete_session(rig, "latest")
    checks.require_exact(rig, "latest", churn.counted_function, recorded.stdout)

    peak_bytes = max(*disk, disk_bytes(rig.store))
    table(["Events", "Wall time", "`--keep`", "Most on disk, with the log", "Finished file", "Target"],
          [[f"{info['event_count']:,}", seconds(recorded.wall_s), f"{keep_mib} MiB", f"{peak_bytes / 2**20:,.1f} MiB",
            f"{disk_bytes(rig.store) / 2**20:,.1f} MiB",
            verdict(f"within {DISK_FACTOR} times", peak_bytes <= DISK_FACTOR * keep_mib * 2**20)]])
    # The window fills in the first part, and the last has the queries of the summary.
    parts = [max(memory[len(memory) * i // PARTS:len(memory) * (i + 1) // PARTS], default=0) for i in range(PARTS)]
    table([*(f"Collector's most in part {i + 1} of {PARTS}" for i in range(PARTS)), "Target"],
          [[*map(mebibytes, parts), verdict("flat from part 2 to 4", parts[3] <= MEMORY_FACTOR * parts[1])]])
    window_s = (info["duration_ns"] - (info["window_from_ns"] or 0)) / 1e9
    paragraph(f"The window holds the last {seconds(window_s)}. churn waited {seconds(info['wait_ns'] / 1e9)} for room "
              "in its buffer. No event was lost, and the totals are those that churn counted.")
