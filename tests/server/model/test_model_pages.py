"""Virtual memory and heaps on Windows, other page sizes, and the Linux calls that random ones seldom reach."""
import pytest

from harness.wire import pb

PAGE, BASE = 4096, 0x7ff000000000
COMMIT, RESERVE, DECOMMIT, RELEASE, RESET = 0x1000, 0x2000, 0x4000, 0x8000, 0x80000
NOACCESS, READONLY, READWRITE = 1, 2, 4
on_windows = pytest.mark.parametrize("title", [{"os": "windows"}], indirect=True, ids=["windows"])


def virtual_alloc(title, time_ns, page, page_count, kind, protection=READWRITE, form=0):
    title.event(pb.EVENT_VIRTUAL_ALLOC, time_ns, BASE + page * PAGE, page_count * PAGE, (protection, kind, form))


def virtual_free(title, time_ns, page, page_count, kind):
    title.event(pb.EVENT_VIRTUAL_FREE, time_ns, BASE + page * PAGE, page_count * PAGE, (kind,))


def calls(title, unfreed_only=False, **selection):
    """The flat list, with sizes in pages."""
    answer = title.ask(allocations={"virtual_calls": True, "unfreed_only": unfreed_only}, selection=selection)
    return [(row.allocator, row.size / PAGE, row.unfreed_bytes / PAGE, row.unfreed_reserved_bytes / PAGE)
            for row in answer.allocations]


@on_windows
def test_a_region_is_reserved_committed_decommitted_and_released_in_steps(title):
    virtual_alloc(title, 1, 0, 16, RESERVE, NOACCESS)
    virtual_alloc(title, 2, 2, 2, COMMIT)
    virtual_alloc(title, 3, 0, 8, COMMIT)  # Six new pages, on both sides of those two.
    virtual_alloc(title, 4, 0, 8, COMMIT)
    virtual_alloc(title, 4, 0, 16, RESET)
    virtual_free(title, 5, 3, 2, DECOMMIT)
    virtual_free(title, 6, 0, 0, DECOMMIT)
    virtual_free(title, 7, 0, 0, RELEASE)
    assert calls(title, at_time="5ns") == [("reserved", 16, 16, 16), ("virtual", 2, 2, 0), ("virtual", 6, 6, 0)]
    assert calls(title, at_time="6ns") == [("reserved", 16, 16, 16), ("virtual", 2, 1, 0), ("virtual", 6, 5, 0)]
    assert calls(title, True, at_time="7ns") == [("reserved", 16, 16, 16)]
    assert calls(title, True) == [] and title.counts() == (0, 0, 0)
    assert [(free.call, free.flags, free.address, free.size) for free in title.ask(show={"allocation_id": 3}).frees] \
        == [("VirtualFree", ["MEM_DECOMMIT"], BASE + 4 * PAGE, PAGE), ("VirtualFree", ["MEM_DECOMMIT"], BASE, 5 * PAGE)]


@on_windows
def test_a_call_counts_as_unfreed_while_its_reservation_remains(title):
    virtual_alloc(title, 1, 0, 4, RESERVE | COMMIT)
    virtual_alloc(title, 2, 16, 1, COMMIT)  # With no address given, Windows reserves too.
    virtual_free(title, 3, 0, 0, DECOMMIT)
    virtual_free(title, 4, 16, 0, RELEASE)
    virtual_free(title, 5, 32, 0, RELEASE)
    assert calls(title, True) == [("virtual", 4, 0, 4)]
    assert title.totals() == {"virtual": (2, 5 * PAGE, 0, 0), "reserved": (2, 5 * PAGE, 1, 4 * PAGE)}
    assert title.counts() == (1, 0, 0)


