"""`heapwire-run`: a kit records an unmodified program to a collector elsewhere."""
import re
import shutil
import subprocess

import pytest
from harness import cli, paths

LAUNCHER = paths.BUILD / "bin" / "heapwire-run"


@pytest.mark.parametrize("folder", ["kit", "my kit"])
def test_the_program_is_recorded_and_keeps_its_arguments_and_status(serve, tmp_path, folder):
    for source in LAUNCHER, paths.AGENT:
        (tmp_path / folder / source.parent.name).mkdir(parents=True)
        shutil.copy(source, tmp_path / folder / source.parent.name)
    server = serve(token="secret")
    launcher = cli.Heapwire((tmp_path / folder / "bin" / "heapwire-run",), HEAPWIRE_TOKEN="secret")
    done = launcher("--collector", server.address, "--name", "kit", "--capture", "heap,custom", "--",
                    "sh", "-c", 'echo "$1|$2"; exit 7', "sh", "--name", "a b", status=7)
    assert (done.stdout, done.stderr) == ("--name|a b\n", "")
    session = server.cli.json("wait", "kit")
    assert (session["complete"], session["capture"], session["exit_code"]) == (True, ["heap", "custom"], 7)
    assert session["event_count"] > 0


@pytest.mark.parametrize("arguments, status, cause", [
    (["--capture", "heap,", "true"], 2, "--capture"),
    (["--name", "2", "true"], 2, "cannot be a name"),
    (["--collector", "", "true"], 2, "give --collector"),
    (["--nonesuch", "true"], 2, "--nonesuch"),
    (["--name"], 2, "--name needs a value"),
    ([], 2, "give a program"),
    (["nonesuch"], 127, "not found"),
])
def test_bad_input_gets_one_line(server, arguments, status, cause):
    error = cli.Heapwire((LAUNCHER,))("--collector", server.address, *arguments, status=status).stderr
    assert cause in error and error.count("\n") == 1


def test_it_needs_only_the_c_library():
    dynamic = subprocess.run(["readelf", "-d", LAUNCHER], capture_output=True, text=True, check=True).stdout
    assert set(re.findall(r"NEEDED.*\[(\w+)", dynamic)) - {"libdl", "libpthread"} == {"libc"}
