#include "server/ingest/resume/catalog.h"

#include "proto/wire/wire.h"
#include "server/ingest/state/state.h"

/* Each addition has the count of new tags and their fields, then the new tag nodes, each with its stack and tag, and a
 * 0. */
int catalog_save(const struct definitions *d, const struct recorder *r, struct catalog_extent *saved,
                 struct heapwire_error *err)
{
    while (saved->node_count < d->depths.count && d->depths.items[saved->node_count]) saved->node_count++;
    if (saved->node_count == d->depths.count && saved->tag_count == d->tags.sent.count) return 0;
    struct state_stream s = state_writer(r->store, STATE_TAGS);
    state_number(&s, d->tags.sent.count - saved->tag_count);
    for (; saved->tag_count < d->tags.sent.count; saved->tag_count++) {
        state_number(&s, d->tags.sent.items[saved->tag_count].id);
        state_number(&s, d->tags.sent.items[saved->tag_count].push_count);
    }
    for (uint32_t last_node = 0; saved->node_count < d->depths.count;) {
        if (d->depths.items[saved->node_count++]) continue;
        uint32_t node = (uint32_t)saved->node_count;
        struct site site = recorder_describe_site(r, 0, node);
        state_number(&s, node - last_node);
        state_number(&s, site.stack ? node - site.stack : 0);
        state_number(&s, site.tag);
        last_node = node;
    }
    state_number(&s, 0);
    return state_close(&s, err);
}

struct restoring {
    struct definitions *d;
    struct recorder *r;
    struct map tag_nodes; /* By tag << 32 | stack: the first node that stands for them. */
};

static int restore_allocator(struct recorder *r, struct cursor *c, struct arena *names)
{
    uint64_t id = cursor_number(c, 0), kind = cursor_number(c, 2);
    uint32_t found = (uint32_t)kind;
    if (kind == ALLOCATOR_CUSTOM || kind == ALLOCATOR_HEAP_HANDLE)
        TRY(recorder_allocator(r, kind, cursor_number(c, 3), &found, c->err));
    if (kind >= ALLOCATOR_KINDS || found != id) return store_damaged(r->store, c->err, "its allocators make no sense");
    struct allocator *a = &r->allocators.items[id].row;
    a->totals.count = cursor_number(c, 4);
    a->totals.bytes = cursor_number(c, 5);
    a->totals.unfreed_count = cursor_number(c, 6);
    a->totals.unfreed_bytes = cursor_number(c, 7);
    a->peak_bytes = cursor_number(c, 8);
    a->peak = (struct moment){cursor_number(c, 10), cursor_number(c, 11), cursor_number(c, 9)};
    if (cursor_is_null(c, 1) || a->name) return 0;
    a->name = strdup(cursor_text(c, 1, names));
    return a->name ? c->rc : error_no_memory(c->err);
}

static int restore_allocators(struct recorder *r, struct heapwire_error *err)
{
    struct arena names = {0};
    struct cursor c = store_query(r->store, STMT_SELECT_ALLOCATORS, err, NO_VALUES);
    while (cursor_next(&c)) c.rc = restore_allocator(r, &c, &names);
    arena_free(&names);
    return cursor_close(&c);
}

static int restore_variances(struct recorder *r, struct heapwire_error *err)
{
    struct allocator *rows = calloc(r->allocators.count, sizeof *rows);
    int rc = rows ? sampling_read_allocators(r->store, rows, r->allocators.count, err) : error_no_memory(err);
    for (size_t i = 0; rc == 0 && i < r->allocators.count; i++) {
        r->allocators.items[i].row.totals.variance = rows[i].totals.variance;
        r->allocators.items[i].row.peak_variance = rows[i].peak_variance;
    }
    free(rows);
    return rc;
}

static int add_nodes(void *restoring, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    const struct restoring *x = restoring;
    struct definitions *d = x->d;
    for (size_t i = 0; i < row_count; i++) {
        uint64_t back = rows->columns[NODE_PARENT_DISTANCE][i];
        if (back > d->depths.count) return store_damaged(x->r->store, err, "a stack node has an unknown parent");
        uint16_t depth = (uint16_t)(back ? d->depths.items[d->depths.count - back] + 1 : 1);
        TRY(array_push(&d->depths, err, rows->columns[NODE_CODE][i] ? depth : 0));
    }
    return 0;
}

