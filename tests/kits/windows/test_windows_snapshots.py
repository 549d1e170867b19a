"""Snapshots under Wine. The titles are in snapshots/, and blocks.h there says what the sizes of their blocks mean."""
import signal
import subprocess

import pytest

from harness import paths
from harness.cli import TIMEOUT_S, allocator
from harness.wine import build, kit_file
from windows_rig import EXIT_CODE, FINDS_THE_DLL, await_first, exact_info, program, rows
from windows_rig import record_fixture, server_fixture  # noqa: F401

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

MIB = 1 << 20
PAGE = 4096
OWN_SIZES = ("--min-size", 7001, "--max-size", 7199)
FIRST = ("--at", "snapshot:1")
SHAPES = {"kept": range(7001, 7007), "direct": range(7101, 7108), "indirect": range(7151, 7155)}
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def play(record):
    """Gives the title's output and the session's info."""
    return lambda name, *arguments, **options: record(f"snapshot_{name}.exe", *arguments, env=FINDS_THE_DLL, **options)


@pytest.fixture(scope="module")
def graphs_with_pdb(tmp_path_factory):
    return build(tmp_path_factory.mktemp("pdb") / "graphs.exe", paths.SOURCE / "tests/kits/windows/snapshots/graphs.c",
                 "-Wno-unused-parameter", "-s", kit_file("lib/heapwire.lib"), pdb=True)


@pytest.fixture
def play_with_pdb(wine, serve, graphs_with_pdb):
    """Gives the collector. The title is linked by lld, and runs without the launcher."""
    def run(scene):
        server = serve("--symbols", graphs_with_pdb.parent)
        wine(graphs_with_pdb, scene, env={**FINDS_THE_DLL, **server.agent_env})
        exact_info(server)
        return server
    return run


def sizes(server, verdict, *selection):
    return sorted(row["size"] for row in server.cli.json("allocations", verdict, *OWN_SIZES, *selection)["allocations"])


def assert_verdicts(server, kept, direct, indirect=(), at=FIRST):
    lost = [*direct, *indirect]
    assert (sizes(server, "--kept", *at), sizes(server, "--lost", *at)) == (list(kept), sorted(lost))
    heap = allocator(server.cli.json("leaks", *OWN_SIZES, *at), "heap")
    assert [(heap[f"{name}_count"], heap[f"{name}_bytes"]) for name in ("kept", "lost", "direct")] == [
        (len(blocks), sum(blocks)) for blocks in (kept, lost, direct)]


def why(server, size):
    [row] = rows(server, size, size)
    return server.cli.json("why", "latest", row["id"], *FIRST)


def query(server, statement):
    return server.cli.json("sql", "latest", statement)["rows"]


def causes(server):
    return [cause for cause, in query(server, "SELECT cause FROM snapshots ORDER BY number")]


class TestVerdicts:
    def test_chains_cycles_and_interior_pointers_are_judged_exactly(self, play, server):
        play("graphs", "shapes")
        assert causes(server) == ["title", "exit"]
        assert_verdicts(server, **SHAPES)
        answer = why(server, 7003)
        assert (answer["root"], [row["size"] for row in answer["chain"]]) == (
            {"kind": "global", "name": "registry", "module": "snapshot_graphs.exe"}, [7001, 7002, 7003])

    def test_globals_are_named_from_a_pdb(self, play_with_pdb):
        server = play_with_pdb("shapes")
        roots = server.cli.json("holders", *OWN_SIZES, *FIRST)["roots"]
        assert {root["name"]: root["kept_bytes"] for root in roots} == {
            "registry": 7001 + 7002 + 7003, "inside": 7004, "ring": 7005 + 7006}

    @pytest.mark.parametrize("scene, kept", [("held_by_system", [7001]), ("callers_registers", [7001, 7002])])
    def test_a_pointer_counts_wherever_it_is_kept(self, play, server, scene, kept):
        play("graphs", scene)
        assert_verdicts(server, kept, [7101])

    def test_pointers_that_globals_hold_encoded_count(self, play_with_pdb):
        assert_verdicts(play_with_pdb("encoded"), [7001, 7002], [7101])

    def test_the_free_space_of_the_titles_own_allocator_is_no_root(self, play, server):
        play("graphs", "own_allocator")
        assert_verdicts(server, [7001, 7002], [7050, 7101])

    def test_a_pool_is_judged_only_when_named(self, play, server):
        play("graphs", "pool")
        assert (sizes(server, "--kept", *FIRST), sizes(server, "--lost", *FIRST)) == ([7151], [])
        play("graphs", "pool", flags=("--scan-pool", "entities"))
        assert (sizes(server, "--kept", *FIRST), sizes(server, "--lost", *FIRST)) == ([7001, 7002], [7101, 7151])

    @pytest.mark.parametrize("runtime", ["msvcrt", "ucrt"])
    def test_a_title_that_leaks_nothing_has_nothing_lost(self, play, server, runtime):
        output, _ = play(f"tidy_{runtime}", f"snapshot_tidy_library_{runtime}.dll")
        answer = server.cli.json("leaks")
        assert (output, answer["stacks"]) == ("3\n", [])
        assert allocator(answer, "heap")["kept_bytes"] > 7001 + 2 * 2000 * 4


