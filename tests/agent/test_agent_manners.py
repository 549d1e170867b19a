"""The title does not notice the agent."""
import pytest

from harness import paths
from rig import allocations, functions, run, title, unfreed_sizes

pytestmark = pytest.mark.no_sanitizer


def test_a_title_that_replaces_every_descriptor_keeps_its_file_and_its_session(rig, tmp_path):
    capture = rig.record("manners", "save_file", tmp_path / "save")
    assert (tmp_path / "save").read_bytes() == b"saved"
    assert len(allocations(capture, 7600)) == 30010


def test_on_an_old_kernel_such_a_title_keeps_its_file_and_the_session_breaks_off(rig, tmp_path):
    run(title("manners"), "old_kernel", "/usr/bin/env", *(f"{key}={value}" for key, value in rig.settings().items()),
        title("manners"), "save_file", tmp_path / "save")
    assert (tmp_path / "save").read_bytes() == b"saved"
    assert rig.listener.settle()[0].goodbye is None


def test_on_an_old_kernel_children_do_not_disturb_the_session(rig):
    run(title("manners"), "old_kernel", "/usr/bin/env", *(f"{key}={value}" for key, value in rig.settings().items()),
        title("children"), "every_way")
    capture, = rig.listener.settle()
    assert capture.goodbye is not None and len(allocations(capture, 7500)) == 2


def test_signal_actions_and_descriptors_look_as_they_do_without_the_agent(rig):
    rig.record("manners", "look_around")
    assert rig.done.stdout == run(title("manners"), "look_around").stdout


def test_blocked_signals_reach_signalfd_and_not_the_agents_thread(rig):
    assert len(allocations(rig.record("manners", "read_signals"), 7620)) == 10000


def test_allocations_in_a_signal_handler_count_on_its_thread_even_if_it_interrupts_a_hook(rig):
    capture = rig.record("manners", "busy_handler")
    in_handler, in_loop = map(int, rig.done.stdout.split())
    assert (len(allocations(capture, 763)), len(allocations(capture, 363))) == (in_handler, in_loop)
    assert unfreed_sizes(capture, [763, 363]) == []
    assert len(capture.threads) == 1
    assert not any(path == str(paths.AGENT) for event in allocations(capture, 763) for path, _ in capture.stack(event))


def test_a_fiber_with_a_4_kib_stack_moves_between_threads_with_the_right_stacks(rig):
    capture = rig.record("manners", "fibers", HEAPWIRE_BUFFER="64KiB")
    made = allocations(capture, 7640)
    assert len(made) == 6000 and len({event.thread for event in made}) == 3
    assert {tuple(functions(capture, event)[:2]) for event in made} == {("fiber_work", "fiber_main")}


def test_stacks_are_right_after_longjmp(rig):
    capture = rig.record("manners", "jumps")
    assert [functions(capture, event)[:2] for event in allocations(capture, 7650, 7651)] == (
        [["jump_out", "jumps"]] * 100 + [["jumps", "main"]])


@pytest.mark.parametrize("scene", ["swap", "race"])
def test_plugins_load_by_runpath_and_frames_name_the_one_that_had_the_address(rig, scene):
    capture = rig.record("host", scene)
    assert scene == "race" or int(rig.done.stdout) > 0
    callers = [functions(capture, event)[0] for event in allocations(capture, 7701, 7702)]
    assert callers == ["work_of_a", "work_of_b"] * 50
    assert unfreed_sizes(capture, [7701, 7702, 7703]) == []
