"""Looking for symbols must not drop SQLite's locks on a live session, by whatever name it comes upon the file."""
import os
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.fake_agent import FakeAgent

BUILD_ID = bytes(range(20))


def locked_inodes(pid):
    """The files on which a process has POSIX locks, as the kernel lists them."""
    rows = [line.split() for info in Path(f"/proc/{pid}/fdinfo").iterdir() for line in read_if_open(info)]
    return {int(row[6].split(":")[2]) for row in rows if row[:1] == ["lock:"] and row[2] == "POSIX"}


def read_if_open(info):
    try:
        return info.read_text().splitlines()
    except FileNotFoundError:
        return []


def by_search(folder, files):
    return [("/titles/game", BUILD_ID)]


def by_module_path(folder, files):
    return [(str(file), BUILD_ID) for file in files]


def by_symbolic_link(folder, files):
    for index, file in enumerate(files):
        (folder / f"lib{index}.so").symlink_to(file)
    return by_search(folder, files)


def by_hard_link(folder, files):
    for index, file in enumerate(files):
        os.link(file, folder / f"lib{index}.so")
    return by_search(folder, files)


def by_windows_name(folder, files):
    for index, file in enumerate(files):
        os.link(file, folder / f"Game{index}.dll")
        os.link(file, folder / f"Game{index}.pdb")
    return [(f"C:\\Game{index}.dll", BUILD_ID) for index in range(len(files))]


def allocate_in(agent, modules, time_ns):
    for index, module in enumerate(modules):
        agent.heap_alloc(time_ns, (time_ns + index) << 12, 100, stack=agent.stack((agent.module(*module), 0x10)))
    agent.flush()


def live_files(store, session):
    return [store / f"{session}.heapwire", store / f"{session}.heapwire-shm"]


@pytest.mark.parametrize("reach", [by_search, by_module_path, by_symbolic_link, by_hard_link, by_windows_name])
def test_a_live_session_keeps_its_locks_and_can_be_read_by_sqlite3(serve, store, tmp_path, reach):
    server = serve("--symbols", tmp_path)
    with FakeAgent(server.address) as agent:
        session = agent.begin()
        files = live_files(store, session)
        modules = reach(tmp_path, files)
        allocate_in(agent, modules, 100)
        wait_until(lambda: len(server.cli.json("unfreed", session)["stacks"]) == len(modules), "the allocations")
        assert {file.stat().st_ino for file in files} <= locked_inodes(server.pid)

        subprocess.run(["sqlite3", files[0], "SELECT count(*) FROM modules"], check=True, capture_output=True)
        allocate_in(agent, modules, 200)
        agent.end()
    server.cli("wait", session)
    answer = server.cli.json("unfreed", session)
    assert answer["complete"] and sum(stack["unfreed_bytes"] for stack in answer["stacks"]) == 200 * len(modules)


def test_symbolize_leaves_the_locks_of_another_session(server, store, tmp_path):
    with FakeAgent(server.address) as agent:
        ended = agent.begin()
        allocate_in(agent, [("/titles/game", BUILD_ID)], 100)
        agent.end()
    server.cli("wait", ended)
    with FakeAgent(server.address) as agent:
        files = live_files(store, agent.begin())
        by_hard_link(tmp_path, files)
        server.cli("symbolize", ended, "--symbols", tmp_path)
        assert {file.stat().st_ino for file in files} <= locked_inodes(server.pid)
        agent.end()
