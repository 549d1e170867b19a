"""How fast the collector takes a stream in, and how small the events become."""
import json
import sys
from statistics import median

from . import checks, heaptrack, record, workloads
from .report import paragraph, progress, table, verdict
from .rig import Json, Rig
from .workloads import Workload

TARGET_EVENTS_PER_S = 10_000_000
TARGET_WIRE_BYTES = 7
TARGET_FILE_BYTES = 3.4


def replay(rig: Rig, name: str, workload: Workload, peer: heaptrack.Counts) -> list[Json]:
    """Returns what bench-replay printed in each round."""
    title = rig.run([sys.executable, record.__file__, rig.agent, "stream", *workload.command], workload.env)
    session = rig.folder / "replayed.heapwire"
    results = []
    for _ in range(rig.rounds):
        results.append(json.loads(rig.run([rig.tool("bench-replay"), "stream", session]).stdout))
        count = checks.heap_allocation_count(checks.complete_session(rig, session))
        checks.require_near(count, peer.allocation_count, f"on {name}, the replay")
        if workload.counted_function:
            checks.require_exact(rig, session, workload.counted_function, title.stdout)
        session.unlink()
    return results


def size_rows(rig: Rig, churn: Workload, wire_bytes: float, peer: heaptrack.Counts) -> list[list[str]]:
    """The file is that of a real run, which commits at other moments than a replay does."""
    title = rig.run([rig.heapwire, "run", "--", *churn.command])
    info = checks.complete_session(rig, "latest")
    checks.require_exact(rig, "latest", churn.counted_function, title.stdout)
    file_bytes, peer_bytes = info["file_bytes"] / info["event_count"], peer.file_bytes / peer.event_count
    return [
        ["On the wire", f"{wire_bytes:.2f}", verdict(f"at most {TARGET_WIRE_BYTES}", wire_bytes <= TARGET_WIRE_BYTES)],
        ["On disk", f"{file_bytes:.2f}",
         verdict(f"under {TARGET_FILE_BYTES} and under heaptrack's", file_bytes < min(TARGET_FILE_BYTES, peer_bytes))],
        ["`heaptrack -r`, on disk", f"{peer_bytes:.2f}", ""],
    ]


def ingest(rig: Rig) -> None:
    """The collector's speed on a replayed stream, and bytes per event"""
    rows, sizes = [], []
    for name, workload in workloads.chosen(rig, workloads.TUNED).items():
        progress(name)
        rig.run(workload.command, workload.env)  # A first run may make folders that later ones find.
        heaptrack.record(rig, workload)
        peer = heaptrack.count_last_recording(rig)
        results = replay(rig, name, workload, peer)
        last = results[-1]
        rate = median(result["events_per_cpu_s"] for result in results)
        ingest_rate = last["event_count"] / median(result["ingest_cpu_s"] for result in results)
        rows.append([name, f"{last['event_count']:,}", f"{rate / 1e6:.1f} M",
                     verdict(f"at least {TARGET_EVENTS_PER_S / 1e6:.0f} M", rate >= TARGET_EVENTS_PER_S),
                     f"{ingest_rate / 1e6:.1f} M", f"{last['wire_bytes_per_event']:.2f}",
                     f"{last['file_bytes_per_event']:.2f}", f"{peer.file_bytes / peer.event_count:.2f}"])
        if name == "churn":
            sizes = size_rows(rig, workload, last["wire_bytes_per_event"], peer)
    table(["Stream", "Events", "Events per CPU second", "Target", "Without symbol lookup", "Wire bytes per event",
           "File bytes per event", "heaptrack's"], rows)
    paragraph("A replay unpacks, matches, compresses and commits as the collector does, without the socket.")
    if sizes:
        table(["churn", "Bytes per event", "Target"], sizes)
