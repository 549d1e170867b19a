"""What the parts of the soak share: the collector, the command, and the counts and faults so far."""
import json
import os
import re
import secrets
import subprocess
import threading
from collections import Counter
from pathlib import Path
from typing import Any

COMMAND_TIMEOUT_S = 120
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ")

Totals = dict[str, int]


class CommandFailed(Exception):
    pass


class Rig:
    def __init__(self, build: Path, folder: Path, seconds: float) -> None:
        self.heapwire = build / "bin" / "heapwire"
        self.title = build / "tests" / "bin" / "steady_title"
        self.store, self.log = folder / "store", folder / "collector.log"
        self.seconds = seconds
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(("HEAPWIRE_", "DEBUGINFOD_"))}
        self.env["HEAPWIRE_TOKEN"] = secrets.token_hex(16)
        self.address = "127.0.0.1:0"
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
            self.collector = subprocess.Popen([self.heapwire, "serve", "--store", self.store, "--listen", self.address],
                                              env=self.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                              stderr=log, text=True)
        assert self.collector.stdout
        with self.collector.stdout as output:
            line = output.readline()
        if not line.startswith("listening on "):
            raise SystemExit(f"the collector did not start: see {self.log}")
        self.address = line.split()[-1]
