"""A file of format 2 keeps its answers. They follow from the events in tests/fixtures/make_format_2.py."""
import shutil
import subprocess
import sys

import pytest

import session_format as fmt
from harness import cli

MS = 1000_000


@pytest.fixture(scope="module", params=["kept", "recorded now"])
def session(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "late.heapwire"
    if request.param == "kept":
        shutil.copyfile(fmt.FIXTURE.with_name("format-2.heapwire"), path)
    else:
        subprocess.run([sys.executable, fmt.FIXTURE.with_name("make_format_2.py"), path], check=True)
    return path


def test_the_evidence_is_kept(heapwire, session):
    info = heapwire.json("info", session)
    assert (info["complete"], info["caveats"]) == (False, ["began_late", "calls_unseen"])
    late, unseen, launcher, _ = info["warnings"]
    assert "freed 48.8 KiB" in late and "made in format_text (game.c:6) < main" in unseen and "64.0 MiB" in launcher
    assert heapwire.json("sql", session, "select older_heap_bytes from evidence")["rows"] == [[50 * 1000]]


def test_older_frees_offset_the_blocks_that_replace_them(heapwire, session):
    stacks = heapwire.json("growth", session, "--every", "mark:cycle")["stacks"]
    assert [(cli.names(entry["stack"])[0], entry["trend"], entry["replaced_bytes"]) for entry in stacks] == [
        ("format_text", "steady", 0), ("load_level", "none", 40 * 1000)]


def test_a_reader_written_from_the_docs_finds_the_older_frees(session):
    with fmt.opened(session) as db:
        found = [(time_ns, allocator, size) for time_ns, allocator, _, size in fmt.rows(db, fmt.OLDER_FREES)]
    assert found == [((i // 10 + 1) * MS + i, 0, 1000) for i in range(50)]


def test_a_file_of_format_1_has_no_evidence_to_query(heapwire, tmp_path):
    path = shutil.copy(fmt.FIXTURE, tmp_path)
    assert heapwire.json("sql", path, "select count(*) from evidence")["rows"] == [[0]]
