"""--keep and cuts, with real titles. tests/server/query has the answers of folded sessions against a model."""
import contextlib
import json
import shutil
import sqlite3
import subprocess

import pytest

from harness import cli, paths, wait_until
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb

MIB = 1 << 20
SECOND = 10**9


def disk_bytes(store):
    size = 0
    for path in store.glob("*.heapwire*"):
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size
    return size


def churn_totals(heapwire, *words):
    return cli.totals(cli.allocator(heapwire.json("unfreed", *words, "--filter", "churn_allocate"), "heap"))


def start_churn(spawn, program, server, *arguments, **env):
    return spawn(program("churn"), *arguments, stdout=subprocess.PIPE,
                 env={**server.agent_env, "LD_PRELOAD": paths.AGENT, **env})


def await_window(server, past_ns=0):
    def window_ns():
        sessions = server.cli.json("sessions")["sessions"]
        return sessions and (sessions[0]["window_from_ns"] or 0) > past_ns and sessions[0]["window_from_ns"]
    return wait_until(window_ns, "the window to move on")


@pytest.mark.no_sanitizer
def test_a_size_holds_on_disk_and_the_totals_are_exact(spawn, program, serve, store):
    server = serve("--keep", "4MiB")
    title = start_churn(spawn, program, server, 2_500_000)
    sizes = []
    wait_until(lambda: sizes.append(disk_bytes(store)) or title.poll() is not None, "churn to end")
    info = server.cli.json("wait", 1)
    assert (info["complete"], info["caveats"], len(info["warnings"])) == (True, ["folded"], 1)
    assert 2 * MIB < max(*sizes, disk_bytes(store)) <= 5 * MIB
    assert churn_totals(server.cli, 1) == cli.totals(json.loads(title.stdout.read()))
    at_peak = cli.allocator(server.cli.json("tree", 1, "--at", "peak", "--depth", 1), "heap")
    assert at_peak["unfreed_bytes"] == cli.allocator(info, "heap")["peak_bytes"]


@pytest.mark.no_sanitizer
def test_readers_that_the_window_passes_finish_and_a_killed_collector_leaves_a_sound_file(spawn, program, serve, store):
    server = serve()
    title = start_churn(spawn, program, server, 10**9, HEAPWIRE_KEEP="4MiB")
    await_window(server)
    with Client(server.address) as client, contextlib.closing(sqlite3.connect(store / "1.heapwire")) as db:
        pages = client.pages(allocations={"count": True}, selection={"from_time": "window"})
        ids = [row.id for row in next(pages).allocations]
        db.execute("BEGIN")
        first_block = db.execute("SELECT number, data FROM block_data ORDER BY number LIMIT 1").fetchone()
        await_window(server, server.cli.json("info")["duration_ns"])
        for page in pages:
            ids += [row.id for row in page.allocations]
        assert not page.HasField("error") and ids == list(range(ids[0], ids[0] + page.status.total_count))
        assert db.execute("SELECT * FROM block_data WHERE number = ?", first_block[:1]).fetchone() == first_block
    wait_until(lambda: disk_bytes(store) <= 5 * MIB, "the file to shrink again")

    server.kill()
    title.kill()
    heapwire = cli.Heapwire(HEAPWIRE_STORE=store)
    info = heapwire.json("info", 1)
    assert "folded" in info["caveats"]
    # The first comes from the recorder's running totals, and the second from the kept blocks and the history.
    assert cli.totals(cli.allocator(info, "heap")) == cli.totals(cli.allocator(heapwire.json("unfreed", 1), "heap"))


def test_the_titles_own_keep_wins_and_a_bad_one_is_refused(serve):
    server = serve("--keep", "1s")
    for keep, is_folded in (b"", True), (b"1h", False):
        with FakeAgent(server.address) as agent:
            assert agent.welcome.keeps_windows
            session = agent.begin(keep=keep)
            for second in range(1, 10):
                agent.heap_alloc(second * SECOND, 0x1000 * second, 8)
                agent.flush()
            agent.end()
        assert bool(server.cli.json("wait", session)["window_from_ns"]) == is_folded
    with FakeAgent(server.address) as agent:
        agent.send(pb.AgentMessage(begin=pb.CaptureBegin(kinds=1, keep=b"a while\x1b")))
        wait_until(lambda: "'a while?' is neither a time" in server.log(), "the refusal")
    assert len(server.cli.json("sessions")["sessions"]) == 2


def play_quiet_days(agent, first, end):
    """An hour in each round, which has a little of everything that a plain table gets a row for."""
    for hour in range(first, end):
        for i in range(60):
            time_ns = (hour * 60 + i) * 60 * SECOND
            agent.frame(time_ns + 1, hour * 60 + i)
            agent.mmap(time_ns + 2, 1 << 30, 4096)
            agent.munmap(time_ns + 3, 1 << 30, 4096)
            agent.event(pb.EVENT_WAIT, time_ns + 9, size=5)
            agent.alloc_failed(time_ns + 10, 1 << 40)
            agent.sample(time_ns, (1 << 20) + (5 if (hour, i) == (3, 7) else i % 3), 1 << 19)
        agent.flush()
        for i in range(12):
            agent.gap(time_ns + 20 + i, time_ns + 20 + i, 2)


