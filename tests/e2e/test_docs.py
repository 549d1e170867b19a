"""The commands in the docs run as written, and print what the docs show."""
import os
import re
import subprocess

import pytest

from harness import paths
from harness.cli import environment

GUIDE = (paths.SOURCE / "docs/finding-a-leak.md").read_text()
HUNTS = (paths.SOURCE / "docs/hunts.md").read_text()
README = (paths.SOURCE / "README.md").read_text()
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in paths.SOURCE.glob("docs/*.md"))]
CONSOLE_BLOCK = re.compile(r"^```console\n\$ (.*?)\n(.*?)^```", re.DOTALL | re.MULTILINE)

# What differs between runs and machines: plots, times, addresses and folders.
PLOT = re.compile("[┤│┬]|^ +0s ")
VARIABLE = re.compile(r"\b\d[\d.]* ?(ns|us|µs|ms|s)\b|0x[0-9a-f]{8,}|/.*/(?=tools/demo/)")


def open_shell(store):
    env = environment(HEAPWIRE_STORE=store, LC_ALL="C.UTF-8", COLUMNS=None,
                      PATH=f"{paths.BUILD / 'bin'}:{os.environ['PATH']}")

    def run(command):
        done = subprocess.run(command, shell=True, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, encoding="utf-8", timeout=60)
        assert done.returncode == command.endswith("heapwire-demo campaign"), f"{command}:\n{done.stdout}"
        return done.stdout
    return run


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    return open_shell(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def outputs(shell, tmp_path_factory):
    """What each command shown prints, when they are run in order."""
    stories = ((shell, GUIDE + README), (open_shell(tmp_path_factory.mktemp("store")), HUNTS))
    return {command: run(command) for run, text in stories for command, _ in CONSOLE_BLOCK.findall(text)}


def steady_lines(text):
    lines = (line for line in text.splitlines() if not PLOT.search(line) and line.strip() not in ("", "..."))
    return [" ".join(VARIABLE.sub("", line).split()) for line in lines]


@pytest.mark.parametrize("command, shown", [pytest.param(*block, id=block[0])
                                            for block in CONSOLE_BLOCK.findall(GUIDE + README + HUNTS)])
def test_command_prints_the_lines_shown_in_their_order(outputs, command, shown):
    printed = iter(steady_lines(outputs[command]))
    assert steady_lines(shown)
    for line in steady_lines(shown):
        assert line in printed, outputs[command]


def test_command_that_counters_suggests_finds_the_leak(shell, outputs):
    (suggestion,) = re.findall("heapwire tree .*", outputs["heapwire counters demo --allocator virtual"])
    assert re.search(r"1\.37 GiB +280 .*Process > LeakMemorySometimes", shell(suggestion))


@pytest.mark.parametrize("command", re.findall(r"\| `(heapwire [^`]*)` \|", GUIDE))
def test_command_in_the_table_finds_something(shell, outputs, command):
    assert re.search(r"\d [KMG]iB", shell(command))


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    page = paths.SOURCE / page
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
