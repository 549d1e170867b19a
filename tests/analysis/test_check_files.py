"""Budget and suppression files, as people type and save them."""
import pytest

CLEAN = """\
max-unfreed = heap=16KiB
[heap]
max-peak = 256MiB
[level 2]
allocator = heap
from = mark:level2
max-unfreed = 0
max-frame-allocations = 42
[Textures]
tag = textures
max-peak = 64KiB
"""
EXPECTED = [("heap", "unfreed", 13288, 16384), ("heap", "peak", 513788, 256 << 20), ("heap", "unfreed", 12288, 0),
            ("heap", "frame-allocations", 42, 42), ("custom:1", "peak", 65536, 65536)]
UNTIDY = f"""\
; Memory budget, {"with a long comment " * 20}
Max_Unfreed: HEAP = 16 kib   # the shader cache

\t[ HEAP ]  ; all of it
    max peak = "256 MiB"
[level 2, with a name of more than fifty characters, kept whole]
  MAX-UNFREED=0 B ; {"no leaks " * 30}
  --max-frame-allocations\t=\t42
  From = 'MARK:level2'
  allocator = heap
[textures]
# caf\N{LATIN SMALL LETTER E WITH ACUTE}
tag = textures
max-peak = 64\N{NO-BREAK SPACE}K"""


def figures(answer):
    return [(e["allocator"], e["check"], e["measured"], e["limit"]) for e in answer["checks"]]


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="memory.ini"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name
    return write_file


@pytest.mark.parametrize("content", [
    CLEAN, UNTIDY, UNTIDY.replace("\n", "\r\n").encode("utf-8-sig"), CLEAN.replace("\n", "\r"),
    UNTIDY.replace("\n", "\r\n").encode("utf-16"), CLEAN.encode("utf-16-be"), b"; caf\xe9\n" + CLEAN.encode(),
], ids=["clean", "untidy", "notepad", "cr", "powershell", "utf-16-be", "latin-1"])
def test_budget_reads_like_a_clean_one(builds, write, content):
    assert figures(builds.json("check", "new", "--budget", write(content), status=1)) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_keeps_characters_of_every_length(builds, write, encoding):
    name = "a\u00e9\u65e5\U0001f600"
    path = write(f"[{name}]\nmax-unfreed = heap=0".encode(encoding))
    assert f"OVER [{name}] heap" in builds("check", "new", "--budget", path, status=1).stdout


@pytest.mark.parametrize("ending", [b"x", b"\x00\xd8", b"\x00\xd8x\x00", b"\x00\xdcx\x00"])
def test_broken_utf16_is_refused(builds, write, ending):
    path = write("; ".encode("utf-16") + ending)
    assert "is not text in UTF-8 or UTF-16" in builds("check", "new", "--budget", path, status=2).stderr


def test_broken_limit_is_named_by_section_and_line(builds, write):
    path = write(UNTIDY)
    assert f"OVER [level 2, with a name of more than fifty characters, kept whole] heap unfreed  {path}:7\n" in \
        builds("check", "new", "--budget", path, status=1).stdout


@pytest.mark.parametrize("content, line, cause", [
    ("[heap]\r\n\r\nmax-unfred = 0\r\nmax-peak = 1GiB", 3, "'max-unfred' is not a key"),
    ("[heap]\nmax-peak = 1GiB\n  max-unfred = 0", 3, "'max-unfred' is not a key"),
    ("[heap]\nmax-peak = 1GiB\nmax-unfreed 0\n", 3, "neither KEY = VALUE"),
    ("[heap]\nmax-peak = 1GiB\nmax-unfreed", 3, "neither KEY = VALUE"),
    ("[heap]\nmax-peak =\n", 2, "empty"),
    ("[heap]\nmax-peak = 1,5 GiB\n", 2, "not a size"),
    ("[heap]\nmax-peak = 1 GiB too\n", 2, "not a size"),
    ("[heap]\nfrom = soon\nmax-peak = 1GiB", 2, "not a time"),
    ("[heap]\nmax-peak = 1\nMax_Peak = 1GiB", 3, "already given on line 2"),
    ("[heap]\nfrom = start\nfrom = end\nmax-peak = 1GiB", 3, "already given on line 2"),
    ("[heap]\nmax-peak = 1GiB\n[HEAP]\nmax-unfreed = 1GiB", 3, "already given on line 1"),
    ("[virtual]\n# max-peak = 1\n[heap]\nmax-peak = 1GiB", 1, "[virtual] has no limit"),
    ("[heap]\nmax-peak = 1GiB\n[level 2]\nfrom = mark:level2", 3, "[level 2] has no limit"),
    ("from = mark:level2\n[heap]\nmax-peak = 1GiB", 1, "selects for no limit"),
    ("[heap] max-unfreed = 0\nmax-peak = 1GiB", 1, "not a section"),
    ("[heap\nmax-peak = 1GiB", 1, "not a section"),
    ("[]\nmax-peak = heap=1GiB", 1, "no name"),
    ("max-peak = 1GiB", 1, "names no allocator"),
    (f"[heap]\nmax-peak = 1GiB\nfilter = {'x' * 300}", 3, "the line has more than"),
    ("[heap]\nmax-growth = 5%", 2, "needs --baseline"),
    ("[heap]\nsuppressions = /dev/null\nmax-peak = 1GiB", 2, "above the first"),
    ("suppressions = nonesuch\n[heap]\nmax-peak = 1GiB", 1, "cannot read"),
])
def test_mistake_is_an_error_with_its_line(builds, write, content, line, cause):
    path = write(content)
    done = builds("check", "new", "--budget", path, status=2)
    assert done.stderr.startswith(f"heapwire: {path}:{line}: ") and cause in done.stderr


