"""The title runs on whatever the collector does, and what is lost is counted."""
import socket
import time

import pytest

from harness import wait_until
from harness.wire import pb
from rig import allocations, functions, preload, run, title

pytestmark = pytest.mark.no_sanitizer


def begin_with(**fields):
    return pb.CaptureBegin(takes_snapshots=True, realloc_kinds=pb.CAPTURE_HEAP | pb.CAPTURE_CUSTOM, **fields)


@pytest.fixture
def unused_port():
    """One that refuses connections, and that only a Listener can take over."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def await_capture(listener, count=1):
    wait_until(lambda: len(listener.captures) >= count, f"capture {count}")
    return listener.captures[count - 1]


def test_with_no_collector_the_title_runs_and_one_line_says_so(unused_port):
    done = run(title("endings"), "exit", status=3, LD_PRELOAD=preload(), HEAPWIRE_COLLECTOR=f"127.0.0.1:{unused_port}")
    line, = done.stderr.splitlines()
    assert line.startswith(f"heapwire: no collector at 127.0.0.1:{unused_port} (Connection refused)")


def test_with_no_settings_the_agent_is_silent():
    assert run(title("endings"), "exit", status=3, LD_PRELOAD=preload()).stderr == ""


def test_a_collector_that_never_answers_does_not_keep_the_title():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        done = run(title("endings"), "exit", status=3, LD_PRELOAD=preload(),
                   HEAPWIRE_COLLECTOR=f"127.0.0.1:{mute.getsockname()[1]}")
    line, = done.stderr.splitlines()
    assert "gave up" in line


def test_main_waits_for_the_session_to_exist(rig):
    rig.listener.opening_s = 0.3
    first, *_ = allocations(rig.record("operators", "forms"), 7201)
    assert first.time_ns >= 0.25e9


def test_a_refusal_is_shown_without_the_token(rig):
    assert rig.record_all(title("endings"), "exit", status=3, HEAPWIRE_TOKEN="heapwire-private:secret") == []
    line, = rig.done.stderr.splitlines()
    assert "wrong token" in line and "secret" not in line


@pytest.mark.parametrize("name, value", [
    ("HEAPWIRE_COLLECTOR", "127.0.0.1:70000"), ("HEAPWIRE_COLLECTOR", ":1"), ("HEAPWIRE_CAPTURE", "heap,"),
    ("HEAPWIRE_CAPTURE", "hea\x1b\n"), ("HEAPWIRE_BUFFER", "12"), ("HEAPWIRE_BUFFER", "1 parsec"),
    ("HEAPWIRE_EXIT_WAIT", "soon"), ("HEAPWIRE_EXIT_WAIT", "169h"), ("HEAPWIRE_ON_FULL", "panic"),
    ("HEAPWIRE_STACK_DEPTH", "0"), ("HEAPWIRE_STACK_DEPTH", "9" * 30),
    ("HEAPWIRE_NAME", "n" * 4097), ("HEAPWIRE_SNAPSHOT", "no"), ("HEAPWIRE_SCAN_POOL", "custom:7,heap"),
], ids=lambda text: ascii(text[:20]))
def test_a_bad_setting_is_named_in_one_line_and_the_title_runs_unrecorded(rig, name, value):
    assert rig.record_all(title("endings"), "exit", status=3, **{name: value}) == []
    line, = rig.done.stderr.splitlines()
    assert line.startswith(f"heapwire: not recording: {name} must be ") and line.isprintable()


def test_the_settings_and_the_process_reach_the_collector(rig):
    rig.listener.token = "secret"
    capture = rig.record("heap", "idle", "two words", "", HEAPWIRE_TOKEN="heapwire-private:secret",
                         HEAPWIRE_LABELS="a=1\nb=x=y\n", HEAPWIRE_CAPTURE="custom,virtual", HEAPWIRE_BUFFER="1.5 mb")
    assert capture.begin == begin_with(kinds=6, labels=[b"a=1", b"b=x=y"])
    assert (capture.process.path, capture.process.arguments) == (bytes(title("heap")), [b"idle", b"two words", b""])


@pytest.mark.parametrize("clock", ["auto", "os"])
def test_times_follow_the_monotonic_clock(rig, clock):
    puppet = rig.start(HEAPWIRE_CLOCK=clock)
    moments = []
    for _ in range(2):
        before = time.monotonic_ns()
        puppet.frame(0)
        moments.append((before, time.monotonic_ns()))
        time.sleep(0.2)
    puppet.end()
    first, second = rig.listener.settle()[0].of_kind(pb.EVENT_FRAME)
    assert moments[1][0] - moments[0][1] <= second.time_ns - first.time_ns <= moments[1][1] - moments[0][0]


def test_threads_wait_for_room_and_the_wait_is_recorded(rig):
    rig.listener.reading.clear()  # With no welcome nothing is sent, so the buffer fills however quick the sender is.
    puppet = rig.start(HEAPWIRE_BUFFER="64KiB")
    puppet.begin_frame(50000)
    wait_until(puppet.has_read_its_order_and_sleeps, "the title to wait for room")
    time.sleep(0.05)  # The length of the wait is under test.
    rig.listener.reading.set()
    puppet.await_frame()
    assert puppet.end() == []
    capture, = rig.listener.settle()
    waits = capture.of_kind(pb.EVENT_WAIT)
    assert len(allocations(capture, 7901)) == 50000 and not capture.gaps
    assert waits[0].size >= 0.05e9 and all(0 < wait.size <= wait.time_ns for wait in waits)


@pytest.mark.parametrize("on_full", ["wait", "drop"])
def test_with_a_stalled_collector_memory_is_bounded_and_received_plus_lost_is_exact(rig, on_full):
    puppet = rig.start(HEAPWIRE_BUFFER="1MiB", HEAPWIRE_ON_FULL=on_full, HEAPWIRE_CAPTURE="heap")
    puppet.frame(0)
    capture = await_capture(rig.listener)
    wait_until(lambda: allocations(capture, 7902) and len(capture.memory_events()) == 3, "the stdio buffers")
    rig.listener.reading.clear()
    for _ in range(3):
        puppet.frame(1000000)
    assert puppet.peak_bytes() < 32 << 20  # All the events would take 192 MB.
    rig.listener.reading.set()
    wait_until(lambda: capture.gaps, "the gap", 60)
    line, = puppet.end()
    rig.listener.settle()

    assert "dropped" in line and capture.goodbye is not None
    assert len(capture.memory_events()) + sum(gap.event_count for gap in capture.gaps) == 3 + 3 * 2000002
    for gap in capture.gaps:
        assert gap.cause == "buffer_full" and gap.from_ns < gap.to_ns <= capture.goodbye.time_ns
    assert [frame.size for frame in capture.of_kind(pb.EVENT_FRAME)] == [0, 1, 2, 3]
    waited_ns = sum(wait.size for wait in capture.of_kind(pb.EVENT_WAIT))
    assert waited_ns >= 2e9 if on_full == "wait" else waited_ns == 0


def test_a_failed_allocation_is_kept_while_other_events_are_dropped(rig):
    puppet = rig.start(HEAPWIRE_BUFFER="64KiB", HEAPWIRE_ON_FULL="drop")
    puppet.frame(0)
    capture = await_capture(rig.listener)
    rig.listener.reading.clear()
    puppet.frame(1000000)
    puppet.frame(-650)
    rig.listener.reading.set()
    puppet.end()
    rig.listener.settle()

    failure, = capture.of_kind(pb.EVENT_ALLOC_FAILED)
    assert capture.gaps and (failure.size, failure.extras) == (650, (pb.FAILED_CUSTOM, 7))
    assert (capture.node_tags[failure.stack], functions(capture, failure)[0]) == ((b"starved",), "obey")


def test_the_process_is_sampled_at_the_start_and_end_and_at_most_once_in_each_tenth_of_a_second(rig):
    puppet = rig.start()
    puppet.frame(0)
    capture = await_capture(rig.listener)
    wait_until(lambda: len(capture.samples) > 3, "samples from an idle title")
    puppet.end()
    rig.listener.settle()

    tenths = [sample.time_ns // 100_000_000 for sample in capture.samples[:-1]]
    assert tenths[0] == 0 and tenths == sorted(set(tenths))
    assert capture.samples[-1].time_ns >= capture.events[-1].time_ns


def test_exit_outlasts_its_two_seconds_of_patience_while_a_slow_collector_makes_progress(rig):
    rig.listener.pause_s = 0.2
    puppet = rig.start()
    puppet.frame(200000)  # At least 13 messages.
    assert puppet.end() == []
    capture, = rig.listener.settle()
    assert len(allocations(capture, 7901)) == 200000 and capture.goodbye is not None


def test_a_title_exits_although_the_collector_has_stalled(rig):
    puppet = rig.start()
    await_capture(rig.listener)
    rig.listener.reading.clear()
    puppet.frame(1000)
    line, = puppet.end()
    assert "gave up" in line


def test_with_a_collector_that_does_not_resume_a_new_session_names_the_one_before(rig):
    puppet = rig.start(HEAPWIRE_NAME="level")
    puppet.frame(1)
    first = await_capture(rig.listener)
    wait_until(lambda: allocations(first, 7901), "the first events")
    rig.listener.hang_up()
    second = await_capture(rig.listener, 2)
    puppet.frame(5)
    line, = puppet.end()
    rig.listener.settle()
    assert "lost the collector" in line
    assert second.begin == begin_with(name=b"level", kinds=7, previous_session_id=101, late=True)
    assert len(allocations(second, 7901)) == 5 and second.goodbye is not None


def test_a_session_that_the_collector_ends_with_an_error_does_not_come_back(rig):
    puppet = rig.start()
    await_capture(rig.listener)
    rig.listener.command(error=pb.Error(code=pb.ERROR_LIMIT, message="too big"))
    wait_until(lambda: len(rig.listener.peers) == 2, "the title to connect again")
    puppet.frame(1)
    line, = puppet.end()
    assert line.endswith("too big") and len(rig.listener.settle()) == 1


def test_a_waiting_title_keeps_trying_until_a_collector_appears(rig, listen, unused_port):
    puppet = rig.start(HEAPWIRE_CAPTURE="none", HEAPWIRE_COLLECTOR=f"127.0.0.1:{unused_port}")
    puppet.frame(10)
    listener = listen(port=unused_port)
    wait_until(lambda: listener.heartbeat_count >= 2, "heartbeats")
    puppet.end()
    assert listener.settle() == []


def test_each_capture_of_one_run_stands_alone(rig):
    puppet = rig.start(HEAPWIRE_CAPTURE="none", HEAPWIRE_NAME="own")
    wait_until(lambda: rig.listener.peers, "the title")
    plan = [(b"one", pb.CAPTURE_HEAP), (b"", pb.CAPTURE_CUSTOM), (b"three", 7)]
    for number, (name, kinds) in enumerate(plan, 1):
        puppet.frame(100)
        rig.listener.command(start=pb.StartCapture(name=name, kinds=kinds))
        capture = await_capture(rig.listener, number)
        rig.listener.command(start=pb.StartCapture(name=b"ignored"))
        puppet.frame(number)
        rig.listener.command(mark=b"remote\0\xff")
        rig.listener.command(stop=True)
        wait_until(lambda: capture.goodbye is not None, "the goodbye")

        assert capture.begin == begin_with(name=name or b"own", kinds=kinds, late=True)
        assert capture.goodbye.cause == pb.Goodbye.CAUSE_STOPPED
        assert len(allocations(capture, 7901)) == (number if kinds & pb.CAPTURE_HEAP else 0)
        assert len(capture.replay_heap()[1]) == (1 if kinds & pb.CAPTURE_HEAP else 0)
        assert len(capture.of_kind(pb.EVENT_CUSTOM_ALLOC)) == (1 if kinds & pb.CAPTURE_CUSTOM else 0)
        assert [frame.size for frame in capture.of_kind(pb.EVENT_FRAME)] == [0]
        assert capture.marks() == [b"remote\0\xff"] and capture.allocator_names == {7: b"pool"}
    assert puppet.end() == []
    assert len(rig.listener.settle()) == 3
