"""A collector's end of the recording protocol, made from heapwire.proto alone.

It checks every rule that the protocol puts on an agent, shows exactly what was sent, and can misbehave on request.
"""
import collections
import socket
import threading
import time

from harness import wait_until
from harness.wire import Peer, pb

Event = collections.namedtuple("Event", "time_ns thread kind address size stack extras text")
MOMENTS = (pb.EVENT_MARK, pb.EVENT_FRAME, pb.EVENT_WAIT, pb.EVENT_ALLOC_FAILED)
MASK = (1 << 64) - 1


def varints(column):
    value = shift = 0
    for byte in column:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0
    assert shift == 0, "a column ends inside a varint"


def difference(coded):
    return coded >> 1 ^ -(coded & 1)


def decode(run):
    columns = [varints(column) for column in (run.times, run.stacks, run.addresses, run.sizes, run.extras)]
    times, stacks, addresses, sizes, extras = columns
    texts = iter(run.texts)
    time_ns, address, stack = 0, 0, [0, 0]
    for byte in run.kinds:
        kind = byte & 31
        time_ns += next(times)
        stack[kind & 1] += difference(next(stacks))
        address = (address + difference(next(addresses))) & MASK
        yield Event(time_ns, run.thread, kind, address << run.address_shift & MASK,
                    0 if kind == pb.EVENT_HEAP_FREE else next(sizes), stack[kind & 1],
                    tuple(next(extras) for _ in range(byte >> 5)), next(texts) if kind == pb.EVENT_MARK else None)
    assert all(next(column, None) is None for column in (*columns, texts)), "a column is too long"


class Capture:
    """`events` are in time order. `goodbye` is None unless one stands."""

    def __init__(self, process, begin):
        self.process, self.begin = process, begin
        self._events, self.gaps, self.notices, self.modules, self.codes, self.nodes = [], [], [], [], [], []
        self.threads, self.allocator_names = {}, {}
        self.tags, self.node_tags, self.samples = [()], {}, []
        self.goodbye = self.receipt_s = None
        self.beats_after_receipt_s = []
        self.event_bytes = self._heartbeat_ns = 0
        self._undecoded = collections.deque()

    def define(self, definitions):
        self.modules += definitions.modules
        for module, address in zip(definitions.code_modules, definitions.code_addresses, strict=True):
            assert module <= len(self.modules)
            self.codes.append((module, address))
        for tag in definitions.tags:
            self.tags.append((*self.tags[tag.parent], tag.name))
        tags = iter(definitions.node_tags)
        for back, code in zip(definitions.node_parents, definitions.node_codes, strict=True):
            parent = len(self.nodes) + 1 - back if back else 0
            assert back <= len(self.nodes) and code <= len(self.codes) and parent not in self.node_tags
            self.nodes.append((parent, code))
            if not code:
                self.node_tags[len(self.nodes)] = self.tags[next(tags)]
        assert next(tags, None) is None
        self.threads.update({thread.id: thread for thread in definitions.threads})
        self.allocator_names.update({entry.id: entry.name for entry in definitions.allocator_names})

    def add(self, message):
        self.goodbye = None
        self.event_bytes += message.ByteSize()
        threads = [run.thread for run in message.runs]
        assert len(set(threads)) == len(threads) and set(threads) <= self.threads.keys()
        self._undecoded.append((message, self._heartbeat_ns, len(self.nodes)))

    def pass_time(self, time_ns):
        self._heartbeat_ns = max(self._heartbeat_ns, time_ns)
        if self.goodbye is not None:
            self.beats_after_receipt_s.append(time.monotonic() - self.receipt_s)

    @property
    def events(self):
        """Decoded only now: on a busy machine, decoding as they came would look like a stall to the agent."""
        while self._undecoded:
            message, heartbeat_ns, node_count = self._undecoded.popleft()
            events = sorted((event for run in message.runs for event in decode(run)), key=lambda event: event.time_ns)
            floor_ns = max(heartbeat_ns, self._events[-1].time_ns + 1 if self._events else 0)
            assert all(event.time_ns >= floor_ns for event in events), "an event is older than an earlier message"
            assert all(0 <= event.stack <= node_count for event in events)
            self._events += events
        return self._events

    def count_unread(self, kind):
        """Counts events that `events` has not given yet, and forgets them all. Millions take too long to decode."""
        messages, self._undecoded = self._undecoded, collections.deque()
        codes = [kind | extra_count << 5 for extra_count in range(8)]
        return sum(run.kinds.count(code) for message, *_ in messages for run in message.runs for code in codes)

    def of_kind(self, *kinds):
        return [event for event in self.events if event.kind in kinds]

    def marks(self):
        return [event.text for event in self.of_kind(pb.EVENT_MARK)]

    def memory_events(self):
        return [event for event in self.events if event.kind not in MOMENTS]

    def stack(self, event):
        """(module path, address) pairs, innermost first."""
        node, frames = self.nodes[event.stack - 1][0] if event.stack in self.node_tags else event.stack, []
        while node:
            node, code = self.nodes[node - 1]
            module, address = self.codes[code - 1]
            frames.append((self.modules[module - 1].path.decode() if module else "", address))
        return frames

    def replay_heap(self):
        """Returns the live blocks' events and the unmatched frees. No block may be allocated over a live one."""
        live, unmatched = {}, []
        for event in self.of_kind(pb.EVENT_HEAP_ALLOC, pb.EVENT_HEAP_FREE):
            if event.kind == pb.EVENT_HEAP_ALLOC:
                assert event.address not in live, f"{event} comes before the free of {live[event.address]}"
                live[event.address] = event
            elif live.pop(event.address, None) is None:
                unmatched.append(event)
        return list(live.values()), unmatched


