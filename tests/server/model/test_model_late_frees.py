"""Custom allocators: what a free takes, and which frees count as late."""
import itertools
import os
import random

import pytest

from harness.wire import pb
from staged import Staged

FREE, SUPERSEDED, LATE = pb.Free.KIND_FREE, pb.Free.KIND_SUPERSEDED, pb.Free.KIND_LATE
WINDOW_NS = 10 * 10**9
SEED_COUNT = int(os.environ.get("HEAPWIRE_TEST_RUNS", 3))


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


@pytest.mark.parametrize("seed", range(SEED_COUNT))
@pytest.mark.parametrize("sized_share", [1, 0, 0.1, 0.5, 0.9])
def test_totals_are_exact_when_most_frees_of_a_crowded_pool_are_late(title, sized_share, seed):
    """Threads step in random order, as on many more cores than a test has. A thread records one step after it acts.
    Each pool stops after a few steps, since later frees can undo an error."""
    choose = random.Random(seed)
    clock, expected, kept = itertools.count(1), {}, []
    for pool in range(100):
        used, live, pending, sizes = bytearray(256), [], {}, []
        threads, most_live, largest = range(1, choose.randint(3, 12)), choose.choice((2, 12)), choose.choice((2, 6))
        turns = choose.choices(threads, [choose.choice((1, 1, 8)) for _ in threads], k=choose.choice((20, 60, 300)))
        for step, thread in enumerate([*turns, *threads]):
            if thread in pending:
                is_free, address, size = pending.pop(thread)
                if is_free:
                    title.custom_free(next(clock), pool, address, size * (choose.random() < sized_share), thread=thread)
                else:
                    title.custom_alloc(next(clock), pool, address, size, thread=thread)
                    live.append((address, size))
                    sizes.append(size)
            elif step < len(turns):
                if is_free := len(live) > choose.randrange(most_live):
                    address, size = live.pop(choose.randrange(len(live)))
                else:
                    size = choose.randint(1, largest)
                    address = used.index(bytes(size))
                used[address:address + size] = bytes([not is_free]) * size
                pending[thread] = is_free, address, size
        expected[f"custom:{pool}"] = len(sizes), sum(sizes), len(live), sum(size for _, size in live)
        kept += [(f"custom:{pool}", *block) for block in live]
    assert title.totals() == expected
    rows = title.ask(allocations={"unfreed_only": True}).allocations
    assert sorted((row.allocator, row.address, row.unfreed_bytes) for row in rows) == sorted(kept)
    assert title.counts()[:2] == (0, 0) and title.counts()[2] > 300
    assert title.info().complete and not title.info().warnings


def fight_over_a_few_bytes(title, choose, clock, base, sizes, offsets, sized_share):
    """Blocks come so thick that several of one size await their frees at one address. Each is released before the next
    one takes its bytes, by any thread, whose next call is the free. Returns the blocks that are kept."""
    threads, live, pending = range(1, choose.randint(3, 6)), [], {}
    address, size, left_count = None, None, choose.randint(3, 12)
    while left_count or pending:
        thread = choose.choice(threads)
        if thread in pending:
            start, length = pending.pop(thread)
            title.custom_free(next(clock), 1, start, length * (choose.random() < sized_share), thread=thread)
        elif left_count:
            if address is None:
                address, size = base + choose.choice(offsets), choose.choice(sizes)
            if in_the_way := [block for block in live if block[0] < address + size and address < sum(block)]:
                pending[thread] = in_the_way[0]
                live.remove(in_the_way[0])
            else:
                title.custom_alloc(next(clock), 1, address, size, thread=thread)
                live.append((address, size))
                address, left_count = None, left_count - 1
    return live


