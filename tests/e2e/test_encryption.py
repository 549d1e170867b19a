"""With a token the link is TLS, and nothing falls back to plain. docs/encryption.md is what these tests hold it to."""
import contextlib
import json
import re
import socket
import subprocess
import sys
import threading

import pytest

from harness import paths, tls, wait_until
from harness.cli import TIMEOUT_S, Heapwire, allocator, totals
from harness.fake_agent import FakeAgent
from harness.hosts import WORKSTATION_IP, make_hosts
from harness.wire import Client, Peer, frame, pb

TOKEN = "a-token-for-this-test"
MARK = "a-mark-of-no-secret-level"
HANDSHAKE = 22  # The type of a TLS record.

# Each of its processes ends with 1,000 blocks of 7 bytes unfreed.
TITLE = r"""
#include <heapwire.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* A title's own mbedTLS, of another mind. */
int mbedtls_ssl_handshake(void *ssl) { abort(); }
void *tls_calloc(size_t count, size_t size) { abort(); }

int main(int count, char **words)
{
    heapwire_mark("%s");
    if (count > 1 && fork() > 0) wait(NULL);
    for (long i = 1; i <= 100000; i++) {
        heapwire_alloc(1, (void *)(i * 16), 7, 0);
        if (i > 1000) heapwire_free(1, (void *)(i * 16), 7, 0);
    }
    return 0;
}
""" % MARK

# Its child lives until the test closes stdin, as it does itself.
CONFINED = r"""
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(getrandom), 0);
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(openat), 0);
    if (seccomp_load(filter) < 0) return 1;
    puts("confined");
    fflush(stdout);
    pid_t child = fork();
    free(malloc(1));
    getchar();
    int status = 0;
    if (child) wait(&status);
    return status != 0;
}
"""


@pytest.fixture(scope="module", params=["libheapwire.so", "libheapwire.a"])
def any_title(request, tmp_path_factory):
    return compile_title(tmp_path_factory, request.param)


@pytest.fixture(scope="module")
def title(tmp_path_factory):
    return compile_title(tmp_path_factory, "libheapwire.so")


def compile_title(tmp_path_factory, library):
    path = tmp_path_factory.mktemp("title") / "game"
    subprocess.run(["cc", "-w", "-rdynamic", f"-I{paths.SOURCE}/agent/include", "-x", "c", "-", "-x", "none",
                    paths.BUILD / "lib" / library, f"-Wl,-rpath,{paths.BUILD}/lib", "-pthread", "-ldl", "-o", path],
                   input=TITLE, text=True, check=True)
    return path


@pytest.fixture
def server(serve):
    return serve(token=TOKEN)


def run(title, address, token=TOKEN, *words, host=(), **env):
    """Returns what the agent has said."""
    return Heapwire((*host, title), HEAPWIRE_COLLECTOR=address, HEAPWIRE_TOKEN=token, **env)(*words).stderr


def ask(address, token=TOKEN, host=()):
    return Heapwire((*host, paths.HEAPWIRE), HEAPWIRE_COLLECTOR=address, HEAPWIRE_TOKEN=token)


def assert_recorded(cli, session="latest"):
    assert cli.json("wait", session)["complete"]
    assert allocator(cli.json("unfreed", session), "custom:1")["unfreed_bytes"] == 7000


def client_randoms(proxy):
    return re.findall(rb"\x16\x03\x03\x00.\x01\x00\x00.\x03\x03(.{32})", bytes(proxy.sent), re.S)


@contextlib.contextmanager
def answering(answer):
    """A false collector, which gives each peer these bytes. Gives its address, and a list of what each peer sent."""
    heard = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as peer, contextlib.suppress(ConnectionError):
                    heard.append(bytearray(peer.recv(1 << 16)))
                    peer.sendall(answer)
                    while part := peer.recv(1 << 16):
                        heard[-1] += part

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}", heard
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_token_prints_a_new_key_each_time(heapwire):
    tokens = {heapwire("token").stdout for _ in range(3)}
    assert len(tokens) == 3 and all(re.fullmatch(r"[0-9a-f]{64}\n", token) for token in tokens)


def test_neither_the_token_nor_a_mark_crosses_the_link(server, any_title):
    with tls.Proxy(server.address) as proxy:
        assert run(any_title, proxy.address) == ""
        assert_recorded(ask(proxy.address))
        assert [mark["name"] for mark in ask(proxy.address).json("info")["marks"]] == [MARK]
    assert len(proxy.sent) > 199_000
    for secret in TOKEN.encode(), bytes.fromhex(tls.key_options(TOKEN)[1]), MARK.encode(), bytes(any_title):
        assert secret not in proxy.sent and secret not in proxy.answered


