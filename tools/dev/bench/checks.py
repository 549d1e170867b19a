"""Holds a session against counts that did not come from heapwire. A failure raises CheckFailed."""
import json
from pathlib import Path

from .report import require
from .rig import Json, Rig

TOTALS = ("allocation_count", "allocated_bytes", "unfreed_count", "unfreed_bytes")

# Two runs of a program differ a little. Each tool sets its own environment variables, which interpreters copy;
# heaptrack brings in the C++ library; Godot lists the logs of its earlier runs; and tables keyed by address grow
# with the luck of the layout.
MARGIN_ALLOCATIONS = 100
MARGIN_SHARE = 0.0001
MARGIN_TEXT = f"{MARGIN_ALLOCATIONS} allocations plus {MARGIN_SHARE:.2%}"


def complete_session(rig: Rig, session: str | Path) -> Json:
    """Returns its `info`."""
    info = rig.ask("info", session)
    require(info["complete"] and not info["lost_event_count"],
            f"the session of {info['program']} is incomplete: {'; '.join(info['warnings'])}")
    require(info["free_stacks"], f"the session of {info['program']} has no stacks on frees")
    return info


def heap_total(answer: Json, key: str) -> int:
    """Windows lists each of its heaps too."""
    return sum(entry[key] for entry in answer["allocators"] if entry["allocator"] == "heap")


def heap_allocation_count(info: Json) -> int:
    return heap_total(info, "allocation_count")


def require_near(count: int, expected: int, whose: str) -> None:
    require(abs(count - expected) <= MARGIN_ALLOCATIONS + expected * MARGIN_SHARE,
            f"{whose} counted {count:,} allocations, and heaptrack {expected:,}")


def printed_totals(stdout: bytes) -> dict[str, int]:
    """What churn or hoard counted for itself."""
    printed = json.loads(stdout)
    return {key: printed[key] for key in TOTALS}


def require_exact(rig: Rig, session: str | Path, function: str, stdout: bytes) -> None:
    """The session's totals under that function must be those that the program printed."""
    answer = rig.ask("unfreed", session, "--allocator", "heap", "--filter", function, "--limit", 1)
    recorded = {key: heap_total(answer, key) for key in TOTALS}
    require(recorded == printed_totals(stdout),
            f"the session has {recorded} under {function}, but the program counted {printed_totals(stdout)}")
