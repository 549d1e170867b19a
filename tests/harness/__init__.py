"""What the end-to-end tests share. tests/conftest.py offers most of it as fixtures.

paths       where the build and the sources are
cli         runs `heapwire` and `heapwire serve`
wire        the generated protobuf module, and a peer that speaks the framing
fake_agent  sends chosen events to a collector
courier     delivers them over links that break
breakage    breaks those links, and collectors, at random
extension   opens a session file with the SQLite extension
accounts    runs programs and makes sockets as other users
hosts       makes a workstation and a kit, joined by a cable
tls         is either end of an encrypted link, or a proxy in between
recordings  makes, reads and forges the files of --output
wine        builds programs for Windows, and runs them under Wine
"""
import time


def wait_until(condition, what, timeout_s=120):
    """Polls until condition() is true, and returns that value. `what` names it in the failure, if it never comes.

    Tests wait with this, or by a blocking read, and never for a fixed time. The deadline is there only to end a test
    that has failed, so it is long enough for a busy machine."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {timeout_s} s waiting for {what}"
        time.sleep(0.02)
    return value
