"""The token that a launcher hands over gets to every process that records, and is in no program's environment."""
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from cli_support import compile_c
from harness import cli, paths
from starting import LAUNCHER, WAYS, build_programs, launcher, recorded, script

TOKEN = "open:sesame"
pytestmark = pytest.mark.no_sanitizer


@pytest.fixture(scope="module")
def folder():
    """Programs and a kit, which any user can run."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        for source in LAUNCHER, paths.AGENT:
            os.mkdir(f"{name}/{source.parent.name}")
            shutil.copy(source, f"{name}/{source.parent.name}")
        yield build_programs(Path(name))


@pytest.fixture
def server(serve):
    return serve(token=TOKEN)


def assert_reports_no_token(output, count=1):
    assert output.count("reported\n") == count
    assert "sesame" not in output and "HEAPWIRE_TOKEN" not in output


@pytest.mark.parametrize("way", WAYS)
def test_a_child_that_is_not_recorded_inherits_neither_the_token_nor_a_way_to_it(server, folder, way):
    output = launcher(server)(folder / "starter", way, folder / "static_reporter").stdout
    assert_reports_no_token(output)
    assert "HEAPWIRE_HANDOVER" not in output and "LD_PRELOAD" not in output
    assert recorded(server.cli) == ["starter"]


def test_the_token_of_runs_own_collector_is_kept_from_children(heapwire, folder):
    output = heapwire.record(folder / "starter", "system", folder / "reporter").stdout
    assert_reports_no_token(output)
    assert "HEAPWIRE_HANDOVER" not in output


@pytest.mark.parametrize("starter, way", [("starter", "directly"), ("static_starter", "fork")])
def test_nor_does_a_child_that_is_started_past_the_hooks_inherit_it(server, folder, starter, way):
    assert_reports_no_token(server.cli.record(folder / starter, way, folder / "static_reporter").stdout)


def test_the_title_records_on_through_exec(server, folder):
    assert_reports_no_token(server.cli.record(folder / "starter", "exec", folder / "reporter").stdout)
    assert recorded(server.cli) == ["starter", "reporter"]


@pytest.mark.parametrize("way", WAYS)
def test_with_children_each_one_records(server, folder, way):
    done = server.cli.record(folder / "starter", way, folder / "reporter", flags=["--children"])
    assert_reports_no_token(done.stdout)
    assert "reporter" in recorded(server.cli)


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_with_only_neither_the_wrapper_nor_its_helpers_see_it(server, folder, tmp_path, shell):
    shutil.copy(folder / "reporter", tmp_path / "game")
    wrapper = script(tmp_path / "start",
                     f"#!/bin/{shell}\nset\n$1/reporter\n$1/static_reporter\nenv -i {shell} -c $2\n")
    done = server.cli.record(wrapper, folder, tmp_path / "game", flags=["--only", "game"])
    assert_reports_no_token(done.stdout, 3)
    assert recorded(server.cli) == ["game"]


@pytest.mark.parametrize("starter, way", [("starter", "directly"), ("static_starter", "fork")])
def test_a_title_that_is_started_past_the_hooks_records(server, folder, starter, way):
    done = server.cli.record(folder / starter, way, folder / "reporter", flags=["--only", "reporter"])
    assert_reports_no_token(done.stdout)
    assert recorded(server.cli) == ["reporter"]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
@pytest.mark.parametrize("way", ["exec", "system", "popen", "posix_spawn"])
def test_a_title_of_another_user_records(server, folder, way):
    """It cannot look into the launcher, so the token must have come down to it."""
    done = launcher(server, folder / "bin/heapwire-run")(folder / "starter", "nobody", way, folder / "reporter",
                                                         env={"HEAPWIRE_ONLY": "reporter"})
    assert_reports_no_token(done.stdout)
    assert recorded(server.cli) == ["reporter"]


def test_a_title_that_starts_after_the_launcher_has_gone_records(server, folder, spawn):
    process = spawn(LAUNCHER, "sh", "-c", 'exec 3<&0; (read go <&3; "$0") &', folder / "reporter", text=True,
                    env={**server.agent_env, "HEAPWIRE_ONLY": "reporter"}, stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE)
    assert process.wait(60) == 0
    assert_reports_no_token(process.communicate("go\n", 60)[0])
    assert recorded(server.cli) == ["reporter"]


def test_a_static_title_that_links_the_agent_records(server, tmp_path):
    game = compile_c(tmp_path / "game", "#include <heapwire.h>\nint main(void) { heapwire_alloc(1, 0, 77, 0); }",
                     "-static", f"-I{paths.SOURCE}/agent/include", "-x", "none", paths.BUILD / "lib/libheapwire.a")
    launcher(server)(game)
    assert cli.allocator(server.cli.json("unfreed"), "custom:1")["unfreed_bytes"] == 77


def test_a_token_that_the_user_or_a_script_sets_is_left_alone(server, folder):
    own = cli.Heapwire((folder / "starter",), LD_PRELOAD=paths.AGENT, **server.agent_env)
    assert f"HEAPWIRE_TOKEN={TOKEN}\n" in own("system", folder / "reporter").stdout
    done = server.cli.record("sh", "-c", f"HEAPWIRE_TOKEN=mine {folder}/reporter; :", flags=["--only", "game"])
    assert "HEAPWIRE_TOKEN=mine\n" in done.stdout


def test_a_script_of_the_owners_can_still_mark_its_run(heapwire):
    heapwire.record("sh", "-c", 'for _ in $(seq 999); do "$0" mark latest here && break; sleep 0.05; done',
                    paths.HEAPWIRE)
    assert [mark["name"] for mark in heapwire.json("info")["marks"]] == ["here"]


def test_a_launcher_inside_a_run_hands_over_its_own_token(heapwire, server, folder):
    heapwire.record("sh", "-c", 'HEAPWIRE_TOKEN=$0 "$@"; :', TOKEN, LAUNCHER, "--collector", server.address,
                    folder / "reporter", flags=["--only", "reporter"])
    assert recorded(server.cli) == ["reporter"]
