"""Sessions of two_builds.c, and scripted ones."""
import contextlib
import shutil
import subprocess

import pytest
from harness import cli
from harness.fake_agent import FakeAgent


@pytest.fixture(scope="session")
def builds(tmp_path_factory, program):
    """The command, on a store with the sessions old, old-again and new. `record` adds one."""
    folder = tmp_path_factory.mktemp("builds")
    heapwire = cli.Heapwire(HEAPWIRE_STORE=folder / "store")

    def record(name, build, *flags, strip=None, **options):
        """Each session's program is a copy in a folder of its own."""
        (folder / name).mkdir()
        path = shutil.copy(program(f"{build}_build"), folder / name)
        if strip:
            subprocess.run(["strip", strip, path], check=True)
        heapwire.record(path, flags=("--name", name, *flags), **options)
        return name
    heapwire.add = record
    record("old", "old", "--label", "branch=main")
    record("old-again", "old")
    record("new", "new", "--label", "branch=topic")
    for build in ("old", "new"):
        record(f"{build}-stripped", build, strip="--strip-all")
    return heapwire


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    server = cli.Server(tmp_path_factory.mktemp("served"))
    yield server
    server.stop()


@pytest.fixture
def script(collector):
    """`with script(name) as agent:` is a session in `collector` of a title that exits at 1 s."""
    @contextlib.contextmanager
    def session(name, process=None, goodbye=None, **begin):
        with FakeAgent(collector.address, **(process or {})) as agent:
            number = agent.begin(name, **begin)
            yield agent
            agent.end(time_ns=10**9, **(goodbye or {}))
        collector.cli("wait", number)
    return session
