"""Which processes record, and under which names."""
import collections

import pytest

from rig import allocations, system_library, title, unfreed_sizes

pytestmark = pytest.mark.no_sanitizer


def test_children_stay_out_of_the_parents_session_and_are_counted(rig):
    capture = rig.record("children", "every_way")
    assert [event.size for event in allocations(capture, 7500, 7501, 7502)] == [7500, 7500]
    assert capture.goodbye.unrecorded_child_count == 6


def test_a_process_that_was_not_launched_stays_silent(rig):
    assert rig.record_all(title("children"), "program", HEAPWIRE_ROOT_PID=1) == []


@pytest.mark.parametrize("name, prefix", [("run", b"run"), (None, b"agent_children")])
def test_with_children_each_one_has_its_own_session(rig, name, prefix):
    parent, *children = rig.record_all(title("children"), "every_way", HEAPWIRE_CHILDREN=1, HEAPWIRE_NAME=name)
    assert len(allocations(parent, 7500, 7501, 7502)) == 2 and parent.goodbye.unrecorded_child_count == 0
    assert all(child.goodbye is not None and child.begin.name.startswith(prefix + b"/") for child in children)
    made = collections.Counter((child.begin.name, event.size) for child in children
                               for event in allocations(child, 7500, 7501, 7502))
    assert made == {(prefix + b"/agent_children", 7501): 100, (prefix + b"/agent_children", 7502): 5}


@pytest.mark.parametrize("children", [0, 1])
def test_fork_while_other_threads_allocate(rig, children):
    captures = rig.record_all(title("children"), "fork_while_busy", HEAPWIRE_CHILDREN=children)
    parent, *forked = sorted(captures, key=lambda capture: capture.begin.late)
    assert not allocations(parent, 7501) and unfreed_sizes(parent, [7503]) == []
    assert [len(allocations(child, 7501, 7503)) for child in forked] == [100] * 40 * children
    assert all(child.begin.late and child.goodbye is not None for child in forked)


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("start", ["exec ", "", "env -i "])
def test_only_finds_the_title_behind_a_wrapper_that_overwrites_ld_preload(rig, tmp_path, shell, start):
    script = tmp_path / "start.sh"
    script.write_text(f'export LD_PRELOAD="$2"\n/bin/true\n{start}"$1" program\ntrue\n')
    capture, = rig.record_all(shell, script, title("children"), system_library("libjemalloc.so.2"),
                              HEAPWIRE_ONLY="agent_children", HEAPWIRE_NAME="game")
    assert capture.begin.name == b"game" and len(allocations(capture, 7502)) == 1


def test_the_wrappers_own_preload_stays_in_force(rig):
    library = system_library("libjemalloc.so.2")
    rig.record_all("sh", "-c", f"LD_PRELOAD={library} cat /proc/self/maps", HEAPWIRE_ONLY="cat")
    assert "libjemalloc" in rig.done.stdout and "libheapwire" in rig.done.stdout
