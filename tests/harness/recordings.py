"""Makes recordings, and takes them apart and forges them by docs/offline.md, with the zstd command."""
import struct
import subprocess

from harness import paths
from harness.cli import Heapwire

LAUNCHER = paths.BUILD / "bin" / "heapwire-run"
MAGIC = b"\x50\x2a\x4d\x18\x78\0\0\0heapwire"
HEADER_BYTES = 128
OPEN, ENDED, IN_EXEC, FAILED = range(4)


def record(path, *program, flags=(), **options):
    """`heapwire-run --output PATH FLAGS -- PROGRAM...`. Returns the CompletedProcess."""
    return Heapwire((LAUNCHER,))("--output", path, *flags, "--", *program, **options)


def header(state, size_bytes, version=1):
    fields = struct.pack("<16sIIQIII80s", MAGIC, version, state, size_bytes, 4242, 0, 0, b"")
    checksum = 2166136261
    for byte in fields:
        checksum = (checksum ^ byte) * 16777619 % 2**32
    return fields + struct.pack("<I", checksum)


def _frame_end(data, at):
    """By RFC 8878."""
    descriptor = data[at + 4]
    is_single = descriptor >> 5 & 1
    at += 5 + (not is_single) + (is_single, 2, 4, 8)[descriptor >> 6]
    while True:
        block = int.from_bytes(data[at:at + 3], "little")
        at += 3 + (1 if block >> 1 & 3 == 1 else block >> 3)
        if block & 1:
            return at + 4


def chunk_ends(data):
    """Of a whole recording."""
    ends = [HEADER_BYTES]
    while ends[-1] < len(data):
        ends.append(_frame_end(data, ends[-1]))
    return ends[1:]


def chunks(data):
    """[(started_unix_ns, [message])] of a whole recording."""
    found, ends = [], chunk_ends(data)
    for start, end in zip([HEADER_BYTES, *ends], ends):
        content = subprocess.run(["zstd", "-d"], input=data[start:end], capture_output=True, check=True).stdout
        offset, started_unix_ns = struct.unpack_from("<QQ", content)
        assert offset == start
        messages, at = [], 16
        while at < len(content):
            size, = struct.unpack_from("<I", content, at)
            messages.append(content[at + 4:at + 4 + size])
            at += 4 + size
        found.append((started_unix_ns, messages))
    return found


def forge(contents, state=ENDED):
    """The reverse of chunks()."""
    body = b""
    for started_unix_ns, messages in contents:
        content = struct.pack("<QQ", HEADER_BYTES + len(body), started_unix_ns)
        content += b"".join(struct.pack("<I", len(message)) + message for message in messages)
        body += subprocess.run(["zstd", "-1", "--check", f"--stream-size={len(content)}"], input=content,
                               capture_output=True, check=True).stdout
    return header(state, HEADER_BYTES + len(body)) + body
