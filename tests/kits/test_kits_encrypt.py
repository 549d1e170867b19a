"""The other kits have a build of mbedTLS of their own, and their own source of random bytes."""
import json
import subprocess

import pytest

from harness import qemu, tls
from harness.cli import Heapwire, allocator, totals
from harness.wine import kit_file

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

TOKEN = "a-token-for-this-test"
LABEL = "a-label-of-no-secret-level"


@pytest.fixture(params=["windows-x86_64", "linux-aarch64"])
def churn(request, tmp_path):
    """churn(address, token) runs it with the kit's agent."""
    def run(address, token):
        env = {"HEAPWIRE_COLLECTOR": address, "HEAPWIRE_TOKEN": token, "HEAPWIRE_LABELS": f"level={LABEL}"}
        if request.param == "windows-x86_64":
            return request.getfixturevalue("wine")(kit_file("bin/heapwire-run.exe"), "--",
                                                   kit_file("tests/bin/churn.exe"), 100_000, env=env)
        return Heapwire(qemu.machine(tmp_path))("-E", f"LD_PRELOAD={qemu.kit_file('lib/libheapwire.so')}",
                                                qemu.kit_file("tests/bin/churn"), 100_000, env=env)
    return run


def test_a_session_is_exact_and_nothing_of_it_shows(serve, churn):
    server = serve("--symbols", kit_file("tests/bin"), token=TOKEN)
    with tls.Proxy(server.address) as proxy:
        printed = json.loads(churn(proxy.address, f"\ufeff{TOKEN}\r").stdout)
        info = server.cli.json("wait")
    assert (info["complete"], info["labels"], len(info["snapshots"])) == (True, [f"level={LABEL}"], 1)
    assert totals(allocator(server.cli.json("unfreed", "--filter", "churn_allocate"), "heap")) == totals(printed)
    assert len(proxy.sent) > 100_000 and TOKEN.encode() not in proxy.sent and LABEL.encode() not in proxy.sent


def test_a_wrong_token_is_refused(serve, churn):
    server = serve(token=TOKEN)
    assert "the token is wrong" in churn(server.address, "another").stderr
    assert server.cli.json("sessions")["sessions"] == []


def test_the_windows_launcher_gets_the_summary_of_an_attachment(serve, wine):
    server = serve(token=TOKEN)
    with wine.start(kit_file("tests/bin/agent_running.exe"), "obeys", stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE) as title:
        process_id = int(title.stdout.readline())
        done = wine(kit_file("bin/heapwire-run.exe"), "--attach", process_id, "--for", "50ms", env=server.agent_env)
    assert "Session 1 (agent_running.exe)" in done.stderr
