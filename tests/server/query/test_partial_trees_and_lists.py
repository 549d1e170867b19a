"""Trees and lists that a client takes in parts: some nodes of a tree, or the rows at an offset."""
import random

import pytest
from harness import cli
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb

HEAPS = (0x10000, 0x20000)
ALLOCATION_COUNT = 45_000  # With their frees, several storage blocks.


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A client, and the allocations as (id, time, allocator path, stack from the outside in, size, is unfreed)."""
    server = cli.Server(tmp_path_factory.mktemp("store"))
    generator = random.Random(9)
    stacks = [tuple(generator.randrange(1, 4) * 16 + 256 * level for level in range(generator.randrange(1, 6)))
              for _ in range(60)]
    made = []
    with FakeAgent(server.address, os="windows") as agent:
        session = agent.begin("level")
        for number in range(1, ALLOCATION_COUNT + 1):
            stack, size, heap = generator.choice(stacks), generator.randrange(1, 500), generator.choice((*HEAPS, None))
            time_ns, address, is_unfreed = number * 10, number * 512, generator.random() < 0.3
            node = agent.stack(*reversed(stack))
            if heap:
                agent.heap_alloc(time_ns, address, size, heap, stack=node)
            else:
                agent.custom_alloc(time_ns, 7, address, size, stack=node)
            if not is_unfreed:
                agent.heap_free(time_ns + 1, address) if heap else agent.custom_free(time_ns + 1, 7, address)
            made.append((number, time_ns, ("heap", f"heap:{heap:#x}") if heap else ("custom:7",), stack, size,
                         is_unfreed))
        agent.end()
    server.cli("wait", session)
    with Client(server.address) as client:
        yield client, made
    server.stop()


def unfreed_by_path(made):
    totals = {}
    for _, _, allocators, stack, size, is_unfreed in made:
        path = (*allocators, *(f"game+{address:#x}" for address in stack))
        for length in range(1, len(path) + 1):
            totals[path[:length]] = totals.get(path[:length], 0) + size * is_unfreed
    return totals


def children(totals, path):
    return [other for other in totals if other[:-1] == path]


def nodes_by_path(client, selection=None, **unfolding):
    answer = client.ask(tree=pb.TreeQuery(unfolding=pb.Unfolding(**unfolding)), selection=selection)
    paths = []
    for node in answer.nodes:
        above = () if node.kind == pb.TreeNode.KIND_ALLOCATOR else paths[node.parent]
        is_frame = node.kind == pb.TreeNode.KIND_FRAME
        paths.append((*above, answer.frames[node.frame].name if is_frame else node.allocator))
    assert len({node.key for node in answer.nodes}) == len(paths)
    return dict(zip(paths, answer.nodes))


def expect_unfolded(nodes, totals, is_wanted):
    expected, pending = set(), [()]
    while pending:
        siblings = children(totals, pending.pop())
        expected.update(siblings)
        pending += [path for path in siblings if len(siblings) == 1 or is_wanted(path)]
    assert {path: node.totals.unfreed_bytes for path, node in nodes.items()} == {p: totals[p] for p in expected}
    for path, node in nodes.items():
        assert node.truncated == any(child not in expected for child in children(totals, path)), path


def test_a_tree_has_the_children_of_the_nodes_asked_for_and_no_others(recorded):
    client, made = recorded
    totals, everything = unfreed_by_path(made), nodes_by_path(client, subtrees=[0])
    expect_unfolded(everything, totals, lambda path: True)
    generator = random.Random(1)
    for share in (0, 0.5, 0.8, 0.9):
        wanted = {path for path in sorted(totals) if generator.random() < share}
        found = nodes_by_path(client, children=[everything[p].key for p in wanted])
        expect_unfolded(found, totals, wanted.__contains__)


def test_the_first_path_is_the_heaviest_and_a_resolution_keeps_light_nodes_folded(recorded):
    client, made = recorded
    totals, roots = unfreed_by_path(made), nodes_by_path(client)
    heaviest = ("heap",)
    while below := children(totals, heaviest):
        heaviest = max(below, key=totals.get)
    expect_unfolded(nodes_by_path(client, first_paths=[roots["heap",].key]), totals,
                    lambda path: heaviest[:len(path)] == path)
    expect_unfolded(nodes_by_path(client, subtrees=[0], resolution=12), totals,
                    lambda path: totals[path] >= totals[path[:1]] // 12)


def test_a_node_keeps_its_key_in_another_range(recorded):
    client, _ = recorded
    everything = nodes_by_path(client, subtrees=[0])
    some = nodes_by_path(client, pb.Selection(to_time="200ns"), subtrees=[0])
    assert 10 < len(some) < len(everything)
    assert all(node.key == everything[path].key for path, node in some.items())


@pytest.mark.parametrize("allocators", [(), ("heap",), ("heap:0x20000", "custom:7")])
@pytest.mark.parametrize("unfreed_only", [False, True])
@pytest.mark.parametrize("narrowing", [{}, {"filter": "game+0x110"}, {"size_bytes": pb.Bounds(min=100, max=499)}])
def test_a_list_has_its_count_and_the_rows_at_any_offset(recorded, allocators, unfreed_only, narrowing):
    client, made = recorded
    selection = pb.Selection(from_time="1000ns", to_time="440000ns", allocators=allocators, **narrowing)
    ids = [number for number, time_ns, names, stack, size, is_unfreed in made
           if 1000 <= time_ns < 440000 and (not allocators or set(names) & set(allocators))
           and (is_unfreed or not unfreed_only) and ("filter" not in narrowing or 0x110 in stack)
           and ("size_bytes" not in narrowing or size >= 100)]
    for descending in (False, True):
        for offset in (0, len(ids) // 2, len(ids) - 3, len(ids) + 1):
            query = pb.AllocationsQuery(unfreed_only=unfreed_only, descending=descending, offset=offset, limit=5,
                                        count=True)
            answer = client.ask(allocations=query, selection=selection)
            assert answer.status.total_count == len(ids)
            assert [row.id for row in answer.allocations] == (ids[::-1] if descending else ids)[offset:offset + 5]


def test_the_end_of_a_list_is_reached_without_reading_its_start(recorded):
    client, _ = recorded
    status = client.ask(allocations=pb.AllocationsQuery(offset=ALLOCATION_COUNT - 1, limit=1, count=True)).status
    assert (status.total_count, status.blocks_decoded) == (ALLOCATION_COUNT, 1)
    assert status.block_count > 3
