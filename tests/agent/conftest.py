import contextlib

import pytest

pytest.register_assert_rewrite("listener", "resuming_listener", "rig")

from listener import Listener  # noqa: E402 (must follow the line above)
from rig import Rig  # noqa: E402


@pytest.fixture
def listen():
    """listen(port=0, token="") starts a Listener."""
    with contextlib.ExitStack() as cleanup:
        yield lambda **options: cleanup.enter_context(contextlib.closing(Listener(**options)))


@pytest.fixture
def rig(listen, spawn):
    return Rig(listen(), spawn)
