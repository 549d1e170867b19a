"""Random SQL gives the same rows from the virtual tables as from ordinary tables that the naive model fills."""
import contextlib
import os
import random
import sqlite3

from harness import extension, paths, wait_until
from harness.wire import Client, pb
from examiner import user_data
from naive_model import NEVER, Model
from scripted_title import ScriptedTitle

SEED = int(os.environ.get("HEAPWIRE_TEST_SEED", 1))
KINDS = {pb.Free.KIND_FREE: "free", pb.Free.KIND_SUPERSEDED: "superseded", pb.Free.KIND_LATE: "late"}
COLUMNS = {"allocations": "id, allocator, time_ns, thread, address, size, unfreed_bytes, freed_ns, user_data",
           "frees": "allocation_id, allocator, time_ns, thread, address, size, kind"}


def signed(number):
    return number - (number >> 63 << 64)


def model_database(model):
    db = sqlite3.connect(":memory:")
    for table, columns in COLUMNS.items():
        typed = [f"{name} {'TEXT' if name in ('allocator', 'kind') else 'INTEGER'}" for name in columns.split(", ")]
        db.execute(f"CREATE TABLE {table} ({', '.join(typed)})")
    db.execute("CREATE INDEX by_id ON frees (allocation_id)")
    db.executemany("INSERT INTO allocations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (
        (made.id, made.allocator, made.event.time_ns, made.event.thread, signed(made.address), made.size, made.left,
         None if made.ended == NEVER else model.events[made.ended].time_ns, signed(user_data(made.event) or 0))
        for made in model.allocations))
    db.executemany("INSERT INTO frees VALUES (?, ?, ?, ?, ?, ?, ?)", (
        (made.id, made.allocator, free.event.time_ns, free.event.thread, signed(free.address), free.size,
         KINDS[free.kind]) for made in model.allocations for free in made.frees + made.late))
    return db


def random_queries(model, rng, count):
    """Each has only one right order of rows."""
    def value(column):
        made = rng.choice(model.allocations)
        number = (made.event.time_ns if column == "time_ns" else made.id) + rng.choice((0, 0, 1, -1))
        return rng.choice([number] * 12 + [f"{number}.5", f"{number}.0", f"'{number}'", f"'{number}'", "NULL", 0, -1,
                                           "-0.5", "1e30", "'text'", "x'00'", (1 << 63) - 1, len(model.allocations)])

    def comparison(table):
        column = rng.choice(("time_ns", "id" if table == "allocations" else "allocation_id"))
        return rng.choice([f"{column} {test} {value(column)}" for test in ("=", "<", "<=", ">", ">=")] + [
            f"{column} BETWEEN {value(column)} AND {value(column)}",
            f"{column} IN ({value(column)}, {value(column)}, {value(column)})",
            f"({column} = {value(column)} OR {column} > {value(column)})"])

    for _ in range(count):
        table = rng.choice(("allocations", "allocations", "frees"))
        conditions = [comparison(table) for _ in range(rng.randint(1, 2))]
        if table == "allocations" and rng.random() < 0.6:
            conditions.append(rng.choice((
                "allocator = 'mapped'", "allocator = 'custom:7'", "allocator = 'HEAP' COLLATE NOCASE", "allocator = 7",
                "allocator IN ('heap', 'virtual')", "unfreed_bytes > 0", "unfreed_bytes >= 0", "unfreed_bytes = 0",
                "unfreed_bytes > 0.5", "unfreed_bytes < 100", "freed_ns IS NULL", "freed_ns IS NOT NULL")))
        where, direction = " AND ".join(conditions), rng.choice(("ASC", "DESC"))
        yield f"SELECT count(*), sum(size), min(time_ns), max(time_ns) FROM {table} WHERE {where}"
        if table == "allocations":
            order = rng.choice((f"id {direction}", f"time_ns {direction}, id {direction}", "time_ns DESC, id ASC"))
            yield f"SELECT {COLUMNS[table]} FROM allocations WHERE {where} ORDER BY {order} LIMIT 20"
        else:
            yield f"SELECT time_ns FROM frees WHERE {where} ORDER BY time_ns {direction} LIMIT 20"


WHOLE_QUERIES = [
    f"SELECT {COLUMNS['allocations']} FROM allocations ORDER BY id DESC",
    f"SELECT {COLUMNS['frees']} FROM frees ORDER BY {COLUMNS['frees']}",
    "SELECT a.allocator, count(*), sum(f.size), sum(f.time_ns - a.time_ns) FROM allocations a "
    "LEFT JOIN frees f ON f.allocation_id = a.id GROUP BY 1 ORDER BY 1",
    "SELECT a.allocator, count(*), sum(a.size), count(a.freed_ns), sum(a.unfreed_bytes) FROM frees f "
    "CROSS JOIN allocations a ON f.allocation_id = a.id GROUP BY 1 ORDER BY 1",
]


def examine(ask, model, count):
    with contextlib.closing(model_database(model)) as expected:
        assert {kind for (kind,) in expected.execute("SELECT DISTINCT kind FROM frees")} == set(KINDS.values())
        expected.execute("CREATE INDEX by_own_id ON allocations (id)")
        queries = WHOLE_QUERIES + list(random_queries(model, random.Random(SEED + len(model.events)), count))
        for sql in queries:
            assert ask(sql) == expected.execute(sql).fetchall(), sql
    places = ask("SELECT name, line FROM allocations LEFT JOIN stack_frames s "
                 "ON s.stack_id = allocations.stack_id AND depth = 0 ORDER BY id")
    assert places == [made.event.stack[0] for made in model.allocations]


def test_random_sql_matches_the_model_live_and_ended(spawn, server, tmp_path):
    title, model = ScriptedTitle(spawn, server, tmp_path / "log", SEED, 1), Model()
    with Client(server.address) as client:
        model.feed(title.run(20_000))
        wait_until(lambda: server.cli.json("info")["event_count"] >= model.counts["event_count"], "the events")
        examine(client.sql, model, 30)
        model.feed(title.run(35_000))
        title.exit()
        path = server.cli.json("wait")["path"]
        assert client.sql("SELECT count(*) >= 4 FROM blocks") == [(1,)]
        examine(client.sql, model, 100)
    if not paths.is_sanitized():
        with extension.connect(path) as db:
            examine(lambda sql: db.execute(sql).fetchall(), model, 30)
