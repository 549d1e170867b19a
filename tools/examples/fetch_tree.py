#!/usr/bin/env python3
"""Prints a session's stack tree: a whole heapwire client, made from heapwire.proto alone.

    protoc --python_out=. -I proto heapwire.proto
    PYTHONPATH=. tools/examples/fetch_tree.py 127.0.0.1:7719 latest --allocator virtual

It needs the protobuf package (Debian: python3-protobuf), and takes the collector's token from HEAPWIRE_TOKEN. It does
not encrypt, so reach another machine through an SSH tunnel, or add the TLS that docs/encryption.md specifies.
"""
import argparse
import ipaddress
import os
import socket
import struct
import sys

import heapwire_pb2 as pb

PROTOCOL_VERSION = 1
MAX_MESSAGE_BYTES = 16 << 20
LENGTH = struct.Struct("<I")


class CollectorError(Exception):
    """The collector refused a message, or broke off."""


class Client:
    """Asks one question at a time over a connected socket."""

    def __init__(self, connection: socket.socket, token: str) -> None:
        if token and not ipaddress.ip_address(connection.getpeername()[0]).is_loopback:
            raise CollectorError("this client would send the token in the clear: reach the collector by an SSH tunnel")
        self._connection = connection
        self._reader = connection.makefile("rb")
        self._send(pb.Hello(version=PROTOCOL_VERSION, role=pb.ROLE_CLIENT, token=token).SerializeToString())
        welcome = pb.Welcome.FromString(self._receive())
        if welcome.HasField("error"):
            raise CollectorError(welcome.error.message)

    def ask(self, request: pb.Request) -> pb.Response:
        """Returns the pages of the answer, merged into one."""
        self._send(request.SerializeToString())
        answer = pb.Response()
        while not answer.last:
            answer.MergeFromString(self._receive())
        if answer.HasField("error"):
            raise CollectorError(answer.error.message)
        return answer

    def _send(self, message: bytes) -> None:
        self._connection.sendall(LENGTH.pack(len(message)) + message)

    def _receive(self) -> bytes:
        (size,) = LENGTH.unpack(self._read(LENGTH.size))
        if size > MAX_MESSAGE_BYTES:
            raise CollectorError("this is not a heapwire collector")
        return self._read(size)

    def _read(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise CollectorError("the collector closed the connection")
        return data


def printable(text: str) -> str:
    """Names come from the title, and may hold a terminal's control codes."""
    return "".join(character if character.isprintable() else "?" for character in text)


def print_tree(answer: pb.Response) -> None:
    print(f"{'allocations':>12} {'unfreed bytes':>15}  function")
    depths: list[int] = []
    for node in answer.nodes:  # A parent comes before its children.
        depth = 0 if node.kind == pb.TreeNode.KIND_ALLOCATOR else depths[node.parent] + 1
        depths.append(depth)
        name = answer.frames[node.frame].name if node.kind == pb.TreeNode.KIND_FRAME else node.name
        print(f"{node.totals.allocation_count:12} {node.totals.unfreed_bytes:15}  {'  ' * depth}{printable(name)}")


def host_and_port(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


def main() -> int:
    parser = argparse.ArgumentParser(description="Print a heapwire session's stack tree.")
    parser.add_argument("collector", type=host_and_port, metavar="HOST:PORT")
    parser.add_argument("session", nargs="?", default="latest", help="an id or a name (default: latest)")
    parser.add_argument("--allocator", action="append", default=[], help="such as heap, virtual or custom:1")
    options = parser.parse_args()

    selection = pb.Selection(allocators=options.allocator)
    request = pb.Request(id=1, session=options.session, selection=selection, tree=pb.TreeQuery())
    try:
        with socket.create_connection(options.collector) as connection:
            answer = Client(connection, os.environ.get("HEAPWIRE_TOKEN", "")).ask(request)
    except (OSError, CollectorError) as error:
        print(f"fetch_tree: {printable(str(error))}", file=sys.stderr)
        return 3

    for warning in answer.status.warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    print_tree(answer)
    return 0


if __name__ == "__main__":
    sys.exit(main())
