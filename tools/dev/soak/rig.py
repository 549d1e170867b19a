"""What the parts of the soak share: the collector, the command, and the counts and faults so far."""
import argparse
import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

COMMAND_TIMEOUT_S = 120
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")

Totals = dict[str, int]


class CommandFailed(Exception):
    pass


def make_parser(name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=name, description=description)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[3] / "build-check",
                        help="a build with the tests (default: the one that tools/check makes)")
    parser.add_argument("--seed", type=int, default=1, help="chooses lifetimes, failures and queries (default: 1)")
    return parser


class Rig:
    def __init__(self, parser: argparse.ArgumentParser, build: Path, seconds: float = 0) -> None:
        self.heapwire = build / "bin" / "heapwire"
        self.title = build / "tests" / "bin" / "steady_title"
        if not self.title.exists():
            parser.error(f"{build} is not a build with the tests: run tools/check --quick, or give --build")
        self.folder = Path(tempfile.mkdtemp(prefix="heapwire-soak-"))
        self.store, self.log = self.folder / "store", self.folder / "collector.log"
        self.symbols = self.folder / "symbols"
        self.symbols.mkdir()
        self.seconds = seconds
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(("HEAPWIRE_", "DEBUGINFOD_"))}
        self.env["HEAPWIRE_TOKEN"] = secrets.token_hex(16)
        self.listen = self.address = "127.0.0.1:0"
        self.over = threading.Event()
        self.outage_count = 0  # Odd while there is no collector.
        self.reports: dict[str, dict[str, Totals]] = {}  # By name, of the titles that were not killed.
        self.counts: Counter[str] = Counter()
        self.counting = threading.Lock()
        self.faults: list[str] = []

    def count(self, what: str, amount: int = 1) -> None:
        with self.counting:
            self.counts[what] += amount

    def expect(self, what: str, found: object, expected: object) -> bool:
        if found != expected:
            self.faults.append(f"{what}: found {found}, expected {expected}")
        return found == expected

    def ask(self, *arguments: object, remote: bool = False) -> Any:
        place = ("--collector", self.address) if remote else ("--store", self.store)
        words = [str(word) for word in (*arguments, "--json", *place)]
        done = subprocess.run([self.heapwire, *words], env=self.env, stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, timeout=COMMAND_TIMEOUT_S)
        complaint = f"`heapwire {' '.join(words)}` exited with {done.returncode}: {done.stderr.strip()}"
        if SANITIZER_REPORT.search(done.stderr) or done.returncode not in (0, 3):
            self.faults.append(complaint)
        if done.returncode != 0:
            raise CommandFailed(complaint)
        return json.loads(done.stdout)

    def start_collector(self) -> None:
        with self.log.open("ab") as log:
            self.collector = subprocess.Popen([self.heapwire, "serve", "--store", self.store, "--listen", self.listen,
                                               "--symbols", self.symbols],
                                              env=self.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                              stderr=log, text=True)
        assert self.collector.stdout
        with self.collector.stdout as output:
            line = output.readline()
        if not line.startswith("listening on "):
            raise SystemExit(f"the collector did not start: see {self.log}")
        self.listen = line.split()[-1]
        self.address = self.listen.replace("0.0.0.0", "127.0.0.1")

    @contextlib.contextmanager
    def running_collector(self) -> Iterator[None]:
        self.start_collector()
        try:
            yield
        finally:
            self.collector.kill()
            self.collector.wait()

    def stop_collector(self) -> None:
        self.collector.terminate()
        self.expect("the collector's exit status", self.collector.wait(COMMAND_TIMEOUT_S), 0)

    def restart_collector(self, kills: bool, outage_s: float) -> None:
        self.expect("the collector's exit status before it was ended", self.collector.poll(), None)
        self.outage_count += 1
        if kills:
            self.collector.kill()
            self.collector.wait()
        else:
            self.stop_collector()
        time.sleep(outage_s)
        self.start_collector()
        self.outage_count += 1

    def report(self) -> int:
        """Prints the counts and the faults, and returns the exit status."""
        if SANITIZER_REPORT.search(self.log.read_text(errors="replace")):
            self.faults.append(f"a sanitizer has a report in {self.log}")
        for what, count in sorted(self.counts.items()):
            print(f"{count:12,} {what}")
        if self.faults:
            print(*self.faults[:20], sep="\n")
            print(f"FAILED with {len(self.faults)} faults. The store and the logs are in {self.folder}")
            return 1
        shutil.rmtree(self.folder)
        print("passed")
        return 0
