"""`heapwire run`: the program starts as it would without it, and the user learns what was recorded."""
import os
import pty
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest
from cli_support import compile_c
from harness import cli, paths, wait_until

WAITS = "import time; print('ready', flush=True); time.sleep(120)"


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def test_stdin_stdout_arguments_and_status_are_the_programs(heapwire):
    commands = 'read line; echo "$line|$1|$2"; exit 7'
    done = heapwire("run", "sh", "-c", commands, "sh", "--help", "", input="hi\n", status=7)
    assert done.stdout == "hi|--help|\n"
    assert heapwire.json("info", "sh")["exit_code"] == 7


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGKILL])
def test_death_by_signal_gives_128_plus_its_number(heapwire, number):
    await_session = 'until "$0" info >/dev/null 2>&1; do sleep 0.01; done'
    done = heapwire.record("sh", "-c", f"ulimit -c 0; {await_session}; kill -{int(number)} $$", paths.HEAPWIRE,
                           status=128 + number)
    assert f"signal {int(number)}" in done.stderr
    assert heapwire.json("info")["signal"] == number


def test_summary_has_the_totals_and_commands_that_work(tmp_path):
    command = cli.Heapwire()
    summary = command("run", "--store", tmp_path / "my store", "--name", "demo", paths.DEMO).stderr
    assert re.search(r"Session 1 \(demo\): .* complete\n", summary) and re.search(r"virtual +1\.37 GiB", summary)
    suggested = [shlex.split(line) for line in re.findall(r" heapwire (.*)", summary)]
    answers = {words[0]: command(*words).stdout for words in suggested}
    assert re.search(r"1\.37 GiB .* Process > LeakMemorySometimes", answers["tree"])
    assert "Title allocators by id" in answers["tree"] and "1,468,006,400" in answers["unfreed"]
    leak = re.search(r"heapwire tree (.*--allocator virtual --from.*)", answers["counters"])[1]
    assert cli.allocator(command.json("tree", *shlex.split(leak)), "virtual")["unfreed_bytes"] == 280 * 5 * 2**20


def test_options_become_the_agents_environment(heapwire):
    flags = "--capture custom,heap --children --no-free-stacks --label a=1 --label b=2".split()
    output = heapwire.record("sh", "-c", "echo $$; env -0", flags=flags, env={"HEAPWIRE_ONLY": "stale"}).stdout
    pid, listing = output.split("\n", 1)
    variables = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
    expected = {"NAME": "sh", "CAPTURE": "heap,custom", "CHILDREN": "1", "FREE_STACKS": "0", "LABELS": "a=1\nb=2\n",
                "ROOT_PID": pid, "ONLY": None}
    assert {key: variables.get(f"HEAPWIRE_{key}") for key in expected} == expected


def test_descriptors_limits_mask_and_ignored_signals_are_inherited(heapwire, tmp_path):
    probe = compile_c(tmp_path / "probe", r"""
        #include <fcntl.h>
        #include <signal.h>
        #include <stdio.h>
        #include <sys/resource.h>
        int main(void) {
            sigset_t mask; struct sigaction action; struct rlimit files;
            sigprocmask(SIG_BLOCK, NULL, &mask);
            getrlimit(RLIMIT_NOFILE, &files);
            printf("%ld", (long)files.rlim_cur);
            for (int i = 1; i < 32; i++)
                printf(" %d%d", sigismember(&mask, i), !sigaction(i, 0, &action) && action.sa_handler);
            for (int fd = 0; fd < 200; fd++) if (fcntl(fd, F_GETFD) >= 0) printf(" fd%d", fd);
            return 5;
        }""", "-static")  # So that the agent's own descriptors and handlers stay out of the picture.

    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    native = subprocess.run([probe], capture_output=True, text=True, preexec_fn=prepare)
    assert heapwire.record(probe, preexec_fn=prepare, status=5).stdout == native.stdout


def test_an_existing_preload_stays_in_force(heapwire, tmp_path):
    library = compile_c(tmp_path / "other.so", "int geteuid(void) { return 4321; }", "-shared", "-fPIC")
    env = {"LD_PRELOAD": library}
    assert heapwire.record("id", "-u", env=env).stdout == "4321\n"
    assert heapwire.json("info")["event_count"] > 0


@pytest.mark.parametrize("folder", ["my tools", "c:d", "$LIB"])
def test_the_agent_is_found_under_any_prefix_and_through_a_link(store, tmp_path, folder):
    for source in paths.HEAPWIRE, paths.AGENT:
        (tmp_path / folder / source.parent.name).mkdir(parents=True)
        shutil.copy(source, tmp_path / folder / source.parent.name)
    (tmp_path / "link").symlink_to(tmp_path / folder / "bin" / "heapwire")
    moved = cli.Heapwire((tmp_path / "link",), HEAPWIRE_STORE=store)
    assert "ld.so" not in moved.record("sh", "-c", "ls /; true", flags=["--only", "ls"]).stderr
    assert moved.json("info", "ls")["event_count"] > 0


