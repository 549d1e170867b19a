"""HEAPWIRE_OUTPUT on aarch64, under QEMU's user mode, which cannot follow the launcher into its program."""
import json

import pytest

from harness import qemu
from harness.cli import Heapwire, allocator, totals

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]


def test_totals_equal_those_that_churn_prints(heapwire, tmp_path):
    arm = Heapwire(qemu.machine(tmp_path / "machine"), HEAPWIRE_OUTPUT="churn.hwr")
    done = arm("-E", f"LD_PRELOAD={qemu.kit_file('lib/libheapwire.so')}", qemu.kit_file("tests/bin/churn"), 50_000, 4,
               cwd=tmp_path)
    info = heapwire.json("import", tmp_path / "churn.hwr", "--symbols", qemu.LIBRARIES)
    assert (done.stderr, info["complete"], info["architecture"]) == ("", True, "aarch64")
    answer = heapwire.json("unfreed", "--filter", "churn_allocate")
    assert totals(allocator(answer, "heap")) == totals(json.loads(done.stdout))
