"""What the agent sends in its rarer moments makes sense to the real collector."""
import pytest

from harness import wait_until
from harness.cli import allocator, names, totals
from rig import Puppet, preload, title


def under(heapwire, function, kind="heap"):
    return totals(allocator(heapwire.json("unfreed", "--filter", function, "--allocator", kind), kind))


@pytest.mark.parametrize("how, status, cause", [
    ("_exit", 4, "exit"), ("failed_exec", 0, "exit"), ("survived_abort", 0, "exit"), ("overflow", 139, "signal"),
    ("abort_handler", 134, "signal"), ("execv", 3, "exit"),
])
def test_a_session_is_complete_however_the_title_ends(heapwire, how, status, cause):
    heapwire.record(title("endings"), how, status=status)
    sessions = heapwire.json("sessions")["sessions"]
    assert [session["end_cause"] for session in sessions] == ["exec"] * (how == "execv") + [cause]
    assert all(session["complete"] and session["event_count"] >= 2000 for session in sessions)


def test_sixty_four_threads_in_realloc_give_exact_totals(heapwire):
    heapwire.record(title("threads"), "share", 64, env={"MALLOC_ARENA_MAX": 1})
    assert under(heapwire, "swap_blocks") == {
        "allocation_count": 64 * 1500 * 2, "allocated_bytes": 64 * 1500 * (7300 + 11301),
        "unfreed_count": 0, "unfreed_bytes": 0}
    info = heapwire.json("info")
    assert (info["complete"], info["unmatched_free_count"], info["superseded_count"]) == (True, 0, 0)


@pytest.mark.parametrize("link", ["shared", "static"])
def test_a_title_that_is_linked_and_launched_gives_one_session(heapwire, link):
    heapwire.record(title(f"api_{link}"), "obey", input="2\n")
    session, = heapwire.json("sessions")["sessions"]
    assert session["complete"]
    stack, = heapwire.json("unfreed", "--allocator", "pool")["stacks"]
    assert names(stack["stack"])[:2] == ["obey", "main"] and stack["unfreed_bytes"] == 1


def test_a_notice_becomes_a_warning(heapwire):
    heapwire.record(title("own_malloc"))
    answer = heapwire.json("unfreed")
    assert answer["complete"] and any("does nothing" in warning for warning in answer["warnings"])


@pytest.mark.parametrize("token", [None, "0123456789abcdef" * 2], ids=["plain", "encrypted"])
@pytest.mark.parametrize("how", ["kill", "stop"])
def test_recording_goes_on_in_the_same_session_when_the_collector_comes_back(serve, spawn, how, token):
    first = serve(token=token)
    puppet = Puppet(spawn, {"LD_PRELOAD": preload(), "HEAPWIRE_BUFFER": "4MiB", **first.agent_env})
    puppet.frame(1)
    wait_until(lambda: any(session["event_count"] for session in first.cli.json("sessions")["sessions"]), "events")
    getattr(first, how)()
    puppet.frame(500000)
    second = serve(listen=first.address, token=token)
    puppet.frame(5)
    assert puppet.end() == []
    second.cli("wait")

    session, = second.cli.json("sessions")["sessions"]
    assert (session["complete"], session["caveats"], session["unmatched_free_count"]) == (True, [], 0)
    assert under(second.cli, "churn")["allocated_bytes"] == 500006 * 7901


def test_a_session_that_was_deleted_meanwhile_is_continued_in_a_new_one(serve, spawn, heapwire):
    first = serve()
    puppet = Puppet(spawn, {"LD_PRELOAD": preload(), **first.agent_env})
    puppet.frame(1)
    wait_until(lambda: any(session["event_count"] for session in first.cli.json("sessions")["sessions"]), "events")
    first.cli("snapshot")  # It is committed at once, so the agent no longer has the session's start.
    first.kill()
    heapwire("delete", 1)
    second = serve(listen=first.address)
    wait_until(lambda: second.cli.json("sessions")["sessions"], "the second session")
    puppet.frame(5)
    line, = puppet.end()
    assert "did not resume" in line and second.cli.json("wait")["caveats"] == ["continued", "began_late"]
    assert under(second.cli, "churn")["allocated_bytes"] == 5 * 7901
