"""Writes the inputs that each fuzz target starts from, into FOLDER/TARGET.

    seeds.py FOLDER
"""
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness.fake_agent import FakeAgent, varint  # noqa: E402 (must follow the line above)
from harness.wire import frame, pb  # noqa: E402

PAGE = 4096


class Transcript(FakeAgent):
    """Keeps what it would have sent."""

    def __init__(self, os, **facts):
        process = pb.Process(path=b"/titles/game", arguments=[b"-x"], host=b"devkit", os=os, page_bytes=PAGE, **facts)
        self.sent = frame(pb.Hello(version=1, role=pb.ROLE_AGENT, process=process))

    def send(self, message):
        self.sent += frame(message)

    def command(self, name):
        return 1


def random_events(agent, rng, families, count):
    """Events on so few addresses that they meet."""
    stacks = [0, agent.stack(0x31, 0x10), agent.stack(0x62, 0x25, 0x10), agent.stack(0x10, (0, 1)),
              agent.stack((agent.module("lib.so", b"id"), 0x44), 0x10)]
    stacks += [agent.tagged(stacks[1], "a"), agent.tagged(stacks[1], "a", "b/c"), agent.tagged(0, "")]
    for _ in range(count):
        time_ns = agent.time_ns + rng.choice((0, 1, 100))
        where = {"stack": rng.choice(stacks), "thread": rng.randint(1, 2)}
        small, page, pages = rng.randint(1, 4) * 16, rng.randint(1, 6) * PAGE, rng.randint(1, 3) * PAGE
        arena = rng.randrange(4)
        choices = {
            "heap": [[(pb.EVENT_HEAP_ALLOC, small, rng.randrange(100), rng.choice(((), (1,), (0, 0, arena))))],
                     [(pb.EVENT_HEAP_FREE, small)], [(pb.EVENT_HEAP_DESTROY, 0, 0, (1,))],
                     [(rng.choice((pb.EVENT_ARENA_FREE, pb.EVENT_ARENA_FORGET)), 0, 0, (arena,))]],
            "custom": [[(pb.EVENT_CUSTOM_ALLOC, small, rng.randrange(40), (7, 1, arena))],
                       [(pb.EVENT_CUSTOM_FREE, small, rng.randrange(20), (7,))],
                       [(pb.EVENT_CUSTOM_FREE_ALL, 0, 0, (7, arena))]],
            "linux": [[(pb.EVENT_MMAP, page, pages, (rng.choice((0, 3)), rng.choice((0x22, 0x32, 0x2))))],
                      [(pb.EVENT_MUNMAP, page, pages)], [(pb.EVENT_MPROTECT, page, pages, (rng.choice((0, 3)),))],
                      [(pb.EVENT_MADVISE, page, pages, (4,))],
                      [(pb.EVENT_MREMAP_FROM, page, PAGE, (1,)),
                       (pb.EVENT_MREMAP_TO, rng.choice((page, 9 * PAGE)), pages, (1,))]],
            "windows": [[(pb.EVENT_VIRTUAL_ALLOC, page, pages, (4, rng.choice((0x1000, 0x2000, 0x3000)), 1))],
                        [(pb.EVENT_VIRTUAL_FREE, page, rng.choice((0, pages)), (rng.choice((0x4000, 0x8000)),))],
                        [(pb.EVENT_MAP_VIEW, page, pages, (2,))], [(pb.EVENT_UNMAP_VIEW, page)]],
        }
        for kind, *fields in rng.choice(choices[rng.choice(families)]):
            agent.event(kind, time_ns, *fields, **where)


