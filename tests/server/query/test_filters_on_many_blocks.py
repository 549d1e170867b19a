"""Filters on a session of many full blocks: they give what a plain list gives, and read only the blocks they must."""
import collections
import contextlib
import random
import shutil
import sqlite3
import struct
import zlib

import pytest
from harness import cli
from harness.fake_agent import FakeAgent
from harness.wire import Client

COUNT, RARE, WAVE = 130_000, 70_000, range(20_000, 50_000)
POOL, STEP_NS = 7, 100

Block = collections.namedtuple("Block", "id time_ns size thread user_data lifetime_ns")


def plan():
    """Most die young. A wave lives on, and is then freed all at once. One stands out in every way."""
    generator = random.Random(4)
    for number in range(1, COUNT + 1):
        lifetime_ns = generator.choice((10, 50, 50, 150, 850, 9050, 500_050, None))
        if number in WAVE:
            lifetime_ns = (100_000 - number) * STEP_NS + 50
        if number == RARE:
            yield Block(number, number * STEP_NS, 1 << 20, 3, 99, 1)
        else:
            yield Block(number, number * STEP_NS, generator.randrange(1, 3000), 1 + number % 2,
                        None if number % 100 else generator.randrange(4), lifetime_ns)


BLOCKS = list(plan())


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    events = sorted([(b.time_ns, b.id, False) for b in BLOCKS]
                    + [(b.time_ns + b.lifetime_ns, b.id, True) for b in BLOCKS if b.lifetime_ns])
    server = cli.Server(tmp_path_factory.mktemp("store"))
    with FakeAgent(server.address) as agent:
        number = agent.begin("level")
        for index, (time_ns, block_id, is_free) in enumerate(events):
            b = BLOCKS[block_id - 1]
            address, where = b.id << 21, {"thread": b.thread, "stack": agent.stack(16 * (1 + b.id % 5))}
            if b.user_data is None:
                agent.heap_free(time_ns, address, **where) if is_free else agent.heap_alloc(time_ns, address, b.size,
                                                                                            **where)
            elif is_free:
                agent.custom_free(time_ns, POOL, address, **where)
            else:
                agent.custom_alloc(time_ns, POOL, address, b.size, b.user_data, **where)
            if index % 10_000 == 0:
                agent.flush()
        agent.end()
    server.cli("wait", number)
    server.stop()
    return server.store / f"{number}.heapwire"


def lives(least_ns, most_ns):
    return lambda b: b.lifetime_ns is not None and least_ns <= b.lifetime_ns <= most_ns


# The flags, what they select, and the most blocks that an answer may decode.
FILTERS = [
    (["--thread", "2"], lambda b: b.thread == 2, None),
    (["--thread", "3"], lambda b: b.id == RARE, 1),
    (["--min-size", "1000", "--max-size", "1999"], lambda b: 1000 <= b.size <= 1999, None),
    (["--min-size", "4000"], lambda b: b.id == RARE, 1),
    (["--user-data", "0", "--user-data", "3"], lambda b: b.user_data in (0, 3), None),
    (["--user-data", "99"], lambda b: b.id == RARE, 1),
    (["--max-lifetime", "850ns"], lives(0, 850), None),
    (["--min-lifetime", "500050ns", "--max-lifetime", "6000050ns"], lives(500_050, 6_000_050), None),
    (["--min-lifetime", "7990050ns"], lives(7_990_050, 1 << 62), 8),
    (["--max-lifetime", "1ns", "--thread", "3"], lambda b: b.id == RARE, 1),
]


def totals(blocks):
    unfreed = [b.size for b in blocks if not b.lifetime_ns]
    return [len(blocks), sum(b.size for b in blocks), len(unfreed), sum(unfreed)]


def summed(answer):
    return [sum(entry[key] for entry in answer["allocators"])
            for key in ("allocation_count", "allocated_bytes", "unfreed_count", "unfreed_bytes")]


