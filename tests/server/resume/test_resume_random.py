"""A random stream with every kind of message makes the same session however often it is broken.

Few addresses are used, so that each rule of the model comes into play again and again. HEAPWIRE_TEST_SEED chooses other
streams and breaks."""
import os
import random

import pytest

from harness.breakage import Breakage
from harness.courier import Script, snapshot_list
from harness.fake_agent import varint
from harness.wire import Client, pb

SEED = int(os.environ.get("HEAPWIRE_TEST_SEED", 1))
PAGE = 4096
SIZES = (0, 16, 16, 32, 48, 64)
TAGS = ("Audio", "Audio/Music", "Music", "World", "/")


class Stream:
    def __init__(self, agent, seed, takes_snapshots):
        self.agent, self.random, self.takes_snapshots = agent, random.Random(seed), takes_snapshots
        self.time_ns = self.frame_count = 0
        self.second_halves = {}  # By thread: the event that must be its next.
        self.lists = {}

    def pick(self, *choices):
        return self.random.choice(choices)

    def stack(self):
        modules = ("/titles/game", f"/titles/plugin{self.time_ns // 10**10}.so")
        frames = [(self.agent.module(self.pick(*modules)), self.pick(16, 32, 48)) for _ in range(self.pick(0, 1, 2, 2))]
        return self.agent.tagged(self.agent.stack(*frames), *self.random.sample(TAGS, self.pick(0, 0, 0, 1, 2)))

    def realloc(self, thread, kind, address, extras, new_address, new_extras):
        difference = new_address - address
        self.second_halves[thread] = kind - 1, new_address, self.pick(*SIZES), new_extras
        return kind, address, 0, (*extras, (difference * 2 if difference >= 0 else -difference * 2 - 1) + 1)

    def heap(self, thread):
        address, other = (0x10000 + 64 * self.random.randrange(300) for _ in range(2))
        extras = self.pick(0, 0, 0x700, 0x800), 0, self.pick(0, 0, 1, 2, 3, 4)
        share = self.random.random()
        if share < 0.5:
            return pb.EVENT_HEAP_ALLOC, address, self.pick(*SIZES), extras
        if share < 0.8:
            return pb.EVENT_HEAP_FREE, address, 0, (self.pick(0, 24),)
        if share < 0.99:
            return self.realloc(thread, pb.EVENT_HEAP_FREE, address, (0, 0), self.pick(address, other), (0, 0, 1))
        return self.pick((pb.EVENT_ARENA_FREE, 0, 0, (self.pick(2, 3, 4),)), (pb.EVENT_HEAP_DESTROY, 0, 0, (0x700,)),
                         (pb.EVENT_ARENA_FORGET, 0, 0, (self.pick(2, 3),)))

    def pool(self, thread):
        """Pool 7 has blocks that overlap and frees of parts. Pool 9 has only whole ones, so it gets stand-ins."""
        pool = self.pick(7, 9)
        step = 16 if pool == 7 else 64
        address, other = (0x100000 * pool + step * self.random.randrange(60 if pool == 7 else 12) for _ in range(2))
        share = self.random.random()
        if share < 0.5:
            size = self.pick(*SIZES) if pool == 7 else self.pick(32, 64)
            return pb.EVENT_CUSTOM_ALLOC, address, size, (pool, self.pick(0, 5), self.pick(0, 0, 1, 2, 3))
        if share < 0.9:
            return pb.EVENT_CUSTOM_FREE, address, self.pick(*SIZES) if pool == 7 else self.pick(0, 0, 64), (pool, 0)
        if share < 0.99:
            new_address = self.pick(address, other)
            return self.realloc(thread, pb.EVENT_CUSTOM_FREE, address, (pool, 0), new_address, (pool, 0, 1))
        return pb.EVENT_CUSTOM_FREE_ALL, 0, 0, (pool, self.pick(0, 2, 2, 3, 3))

    def pages(self, thread):
        address, other = (0x40000000 + PAGE * self.random.randrange(80) for _ in range(2))
        size, protection = PAGE * self.random.randrange(1, 9), self.pick(0, 3, 3)
        if self.random.random() < 0.1:
            new_size = PAGE * self.random.randrange(1, 9)
            self.second_halves[thread] = pb.EVENT_MREMAP_TO, other, new_size, (self.pick(1, 3),)
            return pb.EVENT_MREMAP_FROM, address, size, (self.pick(1, 1, 5),)
        return self.pick(
            (pb.EVENT_MMAP, address, size, (protection | self.pick(0, 1 << 32), self.pick(0x22, 0x32, 0x32, 0x2))),
            (pb.EVENT_MMAP, address & -2 * PAGE, size, (protection, 0x32, self.pick(0, 0, 2 * PAGE))),
            (pb.EVENT_MUNMAP, address, size, ()),
            (pb.EVENT_MPROTECT, address, size, (0,)),
            (pb.EVENT_MPROTECT, address, size, (protection,)),
            (pb.EVENT_MADVISE, address, size, (4,)),
            (pb.EVENT_VIRTUAL_ALLOC, address, size, (4, self.pick(0x1000, 0x2000, 0x3000))),
            (pb.EVENT_VIRTUAL_FREE, address, self.pick(0, size), (self.pick(0x4000, 0x8000),)),
            self.pick((pb.EVENT_MAP_VIEW, address, size, (2,)), (pb.EVENT_UNMAP_VIEW, address, 0, ())))

    def other(self, thread):
        if self.random.random() < 0.3:
            self.frame_count += 1
            return pb.EVENT_FRAME, 0, self.frame_count - 1, ()
        return self.pick((pb.EVENT_MARK, 0, 0, ()), (pb.EVENT_WAIT, 0, 70, ()), (30, 0, 0, ()),
                         (pb.EVENT_ALLOC_FAILED, 0, 1 << 40, (self.pick(pb.FAILED_HEAP, pb.FAILED_CUSTOM), 11)))

    def add_events(self):
        for _ in range(self.random.randrange(1, 150)):
            self.time_ns += self.pick(1, 100, 10**7)
            thread = self.random.randrange(1, 5)
            make = self.pick(self.heap, self.heap, self.heap, self.pool, self.pool, self.pool, self.pages, self.other)
            kind, address, size, extras = self.second_halves.pop(thread, None) or make(thread)
            self.agent.event(kind, self.time_ns, address, size, extras, self.stack(), thread,
                             "level" if kind == pb.EVENT_MARK else None)
        self.agent.flush()

    def add_report(self):
        self.pick(lambda: self.agent.sample(self.time_ns, *self.random.sample(range(1 << 20), 2)),
                  lambda: self.agent.send(pb.AgentMessage(notice=pb.Notice(text=b"look out"))),
                  lambda: self.agent.name_allocator(self.pick(7, 9), self.pick("Meshes", "Sounds")),
                  lambda: self.agent.name_thread(2, f"worker{self.time_ns}"))()

    def add_snapshot(self):
        self.time_ns += 1
        begin = pb.SnapshotBegin(id=len(self.lists) + 1, time_ns=self.time_ns, cause=pb.SnapshotBegin.CAUSE_TITLE)
        self.agent.send(pb.AgentMessage(snapshot_begin=begin))
        self.lists[begin.id] = snapshot_list(self.agent)
        count = self.lists[begin.id].block_count
        for part_count in count // 2, count - count // 2:
            self.agent.send(pb.AgentMessage(snapshot_part=pb.SnapshotPart(verdicts=bytes(varint(1) * part_count))))
        self.agent.send(pb.AgentMessage(snapshot_end=pb.SnapshotEnd(begin=begin, pause_ns=5, resident_bytes=1 << 20)))

    def run(self, round_count):
        for index in range(round_count):
            self.add_events()
            if self.random.random() < 0.3:
                self.add_report()
            if self.takes_snapshots and self.random.random() < 0.15:
                self.add_snapshot()
            if index == round_count * 3 // 4:
                self.agent.gap(self.time_ns, self.time_ns + 5, 3)
                self.time_ns += 5
        self.agent.end()


