"""The demo title's figures, which follow by arithmetic from the constants in tools/demo/game.c."""
import pytest

from harness import paths
from harness.cli import allocator, names, totals, walk

KIB = 1 << 10
SCRATCH = 5 << 20
LEAKED = 1_468_006_400
FIGHT = ("--from", "mark:boss_fight", "--to", "mark:boss_defeated")


@pytest.fixture(scope="module")
def demo(module_heapwire):
    module_heapwire.record(paths.DEMO)
    return module_heapwire


def nodes_named(tree, name):
    return [node for path, node in walk(tree["roots"]) if path[-1] == name]


def test_session_is_complete_and_every_free_matches(demo):
    info = demo.json("info")
    assert (info["complete"], info["warnings"], info["exit_code"]) == (True, [], 0)
    assert (info["lost_event_count"], info["superseded_count"], info["unmatched_free_count"]) == (0, 0, 0)
    assert [mark["name"] for mark in info["marks"]] == ["boss_fight", "boss_defeated"]


def test_leak_has_the_figures_of_the_pix_example(demo):
    assert totals(allocator(demo.json("unfreed"), "virtual")) == {
        "allocation_count": 289, "allocated_bytes": 289 * SCRATCH, "unfreed_count": 280, "unfreed_bytes": LEAKED}


def test_leak_is_all_under_process_and_none_under_update_enemy_positions(demo):
    tree = demo.json("tree", "--allocator", "virtual")
    (process,) = nodes_named(tree, "Process")
    (update,) = nodes_named(tree, "UpdateEnemyPositions")
    assert (process["allocation_count"], process["unfreed_bytes"]) == (280, LEAKED)
    assert (update["allocation_count"], update["unfreed_bytes"]) == (9, 0)


def test_inverted_tree_shows_the_two_callers(demo):
    (leaker,) = allocator(demo.json("tree", "--allocator", "virtual", "--invert"), "virtual")["children"]
    assert (leaker["name"], leaker["allocation_count"]) == ("LeakMemorySometimes", 289)
    assert [caller["name"] for caller in leaker["children"]] == ["Process", "UpdateEnemyPositions"]


def test_leaking_stack_names_the_source_line(demo):
    (leak,) = demo.json("unfreed", "--allocator", "virtual")["stacks"]
    assert names(leak["stack"])[:4] == ["LeakMemorySometimes", "Process", "RunFrame", "main"]
    source = (paths.SOURCE / "tools/demo/game.c").read_text().splitlines()
    assert leak["stack"][0]["file"].endswith("game.c")
    assert "OS_ALLOCATE_PAGES" in source[leak["stack"][0]["line"] - 1]


def test_unfreed_counter_points_to_the_boss_fight(demo):
    start_ns, end_ns = (mark["time_ns"] for mark in demo.json("info")["marks"])
    counters = demo.json("counters", "--buckets", 50)
    unfreed = allocator(counters, "virtual")["unfreed_bytes"]
    first, last = ((time_ns - counters["from_ns"]) // counters["bucket_ns"] for time_ns in (start_ns, end_ns))
    assert sum(unfreed[first:last + 1]) == sum(unfreed) == LEAKED


@pytest.mark.parametrize("selection, leaking_frames", [
    (FIGHT, 20),
    (("--to", "mark:boss_fight"), 0),
    (("--from", "mark:boss_defeated"), 0),
    (("--from", "frame:55", "--to", "frame:58"), 3),
    (("--at", "frame:60"), 10),
])
def test_each_frame_of_the_fight_leaks_14_blocks(demo, selection, leaking_frames):
    answer = demo.json("unfreed", "--allocator", "virtual", *selection)
    assert allocator(answer, "virtual")["unfreed_bytes"] == leaking_frames * 14 * SCRATCH


def test_virtual_list_has_a_row_per_call(demo):
    rows = demo.json("virtual")["allocations"]
    assert [row["size"] for row in rows] == [SCRATCH] * 289
    assert sum(row["unfreed_bytes"] for row in rows) == LEAKED


def test_texture_pool_keeps_the_tails_of_20_textures(demo):
    pool = allocator(demo.json("tree", "--allocator", "Textures"), "custom:1")
    assert pool["name"] == "Textures"
    assert totals(pool) == {"allocation_count": 100, "allocated_bytes": 100 * 336 * KIB, "unfreed_count": 20,
                            "unfreed_bytes": 20 * 16 * KIB}


def test_leaked_texture_was_freed_in_two_steps(demo):
    rows = demo.json("allocations", "--allocator", "Textures", "--unfreed")["allocations"]
    assert [int(row["user_data"], 16) for row in rows] == [0x1000 + frame for frame in range(50, 70)]
    shown = demo.json("show", "latest", rows[0]["id"])
    assert names(shown["stack"])[:2] == ["PoolAllocate", "LoadTexture"]
    assert [(free["size"], names(free["stack"])[1]) for free in shown["frees"]] == [
        (256 * KIB, "DropTopMip"), (64 * KIB, "UnloadTexture")]


def test_frame_arena_is_emptied_by_each_reset(demo):
    draw_count = sum(min(frame + 1, 32) for frame in range(100))
    assert totals(allocator(demo.json("unfreed", "--allocator", "Frame arena"), "custom:2")) == {
        "allocation_count": draw_count, "allocated_bytes": draw_count * 16, "unfreed_count": 0, "unfreed_bytes": 0}
    assert allocator(demo.json("counters"), "custom:2")["peak_bytes"] == 32 * 16


def test_enemies_on_the_heap_are_all_freed(demo):
    assert totals(allocator(demo.json("unfreed", "--filter", "SpawnEnemy"), "heap")) == {
        "allocation_count": 100, "allocated_bytes": 800, "unfreed_count": 0, "unfreed_bytes": 0}
