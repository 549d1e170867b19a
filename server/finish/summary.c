#include "server/finish/summary.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/query/engine/selection.h"
#include "server/query/engine/totals.h"
#include "server/query/view/survivors_replay.h"

/* A frame as it is in a list, with its comma. */
struct frame_text {
    char bytes[15];
    uint8_t length; /* 0 until the frame is saved. */
};

struct leak_writer {
    struct query *q;
    struct frame_text *frame_texts;
    struct bytes list;
};

static int save_frame(struct leak_writer *w, uint32_t index)
{
    struct view *v = w->q->view;
    struct frame_text *text = &w->frame_texts[index];
    text->length = (uint8_t)snprintf(text->bytes, sizeof text->bytes, "%" PRIu32 ",", index);
    const struct stack_frame *f = &v->names->frames.items[index];
    char scratch[STACK_FRAME_NAME_BYTES];
    return store_run(v->store, STMT_INSERT_NAMED_FRAME, w->q->err,
                     VALUES(value_number(index), value_text(stack_frame_name(f, scratch)), value_text(f->module),
                            value_text(f->file), value_number(f->line)));
}

static int save_stack(struct leak_writer *w, struct site site, const struct totals *t)
{
    struct view *v = w->q->view;
    struct heapwire_error *err = w->q->err;
    w->list.count = 0;
    TRY(bytes_append(&w->list, "[", 1, err));
    struct stack_walk walk = stack_walk_at(v->names, site.stack);
    for (uint32_t frame; stack_walk_next(&walk, &frame);) {
        const struct frame_text *text = &w->frame_texts[frame];
        if (!text->length) TRY(save_frame(w, frame));
        TRY(array_reserve(&w->list, w->list.count + sizeof *text, err));
        memcpy(w->list.items + w->list.count, text, sizeof *text);
        w->list.count += text->length;
    }
    w->list.count -= w->list.count > 1; /* The last comma. */
    TRY(bytes_append(&w->list, "]", 2, err));
    struct per_total e = sampling_errors(view_interval(v, site.allocator), t);
    if (e.bytes)
        TRY(store_run(v->store, STMT_PUT_UNFREED_STACK_ERRORS, err,
                      VALUES(value_text(v->allocators.items[site.allocator].text), value_number(site.stack),
                             value_number(e.count), value_number(e.bytes), value_number(e.unfreed_count),
                             value_number(e.unfreed_bytes))));
    return store_run(v->store, STMT_INSERT_UNFREED_STACK, err,
                     VALUES(value_text(v->allocators.items[site.allocator].text), value_number(site.stack),
                            value_number(t->count), value_number(t->bytes), value_number(t->unfreed_count),
                            value_number(t->unfreed_bytes), value_text((const char *)w->list.items)));
}

/* Moves the totals of a stack's other sites, which differ in their tags, to its first. */
static int merge_tags(struct query *q, struct totals *totals)
{
    const struct view *v = q->view;
    struct map firsts = {0};
    bool has_tags = false;
    for (size_t site = 0; site < v->sites.count; site++) has_tags |= v->sites.items[site].tag != 0;
    int rc = 0;
    for (size_t site = 0; has_tags && site < v->sites.count && rc == 0; site++) {
        if (!totals[site].count) continue;
        uint64_t pair = (uint64_t)v->sites.items[site].allocator << 32 | v->sites.items[site].stack;
        uint64_t first_plus_1 = map_get(&firsts, pair);
        if (first_plus_1) {
            totals_add(&totals[first_plus_1 - 1], totals[site]);
            totals[site] = (struct totals){0};
        } else {
            rc = map_put(&firsts, pair, site + 1, q->err);
        }
    }
    map_free(&firsts);
    return rc;
}

static int save_leaks(struct leak_writer *w)
{
    struct query *q = w->q;
    struct view *v = q->view;
    struct totals *totals;
    TRY(totals_of_allocations(q, &totals));
    TRY(merge_tags(q, totals));
    TRY(view_need_names(v, q->err));
    TRY(arena_new(&q->arena, w->frame_texts, v->names->frames.count, q->err));
    for (size_t site = 0; site < v->sites.count; site++)
        if (totals[site].unfreed_bytes) TRY(save_stack(w, v->sites.items[site], &totals[site]));
    return 0;
}

/* For those who read the file with SQL. Answers do not go by it. */
static int save_complete(struct query *q)
{
    TRY(coverage_assess(q->view, q->err));
    return store_run(q->view->store, STMT_SET_COMPLETE, q->err, VALUES(value_number(q->view->session.complete)));
}

static int summarize(struct leak_writer *w)
{
    struct query *q = w->q;
    struct view *v = q->view;
    TRY(query_select(q, NULL));
    TRY(view_expect_names(v, q->err));
    TRY(view_need_survivors(v, true, q->err));
    TRY(survivors_save(v->indexes.survivors, v->store, q->err));
    TRY(save_leaks(w));
    TRY(save_complete(q));
    return store_run(v->store, STMT_SET_SUMMARIZED, q->err, NO_VALUES);
}

static int rewrite_frames(struct leak_writer *w)
{
    struct query *q = w->q;
    if (!q->view->facts.summarized) return 0;
    TRY(query_select(q, NULL));
    TRY(store_run(q->view->store, STMT_DELETE_UNFREED_STACKS, q->err, NO_VALUES));
    TRY(store_run(q->view->store, STMT_DELETE_NAMED_FRAMES, q->err, NO_VALUES));
    TRY(save_complete(q));
    return save_leaks(w);
}

static int with_writer(struct store *s, struct survivors *survivors, int (*work)(struct leak_writer *w),
                       struct heapwire_error *err)
{
    struct query q = {.err = err};
    struct leak_writer w = {.q = &q};
    int rc = view_of_store(s, survivors, &q.view, err);
    if (rc == 0) rc = work(&w);
    free(w.list.items);
    view_close(q.view);
    query_free(&q);
    return rc;
}

int summary_write(struct store *s, struct survivors *survivors, struct heapwire_error *err)
{
    return with_writer(s, survivors, summarize, err);
}

int summary_rewrite_names(struct store *s, struct heapwire_error *err)
{
    return with_writer(s, NULL, rewrite_frames, err);
}
