"""However a title ends, every event arrives first, and it ends as it would have."""
import signal

import pytest

from harness import wait_until
from harness.wire import pb
from rig import allocations, run, title, unfreed_sizes

pytestmark = pytest.mark.no_sanitizer


def assert_all_arrived(capture):
    assert len(allocations(capture, 7400)) == 1000
    assert unfreed_sizes(capture, [7400]) == []


@pytest.mark.parametrize("how, code", [("return", 0), ("exit", 3), ("_exit", 4), ("_Exit", 5), ("quick_exit", 6),
                                       ("daemon", 0), ("failed_exec", 0), ("survived_abort", 0)])
def test_an_exit_delivers_everything_with_its_code(rig, how, code):
    capture = rig.record("endings", how, status=code)
    assert_all_arrived(capture)
    assert (capture.goodbye.cause, capture.goodbye.status) == (pb.Goodbye.CAUSE_EXIT, pb.ExitStatus(exit_code=code))


@pytest.mark.parametrize("how, number", [
    ("abort", signal.SIGABRT), ("segfault", signal.SIGSEGV), ("overflow", signal.SIGSEGV),
    ("bad_realloc", signal.SIGABRT), ("raise", signal.SIGINT), ("raise", signal.SIGTERM), ("raise", signal.SIGUSR1),
])
def test_a_fatal_signal_delivers_everything_and_still_kills(rig, how, number):
    capture = rig.record("endings", how, int(number), status=-number)
    assert_all_arrived(capture)
    assert (capture.goodbye.cause, capture.goodbye.status.signal) == (pb.Goodbye.CAUSE_SIGNAL, number)


@pytest.mark.parametrize("how, number", [("crash_handler", signal.SIGSEGV), ("one_shot_handler", signal.SIGSEGV),
                                         ("abort_handler", signal.SIGABRT)])
def test_the_titles_crash_handler_runs_first_and_its_events_arrive_too(rig, how, number):
    capture = rig.record("endings", how, status=-number)
    assert rig.done.stdout == run(title("endings"), how, status=-number).stdout != ""
    assert_all_arrived(capture)
    assert len(allocations(capture, 7401)) == 1
    assert capture.goodbye.status.signal == number


@pytest.mark.parametrize("how", ["execve", "execv", "execvp", "execl", "execlp", "execle", "fexecve"])
def test_each_image_is_a_session_of_the_same_name_even_with_a_cleared_environment(rig, how):
    before, after = rig.record_all(title("endings"), how, status=3, HEAPWIRE_NAME="level", HEAPWIRE_RUN_ID="r1")
    assert (before.goodbye.cause, after.goodbye.cause) == (pb.Goodbye.CAUSE_EXEC, pb.Goodbye.CAUSE_EXIT)
    for capture in before, after:
        assert_all_arrived(capture)
        assert (capture.begin.name, capture.process.run_id) == (b"level", "r1")
    assert (before.process.arguments, after.process.arguments) == ([how.encode()], [b"exit"])


@pytest.mark.parametrize("how, status", [("exit", 3), ("_exit", 4), ("segfault", -signal.SIGSEGV)])
def test_the_agent_sends_nothing_in_the_moment_of_the_titles_end(rig, how, status):
    """Wine keeps the socket of a thread that is ended in the middle of a send, and the session would stay live."""
    rig.listener.pause_s = 0.06  # So that a heartbeat is overdue when the receipt comes.
    capture = rig.record("endings", how, status=status)
    assert [delay_s for delay_s in capture.beats_after_receipt_s if delay_s < 0.5] == []


def test_an_idle_titles_events_arrive_unasked_so_that_sigkill_loses_only_the_goodbye(rig):
    puppet = rig.start()
    puppet.frame(3)
    wait_until(lambda: rig.listener.captures and len(allocations(rig.listener.captures[0], 7901)) == 3, "the events")
    puppet.process.kill()
    assert rig.listener.settle()[0].goodbye is None


def test_a_title_that_is_killed_at_once_has_begun_its_session(rig):
    capture, = rig.record_all(title("endings"), "raise", 9, status=-9)
    assert capture.goodbye is None
