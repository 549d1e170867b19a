"""Tags, failed allocations and process counters against plain sums over the events that a test sends."""
import collections
import random

import pytest

from harness import cli, wait_until
from harness.fake_agent import FakeAgent
from harness.wire import pb

Block = collections.namedtuple("Block", "allocator frames path size made_ns freed_ns")
NEVER = 1 << 62
PUSHES = [(), ("",), ("a",), ("a", "b"), ("a/b",), ("a", "b", "c"), ("ab",), ("b", "/a/"), ("a", "", "c")]
STACKS = [(0x31, 0x10), (0x32, 0x10), (0x31, 0x20, 0x10)]


def add_up(blocks, key, at_ns=NEVER):
    """`key` gives the groups that a block is in."""
    sums = collections.defaultdict(lambda: [0] * 4)
    for block in blocks:
        is_live = block.freed_ns >= at_ns
        for group in key(block) if block.made_ns < at_ns else ():
            sums[group] = [a + b for a, b in zip(sums[group], (1, block.size, is_live, block.size * is_live))]
    return dict(sums)


def prefixes(parts):
    return [parts[:length] for length in range(1, len(parts) + 1)]


def figures(entry):
    return list(cli.totals(entry).values())


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """(the command, the blocks). There are enough for several storage blocks."""
    rng, blocks, live = random.Random(1), [], []
    server = cli.Server(tmp_path_factory.mktemp("store"))
    try:
        with FakeAgent(server.address) as agent:
            agent.begin()
            for time_ns in range(1, 40_000):
                frames, pushes = rng.choice(STACKS), rng.choice(PUSHES)
                stack = agent.tagged(agent.stack(*frames), *pushes)
                if live and rng.random() < 0.48:
                    index = live.pop(rng.randrange(len(live)))
                    blocks[index] = blocks[index]._replace(freed_ns=time_ns)
                    if blocks[index].allocator == "heap":
                        agent.heap_free(time_ns, index << 12, stack=stack)
                    else:
                        agent.custom_free(time_ns, 7, index << 12, stack=stack)
                    continue
                path = tuple(part for name in pushes for part in name.split("/") if part)
                block = Block(rng.choice(("heap", "custom:7")), frames, path, rng.randint(1, 999), time_ns, NEVER)
                if block.allocator == "heap":
                    agent.heap_alloc(time_ns, len(blocks) << 12, block.size, stack=stack)
                else:
                    agent.custom_alloc(time_ns, 7, len(blocks) << 12, block.size, stack=stack)
                live.append(len(blocks))
                blocks.append(block)
            agent.end()
        server.cli("wait")
        yield server.cli, blocks
    finally:
        server.stop()


@pytest.mark.parametrize("flags, keeps, at_ns", [
    ([], lambda b: True, NEVER),
    (["--from", "5us", "--at", "33us"], lambda b: b.made_ns >= 5000, 33_000),
    (["--tag", "a"], lambda b: b.path[:1] == ("a",), NEVER),
    (["--tag", "/a/b/", "--tag", "b"], lambda b: b.path[:2] == ("a", "b") or b.path[:1] == ("b",), NEVER),
    (["--tag", "a/c", "--min-size", "500", "--at", "20us"], lambda b: b.path == ("a", "c") and b.size >= 500, 20_000),
    (["--tag", "ab", "--filter", "0x20"], lambda b: b.path == ("ab",) and 0x20 in b.frames, NEVER),
])
def test_every_answer_adds_up_under_a_selection(session, flags, keeps, at_ns):
    heapwire, blocks = session
    blocks = [block for block in blocks if keeps(block)]

    def names(frames):
        return tuple(f"game+{address:#x}" for address in frames)

    assert {(row["allocator"], row["tag"]): figures(row) for row in heapwire.json("tags", *flags)["tags"]} == add_up(
        blocks, lambda b: [(b.allocator, "/".join(path)) for path in prefixes(b.path)], at_ns)
    for by_tag in (0, 1):
        options = [*flags, *["--by-tag"] * by_tag]
        roots = heapwire.json("tree", *options, "--invert", "--depth", 2)["roots"]
        nodes = list(cli.walk(roots))
        expected = add_up(blocks, lambda b: prefixes((b.allocator, *b.path * by_tag, *names(b.frames[:2]))), at_ns)
        assert len(nodes) == len(expected) and {path: figures(node) for path, node in nodes} == expected
        assert all(node.get("truncated", False) == (path[-1] == "game+0x20") for path, node in nodes)
        assert all(node["tag"] == "/".join(path[1:]) for path, node in nodes if "tag" in node)

        stacks = heapwire.json("unfreed", *options)["stacks"]
        expected = add_up(blocks, lambda b: [(b.allocator, names(b.frames), "/".join(b.path * by_tag))], at_ns)
        assert sorted(((s["allocator"], tuple(cli.names(s["stack"])), s.get("tag") or ""), figures(s))
                      for s in stacks) == sorted(item for item in expected.items() if item[1][3])
    rows = heapwire.json("allocations", "--unfreed", *flags)["allocations"]
    assert [(row["time_ns"], row["tag"] or "") for row in rows] == [
        (b.made_ns, "/".join(b.path)) for b in blocks if b.made_ns < at_ns <= b.freed_ns]


def test_growth_takes_a_tag(session):
    heapwire, blocks = session
    stacks = heapwire.json("growth", "--every", "10us", "--tag", "a/b", "--allocator", "heap")["stacks"]
    assert len(stacks) == len(STACKS) and [sum(column) for column in zip(*(s["live_bytes"] for s in stacks))] == [
        sum(b.size for b in blocks if (b.allocator, *b.path[:2]) == ("heap", "a", "b") and b.made_ns < at <= b.freed_ns)
        for at in (10_000, 20_000, 30_000)]


