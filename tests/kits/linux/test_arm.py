"""The aarch64 agent, under QEMU, against this machine's collector."""
import json
import re
import resource
import signal
import subprocess

import pytest

from harness import paths, qemu, wait_until
from harness.cli import Heapwire, allocator, names, totals

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]


def program(name):
    return qemu.kit_file(f"tests/bin/{name}")


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    """arm(QEMU_OPTION..., PROGRAM, ARGUMENT...) runs it. QEMU would write a crash's core into the working folder."""
    run = Heapwire(qemu.machine(tmp_path_factory.mktemp("arm")))
    return lambda *command, **options: run(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)), **options)


@pytest.fixture
def server(serve):
    return serve("--symbols", qemu.LIBRARIES)


@pytest.fixture
def record(arm, server):
    """Gives the program's output and the session's info. The session must be exact."""
    def run(*command, status=0, **settings):
        done = arm("-E", f"LD_PRELOAD={qemu.kit_file('lib/libheapwire.so')}", *command, status=status,
                   env={**server.agent_env, **settings})
        info = server.cli.json("wait")
        assert info["complete"]
        assert (info["lost_event_count"], info["superseded_count"], info["unmatched_free_count"]) == (0, 0, 0)
        return done.stdout, info
    return run


def sized(server, low, high=None):
    """The totals of the heap blocks with those sizes."""
    return totals(allocator(server.cli.json("unfreed", "--min-size", low, "--max-size", high or low), "heap"))


def first_stack(server, *selection):
    (row,) = server.cli.json("allocations", "--limit", 1, *selection)["allocations"]
    return names(server.cli.json("show", "latest", row["id"])["stack"])


@pytest.mark.parametrize("thread_count, clock", [(1, None), (16, None), (2, "os")])
def test_totals_equal_those_that_churn_prints(record, server, thread_count, clock):
    output, info = record(program("churn"), 100_000, thread_count, HEAPWIRE_CLOCK=clock)
    assert totals(allocator(server.cli.json("unfreed", "--filter", "churn_allocate"), "heap")) == totals(
        json.loads(output))
    assert (info["architecture"], info["warnings"]) == ("aarch64", [])


def test_a_session_goes_on_from_a_compressed_backlog_when_a_killed_collector_comes_back(serve, spawn, tmp_path):
    first = serve()
    title = spawn(*qemu.machine(tmp_path), program("agent_outage"), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                  env={**first.agent_env, "HEAPWIRE_BUFFER": "4MiB", "HEAPWIRE_EXIT_WAIT": "1m"}, text=True, bufsize=1)
    for order in ("blocks 1", "blocks 400000"):
        title.stdin.write(order + "\n")
        assert title.stdout.readline() == "done\n"
        if first.process.returncode is None:
            wait_until(lambda: first.cli.json("sessions")["sessions"], "the session")
            first.kill()
    second = serve(listen=first.address)
    title.communicate(timeout=60)
    assert second.cli.json("wait", 1)["complete"] and sized(second, 7901)["allocation_count"] == 400001


def test_threads_that_reuse_an_address_at_once_leave_nothing_unfreed(record, server):
    record(program("agent_threads"), "share", 16, MALLOC_ARENA_MAX=1)
    found = sized(server, 7300, 15301)
    assert (found["allocation_count"], found["unfreed_count"]) == (16 * 1500 * 2, 0)


def test_the_demos_leak_has_its_names_and_its_line(record, server):
    record(qemu.kit_file("bin/heapwire-demo"))
    answer = server.cli.json("unfreed", "--allocator", "virtual")
    assert allocator(answer, "virtual")["allocation_count"] == 289
    (leak,) = answer["stacks"]
    assert leak["unfreed_bytes"] == 1_468_006_400
    assert names(leak["stack"])[:4] == ["LeakMemorySometimes", "Process", "RunFrame", "main"]
    assert names(leak["stack"])[-1] == "_start"
    source = (paths.SOURCE / "tools/demo/game.c").read_text().splitlines()
    assert "OS_ALLOCATE_PAGES" in source[leak["stack"][0]["line"] - 1]