TABLES = ("evidence", "notes", "modules", "threads", "allocators", "allocator_errors", "marks", "frames", "gaps",
          "waits", "snapshots", "snapshot_totals", "tags", "failed_allocations", "process_memory", "virtual_calls",
          "unfreed_stacks", "named_frames", "allocations", "frees")


def answers(server):
    """Frees that one call makes may be in any order, as may stacks of equal size, so those are sorted."""
    with Client(server.address) as client:
        found = {table: sorted(client.sql(f"SELECT * FROM {table}"), key=repr) for table in TABLES}
        session = client.ask(info={}).sessions[0]
        for field in "path", "started_unix_ns", "file_bytes":
            session.ClearField(field)
        found["info"] = session
        for name, query in {"sizes": {}, "temporaries": {}, "tags": {}, "unfreed": {}, "tree": {}}.items():
            for start in "start", "frame:20":
                answer = client.ask(selection={"from_time": start}, **{name: query})
                for field in "blocks_decoded", "block_count":
                    answer.status.ClearField(field)
                answer.ClearField("id")
                answer.ClearField("progress")
                stacks = sorted(str((row.allocator, [answer.frames[index].name for index in row.stack], row.totals))
                                for row in answer.stacks)
                found[name, start] = (answer.status, stacks) if name == "unfreed" else answer
    return found


