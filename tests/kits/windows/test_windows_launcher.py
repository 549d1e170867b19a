"""`heapwire-run.exe`: an unmodified Windows program is recorded, and runs as it would without it."""
import re
import select
import shutil
import socket
import struct
import subprocess

import pytest

from harness import cli, paths
from harness.wine import build, kit_file, windows_path

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

# The blocks of launcher/engine.c and launched.c.
FREED_AT_EXIT, LEAKED_BEFORE_MAIN, LEAKED_IN_MAIN = 70001, 70002, 70003
ALL_BLOCKS = {FREED_AT_EXIT: 0, LEAKED_BEFORE_MAIN: LEAKED_BEFORE_MAIN, LEAKED_IN_MAIN: LEAKED_IN_MAIN}


@pytest.fixture
def title():
    return kit_file("tests/bin/launched.exe")


@pytest.fixture
def launcher():
    return kit_file("bin/heapwire-run.exe")


def copy(folder, *names):
    """Copies files of the kit, and returns the first."""
    folder.mkdir(parents=True, exist_ok=True)
    return [folder / shutil.copy(kit_file(name), folder) for name in names][0]


def copy_title(folder):
    return copy(folder, "tests/bin/launched.exe", "tests/bin/launched_engine.dll")


def strings(output):
    return output.decode("utf-16-le").split("\0")[:-1]


def blocks(server):
    """The unfreed bytes of each of the title's blocks, by its size."""
    assert server.cli.json("wait")["complete"]
    rows = server.cli.json("allocations", "--allocator", "heap")["allocations"]
    return {row["size"]: row["unfreed_bytes"] for row in rows if row["size"] in ALL_BLOCKS}


def line(server, rest):
    """The environment in which launching.exe runs the launcher with exactly this text after its options."""
    return {"LINE": f'"{windows_path(kit_file("bin/heapwire-run.exe"))}" --collector {server.address} {rest}'}


