"""Who gets in, and what a peer that misbehaves can and cannot do to the others."""
import contextlib
import fcntl
import os
import random
import signal
import socket
import struct
import termios

import pytest
from harness import wait_until
from harness.fake_agent import FakeAgent
from harness.wire import Client, Peer, frame, pb

TOKEN = "correct-horse-battery"


def ended(server, session):
    with Client(server.address) as client:
        return client.ask(session=str(session), wait={}).sessions[0]


def reset(peer):
    """Resets the connection once all that was sent has reached the collector's kernel."""
    wait_until(lambda: fcntl.ioctl(peer.socket, termios.TIOCOUTQ, bytes(4)) == bytes(4), "delivery")
    peer.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


@pytest.mark.parametrize("role", [pb.ROLE_AGENT, pb.ROLE_CLIENT])
def test_wrong_token_gets_nothing_and_no_token_is_logged(serve, store, role):
    server = serve(token=TOKEN)
    for token in ("", TOKEN[:-1], TOKEN + "x", TOKEN * 2, TOKEN.upper()):
        with Peer(server.address) as peer:
            hello = pb.Hello(version=1, role=role, token=token, process=pb.Process(page_bytes=4096))
            eager = pb.Request(id=1, sessions={}) if role == pb.ROLE_CLIENT else pb.AgentMessage(begin={})
            peer.socket.sendall(frame(hello) + frame(eager))
            assert peer.receive(pb.Welcome).error.code == pb.ERROR_UNAUTHORIZED
            assert peer.receive(pb.Response) is None
    assert not store.exists()
    assert server.log().count("dropped 127.0.0.1:") == 5
    assert "horse" not in server.log().lower()


def test_token_is_nowhere_in_the_store_and_lock_files_are_private(serve, store):
    server = serve(token=TOKEN)
    with FakeAgent(server.address, TOKEN) as agent:
        agent.begin("level")
        locks = [path for path in store.iterdir() if path.suffix == ".lock"]
        assert [path.stat().st_mode & 0o777 for path in locks] == [0o600, 0o600]
        assert all(TOKEN.encode() not in path.read_bytes() for path in store.iterdir())
        forwarding_token = locks[0].read_text().split()[1]
        for role, forwarded in ((pb.ROLE_CLIENT, False), (pb.ROLE_AGENT, True)):
            with Peer(server.address) as peer:
                assert peer.hello(role, forwarding_token, forwarded=forwarded).error.code == pb.ERROR_UNAUTHORIZED


def test_forwarding_needs_its_token_even_where_users_need_none(server):
    with Peer(server.address) as peer:
        assert peer.hello(pb.ROLE_CLIENT, forwarded=True).error.code == pb.ERROR_UNAUTHORIZED


def test_unsupported_version_is_refused_naming_both(server):
    with Peer(server.address) as peer:
        welcome = peer.hello(pb.ROLE_CLIENT, version=42)
    assert (welcome.version, welcome.error.code) == (1, pb.ERROR_UNSUPPORTED)
    assert "version 42" in welcome.error.message and "version 1;" in welcome.error.message


def test_bad_openings_lose_only_their_own_connections(server):
    openings = {
        b"GET / HTTP/1.1\r\n\r\n": "past the limit of 65536",
        b"\xff\xff\xff\xff": "4294967295 bytes",
        frame(b"\xff" * 20): "not a heapwire Hello",
        frame(b""): "version 0",
        frame(pb.Hello(version=1)): "neither agent nor client",
        frame(pb.Hello(version=1, role=pb.ROLE_AGENT)): "must describe its process",
        frame(pb.Hello(version=1, role=pb.ROLE_CLIENT))[:-1]: "middle of a message",
    }
    with FakeAgent(server.address) as agent:
        session = agent.begin("bystander")
        for opening, reason in openings.items():
            with Peer(server.address) as peer:
                peer.socket.sendall(opening)
                peer.socket.shutdown(socket.SHUT_WR)
                assert reason in peer.receive(pb.Welcome).error.message
                assert peer.receive(pb.Welcome) is None
            assert reason in server.log()
        agent.end()
    assert ended(server, session).complete


