"""Runs random_calls against a collector, and tells what it did.

What happened, and in which order, comes from the title's own log. Only the times, which the title cannot know, and the
threads' ids are read off the wire, by a relay between the agent and the collector."""
import collections
import contextlib
import functools
import itertools
import socket
import struct
import subprocess
import threading

from harness import paths, wait_until
from harness.wire import Peer, frame, pb
from naive_model import Event

HOPS = (None, "load_level", "draw_menu", "mix_audio")
UNLOGGED_KINDS = (pb.EVENT_WAIT, pb.EVENT_ALLOC_FAILED)


def varints(column):
    """A column is laid out as a packed field is, so protobuf can read it."""
    wrapped = pb.EventRun(times=column).SerializeToString()  # Field 3, as Definitions.code_addresses is.
    return pb.Definitions.FromString(wrapped).code_addresses


@functools.cache
def stack_of(kind, route, line):
    leaf = "use_heap" if kind <= pb.EVENT_HEAP_FREE else "use_pools" if kind < pb.EVENT_MMAP else "use_pages"
    names = ["take_turns"]
    while route:
        names.append(HOPS[route % 4])
        route //= 4
    return ((leaf, line), ("act", 0), *((name, 0) for name in reversed(names)))


class Relay:
    def __init__(self, collector):
        self.times = collections.defaultdict(collections.deque)  # By thread id.
        self.thread_ids = {}
        self.count = 0
        self.process, self.messages = None, []  # Of the Hello, and those that have a number.
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._forward, args=(collector,), daemon=True).start()

    def _forward(self, address):
        with self._listener:
            agent = Peer(self._listener.accept()[0], None)
        with agent, Peer(address, None) as collector, contextlib.suppress(OSError):
            threading.Thread(target=self._answer, args=(collector, agent), daemon=True).start()
            hello = agent.receive(pb.Hello)
            self.process = hello.process
            collector.send(hello)
            while (message := agent.receive(pb.AgentMessage)) is not None:
                if message.WhichOneof("message") not in ("heartbeat", "find_functions"):
                    self.messages.append(message)
                collector.socket.sendall(frame(message))
                self.thread_ids.update((thread.name.decode(), thread.id) for thread in message.definitions.threads)
                for run in message.events.runs:
                    times = zip(run.kinds, itertools.accumulate(varints(run.times)))
                    kept = [time_ns for kind, time_ns in times if kind & 31 not in UNLOGGED_KINDS]
                    self.times[run.thread].extend(kept)
                    self.count += len(kept)
            collector.socket.shutdown(socket.SHUT_RDWR)

    @staticmethod
    def _answer(collector, agent):
        with contextlib.suppress(OSError):
            while data := collector.socket.recv(65536):
                agent.socket.sendall(data)


class ScriptedTitle:
    def __init__(self, spawn, server, log_path, seed, rarity):
        self.relay, self._log_path, self._count = Relay(server.address), log_path, 0
        self.process = spawn(paths.program("random_calls"), seed, rarity, log_path, stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE, bufsize=0,
                             env={"HEAPWIRE_COLLECTOR": self.relay.address, "HEAPWIRE_CAPTURE": "none"})
        assert self.process.stdout.read(1) == b"."
        wait_until(lambda: server.cli.json("titles")["titles"], "the title to connect")
        server.cli("start", "random_calls")
        self.thread_ids = self.relay.thread_ids

    def run(self, event_count):
        """Makes about this many more events, and returns them."""
        self.process.stdin.write(struct.pack("q", event_count))
        assert self.process.stdout.read(1) == b"."
        entries = self._log_path.read_bytes()[self._count * 64:]
        self._count += len(entries) // 64
        wait_until(lambda: self.relay.count >= self._count, "the agent to send every event")
        assert self.relay.count == self._count, "the agent sent events that the title did not make"
        ids, times = [self.thread_ids[f"w{index}"] for index in range(4)], self.relay.times
        return [Event(kind, times[ids[thread]].popleft(), ids[thread], stack_of(kind, route, line), *rest)
                for kind, thread, route, line, *rest in struct.iter_unpack("8Q", entries)]

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait(60) == 0
