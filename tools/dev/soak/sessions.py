"""Holds each session in the store against what its title did."""
from typing import Any

from .rig import CommandFailed, Rig, Totals

ALLOCATORS = ("custom:1", "custom:2")
TOTALS = ("allocation_count", "allocated_bytes", "unfreed_count", "unfreed_bytes")


def totals_of_steps(first: int, end: int) -> Totals:
    """What steady_title.c has done to one allocator, from step `first` on, when it ends before step `end`."""
    leaks = range(-(-first // 100) * 100, end, 100)
    allocated = sum(16 * (1 + n % 8) * len(range(n, end, 8)) for n in range(first, first + 8))
    return dict(zip(TOTALS, (end - first, allocated, len(leaks), sum(16 * (1 + n % 8) for n in leaks))))


def totals_in(answer: Any, allocator: str) -> Totals:
    rows = [row for row in answer["allocators"] if row["allocator"] == allocator]
    return {key: sum(row[key] for row in rows) for key in TOTALS}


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
        rows = found["allocation_count"] and rig.ask("allocations", number, "--allocator", allocator, "--limit", 1)
        done = report[allocator]["allocation_count"] if complete and report else 0
        first = int(rows["allocations"][0]["user_data"], 16) if rows else done
        whole &= first == 0
        what = f"{allocator} of session {number}"
        if complete and report:
            expected = totals_of_steps(first, done) if first else report[allocator]
            right &= rig.expect(what, found, expected)
        else:
            expected = totals_of_steps(first, first + found["allocation_count"])
            right &= rig.expect(what, found["allocated_bytes"], expected["allocated_bytes"])
    if complete and report and whole:
        heap = totals_in(rig.ask("unfreed", number, "--filter", "take_block"), "heap")
        both = {key: sum(report[allocator][key] for allocator in ALLOCATORS) for key in TOTALS}
        right &= rig.expect(f"the heap of session {number}", heap, both)
    if not right:
        rig.count("sessions with wrong totals")
    elif complete:
        rig.count("sessions exact" if whole else "sessions exact from a late start")
    else:
        rig.count(f"sessions marked incomplete ({session['end_cause']})")


def check_sessions(rig: Rig) -> None:
    sessions = rig.ask("sessions")["sessions"]
    rig.count("sessions", len(sessions))
    rig.expect("sessions listed", len(sessions), len(list(rig.store.glob("*.heapwire"))))
    for session in sessions:
        try:
            check_session(rig, session)
        except CommandFailed as failure:
            rig.count("sessions that do not open")
            rig.faults.append(str(failure))
    if not rig.counts["sessions exact"] + rig.counts["sessions exact from a late start"]:
        rig.faults.append("no session is complete")
