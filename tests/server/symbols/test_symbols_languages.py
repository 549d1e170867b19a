"""Stacks of programs that are not in C or C++, as the text output shows them."""
import re
import subprocess

import pytest

from elf_titles import FIXTURES, stack_of
from harness.cli import names
from harness.fake_agent import FakeAgent


def brief_stacks(text):
    """The names in each stack of `unfreed`, with None for a line that stands for library frames."""
    blocks = [block.splitlines()[1:] for block in text.split("\n\n") if block.startswith("#")]
    return [[None if "library frames" in line else re.split(r"  +", line.strip())[0] for line in lines]
            for lines in blocks]


@pytest.mark.parametrize("flags", [["-g"], ["-C", "symbol-mangling-version=v0"]])
def test_a_rust_leak_shows_the_titles_function_right_after_its_call_into_the_library(heapwire, tmp_path, flags):
    subprocess.run(["rustc", *flags, FIXTURES / "leaky.rs", "-o", tmp_path / "leaky"], check=True)
    heapwire.record(tmp_path / "leaky")
    answer = heapwire.json("unfreed", "latest")
    assert not [name for entry in answer["stacks"] for name in names(entry["stack"])
                if re.search(r"^_[RZ][A-Z]|\$|\b[0-9a-h]{16,17}\b", name)]
    assert names(stack_of(answer, 5000)).index("leaky::index_names") > 2, "the JSON has every frame"

    stacks = brief_stacks(heapwire("unfreed", "latest").stdout)
    own = sorted(re.sub("<(T|u8)>", "", stack[2]) for stack in stacks
                 if stack[0] is None and stack[3:] == ["leaky::main"])
    assert own == ["<leaky::Level as core::clone::Clone>::clone", "leaky::index_names", "leaky::index_names",
                   "leaky::load_level"]


@pytest.mark.parametrize("symbol, is_library", [
    ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", True),
    ("_RNvYhNtNtC4core5clone5Clone5clone", True),  # <u8 as core::clone::Clone>::clone
    ("_RNvYhNtC4game5Asset4load", False),  # <u8 as game::Asset>::load
    ("_RNvYRNtC4game5LevelNtNtC4core5clone5Clone5clone", False),  # <&game::Level as core::clone::Clone>::clone
    ("_ZN4core4Pool4takeEi", False),  # C++: core::Pool::take(int)
    ("_ZN6__asan9Allocator8AllocateEm", True),
    ("_D3std5array6appendFiZv", True),
    ("_D4game5Level4loadFiZv", False),
])
def test_only_the_standard_library_is_folded_away(server, tmp_path, symbol, is_library):
    source = f'void f(void) __asm__("{symbol}"); void f(void) {{}} void own(void) {{}}'
    library = tmp_path / "lib.so"
    subprocess.run(["cc", "-shared", "-Wl,--build-id=none", "-xc", "-", "-o", library],
                   input=source.encode(), check=True)
    listed = subprocess.run(["nm", "--defined-only", library], check=True, capture_output=True, text=True).stdout
    addresses = {line.split()[2]: int(line.split()[0], 16) for line in listed.splitlines()}
    with FakeAgent(server.address) as agent:
        session = agent.begin()
        frames = [(agent.module(str(library)), addresses[name]) for name in [symbol] * 4 + ["own"]]
        agent.heap_alloc(1, 0x1000, 64, stack=agent.stack(*frames))
        agent.end()
    server.cli("wait", session)
    (stack,) = brief_stacks(server.cli("unfreed", session).stdout)
    assert len(stack) == (3 if is_library else 5) and stack[-1] == "own" and symbol not in stack
