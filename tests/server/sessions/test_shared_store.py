"""Sessions and titles in a store, asked of the collector that has them and of another process on the same store."""
import concurrent.futures
import contextlib
import os
import shutil
import signal
import sqlite3

import pytest
from harness import cli, wait_until
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb


@pytest.fixture(params=["direct", "forwarded"])
def client(request, server, serve):
    with Client((server if request.param == "direct" else serve()).address) as connected:
        yield connected


@pytest.fixture
def background():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        yield pool.submit


def record(server, name, size=64, **fields):
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        session = agent.begin(name, **fields)
        agent.heap_alloc(100, 0x1000, size)
        agent.end()
        client.ask(session=str(session), wait={})
    return session


def found(client, text):
    return client.ask(session=text, info={}).sessions[0].id


def refusal(client, **fields):
    return client.ask(may_fail=True, **fields).error


def heap_bytes(answer):
    return sum(entry.totals.unfreed_bytes for entry in answer.allocators if entry.allocator == "heap")


def test_session_is_found_by_id_name_label_or_as_latest(server, client):
    assert "has no sessions" in refusal(client, info={}).message
    record(server, "menu", labels=[b"build=7"])
    record(server, "menu", labels=[b"build=8"])
    record(server, "2048")
    with FakeAgent(server.address) as agent:
        agent.begin("run/child", labels=[b"build=8"])
        wanted = {"1": 1, "menu": 2, "2048": 3, "label:build=7": 1, "label:build=8": 4, "run/child": 4, "latest": 4,
                  "": 4}
        assert {text: found(client, text) for text in wanted} == wanted
        error = refusal(client, session="mneu", info={})
        assert error.code == pb.ERROR_NOT_FOUND and "'mneu'" in error.message and "2 'menu'" in error.message
        assert [(entry.id, entry.live) for entry in client.ask(sessions={}).sessions] == [
            (1, False), (2, False), (3, False), (4, True)]


def test_remote_client_cannot_open_a_path(server, store):
    record(server, "level")
    with Client(server.address) as client:
        for path in (str(store / "1.heapwire"), "../store/1", "1.heapwire"):
            assert refusal(client, session=path, remove={}).code == pb.ERROR_NOT_FOUND


def test_ids_are_never_reused(server, client, store):
    assert [record(server, "a"), record(server, "b")] == [1, 2]
    assert client.ask(session="b", remove={}).sessions[0].name == "b"
    assert record(server, "c") == 3
    shutil.copy(store / "1.heapwire", store / "9.heapwire")
    assert found(client, "latest") == 9
    client.ask(session="9", remove={})
    assert record(server, "d") == 10
    server.stop()
    assert set(os.listdir(store)) == {".last-session-id", ".last-title-id", "1.heapwire", "3.heapwire", "10.heapwire"}


def test_collectors_that_record_at_once_get_distinct_ids(serve, background):
    servers = [serve(), serve(), serve()]
    ids = [background(record, servers[i % 3], f"s{i}", 100 + i) for i in range(18)]
    assert sorted(future.result() for future in ids) == list(range(1, 19))
    with Client(servers[0].address) as client:
        assert [heap_bytes(client.ask(session=f"s{i}", unfreed={})) for i in range(18)] == list(range(100, 118))


def test_rename_works_live_and_ended_but_delete_only_ended(server, client):
    with FakeAgent(server.address) as agent:
        session = agent.begin("first")
        assert client.ask(rename={"name": "second"}).sessions[0].name == "second"
        assert "is live" in refusal(client, remove={}).message
        agent.end()
    assert client.ask(wait={}).sessions[0].name == "second"
    client.ask(rename={"name": "it's; \"third\""})
    assert found(client, "it's; \"third\"") == session
    for name in ("", "12", "latest", "label:a=b"):
        assert refusal(client, rename={"name": name}).code == pb.ERROR_INVALID
    assert refusal(client, rename={"name": "x" * 4097}).code == pb.ERROR_LIMIT


