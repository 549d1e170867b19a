"""`heapwire check`: its limits and reports, and every way in which it must not pass."""
import os
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from harness import cli, paths
from harness.fake_agent import FakeAgent
from harness.wire import pb

OLD_PEAK = 1000 + 200000 + 300000 + 500
LEAK = 3 * 4096


def check(command, line, status):
    answer = command.json("check", *shlex.split(line), status=status)
    assert answer["result"] == {0: "passed", 1: "over_budget", 3: "cannot_judge"}[status]
    return answer


def culprits(entry):
    return [stack["stack"][0]["name"] for stack in entry["stacks"]]


def assert_cannot_judge(command, line, cause):
    done = command("check", *shlex.split(line), status=3)
    assert cause in done.stderr and done.stderr.count("\n") == 1
    assert "Within budget" not in done.stdout


def test_baseline_fails_the_new_build_by_name_and_passes_another_run(builds):
    text = builds("check", "new", "--baseline", "label:branch=main", status=1).stdout
    assert "+12.0 KiB unfreed, now 12.0 KiB in 3 allocations\n      LoadPortraits" in text
    assert "CacheShaders" not in text
    entries = check(builds, "new --baseline old", 1)["checks"]
    assert [(e["allocator"], e["check"], e["measured"], culprits(e)) for e in entries] == [
        ("heap", "unfreed-growth", LEAK, ["LoadPortraits"]), ("custom:1", "unfreed-growth", 0, []),
        ("heap", "peak-growth", LEAK, ["LoadPortraits"]), ("custom:1", "peak-growth", 0, [])]
    assert "Within budget: 4 limits." in builds("check", "old-again", "--baseline", "old").stdout
    check(builds, "old --baseline new", 0)


@pytest.mark.parametrize("line, figure, first_culprit", [
    ("--max-unfreed heap={}", 1000 + LEAK, "LoadPortraits"),
    ("--max-unfreed {} --allocator heap --from mark:level2", LEAK, "LoadPortraits"),
    ("--max-unfreed heap={} --filter shaders", 1000, "CacheShaders"),
    ("--max-unfreed Textures={} --at frame:3", 65536, "LoadTextures"),
    ("--max-peak heap={}", OLD_PEAK + LEAK, "Scratch"),
    ("--max-peak all={}", OLD_PEAK + LEAK, "Scratch"),
    ("--max-peak custom={}", 65536, "LoadTextures"),
    ("--max-peak heap={} --to mark:level2", 1000 + 64, "CacheShaders"),
    ("--max-peak heap={} --from mark:credits", 1000 + LEAK, "LoadPortraits"),
    ("--max-peak heap={} --tag textures", 200000, "LoadTextures"),
    ("--max-peak heap={} --tag textures --from frame:2", 200000, "LoadTextures"),
    ("--max-peak heap={} --max-size 4KiB", 1000 + LEAK + 500, "LoadPortraits"),
    ("--max-frame-allocations heap={}", 42, "Scratch"),
    ("--max-frame-allocations heap={} --from frame:8", 2, "Scratch"),
    ("--max-frame-bytes heap={}", 5000, "Scratch"),
    ("--baseline old --max-growth {}", LEAK, "LoadPortraits"),
    ("--baseline old --max-unfreed-growth heap={}", LEAK, "LoadPortraits"),
    ("--baseline old --max-peak-growth {} --from frame:1", LEAK, "LoadPortraits"),
])
def test_limit_holds_at_the_figure_and_breaks_one_below(builds, line, figure, first_culprit):
    check(builds, "new " + line.format(figure), 0)
    entry = check(builds, "new " + line.format(figure - 1), 1)["checks"][0]
    assert (entry["result"], entry["measured"], entry["limit"]) == ("over_budget", figure, figure - 1)
    assert culprits(entry)[0] == first_culprit


@pytest.mark.parametrize("line, status", [
    ("--max-unfreed-growth 1228.8%", 0), ("--max-unfreed-growth 1228.79%", 1),  # 12,288 on 1,000
    ("--max-peak-growth '2.46 %'", 0), ("--max-peak-growth 2.45%", 1),  # 12,288 on 501,500
    ("--max-unfreed-growth 999999% --from mark:level2", 1),  # On nothing.
])
def test_percentage_is_of_the_baseline(builds, line, status):
    check(builds, f"new --baseline old {line}", status)


