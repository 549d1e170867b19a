#include "agent/file/live_mappings.h"

#include "proto/wire/varint.h"

/* As the events have them, whatever OS this is. */
enum {
    LINUX_FIXED = 0x10,
    LINUX_ANONYMOUS = 0x20,
    LINUX_HUGE_PAGES = 0x40000,
    LINUX_NO_REPLACE = 0x100000,
    LINUX_HUGE_SHIFT = 26,
    LINUX_DO_NOT_UNMAP = 4,
    WINDOWS_PLACEHOLDERS = 3, /* To join or to keep them. */
    WINDOWS_COMMIT = 0x1000,
    WINDOWS_RESERVE = 0x2000,
    WINDOWS_REPLACE_PLACEHOLDER = 0x4000,
    WINDOWS_RELEASE = 0x8000,
};

/* A range's flags. The first is SnapshotBlocks.Owner. Above them is the log of the size of huge pages, or 0. */
enum { OF_HEAP = 1, OF_FILE = 2, FLAG_BITS = 2, COMMON_HUGE_BITS = 21 };

static struct live_range pages_of(const struct live_mappings *m, const struct sent_event *e, uint32_t flags)
{
    uint64_t huge_bytes = (uint64_t)1 << (flags >> FLAG_BITS);
    uint64_t low_bits = (huge_bytes > m->page_bytes ? huge_bytes : m->page_bytes) - 1;
    uint64_t start = e->address & ~(m->page_bytes - 1);
    uint64_t size_bytes = e->size_bytes ? ranges_end_of(e->address, e->size_bytes) - start : 0;
    uint64_t end = ranges_end_of(start, ranges_end_of(size_bytes, low_bits) & ~low_bits);
    return (struct live_range){start, end, .flags = flags, .made_start = start, .made_end = end};
}

static void clear(struct live_mappings *m, struct live_range pages)
{
    ranges_clear(&m->ranges, 0, pages.start, pages.end);
}

/* What is there already stays as it is. */
static void fill(struct live_mappings *m, struct live_range pages)
{
    for (struct live_range hole = pages; hole.start < pages.end;) {
        const struct live_range *held = ranges_find(&m->ranges, 0, hole.start, pages.end);
        uint64_t next = held ? held->end : pages.end;
        hole.end = held ? held->start : pages.end;
        if (hole.start < hole.end) ranges_insert(&m->ranges, hole);
        hole.start = next;
    }
}

static void replace(struct live_mappings *m, struct live_range pages)
{
    clear(m, pages);
    fill(m, pages);
}

static void clear_files(struct live_mappings *m, struct live_range pages)
{
    for (const struct live_range *held; (held = ranges_find(&m->ranges, 0, pages.start, pages.end));) {
        uint64_t end = held->end < pages.end ? held->end : pages.end;
        if (held->flags & OF_FILE) ranges_clear(&m->ranges, 0, pages.start, end);
        pages.start = end;
    }
}

static uint32_t owner_of(const struct sent_event *e)
{
    return e->extras[0] & WIRE_MAPPED_BY_HEAP ? OF_HEAP : 0;
}

static void linux_mmap(struct live_mappings *m, const struct sent_event *e)
{
    uint32_t given = (uint32_t)e->extras[1], huge_bits = e->extras[2] ? bits_highest(e->extras[2]) : 0;
    if (!huge_bits && given & LINUX_HUGE_PAGES)
        huge_bits = given >> LINUX_HUGE_SHIFT ? given >> LINUX_HUGE_SHIFT : COMMON_HUGE_BITS;
    struct live_range pages =
        pages_of(m, e, huge_bits << FLAG_BITS | (given & LINUX_ANONYMOUS ? 0 : OF_FILE) | owner_of(e));
    if ((given & (LINUX_FIXED | LINUX_NO_REPLACE | LINUX_ANONYMOUS)) == (LINUX_FIXED | LINUX_ANONYMOUS))
        clear_files(m, pages);
    else
        clear(m, pages);
    fill(m, pages);
}

static void linux_mremap_from(struct live_mappings *m, const struct sent_event *e)
{
    const struct live_range *old = ranges_find(&m->ranges, 0, e->address, ranges_end_of(e->address, e->size_bytes | 1));
    struct live_range remap = {e->thread, e->thread + (uint64_t)1, .flags = old ? old->flags & ~(uint32_t)OF_HEAP : 0};
    ranges_clear(&m->remaps, 0, remap.start, remap.end);
    if (old) ranges_insert(&m->remaps, remap);
    if (!(e->extras[0] & LINUX_DO_NOT_UNMAP)) clear(m, pages_of(m, e, remap.flags));
}

static void linux_mremap_to(struct live_mappings *m, const struct sent_event *e)
{
    const struct live_range *remap = ranges_find(&m->remaps, 0, e->thread, e->thread + (uint64_t)1);
    if (remap)
        replace(m, pages_of(m, e, remap->flags));
    else
        clear(m, pages_of(m, e, 0));
    ranges_clear(&m->remaps, 0, e->thread, e->thread + (uint64_t)1);
}

static void windows_allocate(struct live_mappings *m, const struct sent_event *e)
{
    struct live_range pages = pages_of(m, e, owner_of(e));
    if ((e->extras[1] & (WINDOWS_RESERVE | WINDOWS_REPLACE_PLACEHOLDER)) == WINDOWS_RESERVE) clear(m, pages);
    if (e->extras[1] & (WINDOWS_RESERVE | WINDOWS_COMMIT)) fill(m, pages);
}

/* Windows frees a whole region by its first address alone. */
static void windows_release(struct live_mappings *m, const struct sent_event *e, bool is_whole)
{
    struct live_range pages = pages_of(m, e, 0);
    const struct live_range *region = is_whole ? ranges_made_at(&m->ranges, 0, pages.start) : NULL;
    if (is_whole) pages.end = region ? region->made_end : pages.start;
    clear(m, pages);
}

void live_mappings_apply(struct live_mappings *m, const struct sent_event *e)
{
    switch (e->kind) {
    case EVENT(MMAP): linux_mmap(m, e); break;
    case EVENT(MUNMAP): clear(m, pages_of(m, e, 0)); break;
    case EVENT(MREMAP_FROM): linux_mremap_from(m, e); break;
    case EVENT(MREMAP_TO): linux_mremap_to(m, e); break;
    case EVENT(VIRTUAL_ALLOC): windows_allocate(m, e); break;
    case EVENT(VIRTUAL_FREE):
        if ((e->extras[0] & (WINDOWS_RELEASE | WINDOWS_PLACEHOLDERS)) == WINDOWS_RELEASE)
            windows_release(m, e, !e->size_bytes);
        break;
    case EVENT(MAP_VIEW): replace(m, pages_of(m, e, OF_FILE)); break;
    case EVENT(UNMAP_VIEW): windows_release(m, e, true); break;
    default: break;
    }
}

bool live_mappings_have(const struct live_mappings *m, const struct sent_event *e)
{
    return ranges_find(&m->ranges, 0, e->address, ranges_end_of(e->address, e->size_bytes ? e->size_bytes : 1));
}

void live_mappings_list(const struct live_mappings *m, struct listed *out)
{
    for (const struct live_range *r = NULL; (r = ranges_next(&m->ranges, r));)
        *out++ = (struct listed){r->start, (r->end - r->start) << 1 | (r->flags & OF_HEAP)};
}

void live_mappings_release(struct live_mappings *m)
{
    ranges_release(&m->ranges);
    ranges_release(&m->remaps);
}
