"""How often estimates, their errors and the judgements on them are right, over seeded samples through a collector.

Stacks are sampled independently, so each is a trial of its own. With -s the tests print the rates that
docs/sampling.md gives, and SAMPLING_ROUNDS=N runs N times as many trials.
"""
import collections
import json
import os
import statistics

import pytest

from harness import cli, paths
from harness.wire import Client
from sampled_title import Title, stack_number

ROUNDS = int(os.environ.get("SAMPLING_ROUNDS", "1"))
INTERVAL = 4096


def report(what, hits, trials):
    print(f"{what}: {hits} of {trials}, {100 * hits / trials:.1f}%")
    return hits / trials


def least_rate(rate, trials):
    """Three standard deviations below it."""
    return rate - 3 * (rate * (1 - rate) / trials) ** 0.5


@pytest.mark.parametrize("trials, count, sizes", [
    (1000, 25, [16]), (1000, 256, [16]), (1000, 768, [16]), (1000, 1024, [16]), (1000, 2560, [16]), (400, 6400, [64]),
    (20, 64000, [192]), (1000, 1, [INTERVAL]), (1000, 1, [3 * INTERVAL]), (1000, 3, [4 * INTERVAL]),
    (1000, 25, [6 * INTERVAL]), (150, 300, [8 * INTERVAL]), (1000, 3, [96, INTERVAL - 96]),
    (300, 100, [96, INTERVAL - 96]), (300, 40, [8, 8, 8, 5 * INTERVAL])])
def test_the_truth_lies_within_the_error_which_is_not_much_wider_than_it_must_be(server, trials, count, sizes):
    rows = []
    for seed in range(ROUNDS):
        title = Title(server, INTERVAL, seed)
        for stack in range(1, trials + 1):
            title.allocate(stack, count, *sizes)
        session = title.end()
        with Client(server.address) as client:
            rows += [row.totals for row in client.ask(session=session, unfreed={}).stacks]
            nothing = client.ask(session=session, unfreed={}, selection={"to_time": "start"}).allocators[0].totals
    trials *= ROUNDS
    rows += [nothing] * (trials - len(rows))
    for figure, truth in ("unfreed_bytes", count * sum(sizes)), ("unfreed_count", count * len(sizes)):
        values = [getattr(row, figure) for row in rows]
        hits = sum(abs(getattr(row, figure) - truth) <= getattr(row, figure + "_error") for row in rows)
        assert report(f"{figure} of {count} x {sizes}", hits, trials) >= least_rate(0.95, trials)
        assert abs(statistics.fmean(values) - truth) <= 4 * statistics.stdev(values) / trials ** 0.5 + 0.01 * truth
    # No variance is above the truth times the interval, and without any sample it takes 3 intervals to reach 95%.
    widest = 2 * (count * sum(sizes) * INTERVAL) ** 0.5 + 4 * INTERVAL
    assert statistics.median(row.unfreed_bytes_error for row in rows) <= widest


def test_the_totals_of_a_real_title_lie_within_the_error(server):
    trials, hits = 10 * ROUNDS, collections.Counter()
    for seed in range(1, trials + 1):
        done = server.cli.record(paths.program("churn"), 100000, flags=["--sample", "2KiB"],
                                 env={"HEAPWIRE_SAMPLE_SEED": seed})
        assert "not known: the heap was sampled" in done.stderr
        truth = json.loads(done.stdout.splitlines()[-1])
        answer = server.cli.json("unfreed", "--filter", "churn_allocate", "--limit", 1)
        assert answer["complete"] and answer["caveats"] == ["sampled"]
        heap = cli.allocator(answer, "heap")
        hits.update(key for key in cli.TOTALS if abs(heap[key] - truth[key]) <= heap[key + "_error"])
    for key in cli.TOTALS:
        assert report(f"{key} of churn", hits[key], trials) >= least_rate(0.95, trials)