def test_stacks_of_a_peak_add_up_to_it_and_those_of_a_frame_to_the_frame(builds):
    peak, frame = check(builds, "old --max-peak heap=0 --max-frame-allocations heap=2", 1)["checks"]
    assert [stack["after"]["unfreed_bytes"] for stack in peak["stacks"]] == [300000, 200000, 1000, 500]
    assert (frame["frame"], frame["over_frame_count"], frame["frame_count"]) == (7, 1, 10)
    assert [(s["stack"][1]["name"], s["after"]["allocation_count"]) for s in frame["stacks"]] == \
        [("SpawnWave", 40), ("PlayLevel", 2)]


def test_frames_that_allocate_nothing_keep_a_limit_of_0(builds):
    check(builds, "old --max-frame-allocations Textures=0", 0)
    check(builds, "old --max-frame-allocations heap=0 --filter SpawnWave --to frame:7", 0)


def test_resident_and_private_peaks(collector, script):
    for name, resident in (("lean", 5000), ("fat", 9000)):
        with script(name) as agent:
            agent.heap_alloc(1, 0x1000, 64, stack=agent.stack(0x10))
            agent.sample(100, 4000, 3000)
            agent.sample(200, resident, 3500)
            agent.sample(300, 1000, 1000)
    check(collector.cli, "fat --max-peak resident=9000 --max-peak Private=3500", 0)
    check(collector.cli, "fat --max-peak resident=4000 --to 150ns", 0)
    (entry,) = check(collector.cli, "fat --max-peak resident=8999", 1)["checks"]
    assert (entry["measured"], entry["peak_ns"], culprits(entry)) == (9000, 200, ["game+0x10"])
    check(collector.cli, "fat --baseline lean --max-growth resident=80% --max-growth private=0", 0)
    check(collector.cli, "fat --baseline lean --max-growth resident=79%", 1)
    with script("unsampled") as agent:
        agent.heap_alloc(1, 0x1000, 64)
    assert_cannot_judge(collector.cli, "unsampled --max-peak resident=1GiB", "session has no sample")
    assert_cannot_judge(collector.cli, "fat --baseline unsampled --max-growth resident=1GiB", "baseline has no sample")


def test_real_title_has_a_resident_peak(builds):
    check(builds, "old --max-peak resident=1TiB --max-peak private=1TiB", 0)
    check(builds, "old --max-peak resident=4KiB", 1)


@pytest.mark.parametrize("line, cause", [
    ("", "no limit to check"),
    ("--allocator heap --junit /dev/null", "no limit to check"),
    ("--max-growth 5%", "needs --baseline"),
    ("--max-peak 1GiB", "names no allocator"),
    ("--max-peak =1GiB", "names no allocator"),
    ("--max-peak heap=", "not a size"),
    ("--max-peak heap=-1", "not a size"),
    ("--max-peak heap=5%", "only a growth"),
    ("--baseline old --max-growth 1,5%", "not a percentage"),
    ("--baseline '' --max-growth 5%", "empty"),
    ("--max-frame-allocations heap=1KiB", "not a whole number"),
    ("--max-unfreed resident=1GiB", "only a peak"),
    ("--max-peak resident=1GiB --tag textures", "whole process"),
    ("--budget /no/such.ini", "/no/such.ini"),
    ("--max-unfreed heap=1GiB --suppressions /no/such.txt", "/no/such.txt"),
    ("--max-unfreed heap=0 --min-lifetime 1ns", "only what was freed"),
    ("--max-unfreed heap=0 --freed-from start", "only what was freed"),
    ("--max-unfreed heap=0 --filter Portraits --filter Scratch", "--filter can be given only once"),
    ("--baseline old --baseline new", "--baseline can be given only once"),
])
def test_wrong_usage(builds, line, cause):
    done = builds("check", "new", *shlex.split(line), status=2)
    assert done.stdout == "" and cause in done.stderr


