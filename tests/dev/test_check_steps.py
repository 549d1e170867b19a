"""How tools/check runs steps in the background."""
import os
import subprocess

import pytest

from harness import paths

pytestmark = pytest.mark.no_sanitizer


def run_steps(folder, script):
    whole = f'results=$1; source "$2/setup/common.sh"; source "$2/dev/check/steps.sh"; {script}'
    done = subprocess.run(["bash", "-euc", whole, "check", folder, paths.SOURCE / "tools"],
                          capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout, (folder / "failed").read_text().split()


def test_spare_work_shows_its_output_and_its_failures_when_it_is_finished(tmp_path):
    output, failed = run_steps(tmp_path, """
        both() { step bad false; step good nice; }
        start_spare_work spare both; start_spare_work broken false
        step front true; finish_spare_work spare; finish_spare_work broken
        has_passed front good; if has_passed front bad; then exit 1; fi""")
    assert failed == ["bad", "broken"]
    assert [line.split(" in ")[0] for line in output.splitlines() if line and "==" not in line] == [
        "front: passed", "bad: FAILED", "19", "good: passed"]


def test_spare_work_is_stopped_with_its_children(tmp_path):
    """The pipe ends when its last writer does. That one would outlast the deadline of run_steps() if it were left."""
    os.mkfifo(tmp_path / "pipe")
    run_steps(tmp_path, """
        linger() { { echo; sleep 100; } >"$results/pipe" | cat; }
        start_spare_work spare linger
        { read -r; stop_spare_work; cat; } <"$results/pipe" """)
