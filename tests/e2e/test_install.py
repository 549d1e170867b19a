"""An installed heapwire: the command, and each way for a title to link the agent."""
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import paths, wait_until
from harness.cli import Heapwire, allocator, command_line, environment, names, totals

pytestmark = pytest.mark.no_sanitizer

TITLES = Path(__file__).parent / "titles"
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
POOL_TOTALS = {"allocation_count": 2, "allocated_bytes": 400, "unfreed_count": 1, "unfreed_bytes": 300}


def run(*command, **env):
    done = subprocess.run(command_line(*command), env=environment(LD_LIBRARY_PATH=None, **env), timeout=900,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}:\n{done.stdout}{done.stderr}"
    return done.stdout


def install_and_move(build, folder):
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def pkg_config(prefix, *arguments):
    return shlex.split(run("pkg-config", *arguments, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"))


def system_packages(folder, keep):
    """A value for PKG_CONFIG_LIBDIR that hides the packages whose names keep() refuses."""
    folder.mkdir()
    search_path = run("pkg-config", "--variable", "pc_path", "pkg-config").strip().split(":")
    for place in os.environ.get("PKG_CONFIG_PATH", "").split(":") + search_path:
        for file in Path(place).glob("*.pc"):
            if keep(file.stem) and not (folder / file.name).exists():
                (folder / file.name).symlink_to(file)
    return folder


def record_linked(server, title):
    """Runs a title with no more than the collector's address, and returns its pool's totals."""
    run(title, HEAPWIRE_COLLECTOR=server.address)
    wait_until(lambda: server.cli.json("sessions")["sessions"], "the session to begin")
    assert server.cli.json("wait")["complete"]
    return totals(allocator(server.cli.json("unfreed"), "custom:7"))


def assert_finds_the_demos_leak(prefix, store):
    heapwire = Heapwire((prefix / "bin/heapwire",), HEAPWIRE_STORE=store, LD_LIBRARY_PATH=None)
    heapwire.record(prefix / "bin/heapwire-demo")
    (leak,) = heapwire.json("unfreed", "--allocator", "virtual")["stacks"]
    assert (leak["unfreed_bytes"], names(leak["stack"])[:2]) == (1_468_006_400, ["LeakMemorySometimes", "Process"])
    assert run("sqlite3", heapwire.json("info")["path"], f".load {prefix}/lib/heapwire_sql",
               "SELECT sum(unfreed_bytes) FROM allocations WHERE allocator = 'virtual'") == "1468006400\n"
    assert f"{prefix}/lib/libheapwire.so" in heapwire.record("cat", "/proc/self/maps").stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install_and_move(paths.BUILD, tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="module")
def cmake_titles(prefix, tmp_path_factory):
    build = tmp_path_factory.mktemp("titles")
    run("cmake", "-S", TITLES, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    return build


def test_moved_prefix_records_with_its_own_agent(prefix, store):
    assert_finds_the_demos_leak(prefix, store)


def test_protocol_is_installed_for_clients(prefix):
    (folder,) = pkg_config(prefix, "--variable", "protodir", "heapwire")
    assert Path(folder, "heapwire.proto").read_bytes() == (paths.SOURCE / "proto/heapwire.proto").read_bytes()


def test_title_links_by_pkg_config(prefix, server, tmp_path):
    flags = pkg_config(prefix, "--cflags", "--libs", "heapwire")
    run("cc", "-std=c11", *STRICT, TITLES / "linked.c", *flags, "-o", tmp_path / "title")
    assert record_linked(server, tmp_path / "title") == POOL_TOTALS


@pytest.mark.parametrize("title", ["linked_agent", "linked_agent_static", "pix_agent", "pix_agent_static"])
def test_title_links_by_find_package(cmake_titles, server, title):
    assert ("libheapwire" in run("readelf", "--dynamic", cmake_titles / title)) != title.endswith("static")
    assert record_linked(server, cmake_titles / title) == POOL_TOTALS


@pytest.mark.parametrize("title", ["linked_agent", "linked_agent_static"])
def test_title_that_is_linked_and_launched_gives_one_session(cmake_titles, heapwire, title):
    heapwire.record(cmake_titles / title)
    assert len(heapwire.json("sessions")["sessions"]) == 1
    assert totals(allocator(heapwire.json("unfreed"), "custom:7")) == POOL_TOTALS


def test_pix_title_records_with_use_pix(prefix, server, tmp_path):
    flags = pkg_config(prefix, "--cflags", "--libs", "heapwire-pix")
    run("c++", "-g", "-DUSE_PIX", *STRICT, TITLES / "pix.cpp", *flags, "-o", tmp_path / "title")
    assert record_linked(server, tmp_path / "title") == POOL_TOTALS
    (row,) = server.cli.json("allocations", "--allocator", "custom:7", "--unfreed")["allocations"]
    assert int(row["user_data"], 16) == 2
    stack = names(server.cli.json("show", "latest", row["id"])["stack"])
    assert stack[0].startswith("TitleAllocator::Allocate") and stack[1] == "main"


def test_pix_title_has_no_trace_of_the_agent_without_use_pix(prefix, tmp_path):
    run("c++", *STRICT, TITLES / "pix.cpp", *pkg_config(prefix, "--cflags", "heapwire-pix"), "-o", tmp_path / "title")
    assert run(tmp_path / "title") == "300\n"
    assert b"heapwire" not in (tmp_path / "title").read_bytes()


@pytest.mark.slow
def test_agent_alone_builds_without_the_collectors_libraries(server, tmp_path):
    packages = system_packages(tmp_path / "packages", lambda name: name == "libprotobuf-c")
    run("cmake", "-S", paths.SOURCE, "-B", tmp_path / "build", "-G", "Ninja", "-DHEAPWIRE_AGENT_ONLY=ON",
        PKG_CONFIG_LIBDIR=packages, PKG_CONFIG_PATH=None)
    run("cmake", "--build", tmp_path / "build")
    flags = pkg_config(install_and_move(tmp_path / "build", tmp_path), "--cflags", "--libs", "heapwire")
    run("cc", TITLES / "linked.c", *flags, "-o", tmp_path / "title")
    assert record_linked(server, tmp_path / "title") == POOL_TOTALS
    run(tmp_path / "build/bin/heapwire-run", "--collector", server.address, "--name", "kit", "--", "ls")
    assert server.cli.json("wait", "kit")["complete"]


def commit_sources(repository):
    """Makes a repository of the sources as they stand, since they need not be a git checkout themselves."""
    run("git", "init", "--quiet", "--bare", repository)
    for words in ["add", "--all"], ["commit", "--quiet", "--message", "The sources"]:
        run("git", "-C", paths.SOURCE, "--git-dir", repository, "--work-tree", ".", "-c", "user.name=Test",
            "-c", "user.email=test@example.invalid", *words, GIT_CONFIG_GLOBAL=os.devnull)
    return repository


@pytest.mark.slow
def test_fresh_clone_runs_the_quickstart_and_its_install_outlives_it(tmp_path, store):
    """On a machine that seems to lack a C++ compiler and the tests' libraries.

    It is the one Debug build that is tested, which also halves the time to compile."""
    clone = tmp_path / "a clone"
    run("git", "clone", "--quiet", commit_sources(tmp_path / "origin.git").as_uri(), clone)
    packages = system_packages(tmp_path / "packages", lambda name: name != "check" and "unwind" not in name)
    run("cmake", "-S", clone, "-B", clone / "build", "-DCMAKE_BUILD_TYPE=Debug",
        PKG_CONFIG_LIBDIR=packages, PKG_CONFIG_PATH=None, CXX="false")

    shown = run(clone / "tools/quickstart", HEAPWIRE_STORE=tmp_path / "quickstart")
    assert "LeakMemorySometimes made 289 virtual allocations, and 1,468,006,400 bytes stay unfreed." in shown
    assert "Process" in shown and "UpdateEnemyPositions" in shown
    assert run("git", "-C", clone, "status", "--porcelain") == ""

    prefix = install_and_move(clone / "build", tmp_path)
    shutil.rmtree(clone)
    assert_finds_the_demos_leak(prefix, store)
