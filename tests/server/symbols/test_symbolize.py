"""`heapwire symbolize`. A session that got its symbols late must read like one that had them from the start."""
import concurrent.futures
import fcntl
import contextlib
import resource
import shutil
import signal
import sqlite3
import subprocess

import pytest

from harness import wait_until
from harness.cli import names
from harness.fake_agent import FakeAgent
from harness.wire import Client, pb
from pe_images import PROBES, Found, Image, assert_has_lines, put, real_symbolizer, record, symbolizer


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return [Image(tmp_path_factory.mktemp("image"), "msvc", f"-DEDITION={edition}") for edition in (1, 2)]


@pytest.fixture
def modules(images):
    return list(zip(["C:\\Game.dll", "C:\\Other.dll"], images))


@pytest.fixture
def bare(server, modules, store):
    """The file of session 1, which has no symbols."""
    return store / f"{record(server, *modules)}.heapwire"


def leak_frames(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return db.execute("SELECT * FROM leak_frames ORDER BY unfreed_bytes, depth").fetchall()


def counts(module):
    return [module[key] for key in ("address_count", "named_before", "named_after", "lines_before", "lines_after")]


def test_symbols_add_up_over_runs_and_none_is_ever_lost(heapwire, serve, bare, images, modules, store, tmp_path):
    def run(*files):
        folder = tmp_path / "arrived"
        folder.mkdir()
        for file in files:
            put(file, folder / file.name)
        answer = heapwire.json("symbolize", 1, "--symbols", "arrived", cwd=tmp_path)
        shutil.rmtree(folder)
        return answer

    answer = run(images[0].dll)
    assert [counts(module) for module in answer["modules"]] == [[4, 0, 3, 0, 0], [4, 0, 0, 0, 0]]
    assert answer["improved_count"] == 3 and "the PDB of Game.dll" in answer["warnings"][0]
    assert Found(heapwire, 1).sources == ["exports", "none"]
    assert [counts(module) for module in run(images[0].pdb)["modules"]] == [[4, 3, 4, 0, 4], [4, 0, 0, 0, 0]]
    answer = run(images[0].dll, images[1].pdb)
    assert [counts(module) for module in answer["modules"]] == [[4, 4, 4, 4, 4], [4, 0, 4, 0, 4]]
    assert answer["warnings"] == []
    before = bare.read_bytes()
    answer = run()
    assert (answer["improved_count"], answer["warnings"], bare.read_bytes()) == (0, [], before)

    early = record(serve(*(f"--symbols={image.pdb.parent}" for image in images)), *modules)
    found, expected = Found(heapwire, 1), Found(heapwire, early)
    assert (found.warnings, found.sources) == ([], ["debug info"] * 2)
    for module in (0, 1):
        assert_has_lines(found, module)
        assert [found.stack(probe, module) for probe in PROBES] == [expected.stack(probe, module) for probe in PROBES]
    assert leak_frames(bare) == leak_frames(store / f"{early}.heapwire")
    assert [path.name for path in store.glob("1.*")] == ["1.heapwire"]


def test_a_session_that_was_named_piece_by_piece_keeps_each_piece(serve, heapwire, images, tmp_path):
    server = serve("--symbols", put(images[0].pdb, tmp_path / "a/Game.pdb").parent)
    with FakeAgent(server.address, os="windows") as agent:
        session = agent.begin()
        for step, (probe, index) in enumerate((probe, index) for probe in PROBES for index in (0, 1)):
            module = agent.module(f"C:\\{index}.dll", images[index].id)
            agent.heap_alloc(step, step << 12, 16 * index + probe % 16,
                             stack=agent.stack((module, images[index].calls[probe])))
            agent.flush()
            wait_until(lambda: len(server.cli.json("unfreed", session)["stacks"]) > step, "the stack")
        agent.end()
    server.cli("wait", session)
    assert heapwire.json("symbolize", "--symbols", images[1].pdb.parent)["improved_count"] == 4
    found = Found(heapwire, session)
    assert all(names(found.stack(probe, 0)) == names(found.stack(probe, 1)) for probe in PROBES)
    assert_has_lines(found, 1)


def test_thousands_of_names_that_were_found_at_once_are_kept(serve, heapwire, images, tmp_path):
    server = serve("--symbols", put(images[0].pdb, tmp_path / "a/Game.pdb").parent)
    with FakeAgent(server.address, os="windows") as agent:
        session = agent.begin()
        for load, index in enumerate([0] * 700 + [1]):
            module = agent.module(f"C:\\{index}.dll", images[index].id, load << 24)
            for number, probe in enumerate(PROBES):
                stack = agent.stack((module, images[index].calls[probe]))
                agent.heap_alloc(load, load << 12 | number << 8, 1, stack=stack)
        agent.end()
    server.cli("wait", session)
    assert heapwire.json("symbolize", "--symbols", images[1].pdb.parent)["improved_count"] == 4
    stacks = heapwire.json("unfreed", session)["stacks"]
    assert [stack["unfreed_count"] for stack in stacks] == [700] * 4 + [1] * 4
    assert [names(stack["stack"]) for stack in stacks[:4]] == [names(stack["stack"]) for stack in stacks[4:]]


def test_a_file_is_changed_in_its_place_and_the_text_tells_the_gain(heapwire, bare, images, tmp_path):
    copy = put(bare, tmp_path / "sent/crash.heapwire")
    copy.chmod(0o640)
    (tmp_path / "link.heapwire").symlink_to(copy)
    text = heapwire("symbolize", tmp_path / "link.heapwire", "--symbols", images[0].pdb.parent).stdout
    assert "4 code addresses got better symbols" in text
    assert "Game.dll 4 (+4) 4 (+4) 4 debug info" in " ".join(text.split())
    assert_has_lines(Found(heapwire, copy))
    assert copy.stat().st_mode & 0o777 == 0o640 and list(copy.parent.iterdir()) == [copy]
    assert Found(heapwire, 1).sources == ["none", "none"]


def test_another_build_is_refused_by_name_and_changes_nothing(heapwire, serve, images, store):
    session = record(serve(), ("C:\\Game.dll", images[0]))
    before = (store / "1.heapwire").read_bytes()
    answer = heapwire.json("symbolize", session, "--symbols", images[1].pdb.parent)
    assert answer["improved_count"] == 0 and (store / "1.heapwire").read_bytes() == before
    (warning,) = answer["warnings"]
    assert warning.startswith(f"{images[1].pdb} is of another build")


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_stripped_linux_title_gets_its_names(heapwire, tmp_path, build_id):
    (tmp_path / "leak.c").write_text("#include <stdlib.h>\nstatic void *lose(void) { return malloc(4321); }\n"
                                     "int main(void) { return !lose(); }\n")
    full = tmp_path / "full/game"
    full.parent.mkdir()
    subprocess.run(["cc", "-g", f"-Wl,--build-id={build_id}", tmp_path / "leak.c", "-o", full], check=True)
    subprocess.run(["strip", full, "-o", tmp_path / "game"], check=True)
    heapwire.record(tmp_path / "game")

    def innermost():
        return [row["stack"][0] for row in heapwire.json("unfreed")["stacks"] if row["unfreed_bytes"] == 4321][0]
    assert innermost()["name"].startswith("game+0x")
    if build_id == "none":
        shutil.copy(full, tmp_path / "game")  # As far as anyone can tell, a later build.
        heapwire("symbolize")
        assert innermost()["name"].startswith("game+0x")
    heapwire("symbolize", "--symbols", full.parent)
    assert (innermost()["name"], innermost()["line"]) == ("lose", 2)
    assert any("no build id" in warning for warning in heapwire.json("unfreed")["warnings"]) == (build_id == "none")


def test_over_the_wire_a_collector_without_a_token_takes_any_folder(server, bare, images):
    assert server.cli.json("symbolize", "--symbols", images[0].pdb.parent)["improved_count"] == 4
    assert "whole path of a folder" in server.cli("symbolize", "--symbols", "nonesuch", status=2).stderr
    with Client(server.address) as client:
        assert client.ask(may_fail=True, symbolize={"folders": ["/tmp"] * 65}).error.code == pb.ERROR_LIMIT


def test_a_collector_with_a_token_reads_only_its_own_folders(serve, bare, images, tmp_path):
    own = tmp_path / "own"
    own.mkdir()
    outside = put(images[0].pdb, tmp_path / "own2/Game.pdb").parent
    (own / "way-out").symlink_to(outside)
    server = serve("--symbols", own, token="secret")
    errors = {server.cli("symbolize", "--symbols", folder, status=2).stderr.replace(str(folder), "")
              for folder in (outside, own / "../own2", own / "way-out", tmp_path / "nonesuch")}
    assert len(errors) == 1 and "own --symbols folders" in errors.pop()
    assert server.cli.json("symbolize")["improved_count"] == 0

    put(images[0].pdb, own / "Game.pdb")
    assert server.cli.json("symbolize")["improved_count"] == 4
    deep = put(images[1].pdb, own.joinpath(*"abcdefghij", "Other.pdb")).parent
    assert server.cli.json("symbolize", "--symbols", deep)["improved_count"] == 4


def test_a_live_session_is_refused(server, heapwire):
    with FakeAgent(server.address) as agent:
        agent.begin()
        for cli in (server.cli, heapwire):
            assert "is live" in cli("symbolize", status=3).stderr


def test_a_file_that_another_program_has_open_with_a_log_is_refused(heapwire, bare, images):
    with contextlib.closing(sqlite3.connect(bare)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE mine (text)")
        done = heapwire("symbolize", "--symbols", images[0].pdb.parent, status=3)
        assert "end any program that has it open" in done.stderr
    assert heapwire.json("symbolize", "--symbols", images[0].pdb.parent)["improved_count"] == 4
    with contextlib.closing(sqlite3.connect(bare)) as db:
        assert db.execute("SELECT * FROM mine").fetchall() == []


def test_with_no_room_for_the_copy_the_session_is_left_as_it_was(heapwire, bare, images, store):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2,) * 2)
    before = bare.read_bytes()
    done = heapwire("symbolize", "--symbols", images[0].pdb.parent, preexec_fn=limit, restore_signals=False, status=3)
    assert "left as it was" in done.stderr
    assert bare.read_bytes() == before and list(store.glob("1.*")) == [bare]


def test_a_slow_run_holds_up_nobody_and_keeps_what_was_done_meanwhile(heapwire, bare, images, tmp_path):
    real = real_symbolizer()
    slow = symbolizer(tmp_path / "bin/llvm-symbolizer",
                      f"cd {tmp_path}; touch asked; flock lock true; exec {real} \"$@\"")
    with concurrent.futures.ThreadPoolExecutor() as pool, open(tmp_path / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        first = pool.submit(heapwire, "symbolize", "--symbols", images[0].pdb.parent, env={"HEAPWIRE_SYMBOLIZER": slow})
        wait_until((tmp_path / "asked").exists, "the symbolizer")
        heapwire("rename", 1, "meanwhile")
        heapwire("symbolize", "--symbols", images[1].pdb.parent)
        fcntl.flock(lock, fcntl.LOCK_UN)
        first.result()
    found = Found(heapwire, "meanwhile")
    assert_has_lines(found, 0)
    assert_has_lines(found, 1)
