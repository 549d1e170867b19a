"""A program that cannot load the agent runs as it does without heapwire, and the cause is named."""
import shutil
import subprocess

import pytest
from cli_support import compile_c
from harness import paths, sysroots
from harness.cli import allocator
from starting import LAUNCHER, WAYS, build_programs, launcher, recorded, script

pytestmark = pytest.mark.no_sanitizer

# Without headers, since there are none for i386. It becomes the program in its arguments, if there is one.
SOURCE = r"""
    int puts(const char *), fflush(void *), execv(const char *, char **);
    void exit(int), *malloc(__SIZE_TYPE__);
    int main(int argc, char **argv) {
        puts(malloc(4321) ? "ran" : "");
        fflush(0);
        if (argc > 1) execv(argv[1], argv + 1);
        exit(7);
    }"""
I386_START = r"""
    void begin(long *stack) { main(*stack, (char **)stack + 1); }
    __asm__(".globl _start\n_start: mov %esp, %eax; and $-16, %esp; sub $12, %esp; push %eax; call begin");"""
CAUSES = {"musl": "is built for musl", "i386": "is a 32-bit program", "2.12": "runs on a glibc older than 2.17"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return build_programs(tmp_path_factory.mktemp("programs"))


def build(kind, path):
    if kind == "musl":
        subprocess.run(["musl-gcc", "-x", "c", "-", "-o", path], input=SOURCE, text=True, check=True)
    elif kind == "i386":
        compile_c(path, SOURCE + I386_START, "-m32", "-nostdlib", "-no-pie", "-fno-stack-protector", "-x", "none",
                  "/usr/lib32/libc.so.6")
    else:
        compile_c(path, SOURCE, *sysroots.flags(kind))
    alone = subprocess.run([path], capture_output=True, text=True)
    assert (alone.returncode, alone.stdout, alone.stderr) == (7, "ran\n", "")
    return path


@pytest.fixture(scope="module", params=CAUSES)
def unfit(request, folder):
    """(the program, the words that name the cause)"""
    return build(request.param, folder / f"for_{request.param}"), CAUSES[request.param]


def assert_ran_with_one_line(done, words):
    assert done.stdout == "ran\n"
    (line,) = done.stderr.splitlines()
    assert line.startswith("heapwire") and words in line


def test_both_launchers_run_it_and_name_the_cause(heapwire, server, unfit):
    program, cause = unfit
    assert_ran_with_one_line(heapwire.record(program, status=7), f"{program} {cause}")
    assert_ran_with_one_line(heapwire.record(program, flags=["--only", program], status=7), f"{program} {cause}")
    assert_ran_with_one_line(launcher(server)(program, status=7), f"{program} {cause}")


def test_as_a_child_it_runs_in_silence(server, folder, unfit):
    for way in WAYS:
        done = launcher(server)(folder / "starter", way, unfit[0], status=7)
        assert (done.stdout, done.stderr) == ("ran\n", ""), way
    assert recorded(server.cli) == ["starter"] * len(WAYS)


def test_as_a_child_that_was_to_be_recorded_it_runs_and_the_cause_is_named(server, folder, unfit):
    for way in WAYS:
        done = launcher(server)(folder / "starter", way, unfit[0], env={"HEAPWIRE_CHILDREN": 1}, status=7)
        assert_ran_with_one_line(done, unfit[1])


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_behind_a_wrapper_the_cause_is_named_only_if_it_is_the_title(server, unfit, shell):
    program, cause = unfit

    def run(line, only):
        return launcher(server)(shell, "-c", line, program, env={"HEAPWIRE_ONLY": only}, status=7)
    assert_ran_with_one_line(run('exec "$0"', None), f"{program.name} {cause}")
    assert_ran_with_one_line(run('"$0"; exit $?', program.name), f"{program.name} {cause}")
    helper = run('"$0"; exit $?', "game")
    assert (helper.stdout, helper.stderr) == ("ran\n", "")


def test_a_script_counts_as_its_interpreter(server, unfit, tmp_path):
    program, cause = unfit
    done = launcher(server)(script(tmp_path / "game", f"#! {program} /nonesuch\n"), status=7)
    assert_ran_with_one_line(done, f"game has an interpreter that {cause}")


@pytest.mark.parametrize("kind", ["musl", "i386"])
def test_the_title_is_recorded_behind_a_wrapper_of_that_kind(server, folder, tmp_path, kind):
    wrapper = build(kind, tmp_path / "wrapper")
    commands = [[wrapper], [folder / "starter", "fork", wrapper], [folder / "static_starter", "fork", wrapper],
                [wrapper, folder / "starter", "fork", wrapper]]
    for command in commands:
        done = launcher(server)(*command, folder / "reporter", env={"HEAPWIRE_ONLY": "reporter"})
        assert done.stderr == "" and done.stdout.startswith("ran\n")
    assert recorded(server.cli) == ["reporter"] * len(commands)


@pytest.mark.parametrize("kind", ["musl", "i386"])
def test_it_runs_in_silence_when_it_is_started_past_the_hooks(server, folder, tmp_path, kind):
    done = launcher(server)(folder / "starter", "directly", build(kind, tmp_path / "helper"), status=7)
    assert (done.stdout, done.stderr) == ("ran\n", "")


def test_a_kit_of_only_two_files_does_no_harm_either(server, unfit, tmp_path):
    for source in LAUNCHER, paths.AGENT:
        (tmp_path / source.parent.name).mkdir()
        shutil.copy(source, tmp_path / source.parent.name)
    done = launcher(server, tmp_path / "bin/heapwire-run")(unfit[0], env={"HEAPWIRE_ONLY": "game"}, status=7)
    assert_ran_with_one_line(done, unfit[1])


@pytest.mark.parametrize("before, after", [("{other}:{agent}", "{other}"), ("{agent} {other} {agent}", "{other}"),
                                           ("{other} {other}", "{other} {other}")])
def test_a_child_keeps_the_rest_of_ld_preload(server, folder, before, after):
    names = {"other": "libm.so.6", "agent": paths.AGENT}
    done = launcher(server)("sh", "-c", 'LD_PRELOAD=$1 "$0"; :', folder / "reporter", before.format(**names))
    assert f"LD_PRELOAD={after.format(**names)}\n" in done.stdout


@pytest.mark.parametrize("way", ["exec", "system", "popen"])
def test_the_loader_stays_silent_when_the_agents_file_is_out_of_reach(server, folder, tmp_path, way):
    """As after a chroot, or a change of user."""
    agent = shutil.copy(paths.AGENT, tmp_path)
    done = subprocess.run([folder / "starter", "unlinked", way, folder / "reporter"], capture_output=True, text=True,
                          env={"LD_PRELOAD": agent, "HEAPWIRE_COLLECTOR": server.address})
    assert done.stdout.endswith("reported\n")
    cause = f"heapwire: reporter is not recorded, because it cannot read the agent, {agent}\n"
    assert done.stderr == (cause if way == "exec" else "")


def test_a_title_that_brings_glibc_2_17_is_recorded(heapwire, tmp_path):
    assert heapwire.record(build("2.17", tmp_path / "game"), status=7).stdout == "ran\n"
    assert heapwire.json("info")["complete"]
    assert allocator(heapwire.json("unfreed", "--min-size", 4321, "--max-size", 4321), "heap")["unfreed_count"] == 1