@pytest.mark.parametrize("seed", range(max(1, SEED_COUNT // 3)))
@pytest.mark.parametrize("sized_share", [1, 0, 0.5, 0.8])
@pytest.mark.parametrize("sizes, offsets",
                         [((16, 32, 64), (0,)), ((16, 32, 48), (0, 0, 16, 32)), ((16, 32), (0, 16))], ids=str)
def test_totals_are_exact_when_blocks_of_a_few_sizes_fight_over_a_few_bytes(title, sizes, offsets, sized_share, seed):
    choose, clock = random.Random(seed), itertools.count(1)
    kept = [block for base in range(0, 1500 * 256, 256)
            for block in fight_over_a_few_bytes(title, choose, clock, base, sizes, offsets, sized_share)]
    assert title.totals()["custom:1"][2:] == (len(kept), sum(size for _, size in kept))
    rows = title.ask(allocations={"unfreed_only": True}).allocations
    assert sorted((row.address, row.unfreed_bytes) for row in rows) == sorted(kept)
    assert title.counts()[:2] == (0, 0) and title.info().complete and not title.info().warnings


def test_a_free_takes_an_older_stand_in_before_a_newer_block_of_its_size(title):
    """Only thread 1's free would be left for the third block, which that thread superseded."""
    calls = [(3, 64), (2, 16), (2, -16), (1, 16), (1, 0), (1, 64), (2, 32), (3, -64), (1, -64)]
    for time_ns, (thread, size) in enumerate(calls, 1):
        (title.custom_alloc if size > 0 else title.custom_free)(time_ns, 1, 0, abs(size), thread=thread)
    assert title.unfreed() == [0, 0, 0, 0, 32] and title.counts()[:2] == (0, 0) and title.info().complete


@pytest.mark.parametrize("size_count", [3, 300])
def test_a_free_may_stay_away_while_its_address_is_used_again_and_again(title, size_count):
    title.custom_alloc(1, 1, 0, 1000, thread=9)
    for turn in range(600):
        title.custom_alloc(2 + 2 * turn, 1, 0, 1 + turn % size_count, thread=1)
        title.custom_free(3 + 2 * turn, 1, 0, thread=2)
    title.custom_free(2000, 1, 0, 1000, thread=9)
    title.custom_alloc(2001, 1, 0, 64)
    title.custom_free(2002, 1, 0, 1)
    assert title.totals()["custom:1"][2:] == (1, 63) and title.counts()[:2] == (0, 0)


def test_a_block_stands_in_for_ten_seconds(title):
    """The size-32 free ends a stand-in, and is of a part at the addresses whose race is longer ago."""
    for address in range(400):
        start_ns = 3 * address + (address >= 100) * WINDOW_NS
        title.custom_alloc(start_ns, 1, address * 64, 32, thread=1)
        title.custom_alloc(start_ns + 1, 1, address * 64, 64, thread=2)
        title.custom_free(start_ns + 2, 1, address * 64, thread=3)
    for address in reversed(range(400)):
        title.custom_free(WINDOW_NS + 2000 - address, 1, address * 64, 32, thread=1)
    assert title.totals()["custom:1"][2:] == (100, 100 * 32)


def test_an_arena_that_was_reset_may_free_a_part_as_large_as_a_block_that_it_freed_with_size_0(title):
    title.custom_alloc(1, 1, 0, 8)
    title.custom_alloc(2, 1, 0, 16)
    title.custom_free(3, 1, 0)
    title.custom_alloc(4, 1, 0, 64)
    title.custom_free(5, 1, 0, 16)
    assert title.unfreed() == [0, 0, 48] and title.info().complete


def free_by_address_first(title):
    """The size-0 free was that of the second block, which only the first one's free shows."""
    race(title, (0, 32), (0, 64), (0, 48))
    title.custom_free(10, 1, 0, thread=4)
    title.custom_free(11, 1, 0, 32, thread=5)


def free_what_looks_like_a_part_first(title):
    race(title, (0, 64), (32, 32), (64, 48))
    title.custom_free(10, 1, 32, 32, thread=4)
    title.custom_free(11, 1, 0, thread=5)


both_mixed_races = pytest.mark.parametrize("mixed_race", [free_by_address_first, free_what_looks_like_a_part_first])


@both_mixed_races
def test_a_pool_that_frees_only_whole_blocks_may_mix_the_forms(title, mixed_race):
    mixed_race(title)
    title.custom_alloc(20, 2, 0, 64)
    title.custom_free(21, 2, 0, 16)  # Another pool's habits have no bearing.
    assert title.unfreed() == [0, 0, 48, 48] and title.counts()[:2] == (0, 0) and title.info().complete


@both_mixed_races
@pytest.mark.parametrize("time_ns", [0, 20])
def test_the_session_says_so_if_such_a_pool_also_frees_parts(title, mixed_race, time_ns):
    """Its sized free may then as well have been of a part, whether the pool shows that before or after."""
    def free_a_part():
        title.custom_alloc(time_ns, 1, 1000, 64, thread=9)
        title.custom_free(time_ns, 1, 1000, 16, thread=9)

    for step in (mixed_race, lambda _: free_a_part())[::1 if time_ns else -1]:
        step(title)
    answer = title.json("unfreed")
    assert (answer["complete"], answer["unfreed_uncertain"], answer["caveats"]) == (False, True, ["frees_ambiguous"])


def fight_over_parts(title, choose):
    """As fight_over_a_few_bytes(), but any run of a block's cells may be released. Returns the bytes that are kept."""
    cell_bytes, clock, owners, pending, left_count = 16, itertools.count(1), [None] * 4, {}, choose.randint(2, 6)
    while left_count or pending:
        thread = choose.randint(1, 3)
        start, end = sorted(choose.sample(range(len(owners) + 1), 2))
        call = (1, start * cell_bytes, (end - start) * cell_bytes)
        if thread in pending:
            title.custom_free(next(clock), *pending.pop(thread), thread=thread)
        elif left_count and len(set(owners[start:end])) == 1:
            if owners[start]:
                pending[thread] = call
            else:
                title.custom_alloc(next(clock), *call, thread=thread)
            owners[start:end] = [None if owners[start] else left_count] * (end - start)
            left_count -= bool(owners[start])
    return cell_bytes * sum(map(bool, owners))


def test_a_pool_whose_frees_of_parts_race_is_exact_or_says_that_it_is_not(module_server):
    outcomes = set()
    for seed in (*range(10 * SEED_COUNT), 518, 1567, 3642, 5399):  # The last have rare kinds of race.
        with Staged(module_server) as title:
            kept_bytes = fight_over_parts(title, random.Random(seed))
            is_exact, is_complete = sum(title.unfreed()) == kept_bytes, title.info().complete
        assert is_exact or not is_complete, seed
        outcomes.add((is_exact, is_complete))
    assert outcomes >= {(True, True), (False, False)}


def test_a_late_part_that_no_newer_block_resembles_leaves_no_doubt(title):
    race(title, (0, 64), (32, 48))
    title.custom_free(10, 1, 32, 32)
    title.custom_free(11, 1, 0)
    assert title.unfreed() == [0, 48] and title.info().complete


def test_a_part_is_a_part_once_every_block_at_its_address_has_been_freed(title):
    race(title, (0, 32), (0, 64))
    title.custom_free(10, 1, 0)
    title.custom_free(11, 1, 0, thread=2)
    title.custom_alloc(12, 1, 0, 64)
    title.custom_free(13, 1, 0, 32)
    assert title.unfreed() == [0, 0, 32] and title.info().complete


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


def freed_bytes(title, **selection):
    return sum(node.totals.freed_bytes for node in title.ask(tree={"frees": True}, selection=selection).nodes
               if node.kind == pb.TreeNode.KIND_ALLOCATOR)


def test_a_lifetime_leaves_the_time_of_each_free_its_own(title):
    title.custom_alloc(1, 1, 0, 64)
    title.custom_free(10, 1, 0, 24)
    title.custom_free(100, 1, 24, 40)
    for times, want in ({"freed_to_time": "50ns"}, 24), ({"freed_from_time": "50ns"}, 40), ({}, 64):
        assert freed_bytes(title, lifetime_ns={"min": 99, "max": 99}, **times) == want


def test_a_folded_late_free_stands_only_in_the_way_of_its_own_allocator(module_server):
    second = 10**9
    with Staged(module_server, begin={"keep": b"2s"}) as title:
        race(title, (0, 64), (0, 64))
        for tick in range(1, 90_000):
            title.heap_alloc(tick * 100_000, 0x1000, 16)
            title.heap_free(tick * 100_000 + 5, 0x1000)
            if tick % 1000 == 0:
                title.flush()
        title.custom_free(9 * second, 1, 0, 64)
        assert title.info().window_from_ns and title.counts() == (0, 0, 1)
        selection = {"from_time": "8s", "lifetime_ns": {"min": 5, "max": 5}}
        assert "a late free" in title.ask(tree={"frees": True}, selection=selection, may_fail=True).error.message
        assert freed_bytes(title, allocators=["heap"], **selection) == 16 * 10_000
