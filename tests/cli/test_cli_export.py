"""`heapwire export`: each format as an independent reader sees it, and what becomes of the output file."""
import csv
import functools
import io
import os
import re
import resource
import shutil
import signal
import socket
import subprocess

import pytest

from cli_support import on_terminal
from harness import cli, paths, wait_until
from harness.fake_agent import FakeAgent
from harness.wire import Client, Peer, pb

SAMPLE_TYPES = dict(zip(("alloc_objects", "alloc_space", "inuse_objects", "inuse_space"), cli.TOTALS))
FORMATS = ("pprof", "folded", "csv", "session")
MIB = 1 << 20


@pytest.fixture(scope="module")
def demo(module_heapwire):
    module_heapwire.record(paths.DEMO)
    return module_heapwire


@functools.cache
def pprof_program():
    assert shutil.which("go"), "go is not installed: run tools/check"
    return subprocess.run(["go", "tool", "-n", "pprof"], check=True, capture_output=True, text=True).stdout.strip()


def pprof(path, *flags):
    done = subprocess.run([pprof_program(), *flags, path], capture_output=True, text=True, stdin=subprocess.DEVNULL,
                          env=cli.environment(HOME=path.parent), timeout=cli.TIMEOUT_S)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def pprof_top(path, sample_type, *flags):
    """The total, and (flat, cumulative) by function."""
    unit = ["-unit=B"] if sample_type.endswith("space") else []
    text = pprof(path, "-top", "-nodefraction=0", f"-sample_index={sample_type}", *unit, *flags)
    rows = re.findall(r"^ *(\d+)B? +\S+ +\S+ +(\d+)B? +\S+  (.*)$", text, re.M)
    return int(re.search(r"of (\d+)B? total", text)[1]), {name: (int(flat), int(cum)) for flat, cum, name in rows}


def export(heapwire, format, *flags, **options):
    return heapwire("export", "--format", format, "--output", "-", *flags, text=False, **options).stdout


def csv_rows(data, **dialect):
    return list(csv.DictReader(io.StringIO(data.decode(), newline=""), strict=True, **dialect))


@pytest.mark.parametrize("allocator, flags", [
    ("heap", []),
    ("heap", ["--at", "frame:40"]),
    ("virtual", ["--allocator", "virtual"]),
    ("custom:1", ["--allocator", "Textures", "--from", "frame:45", "--to", "frame:60", "--filter", "loadtex"]),
    ("custom:1", ["--user-data", "0x1032"]),
])
def test_pprof_shows_the_same_totals(demo, tmp_path, allocator, flags):
    demo("export", "--format", "pprof", "--output", tmp_path / "heap.pb.gz", *flags)
    expected = cli.allocator(demo.json("unfreed", *flags), allocator)
    assert expected["allocation_count"]
    for sample_type, total in SAMPLE_TYPES.items():
        assert pprof_top(tmp_path / "heap.pb.gz", sample_type)[0] == expected[total], sample_type


def test_pprof_finds_the_leak_with_its_line_and_needs_no_binary(demo, tmp_path):
    path = tmp_path / "pages.pb.gz"
    demo("export", "--format", "pprof", "--output", path, "--allocator", "virtual")
    total, functions = pprof_top(path, "inuse_space")
    assert (total, functions["LeakMemorySometimes"], functions["Process"]) == (1400 * MIB, (total, total), (0, total))
    assert pprof_top(path, "alloc_objects")[1]["UpdateEnemyPositions"] == (0, 9)
    source = (paths.SOURCE / "tools/demo/game.c").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "scratch = OS_ALLOCATE_PAGES" in text)
    text = pprof(path, "-top", "-lines")
    assert re.search(rf"LeakMemorySometimes \S*tools/demo/game.c:{line}\n", text)
    assert re.match(r"File: heapwire-demo\nBuild ID: [0-9a-f]+\n(.*\n)*Type: inuse_space\n", text), text


