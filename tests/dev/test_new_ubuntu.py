"""tools/check, .ci/run and tools/quickstart on a machine that lacks what they need."""
import os
import shutil
import subprocess
import sys

import pytest

from harness import paths

pytestmark = pytest.mark.no_sanitizer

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
        for folder in ".ci", "tools/setup", "tools/dev/check":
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
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def install(self, **scripts):
        for name, script in scripts.items():
            self.write("bin/" + name.replace("_", "-"), script)

    def install_micromamba(self):
        self.write("new-node", "echo v20.1.0")
        self.install(micromamba='mkdir -p "$5/bin"; cp working-browser "$5/bin/firefox"; cp new-node "$5/bin/node"')

    def run(self, script, *arguments, status=0, **env):
        """Returns the lines of its output, and of the log."""
        self.log.write_text("")
        done = subprocess.run([self.top / script, *arguments], stdin=subprocess.DEVNULL, capture_output=True,
                              env={"PATH": str(self.top / "bin"), "LOG": str(self.log), "PYTHON": "python3", **env},
                              text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout.splitlines(), self.log.read_text().splitlines()

    def browser_of_check(self, **env):
        _, log = self.run("tools/check", "--tests", **env)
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
    output, log = Ubuntu(tmp_path, release).run("tools/check", "--tests")
    assert any(line.startswith("browser: SKIPPED") and cause in line for line in output)
    assert output[-2].endswith("Skipped: browser") and output[-1] == "0 passed, 0 failed, 1 skipped"
    (pytest_line,) = (line for line in log if line.startswith("-m pytest"))
    assert ("-m not viewer tests" in pytest_line) == (release == "22.04")


def test_in_ci_a_step_that_could_not_run_fails_the_check(tmp_path):
    output, _ = Ubuntu(tmp_path, "24.04").run("tools/check", "--tests", status=1, CI="true")
    assert "browser: no browser could be had" in output[-3] and output[-1] == "0 passed, 1 failed, 0 skipped"


def test_ci_run_tells_check_that_it_is_in_ci(tmp_path):
    ubuntu = Ubuntu(tmp_path, "24.04")
    ubuntu.write("tools/check", 'echo "CI=$CI"')
    assert ubuntu.run(".ci/run")[0] == ["CI=true"]


def test_quick_check_fails_on_an_include_against_the_layers(tmp_path):
    ubuntu = Ubuntu(tmp_path, "24.04")
    ubuntu.install(find="", xargs="", protoc="", renice="")
    ubuntu.write("tools/dev/check/os_calls.py", "")  # It reads a build, which is a stand-in here.
    ubuntu.write("server/net/net.h", "")
    ubuntu.write("server/store/store.c", '#include "server/net/net.h"')
    output, _ = ubuntu.run("tools/check", "--quick", status=1)
    assert output[-2].endswith("Failed: layers") and output[-1] == "0 passed, 1 failed, 0 skipped"


def test_where_apt_has_a_real_chromium_check_installs_it(tmp_path):
    debian = Ubuntu(tmp_path, "24.04")
    debian.install(apt_cache='echo "Candidate: 1.0"',
                   apt_get='case $* in *" chromium") cp working-browser bin/chromium ;; esac')
    assert f"viewer test --test-reporter {tmp_path}/bin/chromium" in debian.run("tools/check", "--tests")[1]


@pytest.mark.parametrize("release", RELEASES)
def test_on_ubuntu_quickstart_gets_through_and_needs_no_browser(tmp_path, release):
    ubuntu = Ubuntu(tmp_path, release)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(paths.BUILD / "bin")
    output, log = ubuntu.run("tools/quickstart", HEAPWIRE_STORE=str(tmp_path / "store"))
    assert any(line.startswith("LeakMemorySometimes made 289 virtual allocations") for line in output)
    assert not any("chromium" in line for line in log)
