"""A file of format 1 keeps its answers. They follow from the events in tests/fixtures/make_format_1.py."""
import shutil
import subprocess
import sys

import pytest

import session_format as fmt
from harness import cli, paths

US, MS, PAGE, ARENA = 1000, 1000_000, 4096, 0x7f0000000000
LEVEL_SIZES = [100 * (1 + i % 4) for i in range(9000)]
FIRST_LEVEL_ID = 2 + 4 + 10 + 1


def totals(*values):
    return dict(zip(cli.TOTALS, values))


def level_totals(first, end):
    return totals(end - first, sum(LEVEL_SIZES[first:end]), (end - first) // 10, sum(LEVEL_SIZES[first:end:10]))


@pytest.fixture(scope="module", params=["format-1.heapwire", "format-2-lanes.heapwire", "recorded now"])
def session(request, tmp_path_factory):
    """The kept files have the same events in each coding of blocks. A fresh one shows that they are still stored."""
    path = tmp_path_factory.mktemp("format") / "level2.heapwire"
    if request.param != "recorded now":
        shutil.copyfile(fmt.FIXTURE.with_name(request.param), path)
    else:
        subprocess.run([sys.executable, fmt.FIXTURE.with_name("make_format_1.py"), path], check=True)
    return path


def test_info_tells_what_ran(heapwire, session):
    info = heapwire.json("info", session)
    assert (info["name"], info["host"], info["arguments"], info["labels"]) == (
        "level2", "devkit", ["--level", "2"], ["branch=main"])
    assert (info["complete"], info["warnings"], info["exit_code"], info["duration_ns"]) == (True, [], 0, 20 * MS)
    assert (info["event_count"], info["frame_count"]) == (1 + 4 + 20 + 9000 + 8100 + 3, 3)
    assert [(mark["name"], mark["time_ns"]) for mark in info["marks"]] == [
        ("load", MS), ("unload", 10 * MS), ("quit", 19 * MS)]
    assert [thread["name"] for thread in info["threads"]] == ["game", "streamer"]


def test_each_allocator_has_its_totals_and_named_stacks(heapwire, session):
    answer = heapwire.json("unfreed", session)
    assert {entry["allocator"]: cli.totals(entry) for entry in answer["allocators"]} == {
        "heap": totals(9010, sum(LEVEL_SIZES) + 400, 900, sum(LEVEL_SIZES[::10])),
        "virtual": totals(1, 16 * PAGE, 1, 12 * PAGE),
        "reserved": totals(1, 16 * PAGE, 1, 12 * PAGE),
        "custom:7": totals(4, 4000, 3, 2750)}
    assert cli.allocator(answer, "custom:7")["name"] == "particles"
    assert answer["block_count"] == 2
    assert answer["stacks"][0]["stack"] == [{"name": "load_level", "module": "game", "file": "/src/game.c", "line": 2},
                                            {"name": "main", "module": "game", "file": "/src/game.c", "line": 1}]


@pytest.mark.parametrize("flags, expected", [
    (["--from", "frame:1", "--to", "frame:2"], level_totals(3000, 6000)),
    (["--from", "1.5ms", "--to", "mark:quit"], level_totals(500, 9000)),
    (["--from", "mark:load", "--at", "peak"], totals(9000, sum(LEVEL_SIZES), 9000, sum(LEVEL_SIZES))),
    (["--from", "mark:load", "--at", "18.5ms"], totals(9000, sum(LEVEL_SIZES), 850 + 500,
                                                       sum(LEVEL_SIZES[:8500:10] + LEVEL_SIZES[8500:]))),
    (["--max-lifetime", "1us"], totals(10, 400, 0, 0)),
])
def test_a_selection_adds_up(heapwire, session, flags, expected):
    assert cli.totals(cli.allocator(heapwire.json("tree", session, "--allocator", "heap", *flags), "heap")) == expected


def test_an_allocation_has_its_frees(heapwire, session):
    def story(number):
        row = heapwire.json("show", session, number)
        return [(int(r["address"], 16), r["size"], r["time_ns"], r["thread_name"]) for r in (row, *row["frees"])]

    assert story(2) == [(ARENA, 16 * PAGE, 100 * US, "game"), (ARENA + 8 * PAGE, 4 * PAGE, 19 * MS + 3, "game")]
    assert story(3) == [(ARENA, 1000, 200 * US, "game"), (ARENA, 250, 19 * MS + 1, "game")]
    address = 0x100000 + 512 * 8999
    assert story(FIRST_LEVEL_ID + 8999) == [(address, 400, MS + 8999 * US, "game"),
                                            (address, 400, 10 * MS + 8999 * US, "streamer")]


def test_counters_follow_the_load_and_unload(heapwire, session):
    whole = cli.allocator(heapwire.json("counters", session, "--buckets", 1), "heap")
    assert (whole["allocation_count"], whole["free_count"]) == ([9010], [8110])
    assert (whole["peak_bytes"], whole["peak_ns"]) == (sum(LEVEL_SIZES), MS + 8999 * US)
    each_ms = cli.allocator(heapwire.json("counters", session, "--buckets", 20), "heap")
    assert each_ms["allocation_count"] == [10] + [1000] * 9 + [0] * 10
    assert each_ms["free_count"] == [10] + [0] * 9 + [900] * 9 + [0]


def test_counters_from_the_latest_possible_time_are_empty(heapwire, session):
    answer = heapwire.json("counters", session, "--from", f"{fmt.MASK_64}ns", "--buckets", 1)
    assert (answer["bucket_ns"], cli.allocator(answer, "heap")["allocation_count"]) == (1, [0])


def test_tags_failures_and_samples_are_kept(heapwire, session):
    textures, left = sum(LEVEL_SIZES[::3]), sum(LEVEL_SIZES[::30])
    assert {row["tag"]: cli.totals(row) for row in heapwire.json("tags", session)["tags"]} == {
        "level2": level_totals(0, 9000), "level2/textures": totals(3000, textures, 300, left),
        "level2/meshes": totals(6000, sum(LEVEL_SIZES) - textures, 600, sum(LEVEL_SIZES[::10]) - left)}
    failure, = heapwire.json("info", session)["failed_allocations"]
    assert (failure["allocator"], failure["size"], failure["tag"], cli.names(failure["stack"])) == (
        "heap", 1 << 30, "level2", ["load_level", "main"])
    live = cli.allocator(heapwire.json("unfreed", session, "--at", "failure:1"), "heap")
    assert live["unfreed_bytes"] == sum(LEVEL_SIZES)
    assert [c["memory_usage"] for c in heapwire.json("counters", session, "--buckets", 4)["process"]] == [
        [5000_000, 8000_000, 8000_000, 6000_000], [3000_000, 6000_000, 6000_000, 4000_000]]


def test_plain_sql_gives_the_leaks(session):
    with fmt.opened(session) as db:
        assert db.execute("SELECT allocator, unfreed_bytes, stack FROM leaks LIMIT 1").fetchall() == [
            ("heap", sum(LEVEL_SIZES[::10]), "load_level < main")]
        assert db.execute("SELECT call, size FROM virtual_calls").fetchall() == [("mmap", 16 * PAGE),
                                                                                 ("munmap", 4 * PAGE)]


def test_the_queries_in_the_docs_each_give_rows(session):
    example = (paths.SOURCE / "docs" / "file-format.md").read_text().split("```sql")[1].split("```")[0]
    answers = [subprocess.run(["sqlite3", "-bail", session], input=query, capture_output=True, text=True, check=True)
               for query in example.split("\n\n")]
    assert all(answer.stdout for answer in answers)
    assert answers[1].stdout == f"/src/game.c|2|load_level|{sum(LEVEL_SIZES[::10])}\n"


def test_a_reader_written_from_the_docs_finds_the_events(session):
    with fmt.opened(session) as db:
        records, texts = list(fmt.records(db)), fmt.texts(db)
        tags = {row[0]: row[1:] for row in db.execute("SELECT id, parent, name FROM tags")}
        lists = {number: list(fmt.rows(db, number)) for number in fmt.LIST_COLUMNS}
        for *values, checksum in [*db.execute("SELECT * FROM blocks"), *db.execute("SELECT * FROM chunks")]:
            assert fmt.checksum(*values) == checksum

    made = [r for r in records if not r.kind & fmt.FREE]
    assert [(r.address, r.size, r.detail) for r in made[2:16]] == (
        [(ARENA + 1000 * i, 1000, 0xa0 + i) for i in range(4)] + [(0x5000, 40, 0)] * 10)
    assert made[1].detail == 1 | 1 << 7 | 3 << 8 | 0x22 << 32
    assert [(r.id, r.address, r.size, r.time_ns) for r in made[16:]] == [
        (FIRST_LEVEL_ID + i, 0x100000 + 512 * i, size, MS + i * US) for i, size in enumerate(LEVEL_SIZES)]
    assert [(r.id, r.size, r.time_ns) for r in records if r.thread == 2] == [
        (FIRST_LEVEL_ID + i, size, 10 * MS + i * US) for i, size in enumerate(LEVEL_SIZES) if i % 10]

    assert sorted(lists[fmt.FAR_FREES], key=lambda row: row[1]) == [
        (r.id, position, r.time_ns, made[r.id - 1].site, r.size, r.kind & 30)
        for position, r in enumerate(records) if r.kind & fmt.FAR]
    assert [(number, size) for number, _, size, *_ in lists[fmt.SURVIVORS]] == (
        [(1, 12 * PAGE), (2, 12 * PAGE), (3, 750), (5, 1000), (6, 1000)]
        + [(FIRST_LEVEL_ID + i, LEVEL_SIZES[i]) for i in range(0, 9000, 10)])
    site = made[-3].site
    assert lists[fmt.CHECKPOINTS][site] == (3000, sum(LEVEL_SIZES[::3]), 0, 0)

    allocator, node, tag = lists[fmt.SITES][site]
    parent, name = tags[tag]
    assert (tags[parent], name) == ((0, "level2"), "textures")
    functions = []
    while node:
        back, code = lists[fmt.NODES][node - 1]
        functions += [(texts[row[1]], row[4]) for row in lists[fmt.SYMBOLS] if row[0] == code]
        node = node - back if back else 0
    assert (allocator, functions) == (0, [("load_level", 2), ("main", 1)])
