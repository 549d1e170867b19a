"""`delete` with several sessions, --label, --older-than and --dry-run."""
import contextlib
import shutil
import sqlite3

import pytest
from harness.fake_agent import FakeAgent

DAY_NS = 86400 * 10**9


@pytest.fixture(params=["store", "collector"])
def ask(request, server, heapwire, store):
    """Four sessions, of which the first ended 40 days ago, and the second began then and ended 10 days ago."""
    for name, label in ("a", b"branch=main"), ("b", b"branch=fix"), ("c", b"branch=main"), ("d", b"other=1"):
        with FakeAgent(server.address) as agent:
            session = agent.begin(name, labels=[label])
            agent.end()
        server.cli("wait", session)
    for session, days in (1, 0), (2, 30):
        with contextlib.closing(sqlite3.connect(store / f"{session}.heapwire")) as file, file:
            file.execute("UPDATE session SET started_unix_ns = started_unix_ns - ?, duration_ns = duration_ns + ?",
                         (40 * DAY_NS, days * DAY_NS))
    return heapwire if request.param == "store" else server.cli


def stored(store):
    return sorted(int(path.stem) for path in store.glob("*.heapwire"))


def ids(sessions):
    return [session["id"] for session in sessions]


def test_words_mean_what_they_did_before_the_first_was_deleted(ask, store):
    assert ids(ask.json("delete", "latest", "4", "latest", "b")["sessions"]) == [4, 2]
    assert stored(store) == [1, 3]


def test_a_file_from_elsewhere_is_named_by_its_path(ask, store, tmp_path):
    copy = tmp_path / "copy.heapwire"
    ask("export", "1", "--format", "session", "--output", copy)
    assert f"Would delete {copy} (a)." in ask("delete", copy, "--dry-run").stdout
    assert f"Deleted {copy} (a)." in ask("delete", copy).stdout
    assert not copy.exists() and stored(store) == [1, 2, 3, 4]


def test_labels_and_age_choose_together_and_a_dry_run_deletes_nothing(ask, store):
    for options, chosen in ((("--label", "branch=main"), [1, 3]), (("--label", "branch"), [1, 2, 3]),
                            (("--older-than", "20d"), [1]), (("--older-than", "9 days"), [1, 2]),
                            (("--older-than", "1h", "--label", "branch=fix"), [2]), (("--label", "none"), []),
                            (("c",), [3])):
        answer = ask.json("delete", *options, "--dry-run")
        assert (ids(answer["sessions"]), answer["dry_run"], answer["left"]) == (chosen, True, [])
    assert "Would delete 2 sessions" in ask("delete", "--label", "branch=main", "--dry-run").stdout
    assert stored(store) == [1, 2, 3, 4]
    assert "Deleted session 1 (a)." in ask("delete", "--label", "branch=main", "--older-than", "1h").stdout
    assert stored(store) == [2, 3, 4]


def test_a_mistake_deletes_nothing(ask, store):
    assert "nosuch" in ask("delete", 1, "nosuch", status=3).stderr
    assert "its unit" in ask("delete", "--older-than", "30", status=2).stderr
    assert "either" in ask("delete", 1, "--older-than", "1s", status=2).stderr
    ask("delete", "--label", "", status=2)
    assert stored(store) == [1, 2, 3, 4]


def test_live_and_damaged_sessions_are_left_by_a_filter(ask, server, store):
    (store / "3.heapwire").write_bytes(b"not a session" * 100)
    with FakeAgent(server.address) as agent:
        live = agent.begin("e", labels=[b"branch=main"])
        assert "is live" in ask("delete", 1, live, status=3).stderr
        answer = ask.json("delete", "--label", "branch=main")
        assert (ids(answer["sessions"]), ids(answer["left"])) == ([1], [3, live])
        assert ids(ask.json("delete", 3, 4)["sessions"]) == [3, 4]
        assert stored(store) == [2, live]


def test_a_file_is_deleted_by_its_path_and_not_by_its_id(ask, store, tmp_path):
    copy = shutil.copy(store / "1.heapwire", tmp_path / "copy.heapwire")
    ask("delete", copy, 2)
    assert stored(store) == [1, 3, 4] and not (tmp_path / "copy.heapwire").exists()
