"""tools/bench runs from end to end at a tiny scale, and stops at a wrong result. Nothing here is about speed."""
import re
import subprocess

import pytest

from harness import paths
from harness.cli import environment

pytestmark = pytest.mark.no_sanitizer

RATIO_SECTIONS = ["overhead", "others", "untuned", "shapes"]
SECTIONS = [*RATIO_SECTIONS, "wine", "patched", "idle", "sampling", "encryption", "ingest", "queries", "filters",
            "billion", "live-blocks", "live-query", "titles", "snapshots", "window", "outage", "offline"]
PROGRAMS = ["churn", "churn-2-threads", "lua", "sqlite", "godot", "cc1plus", "perl", "python", "jq", "cmake", "bash",
            "gawk", "ruby", "xmllint", "clang-format", "churn-16-threads", "churn-100-frames"]


def bench(build, scratch, *sections):
    scratch.mkdir()
    done = subprocess.run([paths.SOURCE / "tools/bench", "--build", build, "--scale", "0.002", "--rounds", "1",
                           *sections], env=environment(TMPDIR=scratch), stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, timeout=600)
    assert not list(scratch.iterdir()), "it left files behind"
    return done


@pytest.mark.slow
def test_every_section_passes_its_checks_and_judges_its_targets(tmp_path):
    done = bench(paths.BUILD, tmp_path / "scratch")
    assert done.returncode == 0, done.stdout + done.stderr
    _, *parts = re.split(r"^## ([\w-]+): ", done.stdout, flags=re.MULTILINE)
    sections = dict(zip(parts[::2], parts[1::2]))
    assert list(sections) == SECTIONS
    has_kit = (paths.BUILD / "kits/windows-x86_64/bin/heapwire-run.exe").exists()
    unjudged = {"shapes": r"\| none \|", **({} if has_kit else {"wine": "Not measured"})}
    for name, text in sections.items():
        assert re.search(unjudged.get(name, r"(: met|: \*\*missed\*\*|the title ended first) \|"), text), name
    for program in PROGRAMS:
        assert f"\n| {program} | " in "".join(sections[name] for name in RATIO_SECTIONS)


def test_a_second_build_is_measured_beside_the_first(tmp_path):
    done = bench(paths.BUILD, tmp_path / "scratch", "--released", paths.BUILD, "--program", "churn", "overhead",
                 "ingest", "filters")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| Ratio, released |" in done.stdout and "not measured" not in done.stdout


def test_totals_that_differ_from_the_programs_own_fail_the_run(tmp_path):
    build = tmp_path / "build"
    (build / "bench").mkdir(parents=True)
    for part in [paths.BUILD / "bin", paths.BUILD / "lib", paths.BUILD / "CMakeCache.txt",
                 *(paths.BUILD / "bench").iterdir()]:
        (build / part.relative_to(paths.BUILD)).symlink_to(part)
    # This churn swaps two of the totals that it prints.
    churn = build / "bench/churn"
    honest = churn.read_bytes()
    churn.unlink()
    churn.write_bytes(honest.replace(b'"unfreed_count":%lu,"unfreed_bytes"', b'"unfreed_bytes":%lu,"unfreed_count"'))
    churn.chmod(0o755)

    done = bench(build, tmp_path / "scratch", "live-query")
    assert done.returncode == 1
    assert "under churn_allocate, but the program counted" in done.stdout and "| ---" not in done.stdout