def test_the_private_token_of_run_leaves_the_link_plain_and_the_proxy_would_show_a_mark(serve, title):
    server = serve()
    with tls.Proxy(server.address) as proxy:
        ask(proxy.address, None).record(title)
    assert MARK.encode() in proxy.sent
    assert_recorded(server.cli)


def test_bytes_may_come_one_at_a_time(server, program):
    with tls.Proxy(server.address, part_bytes=1) as proxy:
        ask(proxy.address).record(program("leak_on_request"), input="\n")
    answer = server.cli.json("unfreed", "--filter", "leak_blocks")
    assert (answer["complete"], allocator(answer, "heap")["unfreed_bytes"]) == (True, 100_000)


def test_a_link_that_is_slower_than_the_title_loses_nothing(server, program):
    """Far more than the sockets hold, so that sends end in the middle of a record."""
    with tls.Proxy(server.address, part_bytes=300) as proxy:
        printed = json.loads(ask(proxy.address).record(program("churn"), 700_000).stdout)
    answer = server.cli.json("unfreed", "--filter", "churn_allocate")
    assert answer["complete"] and totals(allocator(answer, "heap")) == totals(printed)


@pytest.mark.no_sanitizer
def test_a_title_that_has_given_up_random_bytes_can_reconnect_but_its_child_cannot_connect(server, spawn, tmp_path):
    subprocess.run(["cc", "-x", "c", "-", "-lseccomp", "-o", tmp_path / "game"], input=CONFINED, text=True, check=True)
    with tls.Proxy(server.address) as proxy:
        title = spawn(tmp_path / "game", stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                      text=True, env={"LD_PRELOAD": paths.AGENT, "HEAPWIRE_COLLECTOR": proxy.address,
                                      "HEAPWIRE_TOKEN": TOKEN, "HEAPWIRE_CHILDREN": 1})
        assert title.stdout.readline() == "confined\n"
        proxy.cut()
        wait_until(lambda: len(client_randoms(proxy)) == 2, "the title to connect again")
        assert "encryption needs random bytes" in title.communicate(timeout=TIMEOUT_S)[1]
        assert (title.returncode, server.cli.json("wait")["end_cause"]) == (0, "exit")
    assert len(set(client_randoms(proxy))) == 2


def test_a_forked_child_has_a_link_and_random_bytes_of_its_own(server, title):
    with tls.Proxy(server.address) as proxy:
        assert run(title, proxy.address, TOKEN, "fork", HEAPWIRE_CHILDREN=1) == ""
        assert_recorded(server.cli, "1")
        assert_recorded(server.cli, "2")
    assert len(client_randoms(proxy)) == len(set(client_randoms(proxy))) == 2


def test_a_changed_byte_breaks_the_link_and_the_session_goes_on_exact(server, title):
    with tls.Proxy(server.address, damage_at=100_000) as proxy:
        run(title, proxy.address)
        assert_recorded(server.cli)
    assert "cannot be decrypted" in server.log() and len(server.cli.json("sessions")["sessions"]) == 1


def test_openssl_is_a_client_and_an_agent_by_the_manual(server):
    with tls.client(server.address, TOKEN) as link, FakeAgent(link) as agent:
        session = agent.begin("through openssl")
    with tls.client(server.address, TOKEN, "-maxfraglen", "512") as link, Client(link) as client:
        assert client.sql("SELECT printf('%.*c', 900000, 'x')", session=str(session)) == [("x" * 900_000,)]


def test_openssl_reads_the_agents_hello_which_has_no_token(spawn, title):
    with tls.server(TOKEN) as (address, output):
        spawn(title, env={"HEAPWIRE_COLLECTOR": address, "HEAPWIRE_TOKEN": TOKEN}, stderr=subprocess.DEVNULL)
        lines = iter(output.readline, b"")
        assert next(line for line in lines if line.startswith(b"CIPHER is")).split()[-1].decode() == tls.SUITE
        next(line for line in lines if line.startswith(b"Secure Renegotiation"))
        hello = pb.Hello.FromString(output.read(int.from_bytes(output.read(4), "little")))
    assert (hello.role, hello.token, hello.process.path) == (pb.ROLE_AGENT, "", bytes(title))


@pytest.mark.parametrize("token, identity, options, cause", [
    (TOKEN + "x", "heapwire", (), "the token is wrong"),
    (TOKEN, "heapwire-forwarding", (), "the forwarding token is wrong"),
    (TOKEN, "someone", (), "identity"),
    (TOKEN, "heapwire", ("-tls1_2", "-cipher", "PSK-CHACHA20-POLY1305"), "no shared cipher"),
])
def test_only_the_token_with_forward_secrecy_gets_in(server, token, identity, options, cause):
    with tls.client(server.address, token, *options, identity=identity) as link:
        assert Peer(link).hello(pb.ROLE_CLIENT, TOKEN) is None
    wait_until(lambda: cause in server.log(), "the collector to say why")