@on_windows
def test_flags_have_the_names_that_they_have_in_that_function(title):
    virtual_alloc(title, 1, 0, 4, RESERVE | 0x40000, NOACCESS, form=2)
    virtual_alloc(title, 2, 0, 4, RESERVE | COMMIT | 0x4000, READWRITE | 0x100, form=2)
    virtual_alloc(title, 3, 16, 1, RESERVE | 0x10, READONLY, form=1)
    assert [(row.call, row.flags) for row in title.ask(allocations={"virtual_calls": True}).allocations] == [
        ("VirtualAlloc2", ["MEM_RESERVE", "MEM_RESERVE_PLACEHOLDER", "PAGE_NOACCESS"]),
        ("VirtualAlloc2", ["MEM_RESERVE", "MEM_COMMIT", "MEM_REPLACE_PLACEHOLDER", "PAGE_READWRITE", "PAGE_GUARD"]),
        ("VirtualAllocEx", ["MEM_RESERVE", "0x10", "PAGE_READONLY"])]
    assert title.totals()["reserved"] == (2, 5 * PAGE, 2, 5 * PAGE) and title.counts() == (0, 0, 0)


@on_windows
def test_a_view_is_a_mapped_file_and_is_unmapped_by_its_address(title):
    title.event(pb.EVENT_MAP_VIEW, 1, BASE, PAGE + 1, (READONLY,))
    title.event(pb.EVENT_MAP_VIEW, 2, BASE + 2 * PAGE, PAGE, (READONLY,))
    title.event(pb.EVENT_UNMAP_VIEW, 3, BASE)
    assert title.totals() == {"mapped": (2, 3 * PAGE, 1, PAGE)}
    assert calls(title) == [] and calls(title, allocators=["mapped"]) == [("mapped", 2, 0, 0), ("mapped", 1, 1, 0)]


@on_windows
def test_heaps_add_up_to_the_heap_and_are_destroyed_one_by_one(title):
    stack = title.stack(0x10)
    for index in range(20_000):
        title.heap_alloc(1, 0x1000 + 16 * index, 3 if index % 2 else 5, heap=0xa0 if index % 2 else 0xb0, stack=stack)
    title.heap_free(2, 0x1000)
    title.event(pb.EVENT_HEAP_DESTROY, 3, extras=(0xa0,))
    title.event(pb.EVENT_HEAP_DESTROY, 3, extras=(0xc0,))
    assert title.totals() == {"heap": (20_000, 80_000, 9999, 49_995), "heap:0xa0": (10_000, 30_000, 0, 0),
                              "heap:0xb0": (10_000, 50_000, 9999, 49_995)}
    assert title.totals(allocators=["heap:0xa0"], at_time="3ns") == {"heap:0xa0": (10_000, 30_000, 10_000, 30_000)}
    [root] = title.json("tree")["roots"]
    assert [(node["heap"], node["unfreed_bytes"], node["children"][0]["name"]) for node in root["children"]] == \
        [("0xb0", 49_995, "game+0x10"), ("0xa0", 0, "game+0x10")]
    assert {row.allocator: (row.memory_usage, row.free_count, row.unfreed_count)
            for row in title.ask(counters={"bucket_count": 4}).counters} == {
        "heap": ([0, 80_000, 80_000, 79_995], [0, 0, 1, 10_000], [0, 9999, 0, 0]),
        "heap:0xa0": ([0, 30_000, 30_000, 30_000], [0, 0, 0, 10_000], [0, 0, 0, 0]),
        "heap:0xb0": ([0, 50_000, 50_000, 49_995], [0, 0, 1, 0], [0, 9999, 0, 0])}


@pytest.mark.parametrize("title", [{"page_bytes": 16384}], indirect=True)
def test_sizes_are_rounded_to_the_pages_of_the_title(title):
    title.mmap(1, BASE, 16385)
    title.munmap(2, BASE + 16384, 1)
    assert title.totals() == {"virtual": (1, 32768, 1, 16384), "reserved": (1, 32768, 1, 16384)}


