"""What the Windows agent costs under Wine, beside the Linux agent."""
import json
from statistics import median

from . import checks, workloads
from .report import paragraph, progress, seconds, table, verdict
from .rig import Command, Rig
from .wine_prefix import wine_prefix

TARGET_RATIO = 1.1


def time_loop(rig: Rig, command: Command, is_recorded: bool) -> float:
    """churn's own figure, which leaves out the start of Wine."""
    title = rig.run(command)
    if is_recorded:
        rig.ask("wait")
        checks.complete_session(rig, "latest")
        checks.require_exact(rig, "latest", "churn_allocate", title.stdout)
        rig.ask("delete", "latest")
    return float(json.loads(title.stdout)["seconds"])


def wine(rig: Rig) -> None:
    """The Windows agent under Wine, beside the Linux agent"""
    kit = rig.build / "kits/windows-x86_64"
    if not (kit / "bin/heapwire-run.exe").exists():
        paragraph(f"Not measured. First run `tools/setup/cross.sh {rig.build} windows-x86_64`.")
        return
    rig.run(["x86_64-w64-mingw32-gcc", "-O2", "-g", "-pthread", "-static", workloads.INPUTS / "churn.c", "-o",
             "churn.exe"])
    count = rig.scaled(5_000_000)
    with wine_prefix(rig.folder / "wine", kit) as words, rig.serving(flags=["--symbols", rig.folder]) as collector:
        commands: dict[tuple[str, bool], Command] = {
            ("Linux", False): [rig.tool("churn"), count],
            ("Linux", True): [rig.heapwire, "run", *collector.flags, "--", rig.tool("churn"), count],
            ("Wine", False): [*words, "churn.exe", count],
            ("Wine", True): [*words, kit / "bin/heapwire-run.exe", *collector.flags, "--", "churn.exe", count],
        }
        times_s: dict[tuple[str, bool], list[float]] = {key: [] for key in commands}
        for round_number in range(1, rig.rounds + 1):
            progress(f"round {round_number}")
            for key, command in commands.items():
                times_s[key].append(time_loop(rig, command, key[1]))
    rows, added_ns = [], {}
    for system in "Linux", "Wine":
        native_s, recorded_s = (median(times_s[system, is_recorded]) for is_recorded in (False, True))
        added_ns[system] = (recorded_s - native_s) * 1e9 / (2 * count)
        rows.append([system, seconds(native_s), seconds(recorded_s), f"{added_ns[system]:.0f} ns", ""])
    is_met = added_ns["Wine"] <= TARGET_RATIO * added_ns["Linux"]
    rows[-1][-1] = verdict(f"at most {TARGET_RATIO} times Linux's", is_met)
    table(["churn's loop", "Native", "Recorded", "Added per event", "Target"], rows)
