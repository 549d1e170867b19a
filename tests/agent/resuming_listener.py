"""A Listener that resumes captures, as heapwire.proto describes, and whose link and memory can be made to fail."""
import threading
import time

from harness.wire import pb
from listener import Listener

BEAT_S = 0.02


class Session:
    """Messages count only once they are committed, so that a crash can lose the others."""

    def __init__(self, number, process):
        self.id, self.process = 100 + number, process
        self.captures, self.capture, self.pending, self.committed = [], None, [], 0

    def arrived(self):
        return self.committed + sum(is_numbered(message) for message in self.pending)


class Nobody:
    def send(self, _):
        pass


def is_numbered(message):
    return message.WhichOneof("message") != "heartbeat"


class ResumingListener(Listener):
    """Clear `commits` to hold commits back, and set `refusal` to resume nothing. `breaks(message)` may return true to
    break the connection in place of taking that message. `resumptions` has each ResumeCapture. `functions` has the
    FoundFunction entries to answer with, by the module's path."""

    def __init__(self, **options):
        self.sessions, self.resumptions, self.snapshot_ends, self.functions = {}, [], [], {}
        self.commits, self.refusal, self.resumes, self.breaks = True, "", True, lambda message: False
        self.connection_count = self._cable = self.answer_delay_s = 0
        self.ahead_of_answer = []
        self._is_unplugged = self._is_closed = False
        self._lock = threading.RLock()
        super().__init__(**options)

    @property
    def captures(self):
        return [capture for session in self.sessions.values() for capture in session.captures]

    def unplug(self):
        """Connections are still accepted. Neither they nor those that there are will ever carry anything."""
        with self._lock:
            self._is_unplugged = True
            self._cable += 1

    def plug_in(self):
        with self._lock:
            self._is_unplugged = False
            self._cable += 1

    def crash(self):
        with self._lock:
            self._cable += 1
            for session in self.sessions.values():
                session.pending.clear()
            self.hang_up()

    def command(self, **fields):
        with self._lock:
            super().command(**fields)

    def settle(self):
        self._is_closed = True
        return super().settle()

    def _converse(self, peer, _):
        with self._lock:
            self.connection_count += 1
            cable = None if self._is_unplugged else self._cable
            self.peers.append(peer)
        hello = peer.receive(pb.Hello)
        if hello is None or self.breaks(hello):
            return
        state = {"session": None}
        if cable == self._cable:
            peer.send(pb.Welcome(version=1, resumes_captures=self.resumes, stores_snapshots=True, finds_functions=True))
            threading.Thread(target=self._beat, args=(peer, cable, state), daemon=True).start()
        while cable == self._cable and self.reading.wait() and (message := peer.receive(pb.AgentMessage)) is not None:
            with self._lock:
                if cable != self._cable:
                    break
                if self.breaks(message):
                    return
                self._receive(peer, hello.process, state, message)
            time.sleep(self.pause_s)
        while cable != self._cable and not self._is_closed:
            time.sleep(BEAT_S)

    def _beat(self, peer, cable, state):
        try:
            while cable == self._cable:
                with self._lock:
                    if state["session"] and cable == self._cable:
                        self._commit(peer, state["session"])
                time.sleep(BEAT_S)
        except OSError:
            pass  # The connection has ended.
        except Exception as failure:
            self._failures.append(failure)

    def _commit(self, peer, session):
        while self.commits and session.pending:
            message = session.pending.pop(0)
            session.committed += is_numbered(message)
            if message.HasField("snapshot_end"):
                self.snapshot_ends.append(message.snapshot_end)
            session.capture = self._take(Nobody(), session.process, session.captures, session.capture, message)
        peer.send(pb.AgentCommand(committed=session.committed))

    def _receive(self, peer, process, state, message):
        which, session = message.WhichOneof("message"), state["session"]
        if which == "resume":
            assert session is None
            self.resumptions.append(message.resume)
            session = None if self.refusal else self.sessions.get(message.resume.key)
            assert self.refusal or message.resume.dropped_count <= (session.committed if session else 0)
            state["session"] = session
            answer = {"session_id": session.id, "message_count": session.arrived()} if session else {}
            for command in self.ahead_of_answer:
                peer.send(command)
            time.sleep(self.answer_delay_s)
            peer.send(pb.AgentCommand(resumed=pb.CaptureResumed(refusal=self.refusal, **answer)))
            return
        if which == "find_functions":
            found = self.functions.get(message.find_functions.module.path.decode(), [])
            peer.send(pb.AgentCommand(found_functions={"id": message.find_functions.id, "functions": found}))
            return
        if which == "begin":
            assert len(message.begin.key) == 16 * self.resumes and message.begin.key not in self.sessions
            session = state["session"] = self.sessions[message.begin.key] = Session(len(self.sessions) + 1, process)
            peer.send(pb.AgentCommand(session_id=session.id))
        if session is None:
            assert which == "heartbeat" and message.heartbeat.time_ns == 0
            return
        session.pending.append(message)
        if which == "snapshot_begin":
            peer.send(pb.AgentCommand(snapshot_blocks=pb.SnapshotBlocks(id=message.snapshot_begin.id, last=True)))
        if which == "goodbye" and self.commits:
            self._commit(peer, session)
            peer.send(pb.AgentCommand(goodbye_received=True))
