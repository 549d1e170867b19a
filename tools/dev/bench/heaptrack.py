"""The peer: `heaptrack -r`, which leaves all analysis for later."""
import re
import subprocess
from dataclasses import dataclass

from .report import require
from .rig import TIMEOUT_S, Outcome, Rig
from .workloads import Workload

ADDRESS_SPACE_KIB = 8 << 20
GUARD = ["sh", "-c", f'ulimit -v {ADDRESS_SPACE_KIB} && exec timeout -k 5 {TIMEOUT_S} "$@"', "sh"]

# In a raw file, an allocation is the line "+ SIZE STACK ADDRESS", and a free is "- ADDRESS".
ALLOCATION_STACK = re.compile(rb"\n\+ \w+ (\w+)")


@dataclass(frozen=True)
class Counts:
    allocation_count: int
    event_count: int
    stack_count: int  # Distinct, of allocations.
    file_bytes: int


def record(rig: Rig, workload: Workload) -> Outcome:
    return rig.run([*GUARD, "heaptrack", "-r", "-o", "peer", *workload.command], workload.env)


def count_last_recording(rig: Rig) -> Counts:
    path = rig.folder / "peer.raw.zst"
    allocation_count = free_count = 0
    stacks: set[bytes] = set()
    with rig.started(["zstd", "-dc", path], {}, stdout=subprocess.PIPE) as process:
        while process.stdout and (start := process.stdout.read(1 << 20)):
            lines = b"\n" + start + process.stdout.readline()
            found = ALLOCATION_STACK.findall(lines)
            stacks.update(found)
            allocation_count += len(found)
            free_count += lines.count(b"\n- ")
        require(process.wait() == 0 and allocation_count > 0, "heaptrack left no readable recording")
    return Counts(allocation_count, allocation_count + free_count, len(stacks), path.stat().st_size)
