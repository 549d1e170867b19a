"""Runs aarch64 programs under QEMU's user mode, which cannot follow an exec into another one."""
from harness import paths

KIT = paths.BUILD / "kits" / "linux-aarch64"
LIBRARIES = "/usr/aarch64-linux-gnu/lib"


def kit_file(name):
    """A file of the kit, such as lib/libheapwire.so."""
    assert (KIT / name).exists(), f"{KIT / name} is not built: run tools/check"
    return KIT / name


def machine(folder):
    """Lays out in `folder` what differs from this machine's files, and returns the command that runs a program there.

    Its processor signs pointers, and its kernel seems to trust Arm's counter. It has no SVE, whose loads fault in
    QEMU 7.2 when pages are larger than this machine's.
    """
    clock = folder / "sys/devices/system/clocksource/clocksource0/current_clocksource"
    clock.parent.mkdir(parents=True)
    clock.write_text("arch_sys_counter\n")
    (folder / "lib").symlink_to(LIBRARIES)
    return ("qemu-aarch64", "-cpu", "max,pauth-impdef=on,sve=off", "-L", folder)
