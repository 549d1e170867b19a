"""Frames of Windows modules, as the collector names them from the files in --symbols folders."""
import functools
import os
import random
import struct

import pytest

from harness.cli import names
from pe_images import (EXPORTED, HIDDEN, INLINED, OVERLOAD, SOURCE, Found, Image, assert_has_lines, line_of, put,
                       real_symbolizer, record, symbolizer)

PATH = "C:\\Games\\My Title\\Game.dll"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return functools.cache(lambda *recipe: Image(tmp_path_factory.mktemp("image"), *recipe))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "symbols").mkdir()
    return tmp_path / "symbols"


@pytest.fixture
def look_up(serve, folder):
    def run(*images, path=PATH, folders=(folder,), **env):
        server = serve(*(f"--symbols={each}" for each in folders), env=env)
        paths = [path.replace("Games", f"Games{index or ''}") for index in range(len(images))]
        return Found(server.cli, record(server, *zip(paths, images)))
    return run


def unnamed(built, probe):
    return f"Game.dll+{built.calls[probe]:#x}"


@pytest.mark.parametrize("recipe", ["msvc", "msvc-dwarf", "mingw-pdb", "mingw-dwarf",
                                    pytest.param("gcc", marks=pytest.mark.kit)])
def test_debug_info_gives_names_files_lines_and_inlined_frames(image, look_up, recipe):
    built = image(recipe)
    found = look_up(built, folders=[built.dll.parent])
    assert (found.warnings, found.sources) == ([], ["debug info"])
    stack = found.stack(INLINED)
    assert [(frame["module"], frame["file"], frame["line"], frame.get("inlined", False)) for frame in stack] == [
        ("Game.dll", str(SOURCE), line_of(text), text != "calls reserve")
        for text in ("0x5eed01", "calls grow", "calls reserve")]
    assert "grow" in stack[0]["name"] and "reserve" in stack[1]["name"]
    assert stack[2]["name"] == "game::Level::load(int)"
    assert found.name(OVERLOAD).replace(" *", "*") == "game::Level::load(char const*)"
    assert_has_lines(found)


@pytest.mark.parametrize("recipe", ["mingw-dwarf", pytest.param("gcc", marks=pytest.mark.kit)])
def test_dwarf_names_a_function_that_has_no_coff_symbol(image, look_up, folder, recipe):
    """GNU ld drops the symbols of static functions whose names start with L."""
    built = image(recipe)
    data = built.dll.read_bytes()
    symbols, count = struct.unpack_from("<II", data, data.index(b"PE\0\0") + 12)
    name = struct.pack("<II", 0, data.rindex(b"_ZL6hiddenv\0") - symbols - 18 * count)
    at = data.index(name, symbols)
    (folder / "Game.dll").write_bytes(data[:at + 8] + bytes(6) + data[at + 14:])
    assert_has_lines(look_up(built))
    assert look_up(built, folders=[built.dll.parent]).name(HIDDEN) == "hidden()"


def test_the_pdb_alone_names_as_much_as_with_its_image(image, look_up, folder):
    built = image("msvc")
    put(built.pdb, folder / "Game.pdb")
    alone, both = look_up(built), look_up(built, folders=[built.dll.parent])
    assert alone.warnings == []
    assert_has_lines(alone)
    assert [alone.stack(probe) for probe in built.calls] == [both.stack(probe) for probe in built.calls]


@pytest.mark.parametrize("recipe, with_pdb, source", [
    ("exports", False, "exports"), ("msvc", False, "exports"), ("publics", True, "debug info")])
def test_a_public_name_covers_only_its_own_function(image, look_up, folder, recipe, with_pdb, source):
    built = image(recipe)
    put(built.dll, folder / "Game.dll")
    if with_pdb:
        put(built.pdb, folder / "Game.pdb")
    found = look_up(built)
    assert found.sources == [source]
    assert [names(found.stack(probe)) for probe in (INLINED, EXPORTED, HIDDEN)] == [
        ["game::Level::load(int)"], ["exported"], [unnamed(built, HIDDEN)]]
    assert found.warnings == ([f"Game.pdb (id {built.guid_key}), the PDB of Game.dll, is in no --symbols folder"]
                              if recipe == "msvc" else [])


def test_public_names_without_the_image_are_not_guessed_at(image, look_up, folder):
    built = image("publics")
    put(built.pdb, folder / "Game.pdb")
    found = look_up(built)
    assert found.name(HIDDEN) == unnamed(built, HIDDEN)
    assert "add its executable or DLL" in found.warnings[0]


def test_coff_symbols_name_static_functions(image, look_up):
    built = image("mingw-table")
    found = look_up(built, folders=[built.dll.parent])
    assert found.sources == ["symbol table"]
    assert "hidden" in found.name(HIDDEN) and found.name(INLINED) == "game::Level::load(int)"


