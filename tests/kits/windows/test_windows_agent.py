"""heapwire.dll under Wine, against this machine's collector. The titles are in agent/."""
import json
import os
import re
import shutil
import signal
import socket
import subprocess
from collections import Counter

import pytest

from harness.cli import allocator, names, totals
from harness.wine import kit_file, windows_path
from windows_rig import EXIT_CODE, FINDS_THE_DLL, await_failed_sizes, await_first, exact_info, launched, program
from windows_rig import assert_each_once, rows, shown, sized
from windows_rig import record_fixture, server_fixture  # noqa: F401

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

PAGE = 4096
LEAK = {"allocation_count": 500, "allocated_bytes": 500 * 7001, "unfreed_count": 500, "unfreed_bytes": 500 * 7001}


class TestHeap:
    @pytest.mark.parametrize("thread_count, clock", [(1, None), (16, None), (2, "os")])
    def test_totals_equal_those_that_churn_prints(self, record, server, thread_count, clock):
        output, _ = record("churn.exe", 200_000, thread_count, env={"HEAPWIRE_CLOCK": clock})
        answer = server.cli.json("unfreed", "--filter", "churn_allocate")
        assert totals(allocator(answer, "heap")) == totals(json.loads(output))

    def test_private_heaps_show_apart_and_a_destroyed_one_leaves_nothing(self, record, server):
        output, _ = record("heap", "private_heaps")
        answer = server.cli.json("unfreed")
        assert [tuple(totals(allocator(answer, heap)).values()) for heap in output.split()] == [
            (10, 10_000, 10, 10_000), (45, 20 * 2010 + 5 * 30, 20, 40_000), (300, 900_000, 0, 0)]

    def test_each_way_to_the_systems_heap_counts_once(self, record, server):
        _, info = record("heap", "system_forms")
        assert set(assert_each_once(server, range(7001, 7008), range(7101, 7105)).values()) == {"system_forms"}
        assert [failure["size"] for failure in info["failed_allocations"]] == [1 << 60]

    @pytest.mark.parametrize("runtime", ["msvcrt", "ucrtbase"])
    def test_each_function_of_a_c_runtime_counts_once(self, record, server, runtime):
        _, info = record("heap", "runtime", f"agent_{runtime}.dll")
        innermost = assert_each_once(server, range(7001, 7012), range(7101, 7110))
        del innermost[7011]  # _expand is seen when it calls HeapReAlloc.
        assert set(innermost.values()) == {"call_runtime"}
        assert len({row["allocator"] for row in rows(server)}) == 1
        assert allocator(server.cli.json("unfreed", "--filter", "call_runtime"), "heap")["unfreed_count"] == 11
        assert [failure["size"] for failure in info["failed_allocations"]] == [1 << 60, (1 << 60) + 1]

    def test_operators_count_once_and_their_stacks_end_in_the_title(self, record, server):
        runtime = subprocess.check_output(["x86_64-w64-mingw32-g++-win32", "-print-libgcc-file-name"], text=True)
        record("operators", env={"WINEPATH": windows_path(os.path.dirname(runtime))})
        innermost = assert_each_once(server, range(7001, 7008), range(7101, 7107))
        assert {innermost[size] for size in range(7001, 7007)} == {"main"}

    def test_last_error_is_as_without_the_agent(self, wine, record):
        alone = wine(program("heap"), "last_error").stdout
        assert alone.startswith("1234 ") and "0" not in alone.split()
        assert record("heap", "last_error")[0] == alone


