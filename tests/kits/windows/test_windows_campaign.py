"""The demo's four hunts, recorded under Wine."""
import pytest

from harness import campaign, cli
from harness.wine import kit_file

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]


@pytest.fixture(scope="module")
def recorded(wine, tmp_path_factory):
    server = cli.Server(tmp_path_factory.mktemp("store"), "--symbols", kit_file("bin"))
    try:
        wine.record(server, kit_file("bin/heapwire-demo.exe"), "campaign", status=1)
        server.cli("wait")
        yield server.cli
    finally:
        server.stop()


@pytest.mark.parametrize("check", campaign.CHECKS)
def test_hunt(recorded, check):
    check(recorded)
