"""The collector or the title is killed, stopped or stalled."""
import itertools
import os
import re
import signal
import socket
import sqlite3
import time

import pytest
from harness import wait_until
from harness.cli import allocator
from harness.fake_agent import FakeAgent
from steady import Title, answers, assert_breaks_off, assert_exact, await_events


def assert_self_contained(store, session):
    assert [path.name for path in store.glob(f"{session}.heapwire*")] == [f"{session}.heapwire"]
    database = sqlite3.connect(store / f"{session}.heapwire")
    assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    database.close()


def test_killed_collector_loses_at_most_the_last_second(spawn, server, heapwire, store):
    title = Title(spawn, server, HEAPWIRE_EXIT_WAIT="0s").go()
    event_count = await_events(server.cli, title.session)
    time.sleep(1)  # Time is the input here: what is older than this second is promised to survive.
    server.kill()
    info = assert_breaks_off(heapwire, title.session, "collector_crashed", "the collector died")
    assert info["event_count"] >= event_count
    assert_self_contained(store, title.session)
    assert title.finish().count("\n") == 1


def record_three_blocks(server):
    with FakeAgent(server.address) as agent:
        session = agent.begin("level")
        for i in range(3):
            agent.heap_alloc(100 + i, 0x1000 * (i + 1), 64, stack=agent.stack(0x10))
        agent.end()
    server.cli("wait", session)


@pytest.mark.slow
@pytest.mark.no_sanitizer
def test_collector_killed_at_any_change_to_a_file_leaves_a_whole_session_or_none(serve, heapwire, program, tmp_path):
    outcomes = set()
    for change in itertools.count(1):
        store = tmp_path / str(change)
        server = serve(store=store, env={"LD_PRELOAD": program("libkill_switch.so"), "KILL_AT_CHANGE": change})
        try:
            record_three_blocks(server)
            break
        except (AssertionError, OSError):
            assert server.process.wait(60) == -signal.SIGKILL
        finally:
            server.kill()
        if not (store / "1.heapwire").exists():
            outcomes.add("none")
            continue
        answer = heapwire.json("unfreed", "--store", store)
        if answer["complete"]:
            assert allocator(answer, "heap")["unfreed_bytes"] == 192, change
        else:
            assert "the collector died" in answer["warnings"][0], change
        outcomes.add("complete" if answer["complete"] else "incomplete")
        assert_self_contained(store, 1)
    assert outcomes == {"none", "incomplete", "complete"}


def test_terminated_collector_closes_every_session_and_the_next_one_goes_on(spawn, serve, heapwire, store):
    server = serve()
    titles = [Title(spawn, server).go() for _ in range(2)]
    for title in titles:
        await_events(server.cli, title.session)
    server.stop()
    for title in titles:
        assert_self_contained(store, title.session)
        assert_breaks_off(heapwire, title.session, "collector_stopped", "the collector was stopped")

    server = serve(listen=server.address)
    for title in titles:
        wait_until(lambda: server.cli.json("info", title.session)["live"], "the title to come back")
        title.finish()
        assert_exact(server.cli, title.session, title.report)
    assert len(server.cli.json("sessions")["sessions"]) == len(titles)


def test_title_goes_on_exactly_through_collectors_that_are_killed(spawn, serve, heapwire):
    server = serve()
    title = Title(spawn, server, per_second=20000).go()
    for is_finished_meanwhile in False, True, False:
        await_events(server.cli, title.session, server.cli.json("info", title.session)["event_count"] + 1000)
        server.kill()
        if is_finished_meanwhile:
            assert heapwire.json("info", title.session)["end_cause"] == "collector_crashed"
        server = serve(listen=server.address)
    title.finish()
    assert_exact(server.cli, title.session, title.report)


