"""An aarch64 title that restricts itself or has a sanitizer, under QEMU, which installs no seccomp filter."""
import subprocess

import pytest

from harness import paths, qemu
from harness.cli import Heapwire

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

FILTERED = """
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
int main(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 4), BPF_JUMP(BPF_JMP | BPF_JEQ, AUDIT_ARCH_AARCH64, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ppoll, 1, 0),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW), BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || !malloc(7902)) return 1;
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, rules});
}
"""


def record(server, folder, *command):
    """Returns the session's info, having found its one block of 7902 bytes."""
    Heapwire(qemu.machine(folder))("-E", f"LD_PRELOAD={qemu.kit_file('lib/libheapwire.so')}", *command,
                                   env={**server.agent_env, "ASAN_OPTIONS": "detect_leaks=0"})
    info = server.cli.json("wait")
    assert len(server.cli.json("allocations", "--min-size", 7902, "--max-size", 7902)["allocations"]) == 1
    return info


def test_the_sender_starts_again_and_a_filter_is_read_for_this_processor(server, tmp_path):
    subprocess.run(["aarch64-linux-gnu-gcc", "-fno-builtin", "-xc", "-", "-o", tmp_path / "title"], input=FILTERED,
                   text=True, check=True)
    info = record(server, tmp_path, tmp_path / "title")
    assert info["end_cause"] == "confined" and any("forbids poll" in warning for warning in info["warnings"])


def test_a_title_with_address_sanitizer_is_recorded(server, tmp_path):
    subprocess.run(["aarch64-linux-gnu-g++", "-fsanitize=address", "-I", paths.SOURCE, "-o", tmp_path / "title",
                    paths.SOURCE / "tests/agent/titles/sanitized.cc"], check=True)
    assert record(server, tmp_path, tmp_path / "title", "clean")["complete"]