def test_damaged_file_hides_no_other_session(server, client, store):
    record(server, "good")
    (store / "2.heapwire").write_bytes(b"not a database" * 500)
    os.mkfifo(store / "3.heapwire")
    assert [(entry.id, bool(entry.problem)) for entry in client.ask(sessions={}).sessions] == [
        (1, False), (2, True), (3, True)]
    assert found(client, "good") == 1
    assert "2.heapwire" in refusal(client, session="2", tree={}).message
    assert (store / "2.heapwire").read_bytes() == b"not a database" * 500
    assert client.ask(session="2", remove={}).sessions[0].problem
    assert not (store / "2.heapwire").exists()


def test_live_session_given_by_path_is_answered_by_its_writer(serve, store, tmp_path):
    server = serve(token="the user's")
    elsewhere = cli.Heapwire(HEAPWIRE_STORE=tmp_path / "another")
    (tmp_path / "link").symlink_to(store / "1.heapwire")
    with FakeAgent(server.address, "the user's") as agent:
        agent.begin("level")
        assert elsewhere.json("info", tmp_path / "link")["live"]
        assert "a client of this store connected" in server.log()
        agent.end()
    assert elsewhere.json("wait", tmp_path / "link")["complete"]
    assert not (tmp_path / "another").exists()


def test_session_is_answered_throughout_its_ending(serve, background):
    def ask_until_ended(address, session):
        with Client(address) as client:
            while True:
                answer = client.ask(session=str(session), unfreed={})
                assert heap_bytes(answer) == 64
                assert not any(entry.problem for entry in client.ask(sessions={}).sessions)
                if not answer.status.live:
                    return answer.status.complete

    reader = serve()
    for round_number in range(12):
        writer = serve()
        with FakeAgent(writer.address) as agent, Client(writer.address) as client:
            session = agent.begin("level")
            agent.heap_alloc(100, 0x1000, 64)
            agent.goodbye()
            wait_until(lambda: client.ask(info={}).sessions[0].event_count, "the event")
            addresses = [reader.address, writer.address if round_number % 2 else reader.address]
            askers = [background(ask_until_ended, address, session) for address in addresses]
            client.ask(sessions={})
        if round_number % 2 == 0:
            writer.stop()
        assert [asker.result() for asker in askers] == [True, True]
        writer.stop()


def kill_after_one_event(serve, store, before_kill=lambda: None):
    def committed():
        with contextlib.closing(sqlite3.connect(f"file:{store}/1.heapwire?mode=ro", uri=True)) as database:
            return database.execute("SELECT event_count FROM session").fetchone()[0]

    writer = serve()
    with FakeAgent(writer.address) as agent:
        agent.begin("level")
        agent.heap_alloc(100, 0x1000, 64)
        agent.flush()
        wait_until(committed, "the commit")
        before_kill()
        writer.kill()


def test_session_of_a_killed_collector_is_finished_by_whoever_waits_for_it(serve, store):
    with Client(serve().address) as first, Client(serve().address) as second:
        waits = [first.pages(wait={}), second.pages(wait={})]
        kill_after_one_event(serve, store, lambda: [next(pages) for pages in waits])
        for pages in waits:
            info = list(pages)[-1].sessions[0]
            assert (info.end_cause, info.live, info.complete) == ("collector_crashed", False, False)
        assert heap_bytes(first.ask(unfreed={})) == 64
        assert not first.ask(titles={}).titles
    assert sorted(os.listdir(store)) == [".last-session-id", ".last-title-id", "1.heapwire"]


def test_suspended_writer_hides_no_session_and_is_not_taken_for_dead(server, serve):
    with FakeAgent(server.address) as agent, Client(serve().address) as client:
        agent.begin("level")
        server.suspend()
        os.waitpid(server.pid, os.WUNTRACED)  # Its threads run on until one of them has taken the signal.
        try:
            assert [(entry.name, entry.live) for entry in client.ask(sessions={}).sessions] == [("level", True)]
        finally:
            os.kill(server.pid, signal.SIGCONT)
        agent.end()
        assert client.ask(wait={}).sessions[0].complete


