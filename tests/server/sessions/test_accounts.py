"""What other accounts on the machine can reach: through a collector, through a viewer, and in the store's files."""
import contextlib
import http.client
import os
import re
import signal
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import accounts, cli, wait_until
from harness.accounts import MEMBER, OUTSIDER, OWNER, TEAM
from harness.fake_agent import FakeAgent
from harness.wire import Client, Peer, frame, pb

pytestmark = accounts.needs_root

PROCESS = pb.Process(page_bytes=4096)
ROUTES = [("127.0.0.1:0", "127.0.0.1"), ("127.0.0.1:0", "::ffff:127.0.0.1"), ("127.0.0.2:0", "127.0.0.2"),
          ("[::1]:0", "::1")]
NOBODY = 65534
AS_NOBODY = [("--user",), (f"--map-user={NOBODY}", f"--map-group={NOBODY}")]


@pytest.fixture(scope="module")
def installed():
    with accounts.installation() as folder:
        yield folder


@pytest.fixture
def home(installed):
    folder = Path(tempfile.mkdtemp(dir=installed))
    folder.chmod(0o755)
    os.chown(folder, OWNER, OWNER)
    return folder


@pytest.fixture
def store(home):
    return home / "store"


@pytest.fixture
def command(installed):
    return lambda uid: (*(accounts.prefix(uid) if uid else ()), installed / "bin" / "heapwire")


@pytest.fixture
def unshared(installed):
    """The owner's command in a user namespace."""
    return lambda options: (*accounts.prefix(OWNER), "unshare", *options, installed / "bin" / "heapwire")


@pytest.fixture
def heapwire_of(command, store):
    return lambda uid, **settings: cli.Heapwire(command(uid), HEAPWIRE_STORE=store, **settings)


def make_store(store, mode):
    store.mkdir()
    os.chown(store, OWNER, TEAM)
    store.chmod(mode)


def welcome(uid, address, role, token="", host=None, **fields):
    with Peer(accounts.connect(uid, address, host)) as peer:
        return peer.hello(role, token, process=PROCESS, **fields)


def admits(*arguments, **options):
    answer = welcome(*arguments, **options)
    assert not answer.HasField("error") or answer.error.code == pb.ERROR_UNAUTHORIZED, answer
    return not answer.HasField("error")


def record(server, name="level"):
    with FakeAgent(server.address) as agent:
        session = agent.begin(name)
        agent.end()
    server.cli("wait", session)


def modes(store):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in store.iterdir()}


@pytest.mark.parametrize("listen, host", ROUTES)
def test_collector_without_a_token_admits_only_its_owner_and_root(serve, command, listen, host):
    server = serve(listen=listen, command=command(OWNER))
    for role in (pb.ROLE_CLIENT, pb.ROLE_AGENT):
        for token in ("", "left over"):
            assert [admits(uid, server.address, role, token, host) for uid in (OWNER, 0, OUTSIDER)] == [
                True, True, False]


def test_refused_command_is_told_why_and_a_token_lets_it_in(serve, command, heapwire_of):
    server = serve(command=command(OWNER))
    record(server)
    refusal = heapwire_of(OUTSIDER)("delete", 1, "--collector", server.address, status=3).stderr
    assert all(part in refusal for part in (f"owner is user {OWNER}", f"comes from user {OUTSIDER}", "--token-file"))
    server = serve(command=command(OWNER), env={"HEAPWIRE_TOKEN": "shared"})
    assert heapwire_of(OUTSIDER, HEAPWIRE_TOKEN="shared").json("info", "--collector", server.address)["id"] == 1
    assert not admits(OWNER, server.address, pb.ROLE_CLIENT)


def test_peer_that_has_already_closed_its_socket_is_not_taken_for_root(serve, command):
    server = serve(command=command(OWNER))
    record(server)
    server.suspend()
    os.waitpid(server.pid, os.WUNTRACED)
    try:
        with accounts.connect(OUTSIDER, server.address) as peer:
            peer.sendall(frame(pb.Hello(version=1, role=pb.ROLE_CLIENT)) + frame(pb.Request(id=1, remove={})))
            port = peer.getsockname()[1]
        wait_until(lambda: re.search(f":{port:04X} \\S+ 05 ", Path("/proc/net/tcp").read_text()), "FIN_WAIT2")
    finally:
        os.kill(server.pid, signal.SIGCONT)
    wait_until(lambda: "lets in only its owner" in server.log(), "the refusal")
    assert server.cli.json("info")["id"] == 1


def test_agent_token_admits_only_agents_and_outlasts_its_collector(serve, command):
    server = serve(command=command(OWNER))
    token = welcome(OWNER, server.address, pb.ROLE_CLIENT).agent_token
    assert not welcome(OUTSIDER, server.address, pb.ROLE_CLIENT).agent_token
    for _ in range(2):
        assert not admits(OUTSIDER, server.address, pb.ROLE_CLIENT, token)
        assert not admits(OUTSIDER, server.address, pb.ROLE_CLIENT, token, forwarded=True)
        with FakeAgent(accounts.connect(OUTSIDER, server.address), token) as agent:
            agent.begin("level")
        server.stop()
        server = serve(command=command(OWNER))
    server = serve(command=command(OWNER), env={"HEAPWIRE_TOKEN": "shared"})
    assert not admits(OUTSIDER, server.address, pb.ROLE_AGENT, token)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("through_serve", [False, True])
