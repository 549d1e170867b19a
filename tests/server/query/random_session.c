#include "tests/server/query/random_session.h"

#include <string.h>

#include "proto/wire/wire.h"
#include "tests/server/random.h"

const char *const allocator_names[ALLOCATORS] = {"heap", "heap:0x10", "heap:0x20", "custom:1", "custom:7"};
static const uint64_t allocator_keys[ALLOCATORS] = {0, 0x10, 0x20, 1, 7};

struct random_session m;

unsigned pick(uint64_t count)
{
    return (unsigned)(random_next(&m.random) % count);
}

static void make_allocation(struct scripted *e)
{
    int allocator = m.allocation_count < ALLOCATORS ? (int)m.allocation_count : (int)pick(ALLOCATORS);
    e->kind = allocator < HEAPS ? EVENT(HEAP_ALLOC) : EVENT(CUSTOM_ALLOC);
    e->extras[0] = allocator_keys[allocator];
    e->size = 1 + pick(pick(4) ? 64 : 4000);
    /* A heap often hands out the block that was freed last. */
    const struct call *last = m.free_count ? &m.frees[m.free_count - 1] : NULL;
    bool reuses = allocator < HEAPS && last && last->allocator < HEAPS;
    for (size_t i = 0; reuses && i < m.live_count; i++) reuses = m.live[i].event.address != last->event.address;
    e->address = reuses ? last->event.address : (m.allocation_count + 1) << 12;
    m.live[m.live_count++] = m.allocations[m.allocation_count] = (struct call){*e, m.allocation_count + 1, allocator};
    m.allocation_count++;
}

static void make_free(struct scripted *e)
{
    size_t index = pick(2) ? m.live_count - 1 : pick(m.live_count);
    struct call range = m.live[index], before = range, after = range;
    m.live[index] = m.live[--m.live_count];
    bool is_heap = range.allocator < HEAPS;
    before.event.size = is_heap || pick(2) ? 0 : pick(range.event.size);
    after.event.size = is_heap || pick(2) ? 0 : pick(range.event.size - before.event.size);
    e->kind = is_heap ? EVENT(HEAP_FREE) : EVENT(CUSTOM_FREE);
    e->extras[0] = is_heap ? 0 : allocator_keys[range.allocator];
    e->address = range.event.address + before.event.size;
    e->size = range.event.size - before.event.size - after.event.size;
    after.event.address = e->address + e->size;
    if (before.event.size) m.live[m.live_count++] = before;
    if (after.event.size) m.live[m.live_count++] = after;
    m.frees[m.free_count++] = (struct call){*e, range.id, range.allocator};
}

void make_session(uint64_t seed)
{
    memset(&m, 0, sizeof m);
    m.random = seed << 32;
    m.has_few_sites = seed % 2;
    struct scripted last = {.kind = EVENT(MARK)};
    for (size_t i = 0; i < EVENTS; i++) {
        struct scripted e = {.stack = pick(SCRIPT_STACKS), .tag = pick(SCRIPT_TAGS)};
        if (m.has_few_sites) e.stack = e.tag = pick(2);
        unsigned choice = i < ALLOCATORS ? 99 : i % 100 == 50 ? 0 : i % 100 == 60 ? 2 : pick(100);
        bool ties = choice >= 5 && last.kind != EVENT(MARK) && last.kind != EVENT(FRAME) && !pick(4);
        e.thread = ties ? last.thread : 1 + pick(SCRIPT_THREADS);
        e.time_ns = last.time_ns + (ties ? 0 : 1 + pick(pick(20) ? 4 : 400));
        if (choice < 2) {
            e.kind = EVENT(MARK);
            e.mark = "m";
            m.marks_ns[m.mark_count++] = e.time_ns;
        } else if (choice < 5) {
            e.kind = EVENT(FRAME);
            e.size = m.game_frame_count;
            m.game_frames_ns[m.game_frame_count++] = e.time_ns;
        } else {
            (choice < 52 && m.live_count ? make_free : make_allocation)(&e);
        }
        script_add(&m.script, last = e);
    }
    m.end_ns = last.time_ns + 1;
}

uint64_t left_bytes(const struct call *a, uint64_t time_ns)
{
    uint64_t bytes = a->event.time_ns < time_ns ? a->event.size : 0;
    EACH_FREE(f) bytes -= f->id == a->id && f->event.time_ns < time_ns ? f->event.size : 0;
    return bytes;
}

uint64_t last_free_ns(const struct call *a)
{
    uint64_t time_ns = 0;
    EACH_FREE(f) time_ns = f->id == a->id ? f->event.time_ns : time_ns;
    return time_ns;
}
