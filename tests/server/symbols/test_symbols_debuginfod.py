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
        if callable(file):
            return file(self)
        content = file.read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content[:2048])
            self.server.sends_rest.wait(60)
            self.wfile.write(content[2048:])

    def answer(self, content, promised_bytes=None):
        self.send_response(200)
        if promised_bytes:
            self.send_header("Content-Length", str(promised_bytes))
        self.end_headers()
        self.wfile.write(content)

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


FAILURES = {
    "HTTP 500": lambda request, built: request.send_error(500),
    "HTTP 403": lambda request, built: request.send_error(403),
    "without a file": lambda request, built: request.answer(b""),
    "bytes": lambda request, built: request.answer((built / "debug").read_bytes()[:2000], 9000),
    "cut short": lambda request, built: request.answer((built / "debug").read_bytes()[:2000]),
    "is not an ELF file": lambda request, built: request.answer(b"<html>Log in</html>"),
    "is of another build": lambda request, built: request.answer((built / "other").read_bytes()),
}


@pytest.mark.parametrize("why", FAILURES)
@pytest.mark.parametrize("retry", ["symbolize", "run"])
def test_a_failure_is_told_and_not_remembered(heapwire, debuginfod, built, title, why, retry):
    debuginfod.files[debuginfod.plugin_url] = lambda request: FAILURES[why](request, built)
    heapwire.record(*title, env=debuginfod.env)
    answer = heapwire.json("unfreed", "latest")
    assert plugin_frames(answer)[1] == ("plugin_leak", None)
    (warning,) = answer["warnings"]
    assert why in warning.partition("debuginfod gave nothing for plugin.so: ")[2]

    debuginfod.files[debuginfod.plugin_url] = built / "debug"
    heapwire(*(["run", "--", *title] if retry == "run" else ["symbolize", "latest"]), env=debuginfod.env)
    answer = heapwire.json("unfreed", "latest")
    assert (plugin_frames(answer), answer["warnings"]) == (WITH_LINES, [])


def test_a_miss_has_no_warning_and_only_symbolize_asks_again(heapwire, debuginfod, built, title):
    debuginfod.files.clear()
    for _ in range(2):
        heapwire.record(*title, env=debuginfod.env)
        assert heapwire.json("unfreed", "latest")["warnings"] == []
    assert debuginfod.requests.count(debuginfod.plugin_url) == 1
    debuginfod.files[debuginfod.plugin_url] = built / "debug"
    heapwire("symbolize", "latest", env=debuginfod.env)
    assert plugin_frames(heapwire.json("unfreed", "latest")) == WITH_LINES


def test_a_folder_that_lacks_the_file_is_a_miss(heapwire, debuginfod, title, tmp_path):
    heapwire.record(*title, env={**debuginfod.env, "DEBUGINFOD_URLS": tmp_path.as_uri()})
    assert heapwire.json("unfreed", "latest")["warnings"] == []


def test_a_bad_file_that_another_client_left_in_the_cache_is_replaced(heapwire, debuginfod, built, title):
    folder = debuginfod.env["DEBUGINFOD_CACHE_PATH"] / build_id(built / "whole")
    folder.mkdir(parents=True)
    (folder / "debuginfo").write_text("<html>Log in</html>")
    heapwire.record(*title, env=debuginfod.env)
    answer = heapwire.json("unfreed", "latest")
    assert (plugin_frames(answer), answer["warnings"]) == (WITH_LINES, [])


def test_a_failure_for_one_file_does_not_end_the_downloads(heapwire, debuginfod, built, title, tmp_path):
    first = build_plugin(tmp_path / "first.so", "-s", "-Dplugin_block=first_block")
    debuginfod.files[f"/buildid/{build_id(first)}/debuginfo"] = lambda request: request.send_error(500)
    heapwire.record(built / "loader", first, "load", "call", *title[1:], env=debuginfod.env)
    answer = heapwire.json("unfreed", "latest")
    assert "plugin_inner" in [entry["stack"][0]["name"] for entry in answer["stacks"]]
    (warning,) = answer["warnings"]
    assert "first.so: the server answered HTTP 500" in warning


def test_a_file_over_the_limit_of_size_is_named_in_a_warning(heapwire, debuginfod, title):
    heapwire.record(*title, env={**debuginfod.env, "DEBUGINFOD_MAXSIZE": 100})
    (warning,) = heapwire.json("unfreed", "latest")["warnings"]
    assert "plugin.so: the file is larger than DEBUGINFOD_MAXSIZE" in warning


def test_the_clients_log_still_reaches_stderr_on_request(heapwire, debuginfod, title):
    assert debuginfod.plugin_url in heapwire.record(*title, env={**debuginfod.env, "DEBUGINFOD_VERBOSE": 1}).stderr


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
