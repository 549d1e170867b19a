"""Drives steady_title.c, and knows what it does."""
import json
import subprocess

from harness import paths, wait_until
from harness.cli import allocator, totals

ALLOCATORS = ("custom:1", "custom:2")
QUERIES = [("info",), ("unfreed",), ("tree",), ("counters",), ("allocations", "--limit", "5"), ("virtual",),
           ("show", "1")]


class Title:
    """A title whose session has begun, and that waits for go(). `host` is a prefix for its command."""

    def __init__(self, spawn, server, steps=0, per_second=2000, binary=None, host=(), **env):
        self.process = spawn(*host, binary or paths.program("steady_title"), steps, per_second,
                             env={**server.agent_env, **env}, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                             stderr=subprocess.PIPE, text=True)
        self.report = None
        self.session = self.await_session(server.cli)

    def await_session(self, cli, after=0):
        return wait_until(lambda: [s["id"] for s in cli.json("sessions")["sessions"]
                                   if s["id"] > after and s.get("process_id") == self.process.pid], "a session")[0]

    def go(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        return self

    def await_report(self):
        """The totals that it counted, once its steps are over."""
        self.report = self.report or json.loads(self.process.stdout.readline())
        return self.report

    def finish(self):
        """Lets it exit, checks that it does so as usual, and returns its stderr."""
        self.process.stdin.close()
        self.await_report()
        assert self.process.wait(60) == 0
        return self.process.stderr.read()


def await_events(cli, session, count=1000):
    return wait_until(lambda: (found := cli.json("info", session)["event_count"]) >= count and found,
                      f"{count} events in session {session}")


def answers(cli, session):
    return [cli.json(query[0], session, *query[1:]) for query in QUERIES]


def assert_exact(cli, session, report):
    assert cli.json("wait", session)["complete"]
    answer = cli.json("unfreed", session)
    assert {name: totals(allocator(answer, name)) for name in ALLOCATORS} == report


def assert_breaks_off(cli, session, cause, words):
    """Every answer says so, and the session holds the title's first steps, with the names of its functions."""
    info = cli.json("wait", session)
    assert (info["end_cause"], info["live"], info["gaps"][-1]["cause"]) == (cause, False, cause), info
    for answer in answers(cli, session):
        assert not answer["complete"] and any(words in warning for warning in answer["warnings"]), answer["warnings"]
    answer = cli.json("unfreed", session, "--filter", "take_block")
    assert answer["unfreed_uncertain"]
    found = [row for row in answer["allocators"] if row["allocator"] in ALLOCATORS]
    assert sum(row["allocation_count"] for row in found) > 0
    for row in found:
        count = row["allocation_count"]
        assert row["allocated_bytes"] == sum(16 * (1 + n) * len(range(n, count, 8)) for n in range(8))
    return info