@pytest.mark.parametrize("subject, scene, library, counts", [
    ("stack_subject", "shapes", "stack_compare", "hidden cut unwalkable"),
    ("stack_subject_fp", "shapes", "stack_compare", "hidden cut unwalkable"),
    ("stack_subject_signed", "shapes", "stack_compare", "hidden cut unwalkable"),
    ("stack_subject_clang", "shapes", "stack_compare_old_glibc", "hidden cut unwalkable"),
    ("stack_subject", "signals", "stack_compare", "interrupted"),
    ("stack_subject_fp", "signals", "stack_compare", "interrupted"),
    ("stack_subject", "threads", "stack_compare", ""),
    ("stack_subject", "plugin", "stack_compare_old_glibc", ""),
])
def test_every_stack_equals_that_of_libgcc(arm, subject, scene, library, counts):
    """See tests/agent/stack/compare.c. libgcc 12 can crash where a signal interrupts code that signs its return
    address, so those two are tried apart. QEMU loads a plugin in the place of the last only in a reserved range."""
    plugins = [program(f"libstack_plugin_{size}.so") for size in (32, 80)][:{"threads": 2, "plugin": 1}.get(scene, 0)]
    done = arm(*(["-R", "8G"] if scene == "threads" else []), "-E", f"LD_PRELOAD={program(f'lib{library}.so')}",
               program(subject), scene, *plugins)
    for count in ["compared", *counts.split()]:
        assert re.search(f"{count}=[1-9]", done.stderr)


@pytest.mark.parametrize("page_kib", [4, 16, 64])
def test_page_calls_count_in_the_kits_pages(record, server, page_kib):
    page = page_kib << 10
    record("-p", page, program("kit_pages"))
    rows = server.cli.json("virtual")["allocations"]
    assert [(row["call"], row["size"], row["unfreed_bytes"]) for row in rows] == [
        ("mmap", 4 * page, 0), ("mremap", 6 * page, 5 * page)]
    for row in rows:
        assert names(server.cli.json("show", "latest", row["id"])["stack"])[:2] == ["use_pages", "main"]


@pytest.mark.parametrize("how, status", [
    ("return", 0), ("exit", 3), ("_exit", 4), ("quick_exit", 6), ("abort", -signal.SIGABRT),
    ("segfault", -signal.SIGSEGV), ("overflow", -signal.SIGSEGV), ("raise", -signal.SIGTERM),
    ("crash_handler", -signal.SIGSEGV),
])
def test_every_event_arrives_however_the_title_ends(record, server, how, status):
    # The agent queues a fault's signal again with its details, and QEMU 7.2 takes that for a fault of its own.
    _, info = record(program("agent_endings"), how, int(signal.SIGTERM),
                     status=None if how in ("segfault", "overflow") else status)
    assert (info["exit_code"], info["signal"]) == ((status, None) if status >= 0 else (None, -status))
    assert sized(server, 7400) == {"allocation_count": 1000, "allocated_bytes": 7_400_000, "unfreed_count": 0,
                                   "unfreed_bytes": 0}
    if how == "crash_handler":
        stack = first_stack(server, "--min-size", 7401, "--max-size", 7401)
        assert "report_crash" in stack and "main" in stack


def test_bad_alloc_is_thrown_through_the_hooks(record, server):
    record(program("agent_operators"), "failure")
    assert (sized(server, 7220)["unfreed_count"], sized(server, 7221)["unfreed_count"]) == (0, 1)


def test_a_fiber_with_a_4_kib_stack_moves_between_threads(record, server):
    record(program("agent_manners"), "fibers", HEAPWIRE_BUFFER="64KiB")
    assert sized(server, 7640)["allocation_count"] == 6000
    assert first_stack(server, "--min-size", 7640, "--max-size", 7640)[:3] == ["churn", "fiber_work", "fiber_main"]
