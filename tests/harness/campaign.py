"""What the demo's campaign must show on every platform. Each check takes the command, whose latest session it is."""
import re
import shlex

from harness import paths
from harness.cli import allocator, names, totals, walk

KIB, MIB = 1 << 10, 1 << 20
LOADS = 8  # The last fails at its last package.
SOURCE = (paths.SOURCE / "tools/demo/campaign.c").read_text().splitlines()


def frame_in(stack, name):
    (frame,) = [frame for frame in stack if frame["name"] == name]
    return frame


def growth_finds_the_list_that_is_freed_at_exit(heapwire):
    stacks = heapwire.json("growth", "--every", "mark:reload", "--allocator", "heap")["stacks"]
    assert stacks[0]["live_bytes"] == [load * 4096 * 16 for load in range(LOADS)]
    assert (stacks[0]["trend"], stacks[0]["growth_per_cycle"]) == ("steady", 64 * KIB)
    assert "realloc(spawn_points" in SOURCE[frame_in(stacks[0]["stack"], "RegisterSpawnPoints")["line"] - 1]
    assert heapwire.json("unfreed", "--filter", "RegisterSpawnPoints")["stacks"] == []
    (cache,) = [stack for stack in stacks if "WarmShaderCache" in names(stack["stack"])]
    assert (cache["live_bytes"], cache["trend"]) == ([0] + [2 * MIB] * (LOADS - 1), "none")


def frames_find_the_hitch(heapwire):
    answer = heapwire.json("frames", "--allocator", "heap", "--sort", "allocation_count")
    hitch = answer["frames"][0]
    assert (hitch["frame"], hitch["wait_ns"], len(answer["frames"])) == (42, 0, (LOADS - 1) * 10 + 1)
    assert hitch["duration_ns"] >= 250_000_000  # It sleeps for that long.
    assert totals(allocator(hitch, "heap")) == {
        "allocation_count": 20000, "allocated_bytes": 20000 * 48, "unfreed_count": 0, "unfreed_bytes": 0}
    tree = heapwire.json("tree", "--from", "frame:42", "--to", "frame:43")
    assert [node["allocation_count"] for path, node in walk(tree["roots"]) if path[-1] == "RebuildNavMesh"] == [20000]


def tags_name_the_asset_in_the_pool_and_on_the_heap(heapwire):
    # After the failure the tag is still pushed, and a C runtime may allocate to print the message.
    rows = {(row["allocator"], row["tag"]): (row["allocated_bytes"], row["unfreed_bytes"])
            for row in heapwire.json("tags", "--to", "failure:1")["tags"] if row["allocator"] in ("heap", "custom:3")}
    voices = LOADS - 1
    assert rows == {
        ("custom:3", "castle"): ((LOADS * 9 + voices) * MIB, voices * MIB),
        ("custom:3", "castle/terrain"): (LOADS * 6 * MIB, 0),
        ("custom:3", "castle/characters"): (LOADS * 3 * MIB, 0),
        ("custom:3", "castle/voices"): (voices * MIB, voices * MIB),
        ("heap", "castle"): ((LOADS * 2 + voices) * 4 * KIB, voices * 4 * KIB),
        ("heap", "castle/terrain"): (LOADS * 4 * KIB, 0),
        ("heap", "castle/characters"): (LOADS * 4 * KIB, 0),
        ("heap", "castle/voices"): (voices * 4 * KIB, voices * 4 * KIB)}


def info_leads_to_what_was_live_at_the_failure(heapwire):
    info = heapwire.json("info")
    (failure,) = info["failed_allocations"]
    assert (info["complete"], info["exit_code"], failure["allocator"], failure["size"]) == (True, 1, "custom:3", MIB)
    assert names(failure["stack"])[:2] == ["PoolAllocate", "LoadPackage"]
    command = shlex.split(re.search(r"What was live then:\s+heapwire (.*)", heapwire("info").stdout)[1])
    assert allocator(heapwire.json(*command), "custom:3")["unfreed_bytes"] == 1024 * 16 * KIB
    assert allocator(heapwire.json("unfreed"), "custom:3")["unfreed_bytes"] == (LOADS - 1) * MIB


CHECKS = (growth_finds_the_list_that_is_freed_at_exit, frames_find_the_hitch,
          tags_name_the_asset_in_the_pool_and_on_the_heap, info_leads_to_what_was_live_at_the_failure)
