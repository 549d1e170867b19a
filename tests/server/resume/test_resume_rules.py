"""What a collector does while a title is away, and when it comes back."""
import contextlib
import os
import re
import shutil
import socket
import sqlite3
import struct
import subprocess

import pytest

from harness import paths, wait_until
from harness.breakage import await_absence
from harness.cli import Heapwire, allocator
from harness.courier import reset, resume, snapshot_list
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb

KEY = bytes(range(16))
FIRST_COUNT = 3  # The CaptureBegin, the definitions and the events of begin().


def begin(server, process=(), block_count=3, **fields):
    """An agent whose session 1 has blocks of 100 bytes."""
    agent = FakeAgent(server.address, **dict(process))
    assert agent.welcome.resumes_captures
    assert agent.begin("level", key=KEY, **fields) == 1
    for index in range(block_count):
        agent.heap_alloc(10 + index, 0x1000 * (index + 1), 100, stack=agent.stack(0x10))
    agent.flush()
    return agent


def await_count(agent, count):
    while agent.command("committed") < count:
        pass


def go_away(server, agent):
    agent.socket.shutdown(socket.SHUT_WR)
    await_absence(server)
    agent.close()


def come_back(server, agent, session_id=1, count=FIRST_COUNT):
    """Gives the agent a new link, on which it goes on after `count` messages."""
    agent.close()
    agent.socket = FakeAgent(server.address).socket
    assert resume(agent, KEY, session_id) == pb.CaptureResumed(session_id=1, message_count=count)


def free_one_and_end(server, agent):
    agent.heap_free(50, 0x1000)
    agent.end()
    info = server.cli.json("wait", 1)
    assert (info["complete"], info["gaps"], info["unmatched_free_count"]) == (True, [], 0)
    assert allocator(server.cli.json("unfreed", 1), "heap")["unfreed_bytes"] == 200
    return info


def refusal(server, key=KEY, **fields):
    with FakeAgent(server.address) as agent:
        return resume(agent, key, **fields).refusal


def test_the_session_of_a_title_that_is_away_is_live_and_says_so(server):
    agent = begin(server, takes_snapshots=True)
    title_id = server.cli.json("titles")["titles"][0]["id"]
    go_away(server, agent)
    answer = server.cli.json("unfreed")
    assert answer["live"] and allocator(answer, "heap")["unfreed_bytes"] == 300
    assert any("out of reach" in warning and "since 13 ns" in warning for warning in answer["warnings"])
    assert "away for" in server.cli("titles").stdout
    assert "out of reach" in server.cli("mark", "1", "boss", status=3).stderr
    assert "out of reach" in server.cli("snapshot", status=3).stderr
    assert "heapwire stop 1" in server.cli("delete", "1", status=3).stderr
    assert "has not ended" in server.cli("wait", "1", "--timeout", "1ms", status=3).stderr

    come_back(server, agent)
    assert [(title["id"], title["away_ns"]) for title in server.cli.json("titles")["titles"]] == [(title_id, None)]
    assert not any("out of reach" in warning for warning in server.cli.json("unfreed")["warnings"])
    free_one_and_end(server, agent)


def test_a_session_ends_when_its_title_stays_away_and_opens_again_under_another_name(serve):
    server = serve("--away-limit", "20ms")
    agent = begin(server)
    agent.close()
    info = server.cli.json("wait", 1)
    assert (info["end_cause"], info["caveats"]) == ("disconnected", ["cut_short"])
    server.cli("rename", "1", "renamed")
    come_back(server, agent, session_id=0)
    assert server.cli.json("info", 1)["live"]
    assert free_one_and_end(server, agent)["name"] == "renamed"


def test_a_new_link_takes_the_session_from_one_that_is_half_open(server):
    agent = begin(server)
    await_count(agent, FIRST_COUNT)
    with agent.socket.dup() as old:
        come_back(server, agent)
        while old.recv(1 << 16):
            pass
    free_one_and_end(server, agent)


