"""The demo's four hunts, whose figures follow by arithmetic from the constants in tools/demo/campaign.c."""
import pytest

from harness import campaign, paths


@pytest.fixture(scope="module")
def recorded(module_heapwire):
    module_heapwire.record(paths.DEMO, "campaign", status=1)
    return module_heapwire


@pytest.mark.parametrize("check", campaign.CHECKS)
def test_hunt(recorded, check):
    check(recorded)
