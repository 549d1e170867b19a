"""Real page calls on Linux, whose outcomes are worked out by hand or read from the kernel."""
import mmap
import subprocess

import pytest

from harness.cli import environment

UNSUPPORTED = 77


def take_steps(server, program, steps, *wrapper):
    """(The unfreed bytes by allocator, what the title printed)."""
    done = subprocess.run([*wrapper, program("page_steps"), *steps.replace(",", "").split()], capture_output=True,
                          env=environment(**server.agent_env), timeout=60)
    if done.returncode == UNSUPPORTED:
        pytest.skip("this kernel or processor cannot take the steps")
    assert done.returncode == 0, done.stderr
    server.cli("wait")
    answer = server.cli.json("unfreed")
    assert answer["complete"]
    return {row["allocator"]: row["unfreed_bytes"] for row in answer["allocators"]}, done.stdout


@pytest.mark.parametrize("steps, committed, reserved", [
    ("reserve 100000, open 1, resize 90000", 1, 90000),
    ("reserve 100, open 10, resize 4", 4, 4),
    ("reserve 8, resize 64", 0, 64),
    ("map 8, resize 64", 64, 64),
    ("map 8, close 8, resize 64", 8, 64),
    ("map 8, dontneed 3, close 8, move 6", 3, 6),
    ("reserve 8, open_with_key 3", 3, 8),
    ("map 8, dontneed 8, close_with_key 3", 5, 8),
    ("map 8, close 3, free 8", 5, 8),
    ("map 8, free 3, close 8", 5, 8),
    ("map 8, free 8", 8, 8),
    ("map 8, close 8, locked 3", 5, 8),
    ("share 8, remove 3, close 8", 5, 8),
    ("map 8, close 8, posix_free 3", 5, 8),
    ("map 8, close 8, posix_dontneed 3, posix_refused 3", 8, 8),
    ("map 8, close 8, move 8, dontneed 3", 5, 8),
    ("map 8, dontneed 8, move 12, close 12", 4, 12),
    ("map 8, move_out 8", 16, 16),
    ("map 8, close 8, move_out 8", 8, 16),
])
def test_committed_and_reserved_pages_follow_the_steps(server, program, steps, committed, reserved):
    unfreed, _ = take_steps(server, program, steps)
    assert (unfreed.get("virtual", 0), unfreed["reserved"]) == (committed * mmap.PAGESIZE, reserved * mmap.PAGESIZE)


@pytest.mark.parametrize("steps, allocator", [
    ("huge 1", "virtual"), ("huge 1, move 1", "virtual"), ("huge_file 1", "mapped"), ("gigabyte_file 1", "mapped")])
def test_a_mapping_of_huge_pages_is_as_long_as_the_kernel_says(server, program, steps, allocator):
    unfreed, printed = take_steps(server, program, steps)
    assert unfreed[allocator] == int(printed) > mmap.PAGESIZE


def test_the_default_size_of_huge_pages_is_the_one_that_the_kit_states(server, program, tmp_path):
    """That size is set at boot, so the title is shown another /proc/meminfo."""
    (tmp_path / "meminfo").write_text("MemTotal:  8388608 kB\nHugepagesize:     524288 kB\n")
    wrapper = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /proc/meminfo && exec "$@"', tmp_path / "meminfo"]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made here")
    unfreed, _ = take_steps(server, program, "huge 1", *wrapper)
    assert unfreed["virtual"] == 512 << 20