@pytest.mark.parametrize("line, cause", [
    ("--max-unfreed virtual=1GiB", "no allocation of virtual"),
    ("--max-peak custom:9=1GiB", "no allocation of custom:9"),
    ("--max-peak Textrues=1GiB", 'no allocator is called "Textrues"'),
    ("--max-peak heap=1GiB --allocator Textures", "--allocator leaves out heap"),
    ("--max-unfreed heap=1GiB --filter nonesuch", "matches nothing"),
    ("--max-peak heap=1GiB --filter nonesuch", "matches nothing"),
    ("--max-frame-bytes heap=1GiB --filter nonesuch", "matches nothing"),
    ("--baseline old --filter nonesuch", "matches nothing"),
    ("--max-unfreed heap=1GiB --tag textures --tag texturs", "texturs"),
    ("--max-unfreed heap=1GiB --from mark:credits", "matches nothing"),
    ("--max-peak heap=1GiB --from end", "matches nothing"),
    ("--max-frame-allocations heap=100 --to mark:level2", "no frame starts"),
    ("--max-unfreed heap=1GiB --from mark:level3", 'no mark "level3"'),
    ("--max-unfreed heap=1GiB --at 10h", "before 10h"),
    ("--max-peak heap=1GiB --to 10h", "before 10h"),
    ("--max-unfreed heap=0 --max-peak custom:9=1GiB", "custom:9"),
    ("--baseline new", "the session itself"),
    ("--baseline label:branch=topic --max-growth 1GiB", "the session itself"),
    ("--baseline label:branch=none", "--baseline: no session"),
])
def test_limit_that_measures_nothing_does_not_pass(builds, line, cause):
    assert_cannot_judge(builds, f"new {line}", cause)


def test_renamed_copy_of_the_session_is_no_baseline(builds, tmp_path):
    (tmp_path / "store").mkdir()
    copy = shutil.copy(builds.json("info", "new")["path"], tmp_path / "store" / "77.heapwire")
    builds("rename", 77, "main", "--store", tmp_path / "store")
    assert_cannot_judge(builds, f"new --baseline {copy}", "or a copy")


def test_allocator_that_one_side_did_not_capture(builds):
    pools = builds.add("pools-only", "new", "--capture", "custom")
    assert_cannot_judge(builds, f"{pools} --max-unfreed heap=1GiB", "heap was not captured in the session")
    assert_cannot_judge(builds, f"{pools} --baseline old", "heap was not captured in the session")
    assert_cannot_judge(builds, f"new --baseline {pools} --max-growth 1GiB", "heap was not captured in the baseline")
    check(builds, f"{pools} --baseline old --allocator custom", 0)


@pytest.mark.parametrize("ending, status, cause", [("crash", 134, "crashed"), (7, 7, "exited with status 7")])
def test_title_that_failed_is_judged_only_if_its_status_is_allowed(builds, ending, status, cause):
    name = builds.add(f"ended-{ending}", "old", env={"ENDING": ending}, status=status)
    assert_cannot_judge(builds, f"{name} --max-peak heap=1GiB", cause)
    assert_cannot_judge(builds, f"{name} --max-peak heap=0 --allow-exit-status 1", cause)
    assert_cannot_judge(builds, f"old --baseline {name}", "the baseline")
    check(builds, f"{name} --max-peak heap=1GiB --allow-exit-status {status}", 0)


WRAPPERS = [("sh", "-c", '"$0"; true'), ("timeout", "60"),
            ("/usr/bin/python3", "-c", "import subprocess, sys; subprocess.run(sys.argv[1])")]


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda words: words[0])
def test_wrapper_does_not_stand_for_the_title(heapwire, program, wrapper):
    heapwire.record(*wrapper, program("new_build"))
    assert_cannot_judge(heapwire, "--max-peak heap=1GiB", "--only PROGRAM")
    check(heapwire, "--max-peak heap=1GiB --allow-wrapper", 0)
    heapwire.record(*wrapper, program("new_build"), flags=("--children", "--name", "nightly"))
    assert_cannot_judge(heapwire, "nightly --max-peak heap=1GiB", "(nightly/new_build)")
    check(heapwire, "nightly/new_build --max-unfreed heap=0", 1)


def test_one_of_several_processes_must_be_chosen_plainly(heapwire, program):
    heapwire.record("sh", "-c", '"$0"; "$1"; "$1"; true', program("new_build"), program("old_build"),
                    flags=("--children", "--name", "nightly", "--label", "branch=main"))
    for word in "latest", "label:branch=main", "nightly/old_build":
        assert_cannot_judge(heapwire, f"{word} --max-unfreed heap=1000", "one of several processes")
    last = heapwire.json("info")["id"]
    assert "other processes" in check(heapwire, f"{last} --max-unfreed heap=1000", 0)["warnings"][0]
    heapwire.record(program("new_build"))
    assert_cannot_judge(heapwire, "--baseline label:branch=main", "(nightly/new_build)")
    check(heapwire, "--baseline nightly/new_build", 0)


def test_all_needs_every_kind_captured(heapwire, program):
    heapwire.record(program("new_build"), flags=("--capture", "custom"))
    assert_cannot_judge(heapwire, "--max-unfreed all=0", "not all allocators were captured")
    check(heapwire, "--max-unfreed custom=0", 0)