def test_a_limit_keeps_the_largest_tags_and_a_depth_the_outermost(session):
    heapwire, blocks = session
    sums = add_up(blocks, lambda b: ["/".join(path) for path in prefixes(b.path) if b.allocator == "heap"])
    answer = heapwire.json("tags", "--allocator", "heap", "--sort", "allocated_bytes", "--limit", 3)
    assert {row["tag"] for row in answer["tags"]} == set(sorted(sums, key=lambda tag: (-sums[tag][1], tag))[:3])
    assert (answer["tag_count"], answer["truncated"]) == (len(sums), True)
    assert [row["tag"] for row in heapwire.json("tags", "--allocator", "heap", "--depth", 1)["tags"]] == sorted(
        ("a", "ab", "b"), key=lambda tag: -sums[tag][3])


@pytest.mark.parametrize("arguments, status, message", [
    (["tree", "--tag", "a/x"], 3, 'no tag "a/x"; "a" has '),
    (["tags", "--tag", "A"], 3, 'no tag "A"; it has '),
    (["unfreed", "--tag", "/"], 2, "is no tag"),
    (["unfreed", "--at", "failure:1"], 3, "no failed allocations"),
    (["unfreed", "--at", "failure:0"], 2, "count from 1"),
])
def test_what_the_session_does_not_have_is_refused(session, arguments, status, message):
    assert message in session[0](*arguments, status=status).stderr


@pytest.mark.parametrize("fields, message", [
    ({"tags": [pb.TagName(parent=1, name=b"a")]}, "unknown tag"),
    ({"tags": [pb.TagName(name=b"a" * 1025)]}, "the limits are 64 and 1024"),
    ({"tags": [pb.TagName(parent=i, name=b"a") for i in range(65)]}, "the limits are 64 and 1024"),
    ({"node_parents": [0], "node_codes": [0]}, "nor a known tag"),
    ({"node_parents": [0], "node_codes": [0], "node_tags": [1]}, "nor a known tag"),
    ({"tags": [pb.TagName()], "node_parents": [0, 1], "node_codes": [0, 0], "node_tags": [1, 1]}, "unknown parent"),
])
def test_an_agent_that_breaks_the_rules_of_tags_is_told_so(server, fields, message):
    with FakeAgent(server.address) as agent:
        agent.begin()
        agent.send(pb.AgentMessage(definitions=pb.Definitions(**fields)))
        assert message in agent.command("error").message
    assert server.cli.json("wait")["end_cause"] == "protocol_error"


def test_a_failure_divides_events_of_one_time_and_stays_findable_on_a_live_session(server):
    with FakeAgent(server.address) as agent:
        agent.begin()
        for count in (150, 300):
            for i in range(count - 149, count + 1):
                agent.heap_alloc(count, i << 4, 1, heap=0x50)
                agent.alloc_failed(count, i, key=0x50, stack=agent.tagged(agent.stack(0x10), f"asset{i}"))
            agent.heap_alloc(count, 0, 0)
            agent.flush()
            wait_until(lambda: server.cli.json("info")["failed_allocation_count"] == count, "the failures")
            listed = server.cli.json("info")["failed_allocations"]
            assert [(f["number"], f["allocator"], f["tag"], cli.names(f["stack"])) for f in listed] == [
                (i, "heap:0x50", f"asset{i}", ["game+0x10"]) for i in [*range(1, 101), count]]
        for number in (1, 100, 150, 300):
            answer = server.cli.json("unfreed", "--at", f"failure:{number}")
            assert cli.allocator(answer, "heap")["unfreed_bytes"] == number
        assert "only counted" in server.cli("tree", "--at", "failure:200", status=3).stderr
        assert "its last is 300" in server.cli("tree", "--at", "failure:301", status=3).stderr


def test_failures_on_very_many_stacks_are_cut_before_the_last(server):
    with FakeAgent(server.address) as agent:
        agent.begin()
        for i in range(1, 10_500):
            agent.alloc_failed(i, i, stack=agent.stack(i << 4))
        agent.end()
    assert [f["size"] for f in server.cli.json("wait")["failed_allocations"]] == [*range(1, 10_001), 10_499]
    assert server.cli("info").stdout.count("What was live then") == 4


@pytest.mark.parametrize("flags, usage, peak", [
    (["--buckets", 5], [0, 90, 30, 30, 95], (95, 999)),
    (["--buckets", 2, "--from", "300ns", "--to", "500ns"], [30, 30], (30, 350)),
    (["--buckets", 2, "--from", "260ns", "--at", "340ns"], [90, 90], (90, 260)),
    (["--buckets", 1, "--from", "350ns", "--to", "800ns"], [30], (30, 350)),
])
def test_a_bucket_has_its_highest_sample_or_else_the_last_before_it(server, flags, usage, peak):
    with FakeAgent(server.address) as agent:
        agent.begin()
        for time_ns, size in [(200, 10), (250, 90), (350, 30), (800, 20), (5000, 95)]:
            agent.sample(time_ns, size, size - 1)
        agent.end(time_ns=1000)
    server.cli("wait")
    assert server.cli.json("counters", *flags)["process"] == [
        {"name": name, "peak_bytes": peak[0] - less, "peak_ns": peak[1],
         "memory_usage": [max(size - less, 0) for size in usage]} for name, less in (("resident", 0), ("private", 1))]
