"""What the commands make of a sampled heap in the cases where that takes care."""
import re

import pytest

from harness import cli, wait_until
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb
from sampled_title import Title

INTERVAL = 4096
MIB = 1 << 20


def test_a_heap_without_any_sample_is_bounded_and_not_empty(server):
    session = Title(server, INTERVAL, 1).end()
    for command in "info", "unfreed", "tree":
        heap = cli.allocator(server.cli.json(command, session), "heap")
        assert heap["unfreed_bytes"] == 0 and 3 * INTERVAL <= heap["unfreed_bytes_error"] <= 4 * INTERVAL
        assert re.search(r"~0 B +(±|\+/-)15.4 KiB", server.cli(command, session).stdout)
    assert "either side of the limit" in server.cli("check", session, "--max-unfreed", "heap=0", status=3).stderr
    server.cli("check", session, "--max-unfreed", "all=0", status=3)
    server.cli("check", session, "--max-unfreed", "heap=16KiB")
    assert "matches nothing" in server.cli("check", session, "--max-unfreed", "heap=1MiB", "--min-size", 9,
                                           status=3).stderr


def test_one_sample_breaks_a_limit_of_nothing(server):
    title = Title(server, INTERVAL, 1)
    title.frame()
    title.agent.heap_alloc(title.tick(), 16, 8)
    session = title.end()
    for limit in "--max-unfreed", "--max-peak", "--max-frame-bytes", "--max-frame-allocations":
        check, = server.cli.json("check", session, limit, "heap=0", status=1)["checks"]
        assert check["measured_error"] > 0
        server.cli("check", session, limit, "heap=100", status=3)


def test_the_luckiest_of_many_frames_breaks_no_limit(server):
    def record(spike):
        title = Title(server, INTERVAL, 2)
        for frame in range(300):
            title.frame()
            title.allocate(1, 640 * (spike if frame == 77 else 1), 64)
        return title.end()
    level, spiked, limit = record(1), record(8), f"heap={11 * INTERVAL}"
    server.cli("check", level, "--max-frame-bytes", limit, status=3)
    server.cli("check", level, "--max-frame-bytes", f"heap={40 * INTERVAL}")
    check, = server.cli.json("check", spiked, "--max-frame-bytes", limit, status=1)["checks"]
    assert (check["frame"], check["over_frame_count"]) == (77, 1)


def test_a_change_that_is_spread_over_many_stacks_shows_in_their_caller(server):
    def record(seed, count):
        title = Title(server, INTERVAL, seed)
        for stack in range(100):
            title.allocate((0x100 + stack, 0x10), count, 64)
            title.allocate((0x100 + stack, 0x20), 128, 64)
        return title.end()
    before, after = record(1, 128), record(2, 384)
    answer = server.cli.json("diff", before, after)
    assert answer["stacks"] == [] and "unfreed_bytes" in cli.allocator(answer, "heap")["changed"]
    assert "Add --tree" in server.cli("diff", before, after).stdout
    roots = server.cli.json("diff", before, after, "--tree")["roots"]
    assert [path for path, _ in cli.walk(roots)] == [("heap",), ("heap", "game+0x10")]
    assert re.search(r"~\+1.\d\d MiB .* game\+0x10", server.cli("diff", before, after, "--tree").stdout)
    assert re.search(r"heap +~\S+ MiB +noise", server.cli("diff", before, record(3, 128)).stdout)


def test_a_leak_with_few_samples_under_each_caller_is_a_group(server):
    title = Title(server, INTERVAL, 1, late=True)
    for _ in range(10):
        for caller in range(60):
            title.allocate((0x10, 0x100 + caller), 16, 64)
        title.mark()
    answer = server.cli.json("growth", title.end(), "--every", "mark:cycle")
    group, = answer["groups"]
    assert {row["trend"] for row in answer["stacks"]} == {"none"} and cli.names(group["stack"]) == ["game+0x10"]
    assert abs(group["growth_per_cycle"] - 60 * 16 * 64) <= group["growth_per_cycle_error"] < 60 * 16 * 64 / 4
    assert any("a cache in the heap seems to grow" in warning for warning in answer["warnings"])


