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
    done = subprocess.run([sys.executable, paths.SOURCE / "tools/setup/count_results.py", tmp_path, *failed_steps],
                          capture_output=True, text=True)
    assert (done.stdout, done.returncode) == (line + "\n", 0 if " 0 failed" in line else 1)


def run_steps(folder, script):
    whole = f'results=$1; source "$2/common.sh"; source "$2/steps.sh"; {script}'
    done = subprocess.run(["bash", "-euc", whole, "check", folder, paths.SOURCE / "tools/setup"],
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