def test_one_allocator_is_chosen_and_named(demo, heapwire, tmp_path):
    done = demo("export", "--format", "folded", "--output", "-", "--value", "allocated_bytes")
    assert "only heap is in it" in done.stderr and "SpawnEnemy" in done.stdout and "Leak" not in done.stdout
    heapwire.record(paths.DEMO, flags=["--capture", "custom"])
    answer = heapwire.json("export", "--format", "pprof", "--output", tmp_path / "p")
    assert [entry["allocator"] for entry in answer["allocators"]] == ["custom:1"]
    assert "with --allocator custom:1" in pprof(tmp_path / "p", "-comments")


def test_several_allocators_stay_apart(demo, tmp_path):
    flags = ["--allocator", "virtual", "--allocator", "custom"]
    assert "allocators overlap" in demo("export", "--format", "pprof", "--output", tmp_path / "p", *flags).stderr
    functions = pprof_top(tmp_path / "p", "inuse_space")[1]
    assert (functions["[virtual]"], functions["[custom:1]"]) == ((0, 1400 * MIB), (0, 327_680))
    lines = export(demo, "folded", *flags).decode().splitlines()
    assert [(line.split(";")[0], line.split()[-1]) for line in lines] == [
        ("[custom:1]", "327680"), ("[virtual]", str(1400 * MIB))]


def test_folded_has_a_line_per_stack_of_functions(demo):
    def lines(*flags):
        return [line.split(";RunFrame;")[1] for line in export(demo, "folded", *flags).decode().splitlines()]
    assert lines("--allocator", "virtual") == ["Process;LeakMemorySometimes 1468006400"]
    assert lines("--allocator", "virtual", "--value", "allocation_count") == [
        "Process;LeakMemorySometimes 280", "UpdateEnemyPositions;LeakMemorySometimes 9"]


def test_csv_adds_up_to_unfreed(demo):
    flags = ["--from", "mark:boss_fight", "--to", "frame:60"]
    stacks, singles = (csv_rows(export(demo, "csv", "--rows", kind, *flags)) for kind in ("stacks", "allocations"))
    for entry in demo.json("unfreed", *flags)["allocators"]:
        own = [row for row in stacks if row["allocator"] == entry["allocator"]]
        assert {name: sum(int(row[name]) for row in own) for name in cli.TOTALS} == cli.totals(entry)
        own = [row for row in singles if row["allocator"] == entry["allocator"]]
        assert (len(own), sum(int(row["unfreed_bytes"]) for row in own)) == (entry["allocation_count"],
                                                                             entry["unfreed_bytes"])
    assert (stacks[0]["function"], stacks[0]["module"]) == ("LeakMemorySometimes", "heapwire-demo")
    assert stacks[0]["stack"].startswith("LeakMemorySometimes < Process < ")
    texture = next(row for row in singles if row["allocator"] == "custom:1")
    assert (texture["allocator_name"], texture["user_data"], texture["size"]) == ("Textures", "0x1032", "344064")
    nothing = demo("export", "--format", "csv", "--rows", "allocations", "--output", "-", "--filter", "absent")
    assert nothing.stdout.startswith("id,") and nothing.stdout.count("\n") == 1 and "no allocations" in nothing.stderr


