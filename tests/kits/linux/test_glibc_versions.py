"""The Linux agent needs no more than glibc 2.17, whichever built it, and tools/package sees to that."""
import shutil
import subprocess

import pytest

from harness import paths, sysroots
from harness.cli import Heapwire, allocator, command_line

pytestmark = pytest.mark.no_sanitizer

CHECK = paths.SOURCE / "tools/dev/check/old_glibc"
PORTABLE = ["bin/heapwire-run", "lib/libheapwire.so", "lib/libheapwire.a"]
TOO_NEW = "#include <sys/random.h>\nint draw(char *byte) { return getentropy(byte, 1); }"


def run(*command, status=0, **options):
    done = subprocess.run(command_line(*command), capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def compile_c(path, source, *flags):
    run("cc", "-x", "c", "-", "-x", "none", *flags, "-o", path, input=source)
    return path


def test_the_workstations_agent_and_launcher_need_no_more():
    assert run(CHECK, *(paths.BUILD / name for name in PORTABLE)).stderr == ""


def test_the_check_names_each_file_and_symbol_that_is_too_new(tmp_path):
    library = compile_c(tmp_path / "new.so", TOO_NEW, "-shared", "-fPIC")
    part = compile_c(tmp_path / "part.o", "long __isoc23_strtol(void), (*f)(void) = __isoc23_strtol;", "-c")
    run("ar", "rc", tmp_path / "new.a", part)
    assert run(CHECK, library, paths.AGENT, tmp_path / "new.a", status=1).stderr.splitlines() == [
        f"{library} needs more than glibc 2.17: getentropy@GLIBC_2.25",
        f"{tmp_path}/new.a needs more than glibc 2.17: __isoc23_strtol"]
    run(CHECK, tmp_path / "nonesuch", status=3)


@pytest.mark.parametrize("spoilt", [".", "kits/linux-x86_64", "kits/linux-aarch64"])
def test_no_package_is_written_of_an_agent_that_needs_more(tmp_path, spoilt):
    for folder in ".", "kits/windows-x86_64", "kits/linux-x86_64", "kits/linux-aarch64":
        for name in PORTABLE:
            (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / folder / name).symlink_to(paths.BUILD / name)
        (tmp_path / folder / "CPackConfig.cmake").touch()
    agent = tmp_path / spoilt / "lib/libheapwire.so"
    agent.unlink()
    compile_c(agent, TOO_NEW, "-shared", "-fPIC")
    errors = run(paths.SOURCE / "tools/package", "--from", tmp_path, tmp_path / "out", status=3).stderr
    assert f"{agent} needs more than glibc 2.17: getentropy" in errors
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.kit
@pytest.mark.slow
def test_a_kit_that_is_built_as_on_ubuntu_24_04_runs_on_glibc_2_17(tmp_path, server):
    new, old, kit = sysroots.sysroot("2.39"), sysroots.sysroot("2.17"), tmp_path / "kit"
    run("cmake", "-S", paths.SOURCE, "-B", kit, "-G", "Ninja", "-DHEAPWIRE_AGENT_ONLY=ON", "-DHEAPWIRE_WERROR=ON",
        f"-DHEAPWIRE_PROTOBUF_C_SOURCE={paths.kit('protobuf-c')}", "-DCMAKE_BUILD_TYPE=None",
        f"-DHEAPWIRE_CAPSTONE_SOURCE={paths.kit('capstone')}", f"-DPROTOC_C={shutil.which('protoc-c')}",
        f"-DHEAPWIRE_ZSTD_SOURCE={paths.kit('libzstd')}", f"-DHEAPWIRE_MBEDTLS_SOURCE={paths.kit('mbedtls')}",
        f"-DHEAPWIRE_SODIUM_SOURCE={paths.kit('libsodium')}",
        f"-DCMAKE_C_FLAGS=--sysroot={new} -B{new}/usr/lib64 -O1 -Wp,-D_FORTIFY_SOURCE=2 -fstack-protector-strong")
    run("cmake", "--build", kit, "--target", "heapwire_agent", "heapwire_agent_static", "heapwire-run")
    run(CHECK, *(kit / name for name in PORTABLE))

    game = compile_c(tmp_path / "game", "#include <stdlib.h>\nint main(void) { return !malloc(54321); }",
                     "-fno-builtin", *sysroots.flags("2.17"))
    launcher = Heapwire((old / "lib64/ld-linux-x86-64.so.2", "--library-path", old / "lib64", kit / "bin/heapwire-run"))
    assert launcher("--version").stdout.startswith("heapwire-run")
    run(kit / "bin/heapwire-run", "--collector", server.address, "--", game)
    assert server.cli.json("wait")["complete"]
    assert allocator(server.cli.json("unfreed", "--min-size", 54321), "heap")["unfreed_bytes"] == 54321
