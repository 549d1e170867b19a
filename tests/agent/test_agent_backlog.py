"""The agent keeps what is not committed, and goes on in the same session, whenever and however the link breaks."""
import contextlib
import itertools
import re
import signal
import subprocess
import time

import pytest

from harness import paths, wait_until
from harness.wire import pb
from resuming_listener import ResumingListener
from rig import TIMEOUT_S, Puppet, allocations, functions, title

pytestmark = pytest.mark.no_sanitizer


class Game(Puppet):
    """See titles/outage.c."""

    def __init__(self, spawn, settings):
        self.process = spawn(title("outage"), env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                             stderr=subprocess.PIPE, text=True, bufsize=1)

    def do(self, *orders):
        for order in orders:
            self.frame(order)

    def resident_bytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmRSS"))


@pytest.fixture
def listener():
    with contextlib.closing(ResumingListener()) as listener:
        yield listener


@pytest.fixture
def launch(listener, spawn):
    settings = {"HEAPWIRE_COLLECTOR": listener.address, "HEAPWIRE_SNAPSHOT": 0, "HEAPWIRE_EXIT_WAIT": "1m"}
    return lambda **changes: Game(spawn, {**settings, **changes})


@pytest.fixture
def start(listener, launch):
    """Returns a title whose session has begun."""
    def start_title(**settings):
        game = launch(**settings)
        game.do("blocks 1")
        wait_until(lambda: listener.captures and allocations(listener.captures[0], 7901), "the first events")
        return game
    return start_title


def go_down(listener):
    """Returns once the agent knows."""
    count = listener.connection_count
    listener.unplug()
    listener.hang_up()
    wait_until(lambda: listener.connection_count > count, "the agent to connect again")


def come_back(listener):
    listener.plug_in()
    listener.hang_up()


def break_at(listener, *kinds):
    """Breaks the connection in place of the next message of each kind."""
    left = list(kinds)

    def breaks(message):
        kind = "hello" if isinstance(message, pb.Hello) else message.WhichOneof("message")
        return left[:1] == [kind] and left.pop(0)
    listener.breaks = breaks
    return left


def whole(listener, block_count, cause=pb.Goodbye.CAUSE_EXIT):
    """The one capture, which has each of that many blocks once."""
    capture, = listener.settle()
    assert capture.goodbye.cause == cause and not capture.gaps and not capture.begin.late
    assert len(allocations(capture, 7901)) == block_count and capture.replay_heap()[1] == []
    return capture


def test_resets_in_the_middle_of_the_stream_lose_nothing_and_print_nothing(listener, start):
    game = start()
    turns = itertools.count()
    listener.breaks = lambda message: isinstance(message, pb.AgentMessage) and next(turns) % 9 == 8
    while len(listener.resumptions) < 5:
        game.do("blocks 100", "moments 1")
        wait_until(lambda: listener.captures[0].marks(), "a mark")
    assert game.end() == []
    capture, = listener.settle()
    whole(listener, 1 + 100 * len(capture.marks()))


def test_a_command_ahead_of_the_answer_to_a_resumption_is_obeyed(listener, start):
    game = start()
    listener.ahead_of_answer, listener.answer_delay_s = [pb.AgentCommand(mark=b"early")], 0.02
    listener.hang_up()
    wait_until(lambda: listener.captures[0].marks(), "the mark")
    assert game.end() == []
    assert len(whole(listener, 1).marks()) == 1


def test_what_had_arrived_but_was_not_committed_is_sent_again(listener, start):
    game = start()
    session, = listener.sessions.values()
    listener.commits = False
    game.do("blocks 5000")
    wait_until(lambda: any(message.HasField("events") for message in session.pending), "the events to arrive")
    listener.crash()
    listener.commits = True
    assert game.end() == []
    whole(listener, 5001)
    assert listener.resumptions[0].session_id == session.id


@pytest.mark.parametrize("kinds", [["hello", "hello"], ["begin"], ["definitions", "resume", "hello"], ["goodbye"]],
                         ids=" ".join)