def patch_headers(path, offset, layout, *values):
    """Overwrites fields of a PE file. The offset is from its signature."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, struct.unpack_from("<I", data, 0x3C)[0] + offset, *values)
    path.write_bytes(data)


def test_program_is_recorded_from_its_dlls_constructors_to_their_destructors(wine, serve, title):
    server = serve(token="secret")
    done = wine.record(server, title, "exit", 7, status=7,
                       flags=("--name=Stufe 2 – 日本", "--label", "a=1", "--label=b=2", "--capture", "heap,custom"))
    assert (done.stdout, done.stderr) == ("", "")
    session = server.cli.json("wait", "Stufe 2 – 日本")
    assert (session["capture"], session["exit_code"]) == (["heap", "custom"], 7)
    assert session["labels"] == ["a=1", "b=2"]
    assert blocks(server) == ALL_BLOCKS


def test_late_loading_records_from_the_entry_point(wine, server, title):
    assert wine.record(server, title, flags=["--load-late"]).stderr == ""
    assert blocks(server) == {LEAKED_IN_MAIN: LEAKED_IN_MAIN}


def test_program_whose_imports_cannot_be_changed_is_loaded_late_with_a_note(wine, server, tmp_path):
    title = copy_title(tmp_path)
    patch_headers(title, 24 + 108, "<I", 14)  # NumberOfRvaAndSizes
    assert re.fullmatch("heapwire-run: .* as they start is not recorded: its headers .*\n",
                        wine.record(server, title).stderr)
    assert blocks(server) == {LEAKED_IN_MAIN: LEAKED_IN_MAIN}


def test_program_with_no_import_size_or_address_table_in_its_headers(wine, server, tmp_path):
    title = copy_title(tmp_path)
    patch_headers(title, 24 + 112 + 1 * 8 + 4, "<I", 0)
    patch_headers(title, 24 + 112 + 12 * 8, "<II", 0, 0)
    assert wine.record(server, title).stderr == ""
    assert blocks(server) == ALL_BLOCKS


def test_agent_works_away_from_its_preferred_address(wine, server, tmp_path):
    """Windows moves every DLL. Wine does only if the address is taken, as it is here by the title."""
    agent = kit_file("bin/heapwire.dll").read_bytes()
    (address,) = struct.unpack_from("<Q", agent, struct.unpack_from("<I", agent, 0x3C)[0] + 24 + 24)
    title = build(tmp_path / "title.exe", paths.SOURCE / "tests/kits/windows/launcher/launched.c", "-municode",
                  copy(tmp_path, "tests/bin/launched_engine.dll"), f"-Wl,--image-base={address:#x}")
    wine.record(server, title, "exit", 7, status=7)
    assert blocks(server) == ALL_BLOCKS


@pytest.mark.parametrize("folder", ["my kit; (x64)", "開発 キット"])
def test_kit_and_program_may_be_in_any_folder(wine, server, tmp_path, folder):
    launcher = copy(tmp_path / folder, "bin/heapwire-run.exe", "bin/heapwire.dll")
    title = copy_title(tmp_path / "mon jeu é")
    assert wine(launcher, windows_path(title), env=server.agent_env).stderr == ""
    assert blocks(server) == ALL_BLOCKS


def test_program_is_found_on_path_and_in_the_current_folder_without_its_extension(wine, server, tmp_path):
    title = copy_title(tmp_path / "bin").rename(tmp_path / "bin/game.v2.exe")
    (tmp_path / "game.v2").mkdir()
    on_path = {"WINEPATH": f'C:\\nonesuch;;"{windows_path(title.parent)}"'}
    assert strings(wine.record(server, "game.v2", "line", cwd=tmp_path, env=on_path, text=False).stdout) == [
        "game.v2 line"]
    wine.record(server, "game.v2", "exit", 5, cwd=title.parent, status=5)


def test_arguments_arrive_as_given(wine, server, title):
    words = ["", "a b", '"', 'say "hi"', "C:\\dir\\", "C:\\my dir\\", '\\\\"', "\t", "é日本😀", "--name", "--", "%PATH%"]
    assert strings(wine.record(server, title, "words", *words, text=False).stdout) == words


def test_command_line_arrives_to_the_letter_and_options_are_unquoted(wine, server, title):
    """Engines split the line themselves, and to some -Map="a b" is not "-Map=a b"."""
    own = f'"{windows_path(title)}"  line -Map="a b"\t\'c d\' \\\\" "" "unclosed  '
    env = line(server, r'--name "a ""b"" \"c\\"d\\e  -- ' + own)
    assert strings(wine(kit_file("tests/bin/launching.exe"), env=env, text=False).stdout) == [own]
    assert server.cli.json("wait")["name"] == r'a "b" "c\d\\e'


def test_standard_streams_are_the_programs(wine, server, title):
    data = bytes(range(256)) * 1000
    done = wine.record(server, title, "copy", input=data, text=False)
    assert (done.stdout, done.stderr) == (data, b"copied")


@pytest.mark.parametrize("arguments, exit_code", [
    ("exit 0x12345600", 0x12345600),
    ("exit 259", 259),  # STILL_ACTIVE
    ("crash", 0xC0000005),
    ("handle-ctrl-c", 42),
])
def test_exit_code_is_the_programs_in_all_its_bits(wine, server, title, arguments, exit_code):
    done = wine(kit_file("tests/bin/launching.exe"), "console", env=line(server, f'"{title}" {arguments}'))
    assert done.stderr.endswith(f"exit code {exit_code:#x}\n")
    assert blocks(server)[LEAKED_IN_MAIN] == LEAKED_IN_MAIN


def test_ctrl_c_ends_a_program_that_does_not_handle_it_as_without_the_launcher(wine, server, title):
    alone, launched = (wine(kit_file("tests/bin/launching.exe"), "console", env=env).stderr
                       for env in ({"LINE": f'"{windows_path(title)}" ctrl-c'}, line(server, f'"{title}" ctrl-c')))
    assert alone == launched and alone not in ("exit code 0x1\n", "exit code 0x2\n")
    assert blocks(server)[LEAKED_IN_MAIN] == LEAKED_IN_MAIN


def test_killing_the_launcher_ends_the_program(wine, server, title):
    with wine.start(kit_file("tests/bin/launching.exe"), "kill", env=line(server, f'"{title}" hang'),
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert select.select([process.stdout], [], [], cli.TIMEOUT_S)[0] and process.stdout.readline() == b"running\n"
        # The output ends only when the program has.
        assert process.communicate(timeout=cli.TIMEOUT_S)[0] == b""


def test_program_runs_without_a_collector(wine, launcher, title):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        done = wine(launcher, "--collector", address, title, "exit", 7, status=7)
    assert address in done.stderr and done.stderr.count("\n") == 1


@pytest.mark.parametrize("arguments, status, cause", [
    (["--capture", "heap,", "game"], 2, "--capture"),
    (["--name"], 2, "--name needs a value"),
    ([], 2, "give a program"),
    (["nonesuch-é"], 127, "nonesuch-é: not found in this folder or in PATH"),
    (["bin\\nonesuch.exe"], 127, "file not found"),
    ([""], 127, "not found"),
    (["x" * 30000], 127, "not found"),
    (["notes.txt"], 126, "not a Windows program"),
    (["play.BAT"], 126, "batch file"),
    (["launched_engine.dll"], 126, "it is a DLL"),
], ids=lambda value: str(value)[:30])
def test_bad_input_gets_one_line(wine, server, launcher, tmp_path, arguments, status, cause):
    copy_title(tmp_path)
    for name in "notes.txt", "play.BAT":
        (tmp_path / name).write_text("MZ is all that this has of a program.\n" * 20)
    error = wine(launcher, *arguments, env=server.agent_env, cwd=tmp_path, status=status).stderr
    assert cause in error and error.count("\n") == 1


def test_32_bit_program_is_told_apart(wine, server, tmp_path):
    (tmp_path / "old.c").write_text("int start(void) { return 0; }")
    subprocess.run(["clang", "--target=i686-w64-mingw32", "-nostdlib", "-fuse-ld=lld", "-Wl,-e,_start", "old.c", "-o",
                    "old.exe"], cwd=tmp_path, check=True)
    # Whether it then runs depends on whether this Wine has its 32-bit half.
    error = wine.record(server, "old.exe", cwd=tmp_path, status=None).stderr
    assert error.startswith("heapwire-run: old.exe is a 32-bit program")
    assert server.cli.json("sessions")["sessions"] == []


@pytest.mark.parametrize("agent, cause", [(None, "cannot find the agent"),
                                          ("tests/bin/launched_engine.dll", "cannot load the agent")])
def test_missing_or_foreign_agent_is_named(wine, server, title, tmp_path, agent, cause):
    launcher = copy(tmp_path, "bin/heapwire-run.exe")
    if agent:
        shutil.copy(kit_file(agent), tmp_path / "heapwire.dll")
    error = wine(launcher, title, env=server.agent_env, status=3).stderr
    assert f"{cause} {windows_path(tmp_path)}\\heapwire.dll" in error