@pytest.mark.parametrize("crashed", [False, True])
def test_read_only_store_is_answered_and_left_alone(serve, store, crashed):
    if crashed:
        kill_after_one_event(serve, store)
    else:
        writer = serve()
        record(writer, "level")
        writer.stop()
    for path in store.iterdir():
        path.chmod(0o400)
    store.chmod(0o500)
    before = {path: path.read_bytes() for path in store.iterdir()}
    # Without this capability, root too is bound by a file's mode.
    unprivileged = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()
    try:
        with Client(serve(command=(*unprivileged, cli.paths.HEAPWIRE)).address) as client:
            answer = client.ask(session="level", unfreed={})
            assert (heap_bytes(answer), answer.status.live, answer.status.complete) == (64, False, not crashed)
            assert bool(answer.status.warnings) == crashed
            assert "permission denied" in refusal(client, rename={"name": "other"}).message
        assert {path: path.read_bytes() for path in store.iterdir()} == before
    finally:
        store.chmod(0o700)


def test_run_ended_waits_for_the_sessions_and_notes_the_signal(server):
    record(server, "unrelated")
    with FakeAgent(server.address, run_id="r1") as script:
        script.begin("script")
        script.end(cause=pb.Goodbye.CAUSE_EXEC)
    with FakeAgent(server.address, run_id="r1") as game, Client(server.address) as client:
        game.begin("game")
        pages = client.pages(run_ended={"run_id": "r1", "process_id": 4242, "status": {"signal": 9}})
        assert next(pages).progress.activity
        game.heap_alloc(100, 0x1000, 64)
        game.flush()
        game.close()
        sessions = [entry for page in pages for entry in page.sessions]
    assert [(entry.name, entry.end_cause, entry.event_count, entry.exit_status.signal) for entry in sessions] == [
        ("script", "exec", 0, 0), ("game", "killed", 1, 9)]


def test_title_is_started_marked_and_stopped_again_and_again(server, client, background):
    with FakeAgent(server.address) as agent:
        wait_until(lambda: client.ask(titles={}).titles, "the title")
        for number, title in ((1, "game"), (2, "1")):
            assert [(t.id, t.program, t.host, t.session_id) for t in client.ask(titles={}).titles] == [
                (1, "game", "devkit", 0)]
            started = background(client.ask, start={"title": title, "name": "take", "kinds": pb.CAPTURE_HEAP})
            command = agent.command("start")
            agent.begin(command.name, command.kinds)
            info = started.result().sessions[0]
            assert (info.id, info.name, info.kinds, info.live) == (number, "take", pb.CAPTURE_HEAP, True)
            assert client.ask(titles={}).titles[0].session_id == number
            assert "already recording" in refusal(client, start={"title": title}).message

            marked = background(client.ask, mark={"name": "boss"})
            name = agent.command("mark")
            agent.mark(10, "the title's own")
            agent.flush()
            agent.mark(20, name)
            agent.flush()
            assert [mark.name for mark in marked.result().sessions[0].marks] == ["the title's own", "boss"]

            stopped = background(client.ask, stop={})
            agent.command("stop")
            agent.goodbye(pb.Goodbye.CAUSE_STOPPED)
            info = stopped.result().sessions[0]
            assert (info.end_cause, info.complete) == ("stopped", True)
            assert "not live" in refusal(client, mark={"name": "late"}).message
            assert "not live" in refusal(client, stop={}).message


def test_titles_of_all_collectors_have_distinct_ids_and_namesakes_need_one(server, serve, background):
    other = serve()
    with Client(server.address) as client:
        assert "none is connected" in refusal(client, start={"title": "game"}).message
        with FakeAgent(server.address), FakeAgent(other.address, path=b"C:\\a\\game", os="windows") as second:
            wait_until(lambda: len(client.ask(titles={}).titles) == 2, "both titles")
            assert [title.id for title in client.ask(titles={}).titles] == [1, 2]
            assert "give an id" in refusal(client, start={"title": "game"}).message
            assert "1 'game', 2 'game'" in refusal(client, start={"title": "gmae"}).message
            remote = next(title.id for title in client.ask(titles={}).titles
                          if title.address.endswith(f":{second.socket.getsockname()[1]}"))
            failed = background(refusal, client, start={"title": str(remote)})
            second.command("start")
            second.close()
            assert "disconnected before it began" in failed.result().message


def test_agent_is_told_when_the_store_cannot_be_made(serve, tmp_path):
    (tmp_path / "file").touch()
    with FakeAgent(serve(store=tmp_path / "file" / "store").address) as agent:
        assert "cannot make the store" in agent.command("error").message
