"""Recording to a file: the session that comes of it, and what the title can do meanwhile. title.c has the steps."""
import os
import resource
import shutil
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness import paths, wait_until
from harness.cli import TIMEOUT_S, Heapwire, allocator, names, totals
from harness.recordings import LAUNCHER, record

STATUS = 7
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
OWN_SIZES = ("--min-size", 7001, "--max-size", 7101)
launch = Heapwire((LAUNCHER,))


@pytest.fixture
def title():
    return paths.program("offline_title")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "game.hwr"


def kept_count(heapwire, session="latest"):
    answer = heapwire.json("unfreed", session, "--allocator", "heap", "--min-size", 7001, "--max-size", 7001)
    return sum(entry["unfreed_count"] for entry in answer["allocators"])


def files_beside(file):
    return sorted(path.name for path in file.parent.glob(file.name + "*"))


def facts(heapwire, session):
    """All that does not depend on addresses or times."""
    info = heapwire.json("info", session)
    tags = heapwire.json("tags", session, *OWN_SIZES)["tags"]
    stacks = heapwire.json("unfreed", session, *OWN_SIZES)["stacks"]
    return {**{key: info[key] for key in ("name", "program", "arguments", "labels", "complete", "caveats", "warnings",
                                          "end_cause", "exit_code", "capture", "frame_count", "lost_event_count")},
            "marks": [mark["name"] for mark in info["marks"]],
            "snapshots": [(snapshot["number"], snapshot["cause"]) for snapshot in info["snapshots"]],
            "pool": totals(allocator(info, "custom:7")), "virtual": totals(allocator(info, "virtual")),
            "tags": [(tag["tag"], totals(tag)) for tag in tags],
            "stacks": [(entry["stack"], totals(entry)) for entry in stacks],
            "leaks": heapwire.json("leaks", session, *OWN_SIZES)["allocators"]}


def test_the_session_has_the_titles_own_arithmetic_and_all_that_the_link_gives(heapwire, title, file):
    before_ns = time.time_ns()
    done = record(file, title, "work", flags=("--label", "build=12"), status=STATUS)
    after_ns = time.time_ns()
    assert done.stdout == "" and done.stderr.count("\n") == 1 and done.stderr.endswith("heapwire import game.hwr\n")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    info = heapwire.json("import", file)
    assert info == heapwire.json("info")
    assert (info["complete"], info["warnings"], info["frame_count"]) == (True, [], 10)
    assert before_ns <= int(info["started_unix_ns"]) <= after_ns
    assert totals(allocator(heapwire.json("unfreed", *OWN_SIZES), "heap")) == {
        "allocation_count": 9010, "allocated_bytes": 3000 * (7001 + 7002 + 7003) + 10 * 7101,
        "unfreed_count": 3010, "unfreed_bytes": 3000 * 7001 + 10 * 7101}
    assert allocator(info, "custom:7")["unfreed_bytes"] == 750
    assert allocator(info, "virtual")["unfreed_bytes"] == 5 << 16
    lost, = heapwire.json("leaks")["stacks"]
    assert (names(lost["stack"])[:2], lost["lost_bytes"]) == (["lose", "work"], 10 * 7101)

    heapwire.record(title, "work", flags=("--label", "build=12"), status=STATUS)
    assert facts(heapwire, 1) == facts(heapwire, 2)


def test_symbols_are_found_by_build_id_and_not_through_a_process_that_has_the_recorded_id(heapwire, title, file, spawn):
    (file.parent / "kit").mkdir()
    copy = shutil.copy(title, file.parent / "kit")
    running = spawn(copy, "keep", "pause", env={"HEAPWIRE_OUTPUT": file}, **PIPES)
    assert running.stdout.readline() == "ok\n"
    os.unlink(copy)

    def innermost(*flags):
        heapwire("import", file, *flags)
        return [entry["stack"][0] for entry in heapwire.json("unfreed", *OWN_SIZES)["stacks"]]
    frame, = wait_until(innermost, "the blocks")
    assert "line" not in frame
    frame, = innermost("--symbols", title.parent)
    assert (frame["name"], Path(frame["file"]).name) == ("keep", "title.c")


def test_a_killed_title_leaves_what_it_did_a_moment_before(heapwire, title, file, spawn):
    launcher = spawn(LAUNCHER, "--output", file, "--", title, "keep", "pause", **PIPES)
    assert launcher.stdout.readline() == "ok\n"
    wait_until(lambda: heapwire("import", file) and kept_count(heapwire) == 10, "the blocks")
    info = heapwire.json("info")
    assert (info["end_cause"], info["caveats"]) == ("recording_cut", ["cut_short"])
    os.kill(info["process_id"], signal.SIGKILL)
    assert launcher.wait(TIMEOUT_S) == 128 + signal.SIGKILL
    info = heapwire.json("import", file)
    assert (info["complete"], info["end_cause"], info["signal"]) == (False, "killed", 9)
    assert kept_count(heapwire) == 10


