"""What is left after a power cut, and what a slow or failing disk does to a recording. See volatile_disk.c."""
import concurrent.futures
import contextlib
import itertools
import os
import random
import shutil
import signal
import sqlite3
import struct
import subprocess

import pytest
from harness import cli, paths, wait_until
from harness.courier import resume
from harness.fake_agent import FakeAgent
from harness.wire import Client

SECTOR_BYTES = 4096


class Disk:
    """`root` is a folder on it. Programs that have `env` write to it."""

    def __init__(self, folder):
        self.root, self.state, self.images = folder / "root", folder / "state", folder / "images"
        for path in (self.root, self.state, self.images):
            path.mkdir()
        self.store = self.root / "data" / "store"
        self.env = {"LD_PRELOAD": paths.program("libvolatile_disk.so"), "VOLATILE_DISK": self.state,
                    "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}
        self.heapwire = cli.Heapwire(HEAPWIRE_STORE=self.store, **self.env)
        self.numbers = itertools.count()

    def read(self, kind, inode):
        path = self.state / f"{kind}-{inode}"
        return path.read_bytes() if path.exists() else b""

    def entries(self, folder, luck):
        if luck and luck.random() < 0.5:
            return [(path.stat().st_ino, path.name) for path in folder.iterdir()]
        lines = [line.split(" ", 1) for line in self.read("synced", folder.stat().st_ino).decode().splitlines()]
        return [(int(inode), name) for inode, name in lines if name not in (".", "..")]

    def contents(self, path, inode, luck):
        synced = self.read("synced", inode)
        if not luck:
            return synced
        cached = path.read_bytes() if path.exists() and path.stat().st_ino == inode else self.read("cached", inode)
        size = len(luck.choice((synced, cached)))
        synced, cached = synced.ljust(size, b"\0"), cached + synced[len(cached):]
        share = luck.choice((0.01, 0.5, 0.99))
        return b"".join((cached if luck.random() < share else synced)[at:at + SECTOR_BYTES].ljust(SECTOR_BYTES, b"\0")
                        for at in range(0, size, SECTOR_BYTES))[:size]

    def restore(self, folder, image, luck):
        image.mkdir()
        for inode, name in self.entries(folder, luck):
            if (folder / name).is_dir():
                self.restore(folder / name, image / name, luck)
            else:
                (image / name).write_bytes(self.contents(folder / name, inode, luck))

    def cut(self, luck=None):
        """A copy of `root` as a power cut would leave it now. With a Random, some unsynced writes have arrived."""
        shutil.rmtree(self.images)
        self.images.mkdir()
        image = self.images / str(next(self.numbers))
        self.restore(self.root, image, luck)
        return image

    def after_cut(self, luck=None):
        return cli.Heapwire(HEAPWIRE_STORE=self.cut(luck) / "data" / "store")

    def waiting(self):
        return list(self.state.glob("waiting-*"))

    @contextlib.contextmanager
    def being(self, condition):
        (self.state / condition).touch()
        try:
            yield
        finally:
            (self.state / condition).unlink()


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path)


@pytest.fixture
def server(disk, serve):
    return serve(store=disk.store, env=disk.env)


@contextlib.contextmanager
def suspended(server):
    server.suspend()
    os.waitpid(server.pid, os.WUNTRACED)
    try:
        yield
    finally:
        os.kill(server.pid, signal.SIGCONT)


def allocate(agent, count, padded=False):
    """Blocks of 64 bytes. Padded, each takes 4 KiB of the link and of the file."""
    for _ in range(count):
        time_ns = agent.time_ns + 10
        agent.heap_alloc(time_ns, time_ns * 64, 64)
        if padded:
            agent.mark(time_ns, "m" * 4000)
    agent.flush()


def record(server, name="level"):
    with FakeAgent(server.address) as agent:
        session = agent.begin(name)
        allocate(agent, 100)
        agent.end()
    assert server.cli.json("wait", session)["complete"]
    return session


def block_count(heapwire, session=1):
    return sum(entry["unfreed_count"] for entry in heapwire.json("unfreed", session)["allocators"])


def listed(heapwire):
    """(id, name, complete) of each session, all of which must be sound."""
    sessions = heapwire.json("sessions")["sessions"]
    for session in sessions:
        assert not session.get("problem"), session["problem"]
        with contextlib.closing(sqlite3.connect(session["path"])) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return [(session["id"], session["name"], session["complete"]) for session in sessions]


def test_ended_renamed_and_deleted_sessions_stay_so(disk, server, serve):
    record(server)
    after = disk.after_cut()
    assert (listed(after), block_count(after)) == ([(1, "level", True)], 100)
    disk.heapwire("rename", 1, "boss")
    assert listed(disk.after_cut()) == [(1, "boss", True)]
    disk.heapwire("delete", record(server))
    after = disk.after_cut()
    assert listed(after) == [(1, "boss", True)]
    assert record(serve(store=after.settings["HEAPWIRE_STORE"])) == 3


@pytest.mark.no_sanitizer
def test_how_run_saw_the_title_end_is_kept(disk):
    disk.heapwire.record("sh", "-c", "kill -KILL $$", status=128 + signal.SIGKILL)
    assert disk.after_cut().json("info")["end_cause"] == "killed"


def test_new_symbols_are_kept(disk, server, tmp_path):
    title = paths.program("steady_title")
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        module = agent.module("/gone/steady_title", build_id=build_id(title))
        agent.heap_alloc(10, 0x1000, 64, stack=agent.stack((module, address_of(title, "main") + 1)))
        agent.end()
    server.cli("wait")
    (tmp_path / "symbols").mkdir()
    shutil.copy(title, tmp_path / "symbols")
    assert cli.names(disk.after_cut().json("unfreed")["stacks"][0]["stack"]) != ["main"]
    disk.heapwire("symbolize", "--symbols", tmp_path / "symbols")
    assert cli.names(disk.after_cut().json("unfreed")["stacks"][0]["stack"]) == ["main"]


