"""Holds an incomplete session against what its title did: each step that it lacks must lie in one of its gaps."""
from typing import Any

from .rig import Rig, Totals
from .sessions import ALLOCATORS

OTHER_EVENTS = 1000  # The C library and the loader make fewer than this in the title's life.


def check_holes(rig: Rig, session: Any, allocator: str, step_count: int) -> None:
    rows = rig.ask("allocations", session["id"], "--allocator", allocator, "--all")["allocations"]
    steps = [(-1, 0), *((int(row["user_data"], 16), row["time_ns"]) for row in rows), (step_count, 2**64)]
    for (step, from_ns), (next_step, to_ns) in zip(steps, steps[1:]):
        is_covered = any(gap["from_ns"] <= to_ns and from_ns <= gap["to_ns"] for gap in session["gaps"])
        if next_step <= step or next_step > step + 1 and not is_covered:
            rig.faults.append(f"{allocator} of session {session['id']} goes from step {step} to {next_step} in no gap")


def check_gaps(rig: Rig, session: Any, report: dict[str, Totals]) -> None:
    if "events_lost" not in session["caveats"] and "cut_short" not in session["caveats"]:
        rig.faults.append(f"session {session['id']} is incomplete for another reason: {session['warnings']}")
    if "folded" not in session["caveats"]:
        for allocator in ALLOCATORS:
            check_holes(rig, session, allocator, report[allocator]["allocation_count"])
    if "cut_short" in session["caveats"]:
        return
    # Each call of the title's is made twice: of its own allocator, and of the heap.
    made = sum(2 * (2 * totals["allocation_count"] - totals["unfreed_count"]) for totals in report.values())
    counted = session["event_count"] + session["lost_event_count"]
    if not made <= counted < made + OTHER_EVENTS:
        rig.faults.append(f"session {session['id']} has or has lost {counted} events, and its title made {made}")
