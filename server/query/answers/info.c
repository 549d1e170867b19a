/* Describes a session, with its lists. */
#include "server/query/answers/answers.h"
#include "server/query/answers/failures.h"

/* A Session cannot be split over pages, so each list has a share of the largest message. */
enum { MARKS_BYTES = 9 << 20, LIST_BYTES = 1 << 20, ENTRY_BYTES = 16 };

struct pointers {
    ARRAY_FIELDS(void *);
};

struct lister {
    struct answer *a;
    struct pointers list;
    size_t size_bytes;
};

/* Copies the message into the list, if that has room. */
static int add(struct lister *l, const ProtobufCMessage *message, size_t max_bytes)
{
    struct query *q = l->a->q;
    l->size_bytes += protobuf_c_message_get_packed_size(message) + ENTRY_BYTES / 2;
    if (l->size_bytes > max_bytes) return 0;
    void *copy = arena_copy(&q->arena, message, message->descriptor->sizeof_message);
    return copy ? array_push(&l->list, q->err, copy) : error_no_memory(q->err);
}

static int finish(struct lister *l, const char *what, size_t max_bytes, void *field, size_t *count)
{
    struct query *q = l->a->q;
    void *items = arena_copy(&q->arena, l->list.items, l->list.count * sizeof(void *));
    if (!items) return error_no_memory(q->err);
    memcpy(field, &items, sizeof items);
    *count = l->list.count;
    bool is_truncated = l->size_bytes > max_bytes;
    l->list.count = l->size_bytes = 0;
    l->a->status.truncated |= is_truncated;
    return is_truncated ? view_warn(q->view, q->err,
                                    "only the first %zu %s are listed here: the session file's table `%s` has all",
                                    *count, what, what)
                        : 0;
}

static int list_marks(struct lister *l, Heapwire__Session *s)
{
    struct query *q = l->a->q;
    struct cursor c = store_query(q->view->store, STMT_SELECT_MARKS, q->err, NO_VALUES);
    while (l->size_bytes <= MARKS_BYTES && cursor_next(&c)) {
        Heapwire__Mark mark = HEAPWIRE__MARK__INIT;
        mark.name = cursor_text(&c, 0, &q->arena);
        mark.time_ns = cursor_number(&c, 1);
        if (c.rc == 0 && mark.time_ns < s->duration_ns) c.rc = add(l, &mark.base, MARKS_BYTES);
    }
    TRY(cursor_close(&c));
    return finish(l, "marks", MARKS_BYTES, &s->marks, &s->n_marks);
}

static int list_modules(struct lister *l, Heapwire__Session *s)
{
    struct query *q = l->a->q;
    struct cursor c = store_query(q->view->store, STMT_SELECT_MODULES, q->err, NO_VALUES);
    while (l->size_bytes <= LIST_BYTES && cursor_next(&c)) {
        Heapwire__Module module = HEAPWIRE__MODULE__INIT;
        module.path = cursor_text(&c, 0, &q->arena);
        module.build_id = cursor_text(&c, 1, &q->arena);
        module.symbols = cursor_text(&c, 2, &q->arena);
        module.problem = cursor_text(&c, 3, &q->arena);
        if (c.rc == 0) c.rc = add(l, &module.base, LIST_BYTES);
    }
    TRY(cursor_close(&c));
    return finish(l, "modules", LIST_BYTES, &s->modules, &s->n_modules);
}

static int list_allocators(struct lister *l, Heapwire__Session *s)
{
    struct view *v = l->a->q->view;
    TRY(view_need_allocators(v, l->a->q->err));
    for (size_t i = 0; i < v->allocators.count; i++) {
        struct allocator *a = &v->allocators.items[v->allocators.order[i]];
        if (!answer_lists_allocator(v, v->allocators.order[i]) && !*a->name) continue;
        Heapwire__AllocatorSummary summary = HEAPWIRE__ALLOCATOR_SUMMARY__INIT;
        summary.allocator = a->text;
        summary.name = answer_allocator_name(a);
        summary.allocation_count = a->totals.count;
        summary.allocated_bytes = a->totals.bytes;
        summary.unfreed_count = a->totals.unfreed_count;
        summary.unfreed_bytes = a->totals.unfreed_bytes;
        summary.peak_bytes = a->peak_bytes;
        summary.peak_ns = a->peak.time_ns;
        struct per_total errors = sampling_errors(sampling_interval(&v->facts.sampling, a->kind), &a->totals);
        summary.allocation_count_error = errors.count;
        summary.allocated_bytes_error = errors.bytes;
        summary.unfreed_count_error = errors.unfreed_count;
        summary.unfreed_bytes_error = errors.unfreed_bytes;
        summary.peak_bytes_error = sampling_peak_error(&v->facts.sampling, a, a->peak_variance);
        TRY(add(l, &summary.base, 3 * LIST_BYTES));
    }
    return finish(l, "allocators", 3 * LIST_BYTES, &s->allocators, &s->n_allocators);
}

static int list_snapshots(struct lister *l, Heapwire__Session *s)
{
    enum { SNAPSHOTS_BYTES = 256 << 10 };
    const struct snapshots *all = &l->a->q->view->snapshots;
    for (size_t i = 0; i < all->count; i++) TRY(add(l, &all->items[i].facts.base, SNAPSHOTS_BYTES));
    TRY(finish(l, "snapshots", SNAPSHOTS_BYTES, &s->snapshots, &s->n_snapshots));
    for (size_t i = 0; i < all->failed.count; i++) TRY(add(l, &all->failed.items[i].base, SNAPSHOTS_BYTES));
    return finish(l, "failed_snapshots", SNAPSHOTS_BYTES, &s->failed_snapshots, &s->n_failed_snapshots);
}

static int describe(struct lister *l)
{
    struct query *q = l->a->q;
    struct view *v = q->view;
    Heapwire__Session *s;
    TRY(failures_list(l->a, false));
    TRY(answer_add(l->a, sessions, s, 0));
    *s = v->session;
    TRY(list_marks(l, s));
    TRY(list_modules(l, s));
    TRY(list_allocators(l, s));
    TRY(list_snapshots(l, s));
    for (size_t i = 0; i < v->facts.gaps.count; i++) TRY(add(l, &v->facts.gaps.items[i].base, LIST_BYTES));
    TRY(finish(l, "gaps", LIST_BYTES, &s->gaps, &s->n_gaps));
    TRY(view_need_threads(v, q->err));
    for (size_t i = 0; i < v->threads.count; i++) TRY(add(l, &v->threads.items[i].base, LIST_BYTES));
    TRY(finish(l, "threads", LIST_BYTES, &s->threads, &s->n_threads));
    if (!v->names) TRY(view_warn_of_symbols(v, q->err));
    s->warnings = v->coverage.warnings.items;
    s->n_warnings = v->coverage.warnings.count;
    return 0;
}

int answer_info(struct answer *a, const Heapwire__Request *request)
{
    (void)request;
    struct lister l = {.a = a};
    int rc = describe(&l);
    free(l.list.items);
    return rc;
}
