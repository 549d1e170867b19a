"""Real programs behave as they do without heapwire, and their heap totals agree with valgrind's.

The inputs are cut down to keep valgrind quick. Set HEAPWIRE_FULL_WORKLOADS=1 to run them whole.
"""
import os
import re
import subprocess

import pytest

from harness import paths
from harness.cli import allocator, environment, totals

# Each program's command, its input, and the edit that cuts that down.
WORKLOADS = {
    "lua": (["lua5.4", "trees.lua"], "trees.lua", ("1, 400", "1, 10")),
    "sqlite": (["sqlite3", "-batch", "-init", "inventory.sql", ":memory:", ".quit"], "inventory.sql",
               ("250000", "5000")),
    "godot": (["godot3-server", "--fixed-fps", "60", "-s", "waves.gd"], "waves.gd", ("== 150", "== 20")),
}

# At exit valgrind would have the C and C++ libraries free what they keep, which no ordinary run does.
VALGRIND = ["valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no", "--undef-value-errors=no", "--leak-check=no",
            "--keep-stacktraces=none", "--log-file=valgrind.log"]
HEAP_SUMMARY = re.compile(r"in use at exit: (?P<unfreed_bytes>\d+) bytes in (?P<unfreed_count>\d+) blocks.*"
                          r"total heap usage: (?P<allocation_count>\d+) allocs \d+ frees (?P<allocated_bytes>\d+)",
                          re.DOTALL)


class Workload:
    def __init__(self, name, folder):
        self.command, script, (whole, cut) = WORKLOADS[name]
        text = (paths.SOURCE / "tools/dev/workloads" / script).read_text()
        assert whole in text
        (folder / script).write_text(text if os.environ.get("HEAPWIRE_FULL_WORKLOADS") else text.replace(whole, cut))
        self.folder = folder
        self.env = {"HOME": folder, "XDG_DATA_HOME": folder, "XDG_CONFIG_HOME": folder, "XDG_CACHE_HOME": folder}

    def run(self, *launcher):
        return subprocess.run([*launcher, *self.command], cwd=self.folder, env=environment(**self.env), check=True,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900)

    def record(self, heapwire):
        done = heapwire.record(*self.command, cwd=self.folder, env=self.env)
        info = heapwire.json("info")
        assert (info["complete"], info["warnings"], info["superseded_count"]) == (True, [], 0)
        return done

    def totals_by_both(self, heapwire):
        self.run()  # A first run may make folders that later ones find.
        self.run(*VALGRIND)
        summary = HEAP_SUMMARY.search((self.folder / "valgrind.log").read_text().replace(",", ""))
        self.record(heapwire)
        recorded = totals(allocator(heapwire.json("unfreed", "--limit", 1), "heap"))
        return recorded, {key: int(value) for key, value in summary.groupdict().items()}


@pytest.mark.parametrize("name", WORKLOADS)
def test_output_is_unchanged(heapwire, tmp_path, name):
    workload = Workload(name, tmp_path)
    plain, recorded = workload.run(), workload.record(heapwire)
    assert plain.stdout and recorded.stdout == plain.stdout
    assert recorded.stderr.startswith(plain.stderr)  # The summary follows.


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("name", ["lua", "sqlite"])
def test_totals_equal_valgrinds(heapwire, tmp_path, name):
    recorded, expected = Workload(name, tmp_path).totals_by_both(heapwire)
    assert recorded == expected


@pytest.mark.slow
@pytest.mark.no_sanitizer
def test_godots_totals_agree_with_valgrinds(heapwire, tmp_path):
    recorded, expected = Workload("godot", tmp_path).totals_by_both(heapwire)

    # Godot's own number of calls differs by about a hundred from run to run, with or without a profiler.
    assert recorded["allocation_count"] == pytest.approx(expected["allocation_count"], rel=0.002)
    assert recorded["allocated_bytes"] == pytest.approx(expected["allocated_bytes"], rel=0.002)

    # glibc allocates a table per thread, with 16 bytes for each library that has thread-local data. The agent is one.
    tables = allocator(heapwire.json("unfreed", "--filter", "_dl_allocate_tls"), "heap")["unfreed_count"]
    assert recorded["unfreed_count"] == expected["unfreed_count"]
    assert recorded["unfreed_bytes"] == expected["unfreed_bytes"] + 16 * tables