def test_title_of_run_is_recorded_under_another_account(serve, command, heapwire_of, through_serve):
    flags = ("--collector", serve(command=command(OWNER)).address) if through_serve else ()
    heapwire_of(0).record("chroot", f"--userspec={OUTSIDER}:{OUTSIDER}", "/", "ls", "/", flags=flags)
    last = heapwire_of(0).json("info")
    assert (last["program"], last["end_cause"], last["complete"]) == ("ls", "exit", True)


@pytest.mark.no_sanitizer
def test_private_collector_of_run_answers_its_owner_but_not_the_titles_token(spawn, command, store):
    run = spawn(*command(OWNER), "run", "--store", store, "--", "sh", "-c", "echo $$; read line",
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    title = int(run.stdout.readline())
    lock = wait_until(lambda: [text for path in store.glob("1.*.lock") if (text := path.read_text())], "the session")
    address = lock[0].split()[0]
    assert [admits(uid, address, pb.ROLE_CLIENT) for uid in (OWNER, OUTSIDER)] == [True, False]
    words = Path(f"/proc/{title}/environ").read_text().replace("=", "\0").split("\0")
    assert not any(admits(OUTSIDER, address, pb.ROLE_CLIENT, word) for word in words if len(word) == 32)
    run.communicate("\n", timeout=60)


@pytest.mark.viewer
@pytest.mark.parametrize("listen, host", ROUTES)
def test_viewer_answers_only_its_owner_and_root(spawn, command, store, listen, host):
    viewer = spawn(*command(OWNER), "view", "--store", store, "--no-browser", "--listen", listen,
                   stdout=subprocess.PIPE, text=True)
    address = viewer.stdout.readline().split("//")[1].strip("/\n")

    def status(uid, *request):
        with contextlib.closing(http.client.HTTPConnection(address)) as connection:
            connection.sock = accounts.connect(uid, address, host)
            connection.request(*request, headers={"Content-Type": "application/x-protobuf"})
            return connection.getresponse().status
    for request in (("GET", "/api/first-session"), ("POST", "/api/query", pb.Request(sessions={}).SerializeToString())):
        assert [status(uid, *request) for uid in (OWNER, 0, OUTSIDER)] == [200, 200, 403]


@pytest.mark.parametrize("options", AS_NOBODY)
def test_id_that_stands_for_unmapped_accounts_is_not_the_owners(serve, unshared, options):
    server = serve(command=unshared(options))
    for role in (pb.ROLE_CLIENT, pb.ROLE_AGENT):
        assert "user namespace does not map" in welcome(OUTSIDER, server.address, role).error.message


@pytest.mark.viewer
@pytest.mark.parametrize("options", AS_NOBODY)
def test_viewer_refuses_an_id_that_stands_for_unmapped_accounts(spawn, unshared, store, options):
    viewer = spawn(*unshared(options), "view", "--store", store, "--no-browser", "--listen", "127.0.0.1:0",
                   stdout=subprocess.PIPE, text=True)
    address = viewer.stdout.readline().split("//")[1].strip("/\n")
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.sock = accounts.connect(OUTSIDER, address)
        connection.request("GET", "/api/first-session")
        assert connection.getresponse().status == 403


def test_owner_gets_in_where_its_id_is_only_its_own(serve, command, unshared, home):
    home.chmod(0o777)
    as_nobody = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", *command(0))
    for owner, owners_command in ((NOBODY, as_nobody), (OWNER, unshared(["--map-root-user"])),
                                  (OWNER, unshared(["--map-current-user"]))):
        server = serve(command=owners_command)
        assert [admits(uid, server.address, pb.ROLE_CLIENT) for uid in (owner, OUTSIDER)] == [True, False]


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("options", AS_NOBODY)
def test_run_and_local_commands_need_no_id_of_their_own(command, unshared, store, options):
    heapwire = cli.Heapwire(unshared(options), HEAPWIRE_STORE=store)
    assert "Marked" in heapwire.record("sh", "-c", '"$0" mark here --store "$1"', *command(0), store).stdout
    assert heapwire.json("info")["complete"]
    heapwire("delete", 1)


@pytest.mark.parametrize("options", AS_NOBODY)
def test_agent_token_that_an_unmapped_account_planted_admits_nobody(serve, unshared, store, options):
    make_store(store, 0o1777)
    planted = store / f".agent-token-{NOBODY}"
    planted.write_text("a" * 32)
    planted.chmod(0o644)
    os.chown(planted, OUTSIDER, OUTSIDER)
    assert not admits(OUTSIDER, serve(command=unshared(options)).address, pb.ROLE_AGENT, "a" * 32)


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("options", AS_NOBODY)
def test_files_stay_private_where_the_folders_group_is_not_mapped(unshared, store, options):
    make_store(store, 0o2770)
    cli.Heapwire(unshared(options), HEAPWIRE_STORE=store).record("true")
    assert set(modes(store).values()) == {0o600}


def test_peer_is_judged_by_its_account_on_any_loopback_address(serve, command):
    """Two sockets may share a port, if their addresses differ."""
    server = serve(command=command(OWNER))
    host, port = server.address.split(":")
    with accounts.connect(OWNER, server.address) as owners, socket.socket() as others:
        os.fchown(others.fileno(), OUTSIDER, -1)
        others.bind(("127.0.0.9", owners.getsockname()[1]))
        others.connect((host, int(port)))
        assert Peer(others).hello(pb.ROLE_CLIENT).error.code == pb.ERROR_UNAUTHORIZED


@pytest.mark.parametrize("folder_mode, umask, file_mode, lock_mode", [
    (None, 0o000, 0o600, 0o600), (0o755, 0o022, 0o600, 0o600), (0o775, 0o002, 0o600, 0o600),
    (0o1777, 0o000, 0o600, 0o600), (0o2770, 0o077, 0o660, 0o660), (0o770, 0o022, 0o660, 0o660),
    (0o2750, 0o022, 0o640, 0o600),
], ids=lambda mode: "new" if mode is None else oct(mode))
def test_new_files_are_private_unless_the_folder_is_a_groups(serve, command, store, folder_mode, umask, file_mode,
                                                             lock_mode):
    if folder_mode:
        make_store(store, folder_mode)
    server = serve(command=command(OWNER), umask=umask)
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        data = ("1.heapwire", "1.heapwire-wal", "1.heapwire-shm", ".last-session-id", ".last-title-id")
        locks = ("1.heapwire.lock", ".title-1.lock")
        assert modes(store) == {**dict.fromkeys(data, file_mode), **dict.fromkeys(locks, lock_mode)}
        assert {path.stat().st_gid for path in store.iterdir() if path.stat().st_mode & 0o070} <= {TEAM}
    assert stat.S_IMODE(store.stat().st_mode) == (folder_mode or 0o700)


def test_exported_session_is_private_and_other_exports_follow_the_umask(serve, command, heapwire_of, home):
    record(serve(command=command(OWNER)))
    for kind in ("session", "csv"):
        heapwire_of(OWNER)("export", "--format", kind, "--output", home / kind, umask=0o022)
    assert modes(home) == {"store": 0o700, "session": 0o600, "csv": 0o644}


def test_what_root_records_in_a_users_store_is_that_users(serve, command, heapwire_of, store):
    make_store(store, 0o700)
    record(serve())
    assert heapwire_of(OWNER).json("info")["complete"]
    record(serve(command=command(OWNER)))


@pytest.mark.parametrize("mode", [0o2770, 0o770], ids=oct)
def test_group_shares_live_abandoned_and_ended_sessions(serve, command, heapwire_of, store, mode):
    make_store(store, mode)
    server, member = serve(command=command(OWNER)), heapwire_of(MEMBER)
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        assert member.json("rename", 1, "boss")["live"]
        assert [title["session_id"] for title in member.json("titles")["titles"]] == [1]
        server.kill()
    info = member.json("info")
    assert (info["name"], info["end_cause"]) == ("boss", "collector_crashed")
    record(serve(command=command(MEMBER)))
    heapwire_of(OWNER)("rename", 2, "mine")
    member("delete", 1)
    assert "permission denied" in heapwire_of(OUTSIDER)("sessions", status=3).stderr


def test_group_that_may_only_read_gets_ended_sessions_and_changes_nothing(serve, command, heapwire_of, store):
    make_store(store, 0o2750)
    server, member = serve(command=command(OWNER)), heapwire_of(MEMBER)
    record(server)
    assert member.json("info")["complete"]
    assert "permission denied" in member("delete", 1, status=3).stderr
    with FakeAgent(server.address) as agent:
        agent.begin("level")
        assert "still being recorded" in member("stop", 2, status=3).stderr


def test_forwarding_gives_a_group_no_file_that_it_cannot_read(serve, command, store):
    make_store(store, 0o2770)
    server = serve(command=command(OWNER))
    record(server, "private")
    (store / "1.heapwire").chmod(0o600)
    with FakeAgent(server.address) as agent, Peer(accounts.connect(MEMBER, server.address)) as member:
        agent.begin("shared")
        token = (store / "2.heapwire.lock").read_text().split()[1]
        assert not member.hello(pb.ROLE_CLIENT, token, forwarded=True).HasField("error")
        member.send(pb.Request(id=1, session="1", info={}))
        assert member.receive(pb.Response).error.code == pb.ERROR_UNAUTHORIZED
    with Client(server.address) as owner:
        assert owner.ask(session="1", info={}).sessions[0].name == "private"
