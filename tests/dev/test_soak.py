"""tools/soak runs from end to end, briefly."""
import re
import subprocess

import pytest

from harness import paths


@pytest.mark.slow
def test_short_soak_over_a_bad_network_passes():
    done = subprocess.run([paths.SOURCE / "tools/soak", "--network", "--build", paths.BUILD, "--runs", "12", "--scale",
                           "0.25"], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0 and re.search(r" 12 runs$", done.stdout, re.M), done.stdout + done.stderr


@pytest.mark.slow
def test_short_soak_passes():
    done = subprocess.run([paths.SOURCE / "tools/soak", "--build", paths.BUILD, "--seconds", "5"], capture_output=True,
                          text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "collectors killed" in done.stdout and "queries answered" in done.stdout
