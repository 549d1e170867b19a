"""Totals against those that tools/dev/workloads/churn.c counts for itself, and the cost of a very long session."""
import json
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import paths, wait_until
from harness.cli import Server, allocator, environment, totals

MIB = 1 << 20
BLOCK_EVENTS = 16 << 10


def peak_bytes(pid):
    """The most physical memory that a process has held, or 0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) << 10 if found else 0


def peak_bytes_at_exit(process):
    """Sampled while it runs, because rusage starts from the size of the Python process that forked."""
    peaks = []

    def has_exited():
        peaks.append(peak_bytes(process.pid))
        return process.poll() is not None
    wait_until(has_exited, "the title to exit", timeout_s=900)
    return max(peaks)


def recorded_totals(heapwire, *selection):
    answer = heapwire.json("unfreed", "--filter", "churn_allocate", *selection)
    assert (answer["complete"], answer["warnings"]) == (True, [])
    return totals(allocator(answer, "heap"))


@pytest.mark.parametrize("thread_count", [1, 2, 16])
def test_totals_equal_those_that_churn_prints(heapwire, program, thread_count):
    printed = json.loads(heapwire.record(program("churn"), 1_000_000, thread_count).stdout)
    assert printed["unfreed_count"] > 0
    assert recorded_totals(heapwire) == totals(printed)


@pytest.mark.slow
@pytest.mark.no_sanitizer
class TestHundredMillionEvents:
    @pytest.fixture(scope="class")
    def long_run(self, tmp_path_factory, program):
        server = Server(tmp_path_factory.mktemp("store"))
        try:
            title = subprocess.Popen([program("churn"), "50000000"], stdout=subprocess.PIPE,
                                     env=environment(LD_PRELOAD=paths.AGENT, **server.agent_env))
            with title:
                title_peak_bytes = peak_bytes_at_exit(title)
                printed = json.loads(title.stdout.read())
            info = server.cli.json("wait")
            yield SimpleNamespace(cli=server.cli, printed=printed, info=info, title_peak_bytes=title_peak_bytes,
                                  collector_peak_bytes=peak_bytes(server.pid))
            server.cli("delete", info["id"])
        finally:
            server.stop()

    def test_every_event_arrives(self, long_run):
        assert long_run.info["event_count"] >= 100_000_000 - long_run.printed["unfreed_count"]
        assert recorded_totals(long_run.cli) == totals(long_run.printed)

    def test_memory_does_not_follow_the_number_of_events(self, long_run):
        # Keeping even 3 bytes of each event would break both bounds. The agent's buffer is 64 MiB.
        assert 0 < long_run.title_peak_bytes < 160 * MIB
        assert 0 < long_run.collector_peak_bytes < 256 * MIB

    @pytest.mark.parametrize("command", ["tree", "unfreed"])
    @pytest.mark.parametrize("percent", [1, 50, 93])
    def test_narrow_range_decodes_few_blocks(self, long_run, command, percent):
        # The range is cut to a thousand allocations, however fast this machine made them.
        start_ns = long_run.info["duration_ns"] * percent // 100
        rows = long_run.cli.json("allocations", "--from", f"{start_ns}ns", "--limit", 1000)["allocations"]
        answer = long_run.cli.json(command, "--from", f"{start_ns}ns", "--to", f"{rows[-1]['time_ns']}ns")
        assert 900 < allocator(answer, "heap")["allocation_count"] < 1000
        assert answer["block_count"] >= 99_000_000 // BLOCK_EVENTS
        assert answer["blocks_decoded"] <= 4

    @pytest.mark.parametrize("percent", [1, 50, 93])
    def test_at_decodes_few_blocks(self, long_run, percent):
        answer = long_run.cli.json("unfreed", "--at", f"{long_run.info['duration_ns'] * percent // 100}ns")
        assert allocator(answer, "heap")["unfreed_count"] > 0
        assert answer["blocks_decoded"] <= answer["block_count"] // 100
