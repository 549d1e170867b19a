#include "server/query/engine/moments.h"

#include <inttypes.h>
#include <stdio.h>

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "server/query/engine/allocator_filter.h"
#include "server/query/engine/snapshot.h"

/* Before the window, a time is known only where it falls between two intervals of the counters. */
static int find_folded_time(struct query *q, uint64_t time_ns, struct moment *out)
{
    const struct view *v = q->view;
    const struct folded_counters *all = &v->folded.counters;
    size_t at;
    SEARCH(at, all->count, all->items[at].last_ns < time_ns);
    *out = (struct moment){all->items[at].position, all->items[at].next_id, time_ns};
    if (all->items[at].first_ns >= time_ns) return 0;
    char what[192], time[UNITS_TEXT_BYTES], step[UNITS_TEXT_BYTES];
    snprintf(what, sizeof what, "the moment %s (before its window, use a mark, a peak or a multiple of %s)",
             units_format_exact_time(time, time_ns), units_format_exact_time(step, v->facts.window.history_step_ns));
    return view_refuse_folded(v, what, q->err);
}

int query_find_time(struct query *q, uint64_t time_ns, struct moment *out)
{
    struct view *v = q->view;
    if (v->folded.block_count && time_ns <= v->blocks.items[0].info.last_ns) return find_folded_time(q, time_ns, out);
    size_t block;
    SEARCH(block, v->blocks.count, v->blocks.items[block].info.last_ns < time_ns);
    *out = (struct moment){blocks_start(&v->blocks, block), blocks_first_id(&v->blocks, block), time_ns};
    if (block == v->blocks.count || v->blocks.items[block].info.first_ns >= time_ns) return 0;
    TRY(view_read_parts(v, block, PART_ORDER | PART_TIMES, q->err));
    *out = blocks_find_time(&v->blocks, block, time_ns);
    return 0;
}

/* What a live session has gained since the view was taken is not found. */
static int read_moment(struct query *q, struct cursor c, struct moment *out, bool *found)
{
    *found = cursor_next(&c);
    if (*found) *out = cursor_moment(&c);
    *found = *found && out->position <= q->view->blocks.end.position;
    return cursor_close(&c);
}

static int no_such_mark(struct query *q, const char *name, uint64_t use)
{
    struct store *store = q->view->store;
    uint64_t use_count;
    TRY(store_select_number(store, STMT_COUNT_MARK, &use_count, q->err, VALUES(value_text(name))));
    if (use_count)
        return error_set(q->err, HEAPWIRE_ENOTFOUND, "the mark \"%s\" has no use #%" PRIu64 ": its last is #%" PRIu64,
                         name, use, use_count);
    char known[512] = "";
    size_t length = 0;
    struct cursor c = store_query(store, STMT_SELECT_MARK_NAMES, q->err, NO_VALUES);
    while (length < sizeof known / 2 && cursor_next(&c)) {
        const char *other = cursor_text(&c, 0, &q->arena);
        if (strlen(other) < sizeof known / 4)
            length +=
                (size_t)snprintf(known + length, sizeof known - length, "%s\"%s\"", length ? ", " : "; it has ", other);
    }
    TRY(cursor_close(&c));
    return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no mark \"%s\"%s", name, known);
}

/* In "mark:a#2" the "#2" counts uses, though the user may mean a mark of that very name. */
static int refuse_ambiguous_mark(struct query *q, const char *whole)
{
    uint64_t use_count;
    TRY(store_select_number(q->view->store, STMT_COUNT_MARK, &use_count, q->err, VALUES(value_text(whole))));
    if (!use_count) return 0;
    return error_set(q->err, HEAPWIRE_ENOTFOUND, "a last #N counts a mark's uses: for the mark \"%s\", write mark:%s#1",
                     whole, whole);
}

static int find_mark(struct query *q, const struct time_spec *spec, struct moment *out)
{
    char *name = text_to_utf8(spec->mark, spec->mark_length);
    if (!name) return error_no_memory(q->err);
    struct value skipped = value_number(min_u64(spec->value - 1, INT64_MAX));
    bool found;
    int rc = read_moment(q, store_query(q->view->store, STMT_FIND_MARK, q->err, VALUES(value_text(name), skipped)), out,
                         &found);
    if (rc == 0 && !found && spec->mark[spec->mark_length] == '#') rc = refuse_ambiguous_mark(q, spec->mark);
    if (rc == 0 && !found) rc = no_such_mark(q, name, spec->value);
    free(name);
    return rc;
}

static int find_game_frame(struct query *q, uint64_t number, struct moment *out)
{
    bool found;
    TRY(read_moment(q, store_query(q->view->store, STMT_FIND_FRAME, q->err, VALUES(value_number(number))), out,
                    &found));
    uint64_t count = q->view->session.frame_count;
    if (found) return 0;
    if (!count)
        return error_set(q->err, HEAPWIRE_ENOTFOUND,
                         "the session has no frames: the title did not call heapwire_frame");
    uint64_t first_kept = 0;
    if (window_is_folded(&q->view->facts.window))
        TRY(store_select_number(q->view->store, STMT_FIND_FIRST_FRAME, &first_kept, q->err, NO_VALUES));
    if (number < min_u64(first_kept, count)) return view_refuse_folded(q->view, "the start of that frame", q->err);
    if (number < count)
        return error_set(q->err, HEAPWIRE_ENOTFOUND, "the start of frame %" PRIu64 " was lost in a gap", number);
    return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no frame %" PRIu64 ": its last is %" PRIu64, number,
                     count - 1);
}

