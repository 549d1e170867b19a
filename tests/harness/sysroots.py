"""Other releases of glibc, which tools/check takes from conda-forge where there is micromamba."""
import pytest

from harness import paths


def sysroot(version):
    path = paths.SOURCE / "build-conda" / f"glibc-{version}" / "x86_64-conda-linux-gnu" / "sysroot"
    if not path.exists():
        pytest.skip(f"there is no glibc {version}: install micromamba, and run tools/check")
    return path.resolve()


def flags(version):
    """For cc, to make a program that brings that glibc with it."""
    root = sysroot(version)
    return [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", "-no-pie",
            f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath={root}/lib64"]
