"""Runs titles and query clients against a collector, kills titles and the collector at random, and checks what is left.

The collector is killed again and again during the first part of the run. The last one then lives to the end, which
shows whether its memory and descriptors stay flat. The exit status is 1 if anything is wrong.
"""
import argparse
import random
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .collector import kill_collectors, sample, stop_collector, watch_collector
from .load import run_client, run_titles
from .rig import Rig
from .sessions import check_sessions

TITLE_COUNT, CLIENT_COUNT = 4, 2


def soak(rig: Rig, seed: int) -> None:
    jobs = [run_titles] * TITLE_COUNT + [run_client] * CLIENT_COUNT
    rig.start_collector()
    try:
        idle_descriptors = sample(rig).descriptors
        with ThreadPoolExecutor(len(jobs)) as pool:
            running = [pool.submit(job, rig, random.Random(f"{seed}/{i}")) for i, job in enumerate(jobs)]
            try:
                kill_collectors(rig, random.Random(seed))
                watch_collector(rig)
            finally:
                rig.over.set()
        for future in running:
            future.result()
        stop_collector(rig, idle_descriptors)
    finally:
        rig.collector.kill()
        rig.collector.wait()
    check_sessions(rig)


def main() -> int:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[3] / "build-check",
                        help="a build with the tests (default: the one that tools/check makes)")
    parser.add_argument("--seconds", type=float, default=600, help="default: 600")
    parser.add_argument("--seed", type=int, default=1, help="chooses lifetimes, kills and queries (default: 1)")
    options = parser.parse_args()
    if not (options.build / "tests" / "bin" / "steady_title").exists():
        parser.error(f"{options.build} is not a build with the tests: run tools/check --quick, or give --build")
    if not options.seconds >= 1:
        parser.error("--seconds must be at least 1")

    folder = Path(tempfile.mkdtemp(prefix="heapwire-soak-"))
    rig = Rig(options.build, folder, options.seconds)
    soak(rig, options.seed)
    for what, count in sorted(rig.counts.items()):
        print(f"{count:12,} {what}")
    if rig.faults:
        print(*rig.faults[:20], f"FAILED with {len(rig.faults)} faults. The store and log are in {folder}", sep="\n")
        return 1
    shutil.rmtree(folder)
    print("passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
