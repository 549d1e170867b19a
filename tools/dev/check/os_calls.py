"""Holds the workstation's code to ISO C, libuv and the contract in proto/os.

    os_calls.py TOP_FOLDER BUILD_FOLDER

Outside proto/os/linux, it is a fault for a source to include a header of the OS, and for its object to refer to
anything of the C library that Windows' lacks.
"""
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

WORKSTATION = ("proto", "server", "tools/cli", "tools/analysis", "tools/viewer/server")
PORT = "proto/os/linux"

# Not signal.h, locale.h, wchar.h or wctype.h: what those do differs too much from one OS to the next.
ISO_HEADERS = """assert ctype errno float inttypes limits math setjmp stdalign stdarg stdatomic stdbool stddef stdint
    stdio stdlib string time""".split()
OTHER_HEADERS = r"""(dwarf|gelf|ini|jansson|lzma|microhttpd|popt|sqlite3|sqlite3ext|uv|zlib|zstd|zstd_errors)\.h
    |(imm)?intrin\.h|(elfutils|libiberty|mbedtls|openssl|protobuf-c)/.*"""

# Not fopen(), remove() or rename(), which take no UTF-8 on Windows. proto/os/files.h has those.
ISO_CALLS = """_Exit abort abs atexit atof atoi atol atoll bsearch calloc exit free getenv labs llabs malloc qsort
    realloc strtod strtof strtol strtoll strtoul strtoull strtoimax strtoumax
    memchr memcmp memcpy memmove memset strcat strchr strcmp strcpy strcspn strerror strlen strncat strncmp strncpy
    strpbrk strrchr strspn strstr
    clearerr fclose feof ferror fflush fgetc fgets fprintf fputc fputs fread fseek ftell fwrite getc printf putc putchar
    puts setvbuf snprintf sprintf sscanf stderr stdin stdout ungetc vfprintf vprintf vsnprintf
    isalnum isalpha isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit tolower toupper
    difftime mktime strftime time frexp ldexp modf longjmp _setjmp""".split()
MINGW_CALLS = "fdopen fileno htonl htons ntohl ntohs strcasecmp strdup strncasecmp strnlen strtok_r".split()
# What glibc's headers and the compiler make of ISO C.
INTERNAL_CALLS = r"__(assert_fail|ctype_\w+_loc|errno_location|stack_chk_\w+|tls_get_addr)"
# A compiler both makes up these calls and folds them away, so only the source can tell.
UNSEEN_CALLS = ("bcmp", "mempcpy", "stpcpy")
# Windows lacks these, or gives them another meaning.
UNSEEN_NAMES = ("PATH_MAX", "NAME_MAX", "TEMP_FAILURE_RETRY", "__linux__", "__GLIBC__", "off_t", "pid_t", "uid_t")


def output_of(*command: str | Path) -> list[str]:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def libc_symbols() -> set[str]:
    """Before glibc 2.34, some were in libraries of their own."""
    paths = [output_of("cc", f"-print-file-name={name}")[0]
             for name in ("libc.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1")]
    lines = output_of("nm", "-D", "--defined-only", *filter(lambda path: Path(path).exists(), paths))
    return {line.split()[-1].split("@")[0] for line in lines if line}


def source_faults(source: Path) -> Iterator[tuple[int, str]]:
    code = re.sub(r"""/\*.*?\*/|"(\\.|[^"\\\n])*"|'(\\.|[^'\\\n])*'""", lambda found: "\n" * found[0].count("\n"),
                  source.read_text(), flags=re.S)
    for line, text in enumerate(code.splitlines(), 1):
        named = re.match(r"\s*#\s*include\s*<(.*)>", text)
        if named and named[1][:-2] not in ISO_HEADERS and not re.fullmatch(OTHER_HEADERS, named[1], re.X):
            yield line, f"<{named[1]}>"
        for word in re.findall(r"\w+", text):
            if word in UNSEEN_CALLS or word in UNSEEN_NAMES:
                yield line, word


def objects(build: Path) -> Iterator[tuple[Path, Path]]:
    """Each source with an object that the build makes of it."""
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        yield Path(entry["file"]).resolve(), Path(entry["directory"], words[words.index("-o") + 1])


def faults(top: Path, build: Path) -> Iterator[str]:
    sources = {file for part in WORKSTATION for file in (top / part).rglob("*.[ch]") if top / PORT not in file.parents}
    for source in sorted(sources):
        for line, what in source_faults(source):
            yield f"{source.relative_to(top)}:{line}: {what}"

    source_of = {str(made): source for source, made in objects(build) if source in sources}
    if not source_of:
        raise SystemExit(f"{build} is no build of {top}")
    barred = libc_symbols() - {*ISO_CALLS, *MINGW_CALLS, *UNSEEN_CALLS}
    for listed in output_of("nm", "--undefined-only", "--print-file-name", *source_of):
        symbol = listed.split()[-1]
        call = re.sub(r"^__isoc\d\d_|^__(\w+)_chk$", r"\1", symbol)
        if call in barred and not re.fullmatch(INTERNAL_CALLS, symbol):
            yield f"{source_of[listed.rpartition(':')[0]].relative_to(top)}: {call}()"


def main(top: str, build: str) -> int:
    found = list(dict.fromkeys(faults(Path(top).resolve(), Path(build).resolve())))
    for fault in found:
        print(f"{fault} is not portable: use ISO C, libuv or proto/os")
    if not found:
        print(f"Only {PORT} calls the OS")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