def test_a_missing_agent_is_named(store, tmp_path):
    (tmp_path / "bin").mkdir()
    alone = cli.Heapwire((shutil.copy(paths.HEAPWIRE, tmp_path / "bin"),), HEAPWIRE_STORE=store)
    assert f"{tmp_path}/lib/libheapwire.so" in alone.record("true", status=3).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_is_passed_on_and_the_session_is_finished(heapwire, store, spawn, number):
    run = spawn(paths.HEAPWIRE, "run", "--store", store, sys.executable, "-c", WAITS, stdout=subprocess.PIPE,
                preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    with run.stdout:
        assert run.stdout.readline() == b"ready\n"
        run.send_signal(number)
        assert run.wait(60) == 128 + number
    assert heapwire.json("info")["complete"]


def test_ctrl_c_reaches_the_program_once(heapwire, store, spawn):
    counts = ("import signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print('ready', flush=True);"
              "signal.sigwaitinfo([2]); sys.exit(2 if signal.sigtimedwait([2], 0.3) else 1)")
    keyboard, terminal = pty.openpty()
    run = spawn("setsid", "--ctty", paths.HEAPWIRE, "run", "--store", store, sys.executable, "-c", counts,
                stdin=terminal, stdout=subprocess.PIPE)
    with run.stdout, open(keyboard, "wb", 0) as keys, open(terminal):
        assert run.stdout.readline() == b"ready\n"
        keys.write(b"\x03")
        assert run.wait(60) == 1
    assert heapwire.json("info")["complete"]


@pytest.mark.parametrize("name, status, cause", [
    ("nonesuch", 127, "not found in PATH"),
    ("orphan", 127, "did you mean ./orphan?"),
    ("./orphan", 127, "interpreter"),
    ("./data", 126, "Permission denied"),
    ("./", 126, "Is a directory"),
])
def test_a_program_that_cannot_start_gets_a_shells_status(heapwire, tmp_path, name, status, cause):
    script(tmp_path / "orphan", "#!/no/such/shell\n")
    (tmp_path / "data").touch()
    error = heapwire.record(name, status=status, cwd=tmp_path).stderr
    assert cause in error and error.count("\n") == 1


def test_a_script_without_a_first_line_runs_as_in_a_shell(heapwire, tmp_path):
    assert heapwire.record(script(tmp_path / "bare", "echo $1\n"), "hi").stdout == "hi\n"


def test_a_static_program_runs_and_the_cause_is_named(heapwire, tmp_path):
    static = compile_c(tmp_path / "game", "int main(void) { return 4; }", "-static")
    assert re.search("statically linked.*Link it dynamically", heapwire.record(static, status=4).stderr)


def test_a_foreign_architecture_is_named(heapwire, tmp_path):
    image = bytearray(paths.DEMO.read_bytes())
    image[18:20] = (75).to_bytes(2, "little")  # EM_VAX
    (tmp_path / "game").write_bytes(image)
    (tmp_path / "game").chmod(0o755)
    assert "another architecture" in heapwire.record(tmp_path / "game", status=126).stderr


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file to another user")
def test_a_setuid_program_is_named(heapwire, tmp_path):
    game = shutil.copy("/bin/true", tmp_path / "game")
    os.chown(game, 65534, -1)
    os.chmod(game, 0o4755)
    assert "setuid" in heapwire.record(game).stderr


def test_unrecorded_children_are_reported_with_the_flags_for_them(heapwire):
    summary = heapwire.record("sh", "-c", "/bin/true; /bin/true; :").stderr
    assert "2 child processes ran unrecorded" in summary and "--children" in summary and "--only" in summary


def test_only_with_no_such_process_says_so(heapwire):
    assert "no process named game" in heapwire.record("true", flags=["--only", "game"]).stderr


def test_only_does_not_deny_an_agent_that_has_named_its_obstacle(heapwire):
    errors = " ".join(heapwire.record("true", flags=["--only", "true"], env={"HEAPWIRE_BUFFER": "lots"}).stderr.split())
    assert "HEAPWIRE_BUFFER" in errors and "reached the collector. If no line above says why, check" in errors


def test_status_is_the_programs_when_the_collector_dies(server, spawn):
    run = spawn(paths.HEAPWIRE, "run", "sh", "-c", "echo ready; read line; exit 9", env=server.agent_env,
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert run.stdout.readline() == "ready\n"
    server.kill()
    assert "may be incomplete" in run.communicate("\n", timeout=60)[1]
    assert run.returncode == 9


def test_a_waiting_title_is_driven_from_another_command(heapwire, store, spawn):
    assert "No title is connected" in heapwire("titles").stdout
    run = spawn(paths.HEAPWIRE, "run", "--store", store, "--capture", "none", "cat", stdin=subprocess.PIPE)
    title, = wait_until(lambda: heapwire.json("titles")["titles"], "the title")
    assert (title["program"], title["session_id"]) == ("cat", None)
    assert f"heapwire start {title['id']}" in heapwire("titles").stdout

    started = heapwire.json("start", "cat", "--name", "first", "--capture", "heap")
    assert (started["live"], started["capture"]) == (True, ["heap"])
    heapwire("mark", "first", "boss")
    assert "complete" in heapwire("stop", "first").stdout
    heapwire("rename", "first", "second")
    assert [mark["name"] for mark in heapwire.json("wait", "second")["marks"]] == ["boss"]
    run.stdin.close()
    assert run.wait(60) == 0
    heapwire("delete", "second")
    assert "no sessions" in heapwire("sessions").stdout
