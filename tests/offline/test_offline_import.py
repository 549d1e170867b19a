"""`heapwire import`, with files that are whole, cut short, damaged, forged and foreign."""
import os
import pty
import signal

import pytest

from harness import paths, recordings, wait_until
from harness.cli import TIMEOUT_S, allocator, totals
from harness.recordings import HEADER_BYTES, chunk_ends, chunks, forge
from harness.wire import pb

FIXTURE = paths.SOURCE / "tests/fixtures/recording-1.hwr"
OWN_SIZES = ("--min-size", 7001, "--max-size", 7101)
WHOLE = FIXTURE.read_bytes()
ENDS = chunk_ends(WHOLE)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "game.hwr"


@pytest.fixture(scope="module")
def contents():
    return chunks(WHOLE)


@pytest.fixture
def refused(heapwire, file):
    """Gives the one line with which the import of these bytes fails. It may leave no session."""
    def run(data):
        if data is not None:
            file.write_bytes(data)
        done = heapwire("import", file, status=3)
        assert (done.stdout, done.stderr.count("\n"), heapwire.json("sessions")["sessions"]) == ("", 1, [])
        return done.stderr
    return run


def edited(contents, change):
    """`change` gets each AgentMessage."""
    result = []
    for started_unix_ns, messages in contents:
        hello, rest = (messages[:1], messages[1:]) if started_unix_ns else ([], messages)
        rest = [pb.AgentMessage.FromString(message) for message in rest]
        for message in rest:
            change(message)
        result.append((started_unix_ns, hello + [message.SerializeToString() for message in rest]))
    return result


def event_count(contents):
    counts = []
    edited(contents, lambda message: counts.extend(
        sum(kind & 31 not in (pb.EVENT_MARK, pb.EVENT_FRAME, pb.EVENT_WAIT) for kind in run.kinds)
        for run in message.events.runs))
    return sum(counts)


def test_a_recording_of_version_1_is_imported(heapwire):
    """It is of `heapwire-run --label build=12 --label kit=a --output FILE -- offline_title work`."""
    info = heapwire.json("import", FIXTURE)
    assert (info["name"], info["complete"], info["exit_code"]) == ("offline_title", True, 7)
    assert totals(allocator(heapwire.json("unfreed", *OWN_SIZES), "heap"))["unfreed_bytes"] == 3000 * 7001 + 10 * 7101
    assert allocator(heapwire.json("leaks"), "heap")["lost_bytes"] == 10 * 7101


def test_it_answers_as_info_does_and_takes_a_name_and_labels(heapwire):
    text = heapwire("import", FIXTURE, "--name", "soak", "--label", "build=13", "--label", "os=linux").stdout
    assert text == heapwire("info", "soak").stdout
    assert heapwire.json("info")["labels"] == ["kit=a", "build=13", "os=linux"]


@pytest.mark.parametrize("flags", [("--name", "latest"), ("--label", "bare"), ("--keep", "soon"),
                                   ("--symbols", "/none")])
def test_a_wrong_option_is_a_usage_error(heapwire, flags):
    assert flags[0] in heapwire("import", FIXTURE, *flags, status=2).stderr


@pytest.mark.parametrize("token", [None, "0123456789abcdef" * 2])
def test_it_goes_to_a_collector_elsewhere(serve, token):
    server = serve(token=token)
    assert server.cli.json("import", FIXTURE)["complete"]
    assert allocator(server.cli.json("leaks"), "heap")["lost_count"] == 10
    assert "is a recording" in server.cli("leaks", FIXTURE, status=3).stderr


def test_a_collectors_limit_leaves_a_session_that_says_so(serve):
    info = serve("--max-session-memory", "1KiB").cli.json("import", FIXTURE, status=3)
    assert (info["complete"], info["end_cause"]) == (False, "limit")


def test_a_recording_in_place_of_a_session_is_to_be_imported(heapwire, file):
    file.write_bytes(WHOLE)
    for words in ("leaks", file), ("info", file.name), ("diff", file, file):
        assert f"run 'heapwire import {words[1]}'" in heapwire(*words, cwd=file.parent, status=3).stderr
    heapwire("import", file, "--name", file.name)
    assert heapwire.json("info", file.name, cwd=file.parent)["id"] == 1


class TestCutShort:
    def test_it_has_the_whole_chunks_and_is_incomplete(self, heapwire, file, contents):
        lengths = {end + step for end in ENDS for step in (0, 1, 5, 11)} | {end - 1 for end in ENDS[1:]}
        for length in sorted(length for length in lengths if length < len(WHOLE)):
            file.write_bytes(WHOLE[:length])
            info = heapwire.json("import", file)
            assert (info["complete"], info["end_cause"], info["caveats"]) == (False, "recording_cut", ["cut_short"])
            assert info["event_count"] == event_count(contents[:sum(end <= length for end in ENDS)])
            assert f"only {length} of the {len(WHOLE)} bytes" in info["warnings"][0]

    @pytest.mark.parametrize("length", [1, 16, HEADER_BYTES - 1, HEADER_BYTES, ENDS[0] - 1])
    def test_before_the_capture_begins_there_is_no_session_to_make(self, refused, length):
        assert "holds no events" in refused(WHOLE[:length])

    def test_a_goodbye_counts_only_if_the_header_says_that_it_was_the_last(self, heapwire, file):
        file.write_bytes(recordings.header(recordings.OPEN, HEADER_BYTES) + WHOLE[HEADER_BYTES:])
        assert not heapwire.json("import", file)["complete"]

    def test_the_zeros_that_a_power_cut_leaves_are_no_damage(self, heapwire, file, contents):
        written = WHOLE[HEADER_BYTES:ENDS[1] + 20]
        file.write_bytes(recordings.header(recordings.OPEN, HEADER_BYTES) + written + bytes(9000))
        info = heapwire.json("import", file)
        assert (info["end_cause"], info["event_count"]) == ("recording_cut", event_count(contents[:2]))


