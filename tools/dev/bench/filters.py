"""Questions that the totals of a session cannot answer, so that its records are read."""
from statistics import median

from . import checks, workloads
from .report import NOT_MEASURED, milliseconds, paragraph, progress, table, verdict
from .rig import Json, Rig

MANY_S, FEW_S = 0.5, 0.1
MOMENT_COUNT = 2000

# The placeholders are filled from each session's `info`.
QUESTIONS = [
    ("unfreed --thread {worker}", MANY_S),
    ("unfreed --thread {main}", FEW_S),
    ("unfreed --min-size 100", MANY_S),
    ("unfreed --min-size 1MiB", FEW_S),
    ("unfreed --max-lifetime 1us", MANY_S),
    ("unfreed --min-lifetime 10ms", MANY_S),
    ("unfreed --min-lifetime {half}", FEW_S),
    ("unfreed --user-data 1", FEW_S),
    ("allocations --sort size --limit 100", MANY_S),
    ("growth --every {step}", MANY_S),
]


def record(rig: Rig) -> Json:
    churn = workloads.churn(rig, 50_000_000)
    title = rig.run([rig.heapwire, "run", "--", *churn.command])
    checks.require_exact(rig, "latest", churn.counted_function, title.stdout)
    return checks.complete_session(rig, "latest")


def ask(rig: Rig, info: Json, question: str) -> float:
    main, worker = (thread["id"] for thread in info["threads"])
    words = question.format(main=main, worker=worker, half=f"{info['duration_ns'] // 2}ns",
                            step=f"{info['duration_ns'] // MOMENT_COUNT}ns").split()
    return rig.run([rig.heapwire, *words]).wall_s


def filters(rig: Rig) -> None:
    """Filters, the largest blocks and `growth` on 100 M events"""
    progress("recording")
    sessions = [(one, record(one)) for one in (rig, rig.released) if one]
    rows = []
    for question, limit_s in QUESTIONS:
        progress(question)
        rounds = [[ask(one, info, question) for one, info in sessions] for _ in range(rig.rounds)]
        ours_s, *released_s = (float(median(times_s)) for times_s in zip(*rounds))
        rows.append([f"`{question}`", milliseconds(ours_s), milliseconds(released_s[0]) if released_s else NOT_MEASURED,
                     verdict(milliseconds(limit_s), ours_s <= limit_s)])
    table(["Question", "Time", "The release's", "Target"], rows)
    paragraph(f"churn, with {sessions[0][1]['event_count']:,} events, nearly all of its worker thread. `half` is half "
              f"the session's length, and `step` a {MOMENT_COUNT:,}th. Those with the shorter target match little.")