def test_suppression_of_a_stripped_program_warns_that_it_hides_everything(builds, tmp_path):
    (tmp_path / "known").write_text("leak:new_build\n")
    answer = check(builds, f"new-stripped --max-unfreed heap=0 --suppressions {tmp_path / 'known'}", 0)
    assert any("hides every leak" in warning for warning in answer["warnings"])


def test_id_that_another_pool_has_taken(collector, script):
    for name, pools in ("first", (("Audio", 900), ("Meshes", 100))), ("swapped", (("Meshes", 500), ("Audio", 900))):
        with script(name) as agent:
            for number, (pool, size) in enumerate(pools, 1):
                agent.name_allocator(number, pool)
                agent.custom_alloc(number, number, 0x1000, size)
    assert_cannot_judge(collector.cli, "swapped --baseline first --max-growth custom:1=0", "select one by its name")
    assert "two allocators" in collector.cli.json("diff", "first", "swapped", "--allocator", "custom:1")["warnings"][0]
    by_name = check(collector.cli, "swapped --baseline first --max-unfreed-growth Meshes=0", 1)
    assert by_name["checks"][0]["measured"] == 400


def test_session_that_is_not_a_whole_run(collector, script):
    with script("gap") as agent:
        agent.heap_alloc(1, 0x1000, 64)
        agent.gap(2, 3, 5)
    with script("exec", goodbye={"cause": pb.Goodbye.CAUSE_EXEC}) as agent:
        agent.heap_alloc(1, 0x1000, 64)
    with script("sequel", previous_session_id=1) as agent:
        agent.heap_alloc(1, 0x1000, 64)
    with script("stopped", goodbye={"cause": pb.Goodbye.CAUSE_STOPPED}) as agent:
        agent.heap_alloc(1, 0x1000, 64)
    with FakeAgent(collector.address) as agent:
        agent.begin("cut")
        agent.heap_alloc(1, 0x1000, 64)
        agent.flush()
        assert_cannot_judge(collector.cli, "cut --max-peak heap=1GiB", "still live")
    collector.cli("wait", "cut")
    for name, cause in (("gap", "lost 5 events"), ("exec", "exec"), ("sequel", "continues"), ("cut", "incomplete")):
        assert_cannot_judge(collector.cli, f"{name} --max-peak heap=1GiB", cause)
        assert cause in check(collector.cli, f"stopped --baseline {name}", 3)["reasons"][0]
    check(collector.cli, "stopped --max-peak heap=64", 0)


def test_pool_may_go_but_not_every_pool_or_the_heap(collector, script):
    for name, has_heap, pools in (("all", True, [1, 2]), ("one", True, [1]), ("none", True, []), ("bare", False, [1])):
        with script(name) as agent:
            if has_heap:
                agent.heap_alloc(1, 0x1000, 64)
            for pool in pools:
                agent.custom_alloc(1, pool, 0, 64)
    check(collector.cli, "one --baseline all", 0)
    check(collector.cli, "all --baseline one", 1)
    assert_cannot_judge(collector.cli, "none --baseline all", "none of its kind")
    assert_cannot_judge(collector.cli, "bare --baseline all", "none of its kind")


def test_filter_is_not_trusted_where_frames_have_no_names(collector, script):
    with script("nameless") as agent:
        physics = agent.module("/titles/physics.so"), 1
        agent.heap_alloc(1, 0x1000, 100, stack=agent.stack(physics))
        agent.heap_alloc(2, 0x2000, 2000, stack=agent.stack(0x10))
        agent.heap_alloc(3, 0x3000, 30000, stack=agent.stack((0, 1)))
    assert_cannot_judge(collector.cli, "nameless --filter phys --max-unfreed heap=2000", "frames of game")
    assert_cannot_judge(collector.cli, "nameless --filter physics.so --max-unfreed heap=30099", "cut short")
    check(collector.cli, "nameless --filter physics.so --max-unfreed heap=30100", 0)
    check(collector.cli, "nameless --filter phys --max-unfreed heap=32100", 0)
    check(collector.cli, "nameless --filter phys --max-unfreed heap=99", 1)


def test_failure_outlasts_a_closed_pipe(builds):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([paths.HEAPWIRE, "check", "new", "--baseline", "old"], env=builds.environment(),
                          stdout=writer)
    os.close(writer)
    assert done.returncode == 1


