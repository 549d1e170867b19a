"""Which stacks `growth` ranks as growers, on series that are made to order."""
import random
import re

import pytest

from harness.wire import pb

SECOND = 10**9


def play(title, *series, mark="reload", stacks=None):
    """Makes one stack per series, whose live bytes are its values at 1 s, 2 s, ..., and frees everything at the end."""
    count = len(series[0])
    for step in range(count + 1):
        time_ns = (step + 1) * SECOND
        for index, values in enumerate(series):
            address = 0x1000 * (index + 1)
            if step and values[step - 1]:
                title.heap_free(time_ns - 1, address)
            if step < count and values[step]:
                frames = stacks[index] if stacks else [0x10 * (index + 1)]
                title.heap_alloc(time_ns - 1, address, values[step], stack=title.stack(*frames))
        if step < count:
            title.mark(time_ns, mark)


@pytest.mark.parametrize("every", ["mark:reload", "1s"])
@pytest.mark.parametrize("values, trend", [
    ([10, 20, 30], "steady"),
    ([0, 1, 2, 3, 4, 5], "steady"),
    ([8, 16, 32, 32, 64, 64, 64, 64, 128, 128], "uneven"),  # An array that doubles.
    ([10, 30, 25, 45, 40, 60], "uneven"),  # A leak under noise.
    ([0, 0, 0, 0, 10, 20], "uneven"),  # A leak that starts late.
    ([0, 900, 900, 900, 900, 900], "none"),  # A cache that fills once,
    ([0, 0, 0, 0, 900, 900], "none"),  # also late,
    ([300, 600, 900, 900, 900, 900], "none"),  # or by steps.
    ([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 10, 10, 10, 10, 10], "none"),  # A warm-up that ends in the later half.
    ([1, 3, 2, 3, 1, 2, 52, 53, 51, 53, 52, 51], "none"),  # One step under noise.
    ([10, 50, 10, 50, 10, 60], "none"),  # Levels of different sizes.
    ([30, 20, 10], "none"),
    ([7, 7, 7], "none"),
    ([10, 20], "none"),
])
def test_trend_follows_the_rule(title, every, values, trend):
    play(title, values)
    answer = title.json("growth", "--every", every, "--to", f"{len(values)}s")
    (stack,) = answer["stacks"]
    assert (stack["live_bytes"], stack["trend"]) == (values, trend)
    assert stack["growth_per_cycle"] == int((values[-1] - values[0]) / (len(values) - 1))
    assert stack["growing_cycle_count"] == sum(after > before for before, after in zip(values, values[1:]))
    assert answer["times_ns"] == [(step + 1) * SECOND for step in range(len(values))]
    assert any("takes 3 moments" in warning for warning in answer["warnings"]) == (len(values) < 3)
    assert title.totals()["heap"][3] == 0


def test_leaks_under_noise_are_the_only_growers_among_stacks_with_the_same_noise(title):
    choose = random.Random(1)
    series = [[choose.randrange(100 << 10) + leak_bytes * cycle for cycle in range(1000)]
              for leak_bytes in [10 << 10] * 4 + [0] * 4]
    play(title, *series)
    stacks = title.json("growth", "--every", "mark:reload")["stacks"]
    assert [stack["trend"] for stack in stacks] == ["uneven"] * 4 + ["none"] * 4
    assert sorted(stack["live_bytes"] for stack in stacks[:4]) == sorted(series[:4])


def test_a_small_steady_grower_ranks_above_a_large_uneven_one_and_a_larger_cache(title):
    cache, uneven, slow, fast = [0, 9000, 9000, 9000], [100, 200, 200, 400], [1, 2, 3, 4], [5, 10, 15, 20]
    play(title, cache, uneven, slow, fast)
    assert [stack["live_bytes"] for stack in title.json("growth", "--every", "mark:reload")["stacks"]] == \
        [fast, slow, uneven, cache]
    text = title.server.cli("growth", title.session, "--every", "mark:reload").stdout
    assert "#1  heap: +5 B per cycle, grew in 3 of 3" in text and "game+0x10" not in text
    assert "at 4 moments" in text and "No other stack keeps growing" in text
    assert "game+0x10" in title.server.cli("growth", title.session, "--every", "mark:reload", "--all").stdout


