/* Resolves a request's selection in one session. */
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "proto/base/numbers.h"
#include "proto/base/units.h"
#include "server/query/engine/context.h"
#include "server/query/view/tags.h"

/* Reads the spellings that mean the same in every session. *any_key is set for a whole kind. */
static bool parse_allocator(const char *text, struct allocator *out, bool *any_key)
{
    *any_key = strcasecmp(text, "custom") == 0;
    uint64_t key = 0;
    if (*any_key || (strncasecmp(text, "custom:", 7) == 0 && units_read_id(text + 7, &key) && key <= UINT16_MAX)) {
        *out = allocator_make(ALLOCATOR_CUSTOM, key);
        return true;
    }
    if (strncasecmp(text, "heap:", 5) == 0 && units_read_id(text + 5, &key)) {
        *out = allocator_make(ALLOCATOR_HEAP_HANDLE, key);
        return true;
    }
    for (int kind = 0; kind < ALLOCATOR_FIXED_COUNT; kind++) {
        *out = allocator_make(kind, 0);
        if (strcasecmp(text, out->text) == 0) return true;
    }
    return false;
}

static int no_such_allocator(struct query *q, const char *text)
{
    char known[400] = "";
    size_t length = 0;
    for (size_t id = 0; id < q->view->allocators.count && length < sizeof known / 2; id++) {
        const char *name = q->view->allocators.items[id].name;
        if (*name && strlen(name) < sizeof known / 4)
            length += (size_t)snprintf(known + length, sizeof known - length, ", \"%s\"", name);
    }
    return error_set(q->err, HEAPWIRE_ENOTFOUND,
                     "no allocator is called \"%s\": use heap, virtual, reserved, mapped, custom, custom:ID%s", text,
                     known);
}

static bool select_by_name(struct query *q, const char *text, int (*compare)(const char *, const char *), bool *chosen)
{
    bool found = false;
    for (size_t id = 0; id < q->view->allocators.count; id++)
        if (*text && compare(q->view->allocators.items[id].name, text) == 0) found = chosen[id] = true;
    return found;
}

int query_find_allocators(struct query *q, const char *text, bool *chosen)
{
    static const uint32_t captured_by[ALLOCATOR_KINDS] = {
        HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP,    HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL,
        HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL, HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL,
        HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM,  HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP};
    struct view *v = q->view;
    struct allocator wanted;
    bool any_key;
    if (!parse_allocator(text, &wanted, &any_key))
        return select_by_name(q, text, strcmp, chosen) || select_by_name(q, text, strcasecmp, chosen)
                   ? 0
                   : no_such_allocator(q, text);
    for (size_t id = 0; id < v->allocators.count; id++) {
        const struct allocator *a = &v->allocators.items[id];
        chosen[id] |= (a->kind == wanted.kind && (any_key || a->key == wanted.key)) ||
                      (a->kind == ALLOCATOR_HEAP_HANDLE && wanted.kind == ALLOCATOR_HEAP);
    }
    if (v->session.kinds & captured_by[wanted.kind]) return 0;
    return view_warn(v, q->err, "%s was not captured in this session", any_key ? "custom" : wanted.text);
}

static int select_thread(struct query *q, const char *text)
{
    struct view *v = q->view;
    TRY(view_need_threads(v, q->err));
    uint64_t id;
    bool is_number = units_read_id(text, &id), found = false;
    if (is_number && map_get(&v->thread_by_id, id)) return map_put(&q->selection.threads, id, 1, q->err);
    for (const Heapwire__Thread *t = v->threads.items; t && t < v->threads.items + v->threads.count; t++) {
        if (strcmp(t->name, text) != 0 && !(is_number && t->os_id == id)) continue;
        TRY(map_put(&q->selection.threads, t->id, 1, q->err));
        found = true;
    }
    return found ? 0
                 : error_set(q->err, HEAPWIRE_ENOTFOUND,
                             "no thread has the id or name \"%s\": `heapwire info` lists the threads", text);
}

static struct cut earlier(struct cut a, struct cut b)
{
    return cut_is_before(b, a) ? b : a;
}