def test_a_session_ends_at_once_when_its_launcher_has_seen_the_process_end(serve):
    server = serve("--away-limit", "1h")
    go_away(server, begin(server, {"run_id": "run"}))
    with Client(server.address) as client:
        answer = client.ask(run_ended={"run_id": "run", "process_id": 4242, "status": {"signal": 9}})
    assert [session.end_cause for session in answer.sessions] == ["killed"]
    assert "the title was killed" in refusal(server, session_id=1)


def test_a_session_ends_at_once_when_its_process_on_this_machine_is_gone(serve, spawn):
    server, process = serve("--away-limit", "1h"), spawn("cat", stdin=subprocess.PIPE)
    go_away(server, begin(server, {"host": socket.gethostname().encode(), "process_id": process.pid}))
    process.kill()  # Nobody waits for it, so it stays a zombie.
    assert server.cli.json("wait", 1)["end_cause"] == "disconnected"


def test_run_does_not_wait_for_a_killed_child_that_a_collector_elsewhere_cannot_see(serve):
    as_root = ("--map-root-user",) if os.geteuid() else ()
    elsewhere = ("unshare", "--uts", *as_root, "sh", "-c", 'hostname elsewhere && exec "$0" "$@"')
    server = serve("--away-limit", "1h", token="a-token-for-this-test", command=(*elsewhere, paths.HEAPWIRE))
    Heapwire(**server.agent_env).record("sh", "-c", "bash -c 'kill -KILL $$'; true", flags=("--only", "bash"))
    assert server.cli.json("info")["end_cause"] == "disconnected"


def test_stop_ends_the_session_of_a_title_that_is_away_and_reaches_it_later(serve):
    server = serve("--away-limit", "1h")
    agent = begin(server)
    go_away(server, agent)
    assert server.cli.json("stop", 1)["end_cause"] == "disconnected"
    come_back(server, agent)
    assert agent.command("stop")
    agent.end(cause=pb.Goodbye.CAUSE_STOPPED)
    info = server.cli.json("wait", 1)
    assert (info["end_cause"], info["complete"]) == ("stopped", True)


def test_a_goodbye_that_was_acknowledged_outlasts_a_kill(serve, heapwire):
    server = serve()
    with begin(server) as agent:
        agent.goodbye(status=pb.ExitStatus(exit_code=7))
        assert agent.commands[-1].committed == FIRST_COUNT + 1
        server.kill()
    info = heapwire.json("info")
    assert (info["end_cause"], info["exit_code"], info["complete"]) == ("exit", 7, True)


def test_a_title_that_missed_the_receipt_for_its_goodbye_gets_it_again(server):
    agent = begin(server)
    free_one_and_end(server, agent)
    come_back(server, agent, count=FIRST_COUNT + 2)
    assert agent.command("goodbye_received") and server.cli.json("info")["complete"]


def test_a_title_goes_on_after_an_exec_that_failed_while_the_link_was_down(server):
    agent = begin(server)
    agent.end(cause=pb.Goodbye.CAUSE_EXEC)
    assert server.cli.json("wait", 1)["end_cause"] == "exec"
    come_back(server, agent, count=FIRST_COUNT + 1)
    assert agent.command("goodbye_received")
    assert free_one_and_end(server, agent)["end_cause"] == "exit"


@pytest.mark.parametrize("has_ended", (False, True))
def test_another_key_gets_no_session_and_learns_nothing(serve, has_ended):
    server = serve("--away-limit", "1ms")
    agent = begin(server)
    if has_ended:
        agent.close()
        server.cli("wait", 1)
    other = bytes(15) + b"!"
    assert refusal(server, other, session_id=1) == refusal(server, other, session_id=77) != ""
    with FakeAgent(server.address) as stranger:
        assert resume(stranger, other) == pb.CaptureResumed()
        stranger.send(pb.AgentMessage(resume=pb.ResumeCapture(session_id=1)))
        assert "must have 16" in stranger.command("error").message
    if has_ended:
        come_back(server, agent)
    free_one_and_end(server, agent)


