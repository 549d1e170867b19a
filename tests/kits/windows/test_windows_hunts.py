"""Tags, failed allocations and process counters from the Windows agent, under Wine. See hunts.c."""
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import cli, wait_until
from harness import wine as windows
from windows_rig import await_first

pytestmark = pytest.mark.kit
MIB = 1 << 20


def huge(number):
    return (3 << 46) + (number << 16)


@pytest.fixture(scope="module")
def title(tmp_path_factory):
    folder = tmp_path_factory.mktemp("title")
    shutil.copy(windows.kit_file("bin/heapwire.dll"), folder)
    return windows.build(folder / "hunts.exe", Path(__file__).with_name("hunts.c"), "-fno-builtin",
                         folder / "heapwire.dll")


@pytest.fixture
def play(wine, serve, title):
    def run(scene):
        server = serve("--symbols", title.parent)
        wine(title, scene, env=server.agent_env)
        assert server.cli.json("wait")["complete"]
        return server.cli
    return run


def test_tags_nest_apply_to_every_allocator_and_belong_to_a_thread(play):
    heapwire = play("tags")
    totals = {(row["allocator"], row["tag"]): row["unfreed_bytes"] for row in heapwire.json("tags")["tags"]}
    assert {key: size for key, size in totals.items() if key[1] != "level1"} == {
        ("heap", "level1/rock"): 600_000, **{("heap", f"level1/rock/{i}"): 100_000 * (i + 1) for i in range(3)},
        ("heap", "level1/others"): 500, ("virtual", "level1/others"): MIB, ("reserved", "level1/others"): MIB,
        ("custom:7", "level1/others"): 640, ("heap", "audio"): 7003}
    rows = heapwire.json("allocations", "--min-size", 7001, "--max-size", 7003)["allocations"]
    assert {row["size"]: row["tag"] for row in rows} == {7001: None, 7002: None, 7003: "audio"}
    stack, = heapwire.json("unfreed", "--tag", "level1/rock")["stacks"]
    assert (cli.names(stack["stack"])[:2], stack["unfreed_bytes"]) == (["load_package", "tags"], 600_000)


def test_each_call_that_finds_no_memory_is_recorded_once_with_its_caller(play):
    heapwire = play("failures")
    failures = heapwire.json("info")["failed_allocations"]
    assert [(f["allocator"].split(":")[0], f["size"], f["tag"]) for f in failures] == [
        *(("heap", huge(i), None) for i in range(1, 8)), ("custom", huge(8), "level1"),
        *((allocator, (1 << 47) - (1 << 30), None) for allocator in ("reserved", "virtual"))]
    assert {f["stack"][0]["name"] for f in failures} == {"failures"}
    assert [cli.allocator(heapwire.json("unfreed", "--at", f"failure:{number}"), "custom:7")["unfreed_bytes"]
            for number in (7, 8, 9)] == [0, 640, 0]


def test_a_call_that_raises_an_exception_for_want_of_memory_is_a_failure_too(play):
    heapwire = play("raised")
    failures = heapwire.json("info")["failed_allocations"]
    assert [(f["size"], f["stack"][0]["name"]) for f in failures] == [(huge(1), "raised"), (huge(2), "raised")]
    rows = heapwire.json("allocations", "--min-size", 7001, "--max-size", 7002)["allocations"]
    assert [row["unfreed_bytes"] for row in rows] == [7001, 7002]


def test_memory_that_no_hook_sees_shows_in_the_process_counters(wine, server, title):
    with wine.start(title, "unseen", env=server.agent_env, stdin=subprocess.PIPE) as process:
        await_first(server, "sessions")
        wait_until(lambda: server.cli.json("counters")["process"], "a sample of the process's size")
        process.communicate(b"\n", cli.TIMEOUT_S)
    assert server.cli.json("wait")["complete"]
    answer = server.cli.json("counters")
    for counter in answer["process"]:
        assert counter["peak_bytes"] - counter["memory_usage"][0] > 63 * MIB, counter["name"]
    assert [counter["name"] for counter in answer["process"]] == ["resident", "private"]