class Listener:
    """Clear `reading` to stall, or set `pause_s` to dawdle, or `opening_s` to be slow to begin a session. `peers` has
    one entry per welcomed agent."""

    def __init__(self, port=0, token="", weighs_samples=True):
        self.token, self.weighs_samples = token, weighs_samples
        self.peers, self._captures_by_connection = [], []
        self.heartbeat_count = self.pause_s = self.opening_s = 0
        self.reading = threading.Event()
        self.reading.set()
        self._failures, self._workers = [], []
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
        self._socket.bind(("127.0.0.1", port))
        self._socket.listen()
        self.port = self._socket.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def captures(self):
        """In the order of connecting. Each connection has its own thread, and those run in any order."""
        return [capture for captures in self._captures_by_connection for capture in captures]

    def settle(self):
        """Waits until every agent has gone, and returns the captures."""
        self.reading.set()
        wait_until(lambda: not any(worker.is_alive() for worker in self._workers), "the agents to disconnect", 120)
        if self._failures:
            raise self._failures[0]
        for capture in self.captures:
            last_ns = capture.events[-1].time_ns if capture.events else 0
            assert capture.goodbye is None or last_ns <= capture.goodbye.time_ns
        return self.captures

    def command(self, **fields):
        self.peers[-1].send(pb.AgentCommand(**fields))

    def hang_up(self):
        for peer in self.peers:
            try:
                peer.socket.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass  # It has gone already.

    def close(self):
        if self._acceptor.is_alive():
            self._socket.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
            self._socket.close()
        self.hang_up()
        self.settle()

    def _accept(self):
        while True:
            try:
                connection, _ = self._socket.accept()
            except OSError:
                return
            captures = []
            self._captures_by_connection.append(captures)
            worker = threading.Thread(target=self._serve, args=(Peer(connection), captures), daemon=True)
            self._workers.append(worker)
            worker.start()

    def _serve(self, peer, captures):
        try:
            with peer:
                self._converse(peer, captures)
        except ConnectionError:
            pass  # The title has ended, or the test has hung up.
        except Exception as failure:
            self._failures.append(failure)

    def _converse(self, peer, captures):
        self.reading.wait()
        hello = peer.receive(pb.Hello)
        if hello is None:
            return
        assert hello.version == 1 and hello.role == pb.ROLE_AGENT
        if hello.token != self.token:
            peer.send(pb.Welcome(version=1, error=pb.Error(code=pb.ERROR_UNAUTHORIZED, message="wrong token")))
            return
        peer.send(pb.Welcome(version=1, weighs_samples=self.weighs_samples))
        self.peers.append(peer)
        capture = None
        while self.reading.wait() and (message := peer.receive(pb.AgentMessage)) is not None:
            capture = self._take(peer, hello.process, captures, capture, message)
            time.sleep(self.pause_s)

    def _take(self, peer, process, captures, capture, message):
        which = message.WhichOneof("message")
        assert which == "heartbeat" or (capture is None) == (which == "begin"), f"{which} is out of place"
        if which == "begin":
            capture = Capture(process, message.begin)
            captures.append(capture)
            time.sleep(self.opening_s)
            peer.send(pb.AgentCommand(session_id=100 + len(self.captures)))
        elif which == "definitions":
            capture.define(message.definitions)
        elif which == "events":
            capture.add(message.events)
        elif which == "gap":
            capture.gaps.append(message.gap)
        elif which == "sample":
            capture.samples.append(message.sample)
        elif which == "notice":
            capture.notices.append(message.notice.text.decode())
        elif which == "heartbeat":
            self.heartbeat_count += 1
            if capture:
                capture.pass_time(message.heartbeat.time_ns)
        elif which == "goodbye":
            capture.goodbye, capture.receipt_s = message.goodbye, time.monotonic()
            peer.send(pb.AgentCommand(goodbye_received=True))
            return None if message.goodbye.cause == pb.Goodbye.CAUSE_STOPPED else capture
        return capture
