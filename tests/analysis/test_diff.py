"""`heapwire diff`. The figures follow from two_builds.c and from the scripts here."""
import collections
import random
import re
import shutil

import pytest
from harness import cli, paths

NOTHING = dict.fromkeys(cli.TOTALS, 0)
LEAK = dict(zip(cli.TOTALS, (3, 3 * 4096, 3, 3 * 4096)))


def changes(answer, key="unfreed_bytes"):
    return [(s["allocator"], s["stack"][0]["name"], s["after"][key] - s["before"][key]) for s in answer["stacks"]]


def assert_is_the_leak(answer):
    (stack,) = answer["stacks"]
    assert (stack["allocator"], stack["before"], stack["after"]) == ("heap", NOTHING, LEAK)
    assert cli.names(stack["stack"])[:3] == ["LoadPortraits", "PlayLevel", "main"]


def test_two_builds_differ_by_exactly_the_new_leak(builds):
    answer = builds.json("diff", "old", "new")
    assert_is_the_leak(answer)
    assert answer["stacks"][0]["stack"][0]["line"] > 1000
    heap = cli.allocator(answer, "heap")
    assert {key: heap["after"][key] - heap["before"][key] for key in cli.TOTALS} == LEAK
    assert heap["before_peak_bytes"] == 1000 + 200000 + 300000 + 500
    assert heap["after_peak_bytes"] == heap["before_peak_bytes"] + 3 * 4096
    assert (answer["complete"], answer["warnings"]) == (True, [])
    text = builds("diff", "label:branch=main", "new").stdout
    assert "#1  heap: +12.0 KiB unfreed, +12.0 KiB allocated, +3 allocations, new\n    LoadPortraits" in text


def test_manual_shows_what_is_printed(builds):
    page = (paths.SOURCE / "docs/comparing.md").read_text()
    command, shown = re.search(r"^```console\n\$ heapwire (.*?)\n(.*?)^```", page, re.DOTALL | re.MULTILINE).groups()
    assert re.sub(r"/.*/(?=two_builds)", "", builds(*command.split()).stdout).endswith(shown)


def test_leak_that_was_fixed_is_a_fall(builds):
    assert changes(builds.json("diff", "new", "old")) == [("heap", "LoadPortraits", -3 * 4096)]
    assert "-12.0 KiB unfreed, -12.0 KiB allocated, -3 allocations, gone" in builds("diff", "new", "old").stdout


def test_two_runs_of_one_build_do_not_differ(builds):
    answer = builds.json("diff", "old", "old-again")
    assert (answer["stacks"], answer["warnings"]) == ([], [])
    assert all(a["before"] == a["after"] != NOTHING for a in answer["allocators"])
    assert "No stack differs." in builds("diff", "old", "old-again").stdout


def test_clone_suffix_in_a_symbol_table_is_no_change(builds):
    old, new = (builds.add(f"{build}-no-lines", build, strip="--strip-debug") for build in ("old", "new"))
    assert b"Scratch.constprop.0\0" in paths.program("new_build").read_bytes()
    assert_is_the_leak(builds.json("diff", old, new))
    assert "only the first session has debug info" in builds.json("diff", "old", new)["warnings"][0]


def test_mark_and_frame_meet_their_namesakes_however_long_loading_took(builds):
    slow = builds.add("slow", "new", env={"LOADING_STEPS": 50})
    assert changes(builds.json("diff", "old", slow), "allocation_count") == \
        [("heap", "LoadPortraits", 3), ("heap", "Scratch", 49)]
    assert changes(builds.json("diff", "old", slow, "--sort", "count", "--limit", 1)) == [("heap", "Scratch", 0)]
    assert_is_the_leak(builds.json("diff", "old", slow, "--from", "mark:level2", "--to", "mark:credits"))
    assert builds.json("diff", "old", slow, "--from", "frame:7", "--to", "frame:8")["stacks"] == []


@pytest.mark.parametrize("sessions", [("old",), ("old", "old")])
def test_two_ranges_of_one_session(builds, sessions):
    ranges = "--before-from frame:6 --before-to frame:7 --from frame:7 --to frame:8"
    answer = builds.json("diff", *sessions, *ranges.split())
    (stack,) = answer["stacks"]
    assert cli.names(stack["stack"])[:2] == ["Scratch", "SpawnWave"]
    assert both(stack) == [[0, 0, 0, 0], [40, 4000, 0, 0]]


