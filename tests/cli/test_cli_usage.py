"""Help, options, errors and exit statuses."""
import os
import re
import shlex
import shutil
import socket
import subprocess

import pytest
from cli_support import ScriptedCollector, answering, status
from harness import cli, paths
from harness.fake_agent import FakeAgent
from harness.wire import pb

COMMANDS = re.findall(r"^ +COMMAND\((\w+)\)", (paths.SOURCE / "tools/cli/commands/table.c").read_text(), re.M)


def error_line(done):
    assert done.stdout == ""
    assert re.fullmatch(r"heapwire: [^\n]+\n", done.stderr), done.stderr
    return done.stderr


@pytest.fixture
def recorded(server):
    with FakeAgent(server.address) as agent:
        session = agent.begin("level")
        agent.heap_alloc(3 * 10**9, 0x1000, 64)
        agent.end()
    return server.cli.json("wait", session)


def test_version_is_the_projects(heapwire):
    header = (paths.SOURCE / "agent/include/heapwire.h").read_text()
    version = ".".join(re.findall(r"#define HEAPWIRE_VERSION_(?:MAJOR|MINOR|PATCH) (\d+)", header))
    assert heapwire("--version").stdout == f"heapwire {version}\n"


def test_help_lists_every_command_and_no_command_is_wrong_usage(heapwire):
    overview = heapwire("--help").stdout
    assert re.findall(r"^  (\w+)  ", overview, re.M) == COMMANDS
    assert heapwire(status=2).stderr == overview


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_manual_has_every_option(heapwire, command):
    page = heapwire(command, "--help").stdout
    assert re.search(rf"^Examples?:\n  heapwire {command}\b", page, re.M)
    assert heapwire("help", command).stdout == page
    manual = (paths.SOURCE / "docs" / "commands.md").read_text()
    assert re.search(rf"(heapwire |`){command}\b", manual)
    assert [option for option in re.findall(r"^  (--[\w-]+)", page, re.M) if option not in manual] == []


@pytest.mark.parametrize("line, cause", [
    ("trees", "'trees' is not a command"),
    ("tree --invrt", "--invrt: unknown option"),
    ("tree --from", "--from: missing argument"),
    ("tree --from soon", "soon"),
    ("tree --from ''", "--from: the value is empty"),
    ("tree ''", "an argument is empty"),
    ("tree a b", "unexpected argument 'b'"),
    ("tree --depth -1", "'-1' is not a whole number"),
    ("tree --sort weight", "unfreed_bytes, unfreed_count"),
    ("tree --frees --columns unfreed_bytes", "freed_bytes, free_count"),
    ("tree --frees --unfreed", "not both"),
    ("unfreed --min-size lots", "lots"),
    ("unfreed --min-size 2KiB --max-size 1KiB", "larger than --max-size"),
    ("allocations --user-data 0x10000000000000000", "64 bits"),
    ("counters --buckets 0", "from 1 to 100000"),
    ("counters --filter x", "--filter: unknown option"),
    ("show latest first", "'first' is not a whole number"),
    ("delete", "missing argument"),
    ("sessions --store a --collector 127.0.0.1:1", "not both"),
    ("start game --capture none", "needs one of"),
    ("run", "missing argument"),
    ("run --capture hep -- true", "'hep' is not one of heap, virtual, custom"),
    ("run --label nokey -- true", "KEY=VALUE"),
    ("run --symbols /no/such/folder -- true", "No such file or directory"),
    ("serve --listen nonsense:port", "nonsense:port"),
])
def test_wrong_usage_is_one_line_and_status_2(heapwire, line, cause):
    assert cause in error_line(heapwire(*shlex.split(line), status=2))


def test_range_that_ends_before_it_starts_is_wrong_usage(heapwire, recorded):
    assert "before" in error_line(heapwire("tree", "--from", "2s", "--to", "1s", status=2))


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_unknown_session_is_named_and_status_3(heapwire, recorded, flags):
    assert "nonesuch" in error_line(heapwire("tree", "nonesuch", *flags, status=3))