def test_a_titles_text_stays_text(server, tmp_path):
    names = ["=1+1", "+x", "-x", "@x", " =x", "\t=x", "\r=x", "\uff1dx", 'a",=x', "a\n=x", "a;=x", 'a;"=x', "\x1b[2J"]
    with FakeAgent(server.address) as agent:
        agent.begin()
        for number, name in enumerate(names):
            agent.name_allocator(number, name)
            agent.name_thread(number + 1, name)
            stack = agent.tagged(agent.stack((agent.module(f"/lib/{name}"), 1)), name)
            agent.custom_alloc(number, number, 0, 1000 - number, stack=stack, thread=number + 1)
        module = agent.module("/lib/" + "\u00e9" * 120)
        agent.custom_alloc(100, 99, 0, 1, stack=agent.stack(*[(module, address) for address in range(200)]))
        agent.end()
    server.cli("wait")
    for kind in ("stacks", "allocations"):
        data = export(server.cli, "csv", "--rows", kind)
        rows = csv_rows(data)
        assert [row["allocator_name"] for row in rows[:-1]] == [row["tag"] for row in rows[:-1]] == [
            "'=1+1", "'+x", "'-x", "'@x", "' =x", "\\x09=x", "\\x0d=x", "'\uff1dx", 'a",=x', "a\\x0a=x", "a;'=x",
            "a;'\"=x", "\\x1b[2J"]
        assert rows[-1]["stack"].endswith("...") and 32_000 < len(rows[-1]["stack"].encode()) < 32_010
        cells = [cell for row in rows for cell in row.values()] + re.split("[;\n]", data.decode())
        assert [cell for cell in cells if re.match('[ "]*[-=+@\t\r]', cell)] == []
    lines = export(server.cli, "folded", "--allocator", "custom").decode().splitlines()
    assert len(lines) == len(names) + 1 and "[custom:10];a:=x+0x1 990" in lines
    server.cli("export", "--format", "pprof", "--allocator", "custom", "--output", tmp_path / "p")
    assert pprof_top(tmp_path / "p", "inuse_space")[1]["\\x1b[2J+0x1"] == (988, 988)


def test_tags_and_windows_heaps_are_labels(server, tmp_path):
    with FakeAgent(server.address, os="windows") as agent:
        agent.begin()
        stack = agent.stack(0x20, 0x10)
        agent.heap_alloc(1, 0x100, 1, heap=0xa, stack=stack)
        agent.heap_alloc(2, 0x200, 20, heap=0xa, stack=agent.tagged(stack, "level1", "textures"))
        agent.heap_alloc(3, 0x300, 300, heap=0xb, stack=agent.tagged(stack, "audio"))
        agent.end()
    server.cli("wait")
    assert server.cli.json("export", "--format", "pprof", "--output", tmp_path / "p")["stack_count"] == 3
    for focus, size in ("allocator=heap", 321), ("tag=level1/textures", 20), ("heap=heap:.xa", 21):
        assert pprof_top(tmp_path / "p", "inuse_space", f"-tagfocus={focus}")[1]["game+0x20"] == (size, size)
    assert export(server.cli, "folded") == b"game+0x10;game+0x20 321\n"
    assert export(server.cli, "folded", "--tag", "level1") == b"game+0x10;game+0x20 20\n"
    assert [(row["allocator"], row["tag"], row["unfreed_bytes"]) for row in csv_rows(export(server.cli, "csv"))] == [
        ("heap:0xb", "audio", "300"), ("heap:0xa", "level1/textures", "20"), ("heap:0xa", "", "1")]


def test_an_incomplete_session_says_so(server, tmp_path):
    with FakeAgent(server.address) as agent:
        agent.begin()
        agent.heap_alloc(1, 16, 8)
        agent.flush()
    server.cli("wait")
    for format in FORMATS:
        flags = ["--format", format, "--output", tmp_path / format]
        assert "warning: the session is incomplete" in server.cli("export", *flags).stderr
        answer = server.cli.json("export", *flags)
        assert not answer["complete"] and "incomplete" in answer["warnings"][0]
    assert "warning: the session is incomplete" in pprof(tmp_path / "pprof", "-comments")


def begin_large_session(server, agent, count):
    """About 4 KiB of file for each allocation, which stays."""
    agent.begin("large")
    for number in range(count):
        agent.mark(number, "m" * 4000)
        agent.heap_alloc(number, 16 * number + 16, 10, stack=agent.stack(0x10))
        if number % 1000 == 999:
            agent.flush()
    agent.flush()
    wait_until(lambda: server.cli.json("sessions")["sessions"][0]["event_count"] == count, "the events")


