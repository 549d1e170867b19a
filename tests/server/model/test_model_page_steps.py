"""Real page calls on Linux, whose outcomes are worked out by hand or read from the kernel."""
import mmap
import subprocess

import pytest

from harness.cli import environment

UNSUPPORTED = 77


def take_steps(server, program, steps, *wrapper, complete=True):
    """(The unfreed bytes by allocator, what the title printed)."""
    done = subprocess.run([*wrapper, program("page_steps"), *steps.replace(",", "").split()], capture_output=True,
                          env=environment(**server.agent_env), timeout=60)
    if done.returncode == UNSUPPORTED:
        pytest.skip("this kernel or processor cannot take the steps")
    assert done.returncode == 0, done.stderr
    server.cli("wait")
    answer = server.cli.json("unfreed")
    assert answer["complete"] == complete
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


@pytest.mark.parametrize("steps, committed, reserved", [
    ("reserve 100, hole_at 10, ENOMEM open 20", 10, 99),
    ("reserve 100, hole_at 10, ENOMEM open_with_key 20", 10, 99),
    ("reserve 100, hole_at 0, ENOMEM open 20", 0, 99),
    ("reserve 100, hole_at 19, open_at 3, ENOMEM open 20", 19, 99),
    ("reserve 100, file_at 10, EACCES open 20", 10, 99),
    ("reserve 1000000, open_at 10, limit_data 500000, ENOMEM open 1000000", 11, 1000000),
    ("reserve 1000000, limit_data 500000, ENOMEM open 1000000", 0, 1000000),
    ("map 100, dontneed 100, hole_at 10, ENOMEM close 20", 89, 99),
    ("map 100, hole_at 10, ENOMEM close_with_key 20, dontneed 4", 95, 99),
    ("map 100, close 20, hole_at 10, ENOMEM dontneed 20", 80, 99),
    ("map 100, close 20, hole_at 0, hole_at 10, ENOMEM free 30", 80, 98),
    ("map 100, close 20, hole_at 10, ENOMEM posix_free 20", 80, 99),
    ("share 100, close 20, hole_at 10, ENOMEM remove 20", 80, 99),
    ("map 100, lock_at 10, close 20, EINVAL dontneed 20", 90, 100),
    ("map 100, lock_at 0, close 20, EINVAL dontneed 20", 100, 100),
    ("map 100, lock_at 10, close 20, hole_at 3, EINVAL free 20", 90, 99),
    ("map 100, file_at 10, close 20, EINVAL free 20", 89, 99),
    ("share 100, private_at 10, close 20, EINVAL remove 20", 90, 100),
    ("share 100, close 20, EINVAL free 20", 100, 100),
])
def test_a_call_that_fails_counts_as_far_as_it_got(server, program, steps, committed, reserved):
    unfreed, _ = take_steps(server, program, steps)
    assert (unfreed.get("virtual", 0), unfreed["reserved"]) == (committed * mmap.PAGESIZE, reserved * mmap.PAGESIZE)


def test_a_mapping_that_fails_releases_what_the_kernel_has_unmapped_for_it(server, program):
    """One page is rounded up to a huge one, which is all of the reservation. The second try finds nothing there."""
    with open("/proc/meminfo") as lines:
        huge_bytes = next((int(line.split()[1]) << 10 for line in lines if line.startswith("Hugepagesize:")), 2 << 20)
    steps = f"reserve_aligned {huge_bytes // mmap.PAGESIZE}, open 3, fail_to_replace 1, fail_to_replace 1"
    unfreed, printed = take_steps(server, program, steps)
    is_kept = int(printed.split()[0])
    assert (unfreed["virtual"], unfreed["reserved"]) == (3 * mmap.PAGESIZE * is_kept, huge_bytes * is_kept)
    assert server.cli.json("info")["unmatched_free_count"] == 0


def test_the_session_is_not_complete_if_the_kernel_cannot_be_asked_how_far_a_call_got(server, program):
    take_steps(server, program, "reserve 100, hole_at 10, limit_files 0, ENOMEM open 20", complete=False)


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
