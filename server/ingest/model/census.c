#include "server/ingest/model/census.h"

enum { STEP_BLOCKS = 16384, STEP_BUCKETS = 8192, LIST_BLOCKS = 65536 };

void census_begin(struct census *c, struct model *m)
{
    *c = (struct census){.watch = {.next = m->recorder.watches, .end_id = m->recorder.block.next_id}};
    m->recorder.watches = &c->watch;
}

void census_leave(struct census *c, struct model *m)
{
    for (struct watch **link = &m->recorder.watches; *link; link = &(*link)->next) {
        if (*link != &c->watch) continue;
        *link = c->watch.next;
        return;
    }
}

struct step {
    struct census *census;
    size_t count;
};

static int add_met(struct census *c, struct live_block block, struct heapwire_error *err)
{
    if (!c->met.count || c->met.items[c->met.count - 1].count == LIST_BLOCKS) {
        TRY(array_push(&c->met, err, (struct census_list){0}));
        if (c->met.count > 1) TRY(array_reserve(&c->met.items[c->met.count - 1], LIST_BLOCKS, err));
    }
    return array_push(&c->met.items[c->met.count - 1], err, block);
}

static void meet(void *step, struct live_block block)
{
    struct step *s = step;
    struct watch *w = &s->census->watch;
    s->count++;
    if (block.id < w->end_id && !w->failure.code) add_met(s->census, block, &w->failure);
}

static void meet_split(void *census, struct live_block block)
{
    struct census *c = census;
    if (block.id < c->watch.end_id && !c->watch.failure.code) (void)array_push(&c->splits, &c->watch.failure, block);
}

static void meet_ranges(struct step *s, struct model *m)
{
    struct census *c = s->census;
    for (; c->allocator < m->spans.count; c->allocator++, c->address = 0) {
        struct range_map *ranges = &m->spans.items[c->allocator].ranges;
        for (const struct range *r; c->address < UINT64_MAX && (r = range_map_find(ranges, c->address, UINT64_MAX));) {
            if (s->count++ >= STEP_BLOCKS) return;
            if (!r->split) meet(s, (struct live_block){r->id, r->start, r->end - r->start, r->site});
            c->address = r->end;
        }
    }
}

int census_step(struct census *c, struct model *m, struct heapwire_error *err)
{
    struct step s = {c, 0};
    TRY(heap_list_give_back(&m->listed_heap, &m->heap, err));
    if (c->heap_hash < HEAP_HASH_END)
        c->heap_hash = heap_table_visit_some(&m->heap, c->heap_hash, STEP_BUCKETS, meet, &s);
    if (c->heap_hash == HEAP_HASH_END) meet_ranges(&s, m);
    c->is_done = c->heap_hash == HEAP_HASH_END && c->allocator == m->spans.count;
    if (c->is_done) {
        for (size_t i = 0; i < m->spans.count; i++) spans_visit_splits(&m->spans.items[i], meet_split, c);
        census_leave(c, m);
    }
    return c->watch.failure.code ? (*err = c->watch.failure).code : 0;
}

/* Adds what was taken to c->splits, so that it has each allocation that has changed once, and `changed` its number. */
static int add_up_changed(struct census *c, struct map *changed, struct heapwire_error *err)
{
    for (size_t i = 0; i < c->splits.count; i++) TRY(map_put(changed, c->splits.items[i].id, i + 1, err));
    for (const struct live_block *part = c->watch.taken.items; part < array_end(&c->watch.taken); part++) {
        uint64_t number = map_get(changed, part->id);
        if (number) {
            c->splits.items[number - 1].left_bytes += part->left_bytes;
        } else {
            TRY(array_push(&c->splits, err, *part));
            TRY(map_put(changed, part->id, c->splits.count, err));
        }
    }
    return 0;
}

static void drop_changed(struct census_list *list, const struct map *changed)
{
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!map_get(changed, list->items[i].id)) list->items[count++] = list->items[i];
    list->count = count;
}

int census_finish(struct census *c, struct survivors *out, struct heapwire_error *err)
{
    struct map changed = {0};
    int rc = add_up_changed(c, &changed, err);
    for (size_t i = 0; i < c->met.count && changed.count; i++) drop_changed(&c->met.items[i], &changed);
    map_free(&changed);
    TRY(rc);
    TRY(array_push(&c->met, err, c->splits));
    c->splits = (struct census_list){0};

    TRY(survivors_begin(out, c->watch.end_id, err));
    for (const struct census_list *list = c->met.items; list < array_end(&c->met); list++)
        for (size_t i = 0; i < list->count; i++) survivors_count(out, list->items[i].id);
    TRY(survivors_make_room(out, err));
    while (c->met.count) {
        struct census_list *list = &c->met.items[--c->met.count];
        for (size_t i = 0; i < list->count; i++) survivors_place(out, list->items[i]);
        free(list->items);
    }
    return 0;
}

void census_free(struct census *c)
{
    for (size_t i = 0; i < c->met.count; i++) free(c->met.items[i].items);
    free(c->met.items);
    free(c->splits.items);
    free(c->watch.taken.items);
    *c = (struct census){0};
}
