"""`heapwire attach` and `heapwire-run --attach`: what they record, and each way for that to end."""
import os
import re
import signal
from pathlib import Path

import pytest
from attaching import (LAUNCHER, LEAK, PIPES, Attached, assert_is_the_leak, compile_title, end_leaking, record_leak,
                       start, tell, threads_of)
from harness import cli, paths, sysroots, wait_until


@pytest.fixture
def title(spawn, program):
    return start(spawn, program("attach_leaking"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_only_the_leak_while_attached_is_recorded_and_a_signal_ends_that(spawn, heapwire, title, number):
    tell(title, "l")
    attached = Attached(spawn, heapwire, title.pid, "--name", "hunt", "--label", "level=2", "--capture", "heap")
    tell(title, "l")
    session = attached.interrupt(number)
    tell(title, "l")
    assert_is_the_leak(session)
    assert [session[key] for key in ("name", "labels", "capture", "process_id", "end_cause")] == [
        "hunt", ["level=2"], ["heap"], title.pid, "stopped"]
    assert cli.names(heapwire.json("unfreed", "hunt")["stacks"][0]["stack"])[0] == "leak_blocks"
    end_leaking(title)


def test_other_commands_can_query_mark_and_stop_the_session(spawn, heapwire, title):
    attached = Attached(spawn, heapwire, title.pid)
    tell(title, "l")
    heapwire("mark", "leaked")
    assert cli.totals(cli.allocator(heapwire.json("unfreed"), "heap")) == LEAK
    heapwire("stop")
    session = attached.wait()
    assert_is_the_leak(session)
    assert (session["name"], [mark["name"] for mark in session["marks"]]) == ("attach_leaking", ["leaked"])
    end_leaking(title)


def test_for_ends_the_recording_and_the_summary_follows(heapwire, title):
    done = heapwire("attach", title.pid, "--for", "50ms")
    assert done.stdout == "" and "Session 1 (attach_leaking)" in done.stderr and "ran before the capture" in done.stderr
    assert heapwire.json("info")["duration_ns"] >= 50_000_000
    end_leaking(title)


def test_the_titles_exit_ends_the_recording(spawn, heapwire, title):
    attached = Attached(spawn, heapwire, title.pid)
    tell(title, "l")
    end_leaking(title)
    assert_is_the_leak(attached.wait())


def test_a_title_that_is_killed_leaves_a_session_that_says_so(spawn, heapwire, title):
    attached = Attached(spawn, heapwire, title.pid)
    title.kill()
    session = attached.wait()
    assert (session["live"], session["complete"]) == (False, False) and "cut_short" in session["caveats"]


def test_an_attached_title_goes_on_in_its_session_when_a_killed_collector_comes_back(spawn, serve, title):
    first = serve()
    launcher = spawn(LAUNCHER, "--collector", first.address, "--attach", title.pid, **PIPES)
    assert "as session 1" in launcher.stderr.readline()
    first.kill()
    tell(title, "l")
    second = serve(listen=first.address)
    launcher.send_signal(signal.SIGINT)
    assert launcher.wait(cli.TIMEOUT_S) == 0, launcher.stderr.read()
    assert_is_the_leak(second.cli.json("wait", 1))
    end_leaking(title)


def test_an_attachment_that_ends_in_an_outage_says_what_is_lost_and_lets_the_title_go(spawn, server, title):
    launcher = spawn(LAUNCHER, "--collector", server.address, "--attach", title.pid, **PIPES,
                     env={"HEAPWIRE_EXIT_WAIT": "200ms"})
    assert "as session 1" in launcher.stderr.readline()
    server.kill()
    launcher.send_signal(signal.SIGINT)
    assert "events were not delivered" in launcher.communicate(timeout=cli.TIMEOUT_S)[1]
    wait_until(lambda: len(threads_of(title.pid)) == 1, "our threads to end")
    end_leaking(title)


def test_exec_ends_the_recording_and_the_new_program_can_be_attached_to(spawn, heapwire, title):
    attached = Attached(spawn, heapwire, title.pid)
    tell(title, "x")
    assert not attached.wait()["live"]
    record_leak(spawn, heapwire, title)
    end_leaking(title)


def test_attaching_again_is_exact_and_leaves_no_more_in_the_title(spawn, heapwire, title):
    def remains():
        wait_until(lambda: len(threads_of(title.pid)) == 1, "our threads to end")
        return os.listdir(f"/proc/{title.pid}/fd"), len(Path(f"/proc/{title.pid}/maps").read_text().splitlines())

    descriptors, _ = remains()
    counts = []
    for _ in range(12):
        record_leak(spawn, heapwire, title)
        counts.append(remains())
    assert all(found == descriptors for found, _ in counts)
    # glibc keeps a stack and an arena for each of our threads that ever ran at the same time, of two mappings each.
    assert counts[-1][1] <= counts[1][1] + 4, counts
    end_leaking(title)


def test_a_second_command_is_refused_and_the_first_goes_on(spawn, heapwire, title):
    attached = Attached(spawn, heapwire, title.pid)
    assert "already being recorded" in heapwire("attach", title.pid, status=3).stderr
    tell(title, "l")
    assert_is_the_leak(attached.interrupt())


def test_of_commands_that_start_together_one_records(spawn, server, title):
    commands = [spawn(LAUNCHER, "--attach", title.pid, env=server.agent_env, **PIPES) for _ in range(4)]
    lines = [command.stderr.readline() for command in commands]
    assert sorted("already being recorded" in line for line in lines) == [False, True, True, True], lines
    tell(title, "l")
    assert_is_the_leak(server.cli.json("stop"))
    assert sorted(command.wait() for command in commands) == [0, 3, 3, 3]


def test_the_launcher_records_to_a_collector_with_a_token(spawn, serve, title):
    server = serve(token="secret")
    launcher = spawn(LAUNCHER, "--attach", title.pid, "--name", "kit", env=server.agent_env, **PIPES)
    assert launcher.stderr.readline() == f"heapwire-run: recording process {title.pid} as session 1, until Ctrl-C\n"
    tell(title, "l")
    launcher.send_signal(signal.SIGINT)
    assert launcher.wait() == 0
    heading, totals, warning = launcher.stderr.read().splitlines()
    assert re.fullmatch(r"heapwire-run: Session 1 \(kit\): 300 events in .*, complete", heading)
    assert totals == "  heap: 121 KiB unfreed, of 128 KiB allocated" and "ran before the capture" in warning
    assert_is_the_leak(server.cli.json("info", "kit"))

    briefly = cli.Heapwire((LAUNCHER, "--attach", title.pid, "--for", "10ms"), **server.agent_env)
    assert "token" in briefly(env={"HEAPWIRE_TOKEN": "wrong"}, status=3).stderr
    assert "Session 2 (attach_leaking)" in briefly().stderr
    end_leaking(title)


def test_a_hook_is_set_in_a_running_title_and_a_missing_one_is_an_error(spawn, heapwire, title):
    assert "nonesuch" in heapwire("attach", title.pid, "--hook", "7:alloc:nonesuch:1", status=3).stderr
    attached = Attached(spawn, heapwire, title.pid, "--hook", "7:alloc:pool_take:1")
    tell(title, "p")
    assert cli.allocator(attached.interrupt(), "custom:7")["unfreed_bytes"] == 100 * 48
    end_leaking(title)


def test_run_fails_for_a_hook_that_no_process_has(heapwire, program):
    wrapper = ("sh", "-c", f"{program('attach_leaking')}; exit 0")
    heapwire.record(*wrapper, flags=("--children", "--hook", "7:alloc:pool_take:1"))
    missing = ("--children", "--hook", "7:alloc:pool_take:1", "--hook", "7:free:nonesuch:1")
    assert "the hook 7:free:nonesuch:1 could not be set" in heapwire.record(*wrapper, flags=missing, status=3).stderr
    heapwire.record(program("attach_leaking"), flags=missing, status=7)


def test_a_title_whose_main_thread_has_ended(spawn, heapwire, title):
    tell(title, "m")
    record_leak(spawn, heapwire, title)
    end_leaking(title)


def test_a_title_that_has_an_idle_agent_gets_no_second(spawn, heapwire, program, tmp_path):
    other = tmp_path / "libheapwire.so"
    other.write_bytes(paths.AGENT.read_bytes())
    title = start(spawn, program("attach_leaking"), env={"LD_PRELOAD": other})
    record_leak(spawn, heapwire, title)
    assert str(paths.AGENT) not in Path(f"/proc/{title.pid}/maps").read_text()


def test_a_title_on_the_oldest_glibc_and_without_libpthread(spawn, heapwire, tmp_path):
    flags = (*sysroots.flags("2.17"), "-fno-builtin", "-Dpthread_create(...)=0", "-D_PTHREAD_H", "-Dpthread_exit(x)=")
    title = start(spawn, compile_title(tmp_path / "old", "leaking.c", *flags))
    assert "libpthread" not in Path(f"/proc/{title.pid}/maps").read_text()
    record_leak(spawn, heapwire, title)
    record_leak(spawn, heapwire, title)
    end_leaking(title)


def test_each_attach_has_its_own_sampling(spawn, heapwire, title):
    for flags, interval in ((["--sample", "1"], 1), (["--sample", "1GiB"], 1 << 30), ([], None)):
        attached = Attached(spawn, heapwire, title.pid, *flags)
        tell(title, "l")
        session = attached.interrupt(signal.SIGINT)
        assert session["sample_bytes"] == interval
        if interval == 1:  # It misses a block of 77 bytes with the chance exp(-77).
            assert cli.totals(cli.allocator(session, "heap")) == LEAK
    assert_is_the_leak(session)
    end_leaking(title)
