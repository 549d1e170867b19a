#include "server/ingest/model/superseded.h"

#include "proto/base/numbers.h"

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
    enum { OPEN, CLAIMED_AS_PART, CLAIMED_IN_DOUBT, CLOSED } state;
};

static uint64_t key_of(uint32_t allocator, uint64_t address)
{
    return address ^ mix_u64(allocator);
}

static struct superseded_entry *entry_at(const struct superseded_ring *r, uint64_t number)
{
    return number > r->dropped_count ? &r->entries[number & (r->capacity - 1)] : NULL;
}

static void drop_old(struct superseded_ring *r, uint64_t now_ns)
{
    while (r->dropped_count < r->added_count) {
        const struct superseded_entry *oldest = entry_at(r, r->dropped_count + 1);
        if (now_ns - oldest->time_ns <= SUPERSEDED_WINDOW_NS &&
            r->added_count - r->dropped_count < SUPERSEDED_MAX_RANGES - 2)
            return;
        if (map_get(&r->newest, oldest->key) == ++r->dropped_count) map_remove(&r->newest, oldest->key);
    }
}

static int add_entry(struct superseded_ring *r, struct superseded_entry entry, uint64_t key, struct heapwire_error *err)
{
    if (!r->entries || r->added_count - r->dropped_count == r->capacity) {
        uint64_t capacity = r->capacity ? r->capacity * 2 : 64;
        struct superseded_entry *entries = malloc(capacity * sizeof *entries);
        if (!entries) return error_no_memory(err);
        for (uint64_t n = r->dropped_count + 1; n <= r->added_count; n++) entries[n & (capacity - 1)] = *entry_at(r, n);
        free(r->entries);
        r->entries = entries;
        r->capacity = capacity;
    }
    entry.key = key;
    entry.older = map_get(&r->newest, key);
    r->entries[++r->added_count & (r->capacity - 1)] = entry;
    return map_put(&r->newest, key, r->added_count, err);
}

int superseded_add(struct superseded *s, uint32_t allocator, const struct taken *taken, const struct origin *o,
                   struct heapwire_error *err)
{
    struct superseded_ring *r = &s->ranges;
    drop_old(r, o->time_ns);
    struct superseded_entry entry = {.taken = *taken,
                                     .main = r->added_count + 1,
                                     .time_ns = o->time_ns,
                                     .allocator = allocator,
                                     .thread = o->thread};
    TRY(add_entry(r, entry, key_of(allocator, taken->from.address), err));
    return taken->address == taken->from.address ? 0 : add_entry(r, entry, key_of(allocator, taken->address), err);
}

/* Lists the ranges under the free's address, newest first, and unlinks the closed ones that it passes. */
static size_t list_ranges(struct superseded *s, const struct late_free *f, struct superseded_entry **out,
                          size_t max_count)
{
    struct superseded_ring *r = &s->ranges;
    size_t count = 0;
    drop_old(r, f->time_ns);
    struct superseded_entry *newer = NULL, *entry = entry_at(r, map_get(&r->newest, key_of(f->allocator, f->address)));
    for (; entry && count < max_count; entry = entry_at(r, entry->older)) {
        struct superseded_entry *main = entry_at(r, entry->main);
        bool is_open = main && main->state != CLOSED;
        if (is_open) out[count++] = main;
        if (is_open || !newer)
            newer = entry;
        else
            newer->older = entry->older;
    }
    return count;
}

struct match superseded_find(struct superseded *s, const struct late_free *f)
{
    struct superseded_entry *ranges[MAX_SEARCH_STEPS];
    struct match match = {0};
    size_t count = list_ranges(s, f, ranges, MAX_SEARCH_STEPS);
    for (size_t i = count; i-- > 0;) {
        const struct taken *t = &ranges[i]->taken;
        bool is_open = ranges[i]->state == OPEN, starts_here = t->from.address == f->address;
        if (ranges[i]->allocator != f->allocator) continue;
        match.is_uncertain |= !f->size_bytes && starts_here && ranges[i]->state == CLAIMED_IN_DOUBT;
        if (match.whole || ranges[i]->thread == f->thread) continue;
        /* Size 0 names an allocation by its start, so never a part. */
        bool has_size = f->size_bytes == t->from.size_bytes || t->from.ref.id < f->stand_in_end_id;
        match.whole = starts_here && (f->size_bytes ? has_size : is_open || !f->trusts_parts);
        match.is_uncertain |= match.whole && match.entry && match.allocation_id != t->from.ref.id;
        if (match.whole || (!match.entry && is_open && t->address == f->address && t->size_bytes == f->size_bytes)) {
            match.entry = ranges[i];
            match.allocation_id = t->from.ref.id;
            match.allocation_bytes = t->from.size_bytes;
        }
    }
    return match;
}

