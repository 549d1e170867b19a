"""Fixtures for every test_*.py below this folder. Whatever they start ends with the test."""
import contextlib
import os
import signal
import subprocess

import pytest

pytest.register_assert_rewrite("harness")

from harness import cli, paths  # noqa: E402 (must follow the line above)
from harness.wine import running as running_wine  # noqa: E402


def pytest_configure():
    # Some distributions set this for every user, and no test is to ask their servers.
    os.environ.pop("DEBUGINFOD_URLS", None)
    # A shell's `&` and nohup ignore these signals, and the programs under test would inherit that.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)


@pytest.fixture
def store(tmp_path):
    """The path of a store that does not exist yet."""
    return tmp_path / "store"


@pytest.fixture
def heapwire(store):
    """The command, on `store`."""
    return cli.Heapwire(HEAPWIRE_STORE=store)


@pytest.fixture(scope="module")
def module_heapwire(tmp_path_factory):
    """The command, on a store that lasts for the test file, so that one recording can serve many tests."""
    return cli.Heapwire(HEAPWIRE_STORE=tmp_path_factory.mktemp("store"))


@pytest.fixture
def serve(store):
    """serve(*flags, token=None, ...) starts a cli.Server, on `store` unless it is given another."""
    with contextlib.ExitStack() as cleanup:
        def start(*flags, store=store, **options):
            started = cli.Server(store, *flags, **options)
            cleanup.callback(started.stop)
            return started
        yield start


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture(scope="session")
def program():
    """program(name) is the path of a test program."""
    return paths.program


@pytest.fixture(scope="session")
def wine():
    """wine(*command, env={...}) runs a Windows program. See harness.wine.Wine."""
    with running_wine() as runner:
        yield runner


@pytest.fixture
def spawn():
    """spawn(*command, env={...}, **popen_options) starts a process in the background."""
    with contextlib.ExitStack() as cleanup:
        def start(*command, env=None, **options):
            options.setdefault("stdin", subprocess.DEVNULL)
            process = subprocess.Popen(cli.command_line(*command), env=cli.environment(**(env or {})), **options)
            cleanup.callback(process.wait)
            cleanup.callback(process.kill)
            return process
        yield start
