"""Prints the closing line of tools/check, and fails if anything did.

    count_results.py RESULTS_FOLDER FAILED_STEP...

The folder holds STEP.xml, in JUnit's format, for each step that ran tests. A failed step with no failed test to show
for it, such as a linter or a build, counts as one failure.
"""
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

CHECK_SUMMARY = re.compile(r"Checks: (\d+), Failures: (\d+), Errors: (\d+)")


def count_case(case: ElementTree.Element) -> Counter[str]:
    """To CTest a Check suite is one test, so its own summary says how many it holds."""
    failed = case.find("failure") is not None or case.find("error") is not None
    if not failed and case.find("skipped") is not None:
        return Counter(skipped=1)
    summary = CHECK_SUMMARY.search(case.findtext("system-out", ""))
    total, failures, errors = map(int, summary.groups()) if summary else (1, 0, 0)
    failed_count = max(failures + errors, int(failed))
    return Counter(passed=max(total - failed_count, 0), failed=failed_count)


def count_report(report: Path) -> Counter[str]:
    try:
        return sum(map(count_case, ElementTree.parse(report).iter("testcase")), Counter[str]())
    except ElementTree.ParseError as error:
        print(f"{report}: {error}", file=sys.stderr)
        return Counter(failed=1)


def main(folder: str, *failed_steps: str) -> int:
    steps = {report.stem: count_report(report) for report in Path(folder).glob("*.xml")}
    for step in failed_steps:
        counts = steps.setdefault(step, Counter())
        counts["failed"] = max(counts["failed"], 1)
    total = sum(steps.values(), Counter[str]())
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