def snapshot_seed(is_recorded):
    agent = Transcript("linux", is_recorded=is_recorded)
    agent.begin("seed", scan_pools=b"custom\n")
    stack = agent.stack(0x31, 0x10)
    agent.mmap(1, 8 * PAGE, 2 * PAGE, stack=stack)
    for number in range(4):
        agent.heap_alloc(2, PAGE + 64 * number, 48, stack=stack)
    for number in range(2):
        agent.custom_alloc(3, 7, 8 * PAGE + 16 * number, 16, stack=stack)
    agent.custom_free(4, 7, 8 * PAGE, stack=stack)
    region, root = pb.SnapshotRegion, pb.SnapshotRoot
    holders = [(False, ("root", 0)), (False, 0), (True, None), (True, 2), (False, None), (False, ("root", 1))]
    begin = agent.snapshot_begin(5)
    if is_recorded:
        blocks = [PAGE, 48 * 4, *[64, 48 * 4] * 3, 7 * PAGE - 3 * 64, 16 * 4 + 2, 16, 16 * 4 + 1]
        agent.send(pb.AgentMessage(own_blocks=pb.SnapshotBlocks(
            last=True, blocks=b"".join(map(varint, blocks)), mappings=bytes(varint(8 * PAGE) + varint(4 * PAGE)))))
    agent.snapshot_end(
        begin, holders, variables=bytes(varint(0x80)),
        pages=bytes(varint(PAGE) + varint(9 * PAGE + 1)),
        regions=[region(address=PAGE, size_bytes=PAGE, kind=region.KIND_HEAP, protection=3),
                 region(address=7 * PAGE, size_bytes=4 * PAGE, protection=3, name=b"name")],
        roots=[root(kind=root.KIND_GLOBAL, module=1), root(kind=root.KIND_MAPPING, address=8 * PAGE)])
    agent.goodbye()
    return agent.sent


def ingest_seeds():
    rng = random.Random(1)
    for families in (["heap"], ["custom"], ["linux"], ["windows"], ["heap", "custom", "linux", "windows"]):
        for variant in range(4):
            agent = Transcript("windows" if families == ["windows"] else "linux")
            agent.begin("seed", labels=[b"k=v"], late=variant == 1)
            agent.name_allocator(7, "pool")
            if variant == 2:
                hooked = [pb.FunctionSymbol(name=b"malloc", address=0x10)]
                agent.hooked_functions(pb.ModuleLoad(path=b"/titles/game", build_id=b"id"), hooked, hooked)
            for number in range(2):
                agent.mark(agent.time_ns, "a")
                agent.frame(agent.time_ns, number)
                agent.event(pb.EVENT_WAIT, agent.time_ns, size=5)
                random_events(agent, rng, families, 14)
                agent.alloc_failed(agent.time_ns, 99, rng.randrange(5), 7, stack=agent.tagged(agent.stack(0x10), "a"))
                agent.sample(agent.time_ns, 5000, 4000)
                agent.heartbeat(agent.time_ns)
                if variant == 1:
                    agent.gap(agent.time_ns, agent.time_ns + 5, 3)
                if variant == 3 and number == 0:
                    agent.send(pb.AgentMessage(notice=pb.Notice(text=b"notice")))
                if variant >= 2 and number == 0:
                    agent.send(pb.AgentMessage())
            if variant != 1:
                agent.goodbye()
            yield agent.sent
    yield from map(snapshot_seed, (False, True))


def function_seeds():
    symbols = [b"a::Pool<int, 4ul>::Alloc(char const*, size_t) const", b"<a::Pool as b::Heap>::alloc", b"take.isra.0",
               b"(anonymous namespace)::Pool::operator new(unsigned long)", b"?Alloc@Pool@@QEAAPEAX_K@Z",
               b"_RNvCs1_7___rustc12___rust_alloc", b"Pool::operator()[abi:cxx11](void (*)(std::uint8_t&))"]
    for path in (b"/titles/game", b"C:\\Game.exe"):
        for symbol in symbols:
            candidates = [pb.FunctionSymbol(name=name, address=0x10) for name in (symbol, b"Alloc")]
            yield pb.FindFunctions(module=pb.ModuleLoad(path=path), symbols=[b"malloc", b"__rust_alloc"],
                                   functions=[symbol, symbol[3:], b"Alloc"], candidates=candidates).SerializeToString()


def stored_frame(column):
    """A column as a zstd frame that is not compressed and has no checksum, so that mutations get past it."""
    body = struct.pack("<IBB", 0xFD2FB528, 0x20, len(column)) + struct.pack("<I", len(column) << 3 | 1)[:3] + column
    return struct.pack("<I", len(body)) + body


