"""What the SQL tables hold, and which blocks a query decodes."""
import re
import subprocess

import pytest

from harness import cli, extension, paths, wait_until
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb

PER_BLOCK, BLOCKS = 8192, 8
COUNT = PER_BLOCK * BLOCKS
KEPT, CUSTOM = 2 * PER_BLOCK + 5, 5 * PER_BLOCK + 7


@pytest.fixture(scope="module")
def long_session(tmp_path_factory):
    """Allocation n has n bytes, is made at 10 n ns and freed 5 ns later, so each block has 8,192 of them. But
    KEPT stays, and allocation 1 has 100 bytes that go in three steps: at once, in KEPT's turn, and in a ninth block."""
    server = cli.Server(tmp_path_factory.mktemp("store"))
    with FakeAgent(server.address) as agent:
        agent.begin()
        agent.custom_alloc(0, 9, 0, 100)
        agent.custom_free(1, 9, 0, 1)
        for n in range(2, COUNT + 1):
            if n == CUSTOM:
                agent.custom_alloc(10 * n, 7, 0, n)
                agent.custom_free(10 * n + 5, 7, 0)
                continue
            agent.heap_alloc(10 * n, 16 * n, n)
            if n == KEPT:
                agent.custom_free(10 * n + 5, 9, 1, 1)
            else:
                agent.heap_free(10 * n + 5, 16 * n)
        agent.custom_free(10 * COUNT + 100, 9, 2, 98)
        agent.end()
    server.cli("wait")
    yield server
    server.stop()