def test_the_forwarding_key_admits_only_forwarded_requests(server, store):
    with FakeAgent(server.address, TOKEN) as agent:
        token = (store / f"{agent.begin()}.heapwire.lock").read_text().split()[1]
        for role, forwarded in (pb.ROLE_CLIENT, True), (pb.ROLE_CLIENT, False), (pb.ROLE_AGENT, True):
            with tls.client(server.address, token, identity="heapwire-forwarding") as link:
                welcome = Peer(link).hello(role, forwarded=forwarded, process=pb.Process(page_bytes=4096))
            assert welcome.HasField("error") != (role == pb.ROLE_CLIENT and forwarded)


def test_a_wrong_token_is_refused_for_good_and_both_sides_say_so(server, title):
    line, = run(title, server.address, "another-token-for-this-test").splitlines()
    assert "not recording" in line and "the token is wrong" in line and "another" not in line
    assert "the token is wrong" in ask(server.address, "another")("sessions", status=3).stderr
    assert server.cli.json("sessions")["sessions"] == []
    assert server.log().count("the token is wrong") == 2


def test_a_peer_with_a_token_does_not_go_plain_for_a_collector_without_one(serve, title):
    server = serve()
    assert "unset HEAPWIRE_TOKEN" in run(title, server.address)
    assert "unset HEAPWIRE_TOKEN" in ask(server.address)("sessions", status=3).stderr
    assert server.cli.json("sessions")["sessions"] == []
    assert "it has a token, and this collector has none" in server.log()


def test_a_token_in_the_shell_does_not_trouble_a_local_store(store, title):
    cli = Heapwire(HEAPWIRE_STORE=store, HEAPWIRE_TOKEN=TOKEN)
    cli.record(title)
    assert_recorded(cli)


def test_a_collector_from_before_encryption_is_to_be_updated(title):
    """It takes the first four bytes for a length."""
    error = pb.Error(code=pb.ERROR_LIMIT, message="a message of 197398 bytes is past the limit of 65536")
    with answering(frame(pb.Welcome(version=1, error=error))) as (address, heard):
        assert re.search("not recording.*too old.*update", run(title, address))
        assert re.search("too old.*update", ask(address)("sessions", status=3).stderr)
    assert len(heard) == 2


def test_a_false_collector_that_answers_in_plain_hears_only_the_start_of_a_handshake(title):
    orders = frame(pb.Welcome(version=1)) + frame(pb.AgentCommand(session_id=1))
    with answering(orders) as (address, heard):
        assert "did not answer as a collector does" in run(title, address)
        assert "does not speak" in ask(address)("sessions", status=3).stderr
    assert len(heard) >= 2
    for sent in filter(None, heard):
        assert sent[0] == HANDSHAKE and len(sent) == 5 + int.from_bytes(sent[3:5], "big") and TOKEN.encode() not in sent


@pytest.mark.parametrize("token, suite", [("another", tls.SUITE), (TOKEN, "PSK-CHACHA20-POLY1305")])
def test_a_false_collector_without_the_key_or_forward_secrecy_reads_nothing(title, token, suite):
    with tls.server(token, suite) as (address, output):
        assert run(title, address).startswith("heapwire: ")
        printed = output.read()
    assert b"ERROR" in printed and bytes(title) not in printed


@pytest.mark.parametrize("saved", ["{}\r", "\ufeff{}\r\n", " {}\t\n"], ids=ascii)
def test_a_token_is_the_same_however_it_was_saved(serve, title, saved):
    saved = saved.format(TOKEN)
    for server in serve(token=saved), serve(env={"HEAPWIRE_TOKEN": saved}):
        for token in TOKEN, saved:
            assert run(title, server.address, token) == ""
            ask(server.address, token)("sessions")
            Client(server.address, token).close()


def test_strangers_who_stall_in_the_handshake_keep_nobody_out(server, title):
    with tls.Proxy(server.address) as proxy:
        ask(proxy.address)("sessions")
    first_record = bytes(proxy.sent[:5 + int.from_bytes(proxy.sent[3:5], "big")])
    with contextlib.ExitStack() as strangers:
        for _ in range(300):
            stranger = strangers.enter_context(Peer(server.address)).socket
            stranger.sendall(first_record)
            assert stranger.recv(1)[0] == HANDSHAKE
        assert run(title, server.address) == ""
        assert_recorded(server.cli)


def test_a_handshake_is_bounded(server):
    with Peer(server.address) as stranger:
        body = b"\x01\x01\x00\x00".ljust(10_000, b"\0")  # The start of a ClientHello of 64 KiB.
        stranger.socket.sendall(2 * (b"\x16\x03\x03" + len(body).to_bytes(2, "big") + body))
        assert stranger.socket.recv(1) == b""
    assert "past the limit of 16384 bytes" in server.log()


