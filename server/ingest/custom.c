/* The rules of custom allocators. */
#include <inttypes.h>

#include "server/base/numbers.h"
#include "server/ingest/model.h"

enum { EXTRA_ID, EXTRA_USER_DATA };

static int allocate(struct model *m, uint32_t allocator, const struct event *e, struct heapwire_error *err)
{
    struct spans *spans = &m->spans.items[allocator];
    struct range range = {.start = e->address, .end = add_capped(e->address, e->size)};
    TRY(spans_take_range(spans, range.start, range.end, &m->taken, err));
    taken_record(&m->taken, &m->recorder, &e->origin, allocator, RECORD_SUPERSEDED, e->extras[EXTRA_USER_DATA]);
    for (size_t i = 0; i < m->taken.count; i++)
        TRY(superseded_add(&m->superseded, allocator, &m->taken.items[i], &e->origin, err));
    m->counts.superseded += m->taken.count;
    m->counts.custom_superseded += m->taken.count;

    struct span span = {.address = range.start, .end = range.end, .size_bytes = range.end - range.start};
    span.ref = recorder_allocate(&m->recorder, &e->origin, allocator, span.address, span.size_bytes,
                                 e->extras[EXTRA_USER_DATA]);
    return spans_add(spans, &span, &range, span.size_bytes ? 1 : 0, err);
}

static void record_claim(struct model *m, uint32_t allocator, const struct claim *claim, const struct event *e)
{
    const struct taken *t = &claim->taken;
    m->counts.superseded -= claim->range_count;
    m->counts.custom_superseded -= claim->range_count;
    m->counts.late_frees += claim->range_count;
    recorder_release(&m->recorder, &e->origin, allocator, t->from.ref, RECORD_LATE | RECORD_PART | RECORD_LEAVES,
                     t->address, t->size_bytes, e->extras[EXTRA_USER_DATA]);
}

/* Records what the free claims, and leaves in m->taken what was still live of that allocation. */
static int claim_late(struct model *m, uint32_t allocator, const struct event *e, uint32_t thread, bool *claims,
                      struct heapwire_error *err)
{
    struct origin claimer = e->origin;
    claimer.thread = thread;
    size_t owed_count = m->superseded.owed.count;
    for (;;) {
        struct claim claim;
        m->taken.count = 0;
        m->superseded.owed.count = owed_count;
        TRY(superseded_claim(&m->superseded, allocator, e->address, e->size, &claimer, &claim, err));
        *claims = claim.taken.from.ref.id != 0;
        if (claim.range_count) record_claim(m, allocator, &claim, e);
        if (claim.whole) TRY(spans_take_rest(&m->spans.items[allocator], &claim.taken.from, &m->taken, err));
        /* Otherwise the title did free that allocation in parts, and this free is of another. */
        if (!*claims || claim.range_count || m->taken.count || claim.owed_bytes == e->size) return 0;
    }
}

/* thread is 0 for a free that is owed, which may claim what any thread superseded. */
static int release_once(struct model *m, uint32_t allocator, const struct event *e, uint32_t thread,
                        struct heapwire_error *err)
{
    struct spans *spans = &m->spans.items[allocator];
    struct span newest;
    bool claims;
    TRY(claim_late(m, allocator, e, thread, &claims, err));
    if (!claims) {
        if (e->size)
            TRY(spans_take_range(spans, e->address, add_capped(e->address, e->size), &m->taken, err));
        else if (spans_newest_at(spans, e->address, &newest))
            TRY(spans_take_rest(spans, &newest, &m->taken, err));
        if (thread && !m->taken.count) {
            m->counts.unmatched_frees++;
            unmatched_add_free(&m->unmatched, &m->recorder, &e->origin, allocator, e->size);
        }
    }
    taken_record(&m->taken, &m->recorder, &e->origin, allocator, 0, e->extras[EXTRA_USER_DATA]);
    return 0;
}

static int release(struct model *m, uint32_t allocator, const struct event *e, struct heapwire_error *err)
{
    TRY(release_once(m, allocator, e, e->origin.thread, err));
    while (m->superseded.owed.count) {
        struct range owed = m->superseded.owed.items[--m->superseded.owed.count];
        struct event part = *e;
        part.address = owed.start;
        part.size = owed.end - owed.start;
        TRY(release_once(m, allocator, &part, 0, err));
    }
    return 0;
}

int custom_apply(struct model *m, const struct event *e, struct heapwire_error *err)
{
    if (e->extras[EXTRA_ID] > UINT16_MAX)
        return error_set(err, HEAPWIRE_EPROTO, "allocator id %" PRIu64 " is above 65535", e->extras[EXTRA_ID]);
    uint32_t allocator;
    TRY(recorder_allocator(&m->recorder, ALLOCATOR_CUSTOM, e->extras[EXTRA_ID], &allocator, err));
    if (allocator >= m->spans.count) TRY(array_extend(&m->spans, (size_t)allocator + 1, err));

    if (e->kind == EVENT(CUSTOM_ALLOC)) return allocate(m, allocator, e, err);
    if (e->kind == EVENT(CUSTOM_FREE)) return release(m, allocator, e, err);
    TRY(spans_take_all(&m->spans.items[allocator], &m->taken, err));
    taken_record(&m->taken, &m->recorder, &e->origin, allocator, 0, 0);
    return 0;
}