static int find_failure(struct query *q, uint64_t number, struct moment *out)
{
    uint64_t count = q->view->session.failed_allocation_count;
    if (!count) return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no failed allocations");
    if (number > count)
        return error_set(q->err, HEAPWIRE_ENOTFOUND, "the session has no failure %" PRIu64 ": its last is %" PRIu64,
                         number, count);
    bool found;
    TRY(read_moment(q, store_query(q->view->store, STMT_FIND_FAILED_ALLOCATION, q->err, VALUES(value_number(number))),
                    out, &found));
    if (found) return 0;
    return error_set(q->err, HEAPWIRE_ENOTFOUND,
                     "failure %" PRIu64
                     " was only counted, as one of a long series: `heapwire info --all` lists those that were kept",
                     number);
}

/* Sets *last to the highest id among them. */
static size_t count_chosen(const struct view *v, const bool *chosen, size_t *last)
{
    size_t count = 0;
    for (size_t id = 0; id < v->allocators.count; id++) {
        if (!chosen[id]) continue;
        *last = id;
        count++;
    }
    return count;
}

static int find_peak_of(struct query *q, const char *text, struct moment *out)
{
    struct view *v = q->view;
    bool *named;
    TRY(arena_new(&q->arena, named, v->allocators.count, q->err));
    TRY(query_find_allocators(q, text, named));
    size_t id = ALLOCATOR_HEAP, count = named[ALLOCATOR_HEAP] ? 1 : count_chosen(v, named, &id);
    if (count > 1)
        return error_set(q->err, HEAPWIRE_EINVALID,
                         "\"peak:%s\" names %zu allocators: give one by its id, as in peak:%s", text, count,
                         v->allocators.items[id].text);
    *out = count ? v->allocators.items[id].peak : (struct moment){.next_id = 1};
    if (count && v->allocators.items[id].peak_bytes) return 0;
    return view_warn(v, q->err, "%s has no allocations in this session, so its peak is the start", text);
}

static int find_peak(struct query *q, struct moment *out)
{
    struct view *v = q->view;
    size_t chosen = ALLOCATOR_HEAP, count = count_chosen(v, q->selection.allocators, &chosen);
    const struct allocator *a = &v->allocators.items[count == 1 ? chosen : ALLOCATOR_HEAP];
    *out = a->peak;
    if (a->peak_bytes) return 0;
    return view_warn(
        v, q->err,
        "\"peak\" is the peak of %s, which has no allocations in this session: choose another with one --allocator",
        a->text);
}

/* A title may have given an allocator the very name that the time has. */
static int find_process_peak(struct query *q, const struct time_spec *spec, struct moment *out)
{
    struct view *v = q->view;
    for (size_t id = 0; id < v->allocators.count; id++)
        if (strcmp(v->allocators.items[id].name, spec->allocator) == 0) return find_peak_of(q, spec->allocator, out);

    /* A sample may be ahead of the events. Those of a live session are yet to come. */
    uint64_t last_ns = max_u64(v->session.duration_ns, 1) - 1;
    struct cursor c = store_query(
        v->store, STMT_FIND_PROCESS_PEAK, q->err,
        VALUES(value_number(spec->kind == TIME_PEAK_PRIVATE), value_number(v->session.live ? last_ns : INT64_MAX)));
    bool found = cursor_next(&c);
    uint64_t time_ns = found ? cursor_number(&c, 0) : 0;
    TRY(cursor_close(&c));
    if (!found)
        return error_set(q->err, HEAPWIRE_ENOTFOUND,
                         "the session has no samples of the process's memory, so it has no peak:%s", spec->allocator);
    if (time_ns <= last_ns) return query_find_time(q, time_ns, out);
    *out = v->blocks.end;
    return 0;
}

static int find_snapshot(struct query *q, uint64_t number, struct moment *out)
{
    struct snapshot *s;
    TRY(query_find_snapshot(q, number, &s));
    *out = s->at;
    return 0;
}

static int find(struct query *q, const struct time_spec *spec, struct moment *out)
{
    struct moment end = q->view->blocks.end;
    switch (spec->kind) {
    case TIME_AFTER_START: return query_find_time(q, spec->value, out);
    case TIME_BEFORE_END: return query_find_time(q, end.time_ns - min_u64(spec->value, end.time_ns), out);
    case TIME_MARK: return find_mark(q, spec, out);
    case TIME_FRAME: return find_game_frame(q, spec->value, out);
    case TIME_FAILURE: return find_failure(q, spec->value, out);
    case TIME_PEAK: return spec->allocator ? find_peak_of(q, spec->allocator, out) : find_peak(q, out);
    case TIME_PEAK_RESIDENT:
    case TIME_PEAK_PRIVATE: return find_process_peak(q, spec, out);
    case TIME_SNAPSHOT: return find_snapshot(q, spec->value, out);
    case TIME_WINDOW: return query_find_time(q, q->view->facts.window.start.time_ns, out);
    case TIME_END: *out = end; return 0;
    default: *out = (struct moment){.next_id = 1}; return 0;
    }
}

int query_check_moment(struct query *q, struct moment moment)
{
    const struct view *v = q->view;
    size_t block = blocks_find_position(&v->blocks, moment.position);
    if (moment.position > v->blocks.end.position || moment.next_id < blocks_first_id(&v->blocks, block) ||
        moment.next_id > blocks_first_id(&v->blocks, block + 1))
        return store_damaged(v->store, q->err, "a mark lies outside its events");
    return 0;
}

int query_find_moment(struct query *q, const char *text, struct moment *out)
{
    struct time_spec spec;
    TRY(units_parse_time(text, &spec, q->err));
    TRY(find(q, &spec, out));
    return query_check_moment(q, *out);
}
