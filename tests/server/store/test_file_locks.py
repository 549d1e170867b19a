"""A process that closes any descriptor of a file loses all its POSIX locks on it, and so those of SQLite."""
import fcntl
import os
import struct

from harness.fake_agent import FakeAgent

FLOCK = "hhqqi4x"


def holder(file):
    """The process that has a lock on any part of the file, or 0."""
    wish = struct.pack(FLOCK, fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    return struct.unpack(FLOCK, fcntl.fcntl(file, fcntl.F_GETLK, wish))[4]


def test_live_session_stays_locked_whatever_is_asked_of_it(server, store, tmp_path):
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        agent.heap_alloc(10, 0x1000, 64)
        agent.flush()
        with open(store / "1.heapwire", "rb") as file, open(store / "1.heapwire-shm", "rb") as index:
            for words in (["sessions"], ["unfreed"], ["rename", 1, "boss"], ["sql", "SELECT * FROM session"],
                          ["export", "--format", "session", "--output", tmp_path / "copy"]):
                server.cli(*words)
                assert (holder(file), holder(index)) == (server.pid, server.pid), words