def test_checkpoints_summaries_and_scans_agree_on_a_long_session_and_on_a_live_one(server):
    title = Title(server, 64, 1)
    for step in range(30):
        made = title.allocate(1 + step % 3, 1500, 8, 64, 200)
        title.free(made[::2])
    title.agent.flush()
    with Client(server.address) as client:
        wait_until(lambda: client.ask(info={}).sessions[0].event_count == title.now, "the events")

        def ask(**selection):
            return client.ask(session=str(title.session), unfreed={}, selection=selection).allocators[0].totals
        early = ask(from_time="100ns")
        session = title.end()
        assert early == ask(from_time="100ns") == ask(from_time="100ns", threads=["1"])
        assert abs(early.allocated_bytes - 30 * 1500 * 272) < 2 * early.allocated_bytes_error
        count = client.ask(session=session, allocations={"count": True, "limit": 1}).status.total_count
        assert count == title.address // 16 < early.allocation_count


def test_folding_a_sample_changes_no_estimate_and_no_error(server, tmp_path):
    title, live = Title(server, 64, 1), []
    for _ in range(12):
        title.allocate(1, 300, 8, 200)
        live.append(title.allocate(2, 2500, 8, 200))
        title.free(live.pop(0) if len(live) > 2 else [])
        title.mark()
    session, cut = title.end(), tmp_path / "cut.heapwire"
    server.cli("export", session, "--format", "session", "--from", "mark:cycle#9", "--output", cut)
    assert server.cli.json("info", cut)["caveats"] in (["sampled", "folded"], ["folded", "sampled"])
    for key, *command in [("allocators", "info"), ("stacks", "unfreed"), ("roots", "tree", "--frees"),
                          ("stacks", "unfreed", "--from", "mark:cycle#10", "--at", "mark:cycle#11"),
                          ("stacks", "growth", "--every", "mark:cycle")]:
        whole, folded = (server.cli.json(*command, one)[key] for one in (session, cut))
        assert whole and whole == folded, command


def test_a_windows_heap_is_weighed_under_both_of_its_names(server):
    title = Title(server, INTERVAL, 1)
    title.agent.heap_alloc(1, 16, 64, heap=0x50000)
    whole, part = server.cli.json("info", title.end())["allocators"]
    assert whole["unfreed_bytes"] > INTERVAL and whole["unfreed_bytes_error"] > 4 * INTERVAL
    assert {**part, "allocator": "heap", "name": "heap"} == whole


def test_a_sample_that_missed_the_heap_is_no_sign_of_another_allocator_or_of_a_wrapper(server):
    def caveats(interval):
        title = Title(server, interval, 1)
        title.agent.sample(1, MIB, MIB)
        title.agent.event(pb.EVENT_MMAP, 2, 1 << 30, 40 * MIB, (3, 0x22), stack=title.node(1))
        title.agent.sample(3, 41 * MIB, 41 * MIB)
        title.agent.end(time_ns=4)
        return server.cli.json("wait", title.session)["caveats"]
    assert caveats(INTERVAL) == ["sampled", "calls_unseen"]
    assert caveats(16 * MIB) == ["sampled"]

    def is_wrapper(interval):
        title = Title(server, interval, 1)
        title.agent.end(unrecorded_child_count=1, running_child_count=1, peak_resident_bytes=MIB)
        return any("launcher" in warning for warning in server.cli.json("wait", title.session)["warnings"])
    assert is_wrapper(INTERVAL) and not is_wrapper(16 * MIB)


def test_a_snapshot_of_a_sampled_heap_is_not_taken(server):
    title = Title(server, INTERVAL, 1, takes_snapshots=True)
    title.allocate(1, 10, INTERVAL)
    assert "the heap is sampled" in server.cli("snapshot", title.session, status=3).stderr
    begin = title.agent.snapshot_begin(title.tick(), cause=pb.SnapshotBegin.CAUSE_TITLE)
    receipt, answer = (title.agent.command("snapshot_blocks") for _ in range(2))
    assert not receipt.id and answer.refused
    title.agent.snapshot_end(begin, [])
    info = server.cli.json("info", title.end())
    assert info["snapshots"] == [] and "the heap is sampled" in info["failed_snapshots"][0]["problem"]


def test_an_interval_beyond_the_limit_is_refused(server):
    with FakeAgent(server.address) as agent:
        assert agent.welcome.weighs_samples
        with pytest.raises(AssertionError, match="above the limit"):
            agent.begin(sample_bytes=(1 << 30) + 1)
