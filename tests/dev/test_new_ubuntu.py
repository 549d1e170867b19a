"""The parts of tools/quickstart and tools/check that a passing run on a set-up machine never reaches."""
import os
import shutil
import subprocess
import sys

import pytest

from harness import paths

pytestmark = pytest.mark.no_sanitizer

PACKAGES = """\
# A comment.
build  present       command:bash
build  known-to-dpkg command:absent-0
build  absent        command:absent-1
build  old|new       pkg-config:absent-2
test   not-asked-for command:absent-3
"""


@pytest.fixture
def machine(tmp_path):
    """machine(**scripts) runs `require_packages build` with those stand-ins, and little else, on PATH."""
    (tmp_path / "tools/setup").mkdir(parents=True)
    (tmp_path / "tools/setup/packages.txt").write_text(PACKAGES)
    folder, log = tmp_path / "bin", tmp_path / "log"
    folder.mkdir()
    log.touch()
    for name in "bash", "env", "getconf":
        (folder / name).symlink_to(shutil.which(name))

    def run(**scripts):
        for name, script in scripts.items():
            path = folder / name.replace("_", "-")
            path.write_text(f"#!/bin/sh\n{script}\n")
            path.chmod(0o755)
        done = subprocess.run([folder / "bash", "-euc", 'source "$1"; require_packages build', "quickstart",
                               paths.SOURCE / "tools/setup/common.sh"], env={"PATH": str(folder), "LOG": str(log)},
                              cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return done, log.read_text().splitlines()
    return run


def debian(user_id, **scripts):
    return {"id": f"echo {user_id}", "dpkg_query": '[ "$4" = known-to-dpkg ] && echo installed',
            "apt_cache": '[ "$2" = old ] || echo "Candidate: 1.0"', "apt_get": 'shift 3; echo "$*" >>"$LOG"', **scripts}


def test_root_updates_then_installs_only_what_is_missing(machine):
    done, log = machine(**debian(0))
    assert (done.returncode, log) == (0, ["update", "install -y --no-install-recommends absent new"])


def test_a_second_choice_that_is_installed_does_not_stand_for_the_first(machine):
    _, log = machine(**debian(0, dpkg_query='[ "$4" = old ] || echo installed', apt_cache='echo "Candidate: 1.0"'))
    assert log == ["update", "install -y --no-install-recommends old"]


def test_other_users_go_through_sudo(machine):
    done, log = machine(**debian(1000, sudo='echo sudo >>"$LOG"; exec "$@"'))
    assert (done.returncode, [line.split()[0] for line in log]) == (0, ["sudo", "update", "sudo", "install"])


def test_without_sudo_it_says_what_root_must_run(machine):
    done, log = machine(**debian(1000))
    assert (done.returncode, log) == (3, [])
    assert "apt-get install absent old" in done.stderr


def test_apt_is_left_alone_when_nothing_is_missing(machine):
    done, log = machine(**debian(1000, dpkg_query="echo installed"))
    assert (done.returncode, log) == (0, [])


def test_without_apt_it_names_what_is_missing(machine):
    done, _ = machine()
    assert done.returncode == 3
    assert done.stderr.splitlines()[1:] == ["  command absent-0 (on Debian: known-to-dpkg)",
                                            "  command absent-1 (on Debian: absent)",
                                            "  pkg-config absent-2 (on Debian: old)"]


PASSED = "<testcase/>"
SKIPPED = "<testcase><skipped/></testcase>"
FAILED = "<testcase><failure/></testcase>"
SUITE = "<testcase>{}<system-out>Checks: 9, Failures: {}, Errors: 0</system-out></testcase>"


@pytest.mark.parametrize("cases, failed_steps, line", [
    (PASSED + SKIPPED + SUITE.format("", 0), [], "10 passed, 0 failed, 1 skipped"),
    (PASSED + FAILED + FAILED, ["tests"], "1 passed, 2 failed, 0 skipped"),
    (SUITE.format("<failure/>", 3), ["tests"], "6 passed, 3 failed, 0 skipped"),
    (PASSED, ["tests", "flake8"], "1 passed, 2 failed, 0 skipped"),
    ("<cut short", [], "0 passed, 1 failed, 0 skipped"),
])
def test_closing_line_counts_every_failure(tmp_path, cases, failed_steps, line):
    (tmp_path / "tests.xml").write_text(f"<testsuite>{cases}</testsuite>")
    done = subprocess.run([sys.executable, paths.SOURCE / "tools/dev/check/count_results.py", tmp_path, *failed_steps],
                          capture_output=True, text=True)
    assert (done.stdout, done.returncode) == (line + "\n", 0 if " 0 failed" in line else 1)


def run_steps(folder, script):
    whole = f'results=$1; source "$2/setup/common.sh"; source "$2/dev/check/steps.sh"; {script}'
    done = subprocess.run(["bash", "-euc", whole, "check", folder, paths.SOURCE / "tools"],
                          capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout, (folder / "failed").read_text().split()


def test_spare_work_shows_its_output_and_its_failures_when_it_is_finished(tmp_path):
    output, failed = run_steps(tmp_path, """
        both() { step bad false; step good nice; }
        start_spare_work spare both; start_spare_work broken false
        step front true; finish_spare_work spare; finish_spare_work broken
        has_passed front good; if has_passed front bad; then exit 1; fi""")
    assert failed == ["bad", "broken"]
    assert [line.split(" in ")[0] for line in output.splitlines() if line and "==" not in line] == [
        "front: passed", "bad: FAILED", "19", "good: passed"]


def test_spare_work_is_stopped_with_its_children(tmp_path):
    """The pipe ends when its last writer does."""
    os.mkfifo(tmp_path / "pipe")
    run_steps(tmp_path, """
        linger() { { echo; sleep 100; } >"$results/pipe" | cat; }
        start_spare_work spare linger
        { read -r; stop_spare_work; cat; } <"$results/pipe" """)


WORKING_BROWSER = 'echo "Some Browser 150.0.1"'
SNAP_STUB = 'echo "Command $0 requires the chromium snap to be installed." >&2; exit 1'
DOWNLOADED = "build-check/browsers/chromium_headless_shell-1/chrome-headless-shell-linux64/chrome-headless-shell"
RELEASES = {  # What apt lacks, and the version of Node.js.
    "22.04": ("libclang-rt-dev|libgtk-3-0t64|libasound2t64|libmimalloc3", "12.22.9"),
    "24.04": ("libgtk-3-0|libasound2|libmimalloc3", "18.19.1"),
}


class Ubuntu:
    """The real scripts and list of packages on a new Ubuntu. The builds and tests are stand-ins that log their call."""

    def __init__(self, top, release, chromium="(none)"):
        self.top, self.log = top, top / "log"
        for folder in "tools/setup", "tools/dev/check":
            shutil.copytree(paths.SOURCE / folder, top / folder)
        for name in "check", "quickstart":
            shutil.copy(paths.SOURCE / "tools" / name, top / "tools")
        (top / "bin").mkdir()
        for name in "bash env getconf dirname mktemp rm mkdir cp grep sed cat timeout".split():
            (top / "bin" / name).symlink_to(shutil.which(name))
        lacks, node = RELEASES[release]
        self.write("working-browser", WORKING_BROWSER)
        self.write("tools/setup/cross.sh", "")
        self.write("tools/viewer/run", f"""
            echo "viewer $3 $4 $CHROMIUM" >>"$LOG"
            [ "$3 $4" = "playwright install" ] || exit 0
            [ "$DOWNLOADS" ] && mkdir -p "$(dirname {DOWNLOADED})" && cp working-browser {DOWNLOADED}""")
        self.install(id="echo 0", dpkg_query="exit 1", node=f"echo v{node}", chromium_browser=SNAP_STUB,
                     firefox=SNAP_STUB, ctest="", cmake='echo "cmake with $(node --version)" >>"$LOG"',
                     apt_get='shift 3; echo "apt-get $*" >>"$LOG"', apt_cache=f"""
                         case $1:$2 in
                         policy:chromium) echo "Candidate: {chromium}" ;;
                         depends:chromium) echo "PreDepends: snapd" ;;
                         policy:*) case $2 in {lacks}) ;; *) echo "Candidate: 1.0" ;; esac ;;
                         esac""",
                     python3=f'case $1 in -c) exit 1 ;; -m) echo "$*" >>"$LOG" ;; *) {sys.executable} "$@" ;; esac')

    def write(self, name, script):
        path = self.top / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def install(self, **scripts):
        for name, script in scripts.items():
            self.write("bin/" + name.replace("_", "-"), script)

    def install_micromamba(self):
        self.write("new-node", "echo v20.1.0")
        self.install(micromamba='mkdir -p "$5/bin"; cp working-browser "$5/bin/firefox"; cp new-node "$5/bin/node"')

    def run(self, script, *arguments, **env):
        """Returns the lines of its output, and of the log."""
        self.log.write_text("")
        done = subprocess.run([self.top / "tools" / script, *arguments], stdin=subprocess.DEVNULL, capture_output=True,
                              env={"PATH": str(self.top / "bin"), "LOG": str(self.log), "PYTHON": "python3", **env},
                              text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.splitlines(), self.log.read_text().splitlines()

    def browser_of_check(self, **env):
        _, log = self.run("check", "--tests", **env)
        assert not any("chromium" in line for line in log if line.startswith("apt-get"))
        (line,) = (line for line in log if line.startswith("viewer test"))
        return os.path.relpath(line.split()[-1], self.top)


@pytest.mark.parametrize("chromium", ["(none)", "2:1snap1-0ubuntu2"])
def test_on_ubuntu_check_downloads_a_browser_once(tmp_path, chromium):
    ubuntu = Ubuntu(tmp_path, "24.04", chromium)
    assert ubuntu.browser_of_check(DOWNLOADS="yes") == DOWNLOADED
    assert ubuntu.browser_of_check() == DOWNLOADED


@pytest.mark.parametrize("name", ["chromium-browser", "google-chrome", "microsoft-edge"])
def test_on_ubuntu_check_takes_an_installed_browser_that_runs(tmp_path, name):
    ubuntu = Ubuntu(tmp_path, "24.04")
    ubuntu.install(chromium=SNAP_STUB, **{name: WORKING_BROWSER})
    assert ubuntu.browser_of_check() == f"bin/{name}"


def test_on_ubuntu_22_04_check_takes_node_and_firefox_from_conda_forge(tmp_path):
    ubuntu = Ubuntu(tmp_path, "22.04")
    ubuntu.install_micromamba()
    assert ubuntu.browser_of_check() == "build-conda/firefox/bin/firefox"
    assert "cmake with v20.1.0" in ubuntu.log.read_text()


@pytest.mark.parametrize("release, cause", [("24.04", "no browser could be had"), ("22.04", "needs Node.js 18")])
def test_on_ubuntu_check_says_what_it_could_not_run(tmp_path, release, cause):
    output, log = Ubuntu(tmp_path, release).run("check", "--tests")
    assert any(line.startswith("browser: SKIPPED") and cause in line for line in output)
    assert output[-2].endswith("Skipped: browser") and output[-1] == "0 passed, 0 failed, 1 skipped"
    (pytest_line,) = (line for line in log if line.startswith("-m pytest"))
    assert ("-m not viewer tests" in pytest_line) == (release == "22.04")


def test_where_apt_has_a_real_chromium_check_installs_it(tmp_path):
    debian = Ubuntu(tmp_path, "24.04")
    debian.install(apt_cache='echo "Candidate: 1.0"',
                   apt_get='case $* in *" chromium") cp working-browser bin/chromium ;; esac')
    assert f"viewer test --test-reporter {tmp_path}/bin/chromium" in debian.run("check", "--tests")[1]


@pytest.mark.parametrize("release", RELEASES)
def test_on_ubuntu_quickstart_gets_through_and_needs_no_browser(tmp_path, release):
    ubuntu = Ubuntu(tmp_path, release)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(paths.BUILD / "bin")
    output, log = ubuntu.run("quickstart", HEAPWIRE_STORE=str(tmp_path / "store"))
    assert any(line.startswith("LeakMemorySometimes made 289 virtual allocations") for line in output)
    assert not any("chromium" in line for line in log)
