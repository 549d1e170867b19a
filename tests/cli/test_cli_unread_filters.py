"""Under a seccomp filter that no agent has read, a title runs unrecorded and says so. Other filters do not stop it."""
import re

import pytest
from cli_support import compile_c
from harness import cli, paths
from starting import WAYS, build_programs, launcher, recorded

pytestmark = pytest.mark.no_sanitizer

CAUSE = "not recording: the title inherits a seccomp filter that the agent cannot read"

# sandbox deny|only exec|system PROGRAM...: kills for ptrace(), or for all that a small program does not need.
SANDBOX = r"""
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    #define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
    #define IF(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(action)
    #define LET(call) IF(call, ALLOW)
    #define LOAD BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)
    #define PROGRAM(rules) (struct sock_fprog){sizeof rules / sizeof *rules, rules}
    struct sock_filter deny[] = {LOAD, IF(ptrace, KILL_PROCESS), RETURN(ALLOW)};
    struct sock_filter only[] = {
        LOAD, LET(execve), LET(brk), LET(mmap), LET(munmap), LET(mprotect), LET(access), LET(openat), LET(read),
        LET(pread64), LET(close), LET(fstat), LET(newfstatat), LET(arch_prctl), LET(set_tid_address), LET(rseq),
        LET(set_robust_list), LET(prlimit64), LET(getrandom), LET(write), LET(exit_group), LET(readlink),
        RETURN(KILL_PROCESS)};
    int main(int argc, char **argv) {
        struct sock_fprog program = strcmp(argv[1], "deny") == 0 ? PROGRAM(deny) : PROGRAM(only);
        if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) return 90;
        return strcmp(argv[2], "system") == 0 ? WEXITSTATUS(system(argv[3])) : execv(argv[3], argv + 3);
    }"""
GAME = r"""
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
        puts(malloc(4321) ? "ran" : "");
        return 7;
    }"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = build_programs(tmp_path_factory.mktemp("programs"))
    compile_c(folder / "sandbox", SANDBOX)
    compile_c(folder / "static_sandbox", SANDBOX, "-static")
    compile_c(folder / "game", GAME)
    return folder


def record_game(start, *wrappers, folder, **settings):
    done = start(*wrappers, folder / "game", env={"HEAPWIRE_ONLY": "game", **settings}, status=7)
    assert done.stdout == "ran\n"
    return done.stderr


def test_the_agent_makes_no_call_that_the_title_and_its_loader_do_not(server, folder):
    line, = record_game(launcher(server), folder / "static_sandbox", "only", "exec", folder=folder).splitlines()
    assert CAUSE in line and recorded(server.cli) == []


def test_a_plugin_keeps_its_own_operator_new_there_too(server, folder):
    host = paths.program("agent_host"), "load", "libagent_own_operators_plugin.so", "counts"
    assert launcher(server)(folder / "static_sandbox", "deny", "exec", *host).stdout == "1\n"


@pytest.mark.parametrize("flags", [[], ["--children"], ["--only", "game"]])
def test_run_names_the_cause_and_blames_nothing_else(heapwire, folder, flags):
    done = heapwire.record(folder / "static_sandbox", "only", "exec", folder / "game", flags=flags, status=7)
    assert done.stdout == "ran\n" and done.stderr.count(CAUSE) == 1
    if "--only" in flags:
        assert re.search(f"{CAUSE}.* no process named game reached the collector. If no line above says why",
                         " ".join(done.stderr.split()))


@pytest.mark.parametrize("way", [way for way in WAYS if way != "cleared"])
def test_of_the_programs_under_it_only_the_title_says_so(server, folder, way):
    wrappers = folder / "static_sandbox", "deny", "exec", folder / "starter", way
    line, = record_game(launcher(server), *wrappers, folder=folder).splitlines()
    assert CAUSE in line


def test_the_user_can_vouch_for_it(server, folder):
    wrappers = folder / "static_sandbox", "deny", "exec"
    assert record_game(launcher(server), *wrappers, folder=folder, HEAPWIRE_FILTERS="any") == ""
    assert recorded(server.cli) == ["game"]


def test_a_filter_that_the_launcher_has_too_is_no_obstacle(heapwire, folder):
    """As in a container."""
    contained = cli.Heapwire((folder / "static_sandbox", "deny", "exec", paths.HEAPWIRE), **heapwire.settings)
    contained.record(folder / "game", status=7)
    assert recorded(heapwire) == ["game"]
    assert CAUSE in contained.record(folder / "static_sandbox", "only", "exec", folder / "game", status=7).stderr


@pytest.mark.parametrize("way", ["exec", "system"])
def test_filters_that_agents_have_read_are_no_obstacle(server, folder, way):
    wrappers = folder / "sandbox", "deny", "exec", folder / "static_starter", "fork", folder / "sandbox", "deny", way
    assert record_game(launcher(server), *wrappers, folder=folder) == ""
    assert recorded(server.cli) == ["game"]


def test_they_do_not_cover_for_one_that_follows(server, folder):
    wrappers = folder / "sandbox", "deny", "exec", folder / "static_sandbox", "only", "exec"
    assert CAUSE in record_game(launcher(server), *wrappers, folder=folder)