def test_a_break_at_either_end_of_the_session_loses_nothing(listener, launch, kinds):
    left = break_at(listener, *kinds)
    game = launch()
    game.do("blocks 10")
    assert game.end() == [] and not left
    whole(listener, 10)


def test_a_pulled_cable_is_noticed_and_the_title_does_not_wait_for_it(listener, start):
    game = start(HEAPWIRE_BUFFER="16MiB")
    listener.unplug()
    game.do("blocks 1200000")  # A sender that stood still would lose most of them, as they fill the lanes 18 times.
    listener.plug_in()
    wait_until(lambda: listener.resumptions, "the agent to give the connection up")
    assert game.end() == []
    capture, = listener.captures
    assert capture.count_unread(pb.EVENT_HEAP_FREE) == 1200000 and capture.goodbye and not capture.gaps


def test_an_outage_holds_more_than_the_buffer_by_compressing_and_may_break_again_anywhere(listener, start):
    game = start(HEAPWIRE_BUFFER="4MiB")
    go_down(listener)
    game.do("blocks 500000")
    turns = itertools.count()
    listener.breaks = lambda message: isinstance(message, pb.AgentMessage) and next(turns) in (12, 19, 24)
    come_back(listener)
    assert game.end() == []
    capture, = listener.captures
    assert capture.event_bytes > 4 << 20 and not capture.gaps and len(listener.resumptions) == 4
    assert capture.count_unread(pb.EVENT_HEAP_FREE) == 500000


def test_a_full_backlog_gives_one_gap_and_keeps_the_moments_in_it(listener, start):
    game = start(HEAPWIRE_BUFFER="1MiB", HEAPWIRE_CAPTURE="heap,custom")
    before_bytes = game.peak_bytes()
    go_down(listener)
    game.do("noise 1000000", "moments 1", "noise 1000000", "moments 2")
    time.sleep(1.2)  # A slow collector gets a gap each second.
    game.do("noise 1000", "moments 3")
    assert game.peak_bytes() - before_bytes < 4 << 20
    come_back(listener)
    capture = listener.captures[0]
    wait_until(lambda: capture.gaps, "the gap")
    game.do("blocks 7")
    line, = game.end()
    listener.settle()

    gap, = capture.gaps
    assert "down for longer than HEAPWIRE_BUFFER lasts" in line and gap.cause == "buffer_full"
    kept = capture.of_kind(pb.EVENT_CUSTOM_ALLOC)
    assert len(kept) > (1 << 20) / 32 and len(kept) + gap.event_count == 2001000
    assert len(allocations(capture, 7901)) == 8 and len(listener.captures) == 1
    failures = capture.of_kind(pb.EVENT_ALLOC_FAILED)
    assert [failure.size for failure in failures] == [1, 2, 3] and functions(capture, failures[0])[0] == "moments"
    assert [frame.size for frame in capture.of_kind(pb.EVENT_FRAME)] == [0, 1, 2] and len(capture.marks()) == 3
    assert kept[-1].time_ns <= gap.from_ns < failures[0].time_ns and failures[1].time_ns < gap.to_ns


def test_the_pages_of_an_outage_go_back_to_the_os(listener, start):
    game = start(HEAPWIRE_BUFFER="32MiB", HEAPWIRE_CAPTURE="heap,custom")
    go_down(listener)
    for _ in range(150):
        game.do("noise 10000")
    full_bytes = game.resident_bytes()
    come_back(listener)
    wait_until(lambda: game.resident_bytes() < full_bytes - 1500000 * 8, "the memory to shrink")
    assert game.end() == []
    assert listener.captures[0].count_unread(pb.EVENT_CUSTOM_ALLOC) == 1500000


