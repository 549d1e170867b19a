"""Builds programs for Windows, and runs them under Wine.

All test processes share one prefix and one wineserver: BUILD/wine, or the folder that HEAPWIRE_WINE_PREFIX names.
"""
import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
from pathlib import Path

from harness import cli, paths

KIT = paths.BUILD / "kits" / "windows-x86_64"
PREFIX = Path(os.environ.get("HEAPWIRE_WINE_PREFIX", paths.BUILD / "wine")).resolve()
TRIPLE = "x86_64-w64-mingw32"

SETTINGS = {
    "WINEPREFIX": PREFIX,
    "WINEDEBUG": "-all",
    # Without mscoree and mshtml a new prefix downloads nothing, and without winedbg a crash just ends the program.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
    "DISPLAY": None,
    "WAYLAND_DISPLAY": None,
    "LC_ALL": "C.UTF-8",  # Wine decodes arguments and file names by the locale.
}

# The server ends by itself after this long without a program, in case the tests were killed.
IDLE_LIMIT_S = 1800


def kit_file(name):
    """A file of the kit, such as bin/heapwire.dll."""
    assert (KIT / name).exists(), f"{KIT / name} is not built: run tools/check"
    return KIT / name


def windows_path(path):
    """What a Windows program calls a file of this machine."""
    return "Z:" + os.path.abspath(path).replace("/", "\\")


def build(output, *sources_and_flags, pdb=False):
    """Compiles and links `output`, a program or a .dll, and returns its path.

    It is unoptimised unless the flags say otherwise. gcc puts DWARF in it; with `pdb`, clang writes a PDB beside it.
    The sources may be C or C++, and find heapwire.h and the project's own headers.
    """
    output = Path(output)
    is_cxx = any(str(word).endswith((".cc", ".cpp")) for word in sources_and_flags)
    if pdb:
        libgcc = subprocess.check_output([f"{TRIPLE}-gcc", "-print-libgcc-file-name"], text=True)
        runtime = Path(libgcc.strip()).parent
        command = ["clang++" if is_cxx else "clang", f"--target={TRIPLE}", "-g", "-gcodeview", "-fuse-ld=lld",
                   f"-Wl,--pdb={output.with_suffix('.pdb')}", f"-L{runtime}"]
        if is_cxx:
            command += ["-isystem", runtime / "include/c++", "-isystem", runtime / "include/c++" / TRIPLE]
    else:
        command = [f"{TRIPLE}-g++" if is_cxx else f"{TRIPLE}-gcc", "-g", "-Wl,--build-id"]
    command += ["-static-libgcc", "-static-libstdc++"] if is_cxx else []
    command += ["-shared"] if output.suffix == ".dll" else []
    command += ["-Wall", "-Wextra", "-Werror", f"-I{paths.SOURCE}", f"-I{paths.SOURCE / 'agent/include'}", "-o", output]
    done = subprocess.run(cli.command_line(*command, *sources_and_flags), capture_output=True, text=True)
    assert done.returncode == 0, f"{done.args}:\n{done.stderr}"
    return output


class Wine:
    """Runs Windows programs. An exit status is the low 8 bits of the program's exit code."""

    @contextlib.contextmanager
    def start(self, *command, env=None, **options):
        """Gives a Popen, and ends the program and its children with the block. `env` adds to the environment."""
        options.setdefault("stdin", subprocess.DEVNULL)
        with subprocess.Popen(cli.command_line("wine", *command), env=cli.environment(**{**SETTINGS, **(env or {})}),
                              start_new_session=True, **options) as process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def __call__(self, *command, status=0, input=None, timeout=cli.TIMEOUT_S, text=True, **options):
        """Returns the CompletedProcess, having checked its status unless that is None. Text has \\n for \\r\\n."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        if text:
            options.update(encoding="utf-8", errors="backslashreplace")
        with self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options) as process:
            output, errors = process.communicate(input, timeout)
        assert status in (None, process.returncode), f"{command} exited with {process.returncode}:\n{output}{errors}"
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def record(self, server, *program, flags=(), env=None, **options):
        """`heapwire-run.exe FLAGS -- PROGRAM...` to a cli.Server. Follow it with server.cli("wait")."""
        return self(kit_file("bin/heapwire-run.exe"), "--collector", server.address, *flags, "--", *program,
                    env={"HEAPWIRE_TOKEN": server.token or None, **(env or {})}, **options)


def _control(*command, check=True):
    """What this starts outlives it, so it must hold none of the tests' pipes."""
    subprocess.run(command, env=cli.environment(**SETTINGS), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                   stderr=subprocess.DEVNULL, start_new_session=True, timeout=600, check=check)


def _stop_server():
    _control("wineserver", "-k", check=False)  # Fails if there is none.
    _control("wineserver", "-w")


def _start_server():
    _stop_server()
    _control("wineserver", f"-p{IDLE_LIMIT_S}")
    made = PREFIX / "made"
    if not made.exists():
        _control("wine", "wineboot", "--init")
        made.touch()
    # The first program starts Wine's services, which inherit its stdout and stderr.
    _control("wine", "cmd", "/c", "exit")


@contextlib.contextmanager
def _locked(name, kind):
    with open(PREFIX / name, "w") as file:
        fcntl.flock(file, kind)
        yield file


def _has_users():
    try:
        with _locked("users.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True


@contextlib.contextmanager
def running():
    """Gives a Wine. The first process to come starts the server, and the last to leave ends it."""
    assert shutil.which("wine"), "wine is not installed: run tools/check"
    PREFIX.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as use:
        with _locked("door.lock", fcntl.LOCK_EX):
            if not _has_users():
                _start_server()
            use.enter_context(_locked("users.lock", fcntl.LOCK_SH))
        try:
            yield Wine()
        finally:
            with _locked("door.lock", fcntl.LOCK_EX):
                use.close()
                if not _has_users():
                    _stop_server()