def test_a_crash_is_recorded_whole(heapwire, title, file):
    record(file, title, "keep", "abort", status=128 + signal.SIGABRT,
           preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)))
    info = heapwire.json("import", file)
    assert (info["complete"], info["signal"], kept_count(heapwire)) == (True, 6, 10)


def test_a_sample_is_imported_as_one(heapwire, title, file):
    record(file, title, "flood", flags=("--sample", "512KiB"), status=STATUS, env={"HEAPWIRE_SAMPLE_SEED": 1})
    info = heapwire.json("import", file)
    heap = allocator(info, "heap")
    assert (info["complete"], info["sample_bytes"]) == (True, 512 << 10)
    assert abs(heap["allocated_bytes"] - 300_000 * 8499.5) < 3 * heap["allocated_bytes_error"]


@pytest.mark.parametrize("on_kit, on_import", [(("--keep", "4MiB"), ()), (("--keep", "1h"), ("--keep", "4MiB"))])
def test_a_window_folds_the_session_and_leaves_what_is_live_exact(heapwire, title, file, on_kit, on_import):
    record(file, title, "keep", *["flood"] * 10, "keep", flags=on_kit, status=STATUS)
    info = heapwire.json("import", file, *on_import)
    assert (info["complete"], info["caveats"], len(info["snapshots"])) == (True, ["folded"], 1)
    stacks = heapwire.json("unfreed", "--filter", "keep_ten")["stacks"]
    assert sum(entry["unfreed_bytes"] for entry in stacks) == 20 * 7001


class TestFiles:
    def test_the_launcher_runs_nothing_over_a_file_that_exists_or_cannot_be_made(self, file):
        file.write_text("precious")
        done = record(file, "echo", "ran", status=3)
        assert (done.stdout, file.read_text()) == ("", "precious") and "it exists" in done.stderr
        assert "No such file or directory" in record(file.parent / "none/game.hwr", "echo", "ran", status=3).stderr

    def test_the_agent_takes_another_name_and_says_so(self, heapwire, title, file, spawn):
        file.symlink_to("elsewhere")
        running = spawn(title, "keep", env={"HEAPWIRE_OUTPUT": file}, **PIPES)
        other = f"{file}.{running.pid}"
        assert running.communicate() == ("", f"heapwire: recording to {other}, because {file} exists\n")
        assert not file.exists() and heapwire.json("import", other)["complete"]

    def test_a_title_runs_on_if_the_agent_cannot_make_the_file(self, title, file):
        done = Heapwire((title,))("work", env={"HEAPWIRE_OUTPUT": file / "x"}, status=STATUS)
        assert done.stderr == f"heapwire: not recording: cannot write to {file}/x: No such file or directory\n"

    def test_a_program_that_cannot_load_the_agent_leaves_no_file(self, file):
        assert "nothing was recorded" in record(file, "/sbin/ldconfig", "--version").stderr
        assert files_beside(file) == []

    @pytest.mark.parametrize("has_launcher", [True, False])
    def test_one_file_has_each_program_of_a_process_whatever_folder_it_is_in(self, heapwire, title, file, has_launcher):
        steps = (title, "keep", "fail_exec", "chdir", "exec", "keep", "keep")
        if has_launcher:
            record(file.name, *steps, cwd=file.parent, status=STATUS)
        else:
            Heapwire(steps)(env={"HEAPWIRE_OUTPUT": file.name}, cwd=file.parent, status=STATUS)
        done = heapwire("import", file)
        assert done.stdout.startswith("Session 2 ") and "session 1 has offline_title" in done.stderr
        assert [(s["complete"], s["end_cause"], kept_count(heapwire, s["id"]))
                for s in heapwire.json("sessions")["sessions"]] == [(True, "exec", 10), (True, "exit", 20)]
        assert files_beside(file) == [file.name]

    def test_a_child_writes_nothing_by_default(self, heapwire, title, file):
        record(file, title, "fork", "keep", status=STATUS)
        info = heapwire.json("import", file)
        assert (info["complete"], info["unrecorded_child_count"], kept_count(heapwire)) == (True, 1, 10)
        assert files_beside(file) == [file.name]

    def test_each_recorded_child_has_a_file_of_its_own(self, heapwire, title, file):
        done = record(file, title, "keep", "fork", "keep", "exec", "keep", env={"HEAPWIRE_CHILDREN": 1}, status=STATUS)
        own, childs = files_beside(file)
        info = heapwire.json("import", file.parent / childs)
        assert (childs, info["complete"], kept_count(heapwire)) == (f"{own}.{info['process_id']}", True, 10)
        assert heapwire.json("import", file)["complete"] and done.stderr.count("\n") == 1

    def test_with_only_the_first_such_program_has_the_name_itself(self, heapwire, title, file):
        record(file, "sh", "-c", '"$0" keep; "$0" keep keep; true', title, env={"HEAPWIRE_ONLY": title.name})
        counts = [heapwire("import", file.parent / name) and kept_count(heapwire) for name in files_beside(file)]
        assert counts == [10, 20]


