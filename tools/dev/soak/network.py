"""Records titles on a kit over a bad network, while the collector is killed and stopped at random.

Each run must end with one session, whose totals are the title's own count or whose gaps say what is missing. No packet
may show the token, or the name of a session or a mark. The exit status is 1 if anything is wrong.
"""
import argparse
import json
import os
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from .cable import WORKSTATION_IP, Cable
from .gaps import check_gaps
from .kits import KITS, steady_title
from .rig import COMMAND_TIMEOUT_S, CommandFailed, Rig, make_parser
from .sessions import check_session

NAME, MARK, CONTROL = "secret-title", "secret-mark", "sent-in-the-clear"
MAY_LOSE = "-may-lose"  # Ends the name of a title whose buffer, or whose wait at exit, may not outlast an outage.
IN_NAMESPACE = "SOAK_HAS_NAMESPACE"
STEPS_PER_SECOND, LONGEST_LIFE_S = 1000, 12
LONGEST_PULL_S = 14  # More than it takes either side to give a connection up.
PATIENT = {"HEAPWIRE_EXIT_WAIT": "100s"}
SETTINGS: tuple[dict[str, str], ...] = (
    PATIENT, PATIENT, PATIENT, {}, {**PATIENT, "HEAPWIRE_BUFFER": "64KiB"}, {**PATIENT, "HEAPWIRE_KEEP": "1s"},
    {**PATIENT, "HEAPWIRE_SAMPLE": "4KiB"})


def make_trouble(rig: Rig, cable: Cable, dice: random.Random, scale: float) -> None:
    while not rig.over.wait(dice.uniform(0, 3 * scale)):
        cable.loss, cable.delay_s = dice.choice((0, 0, 0.01, 0.1)), dice.choice((0, 0.002, 0.03, 0.15))
        trouble = dice.choice(("resets", "resets", "pulled cables", "collectors killed", "collectors stopped"))
        rig.count(trouble)
        cable.resets_due = dice.randint(1, 12) if trouble == "resets" else 0  # Else they could outrun a lone title.
        if trouble == "pulled cables":
            cable.loss = 1
            rig.over.wait(scale * (LONGEST_PULL_S if dice.random() < 0.15 else dice.uniform(0, 4)))
            cable.loss = 0
        elif trouble != "resets":
            rig.restart_collector(trouble == "collectors killed", dice.uniform(0, 2 * scale))
    cable.loss = cable.delay_s = 0


def await_session(rig: Rig, name: str) -> None:
    """A title that finds no collector as it starts begins its session later."""
    deadline = time.monotonic() + COMMAND_TIMEOUT_S
    while True:
        try:
            rig.ask("info", name)
            return
        except CommandFailed:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def run_title(rig: Rig, command: list[str], dice: random.Random, scale: float) -> None:
    settings = dice.choice(SETTINGS)
    may_lose = "HEAPWIRE_BUFFER" in settings or "HEAPWIRE_EXIT_WAIT" not in settings
    name = f"{NAME}-{dice.getrandbits(48):x}{MAY_LOSE if may_lose else ''}"
    port = rig.address.rsplit(":", 1)[1]
    env = {**rig.env, **settings, "HEAPWIRE_COLLECTOR": f"{WORKSTATION_IP}:{port}", "HEAPWIRE_NAME": name}
    with (rig.folder / f"{name}.log").open("w") as log, subprocess.Popen(
            [*command, "0", str(STEPS_PER_SECOND)], env=env, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=log) as title:
        assert title.stdin
        await_session(rig, name)
        title.stdin.write(b"\n")
        time.sleep(dice.uniform(0, LONGEST_LIFE_S * scale / 2))
        try:
            rig.ask("mark", name, MARK, remote=True)
            rig.count("marks put")
        except CommandFailed:
            rig.count("marks refused in an outage")
        time.sleep(dice.uniform(0, LONGEST_LIFE_S * scale / 2))
        output, _ = title.communicate(timeout=COMMAND_TIMEOUT_S)
    if rig.expect(f"the exit status of {name}", title.returncode, 0):
        rig.reports[name] = json.loads(output)
    rig.count("runs")


def check_runs(rig: Rig) -> None:
    names = [session["name"] for session in rig.ask("sessions")["sessions"]]
    for name, report in rig.reports.items():
        if rig.expect(f"the sessions of {name}", names.count(name), 1):
            session = rig.ask("info", name, "--all")
            check_session(rig, session)
            if not session["complete"]:
                rig.expect(f"whether {name} may be incomplete: {session['warnings']}", name.endswith(MAY_LOSE), True)
                check_gaps(rig, session, report)


def check_packets(rig: Rig, cable: Cable) -> None:
    """What is sent in the clear shows that the cable would have seen a secret."""
    send = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'{CONTROL}', ('{WORKSTATION_IP}', 9))"
    deadline = time.monotonic() + COMMAND_TIMEOUT_S
    while CONTROL.encode() not in cable.secrets_seen and time.monotonic() < deadline:
        subprocess.run([*cable.on_kit, sys.executable, "-c", send], check=True)
    rig.expect("texts that the packets show", cable.secrets_seen, {CONTROL.encode()})
    for what, count in ("packets", cable.packet_count), ("packets lost", cable.lost_count), (
            "packets made resets", cable.reset_count), ("bytes in packets", cable.byte_count):
        rig.count(what, count)


def soak(rig: Rig, options: argparse.Namespace) -> None:
    cable = Cable(options.seed, [text.encode() for text in (rig.env["HEAPWIRE_TOKEN"], NAME, MARK, CONTROL)])
    rig.listen = "0.0.0.0:7719"
    with rig.running_collector(), steady_title(options.kit, options.build, rig.folder, cable.on_kit) as command:
        with ThreadPoolExecutor(1) as background, ThreadPoolExecutor(options.at_once) as pool:
            trouble = background.submit(make_trouble, rig, cable, random.Random(options.seed), options.scale)
            try:
                list(pool.map(lambda run: run_title(rig, command, random.Random(f"{options.seed}/{run}"),
                                                    options.scale), range(options.runs)))
            finally:
                rig.over.set()
        trouble.result()
        check_packets(rig, cable)
        rig.stop_collector()
    check_runs(rig)


def main() -> int:
    parser = make_parser("soak --network", __doc__)
    parser.add_argument("--network", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--runs", type=int, default=200, help="default: 200")
    parser.add_argument("--at-once", type=int, default=12, help="how many titles run together (default: 12)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the lifetimes and outages (default: 1)")
    parser.add_argument("--kit", choices=KITS, default=KITS[0], help="another runs under QEMU or Wine")
    options = parser.parse_args()
    if IN_NAMESPACE not in os.environ:
        unshare = ["unshare", "--net", *(() if os.geteuid() == 0 else ("--map-root-user",))]
        os.environ[IN_NAMESPACE] = "1"
        os.execvp(unshare[0], [*unshare, sys.executable, "-m", "soak", *sys.argv[1:]])
    rig = Rig(parser, options.build)
    soak(rig, options)
    return rig.report()