@pytest.mark.parametrize("sql, rows, decoded", [
    ("SELECT count(*), sum(size) FROM allocations", [[COUNT, COUNT * (COUNT + 1) // 2 + 99]], BLOCKS),
    ("SELECT size FROM allocations WHERE id = 30000", [[30000]], 1),
    ("SELECT size FROM allocations WHERE id IN (5, 60000)", [[5], [60000]], 2),
    ("SELECT count(*) FROM allocations WHERE id > 8192 AND id <= 16384", [[PER_BLOCK]], 1),
    ("SELECT count(*) FROM allocations WHERE id >= 8192 AND id < 16386", [[PER_BLOCK + 2]], 3),
    ("SELECT count(*) FROM allocations WHERE time_ns BETWEEN 300000 AND 300100", [[11]], 1),
    ("SELECT count(*) FROM allocations WHERE time_ns >= 6e5", [[COUNT - 59999]], 1),
    ("SELECT count(*) FROM allocations WHERE time_ns > 1e9", [[0]], 0),
    ("SELECT count(*) FROM allocations WHERE id < 100 AND time_ns > 300000", [[0]], 0),
    ("SELECT id FROM allocations ORDER BY time_ns DESC LIMIT 1", [[COUNT]], 1),
    ("SELECT id, unfreed_bytes FROM allocations WHERE unfreed_bytes > 0", [[KEPT, KEPT]], 1),
    ("SELECT id FROM allocations WHERE freed_ns IS NULL", [[KEPT]], 1),
    ("SELECT id FROM allocations WHERE allocator = 'custom:7'", [[CUSTOM]], 1),
    ("SELECT freed_ns FROM allocations WHERE id = 1", [[10 * COUNT + 100]], 1),
    ("SELECT allocation_id FROM frees WHERE time_ns > 300000 AND time_ns < 300020", [[30000], [30001]], 1),
    ("SELECT address, size FROM frees WHERE allocation_id = 1", [[0, 1], [1, 1], [2, 98]], 3),
    ("SELECT count(*) FROM frees WHERE allocation_id BETWEEN 30000 AND 30009", [[10]], 1),
    ("SELECT count(*) FROM frees f JOIN allocations a ON a.id = f.allocation_id", [[COUNT + 1]], BLOCKS + 1),
    ("SELECT count(*) FROM blocks", [[BLOCKS + 1]], 0),
])
def test_conditions_skip_blocks(long_session, sql, rows, decoded):
    answer = long_session.cli.json("sql", sql)
    assert (answer["rows"], answer["blocks_decoded"], answer["block_count"]) == (rows, decoded, BLOCKS + 1)


def test_many_cursors_share_the_decoded_blocks(long_session):
    picks = ", ".join(f"(SELECT size FROM allocations WHERE id = {n})" for n in range(100, COUNT, 100))
    answer = long_session.cli.json("sql", f"SELECT {picks}")
    assert (answer["rows"], answer["blocks_decoded"]) == ([list(range(100, COUNT, 100))], BLOCKS)


def test_every_column_has_what_the_title_sent(server):
    with FakeAgent(server.address, os="windows") as agent, Client(server.address) as client:
        agent.begin()
        made, freed, failed = agent.stack(0x20, 0x10), agent.stack(0x30, 0x10), agent.stack(0x40)
        agent.heap_alloc(10, 0x1000, 64, heap=0xabc, stack=agent.tagged(made, "level1", "textures"), thread=2)
        agent.custom_alloc(20, 7, 1 << 63, 100, user_data=(1 << 64) - 1, stack=made)
        agent.custom_free(30, 7, (1 << 63) + 60, 40, user_data=5, stack=freed)
        agent.heap_free(40, 0x1000, stack=freed)
        agent.alloc_failed(50, 1 << 40, stack=failed)
        agent.end()
        server.cli("wait")
        assert server.cli.json("sql", "SELECT * FROM allocations")["columns"] == [
            "id", "allocator", "time_ns", "thread", "address", "size", "unfreed_bytes", "freed_ns", "user_data",
            "stack_id", "tag", "heap"]
        assert client.sql("SELECT * FROM allocations") == [
            (1, "heap", 10, 2, 0x1000, 64, 0, 40, 0, made, "level1/textures", "heap:0xabc"),
            (2, "custom:7", 20, 1, -1 << 63, 100, 60, None, -1, made, None, None)]
        assert client.sql("SELECT id FROM allocations WHERE allocator = 'heap'") == [(1,)]
        assert client.sql("SELECT * FROM frees") == [
            (2, "custom:7", 30, 1, (-1 << 63) + 60, 40, 5, freed, None, "free"),
            (1, "heap", 40, 1, 0x1000, 64, 0, freed, None, "free")]
        assert client.sql("SELECT * FROM stacks WHERE stack_id > 0") == [
            (made, "game+0x20 < game+0x10"), (freed, "game+0x30 < game+0x10"), (failed, "game+0x40")]
        assert client.sql(f"SELECT * FROM stack_frames WHERE stack_id = {made}") == [
            (made, 0, "game+0x20", "game", None, None, 0), (made, 1, "game+0x10", "game", None, None, 0)]
        assert client.sql("SELECT name FROM stack_frames WHERE depth = 1") == [("game+0x10",)] * 2
        assert client.sql("SELECT size, stack FROM failed_allocations JOIN stacks USING (stack_id)") == [
            (1 << 40, "game+0x40")]
        assert client.sql("SELECT allocator, unfreed_bytes, stack FROM LEAKS") == [
            ("custom:7", 60, "game+0x20 < game+0x10")]
        # SQLite's authorizer is not told of these two tables.
        assert client.sql("SELECT count(*) FROM threads JOIN allocators USING (id)") == [(2,)]


def send_round(agent, number):
    """Each round has one allocation that stays, one mark and one frame."""
    agent.mark(100 * number, "round")
    agent.frame(100 * number, number)
    agent.heap_alloc(100 * number + 1, 0x1000 + 16 * number, 8)
    agent.flush()


def await_events(server, count):
    wait_until(lambda: server.cli.json("info")["event_count"] == count, "the events")


def test_a_live_query_keeps_its_moment_and_holds_up_neither_ingest_nor_the_end(server):
    # Far more than the socket and the collector hold for a reader that waits. The last row is made after that wait.
    sql = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60)
             SELECT zeroblob(1000000), 0, 0, 0, 0 FROM n UNION ALL
             SELECT NULL, count(*), sum(unfreed_bytes), (SELECT count(*) FROM marks),
                    (SELECT event_count FROM session) FROM allocations"""
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        agent.begin()
        for number in range(3):
            send_round(agent, number)
        await_events(server, 3)
        pages = client.pages(sql={"text": sql})
        next(page for page in pages if page.sql_rows)
        for number in range(3, 6):
            send_round(agent, number)
        agent.heap_free(1000, 0x1000)
        agent.end()
        assert server.cli.json("wait")["event_count"] == 7
        assert sorted(file.name for file in server.store.glob("1.*")) == ["1.heapwire"]
        rest = list(pages)
    assert rest[-1].status.live and not rest[-1].HasField("error")
    last_row = [row for page in rest for row in page.sql_rows][-1]
    assert [value.integer for value in last_row.values[1:]] == [3, 24, 3, 3]


def test_plain_and_virtual_tables_agree_while_events_arrive(server):
    sql = """SELECT (SELECT count(*) FROM allocations), (SELECT count(*) FROM marks), (SELECT count(*) FROM frames),
                    (SELECT allocation_count FROM allocators WHERE allocator = 'heap')"""
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        agent.begin()
        send_round(agent, 0)
        await_events(server, 1)
        for first in range(1, 4000, 200):
            for number in range(first, first + 100):
                send_round(agent, number)
            client.send(pb.Request(id=first, sql={"text": sql}))
            for number in range(first + 100, first + 200):
                send_round(agent, number)
            while not (page := client.receive(pb.Response)).last:
                continue
            assert len({value.integer for value in page.sql_rows[0].values}) == 1, page
        answer = server.cli.json("sql", "SELECT * FROM leaks")
        assert answer["live"] and not answer["complete"]
        assert "empty until the session has ended" in answer["warnings"][0]


@pytest.mark.no_sanitizer
def test_the_extension_follows_a_live_file(server):
    with FakeAgent(server.address) as agent:
        agent.begin()
        with extension.connect(server.cli.json("info")["path"]) as db:
            def totals():
                return db.execute("SELECT count(*), sum(unfreed_bytes) FROM allocations").fetchone()
            assert totals() == (0, None)
            for number in range(2):
                send_round(agent, number)
                wait_until(lambda: totals() == (number + 1, 8 * number + 8), "the next commit")
            agent.heap_free(1000, 0x1000)
            agent.end()
            assert server.cli.json("wait")["complete"]
            assert totals() == (2, 8)


@pytest.mark.no_sanitizer
def test_the_extension_exports_only_its_entry_point_and_brings_no_sqlite():
    def output(*command):
        return subprocess.run([*command, extension.LIBRARY], check=True, capture_output=True, text=True).stdout
    assert re.findall(r"\S+$", output("nm", "-D", "--defined-only"), re.M) == ["sqlite3_heapwiresql_init"]
    assert "sqlite3" not in output("nm", "-D", "--undefined-only") + output("readelf", "-d")


@pytest.mark.no_sanitizer
def test_the_extension_says_what_it_needs_and_serves_only_the_main_database(tmp_path):
    def shell(database, *commands):
        return subprocess.run(["sqlite3", "-readonly", database, f".load {extension.LIBRARY}", *commands],
                              capture_output=True, text=True, stdin=subprocess.DEVNULL)
    subprocess.run(["sqlite3", tmp_path / "other.db", "CREATE TABLE t (x)"], check=True)
    assert "other.db is not a heapwire session" in shell(tmp_path / "other.db").stderr
    assert "a session file as its main database" in shell(":memory:").stderr
    fixture = paths.SOURCE / "tests/fixtures/format-1.heapwire"
    assert "no such table: b.allocations" in shell(fixture, f"ATTACH '{fixture}' AS b",
                                                   "SELECT * FROM b.allocations").stderr
    twice = shell(fixture, "SELECT min(id) FROM allocations", f".load {extension.LIBRARY}",
                  "SELECT min(id) FROM allocations")
    assert (twice.stdout, twice.stderr) == ("1\n1\n", "")