def test_a_beginning_that_arrives_twice_makes_one_session(server):
    with begin(server), FakeAgent(server.address) as twin:
        twin.send(pb.AgentMessage(begin=pb.CaptureBegin(key=KEY)))
        while (command := twin.receive(pb.AgentCommand)) is not None:
            assert command.WhichOneof("command") == "committed"
    assert len(server.cli.json("sessions")["sessions"]) == 1


@pytest.fixture
def ended(serve):
    """A collector, and an agent whose session has ended there for want of it."""
    server = serve("--away-limit", "1ms")
    agent = begin(server)
    agent.close()
    server.cli("wait", 1)
    return server, agent


def test_a_deleted_session_is_refused_and_the_title_can_begin_another(ended):
    server, _ = ended
    server.cli("delete", "1")
    with FakeAgent(server.address) as agent:
        assert "deleted" in resume(agent, KEY, 1).refusal
        assert agent.begin(key=bytes(16), previous_session_id=1) == 2


def test_a_file_that_lacks_acknowledged_messages_is_refused_and_stays_as_it_was(ended):
    server, _ = ended
    before = server.cli.json("info")
    assert "power cut" in refusal(server, session_id=1, dropped_count=FIRST_COUNT + 1)
    assert server.cli.json("info") == before


@pytest.mark.parametrize("damage", ("UPDATE ingest_state SET data = substr(data, 1, length(data) - 1) || x'55'",
                                    "DELETE FROM ingest_state", "UPDATE delivery SET beginning = NULL"))
def test_a_session_whose_saved_state_is_damaged_is_refused_and_still_answers(ended, store, damage):
    server, _ = ended
    with contextlib.closing(sqlite3.connect(store / "1.heapwire", isolation_level=None)) as file:
        file.execute(damage)
    assert refusal(server, session_id=1)
    answer = server.cli.json("unfreed")
    assert (answer["live"], allocator(answer, "heap")["unfreed_bytes"]) == (False, 300)
    assert [path.name for path in store.glob("1.*")] == ["1.heapwire"]


def test_a_copy_of_a_live_session_cannot_be_resumed(serve, tmp_path):
    server = serve()
    with begin(server) as agent:
        await_count(agent, FIRST_COUNT)
        server.cli("export", "1", "--format", "session", "--output", tmp_path / "copy")
    os.mkdir(tmp_path / "other")
    shutil.copy(tmp_path / "copy", tmp_path / "other/1.heapwire")
    assert refusal(serve(store=tmp_path / "other"), session_id=1)


def test_a_reader_of_the_ended_session_is_told_to_ask_again_and_gets_no_wrong_row(serve):
    server, count = serve("--away-limit", "1ms"), 1000
    agent = begin(server, block_count=count)
    agent.close()
    server.cli("wait", 1)
    with Client(server.address) as client:
        pages = client.pages(sql={"text": "SELECT a.unfreed_bytes, zeroblob(200) FROM allocations a, allocations b"})
        assert next(page for page in pages if page.sql_rows)
        come_back(server, agent)
        for page in pages:
            assert all(row.values[0].integer == 100 for row in page.sql_rows)
        assert "ask again" in page.error.message


def test_messages_are_acknowledged_as_soon_as_they_fill_a_part_of_the_backlog(server):
    """A commit by the clock would be acknowledged later, and so would cover the notice too."""
    with begin(server, block_count=3000, backlog_bytes=64 << 10) as agent:
        agent.send(pb.AgentMessage(notice=pb.Notice(text=b"next")))
        while not (count := agent.command("committed")):
            pass
        assert count == FIRST_COUNT
        await_count(agent, FIRST_COUNT + 1)


