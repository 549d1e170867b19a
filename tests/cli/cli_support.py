"""What the CLI's tests share: a C compiler, a pseudo-terminal, and a collector that gives a test's own answer."""
import fcntl
import os
import pty
import re
import socket
import struct
import subprocess
import termios
import threading
import unicodedata

from harness import cli
from harness.wire import Peer, pb

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def compile_c(path, source, *flags):
    subprocess.run(["cc", "-x", "c", "-", "-o", path, *flags], input=source, text=True, check=True)
    return path


def on_terminal(heapwire, *arguments, columns=80, rows=24, env=None, status=0):
    """What a terminal of this size gets on stdout and stderr."""
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
    settings = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": "1", **(env or {})}
    process = subprocess.Popen(cli.command_line(*heapwire.command, *arguments), env=heapwire.environment(settings),
                               stdin=subprocess.DEVNULL, stdout=writer, stderr=writer)
    os.close(writer)
    output = bytearray()
    try:
        while part := os.read(reader, 1 << 16):
            output += part
    except OSError:  # How Linux says that the other end has closed.
        pass
    finally:
        os.close(reader)
    assert process.wait() == status, output
    return output.decode().replace("\r\n", "\n")


def width(text):
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def status(**fields):
    return pb.Status(**{"session_id": 1, "session_name": "game", "complete": True, "to_ns": 10**9,
                        "duration_ns": 10**9, **fields})


class ScriptedCollector:
    """Answers one request with `pages`, and keeps it as `request`. A function among the pages is called."""

    def __init__(self, *pages):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(60)
        self._pages = pages
        self.request = None
        self.cli = cli.Heapwire(HEAPWIRE_COLLECTOR=f"127.0.0.1:{self._listener.getsockname()[1]}")
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with self._listener, Peer(self._listener.accept()[0]) as peer:
            peer.receive(pb.Hello)
            peer.send(pb.Welcome(version=1))
            self.request = peer.receive(pb.Request)
            for page in self._pages:
                if callable(page):
                    page()
                    continue
                page.id, page.last = self.request.id, page is self._pages[-1]
                try:
                    peer.send(page)
                except ConnectionError:  # The CLI may stop reading, as when its own reader has gone.
                    return


def answering(**fields):
    """The command, before a collector that answers with one page."""
    fields.setdefault("status", status())
    return ScriptedCollector(pb.Response(**fields)).cli


def tree_page(stacks, allocator="heap", name=None, page=None):
    """Adds a root to a page, from {(outermost name, ..., innermost name): unfreed bytes}. A stack is one allocation."""
    page = page or pb.Response(status=status())
    root = {"bytes": 0, "count": 0, "children": {}}
    for stack, size in stacks.items():
        path = [root]
        for function in stack:
            path.append(path[-1]["children"].setdefault(function, {"bytes": 0, "count": 0, "children": {}}))
        for node in path:
            node["bytes"] += size
            node["count"] += 1

    pending = [(None, 0, root)]
    while pending:
        function, parent, node = pending.pop()
        totals = pb.Totals(allocation_count=node["count"], allocated_bytes=node["bytes"], unfreed_count=node["count"],
                           unfreed_bytes=node["bytes"])
        if function is None:
            page.nodes.add(kind=pb.TreeNode.KIND_ALLOCATOR, allocator=allocator, name=name or allocator, totals=totals)
        else:
            page.nodes.add(parent=parent, frame=len(page.frames), totals=totals)
            page.frames.add(name=function, module="game")
        children = sorted(node["children"].items(), key=lambda child: child[1]["bytes"])
        pending += [(child_name, len(page.nodes) - 1, child) for child_name, child in children]
    return page
