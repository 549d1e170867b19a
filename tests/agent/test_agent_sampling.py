"""A sampled capture has each block with the probability that theory gives, and exactly the frees of those blocks.

Counts must lie within 5 standard deviations, which a right one misses once in 1.7 million times.
"""
import collections
import math
import subprocess

import pytest

from harness import paths, qemu, wait_until
from harness import wine as windows
from harness.cli import Heapwire
from harness.wire import pb
from rig import allocations, functions, preload, run, title

LEDGER = paths.SOURCE / "tests/agent/titles/sampled_ledger.c"
LEDGER_INTERVAL = 16384
HEAP_KIND = 1
BY_HEAP = 1 << 32


def sampling(interval, seed=1, **more):
    return {"HEAPWIRE_SAMPLE": interval, "HEAPWIRE_SAMPLE_SEED": seed, **more}


def chance(size, interval):
    return -math.expm1(-max(size, 1) / interval)


def assert_likely(count, chances):
    """`count` of independent trials with these chances have succeeded."""
    mean, variance = sum(chances), sum(p * (1 - p) for p in chances)
    assert abs(count - mean) <= 5 * math.sqrt(variance) + 1, f"{count} is far from {mean:.1f}"


def picks(rig, capture):
    """For each address that the title printed, whether its block is in the sample."""
    live = {event.address for event in capture.replay_heap()[0]}
    return [int(line) in live for line in rig.done.stdout.split()]


def with_bump_allocator(is_patched=False):
    """An allocator that comes ahead of the agent is patched."""
    libraries = [paths.AGENT, paths.program("libagent_sampled_bump.so")]
    return ":".join(map(str, reversed(libraries) if is_patched else libraries))


@pytest.mark.parametrize("interval, count, sizes", [
    (1, 20000, [0, 1, 2, 3]), (3, 20000, [1, 2]), (64, 60000, [0, 1, 16, 47, 64, 200]), (4096, 40000, [96, 4000]),
    (4096, 20000, [4096]), (512 << 10, 4000, [128 << 10, 384 << 10]), (1 << 30, 600, [256 << 20])])
