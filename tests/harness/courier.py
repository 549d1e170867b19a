"""Delivers a capture's messages as an agent that can resume does, over links that a test breaks.

    courier = Courier(messages)           # the first is the CaptureBegin, with a key
    courier.connect(server.address)
    courier.send(10)                      # up to the tenth message
    courier.reset()
    courier.connect(server.address)       # resumes, and forgets what was acknowledged
    courier.finish()
"""
import socket
import struct

from harness.fake_agent import FakeAgent
from harness.wire import frame, pb


class Script(FakeAgent):
    """A fake agent that keeps the numbered messages which it sends."""

    def __init__(self, *arguments, **process):
        self.messages = []
        super().__init__(*arguments, **process)

    def send(self, message):
        if isinstance(message, pb.AgentMessage) and message.WhichOneof("message") not in ("heartbeat", "resume"):
            self.messages.append(pb.AgentMessage.FromString(message.SerializeToString()))
        super().send(message)


def resume(agent, key, session_id=0, dropped_count=0):
    """The CaptureResumed, or None if the collector closes the link instead."""
    agent.send(pb.AgentMessage(resume=pb.ResumeCapture(key=key, session_id=session_id, dropped_count=dropped_count)))
    while (command := agent.receive(pb.AgentCommand)) is not None:
        if command.HasField("resumed"):
            return command.resumed
    return None


def reset(agent):
    agent.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    agent.close()


def snapshot_list(agent):
    """Waits for a short list of live blocks, and returns it."""
    while not (blocks := agent.command("snapshot_blocks")).last:
        assert not blocks.id, "the list has several messages"
    return blocks


class Courier:
    def __init__(self, messages, **process):
        self.messages, self.process = messages, process
        self.agent = None
        self.session_id = self.sent_count = self.committed_count = 0
        self.lists = {}  # By the id of a snapshot: each list that the collector has sent for it.

    def connect(self, address):
        is_new, self.agent = self.agent is None, FakeAgent(address, **self.process)
        if is_new:
            return
        key = self.messages[0].begin.key
        while (resumed := resume(self.agent, key, self.session_id, self.committed_count)) is None:
            self.agent.close()
            self.agent = FakeAgent(address, **self.process)
        assert not resumed.refusal, resumed.refusal
        assert self.committed_count <= resumed.message_count <= len(self.messages)
        assert self.session_id in (0, resumed.session_id)
        self.session_id, self.sent_count = resumed.session_id, resumed.message_count

    def _note(self, command):
        self.committed_count = max(self.committed_count, command.committed)
        self.session_id = command.session_id or self.session_id
        assert not command.HasField("error"), command.error.message
        assert command.committed <= self.sent_count

    def _await(self, is_done):
        while not is_done():
            command = self.agent.receive(pb.AgentCommand)
            assert command is not None, "the collector closed the connection"
            self._note(command)

    def send(self, count):
        """Sends on until `count` messages have gone in all."""
        for message in self.messages[self.sent_count:count]:
            self.agent.send(message)
            self.sent_count += 1
            if message.HasField("snapshot_begin"):
                self.lists.setdefault(message.snapshot_begin.id, []).append(snapshot_list(self.agent))
                while self.agent.commands:
                    self._note(self.agent.commands.pop(0))

    def send_half(self):
        """Of the next message, after which the link is good only to be broken."""
        whole = frame(self.messages[self.sent_count])
        self.agent.socket.sendall(whole[:len(whole) // 2])

    def await_session(self):
        self._await(lambda: self.session_id)
        return self.session_id

    def await_commit(self, count=None):
        self._await(lambda: self.committed_count >= (count or self.sent_count))

    def reset(self):
        reset(self.agent)

    def finish(self):
        self.send(len(self.messages))
        self.await_commit()
        self.agent.close()