def test_title_that_exits_in_an_outage_takes_its_snapshot_once_the_link_is_back(spawn, serve):
    server = serve()
    title = Title(spawn, server, HEAPWIRE_EXIT_WAIT="1m").go()
    await_events(server.cli, title.session)
    server.kill()
    with socket.create_server(("127.0.0.1", int(server.address.split(":")[1]))) as stand_in:
        stand_in.accept()[0].close()  # So the agent knows of the outage.
        title.process.stdin.close()
        title.await_report()
        stand_in.accept()[0].close()
    server = serve(listen=server.address)
    title.finish()
    assert_exact(server.cli, title.session, title.report)
    assert [snapshot["cause"] for snapshot in server.cli.json("info", title.session)["snapshots"]] == ["exit"]


def test_killed_title_leaves_a_session_that_says_so(spawn, server):
    title = Title(spawn, server).go()
    event_count = await_events(server.cli, title.session)
    title.process.kill()
    info = assert_breaks_off(server.cli, title.session, "disconnected", "the connection to the title was lost")
    assert info["event_count"] >= event_count


def test_launcher_names_the_signal_that_killed_its_title(heapwire):
    heapwire.record("sh", "-c", "kill -KILL $$", status=128 + signal.SIGKILL)
    info = heapwire.json("info")
    assert (info["end_cause"], info["signal"], info["complete"]) == ("killed", signal.SIGKILL, False)
    assert "the title was killed" in info["warnings"][0]


@pytest.mark.parametrize("on_full", ["drop", pytest.param("wait", marks=pytest.mark.slow)])
def test_with_a_stalled_collector_received_plus_lost_is_what_the_title_did(spawn, server, on_full):
    # Many times what the sockets can hold.
    title = Title(spawn, server, steps=1500000, per_second=0, HEAPWIRE_CAPTURE="custom", HEAPWIRE_BUFFER="1MiB",
                  HEAPWIRE_ON_FULL=on_full)
    server.suspend()
    try:
        report = title.go().await_report()
    finally:
        os.kill(server.pid, signal.SIGCONT)
    title.finish()

    info = server.cli.json("wait", title.session)
    done_count = sum(2 * row["allocation_count"] - row["unfreed_count"] for row in report.values())
    assert info["end_cause"] == "exit" and info["event_count"] > 0 and info["lost_event_count"] > 0
    assert info["event_count"] + info["lost_event_count"] == done_count
    assert sum(gap["event_count"] for gap in info["gaps"]) == info["lost_event_count"]
    assert all(gap["from_ns"] <= gap["to_ns"] <= info["duration_ns"] for gap in info["gaps"])
    warning = rf"{info['gaps'][0]['event_count']} events were lost from \d.* to \d.*the agent's buffer was full"
    for answer in answers(server.cli, title.session):
        assert not answer["complete"] and re.match(warning, answer["warnings"][0])
    assert server.cli.json("unfreed", title.session)["unfreed_uncertain"]
    assert "unfreed figures may be too high" in server.cli("unfreed", title.session).stdout


@pytest.mark.slow
@pytest.mark.no_sanitizer
def test_title_held_as_by_a_debugger_keeps_its_session_and_peers_that_stall_do_not(spawn, server):
    """The two peers fall silent after the title does, so its limit has passed by the time that they are dropped."""
    title = Title(spawn, server).go()
    await_events(server.cli, title.session)
    title.process.send_signal(signal.SIGSTOP)
    os.waitpid(title.process.pid, os.WUNTRACED)  # Its threads run on until one of them has taken the signal.
    assert server.cli.json("info", title.session)["live"]
    with FakeAgent(server.address) as mute, FakeAgent(server.address) as halfway:
        halfway.begin("halfway")
        halfway.socket.sendall(b"\x10\0\0\0\0")
        assert mute.socket.recv(1) == halfway.socket.recv(1) == b""
    assert server.log().count("nothing came from the title for 10 s") == 2
    assert server.cli.json("unfreed", title.session)["live"]
    title.process.send_signal(signal.SIGCONT)
    assert title.finish() == ""
    assert_exact(server.cli, title.session, title.report)