struct claim superseded_claim_part(struct match match, bool in_doubt)
{
    match.entry->state = in_doubt ? CLAIMED_IN_DOUBT : CLAIMED_AS_PART;
    return (struct claim){.taken = match.entry->taken, .range_count = 1};
}

int superseded_claim_whole(struct superseded *s, const struct late_free *f, struct match match, struct claim *out,
                           struct heapwire_error *err)
{
    struct superseded_entry *ranges[MAX_SEARCH_STEPS];
    size_t count = list_ranges(s, f, ranges, MAX_SEARCH_STEPS);
    *out = (struct claim){.taken = {.from = match.entry->taken.from, .address = UINT64_MAX}};
    for (size_t i = 0; i < count; i++) {
        const struct taken *t = &ranges[i]->taken;
        if (t->from.ref.id != out->taken.from.ref.id) continue;
        if (ranges[i]->state == OPEN) {
            out->taken.address = min_u64(out->taken.address, t->address);
            out->taken.size_bytes += t->size_bytes;
            out->range_count++;
        } else if (f->size_bytes || !f->trusts_parts) {
            TRY(array_push(&s->owed, err, (struct range){.start = t->address, .end = t->address + t->size_bytes}));
            out->owed_bytes += t->size_bytes;
        }
        ranges[i]->state = CLOSED;
    }
    return 0;
}

bool superseded_awaits_free(struct superseded *s, const struct late_free *f)
{
    struct superseded_entry *range;
    return list_ranges(s, f, &range, 1);
}

bool superseded_overlaps(struct superseded *s, const struct late_free *f)
{
    struct superseded_ring *r = &s->ranges;
    drop_old(r, f->time_ns);
    uint64_t end = add_capped(f->address, f->size_bytes);
    for (uint64_t n = r->added_count; n > r->dropped_count && r->added_count - n < MAX_SEARCH_STEPS; n--) {
        const struct superseded_entry *entry = entry_at(r, n);
        const struct taken *t = &entry->taken;
        if (entry->main == n && entry->state == OPEN && entry->allocator == f->allocator &&
            entry->thread != f->thread && t->address < end && f->address < t->address + t->size_bytes)
            return true;
    }
    return false;
}

static void pass_entry(struct superseded_entry *e, uint64_t number, struct superseded_entry *last,
                       struct state_stream *s)
{
    struct taken *t = &e->taken;
    t->from.ref.id = state_step(s, t->from.ref.id, &last->taken.from.ref.id);
    t->from.address = state_step(s, t->from.address, &last->taken.from.address);
    e->time_ns = state_step(s, e->time_ns, &last->time_ns);
    STATE_PASS(s, t->from.ref.site);
    STATE_PASS(s, t->from.size_bytes);
    t->from.end = t->from.address + state_number(s, t->from.end - t->from.address);
    t->address = t->from.address + state_number(s, t->address - t->from.address);
    t->size_bytes = t->from.size_bytes - state_number(s, t->from.size_bytes - t->size_bytes);
    e->main = number - state_bounded(s, number - e->main, 1);
    STATE_PASS(s, e->allocator);
    STATE_PASS(s, e->thread);
    e->state = state_bounded(s, e->state, CLOSED);
}

void superseded_pass(struct superseded *s, uint64_t now_ns, size_t site_count, struct state_stream *state)
{
    struct superseded_ring *r = &s->ranges;
    struct superseded_entry last = {0};
    uint64_t dropped_count = r->dropped_count;
    while (dropped_count < r->added_count && now_ns - entry_at(r, dropped_count + 1)->time_ns > SUPERSEDED_WINDOW_NS)
        dropped_count++;
    dropped_count = state_bounded(state, dropped_count, INT64_MAX);
    uint64_t count = state_bounded(state, r->added_count - dropped_count, SUPERSEDED_MAX_RANGES);
    if (state->reads) r->added_count = r->dropped_count = dropped_count;
    for (uint64_t number = dropped_count + 1; number <= dropped_count + count && state_is_sound(state); number++) {
        struct superseded_entry e = state->reads ? (struct superseded_entry){0} : *entry_at(r, number);
        pass_entry(&e, number, &last, state);
        if (state->reads && state_check(state, e.taken.from.ref.site < site_count))
            add_entry(r, e, key_of(e.allocator, e.main == number ? e.taken.from.address : e.taken.address),
                      &state->failure);
    }
}

void superseded_free(struct superseded *s)
{
    free(s->ranges.entries);
    map_free(&s->ranges.newest);
    free(s->owed.items);
    *s = (struct superseded){0};
}