def test_two_moments_of_one_session(builds):
    answer = builds.json("diff", "old", "--before-at", "mark:level2", "--at", "frame:0")
    assert changes(answer) == [("heap", "Scratch", 300000), ("heap", "LoadTextures", 200000),
                               ("custom:1", "LoadTextures", 65536)]


def test_filter_and_tag_narrow_the_peak_too(builds):
    heap = cli.allocator(builds.json("diff", "old", "new", "--filter", "portraits"), "heap")
    assert (heap["before_peak_bytes"], heap["after_peak_bytes"], heap["after"]) == (0, 3 * 4096, LEAK)
    answer = builds.json("diff", "old", "new", "--tag", "textures")
    assert (answer["stacks"], cli.allocator(answer, "heap")["after_peak_bytes"]) == ([], 200000)


@pytest.mark.parametrize("flag, path", [("--tree", ("main", "PlayLevel", "LoadPortraits")),
                                        ("--invert", ("heap", "LoadPortraits", "PlayLevel", "main"))])
def test_tree_has_only_the_branch_that_changed(builds, flag, path):
    nodes = dict(cli.walk(builds.json("diff", "old", "new", flag)["roots"]))
    assert any(names[-len(path):] == path for names in nodes)
    assert all(len(node["children"]) <= 1 for node in nodes.values())
    assert {node["after"]["unfreed_bytes"] - node["before"]["unfreed_bytes"] for node in nodes.values()} == {3 * 4096}
    last_line = builds("diff", "old", "new", flag).stdout.split("Folded")[0].rstrip().splitlines()[-1]
    assert last_line.split()[:5] == ["+12.0", "KiB", "+12.0", "KiB", "+3"] and "LoadPortraits" in last_line


def test_stripped_runs_of_one_build_are_matched_by_address(builds):
    answer = builds.json("diff", "old-stripped", builds.add("old-stripped-again", "old", strip="--strip-all"))
    assert (answer["stacks"], answer["warnings"]) == ([], [])


@pytest.mark.parametrize("before, after", [("old-stripped", "new-stripped"), ("old-stripped", "new"),
                                           ("old", "new-stripped")])
def test_frames_without_symbols_in_builds_that_differ_are_said_to_be_unmatched(builds, before, after):
    answer = builds.json("diff", before, after)
    (stack,) = answer["stacks"]
    assert stack["unmatched"] and stack["after"]["unfreed_bytes"] - stack["before"]["unfreed_bytes"] == 3 * 4096
    assert any("unmatched" in warning and "new_build" in warning for warning in answer["warnings"])
    assert "with unmatched frames" in builds("diff", before, after).stdout


def test_files_and_a_remote_collector_in_any_mix(builds, serve, tmp_path):
    old, new = (shutil.copy(builds.json("info", name)["path"], tmp_path / name) for name in ("old", "new"))
    remote = serve(store=builds.settings["HEAPWIRE_STORE"], token="sesame").cli
    for command, sessions in [(remote, ("old", "new")), (remote, (old, "new")), (remote, ("old", new)),
                              (remote, (old, new)), (cli.Heapwire(HEAPWIRE_STORE=tmp_path / "none"), (old, new))]:
        assert_is_the_leak(command.json("diff", *sessions, env={"XDG_DATA_HOME": tmp_path}))


@pytest.mark.parametrize("line, status, cause", [
    ("old", 2, "give two sessions"),
    ("old new --tree --limit 1", 2, "--limit"),
    ("old nonesuch", 3, "nonesuch"),
    ("old new --before-from mark:boss", 3, 'before: the session has no mark "boss"'),
    ("old new --tag meshes", 3, "meshes"),
    ("old new --allocator Audio", 3, "Audio"),
])
def test_mistake_is_named(builds, line, status, cause):
    done = builds("diff", *line.split(), status=status)
    assert done.stdout == "" and cause in done.stderr


def site(agent, *addresses):
    """A stack in a build that every scripted session shares."""
    return agent.stack(*((agent.module("/titles/game", b"same"), address) for address in addresses))


def test_allocators_are_matched_by_name_before_id_and_windows_heaps_are_one(collector, script):
    for name, ids, handle, size in (("a", (1, 2, 3), 0x100, 10), ("b", (2, 1, 3), 0x200, 11)):
        with script(name) as agent:
            agent.name_allocator(ids[0], "Audio")
            agent.name_allocator(ids[1], "Meshes")
            agent.name_allocator(ids[2], f"Renamed {name}")
            for number, bytes_ in zip(ids, (size, 200, 3000)):
                agent.custom_alloc(1, number, 0, bytes_, stack=site(agent, 1))
            agent.heap_alloc(2, 0x1000, 64, heap=handle, stack=site(agent, 1))
    answer = collector.cli.json("diff", "a", "b")
    assert changes(answer) == [("custom:2", "game+0x1", 1)]
    assert [(a["name"], a["before"]["unfreed_bytes"]) for a in answer["allocators"]] == \
        [("heap", 64), ("Meshes", 200), ("Audio", 10), ("Renamed b", 3000)]


