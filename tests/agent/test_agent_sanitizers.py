"""A title that is built with a sanitizer runs and reports as it does alone, and is recorded."""
import functools
import re
import subprocess

import pytest

from harness import paths
from harness.wire import pb
from rig import allocations, functions, run, unfreed_sizes

pytestmark = pytest.mark.no_sanitizer

BUILDS = {
    "gcc_address": "g++ -fsanitize=address",
    "gcc_address_with_options": "g++ -fsanitize=address,undefined -DOWN_OPTIONS",
    "gcc_address_static": "g++ -fsanitize=address -static-libasan",
    "gcc_address_linked": f"g++ -fsanitize=address -Wl,--no-as-needed,-rpath,{paths.AGENT.parent} {paths.AGENT}",
    "gcc_leak": "g++ -fsanitize=leak",
    "gcc_thread": "g++ -fsanitize=thread",
    "gcc_thread_static": "g++ -fsanitize=thread -static-libtsan",
    "gcc_undefined": "g++ -fsanitize=undefined",
    "gcc_undefined_and_leak": "g++ -fsanitize=undefined,leak",
    "gcc_undefined_and_static_address": "g++ -fsanitize=undefined,address -static-libasan",
    "clang_undefined": "clang++ -fsanitize=undefined",
    "clang_address": "clang++ -fsanitize=address",
    "clang_leak": "clang++ -fsanitize=leak",
    "clang_memory": "clang++ -fsanitize=memory",
    "clang_thread": "clang++ -fsanitize=thread",
}
LACKING = [("gcc_thread", "aligned"), ("clang_thread", "aligned"), ("gcc_thread_static", "clean"),
           ("clang_leak", "clean"), ("clang_memory", "clean")]
QUICK = {"TSAN_OPTIONS": "atexit_sleep_ms=0"}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.lru_cache(maxsize=None)
    def compile_once(name):
        path = tmp_path_factory.mktemp("sanitized") / f"agent_{name}"
        subprocess.run([*BUILDS[name].split(), "-gdwarf-4", "-pthread", "-I", paths.SOURCE, "-o", path,
                        paths.SOURCE / "tests/agent/titles/sanitized.cc"], check=True)
        return path
    return compile_once


def report(errors):
    """Without what changes from run to run: addresses, process ids and the dump of shadow memory."""
    return re.sub(r"0x[0-9a-f]{9,}|==\d+==|[pt]id=\d+", "", errors.split("Shadow bytes around")[0])


@pytest.mark.parametrize("name", [name for name in BUILDS if (name, "clean") not in LACKING])
def test_the_heap_and_the_mappings_are_recorded_exactly(rig, build, name):
    host = rig.listener.address.replace("127.0.0.1", "localhost")
    capture, = rig.record_all(build(name), "clean", HEAPWIRE_COLLECTOR=host, **QUICK,
                              **({"LD_PRELOAD": None} if name.endswith("linked") else {}))
    assert (rig.done.stdout, rig.done.stderr) == ("ok\n", "")
    assert capture.goodbye.status.exit_code == 0 and not capture.gaps
    assert len(capture.notices) == (name == "clang_thread")
    assert unfreed_sizes(capture, range(7900, 7920)) == [7901, 7902, 7903]
    assert len(allocations(capture, 7910)) == 1000
    assert "allocate_on_thread" in " ".join(functions(capture, allocations(capture, 7901)[0]))
    assert [event.size for event in capture.of_kind(pb.EVENT_MMAP)].count(79 << 12) == 1


@pytest.mark.parametrize("name, scene, status, words", [
    ("gcc_address", "overflow", 1, "heap-buffer-overflow"),
    ("gcc_address", "use_after_delete", 1, "heap-use-after-free"),
    ("gcc_address", "leak", 1, "7905 byte(s) leaked"),
    ("gcc_address_with_options", "overflow", 9, "heap-buffer-overflow"),
    ("gcc_leak", "leak", 23, "7905 byte(s) leaked"),
    ("gcc_thread", "race", 66, "data race"),
    ("clang_address", "overflow", 1, "heap-buffer-overflow"),
    ("clang_thread", "race", 66, "data race"),
])
def test_a_report_is_as_without_the_agent_and_the_session_has_its_last_block(rig, build, name, scene, status, words):
    alone = run(build(name), scene, status=status, **QUICK)
    capture, = rig.record_all(build(name), scene, status=status, **QUICK)
    assert words in alone.stderr and report(rig.done.stderr) == report(alone.stderr)
    assert len(allocations(capture, 7905)) == 1
    assert capture.goodbye.cause == pb.Goodbye.CAUSE_EXIT and not capture.goodbye.HasField("status")


@pytest.mark.parametrize("name", ["gcc_address", "gcc_address_static", "gcc_leak", "clang_address"])
def test_the_agents_thread_is_no_leak_of_a_title_that_is_started_through_the_loader(rig, build, name):
    """The runtime then does not know the loader, whose blocks it would otherwise pass over."""
    segments = subprocess.run(["readelf", "-l", build(name)], capture_output=True, text=True, check=True).stdout
    loader = re.search(r"interpreter: (.*)]", segments)[1]
    capture, = rig.record_all(loader, build(name), "aligned")
    assert rig.done.stderr == "" and len(allocations(capture, 7904)) == 1


@pytest.mark.parametrize("name", ["gcc_address", "gcc_thread"])
def test_a_forked_child_that_is_recorded_can_start_threads(rig, build, name):
    rig.record_all(build(name), "forks", HEAPWIRE_CHILDREN=1, **QUICK)
    assert (rig.done.stdout, rig.done.stderr) == ("ok\n", "")
    assert sum(len(allocations(capture, 7910)) for capture in rig.listener.captures) == 1000


@pytest.mark.parametrize("name, scene", LACKING)
def test_a_session_that_lacks_blocks_says_so(heapwire, build, name, scene):
    assert "Sanitizer:" not in heapwire.record(build(name), scene, env=QUICK).stderr
    info = heapwire.json("info")
    assert info["caveats"] == ["calls_unseen"] and any("not recorded" in warning for warning in info["warnings"])


def test_aligned_blocks_are_recorded_where_the_sanitizer_tells_of_them(heapwire, build):
    heapwire.record(build("gcc_address"), "aligned")
    assert heapwire.json("info")["complete"]
    assert len(heapwire.json("allocations", "--min-size", 7904, "--max-size", 7904)["allocations"]) == 1
