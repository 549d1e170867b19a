"""Failed allocations and the process's own counters. The figures follow from starved.cc."""
import json
import re
import shlex
import signal
import subprocess

from harness import cli, wait_until

MIB = 1 << 20


def huge(number):
    return (1 << 60) + number * (64 << 10)


def printed_commands(text):
    return [shlex.split(line) for line in re.findall(r"What was live then: heapwire (.*)", text)]


def test_each_call_that_finds_no_memory_is_recorded_once_with_its_caller(heapwire, program):
    summary = heapwire.record(program("starved"), "every_call").stderr
    info = heapwire.json("info")
    assert [(f["allocator"], f["size"]) for f in info["failed_allocations"]] == [
        *(("heap", huge(i)) for i in range(1, 13)), *[("heap", 2**64 - 1)] * 2, ("custom:7", huge(13)),
        ("virtual", huge(14)), ("reserved", huge(15)), ("mapped", huge(16)), ("virtual", 512 * MIB),
        ("virtual", 1024 * MIB)]
    assert {f["stack"][0]["name"] for f in info["failed_allocations"]} == {"every_call(char**)"}
    assert info["complete"] and "20 allocations found no memory" in summary
    kept = heapwire.json("allocations", "--min-size", 7001, "--max-size", 7001)["allocations"]
    assert [row["unfreed_bytes"] for row in kept] == [7001]


def test_only_the_captured_kinds_have_failures(heapwire, program):
    heapwire.record(program("starved"), "every_call", flags=["--capture", "custom"])
    assert [f["size"] for f in heapwire.json("info")["failed_allocations"]] == [huge(13)]


def test_new_fails_once_for_each_call_of_its_handler(heapwire, program):
    heapwire.record(program("starved"), "new_handler")
    assert [f["size"] for f in heapwire.json("info")["failed_allocations"]] == [huge(1)] * 3


def test_a_title_with_no_address_space_left_loses_nothing(heapwire, program):
    count = int(heapwire.record(program("starved"), "exhaust", status=128 + signal.SIGABRT).stdout.split()[1])
    info = heapwire.json("info")
    assert (info["complete"], info["warnings"], info["signal"]) == (True, [], signal.SIGABRT)
    assert [(f["allocator"], f["size"], f["tag"], cli.names(f["stack"])[:2]) for f in info["failed_allocations"]] == [
        ("heap", MIB, None, ["load_texture(unsigned long)", "exhaust(char**)"]),
        ("reserved", 4096, None, ["exhaust(char**)", "main"]),
        ("heap", 7 * MIB, "late", ["load_texture(unsigned long)", "latecomer(void*)"])]
    churned = heapwire.json("unfreed", "--from", "failure:2", "--min-size", 64, "--max-size", 64)
    assert cli.allocator(churned, "heap")["allocation_count"] == 400_000

    text = heapwire("info").stdout
    assert "by signal 6" in text and "starved.cc:" in text
    largest = heapwire.json(*printed_commands(text)[0], "--allocator", "heap")["stacks"][0]
    assert count > 0 and (largest["unfreed_count"], largest["unfreed_bytes"]) == (count, count * MIB)


def test_a_title_that_fails_in_a_loop_is_counted_and_does_not_swamp_info(heapwire, program):
    heapwire.record(program("starved"), "retry")
    info = heapwire.json("info")
    assert info["failed_allocation_count"] == 100_001
    assert [(f["number"], f["size"], f["repeat_count"]) for f in info["failed_allocations"]] == [
        *((i + 1, 1000 + i, 100_000) for i in [*range(100), 99_999]), (100_001, huge(1), 1)]
    text = heapwire("info").stdout
    assert len(text.splitlines()) < 60 and "99,999 more failures" in text
    assert [cli.allocator(heapwire.json(*command), "custom:7")["unfreed_bytes"]
            for command in printed_commands(text)] == [100, 111]


def test_memory_that_no_hook_sees_shows_in_the_process_counters(server, spawn, program):
    title = spawn(program("starved"), "unseen", env=server.agent_env, stdin=subprocess.PIPE)

    def peaks():
        done = server.cli("counters", "--json", status=None)
        return {c["name"]: c["peak_bytes"] for c in json.loads(done.stdout)["process"]} if not done.returncode else {}

    def status_bytes(field):
        with open(f"/proc/{title.pid}/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))

    wait_until(lambda: peaks().get("private", 0) > 64 * MIB, "a sample of the touched pages")
    found = peaks()
    assert abs(found["resident"] - status_bytes("VmRSS")) < 2 * MIB
    assert abs(found["private"] - status_bytes("RssAnon")) < 2 * MIB and found["private"] < found["resident"]
    assert cli.allocator(server.cli.json("counters"), "heap")["peak_bytes"] < MIB
    assert re.search(r"resident .*\n(.*\n)*.*private ", server.cli("counters").stdout)
