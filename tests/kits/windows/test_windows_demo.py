"""The demo, built for Windows and recorded under Wine. Its figures follow from the constants in tools/demo/game.c."""
import shutil

import pytest

from harness import cli, paths
from harness.cli import allocator, names, totals, walk
from harness.wine import PREFIX, kit_file

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

SCRATCH = 5 << 20
LEAKED = 1_468_006_400
SOURCE = (paths.SOURCE / "tools/demo/game.c").read_text().splitlines()


@pytest.fixture(scope="module", params=["linked", "launched too"])
def demo(request, wine, tmp_path_factory):
    """As on a kit, the program has no PDB beside it. The collector has that, and not the program."""
    kit, symbols = tmp_path_factory.mktemp("kit"), tmp_path_factory.mktemp("symbols")
    for folder, file in (kit, "heapwire.dll"), (kit, "heapwire-demo.exe"), (symbols, "heapwire-demo.pdb"):
        shutil.copy(kit_file(f"bin/{file}"), folder)
    server = cli.Server(tmp_path_factory.mktemp("store"), "--symbols", symbols)
    try:
        if request.param == "linked":
            done = wine(kit / "heapwire-demo.exe", env=server.agent_env)
        else:
            done = wine.record(server, kit / "heapwire-demo.exe")
        assert done.stderr == ""
        server.cli("wait")
        yield server.cli
    finally:
        server.stop()


def source_line(frame):
    assert frame["file"].endswith("game.c")
    return SOURCE[frame["line"] - 1]


def test_there_is_one_complete_session(demo):
    (session,) = demo.json("sessions")["sessions"]
    assert (session["complete"], session["exit_code"], session["superseded_count"]) == (True, 0, 0)
    assert [mark["name"] for mark in demo.json("info")["marks"]] == ["boss_fight", "boss_defeated"]


def test_leak_has_the_figures_of_the_pix_example_and_is_all_under_process(demo):
    tree = demo.json("tree", "--allocator", "virtual")
    assert totals(allocator(tree, "virtual")) == {
        "allocation_count": 289, "allocated_bytes": 289 * SCRATCH, "unfreed_count": 280, "unfreed_bytes": LEAKED}
    callers = {path[-2]: (node["allocation_count"], node["unfreed_bytes"])
               for path, node in walk(tree["roots"]) if path[-1] == "LeakMemorySometimes"}
    assert callers == {"Process": (280, LEAKED), "UpdateEnemyPositions": (9, 0)}


def test_names_and_lines_come_from_the_pdb(demo):
    (leak,) = demo.json("unfreed", "--allocator", "virtual")["stacks"]
    assert names(leak["stack"])[:4] == ["LeakMemorySometimes", "Process", "RunFrame", "main"]
    for frame, call in zip(leak["stack"], ["OS_ALLOCATE_PAGES(", "LeakMemorySometimes(true)", "Process(", "RunFrame("]):
        assert call in source_line(frame)
        assert frame["module"] == "heapwire-demo.exe"


def test_list_shows_the_flags_of_virtual_alloc(demo):
    rows = demo.json("virtual")["allocations"]
    assert [row["size"] for row in rows] == [SCRATCH] * 289
    assert all({"MEM_RESERVE", "MEM_COMMIT"} <= set(row["flags"]) for row in rows)
    assert sum(row["unfreed_bytes"] for row in rows) == sum(row["unfreed_reserved_bytes"] for row in rows) == LEAKED
    text = demo("virtual").stdout
    assert "MEM_RESERVE" in text and "MEM_COMMIT" in text


def test_list_links_to_the_virtual_free_calls(demo):
    freed = [row for row in demo.json("virtual")["allocations"] if not row["unfreed_bytes"]]
    assert len(freed) == 9
    for row in freed:
        (free,) = demo.json("show", "latest", row["id"])["frees"]
        assert (free["address"], free["size"], free["flags"]) == (row["address"], SCRATCH, ["MEM_RELEASE"])
        assert names(free["stack"])[:2] == ["LeakMemorySometimes", "UpdateEnemyPositions"]
        assert "OS_RELEASE_PAGES(" in source_line(free["stack"][0])


def test_custom_allocators_and_the_heap_are_recorded_too(demo):
    assert totals(allocator(demo.json("unfreed", "--allocator", "Textures"), "custom:1")) == {
        "allocation_count": 100, "allocated_bytes": 100 * (336 << 10), "unfreed_count": 20,
        "unfreed_bytes": 20 * (16 << 10)}
    assert totals(allocator(demo.json("unfreed", "--filter", "SpawnEnemy"), "heap")) == {
        "allocation_count": 100, "allocated_bytes": 800, "unfreed_count": 0, "unfreed_bytes": 0}


def test_text_leaves_out_how_windows_starts_a_program(serve, wine):
    server = serve("--symbols", kit_file("bin"), "--symbols", PREFIX / "drive_c/windows/system32")
    wine(kit_file("bin/heapwire-demo.exe"), env=server.agent_env)
    server.cli("wait")
    (leak,) = server.cli.json("unfreed", "--allocator", "virtual")["stacks"]
    assert names(leak["stack"])[-3:] == ["mainCRTStartup", "BaseThreadInitThunk", "RtlUserThreadStart"]
    for command in "tree", "unfreed":
        text = server.cli(command, "--allocator", "virtual").stdout
        assert "RunFrame" in text and "Thread" not in text and "CRTStartup" not in text