static void read_tag_additions(struct restoring *x, struct state_stream *s)
{
    struct tag_table *tags = &x->d->tags;
    size_t path_count = tags->ids.ends.count;
    for (uint64_t count = state_bounded(s, 0, WIRE_MAX_TAGS - tags->sent.count); count-- && state_is_sound(s);) {
        struct sent_tag sent = {.id = (uint32_t)state_bounded(s, 0, path_count)};
        sent.push_count = (uint32_t)state_bounded(s, 0, WIRE_MAX_TAG_DEPTH);
        (void)array_push(&tags->sent, &s->failure, sent);
    }
    for (uint32_t node = 0, step; (step = (uint32_t)state_bounded(s, 0, x->d->depths.count - node));) {
        node += step;
        uint32_t back = (uint32_t)state_bounded(s, 0, node - 1), stack = back ? node - back : 0;
        uint32_t tag = (uint32_t)state_bounded(s, 0, path_count);
        uint64_t pair = (uint64_t)tag << 32 | stack;
        if (recorder_add_tag_node(x->r, node, stack, tag, &s->failure) == 0 && !map_get(&x->tag_nodes, pair))
            map_put(&x->tag_nodes, pair, node, &s->failure);
    }
}

static int restore_tags(struct restoring *x, struct heapwire_error *err)
{
    TRY(tag_table_restore_paths(&x->d->tags, x->r->store, err));
    struct state_stream s = state_reader(x->r->store, STATE_TAGS);
    while (state_has_more(&s)) read_tag_additions(x, &s);
    return state_close(&s, err);
}

/* Several nodes can stand for one stack and tag. Only the first gets a site back, and the others make new ones. */
static int add_sites(void *restoring, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    const struct restoring *x = restoring;
    struct recorder *r = x->r;
    for (size_t i = 0; i < row_count; i++) {
        uint64_t allocator = rows->columns[SITE_ALLOCATOR][i], stack = rows->columns[SITE_STACK][i];
        uint64_t tag = rows->columns[SITE_TAG][i], node = tag ? map_get(&x->tag_nodes, tag << 32 | stack) : stack;
        if (allocator >= r->allocators.count || stack >= r->stack_sites.count || (tag && !node))
            return store_damaged(r->store, err, "a site has an unknown allocator, stack or tag");
        struct stack_site *first = &r->stack_sites.items[node];
        uint32_t site = (uint32_t)r->sites.count;
        TRY(array_push(&r->sites, err, (struct site){(uint32_t)allocator, (uint32_t)stack, (uint32_t)tag}));
        if (!first->allocator_plus_1)
            *first = (struct stack_site){site, (uint32_t)allocator + 1};
        else if (first->allocator_plus_1 != allocator + 1 && !map_get(&r->site_by_pair, allocator << 32 | node))
            TRY(map_put(&r->site_by_pair, allocator << 32 | node, site + 1, err));
    }
    return 0;
}

static int restore_sites(struct restoring *x, struct heapwire_error *err)
{
    struct recorder *r = x->r;
    r->sites.count = 0;
    TRY(chunk_read_list(LIST_SITES, MAX_SITES, r->store, add_sites, x, err));
    /* The site that every recorder begins with is written with the first record. */
    if (r->sites.count)
        chunk_writer_free(&r->new_sites);
    else
        r->sites.count = 1;
    if (r->sampling.interval_bytes) TRY(array_extend(&r->site_variances, r->sites.count, err));
    return array_extend(&r->site_totals, r->sites.count, err);
}

static int restore(struct restoring *x, struct heapwire_error *err)
{
    struct recorder *r = x->r;
    TRY(restore_allocators(r, err));
    TRY(restore_variances(r, err));
    TRY(chunk_read_list(LIST_NODES, MAX_NODES, r->store, add_nodes, x, err));
    TRY(array_extend(&r->stack_sites, x->d->depths.count + 1, err));
    TRY(restore_tags(x, err));
    return restore_sites(x, err);
}

int catalog_restore(struct definitions *d, struct recorder *r, struct catalog_extent *saved, struct heapwire_error *err)
{
    struct restoring x = {.d = d, .r = r};
    int rc = restore(&x, err);
    map_free(&x.tag_nodes);
    *saved = (struct catalog_extent){d->tags.sent.count, d->depths.count};
    return rc;
}