def build_id(path):
    notes = subprocess.check_output(["readelf", "-n", path], text=True)
    return bytes.fromhex(notes.split("Build ID:")[1].split()[0])


def address_of(path, function):
    return next(int(line.split()[0], 16) for line in subprocess.check_output(["nm", path], text=True).splitlines()
                if line.endswith(f" {function}"))


@pytest.mark.parametrize("kind", ["session", "csv"])
def test_export_is_kept(disk, server, kind):
    record(server)
    disk.heapwire("export", "--format", kind, "--output", disk.root / "out")
    assert (disk.cut() / "out").read_bytes() == (disk.root / "out").read_bytes() != b""


def test_live_session_loses_only_its_end_and_keeps_a_new_name(disk, server):
    def kept():
        with suspended(server):
            after = disk.after_cut()
        return listed(after) and block_count(after)

    with FakeAgent(server.address) as agent:
        agent.begin("level")
        for count in (100, 200):
            allocate(agent, 100)
            wait_until(lambda: kept() == count, "the events to reach the disk")
        server.cli("rename", 1, "boss")
        with suspended(server):
            after = disk.after_cut()
        assert listed(after) == [(1, "boss", False)]
        assert after.json("info")["end_cause"] == "collector_crashed"


def test_session_that_was_finished_after_a_kill_stays_whole(disk, server):
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        allocate(agent, 100)
        wait_until(lambda: server.cli.json("sql", "SELECT event_count FROM session")["rows"] == [[100]], "a commit")
        server.kill()
    assert disk.heapwire.json("info")["end_cause"] == "collector_crashed"
    assert block_count(disk.after_cut()) == 100


def test_cut_during_any_sync_leaves_no_damaged_session(disk, server):
    def work():
        record(server)
        server.cli("rename", 1, "n" * 4000)

    luck, seen = random.Random(1), set()
    with concurrent.futures.ThreadPoolExecutor() as pool, disk.being("slow"):
        working = pool.submit(work)
        while wait_until(lambda: disk.waiting() or working.done(), "a sync") is not True:
            with suspended(server):
                for chance in (None, luck, luck):
                    after = disk.after_cut(chance)
                    seen.update((name, complete, block_count(after)) for _, name, complete in listed(after))
                for path in disk.waiting():
                    path.unlink()
    working.result()
    assert ("level", True, 100) in seen
    assert seen <= {("level", False, 0), ("level", False, 100), ("level", True, 100), ("n" * 4000, True, 100)}


def test_log_starts_over_and_a_cut_just_then_loses_nothing_older(disk, server):
    def restart_count():
        allocate(agent, 1)
        with open(disk.store / "1.heapwire-wal", "rb") as log:
            return struct.unpack(">I", log.read(16)[12:].ljust(4, b"\0"))[0]

    with FakeAgent(server.address) as agent:
        agent.begin("level")
        allocate(agent, 2500, padded=True)
        wait_until(restart_count, "the log to start over", timeout_s=180)
        luck = random.Random(2)
        with suspended(server):
            for chance in (None, luck, luck, luck):
                after = disk.after_cut(chance)
                assert listed(after) == [(1, "level", False)] and block_count(after) >= 2500


def begin_and_commit(agent, client):
    agent.begin("level")
    allocate(agent, 1)
    wait_until(lambda: client.sql("SELECT event_count FROM session") == [(1,)], "the first commit")


def test_ingest_and_queries_go_on_while_a_sync_takes_for_ever(disk, server):
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        begin_and_commit(agent, client)
        with disk.being("slow"):
            wait_until(lambda: agent.heartbeat(agent.time_ns + 1) or disk.waiting(), "a sync")
            for count in (2501, 5001):  # Each would make SQLite wait for a checkpoint of its own.
                allocate(agent, 2500, padded=True)
                wait_until(lambda: client.sql("SELECT count(*) FROM allocations") == [(count,)], "the events")
        agent.end()
        assert client.ask(wait={}).sessions[0].complete


def test_title_is_not_held_up_while_ingest_itself_waits_for_the_disk(disk, server):
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        with disk.being("slow"):
            allocate(agent, 1)
            wait_until(disk.waiting, "the first commit")
            for _ in range(40):  # 40 MB is more than the sockets and the usual queue hold.
                allocate(agent, 250, padded=True)
            agent.end()
    assert server.cli.json("wait")["complete"] and block_count(server.cli) == 10001


def test_sync_that_fails_ends_the_session_with_that_cause(disk, server):
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        begin_and_commit(agent, client)
        with disk.being("broken"):
            wait_until(lambda: agent.heartbeat(agent.time_ns + 1) or "dropped" in server.log(), "the failure")
            assert "Input/output error" in agent.command("error").message
        assert not client.ask(wait={}).sessions[0].complete


def test_what_a_quiet_title_has_had_acknowledged_outlasts_a_cut(disk, server, serve):
    key = bytes(range(16))
    with FakeAgent(server.address) as agent:
        session = agent.begin(key=key, backlog_bytes=48 << 20)
        for expected_count in 3, 4:  # The first events come with their thread's definition.
            allocate(agent, 10)
            while agent.command("committed") < expected_count:
                pass
        with suspended(server):
            image = disk.cut()
    with FakeAgent(serve(store=image / "data" / "store").address) as agent:
        assert resume(agent, key, session, dropped_count=4).message_count == 4
