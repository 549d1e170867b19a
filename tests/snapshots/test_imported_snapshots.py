"""Snapshots in a recording, for which the agent lists the live blocks itself."""
import ctypes.util

import pytest
from graph_model import POOL, Graph, check
from harness import paths, recordings
from snapshot_support import check_scene


@pytest.fixture
def record(heapwire, tmp_path):
    """Gives the title's output and the imported session's info."""
    def run(*program, **options):
        done = recordings.record(tmp_path / "title.hwr", *program, **options)
        return done.stdout, heapwire.json("import", tmp_path / "title.hwr")
    return run


@pytest.mark.parametrize("seed", range(3))
def test_verdicts_holders_and_chains_match_the_model(heapwire, record, seed):
    graph = Graph(seed)
    record(paths.program("snapshot_graph"), "threads", flags=["--scan-pool", POOL], input=graph.script)
    check(heapwire, graph)


@pytest.mark.parametrize("scene", ["mappings", "other_threads"])
def test_a_block_is_kept_just_if_the_title_can_reach_it(heapwire, record, scene):
    output, info = record(paths.program("snapshot_scenes"), scene)
    check_scene(heapwire, output)
    assert heapwire.json("leaks")["warnings"] == []


@pytest.mark.parametrize("library", ["jemalloc", "mimalloc", "tcmalloc_minimal"])
def test_another_allocators_free_space_and_lists_keep_nothing(heapwire, record, library):
    graph = Graph(100, has_pool=False, sizes=[32, 48, 256, 1024, 1 << 18] if "tcmalloc" in library else None)
    record("env", f"LD_PRELOAD={paths.AGENT}:{ctypes.util.find_library(library)}", paths.program("snapshot_graph"),
           "threads", input=graph.script)
    check(heapwire, graph)


@pytest.mark.parametrize("clock", ["auto", "os"])
def test_the_agents_list_is_the_collectors_after_calls_of_all_kinds_at_random(record, clock):
    _, info = record(paths.program("offline_title"), "shuffle", flags=("--scan-pool", "custom"), status=7,
                     env={"HEAPWIRE_CLOCK": clock})
    assert (len(info["snapshots"]), info["failed_snapshots"]) == (3 * 2 + 1, [])


def test_a_pool_whose_frees_come_late_fails_the_snapshot_and_gets_no_verdict(heapwire, record):
    _, info = record(paths.program("offline_title"), "free_late", flags=("--scan-pool", "custom:7"), status=7)
    failed, = info["failed_snapshots"]
    assert info["complete"] and "list of live blocks differs" in failed["problem"]
    assert "list of live blocks differs" in heapwire("leaks", status=3).stderr
