"""Which frames are one node, and which stacks a filter keeps."""
import pytest

from harness import cli


@pytest.mark.parametrize("text, sizes", [
    ("ИГРА", [1]), ("игра", [1]), ("ΚΌΣΜΟΣ", [2]), ("κόσμος", [2]), ("éclair", [4]), ("ÉCLAIR.SO+0X1", [4]),
    ("eclair", []), ("遊戲", [8]), ("%", []), (".so", [1, 2, 4, 8])])
def test_a_filter_ignores_letter_case_in_any_script(title, text, sizes):
    for index, name in enumerate(("Игра", "Κόσμος", "Éclair", "遊戲")):
        title.heap_alloc(1, 16 * index, 1 << index, stack=title.stack(0x30, (title.module(f"/titles/{name}.so"), 0x10)))
    assert title.unfreed(filter=text) == sizes


@pytest.fixture(scope="module")
def twins(module_heapwire, program):
    module_heapwire.record(program("twins"))
    return lambda *flags: cli.allocator(module_heapwire.json("tree", "--invert", *flags), "heap")["children"]


def described(nodes):
    return [(node["file"].rsplit("/")[-1], node["unfreed_bytes"]) for node in nodes if node["name"] == "grow"]


def test_static_functions_of_one_name_are_nodes_of_their_own(twins):
    assert described(twins()) == [("twins_other.c", 400), ("twins.c", 30)]


def test_a_filter_finds_a_file_name(twins):
    assert described(twins("--filter", "TWINS_OTHER.C")) == [("twins_other.c", 400)]


def test_lines_split_a_function_by_its_calls(twins):
    nodes = twins("--lines", "--filter", "grow")
    assert described(nodes) == [("twins_other.c", 400), ("twins.c", 20), ("twins.c", 10)]
    assert nodes[1]["line"] == nodes[2]["line"] + 1


def test_calls_on_one_line_are_one_stack_in_every_answer(twins, module_heapwire):
    [listed] = module_heapwire.json("unfreed", "--filter", "churn_and_leak")["stacks"]
    [node] = twins("--unfreed", "--filter", "churn_and_leak")
    assert cli.totals(listed) == cli.totals(node) == dict(zip(cli.TOTALS, (2, 12, 1, 7)))