def test_a_snapshot_of_the_pools_that_a_command_named_outlasts_a_kill(serve, spawn):
    server = serve()
    agent = begin(server, block_count=1, takes_snapshots=True)
    agent.custom_alloc(20, 7, 0x9000, 64)
    agent.flush()
    await_count(agent, FIRST_COUNT + 1)
    spawn(*server.cli.command, "snapshot", "--scan-pool", "custom:7", env=server.agent_env, stderr=subprocess.DEVNULL)
    command = agent.command("take_snapshot")
    server.kill()

    server = serve()
    come_back(server, agent, count=FIRST_COUNT + 1)
    beginning = agent.snapshot_begin(30, command=command)
    assert snapshot_list(agent).block_count == 2
    agent.snapshot_end(beginning, [(True, None)] * 2)
    agent.end()
    assert allocator(server.cli.json("leaks"), "custom:7")["lost_bytes"] == 64


@pytest.mark.parametrize("verdict_count", (2, 4))
def test_findings_that_do_not_fit_a_session_that_was_opened_again_cost_only_their_snapshot(ended, verdict_count):
    server, agent = ended
    come_back(server, agent)
    agent.snapshot_end(agent.snapshot_begin(30), [(True, None)] * verdict_count)
    assert "another list of blocks" in " ".join(free_one_and_end(server, agent)["warnings"])


def test_a_table_of_symbols_that_the_agent_sent_still_names_frames_after_a_kill(serve):
    server = serve()
    entry = struct.pack("<IBBHQQ", 1, 0x12, 0, 1, 0x100, 64)  # An Elf64_Sym: a function of 64 bytes at 0x100.
    agent = begin(server, block_count=0)
    agent.send(pb.AgentMessage(definitions=pb.Definitions(modules=[pb.ModuleLoad(
        path=b"/on/the/kit/libc.so", symbols=bytes(24) + entry, symbol_names=b"\0make_room\0")])))
    go_away(server, agent)
    server.kill()

    server = serve()
    come_back(server, agent, count=2)
    agent.heap_alloc(10, 0x1000, 100, stack=agent.stack((1, 0x110)))
    agent.end()
    assert server.cli.json("unfreed")["stacks"][0]["stack"][0]["name"] == "make_room"


def test_symbols_that_were_added_meanwhile_stay(serve, tmp_path):
    server, binary = serve("--away-limit", "1ms"), paths.program("steady_title")
    listing = subprocess.run(["readelf", "-nsW", binary], capture_output=True, text=True, check=True).stdout
    build_id, address = re.search(r"Build ID: (\w+)", listing)[1], re.search(r": (\w+) .* main$", listing, re.M)[1]
    agent = begin(server, block_count=0)
    stack = agent.stack((agent.module("/on/the/kit/steady_title", bytes.fromhex(build_id)), int(address, 16) + 1))
    for index in range(3):
        agent.heap_alloc(10, 0x1000 * (index + 1), 100, stack=stack)
    agent.flush()
    agent.close()
    server.cli("wait", 1)
    shutil.copy(binary, tmp_path)
    server.cli("symbolize", "1", "--symbols", tmp_path)

    come_back(server, agent)
    free_one_and_end(server, agent)
    assert server.cli.json("unfreed")["stacks"][0]["stack"][-1]["name"] == "main"


@pytest.mark.slow
def test_a_program_that_keeps_the_file_locked_only_puts_the_return_off(ended, store):
    server, agent = ended
    with contextlib.closing(sqlite3.connect(store / "1.heapwire", isolation_level=None)) as file:
        file.execute("BEGIN")
        file.execute("SELECT * FROM session").fetchall()
        with FakeAgent(server.address) as early:
            assert resume(early, KEY, 1) is None
    come_back(server, agent)
    free_one_and_end(server, agent)


def test_a_reset_before_the_session_is_heard_of_loses_nothing(server):
    agent = FakeAgent(server.address)
    agent.send(pb.AgentMessage(begin=pb.CaptureBegin(key=KEY)))
    wait_until(lambda: server.cli.json("sessions")["sessions"], "the session")
    reset(agent)
    come_back(server, agent, session_id=0, count=1)
    agent.close()
