"""`heapwire-run.exe --output` and HEAPWIRE_OUTPUT, under Wine."""
import json
import signal
import stat
import subprocess
import time

import pytest

from harness.cli import TIMEOUT_S, allocator, totals
from harness.wine import KIT, kit_file, windows_path
from windows_rig import EXIT_CODE, FINDS_THE_DLL, program

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
UNICODE = {"LC_ALL": "C.UTF-8"}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "запись 録.hwr"


@pytest.fixture
def imported(heapwire, file):
    """The session must be exact."""
    def run():
        info = heapwire.json("import", file, "--symbols", KIT / "tests/bin")
        assert (info["complete"], info["lost_event_count"], info["failed_snapshots"]) == (True, 0, [])
        return info
    return run


@pytest.fixture
def record(wine, file):
    def run(name, *arguments, flags=(), **options):
        return wine(kit_file("bin/heapwire-run.exe"), "--output", file.name, *flags, "--", program(name), *arguments,
                    env={**FINDS_THE_DLL, **UNICODE}, cwd=file.parent, **options)
    return run


def sized(heapwire, low, high=None):
    answer = heapwire.json("unfreed", "--min-size", low, "--max-size", high or low)
    return tuple(totals(allocator(answer, "heap")).values())


def test_totals_equal_those_that_churn_prints_and_the_file_is_private_and_kept(record, imported, heapwire, file):
    before_ns = time.time_ns()
    done = record("churn.exe", 50_000, 4)
    assert done.stderr.endswith(f"heapwire import {file.name}\n") and done.stderr.count("\n") == 1
    assert before_ns <= int(imported()["started_unix_ns"]) <= time.time_ns()
    answer = heapwire.json("unfreed", "--filter", "churn_allocate")
    assert totals(allocator(answer, "heap")) == totals(json.loads(done.stdout))
    assert not file.stat().st_mode & stat.S_IRWXO  # Wine gives the user's rights to the group too.
    assert "it exists" in record("churn.exe", 1, status=3).stderr


@pytest.mark.parametrize("title", [("heap", "private_heaps"), ("pages", "random_calls", 1, 250, 8)])
def test_the_agent_lists_heaps_and_pages_as_the_collector_does(record, imported, title):
    record(*title)
    assert len(imported()["snapshots"]) == 1


@pytest.mark.parametrize("scene, lost", [("shapes", [*range(7101, 7108), *range(7151, 7155)]), ("pool", [7101, 7151])])
def test_a_snapshot_tells_lost_from_kept(record, imported, heapwire, scene, lost):
    record("snapshot_graphs.exe", scene, flags=("--scan-pool", "entities"))
    imported()
    rows = heapwire.json("allocations", "--lost", "--at", "snapshot:1", "--min-size", 7001, "--max-size", 7199)
    assert sorted(row["size"] for row in rows["allocations"]) == lost


@pytest.mark.parametrize("scene, cause, code", [("exits", "exit", EXIT_CODE), ("ends_its_threads", "exit", EXIT_CODE),
                                                ("crashes", "crash", 0xC0000005)])
def test_every_event_arrives_from_any_end(record, imported, heapwire, scene, cause, code):
    record("endings", scene, status=code & 0xff)
    info = imported()
    assert (info["end_cause"], info["exit_code"]) == (cause, code)
    assert sized(heapwire, 7001) == (500, 500 * 7001) * 2
    assert cause == "crash" or sized(heapwire, 7101) == (100, 100 * 7101, 0, 0)


def test_a_linked_title_that_exits_while_its_dlls_initialise_needs_only_the_variable(wine, imported, heapwire, file):
    settings = {"HEAPWIRE_OUTPUT": file.name, "HEAPWIRE_BUFFER": "256KiB", "ENGINE_END": "exit",
                "ENGINE_BLOCKS": 50_000, **FINDS_THE_DLL, **UNICODE}
    done = wine(program("engine_title"), env=settings, cwd=file.parent, status=EXIT_CODE)
    imported()
    answer = heapwire.json("unfreed", "--filter", "build_tables", "--min-size", 48, "--max-size", 48)
    assert (done.stderr, allocator(answer, "heap")["allocation_count"]) == ("", 50_000)


def test_a_running_title_is_attached_to_with_a_hook(wine, imported, heapwire, file):
    with wine.start(program("running"), "obeys", **PIPES) as title:
        flags = "--output", windows_path(file), "--hook", "7:alloc:pool_alloc:1"
        with wine.start(kit_file("bin/heapwire-run.exe"), *flags, "--attach", int(title.stdout.readline()),
                        env=UNICODE, **PIPES) as launcher:
            assert "recording process" in launcher.stderr.readline()
            print("l", end="", file=title.stdin, flush=True)
            title.stdout.readline()
            launcher.send_signal(signal.SIGINT)
            assert "heapwire import" in launcher.stderr.read() and launcher.wait(TIMEOUT_S) == 0
        assert (*title.communicate(timeout=TIMEOUT_S), title.returncode) == ("done\n", "", 0)
    assert allocator(imported(), "custom:7")["unfreed_bytes"] == 700_300
    assert sized(heapwire, 7001, 7002) == (200, 100 * (7001 + 7002)) * 2
