"""Tags, from a title's calls to the commands. The figures follow from tagged.c."""
import shlex
import sqlite3
import subprocess

import pytest

from harness import cli, paths


def tags_by_size(heapwire, session="latest"):
    rows = heapwire.json("allocations", session, "--allocator", "heap", "--min-size", 7001, "--max-size", 7099)
    pairs = {(row["size"], row["tag"]) for row in rows["allocations"]}
    assert len(dict(pairs)) == len(pairs), f"blocks of one size have different tags: {pairs}"
    return dict(pairs)


def rows(answer):
    return [(row["allocator"], row["tag"], *cli.totals(row).values()) for row in answer["tags"]]


@pytest.fixture(scope="module", params=["tagged", "tagged_static"])
def assets(request, module_heapwire):
    """The static copy of the agent hands its calls to the one that `run` preloads."""
    module_heapwire.record(paths.program(request.param), "assets")
    return module_heapwire


def test_tags_nest_and_apply_to_every_allocator(assets):
    answer = assets.json("tags")
    assert (answer["complete"], answer["warnings"]) == (True, [])
    assert rows(answer) == [
        ("heap", "level1", 300, 600_000, 30, 60_000),
        ("heap", "level1/textures", 300, 600_000, 30, 60_000),
        ("heap", "level1/textures/2.png", 100, 300_000, 10, 30_000),
        ("heap", "level1/textures/1.png", 100, 200_000, 10, 20_000),
        ("heap", "level1/textures/0.png", 100, 100_000, 10, 10_000),
        ("virtual", "level1", 1, 1 << 20, 1, 1 << 20),
        ("reserved", "level1", 1, 1 << 20, 1, 1 << 20),
        ("custom:7", "level1", 1, 640, 1, 640)]


def test_a_stack_is_one_stack_unless_tags_are_asked_for(assets):
    def stacks(*flags):
        answer = assets.json("unfreed", "--allocator", "heap", "--tag", "level1", *flags)
        assert all(cli.names(entry["stack"])[:2] == ["load_package", "assets"] for entry in answer["stacks"])
        return [(entry.get("tag"), entry["unfreed_bytes"]) for entry in answer["stacks"]]

    assert stacks() == [(None, 60_000)]
    assert stacks("--by-tag") == [(f"level1/textures/{i}.png", 10_000 * (i + 1)) for i in (2, 1, 0)]


def test_an_allocation_and_its_free_show_their_tags(assets):
    row = assets.json("allocations", "--tag", "level1/textures/1.png", "--offset", 1, "--limit", 1)["allocations"][0]
    shown = assets.json("show", row["id"])
    assert (row["size"], row["tag"], shown["tag"], shown["frees"][0]["tag"]) == (2000, *["level1/textures/1.png"] * 3)
    assert "level1/textures/1.png" in assets("show", row["id"]).stdout
    assert assets("virtual", "--tag", "level1").stdout.count(" level1\n") == 1


def test_the_text_leads_to_the_largest_tags_stacks(assets):
    lines = assets("tags", "--allocator", "heap").stdout.splitlines()
    assert [line.split()[-1] for line in lines if "level1" in line][:3] == [
        "level1", "level1/textures", "level1/textures/2.png"]
    command = shlex.split(lines[-1].split("heapwire ")[1])
    assert cli.allocator(assets.json(*command), "heap")["unfreed_bytes"] == 30_000
    tree = assets("tree", "--by-tag", "--allocator", "heap").stdout
    assert tree.index("tag level1") < tree.index("tag textures") < tree.index("tag 2.png") < tree.index("load_package")


