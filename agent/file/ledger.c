#include "agent/file/ledger.h"

#include "proto/wire/hook_spec.h"
#include "proto/wire/varint.h"

enum { LOOKAHEAD = 8 };

/* One thread's events as they are read. */
struct run {
    struct sent_event next;
    const uint8_t *kinds, *kinds_end, *times, *addresses, *sizes, *extras;
    uint64_t address;
    unsigned shift;
    const uint8_t *addresses_ahead, *addresses_end; /* Of the blocks whose slots are being fetched. */
    uint64_t address_ahead;
};

static inline void look_ahead(const struct ledger *l, struct run *r)
{
    if (r->addresses_ahead >= r->addresses_end) return;
    r->address_ahead += zigzag_decode(varint_get(&r->addresses_ahead));
    live_heap_prefetch(&l->heap, r->address_ahead << r->shift);
}

/* Returns false at the end of the run. */
static inline bool advance(const struct ledger *l, struct run *r)
{
    if (r->kinds == r->kinds_end) return false;
    struct sent_event *e = &r->next;
    unsigned kind = *r->kinds++;
    e->kind = kind & WIRE_KIND_MASK;
    e->time_ns += varint_get_small(&r->times);
    r->address += zigzag_decode(varint_get(&r->addresses));
    e->address = r->address << r->shift;
    e->size_bytes = wire_has_size(kind) ? varint_get_small(&r->sizes) : 0;
    memset(e->extras, 0, sizeof e->extras);
    for (unsigned i = 0; i < kind >> WIRE_KIND_BITS; i++) {
        uint64_t extra = varint_get(&r->extras);
        if (i < SENT_EXTRAS) e->extras[i] = extra;
    }
    look_ahead(l, r);
    return true;
}

static bool start(const struct ledger *l, struct run *r, const Heapwire__EventRun *given)
{
    if (!given->kinds.len) return false;
    *r = (struct run){.next.thread = given->thread,
                      .kinds = given->kinds.data,
                      .kinds_end = given->kinds.data + given->kinds.len,
                      .times = given->times.data,
                      .addresses = given->addresses.data,
                      .sizes = given->sizes.data,
                      .extras = given->extras.data,
                      .shift = given->address_shift,
                      .addresses_ahead = given->addresses.data,
                      .addresses_end = given->addresses.data + given->addresses.len};
    for (int i = 0; i < LOOKAHEAD; i++) look_ahead(l, r);
    return advance(l, r);
}

static inline void apply(struct ledger *l, const struct sent_event *e)
{
    switch (e->kind) {
    case EVENT(HEAP_ALLOC):
        if (!l->heap.has_failed) live_heap_allocate(&l->heap, e);
        live_pools_note_use(&l->pools, e);
        break;
    case EVENT(HEAP_FREE): live_heap_free(&l->heap, e); break;
    case EVENT(HEAP_DESTROY):
    case EVENT(ARENA_FREE):
    case EVENT(ARENA_FORGET): live_heap_end_group(&l->heap, e); break;
    case EVENT(CUSTOM_ALLOC):
    case EVENT(CUSTOM_FREE):
    case EVENT(CUSTOM_FREE_ALL):
        if (l->scan_pools[0]) live_pools_apply(&l->pools, e);
        break;
    case EVENT(MMAP):
    case EVENT(MREMAP_TO):
    case EVENT(VIRTUAL_ALLOC):
    case EVENT(MAP_VIEW):
        live_pools_note_use(&l->pools, e);
        live_mappings_apply(&l->mappings, e);
        break;
    default: live_mappings_apply(&l->mappings, e); break;
    }
}

/* Whether the event frees what is live, or allocates what is not. */
static bool fits(const struct ledger *l, const struct sent_event *e)
{
    bool is_release = wire_is_release(e->kind);
    switch (e->kind) {
    case EVENT(HEAP_ALLOC):
    case EVENT(HEAP_FREE): return live_heap_has(&l->heap, e->address) == is_release;
    case EVENT(CUSTOM_ALLOC):
    case EVENT(CUSTOM_FREE): return !l->scan_pools[0] || live_pools_have(&l->pools, e) == is_release;
    case EVENT(MMAP):
    case EVENT(MUNMAP):
    case EVENT(MREMAP_FROM):
    case EVENT(MREMAP_TO):
    case EVENT(VIRTUAL_ALLOC):
    case EVENT(VIRTUAL_FREE):
    case EVENT(MAP_VIEW):
    case EVENT(UNMAP_VIEW): return live_mappings_have(&l->mappings, e) == is_release;
    default: return true;
    }
}