def test_an_export_covers_the_parts_chained_to_its_function(image, look_up, folder, tmp_path):
    """MSVC gives a function several ranges. Here `part` belongs to `owner`, and `stranger` between them does not."""
    (tmp_path / "chained.s").write_text("""
        .text
        .globl owner
    owner:    movl $0x5eed03, %ecx; call probe; ret
    stranger: movl $0x5eed02, %ecx; call probe; ret
    part:     movl $0x5eed04, %ecx; call probe; ret
    end:
        .section .xdata, "dr"
    plain:   .byte 1, 0, 0, 0
    chained: .byte 0x21, 0, 1, 0, 0, 2, 0, 0
             .rva owner, stranger, plain
        .section .pdata, "dr"
        .rva owner, stranger, plain, stranger, part, plain, part, end, chained
    """)
    built = Image(folder, "exports", tmp_path / "chained.s", "-Wl,/export:owner")
    found = look_up(built)
    assert found.name(OVERLOAD) == unnamed(built, OVERLOAD)
    assert found.name(EXPORTED + HIDDEN) == "owner"  # The two leaks have one stack, so their sizes add up.


@pytest.mark.parametrize("dll, pdb", [
    ("GAME.DLL", "game.PDB"), ("bin/x64/Game.dll", "pdb/Game.pdb"), ("renamed.dll", "a b/\"other\".pdb"),
    ("Game.dll/{stamp}/Game.dll", "Game.pdb/{guid}/Game.pdb"),
    ("game.dll/{stamp}/game.dll", "game.pdb/{guid}/game.pdb"),
    ("ga/Game.dll/{stamp}/Game.dll", "ga/Game.pdb/{guid}/Game.pdb"),
    ("Game.dll/{stamp}/Game.dll", "Shipping.pdb/{guid}/Shipping.pdb")])
def test_both_files_are_found_in_any_layout_among_other_builds(image, look_up, folder, dll, pdb):
    built, other = image("publics"), image("publics", "-DEDITION=2")
    for each in (built, other) if "{" in dll else (built,):
        put(each.dll, folder / dll.format(stamp=each.stamp_key if each is built else "0" * 12))
        put(each.pdb, folder / pdb.format(guid=each.guid_key))
    found = look_up(built)
    # Without the PDB the source would be the exports, and without the image there would be no name.
    assert (found.warnings, found.sources, found.name(EXPORTED)) == ([], ["debug info"], "exported")


@pytest.mark.parametrize("recipe", ["publics", "exports"])
def test_a_store_too_large_to_walk_is_entered_by_name(image, look_up, tmp_path, folder, recipe):
    built = image(recipe)
    for number in range(5001):
        (folder / f"{number}.ptr").touch()
    put(built.dll, folder / f"game.dll/{built.stamp_key.lower()}/game.dll")
    if recipe == "publics":
        put(built.pdb, tmp_path / f"pdbs/GAME.PDB/{built.guid_key.lower()}/game.pdb")
    found = look_up(built, folders=[folder, *tmp_path.glob("pdbs")])
    assert (found.warnings, found.name(EXPORTED)) == ([], "exported")


@pytest.mark.parametrize("file", ["pdb", "dll"])
def test_a_file_of_another_build_is_refused_by_name(image, look_up, folder, file):
    built, other = image("msvc"), image("msvc", "-DEDITION=2")
    wrong = put(getattr(other, file), folder / f"Game.{file}")
    found = look_up(built)
    assert found.warnings == [f"{wrong} is of another build: its id is {other.guid_key}, and the module's is "
                              f"{built.guid_key}"]
    assert found.name(EXPORTED) == unnamed(built, EXPORTED)


def test_the_pdb_that_an_image_points_at_is_never_followed(image, look_up, folder, tmp_path):
    (tmp_path / "linked").mkdir()
    built = Image(tmp_path / "linked", "mingw-pdb", "-gdwarf")
    put(image("msvc").pdb, built.pdb)
    put(built.dll, folder / "Game.dll")
    wrong = put(built.pdb, folder / "Game.pdb")
    found = look_up(built)
    assert found.warnings[0].startswith(f"{wrong} is of another build")
    assert_has_lines(found)  # From its DWARF.


def test_another_age_is_another_build_but_source_indexing_is_not(image, look_up, folder):
    built = image("msvc")
    data = built.pdb.read_bytes()
    info_age = data.index(built.id[16:] + built.id[:16])
    dbi_age = data.index(struct.pack("<iI", -1, 19990903)) + 8
    (folder / "Game.pdb").write_bytes(data[:info_age] + b"\7" + data[info_age + 1:])
    assert_has_lines(look_up(built))
    (folder / "Game.pdb").write_bytes(data[:dbi_age] + b"\7" + data[dbi_age + 1:])
    assert f"its id is {built.guid_key[:32]}7," in look_up(built).warnings[0]


