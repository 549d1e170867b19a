"""A plain host with a sanitizer's runtime in LD_PRELOAD runs its plugin as it does alone, and is recorded."""
import subprocess

import pytest
from cli_support import compile_c
from starting import launcher, script

pytestmark = pytest.mark.no_sanitizer

RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so", "leak": "liblsan.so"}
QUICK = {"TSAN_OPTIONS": "atexit_sleep_ms=0"}

HOST = r"""
    #include <dlfcn.h>
    int main(int argc, char **argv) {
        return ((int (*)(int))dlsym(dlopen(argv[1], RTLD_NOW), "play"))(argc > 2);
    }"""
PLUGIN = r"""
    #include <stdio.h>
    #include <stdlib.h>
    char *volatile block;
    int play(int overflows) {
        block = malloc(4321);
        block[4320 + overflows] = 1;
        puts("ran");
        return 7;
    }"""
EARLY_LIBRARY = r"""
    #include <stdlib.h>
    void *volatile early;
    __attribute__((constructor)) static void begin(void) { early = malloc(4322); }"""


class Title:
    def __init__(self, folder, kind):
        self.runtime = subprocess.run(["cc", f"-print-file-name={RUNTIMES[kind]}"], capture_output=True, text=True,
                                      check=True).stdout.strip()
        self.plugin = compile_c(folder / "plugin.so", PLUGIN, "-shared", "-fPIC", f"-fsanitize={kind}")
        self.command = [compile_c(folder / "host", HOST), self.plugin]
        self.preloaded = {"LD_PRELOAD": self.runtime, **QUICK}


@pytest.fixture(scope="module", params=RUNTIMES)
def title(request, tmp_path_factory):
    return Title(tmp_path_factory.mktemp(request.param), request.param)


def assert_recorded(done, heapwire, size=4321):
    assert done.stdout == "ran\n" and "Sanitizer" not in done.stderr
    assert heapwire.json("info")["complete"]
    assert len(heapwire.json("allocations", "--min-size", size, "--max-size", size)["allocations"]) == 1


@pytest.mark.parametrize("start, flags", [("exec", []), ("", ["--only", "host"])])
def test_a_script_preloads_it(heapwire, title, tmp_path, start, flags):
    wrapper = script(tmp_path / "play.sh", f'#!/bin/sh\nLD_PRELOAD={title.runtime} {start} "$@"\n')
    assert_recorded(heapwire.record(wrapper, *title.command, flags=flags, env=QUICK, status=7), heapwire)


def test_it_is_preloaded_into_heapwire_too(heapwire, title):
    assert_recorded(heapwire.record(*title.command, env=title.preloaded, status=7), heapwire)
    assert heapwire("tree", env=title.preloaded).stderr == ""


def test_it_is_preloaded_into_the_kits_launcher_too(server, title):
    done = launcher(server)(*title.command, env=title.preloaded, status=7)
    server.cli("wait")
    assert_recorded(done, server.cli)


def test_a_librarys_constructor_makes_the_first_call(heapwire, title, tmp_path):
    library = compile_c(tmp_path / "libearly.so", EARLY_LIBRARY, "-shared", "-fPIC")
    host = compile_c(tmp_path / "host", HOST, "-x", "none", "-Wl,--no-as-needed", library)
    done = heapwire.record("env", f"LD_PRELOAD={title.runtime}", host, title.plugin, env=QUICK, status=7)
    assert_recorded(done, heapwire, size=4322)


def test_the_plugins_error_is_reported_as_it_is_alone(heapwire, tmp_path):
    title = Title(tmp_path, "address")
    command = ["env", f"LD_PRELOAD={title.runtime}", *title.command, "overflow"]
    alone, recorded = (subprocess.run(start + command, env=heapwire.environment(), capture_output=True, text=True)
                       for start in ([], [*heapwire.command, "run", "--"]))
    summary, = [line for line in alone.stderr.splitlines() if "SUMMARY" in line]
    assert "heap-buffer-overflow" in summary and summary in recorded.stderr
    assert recorded.returncode == alone.returncode