def test_the_agent_exports_nothing_of_the_library_and_imports_nothing_for_it():
    def symbols(*options):
        lines = subprocess.run(["nm", *options], check=True, capture_output=True, text=True).stdout.splitlines()
        return {line.split()[-1].split("@")[0] for line in lines if " " in line}

    archive = paths.BUILD / "lib/libheapwire.a"
    visible = symbols("-D", paths.AGENT) | symbols("--extern-only", archive)
    assert not [name for name in visible if re.match("_?(mbedtls|psa|tls|sodium|crypto|randombytes)_", name)]
    assert not symbols("--undefined-only", archive) & {"pthread_mutex_init", "fopen", "printf", "rand", "time"}


class TestBeyondLoopback:
    PLAIN_HELLO = """
import socket, sys
with socket.create_connection(sys.argv[1].rsplit(":", 1)) as link:
    link.sendall(bytes.fromhex(sys.argv[2]))
    print(link.recv(1 << 16).hex())
"""

    @pytest.fixture
    def hosts(self, spawn):
        return make_hosts(spawn)

    @pytest.fixture
    def start(self, hosts, serve):
        return lambda host: serve(token=TOKEN, listen=f"{host}:0", command=(*hosts[0], paths.HEAPWIRE))

    def welcome(self, host, address, **hello):
        message = frame(pb.Hello(version=1, process=pb.Process(page_bytes=4096), **hello))
        done = subprocess.run([*host, sys.executable, "-c", self.PLAIN_HELLO, address, message.hex()], check=True,
                              capture_output=True, text=True, timeout=TIMEOUT_S)
        return pb.Welcome.FromString(bytes.fromhex(done.stdout)[4:])

    @pytest.mark.parametrize("wildcard", ["0.0.0.0", "[::]"])
    def test_a_plain_peer_is_told_to_update_but_gets_in_on_loopback(self, hosts, start, wildcard):
        port = start(wildcard).address.rsplit(":", 1)[1]
        for role, name in (pb.ROLE_AGENT, "the agent"), (pb.ROLE_CLIENT, "this client"):
            right, wrong, none = (self.welcome(hosts[1], f"{WORKSTATION_IP}:{port}", role=role, token=token).error
                                  for token in (TOKEN, "wrong", ""))
            assert right == wrong and right.code == none.code == pb.ERROR_UNAUTHORIZED
            assert f"update {name}" in right.message and "HEAPWIRE_TOKEN" in none.message
            assert not self.welcome(hosts[0], f"127.0.0.1:{port}", role=role, token=TOKEN).HasField("error")

    def test_the_example_client_keeps_its_token_to_itself(self, hosts, start, tmp_path):
        server = start(WORKSTATION_IP)
        subprocess.run(["protoc", f"--python_out={tmp_path}", f"-I{paths.SOURCE}/proto", "heapwire.proto"], check=True)
        example = Heapwire((*hosts[1], sys.executable, paths.SOURCE / "tools/examples/fetch_tree.py"),
                           HEAPWIRE_TOKEN=TOKEN, PYTHONPATH=tmp_path)
        assert "SSH tunnel" in example(server.address, status=3).stderr
        wait_until(lambda: "left without a Hello" in server.log(), "the collector to see it go")

    def test_a_private_token_does_not_work(self, hosts, start, title):
        server = start(WORKSTATION_IP)
        assert "must be encrypted" in run(title, server.address, f"heapwire-private:{TOKEN}", host=hosts[1])

    def test_a_short_token_is_refused_at_both_ends(self, hosts, start, title, store):
        short = "x" * 15
        refusal = ask(None, short, hosts[0])("serve", "--store", store, "--listen", "0.0.0.0:0", status=2).stderr
        assert "too short" in refusal and "heapwire token" in refusal
        server = start(WORKSTATION_IP)
        assert "too short" in run(title, server.address, short, host=hosts[1])
        assert "too short" in ask(server.address, short, hosts[1])("sessions", status=3).stderr
        assert "token is wrong" in ask(server.address, short + "x", hosts[1])("sessions", status=3).stderr

    def test_a_local_command_reaches_a_live_session_of_a_collector_that_is_not_on_loopback(
            self, hosts, start, spawn, program, store):
        server = start(WORKSTATION_IP)
        spawn(*hosts[1], "env", f"LD_PRELOAD={paths.AGENT}", program("leak_on_request"), env=server.agent_env,
              stdin=subprocess.PIPE)
        wait_until(lambda: server.cli.json("sessions")["sessions"], "the session to begin")
        local = Heapwire((*hosts[0], paths.HEAPWIRE), HEAPWIRE_STORE=store)
        local("mark", "latest", MARK)
        assert [mark["name"] for mark in local.json("info")["marks"]] == [MARK]
        assert "a client of this store" in server.log()
