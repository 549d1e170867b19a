"""A title that restricts itself fares as it does alone, and the agent is left with no more than the title."""
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import wait_until
from harness.wire import pb
from rig import TIMEOUT_S, allocations, run, title, unfreed_sizes

pytestmark = [pytest.mark.no_sanitizer,
              pytest.mark.skipif(os.geteuid() != 0, reason="only root has these privileges to give up")]

UNSUPPORTED = 77
PRIVILEGES = ("Uid", "Gid", "Groups", "CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "NoNewPrivs", "Seccomp",
              "Seccomp_filters")
TITLES_CALLS = "brk mmap munmap getrandom read write exit_group "
AGENTS_CALLS = "sendto recvfrom poll ppoll close futex getpid rt_sigprocmask exit clock_gettime "
THREADS_CALLS = "clock_nanosleep mprotect rseq set_robust_list rt_sigprocmask futex "


def privileges(task):
    status = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
    links = [task / "root", *(task / "ns" / name for name in ("user", "mnt", "net", "time"))]
    return {**{key: status[key] for key in PRIVILEGES}, **{link.name: os.readlink(link) for link in links}}


def threads(process):
    tasks = Path(f"/proc/{process.pid}/task").iterdir()
    return [((task / "comm").read_text().strip(), task) for task in tasks]


class Confined:
    """The title, which has been through `ways` once ready() has returned."""

    def __init__(self, rig, spawn, ways, wrapper=(), name="confined", **settings):
        self.listener = rig.listener
        self.process = spawn(*wrapper, title(name), *ways.split(), env=rig.settings(**settings), text=True,
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=1)

    def ready(self, word="ok"):
        assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], "the title hangs"
        line = self.process.stdout.readline()
        if not line and self.process.wait(TIMEOUT_S) == UNSUPPORTED:
            pytest.skip("this kernel cannot do that")
        assert line == word + "\n", (self.process.wait(TIMEOUT_S), self.process.stderr.read())
        return self

    def go_on(self):
        self.process.stdin.write("\n")
        return self

    def sender_is_like_the_title(self):
        main = Path(f"/proc/{self.process.pid}/task/{self.process.pid}")
        return [privileges(task) for name, task in threads(self.process) if name == "heapwire"] == [privileges(main)]

    def end(self, errors=""):
        """Returns the captures."""
        assert self.process.communicate(timeout=TIMEOUT_S) == ("", errors)
        assert self.process.returncode == 0
        return self.listener.settle()


@pytest.fixture
def confine(rig, spawn):
    return lambda *arguments, **options: Confined(rig, spawn, *arguments, **options)


def assert_whole(capture, way_count):
    assert capture.goodbye.cause == pb.Goodbye.CAUSE_EXIT and not capture.gaps
    assert unfreed_sizes(capture, [7800, 7801]) == [7800] + [7801] * way_count


def assert_ended_for(capture, reason, way_count):
    assert capture.goodbye.cause == pb.Goodbye.CAUSE_CONFINED and not capture.gaps
    assert any(reason in notice for notice in capture.notices)
    assert unfreed_sizes(capture, [7800, 7801]) == [7800] + [7801] * way_count


@pytest.mark.parametrize("ways, calls", [
    ("keepcaps", ""), ("bounding_set", ""), ("ambient", ""), ("securebits", ""), ("bare_ids", ""), ("worker_drops", ""),
    ("no_new_privs", ""), ("new_user", ""), ("new_mounts change_root", ""), ("new_network", ""), ("new_pids", ""),
    ("new_user new_network new_mounts bounding_set deny", "ptrace"),
    ("busy_thread bounding_set deny deny_all_threads", "ptrace"),
    ("deny deny_all_threads", "clone clone3 socket"),
    ("refuse", "openat prctl ioctl tgkill"),
    ("allow", TITLES_CALLS + AGENTS_CALLS),
    ("busy_thread allow_all_threads", TITLES_CALLS + AGENTS_CALLS + THREADS_CALLS),
    ("start_worker bounding_set bare_ids @bounding_set", ""),
    ("start_worker bounding_set no_new_privs @no_new_privs", ""),
    ("start_worker @bounding_set bounding_set no_new_privs", ""),
    ("start_worker deny @deny @bounding_set bounding_set", "ptrace"),
    ("start_worker @act_for_client act_for_client @own_root", ""),
    ("start_worker @no_new_privs no_new_privs all_ids", ""),
    ("start_worker @own_root change_root", ""),
    ("room_for_two_children", ""), ("room_for_no_child", ""),
])
def test_the_session_goes_on_and_the_sender_has_only_what_the_title_has(confine, ways, calls):
    confined = confine(ways, CALLS=calls).ready()
    assert confined.sender_is_like_the_title()
    capture, = confined.end()
    assert_whole(capture, len(ways.split()))