def record_twice(serve, tmp_path, seed, **fields):
    """Returns two collectors, which have had one stream without a break and with many."""
    unbroken = serve(store=tmp_path / "unbroken")
    with Script(unbroken.address) as script:
        script.begin("random", key=random.Random(seed).randbytes(16), scan_pools=b"custom", realloc_kinds=5, **fields)
        stream = Stream(script, seed, takes_snapshots="sample_bytes" not in fields)
        stream.run(60)
    unbroken.cli("wait")

    messages, chance = script.messages, random.Random(seed)
    in_snapshots = [count for count, message in enumerate(messages) if message.HasField("snapshot_part")]
    counts = chance.sample(range(1, len(messages) + 1), 20) + chance.sample(in_snapshots, len(in_snapshots) // 2)
    breakage = Breakage(serve, messages, chance)
    breakage.deliver([1, *counts, len(messages)])

    for snapshot, expected in stream.lists.items():
        assert all(found == expected for found in breakage.courier.lists[snapshot])
    return unbroken, breakage.server


@pytest.mark.parametrize("index, fields", enumerate(({"backlog_bytes": 1}, {"late": True}, {"sample_bytes": 40})))
def test_a_broken_stream_makes_the_session_of_the_unbroken_one(serve, tmp_path, index, fields):
    expected, found = map(answers, record_twice(serve, tmp_path, SEED * 100 + index, **fields))
    assert len(expected["frees"]) > 1000 and expected["info"].end_cause == "exit"
    for name in expected:
        assert found[name] == expected[name], name


def test_a_broken_stream_with_a_rolling_window_keeps_what_the_unbroken_one_does(serve, tmp_path):
    """Where a window begins depends on when commits were made, so only what it keeps for the whole run is compared."""
    results = []
    for server in record_twice(serve, tmp_path, SEED * 100 + 50, keep=b"1s"):
        with Client(server.address) as client:
            assert client.ask(info={}).sessions[0].window_from_ns > 5 * 10**9
            results.append([sorted(client.sql(f"SELECT * FROM {table}"), key=repr) for table in (
                "evidence", "allocators", "marks", "snapshots", "snapshot_totals", "unfreed_stacks")] +
                [list(client.ask(allocations={"limit": 10000, "unfreed_only": True}).allocations)])
    assert results[0] == results[1]
