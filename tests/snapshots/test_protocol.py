"""The collector's side of a snapshot, against an agent that sends what the test chooses."""
import random

import pytest
from harness.fake_agent import FakeAgent, varint
from harness.wire import pb

THREAD = pb.SnapshotRoot(kind=pb.SnapshotRoot.KIND_THREAD, name=b"main")


def varints(data):
    value = shift = 0
    for byte in data:
        value |= (byte & 0x7f) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def listed_blocks(agent):
    """(address, size, kind) of each, and how often the collector waited."""
    column, wait_count = bytearray(), 0
    while not (message := agent.command("snapshot_blocks")).last:
        column += message.blocks
        if message.waits:
            wait_count += 1
            agent.send(pb.AgentMessage(more_blocks=message.id))
    values, address, blocks = list(varints(column + message.blocks)), 0, []
    for distance, size_and_kind in zip(values[::2], values[1::2]):
        address += distance
        blocks.append((address, size_and_kind >> 2, size_and_kind & 3))
    return blocks, wait_count


def test_the_live_blocks_come_by_address_in_batches(server):
    rng = random.Random(1)
    live = {rng.randrange(1 << rng.choice((24, 47, 64))): rng.randrange(1 << 40) for _ in range(110_000)}
    with FakeAgent(server.address) as agent:
        agent.begin()
        for address, size in live.items():
            agent.heap_alloc(1, address, size)
        agent.snapshot_begin(2)
        assert listed_blocks(agent) == ([(address, live[address], 0) for address in sorted(live)], 1)


def test_a_pools_memory_is_spare_until_anything_is_allocated_over_it(server):
    with FakeAgent(server.address) as agent:
        agent.begin(scan_pools=b"custom:7\n")
        agent.heap_alloc(1, 0x1000, 0x100)
        for address in (0x1000, 0x1040, 0x2000):
            agent.custom_alloc(2, 7, address, 0x40)
            agent.custom_free(2, 7, address)
        agent.custom_alloc(3, 7, 0x1000, 0x10)
        agent.custom_alloc(3, 8, 0x1040, 0x40)
        agent.heap_alloc(3, 0x2000, 0x100)
        agent.snapshot_begin(4)
        assert listed_blocks(agent)[0] == [(0x1000, 0x100, 0), (0x1000, 0x10, 1), (0x1010, 0x30, 2), (0x2000, 0x100, 0)]


KEPT = (False, ("root", 0))


@pytest.mark.parametrize("holders, part, complaint", [
    ([KEPT], {}, "without a verdict on each"),
    ([KEPT] * 3, {}, "more than its blocks"),
    ([KEPT, (False, 5)], {}, "block that was not listed"),
    ([KEPT, (False, ("root", 1))], {}, "unknown root"),
    ([(False, 1), (False, 0)], {}, "do not lead to a root"),
    ([KEPT, (True, 0)], {}, "do not lead to a root"),
    ([KEPT, (False, None)], {}, "do not lead to a root"),
    ([KEPT, KEPT], {"pages": bytes(varint(0) + varint(1))}, "pages are out of order"),
    ([KEPT, KEPT], {"regions": [pb.SnapshotRegion(address=8, size_bytes=8)] * 2}, "regions are out of order")])
def test_findings_that_make_no_sense_are_refused_and_the_events_are_kept(server, holders, part, complaint):
    with FakeAgent(server.address) as agent:
        agent.begin()
        agent.heap_alloc(1, 0x1000, 10)
        agent.heap_alloc(2, 0x2000, 20)
        agent.snapshot_end(agent.snapshot_begin(3), holders, roots=[THREAD], **part)
        assert complaint in agent.command("error").message
    info = server.cli.json("wait")
    assert (info["snapshots"], info["event_count"], info["complete"]) == ([], 2, False)


def test_no_block_goes_missing_whatever_follows_the_snapshot_at_the_exit(server):
    rng = random.Random(2)
    live = {rng.randrange(1 << rng.choice((24, 47, 64))): rng.randrange(1 << 20) for _ in range(3000)}

    def unfreed():
        heap, = server.cli.json("unfreed")["allocators"]
        return heap["unfreed_count"], heap["unfreed_bytes"]

    with FakeAgent(server.address) as agent:
        agent.begin()
        for address, size in live.items():
            agent.heap_alloc(1, address, size)
        for time_ns, step in enumerate(["nothing", "query", "frees", "nothing", "frees and query", "nothing"], 2):
            begin = agent.snapshot_begin(time_ns, cause=pb.SnapshotBegin.CAUSE_EXIT)
            assert listed_blocks(agent)[0] == [(address, live[address], 0) for address in sorted(live)]
            count = len(live)
            if "query" in step:
                assert unfreed() == (count, sum(live.values()))
            for address in rng.sample(sorted(live), 100 * ("frees" in step)):
                agent.heap_free(time_ns, address)
                del live[address]
            agent.flush()
            agent.snapshot_end(begin, [(True, None)] * count, roots=[THREAD])
        agent.goodbye()
    info = server.cli.json("wait")
    assert (len(info["snapshots"]), info["unmatched_free_count"]) == (6, 0)
    assert unfreed() == (2800, sum(live.values()))
    assert server.cli.json("unfreed", "--lost")["allocators"][0]["unfreed_bytes"] == sum(live.values())


def test_an_agent_that_takes_none_is_not_waited_for(server):
    with FakeAgent(server.address) as agent:
        agent.begin()
        assert "too old to take a snapshot" in server.cli("snapshot", status=3).stderr
