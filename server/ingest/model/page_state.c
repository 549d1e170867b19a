#include "server/ingest/model/page_state.h"

#include "proto/base/numbers.h"

struct range_map *page_state_layer(struct page_state *p, struct spans *spans, enum layer layer)
{
    switch (layer) {
    case LAYER_NO_ACCESS: return &p->no_access;
    case LAYER_DISCARDED: return &p->discarded;
    case LAYER_HUGE: return &p->huge;
    default: return &spans[layer].ranges;
    }
}

static int describe(struct page_state *p, struct spans *spans, struct range old, struct remap *out,
                    struct heapwire_error *err)
{
    uint64_t last = old.start; /* The last byte that is known. An old size of 0 asks for a second view of the first. */
    out->page_bytes = old.id;
    for (enum layer layer = LAYER_VIRTUAL; layer < LAYER_END; layer++) {
        const struct range *held;
        for (uint64_t start = old.start; (held = range_map_find(page_state_layer(p, spans, layer), start, old.end));) {
            struct range part = {.start = max_u64(start, held->start) - old.start, .id = held->id};
            start = min_u64(old.end, held->end);
            part.end = start - old.start;
            last = max_u64(last, start - 1);
            TRY(array_push(&out->layers[layer], err, part));
        }
    }
    /* Only a single mapping can grow. What it gains is like the rest, but nothing can have been put in it yet. */
    bool is_closed = range_map_find(&p->no_access, last, last + 1);
    for (enum layer layer = LAYER_VIRTUAL; layer < LAYER_END; layer++) {
        if (layer == LAYER_NO_ACCESS || layer == LAYER_DISCARDED || (layer == LAYER_VIRTUAL && is_closed)) continue;
        const struct range *held = range_map_find(page_state_layer(p, spans, layer), last, last + 1);
        if (!held) continue;
        struct range growth = {.start = old.end - old.start, .end = UINT64_MAX, .id = held->id};
        TRY(array_push(&out->layers[layer], err, growth));
    }
    return 0;
}

static uint64_t remap_memory_bytes(const struct remap *remap)
{
    uint64_t size_bytes = sizeof *remap;
    for (int i = 0; i < LAYER_END; i++) size_bytes += remap->layers[i].count * sizeof(struct range);
    return size_bytes;
}

int page_state_begin_remap(struct page_state *p, struct spans *spans, uint32_t thread, struct range old,
                           struct heapwire_error *err)
{
    remap_free(page_state_end_remap(p, thread));
    struct remap *remap = calloc(1, sizeof *remap);
    if (!remap) return error_no_memory(err);
    int rc = describe(p, spans, old, remap, err);
    if (rc == 0) rc = map_put(&p->remapping, thread, (uintptr_t)remap, err);
    if (rc == 0)
        p->remapping_bytes += remap_memory_bytes(remap);
    else
        remap_free(remap);
    return rc;
}

struct remap *page_state_end_remap(struct page_state *p, uint32_t thread)
{
    struct remap *remap = (struct remap *)(uintptr_t)map_get(&p->remapping, thread);
    map_remove(&p->remapping, thread);
    if (remap) p->remapping_bytes -= remap_memory_bytes(remap);
    return remap;
}

void remap_free(struct remap *remap)
{
    for (int i = 0; remap && i < LAYER_END; i++) free(remap->layers[i].items);
    free(remap);
}

static void pass_remap(struct remap *remap, struct state_stream *s)
{
    STATE_PASS(s, remap->page_bytes);
    for (enum layer layer = LAYER_VIRTUAL; layer < LAYER_END; layer++) {
        uint64_t count = state_number(s, remap->layers[layer].count), last_end = 0;
        for (size_t i = 0; i < count && state_is_sound(s); i++)
            if (!s->reads || array_push(&remap->layers[layer], &s->failure, (struct range){0}) == 0)
                range_pass(&remap->layers[layer].items[i], &last_end, s);
    }
}

static void read_remap(struct page_state *p, struct state_stream *s)
{
    uint32_t thread = (uint32_t)state_number(s, 0);
    if (!state_check(s, !map_get(&p->remapping, thread))) return;
    struct remap *remap = calloc(1, sizeof *remap);
    if (!remap || map_put(&p->remapping, thread, (uintptr_t)remap, &s->failure) < 0) {
        free(remap);
        (void)error_no_memory(&s->failure);
        return;
    }
    pass_remap(remap, s);
    p->remapping_bytes += remap_memory_bytes(remap);
}

void page_state_pass(struct page_state *p, struct state_stream *s)
{
    range_map_pass(&p->no_access, s);
    range_map_pass(&p->discarded, s);
    range_map_pass(&p->huge, s);
    state_map(s, &p->heap_stacks);
    uint64_t count = state_number(s, p->remapping.count);
    for (size_t i = 0; i < p->remapping.capacity; i++) {
        if (!p->remapping.slots[i].value) continue;
        state_number(s, p->remapping.slots[i].key);
        pass_remap((struct remap *)(uintptr_t)p->remapping.slots[i].value, s);
    }
    while (s->reads && count-- && state_is_sound(s)) read_remap(p, s);
}

uint64_t page_state_memory_bytes(const struct page_state *p)
{
    return range_map_memory_bytes(&p->no_access) + range_map_memory_bytes(&p->discarded) +
           range_map_memory_bytes(&p->huge) + p->remapping.capacity * sizeof(struct map_slot) + p->remapping_bytes;
}

void page_state_free(struct page_state *p)
{
    map_free(&p->heap_stacks);
    range_map_free(&p->no_access);
    range_map_free(&p->discarded);
    range_map_free(&p->huge);
    for (size_t i = 0; i < p->remapping.capacity; i++)
        remap_free((struct remap *)(uintptr_t)p->remapping.slots[i].value);
    map_free(&p->remapping);
    free(p->fresh.items);
    *p = (struct page_state){0};
}
