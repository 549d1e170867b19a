"""A title on one host streams to a collector on another. The hosts are network namespaces made for the test."""
import os
import shutil
import subprocess

import pytest

from harness import paths, wait_until
from harness.cli import TIMEOUT_S, Heapwire, allocator, names
from harness.hosts import KIT_IP, WORKSTATION_IP, make_hosts

TOKEN = "a-token-for-this-test"
QUERIES = [("unfreed",), ("tree",), ("tree", "--invert", "--lines"), ("counters",), ("allocations",), ("info",)]


@pytest.fixture
def hosts(spawn):
    return make_hosts(spawn)


@pytest.fixture
def start_collector(hosts, serve):
    return lambda: serve(token=TOKEN, listen=f"{WORKSTATION_IP}:0", command=(*hosts[0], paths.HEAPWIRE))


@pytest.fixture
def start_title(hosts, spawn):
    def start(path, **env):
        return spawn(*hosts[1], "env", f"LD_PRELOAD={paths.AGENT}", path, env=env, stdin=subprocess.PIPE,
                     stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return start


def leak(title):
    title.stdin.write("\n")
    title.stdin.flush()
    assert title.stdout.readline() == "leaked\n"


def leaked_bytes(cli):
    return sum(entry["unfreed_bytes"] for entry in cli.json("unfreed", "--filter", "leak_blocks")["allocators"])


def answers(cli):
    """What the queries say, less what it cost them to say it."""
    return [{**cli.json(*query), "blocks_decoded": None} for query in QUERIES]


def test_session_from_another_host_grows_live_and_outlasts_collector_and_binary(
        start_collector, start_title, program, tmp_path):
    binary = shutil.copy(program("leak_on_request"), tmp_path / "game")
    server = start_collector()
    title = start_title(binary, **server.agent_env)
    wait_until(lambda: server.cli.json("sessions")["sessions"], "the session to begin")
    assert server.cli.json("titles")["titles"][0]["address"].startswith(KIT_IP)

    for step in 1, 2, 3:
        leak(title)
        wait_until(lambda: leaked_bytes(server.cli) == step * 100_000, f"leak {step} to show")
        assert server.cli.json("info")["live"]

    assert title.communicate(timeout=TIMEOUT_S) == ("", "")
    info = server.cli.json("wait")
    assert (info["complete"], info["exit_code"]) == (True, 0)
    before = answers(server.cli)
    assert names(before[0]["stacks"][0]["stack"])[:2] == ["leak_blocks", "main"]

    server.stop()
    os.remove(binary)
    assert answers(start_collector().cli) == before

    sql = "SELECT allocator, unfreed_bytes, stack FROM leaks"
    rows = subprocess.run(["sqlite3", "-init", os.devnull, "-readonly", "-ascii", info["path"], sql], check=True,
                          capture_output=True, text=True).stdout.split("\x1e")
    (row,) = [row.split("\x1f") for row in rows if "leak_blocks" in row]
    assert row[:2] == ["heap", "300000"]
    assert "main" in row[2]


def test_title_with_the_wrong_token_runs_on_unrecorded(start_collector, start_title, program):
    server = start_collector()
    title = start_title(program("leak_on_request"), HEAPWIRE_COLLECTOR=server.address, HEAPWIRE_TOKEN="another-token")
    leak(title)
    _, errors = title.communicate(timeout=TIMEOUT_S)
    assert title.returncode == 0
    assert "token" in errors
    assert server.cli.json("sessions")["sessions"] == []


def test_run_on_the_kit_records_to_the_workstation(hosts, start_collector, program):
    server = start_collector()
    on_kit = Heapwire((*hosts[1], paths.HEAPWIRE), **server.agent_env)
    on_kit.record(program("leak_on_request"), flags=("--name", "level1"), input="\n\n")
    answer = server.cli.json("unfreed", "level1", "--filter", "leak_blocks")
    assert (answer["complete"], allocator(answer, "heap")["unfreed_bytes"]) == (True, 200_000)
