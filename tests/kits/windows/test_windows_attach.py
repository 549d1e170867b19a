"""`heapwire-run.exe --attach`, under Wine."""
import contextlib
import signal
import socket
import subprocess

import pytest

from harness import wait_until
from harness.cli import TIMEOUT_S, allocator, totals
from harness.wine import kit_file, windows_path
from windows_rig import exact_info, launched, program, rows, server_fixture, sized  # noqa: F401

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
POOL_HOOK = ("--hook", "7:alloc:pool_alloc:1")
LEAK = (200, 100 * (7001 + 7002)) * 2


class Title:
    def __init__(self, process):
        self.process = process
        self.id = int(process.stdout.readline())

    def tell(self, letter):
        self.process.stdin.write(letter)
        self.process.stdin.flush()
        return int(self.process.stdout.readline())

    def end(self):
        assert (*self.process.communicate(timeout=TIMEOUT_S), self.process.returncode) == ("done\n", "", 0)


@pytest.fixture
def start(wine):
    with contextlib.ExitStack() as cleanup:
        yield lambda *command, env=None: cleanup.enter_context(wine.start(*command, env=env, **PIPES))


@pytest.fixture
def title(start):
    return Title(start(program("running"), "obeys"))


def attaching(address, process_id, *flags):
    return kit_file("bin/heapwire-run.exe"), "--collector", address, "--attach", process_id, *flags


@pytest.fixture
def attach(start, server):
    """Gives the launcher once there is a session."""
    def run(title, *flags):
        launcher = start(*attaching(server.address, title.id, *flags))
        assert f"recording process {title.id} as session" in launcher.stderr.readline()
        return launcher
    return run


def assert_ends(launcher):
    summary = launcher.stderr.read()
    assert launcher.wait(TIMEOUT_S) == 0 and ", complete\n" in summary and "ran before the capture" in summary


def assert_is_the_leak(server):
    info = exact_info(server)
    assert info["caveats"] == ["began_late"] and tuple(sized(server, 7001, 7002).values()) == LEAK
    return info


def test_only_the_leak_while_attached_is_recorded_and_ctrl_c_ends_that(title, attach, server):
    thread_count = title.tell("t")
    title.tell("l")
    launcher = attach(title, "--name", "hunt", "--label", "level=2", *POOL_HOOK)
    title.tell("l")
    launcher.send_signal(signal.SIGINT)
    assert_ends(launcher)
    title.tell("l")
    info = assert_is_the_leak(server)
    assert [info[key] for key in ("name", "labels", "process_id", "end_cause")] == [
        "hunt", ["level=2"], title.id, "stopped"]
    assert tuple(totals(allocator(server.cli.json("unfreed"), "custom:7")).values()) == (100, 700_300) * 2
    wait_until(lambda: title.tell("t") == thread_count, "the end of the agent's thread")
    title.end()


def test_stop_for_and_the_titles_exit_each_end_an_attachment(wine, title, attach, server):
    launcher = attach(title)
    title.tell("l")
    server.cli("stop")
    assert_ends(launcher)
    assert_is_the_leak(server)

    wine(*attaching(server.address, title.id, "--for", "50ms"))
    assert exact_info(server)["duration_ns"] >= 50_000_000 and rows(server) == []

    launcher = attach(title)
    title.tell("l")
    title.end()
    assert_ends(launcher)
    assert assert_is_the_leak(server)["end_cause"] == "exit"


def test_the_titles_environment_has_no_say(start, attach, server):
    settings = {**server.agent_env, "HEAPWIRE_NAME": "wrong", "HEAPWIRE_CAPTURE": "virtual"}
    title = Title(start(program("running"), "obeys", env=settings))
    attach(title)
    title.tell("l")
    title.end()
    assert assert_is_the_leak(server)["name"] == "agent_running.exe"
    assert len(server.cli.json("sessions")["sessions"]) == 1


def test_an_idle_agent_that_the_title_holds_is_the_one_that_records(start, attach, server):
    title = Title(start(program("running"), "obeys", windows_path(kit_file("pix/WinPixEventRuntime.dll"))))
    attach(title)
    title.tell("l")
    assert not title.tell("a")
    title.end()
    assert_is_the_leak(server)


def test_the_session_goes_on_when_a_killed_collector_comes_back(title, attach, server, serve):
    launcher = attach(title)
    server.kill()
    title.tell("l")
    second = serve("--symbols", kit_file("tests/bin"), listen=server.address)
    title.end()
    launcher.wait(TIMEOUT_S)
    assert assert_is_the_leak(second)["id"] == 1


def test_a_killed_launcher_leaves_the_title_to_the_next(title, attach, server):
    attach(title).kill()
    title.tell("l")
    attach(title)
    title.tell("l")
    title.end()
    assert_is_the_leak(server)
    assert server.cli.json("info", 1)["end_cause"] == "stopped"


def test_a_snapshot_of_an_attached_title_says_that_leaks_may_be_missed(title, attach, server):
    launcher = attach(title)
    server.cli("snapshot", "latest")
    assert "leaks may be missed" in server.cli("leaks").stdout
    title.end()
    assert_ends(launcher)
    assert len(exact_info(server)["snapshots"]) == 2


def test_busy_threads_are_not_disturbed(wine, title, server):
    title.tell("w")
    for _ in range(3):
        wine(*attaching(server.address, title.id, "--for", "20ms"))
        assert exact_info(server)["caveats"] == ["began_late"]
        assert sized(server, 7101, 7105)["unfreed_count"] <= 8 * 4
    title.end()


def test_a_thread_inside_the_bytes_that_are_replaced_is_moved(title, attach, server):
    title.tell("h")
    attach(title, *POOL_HOOK)
    title.tell("l")
    title.end()
    server.cli("wait")
    assert allocator(server.cli.json("unfreed"), "custom:7")["allocated_bytes"] == 700_300


class TestRefusals:
    @pytest.fixture
    def refusal(self, wine, server):
        def run(process_id, *flags, address=server.address):
            errors = wine(*attaching(address, process_id, *flags), status=3).stderr
            assert errors.startswith(f"heapwire-run: cannot attach to process {process_id}: ")
            return errors
        return run

    def test_no_such_process(self, refusal):
        assert "no such process" in refusal(4_000_000)

    def test_access_denied(self, title, refusal):
        title.tell("d")
        assert "access is denied" in refusal(title.id) and not title.tell("a")
        title.end()

    def test_a_debugger(self, start, title, refusal):
        debugger = Title(start(program("running"), "debugs", title.id))
        assert "a debugger is attached" in refusal(title.id)
        debugger.process.communicate(timeout=TIMEOUT_S)

    def test_an_agent_with_a_collector_of_its_own(self, start, server, refusal):
        title = Title(start(*launched(server.address, "running", "obeys")))
        errors = refusal(title.id)
        assert "started with the agent" in errors and server.address in errors
        title.end()

    def test_another_launcher(self, title, attach, refusal):
        attach(title)
        assert "already being recorded" in refusal(title.id)
        title.end()

    def test_after_no_collector_or_a_missing_function_it_can_be_attached_to(self, title, attach, server, refusal):
        with socket.socket() as unheard:
            unheard.bind(("127.0.0.1", 0))
            assert "no collector at" in refusal(title.id, address="127.0.0.1:%d" % unheard.getsockname()[1])
        assert "Nonesuch was not found" in refusal(title.id, "--hook", "7:alloc:Nonesuch:1")
        attach(title)
        title.tell("l")
        title.end()
        assert_is_the_leak(server)
