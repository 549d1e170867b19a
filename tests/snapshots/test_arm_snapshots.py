"""Snapshots on aarch64, under QEMU's user mode. That has no ptrace, so it can stop no thread."""
import pytest
from graph_model import POOL, Graph, check
from harness import qemu
from harness.cli import Heapwire
from snapshot_support import build, by_maker, check_scene

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]


@pytest.fixture(scope="module")
def titles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    for name in ("graph", "scenes", "endings"):
        build(folder / name, f"titles/{name}.c", compiler="aarch64-linux-gnu-gcc",
              agent=qemu.kit_file("lib/libheapwire.so"))
    return folder, qemu.machine(folder / "machine")


@pytest.fixture
def record(titles, server):
    def run(name, *arguments, **options):
        folder, machine = titles
        done = Heapwire(machine, **server.agent_env, HEAPWIRE_SCAN_POOL=POOL)(folder / name, *arguments, **options)
        assert server.cli.json("wait")["complete"]
        return done
    return run


@pytest.mark.parametrize("seed", [300, 301])
def test_verdicts_holders_and_chains_match_the_model(record, server, seed):
    graph = Graph(seed, has_threads=False)
    record("graph", input=graph.script)
    check(server.cli, graph)


def test_so_they_do_in_a_recording(titles, heapwire, tmp_path):
    (folder, machine), graph = titles, Graph(302, has_threads=False)
    arm = Heapwire(machine, HEAPWIRE_OUTPUT=tmp_path / "graph.hwr", HEAPWIRE_SCAN_POOL=POOL)
    arm(folder / "graph", input=graph.script)
    heapwire("import", tmp_path / "graph.hwr")
    check(heapwire, graph)


@pytest.mark.parametrize("scene", ["dead_stack", "fiber_on_heap", "fiber_on_stack", "odd_pointers"])
def test_a_block_is_kept_just_if_the_title_can_reach_it(record, server, scene):
    check_scene(server.cli, record("scenes", scene).stdout)


@pytest.mark.parametrize("how, lost", [("return", {"lose": 1, "on_stack": 1}), ("exit", {"lose": 1})])
def test_at_the_exit_only_the_live_stack_counts(record, server, how, lost):
    record("endings", how)
    assert by_maker(server.cli, "lost") == lost


def test_with_threads_it_says_why_there_is_none(record, server):
    record("scenes", "other_threads")
    assert "threads cannot be stopped here" in server.cli("leaks", status=3).stderr