@pytest.mark.parametrize("scene, expected, warning", [
    ("threads", {7004: "main", 7005: None, 7006: "audio"}, None),
    ("odd_names", {7001: None, 7002: "a", 7003: "a", 7004: "a/b", 7005: "a", 7006: "a/b",
                   7007: "it's \"\u00e9\" \x1b[2J\ufffd"}, None),
    ("too_long", {7001: "n" * 1024}, "cut at 1,024 bytes"),
    ("too_deep", {7001: "/".join("d" * 64), 7002: "d/d"}, "more than 64 tags"),
    ("extra_pop", {7001: None, 7002: "a"}, "had not pushed"),
])
def test_odd_uses_have_their_stated_outcome(heapwire, program, scene, expected, warning):
    heapwire.record(program("tagged"), scene)
    assert tags_by_size(heapwire) == expected
    assert [warning in text for text in heapwire.json("tags")["warnings"]] == [True] * bool(warning)
    for command in (["tags"], ["tree", "--by-tag", "--all"], ["unfreed", "--by-tag", "--all"], ["allocations"]):
        assert "\x1b" not in heapwire(*command).stdout


def test_tags_past_the_limit_are_left_out_and_older_ones_still_work(heapwire, program):
    heapwire.record(program("tagged"), "too_many")
    answer = heapwire.json("tags", "--allocator", "heap")
    assert {row["tag"]: row["unfreed_bytes"] for row in answer["tags"]} == {
        **{str(i): 7001 for i in range(0, 1 << 20, 1000)}, "0": 7001 + 7002}
    assert "more than 1,048,576 different tags" in answer["warnings"][0]
    assert len(heapwire("tags").stdout.splitlines()) < 30


def test_threads_that_make_the_same_tags_at_once_share_them(heapwire, program):
    heapwire.record(program("tagged"), "racing")
    assert {row["tag"]: row["unfreed_bytes"] for row in heapwire.json("tags")["tags"]} == {
        "race": 2000 * 800, **{f"race/{i}": 800 for i in range(2000)}}
    with sqlite3.connect(heapwire.json("info")["path"]) as db:
        assert db.execute("SELECT count(*) FROM leaks WHERE unfreed_bytes = 1600000").fetchone() == (1,)


def test_names_that_are_nearly_alike_stay_apart(heapwire, program):
    heapwire.record(program("tagged"), "alike")
    assert [row["unfreed_bytes"] for row in heapwire.json("tags")["tags"]] == [100] * 26**3


def test_a_signal_handler_with_tags_of_its_own_confuses_none(heapwire, program):
    heapwire.record(program("tagged"), "interrupted")
    answer = heapwire.json("tags")
    counts = {(row["allocator"], row["tag"]): row["allocation_count"] for row in answer["tags"]}
    made = [cli.allocator(answer, f"custom:{number}")["allocation_count"] for number in (1, 2, 3)]
    handled = sum(counts.get(("custom:3", tag), 0) for tag in ("handler", "one/handler", "two/handler"))
    assert [counts["custom:1", "one"], counts["custom:2", "two"]] == made[:2]
    assert handled == made[2] or (handled > 0 and "lack their tag" in answer["warnings"][0])
    assert [key for key in counts if key[0] != "custom:3"] == [("custom:1", "one"), ("custom:2", "two")]


def test_a_forked_child_goes_on_under_its_parents_tag(heapwire, program):
    heapwire.record(program("tagged"), "forked", flags=["--children"])
    assert tags_by_size(heapwire, "tagged") == {7001: "parent"}
    assert tags_by_size(heapwire, "tagged/tagged") == {7002: "parent/child"}


def test_a_tag_outlasts_the_times_without_a_capture(server, spawn, program):
    title = spawn(program("tagged"), "waiting", env={**server.agent_env, "HEAPWIRE_CAPTURE": "none"},
                  stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    assert title.stdout.readline() == "ready\n"
    for _ in range(2):
        session = server.cli.json("start", "tagged", "--capture", "custom")["id"]
        title.stdin.write("\n")
        assert title.stdout.readline() == "ready\n"
        stopped = server.cli.json("stop", session)
        assert [(f["size"], f["tag"]) for f in stopped["failed_allocations"]] == [(650, "early/late")]
        assert rows(server.cli.json("tags", session)) == [
            ("custom:7", tag, 1, 640, 1, 640) for tag in ("early", "early/late")]
