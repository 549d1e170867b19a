"""A Wine prefix of its own, in which a program finds the Windows kit."""
import contextlib
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path


@contextlib.contextmanager
def wine_prefix(folder: Path, kit: Path, host: Sequence[str] = ()) -> Iterator[list[str]]:
    """Gives the words to put before a program. Wine's server makes every socket, so it too runs behind `host`."""
    wine = [*host, "env", f"WINEPREFIX={folder}", f"TMPDIR={folder}", "WINEDEBUG=-all", f"WINEPATH=Z:{kit}/bin",
            "WINEDLLOVERRIDES=mscoree,mshtml,winedbg.exe,winemenubuilder.exe="]
    folder.mkdir()
    try:
        for step in ["wineserver", "-p60"], ["wine", "wineboot", "--init"]:
            subprocess.run([*wine, *step], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                           stderr=subprocess.DEVNULL, check=True)
        yield [*wine, "wine"]
    finally:
        subprocess.run([*wine, "wineserver", "-k"], check=False)
        subprocess.run([*wine, "wineserver", "-w"], check=False)