@pytest.mark.parametrize("tail, cause, reason", [
    (frame(b"\xff" * 20), "protocol_error", "malformed"),
    (struct.pack("<I", (16 << 20) + 1), "protocol_error", "past the limit of 16777216"),
    (frame(pb.AgentMessage(begin={})), "protocol_error", "before the last one had ended"),
    (frame(pb.AgentMessage(heartbeat={"time_ns": 500}))[:-1], "disconnected", "middle of a message"),
    (frame(b"\x1a\x80\x80\x80\x04" + b"\x0a\x00" * (4 << 20)), "limit", "unpacks to more"),
    (frame(pb.AgentMessage(events={"runs": [pb.EventRun(
        thread=1, kinds=b"\0", times=b"\x7f", stacks=b"\x0e", addresses=b"\x20", sizes=b"\x08")]})),
     "protocol_error", "unknown stack 7"),
], ids=["garbage", "huge", "second begin", "half", "empty parts", "unknown stack"])
def test_bad_agent_keeps_what_it_sent_before(server, tail, cause, reason):
    with FakeAgent(server.address) as agent:
        session = agent.begin("level")
        agent.heap_alloc(100, 0x1000, 64)
        agent.flush()
        agent.socket.sendall(tail)
        agent.socket.shutdown(socket.SHUT_WR)
        if cause != "disconnected":
            assert reason in agent.command("error").message
    info = ended(server, session)
    assert (info.end_cause, info.event_count, info.complete) == (cause, 1, False)
    assert reason in server.log()


def test_messages_may_arrive_a_byte_at_a_time(server):
    with Peer(server.address) as peer:
        for byte in frame(pb.Hello(version=1, role=pb.ROLE_CLIENT)) + frame(pb.Request(id=9, titles={})):
            peer.socket.sendall(bytes([byte]))
        assert not peer.receive(pb.Welcome).HasField("error")
        assert peer.receive(pb.Response) == pb.Response(id=9, last=True)


