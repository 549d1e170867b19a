"""Reads and forges session files by docs/file-format.md alone, with none of heapwire's code."""
import collections
import contextlib
import ctypes
import itertools
import math
import sqlite3
import struct
import zlib

from harness import paths

FIXTURE = paths.SOURCE / "tests" / "fixtures" / "format-1.heapwire"
MASK_64 = (1 << 64) - 1
CODES, NODES, SITES, TEXTS, SYMBOLS, FAR_FREES, CHECKPOINTS, SURVIVORS, OLDER_FREES = range(1, 10)
KEPT_ALLOCATIONS, HISTORY, ENDED, KEPT_FREES, EXTENTS = 10, 11, 15, 16, 17
# A letter per column: v for values, d for differences. Only a sampled session has the last four of a checkpoint.
LIST_COLUMNS = {CODES: "vd", NODES: "vd", SITES: "vdd", SYMBOLS: "ddvvvv", FAR_FREES: "ddddvv",
                CHECKPOINTS: "vvvvvvvv", SURVIVORS: "ddvd", OLDER_FREES: "dvdv", KEPT_ALLOCATIONS: "ddvdvdv",
                HISTORY: "d" + 12 * "v", ENDED: "d", KEPT_FREES: "ddvdvdvvdv", EXTENTS: "vdv"}
FREE, REUSED, PART, LEAVES, LATE, FAR, THREAD, DETAIL = 1, 2, 2, 4, 16, 32, 64, 128

Record = collections.namedtuple("Record", "kind id site size time_ns thread address detail")
Weight = collections.namedtuple("Weight", "count bytes count_variance bytes_variance")

zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_getFrameContentSize.restype = zstd.ZSTD_decompress.restype = zstd.ZSTD_compress.restype = ctypes.c_uint64


