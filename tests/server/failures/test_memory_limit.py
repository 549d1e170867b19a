"""A title with too much live ends its own session, and nothing else."""
import pytest
from harness.fake_agent import FakeAgent
from harness.wire import pb

BLOCK_COUNT = 50000


@pytest.mark.parametrize("kind", ["heap", "custom"])
def test_a_session_past_the_memory_limit_ends_with_the_cause_and_keeps_its_events(serve, kind):
    server = serve("--max-session-memory", "1MiB")
    with FakeAgent(server.address) as agent:
        session = agent.begin("hoarder")
        for i in range(BLOCK_COUNT):
            if kind == "heap":
                agent.heap_alloc(i, 16 * i, 16)
            else:
                agent.custom_alloc(i, 1, 16 * i, 16)
        agent.flush()
        assert agent.command("error").code == pb.ERROR_LIMIT
    server.cli("wait", session)
    info = server.cli.json("info", session)
    assert (info["end_cause"], info["complete"]) == ("limit", False) and "--max-session-memory" in info["warnings"][0]
    assert server.cli.json("unfreed", session)["allocators"][0]["unfreed_bytes"] == 16 * BLOCK_COUNT