class TestSettings:
    def test_a_file_and_a_collector_are_not_both_options(self, file):
        assert "not both" in record(file, "true", flags=("--collector", "127.0.0.1:1"), status=2).stderr
        assert "needs a collector" in record(file, "true", flags=("--capture", "none"), status=2).stderr

    def test_an_option_wins_over_the_other_variable_and_of_two_variables_the_file(self, server, title, file):
        both = {**server.agent_env, "HEAPWIRE_OUTPUT": file}
        launch("--collector", server.address, "--", title, env=both, status=STATUS)
        server.cli.record(title, env=both, status=STATUS)
        assert files_beside(file) == []
        for command in launch("--", title, env=both, status=STATUS), Heapwire((title,))(env=both, status=STATUS):
            assert "collector" not in command.stderr
        assert len(files_beside(file)) == len(server.cli.json("sessions")["sessions"]) == 2

    @pytest.mark.parametrize("name", ["offline_title", "offline_title_static"])
    def test_heapwire_start_takes_a_file_and_keeps_the_token_out_of_it(self, heapwire, file, name):
        token = "0123456789abcdef" * 2
        done = Heapwire((paths.program(name),))("start", f"HEAPWIRE_OUTPUT={file}", "work", status=STATUS,
                                                env={"HEAPWIRE_TOKEN": token})
        info = heapwire.json("import", file)
        assert (done.stderr, info["complete"], allocator(info, "custom:7")["unfreed_bytes"]) == ("", True, 750)
        assert [snapshot["cause"] for snapshot in info["snapshots"]] == ["title", "exit"]
        content = subprocess.run(["zstd", "-dc", file], capture_output=True, check=True).stdout
        assert b"Particles" in content and token.encode() not in content

    def test_a_running_title_is_attached_to_again_and_again(self, heapwire, title, file, spawn):
        running = spawn(title, "pause", "keep", "pause", "keep", "keep", "pause", **PIPES)
        assert running.stdout.readline() == "ok\n"
        for count in 10, 20:
            launcher = spawn(LAUNCHER, "--output", f"{count}.hwr", "--attach", running.pid, cwd=file.parent, **PIPES)
            assert launcher.stderr.readline().endswith(f"{count}.hwr, until Ctrl-C\n")
            print(file=running.stdin, flush=True)
            assert running.stdout.readline() == "ok\n"
            launcher.send_signal(signal.SIGINT)
            assert "heapwire import" in launcher.communicate()[1] and launcher.returncode == 0
            info = heapwire.json("import", file.parent / f"{count}.hwr")
            assert (info["end_cause"], info["caveats"], kept_count(heapwire)) == ("stopped", ["began_late"], count)
        assert (*running.communicate(), running.returncode) == ("", "", STATUS)

    def test_a_title_with_mounts_of_its_own_has_the_file_among_those(self, heapwire, title, tmp_path, spawn):
        disk = tmp_path / "disk"
        disk.mkdir()
        running = spawn("unshare", "--mount", *(() if os.geteuid() == 0 else ("--map-root-user",)), "sh", "-c",
                        'mount -t tmpfs tmpfs "$0" && exec "$1" pause', disk, title, **PIPES)
        assert running.stdout.readline() == "ok\n"
        path = f"/proc/{running.pid}/root{disk}/game.hwr"
        assert f" to {path}. " in launch("--output", disk / "game.hwr", "--attach", running.pid, "--for", "1ms").stderr
        assert heapwire.json("import", path)["complete"] and not list(disk.iterdir())


class TestHooks:
    def test_names_are_found_among_the_titles_own_symbols(self, heapwire, file):
        hooks = ("1:alloc:game::Pool::Take:2", "1:free:Give:2", "2:alloc:plain_take:1",
                 "3:alloc:_ZN4game4Pool6EitherEmi:2")
        record(file, paths.program("offline_engine"), flags=[f"--hook={hook}" for hook in hooks])
        info = heapwire.json("import", file)
        assert info["complete"]
        assert [(entry["allocated_bytes"], entry["unfreed_bytes"]) for entry in
                (allocator(info, f"custom:{number}") for number in (1, 2, 3))] == [(1300, 1000), (70, 70), (20, 20)]

    @pytest.mark.parametrize("function, cause", [
        ("Pool::Either", "is ambiguous: with --output, give one symbol, such as _ZN4game4Pool6EitherEm"),
        ("Pool::Either(unsigned long)", "only a collector can read"), ("Absent", "needs a collector")])
    def test_one_that_needs_a_collector_says_so(self, heapwire, file, function, cause):
        done = record(file, paths.program("offline_engine"), flags=("--hook", f"1:alloc:{function}:2"))
        info = heapwire.json("import", file)
        assert "--hook" in done.stderr and not info["complete"] and cause in " ".join(info["warnings"])


