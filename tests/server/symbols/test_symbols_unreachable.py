"""Modules whose path leads the collector nowhere. Each title exits as soon as it has leaked."""
import os
import shutil
import subprocess

import pytest

from elf_titles import PLUGIN_BYTES, WITH_LINES, build, build_plugin, plugin_frames, stack_of
from harness import accounts, paths
from harness.cli import Heapwire, names
from harness.fake_agent import FakeAgent
from harness.wire import pb

NAMES = ["plugin_inner", "plugin_leak"]
MAX_SENT_FILE_BYTES = 4 << 20
WITHOUT_LINES = [(name, None) for name in NAMES]


def needs(*command):
    works = subprocess.run([*command, "true"], capture_output=True).returncode == 0
    return pytest.mark.skipif(not works, reason=f"`{' '.join(command)}` is not allowed here")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    build("loader.c", folder / "loader", "-ldl")
    build_plugin(folder / "plugin.so")
    build_plugin(folder / "no_id.so", "-Wl,--build-id=none")
    build_plugin(folder / "other_no_id.so", "-Wl,--build-id=none", "-Dplugin_inner=wrong_build")
    build_plugin(folder / "twin.so", "-Wl,--build-id=0x" + "12" * 20)
    for name in ("plugin.so", "no_id.so"):
        (folder / f"large_{name}").write_bytes((folder / name).read_bytes() + bytes(MAX_SENT_FILE_BYTES))
    return folder


@pytest.fixture
def plugin(built, tmp_path):
    return shutil.copy(built / "plugin.so", tmp_path)


@pytest.fixture
def far_server(serve):
    """A collector that sees no process of the title's, like one on another machine."""
    server = serve(command=("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", paths.HEAPWIRE))
    yield server
    server.kill()


def leaks(cli, *command):
    cli.record(*command)
    return cli.json("unfreed", "latest")


@pytest.mark.parametrize("step", ["memfd", "dev-fd"])
def test_a_library_from_a_memfd_has_names_and_lines(heapwire, built, plugin, step):
    answer = leaks(heapwire, built / "loader", plugin, step, "load", "call")
    assert (plugin_frames(answer), answer["warnings"]) == (WITH_LINES, [])


def test_a_program_that_deletes_itself_has_names_and_lines(heapwire, built, tmp_path):
    title = shutil.copy(built / "loader", tmp_path)
    answer = leaks(heapwire, title, title, "unlink", "own")
    frames = stack_of(answer, 5432)[:2]
    assert [(frame["name"], "line" in frame) for frame in frames] == [("take", True), ("main", True)]


@pytest.mark.parametrize("steps", ["load unlink call", "memfd load close call"])
def test_a_library_that_is_only_mapped_has_lines_for_root(heapwire, built, plugin, steps):
    mapping = next(os.scandir("/proc/self/map_files"))
    if not os.access(mapping.path, os.R_OK):
        pytest.skip("only root can open a process's mappings")
    assert plugin_frames(leaks(heapwire, built / "loader", plugin, *steps.split())) == WITH_LINES


@pytest.mark.parametrize("steps", ["load call unload unlink", "memfd load call unload close"])
def test_a_library_that_is_gone_at_once_has_names(heapwire, built, plugin, steps):
    assert [name for name, _ in plugin_frames(leaks(heapwire, built / "loader", plugin, *steps.split()))] == NAMES


@pytest.fixture
def user(built):
    """The command as an ordinary user, and a folder of that user's with the fixtures."""
    with accounts.installation() as folder:
        home = shutil.copytree(built, folder / "home")
        os.chown(home, accounts.OWNER, accounts.OWNER)
        yield Heapwire((*accounts.prefix(accounts.OWNER), folder / "bin/heapwire"), HEAPWIRE_STORE=home / "store"), home


@accounts.needs_root
@pytest.mark.parametrize("file, frames", [("plugin.so", WITH_LINES), ("no_id.so", WITH_LINES),
                                          ("large_plugin.so", WITHOUT_LINES), ("large_no_id.so", WITHOUT_LINES)])
@pytest.mark.parametrize("steps", ["load unlink call", "memfd load close call", "forbid-fcntl memfd load close call",
                                   "memfd load close unload {} memfd load close call"])
def test_a_library_that_is_only_mapped_has_names_for_any_user(user, file, frames, steps):
    cli, home = user
    assert plugin_frames(leaks(cli, home / "loader", home / file, *steps.format(home / file).split())) == frames


@pytest.mark.parametrize("second, counts", [("plugin.so", [2]), ("twin.so", [1, 1])])
def test_two_builds_of_one_name_are_two_stacks(heapwire, built, second, counts):
    steps = ["memfd", "load", "call", "unload"]
    answer = leaks(heapwire, built / "loader", built / "plugin.so", *steps, built / second, *steps)
    assert [entry["unfreed_count"] for entry in answer["stacks"] if entry["stack"][0]["name"] == NAMES[0]] == counts