@pytest.mark.parametrize("huge_bytes", [32 << 20, 512 << 20, 1 << 30])
def test_huge_pages_keep_their_size_through_a_move_and_are_discarded_only_whole(title, huge_bytes):
    moved = BASE + 8 * huge_bytes
    title.event(pb.EVENT_MMAP, 1, BASE, 1, (3, 0x40022, huge_bytes))
    title.event(pb.EVENT_MREMAP_FROM, 2, BASE, 1, (1,))
    title.event(pb.EVENT_MREMAP_TO, 2, moved, 2 * huge_bytes + 1, (1,))
    title.event(pb.EVENT_MADVISE, 3, moved, 2 * huge_bytes - PAGE, (4,))
    title.event(pb.EVENT_MPROTECT, 4, moved, 3 * huge_bytes, (0,))
    title.mmap(5, moved + huge_bytes, huge_bytes, protection=0, flags=0x32)
    title.event(pb.EVENT_MREMAP_FROM, 6, moved + huge_bytes, PAGE, (1,))
    title.event(pb.EVENT_MREMAP_TO, 6, BASE, PAGE, (1,))
    assert title.totals(at_time="5ns")["virtual"] == (2, 4 * huge_bytes, 1, 2 * huge_bytes)
    assert title.totals()["reserved"] == (3, 4 * huge_bytes + PAGE, 2, 3 * huge_bytes)


def test_linux_flags_have_their_names(title):
    title.mmap(1, BASE, PAGE, protection=0, flags=0x4022)
    title.event(pb.EVENT_MPROTECT, 2, BASE, PAGE, (5,))
    assert [row.flags for row in title.ask(allocations={"virtual_calls": True}).allocations] == \
        [["PROT_NONE", "MAP_PRIVATE", "MAP_ANONYMOUS", "MAP_NORESERVE"], ["PROT_READ", "PROT_EXEC"]]


def test_a_sort_by_flags_brings_like_calls_together(title):
    for index, protection in enumerate((3, 1, 3, 1)):
        title.mmap(1, BASE + index * PAGE, PAGE, protection=protection)
    rows = title.ask(allocations={"virtual_calls": True, "sort": "SORT_FLAGS"}).allocations
    assert [(row.address - BASE) // PAGE for row in rows] == [1, 3, 0, 2]


def test_one_call_that_decommits_scattered_pages_is_one_free(title):
    title.mmap(1, BASE, 4 * PAGE)
    title.event(pb.EVENT_MADVISE, 2, BASE, PAGE, (4,))
    title.event(pb.EVENT_MADVISE, 2, BASE + PAGE, PAGE, (20,))  # MADV_COLD
    title.event(pb.EVENT_MADVISE, 2, BASE + 2 * PAGE, PAGE, (4,))
    title.event(pb.EVENT_MPROTECT, 3, BASE, 4 * PAGE, (0,))
    assert title.frees(2) == [(3, BASE, 2 * PAGE, pb.Free.KIND_FREE)]


def test_a_shrink_over_a_file_and_other_pages_keeps_each(title):
    title.mmap(1, BASE, PAGE, flags=0x2)
    title.mmap(2, BASE + PAGE, 3 * PAGE)
    title.event(pb.EVENT_MREMAP_FROM, 3, BASE, 4 * PAGE, (0,))
    title.event(pb.EVENT_MREMAP_TO, 3, BASE, 3 * PAGE, (0,))
    assert {name: totals[3] for name, totals in title.totals().items()} == \
        {"mapped": PAGE, "virtual": 2 * PAGE, "reserved": 2 * PAGE}


def test_mremap_can_leave_the_old_pages_mapped(title):
    title.mmap(1, BASE, PAGE)
    title.event(pb.EVENT_MREMAP_FROM, 2, BASE, PAGE, (5,))
    title.event(pb.EVENT_MREMAP_TO, 3, BASE + 8 * PAGE, PAGE, (5,))
    assert calls(title) == [("virtual", 1, 1, 1)] * 2
