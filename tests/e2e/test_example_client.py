"""tools/examples/fetch_tree.py, with nothing of the project but itself and heapwire.proto."""
import shutil
import subprocess
import sys

import pytest

from harness import paths
from harness.cli import environment
from harness.fake_agent import FakeAgent

TOKEN = "a-token-for-this-test"


@pytest.fixture
def server(serve):
    return serve(token=TOKEN)


@pytest.fixture
def fetch_tree(tmp_path, server):
    for source in "proto/heapwire.proto", "tools/examples/fetch_tree.py":
        shutil.copy(paths.SOURCE / source, tmp_path)
    subprocess.run(["protoc", "--python_out=.", "heapwire.proto"], cwd=tmp_path, check=True)

    def run(*arguments, token=TOKEN):
        return subprocess.run([sys.executable, "fetch_tree.py", server.address, *arguments], cwd=tmp_path, timeout=60,
                              env=environment(HEAPWIRE_TOKEN=token), capture_output=True, text=True)
    return run


def rows(done):
    """(allocations, unfreed bytes, depth, name) for each node printed."""
    assert done.returncode == 0, done.stderr
    return [(int(line[:12]), int(line[12:28]), (len(line[30:]) - len(line[30:].lstrip())) // 2, line[30:].lstrip())
            for line in done.stdout.splitlines()[1:]]


def test_prints_the_demos_leak(server, fetch_tree):
    server.cli.record(paths.DEMO, flags=("--name", "demo"))
    tree = rows(fetch_tree("demo", "--allocator", "virtual"))
    assert tree[0] == (289, 1_468_006_400, 0, "virtual")
    depth = tree[-5][2]
    assert tree[-5:] == [
        (289, 1_468_006_400, depth, "RunFrame"),
        (280, 1_468_006_400, depth + 1, "Process"),
        (280, 1_468_006_400, depth + 2, "LeakMemorySometimes"),
        (9, 0, depth + 1, "UpdateEnemyPositions"),
        (9, 0, depth + 2, "LeakMemorySometimes"),
    ]


def test_joins_the_pages_of_a_large_tree(server, fetch_tree):
    count = 30_000
    with FakeAgent(server.address, TOKEN) as agent:
        session = agent.begin()
        for i in range(1, count + 1):
            agent.heap_alloc(i, i << 16, i, stack=agent.stack(0x100 + i, 0x10))
        agent.end()
    server.cli("wait", session)
    done = fetch_tree()
    assert rows(done)[2:] == [(1, i, 2, f"game+{0x100 + i:#x}") for i in range(count, 0, -1)]
    assert done.stderr.startswith("warning: ") and "/titles/game" in done.stderr  # It has no such binary.


@pytest.mark.parametrize("token, cause", [(TOKEN, "no-such-level"), ("another-token", "token")])
def test_says_why_it_was_refused(server, fetch_tree, token, cause):
    with FakeAgent(server.address, TOKEN) as agent:
        agent.begin()
        agent.end()
    done = fetch_tree("no-such-level", token=token)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (3, "", 1)
    assert cause in done.stderr
