"""The title's file is no longer what was loaded by the time that the collector looks for symbols."""
import shutil
import subprocess

import pytest
from harness import wait_until
from harness.cli import names
from steady import Title


def rebuild(binary, program):
    binary.unlink()
    shutil.copy(program("steady_title_rebuilt"), binary)


def move(binary, program):
    binary.rename(binary.with_name("elsewhere"))


def strip(binary, program):
    subprocess.run(["strip", "-o", binary.with_name("stripped"), binary], check=True)
    binary.with_name("stripped").rename(binary)


def leaking_function(answer):
    return {names(row["stack"])[0] for row in answer["stacks"] if row["allocator"] == "custom:1"}.pop()


@pytest.mark.parametrize("change, runs_stripped", [(rebuild, False), (move, False), (strip, False), (rebuild, True)])
def test_changed_binary_lends_no_names_and_a_symbols_folder_has_the_right_ones(spawn, serve, program, tmp_path, change,
                                                                               runs_stripped):
    folder = tmp_path / "symbols"
    (folder / "nightly").mkdir(parents=True)
    shutil.copy(program("steady_title_rebuilt"), folder / "game")
    shutil.copy(program("steady_title"), folder / "nightly" / "game-0412")
    binary = tmp_path / "game"
    shutil.copy(program("steady_title"), binary)
    if runs_stripped:
        strip(binary, program)

    server = serve()
    title = Title(spawn, server, binary=binary).go()
    server.stop()
    change(binary, program)

    def next_answer(*flags):
        """From a collector with another store, which cannot go on with the session and has to name its frames anew."""
        collector = serve(*flags, listen=server.address, store=tmp_path / f"store-{len(flags)}")
        title.session = title.await_session(collector.cli)
        answer = wait_until(lambda: (found := collector.cli.json("unfreed", title.session, "--allocator", "custom"))
                            and any(row["allocator"] == "custom:1" for row in found["stacks"]) and found, "a leak")
        module = [m for m in collector.cli.json("info", title.session)["modules"] if m["path"] == str(binary)][0]
        collector.stop()
        return answer, module

    answer, module = next_answer()
    if runs_stripped:
        assert leaking_function(answer).startswith("game+0x") and module["symbols"] in ("none", "exports")
        answer, module = next_answer("--symbols", folder)
    assert (leaking_function(answer), module["symbols"]) == ("take_block", "debug info")
    assert len(answer["warnings"]) == len(answer["caveats"])  # It continues a session, and that is all.


def test_frames_that_had_no_symbols_at_a_crash_are_named_when_the_session_goes_on(spawn, serve, heapwire, program,
                                                                                  tmp_path):
    binary = tmp_path / "game"
    shutil.copy(program("steady_title"), binary)
    strip(binary, program)
    (tmp_path / "symbols").mkdir()
    shutil.copy(program("steady_title"), tmp_path / "symbols")

    def leaks(cli):
        answer = cli.json("unfreed", title.session, "--allocator", "custom")
        return any(row["allocator"] == "custom:1" for row in answer["stacks"]) and answer

    server = serve()
    title = Title(spawn, server, binary=binary).go()
    wait_until(lambda: leaks(server.cli), "a leak")
    server.cli("snapshot", title.session)  # It is committed, with all that came before.
    server.kill()
    assert leaking_function(leaks(heapwire)).startswith("game+0x")
    server = serve("--symbols", tmp_path / "symbols", listen=server.address)
    title.finish()
    assert server.cli.json("wait", title.session)["complete"]
    assert all(names(row["stack"])[0] == "take_block" for row in leaks(server.cli)["stacks"])
