"""What a query over the wire cannot do, and what a forged file cannot make it do."""
import contextlib
import resource
import shutil
import sqlite3

import pytest

from harness import cli, paths, wait_until
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb

FIXTURE = paths.SOURCE / "tests/fixtures/format-1.heapwire"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    shutil.copyfile(FIXTURE, store / "1.heapwire")
    server = cli.Server(store, cwd=store)
    yield server
    server.stop()


def refusal(collector, sql):
    with Client(collector.address) as client:
        error = client.ask(may_fail=True, sql={"text": sql}).error
        assert client.sql("SELECT name FROM session") == [("level2",)]
    return error.code, error.message


@pytest.mark.parametrize("sql", [
    "DELETE FROM marks", "UPDATE session SET name = 'x'", "INSERT INTO notes VALUES ('a', 'b') RETURNING *",
    "DROP TABLE marks", "CREATE TABLE t (x)", "CREATE TEMP TABLE t AS SELECT 1", "ALTER TABLE marks RENAME TO m",
    "CREATE VIRTUAL TABLE t USING heapwire(frees)", "WITH t AS (SELECT 1) DELETE FROM marks", "ANALYZE", "BEGIN",
    "ATTACH 'made.db' AS other", "ATTACH '1.heapwire' AS other", "VACUUM", "VACUUM INTO 'made.db'",
    "SELECT load_extension('absent')", "SELECT fts3_tokenizer('simple')", "PRAGMA writable_schema = ON",
    "PRAGMA hard_heap_limit = 1", "PRAGMA temp_store_directory = '.'", "PRAGMA temp_store = MEMORY",
    "EXPLAIN PRAGMA hard_heap_limit = 1", "SELECT * FROM pragma_database_list",
])
def test_a_query_can_only_read(collector, sql):
    before = sorted(collector.store.iterdir())
    code, message = refusal(collector, sql)
    assert code == pb.ERROR_INVALID and "may only read" in message, message
    assert sorted(collector.store.iterdir()) == before
    assert (collector.store / "1.heapwire").read_bytes() == FIXTURE.read_bytes()


@pytest.mark.parametrize("sql, cause", [
    ("SELECT 1; PRAGMA hard_heap_limit = 1", "only one statement"),
    ("SELECT 1; SELECT 2", "only one statement"),
    (" -- nothing", "no statement"),
    ("SELECT ?", "parameter"),
    ("SELEC 1", "syntax error"),
    ('SELECT "sise" FROM allocations', "no such column: sise"),
    ("DELETE FROM allocations", "may not be modified"),
    ("UPDATE sqlite_master SET sql = ''", "may not be modified"),
    ("SELECT * FROM dbstat", "no such table"),
    ("SELECT abs(-9223372036854775807 - 1)", "integer overflow"),
])
def test_wrong_sql_is_named(collector, sql, cause):
    code, message = refusal(collector, sql)
    assert code == pb.ERROR_INVALID and cause in message, message


@pytest.mark.parametrize("sql, cause", [
    pytest.param(f"{ENDLESS} SELECT count(*) FROM n", "steps", marks=[pytest.mark.slow, pytest.mark.no_sanitizer]),
    ("SELECT length(randomblob(1e9))", "value in the query is past the limit of 4 MiB"),
    (f"{ENDLESS} SELECT group_concat(zeroblob(1000) || i) FROM (SELECT i FROM n LIMIT 10000)", "limit of 4 MiB"),
    ("SELECT " + ", ".join(["zeroblob(4000000)"] * 3), "row of the answer is past the limit of 8 MiB"),
    ("SELECT " + ", ".join(f"zeroblob(4000000) || {n}" for n in range(500)), "limit of 256 MiB of memory"),
    ("SELECT 1" + " " * 65536, "the limit is 65536"),
    ("SELECT instr(printf('%.4000000c', 'a'), printf('%.2000000cb', 'a'))", "steps"),
    ("SELECT replace(printf('%.4000000c', 'a'), printf('%.2000000cb', 'a'), '')", "steps"),
    ("SELECT rtrim(printf('%.4000000c', 'a'), printf('%.1000000ca', 'b'))", "steps"),
    ("SELECT printf('%.4000000c', 'a') LIKE printf('%%%.40000cb', 'a')", "steps"),
    ("SELECT printf('%-.2000000000c', 'a')", "steps"),
    ("SELECT printf('%.*c', -2000000000, 'a')", "steps"),
], ids=lambda value: value[:40])
def test_a_query_past_a_limit_is_stopped(collector, sql, cause):
    code, message = refusal(collector, sql)
    assert code == pb.ERROR_LIMIT and cause in message, message


