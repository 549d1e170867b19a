"""The one order of events, where the clock cannot tell them apart, and what gaps and odd events do to the answers."""
import pytest

from harness.fake_agent import FakeAgent
from harness.wire import Client, frame, pb

TOP = 1 << 64
THREAD_PAIRS = pytest.mark.parametrize("first, second", [(1, 2), (2, 1)])


@THREAD_PAIRS
def test_at_equal_times_a_live_block_is_freed_before_its_address_is_reused(title, first, second):
    title.heap_alloc(1, 0x100, 10)
    title.custom_alloc(1, 5, 0, 20)
    title.mmap(1, 0x10000, 4096)
    title.heap_alloc(7, 0x100, 11, thread=first)
    title.heap_free(7, 0x100, thread=second)
    title.custom_alloc(8, 5, 0, 21, thread=first)
    title.custom_free(8, 5, 0, thread=second)
    title.mmap(9, 0x10000, 8192, thread=first)
    title.munmap(9, 0x10000, 4096, thread=second)
    assert title.unfreed() == [0, 0, 0, 0, 11, 21, 8192, 8192]
    assert title.counts() == (0, 0, 0)


@THREAD_PAIRS
def test_at_equal_times_a_new_block_is_made_before_it_is_freed(title, first, second):
    title.heap_free(7, 0x100, thread=first)
    title.heap_alloc(7, 0x100, 10, thread=second)
    assert title.unfreed() == [0]
    assert title.counts() == (0, 0, 0)


def test_one_address_can_pass_through_many_threads_within_one_tick(title):
    for thread in range(1, 9):
        for _ in range(300):
            if thread % 2:
                title.heap_alloc(7, 0x100, thread, thread=thread)
            else:
                title.heap_free(7, 0x100, thread=thread)
    assert title.totals() == {"heap": (1200, 300 * (1 + 3 + 5 + 7), 0, 0)}
    assert title.counts() == (0, 0, 0)


@THREAD_PAIRS
@pytest.mark.parametrize("kind, extras", [(pb.EVENT_MMAP, (3, 0x32)), (pb.EVENT_VIRTUAL_ALLOC, (4, 0x1000))])
def test_a_commit_does_not_hold_up_the_free_behind_it(title, first, second, kind, extras):
    title.mmap(1, 0x10000, 4096, protection=0, thread=3)
    title.heap_alloc(1, 0x100, 10, thread=3)
    calls = {first: lambda: title.heap_alloc(7, 0x100, 11, thread=first),
             second: lambda: (title.event(kind, 7, 0x10000, 4096, extras, thread=second),
                              title.heap_free(7, 0x100, thread=second))}
    calls[1](), calls[2]()
    assert title.unfreed(allocators=["heap"]) == [0, 11]
    assert title.counts() == (0, 0, 0)


def test_marks_frames_and_the_peak_divide_events_of_equal_time(title):
    title.heap_alloc(5, 0x10, 1)
    title.mark(5, "m")
    title.heap_alloc(5, 0x20, 2)
    title.frame(5, 0)
    title.heap_alloc(5, 0x30, 4)
    title.heap_free(5, 0x10)
    title.mark(5, "m")
    title.heap_alloc(5, 0x40, 1)  # As high as the peak, but not first.
    assert title.unfreed(at_time="5ns") == []
    assert title.unfreed(at_time="mark:m") == [1]
    assert title.unfreed(at_time="frame:0") == [1, 2]
    assert title.unfreed(at_time="peak") == [1, 2, 4]
    assert title.unfreed(at_time="mark:m#2") == [0, 2, 4]
    assert title.unfreed(at_time="6ns") == title.unfreed(at_time="end") == [0, 2, 4, 1]
    between = {"from_time": "mark:m", "to_time": "mark:m#2"}
    assert title.totals(**between) == {"heap": (2, 6, 2, 6)}
    counters = title.ask(counters={"bucket_count": 1}, selection=between).counters[0]
    assert (counters.allocation_count, counters.free_count, counters.memory_usage) == ([2], [1], [7])


