"""Runs titles and query clients against a collector, kills titles and the collector at random, and checks what is left.

The collector is killed again and again during the first part of the run. The last one then lives to the end, which
shows whether its memory and descriptors stay flat. The exit status is 1 if anything is wrong.
For the soak of the link, see --network --help.
"""
import random
import sys
from concurrent.futures import ThreadPoolExecutor

from . import network
from .collector import kill_collectors, sample, stop_collector, watch_collector
from .load import run_client, run_titles
from .rig import Rig, make_parser
from .sessions import check_sessions

TITLE_COUNT, CLIENT_COUNT = 4, 2


def soak(rig: Rig, seed: int) -> None:
    jobs = [run_titles] * TITLE_COUNT + [run_client] * CLIENT_COUNT
    with rig.running_collector():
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
    check_sessions(rig)


def main() -> int:
    parser = make_parser("soak", __doc__)
    parser.add_argument("--seconds", type=float, default=600, help="default: 600")
    options = parser.parse_args()
    if not options.seconds >= 1:
        parser.error("--seconds must be at least 1")
    rig = Rig(parser, options.build, options.seconds)
    soak(rig, options.seed)
    return rig.report()


if __name__ == "__main__":
    sys.exit(network.main() if "--network" in sys.argv else main())
