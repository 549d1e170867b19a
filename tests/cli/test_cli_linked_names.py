"""A title goes by the name that it was started by, such as a symbolic link's, as well as by its file's."""
import shutil
import subprocess
import time

import pytest
from cli_support import compile_c
from harness import paths
from starting import launcher

SOURCE = "#include <stdio.h>\n#include <stdlib.h>\nint main(void) { void *volatile p = malloc(100); getchar(); }"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """`server` and `sentinel` are links to `engine`, and `next/server` to a later build of it."""
    folder = tmp_path_factory.mktemp("programs")
    (folder / "next").mkdir()
    shutil.copy(compile_c(folder / "engine", SOURCE), folder / "next/engine-2")
    for link, target in ("server", "engine"), ("sentinel", "engine"), ("next/server", "engine-2"):
        (folder / link).symlink_to(target)
    return folder


@pytest.fixture
def wait_for_start(server, spawn, folder):
    def start(*names):
        for name in names:
            spawn(folder / name, stdin=subprocess.PIPE,
                  env={"LD_PRELOAD": paths.AGENT, "HEAPWIRE_CAPTURE": "none", **server.agent_env})
        deadline = time.monotonic() + 60
        while len(titles := server.cli.json("titles")["titles"]) < len(names):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return titles
    return start


@pytest.mark.parametrize("word", ["server", "engine"])
def test_start_finds_it_by_either_name(server, wait_for_start, word):
    (title,) = wait_for_start("server")
    assert (title["program"], title["started_as"]) == ("engine", "server")
    assert " server " in server.cli("titles").stdout
    session = server.cli.json("start", word)
    assert (session["name"], session["program"], session["started_as"]) == ("server", "engine", "server")


def test_start_tells_apart_the_programs_that_share_a_file(server, wait_for_start):
    wait_for_start("server", "sentinel", "engine")
    assert [server.cli.json("start", word)["started_as"] for word in ("engine", "sentinel", "server")] == [
        None, "sentinel", "server"]


def test_it_is_the_sessions_default_name(server, folder):
    launcher(server)(folder / "server")
    assert server.cli.json("wait")["name"] == "server"
    server.cli.record("sh", "-c", '"$0"; :', folder / "server", flags=["--children", "--name", "all"])
    assert server.cli.json("info", "all/server")["program"] == "engine"


@pytest.mark.parametrize("word, names", [("server", ["server"]), ("engine", ["sentinel", "server"])])
def test_only_takes_either_name(heapwire, folder, word, names):
    heapwire.record("sh", "-c", "$0/server; $0/sentinel", folder, flags=["--only", word])
    assert sorted(session["started_as"] for session in heapwire.json("sessions")["sessions"]) == names


@pytest.mark.parametrize("other, differs", [("next/server", False), ("engine", False), ("sentinel", True)])
def test_check_knows_whether_the_baseline_is_of_the_same_program(heapwire, folder, other, differs):
    heapwire.record(folder / "server", flags=["--name", "old"])
    heapwire.record(folder / other, flags=["--name", "new"])
    done = heapwire("check", "new", "--baseline", "old", "--max-growth", "heap=0")
    assert ("the baseline is of the program" in " ".join((done.stdout + done.stderr).split())) == differs


def test_check_knows_a_wrapper_by_its_link(heapwire, tmp_path):
    """As where one file is all of coreutils."""
    compile_c(tmp_path / "utilities", '#include <stdlib.h>\nint main(void) { return system(":"); }')
    (tmp_path / "timeout").symlink_to("utilities")
    heapwire.record(tmp_path / "timeout")
    done = heapwire("check", "--max-peak", "heap=1GiB", status=3)
    assert "--allow-wrapper" in done.stdout + done.stderr