def test_each_allocation_is_picked_independently_with_the_chance_of_its_size(rig, interval, count, sizes):
    capture = rig.record("sampled", "cycle", count, *sizes, **sampling(interval))
    assert capture.begin.sample_bytes == interval and not capture.begin.realloc_kinds & HEAP_KIND
    picked = picks(rig, capture)
    chances = [chance(sizes[i % len(sizes)], interval) for i in range(count)]
    for first in range(len(sizes)):
        assert_likely(sum(picked[first::len(sizes)]), chances[first::len(sizes)])
    for distance in range(1, 2 * len(sizes) + 1):
        firsts = [i for i in range(count - distance) if i // distance % 2 == 0]  # So that no two pairs share a block.
        assert_likely(sum(picked[i] and picked[i + distance] for i in firsts),
                      [chances[i] * chances[i + distance] for i in firsts])


def test_a_refused_call_does_not_change_the_chance_of_the_next(rig):
    capture = rig.record("sampled", "cycle", 10000, 4999, 2000, **sampling(4096, LD_PRELOAD=with_bump_allocator()))
    assert [event.size for event in capture.of_kind(pb.EVENT_ALLOC_FAILED)] == [4999] * 5000
    assert_likely(len(allocations(capture, 2000)), [chance(2000, 4096)] * 5000)


def test_the_first_allocation_of_a_thread_is_like_any_other(rig):
    capture = rig.record("sampled", "short_threads", 1500, **sampling(32768))
    assert_likely(sum(picks(rig, capture)), [chance(7001, 32768)] * 1500)


@pytest.mark.parametrize("name", ["heap", "heap_early"])
def test_the_first_allocation_of_the_process_is_like_any_other(rig, name):
    assert not rig.record(name, "family", **sampling("1GiB")).of_kind(pb.EVENT_HEAP_ALLOC, pb.EVENT_HEAP_FREE)


def samples_of_relatives(rig, **settings):
    """The sizes that each thread of each process has in the sample."""
    earlier = len(rig.listener.captures)
    sizes = collections.defaultdict(list)
    for number, capture in enumerate(rig.record_all(title("sampled"), "relatives", HEAPWIRE_CHILDREN=1, **settings)):
        assert not capture.replay_heap()[1]
        for event in allocations(capture, *range(7001, 7201)) if number >= earlier else ():
            sizes[number, event.thread].append(event.size)
    return [tuple(each) for each in sizes.values()]


def test_runs_threads_and_children_each_have_their_own_sample(rig):
    samples = [*samples_of_relatives(rig, HEAPWIRE_SAMPLE=10000), *samples_of_relatives(rig, HEAPWIRE_SAMPLE=10000)]
    assert len(set(samples)) == 8
    assert_likely(sum(map(len, samples)), [chance(size, 10000) for size in range(7001, 7201)] * 8)


def test_a_seed_repeats_the_sample_of_the_first_process(rig):
    first, again, other = (samples_of_relatives(rig, **sampling(10000, seed)) for seed in (7, 7, 8))
    assert first[:2] == again[:2] and len({*first, *again, *other}) == 10


def assert_all_were_freed(rig, capture, interval):
    live, unmatched = capture.replay_heap()
    assert not unmatched and not [event for event in live if event.size in (201, 207, 333)]
    made, handled = map(int, rig.done.stdout.split())
    for size, count in {201: made - handled, 207: handled, 333: (made + 2) // 3}.items():
        assert_likely(len(allocations(capture, size)), [chance(size, interval)] * count)


@pytest.mark.parametrize("allocator", [None, "libjemalloc.so.2"])
def test_blocks_that_pass_between_threads_are_freed_exactly(rig, allocator):
    assert_all_were_freed(rig, rig.record("sampled", "passing", **sampling(600, LD_PRELOAD=preload(allocator))), 600)


@pytest.mark.parametrize("is_patched", [False, True])
@pytest.mark.parametrize("scene", ["interrupted", "stepped"])
def test_blocks_of_a_signal_handler_are_sampled_and_freed_exactly(rig, scene, is_patched):
    capture = rig.record("sampled", scene, **sampling(1000, LD_PRELOAD=with_bump_allocator(is_patched)))
    assert_all_were_freed(rig, capture, 1000)


@pytest.mark.parametrize("is_patched", [False, True])
def test_an_exact_capture_has_each_call_once_whatever_instruction_a_signal_follows(rig, is_patched):
    capture = rig.record("sampled", "stepped", LD_PRELOAD=with_bump_allocator(is_patched))
    assert not capture.replay_heap()[1]
    made, handled = map(int, rig.done.stdout.split())
    assert [len(allocations(capture, size)) for size in (201, 207, 333)] == [made - handled, handled, (made + 2) // 3]


def story(capture):
    """The lines that sampled_ledger.c would print of the capture's blocks. Every free must match one."""
    live, lines = {}, []
    for event in capture.events:
        extras = (*event.extras, 0, 0, 0)
        if event.kind == pb.EVENT_HEAP_ALLOC:
            assert event.address not in live and extras[2] != 1
            live[event.address] = [event.size, extras[0] or extras[2]]
            lines.append(("made", event.size))
        elif event.kind == pb.EVENT_HEAP_FREE:
            lines.append(("freed", live.pop(event.address)[0]))
        elif event.kind == pb.EVENT_ALLOC_FAILED and event.size == 1 << 60 and extras[0] == pb.FAILED_HEAP:
            lines.append(("failed", 0))
        elif event.kind in (pb.EVENT_ARENA_FREE, pb.EVENT_HEAP_DESTROY, pb.EVENT_ARENA_FORGET):
            for address in [address for address, (_, owner) in live.items() if owner == extras[0]]:
                if event.kind == pb.EVENT_ARENA_FORGET:
                    live[address][1] = 0
                else:
                    lines.append(("ended", live.pop(address)[0]))
    return lines


def assert_is_sample_of_ledger(capture, output, in_order=("made", "freed", "failed")):
    """Blocks that end with their owner do so in no order."""
    assert capture.goodbye is not None and not capture.gaps
    ledger = [(what, int(size)) for what, size in map(str.split, output.splitlines())]
    made = {size for what, size in ledger if what == "made"}
    told = [(what, size) for what, size in story(capture) if size in made or what == "failed"]
    picked = {size for what, size in told if what == "made"}
    expected = [(what, size) for what, size in ledger if size in picked or what == "failed"]
    assert sorted(told) == sorted(expected)
    assert [line for line in told if line[0] in in_order] == [line for line in expected if line[0] in in_order]
    assert_likely(len(picked), [chance(size, LEDGER_INTERVAL) for size in made])


def build_ledger(folder, compiler, *flags):
    subprocess.run([compiler, "-O1", "-fno-builtin", LEDGER, *flags, "-lstdc++", "-o", folder / "ledger"], check=True)
    return folder / "ledger"


@pytest.mark.parametrize("flags", [
    "", "-ltcmalloc_minimal", "-DJEMALLOC -ljemalloc", "-DJEMALLOC -l:libjemalloc_pic.a -lm", "-DMIMALLOC -lmimalloc"])
def test_every_call_of_an_allocator_is_sampled_and_every_free_and_failure_matches(rig, tmp_path, flags):
    capture, = rig.record_all(build_ledger(tmp_path, "gcc", *flags.split()), **sampling(LEDGER_INTERVAL))
    assert_is_sample_of_ledger(capture, rig.done.stdout)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("flags", ["-fsanitize=address", "-fsanitize=leak -DONLY_MALLOC"])
def test_the_same_holds_under_a_sanitizer(rig, tmp_path, flags):
    capture, = rig.record_all(build_ledger(tmp_path, "gcc", *flags.split()), "none fails", **sampling(LEDGER_INTERVAL))
    assert_is_sample_of_ledger(capture, rig.done.stdout, in_order=["freed"])  # Its realloc may free last.


@pytest.mark.kit
@pytest.mark.no_sanitizer
def test_the_same_holds_on_arm(rig, tmp_path):
    arm = Heapwire(qemu.machine(tmp_path / "arm"))
    done = arm("-E", f"LD_PRELOAD={qemu.kit_file('lib/libheapwire.so')}",
               build_ledger(tmp_path, "aarch64-linux-gnu-gcc"),
               env=sampling(LEDGER_INTERVAL, HEAPWIRE_COLLECTOR=rig.listener.address))
    assert_is_sample_of_ledger(*rig.listener.settle(), done.stdout)


@pytest.mark.kit
@pytest.mark.no_sanitizer
def test_the_same_holds_for_the_heaps_of_windows(rig, wine, tmp_path):
    done = wine.record(rig.listener, windows.build(tmp_path / "ledger.exe", LEDGER, "-fno-builtin"),
                       flags=["--sample", LEDGER_INTERVAL], env={"HEAPWIRE_SAMPLE_SEED": 1})
    assert_is_sample_of_ledger(*rig.listener.settle(), done.stdout)


def start_holding(rig, spawn, *arguments, **settings):
    holder = spawn(title("sampled"), "hold", *arguments, env=rig.settings(**sampling(1, **settings)),
                   stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert holder.stdout.readline() == "held\n"
    return holder


def finish_holding(rig, holder):
    holder.communicate("\n", timeout=60)
    assert holder.returncode == 0
    capture, = rig.listener.settle()
    return capture


def test_a_block_that_a_full_buffer_dropped_has_no_free(rig, spawn):
    holder = start_holding(rig, spawn, 300000, HEAPWIRE_BUFFER="64KiB", HEAPWIRE_ON_FULL="drop")
    wait_until(lambda: rig.listener.captures and rig.listener.captures[0].gaps, "the gap")
    capture = finish_holding(rig, holder)
    assert len(allocations(capture, 43)) < 300000 and not capture.replay_heap()[1]


def test_a_block_that_the_set_has_no_memory_for_is_counted_as_lost_and_has_no_free(rig, spawn):
    capture = finish_holding(rig, start_holding(rig, spawn, 300000, "limited", LD_PRELOAD=with_bump_allocator()))
    live, unmatched = capture.replay_heap()
    missing = 300000 - len(allocations(capture, 43)) + sum(event.size == 43 for event in live)
    assert not unmatched and 0 < missing <= sum(gap.event_count for gap in capture.gaps)
    assert {gap.cause for gap in capture.gaps} == {"out_of_memory"}


def test_two_million_live_blocks_are_each_freed_once(heapwire):
    heapwire.record(title("sampled"), "hold", 2_000_000, flags=["--sample", 1])
    info = heapwire.json("wait")
    assert (info["complete"], info["unmatched_free_count"], info["superseded_count"]) == (True, 0, 0)
    heap, = heapwire.json("unfreed", "--min-size", 43, "--max-size", 43)["allocators"]
    assert (heap["allocation_count"], heap["unfreed_count"]) == (2_000_000, 0)


def test_each_capture_has_its_own_interval_and_frees_only_its_own_blocks(rig):
    puppet = rig.start(HEAPWIRE_CAPTURE="none")
    wait_until(lambda: rig.listener.peers, "the agent")
    intervals = [1, 1 << 30, 8000, 0, 80000]
    for number, interval in enumerate(intervals):
        rig.listener.command(start=pb.StartCapture(sample_bytes=interval))
        wait_until(lambda: len(rig.listener.captures) > number, "the capture")
        puppet.frame(3000)
        rig.listener.command(stop=True)
        wait_until(lambda: rig.listener.captures[number].goodbye, "its end")
    puppet.end()
    for capture, interval in zip(rig.listener.settle(), intervals, strict=True):
        assert capture.begin.sample_bytes == interval and len(capture.replay_heap()[1]) == (interval == 0)
        assert_likely(len(allocations(capture, 7901)), [chance(7901, interval) if interval else 1] * 3000)
        assert len(capture.of_kind(pb.EVENT_CUSTOM_ALLOC)) == len(capture.of_kind(pb.EVENT_FRAME)) == 1


def others(capture):
    """All but the heap's blocks, without what differs from run to run."""
    return [(event.kind, event.size, event.extras, event.text, capture.node_tags.get(event.stack),
             functions(capture, event)[:1]) for event in capture.events
            if event.kind not in (pb.EVENT_HEAP_ALLOC, pb.EVENT_HEAP_FREE, pb.EVENT_WAIT)]


@pytest.mark.parametrize("name, arguments", [
    ("api_shared", ["calls"]), ("heap", ["pages", __file__]), ("operators", ["failure"])], ids=["api", "pages", "new"])
def test_all_but_the_heaps_blocks_stays_exact(rig, name, arguments):
    rig.record_all(title(name), *arguments)
    exact, sampled = rig.record_all(title(name), *arguments, **sampling("1GiB"))
    assert others(sampled) == others(exact) != []


def test_pages_that_the_allocator_maps_for_an_unsampled_block_are_the_heaps(rig):
    capture = rig.record("sampled", "cycle", 8, 8 << 20, **sampling("1GiB", LD_PRELOAD=preload("libjemalloc.so.2")))
    assert not any(picks(rig, capture))
    for address in map(int, rig.done.stdout.split()):
        mappings = [event for event in capture.of_kind(pb.EVENT_MMAP) if 0 <= address - event.address < event.size]
        assert mappings[-1].extras[0] & BY_HEAP


def test_stacks_follow_a_plugin_that_takes_the_place_of_one_unloaded_unseen(rig):
    plugins = [paths.program(f"libagent_plugin_{letter}.so") for letter in "ab"]
    capture = rig.record("sampled", "swap_unseen", *plugins, **sampling("256KiB"))
    assert int(rig.done.stdout) > 100
    found = {(event.size, functions(capture, event)[0]) for event in allocations(capture, 7701, 7702)}
    assert found == {(7701, "work_of_a"), (7702, "work_of_b")}


def test_a_capture_without_the_heap_is_not_called_sampled(rig):
    assert rig.record("heap", "family", **sampling(4096, HEAPWIRE_CAPTURE="virtual")).begin.sample_bytes == 0


def test_a_sampled_title_takes_no_snapshot_at_exit(heapwire):
    for flags, count in (([], 1), (["--sample", 4096], 0)):
        heapwire.record(title("heap"), "family", flags=flags)
        assert len(heapwire.json("wait")["snapshots"]) == count


def test_a_sampled_title_that_asks_for_a_snapshot_gets_none_and_the_session_says_why(rig):
    capture, = rig.record_all(title("sampled"), "snapshot", **sampling(4096))
    assert capture.notices == ["heapwire_snapshot() took none, because a sample cannot tell lost from kept"]


def test_a_collector_that_cannot_weigh_a_sample_gets_none_and_the_title_says_why(listen):
    listener = listen(weighs_samples=False)
    done = run(title("heap"), "family", LD_PRELOAD=preload(), HEAPWIRE_COLLECTOR=listener.address, **sampling(4096))
    assert "not recording" in done.stderr and "would take the sample for the whole heap" in done.stderr
    assert not listener.settle()


def test_a_bad_seed_is_refused(rig):
    assert not rig.record_all(title("heap"), "family", **sampling(4096, "x"))
    assert "HEAPWIRE_SAMPLE_SEED must be a number from 1 to 4294967295" in rig.done.stderr
