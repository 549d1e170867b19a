"""A session file from someone else may be anything. tests/fuzz/fuzz_session.c tries many more forgeries."""
import json
import os
import random
import resource
import shutil
import struct
import tempfile
from pathlib import Path

import pytest

import session_format as fmt
from harness import cli, paths

WHOLE = fmt.FIXTURE.read_bytes()
PAGE_BYTES = 8192
QUERIES = [
    ["info"],
    ["unfreed", "--from", "frame:1", "--at", "18.5ms"],
    ["tree", "--filter", "level", "--to", "mark:quit", "--by-tag"],
    ["tree", "--frees", "--invert", "--at", "peak"],
    ["counters", "--buckets", "1"],
    ["allocations", "--sort", "size", "--limit", "3", "--min-lifetime", "1ms"],
    ["virtual"],
    ["tags", "--tag", "level2/meshes", "--at", "failure:1"],
    ["show", "2"],
    ["sql", "SELECT a.*, f.*, stack FROM allocations a JOIN stacks USING (stack_id) "
            "LEFT JOIN frees f ON allocation_id = id WHERE id < 12"],
]
EXTREMES = [0, 1, 16385, 1 << 32, (1 << 63) - 1, -(1 << 63), -1]


@pytest.fixture
def path(tmp_path):
    """A copy of the kept session, alone in its folder."""
    (tmp_path / "files").mkdir()
    return Path(shutil.copyfile(fmt.FIXTURE, tmp_path / "files" / "theirs.heapwire"))


@pytest.fixture
def ask(heapwire, path):
    """ask(query) gives the answer, or the error's line. Either comes soon, within 1 GiB of address space."""
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    options = {} if paths.is_sanitized() else {"preexec_fn": limit_memory}

    def run(query, as_json=True):
        done = heapwire(query[0], path, *query[1:], *["--json"] * as_json, status=None, timeout=60, text=False,
                        env={"MALLOC_ARENA_MAX": 1}, **options)
        errors = done.stderr.decode()
        assert done.returncode in (0, 2, 3) and "out of memory" not in errors, (query, done.returncode, errors)
        if done.returncode == 0:
            return json.loads(done.stdout.decode()) if as_json else done.stdout.decode()
        assert errors.count("\n") == 1, errors
        return errors
    return run


def assert_refused(heapwire, path, cause, commands=(["info"], ["tree"], ["rename", "mine"], ["delete"])):
    def folder():
        return {file.name: file.is_file() and (file.read_bytes(), file.stat().st_mtime_ns)
                for file in path.parent.iterdir()}
    before = folder()
    for command, *rest in commands:
        done = heapwire(command, path, *rest, status=3, timeout=60)
        assert cause in done.stderr and path.name in done.stderr and done.stderr.count("\n") == 1, done.stderr
        assert done.stdout == "" and folder() == before


def edit(path, script):
    with fmt.opened(path) as db:
        db.executescript(script)


def use_log(path):
    """As a session is left when a reader had it open at its end."""
    edit(path, "PRAGMA journal_mode = WAL")


@pytest.mark.parametrize("prepare", [None, use_log])
def test_a_file_cut_short_is_refused(heapwire, path, prepare):
    if prepare:
        prepare(path)
    whole = path.read_bytes()
    for size in [16, 17, 99, 100, 101, *range(PAGE_BYTES, len(whole), PAGE_BYTES), len(whole) - 1,
                 *random.Random(1).sample(range(100, len(whole)), 10)]:
        path.write_bytes(whole[:size])
        assert_refused(heapwire, path, "is cut short", [["unfreed"]])
    assert_refused(heapwire, path, "is cut short")


