"""Runs a program under the agent, and saves the bytes that the agent sends, for bench-replay.

    record.py LIBHEAPWIRE_SO STREAM_FILE PROGRAM [ARGUMENT...]
"""
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

# The three things that a sink must know of heapwire.proto. Parsing whole messages would make the title wait.
WELCOME = b"\x08\x01"  # Welcome { version: 1 }
GOODBYE_RECEIVED = b"\x10\x01"  # AgentCommand { goodbye_received: true }
GOODBYE_TAG = b"\x3a"  # AgentMessage.goodbye

LENGTH = struct.Struct("<I")
SILENCE_S = 30


def save_stream(agent: socket.socket, out: BinaryIO) -> None:
    agent.settimeout(SILENCE_S)
    with agent.makefile("rb") as incoming:
        welcomed = False
        while len(header := incoming.read(LENGTH.size)) == LENGTH.size:
            body = incoming.read(LENGTH.unpack(header)[0])
            out.write(header + body)
            if not welcomed or body.startswith(GOODBYE_TAG):
                answer = GOODBYE_RECEIVED if welcomed else WELCOME
                agent.sendall(LENGTH.pack(len(answer)) + answer)
                welcomed = True


def main(library: str, stream: str, *command: str) -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener, open(stream, "wb") as out:
        listener.settimeout(SILENCE_S)
        settings = {"LD_PRELOAD": str(Path(library).resolve(strict=True)),
                    "HEAPWIRE_COLLECTOR": f"127.0.0.1:{listener.getsockname()[1]}"}
        with subprocess.Popen(command, env={**os.environ, **settings}) as title:
            try:
                with listener.accept()[0] as agent:
                    save_stream(agent, out)
            except OSError:
                title.kill()
                raise
    return title.returncode


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    try:
        sys.exit(main(*sys.argv[1:]))
    except OSError as error:
        sys.exit(f"record.py: {error}")
