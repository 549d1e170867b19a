"""How the scripts install the packages that a machine lacks, with stand-ins for apt and sudo."""
import shutil
import subprocess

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
