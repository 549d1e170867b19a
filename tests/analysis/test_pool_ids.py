"""A pool that is named by its id, in two sessions that gave it different ones."""
import pytest

SIZES = {"Textures": 8000, "Sound": 1000, "Meshes": 300}


@pytest.fixture
def record(collector, script, request):
    """`record(Textures=2, ...)` is a session in which each pool, of that id, makes one block, in the order given."""
    names = []

    def record(**ids):
        names.append(f"{request.node.name}-{len(names)}")
        with script(names[-1]) as agent:
            for step, (pool, number) in enumerate(ids.items(), 1):
                agent.name_allocator(number, pool)
                agent.custom_alloc(step * 100, number, 0x1000, SIZES[pool])
                agent.custom_alloc(step * 100 + 10, number, 0x100000, 1)
                agent.custom_free(step * 100 + 20, number, 0x100000)
        return names[-1]
    return record


def unfreed(answer):
    return {a["name"]: (a["before"]["unfreed_bytes"], a["after"]["unfreed_bytes"]) for a in answer["allocators"]}


def own_warnings(answer):
    return [warning for warning in answer["warnings"] if "/titles/game" not in warning]


@pytest.mark.parametrize("option, time, textures, sound", [
    ("--at", "peak:custom:2", 8001, 0), ("--at", "peak:custom:1", 8000, 1001), ("--at", "PEAK:Custom:0x2", 8001, 0),
    ("--from", "peak:custom:2", 0, 1000), ("--to", "peak:custom:2", 8000, 0)])
def test_peak_is_that_of_the_same_pool_on_both_sides(collector, record, option, time, textures, sound):
    a, b = record(Textures=1, Sound=2), record(Textures=2, Sound=1)
    answer = collector.cli.json("diff", a, b, option, time)
    assert unfreed(answer) == {"Textures": (textures, textures), "Sound": (sound, sound)}
    assert (answer["stacks"], own_warnings(answer)) == ([], [])
    verdict = collector.cli.json("check", b, "--baseline", a, option, time, "--max-unfreed-growth", 0)
    assert {entry["measured"] for entry in verdict["checks"]} == {0}


def test_time_of_freeing_follows_the_pool_too(collector, record):
    a, b = record(Textures=1, Sound=2), record(Textures=2, Sound=1)
    answer = collector.cli.json("diff", a, b, "--freed-from", "peak:custom:1")
    counts = {row["name"]: [row[side]["allocation_count"] for side in ("before", "after")]
              for row in answer["allocators"]}
    assert counts == {"Textures": [0, 0], "Sound": [1, 1]}


def test_peak_of_a_pool_that_is_new_is_not_that_of_the_one_which_had_its_id(collector, record):
    a, b = record(Textures=1), record(Textures=2, Sound=1)
    answer = collector.cli.json("diff", a, b, "--at", "peak:custom:1")
    assert unfreed(answer) == {"Textures": (0, 8000), "Sound": (0, 1001)}
    assert own_warnings(answer) == ["before: Sound has no allocations in this session, so its peak is the start"]
    verdict = collector.cli.json("check", b, "--baseline", a, "--at", "peak:custom:1", status=3)
    assert "the baseline has no allocation of Sound" in verdict["checks"][0]["reason"]


@pytest.mark.parametrize("allocator", ["custom:1", "custom:3"])
def test_id_that_only_one_side_has_selects_its_pool_on_both(collector, record, allocator):
    a, b = record(Textures=1, Sound=2), record(Textures=3, Sound=2)
    answer = collector.cli.json("diff", a, b, "--allocator", allocator)
    assert (unfreed(answer), own_warnings(answer)) == ({"Textures": (8000, 8000)}, [])
    for options in ("--allocator", allocator), ("--max-growth", f"{allocator}=0"):
        verdict = collector.cli.json("check", b, "--baseline", a, *options)
        assert [(entry["before"], entry["after"]) for entry in verdict["checks"]] == [(8000, 8000), (8001, 8001)]


def test_ids_that_other_pools_have_taken_bring_a_warning_unless_all_are_selected(collector, record):
    a, b = record(Textures=1, Sound=2, Meshes=3), record(Textures=3, Sound=1, Meshes=2)
    two = "--allocator", "custom:1", "--allocator", "custom:2"
    assert "two allocators" in own_warnings(collector.cli.json("diff", a, b, *two))[0]
    answer = collector.cli.json("diff", a, b, *two, "--allocator", "custom:3")
    assert (answer["stacks"], own_warnings(answer)) == ([], [])
