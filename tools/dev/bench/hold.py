"""How long a query on a live session keeps the collector from storing events."""
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from . import checks, record
from .report import paragraph, table, verdict
from .rig import LONG_TIMEOUT_S, Json, Rig
from .workloads import Workload

TARGET_S = 0.005


def record_and_ask(rig: Rig, workload: Workload) -> Json:
    """Streams into bench-replay through a pipe. The session becomes the latest, and this returns its `info`."""
    patient, pipe, session = replace(rig, timeout_s=LONG_TIMEOUT_S), rig.folder / "pipe", rig.store / "9999.heapwire"
    os.mkfifo(pipe)
    rig.store.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        replay = pool.submit(patient.run, [rig.tool("bench-replay"), "--ask", pipe, session])
        title = patient.run([sys.executable, record.__file__, rig.agent, pipe, *workload.command])
        holds_s = sorted(json.loads(replay.result().stdout)["holds_s"])
    pipe.unlink()
    info = checks.complete_session(rig, session)
    checks.require_exact(rig, session, workload.counted_function, title.stdout)
    table(["Events", "Live blocks", "Live queries", "Median hold", "Longest hold", "Target"],
          [[f"{info['event_count']:,}", f"{checks.printed_totals(title.stdout)['unfreed_count']:,}", str(len(holds_s)),
            f"{holds_s[len(holds_s) // 2] * 1000:.1f} ms", f"{holds_s[-1] * 1000:.1f} ms",
            verdict(f"{TARGET_S * 1000:.0f} ms", holds_s[-1] <= TARGET_S)]])
    paragraph("A hold is the longest that the storing thread waits for its lock at a time, during one query at the end "
              "of the stream.")
    return info
