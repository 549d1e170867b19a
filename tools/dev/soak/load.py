"""The load on the collector: titles that live for a random time, and clients that ask at random times."""
import json
import random
import subprocess

from .rig import COMMAND_TIMEOUT_S, CommandFailed, Rig

STEPS_PER_SECOND = 2000  # Of each of a title's two threads. A step is about four events.
SETTINGS: tuple[dict[str, str], ...] = ({}, {}, {"HEAPWIRE_KEEP": "1s"}, {"HEAPWIRE_SAMPLE": "4KiB"})
QUERIES = (("info",), ("unfreed",), ("tree",), ("tree", "--invert", "--lines"), ("counters",),
           ("allocations", "--unfreed", "--limit", "50"), ("virtual", "--unfreed"))


def run_titles(rig: Rig, dice: random.Random) -> None:
    while not rig.over.is_set():
        name = f"title-{dice.getrandbits(48):x}"
        file = rig.folder / name if dice.random() < 0.15 else None
        place = {"HEAPWIRE_OUTPUT": str(file)} if file else {"HEAPWIRE_COLLECTOR": rig.address}
        env = {**rig.env, **dice.choice(SETTINGS), **place, "HEAPWIRE_NAME": name}
        with subprocess.Popen([rig.title, "0", str(STEPS_PER_SECOND)], env=env, bufsize=0, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as title:
            assert title.stdin
            title.stdin.write(b"\n")
            rig.count("titles run")
            is_last = rig.over.wait(dice.uniform(0, min(20, rig.seconds / 3)))
            if dice.random() < 0.4 and not is_last:
                title.kill()
                rig.count("titles killed")
                continue
            output, _ = title.communicate(timeout=COMMAND_TIMEOUT_S)
        if rig.expect(f"the exit status of {name}", title.returncode, 0):
            rig.reports[name] = json.loads(output)
        if file:
            rig.expect(f"whether the import of {name} is complete", rig.ask("import", file)["complete"], True)
            rig.count("recordings imported")
            file.unlink()


def run_client(rig: Rig, dice: random.Random) -> None:
    while not rig.over.wait(dice.uniform(0, min(0.6, rig.seconds / 30))):
        ids = sorted(int(path.stem) for path in rig.store.glob("*.heapwire"))
        remote, outages = dice.random() < 0.7, rig.outage_count
        query: tuple[object, ...] = ("sessions",)
        if ids and dice.random() < 0.95:
            query = (*dice.choice(QUERIES), dice.choice(ids[-8:] if dice.random() < 0.8 else ids))
        try:
            answer = rig.ask(*query, remote=remote)
            rig.count("queries answered")
            for part in answer.get("sessions", [answer]):
                if part.get("problem") or not (part["complete"] or part["live"] or part["warnings"]):
                    rig.faults.append(f"{query} is unreadable, or incomplete with no warning: {part}")
        except CommandFailed as failure:
            if outages % 2 or outages != rig.outage_count:
                rig.count("queries refused while the collector was dead")
            else:
                rig.faults.append(str(failure))
