"""Every answer, list, export and verdict says the same of what a session covers."""
import gzip
import sqlite3

import pytest
from harness import wait_until
from harness.fake_agent import FakeAgent
from harness.wire import pb

QUERIES = [("info",), ("wait",), ("unfreed",), ("tree",), ("counters",), ("allocations",), ("virtual",), ("tags",),
           ("frames",), ("growth", "--every", "10ns"), ("sql", "select 1"), ("symbolize",)]


def unseen_notice(agent):
    agent.send(pb.AgentMessage(notice=pb.Notice(text=b"malloc is not ours", calls_unseen=True)))


# name: (CaptureBegin's fields, what happens, whether it says goodbye, caveats, words of each warning, uncertain)
CASES = {
    "whole": ({}, None, True, [], [], False),
    "late": ({"late": True}, lambda agent: agent.heap_free(50, 0x9000), True, ["began_late"], ["older blocks"], False),
    "continued": ({"late": True, "previous_session_id": 77}, None, True, ["continued", "began_late"],
                  ["continues session 77, which broke off, and lacks the blocks", "older blocks"], False),
    "gap": ({}, lambda agent: agent.gap(40, 50, 3, "out_of_memory"), True, ["events_lost"],
            ["because the agent ran out of memory", "may be too high"], True),
    "free-after-gap": ({}, lambda agent: (agent.gap(40, 50, 1), agent.heap_free(60, 0x9000)), True, ["events_lost"],
                       ["buffer was full", "may be too high"], True),
    "cut": ({}, None, False, ["cut_short"], ["breaks off", "may be too high"], True),
    "notice": ({}, unseen_notice, True, ["calls_unseen"], ["malloc is not ours"], False),
    "unmatched": ({}, lambda agent: agent.heap_free(50, 0x9000), True, ["calls_unseen"],
                  ["1 free matches no allocation", "may be too high"], True),
    "unmatched-by-the-os": ({}, lambda agent: agent.event(pb.EVENT_HEAP_FREE, 50, 0x9000, extras=(0, 1)), True, [], [],
                            False),
    "superseded-late": ({"late": True}, lambda agent: agent.heap_alloc(50, 0x1000, 8), True,
                        ["began_late", "calls_unseen"], ["older blocks", "its free was not seen", "too high"], True),
}


@pytest.mark.parametrize("case", CASES)
def test_all_commands_agree(server, tmp_path, case):
    begin, happen, says_goodbye, caveats, phrases, uncertain = CASES[case]
    complete = set(caveats) <= {"began_late"}
    with FakeAgent(server.address) as agent:
        session = agent.begin(**begin)
        agent.heap_alloc(10, 0x1000, 64)
        agent.frame(20, 0)
        if happen:
            happen(agent)
        agent.heartbeat(100)
        if says_goodbye:
            agent.goodbye()
    cli = server.cli
    info = cli.json("wait", session)
    assert len(info["warnings"]) == len(phrases) and all(map(str.__contains__, info["warnings"], phrases))

    answers = [cli.json(command, session, *rest) for command, *rest in QUERIES]
    diff = cli.json("diff", session, session)
    answers += [cli.json("sessions")["sessions"][0], diff, diff["after"]]
    answers += [cli.json("export", "--format", kind, "--output", tmp_path / kind)
                for kind in ("pprof", "folded", "csv", "session")]
    answers += [cli.json("info", tmp_path / "session"),
                cli.json("check", "--max-unfreed", "heap=1KiB", status=0 if complete else 3)]
    for answer in answers:
        assert (answer["complete"], answer["caveats"], answer["warnings"]) == (complete, caveats, info["warnings"])
        assert answer["unfreed_uncertain"] == uncertain
    profile = gzip.decompress((tmp_path / "pprof").read_bytes())
    assert all(warning.encode() in profile for warning in info["warnings"])
    database = sqlite3.connect(tmp_path / "session")
    assert database.execute("select complete from session").fetchall() == [(complete,)]
    database.close()


def test_live_session_has_its_caveats_already(server):
    with FakeAgent(server.address) as agent:
        agent.begin()
        agent.heap_free(10, 0x9000, stack=agent.stack(0x20, 0x10))
        agent.flush()
        wait_until(lambda: server.cli.json("info")["event_count"], "the free")
        for answer in server.cli.json("sessions")["sessions"][0], server.cli.json("info"), server.cli.json("tree"):
            assert (answer["live"], answer["caveats"]) == (True, ["calls_unseen"])
            assert any("in game+0x20 < game+0x10" in warning for warning in answer["warnings"])


def test_session_that_ends_before_its_title_is_incomplete_and_not_judged(server):
    with FakeAgent(server.address) as agent:
        agent.begin()
        agent.heap_alloc(10, 0x1000, 64)
        agent.end(cause=pb.Goodbye.CAUSE_CONFINED)
    info = server.cli.json("wait")
    assert (info["complete"], info["caveats"], info["end_cause"]) == (False, ["confined"], "confined")
    assert "ends before its title" in server.cli.json("check", "--max-unfreed", "heap=1KiB", status=3)["reasons"][0]
