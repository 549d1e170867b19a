"""The check of what the workstation takes from the OS, on small made-up trees."""
import json
import shlex
import subprocess
import sys

import pytest

from harness import paths

pytestmark = pytest.mark.no_sanitizer

ADVICE = " is not portable: use ISO C, libuv or proto/os"
POSIX = "#include <unistd.h>\nint own_id(void) { return getpid(); }"
CLEAN = {
    "proto/os/linux/system.c": POSIX,
    "tools/launcher/process.c": POSIX,
    "server/store/store.c": """#include <errno.h>
        #include <stdio.h>
        #include <string.h>
        #include <uv.h>
        /* Not PATH_MAX, and no
        #include <unistd.h> */
        char *name(char *text) {
            char room[16];
            int number;
            uv_sleep(1);
            sscanf(text, "stpcpy %d", &number);
            snprintf(room, (size_t)number, "%d", errno);
            return strdup(room);
        }""",
}


def check(top, changes, status=1, flags=()):
    """The lines that it prints about the clean tree with these files added."""
    commands = []
    (top / "build").mkdir()
    for name, text in {**CLEAN, **changes}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text + "\n")
        if name.endswith(".c"):
            words = ["cc", "-w", "-D_GNU_SOURCE", *flags, "-o", f"{len(commands)}.o", "-c", str(top / name)]
            subprocess.run(words, cwd=top / "build", check=True)
            commands.append({"directory": str(top / "build"), "file": str(top / name), "command": shlex.join(words)})
    (top / "build/compile_commands.json").write_text(json.dumps(commands))
    done = subprocess.run([sys.executable, paths.SOURCE / "tools/dev/check/os_calls.py", top, top / "build"],
                          capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    return [line.removesuffix(ADVICE) for line in done.stdout.splitlines()]


HARDENED = ("-O2", "-D_FORTIFY_SOURCE=2", "-fstack-protector-all")


@pytest.mark.parametrize("flags", [(), HARDENED])
def test_the_port_and_the_launcher_may_call_the_os(tmp_path, flags):
    assert check(tmp_path, {}, status=0, flags=flags) == ["Only proto/os/linux calls the OS"]


@pytest.mark.parametrize("name", ["proto/os/files.c", "server/net/tcp.c", "tools/cli/main.c", "tools/analysis/base/a.c",
                                  "tools/viewer/server/server.c"])
def test_the_header_and_the_call_are_named(tmp_path, name):
    assert check(tmp_path, {name: POSIX}) == [f"{name}:1: <unistd.h>", f"{name}: getpid()"]


@pytest.mark.parametrize("flags", [(), HARDENED])
def test_a_call_that_comes_in_through_an_allowed_header_is_found(tmp_path, flags):
    code = "#include <stdlib.h>\nint exists(char *path) { char room[4096]; return !!realpath(path, room); }"
    assert check(tmp_path, {"server/path.c": code}, flags=flags) == ["server/path.c: realpath()"]


def test_what_leaves_no_symbol_is_found_in_the_source(tmp_path):
    code = '/* Two\n * lines. */\nstatic char room[PATH_MAX];\n#define START(text) stpcpy(text, "/*")'
    assert check(tmp_path, {"server/text.h": code}) == ["server/text.h:3: PATH_MAX", "server/text.h:4: stpcpy"]
