"""tools/bench's options, and the order of its sections."""
import argparse
import itertools
import math
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from . import (billion, encryption, filters, ingest, offline, outage, overhead, patched, queries, sampling, snapshots,
               streaming, window, wine, workloads)
from .report import CheckFailed, paragraph, progress
from .rig import Rig

SECTIONS: dict[str, Callable[[Rig], None]] = {
    "overhead": overhead.overhead,
    "others": overhead.others,
    "untuned": overhead.untuned,
    "shapes": overhead.shapes,
    "wine": wine.wine,
    "patched": patched.patched,
    "idle": overhead.idle,
    "sampling": sampling.sampling,
    "encryption": encryption.encryption,
    "ingest": ingest.ingest,
    "queries": queries.queries,
    "filters": filters.filters,
    "billion": billion.billion,
    "live-blocks": queries.live_blocks,
    "live-query": streaming.live_query,
    "titles": streaming.titles,
    "snapshots": snapshots.snapshots,
    "window": window.window,
    "outage": outage.outage,
    "offline": offline.offline,
}
PROGRAMS = [*workloads.TUNED, *workloads.OTHERS, *workloads.UNTUNED, *workloads.SHAPES]
NEEDED = ["bin/heapwire", "lib/libheapwire.so", "bench/bench-replay", "bench/bench-floor.so", "bench/churn",
          "bench/hoard", "bench/pairs"]

DESCRIPTION = """\
Installs the packages that are missing, builds this tree and the last release in build-bench/, and prints heapwire's
speed and size as Markdown. Keep the machine quiet meanwhile. It exits with 1 if a session or a program's output is
wrong. A missed target is only marked in its table.

sections:
""" + "\n".join(f"  {name:13}{section.__doc__}" for name, section in SECTIONS.items())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/bench", description=DESCRIPTION, allow_abbrev=False,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[3] / "build-bench",
                        metavar="DIR", help="measure this build as it is; it must have the target `benchmarks` built")
    parser.add_argument("--released", type=Path, metavar="DIR",
                        help="compare with this build of the last release, which must have `benchmarks` built too")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="take medians of N runs (default: 3)")
    parser.add_argument("--scale", type=float, default=1, metavar="X",
                        help="multiply the work by X; the targets are set for 1")
    parser.add_argument("--program", action="append", default=[], choices=PROGRAMS, metavar="NAME",
                        help=f"in the sections of many programs, run only these (repeatable): {', '.join(PROGRAMS)}")
    options = parser.parse_intermixed_args()
    for name in options.sections:
        if name not in SECTIONS:
            parser.error(f"there is no section '{name}': choose from {', '.join(SECTIONS)}")
    if options.rounds < 1 or not 0 < options.scale < math.inf:
        parser.error("--rounds and --scale must be above 0")
    builds: list[Path] = [options.build, options.released] if options.released else [options.build]
    for build, name in itertools.product(builds, NEEDED):
        if not (build / name).exists():
            parser.error(f"{build} has no {name}: run cmake --build {build} --target benchmarks")
    return options


def describe_setting(options: argparse.Namespace) -> str:
    processors = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    build_type = "".join(re.findall(r"CMAKE_BUILD_TYPE:\w+=(.*)", (options.build / "CMakeCache.txt").read_text()))
    scale = "" if options.scale == 1 else f" **Scale: {options.scale:g}. The targets are set for 1.**"
    return (f"{processors[0]}, {len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f} at the start. "
            f"Build: {build_type}. Rounds: {options.rounds}.{scale}")


def run_section(name: str, options: argparse.Namespace) -> bool:
    """Returns whether all its results were right."""
    paragraph(f"## {name}: {SECTIONS[name].__doc__}")
    start_s = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="heapwire-bench-") as folder:
        try:
            SECTIONS[name](Rig(options.build.resolve(), Path(folder), options.scale, options.rounds, options.program,
                               options.released and options.released.resolve()))
        except (CheckFailed, OSError) as failure:
            paragraph(f"**Failed:** {failure}")
            return False
    progress(f"{name} took {time.monotonic() - start_s:.0f} s")
    return True


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it too cleans up.
    paragraph(describe_setting(options))
    failed = [name for name in options.sections or SECTIONS if not run_section(name, options)]
    if failed:
        print(f"bench: a check failed in {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