/* The queue is a binary heap by the time of each run's next event. */
static inline void sink(struct run **queue, size_t count, size_t at)
{
    struct run *run = queue[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && queue[child + 1]->next.time_ns < queue[child]->next.time_ns) child++;
        if (queue[child]->next.time_ns >= run->next.time_ns) break;
        queue[at] = queue[child];
    }
    queue[at] = run;
}

/* Of events that have the same time, one that fits comes first, as it does in the collector. */
static inline size_t choose(const struct ledger *l, struct run *const *queue, size_t count)
{
    uint64_t time_ns = queue[0]->next.time_ns;
    bool is_tied = (count > 1 && queue[1]->next.time_ns == time_ns) || (count > 2 && queue[2]->next.time_ns == time_ns);
    for (size_t i = 0; is_tied && i < count; i++)
        if (queue[i]->next.time_ns == time_ns && fits(l, &queue[i]->next)) return i;
    return 0;
}

/* Returns false if memory ran out. */
static bool add_events(struct ledger *l, const Heapwire__Events *events)
{
    if (!page_buffer_reserve(&l->runs, events->n_runs * (sizeof(struct run) + sizeof(struct run *)))) return false;
    struct run *runs = (struct run *)l->runs.bytes, **queue = (struct run **)(runs + events->n_runs);
    size_t count = 0;
    for (size_t i = 0; i < events->n_runs; i++)
        if (start(l, &runs[i], events->runs[i])) queue[count++] = &runs[i];
    for (size_t i = count / 2; i-- > 0;) sink(queue, count, i);
    while (count) {
        size_t at = choose(l, queue, count);
        apply(l, &queue[at]->next);
        if (!advance(l, queue[at])) queue[at] = queue[--count];
        if (at < count) sink(queue, count, at);
    }
    return !l->heap.has_failed && !l->mappings.ranges.has_failed && !l->mappings.remaps.has_failed &&
           !l->pools.blocks.has_failed;
}

static void choose_pools(struct ledger *l, ProtobufCBinaryData list)
{
    if (list.len && list.len < sizeof l->scan_pools) memcpy(l->scan_pools, list.data, list.len);
    for (struct pool_list_reader r = pool_list_read(l->scan_pools); pool_list_next(&r);) {
        size_t prefix_length = strlen("custom:"), id = 0;
        if (r.length == strlen("custom") && pool_list_starts_with(r.pool, r.length, "custom"))
            memset(l->is_scanned, true, sizeof l->is_scanned);
        if (!pool_list_starts_with(r.pool, r.length, "custom:")) continue;
        for (size_t i = prefix_length; i < r.length; i++) id = id * 10 + (size_t)(r.pool[i] - '0');
        l->is_scanned[id % LIVE_POOLS] = true;
    }
}

static void note_name(struct ledger *l, const Heapwire__AllocatorName *given)
{
    for (struct pool_list_reader r = pool_list_read(l->scan_pools); pool_list_next(&r);) {
        size_t same = 0;
        while (same < r.length && same < given->name.len &&
               pool_list_lower(r.pool[same]) == pool_list_lower((char)given->name.data[same]))
            same++;
        l->is_scanned[given->id % LIVE_POOLS] |= same == r.length && same == given->name.len;
    }
}

static bool tells_of_unseen_heap(const Heapwire__Notice *notice)
{
    size_t length = strlen(HOOK_SPEC_FAILURE);
    return notice->calls_unseen &&
           (notice->text.len < length || memcmp(notice->text.data, HOOK_SPEC_FAILURE, length) != 0);
}

void ledger_begin(struct ledger *l, const Heapwire__Process *process)
{
    l->mappings.page_bytes = process->page_bytes;
    l->has_other_malloc = process->has_other_malloc;
}

void ledger_note(struct ledger *l, const Heapwire__AgentMessage *message)
{
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN:
        l->misses_calls = message->begin->late || !(message->begin->kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP);
        if (message->begin->sample_bytes) ledger_abandon(l); /* Such a capture takes no snapshot. */
        choose_pools(l, message->begin->scan_pools);
        break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_EVENTS:
        if (!l->has_failed && !add_events(l, message->events)) ledger_abandon(l);
        break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_DEFINITIONS:
        for (size_t i = 0; i < message->definitions->n_allocator_names; i++)
            note_name(l, message->definitions->allocator_names[i]);
        break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GAP: l->has_gaps = true; break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_NOTICE: l->misses_calls |= tells_of_unseen_heap(message->notice); break;
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HOOKED_FUNCTIONS:
        l->has_other_malloc |= message->hooked_functions->n_heap != 0;
        break;
    default: break;
    }
}

void ledger_abandon(struct ledger *l)
{
    live_heap_release(&l->heap);
    live_mappings_release(&l->mappings);
    live_pools_release(&l->pools);
    page_buffer_release(&l->runs);
    l->has_failed = true;
}