@pytest.mark.parametrize("flags, selects, most_decoded", FILTERS, ids=[" ".join(row[0]) for row in FILTERS])
def test_a_filter_selects_what_it_says(heapwire, session, flags, selects, most_decoded):
    chosen = list(filter(selects, BLOCKS))
    answer = heapwire.json("unfreed", session, *flags)
    assert summed(answer) == totals(chosen)
    assert answer["block_count"] > 12
    assert most_decoded is None or answer["blocks_decoded"] <= most_decoded
    for order, want in ([], chosen), (["--reverse"], chosen[::-1]):
        rows = heapwire.json("allocations", session, *flags, *order, "--limit", "50")["allocations"]
        assert [row["id"] for row in rows] == [b.id for b in want[:50]]


@pytest.mark.parametrize("selection, selects", [
    ({"threads": ["2"]}, lambda b: b.thread == 2),
    ({"size_bytes": {"min": 4000, "max": 1 << 40}}, lambda b: b.id == RARE),
    ({"lifetime_ns": {"min": 500_050, "max": 6_000_050}}, lives(500_050, 6_000_050)),
])
def test_counters_of_a_selection(server, session, selection, selects):
    chosen = list(filter(selects, BLOCKS))
    server.store.mkdir(exist_ok=True)
    shutil.copy(session, server.store)
    with Client(server.address) as client:
        series = client.ask(selection=selection, counters={}).counters
    sums = [sum(sum(getattr(s, key)) for s in series) for key in ("allocation_count", "free_count", "unfreed_bytes")]
    assert sums == [len(chosen), sum(b.lifetime_ns is not None for b in chosen), totals(chosen)[3]]


@pytest.mark.parametrize("limit", [1, 5, 300])
@pytest.mark.parametrize("order, sign", [([], -1), (["--reverse"], 1)])
def test_the_top_by_size_has_the_earliest_of_equals(heapwire, session, order, sign, limit):
    rows = heapwire.json("allocations", session, "--sort", "size", *order, "--limit", str(limit))["allocations"]
    assert [row["id"] for row in rows] == [b.id for b in sorted(BLOCKS, key=lambda b: (sign * b.size, b.id))[:limit]]


def test_the_frees_of_the_wave_have_their_times(heapwire, session):
    """They lie so close together that the list of far frees leaves their times to the blocks."""
    rows = heapwire.json("sql", session, "SELECT sum(freed_ns - time_ns) FROM allocations")["rows"]
    assert rows == [[sum(b.lifetime_ns or 0 for b in BLOCKS)]]


@pytest.mark.parametrize("change", ["DROP TABLE block_bounds", "DELETE FROM block_bounds WHERE number % 2 = 0"])
def test_a_file_without_bounds_gives_the_same_answers(heapwire, session, tmp_path, change):
    path = shutil.copy(session, tmp_path)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(change)
    for flags, selects, _ in FILTERS:
        assert summed(heapwire.json("unfreed", path, *flags)) == totals(list(filter(selects, BLOCKS)))
    rows = heapwire.json("allocations", path, "--sort", "size", "--limit", "2")["allocations"]
    assert [row["size"] for row in rows] == [1 << 20, 2999]


def test_damaged_bounds_are_refused(heapwire, session, tmp_path):
    path = shutil.copy(session, tmp_path)
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("UPDATE block_bounds SET max_size = 3000")
    assert "is damaged" in heapwire("unfreed", path, "--min-size", "4000", status=3).stderr


@pytest.mark.parametrize("descending, want", [(True, 30), (False, 10)])
def test_the_last_blocks_bounds_may_be_wider_than_its_records(server, descending, want):
    """So they are for a query on a live session, once the title has gone on."""
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        for number, size in enumerate([10, 30] + [20] * 17_000, 1):  # Two blocks.
            agent.heap_alloc(number, number << 8, size)
        agent.end()
    path = server.cli.json("wait")["path"]
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        number, _, _, *rest, _ = db.execute("SELECT * FROM block_bounds ORDER BY number DESC").fetchone()
        row = [number, 0, 1 << 30, *rest]
        db.execute("REPLACE INTO block_bounds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                   [*row, zlib.crc32(struct.pack("<8q", *row))])
    with Client(server.address) as client:
        answer = client.ask(allocations={"sort": "SORT_SIZE", "descending": descending, "limit": 1})
    assert [row.size for row in answer.allocations] == [want]
    assert answer.status.truncated
