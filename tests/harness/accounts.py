"""Other accounts than the one that runs the tests, which must be root. They need no entry in /etc/passwd."""
import contextlib
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from harness import paths

OWNER, MEMBER, OUTSIDER, TEAM = 61001, 61002, 61003, 61100
GROUPS = {OWNER: [TEAM], MEMBER: [TEAM], OUTSIDER: []}

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other accounts")


def prefix(uid):
    """The start of a command line that runs as this account."""
    groups = f"--groups={','.join(map(str, GROUPS[uid]))}" if GROUPS[uid] else "--clear-groups"
    return ("setpriv", f"--reuid={uid}", f"--regid={uid}", groups)


def connect(uid, address, host=None):
    """A socket of this account's that is connected to HOST:PORT, or to that port at another `host`."""
    given_host, port = address.rsplit(":", 1)
    host = host or given_host.strip("[]")
    made = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    os.fchown(made.fileno(), uid, -1)
    made.connect((host, int(port)))
    return made


@contextlib.contextmanager
def installation():
    """A folder that all can reach, unlike the build and pytest's own, with bin/heapwire and the agent."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        for file, place in ((paths.HEAPWIRE, folder / "bin"), (paths.AGENT, folder / "lib")):
            place.mkdir()
            shutil.copy(file, place)
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o755)
        yield folder