@needs("unshare", "--mount", "--pid", "--fork")
@pytest.mark.parametrize("file, flags", [("plugin.so", []), ("no_id.so", []), ("plugin.so", ["--pid", "--fork"])])
def test_a_library_in_another_mount_namespace_has_names_and_lines(server, spawn, built, tmp_path, file, flags):
    shutil.copy(built / "other_no_id.so", tmp_path / "lib.so")
    script = 'mount -t tmpfs none "$1" && cp "$2" "$1/lib.so" && LD_PRELOAD="$3" exec "$4" "$1/lib.so" load call'
    title = spawn("unshare", "--mount", *flags, "sh", "-c", script, "sh", tmp_path, built / file, paths.AGENT,
                  built / "loader", env=server.agent_env)
    assert title.wait(60) == 0
    server.cli("wait", "latest")
    answer = server.cli.json("unfreed", "latest")
    assert (plugin_frames(answer), answer["warnings"]) == (WITH_LINES, [])


@needs("unshare", "--pid", "--fork", "--mount-proc")
class TestFarCollector:
    def test_a_small_memfd_has_names_and_lines(self, far_server, built, plugin):
        answer = leaks(far_server.cli, built / "loader", plugin, "memfd", "load", "close", "call")
        assert (plugin_frames(answer), answer["warnings"]) == (WITH_LINES, [])

    def test_a_large_memfd_has_names_and_gets_its_lines_from_symbolize(self, far_server, built):
        answer = leaks(far_server.cli, built / "loader", built / "large_plugin.so", "memfd", "load", "call")
        assert plugin_frames(answer) == WITHOUT_LINES
        (warning,) = answer["warnings"]
        assert "/memfd:plugin is only in the title's memory" in warning and "no lines" in warning
        far_server.cli("symbolize", "latest", "--symbols", built)
        answer = far_server.cli.json("unfreed", "latest")
        assert (plugin_frames(answer), answer["warnings"]) == (WITH_LINES, [])

    def test_a_library_outside_the_temporary_folders_has_names_once_deleted(self, far_server, built, plugin, tmp_path):
        far_server.cli.record(built / "loader", "./plugin.so", "load", "unlink", "call", cwd=tmp_path)
        assert plugin_frames(far_server.cli.json("unfreed", "latest")) == WITHOUT_LINES

    def test_builds_without_an_id_at_one_inode_keep_their_own_names(self, far_server, built, tmp_path):
        plugin = shutil.copy(built / "other_no_id.so", tmp_path / "lib.so")
        answer = leaks(far_server.cli, built / "loader", plugin, "load", "call", "unload", f"<{built / 'no_id.so'}",
                       "load", "unlink", "call")
        inner = [entry["stack"][0]["name"] for entry in answer["stacks"] if entry["unfreed_bytes"] == PLUGIN_BYTES]
        assert sorted(inner) == ["plugin_inner", "wrong_build"]

    @pytest.mark.parametrize("style", ["gnu", "sysv"])
    def test_a_stripped_library_that_is_deleted_has_its_exports(self, far_server, built, tmp_path, style):
        plugin = build_plugin(tmp_path / "plugin.so", "-s", f"-Wl,--hash-style={style}")
        answer = leaks(far_server.cli, built / "loader", plugin, "load", "unlink", "call")
        inner, outer = names(stack_of(answer, PLUGIN_BYTES)[:2])
        assert inner.startswith("plugin.so+0x") and outer == "plugin_leak"
        (warning,) = answer["warnings"]
        assert f"{plugin} is missing; only its exported functions have names" in warning

    def test_a_file_without_an_id_is_not_taken_for_the_one_that_it_replaced(self, far_server, spawn, built, tmp_path):
        shutil.copy(built / "other_no_id.so", tmp_path / "lib.so")
        script = 'mount --bind "$1" "$2" && LD_PRELOAD="$3" exec "$4" "$2" load call'
        title = spawn("unshare", "--mount", "sh", "-c", script, "sh", built / "no_id.so", tmp_path / "lib.so",
                      paths.AGENT, built / "loader", env=far_server.agent_env)
        assert title.wait(60) == 0
        far_server.cli("wait", "latest")
        answer = far_server.cli.json("unfreed", "latest")
        assert plugin_frames(answer) == WITHOUT_LINES
        assert "lib.so is of another build" in answer["warnings"][0]


def test_the_title_keeps_its_lock_on_a_library(heapwire, built, plugin):
    heapwire.record(built / "loader", plugin, "load", "lock", "call", "is-locked")


@pytest.mark.parametrize("symbols, symbol_names", [(b"\xff" * 100, b"name\0"), (b"\x12" * 48, b"no end"), (b"\1", b"")])
def test_a_table_and_a_file_that_make_no_sense_name_nothing(server, symbols, symbol_names):
    with FakeAgent(server.address) as agent:
        session = agent.begin()
        stack = agent.stack(0x10)
        agent._definitions.modules[0].MergeFrom(
            pb.ModuleLoad(inode=1, symbols=symbols, symbol_names=symbol_names, file=b"\x7fELF\2\1\1" + symbols))
        agent.heap_alloc(1, 0x1000, 64, stack=stack)
        agent.end()
    server.cli("wait", session)
    assert names(stack_of(server.cli.json("unfreed", session), 64)) == ["game+0x10"]
