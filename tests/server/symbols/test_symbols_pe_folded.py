"""Where a Windows build folds identical functions into one, a frame's name and line must be of the same one."""
import random
import re
import struct

import pytest

from elf_titles import FIXTURES
from harness.fake_agent import FakeAgent
from pe_images import Image

FOLDING = ["-x", "c++", "-O2", "-ffunction-sections"]
RECIPES = {"msvc": ["-Wl,/opt:icf,/opt:noref"], "gcc": ["-Wl,-e,_Z2f8l"]}


def build(folder, recipe):
    return Image(folder, recipe, *FOLDING, *RECIPES[recipe], source=FIXTURES / "twins.c")


def stacks_of_all_calls(server, image, paths):
    with FakeAgent(server.address, os="windows") as agent:
        session = agent.begin()
        codes = [(agent.module(path, image.id), rva) for path in paths for rva in image.all_calls]
        for index, code in enumerate(codes, 1):
            agent.heap_alloc(index, index << 12, index, stack=agent.stack(code))
        agent.end()
    server.cli("wait", session)
    return server.cli.json("unfreed", session)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_frame_has_the_lines_of_the_function_that_it_names(serve, tmp_path, recipe):
    image = build(tmp_path, recipe)
    answer = stacks_of_all_calls(serve("--symbols", tmp_path), image, ["C:\\Game.dll"])
    frames = [frame for entry in answer["stacks"] for frame in entry["stack"]]
    numbers = [int(re.match(r"f(\d)", frame["name"])[1]) for frame in frames]
    assert len({6, 7} & set(numbers)) == 1, "those two are folded"
    assert [frame["line"] // 100 for frame in frames] == numbers
    assert {frame["file"] for frame in frames} == {str(FIXTURES / "twins.c")}
    assert "f8(long)" in [frame["name"] for frame in frames], "a function that stands alone keeps its parameters"


def test_a_damaged_pdb_with_folds_costs_only_names(serve, tmp_path):
    image, rng, count = build(tmp_path, "msvc"), random.Random(7), 30
    original = image.pdb.read_bytes()
    used = [at for at in range(0, len(original), 4) if any(original[at:at + 4])]
    for index in range(count):
        data = bytearray(original)
        for at in rng.sample(used, 3):
            data[at:at + 4] = struct.pack("<I", rng.choice([0, 2**32 - 1, rng.getrandbits(10)]))
        (tmp_path / f"m{index}.pdb").write_bytes(data)
    image.dll.unlink()
    server = serve("--symbols", tmp_path, env={"HEAPWIRE_SYMBOLIZER_TIMEOUT": "10s"})
    answer = stacks_of_all_calls(server, image, [f"C:\\m{index}.dll" for index in range(count)])
    assert answer["complete"] and answer["allocators"][0]["unfreed_count"] == count * len(image.all_calls)
