"""What recording to a file costs, and how fast it is imported."""
from collections import defaultdict
from statistics import median

from . import checks
from .report import paragraph, progress, table, verdict
from .rig import Command, Rig


def offline(rig: Rig) -> None:
    """churn recorded to a file and over the link, and its import."""
    churn: Command = [rig.tool("churn"), rig.scaled(10_000_000)]
    file = rig.folder / "churn.hwr"
    times: dict[str, list[float]] = defaultdict(list)
    event_count = file_bytes = 0
    for round_number in range(1, rig.rounds + 1):
        progress(f"round {round_number}")
        times["native"].append(rig.run(churn).wall_s)
        times["heapwire run"].append(rig.run([rig.heapwire, "run", "--", *churn]).wall_s)
        rig.ask("delete", "latest")
        recorded = rig.run([rig.build / "bin/heapwire-run", "--output", file, "--", *churn])
        times["heapwire-run --output"].append(recorded.wall_s)
        times["heapwire import"].append(rig.run([rig.heapwire, "import", file]).wall_s)
        checks.require_exact(rig, "latest", "churn_allocate", recorded.stdout)
        event_count, file_bytes = checks.complete_session(rig, "latest")["event_count"], file.stat().st_size
        rig.ask("delete", "latest")
        file.unlink()
    wall_s = {name: median(runs) for name, runs in times.items()}
    is_no_slower = wall_s["heapwire-run --output"] <= wall_s["heapwire run"]
    targets = {"heapwire-run --output": verdict("no slower than run", is_no_slower)}
    table(["churn", "Wall time", "Per event", "Target"],
          [[name, f"{time_s:.2f} s", f"{time_s / event_count * 1e9:.0f} ns", targets.get(name, "")]
           for name, time_s in wall_s.items()])
    paragraph(f"The recording has {file_bytes / event_count:.2f} bytes for each of its {event_count:,} events.")
