"""A sampled session keeps its answers. They follow from the events in tests/fixtures/make_format_2_sampled.py, and from
the weights as docs/file-format.md gives them."""
import csv
import gzip
import io
import math
import re
import shutil
import subprocess
import sys

import pytest

import session_format as fmt
from harness import cli

INTERVAL = 4096
SIZES = {1: 64, 2: INTERVAL, 3: 100 * INTERVAL, 4: 0, 6: 16}  # The heap's, by id.
UNFREED, FREED, AT_PEAK = (2, 4, 6), (1, 3), (1, 2, 3)


@pytest.fixture(scope="module", params=["kept", "recorded now"])
def session(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "sampled.heapwire"
    if request.param == "kept":
        shutil.copyfile(fmt.FIXTURE.with_name("format-2-sampled.heapwire"), path)
    else:
        subprocess.run([sys.executable, fmt.FIXTURE.with_name("make_format_2_sampled.py"), path], check=True)
    return path


def weigh(session, numbers):
    with fmt.opened(session) as db:
        return fmt.Weight(*map(sum, zip((0, 0, 0, 0), *(fmt.weight(db, n, SIZES[n]) for n in numbers))))


def error(variance, step):
    half = 1.96 * 1.96 * step / 2
    return math.ceil(half + math.sqrt(half * half + 1.96 * 1.96 * variance))


def figures(session, numbers, count_key, bytes_key):
    w = weigh(session, numbers)
    return {count_key: w.count, count_key + "_error": error(w.count_variance, INTERVAL / 8),
            bytes_key: w.bytes, bytes_key + "_error": error(w.bytes_variance * INTERVAL ** 2 / 65536, INTERVAL)}


def totals(session, made, unfreed):
    return {**figures(session, made, "allocation_count", "allocated_bytes"),
            **figures(session, unfreed, "unfreed_count", "unfreed_bytes")}


def assert_has(entry, expected):
    assert {key: entry.get(key) for key in expected} == expected


def test_the_file_has_true_sizes_and_weighted_sums(session):
    made, freed = weigh(session, SIZES), weigh(session, FREED)
    assert abs(weigh(session, [2]).bytes - INTERVAL / (1 - 1 / math.e)) < 1
    with fmt.opened(session) as db:
        assert ("sampled",) in db.execute("SELECT text FROM notes WHERE kind = 'requires'").fetchall()
        assert {r.id: r.size for r in fmt.records(db) if not r.kind & fmt.FREE} == {**SIZES, 5: 500}
        assert [(row[0], row[2]) for row in fmt.rows(db, fmt.SURVIVORS)] == [(2, INTERVAL), (4, 0), (5, 500), (6, 16)]
        assert list(map(sum, zip(*fmt.rows(db, fmt.CHECKPOINTS)))) == [
            made.count + 1, made.bytes + 500, freed.count, freed.bytes,
            made.count_variance, made.bytes_variance, freed.count_variance, freed.bytes_variance]


@pytest.mark.parametrize("command", ["info", "unfreed", "tree", "tags", "unfreed --min-size 0", "tree --thread 1"])
def test_the_heap_has_estimates_and_a_pool_does_not(heapwire, session, command):
    answer = heapwire.json(*command.split(), session)
    assert (answer["complete"], answer["caveats"], answer["sample_bytes"]) == (True, ["sampled"], INTERVAL)
    assert_has(cli.allocator(answer, "heap"), totals(session, SIZES, UNFREED))
    pool = cli.allocator(answer, "custom:7")
    assert (pool["unfreed_bytes"], pool["unfreed_count"]) == (500, 1) and not [key for key in pool if "error" in key]


def test_ranges_moments_frees_frames_and_sizes_are_weighed(heapwire, session):
    def heap(*arguments):
        return cli.allocator(heapwire.json(*arguments, session), "heap")
    assert_has(heap("unfreed", "--at", "mark:loaded"), totals(session, (1, 2, 3, 4), (1, 2, 3, 4)))
    assert_has(heap("tree", "--from", "1500us"), totals(session, (2, 3, 4, 6), UNFREED))
    assert_has(heap("tree", "--from", "8500us"), totals(session, (), ()))
    assert_has(heap("tree", "--frees"), figures(session, FREED, "free_count", "freed_bytes"))
    assert_has(cli.allocator(heapwire.json("frames", session)["frames"][0], "heap"), totals(session, SIZES, UNFREED))
    classes = {row["max_size"]: row for row in heapwire.json("sizes", session, "--allocator", "heap")["classes"]}
    assert_has(classes[64], {**totals(session, [1], []), "peak_count": weigh(session, [1]).count})
    for counters in heap("counters", "--buckets", 1), heap("counters", "--buckets", 50):
        assert counters["peak_bytes"] == heap("info")["peak_bytes"] >= weigh(session, AT_PEAK).bytes
        assert counters["peak_bytes_error"] == heap("info")["peak_bytes_error"] > 0
        assert sum(counters["allocation_count"]) == weigh(session, SIZES).count
        assert sum(counters["unfreed_bytes"]) == weigh(session, UNFREED).bytes


def test_an_allocation_keeps_its_size_and_says_what_it_stands_for(heapwire, session):
    rows = {row["id"]: row for row in heapwire.json("allocations", session)["allocations"]}
    assert "stands_for_bytes" not in rows.pop(5)
    assert {n: (row["size"], row["stands_for_count"], row["stands_for_bytes"]) for n, row in rows.items()} == {
        n: (size, *weigh(session, [n])[:2]) for n, size in SIZES.items()}
    assert [row["id"] for row in heapwire.json("allocations", session, "--offset", 4)["allocations"]] == [5, 6]
    assert re.search(r"Size +64 bytes\n +Stands for +~4.0\d KiB in ~6[45] allocations",
                     heapwire("show", session, 1).stdout)


def test_sql_has_weights_and_errors(heapwire, session):
    def rows(text):
        return heapwire.json("sql", session, text)["rows"]
    heap = totals(session, SIZES, UNFREED)
    assert rows("SELECT sum(stands_for_count), sum(stands_for_bytes), bytes_error(bytes_variance) FROM allocations "
                "WHERE freed_ns IS NULL GROUP BY allocator ORDER BY allocator") == [
        [1, 500, 0], [heap["unfreed_count"], heap["unfreed_bytes"], heap["unfreed_bytes_error"]]]
    assert rows("SELECT sum(stands_for_bytes) FROM frees") == [[weigh(session, FREED).bytes]]
    assert rows("SELECT bytes_error(bytes_variance) FROM allocations WHERE size = 1") == [[error(0, INTERVAL)]]
    assert rows("SELECT allocator, unfreed_bytes_error FROM allocators JOIN allocator_errors USING (id)") == [
        ["heap", heap["unfreed_bytes_error"]]]
    assert rows("SELECT unfreed_bytes_error FROM leaks") == [
        [totals(session, (), [2])["unfreed_bytes_error"]], [totals(session, (), (4, 6))["unfreed_bytes_error"]], [0]]


def test_exports_have_the_errors(heapwire, session):
    def export(*arguments):
        return heapwire("export", session, "--output", "-", "--format", *arguments, text=False).stdout
    first, *_, pool = csv.DictReader(io.StringIO(export("csv").decode()))
    assert_has(first, {key: str(value) for key, value in totals(session, (2, 3), [2]).items()})
    assert pool["unfreed_bytes_error"] == "0"
    rows = csv.DictReader(io.StringIO(export("csv", "--rows", "allocations").decode()))
    assert sum(int(row["stands_for_bytes"]) for row in rows) == weigh(session, SIZES).bytes + 500
    expected = totals(session, SIZES, UNFREED)
    assert f"errors of {expected['unfreed_bytes_error']} bytes".encode() in gzip.decompress(export("pprof"))
    assert sum(int(line.split()[-1]) for line in export("folded").splitlines()) == expected["unfreed_bytes"]


@pytest.mark.parametrize("command", [
    "info", "unfreed", "tree", "frames", "sizes", "counters", "growth --every 2ms --all"])
def test_text_marks_estimates_and_nothing_else(heapwire, session, command):
    text = heapwire(*command.split(), session).stdout
    assert re.search(r"~\S+ \w*B +(±|\+/-)\d", text) and "estimates" in text
    assert "~500 B" not in text and ("500 B" in text or command == "counters")


@pytest.mark.parametrize("command", [
    "leaks", "holders", "footprint", "why {} 2", "unfreed --lost", "tree --kept", "temporaries --allocator heap",
    "fragmentation --allocator heap", "check --max-lost heap=1GiB", "sql {} SELECT*FROM(verdicts)"])
def test_what_a_sample_cannot_tell_is_refused(heapwire, session, command):
    words = (command if "{}" in command else command + " {}").format(session).split()
    assert "a sample cannot tell" in heapwire(*words, status=3).stderr


@pytest.mark.parametrize("command", ["temporaries", "fragmentation"])
def test_a_pool_still_answers_those(heapwire, session, command):
    answer = heapwire.json(command, session)
    assert [row["allocator"] for row in answer["allocators"]] == ["custom:7"]
    assert any("the heap is left out" in warning for warning in answer["warnings"])


def test_a_file_that_has_lost_its_interval_is_damaged(heapwire, session, tmp_path):
    copy = shutil.copyfile(session, tmp_path / "copy.heapwire")
    with fmt.opened(copy) as db:
        db.execute("DELETE FROM sampling")
    assert "is damaged" in heapwire("unfreed", copy, status=3).stderr
