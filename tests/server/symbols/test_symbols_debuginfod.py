"""Symbols from a debuginfod server, which each test starts on loopback."""
import contextlib
import http.server
import os
import pty
import select
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from elf_titles import WITH_LINES, build, build_id, build_plugin, plugin_frames
from harness import paths, wait_until


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        file = self.server.files.get(self.path)
        if not file:
            return self.send_error(404)
        content = file.read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content[:2048])
            self.server.sends_rest.wait(60)
            self.wfile.write(content[2048:])

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    build("loader.c", folder / "loader", "-ldl")
    build_plugin(folder / "whole")
    build_plugin(folder / "other", "-Dplugin_inner=wrong_build")
    subprocess.run(["objcopy", "--only-keep-debug", folder / "whole", folder / "debug"], check=True)
    subprocess.run(["strip", folder / "whole", "-o", folder / "plugin.so"], check=True)
    return folder


def settings(port, tmp_path):
    return {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}", "DEBUGINFOD_CACHE_PATH": tmp_path / "cache", "no_proxy": "*"}


@pytest.fixture
def debuginfod(built, tmp_path):
    """It has the plugin's debug info. While `sends_rest` is clear, a download stalls after its first part."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.plugin_url = f"/buildid/{build_id(built / 'whole')}/debuginfo"
        server.files, server.requests = {server.plugin_url: built / "debug"}, []
        server.env = settings(server.server_port, tmp_path)
        server.sends_rest = threading.Event()
        server.sends_rest.set()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.sends_rest.set()
        server.shutdown()


@pytest.fixture
def title(built):
    return [built / "loader", built / "plugin.so", "load", "call"]


def test_missing_debug_info_is_downloaded_once(heapwire, debuginfod, built, title):
    for _ in range(2):
        heapwire.record(*title, env=debuginfod.env)
        answer = heapwire.json("unfreed", "latest")
        assert (plugin_frames(answer), answer["warnings"]) == (WITH_LINES, [])
    assert debuginfod.requests.count(debuginfod.plugin_url) == 1
    assert not [path for path in debuginfod.requests if build_id(built / "loader") in path], "it has its own"


def test_a_file_of_another_build_is_not_used(heapwire, debuginfod, built, title):
    debuginfod.files[debuginfod.plugin_url] = built / "other"
    heapwire.record(*title, env=debuginfod.env)
    assert debuginfod.plugin_url in debuginfod.requests
    assert plugin_frames(heapwire.json("unfreed", "latest"))[1] == ("plugin_leak", None)


def test_a_server_that_cannot_be_reached_is_named_in_a_warning(heapwire, title, tmp_path):
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        heapwire.record(*title, env=settings(refusing.getsockname()[1], tmp_path))
    answer = heapwire.json("unfreed", "latest")
    assert plugin_frames(answer)[1] == ("plugin_leak", None)
    assert "debuginfod gave nothing for plugin.so: Connection refused" in " ".join(answer["warnings"])


def test_the_library_is_loaded_only_when_it_is_needed(server, title):
    server.cli.record(*title)
    assert "libdebuginfod" not in Path(f"/proc/{server.pid}/maps").read_text()


@contextlib.contextmanager
def until_progress(spawn, *arguments, env):
    """Runs the command on a terminal, and gives it once it has shown how far the plugin's download has come."""
    reader, writer = pty.openpty()
    with open(reader, "rb", 0) as terminal:
        command = spawn(paths.HEAPWIRE, *arguments, env={**env, "TERM": "xterm"}, stdout=subprocess.PIPE, stderr=writer)
        os.close(writer)
        shown = b""
        while b"downloading symbols of plugin.so (2.00 KiB of " not in shown:
            assert select.select([terminal], [], [], 30)[0] and len(shown) < 20000, shown
            shown += terminal.read(4096)
        with command.stdout:
            yield command


@pytest.mark.parametrize("command", ["run", "symbolize"])
def test_a_download_has_a_progress_line(heapwire, spawn, debuginfod, store, title, command):
    if command == "symbolize":
        heapwire.record(*title)
    debuginfod.sends_rest.clear()
    arguments = ["run", "--", *title] if command == "run" else ["symbolize", "latest"]
    with until_progress(spawn, *arguments, env={**debuginfod.env, "HEAPWIRE_STORE": store}) as process:
        debuginfod.sends_rest.set()
        assert process.wait(60) == 0
    assert plugin_frames(heapwire.json("unfreed", "latest")) == WITH_LINES


def test_a_stalled_download_shows_in_a_query_and_does_not_hold_up_a_stop(serve, spawn, heapwire, debuginfod, title):
    debuginfod.sends_rest.clear()
    server = serve(env=debuginfod.env)
    assert spawn(*title, env={**server.agent_env, "LD_PRELOAD": paths.AGENT}).wait(60) == 0
    wait_until(lambda: debuginfod.plugin_url in debuginfod.requests, "the download")
    with until_progress(spawn, "unfreed", "latest", env=server.agent_env):
        server.stop()
    answer = heapwire.json("unfreed", "latest")
    assert answer["complete"] and "plugin.so: the download was cancelled" in " ".join(answer["warnings"])