class TestThreads:
    def test_registers_stacks_and_thread_data_are_roots_and_dead_stack_is_not(self, play, server):
        play("threads", "holders")
        assert_verdicts(server, range(7001, 7010), [7101])
        roots = {size: why(server, size)["root"] for size in range(7001, 7009)}
        assert [root["kind"] for root in roots.values()] == 4 * ["thread"] + 4 * ["thread_local"]
        assert roots[7004]["name"].startswith("loader")

    def test_other_threads_still_count_at_the_exit(self, play, server):
        play("threads", "holders", "at_exit")
        assert causes(server) == ["exit"]
        assert_verdicts(server, range(7001, 7010), [7101])

    def test_what_a_signal_has_left_in_any_thread_is_no_root(self, play, server):
        play("threads", "signal_stacks")
        assert_verdicts(server, [], [7101], at=("--at", "snapshot:2"))

    def test_each_fiber_has_a_live_and_a_dead_stack(self, play, server):
        play("threads", "fibers")
        assert_verdicts(server, [7001, 7002, 7003], [7101, 7102, 7103])

    def test_no_call_that_waits_fails(self, play, server):
        play("threads", "blocked")
        assert causes(server) == 3 * ["title"] + ["exit"]

    def test_a_busy_title_never_has_a_reachable_block_called_lost(self, play, server):
        _, info = play("threads", "busy", 5)
        assert len(info["snapshots"]) == 2 * 5 + 1
        for snapshot in info["snapshots"]:
            assert sizes(server, "--lost", "--at", f"snapshot:{snapshot['number']}") == [7101]

    @pytest.mark.slow
    def test_the_threads_go_on_if_the_collector_does_not_answer(self, wine, server):
        with wine.start(program("snapshot_threads.exe"), "unanswered", env={**FINDS_THE_DLL, **server.agent_env},
                        **PIPES) as title:
            assert title.stdout.readline() == "ready\n"
            server.cli("mark", await_first(server, "sessions")["id"], "connected")
            server.suspend()
            try:
                print(end="x", file=title.stdin, flush=True)
                assert title.stdout.readline() == "ready\n"
            finally:
                server.process.send_signal(signal.SIGCONT)
            assert (*title.communicate("x", TIMEOUT_S), title.returncode) == ("", "", 0)
        exact_info(server)
        assert (causes(server), query(server, "SELECT cause FROM failed_snapshots")) == (["exit"], [["title"]])

    def test_a_heap_that_stays_locked_does_not_stop_a_snapshot(self, play, server):
        play("threads", "locked_heap", flags=("--no-snapshot",))
        assert_verdicts(server, [7001, 7002], [7101])

    def test_with_the_processs_heap_locked_it_says_that_leaks_may_be_missed(self, play, server):
        play("graphs", "holds_the_heaps_lock")
        assert_verdicts(server, [7001, 7101], [])
        assert_verdicts(server, [7001], [7101], at=("--at", "snapshot:2"))
        assert "leaks may be missed" in server.cli("leaks", *FIRST).stdout


