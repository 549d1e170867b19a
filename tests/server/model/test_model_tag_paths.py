"""Tags whose levels are divided by backslashes, as those of Windows asset paths are."""
import contextlib
import sqlite3

import pytest

# Each block's size is a bit of its own, so that a sum tells which were chosen.
PUSHES = {1: ("art\\maps\\a.dds",), 2: ("art/maps", "b.dds"), 4: ("\\\\art\\", "ui/c.dds"), 8: ("artist\\d.dds",)}
SELECTIONS = {"art": 7, "art\\maps": 3, "art/maps/": 3, "art/maps\\a.dds": 1, "art\\ui\\c.dds": 4, "artist": 8}


def allocate_under(title, pushes):
    for size, names in pushes.items():
        title.heap_alloc(size, size << 12, size, stack=title.tagged(title.stack(0x10), *names))


def test_either_separator_nests_and_selects(title):
    allocate_under(title, PUSHES)
    assert {row["tag"]: row["unfreed_bytes"] for row in title.json("tags")["tags"]} == {
        "art": 7, "art/maps": 3, "art/maps/a.dds": 1, "art/maps/b.dds": 2, "art/ui": 4, "art/ui/c.dds": 4,
        "artist": 8, "artist/d.dds": 8}
    assert {path: title.totals(tags=[path])["heap"][3] for path in SELECTIONS} == SELECTIONS


@pytest.fixture
def stored_whole(title, tmp_path):
    """A file in which the backslashes are part of the names."""
    allocate_under(title, {size: [name.replace("\\", "|") for name in names] for size, names in PUSHES.items()})
    title.info()
    path = tmp_path / "whole.heapwire"
    with contextlib.closing(sqlite3.connect(f"file:{title.json('info')['path']}?mode=ro", uri=True)) as source, \
            contextlib.closing(sqlite3.connect(path)) as copy:
        source.backup(copy)
        copy.executescript(r"UPDATE tags SET name = replace(name, '|', '\')")
    return path


def test_names_that_were_stored_with_backslashes_are_selected_alike(heapwire, stored_whole):
    def chosen_bytes(path):
        return heapwire.json("unfreed", stored_whole, "--tag", path)["allocators"][0]["unfreed_bytes"]

    assert {path: chosen_bytes(path) for path in SELECTIONS} == SELECTIONS
    listed = {row["tag"]: row["unfreed_bytes"] for row in heapwire.json("tags", stored_whole)["tags"]}
    assert listed["art\\maps\\a.dds"] == chosen_bytes("art\\maps\\a.dds") == 1
    assert listed["\\\\art\\/ui"] == chosen_bytes("\\\\art\\/ui") == 4
    assert "no tag" in heapwire("unfreed", stored_whole, "--tag", "art\\map", status=3).stderr