def test_the_functions_that_are_charged_for_still_give_sqlites_answers(collector):
    sql = """SELECT instr('abc', 'c'), instr(x'0102', x'02'), instr(NULL, 'a'), instr(1234, 3), replace('aba', 'a', 7),
                    trim('xax', 'x'), ltrim('xax', 'x'), rtrim('xax', 'x'), trim(' a '), 'Abc' LIKE 'a%',
                    'a%' LIKE 'a!%' ESCAPE '!', 'ab' NOT LIKE 'a_', 'Abc' GLOB 'a*', NULL LIKE 'a',
                    printf(), printf(NULL), printf('100%'), printf('%.*f %,d 0x%x', 2, 0.5, 4000000000, -1)"""
    with Client(collector.address) as client, contextlib.closing(sqlite3.connect(":memory:")) as plain:
        assert client.sql(sql) == plain.execute(sql).fetchall()
    assert "single character" in refusal(collector, "SELECT 'a' LIKE 'a' ESCAPE 'xy'")[1]


def test_expressions_that_sqlite_nests_past_its_own_limit_overflow_no_stack(heapwire):
    """With an eighth of the usual stack, a query of a fraction of the largest size is enough."""
    def limit_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))
    steps = "".join(f", t{n + 1}(x) AS (SELECT x{'+1' * 900} FROM t{n})" for n in range(8))
    done = heapwire("sql", FIXTURE, f"WITH t0(x) AS (SELECT 0){steps} SELECT x FROM t8", status=None,
                    preexec_fn=limit_stack)
    assert done.stdout.split()[-1:] == ["7200"] or "too large" in done.stderr


def test_a_query_that_runs_out_of_memory_leaves_a_recording_whole(server):
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        agent.begin()
        for n in range(1000):
            agent.heap_alloc(n, 16 * n + 16, 1)
        agent.flush()
        hungry = "SELECT " + ", ".join(f"zeroblob(4000000) || (id + {n})" for n in range(500)) + " FROM allocations"
        wait_until(lambda: client.sql("SELECT count(*) FROM allocations") == [(1000,)], "the events")
        assert "of memory" in client.ask(may_fail=True, sql={"text": hungry}).error.message
        agent.heap_free(2000, 16)
        agent.end()
        assert server.cli.json("wait")["complete"]
        assert client.sql("SELECT sum(unfreed_bytes) FROM allocations") == [(999,)]


@pytest.mark.parametrize("script, sql, outcome", [
    (f"DROP VIEW leaks; CREATE VIEW leaks AS {ENDLESS} SELECT 0 AS unfreed_bytes FROM n",
     "SELECT min(unfreed_bytes) > 0 FROM leaks", [[1]]),
    ("CREATE TABLE allocations (id); INSERT INTO allocations VALUES (-1)", "SELECT min(id) FROM allocations", [[1]]),
    ("ALTER TABLE waits ADD COLUMN newer", "SELECT count(*) FROM pragma_table_info('waits')", [[3]]),
    (f"DROP TABLE waits; CREATE VIEW waits AS {ENDLESS} SELECT i AS from_ns, i AS to_ns, i AS thread FROM n",
     "SELECT count(*) FROM waits", "is damaged"),
    ("DROP TABLE waits; CREATE TABLE waits (from_ns, to_ns, thread); INSERT INTO waits VALUES (NULL, 1, 1)",
     "SELECT * FROM waits", "is damaged"),
    ("UPDATE block_data SET data = zeroblob(100)", "SELECT count(*) FROM frees", "is damaged"),
    ("UPDATE marks SET name = CAST(x'41ff0042' AS TEXT)", "SELECT name FROM marks LIMIT 1", [["A\ufffd\ufffdB"]]),
])
def test_a_forged_file_runs_no_sql_of_its_own(heapwire, tmp_path, script, sql, outcome):
    path = shutil.copyfile(FIXTURE, tmp_path / "theirs.heapwire")
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    if isinstance(outcome, str):
        assert outcome in heapwire("sql", path, sql, status=3).stderr
    else:
        assert heapwire.json("sql", path, sql)["rows"] == outcome
