"""How tools/check counts its results, and which skips it lets pass in CI."""
import subprocess
import sys

import pytest

from harness import paths

pytestmark = pytest.mark.no_sanitizer

CHECK = paths.SOURCE / "tools/dev/check"

PASSED = "<testcase/>"
SKIPPED = "<testcase><skipped/></testcase>"
FAILED = "<testcase><failure/></testcase>"
SUITE = "<testcase>{}<system-out>Checks: 9, Failures: {}, Errors: 0</system-out></testcase>"


def count(folder, *failed_steps, allowed=None):
    """The lines that it prints about the reports in `folder`. `allowed` is the text of CI's list of skips."""
    flags = []
    if allowed is not None:
        (folder / "allowed.txt").write_text(allowed)
        flags = ["--allowed-skips", folder / "allowed.txt"]
    done = subprocess.run([sys.executable, CHECK / "count_results.py", *flags, folder, *failed_steps],
                          capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert done.returncode == (0 if " 0 failed" in lines[-1] else 1), done.stderr
    return lines


@pytest.mark.parametrize("cases, failed_steps, line", [
    (PASSED + SKIPPED + SUITE.format("", 0), [], "10 passed, 0 failed, 1 skipped"),
    (PASSED + FAILED + FAILED, ["tests"], "1 passed, 2 failed, 0 skipped"),
    (SUITE.format("<failure/>", 3), ["tests"], "6 passed, 3 failed, 0 skipped"),
    (PASSED, ["tests", "flake8"], "1 passed, 2 failed, 0 skipped"),
    ("<cut short", [], "0 passed, 1 failed, 0 skipped"),
])
def test_closing_line_counts_every_failure(tmp_path, cases, failed_steps, line):
    (tmp_path / "tests.xml").write_text(f"<testsuite>{cases}</testsuite>")
    assert count(tmp_path, *failed_steps) == [line]


def with_pytest(folder):
    (folder / "test_made_up.py").write_text("""
import pytest
def test_runs(): pass
@pytest.mark.parametrize("size", [1])
def test_first(size): pytest.skip("no GPU")
@pytest.mark.xfail(reason="it is broken")
def test_second(): assert False
""")
    return [sys.executable, "-m", "pytest", "--junitxml", "report.xml", "test_made_up.py"]


def with_ctest(folder):
    (folder / "CTestTestfile.cmake").write_text("""
add_test(test_runs true)
add_test(test_first false)
add_test(test_second false)
set_tests_properties(test_first PROPERTIES SKIP_RETURN_CODE 1)
set_tests_properties(test_second PROPERTIES DISABLED TRUE)
""")
    return ["ctest", "--output-junit", "report.xml"]


def with_node(folder):
    (folder / "made_up.test.mjs").write_text("""
import test from "node:test";
test("test_runs", () => {});
test("test_first", {skip: "no GPU"}, () => {});
test("test_second", {todo: "to be written"}, () => {});
""")
    return ["node", "--test", "--test-reporter", "junit", "--test-reporter-destination", "report.xml",
            "made_up.test.mjs"]


@pytest.mark.parametrize("command", [with_pytest, with_ctest, pytest.param(with_node, marks=pytest.mark.viewer)])
def test_each_runners_skips_are_named_and_fail_in_ci_and_stay_skips_elsewhere(tmp_path, command):
    subprocess.run(command(tmp_path), cwd=tmp_path, check=True, capture_output=True)
    assert count(tmp_path) == ["1 passed, 0 failed, 2 skipped"]
    _, first, second, _, closing = count(tmp_path, allowed="")
    assert "test_first" in first and "test_second" in second
    assert closing == "1 passed, 2 failed, 0 skipped"


@pytest.mark.parametrize("allowed, line", [
    ("# Why.\ntest_draw: no GPU\n", "0 passed, 0 failed, 2 skipped"),
    ("test_draw[wide]: no GPU", "0 passed, 1 failed, 1 skipped"),
    ("test_draw: no display", "0 passed, 2 failed, 0 skipped"),
    ("test_draw", "0 passed, 2 failed, 0 skipped"),
    ("test_dr: no GPU", "0 passed, 2 failed, 0 skipped"),
    ("# test_draw: no GPU", "0 passed, 2 failed, 0 skipped"),
])
def test_in_ci_a_skip_passes_only_if_it_is_listed_with_the_reason_that_it_gives(tmp_path, allowed, line):
    cases = "".join(f'<testcase name="test_draw[{shape}]"><skipped message="no GPU"/></testcase>'
                    for shape in ("wide", "tall"))
    (tmp_path / "tests.xml").write_text(f"<testsuite>{cases}</testsuite>")
    assert count(tmp_path, allowed=allowed)[-1] == line


def test_every_allowed_skip_is_one_that_a_test_can_make():
    sources = [path.read_text() for path in (paths.SOURCE / "tests").rglob("test_*.py")]
    for line in (CHECK / "allowed_skips.txt").read_text().splitlines():
        if line and not line.startswith("#"):
            name, reason = line.split(": ", 1)
            assert any(f"def {name.partition('[')[0]}(" in text and reason in text for text in sources), line
