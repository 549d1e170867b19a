"""What `run` and `snapshot` say of tests/analysis/losing.c, and the commands that they suggest."""
import re
import shlex
import subprocess

import pytest
from cli_support import on_terminal, width
from harness import cli, paths, wait_until


def suggested(text):
    return [shlex.split(line) for line in re.findall(r": +heapwire (.*)", text)]


@pytest.fixture
def summarize(heapwire, program):
    """The summary and the names of its commands, each of which must work."""
    def summarize(orders, flags="", status=0):
        done = heapwire.record(program("losing"), *orders.split(), flags=flags.split(), status=status)
        assert done.stdout == ""
        for words in suggested(done.stderr):
            heapwire(*words)
        return done.stderr, [words[0] for words in suggested(done.stderr)]
    return summarize


def test_it_leads_with_what_is_lost_then_the_peak_then_the_process(summarize):
    summary, commands = summarize("keep spike lose known")
    lines = [" ".join(line.split()) for line in summary.splitlines()[1:6]]
    assert lines[0] == "Lost 8.01 KiB in 5 blocks of the heap, which keeps 1.00 MiB"
    assert re.fullmatch(r"4\.88 KiB from main > obey > AllocateBuffer losing\.c:\d+", lines[1])
    assert lines[2].startswith("Peak 9.00 MiB in the heap, at ")
    assert re.fullmatch(r"8\.00 MiB from main > obey > Spike losing\.c:\d+", lines[3])
    assert re.fullmatch(r"Process [\d.]+ MiB resident at its peak, beside the heap's 9\.00 MiB", lines[4])
    assert commands[0] == "leaks"


@pytest.mark.parametrize("orders, flags, lost, first_command", [
    ("keep", "", "nothing in the heap; it keeps 1.00 MiB", "holders"),
    ("spike", "", "nothing in the heap\n", "tree"),
    ("keep pages", "", "nothing in the heap", "footprint"),
    ("sprites", "--scan-pool Sprites", "768 B in 3 blocks of custom:7 Sprites, which keeps 256 B", "leaks"),
    ("sprites", "--capture custom", "not known: the heap was not captured", "unfreed"),
    ("lose", "--no-snapshot", "not known without a snapshot: that was turned off", "unfreed"),
    ("keep snapshot lose", "--no-snapshot", "nothing in the heap; it keeps 1.00 MiB\n           as of snapshot 1 at ",
     "holders"),
])
def test_the_next_command_fits_the_finding(summarize, orders, flags, lost, first_command):
    summary, commands = summarize(orders, flags)
    assert f"\n  Lost     {lost}" in summary and commands[0] == first_command


@pytest.mark.parametrize("orders, status, doubt", [
    ("keep hide", 0, "in doubt: the title had 4.00 KiB of its memory unreadable"),
    ("lose vast", 0, "Lost     not known without a snapshot: the title has mapped over 8 TiB"),
    ("keep snapshot vast", 0, "; a later one failed: the title has mapped over 8 TiB"),
    # The second snapshot fails, but only once the first has been sent, which the kill would otherwise race.
    ("keep snapshot vast snapshot lose kill", 128 + 9,
     "nothing found in the heap; it keeps 1.00 MiB\n           as of snapshot 1"),
])
def test_it_says_what_is_in_doubt_and_the_status_is_the_titles(summarize, orders, status, doubt):
    assert doubt in summarize(orders, status=status)[0]


def test_it_fits_a_narrow_terminal(heapwire, program):
    text = on_terminal(heapwire, "run", "--scan-pool", "custom", program("losing"), "known", "sprites", columns=64)
    assert "AllocateBuffer" in text and max(map(width, text.splitlines()[1:])) <= 64


def test_snapshot_says_what_it_found_and_the_title_goes_on(heapwire, store, spawn, program):
    run = spawn(paths.HEAPWIRE, "run", "--store", store, program("losing"), "keep", "wait", "lose", "sprites", "wait",
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    assert run.stdout.readline() == b"ready\n"
    wait_until(lambda: heapwire.json("sessions")["sessions"], "the session")
    first = heapwire.json("snapshot")
    heap = cli.allocator(first, "heap")
    assert (first["snapshot"]["number"], first["live"], heap["lost_bytes"], heap["kept_bytes"]) == (1, True, 0, 1 << 20)
    assert first["snapshot"]["pause_ns"] > 0

    run.stdin.write(b"\n")
    assert run.stdout.readline() == b"ready\n"
    assert "always scanned" in heapwire("snapshot", "--scan-pool", "heap", status=2).stderr
    wait_until(lambda: any(a["name"] == "Sprites" for a in heapwire.json("info")["allocators"]), "the pool's name")
    text = heapwire("snapshot", "losing", "--scan-pool", "Sprites").stdout
    assert re.search(r"Snapshot 2, .* pause of ", text)
    assert re.search(r"\nheap +2\.93 KiB +3,000 .* 1\.00 MiB +1\ncustom:7 Sprites +768 B ", text)
    leaks, holders = suggested(text)
    assert cli.allocator(heapwire.json(*leaks), "heap")["lost_bytes"] == 3000
    assert holders[2:4] == ["--since", "snapshot:1"] and heapwire.json(*holders)["snapshot"]["number"] == 2

    run.communicate(timeout=120)
    assert run.returncode == 0 and "ended" in heapwire("snapshot", status=3).stderr
