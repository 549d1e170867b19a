"""Markdown on stdout, and progress on stderr."""
import sys
from collections.abc import Iterable, Sequence

NOT_MEASURED = "not measured"  # Stands for a figure that needs the last release's build.


class CheckFailed(Exception):
    """A result is wrong, so the figures around it mean nothing."""


def require(holds: bool, complaint: str) -> None:
    if not holds:
        raise CheckFailed(complaint)


def progress(text: str) -> None:
    print(f"  {text}", file=sys.stderr, flush=True)


def paragraph(text: str) -> None:
    print(f"{text}\n", flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    paragraph("\n".join(f"| {' | '.join(cells)} |" for cells in lines))


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def seconds(time_s: float) -> str:
    return f"{time_s:.2f} s"


def milliseconds(time_s: float) -> str:
    return f"{time_s * 1000:,.0f} ms"


def mebibytes(size_bytes: float) -> str:
    return f"{size_bytes / 2**20:,.0f} MiB"