class TestRefusals:
    def test_a_foreign_file_is_named_for_what_it_is(self, refused, file):
        assert "no such file" in refused(None)
        assert "is empty" in refused(b"")
        assert "is not a heapwire recording" in refused(b"\x7fELF" + bytes(500))
        assert "needs no import" in refused((paths.SOURCE / "tests/fixtures/format-1.heapwire").read_bytes())
        assert "of version 2" in refused(recordings.header(recordings.ENDED, HEADER_BYTES, version=2))
        file.unlink()
        os.mkfifo(file)
        assert "not a regular file" in refused(None)
        file.unlink()
        file.mkdir()
        assert "is a folder" in refused(None)

    def test_a_changed_byte_is_found_wherever_it_is(self, refused):
        places = {16, 20, 24, 40, 127, *range(HEADER_BYTES, len(WHOLE), len(WHOLE) // 12), len(WHOLE) - 1}
        for at in sorted({*places, *range(ENDS[-2], ENDS[-2] + 10)}):
            assert "is damaged" in refused(WHOLE[:at] + bytes([WHOLE[at] ^ 0x41]) + WHOLE[at + 1:]), at

    def test_what_comes_before_the_damage_can_be_had_as_the_message_says(self, refused, heapwire, file):
        assert f"'head -c {ENDS[-2]}'" in refused(WHOLE[:-1] + bytes([WHOLE[-1] ^ 1]))
        file.write_bytes(WHOLE[:ENDS[-2]])
        assert not heapwire.json("import", file)["complete"]

    def test_chunks_may_not_be_missing_or_added(self, refused):
        assert "belongs in another place" in refused(WHOLE[:ENDS[0]] + WHOLE[ENDS[1]:])
        assert "goes on after its end" in refused(WHOLE + WHOLE)

    def test_a_bomb_is_not_unpacked(self, refused, contents):
        assert "more than any agent writes" in refused(forge([contents[0], (0, [bytes(20 << 20)])]))
        notice = pb.AgentMessage(notice=pb.Notice(text=bytes(15 << 20))).SerializeToString()
        assert "more than any agent writes" in refused(forge([contents[0], *[(0, [notice])] * 6]))

    def test_messages_that_no_agent_sends_leave_no_session(self, refused, contents):
        assert "describes no program" in refused(forge([(0, contents[0][1])]))
        assert "does not describe it" in refused(forge([(1, [b"\xff"])]))
        assert "does not begin a capture" in refused(forge([(1, contents[0][1][:1])]))
        assert "is malformed" in refused(forge([*contents[:-1], (0, [b"\xff"]), contents[-1]]))
        assert "is malformed" in refused(forge([*contents, contents[0], (0, [b"\xff"])]))


class TestOwnLists:
    """The verdicts of a snapshot count only if the agent's list is the collector's."""

    @pytest.mark.parametrize("field, change, cause", [
        ("blocks", lambda column: bytes([column[0] ^ 16]) + column[1:], "list of live blocks differs"),
        ("blocks", lambda column: b"", "list of live blocks differs"),
        ("blocks", lambda column: column + b"\x10\x20", "list of live blocks differs"),
        ("mappings", lambda column: b"", "list of mappings differs"),
        ("last", lambda flag: False, "lacks its list"), ("refused", lambda flag: True, "no memory left")])
    def test_another_list_fails_the_snapshot_and_not_the_session(self, heapwire, file, contents, field, change, cause):
        def edit(message):
            if message.own_blocks.id == 1:
                setattr(message.own_blocks, field, change(getattr(message.own_blocks, field)))
        file.write_bytes(forge(edited(contents, edit)))
        info = heapwire.json("import", file)
        failed, = info["failed_snapshots"]
        assert info["complete"] and cause in failed["problem"]
        assert [snapshot["cause"] for snapshot in info["snapshots"]] == ["exit"]

    def test_it_fails_too_if_the_agent_did_not_allow_for_unknown_blocks(self, heapwire, file, contents):
        def edit(message):
            if message.HasField("begin"):
                message.begin.late = True
        file.write_bytes(forge(edited(contents, edit)))
        info = heapwire.json("import", file)
        assert (info["snapshots"], len(info["failed_snapshots"])) == ([], 2)


@pytest.mark.no_sanitizer
def test_ctrl_c_leaves_no_session_and_a_terminal_sees_progress(serve, file, spawn):
    """The collector is suspended meanwhile, so the import cannot end first."""
    server = serve()
    heartbeat = pb.AgentMessage(heartbeat=pb.Heartbeat(time_ns=1)).SerializeToString()
    file.write_bytes(forge([chunks(WHOLE)[0], *[(0, [heartbeat] * 100_000)] * 40], recordings.OPEN))
    ours, theirs = pty.openpty()
    importing = spawn(paths.HEAPWIRE, "import", file, env={**server.agent_env, "TERM": "xterm"}, stderr=theirs)
    os.close(theirs)
    wait_until(lambda: " began" in server.log(), "the session")
    server.suspend()
    shown = b""
    while b"importing" not in shown:
        shown += os.read(ours, 4096)
    importing.send_signal(signal.SIGINT)
    server.process.send_signal(signal.SIGCONT)
    assert importing.wait(TIMEOUT_S) == 128 + signal.SIGINT
    os.close(ours)
    assert server.cli.json("sessions")["sessions"] == []
