"""Custom allocators: what a free takes, and which frees count as late."""
import random

import pytest

from harness.wire import pb

FREE, SUPERSEDED, LATE = pb.Free.KIND_FREE, pb.Free.KIND_SUPERSEDED, pb.Free.KIND_LATE
WINDOW_NS = 10 * 10**9


def race(title, *blocks):
    """Each block is made by a thread of its own: 1 at 1 ns, 2 at 2 ns and so on."""
    for number, (address, size) in enumerate(blocks, 1):
        title.custom_alloc(number, 1, address, size, thread=number)


@pytest.mark.parametrize("size", [64, 0])
def test_a_late_free_leaves_the_new_block_alone(title, size):
    race(title, (0, 64), (0, 64))
    title.custom_free(10, 1, 0, size)
    assert title.unfreed() == [0, 64] and title.frees(1) == [(10, 0, 64, LATE)]
    assert title.counts() == (0, 0, 1) and not title.info().warnings
    assert title.info().allocators[0].peak_bytes == 64


def test_the_thread_that_superseded_a_range_does_not_claim_it(title):
    race(title, (0, 64), (0, 64))
    title.custom_free(10, 1, 0, 64, thread=2)
    assert title.frees(1) == [(2, 0, 64, SUPERSEDED)] and title.frees(2) == [(10, 0, 64, FREE)]
    assert title.counts() == (0, 1, 0) and "heapwire_free_all" in title.info().warnings[0]


@pytest.mark.parametrize("delay_ns, unfreed, counts",
                         [(WINDOW_NS, [0, 64], (0, 0, 1)), (WINDOW_NS + 1, [0, 0], (0, 1, 0))])
def test_a_range_can_be_claimed_for_ten_seconds(title, delay_ns, unfreed, counts):
    race(title, (0, 64), (0, 64))
    title.custom_free(2 + delay_ns, 1, 0, 64)
    assert (title.unfreed(), title.counts()) == (unfreed, counts)


def test_the_oldest_range_is_claimed_first_and_only_once(title):
    race(title, (0, 64), (0, 64), (0, 64))
    for time_ns in (10, 11, 12, 13):
        title.custom_free(time_ns, 1, 0, 64, thread=9)
    assert [title.frees(number) for number in (1, 2, 3)] == \
        [[(10, 0, 64, LATE)], [(11, 0, 64, LATE)], [(12, 0, 64, FREE)]]
    assert title.counts() == (1, 0, 2)


def test_a_free_of_another_size_or_allocator_claims_nothing(title):
    race(title, (0, 64), (0, 64))
    title.custom_free(10, 2, 0, 64)
    title.custom_free(11, 1, 0, 16)
    assert title.unfreed() == [0, 48] and title.counts() == (1, 1, 0)


@pytest.mark.parametrize("size", [64, 0])
def test_a_late_free_also_ends_what_was_not_reused(title, size):
    race(title, (0, 64), (8, 8), (48, 32))
    title.custom_free(10, 1, 0, size)
    assert title.unfreed() == [0, 8, 32] and title.unfreed(at_time="10ns") == [40, 8, 32]
    assert title.frees(1) == [(10, 8, 24, LATE), (10, 0, 40, FREE)]
    assert title.counts() == (0, 0, 2)


def test_a_part_can_be_freed_late(title):
    race(title, (0, 64), (48, 8), (16, 8))
    title.custom_free(10, 1, 16, 8)
    assert title.unfreed() == [48, 8, 8]
    assert title.frees(1) == [(2, 48, 8, SUPERSEDED), (10, 16, 8, LATE)]


@pytest.mark.parametrize("old_size, new_size", [(64, 32), (0, 0)])
def test_the_free_of_a_new_block_that_looks_like_a_part_of_the_old_one_still_ends_it(title, old_size, new_size):
    race(title, (0, 64), (32, 32))
    title.custom_free(10, 1, 32, new_size, thread=3)
    title.custom_alloc(11, 1, 32, 16, thread=4)
    title.custom_free(12, 1, 0, old_size)
    assert title.unfreed() == [0, 0, 16] and title.counts()[:2] == (0, 0)


def test_a_block_that_was_freed_in_parts_takes_no_later_free(title):
    race(title, (0, 64), (32, 32))
    title.custom_free(10, 1, 32, 32)
    title.custom_free(11, 1, 0, 32)
    title.custom_free(12, 1, 32, 32, thread=2)
    title.custom_alloc(13, 1, 0, 64)
    title.custom_free(14, 1, 0, 64)
    assert title.frees(3) == [(14, 0, 64, FREE)] and title.counts() == (0, 0, 1)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("is_sized", [True, False])
def test_totals_are_exact_when_most_frees_of_a_crowded_pool_are_late(title, is_sized, seed):
    """Threads step in random order, as on many more cores than a test has. A thread records one step after it acts."""
    choose = random.Random(seed)
    used, live, pending, sizes = bytearray(256), [], {}, []
    for time_ns in range(1, 8008):
        thread = choose.randint(1, 8) if time_ns < 8000 else time_ns - 7999
        if thread in pending:
            is_free, address, size = pending.pop(thread)
            if is_free:
                title.custom_free(time_ns, 1, address, size * is_sized, thread=thread)
            else:
                title.custom_alloc(time_ns, 1, address, size, thread=thread)
                live.append((address, size))
                sizes.append(size)
        elif time_ns < 8000:
            if is_free := len(live) > choose.randrange(12):
                address, size = live.pop(choose.randrange(len(live)))
            else:
                size = choose.randint(1, 6)
                address = used.index(bytes(size))
            used[address:address + size] = bytes([not is_free]) * size
            pending[thread] = is_free, address, size
    assert title.totals() == {"custom:1": (len(sizes), sum(sizes), len(live), sum(size for _, size in live))}
    rows = title.ask(allocations={"unfreed_only": True}).allocations
    assert sorted((row.address, row.unfreed_bytes) for row in rows) == sorted(live)
    assert title.counts()[:2] == (0, 0) and title.counts()[2] > 300


def test_size_0_frees_the_newest_allocation_of_which_something_is_left(title):
    title.custom_alloc(1, 1, 0, 64)
    title.custom_free(2, 1, 0, 16)
    title.custom_alloc(3, 1, 0, 8)
    for time_ns in (4, 5, 6):
        title.custom_free(time_ns, 1, 0)
    assert title.frees(2) == [(4, 0, 8, FREE)] and title.frees(1) == [(2, 0, 16, FREE), (5, 16, 48, FREE)]
    assert title.counts() == (1, 0, 0)


@pytest.mark.parametrize("end", [lambda title: title.custom_free(3, 1, 8), lambda title: title.custom_free_all(3, 1)])
def test_an_empty_allocation_is_ended_by_size_0_or_a_reset(title, end):
    title.custom_alloc(1, 1, 8, 0)
    title.custom_free(2, 1, 0, 64)
    end(title)
    assert title.totals(at_time="3ns") == {"custom:1": (1, 0, 1, 0)} and title.totals() == {"custom:1": (1, 0, 0, 0)}