def test_on_an_old_kernel_the_session_goes_on_too(rig):
    run(title("manners"), "old_kernel", "/usr/bin/env", *(f"{key}={value}" for key, value in rig.settings().items()),
        "CALLS=ptrace", title("confined"), "new_network", "keepcaps", "deny")
    capture, = rig.listener.settle()
    assert_whole(capture, 3)


def test_the_descriptors_are_numbered_as_before(confine):
    confined = confine("new_network keepcaps").ready()
    assert sorted(os.listdir(f"/proc/{confined.process.pid}/fd")) == ["0", "1", "2"]


@pytest.mark.parametrize("kind, options", [("mnt", ["--mount"]), ("user", ["--user"]),
                                           ("time_for_children", ["--time", "--monotonic=86400"]),
                                           ("time_for_children", ["--time", "--monotonic=-5"])])
def test_the_title_joins_a_namespace_and_its_time_runs_on(confine, spawn, kind, options):
    holder = spawn("unshare", *options, "sh", "-c", "echo; read line", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert holder.stdout.readline()
    confined = confine("join", NAMESPACE=f"/proc/{holder.pid}/ns/{kind}", HEAPWIRE_CLOCK="os").ready()
    assert confined.sender_is_like_the_title()
    capture, = confined.end()
    assert_whole(capture, 1)
    assert not capture.notices and capture.goodbye.time_ns < TIMEOUT_S * 10**9


@pytest.mark.parametrize("way, cause", [("landlock", "the agent could no longer read /proc"),
                                        ("change_root", "the agent could no longer read /proc"),
                                        ("no_descriptors", "a limit on open files")])
def test_the_sender_loses_the_files_that_the_title_does_and_says_what_that_costs(confine, way, cause):
    capture, = confine(way).ready().end()
    assert_whole(capture, 1)
    notice, = capture.notices
    assert f"samples of the process's size are missing, because {cause}" in notice


@pytest.mark.parametrize("ways", ["lock_memory", "lock_too_much", "change_root lock_memory",
                                  "change_root lock_too_much"])
def test_mlockall_counts_only_the_titles_memory(confine, ways):
    run(title("confined"), *ways.split())
    capture, = confine(ways).ready().end()
    assert_whole(capture, len(ways.split()))
    assert len(allocations(capture, 7802)) == (200000 if "lock_memory" in ways else 0)


@pytest.mark.parametrize("ways, calls, reason", [
    ("allow", TITLES_CALLS, "seccomp filter that forbids sendto"),
    ("busy_thread allow_all_threads", TITLES_CALLS + THREADS_CALLS, "seccomp filter that forbids sendto"),
    ("refuse", "recvfrom", "seccomp filter that forbids recvfrom"),
    ("busy_thread deny", "clone clone3", "seccomp filter that forbids clone"),
    ("deny new_user", "socket", "called unshare, and the agent could not pass its connection"),
    ("no_descriptors new_user", "", "called unshare, and the agent could not pass its connection"),
    ("new_user_and_pids", "", "called unshare, after which the agent could not start a thread"),
    ("no_counter", "", "cycle counter"),
    ("room_for_one_child", "", "limit on processes"),
])
def test_the_session_ends_in_order_with_the_reason_and_the_title_runs_on(confine, ways, calls, reason):
    confined = confine(ways, CALLS=calls).ready()
    assert "heapwire" not in dict(threads(confined.process))
    capture, = confined.listener.settle()
    assert_ended_for(capture, reason, len(ways.split()) - 1)
    confined.end()


@pytest.mark.parametrize("ways", [
    "bounding_set bare_ids @no_new_privs", "bare_ids @bounding_set", "no_new_privs @bare_ids", "landlock @landlock",
    "new_network @bounding_set", "bounding_set @new_mounts", "deny @bounding_set", "bounding_set no_new_privs @deny",
    "bounding_set @all_ids", "change_root bounding_set @no_new_privs", "@bare_ids leave_main_thread"])
def test_the_session_ends_before_another_thread_gives_the_agent_back_a_privilege(confine, ways):
    confined = confine("start_worker " + ways, CALLS="ptrace").ready()
    assert "heapwire" not in dict(threads(confined.process))
    capture, = confined.listener.settle()
    assert_ended_for(capture, "privileges which another has given up", len(ways.split()))


def test_what_the_only_thread_gave_up_holds_for_those_that_it_starts(confine):
    ways = "new_network landlock start_worker @bounding_set"
    capture, = confine(ways).ready().end()
    assert_whole(capture, len(ways.split()))


def test_strict_mode_ends_the_session_first(confine):
    capture, = confine("strict").ready().end()
    assert_ended_for(capture, "strict seccomp mode", 0)


@pytest.mark.parametrize("calls", [TITLES_CALLS + "getpid kill", TITLES_CALLS + AGENTS_CALLS + "kill"])
def test_a_title_under_a_filter_dies_of_its_own_signal(rig, calls):
    run(title("confined"), "allow", "terminate", status=-signal.SIGTERM, **rig.settings(CALLS=calls))


@pytest.mark.parametrize("ways, calls", [("allow", TITLES_CALLS + AGENTS_CALLS + "kill"), ("deny", "rt_sigaction"),
                                         ("start_worker deny_all_threads", "tgkill")])
def test_a_filter_that_rules_out_the_last_events_comes_after_the_earlier_ones_are_sent(rig, ways, calls):
    capture, = rig.record_all(title("confined"), "burst", *ways.split(), "terminate", status=-signal.SIGTERM,
                              CALLS=calls)
    assert capture.goodbye is None and len(allocations(capture, 7804)) == 100000


def test_a_title_whose_own_threads_make_setgid_abort_does_not_blame_the_collector(rig):
    command = title("confined"), "busy_thread", "busy_thread", "keepcaps"
    run(*command, status=-signal.SIGABRT)
    for _ in range(5):  # Any thread may be the one that aborts.
        assert run(*command, status=-signal.SIGABRT, **rig.settings()).stderr == ""


def test_an_agent_that_does_not_record_makes_no_forbidden_call_either(rig):
    done = run(title("confined"), "allow", **rig.settings(CALLS=TITLES_CALLS, HEAPWIRE_ONLY="other"))
    assert done.stdout == "ok\n"


def test_a_waiting_title_can_be_started_after_it_has_confined_itself(confine):
    confined = confine("bounding_set new_network pause_for_a_line", HEAPWIRE_CAPTURE="none").ready("paused")
    wait_until(lambda: confined.listener.peers, "the agent to connect")
    confined.listener.command(start=pb.StartCapture())
    wait_until(lambda: confined.listener.captures, "the capture")
    capture, = confined.go_on().ready().end()
    assert len(allocations(capture, 7801)) == 1


def test_a_collector_that_does_not_answer_holds_the_title_up_only_for_a_while(confine):
    confined = confine("pause_for_a_line allow", CALLS=TITLES_CALLS).ready("paused")
    confined.listener.reading.clear()
    confined.go_on().ready().end()


def test_after_main_has_left_the_process_still_ends_with_its_last_thread(confine):
    confined = confine("leave_main_thread keepcaps").ready()
    live = [privileges(task) for _, task in threads(confined.process) if task.name != str(confined.process.pid)]
    assert live == [live[0]] * 3
    capture, = confined.end()
    assert_whole(capture, 1)


def test_without_proc_a_process_whose_main_has_left_still_ends(confine):
    capture, = confine("change_root leave_main_thread").ready().end()
    assert capture.goodbye.cause == pb.Goodbye.CAUSE_CONFINED and "without /proc" in " ".join(capture.notices)


def test_a_broken_connection_is_made_again_from_another_network(confine):
    confined = confine("new_network pause_for_a_line").ready("paused")
    confined.listener.hang_up()
    wait_until(lambda: len(confined.listener.captures) == 2, "the next capture")
    confined.go_on().ready().process.communicate(timeout=TIMEOUT_S)
    assert len(allocations(confined.listener.settle()[1], 7801)) == 1


def test_the_programs_that_follow_in_another_network_are_recorded(confine):
    confined = confine("exec no_new_privs", wrapper=["unshare", "--net"]).ready()
    assert sorted(os.listdir(f"/proc/{confined.process.pid}/fd")) == ["0", "1", "2"]
    wrapper, first, second = confined.end()
    assert wrapper.goodbye.cause == first.goodbye.cause == pb.Goodbye.CAUSE_EXEC
    assert_whole(second, 1)


@pytest.mark.parametrize("wrapper", [["unshare", "--net", "--fork"],
                                     ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]])