class TestPages:
    def test_the_titles_own_ranges_are_roots(self, play, server):
        play("pages", "ranges")
        assert_verdicts(server, [7001, 7002, 7003], [7101])
        assert why(server, 7001)["root"]["kind"] == "mapping"

    def test_guard_and_no_access_pages_are_left_alone(self, play, server):
        play("pages", "guards")
        assert_verdicts(server, [7001, 7002], [7101])

    def test_untouched_pages_stay_so(self, play, server):
        address, before, after = play("pages", "untouched")[0].splitlines()
        assert before == after
        resident_bytes = int(before.split()[0]) * PAGE
        assert 4 * MIB <= resident_bytes < 8 * MIB  # Linux may give Wine huge pages.
        assert query(server, "SELECT part, resident_bytes, untouched_bytes FROM snapshot_regions "
                             f"WHERE snapshot = 1 AND address = {address}") == [
            ["virtual", resident_bytes, 16 * MIB - resident_bytes]]
        assert query(server, f"SELECT untouched_bytes FROM snapshot_regions WHERE snapshot = 1 AND size = {64 * MIB} "
                             "AND part = 'virtual'") == [[0]]

    def test_the_footprint_adds_up(self, play, server):
        play("pages", "half_freed")
        answer = server.cli.json("footprint", *FIRST)
        parts = {part["part"]: part["resident_bytes"] for part in answer["parts"]}
        assert sum(parts.values()) == answer["resident_bytes"]
        assert 10_000_000 <= parts["heap_live"] < 10_000_000 + MIB
        assert 10_000_000 <= parts["heap_unused"] < 10_000_000 + 4 * MIB
        assert parts["virtual"] == 8 * MIB
        assert all(parts[name] for name in ("stacks", "modules", "agent"))

    def test_a_range_where_the_agent_puts_its_pages_is_still_the_titles(self, play, server):
        play("pages", "takes_the_agents_place")
        assert_verdicts(server, [7001], [7101, 7102], at=("--at", "snapshot:2"))


class TestMoments:
    @pytest.mark.parametrize("way", ["return", "exit", "ExitProcess", "TerminateProcess"])
    def test_each_way_to_exit_takes_one(self, play, server, way):
        play("graphs", "shapes_at_exit", way, status=0 if way == "return" else EXIT_CODE)
        assert causes(server) == ["exit"]
        assert_verdicts(server, **SHAPES)

    def test_it_comes_after_the_programs_destructors(self, play, server):
        play("graphs", "drops_in_destructor")
        assert_verdicts(server, [], [7101])

    def test_a_title_that_exits_from_its_crash_filter_says_why_it_has_none(self, play, server):
        play("graphs", "exits_from_crash_filter", status=EXIT_CODE)
        [[problem]] = query(server, "SELECT problem FROM failed_snapshots")
        assert causes(server) == [] and "had crashed" in problem

    def test_an_exit_while_dlls_initialise_takes_one_on_that_thread(self, record, server):
        record("engine_title", env={**FINDS_THE_DLL, "ENGINE_BLOCKS": 10, "ENGINE_END": "exit"}, status=EXIT_CODE)
        assert (causes(server), sizes(server, "--kept")) == (["exit"], [7101])

    def test_the_command_and_ctrl_c_each_take_one(self, wine, server):
        with wine.start(program("snapshot_graphs.exe"), "shapes_at_exit", "wait",
                        env={**FINDS_THE_DLL, **server.agent_env}, **PIPES) as title:
            assert title.stdout.readline() == "ready\n"
            server.cli("snapshot", await_first(server, "sessions")["id"])
            assert_verdicts(server, **SHAPES)
            title.send_signal(signal.SIGINT)  # Wine makes Ctrl-C of it.
            title.wait(TIMEOUT_S)
        exact_info(server)
        assert causes(server) == ["command", "exit"]
        assert_verdicts(server, **SHAPES, at=("--at", "snapshot:2"))