class TestHardship:
    def check_early_end(self, heapwire, file, done, cause):
        assert done.stderr.count(cause) == 2, "the agent and the launcher each say it"
        info = heapwire.json("import", file)
        assert (info["complete"], info["end_cause"], info["exit_code"]) == (False, "recording_cut", STATUS)
        assert cause in info["warnings"][0] and kept_count(heapwire) == 10
        assert files_beside(file) == [file.name]

    def run_into_limit(self, heapwire, launcher, file):
        """The first blocks have a chunk of their own once they can be imported."""
        assert launcher.stdout.readline() == "ok\n"
        wait_until(lambda: heapwire("import", file) and kept_count(heapwire) == 10, "the blocks")
        done = subprocess.CompletedProcess([], 0, *launcher.communicate("\n", TIMEOUT_S))
        assert launcher.returncode == STATUS
        return done

    def test_a_limit_on_file_sizes_ends_the_recording_and_not_the_title(self, heapwire, title, file, spawn):
        launcher = spawn(LAUNCHER, "--output", file, "--", title, "keep", "pause", "flood", **PIPES,
                         preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)))
        self.check_early_end(heapwire, file, self.run_into_limit(heapwire, launcher, file), "limit on sizes")

    def test_so_does_a_full_disk(self, heapwire, title, tmp_path, spawn):
        disk = tmp_path / "disk"
        disk.mkdir()
        is_root = os.geteuid() == 0
        holder = spawn("unshare", "--mount", *(() if is_root else ("--map-root-user",)), "sh", "-c",
                       'mount -t tmpfs -o size=200k tmpfs "$0" && echo ready && exec cat', disk, **PIPES)
        assert holder.stdout.readline() == "ready\n"
        user = () if is_root else ("--user", "--preserve-credentials")
        launcher = spawn("nsenter", "--target", holder.pid, "--mount", *user, LAUNCHER, "--output", disk / "game.hwr",
                         "--", title, "keep", "pause", "flood", **PIPES)
        file = Path(f"/proc/{holder.pid}/root{disk}/game.hwr")
        self.check_early_end(heapwire, file, self.run_into_limit(heapwire, launcher, file), "No space left on device")

    def test_a_slow_disk_slows_the_title_and_loses_nothing(self, heapwire, title, file):
        slow = ("strace", "-f", "--seccomp-bpf", "-o", "/dev/null", "-e", "trace=pwrite64", "-e",
                "inject=pwrite64:delay_enter=10000")
        Heapwire(slow)(title, "flood", status=STATUS,
                       env={"HEAPWIRE_OUTPUT": file, "HEAPWIRE_BUFFER": "2MiB", "HEAPWIRE_SNAPSHOT": 0})
        info = heapwire.json("import", file)
        heap = allocator(heapwire.json("unfreed", "--min-size", 8000, "--max-size", 8999), "heap")
        assert (info["complete"], heap["allocation_count"], heap["unfreed_count"]) == (True, 300_000, 0)
        assert info["wait_ns"] > 0

    @pytest.mark.no_sanitizer
    def test_a_title_with_no_address_space_left_loses_nothing(self, heapwire, file):
        record(file, paths.program("starved"), "exhaust", status=128 + signal.SIGABRT)
        info = heapwire.json("import", file)
        assert (info["complete"], info["failed_allocations"][0]["size"]) == (True, 1 << 20)

    def test_a_title_may_close_all_of_its_descriptors(self, heapwire, title, file):
        record(file, title, "keep", "close", "keep", status=STATUS)
        assert heapwire.json("import", file)["complete"] and kept_count(heapwire) == 20

    @pytest.mark.no_sanitizer
    @pytest.mark.parametrize("ways, calls, cause", [
        ("new_user new_mounts new_network change_root", "", "exit"), ("deny", "sendto recvfrom", "exit"),
        ("deny", "pwrite64", "confined")])
    def test_a_title_may_confine_itself(self, heapwire, file, ways, calls, cause):
        record(file, paths.program("agent_confined"), *ways.split(), env={"CALLS": calls})
        assert heapwire.json("import", file)["end_cause"] == cause
