"""A folded file keeps its answers. They follow from the events in tests/fixtures/make_format_2_folded.py."""
import collections
import re
import shutil
import subprocess
import sys

import pytest

import session_format as fmt
from harness import cli, extension

MS = 1000_000
SECOND = 1000 * MS
POOL = 0x7f0000000000
LEVEL_BYTES = 5000 + 1000 + 10 * 40


@pytest.fixture(scope="module", params=["kept", "recorded now"])
def session(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "folded.heapwire"
    if request.param == "kept":
        shutil.copyfile(fmt.FIXTURE.with_name("format-2-folded.heapwire"), path)
    else:
        subprocess.run([sys.executable, fmt.FIXTURE.with_name("make_format_2_folded.py"), path], check=True)
    return path


def heap(heapwire, *words):
    return tuple(cli.totals(cli.allocator(heapwire.json(*words), "heap")).values())


def test_it_says_where_its_window_starts(heapwire, session):
    info, answer = heapwire.json("info", session), heapwire.json("tree", session)
    assert (info["complete"], info["caveats"], answer["caveats"]) == (True, ["folded"], ["folded"])
    assert 12 * SECOND < info["window_from_ns"] == answer["window_from_ns"] <= 16 * SECOND
    assert len(info["marks"]) == 20 and info["failed_allocation_count"] == 1
    assert "earlier events are folded" in heapwire("info", session).stdout


def test_totals_hold_for_the_whole_run_between_marks_and_at_the_peak(heapwire, session):
    assert heap(heapwire, "unfreed", session) == (20 * 12 + 1, 20 * LEVEL_BYTES + 50_000, 21, 25_000)
    assert heap(heapwire, "unfreed", session, "--from", "mark:level#4", "--to", "mark:level#9") == (
        5 * 12, 5 * LEVEL_BYTES, 5, 5000)
    assert heap(heapwire, "tree", session, "--from", "3s", "--to", "5s") == (24, 2 * LEVEL_BYTES, 2, 2000)
    assert heap(heapwire, "tree", session, "--at", "peak")[2:] == (5, 3000 + 5000 + 50_000)
    assert heap(heapwire, "tree", session, "--at", "failure:1")[2:] == (4, 3000 + 5000)
    assert heap(heapwire, "tree", session, "--at", "peak:resident")[2:] == (6, 5000 + 5000)


def test_each_live_block_has_its_time_thread_stack_and_frees(heapwire, session):
    rows = heapwire.json("allocations", session, "--unfreed", "--filter", "load_level", "--limit", 0)["allocations"]
    assert [(row["time_ns"], row["thread"], row["size"]) for row in rows] == [
        (level * SECOND + 40 * MS, 2, 1000) for level in range(20)]
    shown = heapwire.json("show", session, 1)
    assert [(free["time_ns"], free["size"], cli.names(free["stack"])[0]) for free in shown["frees"]] == [
        (2070 * MS, 512, "unload_level")]


@pytest.mark.parametrize("every, first_bytes", [("mark:level", 0), ("1s", 1000)])
def test_growth_reaches_back_to_the_start(heapwire, session, every, first_bytes):
    first = heapwire.json("growth", session, "--every", every)["stacks"][0]
    assert (cli.names(first["stack"])[0], first["trend"]) == ("load_level", "steady")
    assert first["live_bytes"] == list(range(first_bytes, 20_000, 1000))


@pytest.mark.parametrize("words", [
    ["allocations"], ["sizes"], ["temporaries"], ["frames"], ["tree", "--min-size", "100"],
    ["export", "--format", "csv", "--rows", "allocations", "--output", "-"]])
def test_a_question_about_folded_detail_is_refused_with_a_time_from_which_it_is_answered(heapwire, session, words):
    refusal = heapwire(words[0], session, *words[1:], status=3)
    time, = re.findall(r"earliest time that this can be answered for is ([\d.]+s)", refusal.stderr)
    assert round(float(time[:-1]) * SECOND) == heapwire.json("info", session)["window_from_ns"]
    assert heapwire(words[0], session, *words[1:], "--from", time).stdout


UNFREED = "SELECT sum(unfreed_bytes) FROM allocations WHERE unfreed_bytes > 0"
EVERYTHING = "SELECT count(*) FROM frees"


def test_sql_gives_what_is_kept_and_refuses_the_rest(heapwire, session):
    assert heapwire.json("sql", session, UNFREED)["rows"] == [[25_000 + 4096 - 512]]
    assert "is folded" in heapwire("sql", session, EVERYTHING, status=3).stderr
    assert heapwire.json("sql", session, f"{EVERYTHING} WHERE time_ns >= 17e9")["rows"] == [[3 * 11]]
    assert "`frames` has all its rows only" in heapwire.json("sql", session, "SELECT * FROM frames")["warnings"][-1]


@pytest.mark.no_sanitizer
def test_the_extension_does_the_same(session):
    with extension.connect(session) as db:
        assert db.execute(UNFREED).fetchall() == [(25_000 + 4096 - 512,)]
        with pytest.raises(Exception, match="is folded"):
            db.execute(EVERYTHING).fetchall()


def test_diff_and_check_work_on_the_folded_part(heapwire, session):
    assert heapwire("diff", session, session).stdout
    heapwire("check", session, "--max-peak", "heap=58000", "--max-unfreed", "heap=25000")
    assert "spawn_particles" in heapwire("check", session, "--max-peak", "heap=57999", status=1).stdout
    between_marks = "--from", "mark:level#4", "--to", "mark:level#9"
    heapwire("check", session, *between_marks, "--max-peak", f"heap={8000 + 5000 + 40}")
    heapwire("check", session, *between_marks, "--max-peak", f"heap={8000 + 5000 + 39}", status=1)


def test_a_reader_written_from_the_docs_finds_what_is_live_and_the_history(session):
    with fmt.opened(session) as db:
        left = collections.Counter()
        for record in [*fmt.kept_records(db), *fmt.records(db)]:
            left[record.id] += -record.size if record.kind & fmt.FREE else record.size
        position, = db.execute("SELECT position FROM marks LIMIT 1 OFFSET 5").fetchone()
        totals = [sum(column) for column in zip(*fmt.history(db, position).values())]
        pool = [(start, size) for allocator, start, size in fmt.rows(db, fmt.EXTENTS) if allocator]
    assert sorted(size for size in left.values() if size) == [1000] * 20 + [4096 - 512, 5000]
    allocated_bytes, live_bytes = 4096 + 5 * LEVEL_BYTES + 50_000, 4096 - 512 + 5000 + 5000
    assert totals == [5 * 12 + 2, allocated_bytes, 4 + 5 * 10 + 2, allocated_bytes - live_bytes, 7, live_bytes]
    assert pool == [(POOL, 4096)]


@pytest.mark.parametrize("forgery", [
    "UPDATE window SET position = position + 1", "UPDATE window SET counter_step_ns = 0",
    "UPDATE window SET block_number = 0", "UPDATE window SET removed_chunk_count = 0", "DELETE FROM window",
    "DELETE FROM folded_counters", "UPDATE folded_counters SET allocator_id = allocator_id + 50",
    "UPDATE chunks SET high_id = 1 << 40 WHERE list = 10", "UPDATE chunks SET position = position + 1 WHERE list = 11"])
def test_a_folded_file_that_makes_no_sense_is_called_damaged(heapwire, session, tmp_path, forgery):
    path = shutil.copy(session, tmp_path)
    with fmt.opened(path) as db:
        db.execute(forgery)
        fmt.forge_checksums(db)
    assert "is damaged" in heapwire("allocations", path, "--unfreed", status=3).stderr


def test_symbolize_leaves_its_answers_alone(heapwire, session, tmp_path):
    path = shutil.copy(session, tmp_path)
    heapwire("symbolize", path, "--symbols", tmp_path, status=None)
    assert heap(heapwire, "unfreed", path)[2:] == (21, 25_000)
