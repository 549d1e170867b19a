"""What the encrypted link adds to the recording of churn."""
from statistics import median

from . import checks
from .report import paragraph, progress, seconds, table, verdict
from .rig import Collector, Rig, cpu_seconds

FIGURES = ("Wall time, until the session can be queried", "CPU time in the title, with its agent",
           "CPU time in the collector")


def record(rig: Rig, collector: Collector, env: dict[str, str]) -> tuple[float, float, float]:
    """Gives the FIGURES."""
    before_s, _ = cpu_seconds(collector.pid)
    recorded = rig.run([rig.heapwire, "run", *collector.flags, "--", rig.tool("churn"), rig.scaled(10_000_000)], env)
    collector_s = cpu_seconds(collector.pid)[0] - before_s
    checks.complete_session(rig, "latest")
    checks.require_exact(rig, "latest", "churn_allocate", recorded.stdout)
    rig.ask("delete", "latest")
    return recorded.wall_s, recorded.children_cpu_s, collector_s


def encryption(rig: Rig) -> None:
    """What TLS adds to recording churn"""
    keyed = {"HEAPWIRE_TOKEN": rig.run([rig.heapwire, "token"]).stdout.decode()}
    round_count = 2 * rig.rounds + 1
    plain: list[tuple[float, ...]] = []
    encrypted: list[tuple[float, ...]] = []
    with rig.serving() as without_token, rig.serving(keyed) as with_token:
        ways = [(plain, without_token, dict[str, str]()), (encrypted, with_token, keyed)]
        for round_number in range(1, round_count + 1):
            progress(f"encryption, round {round_number}")
            for results, collector, env in ways[::1 if round_number % 2 else -1]:
                results.append(record(rig, collector, env))

    def row(index: int) -> list[str]:
        # CPU time is counted in ticks, of which a small run may have none.
        shares = [ours[index] / theirs[index] - 1 for ours, theirs in zip(encrypted, plain) if theirs[index]]
        return [FIGURES[index], *(seconds(median(each[index] for each in results)) for results in (plain, encrypted)),
                f"{median(shares):+.1%}" if shares else "",
                verdict("at most 5%", median(shares) <= 0.05) if index == 0 else ""]

    table(["churn", "Plain", "Encrypted", "Added", "Target"], map(row, range(len(FIGURES))))
    paragraph(f"What is added is the median over {round_count} rounds, each of which records in both ways.")