def block_seeds():
    def blobs(flags, row, columns):
        columns = [b"".join(map(varint, column)) if isinstance(column, list) else column for column in columns]
        yield bytes([flags]) + row + b"".join(bytes([len(column)]) + column for column in columns)
        yield bytes([flags | 1]) + row + b"".join(map(stored_frame, columns))

    # An allocation, its free, one that reuses the address, a part of that freed, and a far free.
    columns = [bytes([64, 1, 2 | 128, 7, 33]), [2, 4, 0, 0, 0], bytes([255, 255, 100, 255]), [0, 0, 3], [0, 1, 2, 3, 4],
               [0x200, 0x1000], [1], [1 << 63], [], [45, 45, 1 << 40], [], []]
    yield from blobs(0x30, struct.pack("<4HIH", 4, 2, 9, 100, 10, 3), columns)
    # The same in today's columns, by two threads.
    columns = [[], [1, 2], [2, 0], [], bytes([255, 255]), [45, 45], [0, 1, 0, 0, 1], [], [0, 0, 3], [], [0, 1, 2, 3, 4],
               [], [4, 0, 0], [], bytes([100, 255]), [1 << 40], bytes([0, 1, 2 | 128, 7, 33]), [1 << 63],
               [0x200, 0x1000]]
    yield from blobs(0x30, struct.pack("<4HIH", 4, 2, 9, 100, 10, 3), columns)
    columns = [[], [1], [0], [], [8], [], [], [], [0], [], [1], [], [0], [], [], [], [0, 1], [], [2]]
    yield from blobs(0x3c, struct.pack("<4HIH", 16383, 0, 0, 0, 0, 1), columns)
    columns = [[0, 1], [0], [8], [0], [1], [2]] + [[]] * 6
    yield from blobs(0x3c, struct.pack("<4HIH", 16383, 0, 0, 0, 0, 1), columns)
    for list_index in range(8):
        yield from blobs(list_index << 4 | 2, struct.pack("<I", 3), [[1, 300, 0]] * 6)


def session_seeds():
    rng = random.Random(1)
    for choice in range(24):
        unsummarized = bytes([0, 1, 4, 1, 0, 0]) * (choice % 2 == 0)
        yield struct.pack("<H", choice) + unsummarized + bytes([choice % 12]) + rng.randbytes(5)


def unit_seeds():
    for text in ("1.5s 250ms 80us 12ns 2m30s 1h2min 1:30 1:02:03.5 3 -5s start end peak frame:12 mark:a#3 4096 64KiB "
                 "failure:2 1.5GiB 200MB 15.9eib 18446744073709551615 7\u00b5s").split():
        yield text.encode()


def pe_seeds():
    with tempfile.NamedTemporaryFile(suffix=".dll") as image:
        subprocess.run(["clang++", "--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-O1", "-shared", "-nostdlib",
                        "-Wl,-e,probe", Path(__file__).parents[1] / "server/symbols/fixtures/windows.cpp",
                        "-o", image.name], check=True)
        yield Path(image.name).read_bytes()
    # A PDB's header, the map of its directory, the directory, and one block that serves as two streams.
    blocks = [b"Microsoft C/C++ MSF 7.00\r\n\x1aDS\0\0\0" + struct.pack("<6I", 512, 1, 4, 28, 0, 1),
              struct.pack("<I", 2), struct.pack("<7I", 4, 0, 28, 0, 64, 3, 3), bytes(range(64))]
    yield b"".join(block.ljust(512, b"\0") for block in blocks)


def recording_seeds():
    chunks = (Path(__file__).parents[1] / "fixtures/recording-1.hwr").read_bytes()[128:2000]
    for state in range(4):
        yield bytes([state]) + chunks
        yield bytes([4 | state]) + 2 * (struct.pack("<HB", 14, 1) + 2 * (struct.pack("<I", 3) + b"abc"))


def main(folder):
    targets = {"ingest": ingest_seeds, "blocks": block_seeds, "session": session_seeds, "units": unit_seeds,
               "pe": pe_seeds, "functions": function_seeds, "recording": recording_seeds}
    for target, seeds in targets.items():
        Path(folder, target).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            Path(folder, target, f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
