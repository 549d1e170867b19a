"""A file of format 2 keeps its answers. They follow from the events in tests/fixtures/make_format_2.py."""
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import session_format as fmt
from harness import cli

MS = 1000_000


@pytest.fixture(scope="module", params=["kept", "recorded now"])
def session(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "late.heapwire"
    if request.param == "kept":
        shutil.copyfile(fmt.FIXTURE.with_name("format-2.heapwire"), path)
    else:
        subprocess.run([sys.executable, fmt.FIXTURE.with_name("make_format_2.py"), path], check=True)
    return path


def test_the_evidence_is_kept(heapwire, session):
    info = heapwire.json("info", session)
    assert (info["complete"], info["caveats"]) == (False, ["began_late", "calls_unseen"])
    late, unseen, launcher, _ = info["warnings"]
    assert "freed 48.8 KiB" in late and "made in format_text (game.c:6) < main" in unseen and "64.0 MiB" in launcher
    assert heapwire.json("sql", session, "select older_heap_bytes from evidence")["rows"] == [[50 * 1000]]


def test_older_frees_offset_the_blocks_that_replace_them(heapwire, session):
    stacks = heapwire.json("growth", session, "--every", "mark:cycle")["stacks"]
    assert [(cli.names(entry["stack"])[0], entry["trend"], entry["replaced_bytes"]) for entry in stacks] == [
        ("format_text", "steady", 0), ("load_level", "none", 40 * 1000)]


def test_a_reader_written_from_the_docs_finds_the_older_frees(session):
    with fmt.opened(session) as db:
        found = [(time_ns, allocator, size) for time_ns, allocator, _, size in fmt.rows(db, fmt.OLDER_FREES)]
    assert found == [((i // 10 + 1) * MS + i, 0, 1000) for i in range(50)]


def test_a_file_of_format_1_has_no_evidence_to_query(heapwire, tmp_path):
    path = shutil.copy(fmt.FIXTURE, tmp_path)
    assert heapwire.json("sql", path, "select count(*) from evidence")["rows"] == [[0]]


def survivors_and_records(path):
    with fmt.opened(path) as db:
        return ([(number, size, address) for number, _, size, address in fmt.rows(db, fmt.SURVIVORS)],
                {r.id: r.address for r in fmt.records(db) if not r.kind & fmt.FREE})


def test_survivors_have_their_addresses(session):
    survivors, _ = survivors_and_records(session)
    assert sorted((address, size) for _, size, address in survivors) == (
        [(0x5000, 24)] + [(0x5000 + 64 * cycle, 40) for cycle in range(1, 5)]
        + [(0x200000 + 1024 * i, 1000) for i in range(50)])


def test_survivors_that_are_worked_out_after_a_crash_have_their_addresses(heapwire, tmp_path):
    path = shutil.copy(fmt.FIXTURE, tmp_path)
    with fmt.opened(path) as db:
        stored = [(number, size) for number, _, size in fmt.rows(db, fmt.SURVIVORS)]
        db.executescript(f"""UPDATE session SET end_cause = NULL, summarized = 0;
                             DELETE FROM unfreed_stacks; DELETE FROM named_frames;
                             DELETE FROM chunk_data WHERE id IN (SELECT id FROM chunks WHERE list = {fmt.SURVIVORS});
                             DELETE FROM chunks WHERE list = {fmt.SURVIVORS}""")
    assert heapwire.json("info", path)["end_cause"] == "collector_crashed"
    survivors, addresses = survivors_and_records(path)
    assert survivors == [(number, size, addresses[number]) for number, size in stored]


def test_a_file_that_requires_an_unknown_part_is_refused_and_left_alone(heapwire, session, tmp_path):
    path = Path(shutil.copy(session, tmp_path))
    with fmt.opened(path) as db:
        db.execute("INSERT INTO notes VALUES ('requires', 'holograms')")
    before = path.read_bytes()
    for command in ["info", path], ["unfreed", path], ["rename", path, "other"]:
        done = heapwire(*command, status=3)
        assert "is from a newer heapwire: it requires 'holograms'" in done.stderr
    assert path.read_bytes() == before


def test_tables_lists_notes_and_columns_that_are_not_known_change_no_answer(heapwire, session, tmp_path):
    path = shutil.copy(session, tmp_path)
    queries = ["tree"], ["allocations"], ["counters"], ["unfreed", "--at", "3ms"], ["growth", "--every", "mark:cycle"]
    before = [heapwire.json(command, path, *options) for command, *options in queries]
    with fmt.opened(path) as db:
        db.executescript("CREATE TABLE holograms (number INTEGER); INSERT INTO notes VALUES ('hologram', 'x')")
        for table, key in ("block_data", "number"), ("chunk_data", "id"):
            for number, blob in db.execute(f"SELECT {key}, data FROM {table}").fetchall():
                db.execute(f"UPDATE {table} SET data = ? WHERE {key} = ?", (blob + fmt.blob_of([b"more"]), number))
        added = db.execute("INSERT INTO chunk_data (data) VALUES (?)", (fmt.blob_of([b"\x01"]),)).lastrowid
        db.execute("INSERT INTO chunks VALUES (99, ?, 1, 0, 0, 0, 0)", (added,))
        fmt.forge_checksums(db)
    assert [heapwire.json(command, path, *options) for command, *options in queries] == before