def test_a_collector_that_speaks_but_does_not_commit_slows_the_title(listener, start):
    game = start(HEAPWIRE_BUFFER="64KiB")
    session, = listener.sessions.values()
    listener.commits = False
    game.begin_frame("blocks 50000")
    wait_until(lambda: sum(message.ByteSize() for message in session.pending) > 200 << 10, "the backlog to fill")
    time.sleep(0.8)  # Longer than a link may be silent.
    listener.commits = True
    game.await_frame()
    assert game.end() == []
    assert max(wait.size for wait in whole(listener, 50001).of_kind(pb.EVENT_WAIT)) > 0.6e9


def test_time_in_a_debugger_is_not_held_against_the_link(listener, start):
    game = start(HEAPWIRE_BUFFER="64KiB")
    game.begin_frame("blocks 50000")
    game.process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    game.process.send_signal(signal.SIGCONT)
    game.await_frame()
    assert game.end() == [] and not listener.resumptions
    whole(listener, 50001)


@pytest.mark.parametrize("how", ["refusal", "older collector"])
def test_a_capture_that_is_not_resumed_is_continued_in_a_new_session(listener, start, how):
    game = start()
    listener.refusal, listener.resumes = "it has been deleted", how == "refusal"
    listener.crash()
    wait_until(lambda: len(listener.captures) == 2, "the second session")
    game.do("blocks 5")
    line, = game.end()
    _, second = listener.settle()
    assert ("it has been deleted" if how == "refusal" else "too old") in line
    assert (second.begin.previous_session_id, second.begin.late, len(allocations(second, 7901))) == (101, True, 5)


@pytest.mark.parametrize("order, cause", [
    (f"die {signal.SIGSEGV:d}", pb.Goodbye.CAUSE_SIGNAL), ("replace 1", pb.Goodbye.CAUSE_EXEC),
    ("", pb.Goodbye.CAUSE_EXIT),
], ids=["crash", "exec", "exit"])
def test_a_title_that_ends_in_an_outage_waits_for_the_link(listener, start, order, cause):
    game = start()
    go_down(listener)
    game.do("blocks 100")
    game.process.stdin.write(order + "\n")
    game.process.stdin.close()
    count = listener.connection_count
    wait_until(lambda: listener.hang_up() or listener.connection_count > count + 2, "some more attempts")
    assert game.process.poll() is None
    come_back(listener)
    game.process.wait(TIMEOUT_S)
    first, *later = listener.settle()
    assert (first.goodbye.cause, len(allocations(first, 7901))) == (cause, 101)
    assert len(later) == (cause == pb.Goodbye.CAUSE_EXEC) and game.process.stderr.read() == ""


def test_an_exit_that_has_waited_in_vain_says_how_much_is_lost(listener, start):
    game = start(HEAPWIRE_EXIT_WAIT="200ms")
    go_down(listener)
    game.do("blocks 1000")
    line, = game.end()
    assert 2000 <= int(re.search(r"up to (\d+) events were not delivered", line)[1]) < 2010


def test_a_failed_exec_in_an_outage_takes_its_goodbye_back(listener, start):
    game = start(HEAPWIRE_EXIT_WAIT="0")
    go_down(listener)
    game.do("replace 0", "blocks 10")
    come_back(listener)
    wait_until(lambda: len(allocations(listener.captures[0], 7901)) == 11, "the later events")
    game.end()
    whole(listener, 11)


def test_a_child_that_is_forked_in_an_outage_sends_none_of_its_parents_backlog(listener, start):
    game = start(HEAPWIRE_CHILDREN=1)
    listener.unplug()
    game.do("blocks 1000")
    listener.plug_in()
    game.do("child 5")
    listener.hang_up()
    assert game.end() == []
    parent, child = listener.settle()
    assert [len(allocations(capture, size)) for capture in (parent, child) for size in (7901, 7902)] == [1001, 0, 0, 5]


def test_a_title_that_leaves_the_network_in_an_outage_finds_its_way_back(listener, start):
    game = start()
    listener.breaks = lambda message: True
    count = listener.connection_count
    wait_until(lambda: listener.connection_count > count + 1, "failed attempts")
    game.do("blocks 10", "leave_network 0", "blocks 10")
    listener.breaks = lambda message: False
    assert game.end() == []
    whole(listener, 21)