@pytest.mark.parametrize("make, cause", [
    (lambda path: path.write_bytes(b""), "is empty"),
    (lambda path: path.write_bytes(WHOLE[:5]), "is not a heapwire session"),
    (lambda path: path.write_text("leaks: many\n" * 100), "is not a heapwire session"),
    (lambda path: path.write_bytes(bytes(len(WHOLE))), "is not a heapwire session"),
    (lambda path: edit(path, "CREATE TABLE session (id)"), "is not a heapwire session"),
    (lambda path: edit(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (id)"), "is not a heapwire session"),
    (lambda path: edit(path, f"PRAGMA application_id = {int.from_bytes(b'hwir', 'big')}"), "is damaged"),
    (os.mkdir, "is not a session file"),
    (os.mkfifo, "is not a session file"),
])
def test_a_foreign_file_is_refused(heapwire, path, make, cause):
    path.unlink()
    make(path)
    assert_refused(heapwire, path, cause)


def test_a_file_from_a_newer_version_is_refused(heapwire, path):
    edit(path, "PRAGMA user_version = 3")
    assert_refused(heapwire, path, "is from a newer heapwire: its format version is 3")


@pytest.mark.parametrize("name", ["a?mode=rw#b%41.heapwire", "file:a.heapwire", "it's \"\u00e9\" .heapwire"])
def test_a_file_name_has_no_special_meaning(heapwire, path, name):
    path.rename(path.with_name(name))
    assert heapwire.json("info", name, cwd=path.parent)["name"] == "level2"


@pytest.mark.parametrize("script, is_complete", [
    ("", True),
    ("PRAGMA journal_mode = WAL", True),
    ("UPDATE session SET end_cause = NULL, complete = 0, summarized = 0; PRAGMA journal_mode = WAL", False),
])
def test_a_read_only_file_in_a_read_only_folder_answers(script, is_complete):
    # Root may write anywhere, so it asks as nobody, who needs a folder and a command within reach.
    options = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        heapwire = cli.Heapwire([shutil.copy(paths.HEAPWIRE, folder)], HEAPWIRE_STORE=folder)
        path = Path(shutil.copyfile(fmt.FIXTURE, folder / "1.heapwire"))
        edit(path, script)
        before = path.read_bytes()
        path.chmod(0o444)
        folder.chmod(0o555)
        for session in (path, "level2"):
            answer = heapwire.json("unfreed", session, cwd=folder, **options)
            assert (cli.allocator(answer, "custom:7")["unfreed_bytes"], answer["complete"]) == (2750, is_complete)
        assert "permission denied" in heapwire("rename", path, "mine", status=3, cwd=folder, **options).stderr
        assert path.read_bytes() == before and sorted(os.listdir(folder)) == ["1.heapwire", "heapwire"]


def assert_right_or_refused(ask, expected, what):
    """Returns whether any query was refused."""
    answers = [ask(query) for query in QUERIES[1:]]
    for answer, right in zip(answers, expected):
        assert answer == right or "is damaged" in answer, what
    return answers != expected


@pytest.mark.slow
@pytest.mark.parametrize("table, column, key", [("blocks", "summary", "number"), ("block_data", "data", "number"),
                                                ("chunk_data", "data", "id")])
def test_a_damaged_blob_gives_the_right_answer_or_none(ask, path, table, column, key):
    expected, rng, refused_count = [ask(query) for query in QUERIES[1:]], random.Random(2), 0
    with fmt.opened(path) as db:
        blobs = db.execute(f"SELECT {key}, {column} FROM {table}").fetchall()
    for number, blob in blobs * (16 // len(blobs)):
        at = rng.randrange(len(blob))
        flipped = blob[:at] + bytes([blob[at] ^ 1 << rng.randrange(8)]) + blob[at + 1:]
        path.write_bytes(WHOLE)
        with fmt.opened(path) as db:
            db.execute(f"UPDATE {table} SET {column} = ? WHERE {key} = ?", (rng.choice([flipped] * 3 + [blob[:at]]),
                                                                            number))
        refused_count += assert_right_or_refused(ask, expected, (number, at))
    assert refused_count >= 8


@pytest.mark.parametrize("script", [
    *(f"UPDATE chunks SET {column} = {column} + 1 WHERE list = 8" for column in ("row_count", "low_id", "list")),
    "UPDATE chunks SET row_count = row_count - 1 WHERE list = 6",
    "UPDATE chunks SET position = position - 1 WHERE list = 7",
    "UPDATE blocks SET first_ns = first_ns + 1",
    "UPDATE session SET record_count = record_count - 1",
    "DELETE FROM chunks WHERE list = 8",
    "DELETE FROM chunks WHERE list = 6",
    "DELETE FROM chunk_data WHERE id = 3",
    "DELETE FROM blocks WHERE number = 1",
    "DELETE FROM block_data",
    "DELETE FROM allocators WHERE id > 3",
    "DELETE FROM modules",
    "DELETE FROM session",
    "DROP TABLE marks",
    "UPDATE marks SET next_id = 1 << 40",
])
def test_a_wrong_or_missing_row_is_noticed(ask, path, script):
    edit(path, script)
    assert "is damaged" in ask(["tree", "--from", "mark:load", "--at", "18.5ms"])


@pytest.mark.slow
def test_flipped_bytes_do_no_harm(ask, path):
    rng = random.Random(3)
    in_use = [at for at, byte in enumerate(WHOLE) if byte]
    headers = [at for at in range(len(WHOLE)) if at % PAGE_BYTES < 16 or at < 120]
    for _ in range(60):
        damaged = bytearray(WHOLE)
        for at in rng.sample(rng.choice([in_use, headers]), rng.choice([1, 2, 8])):
            damaged[at] ^= rng.randrange(1, 256)
        path.write_bytes(damaged)
        for query in rng.sample(QUERIES, 3):
            ask(query, as_json=rng.random() < 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("table", ["session", "allocators", "marks", "frames", "threads", "blocks", "chunks"])
def test_forged_numbers_do_no_harm(ask, path, table):
    rng = random.Random(4)
    with fmt.opened(path) as db:
        columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})") if row[2] == "INTEGER"]
    for column in columns:
        path.write_bytes(WHOLE)
        with fmt.opened(path) as db:
            db.execute(f"UPDATE OR IGNORE {table} SET {column} = ?", (rng.choice(EXTREMES),))
            fmt.forge_checksums(db)
        for query in QUERIES:
            ask(query, as_json=rng.random() < 0.5)


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT 'label' kind, i text FROM n"


@pytest.mark.parametrize("script", [
    f"DROP TABLE notes; CREATE VIEW notes AS {ENDLESS}",
    f"DROP TABLE notes; CREATE VIEW v AS SELECT *, text rowid FROM ({ENDLESS});"
    "CREATE VIRTUAL TABLE notes USING fts5(kind, text, content = v)",
    "ALTER TABLE notes RENAME text TO other; ALTER TABLE notes ADD text AS (hex(zeroblob(400000000)))",
    "DROP TABLE notes; CREATE TABLE notes (kind);"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000) "
    "INSERT INTO notes SELECT 'label' FROM n;"
    f"ALTER TABLE notes ADD text DEFAULT '{'x' * 500000}'",
], ids=["view", "virtual table", "computed column", "long default"])
def test_a_table_cannot_make_up_its_rows(ask, path, script):
    edit(path, script)
    assert "is damaged" in ask(["info"])


def test_a_trigger_does_not_run(heapwire, path):
    edit(path, "CREATE TRIGGER t AFTER UPDATE ON session BEGIN DELETE FROM marks; END")
    renamed = heapwire.json("rename", path, "mine")
    assert (renamed["name"], len(renamed["marks"])) == ("mine", 3)


@pytest.mark.parametrize("script", [
    "ALTER TABLE session ADD extra CHECK (end_cause IS NULL OR {slow})",
    "CREATE INDEX i ON session (CASE WHEN end_cause IS NOT NULL THEN {slow} END)",
    "CREATE INDEX i ON session (id) WHERE CASE WHEN end_cause IS NOT NULL THEN {slow} END",
], ids=["check", "index", "partial index"])
def test_finishing_a_live_file_runs_none_of_its_expressions(ask, path, script):
    zeros = "hex(zeroblob(length(end_cause) * {}))".format
    slow = f"instr({zeros(2000000)}, {zeros(1000000)} || 'x')"
    edit(path, "UPDATE session SET end_cause = NULL, complete = 0;" + script.format(slow=slow))
    answer = ask(["unfreed"])
    assert (cli.allocator(answer, "custom:7")["unfreed_bytes"], answer["complete"]) == (2750, False)


def test_pages_that_lead_to_one_page_without_end_are_refused(ask, path):
    with fmt.opened(path) as db:
        root, = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'notes'").fetchone()

    def inner_page(child, count=1000):
        cells_at = PAGE_BYTES - 5 * count
        page = struct.pack(f">BHHHBI{count}H", 5, 0, count, cells_at, 0, child, *range(cells_at, PAGE_BYTES, 5))
        return page.ljust(cells_at, b"\0") + struct.pack(">IB", child, 1) * count

    pages = [WHOLE[at:at + PAGE_BYTES] for at in range(0, len(WHOLE), PAGE_BYTES)]
    pages.append(pages[root - 1])
    for _ in range(3):
        pages.append(inner_page(len(pages)))
    pages[root - 1] = inner_page(len(pages))
    whole = b"".join(pages)
    path.write_bytes(whole[:28] + struct.pack(">I", len(pages)) + whole[32:])
    assert "a table is longer than the file" in ask(["info"])


@pytest.mark.parametrize("number", [fmt.CODES, fmt.NODES, fmt.SITES, fmt.TEXTS, fmt.SYMBOLS, fmt.FAR_FREES,
                                    fmt.CHECKPOINTS, fmt.SURVIVORS])
def test_a_small_blob_cannot_unpack_to_gigabytes(ask, path, number):
    row_count = 1 << (24 if number == fmt.CODES else 26)
    blob = fmt.blob_of([bytes(row_count)]) * len(fmt.LIST_COLUMNS.get(number, "t"))
    with fmt.opened(path) as db:
        db.execute("UPDATE chunk_data SET data = ? WHERE id IN (SELECT id FROM chunks WHERE list = ?)", (blob, number))
        db.execute("UPDATE chunks SET row_count = ? WHERE list = ?", (row_count, number))
        fmt.forge_checksums(db)
    assert "is damaged" in ask(["tree", "--at", "18.5ms"])


@pytest.mark.parametrize("value", ["CAST(x'ff1b5b324a0a00c3' AS TEXT)", "1.5",
                                   pytest.param("hex(zeroblob(1000000))", marks=pytest.mark.slow)])
def test_any_text_stays_text(ask, path, value):
    with fmt.opened(path) as db:
        for table in ("session", "notes", "modules", "threads", "allocators", "marks"):
            for _, column, kind, *_ in db.execute(f"PRAGMA table_info({table})").fetchall():
                if kind == "TEXT" and column != "kind":
                    db.execute(f"UPDATE {table} SET {column} = {value}")
    assert cli.allocator(ask(["unfreed"]), "custom:7")["unfreed_bytes"] == 2750
    for query in (["info"], ["tree"], ["show", "3"]):
        ask(query)
        assert "\x1b" not in ask(query, as_json=False)