def test_baseline_file_against_a_remote_session(builds, serve, tmp_path):
    baseline = shutil.copy(builds.json("info", "old")["path"], tmp_path / "main.heapwire")
    remote = serve(store=builds.settings["HEAPWIRE_STORE"]).cli
    answer = remote.json("check", "new", "--baseline", baseline, status=1, env={"XDG_DATA_HOME": tmp_path})
    assert culprits(answer["checks"][0]) == ["LoadPortraits"]


def read_junit(path):
    """{test name: its failure, error or None}, having checked the counts."""
    (suite,) = ElementTree.parse(path).getroot()
    cases = suite.findall("testcase")
    assert [int(suite.get(key)) for key in ("tests", "failures", "errors")] == \
        [len(cases), len(suite.findall("*/failure")), len(suite.findall("*/error"))]
    return {case.get("name"): next((part for part in case if part.tag in ("failure", "error")), None) for case in cases}


def test_junit_has_a_case_per_limit(builds, tmp_path):
    report = tmp_path / "report.xml"
    builds("check", "new", "--max-unfreed", "heap=1000", "--max-peak", "heap=1MiB", "--max-peak", "mapped=0",
           "--junit", report, status=3)
    cases = read_junit(report)
    assert {name: part is not None and part.tag for name, part in cases.items()} == \
        {"heap unfreed": "failure", "heap peak": False, "mapped peak": "error"}
    assert "13,288 bytes" in cases["heap unfreed"].get("message") and "LoadPortraits" in cases["heap unfreed"].text


@pytest.mark.parametrize("line, status", [("nonesuch --max-peak heap=1GiB", 3), ("new --baseline new", 3), ("new", 2),
                                          ("new --from soon", 2)])
def test_junit_of_an_earlier_pass_does_not_survive(builds, tmp_path, line, status):
    report = tmp_path / "report.xml"
    builds("check", "new", "--max-peak", "heap=1GiB", "--junit", report)
    assert read_junit(report) == {"heap peak": None}
    builds("check", "--junit", report, *line.split(), status=status)
    assert [part.tag for part in read_junit(report).values()] == ["error"]


@pytest.mark.parametrize("path", ["/no/such/folder/report.xml", "/dev/full"])
def test_junit_that_cannot_be_written_is_a_failure(builds, path):
    assert f"cannot write {path}" in builds("check", "new", "--max-peak", "heap=1GiB", "--junit", path, status=3).stderr


def test_junit_without_its_file_name_does_not_overwrite_the_session(builds, tmp_path):
    session = shutil.copy(builds.json("info", "new")["path"], tmp_path / "new.heapwire")
    assert "is a session" in builds("check", "--max-peak", "heap=1GiB", "--junit", session, status=2).stderr
    assert builds.json("info", session)["name"] == "new"


def test_titles_text_stays_text(collector, script, tmp_path):
    odd = b'<a&"]]>\x1b[2J\n\xff\xef\xbf\xbf'
    with script(odd) as agent:
        agent.name_allocator(1, odd)
        agent.custom_alloc(1, 1, 0, 64, stack=agent.stack((agent.module(b"/titles/" + odd), 1)))
    done = collector.cli("check", "--max-unfreed", "custom=0", "--junit", tmp_path / "report.xml", status=1)
    assert "\x1b" not in done.stdout
    ((name, failure),) = read_junit(tmp_path / "report.xml").items()
    assert '<a&"]]>' in name and '<a&"]]>' in failure.text
    assert cli.names(check(collector.cli, "--max-unfreed custom=0", 1)["checks"][0]["stacks"][0]["stack"])[0][0] == "<"


def test_junit_does_not_overwrite_a_budget(builds, tmp_path):
    budget = tmp_path / "memory.ini"
    budget.write_text("[heap]\nmax-peak = 1GiB\n")
    assert "not a report" in builds("check", "new", "--budget", budget, "--junit", budget, status=2).stderr
    assert budget.read_text() == "[heap]\nmax-peak = 1GiB\n"


@pytest.mark.parametrize("mistake", ["--max-peek=0", "--from=yesterday"])
def test_junit_after_a_mistake_in_the_options_has_that_mistake(builds, tmp_path, mistake):
    report = tmp_path / "report.xml"
    builds("check", "new", "--max-peak", "heap=1GiB", "--junit", report)
    assert mistake[:6] in builds("check", "new", mistake, "--limit=x", "--junit", report, status=2).stderr
    assert [part.tag for part in read_junit(report).values()] == ["error"]
