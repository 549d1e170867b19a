"""The aarch64 agent's copy of a symbol table, under QEMU."""
import subprocess

import pytest

from harness import paths, qemu
from harness.cli import Heapwire, names

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

FIXTURES = paths.SOURCE / "tests/server/symbols/fixtures"


def test_a_library_that_is_unloaded_and_deleted_at_once_has_names(server, tmp_path):
    loader, plugin = tmp_path / "loader", tmp_path / "plugin.so"
    for arguments in ([FIXTURES / "loader.c", "-o", loader, "-ldl"],
                      [FIXTURES / "plugin.c", "-o", plugin, "-shared", "-fPIC"]):
        subprocess.run(["aarch64-linux-gnu-gcc", *arguments], check=True)
    (tmp_path / "machine").mkdir()
    arm = Heapwire(qemu.machine(tmp_path / "machine"))
    arm("-E", f"LD_PRELOAD={qemu.kit_file('lib/libheapwire.so')}", loader, plugin, "load", "call", "unload", "unlink",
        env=server.agent_env)
    server.cli("wait")
    (entry,) = server.cli.json("unfreed", "--min-size", 4321, "--max-size", 4321)["stacks"]
    assert names(entry["stack"])[:2] == ["plugin_inner", "plugin_leak"]
