"""Delivers a capture while links and collectors break at random."""
import socket

from harness import wait_until
from harness.cli import Heapwire
from harness.courier import Courier


def await_absence(server):
    """Until the collector's one title is away, or its session has ended. While its link ends, it is not listed."""
    def is_absent():
        return (any(title["away_ns"] for title in server.cli.json("titles")["titles"])
                or not any(session["live"] for session in server.cli.json("sessions")["sessions"]))
    wait_until(is_absent, "the title to be away")


class Breakage:
    """`start` makes a collector on one store, and takes options of `serve`."""

    def __init__(self, start, messages, random, **process):
        self.start, self.random = start, random
        self.courier = Courier(messages, **process)
        self.server = start()
        self.local = Heapwire(HEAPWIRE_STORE=self.server.store)
        self.half_open = []

    def deliver(self, counts):
        """Breaks something once each of these numbers of messages is sent. Returns when the session has ended."""
        breaks = (self.reset, self.reset_within_a_message, self.leave_half_open, self.stop, self.kill,
                  self.kill_after_a_commit, self.kill_after_a_commit, self.kill_and_finish, self.stay_away_too_long)
        self.courier.connect(self.server.address)
        for count in sorted(counts):
            self.courier.send(count)
            self.random.choice(breaks)()
            try:
                self.courier.connect(self.server.address)
            except AssertionError as error:
                raise AssertionError(self.server.log()) from error
        self.courier.finish()
        for agent in self.half_open:
            agent.close()
        self.server.cli("wait", self.courier.await_session())
        assert [session["id"] for session in self.server.cli.json("sessions")["sessions"]] == [self.courier.session_id]

    def reset(self):
        self.courier.reset()

    def reset_within_a_message(self):
        if self.courier.sent_count < len(self.courier.messages):
            self.courier.send_half()
        self.courier.reset()

    def leave_half_open(self):
        self.courier.await_session()  # Or the beginning might arrive twice, and one of the links be closed for that.
        self.half_open.append(self.courier.agent)

    def stop(self, *flags):
        self.server.stop()
        self.courier.reset()
        self.server = self.start(*flags)

    def kill(self):
        self.server.kill()
        self.courier.reset()
        self.server = self.start()

    def kill_after_a_commit(self):
        """A title that is away has had all of its messages committed."""
        self.courier.await_session()
        self.courier.agent.socket.shutdown(socket.SHUT_WR)
        await_absence(self.server)
        self.kill()

    def kill_and_finish(self):
        session = self.courier.await_session()
        self.kill_after_a_commit()
        assert not self.local.json("info", session)["live"]

    def stay_away_too_long(self):
        session = self.courier.await_session()
        self.stop("--away-limit", "1ms")
        self.courier.connect(self.server.address)
        self.courier.reset()
        self.server.cli("wait", session)
