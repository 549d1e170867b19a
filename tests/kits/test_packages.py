"""What tools/package writes: each archive is unpacked, moved, and used as its readme says."""
import re
import shlex
import shutil
import subprocess

import pytest

from harness import paths, qemu
from harness.cli import Heapwire, allocator, command_line, environment

pytestmark = [pytest.mark.kit, pytest.mark.no_sanitizer]

LINUX_KITS = ["linux-x86_64", "linux-aarch64"]
OLDEST_GLIBC = (2, 17)
LEAKED = 1_468_006_400


def run(*command, status=0, **env):
    done = subprocess.run(command_line(*command), env=environment(**env), stdin=subprocess.DEVNULL, capture_output=True,
                          text=True, timeout=600)
    assert done.returncode == status, f"{command}:\n{done.stdout}{done.stderr}"
    return done


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages") / "new folder"
    run(paths.SOURCE / "tools/package", "--from", paths.BUILD, folder)
    return folder


@pytest.fixture(scope="module")
def version():
    return run(paths.HEAPWIRE, "--version").stdout.split()[-1]


@pytest.fixture
def unpack(packages, tmp_path):
    """The archive's one folder, under another name."""
    def moved(name):
        shutil.unpack_archive(packages / name, tmp_path / "unpacked")
        (top,) = (tmp_path / "unpacked").iterdir()
        return top.rename(tmp_path / "moved here")
    return moved


def assert_has_the_demos_leak(cli):
    assert cli.json("wait")["complete"]
    assert allocator(cli.json("unfreed", "--filter", "Process"), "virtual")["unfreed_bytes"] == LEAKED


def test_it_writes_the_five_packages(packages, version):
    assert {file.name for file in packages.iterdir()} == {
        f"heapwire_{version}_amd64.deb", f"heapwire-{version}-linux-x86_64.tar.gz", "heapwire-kit-windows-x86_64.zip",
        "heapwire-kit-linux-x86_64.tar.gz", "heapwire-kit-linux-aarch64.tar.gz"}


def test_the_workstations_tarball_records(unpack, version, store):
    prefix = unpack(f"heapwire-{version}-linux-x86_64.tar.gz")
    heapwire = Heapwire((prefix / "bin/heapwire",), HEAPWIRE_STORE=store)
    heapwire.record(prefix / "bin/heapwire-demo")
    assert_has_the_demos_leak(heapwire)


def test_the_deb_has_the_tarballs_files_and_depends_on_each_library(packages, unpack, version, tmp_path):
    deb, root = packages / f"heapwire_{version}_amd64.deb", tmp_path / "root"
    run("dpkg-deb", "--extract", deb, root)
    prefix = unpack(f"heapwire-{version}-linux-x86_64.tar.gz")
    files = {str(file.relative_to(root)) for file in root.rglob("*")}
    assert files == {"usr", *(f"usr/{file.relative_to(prefix)}" for file in prefix.rglob("*"))}
    assert files >= {"usr/share/systemd/user/heapwire.service", "usr/share/doc/heapwire/docs/commands.md",
                     "usr/share/doc/heapwire/copyright", "usr/share/doc/heapwire/notices/libiberty.txt"}

    depends = {entry.split()[0] for entry in run("dpkg-deb", "--field", deb, "Depends").stdout.split(",")}
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", root / "usr/bin/heapwire").stdout)
    assert "libsqlite3.so.0" in needed
    for library in needed:
        owners = re.findall(r"^([^:]+):", run("dpkg-query", "--search", f"*/{library}").stdout, re.MULTILINE)
        assert depends & set(owners), library


@pytest.mark.parametrize("archive, notices", [
    ("heapwire-kit-linux-x86_64.tar.gz", ["protobuf-c", "capstone", "zstd", "mbedtls", "libsodium"]),
    ("heapwire-kit-linux-aarch64.tar.gz", ["protobuf-c", "capstone", "zstd", "mbedtls"]),
    ("heapwire-kit-windows-x86_64.zip", ["protobuf-c", "capstone", "zstd", "mbedtls", "libsodium", "mingw-w64"]),
])
def test_a_kit_has_its_notices_and_each_file_that_its_readme_names(unpack, archive, notices):
    kit = unpack(archive)
    docs = kit / "share/doc/heapwire"
    for file in [docs / "LICENSE", *(docs / f"notices/{name}.txt" for name in notices)]:
        assert "Copyright" in file.read_text()
    readme = (kit / "README.txt").read_text().replace("\\", "/")
    named = re.findall(r"\b(?:bin|lib|include|pix|share)/[\w./-]*\w", readme)
    assert "include/heapwire.h" in named and [name for name in named if not (kit / name).exists()] == []
    (page,) = re.findall(r"[\w-]+\.md", readme)
    assert (docs / "docs" / page).exists()


