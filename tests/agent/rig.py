"""Runs titles with the agent against a Listener, and reads what they sent."""
import fcntl
import functools
import os
import subprocess
import termios

from harness import cli, paths
from harness.wire import pb

TIMEOUT_S = 60


def title(name):
    return paths.program(f"agent_{name}")


def system_library(file_name):
    """The path of a library that tools/check installs."""
    listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True).stdout
    found = [line.split()[-1] for line in listing.splitlines() if line.split()[0] == file_name]
    assert found, f"{file_name} is not installed: run tools/check"
    return found[0]


def preload(*libraries):
    return ":".join([str(paths.AGENT), *map(system_library, filter(None, libraries))])


def run(*command, status=0, **settings):
    done = subprocess.run(cli.command_line(*command), env=cli.environment(**settings), stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, timeout=TIMEOUT_S)
    assert done.returncode == status, done.stderr
    return done


class Rig:
    """`done` is the CompletedProcess of the last recording."""

    def __init__(self, listener, spawn):
        self.listener, self._spawn = listener, spawn
        self.done = None

    def settings(self, **changes):
        return {"LD_PRELOAD": preload(), "HEAPWIRE_COLLECTOR": self.listener.address, **changes}

    def record_all(self, *command, status=0, **settings):
        self.done = run(*command, status=status, **self.settings(**settings))
        return self.listener.settle()

    def record(self, name, *arguments, **options):
        """The one capture of a test title, which must be whole."""
        capture, = self.record_all(title(name), *arguments, **options)
        assert capture.goodbye is not None and not capture.gaps and not capture.notices
        assert "heapwire" not in self.done.stderr
        return capture

    def start(self, **settings):
        return Puppet(self._spawn, self.settings(**settings))


class Puppet:
    """A title that allocates when it is told to: see `obey` in titles/api.c."""

    def __init__(self, spawn, settings):
        self.process = spawn(title("api_shared"), "obey", env=settings, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                             stderr=subprocess.PIPE, text=True, bufsize=1)

    def begin_frame(self, count):
        self.process.stdin.write(f"{count}\n")

    def await_frame(self):
        assert self.process.stdout.readline() == "done\n"

    def frame(self, count):
        self.begin_frame(count)
        self.await_frame()

    def has_read_its_order_and_sleeps(self):
        if any(fcntl.ioctl(self.process.stdin, termios.FIONREAD, bytes(4))):
            return False
        with open(f"/proc/{self.process.pid}/status") as status:
            return "State:\tS (sleeping)\n" in status

    def peak_bytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

    def end(self):
        """Returns the lines on its stderr."""
        _, errors = self.process.communicate(timeout=TIMEOUT_S)
        assert self.process.returncode == 0, errors
        return errors.splitlines()


def allocations(capture, *sizes):
    return [event for event in capture.of_kind(pb.EVENT_HEAP_ALLOC) if event.size in sizes]


def unfreed_sizes(capture, sizes):
    """Those of the live blocks that are among `sizes`, in order. Every free must match a block."""
    live, unmatched = capture.replay_heap()
    assert not unmatched
    return sorted(event.size for event in live if event.size in sizes)


@functools.lru_cache(maxsize=None)
def _function(path, address):
    if not os.path.basename(path).startswith(("agent_", "libagent_")):
        return os.path.basename(path) or address
    lines = subprocess.run(["addr2line", "-fiCe", path, hex(address)], capture_output=True, text=True, check=True)
    return lines.stdout.splitlines()[-2]


def functions(capture, event):
    """The stack, innermost first: a test title's functions by addr2line, and other frames by their module."""
    return [_function(*frame) for frame in capture.stack(event)]