def test_a_stop_whose_goodbye_is_lost_is_resumed_and_the_title_can_be_started_again(listener, start):
    game = start()
    left = break_at(listener, "goodbye")
    listener.command(stop=True)
    wait_until(lambda: listener.captures[0].goodbye, "the goodbye")
    listener.command(start=pb.StartCapture())
    wait_until(lambda: len(listener.captures) == 2, "the second session")
    listener.crash()
    game.do("blocks 3")
    assert game.end() == [] and not left
    first, second = listener.settle()
    assert (first.goodbye.cause, len(allocations(first, 7901))) == (pb.Goodbye.CAUSE_STOPPED, 1)
    assert (second.goodbye.cause, len(allocations(second, 7901))) == (pb.Goodbye.CAUSE_EXIT, 3)


@pytest.mark.parametrize("moment, failure", [
    ("before", "the link to the collector was down"), ("snapshot_begin", "the link to the collector was down"),
    ("snapshot_part", ""), ("snapshot_end", ""),
])
def test_a_snapshot_fails_without_its_list_and_is_replayed_with_it(listener, start, moment, failure):
    game = start()
    if moment == "before":
        go_down(listener)
    else:
        break_at(listener, moment)
    game.do("snapshot 0", "blocks 1")
    come_back(listener)
    assert game.end() == []
    whole(listener, 2)
    assert [end.failure for end in listener.snapshot_ends] == [failure]


@pytest.mark.parametrize("moment", ["events", "snapshot_begin"])
def test_the_snapshot_at_the_exit_is_taken_again_if_the_link_breaks_under_it(listener, start, moment):
    game = start(HEAPWIRE_SNAPSHOT=1)
    breaks_left = break_at(listener, moment)
    game.do("blocks 1")
    assert game.end() == []
    whole(listener, 2)
    assert not breaks_left
    assert [end.failure for end in listener.snapshot_ends][-1:] == [""]


def test_a_snapshot_is_committed_by_the_time_the_call_returns(listener, start):
    game = start()
    listener.pause_s = 0.05
    game.begin_frame(f"snapshot {signal.SIGKILL:d}")
    assert game.process.wait(TIMEOUT_S) == -signal.SIGKILL
    assert [end.failure for end in listener.snapshot_ends] == [""]


@pytest.fixture
def hooked(listener):
    """The settings for a hook on a function of the plugin, which the listener can find. Each call counts as a free."""
    plugin = title("outage").parent / "libagent_plugin_a.so"
    symbols = subprocess.run(["nm", "-S", plugin], capture_output=True, text=True, check=True).stdout
    address, size = (int(word, 16) for word in re.search(r"(\w+) (\w+) T work\n", symbols).groups())
    listener.functions[str(plugin)] = [pb.FoundFunction(address=address, size_bytes=size)]
    return {"PLUGIN": plugin, "HEAPWIRE_HOOKS": "7:free_all:work:1", "LD_PRELOAD": paths.AGENT}


def test_a_question_before_the_capture_is_asked_again_after_a_break(listener, launch, hooked):
    left = break_at(listener, "find_functions")
    game = launch(**{**hooked, "LD_PRELOAD": f"{paths.AGENT}:{hooked['PLUGIN']}"})
    game.do("load 0")
    assert game.end() == [] and not left
    capture = whole(listener, 0)
    assert len(capture.of_kind(pb.EVENT_CUSTOM_FREE_ALL)) == 1 and not capture.notices


def test_a_module_that_loads_in_an_outage_is_patched_later_and_a_notice_says_so(listener, start, hooked):
    game = start(**hooked)
    go_down(listener)
    game.do("load 0")
    come_back(listener)
    wait_until(lambda: any("link was down" in text for text in listener.captures[0].notices), "the notice")
    game.do("load 0")
    line, = game.end()
    assert "not in the title so far" in line
    assert len(whole(listener, 1).of_kind(pb.EVENT_CUSTOM_FREE_ALL)) == 1
