"""Requests that cannot be answered as they stand: of no known kind, abandoned, or about a file that is damaged."""
import os
import signal
import subprocess
import urllib.request

import pytest
from harness import paths, wait_until
from harness.fake_agent import FakeAgent, varint
from harness.wire import Client, pb

WAITS = {
    "wait": {"session": "1", "wait": {}},
    "wait for a beginning": {"session": "never", "wait": {"timeout_ns": 3600 * 10**9}},
    "stop": {"session": "1", "stop": {}},
    "mark": {"session": "1", "mark": {"name": "boss"}},
    "start": {"start": {"title": "idle"}},
    "run_ended": {"run_ended": {"run_id": "r1", "process_id": 4242}},
}


def record(server, name, **fields):
    with FakeAgent(server.address) as agent:
        session = agent.begin(name, **fields)
        agent.heap_alloc(100, 0x1000, 64)
        agent.end()
    server.cli("wait", session)
    return session


@pytest.mark.parametrize("is_live", [False, True])
def test_request_of_no_or_an_unknown_kind_is_refused(server, is_live):
    record(server, "ended")
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        agent.begin("live")
        plain = pb.Request(id=1, session="live" if is_live else "ended").SerializeToString()
        for tail, code in ((b"", pb.ERROR_INVALID), (bytes(varint(999 << 3 | 2)) + b"\0", pb.ERROR_UNSUPPORTED)):
            client.send(plain + tail)
            page = client.receive(pb.Response)
            assert (page.error.code, page.last, list(page.sessions)) == (code, True, [])


@pytest.fixture
def stuck_titles(server):
    """Neither ever answers a command."""
    with FakeAgent(server.address, run_id="r1") as live, FakeAgent(server.address, path=b"/titles/idle"):
        live.begin("level")
        yield live


def thread_count(server):
    return len(os.listdir(f"/proc/{server.pid}/task"))


@pytest.mark.parametrize("kind, is_forwarded", [(kind, False) for kind in WAITS] + [("wait", True), ("start", True)])
def test_wait_ends_when_its_client_goes_away(server, serve, stuck_titles, kind, is_forwarded):
    asked = serve() if is_forwarded else server
    with Client(asked.address) as client:
        assert next(client.pages(**WAITS[kind])).progress.activity
        waiting = [(collector, thread_count(collector)) for collector in {server, asked}]
    # The deadline is under the 30 s after which a command that a title has not answered ends by itself.
    wait_until(lambda: stuck_titles.heartbeat(1) or all(thread_count(each) < count for each, count in waiting),
               "the request's threads to end", timeout_s=20)
    with Client(server.address) as client:
        assert client.ask(session="1", info={}).sessions[0].live


@pytest.mark.parametrize("is_forwarded", [False, True])
def test_waits_end_when_their_collector_stops(server, serve, stuck_titles, is_forwarded):
    asked = serve() if is_forwarded else server
    with Client(asked.address) as client:
        requests = {number: fields for number, (kind, fields) in enumerate(WAITS.items(), 1)
                    if not is_forwarded or kind != "run_ended"}
        for number, fields in requests.items():
            client.send(pb.Request(id=number, **fields))
        seen, ended = set(), set()
        while seen != set(requests):
            seen.add(client.receive(pb.Response).id)
        asked.stop()
        while (page := client.receive(pb.Response)) is not None:
            ended |= {page.id} if page.last else set()
    assert ended >= set(requests)


def cut_short(path):
    os.truncate(path, 20000)


def overwrite(path):
    path.write_bytes(b"not a database" * 500)


def spoil_tables(path):
    data = path.read_bytes()
    path.write_bytes(data[:8192] + b"\xff" * (len(data) - 8192))


@pytest.mark.viewer
@pytest.mark.parametrize("damage, cause", [(cut_short, "cut short"), (overwrite, "not a heapwire session"),
                                           (spoil_tables, "damaged"), (lambda path: os.truncate(path, 0), "empty")])
def test_damaged_newest_file_is_named_by_latest_and_does_not_stop_the_viewer(server, heapwire, store, spawn, damage,
                                                                             cause):
    record(server, "older")
    damage(store / f"{record(server, 'newest')}.heapwire")
    for words in (["info"], ["unfreed"], ["wait"], ["check", "--max-peak", "heap=1MiB"], ["view", "2"]):
        done = heapwire(*words, status=3)
        assert "2.heapwire" in done.stderr and cause in done.stderr and not done.stdout

    viewer = spawn(paths.HEAPWIRE, "view", "--store", store, "--no-browser", "--listen", "127.0.0.1:0",
                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    url = viewer.stdout.readline().split()[-1]
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + "api/first-session") as reply:
        assert reply.read() == b""
    viewer.send_signal(signal.SIGINT)
    errors = viewer.communicate(timeout=60)[1]
    assert viewer.returncode == 0 and "2.heapwire" in errors and cause in errors


@pytest.mark.parametrize("text", ["level", "label:build=7"])
def test_name_that_passes_a_damaged_file_says_so_and_deletes_nothing(server, heapwire, store, tmp_path, text):
    for _ in range(2):
        newest = record(server, "level", labels=[b"build=7"])
    overwrite(store / f"{newest}.heapwire")
    for words in (["info"], ["unfreed"], ["tree"], ["allocations"], ["counters"], ["wait"], ["diff", 1],
                  ["check", "--max-peak", "heap=1MiB"], ["export", "--format", "csv", "--output", tmp_path / "out"],
                  ["export", "--format", "session", "--output", tmp_path / "copy"], ["sql"], ["show"],
                  ["tags"], ["frames"], ["virtual"], ["symbolize", "--symbols", tmp_path]):
        done = heapwire(*words, text, *{"sql": ["SELECT 1"], "show": [1]}.get(words[0], []), status=None)
        assert "newer session 2 cannot be read" in " ".join((done.stdout + done.stderr).split()), words
    assert "give an id" in heapwire("delete", text, status=3).stderr
    assert heapwire.json("info", 1)["warnings"] == []
    record(server, "level", labels=[b"build=7"])
    assert heapwire.json("info", text)["warnings"] == []
