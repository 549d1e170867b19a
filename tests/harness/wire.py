"""The protocol from outside: `pb` is heapwire.proto as protoc makes it, and Peer speaks its framing."""
import importlib.util
import socket
import struct
import subprocess
import tempfile

from harness import paths

VERSION = 1


def _generate():
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["protoc", f"--python_out={folder}", "-I", paths.SOURCE / "proto", "heapwire.proto"], check=True)
        spec = importlib.util.spec_from_file_location("heapwire_pb2", f"{folder}/heapwire_pb2.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


pb = _generate()


def frame(message):
    """A message, or raw bytes, with the length before it."""
    body = message if isinstance(message, bytes) else message.SerializeToString()
    return struct.pack("<I", len(body)) + body


class Peer:
    """One end of a connection. `target` is HOST:PORT, or a socket that a test has accepted."""

    def __init__(self, target, timeout_s=60):
        if isinstance(target, str):
            host, port = target.rsplit(":", 1)
            target = socket.create_connection((host.strip("[]"), int(port)), timeout_s)
        self.socket = target
        self.socket.settimeout(timeout_s)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, message):
        self.socket.sendall(frame(message))

    def receive(self, message_type):
        """The next message, or None if the other end has closed the connection."""
        header = self._read(4)
        body = None if header is None else self._read(struct.unpack("<I", header)[0])
        return None if body is None else message_type.FromString(body)

    def hello(self, role, token="", version=VERSION, **fields):
        """Returns the Welcome."""
        self.send(pb.Hello(version=version, role=role, token=token, **fields))
        return self.receive(pb.Welcome)

    def _read(self, size):
        data = bytearray()
        while len(data) < size:
            try:
                part = self.socket.recv(size - len(data))
            except ConnectionResetError:
                return None
            if not part:
                return None
            data += part
        return bytes(data)


class Client(Peer):
    """A query client that has been welcomed."""

    def __init__(self, address, token=""):
        super().__init__(address)
        welcome = self.hello(pb.ROLE_CLIENT, token)
        assert welcome is not None and not welcome.HasField("error"), welcome
        self._last_id = 0

    def pages(self, **fields):
        """Sends Request(**fields), such as tree={}, and yields each page of its answer."""
        self._last_id += 1
        self.send(pb.Request(id=self._last_id, **fields))
        while True:
            page = self.receive(pb.Response)
            assert page is not None, "the collector closed the connection"
            assert page.id == self._last_id
            yield page
            if page.last:
                return

    def ask(self, may_fail=False, **fields):
        """The whole answer as one Response."""
        answer = pb.Response()
        for page in self.pages(**fields):
            answer.MergeFrom(page)
        assert may_fail or not answer.HasField("error"), answer.error.message
        return answer

    def sql(self, text, **fields):
        """The rows of a query, as tuples of Python's own values."""
        return [tuple(getattr(value, kind) if (kind := value.WhichOneof("value")) else None for value in row.values)
                for row in self.ask(sql={"text": text}, **fields).sql_rows]