def test_the_peak_of_an_unused_allocator_is_the_start(title):
    title.custom_alloc(5, 1, 0, 8)
    assert title.unfreed(at_time="peak") == []
    assert title.unfreed(at_time="peak", allocators=["custom:1"]) == [8]


def test_the_latest_session_is_a_titles_own_once_its_goodbye_is_answered(server):
    messages = [pb.AgentMessage(begin={"kinds": pb.CAPTURE_HEAP}), pb.AgentMessage(goodbye={"time_ns": 1})]
    with Client(server.address) as client:
        for number in range(1, 11):
            with FakeAgent(server.address) as agent:
                agent.socket.sendall(b"".join(map(frame, messages)))
                agent.command("goodbye_received")
                assert client.ask(info={}).sessions[0].id == number


def test_a_gap_makes_uncertain_only_what_could_have_been_freed_in_it(title):
    title.heap_alloc(100, 0x10, 1)
    title.gap(200, 300, event_count=7)
    title.heap_alloc(400, 0x10, 2)
    title.heap_free(500, 0x99)

    def status(**selection):
        return title.ask(unfreed={}, selection=selection).status

    assert status().unfreed_uncertain and status(to_time="150ns").unfreed_uncertain
    assert not status(at_time="150ns").unfreed_uncertain and not status(from_time="350ns").unfreed_uncertain
    assert not status(from_time="350ns").complete and "7 events were lost" in status(from_time="350ns").warnings[0]
    assert title.frees(1) == [(400, 0x10, 1, pb.Free.KIND_SUPERSEDED)]
    assert title.counts() == (1, 1, 0) and title.info().lost_event_count == 7


def test_an_unknown_kind_of_event_is_stepped_over_with_a_warning(title):
    title.custom_alloc(1, 3, 0x10, 1, user_data=9)
    title.event(30, 2, 0x5000, 77, extras=(1, 2, 3, 4, 5, 6, 7))
    title.event(31, 3, 0x10, 1)
    title.custom_alloc(4, 3, 0x20, 2, user_data=8)
    answer = title.ask(allocations={})
    assert [(row.address, row.unfreed_bytes, row.user_data) for row in answer.allocations] == [(16, 1, 9), (32, 2, 8)]
    assert len(answer.status.warnings) == 1 and title.info().event_count == 2


def test_addresses_and_sizes_may_use_all_64_bits(title):
    title.heap_alloc(1, TOP - 1, 1)
    title.custom_alloc(2, 1, TOP - 100, 99, user_data=TOP - 1)
    title.custom_alloc(3, 2, 0, TOP - 1)
    title.mmap(4, TOP - 8192, 4096)
    title.custom_free(5, 1, TOP - 50, TOP - 1)  # It ends at the top, and does not wrap around.
    title.custom_free(6, 2, 1 << 62, 1 << 63)
    title.munmap(7, TOP - 8192, TOP - 1)
    rows = title.ask(allocations={}).allocations
    assert [(row.address, row.size, row.unfreed_bytes, row.user_data) for row in rows] == [
        (TOP - 1, 1, 1, 0), (TOP - 100, 99, 50, TOP - 1), (0, TOP - 1, (1 << 63) - 1, 0),
        (TOP - 8192, 4096, 0, 0), (TOP - 8192, 4096, 0, 0)]
    assert title.frees(3) == [(6, 1 << 62, 1 << 63, pb.Free.KIND_FREE)]
    assert title.totals(at_time="6ns")["custom:2"] == (1, TOP - 1, 1, TOP - 1)
    assert title.ask(counters={"bucket_count": 1}, selection={"allocators": ["custom:2"]}).counters[0].memory_usage \
        == [TOP - 1]
    assert title.json("show", 3)["size"] == TOP - 1


def test_the_longest_stretch_of_time_still_falls_into_the_right_buckets(title):
    title.heap_alloc(1, 0x10, 1)
    title.heap_alloc(1 << 61, 0x20, 2)
    title.heap_free((1 << 62) - 1, 0x10)
    counters = title.ask(counters={"bucket_count": 4}).counters[0]
    assert (counters.allocation_count, counters.free_count) == ([1, 0, 1, 0], [0, 0, 0, 1])
