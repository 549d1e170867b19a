"""How much the agent keeps while the link is down."""
import os
import re
import signal
import subprocess
import time

from .report import paragraph, require, table, verdict
from .rig import Rig
from .workloads import scaled_copy

ORDINARY_EVENTS_PER_S = 100_000
TARGET_S = 120


def outage(rig: Rig) -> None:
    """how many of Godot's events the default buffer holds while the collector is stopped"""
    command = ["godot3-server", "--fixed-fps", "60", "-s", scaled_copy(rig, "waves.gd", "== {}", 150)]
    script = rig.folder / command[-1]
    script.write_text(script.read_text().replace(f"== {rig.scaled(150)}", f"== {rig.scaled(900)}"))
    with rig.serving() as collector:
        count = len(rig.ask("sessions", *collector.flags)["sessions"])
        settings = {"LD_PRELOAD": str(rig.agent), "HEAPWIRE_COLLECTOR": collector.flags[1], "HEAPWIRE_EXIT_WAIT": "0"}
        with rig.started(command, settings, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as title:
            while len(rig.ask("sessions", *collector.flags)["sessions"]) == count:
                require(title.poll() in (None, 0), "Godot failed")
                time.sleep(0.01)
            os.kill(collector.pid, signal.SIGSTOP)
            try:
                _, errors = title.communicate()
            finally:
                os.kill(collector.pid, signal.SIGCONT)
    rig.ask("delete", "latest")
    found = re.search(rb"up to (\d+) events were not delivered", errors)
    held = int(found[1]) if found else 0
    lasts_s = held / ORDINARY_EVENTS_PER_S
    paragraph("The collector is stopped as the session begins. At its exit, the agent says how many events it holds.")
    table(["Events held", "Buffer filled", f"Lasts at {ORDINARY_EVENTS_PER_S:,} events a second", "Target"],
          [[f"{held:,}", "yes" if b"events were dropped" in errors else "no", f"{lasts_s:.0f} s",
            verdict(f"at least {TARGET_S} s", lasts_s >= TARGET_S)]])