def send_many_events(agent, message_count, per_message=20000):
    """Sends allocations at one time, by repeating one message. Returns their count."""
    agent.name_thread(1, "main")
    agent.flush()
    run = pb.EventRun(thread=1, kinds=bytes([pb.EVENT_HEAP_ALLOC, pb.EVENT_HEAP_FREE]) * (per_message // 2),
                      stacks=bytes(per_message), addresses=b"\x20" + bytes(per_message - 1),
                      sizes=b"\x08" * (per_message // 2))
    for i in range(message_count):
        run.times = bytes([i & 0x7f | 0x80, i >> 7]) + bytes(per_message - 1)
        agent.send(pb.AgentMessage(events=pb.Events(runs=[run])))
    agent.time_ns = message_count
    return message_count * per_message


def test_all_that_was_acknowledged_is_stored_after_a_reset(server):
    with FakeAgent(server.address) as agent:
        session = agent.begin("flood")
        event_count = send_many_events(agent, 150)  # Three times what the collector queues.
        agent.goodbye()
        reset(agent)
    info = ended(server, session)
    assert (info.event_count, info.complete) == (event_count, True)


def test_data_before_a_reset_is_stored_though_the_answers_cannot_be_written(server):
    with FakeAgent(server.address) as agent:
        server.suspend()  # So that the collector finds the data and the reset together.
        agent.send(pb.AgentMessage(begin=pb.CaptureBegin(kinds=pb.CAPTURE_HEAP)))
        agent.send(pb.AgentMessage(definitions=pb.Definitions(threads=[{"id": 1}])))
        for time_ns in range(1, 101):
            run = pb.EventRun(thread=1, kinds=b"\0", times=bytes([time_ns]), stacks=b"\0", addresses=b"\2", sizes=b"\1")
            agent.send(pb.AgentMessage(events=pb.Events(runs=[run])))
        reset(agent)
        os.kill(server.pid, signal.SIGCONT)
    wait_until(lambda: "session 1 began" in server.log(), "the session")
    assert ended(server, 1).event_count == 100


def test_stopping_collector_stores_what_has_arrived(serve):
    server = serve()
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        session = agent.begin("level")
        event_count = send_many_events(agent, 1, 1000)
        pages = client.pages(wait={})
        assert next(pages).progress.activity
        server.stop()
        info = list(pages)[-1].sessions[0]
    assert (info.end_cause, info.event_count, info.complete) == ("collector_stopped", event_count, False)
    assert ended(serve(), session).event_count == event_count


@pytest.mark.parametrize("request_bytes", [
    pb.Request(id=5, sessions={}).SerializeToString() + b"\xf8\x07\x01",
    b"\x08\x05\x1a\x03\xf8\x07\x01\x62\x00",
    b"\x08\x05\x1a\x05\x4a\x03\xf8\x07\x01\x62\x00",
    b"\x08\x05\xfa\x07\x00",
    pb.Request(id=5, tree={"sort": 99}).SerializeToString(),
], ids=["in Request", "in Selection", "in Bounds", "a query", "an enum value"])
def test_unknown_part_of_a_request_is_refused(server, request_bytes):
    with Client(server.address) as client:
        client.send(request_bytes)
        page = client.receive(pb.Response)
        assert (page.id, page.last, page.error.code) == (5, True, pb.ERROR_UNSUPPORTED)
        assert not client.ask(sessions={}).sessions


def test_random_requests_get_an_answer_or_a_reason(server):
    generator = random.Random(7)
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        agent.end()
    seed = pb.Request(id=1, session="level", selection={"from_time": "1s"}, tree={"depth": 3}).SerializeToString()
    for _ in range(150):
        mutated = bytearray(seed)
        mutated[generator.randrange(len(seed))] = generator.randrange(256)
        with Client(server.address) as client:
            client.send(bytes(mutated))
            while not (page := client.receive(pb.Response)).last:
                pass
            assert page.HasField("error") == bool(page.error.message)


def test_requests_in_flight_are_limited_and_end_with_their_client(server):
    def thread_count():
        return len(os.listdir(f"/proc/{server.pid}/task"))

    with FakeAgent(server.address) as agent:
        agent.begin("level")
        before = thread_count()
        with Client(server.address) as client:
            for number in range(1, 34):
                client.send(pb.Request(id=number, wait={}))
            while not (page := client.receive(pb.Response)).last:
                pass
            assert (page.id, page.error.code) == (33, pb.ERROR_LIMIT)
        # The heartbeats keep the session live, so that only the client's going can end the requests.
        wait_until(lambda: agent.heartbeat(1) or thread_count() <= before, "the requests to be given up")
        agent.end()


def test_connections_are_limited_and_those_without_a_hello_make_way(server):
    with contextlib.ExitStack() as peers:
        for _ in range(255):
            peers.enter_context(Client(server.address))
        silent = peers.enter_context(Peer(server.address))
        last = peers.enter_context(Client(server.address))
        assert "256 connections" in silent.receive(pb.Welcome).error.message
        assert peers.enter_context(Peer(server.address)).hello(pb.ROLE_CLIENT).error.code == pb.ERROR_LIMIT
        assert last.ask(titles={}).last


def test_client_that_does_not_read_holds_up_nobody_else(server):
    with FakeAgent(server.address) as agent, Client(server.address) as slow, Client(server.address) as quick:
        agent.begin("level")
        event_count = send_many_events(agent, 50)
        agent.goodbye()
        wait_until(lambda: quick.ask(info={}).sessions[0].event_count == event_count, "the events")
        pages = slow.pages(allocations={})
        row_count = len(next(pages).allocations)
        agent.close()
        assert quick.ask(wait={}).sessions[0].complete
        assert row_count + sum(len(page.allocations) for page in pages) == event_count // 2


def test_title_text_cannot_forge_a_log_line(server):
    with FakeAgent(server.address, path=b"/x/game\nsession 9 ended\x1b[2J\xff") as agent:
        agent.begin()
    assert "game\\x0asession 9 ended\\x1b[2J" in server.log()