static int find_range(struct query *q, const char *from_text, const char *to_text, struct cut *from, struct cut *to)
{
    TRY(query_find_moment(q, *from_text ? from_text : "start", from));
    TRY(query_find_moment(q, *to_text ? to_text : "end", to));
    if (!cut_is_before(*to, *from)) return 0;
    char from_time[UNITS_TEXT_BYTES], to_time[UNITS_TEXT_BYTES];
    units_format_duration(from_time, from->time_ns);
    units_format_duration(to_time, to->time_ns);
    if (*to_text)
        return error_set(q->err, HEAPWIRE_EINVALID,
                         "the range ends before it starts: \"%s\" is at %s, and \"%s\" at %s", from_text, from_time,
                         to_text, to_time);
    *to = *from;
    return view_warn(q->view, q->err, "the range starts at %s, after the session's end at %s", from_time, to_time);
}

static int take_bounds(struct query *q, const Heapwire__Bounds *given, const char *what, struct bounds *out)
{
    *out = given ? (struct bounds){given->min, given->max} : (struct bounds){0, UINT64_MAX};
    if (out->min <= out->max) return 0;
    return error_set(q->err, HEAPWIRE_EINVALID, "the least %s, %" PRIu64 ", is above the greatest, %" PRIu64, what,
                     out->min, out->max);
}

static int select_scanned(struct query *q, const Heapwire__Selection *given)
{
    struct selection *s = &q->selection;
    s->by_freed = *given->freed_from_time || *given->freed_to_time;
    s->by_lifetime = given->lifetime_ns;
    s->needs_scan = s->by_freed || s->by_lifetime || given->size_bytes || given->n_threads || given->n_user_data;
    TRY(find_range(q, given->freed_from_time, given->freed_to_time, &s->freed_from, &s->freed_to));
    TRY(take_bounds(q, given->lifetime_ns, "lifetime", &s->lifetime_ns));
    TRY(take_bounds(q, given->size_bytes, "size", &s->size_bytes));
    for (size_t i = 0; i < given->n_threads; i++) TRY(select_thread(q, given->threads[i]));
    for (size_t i = 0; i < given->n_user_data; i++) TRY(map_put(&s->user_data, given->user_data[i], 1, q->err));
    return 0;
}

int query_select(struct query *q, const Heapwire__Selection *given)
{
    static const Heapwire__Selection everything = HEAPWIRE__SELECTION__INIT;
    if (!given) given = &everything;
    struct view *v = q->view;
    struct selection *s = &q->selection;
    TRY(view_need_contents(v, q->err));

    TRY(arena_new(&q->arena, s->allocators, v->allocators.count, q->err));
    s->names_allocators = given->n_allocators > 0;
    for (size_t id = 0; id < v->allocators.count; id++) s->allocators[id] = !s->names_allocators;
    for (size_t i = 0; i < given->n_allocators; i++) TRY(query_find_allocators(q, given->allocators[i], s->allocators));

    TRY(find_range(q, given->from_time, given->to_time, &s->from, &s->to));
    s->horizon = v->end;
    if (*given->at_time) {
        TRY(query_find_moment(q, given->at_time, &s->horizon));
        if (*given->from_time && cut_is_before(s->horizon, s->from))
            TRY(view_warn(v, q->err,
                          "the range is empty: it starts at \"%s\", after the moment \"%s\" that is asked about",
                          given->from_time, given->at_time));
        s->to = earlier(s->to, s->horizon);
        s->from = earlier(s->from, s->to);
    }
    if (s->from.next_id > s->to.next_id || s->to.next_id > s->horizon.next_id)
        return store_damaged(v->store, q->err, "its marks are out of order");
    TRY(select_scanned(q, given));
    if (given->n_tags) TRY(tags_select(q, given->tags, given->n_tags));
    return *given->filter ? query_filter_stacks(q, given->filter) : 0;
}

int query_progress(struct query *q, const char *activity, uint64_t done, uint64_t total)
{
    Heapwire__Progress progress = HEAPWIRE__PROGRESS__INIT;
    progress.activity = (char *)activity;
    progress.done = done;
    progress.total = total;
    return q->sink ? q->sink->progress(q->sink->context, &progress, q->err) : 0;
}

void query_free(struct query *q)
{
    map_free(&q->selection.threads);
    map_free(&q->selection.user_data);
    arena_free(&q->arena);
}
