"""A session runs out of room. The disk is a small tmpfs in a mount namespace made for the test."""
import contextlib
import os
import resource
import shutil
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import paths, wait_until
from harness.cli import Heapwire
from harness.wire import Client
from steady import Title, answers, assert_breaks_off, assert_exact, await_events


class Disk:
    """`command` runs heapwire where `store` is on the disk. `outside` is the disk's root as the test reaches it."""

    def __init__(self, holder, root):
        user = () if os.geteuid() == 0 else ("--user", "--preserve-credentials")
        self.enter = ("nsenter", "--target", str(holder.pid), "--mount", *user)
        self.command = (*self.enter, paths.HEAPWIRE)
        self.store = root / "store"
        self.outside = Path(f"/proc/{holder.pid}/root{root}")
        self.cli = Heapwire(self.command, HEAPWIRE_STORE=self.store)

    def fill(self):
        with open(self.outside / "filler", "ab", buffering=0) as filler, pytest.raises(OSError, match="No space"):
            while True:
                filler.write(bytes(4096))

    def make_room(self):
        (self.outside / "filler").unlink()


@pytest.fixture
def disk(spawn, tmp_path):
    root = tmp_path / "disk"
    root.mkdir()
    holder = spawn("unshare", "--mount", *(() if os.geteuid() == 0 else ("--map-root-user",)), "sh", "-c",
                   'mount -t tmpfs -o size=16m tmpfs "$0" && echo ready && exec cat', root, stdin=subprocess.PIPE,
                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    if holder.stdout.readline() != "ready\n":
        pytest.skip(f"cannot mount a small disk: {holder.stderr.read().strip()}")
    return Disk(holder, root)


def await_commit(disk, session):
    """Two commits from now, all that has arrived so far is stored."""
    log = disk.outside / "store" / f"{session}.heapwire-wal"
    for _ in range(2):
        size = log.stat().st_size
        wait_until(lambda: log.stat().st_size > size, "a commit")


@pytest.mark.parametrize("title_count", [1, 3])
def test_full_disk_ends_sessions_with_the_cause_and_everything_lives_on(spawn, serve, disk, heapwire, tmp_path,
                                                                        title_count):
    server = serve(store=disk.store, command=disk.command)
    titles = [Title(spawn, server).go() for _ in range(title_count)]
    stored_counts = [await_events(server.cli, title.session) for title in titles]
    for title in titles:
        await_commit(disk, title.session)
    disk.fill()

    def all_have_ended():
        server.cli("unfreed", titles[0].session)  # Answers go on while the sessions fail.
        return not any(session["live"] for session in server.cli.json("sessions")["sessions"])
    wait_until(all_have_ended, "the full disk to end every session")

    for cli in server.cli, disk.cli:
        for title, stored_count in zip(titles, stored_counts):
            disk.fill()
            info = assert_breaks_off(cli, title.session, "storage_error", "the disk is full")
            assert info["event_count"] >= stored_count
    for title in titles:
        assert "the disk is full" in title.finish()

    disk.make_room()
    server.cli("sessions")
    copy = shutil.copy(disk.outside / "store" / f"{titles[0].session}.heapwire", tmp_path / "copy.heapwire")
    assert_breaks_off(heapwire, copy, "storage_error", "the disk is full")
    title = Title(spawn, server, steps=1000, per_second=0).go()
    title.finish()
    assert_exact(server.cli, title.session, title.report)


def test_session_that_would_fill_the_disk_ends_in_order_and_leaves_room(spawn, serve, disk, heapwire, tmp_path):
    server = serve(store=disk.store, command=disk.command)
    title = Title(spawn, server, per_second=0).go()
    info = server.cli.json("wait", title.session)
    assert info["end_cause"] == "storage_error" and info["event_count"] > 100000
    assert "the disk is full but for" in title.finish()
    assert shutil.disk_usage(disk.outside).free >= 1 << 20
    assert [file.name for file in (disk.outside / "store").glob("*.heapwire*")] == [f"{title.session}.heapwire"]
    copy = shutil.copy(disk.outside / "store" / f"{title.session}.heapwire", tmp_path / "copy.heapwire")
    with contextlib.closing(sqlite3.connect(copy)) as file:
        assert file.execute("SELECT summarized, event_count FROM session").fetchone() == (1, info["event_count"])
    assert_breaks_off(heapwire, copy, "storage_error", "the disk is full but for")


def test_answer_that_is_being_read_when_a_write_fails_ends_with_the_cause(spawn, server, store):
    title = Title(spawn, server, steps=300000, per_second=0).go()  # Its rows are more than any socket holds.
    title.await_report()
    await_events(server.cli, title.session, 300000)
    with Client(server.address) as client:
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        pages = client.pages(session=str(title.session), allocations={"stacks": True})
        next(page for page in pages if page.allocations)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        wait_until(lambda: not (store / f"{title.session}.heapwire.lock").exists(), "the session to fail")
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert "lost its last events while this answer was being read" in list(pages)[-1].error.message
        assert not client.ask(session=str(title.session), unfreed={}).status.live


@pytest.mark.parametrize("keeps_log_index", [True, False])
def test_session_of_a_killed_collector_is_read_and_deleted_on_a_full_disk(spawn, serve, disk, keeps_log_index):
    server = serve(store=disk.store, command=disk.command)
    title = Title(spawn, server).go()
    stored_count = await_events(server.cli, title.session)
    await_commit(disk, title.session)
    server.kill()
    if not keeps_log_index:
        (disk.outside / "store" / f"{title.session}.heapwire-shm").unlink()
    disk.fill()
    info = assert_breaks_off(disk.cli, title.session, "collector_crashed", "the collector died")
    assert info["event_count"] >= stored_count
    disk.fill()
    disk.cli("delete", title.session)
    assert not list((disk.outside / "store").glob("*.heapwire*"))


def test_session_whose_log_is_gone_but_still_named_in_its_header_is_read_on_a_full_disk(spawn, serve, disk):
    """So it is left when there was room to empty the log into the file, and none to change the header."""
    server = serve(store=disk.store, command=disk.command)
    title = Title(spawn, server, steps=1000, per_second=0).go()
    title.finish()
    server.cli("wait", title.session)
    path = disk.store / f"{title.session}.heapwire"
    subprocess.run([*disk.enter, "sqlite3", path, "PRAGMA journal_mode = WAL"], check=True, capture_output=True)
    assert not list((disk.outside / "store").glob("*.heapwire-*"))
    disk.fill()
    for cli in server.cli, disk.cli:
        assert_exact(cli, title.session, title.report)
        assert all(answer["complete"] for answer in answers(cli, title.session))
    with ThreadPoolExecutor(4) as readers:
        list(readers.map(lambda cli: assert_exact(cli, title.session, title.report), [server.cli, disk.cli] * 20))

    disk.make_room()
    assert_exact(disk.cli, title.session, title.report)
    assert not list((disk.outside / "store").glob("*.heapwire-*"))


def test_title_runs_as_usual_when_the_disk_is_full_from_the_start(disk):
    disk.fill()
    done = disk.cli.record("sh", "-c", "echo out; exit 7", status=7)
    assert done.stdout == "out\n" and "no space left" in done.stderr
    assert disk.cli.json("sessions")["sessions"] == []


def test_size_limit_ends_the_session_once_and_the_title_waits(spawn, serve, store):
    limit_bytes = 512 << 10
    server = serve("--max-session-size", "512KiB")
    title = Title(spawn, server, per_second=100000).go()
    assert_breaks_off(server.cli, title.session, "limit", "--max-session-size")
    assert limit_bytes <= (store / f"{title.session}.heapwire").stat().st_size < 2 * limit_bytes
    wait_until(lambda: server.cli.json("titles")["titles"], "the title to connect again")
    assert "--max-session-size" in title.finish()
    assert len(server.cli.json("sessions")["sessions"]) == 1
