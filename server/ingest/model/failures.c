#include "server/ingest/model/failures.h"

#include <inttypes.h>

#define FAILED(name) HEAPWIRE__FAILED_ALLOCATOR__FAILED_##name

enum { EXTRA_ALLOCATOR, EXTRA_KEY };

static int find_allocator(const struct event *e, struct recorder *r, uint32_t *out, struct heapwire_error *err)
{
    uint64_t key = e->extras[EXTRA_KEY];
    switch (e->extras[EXTRA_ALLOCATOR]) {
    case FAILED(VIRTUAL): *out = ALLOCATOR_VIRTUAL; return 0;
    case FAILED(RESERVED): *out = ALLOCATOR_RESERVED; return 0;
    case FAILED(MAPPED): *out = ALLOCATOR_MAPPED; return 0;
    case FAILED(CUSTOM):
        if (key > UINT16_MAX) return error_set(err, HEAPWIRE_EPROTO, "allocator id %" PRIu64 " is above 65535", key);
        return recorder_allocator(r, ALLOCATOR_CUSTOM, key, out, err);
    default: *out = ALLOCATOR_HEAP; return key ? recorder_allocator(r, ALLOCATOR_HEAP_HANDLE, key, out, err) : 0;
    }
}

static uint64_t pair_of(struct site site)
{
    return (uint64_t)site.allocator << 32 | site.stack;
}

static int save(struct failure *f, struct store *store, struct heapwire_error *err)
{
    f->unsaved = false;
    return store_run(store, STMT_INSERT_FAILED_ALLOCATION, err,
                     VALUES(value_number(f->number), value_number(f->at.time_ns), value_number(f->at.position),
                            value_number(f->at.next_id), value_number(f->site.allocator), value_number(f->size_bytes),
                            value_number(f->thread), value_number(f->site.stack), value_number(f->site.tag),
                            value_number(f->repeat)));
}

int failures_add(struct failures *f, const struct event *e, struct recorder *r, struct heapwire_error *err)
{
    uint32_t allocator;
    TRY(find_allocator(e, r, &allocator, err));
    struct site site = recorder_describe_site(r, allocator, e->origin.stack);
    uint64_t pair = pair_of(site), index_plus_1 = map_get(&f->latest_by_pair, pair);
    if (!index_plus_1) {
        TRY(array_push(&f->latest, err, (struct failure){0}));
        TRY(map_put(&f->latest_by_pair, pair, index_plus_1 = f->latest.count, err));
    }
    struct failure *latest = &f->latest.items[index_plus_1 - 1];
    bool is_queued = latest->unsaved;
    *latest = (struct failure){
        recorder_now(r, e->origin.time_ns), site, e->origin.thread, ++f->count, latest->repeat + 1, e->size, true};
    if (latest->repeat <= FIRST_FAILURES_KEPT) return save(latest, r->store, err);
    return is_queued ? 0 : array_push(&f->unsaved, err, index_plus_1 - 1);
}

int failures_flush(struct failures *f, struct store *store, struct heapwire_error *err)
{
    while (f->unsaved.count) TRY(save(&f->latest.items[f->unsaved.items[--f->unsaved.count]], store, err));
    return 0;
}

void failures_pass(struct failures *f, struct state_stream *s)
{
    STATE_PASS(s, f->count);
    uint64_t pair_count = state_number(s, f->latest.count);
    for (size_t i = 0; i < pair_count && state_is_sound(s); i++) {
        if (s->reads && array_push(&f->latest, &s->failure, (struct failure){0}) < 0) return;
        struct failure *latest = &f->latest.items[i];
        STATE_PASS(s, latest->site.allocator);
        STATE_PASS(s, latest->site.stack);
        STATE_PASS(s, latest->repeat);
        if (s->reads) map_put(&f->latest_by_pair, pair_of(latest->site), i + 1, &s->failure);
    }
}

void failures_free(struct failures *f)
{
    free(f->latest.items);
    map_free(&f->latest_by_pair);
    free(f->unsaved.items);
    *f = (struct failures){0};
}
