"""The encrypted link as docs/encryption.md specifies it: the openssl command as either end, and a proxy."""
import contextlib
import hashlib
import re
import socket
import subprocess
import threading

SUITE = "ECDHE-PSK-CHACHA20-POLY1305"


def key_options(token):
    return "-psk", hashlib.sha256(token.encode()).hexdigest()


@contextlib.contextmanager
def client(address, token, *options, identity="heapwire"):
    """Gives a socket whose bytes `openssl s_client` carries to the address and back."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        ours = socket.create_connection(listener.getsockname())
        theirs, _ = listener.accept()
    command = ["openssl", "s_client", "-quiet", "-no_ign_eof", "-nocommands", "-connect", address, *key_options(token),
               "-psk_identity", identity, *options]
    with ours, subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL) as process:
        theirs.close()
        try:
            yield ours
        finally:
            process.kill()


@contextlib.contextmanager
def server(token, suite=SUITE):
    """Gives the address of an `openssl s_server` for one connection, and its output. That has what it could decrypt."""
    command = ["openssl", "s_server", "-accept", "127.0.0.1:0", "-naccept", "1", "-nocert", "-tls1_2", "-cipher", suite,
               *key_options(token), "-psk_identity", "heapwire"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            accepting = next(line for line in process.stdout if line.startswith(b"ACCEPT"))
            yield re.search(r"[\d.]+:\d+", accepting.decode())[0], process.stdout
        finally:
            process.kill()


class Proxy:
    """Passes connections on to `target`, and keeps their bytes in `sent` and `answered`. It inverts the byte of `sent`
    at `damage_at`. It passes on at most `part_bytes` at a time."""

    def __init__(self, target, damage_at=None, part_bytes=1 << 16):
        self.sent, self.answered = bytearray(), bytearray()
        self._target, self._damage_at, self._part_bytes = target.rsplit(":", 1), damage_at, part_bytes
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        """Ends the connections that there are."""
        sockets, self._sockets = self._sockets, []
        for each in sockets:
            with contextlib.suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(self._target)
                self._sockets += near, far
                for way in (near, far, self.sent), (far, near, self.answered):
                    threading.Thread(target=self._pass_on, args=way, daemon=True).start()

    def _pass_on(self, source, sink, record):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while part := bytearray(source.recv(self._part_bytes)):
                if record is self.sent and self._damage_at in range(len(record), len(record) + len(part)):
                    part[self._damage_at - len(record)] ^= 0xff
                record += part
                sink.sendall(part)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