def test_tag_or_allocator_that_only_one_side_has_is_new_or_gone(collector, script):
    with script("without") as agent:
        agent.heap_alloc(1, 0x1000, 64, stack=site(agent, 1))
    with script("with") as agent:
        agent.name_allocator(4, "Audio")
        agent.custom_alloc(1, 4, 0, 500, stack=agent.tagged(site(agent, 2), "music"))
    for selection in (("--tag", "music"), ("--allocator", "Audio")):
        answer = collector.cli.json("diff", "without", "with", *selection)
        assert changes(answer) == [("custom:4", "game+0x2", 500)]
        assert any(f'"{selection[1]}"' in warning for warning in answer["warnings"])
        assert changes(collector.cli.json("diff", "with", "without", *selection)) == [("custom:4", "game+0x2", -500)]


def test_loss_and_other_kinds_of_capture_are_told_for_their_side(collector, script):
    with script("lossy", kinds=1) as agent:
        agent.heap_alloc(1, 0x1000, 64)
        agent.gap(2, 3, 5)
    with script("whole") as agent:
        agent.heap_alloc(1, 0x1000, 64)
    answer = collector.cli.json("diff", "lossy", "whole")
    assert (answer["complete"], answer["before"]["complete"], answer["after"]["complete"]) == (False, False, True)
    assert answer["warnings"][0].startswith("before: 5 events were lost")
    assert "heap before, and heap,virtual,custom after" in answer["warnings"][-1]


@pytest.mark.parametrize("seed", range(3))
def test_list_and_trees_equal_sums_over_random_stacks(collector, script, seed):
    rng = random.Random(seed)
    shared = [([rng.randrange(1, 5) for _ in range(rng.randrange(1, 6))], rng.randrange(100), rng.random() < 0.5)
              for _ in range(300)]
    sums = collections.defaultdict(lambda: [[0] * 4, [0] * 4])
    for side in range(2):
        with script(f"random{side}") as agent:
            for index, (stack, size, is_kept) in enumerate(one for one in shared if rng.random() < 0.95):
                agent.heap_alloc(index, 0x1000 * (index + 1), size, stack=site(agent, *stack))
                if not is_kept:
                    agent.heap_free(index, 0x1000 * (index + 1))
                row = sums[without_repeats(f"game+{address:#x}" for address in stack)]
                row[side] = [a + b for a, b in zip(row[side], (1, size, is_kept, size * is_kept))]
    differing = {stack: row for stack, row in sums.items() if row[0] != row[1]}

    answer = collector.cli.json("diff", "random0", "random1")
    assert {without_repeats(cli.names(s["stack"])): both(s) for s in answer["stacks"]} == differing
    sizes = [abs(change) for _, _, change in changes(answer)]
    assert sizes == sorted(sizes, reverse=True) and len(sizes) == answer["stack_count"] == len(differing) > 10

    for flags, step, depth in ((["--tree"], -1, 9), (["--invert"], 1, 9), (["--tree", "--depth", 2], -1, 2)):
        paths_ = {stack[::step][:n] for stack in differing for n in range(depth + 1)}
        below = {path: [row for stack, row in sums.items() if stack[::step][:len(path)] == path] for path in paths_}
        expected = {("heap", *path): [[sum(row[side][i] for row in rows) for i in range(4)] for side in range(2)]
                    for path, rows in below.items()}
        nodes = list(cli.walk(collector.cli.json("diff", "random0", "random1", *flags)["roots"]))
        assert {path: both(node) for path, node in nodes} == expected and len(nodes) == len(expected)
        for _, node in nodes:
            sizes = [abs(c["after"]["unfreed_bytes"] - c["before"]["unfreed_bytes"]) for c in node["children"]]
            assert sizes == sorted(sizes, reverse=True)


def without_repeats(names):
    names = list(names)
    return tuple(name for index, name in enumerate(names) if not index or names[index - 1] != name)


def both(entry):
    return [[entry[side][key] for key in cli.TOTALS] for side in ("before", "after")]
