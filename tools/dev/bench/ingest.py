"""How fast the collector takes a stream in, and how small the events become."""
import json
import sys
from statistics import geometric_mean, median

from . import checks, heaptrack, record, workloads
from .report import NOT_MEASURED, paragraph, progress, table, verdict
from .rig import Json, Outcome, Rig
from .workloads import Workload

TARGET_SPEEDUP = 2
TARGET_MEAN_FILE_BYTES = 1.6
TARGET_WIRE_BYTES = 7


def replay(rig: Rig, workload: Workload, title: Outcome, peer: heaptrack.Counts) -> Json:
    """Returns what bench-replay printed."""
    session = rig.folder / "replayed.heapwire"
    result = json.loads(rig.run([rig.tool("bench-replay"), "stream", session]).stdout)
    count = checks.heap_allocation_count(checks.complete_session(rig, session))
    checks.require_near(count, peer.allocation_count, f"on {workload.command[0]}, the replay")
    if workload.counted_function:
        checks.require_exact(rig, session, workload.counted_function, title.stdout)
    session.unlink()
    return result


class Stream:
    """One program's events, replayed by each build in turn."""

    def __init__(self, rig: Rig, name: str, workload: Workload):
        progress(name)
        self.name = name
        rig.run(workload.command, workload.env)  # A first run may make folders that later ones find.
        heaptrack.record(rig, workload)
        self.peer = heaptrack.count_last_recording(rig)
        title = rig.run([sys.executable, record.__file__, rig.agent, "stream", *workload.command], workload.env)
        self.ours: list[Json] = []
        self.released: list[Json] = []
        for _ in range(rig.rounds):
            self.ours.append(replay(rig, workload, title, self.peer))
            if rig.released:
                self.released.append(replay(rig.released, workload, title, self.peer))

    def speed_row(self) -> list[str]:
        rate = median(result["events_per_cpu_s"] for result in self.ours)
        cells = [self.name, f"{self.ours[0]['event_count']:,}", f"{rate / 1e6:.1f} M"]
        if not self.released:
            return [*cells, NOT_MEASURED, ""]
        speedup = median(old["cpu_s"] / new["cpu_s"] for old, new in zip(self.released, self.ours))
        return [*cells, f"{speedup:.2f}", verdict(f"at least {TARGET_SPEEDUP}", speedup >= TARGET_SPEEDUP)]

    def size_row(self) -> list[str]:
        wire_bytes, ours = self.ours[0]["wire_bytes_per_event"], file_bytes(self.ours)
        peer_bytes = self.peer.file_bytes / self.peer.event_count
        targets = {"churn": verdict(f"at most {TARGET_WIRE_BYTES} on the wire", wire_bytes <= TARGET_WIRE_BYTES),
                   "churn-2-threads": verdict("at most heaptrack's", ours <= peer_bytes)}
        return [self.name, f"{wire_bytes:.2f}", f"{ours:.2f}",
                f"{file_bytes(self.released):.2f}" if self.released else NOT_MEASURED, f"{peer_bytes:.2f}",
                targets.get(self.name, "")]


def file_bytes(results: list[Json]) -> float:
    return float(median(result["file_bytes_per_event"] for result in results))


def ingest(rig: Rig) -> None:
    """The collector's speed on a replayed stream, and bytes per event"""
    streams = [Stream(rig, name, workload) for name, workload in workloads.chosen(rig, workloads.TUNED).items()]
    paragraph("A replay unpacks, matches, compresses, commits and looks up symbols as the collector does, without the "
              "socket. Both builds replay the same stream.")
    table(["Stream", "Events", "Events per CPU second", "Times the release's", "Target"],
          map(Stream.speed_row, streams))
    rows = [stream.size_row() for stream in streams]
    if not rig.programs:
        mean = geometric_mean([file_bytes(stream.ours) for stream in streams])
        released = f"{geometric_mean([file_bytes(s.released) for s in streams]):.2f}" if rig.released else NOT_MEASURED
        rows.append(["Geometric mean", "", f"{mean:.2f}", released, "",
                     verdict(f"at most {TARGET_MEAN_FILE_BYTES}", mean <= TARGET_MEAN_FILE_BYTES)])
    table(["Bytes per event", "Wire", "File", "The release's file", "heaptrack's file", "Target"], rows)