def test_a_live_session_is_copied_whole_and_an_ended_one_byte_for_byte(serve, heapwire, tmp_path):
    (tmp_path / "temp").mkdir()
    server = serve(token="secret", env={"TMPDIR": tmp_path / "temp"})
    with FakeAgent(server.address, token="secret") as agent:
        begin_large_session(server, agent, 500)
        # One asks the collector itself, and the other finds it through the store.
        for asker, name in (server.cli, "direct"), (heapwire, "forwarded"):
            answer = asker.json("export", "large", "--format", "session", "--output", tmp_path / name)
            assert not answer["complete"] and answer["file_bytes"] == (tmp_path / name).stat().st_size > 2_000_000
        agent.heap_free(1000, 16)
        agent.end()
    ended = server.cli.json("wait")
    assert ended["complete"] and os.listdir(tmp_path / "temp") == []
    for name in "direct", "forwarded":
        copy = heapwire.json("info", tmp_path / name)
        assert (copy["live"], copy["end_cause"], len(copy["marks"])) == (False, "copied", 500)
        assert "this is a copy" in copy["warnings"][0]
        assert subprocess.run(["sqlite3", tmp_path / name, "PRAGMA integrity_check; PRAGMA journal_mode; SELECT "
                               "unfreed_bytes FROM leaks"], capture_output=True).stdout == b"ok\ndelete\n5000\n"
    with open(ended["path"], "rb") as original:
        assert export(server.cli, "session") == original.read()


def test_a_copy_holds_up_no_rename_and_never_mixes_two_states(server):
    with FakeAgent(server.address) as agent:
        begin_large_session(server, agent, 8000)
        agent.end()
    server.cli("wait")
    with Client(server.address) as client:
        pages = client.pages(copy={})
        next(page for page in pages if page.file_pieces)
        server.cli("rename", "large", "other")
        assert "was changed while it was being copied" in list(pages)[-1].error.message


@pytest.fixture
def old(tmp_path):
    """A file that must stay as it is, and alone in its folder."""
    path = tmp_path / "out" / "old"
    path.parent.mkdir()
    path.write_text("precious")
    yield path
    assert (os.listdir(path.parent), path.read_text()) == (["old"], "precious")


@pytest.mark.parametrize("format", FORMATS)
def test_a_failure_leaves_the_old_file(demo, old, format):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
    flags = ["--format", format, "--output", old, *(["--allocator", "virtual"] if format != "session" else [])]
    assert "File too large" in demo("export", *flags, status=3, preexec_fn=limit_files).stderr
    demo("export", "absent", *flags, status=3)
    if format != "session":
        assert "no mark" in demo("export", *flags, "--from", "mark:absent", status=3).stderr


@pytest.mark.parametrize("victim", ["collector", "command"])
def test_an_export_that_is_cut_off_leaves_the_old_file(server, spawn, old, victim):
    with FakeAgent(server.address) as agent:
        agent.begin()
        agent.end()
    server.cli("wait")
    # It passes on the first answer, which describes the session, and keeps the second request waiting.
    with socket.create_server(("127.0.0.1", 0)) as listener, Client(server.address) as client:
        command = spawn(paths.HEAPWIRE, "export", "--format", "session", "--output", old, "--collector",
                        f"127.0.0.1:{listener.getsockname()[1]}", stderr=subprocess.DEVNULL)
        with Peer(listener.accept()[0]) as peer:
            peer.receive(pb.Hello)
            peer.send(pb.Welcome(version=1))
            answer = client.ask(info={})
            answer.id = peer.receive(pb.Request).id
            peer.send(answer)
            peer.send(pb.Response(id=peer.receive(pb.Request).id, file_pieces=[bytes(100_000)]))
            assert len(os.listdir(old.parent)) == 2
            if victim == "command":
                command.send_signal(signal.SIGTERM)
                assert command.wait(60) == -signal.SIGTERM
        assert victim == "command" or command.wait(60) == 3


