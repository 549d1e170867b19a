"""Kills collectors at random times, then watches the last one's memory and descriptors."""
import os
import random
import statistics
import time
from pathlib import Path
from typing import NamedTuple

from .rig import COMMAND_TIMEOUT_S, Rig

KILLING_SHARE = 0.4  # Of the run.
FLATNESS_MIN_S = 120  # A collector that lives less than this is still warming up.
MEMORY_SLACK_KIB, DESCRIPTOR_SLACK = 8192, 12
SAMPLE_INTERVAL_S = 0.5


class Sample(NamedTuple):
    memory_kib: float
    descriptors: float


def median_of(samples: list[Sample]) -> Sample:
    return Sample(statistics.median(s.memory_kib for s in samples), statistics.median(s.descriptors for s in samples))


def sample(rig: Rig) -> Sample:
    process = Path("/proc") / str(rig.collector.pid)
    resident_pages = int((process / "statm").read_text().split()[1])
    return Sample(resident_pages * os.sysconf("SC_PAGESIZE") / 1024, len(os.listdir(process / "fd")))


def kill_collectors(rig: Rig, dice: random.Random) -> None:
    end = time.monotonic() + rig.seconds * KILLING_SHARE
    while (left_s := end - time.monotonic()) > 0:
        life_s = dice.uniform(0, min(20, rig.seconds / 4))
        time.sleep(min(left_s, life_s))
        rig.restart_collector(True, dice.uniform(0, min(1.5, rig.seconds / 20)))
        rig.count("collectors killed")


def watch_collector(rig: Rig) -> None:
    life_s = rig.seconds * (1 - KILLING_SHARE)
    end = time.monotonic() + life_s
    samples: list[Sample] = []
    while time.monotonic() < end or len(samples) < 4:
        time.sleep(min(SAMPLE_INTERVAL_S, life_s / 8))
        samples.append(sample(rig))
    size = len(samples) // 4
    quarters = [median_of(samples[i * size:(i + 1) * size]) for i in range(4)]
    print(f"the last collector, as medians of each quarter of its {life_s:.0f} s:")
    print("  resident MiB:", *(f"{quarter.memory_kib / 1024:.1f}" for quarter in quarters))
    print("  descriptors: ", *(f"{quarter.descriptors:.0f}" for quarter in quarters))
    if life_s < FLATNESS_MIN_S:
        print("  (too short a life to judge growth)")
    elif (quarters[3].memory_kib > quarters[1].memory_kib + MEMORY_SLACK_KIB
          or quarters[3].descriptors > quarters[1].descriptors + DESCRIPTOR_SLACK):
        rig.faults.append(f"the collector grew from {quarters[1]} to {quarters[3]}")


def stop_collector(rig: Rig, idle_descriptors: float) -> None:
    """First waits for it to close what the titles and clients left open."""
    deadline = time.monotonic() + COMMAND_TIMEOUT_S
    while (descriptors := sample(rig).descriptors) > idle_descriptors and time.monotonic() < deadline:
        time.sleep(0.05)
    print(f"descriptors of an idle collector: {idle_descriptors:.0f} at first, {descriptors:.0f} at the end")
    rig.expect("descriptors of the idle collector", descriptors, idle_descriptors)
    rig.stop_collector()
