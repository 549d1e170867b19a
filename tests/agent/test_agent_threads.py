"""Order and totals hold across threads, whenever they start and end."""
import platform

import pytest

from harness import paths
from harness.wire import pb
from rig import allocations, preload, title, unfreed_sizes

pytestmark = pytest.mark.no_sanitizer


@pytest.mark.parametrize("threads, settings", [
    (64, {}),
    (4, {"HEAPWIRE_CLOCK": "os"}),
    (16, {"HEAPWIRE_BUFFER": "128KiB"}),
    (8, {"LD_PRELOAD": "libjemalloc.so.2"}),
])
def test_time_order_is_true_order_where_threads_reuse_an_address_at_once(rig, threads, settings):
    settings = {**settings, "LD_PRELOAD": preload(settings.get("LD_PRELOAD"))}
    capture = rig.record("threads", "share", threads, MALLOC_ARENA_MAX=1, **settings)
    sizes = (7300, 7301, 11301, 15301)
    assert len(allocations(capture, *sizes)) == threads * 1500 * 2
    assert unfreed_sizes(capture, sizes) == []


def lingering(linger_ms):
    return {"LINGER_MS": linger_ms, "LD_PRELOAD": f"{preload()}:{paths.program('libagent_lingering.so')}"}


def record_lingering_realloc(rig, linger_ms):
    capture, = rig.record_all(title("order"), "overtake", **lingering(linger_ms))
    old, reused = allocations(capture, 7350, 7351)
    assert old.address == reused.address and len(allocations(capture, 7352)) == 1
    return capture


def test_the_sender_waits_for_a_realloc_whose_old_block_another_thread_has_already_got(rig):
    capture = record_lingering_realloc(rig, 200)
    assert unfreed_sizes(capture, [7350, 7351, 7352]) == [7351, 7352] and not capture.notices


def test_a_thread_that_is_stuck_in_realloc_is_passed_over_with_a_notice(rig):
    notice, = record_lingering_realloc(rig, 2500).notices
    assert "stood still" in notice


def test_a_slow_realloc_that_no_other_thread_overtakes_needs_no_notice(rig):
    assert unfreed_sizes(rig.record("order", "alone", **lingering(1500)), [7350, 7352]) == [7352]


@pytest.mark.parametrize("skew_ticks", [-1 << 33, 1 << 33])
def test_a_cycle_counter_that_jumps_is_given_up_with_a_notice_and_no_event_is_lost(rig, skew_ticks):
    with open("/sys/devices/system/clocksource/clocksource0/current_clocksource") as source:
        if (platform.machine(), source.read()) != ("x86_64", "tsc\n"):
            pytest.skip("the agent does not use the x86 cycle counter on this machine")
    capture, = rig.record_all(title("order"), "skew", skew_ticks)
    notice, = capture.notices
    assert "cycle counter" in notice
    assert [event.size for event in allocations(capture, 7360, 7361, 7362)] == [7360] * 9 + [7361] * 9 + [7362] * 9
    assert unfreed_sizes(capture, [7360, 7361, 7362]) == []


def test_ten_thousand_short_threads_each_get_an_id_and_reuse_the_agents_memory(rig):
    capture = rig.record("threads", "brief")
    assert len({event.thread for event in allocations(capture, 7310)}) == 10000
    assert unfreed_sizes(capture, [7310]) == []
    # A record reserves over 1 MiB, so without reuse each thousand would add 1 GiB. Those that run while the sender
    # waits for a core may do so anyway, since it is the sender that takes records back.
    assert min(map(int, rig.done.stdout.split())) < 100 << 10


def test_a_thread_has_the_name_that_it_took_just_before_it_ended(rig):
    capture = rig.record("threads", "named")
    assert [capture.threads[event.thread].name for event in allocations(capture, 7320)] == [b"render", b"audio"]
    assert capture.threads[capture.events[0].thread].os_id == capture.process.process_id


def test_a_title_whose_main_thread_leaves_ends_with_its_last_thread(rig):
    capture = rig.record("threads", "main_leaves")
    assert rig.done.stdout == "exit handlers ran\n"
    assert [event.size for event in allocations(capture, 7330, 7331)] == [7330, 7331]
    assert capture.goodbye.cause == pb.Goodbye.CAUSE_EXIT


def test_exit_while_threads_allocate_ends_with_a_goodbye(rig):
    capture = rig.record("threads", "exit_while_busy", status=7)
    assert capture.goodbye.status.exit_code == 7
    assert unfreed_sizes(capture, [7342]) == [7342]
    assert len(unfreed_sizes(capture, [7340, 7341])) <= 4


def test_a_thread_is_cancelled_only_where_it_would_be_without_the_agent(rig):
    capture = rig.record("threads", "cancel", HEAPWIRE_BUFFER="64KiB")
    assert len(allocations(capture, 7341)) > 100
    assert unfreed_sizes(capture, [7340, 7341]) == []