@pytest.mark.parametrize("format", ["csv", "session"])
def test_the_session_itself_is_refused_under_any_name(demo, tmp_path, format):
    path = shutil.copyfile(demo.json("info")["path"], tmp_path / "mine.heapwire")
    before = path.read_bytes()
    (tmp_path / "soft").symlink_to(path)
    os.link(path, tmp_path / "hard")
    for output in "mine.heapwire", "soft", "hard":
        done = demo("export", "./mine.heapwire", "--format", format, "--output", output, cwd=tmp_path, status=2)
        assert "the session's own file" in done.stderr
    assert path.read_bytes() == before


def test_another_session_is_not_overwritten_but_an_earlier_export_is(heapwire, tmp_path):
    heapwire.record("true")
    heapwire.record("true")
    first, copy = heapwire.json("info", "1")["path"], tmp_path / "copy.heapwire"
    for session in "1", "2":
        heapwire("export", session, "--format", "session", "--output", copy)
    for format, output in ("csv", first), ("session", first), ("csv", copy):
        assert "overwrite a session" in heapwire("export", "2", "--format", format, "--output", output, status=2).stderr
    assert [heapwire.json("info", path)["id"] for path in (first, copy)] == [1, 2]


def test_another_session_that_is_live_is_refused(demo, server):
    with FakeAgent(server.address) as agent:
        agent.begin()
        path = server.cli.json("info")["path"]
        assert "in use" in demo("export", "--format", "session", "--output", path, status=2).stderr
        agent.end()
    assert server.cli.json("wait")["complete"]


def test_a_file_keeps_its_mode_and_its_link_and_a_pipe_is_written_through(demo, spawn, tmp_path):
    expected = export(demo, "csv")
    (tmp_path / "file").touch(0o640)
    (tmp_path / "link").symlink_to("file")
    demo("export", "--format", "csv", "--output", tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_bytes() == expected
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o640
    os.mkfifo(tmp_path / "pipe")
    reader = spawn("cat", tmp_path / "pipe", stdout=subprocess.PIPE)
    demo("export", "--format", "csv", "--output", tmp_path / "pipe")
    assert reader.communicate()[0] == expected and (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("flags, status, cause", [
    ("--output x", 2, "--format is missing"),
    ("--format csv", 2, "--output is missing"),
    ("--format svg --output x", 2, "pprof, folded, csv, session"),
    ("--format session --output x --at 1s", 2, "cannot take --at 1s"),
    ("--format csv --output x --value unfreed_bytes", 2, "--value is for"),
    ("--format pprof --output x --rows stacks", 2, "--rows is for"),
    ("--format csv --output - --json", 2, "cannot both go to stdout"),
    ("--format csv --output absent/x", 3, "cannot write absent/x: No such file"),
    ("--format csv --output .", 3, "Is a directory"),
])
def test_wrong_usage_writes_nothing(demo, tmp_path, flags, status, cause):
    done = demo("export", *flags.split(), status=status, cwd=tmp_path)
    assert cause in done.stderr and done.stdout == "" and os.listdir(tmp_path) == []


def test_binary_formats_stay_off_the_terminal(demo):
    assert "is not text" in on_terminal(demo, "export", "--format", "pprof", "--output", "-", status=2)


@pytest.mark.no_sanitizer
def test_the_commands_in_the_docs_run(demo, tmp_path):
    script = "".join(re.findall(r"^```sh\n(.*?)^```", (paths.SOURCE / "docs/export.md").read_text(), re.S | re.M))
    env = demo.environment({"PATH": f"{paths.HEAPWIRE.parent}:{os.environ['PATH']}", "PPROF_TMPDIR": tmp_path})
    done = subprocess.run(["sh", "-ec", script], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "SpawnEnemy" in done.stdout, done.stderr
    assert (tmp_path / "pages.folded").read_text().endswith("main;RunFrame;Process;LeakMemorySometimes 1468006400\n")
