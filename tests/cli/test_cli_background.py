"""`heapwire run` through a wrapper that leaves the title in the background and exits."""
import contextlib
import os
import re
import signal
import subprocess

import pytest
from cli_support import compile_c
from harness import paths, wait_until

GAME = """#include <stdlib.h>
#include <unistd.h>
int main(void) { char byte; return read(0, &byte, 1) || !malloc(12345); }
"""
ONLY = ["--only", "game"]


@pytest.fixture
def wrap(store, spawn, tmp_path):
    """wrap(flags, commands) records a shell. Its descriptor 3 is a pipe, and ./game runs until its stdin ends."""
    compile_c(tmp_path / "game", GAME)
    with contextlib.ExitStack() as cleanup:
        def start(flags, commands):
            log = tmp_path / "stderr"
            run = spawn(paths.HEAPWIRE, "run", "--store", store, *flags, "sh", "-c", f"exec 3<&0; {commands}",
                        cwd=tmp_path, stdin=subprocess.PIPE, stderr=cleanup.enter_context(log.open("a")), text=True)
            cleanup.enter_context(run.stdin)
            run.log = log
            return run
        yield start


def await_text(run, pattern):
    return wait_until(lambda: re.search(pattern, run.log.read_text()), repr(pattern))


def assert_recorded_to_its_end(heapwire, run, session, status=0):
    await_text(run, "waiting for game")
    run.stdin.close()
    assert run.wait(60) == status
    answer = heapwire.json("allocations", session, "--min-size", 12345, "--max-size", 12345)
    assert answer["complete"] and len(answer["allocations"]) == 1


@pytest.mark.parametrize("flags, session", [(ONLY, "game"), (["--children"], "sh/game")])
def test_a_title_is_recorded_although_its_wrapper_exits_at_once(heapwire, wrap, flags, session):
    assert_recorded_to_its_end(heapwire, wrap(flags, "./game <&3 & exit 7"), session, status=7)


def test_a_title_that_starts_long_after_its_wrapper_has_gone_is_recorded(heapwire, wrap):
    run = wrap(ONLY, "(read line; exec ./game) <&3 &")
    await_text(run, "the title gets 10 s to start")
    print(file=run.stdin, flush=True)
    assert_recorded_to_its_end(heapwire, run, "game")


def test_a_service_that_was_left_running_does_not_hold_up_the_summary(heapwire, wrap):
    run = wrap(ONLY, "cat <&3 & ./game </dev/null")
    assert run.wait(60) == 0
    assert heapwire.json("info", "game")["complete"]


@pytest.mark.parametrize("interrupts", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_wait_for_a_title_that_never_starts_has_an_end(wrap, interrupts):
    run = wrap(ONLY, "cat <&3 & exit 7")
    await_text(run, "the title gets 10 s to start")
    if interrupts:
        run.send_signal(signal.SIGINT)
    assert run.wait(60) == 7
    await_text(run, "no process named game")


@pytest.mark.parametrize("wrapper_stays", [True, False])
def test_an_orphan_that_ends_is_gone_and_its_status_is_not_the_runs(heapwire, wrap, wrapper_stays):
    run = wrap(ONLY, f"(cat <&3 & echo orphan $! >&2); ./game <&3 {';' if wrapper_stays else '&'} exit 7")
    orphan = int(await_text(run, r"orphan (\d+)\n")[1])
    if not wrapper_stays:
        await_text(run, "waiting for game")
    os.kill(orphan, signal.SIGKILL)
    wait_until(lambda: not os.path.exists(f"/proc/{orphan}"), "the orphan to be reaped")
    run.stdin.close()
    assert run.wait(60) == 7
    assert heapwire.json("info", "game")["complete"]


def test_the_wait_for_a_running_title_can_be_interrupted(heapwire, wrap):
    run = wrap(ONLY, "./game <&3 & exit 7")
    await_text(run, "waiting for game")
    run.terminate()
    await_text(run, "incomplete: the wait for its end was interrupted\n")
    assert run.wait(60) == 7
    assert heapwire.json("info")["end_cause"] == "collector_stopped"
