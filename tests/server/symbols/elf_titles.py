"""Builds the ELF fixtures of the Python tests, and reads what a session says of them."""
import re
import subprocess
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
PLUGIN_BYTES = 4321
WITH_LINES = [("plugin_inner", 100), ("plugin_leak", 200)]


def build(source, output, *flags):
    subprocess.run(["cc", "-g", "-O1", "-Wl,--build-id", FIXTURES / source, "-o", output, *flags], check=True)
    return output


def build_plugin(output, *flags):
    return build("plugin.c", output, "-shared", "-fPIC", *flags)


def build_id(file):
    notes = subprocess.run(["readelf", "-n", file], check=True, capture_output=True, text=True)
    return re.search(r"\b[0-9a-f]{40}\b", notes.stdout)[0]


def stack_of(answer, size_bytes):
    (stack,) = [entry["stack"] for entry in answer["stacks"] if entry["unfreed_bytes"] == size_bytes]
    return stack


def plugin_frames(answer):
    """The name and line of the plugin's two frames."""
    return [(frame["name"], frame.get("line")) for frame in stack_of(answer, PLUGIN_BYTES)[:2]]