class TestPages:
    @pytest.mark.parametrize("seed", [1, 2])
    def test_random_calls_leave_what_virtual_query_reports(self, record, server, seed):
        output, _ = record("pages", "random_calls", seed, 250, 8)
        expected = [tuple(map(int, line.split())) for line in output.splitlines()]
        answers = [server.cli.json("unfreed", "--at", f"mark:check#{n}") for n in range(1, 9)]
        assert [tuple(allocator(answer, name)["unfreed_bytes"] for name in ("virtual", "reserved"))
                for answer in answers] == expected
        assert len(set(expected)) == 8

    def test_each_form_shows_with_its_flags_and_its_frees(self, record, server):
        assert record("pages", "forms")[1]["exit_code"] == 0  # Not the child's.
        found = [shown(server, row) for row in server.cli.json("virtual")["allocations"]]
        assert [(row["call"], row["size"] // PAGE, row["flags"], row["stack"][0]["name"]) for row in found] == [
            ("VirtualAlloc", 10, ["MEM_RESERVE", "MEM_TOP_DOWN", "PAGE_NOACCESS"], "forms"),
            ("VirtualAllocEx", 2, ["MEM_COMMIT", "PAGE_READWRITE", "PAGE_GUARD"], "forms"),
            ("VirtualAlloc2", 3, ["MEM_RESERVE", "MEM_COMMIT", "PAGE_EXECUTE_READ"], "forms"),
            ("VirtualAlloc2", 4, ["MEM_RESERVE", "PAGE_READONLY"], "forms")]
        assert [(free["call"], free["size"], free["flags"]) for free in found[1]["frees"]] == [
            ("VirtualFree", PAGE, ["MEM_DECOMMIT"]), ("VirtualFreeEx", PAGE, ["MEM_RELEASE"])]

    def test_views_of_files_are_mapped_and_not_virtual(self, record, server):
        record("pages", "views")
        found = server.cli.json("allocations", "--allocator", "mapped")["allocations"]
        sizes = [(row["size"], row["unfreed_bytes"]) for row in found]
        assert sizes == [(1 << 20, 1 << 20), (3 * PAGE, 0), (5 * PAGE, 0)]
        assert [row["flags"] for row in found[:2]] == [["PAGE_READONLY"], ["PAGE_READWRITE"]]
        assert server.cli.json("virtual")["allocations"] == []


class TestStacks:
    def test_stacks_are_those_that_the_os_finds(self, record, serve, tmp_path):
        nameless = serve(store=tmp_path / "nameless")
        output, _ = record("stacks", "shapes", to=nameless)
        expected = {int(size): callers for size, *callers in map(str.split, output.splitlines())}
        answer = nameless.cli.json("tree", "--invert", "--min-size", 100_001, "--max-size", max(expected))

        # Sizes differ, so the sum of those under a stack stands for which blocks have it.
        found, wanted = Counter(), Counter()

        def collect(node, callers):
            found[callers] = node["allocated_bytes"] - sum(child["allocated_bytes"] for child in node["children"])
            for child in node["children"]:
                collect(child, (*callers, child["name"]))
        (heap,) = allocator(answer, "heap")["children"]
        (innermost,) = heap["children"]
        collect(innermost, ())
        for size, callers in expected.items():
            places = (caller.rsplit("+", 1) for caller in callers)
            wanted[tuple(f"{module}+{int(offset) - 1:#x}" for module, offset in places)] += size
        assert len(expected) == 1204 and len(wanted) > 300

        # Under an exception, the address is that of the instruction itself.
        faulted = max(wanted, key=lambda callers: wanted[callers] == max(expected))
        (recorded,) = (callers for callers, size in found.items() if size == max(expected))
        assert sum(a != b for a, b in zip(faulted, recorded)) <= 1 and len(faulted) == len(recorded)
        wanted[recorded] = wanted.pop(faulted)
        assert +found == wanted

    def test_a_stack_that_is_not_whole_says_so(self, record, server):
        record("stacks", "cut")
        deep, generated = (names(shown(server, row)["stack"]) for row in rows(server))
        assert deep[0] == "churn" and set(deep[1:-1]) == {"recurse"} and "cut" in deep[-1]
        assert generated[:2] == ["churn", "allocate_under_generated_code"] and generated[3:] == [
            "[stack cut: no unwind information]"]

    def test_unwind_data_of_an_unknown_version_cuts_the_stack(self, record, server):
        record("stacks", "versions")
        second, third = (names(shown(server, row)["stack"]) for row in rows(server))
        assert "main" in second
        assert len(third) == 4 and third[-1] == "[stack cut: no unwind information]"

    def test_frames_of_an_unloaded_dll_keep_their_module(self, record, server):
        output, _ = record("heap", "plugins", "agent_plugin_first.dll", "agent_plugin_second.dll")
        assert len(set(output.split())) == 1, "the DLLs were not loaded at one address"
        stacks = server.cli.json("unfreed", "--min-size", 7001, "--max-size", 7004)["stacks"]
        bytes_by_frame = Counter()
        for entry in stacks:
            bytes_by_frame[entry["stack"][0]["module"], entry["stack"][0]["name"]] += entry["unfreed_bytes"]
        assert bytes_by_frame == {("agent_plugin_first.dll", "allocate_in_first"): 50 * (7001 + 7003),
                                  ("agent_plugin_second.dll", "allocate_in_second"): 50 * (7002 + 7004)}
        assert tuple(sized(server, 7300).values()) == (4, 4 * 7300, 0, 0)


class TestThreads:
    def test_names_arrive_by_either_way_before_or_after_the_first_event(self, record, server):
        record("threads", "names")
        assert [row["thread_name"] for row in rows(server)] == [
            "décrit tôt", "raised early", "described late", "raised late"]

    def test_short_threads_free_as_they_end_and_leave_no_handles(self, record, server):
        output, _ = record("threads", "many_short", 400)
        assert tuple(sized(server, 7101).values()) == (400, 400 * 7101, 0, 0)
        assert len({row["thread"] for row in rows(server)}) == 400
        assert int(output) < 300

    def test_totals_are_exact_when_threads_reuse_each_others_addresses(self, record, server):
        record("threads", "hand_around", 16, 5000)
        found = sized(server, 7101, 7103)
        assert (found["allocation_count"], found["unfreed_count"]) == (2 * 16 * 5000 - 4, 4)


class TestEndings:
    @pytest.mark.parametrize("scene, exit_code", [("returns", 0), ("exits", EXIT_CODE), ("recovers", 0),
                                                  ("lists_features", 0),
                                                  ("ends_its_threads", EXIT_CODE), ("exits_among_threads", EXIT_CODE)])
    def test_frees_in_dll_main_after_exit_process_arrive(self, record, server, scene, exit_code):
        _, info = record("endings", scene, status=exit_code)
        assert (info["end_cause"], info["exit_code"]) == ("exit", exit_code)
        assert sized(server, 7001) == LEAK
        assert tuple(sized(server, 7101).values()) == (100, 100 * 7101, 0, 0)

    def test_they_arrive_from_a_dll_that_started_before_the_agent(self, wine, server):
        # The title has no launcher, and loads the agent itself.
        wine(program("endings"), "loads_the_agent", windows_path(kit_file("bin/heapwire.dll")), env=server.agent_env)
        exact_info(server)
        assert tuple(sized(server, 7101).values()) == (100, 100 * 7101, 0, 0)

    def test_they_arrive_when_they_are_more_than_the_buffer_holds(self, record, server):
        record("endings", "frees_much_at_exit", 200_000, env={"HEAPWIRE_BUFFER": "256KiB"})
        assert tuple(sized(server, 77, under="linger").values()) == (200_000, 200_000 * 77, 0, 0)

    @pytest.mark.parametrize("scene, cause, code, words", [
        ("terminates", "exit", EXIT_CODE, "exited with status 42"),
        ("loses_its_thread", "exit", EXIT_CODE, "exited with status 42"),
        ("aborts", "exit", 3, "exited with status 3"),
        ("aborts_by_fast_fail", "crash", 0xC0000409, "crashed with exception 0xC0000409 (abort"),
        ("fails_fast_in_its_runtime", "crash", 0xC0000409, "crashed with exception 0xC0000409 (abort"),
        ("raises_fail_fast", "crash", 0xC0000602, "crashed with exception 0xC0000602 (abort"),
        ("crashes", "crash", 0xC0000005, "crashed with exception 0xC0000005 (access violation)"),
        ("overflows", "crash", 0xC00000FD, "crashed with exception 0xC00000FD (stack overflow)"),
        ("crashes_with_filter", "crash", 0x80000000 + EXIT_CODE, "crashed with exception 0x8000002A\n")])
    def test_every_event_arrives_from_a_sudden_end(self, record, server, scene, cause, code, words):
        _, info = record("endings", scene, status=code & 0xff)
        assert (info["end_cause"], info["exit_code"]) == (cause, code)
        assert words in server.cli("info").stdout
        assert sized(server, 7001) == LEAK

    def test_a_failed_allocation_arrives_though_nothing_announces_the_end(self, wine, server):
        wine.record(server, program("endings"), "fails_fast_for_memory", status=0xC0000409 & 0xff)
        assert await_failed_sizes(server) == [1 << 60]
        assert sized(server, 7001) == LEAK

    def test_every_event_arrives_at_ctrl_c(self, wine, server):
        # Wine makes Ctrl-C of the signal.
        with wine.start(program("endings"), "loads_the_agent", windows_path(kit_file("bin/heapwire.dll")), "wait",
                        env=server.agent_env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as title:
            assert title.stdout.readline() == b"ready\n"
            title.send_signal(signal.SIGINT)
            title.wait(120)
        exact_info(server)
        assert sized(server, 7001) == LEAK and sized(server, 7101)["unfreed_count"] == 0


class TestLink:
    @pytest.fixture
    def interrupt(self, wine):
        """Runs a title, and calls `meanwhile` when it says that it is ready. Gives its status, output and errors."""
        def run(command, meanwhile, **settings):
            with wine.start(*command, env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                            stderr=subprocess.PIPE, text=True) as title:
                assert title.stdout.readline() == "ready\n"
                meanwhile()
                output, errors = title.communicate("\n", 120)
            return title.returncode, output, errors
        return run

    def test_with_no_collector_the_title_runs_with_one_line(self, wine):
        with socket.socket() as unheard:
            unheard.bind(("127.0.0.1", 0))
            address = "127.0.0.1:%d" % unheard.getsockname()[1]
            done = wine(*launched(address, "endings", "waits", 1000), status=EXIT_CODE)
        assert done.stdout == "ready\ndone\n"
        assert re.fullmatch(r"heapwire: no collector at .*refused.*\n", done.stderr)

    def test_the_title_outlives_a_collector_that_dies(self, server, interrupt):
        def kill():
            server.cli("mark", await_first(server, "sessions")["id"], "connected")
            server.kill()
        status, output, errors = interrupt(launched(server.address, "endings", "waits", 500_000), kill)
        assert (status, output) == (EXIT_CODE, "done\n")
        assert re.fullmatch(r"heapwire: lost the collector at .* events were not delivered.*\n", errors)

    def test_a_session_goes_on_when_a_killed_collector_comes_back(self, wine, server, serve):
        with wine.start(*launched(server.address, "endings", "waits", 2_000_000), stdin=subprocess.PIPE,
                        stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                        env={"HEAPWIRE_BUFFER": "8MiB", "HEAPWIRE_EXIT_WAIT": "1m"}) as title:
            assert title.stdout.readline() == "ready\n"
            server.cli("mark", await_first(server, "sessions")["id"], "connected")
            server.kill()
            title.stdin.write("\n")
            title.stdin.flush()
            with socket.create_server(("127.0.0.1", int(server.address.split(":")[1]))) as stand_in:
                stand_in.settimeout(60)
                for _ in range(8):  # The pauses between these attempts add up to over half a second.
                    stand_in.accept()[0].close()
            second = serve("--symbols", kit_file("tests/bin"), listen=server.address)
            assert title.wait(120) == EXIT_CODE
        assert exact_info(second)["id"] == 1 and sized(second, 7001) == LEAK
        assert tuple(sized(second, 77, under="waits").values()) == (1_000_000, 77_000_000, 0, 0)

    @pytest.mark.slow
    def test_the_title_outlives_a_collector_that_stalls(self, server, interrupt):
        def stall():
            await_first(server, "sessions")
            server.suspend()
        try:
            status, output, errors = interrupt(launched(server.address, "endings", "waits", 4_000_000), stall,
                                               HEAPWIRE_BUFFER="1MiB")
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert (status, output) == (EXIT_CODE, "done\n") and "were not delivered" in errors.splitlines()[-1]
        assert not server.cli.json("info")["complete"]

    def test_a_waiting_title_gives_a_session_for_each_start(self, server, interrupt):
        def start_twice():
            title = await_first(server, "titles")["id"]
            server.cli("start", title, "--name", "first")
            server.cli("stop", "first")
            server.cli("start", title, "--name", "second")
        command = launched(server.address, "endings", "waits", 2000, flags=("--capture", "none"))
        assert interrupt(command, start_twice) == (EXIT_CODE, "done\n", "")
        assert exact_info(server)["unmatched_free_count"] >= 100
        assert tuple(sized(server, 77, under="waits").values()) == (1000, 77_000, 0, 0)
        assert rows(server) == []
        first = server.cli.json("info", "first")
        assert (first["end_cause"], first["event_count"]) == ("stopped", 0)

    def test_releasing_a_region_from_before_the_capture_frees_its_commits(self, server, interrupt):
        command = launched(server.address, "pages", "older_region", flags=("--capture", "none"))
        interrupt(command, lambda: server.cli("start", await_first(server, "titles")["id"]))
        exact_info(server)
        assert tuple(totals(allocator(server.cli.json("unfreed"), "virtual")).values()) == (1, 2 * PAGE, 0, 0)


class TestApi:
    def assert_recorded(self, server):
        assert [mark["name"] for mark in exact_info(server)["marks"]] == ["filled"]
        assert len(server.cli.json("sessions")["sessions"]) == 1
        (entry,) = server.cli.json("unfreed", "--allocator", "pool", "--tag", "level")["stacks"]
        assert (tuple(totals(entry).values()), names(entry["stack"])[:2]) == ((10, 1000, 9, 800), ["fill_pool", "main"])
        assert sized(server, 7001)["unfreed_count"] == 1

    def test_a_linked_title_needs_only_the_collectors_address(self, wine, server):
        wine(program("linked"), env={**FINDS_THE_DLL, **server.agent_env})
        self.assert_recorded(server)

    def test_heapwire_start_needs_no_environment(self, wine, server):
        wine(program("linked"), f"HEAPWIRE_COLLECTOR={server.address}", 'HEAPWIRE_NAME=a "b\\" c\\',
             env=FINDS_THE_DLL)
        self.assert_recorded(server)
        info = server.cli.json("info")
        assert (info["name"], info["arguments"][1]) == ('a "b\\" c\\', 'HEAPWIRE_NAME=a "b\\" c\\')

    def test_without_settings_the_agent_is_idle_and_a_bad_one_is_named(self, wine):
        assert wine(program("linked"), env=FINDS_THE_DLL).stderr == ""
        done = wine(program("linked"), "HEAPWIRE_COLLECTOR=:", env=FINDS_THE_DLL, status=1)
        assert "HEAPWIRE_COLLECTOR must be HOST:PORT" in done.stderr

    def test_a_second_copy_hands_over_and_shows_no_frame(self, record, server, tmp_path):
        copy = shutil.copy(kit_file("bin/heapwire.dll"), tmp_path / "other.dll")
        record("linked", env={"COPY": windows_path(copy)})
        self.assert_recorded(server)
        (entry,) = server.cli.json("unfreed", "--allocator", "custom:8")["stacks"]
        assert (entry["unfreed_bytes"], entry["stack"][0]["name"]) == (800, "main")