def test_the_plain_tables_stop_growing_too(serve):
    hours = 300
    server = serve()
    with FakeAgent(server.address) as agent:
        agent.begin(keep=b"2h")
        play_quiet_days(agent, 0, hours)
        agent.end()
    info = server.cli.json("wait", 1)
    with contextlib.closing(sqlite3.connect(info["path"])) as db:
        def count(table):
            return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
        assert max(map(count, ["frames", "waits", "virtual_calls", "blocks", "failed_allocations"])) <= 2 * 4 * 60
        assert count("gaps") <= 1100 and count("process_memory") <= 3 * 4096 < hours * 60
    assert (info["failed_allocation_count"], info["lost_event_count"]) == (hours * 60, hours * 24)
    assert sum(gap["event_count"] for gap in info["gaps"]) == hours * 24
    counters = server.cli.json("counters", 1, "--allocator", "virtual")
    assert sum(cli.allocator(counters, "virtual")["allocation_count"]) == hours * 60
    assert server.cli.json("tree", 1, "--at", "peak:resident")["to_ns"] == (3 * 60 + 7) * 60 * SECOND


@pytest.mark.no_sanitizer
def test_live_blocks_that_outweigh_the_size_are_all_kept_and_it_says_so(heapwire):
    done = heapwire.record(paths.BUILD / "bench/hoard", 1_500_000, "keep", flags=["--keep", "4MiB", "--no-snapshot"])
    assert "more than --keep 4.00 MiB" in done.stderr
    answer = heapwire.json("unfreed", "--filter", "hoard_allocate")
    assert cli.totals(cli.allocator(answer, "heap")) == cli.totals(json.loads(done.stdout))


@pytest.mark.no_sanitizer
def test_a_sampled_session_folds_to_the_same_estimates_as_its_running_totals(heapwire, program, tmp_path):
    heapwire.record(program("churn"), 2_000_000, flags=["--keep", "4MiB", "--sample", "256"])
    info = heapwire.json("info")
    assert info["caveats"] == ["sampled", "folded"]
    cut = tmp_path / "cut.heapwire"
    heapwire("export", "--format", "session", "--from", "-1ms", "--output", cut)
    running = cli.allocator(info, "heap")
    for session in 1, cut:
        # The first part comes from the history, and the second from a checkpoint less the history.
        parts = [cli.allocator(heapwire.json("unfreed", session, end, "window"), "heap") for end in ("--to", "--from")]
        for key in cli.TOTALS:
            assert sum(part[key] for part in parts) == running[key]
        assert parts[0]["allocated_bytes_error"] > 0
        at_peak = cli.allocator(heapwire.json("unfreed", session, "--at", "peak"), "heap")
        assert at_peak["unfreed_bytes"] == running["peak_bytes"]


def test_a_cut_of_a_format_1_file_is_folded_before_its_range_and_ends_with_it(heapwire, tmp_path):
    """tests/fixtures/make_format_1.py has the events."""
    source, cut = shutil.copy(paths.SOURCE / "tests/fixtures/format-1.heapwire", tmp_path), tmp_path / "cut.heapwire"
    done = heapwire("export", source, "--format", "session", "--from", "mark:unload", "--to", "12ms", "--output", cut)
    assert "cut out of a longer session" in done.stderr
    info = heapwire.json("info", cut)
    assert (info["window_from_ns"], info["duration_ns"], info["end_cause"]) == (10**7, 12 * 10**6, "cut")
    assert (info["caveats"], [mark["name"] for mark in info["marks"]]) == (["folded", "cut_short"], ["load", "unload"])
    live = [100 * (1 + i % 4) for i in range(9000) if i >= 2000 or i % 10 == 0]
    assert cli.totals(cli.allocator(heapwire.json("unfreed", cut), "heap")) == {
        "allocation_count": 9010, "allocated_bytes": 400 + 250 * 9000, "unfreed_count": len(live),
        "unfreed_bytes": sum(live)}
    assert cli.allocator(heapwire.json("tree", cut, "--frees", "--from", "mark:unload"), "heap")["free_count"] == 1800
    assert "nothing to cut" in heapwire("export", source, "--format", "session", "--from", "1h", "--output", cut,
                                        status=2).stderr


def test_a_live_session_is_cut_through_its_collector_and_goes_on(serve, heapwire, tmp_path):
    server, cut = serve(store=tmp_path / "other"), tmp_path / "cut.heapwire"
    with FakeAgent(server.address) as agent:
        agent.begin()
        for i in range(1, 40_001):
            agent.heap_alloc(1000 * i, mixed := (i * 2654435761 % 2**32) << 12, 1 + i % 999)
            if i % 100:
                agent.heap_free(1000 * i + 1, mixed)
        agent.flush()
        wait_until(lambda: server.cli.json("info")["event_count"] == 79_600, "the events")
        server.cli("export", "--format", "session", "--from", "39ms", "--output", cut)
        agent.end()
    info = heapwire.json("info", cut)
    assert (info["window_from_ns"], info["end_cause"]) == (39 * 10**6, "copied")
    assert cli.allocator(heapwire.json("unfreed", cut), "heap")["unfreed_bytes"] == sum(
        1 + i % 999 for i in range(100, 40_001, 100))
    assert len(heapwire.json("allocations", cut, "--from", "39ms", "--limit", 0)["allocations"]) == 1001
    with contextlib.closing(sqlite3.connect(cut)) as db:
        assert db.execute("SELECT sum(record_count) FROM blocks").fetchone() == (2 * 1001 - 11,)
    assert server.cli.json("wait", 1)["complete"]
