"""The C API and pix3.h, in each way that a title can be linked."""
import pytest

from harness.wire import pb
from rig import allocations, functions, preload, run, title

LAST = (1 << 64) - 1
CALLS = [
    (pb.EVENT_FRAME, 0, 0, ()),
    (pb.EVENT_CUSTOM_ALLOC, 0x1000, 100, (7, 0xFEDCBA9876543210)),
    (pb.EVENT_CUSTOM_ALLOC, 0, 3, (65535,)),
    b'level "1"\n',
    (pb.EVENT_CUSTOM_FREE, 0x1011, 20, (7, 5)),
    (pb.EVENT_CUSTOM_ALLOC, LAST - 8, LAST, (9,)),
    (pb.EVENT_FRAME, 0, 1, ()),
    (pb.EVENT_CUSTOM_FREE_ALL, 0, 0, (65535,)),
    b"n" * 4096,
    b"",
    (pb.EVENT_CUSTOM_FREE, 0x900, 0, (9,)),
]


def api_calls(capture):
    return [event.text if event.kind == pb.EVENT_MARK else (event.kind, event.address, event.size, event.extras)
            for event in capture.events if event.kind > pb.EVENT_HEAP_FREE]


@pytest.mark.parametrize("link, preloaded, sees_heap", [
    ("shared", False, True), ("shared", True, True), ("static", False, False), ("static", True, True),
    ("all_static", False, False), ("all_static", True, False),
])
def test_a_linked_title_gives_one_session_with_its_calls_whether_or_not_it_is_launched(rig, link, preloaded, sees_heap):
    capture = rig.record(f"api_{link}", "calls", LD_PRELOAD=preload() if preloaded else None)
    assert api_calls(capture) == CALLS
    assert capture.allocator_names == {7: b"pool", 65535: b"gpu"}
    for event in capture.of_kind(pb.EVENT_CUSTOM_ALLOC, pb.EVENT_CUSTOM_FREE_ALL):
        assert functions(capture, event)[:2] == ["calls", "main"]
    assert capture.begin.kinds == (7 if sees_heap else pb.CAPTURE_CUSTOM)
    assert len(allocations(capture, 7900)) == sees_heap


@pytest.mark.parametrize("kinds", ["heap", "heap,custom"])
def test_the_static_library_says_that_it_cannot_see_the_heap_if_asked_to(rig, kinds):
    capture, = rig.record_all(title("api_static"), "calls", LD_PRELOAD=None, HEAPWIRE_CAPTURE=kinds)
    notice, = capture.notices
    assert "libheapwire.so" in notice


@pytest.mark.parametrize("link", ["shared", "static", "all_static"])
def test_heapwire_start_takes_the_place_of_the_environment(rig, link):
    capture = rig.record(f"api_{link}", "start", f"HEAPWIRE_COLLECTOR={rig.listener.address}", "HEAPWIRE_NAME=kit",
                         LD_PRELOAD=None, HEAPWIRE_COLLECTOR=None, HEAPWIRE_NAME="overridden")
    assert rig.done.stdout == "0 0\n"
    assert api_calls(capture) == CALLS
    assert (capture.begin.name, capture.begin.late, capture.allocator_names[7]) == (b"kit", True, b"pool")


@pytest.mark.parametrize("link", ["shared", "static"])
def test_heapwire_start_changes_nothing_in_a_title_that_was_launched(rig, link):
    capture = rig.record(f"api_{link}", "start", "HEAPWIRE_COLLECTOR=127.0.0.1:1", "HEAPWIRE_NAME=kit")
    assert rig.done.stdout == "0 0\n" and capture.begin.name == b""


@pytest.mark.parametrize("settings, cause", [
    ([], "needs HEAPWIRE_COLLECTOR"), (["HEAPWIRE_TOKN=secret"], '"HEAPWIRE_TOKN"'),
    (["HEAPWIRE_COLLECTOR=127.0.0.1:1", "HEAPWIRE_CAPTURE=stack"], "HEAPWIRE_CAPTURE must be"),
])
def test_heapwire_start_refuses_bad_settings_with_the_cause(settings, cause):
    done = run(title("api_shared"), "start", *settings)
    line, = done.stderr.splitlines()
    assert done.stdout == "-1 -1\n" and cause in line and "secret" not in line


def test_pix_calls_are_recorded_under_their_caller(rig):
    capture = rig.record("pix", LD_PRELOAD=None)
    made, freed = capture.of_kind(pb.EVENT_CUSTOM_ALLOC, pb.EVENT_CUSTOM_FREE)
    assert (made.size, made.extras) == (256, (3, 42))
    assert (freed.address, freed.size, freed.extras) == (made.address, 64, (3, 43))
    assert functions(capture, made)[0].startswith("PoolAllocate")


@pytest.mark.parametrize("name, arguments", [("pix_off", []), ("api_disabled", ["start"])])
def test_a_title_built_without_profiling_has_no_reference_to_the_agent(name, arguments):
    run(title(name), *arguments)
    assert "heapwire" not in run("nm", "--undefined-only", title(name)).stdout
    assert "libheapwire" not in run("readelf", "-d", title(name)).stdout


@pytest.mark.parametrize("link", ["shared", "disabled"])
def test_the_headers_version_is_the_commands(heapwire, link):
    version, number = run(title(f"api_{link}"), "version").stdout.split()
    assert heapwire("--version").stdout == f"heapwire {version}\n"
    assert int(number) == int("".join(part.zfill(2) for part in version.split(".")))