def test_only_the_modules_of_windows_itself_may_be_missing_in_silence(image, look_up):
    built = image("msvc")
    assert look_up(built, path="C:\\WINDOWS\\System32\\ntdll.dll").warnings == []
    assert look_up(built).warnings == [
        f"Game.dll (id {built.guid_key}) has no symbols: neither it nor its PDB is in a --symbols folder"]


def test_an_agents_path_leads_nowhere(image, look_up, folder):
    built = image("msvc")
    put(built.dll, folder.parent / "Game.dll")
    put(built.pdb, folder.parent / "Game.pdb")
    for path in ("C:\\..", "..\\Game.dll", "C:/../Game.dll", f"Z:{built.dll}", "C:\\", "C:\\%s\n" + "x" * 3000):
        assert look_up(built, path=path).sources == ["none"]


def test_what_is_no_pdb_is_refused_with_the_cause(image, look_up, folder):
    built = image("msvc")
    pdb = folder / "Game.pdb"
    os.mkfifo(pdb)
    assert look_up(built).warnings == [f"{pdb} is not a regular file"]
    pdb.unlink()
    for data, cause in ((b"BSJB" * 99, "is not a PDB of native code"), (built.pdb.read_bytes()[:-9], "is cut short")):
        pdb.write_bytes(data)
        assert look_up(built).warnings == [f"{pdb} {cause}"]
    pdb.unlink()
    packed = put(built.pdb, pdb / built.guid_key / "Game.pd_")
    assert look_up(built).warnings == [f"{packed} is compressed: unpack it with cabextract"]


@pytest.mark.parametrize("recipe, file", [("msvc", "pdb"), ("msvc", "dll"), ("mingw-table", "dll")])
def test_damaged_files_cost_only_names(image, serve, folder, recipe, file):
    built, rng = image(recipe), random.Random(6)
    original = getattr(built, file).read_bytes()
    used = [at for at in range(0, len(original), 4) if any(original[at:at + 4])]
    count = 40
    for index in range(count):
        data = bytearray(original)
        for at in rng.sample(used, 6):
            data[at:at + 4] = struct.pack("<I", rng.choice([0, 1, 2**31 - 1, 2**32 - 1, rng.getrandbits(13)]))
        (folder / f"m{index}.{file}").write_bytes(data[:rng.randrange(len(data))] if index % 8 == 0 else data)
    server = serve("--symbols", folder, env={"HEAPWIRE_SYMBOLIZER_TIMEOUT": "10s"})
    session = record(server, *((f"C:\\m{index}.dll", built) for index in range(count)))
    answer = server.cli.json("unfreed", session)
    assert answer["complete"] and answer["allocators"][0]["unfreed_count"] == count * len(built.calls)


@pytest.mark.parametrize("text, version, cause", [
    (None, None, "takes llvm-symbolizer 15 or later, and it is not on the collector's PATH"),
    ("", 14, "llvm-symbolizer is version 14"),
    ("read line; kill -SEGV $$", 15, "llvm-symbolizer crashed on it"),
    ("while read line; do echo '{'; done", 15, "makes no sense"),
    ("exec sleep 600", 15, "llvm-symbolizer gave no answer in 2")])  # It stays silent past its limit.
def test_without_a_working_symbolizer_the_exports_serve_and_a_warning_says_why(image, look_up, tmp_path, text, version,
                                                                               cause):
    built = image("msvc")
    if version:
        symbolizer(tmp_path / "bin/llvm-symbolizer", text, version)
    found = look_up(built, folders=[built.dll.parent], PATH=tmp_path / "bin",
                    HEAPWIRE_SYMBOLIZER_TIMEOUT="2s" if "no answer" in cause else None)
    (warning,) = found.warnings
    assert str(built.pdb) in warning and cause in warning
    assert found.sources == ["exports"]
    assert (found.name(EXPORTED), found.name(HIDDEN)) == ("exported", unnamed(built, HIDDEN))


def test_a_versioned_symbolizer_is_found_behind_an_old_one_and_restarted_after_a_crash(image, look_up, tmp_path):
    built = image("msvc")
    symbolizer(tmp_path / "bin/llvm-symbolizer", "exit 1", 14)
    symbolizer(tmp_path / "bin/llvm-symbolizer-19",
               f"mkdir {tmp_path}/once && exit 1\nexec {real_symbolizer()} \"$@\"")
    found = look_up(built, folders=[built.dll.parent], PATH=tmp_path / "bin")
    assert "llvm-symbolizer-19 crashed" in found.warnings[0]
    assert_has_lines(found)
    assert found.name(OVERLOAD) == "game::Level::load(char const *)"  # Though there is no llvm-undname.
