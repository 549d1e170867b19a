#include "server/ingest/superseded.h"

#include "server/base/numbers.h"

static const uint64_t CLAIM_WINDOW_NS = 10000000000U;

/* An arena that is reused without a reset supersedes one address again and again. A race leaves an entry per thread. */
enum { MAX_SEARCH_STEPS = 1024 };

/* A late free names either the superseded bytes or the allocation that they were part of. Where those start at
 * different addresses, the range has an entry under each. */
struct superseded_entry {
    struct taken taken;
    uint64_t key, older; /* The number of the entry before it with the same key, which may have been dropped. */
    uint64_t main;       /* The number of the range's first entry, whose `state` counts. */
    uint64_t time_ns;
    uint32_t allocator, thread;
    enum { OPEN, CLAIMED_AS_PART, CLOSED } state;
};

static uint64_t key_of(uint32_t allocator, uint64_t address)
{
    return address ^ mix_u64(allocator);
}

static struct superseded_entry *entry_at(const struct superseded *s, uint64_t number)
{
    return number > s->dropped_count ? &s->ring[number & (s->capacity - 1)] : NULL;
}

static void drop_old(struct superseded *s, uint64_t now_ns)
{
    while (s->dropped_count < s->added_count) {
        const struct superseded_entry *oldest = entry_at(s, s->dropped_count + 1);
        if (now_ns - oldest->time_ns <= CLAIM_WINDOW_NS &&
            s->added_count - s->dropped_count < SUPERSEDED_MAX_RANGES - 2)
            return;
        if (map_get(&s->newest, oldest->key) == ++s->dropped_count) map_remove(&s->newest, oldest->key);
    }
}

static int add_entry(struct superseded *s, struct superseded_entry entry, uint64_t address, struct heapwire_error *err)
{
    if (s->added_count - s->dropped_count == s->capacity) {
        uint64_t capacity = s->capacity ? s->capacity * 2 : 64;
        struct superseded_entry *ring = malloc(capacity * sizeof *ring);
        if (!ring) return error_no_memory(err);
        for (uint64_t n = s->dropped_count + 1; n <= s->added_count; n++) ring[n & (capacity - 1)] = *entry_at(s, n);
        free(s->ring);
        s->ring = ring;
        s->capacity = capacity;
    }
    entry.key = key_of(entry.allocator, address);
    entry.older = map_get(&s->newest, entry.key);
    s->ring[++s->added_count & (s->capacity - 1)] = entry;
    return map_put(&s->newest, entry.key, s->added_count, err);
}

int superseded_add(struct superseded *s, uint32_t allocator, const struct taken *taken, const struct origin *o,
                   struct heapwire_error *err)
{
    drop_old(s, o->time_ns);
    struct superseded_entry entry = {.taken = *taken,
                                     .main = s->added_count + 1,
                                     .time_ns = o->time_ns,
                                     .allocator = allocator,
                                     .thread = o->thread};
    TRY(add_entry(s, entry, taken->from.address, err));
    return taken->address == taken->from.address ? 0 : add_entry(s, entry, taken->address, err);
}

/* Lists the ranges under a key, newest first, and unlinks the closed ones that it passes. */
static size_t list_ranges(struct superseded *s, uint64_t key, struct superseded_entry *out[MAX_SEARCH_STEPS])
{
    size_t count = 0;
    struct superseded_entry *newer = NULL, *entry = entry_at(s, map_get(&s->newest, key));
    for (; entry && count < MAX_SEARCH_STEPS; entry = entry_at(s, entry->older)) {
        struct superseded_entry *main = entry_at(s, entry->main);
        bool is_open = main && main->state != CLOSED;
        if (is_open) out[count++] = main;
        if (is_open || !newer)
            newer = entry;
        else
            newer->older = entry->older;
    }
    return count;
}

int superseded_claim(struct superseded *s, uint32_t allocator, uint64_t address, uint64_t size_bytes,
                     const struct origin *o, struct claim *out, struct heapwire_error *err)
{
    *out = (struct claim){0};
    drop_old(s, o->time_ns);
    if (!s->newest.count) return 0;

    struct superseded_entry *ranges[MAX_SEARCH_STEPS], *first = NULL;
    size_t count = list_ranges(s, key_of(allocator, address), ranges);
    for (size_t i = count; i-- > 0 && !first;) {
        const struct taken *t = &ranges[i]->taken;
        bool is_open = ranges[i]->state == OPEN;
        if (ranges[i]->allocator != allocator || ranges[i]->thread == o->thread) continue;
        /* Size 0 names an allocation by its start, so never a part. */
        out->whole = t->from.address == address && (size_bytes ? size_bytes == t->from.size_bytes : is_open);
        if (out->whole || (is_open && t->address == address && t->size_bytes == size_bytes)) first = ranges[i];
    }
    if (!first) return 0;
    if (!out->whole) {
        first->state = CLAIMED_AS_PART;
        *out = (struct claim){.taken = first->taken, .range_count = 1};
        return 0;
    }

    out->taken = (struct taken){.from = first->taken.from, .address = UINT64_MAX};
    for (size_t i = 0; i < count; i++) {
        const struct taken *t = &ranges[i]->taken;
        if (t->from.ref.id != first->taken.from.ref.id) continue;
        if (ranges[i]->state == OPEN) {
            out->taken.address = min_u64(out->taken.address, t->address);
            out->taken.size_bytes += t->size_bytes;
            out->range_count++;
        } else if (size_bytes) {
            TRY(array_push(&s->owed, err, (struct range){.start = t->address, .end = t->address + t->size_bytes}));
            out->owed_bytes += t->size_bytes;
        }
        ranges[i]->state = CLOSED;
    }
    return 0;
}

void superseded_free(struct superseded *s)
{
    free(s->ring);
    free(s->owed.items);
    map_free(&s->newest);
    *s = (struct superseded){0};
}
