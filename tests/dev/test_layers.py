"""The check of includes against layers, on small made-up trees."""
import subprocess
import sys

import pytest

from harness import paths

pytestmark = pytest.mark.no_sanitizer

CLEAN = {
    "proto/base/CMakeLists.txt": "heapwire_library()",
    "proto/base/error.h": "#include <stdio.h>",
    "server/store/CMakeLists.txt": "heapwire_library(USES proto/base LINKS sqlite3) # Never USES server/net",
    "server/store/store.h": '#include "proto/base/error.h"\n#include "generated/statements.h"',
    "server/store/store.c": '#include "store.h"\n#include "server/store/store.h"',
    "server/net/CMakeLists.txt": "heapwire_library(\n  USES proto/base\n       server/store)",
    "server/net/net.h": '#include "proto/base/error.h"\n#include "server/store/store.h"',
    "tests/net_test.c": '#include "server/net/net.h"',
}


def check(top, changes, status=1):
    """The lines that it prints about the clean tree with these files added or replaced."""
    for name, text in {**CLEAN, **changes}.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text + "\n")
    done = subprocess.run([sys.executable, paths.SOURCE / "tools/dev/check/layers.py", top], capture_output=True,
                          text=True)
    assert (done.returncode, done.stderr) == (status, ""), done.stdout
    return done.stdout.splitlines()


def test_a_clean_tree_passes(tmp_path):
    assert check(tmp_path, {}, status=0) == ["Every include follows the layers"]


@pytest.mark.parametrize("include", ['#include "server/net/net.h"', "  #  include <server/net/net.h>",
                                     '#include "../net/net.h"', '#include "server/store/../net/net.h"'])
def test_an_include_against_the_layers_is_named_however_its_path_is_written(tmp_path, include):
    assert check(tmp_path, {"server/store/open.c": "/* Opens. */\n" + include}) == [
        "server/store/open.c:2: server/net is not among the USES of server/store/CMakeLists.txt"]


def test_a_folder_may_not_include_what_only_its_lower_layer_uses(tmp_path):
    assert check(tmp_path, {"server/net/CMakeLists.txt": "heapwire_library(USES server/store)"}) == [
        "server/net/net.h:1: proto/base is not among the USES of server/net/CMakeLists.txt"]


def test_a_folder_with_no_cmake_file_uses_nothing(tmp_path):
    assert check(tmp_path, {"server/net/tcp/tcp.c": '#include "server/net/net.h"'}) == [
        "server/net/tcp/tcp.c:1: server/net is not among the USES of server/net/tcp/CMakeLists.txt"]


def test_a_use_that_no_include_needs_is_a_fault(tmp_path):
    assert check(tmp_path, {"server/net/net.h": '#include "server/store/store.h"'}) == [
        "server/net/CMakeLists.txt: it USES proto/base, but includes nothing from there"]


def test_a_cycle_is_named_in_order_though_each_use_is_stated(tmp_path):
    (line,) = check(tmp_path, {"server/net/CMakeLists.txt": "heapwire_library(USES server/store)",
                               "server/net/net.h": '#include "server/store/store.h"',
                               "proto/base/CMakeLists.txt": "heapwire_library(USES server/net)",
                               "proto/base/error.h": '#include "server/net/net.h"'})
    cycle = line.removeprefix("these folders use each other in a circle: ").split(" uses ")
    assert sorted(zip(cycle, cycle[1:])) == [
        ("proto/base", "server/net"), ("server/net", "server/store"), ("server/store", "proto/base")]
