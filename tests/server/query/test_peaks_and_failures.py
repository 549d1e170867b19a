"""`peak:ALLOCATOR` as a time, and the selection of failed allocations."""
import pytest
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb


@pytest.fixture
def client(server):
    """Every event has the same time but the last failure, so only their order tells them apart."""
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        agent.begin("level")
        agent.name_allocator(1, "Meshes")
        here, there = agent.stack(0x1000), agent.stack(0x2000)
        agent.alloc_failed(5, 1, stack=here)
        agent.heap_alloc(5, 0x1000, 700)
        agent.custom_alloc(5, 1, 0x1000, 30)
        agent.mark(5, "boss")
        agent.alloc_failed(5, 2, pb.FAILED_CUSTOM, 1, stack=agent.tagged(there, "boss", "mesh"))
        agent.custom_free(5, 1, 0x1000)
        agent.heap_free(5, 0x1000)
        agent.heap_alloc(5, 0x2000, 100)
        agent.custom_alloc(5, 2, 0x1000, 4)
        agent.alloc_failed(9, 3, stack=here)
        agent.end()
        client.ask(wait={})
        yield client


def test_a_named_peak_is_one_moment_whatever_is_selected(client):
    def live(at, *allocators):
        answer = client.ask(unfreed={}, selection={"at_time": at, "allocators": allocators})
        return [entry.totals.unfreed_bytes for entry in answer.allocators]
    assert live("peak:heap") == [700, 0, 0]
    assert live("peak:custom:1") == live("peak:Meshes") == [700, 30, 0]
    assert live("peak:custom:2") == [100, 0, 4]
    assert (live("peak:custom:2", "heap"), live("peak:heap", "custom:1")) == ([100], [0])


def test_a_peak_of_no_allocator_or_of_several_says_so(client):
    def ask(at):
        return client.ask(True, unfreed={}, selection={"at_time": at})
    assert 'no allocator is called "Sounds"' in ask("peak:Sounds").error.message
    assert "names 2 allocators" in ask("peak:custom").error.message
    assert "is not a time" in ask("peak:").error.message
    assert any("custom:9 has no allocations" in warning for warning in ask("peak:custom:9").status.warnings)


def test_failures_are_selected_as_allocations_are(client):
    def sizes(**selection):
        return [failure.size for failure in client.ask(failures={}, selection=selection).failed_allocations]
    assert sizes() == [1, 2, 3]
    assert (sizes(to_time="mark:boss"), sizes(from_time="mark:boss")) == ([1], [2, 3])
    assert (sizes(from_time="failure:2", to_time="failure:3"), sizes(at_time="failure:2")) == ([2], [1, 2])
    assert (sizes(allocators=["heap"]), sizes(tags=["boss"]), sizes(filter="0x1000")) == ([1, 3], [2], [1, 3])
    assert "selected only by" in client.ask(True, failures={}, selection={"threads": ["1"]}).error.message


def test_failures_that_cannot_be_listed_are_told_of(server):
    with FakeAgent(server.address) as agent, Client(server.address) as client:
        agent.begin("starved")
        for time_ns in range(1, 151):
            agent.alloc_failed(time_ns, 64, stack=agent.stack(0x1000))
        agent.end()
        client.ask(wait={})
        answer = client.ask(failures={}, selection={"from_time": "120ns", "to_time": "130ns"})
    assert not answer.failed_allocations and answer.status.truncated
    assert any("150 failed allocations, 49 cannot be listed" in warning for warning in answer.status.warnings)