def test_a_child_in_another_network_names_that_as_the_cause(heapwire, wrapper):
    done = heapwire.record(*wrapper, title("confined"), flags=["--children"])
    assert done.stdout == "ok\n"
    assert "the title is in a network namespace" in done.stderr and "no collector" not in done.stderr


def test_a_program_that_would_be_killed_for_its_agent_starts_without(rig):
    done = run(title("confined"), "deny", "exec", **rig.settings(CALLS="socket"))
    assert done.stdout == "ok\n" and "seccomp filter" in done.stderr
    assert rig.listener.settle()[0].goodbye.cause == pb.Goodbye.CAUSE_EXEC


@pytest.mark.parametrize("wrapper", [
    ["setpriv", "--reuid=0", "--regid=65534", "--clear-groups", "--bounding-set=-all", "--inh-caps=-all", "--nnp"],
    ["unshare", "--map-root-user", "--mount", "--net"],
    ["nsenter", "--mount=/proc/self/ns/mnt"]])
def test_a_title_behind_a_real_wrapper_has_a_complete_session(heapwire, wrapper):
    assert heapwire.record(*wrapper, title("confined")).stdout == "ok\n"
    info = heapwire.json("info")
    assert (info["complete"], info["end_cause"]) == (True, "exit")
    assert heapwire.json("allocations", "--min-size", 7800, "--max-size", 7800)["allocations"]


