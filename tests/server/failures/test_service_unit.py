"""The systemd user unit. No service manager runs it here: it is checked, and its command is run as systemd would."""
import re
import subprocess

import pytest
from harness import paths
from harness.cli import Heapwire, environment

pytestmark = pytest.mark.no_sanitizer

UNIT = paths.SOURCE / "tools/dev/packaging/heapwire.service"


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    done = subprocess.run(["systemd-analyze", "--user", "verify", UNIT], env=environment(XDG_RUNTIME_DIR=tmp_path),
                          capture_output=True, text=True)
    assert done.returncode == 0 and UNIT.name not in done.stderr, done.stderr


def test_units_command_serves_from_the_users_prefix_and_stops_cleanly(spawn, tmp_path):
    (tmp_path / ".local").symlink_to(paths.BUILD)
    settings = dict(re.findall(r"^(\w+)=(.*)", UNIT.read_text().replace("%h", str(tmp_path)), re.MULTILINE))
    command = settings["ExecStart"].replace("$HEAPWIRE_SERVE_FLAGS", "--listen 127.0.0.1:0").split()
    env = dict([settings["Environment"].split("=", 1)], XDG_DATA_HOME=tmp_path / "data")
    service = spawn(*command, env=env, stdout=subprocess.PIPE, text=True)
    address = service.stdout.readline().split()[-1]
    assert Heapwire(HEAPWIRE_COLLECTOR=address).json("sessions")["sessions"] == []
    service.terminate()
    assert service.wait(60) == 0