def test_the_peak_of_a_level_curve_is_too_high_by_less_than_its_error(server):
    truth, heaps = 50 * INTERVAL, []
    for seed in range(15 * ROUNDS):
        title, live = Title(server, INTERVAL, seed), collections.deque()
        for _ in range(500):
            if len(live) == 10:
                title.free(live.popleft())
            live.append(title.allocate(1, truth // 640, 64))
        heaps.append(cli.allocator(server.cli.json("info", title.end()), "heap"))
    print("mean peak over the truth:", statistics.fmean(heap["peak_bytes"] for heap in heaps) / truth)
    assert all(heap["peak_bytes"] > truth for heap in heaps)
    hits = sum(heap["peak_bytes"] - truth <= heap["peak_bytes_error"] < truth for heap in heaps)
    assert report("peaks", hits, len(heaps)) >= 0.9


def many_stacks(server, interval, seed, grown=()):
    """100 stacks, from a fraction of INTERVAL to 30 times it. Those in `grown` get 100 times it more."""
    title = Title(server, interval, seed)
    for stack in range(1, 101):
        size = [512, 1024, 3 * INTERVAL][stack % 3]
        title.allocate(stack, max((1 + stack * stack * 12) // size, 1), size)
        if stack in grown:
            title.allocate(stack, 100 * INTERVAL // 1024, 1024)
    return title.end()


@pytest.mark.parametrize("before, after", [(INTERVAL, INTERVAL), (INTERVAL // 4, INTERVAL), (0, INTERVAL)])
def test_diff_finds_the_stacks_that_changed_and_no_others(server, before, after):
    grown, false_count, found_count, trials = range(5, 101, 10), 0, 0, 8 * ROUNDS
    for seed in range(trials):
        pair = many_stacks(server, before, 2 * seed), many_stacks(server, after, 2 * seed + 1, grown)
        answer = server.cli.json("diff", *(pair if seed % 2 else reversed(pair)))
        listed = {stack_number(row["stack"][0]["name"]) for row in answer["stacks"]}
        false_count += bool(listed - set(grown))
        found_count += len(listed & set(grown))
    assert report(f"diffs with a false change, {before} and {after}", false_count, trials) <= 0.02
    assert report("changes found", found_count, trials * len(grown)) >= 0.9


def level(title, stack, live, cycle):
    """Holds 40 intervals, and replaces a fifth of them in each cycle."""
    for _ in range(1 if cycle else 5):
        live.append(title.allocate(stack, 64, 512))
    if cycle:
        title.free(live.pop(0))


def cache(title, stack, live, cycle):
    """Fills to 120 intervals in four cycles, and then replaces a quarter in each."""
    live.append(title.allocate(stack, 240, 512))
    if len(live) > 4:
        title.free(live.pop(0))


def step(title, stack, live, cycle):
    level(title, stack, live, cycle)
    if cycle == 1 + stack % 11:
        title.allocate(stack, 800, 512)


def leak(title, stack, live, cycle):
    """Loses 5 intervals in each cycle, beside 100 that it holds throughout."""
    title.allocate(stack, 40 if cycle else 800, 512)


def leak_under_noise(title, stack, live, cycle):
    level(title, stack, live, cycle)
    title.allocate(stack, 96, 512)


def test_growth_finds_leaks_and_takes_no_turnover_for_one(server):
    shapes, count, growers = [level, cache, step, leak, leak_under_noise], 40, collections.Counter()
    for seed in range(ROUNDS):
        title, live = Title(server, INTERVAL, seed), collections.defaultdict(list)
        for cycle in range(12):
            for stack in range(count * len(shapes)):
                shapes[stack // count](title, stack + 1, live[stack], cycle)
            title.mark()
        for row in server.cli.json("growth", title.end(), "--every", "mark:cycle")["stacks"]:
            growers[shapes[(stack_number(row["stack"][0]["name"]) - 1) // count]] += row["trend"] != "none"
    rates = {shape: report(f"{shape.__name__} grows", growers[shape], count * ROUNDS) for shape in shapes}
    assert rates[level] == 0 and rates[cache] <= 0.05 and rates[step] <= 0.1
    assert rates[leak] >= 0.9 and rates[leak_under_noise] >= 0.85


def test_check_is_over_or_within_only_where_the_sample_can_tell(server):
    def record(seed, intervals):
        title = Title(server, INTERVAL, seed)
        title.allocate(1, intervals * 64, 64)
        return title.end()

    def status(*arguments):
        return server.cli("check", *arguments, status=None).returncode

    trials, seen = 8 * ROUNDS, collections.defaultdict(collections.Counter)
    for seed in range(trials):
        first, second, grown = record(3 * seed, 400), record(3 * seed + 1, 400), record(3 * seed + 2, 560)
        for limit in 300, 400, 520:
            seen[limit][status(first, "--max-unfreed", f"heap={limit * INTERVAL}")] += 1
        same = server.cli("check", second, "--baseline", first, status=None)
        seen["same"][same.returncode] += 1
        seen["doubt"]["could hide a growth of up to" in " ".join((same.stdout + same.stderr).split())] += 1
        seen["room"][status(second, "--baseline", first, "--max-growth", "40%")] += 1
        seen["grown"][status(grown, "--baseline", first)] += 1
    print({case: dict(statuses) for case, statuses in seen.items()})
    for case, expected in (300, 1), (400, 3), (520, 0), ("same", 0), ("doubt", True), ("room", 0), ("grown", 1):
        assert seen[case][expected] >= 0.85 * trials, case
    assert not seen[300][0] + seen[520][1] + seen["room"][1] and seen["same"][1] <= 0.02 * trials
