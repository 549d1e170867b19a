"""The link between a kit and the workstation goes dead, without a word to either."""
import subprocess

import pytest
from harness import paths, wait_until
from harness.hosts import WORKSTATION_IP, make_hosts
from steady import Title, assert_breaks_off, assert_exact, await_events


@pytest.mark.slow
@pytest.mark.no_sanitizer
def test_pulled_cable_ends_the_session_in_time_and_it_goes_on_when_the_cable_is_back(spawn, serve):
    workstation, kit = make_hosts(spawn)
    server = serve("--away-limit", "1s", token="a-token-for-this-test",
                   listen=f"{WORKSTATION_IP}:0", command=(*workstation, paths.HEAPWIRE))
    title = Title(spawn, server, host=kit).go()
    await_events(server.cli, title.session)

    subprocess.run([*kit, "ip", "link", "set", "eth0", "down"], check=True)
    server.cli("wait", title.session, timeout=30)
    assert_breaks_off(server.cli, title.session, "disconnected", "its host stopped answering")

    subprocess.run([*kit, "ip", "link", "set", "eth0", "up"], check=True)
    wait_until(lambda: server.cli.json("info", title.session)["live"], "the title to come back")
    title.finish()
    assert_exact(server.cli, title.session, title.report)
