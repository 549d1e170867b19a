#include "server/query/engine/snapshot.h"

#include <inttypes.h>

#include "proto/base/units.h"
#include "server/query/engine/exactness.h"
#include "server/query/engine/moments.h"

static int no_snapshot(struct query *q)
{
    const struct view *v = q->view;
    const char *advice =
        v->session.live
            ? "take one with `heapwire snapshot`"
            : "`heapwire run` takes one as the title exits, unless that is killed or --no-snapshot is given, "
              "and `heapwire snapshot` or heapwire_snapshot() takes one while it runs";
    if (!v->snapshots.failed.count)
        return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no snapshot: %s", advice);
    char at[UNITS_TEXT_BYTES];
    const Heapwire__Snapshot *last = &v->snapshots.failed.items[v->snapshots.failed.count - 1];
    return error_set(
        q->err, HEAPWIRE_ENOTFOUND, "the session has no snapshot: the one at %s failed, because %.600s; %s",
        strcmp(last->cause, "exit") == 0 ? "exit" : units_format_duration(at, last->time_ns), last->problem, advice);
}

int query_find_snapshot(struct query *q, uint64_t number, struct snapshot **out)
{
    struct snapshots *all = &q->view->snapshots;
    TRY(query_need_exact_session(q, "what a snapshot does, such as which blocks are lost and what holds the others"));
    if (!all->count) return no_snapshot(q);
    if (number - 1 >= all->count)
        return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no snapshot %" PRIu64 ": its last is %zu", number,
                         all->count);
    *out = &all->items[number - 1];
    if (query_check_moment(q, (*out)->at) == 0) return 0;
    return store_damaged(q->view->store, q->err, "a snapshot lies outside its events");
}

int query_use_snapshot(struct query *q, uint64_t number, struct snapshot **out)
{
    TRY(query_find_snapshot(q, number, out));
    struct snapshot *s = *out;
    TRY(view_need_verdicts(q->view, s, q->err));
    if (*s->facts.problem && !s->has_warned)
        TRY(view_warn(q->view, q->err, "snapshot %" PRIu64 ": %s", number, s->facts.problem));
    s->has_warned = true;
    return 0;
}

/* Whoever reads a session that has ended takes its last snapshot for the one at exit. */
static int warn_of_failure_at_exit(struct query *q)
{
    const struct snapshots *all = &q->view->snapshots;
    const Heapwire__Snapshot *last = all->failed.count ? &all->failed.items[all->failed.count - 1] : NULL;
    if (!last || strcmp(last->cause, "exit") != 0 || last->time_ns < all->items[all->count - 1].facts.time_ns) return 0;
    return view_warn(q->view, q->err, "this is from snapshot %zu: none was taken at exit, because %s", all->count,
                     last->problem);
}

static int warn_of_nearer(struct query *q, const struct snapshot *chosen, const struct snapshot *next)
{
    uint64_t asked_ns = q->selection.horizon.time_ns;
    if (next->at.time_ns - asked_ns >= asked_ns - chosen->at.time_ns) return 0;
    char before[UNITS_TEXT_BYTES], after[UNITS_TEXT_BYTES];
    return view_warn(q->view, q->err,
                     "this is from snapshot %" PRIu64 ", taken %s before that time; snapshot:%" PRIu64
                     " comes only %s after it",
                     chosen->facts.number, units_format_duration(before, asked_ns - chosen->at.time_ns),
                     next->facts.number, units_format_duration(after, next->at.time_ns - asked_ns));
}

int query_choose_snapshot(struct query *q, struct snapshot **out)
{
    const struct snapshots *all = &q->view->snapshots;
    struct moment horizon = q->selection.horizon;
    if (q->selection.at_snapshot) return query_use_snapshot(q, q->selection.at_snapshot, out);
    if (!moment_is_before(horizon, q->view->blocks.end)) {
        TRY(query_use_snapshot(q, all->count, out));
        return warn_of_failure_at_exit(q);
    }
    size_t number = all->count;
    while (number && moment_is_before(horizon, all->items[number - 1].at)) number--;
    if (number && number < all->count) TRY(warn_of_nearer(q, &all->items[number - 1], &all->items[number]));
    if (number || !all->count) return query_use_snapshot(q, number, out);
    char at[UNITS_TEXT_BYTES], first[UNITS_TEXT_BYTES];
    return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no snapshot by %s: its first, snapshot:1, is at %s",
                     units_format_duration(at, horizon.time_ns),
                     units_format_duration(first, all->items[0].at.time_ns));
}

const char *snapshot_judging_advice(const struct allocator *a)
{
    switch (a->kind) {
    case ALLOCATOR_CUSTOM: return "name the pool with --scan-pool on `run` or `snapshot`";
    case ALLOCATOR_HEAP:
    case ALLOCATOR_HEAP_HANDLE: return "the heap has to be captured";
    default: return "only the heap and pools have blocks that can be lost";
    }
}

int query_warn_of_unjudged(struct query *q, const struct snapshot *s)
{
    enum { MAX_WARNINGS = 5 };
    struct view *v = q->view;
    for (size_t id = 0, count = 0; q->selection.names_allocators && id < v->allocators.count; id++) {
        const struct allocator *a = &v->allocators.items[id];
        if (q->selection.allocators[id] && !s->judged[id] && count++ < MAX_WARNINGS)
            TRY(view_warn(v, q->err, "snapshot %" PRIu64 " has not judged %s: %s", s->facts.number, a->text,
                          snapshot_judging_advice(a)));
    }
    return 0;
}

int query_visit_verdicts(struct query *q, const struct snapshot *s, uint64_t first_id, uint64_t end_id,
                         verdict_fn *visit, void *context)
{
    struct verdicts rows = {0};
    int rc = 0;
    for (size_t i = 0; i < s->chunk_count && rc == 0; i++) {
        if (s->chunks[i].high_id < first_id || s->chunks[i].low_id >= end_id) continue;
        rc = query_progress(q, "reading the snapshot", i, s->chunk_count);
        if (rc == 0) rc = verdicts_read(q->view, &s->chunks[i], &rows, q->err);
        for (const struct verdict *v = rows.items; v < array_end(&rows) && rc == 0; v++)
            if (v->id >= first_id && v->id < end_id) rc = visit(context, v);
    }
    free(rows.items);
    return rc;
}