@pytest.mark.parametrize("content, cause", [("", "no limit"), ("# later\n", "no limit"), ("#" * (2 << 20), "1 MiB"),
                                            ("[heap]\nmax-peak = 1GiB\0\nmax-unfreed = 0", "not text")],
                         ids=["empty", "comment", "large", "nul"])
def test_file_that_is_no_budget_is_refused_even_beside_other_limits(builds, write, content, cause):
    assert cause in builds("check", "new", "--budget", write(content), "--max-peak", "heap=1GiB", status=2).stderr


def test_section_without_an_allocator_says_what_it_took_for_one(builds, write):
    done = builds("check", "new", "--budget", write("[level 2]\nmax-peak = 1GiB"), status=3)
    assert 'no allocator is called "level 2"' in done.stderr and "the key `allocator`" in done.stderr


def test_options_and_files_add_up_and_the_selection_fills_what_a_section_leaves_out(builds, write):
    first = write("[heap]\nmax-unfreed = 1GiB\n[both]\nallocator = heap, Textures\nfrom = start\nmax-unfreed = 1GiB")
    second = write("[all]\nmax-unfreed-growth = 1GiB", "growth.ini")
    answer = builds.json("check", "new", "--budget", first, "--budget", second, "--from", "mark:level2",
                         "--max-peak", "Textures=1GiB", "--baseline", "old")
    assert [row[:3] for row in figures(answer)] == [
        ("custom:1", "peak", 65536), ("heap", "unfreed", 12288), ("heap", "unfreed", 13288), ("custom:1", "unfreed", 0),
        ("heap", "unfreed-growth", 12288), ("custom:1", "unfreed-growth", 0)]


def suppressed(builds, path, session="new"):
    answer = builds.json("check", session, "--max-unfreed", "heap=1GiB", "--suppressions", path)
    (entry,) = answer["checks"]
    assert entry["measured"] + entry["suppressed_bytes"] == 13288
    return entry["suppressed_bytes"], answer


@pytest.mark.parametrize("pattern, size", [
    ("CacheShaders", 1000), ("Shader", 1000), ("shader", 0), ("^Cache", 1000), ("^Shaders", 0), ("Shaders$", 1000),
    ("Cache$", 0), ("^CacheShaders$", 1000), ("^C*e*ers$", 1000), ("^C*Shaders*s$", 0), ("*Portrait*", 12288),
    ("PlayLevel", 12288), ("Cache.haders", 0), ("libc.so", 0), ("libc-start.c", 0),
])
def test_pattern_matches_any_part_of_a_frames_name(builds, write, pattern, size):
    found, answer = suppressed(builds, write(f"leak:{pattern}\n"))
    assert (found, answer["suppressions"][0]["used"], answer["warnings"]) == (size, size > 0, [])


@pytest.mark.parametrize("pattern", ["main", "two_builds.c", "^new_build$", "/new/new_build"])
def test_pattern_that_hides_everything_is_pointed_out(builds, write, pattern):
    found, answer = suppressed(builds, write(f"leak:{pattern}\n"))
    assert found == 13288 and "hides every leak" in answer["warnings"][0]


@pytest.mark.parametrize("content", ["# known\r\n\r\n  leak:CacheShaders  \r\n".encode("utf-8-sig"),
                                     "LEAK: CacheShaders # until 2.0\nleak:Other".encode("utf-16")])
def test_suppressions_read_as_people_save_them(builds, write, content):
    assert suppressed(builds, write(content))[0] == 1000


@pytest.mark.parametrize("line", ["CacheShaders", "race:CacheShaders", "leaks:CacheShaders", "leak:", "leak:^*"])
def test_line_that_is_no_suppression_is_an_error(builds, write, line):
    path = write(f"# known\n{line}\n")
    assert f"{path}:2: " in builds("check", "new", "--max-unfreed", "heap=0", "--suppressions", path, status=2).stderr


def test_known_leak_is_left_out_of_growth_and_of_the_stacks_but_not_of_the_peak(builds, write):
    write("leak:LoadPortraits\n", "known.txt")
    budget = write("suppressions = known.txt\n[heap]\nmax-unfreed = 0\nmax-growth = 0")
    entries = builds.json("check", "new", "--budget", budget, "--baseline", "old", status=1)["checks"]
    assert [(e["check"], e["measured"], [s["stack"][0]["name"] for s in e["stacks"]]) for e in entries] == \
        [("unfreed", 1000, ["CacheShaders"]), ("unfreed-growth", 0, []), ("peak-growth", 12288, ["LoadPortraits"])]


def test_suppression_that_cannot_reach_a_stripped_baseline_gives_no_credit(builds, write):
    known = write("leak:CacheShaders\n")
    growth = ("--suppressions", known, "--max-unfreed-growth", 12000)
    builds("check", "new", "--baseline", "old", *growth, status=1)
    assert "no symbols" in builds("check", "new", "--baseline", "old-stripped", *growth, status=3).stderr
    assert suppressed(builds, known, "new-stripped")[0] == 0
