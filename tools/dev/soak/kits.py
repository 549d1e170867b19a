"""How to run the steady title for each kit: natively, under QEMU or under Wine."""
import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.wine_prefix import wine_prefix

KITS = ("linux-x86_64", "linux-aarch64", "windows-x86_64")
TOP = Path(__file__).resolve().parents[3]
SOURCE = [f"-I{TOP}/agent/include", "-g", "-pthread", str(TOP / "tests/server/failures/steady_title.c")]


@contextlib.contextmanager
def steady_title(kit: str, build: Path, folder: Path, host: list[str]) -> Iterator[list[str]]:
    """Gives the command, which starts with `host`."""
    files, title = build.resolve() / "kits" / kit, str(folder / "symbols" / "steady_title")
    if kit == "linux-x86_64":
        yield [*host, str(build / "tests" / "bin" / "steady_title")]
    elif kit == "linux-aarch64":
        subprocess.run(["aarch64-linux-gnu-gcc", *SOURCE, "-o", title, f"-L{files}/lib", f"-Wl,-rpath,{files}/lib",
                        "-lheapwire"], check=True)
        yield [*host, "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", title]
    else:
        subprocess.run(["x86_64-w64-mingw32-gcc", *SOURCE, "-o", f"{title}.exe", "-static",
                        f"{files}/lib/heapwire.lib"], check=True)
        with wine_prefix(folder / "wine", files, host) as wine:
            yield [*wine, f"{title}.exe"]
