"""The link between a kit and the workstation goes dead, without a word to either."""
import subprocess

import pytest
from harness import paths
from harness.hosts import WORKSTATION_IP, make_hosts
from steady import Title, assert_breaks_off, await_events


@pytest.mark.slow
@pytest.mark.no_sanitizer
def test_pulled_cable_ends_the_session_and_recording_goes_on_when_it_is_back(spawn, serve):
    workstation, kit = make_hosts(spawn)
    server = serve(token="a-token-for-this-test", listen=f"{WORKSTATION_IP}:0", command=(*workstation, paths.HEAPWIRE))
    title = Title(spawn, server, host=kit).go()
    await_events(server.cli, title.session)

    subprocess.run([*kit, "ip", "link", "set", "eth0", "down"], check=True)
    server.cli("wait", title.session, timeout=30)
    assert_breaks_off(server.cli, title.session, "disconnected", "its host stopped answering")

    subprocess.run([*kit, "ip", "link", "set", "eth0", "up"], check=True)
    sequel = title.await_session(server.cli, after=title.session)
    assert title.finish().count("\n") == 1
    info = server.cli.json("wait", sequel)
    assert (info["previous_session_id"], info["complete"]) == (title.session, False)
    assert set(info["caveats"]) == {"began_late", "continued"}