@contextlib.contextmanager
def opened(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        yield db


def columns_of(blob):
    columns = []
    while blob:
        size, = struct.unpack_from("<I", blob)
        packed, blob = blob[4:4 + size], blob[4 + size:]
        plain = ctypes.create_string_buffer(zstd.ZSTD_getFrameContentSize(packed, ctypes.c_size_t(size)) if size else 0)
        assert zstd.ZSTD_decompress(plain, ctypes.c_size_t(len(plain)), packed, ctypes.c_size_t(size)) == len(plain)
        columns.append(plain.raw)
    return columns


def blob_of(columns):
    blob = b""
    for plain in columns:
        packed = ctypes.create_string_buffer(len(plain) + 1000)
        size = zstd.ZSTD_compress(packed, ctypes.c_size_t(len(packed)), plain, ctypes.c_size_t(len(plain)), 1)
        blob += struct.pack("<I", size) + packed[:size]
    return blob


def varints(column):
    value = shift = 0
    for byte in column:
        value |= (byte & 0x7f) << shift
        shift += 7
        if byte < 0x80:
            yield value
            value = shift = 0


def moved(before, zigzag):
    return (before + (zigzag >> 1 ^ -(zigzag & 1))) & MASK_64


def checksum(*values):
    return zlib.crc32(b"".join(struct.pack("<q", value) if isinstance(value, int) else value for value in values))


def forge_checksums(db):
    db.create_function("crc", 6, checksum)
    db.execute("UPDATE blocks SET checksum = crc(number, record_count, allocation_count, first_ns, last_ns, summary)")
    db.execute("UPDATE chunks SET checksum = crc(list, id, row_count, low_id, high_id, position)")


def chunks(db, number):
    return db.execute("SELECT row_count, data FROM chunks JOIN chunk_data USING (id) WHERE list = ? ORDER BY id",
                      (number,)).fetchall()


def texts(db):
    return [""] + b"".join(columns_of(blob)[0] for _, blob in chunks(db, TEXTS)).decode().split("\0")[:-1]


def chunk_rows(number, row_count, blob):
    """A column that is left out gives None."""
    columns = [itertools.repeat(None) if not column else
               list(itertools.accumulate(varints(column), moved, initial=0))[1:] if form == "d" else varints(column)
               for form, column in zip(LIST_COLUMNS[number], columns_of(blob))]
    return itertools.islice(zip(*columns), row_count)


def rows(db, number):
    for row_count, blob in chunks(db, number):
        yield from chunk_rows(number, row_count, blob)


def escaped(column, long_column):
    rest = varints(long_column)
    return (byte + next(rest) if byte == 255 else byte for byte in column)


class Predictor:
    def __init__(self):
        self.ring, self.top, self.last = [0] * 8, 0, 0

    def push(self, address):
        self.top += 1
        self.ring[self.top % 8] = address

    def pop(self):
        self.top -= 1
        return self.ring[(self.top + 1) % 8]

    def step(self, zigzag):
        self.last = moved(self.last, zigzag)
        return (self.last << 4 | self.last >> 60) & MASK_64


class Lane:
    def __init__(self):
        self.last_site, self.predictors = 0, [Predictor() for _ in range(64)]

    def predictor(self, size):
        return self.predictors[min((size + 7) // 16, 63)]


def origins(columns):
    """Each record's kind, site, thread and lane."""
    threads = list(varints(columns[1]))
    sites, numbers, free_sites = (escaped(columns[i], columns[i + 1]) for i in (2, 6, 12))
    lanes = [Lane() for _ in range(16)]
    for kind in columns[16]:
        number = next(numbers) if len(threads) > 1 else 0
        lane = lanes[number % 16]
        site = moved(lane.last_site, next(free_sites if kind & FREE else sites))
        if not kind & FREE:
            lane.last_site = site
        yield kind, site, threads[number], lane


def format_1_origins(columns):
    sites, threads = escaped(columns[1], columns[8]), varints(columns[6])
    last_site, thread, lane = [0, 0], 0, Lane()
    for kind in columns[0]:
        site = last_site[kind & FREE] = moved(last_site[kind & FREE], next(sites))
        thread = next(threads) if kind & THREAD else thread
        yield kind, site, thread, lane


def block_records(blob, first_id, time_ns):
    columns = columns_of(blob)
    if columns[0]:
        sizes, targets, times = (escaped(columns[i], columns[i + 7]) for i in (2, 3, 4))
        free_sizes, addresses, details = sizes, varints(columns[5]), varints(columns[7])
    else:
        sizes, targets, times, free_sizes = (escaped(columns[i], columns[i + 1]) for i in (4, 8, 10, 14))
        addresses, details = varints(columns[18]), varints(columns[17])
    last_far_id, made = first_id, []
    for kind, site, thread, lane in (format_1_origins if columns[0] else origins)(columns):
        time_ns += next(times)
        detail = next(details) if kind & DETAIL else 0
        if not kind & FREE:
            number, size = first_id + len(made), next(sizes)
            address = lane.predictor(size).pop() if kind & REUSED else lane.predictor(size).step(next(addresses))
            made.append((number, size, address))
        elif kind & FAR:
            number = last_far_id = moved(last_far_id, next(targets))
            size, address = next(free_sizes), next(addresses) if kind & PART else None
        else:
            number, size, address = made[-1 - next(targets)]
            if kind & PART:
                size, address = next(free_sizes), next(addresses)
            else:
                lane.predictor(size).push(address)
        yield Record(kind, number, site, size, time_ns, thread, address, detail)


def kept_records(db):
    """What a folded session has of the records before its window: by id, each allocation before its frees."""
    frees = collections.defaultdict(list)
    for number, site, size, time_ns, thread, address, detail, kind, _, _ in sorted(rows(db, KEPT_FREES),
                                                                                   key=lambda row: row[8]):
        frees[number].append(Record(kind | FREE | FAR, number, site, size, time_ns, thread, address, detail))
    ended = {number for number, in rows(db, ENDED)}
    for row in sorted(rows(db, KEPT_ALLOCATIONS)):
        if row[0] not in ended:
            yield Record(0, *row)
            yield from frees[row[0]]


def history(db, position):
    """By site, up to that position: allocations, their bytes, frees, their bytes, live blocks and live bytes."""
    totals = collections.defaultdict(lambda: [0] * 6)
    for row_count, blob in db.execute("SELECT row_count, data FROM chunks JOIN chunk_data USING (id) "
                                      "WHERE list = ? AND position <= ?", (HISTORY, position)):
        for site, *figures in chunk_rows(HISTORY, row_count, blob):
            figures[4:6] = (zigzag >> 1 ^ -(zigzag & 1) for zigzag in figures[4:6])
            totals[site] = [total + figure for total, figure in zip(totals[site], figures)]
    return totals


def records(db):
    """All of them, or in a folded session those of the window."""
    is_folded = db.execute("SELECT count(*) FROM notes WHERE kind = 'requires' AND text = 'folded'").fetchone()[0]
    first_id = db.execute("SELECT next_id FROM window").fetchone()[0] if is_folded else 1
    for allocation_count, first_ns, blob in db.execute(
            "SELECT allocation_count, first_ns, data FROM blocks JOIN block_data USING (number) ORDER BY number"):
        yield from block_records(blob, first_id, first_ns)
        first_id += allocation_count


def weight(db, number, size):
    """What the heap allocation with this id stands for in a sampled session."""
    interval, seed = db.execute("SELECT interval_bytes, seed FROM sampling").fetchone()
    others = 1 / math.expm1(max(size, 1) / interval) if size < 700 * interval else 0
    fraction = ((seed + number * 0x9e3779b97f4a7c15 & MASK_64) >> 11) / 2**53
    count, x = 1 + math.floor(others + fraction), size / interval
    return Weight(count, size + math.floor(size * others + fraction), count * (count - 1),
                  math.floor(x * x * others * (1 + others) * max(x / 3.5, 1) * 65536 + 0.5))