def test_the_user_is_told_why_a_session_ended(heapwire):
    heapwire.record(title("confined"), "allow", env={"CALLS": TITLES_CALLS})
    info = heapwire.json("info")
    assert info["end_cause"] == "confined" and any("seccomp filter" in warning for warning in info["warnings"])


def test_without_hooks_the_sender_gives_up_capabilities_soon_after_the_title(confine):
    confined = confine("ambient", name="confined_static", LD_PRELOAD=None).ready()
    wait_until(lambda: len({privileges(task)["CapPrm"] for _, task in threads(confined.process)}) == 1, "it to follow")
    capture, = confined.end()
    assert capture.goodbye.cause == pb.Goodbye.CAUSE_EXIT


def test_without_hooks_a_filter_ends_the_session_and_the_sender_soon_after(confine):
    confined = confine("allow", name="confined_static", LD_PRELOAD=None, CALLS=TITLES_CALLS).ready()
    wait_until(lambda: len(os.listdir(f"/proc/{confined.process.pid}/task")) == 1, "the sender to end")
    capture, = confined.end()
    assert capture.goodbye.cause == pb.Goodbye.CAUSE_CONFINED and "did not see" in capture.notices[-1]


def test_an_exit_through_syscall_has_its_goodbye(rig):
    assert rig.record("confined", "bare_exit", status=5).goodbye.status.exit_code == 5


def test_random_filters_give_the_results_that_the_kernel_does():
    assert run(title("bpf")).stdout == "300 of 300\n"
