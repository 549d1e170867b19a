"""`diff` and `check` on sessions that did not capture every kind, or began late."""
import re

import pytest
from harness import cli
from harness.wire import pb


@pytest.fixture
def record(script, request):
    """A session with heap blocks of 3,000 bytes, which is freed, and of 2,000, and a pool's block."""
    names = []

    def record(pool_bytes=500, lossy=False, kinds=pb.CAPTURE_HEAP | pb.CAPTURE_CUSTOM, **begin):
        names.append(f"{request.node.name}-{len(names)}")
        with script(names[-1], kinds=kinds, **begin) as agent:
            agent.mark(5, "level")
            if kinds & pb.CAPTURE_HEAP:
                agent.heap_alloc(10, 0x1000, 3000)
                agent.heap_alloc(20, 0x2000, 2000)
                agent.heap_free(30, 0x1000)
            if kinds & pb.CAPTURE_CUSTOM:
                agent.custom_alloc(40, 1, 0x1000, pool_bytes)
            if lossy:
                agent.gap(50, 60, 1)
        return names[-1]
    return record


def row(text, allocator):
    return re.split(r"  +", next(line for line in text.splitlines() if line.startswith(allocator)))[1:]


def test_kind_that_one_side_did_not_capture_is_no_fall_and_no_rise(collector, record):
    whole, pools = record(), record(700, kinds=pb.CAPTURE_CUSTOM)
    for a, b, side, change in (whole, pools, "after", 200), (pools, whole, "before", -200):
        answer = collector.cli.json("diff", a, b)
        heap, pool = cli.allocator(answer, "heap"), cli.allocator(answer, "custom:1")
        assert (heap["before_captured"], heap["after_captured"]) == (side != "before", side != "after")
        assert (pool["before_captured"], pool["after_captured"], heap[side]["unfreed_bytes"]) == (True, True, 0)
        assert [(s["allocator"], s["after"]["unfreed_bytes"] - s["before"]["unfreed_bytes"])
                for s in answer["stacks"]] == [("custom:1", change)]
        assert f"{side}: not captured, and so not compared: heap" in answer["warnings"]
        assert [root["allocator"] for root in collector.cli.json("diff", a, b, "--tree")["roots"]] == ["custom:1"]
    assert row(collector.cli("diff", whole, pools).stdout, "heap") == ["not captured", "-", "-", "-", "-", "-"]
    assert row(collector.cli("diff", pools, whole).stdout, "heap") == [
        "1.95 KiB", "not captured before", "4.88 KiB", "-", "-", "-"]


def test_no_change_is_claimed_only_for_what_both_captured(collector, record):
    whole, pools, heap = record(), record(kinds=pb.CAPTURE_CUSTOM), record(kinds=pb.CAPTURE_HEAP)
    assert "No stack differs in what both sessions captured." in collector.cli("diff", whole, pools).stdout
    assert "Nothing can be compared." in collector.cli("diff", heap, pools).stdout
    verdict = collector.cli.json("check", whole, "--baseline", pools, "--allocator", "custom", "--at", "peak:heap",
                                 status=3)
    assert "heap was not captured in the baseline" in verdict["checks"][0]["reason"]


def test_json_tells_what_either_side_lacks(collector, record):
    lossy, late = record(lossy=True), record(late=True)
    answer = collector.cli.json("diff", lossy, late)
    assert (answer["caveats"], answer["unfreed_uncertain"]) == (["events_lost", "began_late"], True)
    verdict = collector.cli.json("check", late, "--baseline", lossy, status=3)
    assert (verdict["caveats"], verdict["baseline_caveats"], verdict["unfreed_uncertain"]) == (
        ["began_late"], ["events_lost"], True)


@pytest.mark.parametrize("limit, is_broken", [(4999, True), (5000, False)])
def test_late_peak_is_not_judged_but_given_as_a_lower_bound(collector, record, limit, is_broken):
    options = record(late=True), "--max-peak", f"heap={limit}"
    entry, = collector.cli.json("check", *options, status=3)["checks"]
    assert (entry["measured_at_least"], entry["limit"], "measured" in entry) == (3000 + 2000, limit, False)
    for text in entry["reason"], collector.cli("check", *options, status=3).stderr:
        assert "began late" in text and ("already breaks the limit" in text) == is_broken


def test_late_peak_of_an_allocator_without_new_blocks_blames_the_start(collector, record):
    entry, = collector.cli.json("check", record(late=True), "--max-peak", "custom:2=0", status=3)["checks"]
    assert "began late" in entry["reason"]


@pytest.mark.parametrize("late", [False, True])
def test_unfreed_bytes_are_judged_after_a_late_start_and_say_what_they_count(collector, record, tmp_path, late):
    name = record(late=late)
    entry, = collector.cli.json("check", name, "--max-unfreed", "heap=1999", status=1)["checks"]
    assert (entry["measured"], entry["lacks_older_blocks"]) == (2000, late)
    text = collector.cli("check", name, "--max-unfreed", "heap=2000", "--junit", tmp_path / "r.xml").stdout
    assert ("unfreed since start" in text) == late
    for report in text.splitlines()[-1], (tmp_path / "r.xml").read_text():
        assert ("allocated during the capture" in report) == late


def test_growth_between_a_whole_run_and_a_late_one_needs_a_common_start(collector, record):
    whole, late, later = record(), record(late=True), record(late=True)
    limit = "--max-unfreed-growth", "heap=0"
    for session, baseline, blamed in (late, whole, "session"), (whole, late, "baseline"):
        entry, = collector.cli.json("check", session, "--baseline", baseline, *limit, status=3)["checks"]
        assert f"the {blamed} began late" in entry["reason"]
        collector.cli("check", session, "--baseline", baseline, *limit, "--from", "mark:level")
    collector.cli("check", later, "--baseline", late, *limit)
