"""What every section works with: the build, a scratch folder, and timed commands."""
import contextlib
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .report import require

TIMEOUT_S = 600
LONG_TIMEOUT_S = 3600  # For a billion events.
GRACE_S = 20

Command = Sequence[str | int | Path]
Json = Any


@dataclass(frozen=True)
class Outcome:
    stdout: bytes
    stderr: bytes
    wall_s: float
    own_cpu_s: float
    children_cpu_s: float


def cpu_seconds(pid: int) -> tuple[float, float]:
    """Of a process that is not yet reaped: its own threads', and its children's."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system, children_user, children_system = (int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields[11:15])
    return user + system, children_user + children_system


@dataclass(frozen=True)
class Rig:
    build: Path
    folder: Path  # Emptied after each section.
    scale: float
    rounds: int
    programs: Sequence[str]  # Empty means all.
    released_build: Path | None = None
    timeout_s: float = TIMEOUT_S  # Of one command.
    store_name: str = "store"

    @property
    def released(self) -> "Rig | None":
        """The same with the build of the last release, and a store of its own."""
        if not self.released_build:
            return None
        return replace(self, build=self.released_build, released_build=None, store_name="released-store")

    @property
    def store(self) -> Path:
        return self.folder / self.store_name

    @property
    def heapwire(self) -> Path:
        return self.build / "bin/heapwire"

    @property
    def agent(self) -> Path:
        return self.build / "lib/libheapwire.so"

    def tool(self, name: str) -> Path:
        return self.build / "bench" / name

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def environment(self) -> dict[str, str]:
        """The same wherever the benchmarks run, and with nothing that leads a program out of the scratch folder."""
        folder = str(self.folder)
        return {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "HOME": folder, "TMPDIR": folder,
                "HEAPWIRE_STORE": str(self.store)}

    @contextlib.contextmanager
    def started(self, command: Command, env: Mapping[str, str], **streams: Any) -> Iterator["subprocess.Popen[bytes]"]:
        """The process ends with the block. It is asked first, since launchers pass that on to their programs."""
        with subprocess.Popen([str(word) for word in command], env={**self.environment(), **env}, cwd=self.folder,
                              stdin=subprocess.DEVNULL, **streams) as process:
            try:
                yield process
            finally:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE_S)
                process.kill()

    def run(self, command: Command, env: Mapping[str, str] | None = None) -> Outcome:
        """Times a command that must succeed. Its output goes to files, so that no reader competes with it."""
        with tempfile.TemporaryFile(dir=self.folder) as out, tempfile.TemporaryFile(dir=self.folder) as errors:
            start_s = time.perf_counter()
            with self.started(command, env or {}, stdout=out, stderr=errors) as process:
                watchdog = threading.Timer(self.timeout_s, process.terminate)
                watchdog.daemon = True
                watchdog.start()
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
                wall_s = time.perf_counter() - start_s
                watchdog.cancel()
                cpu_s = cpu_seconds(process.pid)
            out.seek(0)
            errors.seek(0)
            outcome = Outcome(out.read(), errors.read(), wall_s, *cpu_s)
        last_words = outcome.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        require(process.returncode == 0,
                f"`{' '.join(map(str, command))}` ended with status {process.returncode}: {last_words}")
        return outcome

    def ask(self, *arguments: str | int | Path) -> Json:
        return json.loads(self.run([self.heapwire, *arguments, "--json"]).stdout)

    @contextlib.contextmanager
    def serving(self, env: Mapping[str, str] | None = None, flags: Command = ()) -> Iterator["Collector"]:
        """A collector on the rig's store, so that its sessions stay within reach of ask()."""
        command: Command = [self.heapwire, "serve", "--listen", "127.0.0.1:0", *flags]
        with self.started(command, env or {}, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            line = process.stdout.readline().decode() if process.stdout else ""
            require(line.startswith("listening on "), "the collector did not start")
            yield Collector(process.pid, ("--collector", line.split()[-1]))


@dataclass(frozen=True)
class Collector:
    pid: int
    flags: tuple[str, str]  # What sends a command to it.

    def peak_bytes(self) -> int:
        """The most memory that it has had resident so far."""
        return int(re.findall(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())[0]) * 1024