def test_both_ends_of_the_range_count_and_what_was_made_before_it_is_live(title):
    title.heap_alloc(1, 0x9000, 77, stack=title.stack(0x900))
    play(title, [1, 2, 3, 4, 5])
    answer = title.json("growth", "--every", "mark:reload", "--from", "mark:reload#2", "--to", "mark:reload#4")
    assert [stack["live_bytes"] for stack in answer["stacks"]] == [[2, 3, 4], [77, 77, 77]]


def test_a_gap_before_the_range_makes_live_bytes_uncertain(title):
    title.gap(10, 20, 5)
    play(title, [1, 2, 3, 4])
    assert title.json("growth", "--every", "mark:reload", "--from", "2s")["unfreed_uncertain"]


@pytest.mark.parametrize("arguments, status, message", [
    ((), 2, "--every"),
    (("--every", "reload"), 2, "give mark:NAME"),
    (("--every", "0s"), 2, "is no cycle"),
    (("--every", "1ns"), 3, "over 100000 moments"),
    (("--every", "mark:load"), 3, 'no mark "load"; it has "reload"'),
    (("--every", "mark:reload#2"), 2, "leave out the #N"),
    (("--every", "1s", "--min-size", "1"), 2, "--min-size"),
])
def test_bad_request_is_refused_with_its_cause(title, arguments, status, message):
    play(title, [1, 2, 3])
    title.info()
    assert message in title.server.cli("growth", title.session, *arguments, status=status).stderr


def test_windows_heaps_grow_apart(title):
    for step in range(3):
        title.heap_alloc(step * 10 + 1, 0x1000 + step * 16, 8, heap=0x10, stack=title.stack(0x10))
        title.mark(step * 10 + 2, "reload")
    (row,) = title.ask(growth={"every": "mark:reload"}, selection={"allocators": ["heap"]}).growth
    assert (row.allocator, list(row.live_bytes), row.trend) == ("heap:0x10", [8, 16, 24], pb.Growth.TREND_STEADY)


@pytest.mark.parametrize("series, trend", [
    ([[10, 0, 30, 0, 50, 0], [0, 20, 0, 40, 0, 60]], "steady"),  # Two callers grow one array in turn,
    ([[10, 0, 0, 0], [0, 20, 0, 0], [0, 0, 30, 0], [0, 0, 0, 40]], "steady"),  # or each does so once,
    ([[8, 0, 0, 32, 0, 0, 0, 128], [0, 16, 16, 0, 64, 64, 64, 0]], "uneven"),  # or it doubles.
    ([[10, 0, 10, 0, 10, 0], [0, 10, 0, 10, 0, 10]], None),  # They only take turns.
    ([[0, 900, 900, 900, 900, 900], [0, 0, 0, 0, 900, 900]], None),  # Two caches.
])
def test_stacks_that_grow_only_together_are_a_group(title, series, trend):
    play(title, *series, stacks=[(0x10, 0x20, 0x100 + i, 0x30) for i in range(len(series))])
    answer = title.json("growth", "--every", "mark:reload")
    assert sorted(stack["live_bytes"] for stack in answer["stacks"]) == sorted(series)
    assert {stack["trend"] for stack in answer["stacks"]} == {"none"}
    found = [(g["trend"], g["live_bytes"], g["stack_count"], [f["name"] for f in g["stack"]]) for g in answer["groups"]]
    shared = ["game+0x10", "game+0x20"]
    assert found == ([(trend, [sum(values) for values in zip(*series)], len(series), shared)] if trend else [])


def test_a_group_shares_all_the_frames_it_can_and_is_ranked_among_the_stacks(title):
    play(title, [10, 0, 30, 0], [0, 20, 0, 40], [500, 0, 500, 0], [1, 2, 3, 4], [100, 200, 300, 400],
         stacks=[(0x10, 0x20, 0x31), (0x10, 0x20, 0x32), (0x10, 0x21), (0x10, 0x20, 0x33), (0x11,)])
    (group,) = title.json("growth", "--every", "mark:reload")["groups"]
    assert (group["live_bytes"], group["stack_count"], len(group["stack"])) == ([10, 20, 30, 40], 2, 2)
    text = title.server.cli("growth", title.session, "--every", "mark:reload").stdout
    assert re.findall(r"heap: \+(\d+) B per cycle|in (2) stacks together", text) == [
        ("100", ""), ("10", ""), ("", "2"), ("1", "")]
