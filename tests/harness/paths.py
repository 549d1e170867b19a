"""Where things are. HEAPWIRE_BUILD names the build folder under test."""
import os
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("HEAPWIRE_BUILD", SOURCE / "build-check")).resolve()
HEAPWIRE = BUILD / "bin" / "heapwire"
DEMO = BUILD / "bin" / "heapwire-demo"
AGENT = BUILD / "lib" / "libheapwire.so"


def program(name):
    """A program or library that tests/ builds."""
    path = BUILD / "tests" / "bin" / name
    assert path.exists(), f"{path} is not built: run tools/check, or point HEAPWIRE_BUILD at a build with the tests"
    return path


def kit(name):
    """The build folder of a kit, such as windows-x86_64. It has bin/ and lib/, and its test programs in tests/bin/."""
    path = BUILD / "kits" / name
    assert path.exists(), f"{path} is not built: run tools/setup/cross.sh {BUILD} {name} -DHEAPWIRE_TESTS=ON"
    return path


def is_sanitized():
    return any(line.startswith("HEAPWIRE_SANITIZE:") and not line.endswith("=")
               for line in (BUILD / "CMakeCache.txt").read_text().splitlines())
