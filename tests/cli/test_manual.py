"""The man page and the shells' completion, as mandoc and the shells read them."""
import re
import subprocess

import pytest
import shells
from harness import cli, paths

pytestmark = pytest.mark.no_sanitizer

FILES = {"roff": "man/man1/heapwire.1", "bash": "bash-completion/completions/heapwire",
         "zsh": "zsh/site-functions/_heapwire", "fish": "fish/vendor_completions.d/heapwire.fish"}
AWKWARD = r""".so it's "a" \fB \ [b]: $(touch ran) `touch ran` ~^%s"""


def built(kind):
    return paths.BUILD / "share" / FILES[kind]


def flat(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def help_pages():
    heapwire = cli.Heapwire()
    names = re.findall(r"^  (\w+)  ", heapwire("--help").stdout, re.M)
    return {name: heapwire(name, "--help").stdout for name in names}


@pytest.fixture
def folder(tmp_path):
    for name in "work/zoo", "work/.bin", "work/.home":
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "work/zebra.ini").touch()
    for name in "my-game", "heapwire":
        (tmp_path / "work/.bin" / name).touch(0o755)
    return tmp_path / "work"


@pytest.fixture(params=["bash", "zsh", "fish"])
def shell(request):
    return request.param


@pytest.fixture
def offered(shell, folder):
    """The words, each without the --option= or the earlier items of a list that it may start with."""
    def ask(line, script=built(shell)):
        words = getattr(shells, shell)(script, folder, f"heapwire {line}")
        return {re.split("[=,]", word.rstrip("/=,"))[-1] for word in words}
    return ask


@pytest.fixture
def awkward(program, tmp_path):
    def make(kind):
        path = tmp_path / built(kind).name
        start = subprocess.check_output([program("awkward_manual"), kind, "2026-01-01"])
        path.write_bytes(start + (paths.SOURCE / f"tools/cli/manual/fixed.{kind}").read_bytes())
        return path
    return make


def render(page):
    lint = subprocess.run(["mandoc", "-T", "lint", page], capture_output=True, text=True)
    assert (lint.returncode, lint.stdout, lint.stderr) == (0, "", "")
    return re.sub(".\b", "", subprocess.check_output(["mandoc", "-T", "utf8", "-O", "width=999", page], text=True))


def test_man_page_says_all_that_the_help_does(help_pages):
    page = render(built("roff"))
    assert len(help_pages) > 20
    for name, help_page in help_pages.items():
        section = flat(re.search(rf"^   heapwire {name} \[OPTIONS.*?(?=^ {{0,3}}\S)", page, re.M | re.S)[0])
        usage, description, *_, examples = help_page.split("\n\n")
        for text in usage.removeprefix("Usage: "), description, *examples.splitlines()[1:]:
            assert flat(text) in section
        for option, text in re.findall(r"^  (--[\w-]+)(.*(?:\n {27}.*)?)", help_page, re.M):
            assert option in section and flat(option + text) in flat(page)


def test_an_option_is_called_repeatable_only_if_it_may_be_given_twice(heapwire, help_pages):
    """The unknown option at the end keeps the command from running. Only the first mistake is reported."""
    zsh, page = built("zsh").read_text(), flat(render(built("roff")))
    tried = set()
    for name, help_page in help_pages.items():
        for option, text in re.findall(r"^  (--[\w-]+)(.*(?:\n {27}.*)?)", help_page, re.M):
            if "(repeatable)" in text:
                assert "--unknown" in heapwire(name, option, "1", option, "2", "--unknown", status=2).stderr
                tried.add(option)
    assert {"--tag", "--budget", "--symbols"} <= tried
    assert set(re.findall(r"\*(--[\w-]+)=", zsh)) == tried
    assert {re.findall(r" (--[\w-]+) [A-Z[]", text)[-1] for text in page.split("(repeatable)")[:-1]} == tried


def test_awkward_text_stays_text_in_the_man_page(awkward):
    lines = [line.strip() for line in render(awkward("roff")).splitlines()]
    assert lines.count(f"{AWKWARD}.") == 2
    assert {".sp 3", "'ex", "--more 'br begins like a request."} <= set(lines)


def test_every_command_is_offered(offered, help_pages):
    assert offered("") == offered("help ") == {"help", *help_pages}


@pytest.mark.parametrize("command", ["run", "serve", "counters", "check"])
def test_a_command_is_offered_the_options_of_its_help(offered, help_pages, command):
    assert offered(f"{command} --") == set(re.findall(r"^  (--[\w-]+)", help_pages[command], re.M))


@pytest.mark.parametrize("line, expected", [
    ("--store tree unf", "unfreed"),
    ("--collector host:7719 export --format ", "pprof folded csv session"),
    ("export --format=f", "folded"),
    ("diff a b --sort ", "unfreed_bytes unfreed_count allocated_bytes allocation_count"),
    ("start --capture heap,v", "virtual"),
    ("unfreed --allocator res", "reserved"),
    ("unfreed --limit ", ""),
    ("check --budget z", "zebra.ini zoo"),
    ("serve --symbols z", "zoo"),
    ("tree --from mark:a la", "latest"),
    ("diff one ze", "zebra.ini"),
    ("rename one z", ""),
    ("run -- my-g", "my-game"),
    ("run --name n my-g", "my-game"),
    ("run --only my-g", "my-game"),
    ("run -- my-game ze", "zebra.ini"),
    ("run my-game --chi", ""),
])
def test_what_is_offered_depends_on_the_words_before(offered, line, expected):
    assert offered(line) == set(expected.split())


def test_every_fixed_word_that_is_offered_is_accepted(heapwire):
    script = built("fish").read_text()
    offers = re.findall(r"_option '(\w+)' (sort|columns|value|rows|format) '\w+ ([^']*)'", script)
    assert len(offers) >= 10
    for command, option, words in offers:
        for word in words.split():
            needed = {"diff": ["a", "b"], "export": ["--format", "csv" if option == "rows" else "folded", "--output=-"],
                      "tree": ["--frees"] if word.startswith("free") else []}.get(command, [])
            assert "no session" in heapwire(command, *needed, f"--{option}", word, status=3).stderr


def test_awkward_choices_stay_text(offered, awkward, shell, folder):
    assert offered("odd --mood ", awkward(shell)) == {"it's", "$(true)", "back\\slash"}
    assert not (folder / "ran").exists()


@pytest.mark.parametrize("line", ["heapwire ", "heapwire odd --mo"])
def test_awkward_descriptions_stay_text(awkward, folder, line):
    assert AWKWARD in shells.fish_rows(awkward("fish"), folder, line).values()
    assert f"-- {AWKWARD}" in shells.zsh_screen(awkward("zsh"), folder, f"{line}\x0c")
    assert not (folder / "ran").exists()


def test_all_are_installed(tmp_path):
    subprocess.run(["cmake", "--install", paths.BUILD / "tools/cli", "--prefix", tmp_path], check=True,
                   capture_output=True)
    for path in *FILES.values(), "zsh/vendor-completions/_heapwire":
        assert "unfreed" in (tmp_path / "share" / path).read_text()
