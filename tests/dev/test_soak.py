"""tools/soak runs from end to end, briefly."""
import subprocess

import pytest

from harness import paths


@pytest.mark.slow
def test_short_soak_passes():
    done = subprocess.run([paths.SOURCE / "tools/soak", "--build", paths.BUILD, "--seconds", "5"], capture_output=True,
                          text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "collectors killed" in done.stdout and "queries answered" in done.stdout