@pytest.mark.parametrize("name, platform", [("linux-x86_64", "haswell"), ("linux-aarch64", "aarch64")])
def test_a_linux_kit_has_its_agent_under_the_processors_name(unpack, name, platform):
    lib = unpack(f"heapwire-kit-{name}.tar.gz") / "lib"
    assert (lib / "heapwire" / platform / "libheapwire.so").samefile(lib / "libheapwire.so")


@pytest.mark.parametrize("name", LINUX_KITS)
def test_a_linux_kit_needs_only_the_glibc_that_it_states(unpack, name):
    kit = unpack(f"heapwire-kit-{name}.tar.gz")
    for file in [kit / "lib/libheapwire.so", *kit.glob("bin/*")]:
        headers = run("readelf", "--wide", "--dynamic", "--version-info", file).stdout
        versions = re.findall(r"Name: (\S+)", headers)
        assert versions and all(re.fullmatch(r"GLIBC_[\d.]+", version) for version in versions)
        assert max(tuple(map(int, version[len("GLIBC_"):].split("."))) for version in versions) <= OLDEST_GLIBC, file
        for library in re.findall(r"NEEDED.*\[(.*)\]", headers):
            assert re.match(r"lib(c|dl|pthread|heapwire)\.so|ld-linux", library)
        assert re.findall(r"PATH.*\[(.*)\]", headers) in ([], ["$ORIGIN/../lib"])
    for text in kit / "README.txt", paths.SOURCE / "docs/linux-kit.md":
        assert "glibc {}.{} or later".format(*OLDEST_GLIBC) in text.read_text()


def test_the_x86_64_kit_records(unpack, server):
    kit = unpack("heapwire-kit-linux-x86_64.tar.gz")
    assert run(kit / "bin/heapwire-run", "--collector", server.address, "--", kit / "bin/heapwire-demo").stderr == ""
    assert_has_the_demos_leak(server.cli)


def test_the_aarch64_kit_records(unpack, server, tmp_path):
    """The launcher's exec leaves QEMU, so a script enters it again. This machine's loader complains of the preload.

    The launcher would give a script no agent for Arm, so QEMU shows it an Arm program in the script's place.
    """
    kit, machine = unpack("heapwire-kit-linux-aarch64.tar.gz"), qemu.machine(tmp_path / "arm")
    script = tmp_path / "emulate"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(command_line(*machine))} "$@"\n')
    script.chmod(0o755)
    disguise = tmp_path / "arm" / script.relative_to("/")
    disguise.parent.mkdir(parents=True)
    disguise.symlink_to(kit / "bin/heapwire-demo")
    launch = (*machine, kit / "bin/heapwire-run", "--collector", server.address, "--name")
    run(*launch, "unmodified", "--", script, qemu.kit_file("tests/bin/agent_endings"), "exit", status=3)
    assert server.cli.json("wait", "unmodified")["event_count"] >= 2000
    run(*launch, "demo", "--", script, kit / "bin/heapwire-demo")
    assert_has_the_demos_leak(server.cli)


def test_the_windows_kit_records(unpack, serve, wine):
    kit = unpack("heapwire-kit-windows-x86_64.zip")
    server = serve("--symbols", kit / "bin")
    wine(kit / "bin/heapwire-run.exe", "--collector", server.address, "--", kit / "bin/heapwire-demo.exe")
    assert_has_the_demos_leak(server.cli)


@pytest.mark.parametrize("arguments, status, cause", [
    (["--form"], 2, "usage"), (["a", "b"], 2, "usage"), (["--from"], 2, "usage"), ([""], 2, "usage"),
    (["--from", "{tmp}", "{tmp}"], 3, "is not a build of heapwire"), (["/dev/null/out"], 3, "cannot write to"),
])
def test_wrong_arguments_are_refused_before_any_build(tmp_path, arguments, status, cause):
    words = (word.format(tmp=tmp_path) for word in arguments)
    assert cause in run(paths.SOURCE / "tools/package", *words, status=status).stderr