@pytest.mark.parametrize("command", [("sessions",), ("run", "echo", "ran")])
def test_unreachable_collector_is_named_and_status_3(heapwire, command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        line = error_line(heapwire("--collector", address, *command, status=3))
    assert address in line and "refused" in line


def test_port_in_use_is_named_and_status_3(heapwire, server):
    line = error_line(heapwire("serve", "--listen", server.address, status=3))
    assert server.address in line and "in use" in line


def test_control_codes_in_an_argument_do_not_reach_the_error(heapwire):
    assert "\x1b" not in error_line(heapwire("tree", "--from", "\x1b[2J\n", status=2))


def test_every_selection_option_reaches_the_collector_from_either_side_of_the_session():
    collector = ScriptedCollector(pb.Response(status=status()))
    collector.cli("unfreed", *"--from -5s --to=end --allocator heap --allocator custom:7 game --at peak".split(),
                  *"--filter --x --freed-from 1s --freed-to 2s --max-lifetime 16ms --min-size 1KiB".split(),
                  *"--thread 2 --thread io --user-data 0xffffffffffffffff --user-data 010".split())
    assert collector.request.session == "game"
    assert collector.request.selection == pb.Selection(
        from_time="-5s", to_time="end", at_time="peak", allocators=["heap", "custom:7"], filter="--x",
        freed_from_time="1s", freed_to_time="2s", lifetime_ns=pb.Bounds(max=16_000_000),
        size_bytes=pb.Bounds(min=1024, max=2**64 - 1), threads=["2", "io"], user_data=[2**64 - 1, 10])


@pytest.mark.parametrize("flags, expected", [
    ("", dict(limit=30)),
    ("--json", dict()),
    ("--all --reverse", dict(descending=True)),
    ("--sort Size --limit 5 --offset 10", dict(sort="SORT_SIZE", descending=True, limit=5, offset=10)),
    ("--json --sort unfreed-bytes --reverse", dict(sort="SORT_UNFREED_BYTES")),
    ("--json --sort address --unfreed", dict(sort="SORT_ADDRESS", unfreed_only=True)),
])
def test_list_options_choose_order_and_page(flags, expected):
    collector = ScriptedCollector(pb.Response(status=status()))
    collector.cli("allocations", *flags.split())
    assert collector.request.allocations == pb.AllocationsQuery(**expected)


def test_explicit_store_beats_a_collector_in_the_environment(server, recorded, tmp_path):
    assert len(server.cli.json("sessions")["sessions"]) == 1
    assert server.cli.json("sessions", "--store", tmp_path / "other")["sessions"] == []


def test_session_file_opens_despite_a_collector_in_the_environment(server, recorded, tmp_path):
    copy = shutil.copy(recorded["path"], tmp_path / "from a colleague")
    assert server.cli.json("info", copy)["name"] == "level"


def test_default_store_follows_xdg(tmp_path):
    command = cli.Heapwire(HOME=tmp_path, XDG_DATA_HOME=None)
    assert f"{tmp_path}/.local/share/heapwire " in command("sessions").stdout
    assert f"{tmp_path}/data/heapwire " in command("sessions", env={"XDG_DATA_HOME": tmp_path / "data"}).stdout


def list_into(stdout, rows):
    command = answering(allocations=[pb.Allocation(id=i + 1, allocator="heap") for i in range(rows)])
    return subprocess.run([paths.HEAPWIRE, "allocations", "--json"], env=command.environment(), stdout=stdout,
                          stderr=subprocess.PIPE, text=True, timeout=60)


@pytest.mark.parametrize("rows", [1, 5000])
def test_failed_write_to_stdout_is_status_3(rows):
    with open("/dev/full", "w") as full:
        done = list_into(full, rows)
    assert (done.returncode, done.stderr) == (3, "heapwire: cannot write to stdout: No space left on device\n")


@pytest.mark.parametrize("rows", [1, 5000])
def test_closed_pipe_ends_quietly(rows):
    reader, writer = os.pipe()
    os.close(reader)
    done = list_into(writer, rows)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("saved", [b"sesame", b"sesame\n", b"\xef\xbb\xbfsesame\r\n", b"  sesame \n\n"])
def test_token_file_reads_as_people_save_it(serve, tmp_path, saved):
    (tmp_path / "token").write_bytes(saved)
    server = serve("--token-file", tmp_path / "token")
    assert server.cli.json("sessions", env={"HEAPWIRE_TOKEN": "sesame"}) == {"sessions": []}
    assert "token" in error_line(server.cli("sessions", status=3))


@pytest.mark.parametrize("saved, cause", [(b"\n", "is empty"), (b"a\nb\n", "one line"), ("a".encode("utf-16"), "UTF-8"),
                                          (b"a" * 2000, "more than 1024 bytes")])
def test_unusable_token_file_is_refused(heapwire, tmp_path, saved, cause):
    (tmp_path / "token").write_bytes(saved)
    done = heapwire("serve", "--listen", "127.0.0.1:0", "--token-file", tmp_path / "token", status=3)
    assert cause in error_line(done)
