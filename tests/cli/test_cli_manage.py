"""Names and labels, and `sessions`, `wait`, `rename` and `delete`."""
import concurrent.futures

import pytest
from harness import cli, paths
from harness.fake_agent import FakeAgent

MISLEADING_NAMES = ["2", "007", "latest", "label:a=b", "name:x", "/bin/true", "./game", "../game", "old.heapwire"]


def record(server, name="", *labels):
    with FakeAgent(server.address) as agent:
        session = agent.begin(name, labels=[label.encode() for label in labels])
        agent.end()
    server.cli("wait", session)
    return session


@pytest.fixture(params=["run", "heapwire-run"])
def launch(request, server):
    command = (paths.HEAPWIRE, "run") if request.param == "run" else (paths.BUILD / "bin/heapwire-run",)
    return cli.Heapwire(command, HEAPWIRE_COLLECTOR=server.address)


def test_label_options_add_to_the_variable_and_beat_its_keys(server, launch):
    launch("--label", "branch=fix", "--label=note=a,b=c é", "--", "true",
           env={"HEAPWIRE_LABELS": "branch=main,branches=2,build=7"})
    assert server.cli.json("wait", "label:note=a,b=c é")["labels"] == [
        "branch=fix", "note=a,b=c é", "branches=2", "build=7"]
    launch("--label", "note=a,b=c", "--", "true")
    assert server.cli.json("wait", 2)["labels"] == ["note=a,b=c"]


@pytest.mark.parametrize("flags, env, cause", [
    (["--label", "nightly"], {}, "--label: 'nightly' is not KEY=VALUE"),
    (["--label", "=1"], {}, "not KEY=VALUE"),
    (["--label", "a=1\nb=2"], {}, "on one line"),
    (["--label", "a=" + "x" * 4095], {}, "4096 bytes"),
    ([f"--label=k{n}=1" for n in range(257)], {}, "256 labels"),
    ([f"--label=k{n}={'x' * 4000}" for n in range(17)], {}, "64 KiB"),
    ([], {"HEAPWIRE_LABELS": "nightly"}, "HEAPWIRE_LABELS: 'nightly'"),
    ([], {"HEAPWIRE_NAME": "1234"}, "HEAPWIRE_NAME: '1234' cannot be a name"),
    (["--name", "out.heapwire"], {}, "reads as the path"),
    (["--name", "x" * 4097], {}, "4096 bytes"),
], ids=range(10))
def test_a_launcher_refuses_before_the_program_runs(launch, flags, env, cause):
    done = launch(*flags, "--", "echo", "ran", env=env, status=2)
    assert cause in done.stderr and not done.stdout


@pytest.mark.parametrize("text, labels", [
    ("branch=main,build=7", ["branch=main", "build=7"]),
    ("branch=main, maps=a,b, c,empty= ", ["branch=main", "maps=a,b, c", "empty="]),
    ("note=a,b=c\r\n\r\nbuild=7\r\n", ["note=a,b=c", "build=7"]),
])
def test_a_kit_takes_labels_by_commas_or_lines(server, text, labels):
    cli.Heapwire(("true",), LD_PRELOAD=paths.AGENT, HEAPWIRE_LABELS=text, **server.agent_env)()
    assert server.cli.json("wait")["labels"] == labels


def test_sessions_lists_those_with_all_of_the_labels(server):
    for labels in (["branch=main", "kit=a"], ["branch=mainline"], ["branch=main", "kit=b"], ["branches=main"], []):
        record(server, "game", *labels)

    def listed(*flags):
        return [session["id"] for session in server.cli.json("sessions", *flags)["sessions"]]
    assert listed("--label", "branch=main") == [1, 3]
    assert listed("--label", "branch=main", "--label", "kit=a") == [1]
    assert listed("--label", "branch") == [1, 2, 3]
    assert listed("--label", "branch", "--limit", 2) == [2, 3]
    assert listed("--label", "branch=") == []
    assert "None of the 5 sessions" in server.cli("sessions", "--label", "x=y").stdout
    assert server.cli.json("info", "label:branch=main")["id"] == 3


def test_a_misleading_name_from_a_kit_is_kept_and_found_with_a_prefix(server, heapwire):
    sessions = {name: record(server, name) for name in MISLEADING_NAMES}
    newest = record(server, "plain", "a=b")
    for ask in (server.cli, heapwire):
        assert {name: ask.json("info", f"name:{name}")["id"] for name in sessions} == sessions
        assert [ask.json("info", word)["id"] for word in ("2", "latest", "label:a=b")] == [2, newest, newest]
    assert "name:latest" in server.log()


def test_rename_refuses_a_misleading_name(server, heapwire):
    record(server, "game")
    for name in MISLEADING_NAMES:
        assert "cannot be a name" in heapwire("rename", "game", name, status=2).stderr
    assert heapwire.json("rename", "game", "--", "-nightly/2 it's")["name"] == "-nightly/2 it's"
    assert heapwire.json("info", "--", "-nightly/2 it's")["id"] == 1


def test_an_empty_word_from_an_unset_variable_deletes_and_renames_nothing(server, heapwire):
    record(server, "game")
    heapwire("delete", "", status=2)
    heapwire("rename", "", "other", status=2)
    assert [session["name"] for session in heapwire.json("sessions")["sessions"]] == ["game"]


@pytest.mark.parametrize("forwarded", [False, True])
def test_wait_with_a_timeout_also_waits_for_the_session_to_begin(server, heapwire, forwarded):
    ask = heapwire if forwarded else server.cli
    assert "no session 'game'" in ask("wait", "game", status=3).stderr
    assert "no session 'game'" in ask("wait", "game", "--timeout", "50ms", status=3).stderr
    with concurrent.futures.ThreadPoolExecutor() as pool, FakeAgent(server.address) as agent:
        waiting = pool.submit(ask.json, "wait", "game", "--timeout", "2m")
        record(server, "other")
        session = agent.begin("game")
        assert "has not ended within" in ask("wait", "game", "--timeout", "50ms", status=3).stderr
        assert not waiting.done()
        agent.end()
        assert (waiting.result()["id"], waiting.result()["complete"]) == (session, True)
    assert ask.json("wait", "game", "--timeout", "1ns")["id"] == session
