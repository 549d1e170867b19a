"""A session of a billion events, while it is live and afterwards."""
from . import hold, queries, workloads
from .report import mebibytes, paragraph, progress, table, verdict
from .rig import Rig

TARGET_MIB = 256


def billion(rig: Rig) -> None:
    """Queries on 1 billion events, which take 3 GiB of disk"""
    progress("recording")
    info = hold.record_and_ask(rig, workloads.churn(rig, 500_000_000))
    paragraph(f"The file has {mebibytes(info['file_bytes'])}. {queries.METHOD}")
    queries.print_query_times(rig, info, queries.QUICK_S)
    with rig.serving() as collector:
        queries.ask_all(rig, info, collector)
        peak_bytes = collector.peak_bytes()
    table(["The peak of a collector that answers them all", "Target"],
          [[mebibytes(peak_bytes), verdict(f"{TARGET_MIB} MiB", peak_bytes <= TARGET_MIB << 20)]])
