"""A pool that 8 threads share, each of which releases a block before it records the free."""
import os
import subprocess

import pytest

from harness.cli import TOTALS, environment
from harness.wire import Client

RUN_COUNT = int(os.environ.get("HEAPWIRE_TEST_RUNS", 10))


@pytest.mark.parametrize("frees", ["sized", "unsized", "either"])
@pytest.mark.parametrize("sizes", ["fixed", "mixed"])
def test_totals_are_exact_in_every_run(server, program, sizes, frees):
    late_count = 0
    with Client(server.address) as client:
        for seed in range(RUN_COUNT):
            truth = subprocess.run([program("shared_pool"), str(seed), sizes, frees], check=True, capture_output=True,
                                   env=environment(**server.agent_env), timeout=60).stdout
            session = client.ask(wait={}).sessions[0]
            totals = client.ask(unfreed={}, selection={"allocators": ["custom:1"]}).allocators[0].totals
            assert session.id == seed + 1 and session.complete
            assert [getattr(totals, name) for name in TOTALS] == [int(word) for word in truth.split()]
            assert (session.unmatched_free_count, session.superseded_count, list(session.warnings)) == (0, 0, [])
            late_count += session.late_free_count
    assert late_count > RUN_COUNT, "the threads hardly raced"
