"""Holds each session in the store against what its title did."""
from typing import Any

from .rig import CommandFailed, Rig, Totals

ALLOCATORS = ("custom:1", "custom:2")
TOTALS = ("allocation_count", "allocated_bytes", "unfreed_count", "unfreed_bytes")
ERRORS_ALLOWED = 3  # Six standard deviations.


def totals_of_steps(first: int, end: int) -> Totals:
    """What steady_title.c has done to one allocator, from step `first` on, when it ends before step `end`."""
    leaks = range(-(-first // 100) * 100, end, 100)
    allocated = sum(16 * (1 + n % 8) * len(range(n, end, 8)) for n in range(first, first + 8))
    return dict(zip(TOTALS, (end - first, allocated, len(leaks), sum(16 * (1 + n % 8) for n in leaks))))


def totals_in(answer: Any, allocator: str) -> Totals:
    rows = [row for row in answer["allocators"] if row["allocator"] == allocator]
    return {key: sum(row[key] for row in rows) for key in TOTALS}


def first_step(rig: Rig, session: Any, allocator: str, found: Totals, step_count: int) -> int | None:
    """None if nothing tells it. `step_count` is the title's, or 0 if the session may end before the title did."""
    if "began_late" not in session["caveats"]:
        return 0
    if "folded" in session["caveats"] or not found["allocation_count"]:
        return step_count - found["allocation_count"] if step_count else None
    rows = rig.ask("allocations", session["id"], "--allocator", allocator, "--limit", 1)["allocations"]
    return int(rows[0]["user_data"], 16)


def check_heap(rig: Rig, session: Any, report: dict[str, Totals]) -> bool:
    answer = rig.ask("unfreed", session["id"], "--filter", "take_block")
    both = {key: sum(report[allocator][key] for allocator in ALLOCATORS) for key in TOTALS}
    heap, what = totals_in(answer, "heap"), f"the heap of session {session['id']}"
    if "sampled" not in session["caveats"]:
        return rig.expect(what, heap, both)
    errors = [row["allocated_bytes_error"] for row in answer["allocators"] if row["allocator"] == "heap"]
    allowed = ERRORS_ALLOWED * max([*errors, 3 * session["sample_bytes"]])
    is_near = abs(heap["allocated_bytes"] - both["allocated_bytes"]) <= allowed
    return rig.expect(f"whether {what}, {heap}, is near {both}", is_near, True)


def check_session(rig: Rig, session: Any) -> None:
    """A session that began after its title did holds the title's steps from some step on."""
    number, complete = session["id"], session["complete"]
    answer, report = rig.ask("unfreed", number), rig.reports.get(session["name"])
    rig.count("events stored", session["event_count"])
    if complete and report is None or not complete and not answer["warnings"]:
        rig.faults.append(f"session {number} does not say that it is incomplete")
        return
    whole = right = True
    for allocator in ALLOCATORS if not session["lost_event_count"] else ():
        found = totals_in(answer, allocator)
        done = report[allocator]["allocation_count"] if complete and report else 0
        first = first_step(rig, session, allocator, found, done)
        if first is None:
            continue
        whole &= first == 0
        what = f"{allocator} of session {number}"
        if complete and report:
            expected = totals_of_steps(first, done) if first else report[allocator]
            right &= rig.expect(what, found, expected)
        else:
            expected = totals_of_steps(first, first + found["allocation_count"])
            right &= rig.expect(what, found["allocated_bytes"], expected["allocated_bytes"])
    if complete and report and whole:
        right &= check_heap(rig, session, report)
    if not right:
        rig.count("sessions with wrong totals")
    elif complete:
        rig.count("sessions exact" if whole else "sessions exact from a late start")
    else:
        rig.count(f"sessions marked incomplete ({session['end_cause']})")
    for caveat in {"sampled", "folded"} & set(session["caveats"]):
        rig.count(f"of those sessions, {caveat}")


def check_sessions(rig: Rig) -> None:
    sessions = rig.ask("sessions")["sessions"]
    rig.count("sessions", len(sessions))
    rig.expect("sessions listed", len(sessions), len(list(rig.store.glob("*.heapwire"))))
    names = [session["name"] for session in sessions]
    rig.expect("sessions that are not their title's first", len(names) - len(set(names)), 0)
    for session in sessions:
        try:
            check_session(rig, session)
        except CommandFailed as failure:
            rig.count("sessions that do not open")
            rig.faults.append(str(failure))
    if not rig.counts["sessions exact"] + rig.counts["sessions exact from a late start"]:
        rig.faults.append("no session is complete")
