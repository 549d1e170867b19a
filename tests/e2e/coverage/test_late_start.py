"""Captures that begin while the title is already running."""
import subprocess

import pytest
from harness import wait_until
from harness.cli import names

ENTRY_BYTES, NOTE_BYTES, ENTRIES_PER_CYCLE, NOTES_PER_CYCLE, CYCLES = 4096, 100, 2000, 20, 8


@pytest.fixture
def record_late(server, spawn, program):
    def record(scene):
        title = spawn(program("late_title"), scene, env={**server.agent_env, "HEAPWIRE_CAPTURE": "none"},
                      stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert title.stdout.readline() == "ready\n"
        wait_until(lambda: server.cli.json("titles")["titles"], "the title to connect")
        server.cli("start", "late_title")
        title.communicate("\n")
        assert title.returncode == 0
        server.cli("wait")
        return server.cli
    return record


def courses(cli, *flags):
    answer = cli.json("growth", "--every", "mark:cycle", *flags)
    assert answer["groups"] == []
    return {names(entry["stack"])[0]: entry for entry in answer["stacks"]}


@pytest.mark.parametrize("scene", ["fixed", "varied", "same-size", "new-first", "realloc", "shrink"])
def test_cache_of_constant_size_is_no_grower_and_the_leak_beside_it_is(record_late, scene):
    cli = record_late(scene)
    found = courses(cli)
    cache, leak = found["fill_entry"], found["note_request"]
    assert (cache["trend"], cache["growth_per_cycle"]) == ("none", 0)
    assert cache["replaced_bytes"] == cache["live_bytes"][-1] > 0
    leak_bytes = NOTES_PER_CYCLE * (ENTRY_BYTES if scene == "same-size" else NOTE_BYTES)
    assert (leak["trend"], leak["growth_per_cycle"], leak["replaced_bytes"]) == ("steady", leak_bytes, 0)
    assert courses(cli, "--filter", "note_request") == {"note_request": leak}
    text = " ".join(cli("growth", "--every", "mark:cycle").stdout.split())
    assert "note_request" in text and "fill_entry" not in text and "not counted as growing" in text


@pytest.mark.parametrize("scene, leak_count", [("own-stack", ENTRIES_PER_CYCLE // 2), ("slow-leak", 1)])
def test_cache_that_also_leaks_grows_by_the_difference(record_late, scene, leak_count):
    cache = courses(record_late(scene))["fill_entry"]
    assert (cache["trend"], cache["growth_per_cycle"]) == ("steady", leak_count * ENTRY_BYTES)
    assert cache["replaced_bytes"] == CYCLES * ENTRIES_PER_CYCLE * ENTRY_BYTES


def test_cache_that_grows_in_one_cycle_is_no_grower(record_late):
    cache = courses(record_late("step"))["fill_entry"]
    assert (cache["trend"], cache["growing_cycle_count"]) == ("none", 1)
    assert cache["growth_per_cycle"] == ENTRIES_PER_CYCLE * ENTRY_BYTES // CYCLES


@pytest.mark.parametrize("scene", ["unload", "drain"])
def test_older_blocks_that_are_released_hide_no_leak_of_their_size(record_late, scene):
    leak = courses(record_late(scene))["note_request"]
    assert (leak["trend"], leak["growth_per_cycle"]) == ("steady", NOTES_PER_CYCLE * ENTRY_BYTES)


def test_late_session_says_what_is_missing_and_has_no_peak_to_judge(record_late):
    cli = record_late("fixed")
    info = cli.json("info")
    assert (info["complete"], info["caveats"], info["unfreed_uncertain"]) == (True, ["began_late"], False)
    # glibc gives 4,104 bytes for 4,096, and 16,000 of those are 62.6 MiB.
    assert "older blocks are missing" in info["warnings"][0] and "freed 62.6 MiB" in info["warnings"][0]
    verdict = cli.json("check", "--max-peak", "heap=70MiB", status=3)
    assert "began late" in verdict["checks"][0]["reason"]
    cli("check", "--max-unfreed", "heap=70MiB")
