"""Prints the closing line of tools/check, and fails if anything did.

The folder holds STEP.xml, in JUnit's format, for each step that ran tests. A failed step with no failed test to show
for it, such as a linter or a build, counts as one failure.
"""
import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

CHECK_SUMMARY = re.compile(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)")


class Skip(NamedTuple):
    step: str
    test: str
    reason: str

    def is_among(self, lines: list[str]) -> bool:
        return any(f"{name}: {self.reason}" in lines for name in (self.test, self.test.partition("[")[0]))


def has_failed(case: ElementTree.Element) -> bool:
    return case.find("failure") is not None or case.find("error") is not None


def skip_reason(case: ElementTree.Element) -> str | None:
    """None if the test ran. Reports give pytest's xfail and Node's todo as skips too."""
    if case.get("status") == "disabled":  # CTest writes no <skipped> for these.
        return "it is disabled"
    skipped = case.find("skipped")
    return None if skipped is None or has_failed(case) else skipped.get("message", skipped.text or "")


def count_case(case: ElementTree.Element) -> Counter[str]:
    """To CTest a Check suite is one test, so its own summary says how many it holds."""
    summary = CHECK_SUMMARY.search(case.findtext("system-out", ""))
    total, failures, errors = map(int, summary.groups()) if summary else (1, 0, 0)
    failed_count = max(failures + errors, int(has_failed(case)))
    return Counter(passed=max(total - failed_count, 0), failed=failed_count)


def read_report(report: Path) -> tuple[Counter[str], list[Skip]]:
    """The counts of the tests that ran, and those that did not."""
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except ElementTree.ParseError as error:
        print(f"{report}: {error}", file=sys.stderr)
        return Counter(failed=1), []
    counts, skips = Counter[str](), []
    for case in cases:
        if (reason := skip_reason(case)) is None:
            counts += count_case(case)
        else:
            skips.append(Skip(report.stem, case.get("name", ""), reason))
    return counts, skips


def forbidden(skips: list[Skip], list_file: Path) -> list[Skip]:
    """Prints and returns those that the file does not list."""
    lines = list_file.read_text().splitlines()
    unlisted = [skip for skip in skips if not skip.is_among(lines)]
    if unlisted:
        print("These were skipped, which in CI is a failure:")
        for skip in unlisted:
            print(f"  ({skip.step}) {skip.test}: {skip.reason}")
        print(f"Give them what they need, or list them in {list_file}")
    return unlisted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--allowed-skips", type=Path, metavar="FILE", help="count any other skip as a failure")
    parser.add_argument("folder", type=Path)
    parser.add_argument("failed_steps", nargs="*")
    options = parser.parse_args()

    steps: dict[str, Counter[str]] = {}
    skips: list[Skip] = []
    for report in sorted(options.folder.glob("*.xml")):
        steps[report.stem], skipped = read_report(report)
        skips += skipped
    for step in options.failed_steps:
        counts = steps.setdefault(step, Counter())
        counts["failed"] = max(counts["failed"], 1)
    total = sum(steps.values(), Counter[str]())
    forbidden_count = len(forbidden(skips, options.allowed_skips)) if options.allowed_skips else 0
    failed_count = total["failed"] + forbidden_count
    print(f"{total['passed']} passed, {failed_count} failed, {len(skips) - forbidden_count} skipped")
    return 1 if failed_count else 0


if __name__ == "__main__":
    sys.exit(main())
