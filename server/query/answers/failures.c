#include "server/query/answers/failures.h"

#include <inttypes.h>

#include "server/query/answers/answers.h"

enum { MAX_LISTED = 10000 };
enum { NUMBER, TIME, ALLOCATOR, SIZE, THREAD, STACK, TAG, REPEAT, POSITION, COLUMNS };

struct row {
    uint64_t values[COLUMNS];
};

struct failures {
    ARRAY(struct row) rows;
    struct map counts; /* By allocator and stack. */
    bool selected_only;
    uint64_t passed_over_count; /* Those that would be listed if they were selected. */
};

static uint64_t pair_of(const struct row *row)
{
    return row->values[ALLOCATOR] << 32 | row->values[STACK];
}

/* The file has a row now and then from the middle of a long series, too. */
static bool is_listed(const struct failures *f, const struct row *row)
{
    return row->values[REPEAT] <= FIRST_FAILURES_KEPT || row->values[REPEAT] == map_get(&f->counts, pair_of(row));
}

static bool is_selected(const struct query *q, const struct row *row)
{
    const struct selection *s = &q->selection;
    struct site site = {.stack = (uint32_t)row->values[STACK], .tag = (uint32_t)row->values[TAG]};
    struct moment at = {.position = row->values[POSITION], .time_ns = row->values[TIME]};
    /* A failure takes no place in the order, so "as of failure:N" would otherwise lack that very failure. */
    bool is_in_time =
        moment_is_before(s->to, s->horizon) ? moment_is_before(at, s->to) : !moment_is_before(s->horizon, at);
    return is_in_time && !moment_is_before(at, s->from) && s->allocators[row->values[ALLOCATOR]] &&
           (!s->tags || site.tag < q->view->tags.count) && query_selects_stack_and_tag(q, site);
}

static int read_row(const struct view *v, struct cursor *c, struct row *row)
{
    for (int i = 0; i < COLUMNS; i++) row->values[i] = cursor_number(c, i);
    if (row->values[ALLOCATOR] < v->allocators.count && row->values[STACK] < v->names->nodes.count &&
        row->values[TAG] <= MAX_TAGS && row->values[REPEAT])
        return 0;
    return store_damaged(v->store, c->err, "a failed allocation makes no sense");
}

static struct cursor open_rows(struct query *q)
{
    return store_query(q->view->store, STMT_SELECT_FAILED_ALLOCATIONS, q->err,
                       VALUES(value_number(q->view->session.failed_allocation_count)));
}

static int read_rows(struct query *q, struct failures *f)
{
    struct row row;
    struct cursor c = open_rows(q);
    while (cursor_next(&c))
        if ((c.rc = read_row(q->view, &c, &row)) == 0)
            c.rc = map_put(&f->counts, pair_of(&row), row.values[REPEAT], q->err);
    TRY(cursor_close(&c));
    c = open_rows(q);
    while (cursor_next(&c)) {
        if ((c.rc = read_row(q->view, &c, &row)) < 0 || !is_listed(f, &row)) continue;
        if (f->selected_only && !is_selected(q, &row)) {
            f->passed_over_count++;
            continue;
        }
        if (f->rows.count > MAX_LISTED) f->rows.count--;
        c.rc = array_push(&f->rows, q->err, row);
    }
    return cursor_close(&c);
}

static int send_row(struct answer *a, const struct failures *f, const struct row *row)
{
    struct view *v = a->q->view;
    struct allocator *allocator = &v->allocators.items[row->values[ALLOCATOR]];
    char *thread_name = view_thread_name(v, (uint32_t)row->values[THREAD]);
    Heapwire__FailedAllocation *out;
    TRY(answer_prepare_stack(a, (uint32_t)row->values[STACK]));
    TRY(answer_add(a, failed_allocations, out, strlen(thread_name) + strlen(allocator->name)));
    out->number = row->values[NUMBER];
    out->time_ns = row->values[TIME];
    out->allocator = allocator->text;
    out->allocator_name = allocator->name;
    out->size = row->values[SIZE];
    out->thread = (uint32_t)row->values[THREAD];
    out->thread_name = thread_name;
    out->repeat = row->values[REPEAT];
    out->repeat_count = map_get(&f->counts, pair_of(row));
    TRY(answer_take_tag(a, (uint32_t)row->values[TAG], &out->tag));
    return answer_take_stack(a, &out->stack, &out->n_stack);
}

int failures_list(struct answer *a, bool selected_only)
{
    struct query *q = a->q;
    uint64_t count = q->view->session.failed_allocation_count;
    if (selected_only && q->selection.needs_scan)
        return error_set(q->err, HEAPWIRE_EINVALID,
                         "failed allocations are selected only by time, allocator, text and tag");
    if (!count) return 0;
    TRY(view_need_names(q->view, q->err));
    TRY(view_need_threads(q->view, q->err));
    struct failures f = {.selected_only = selected_only};
    int rc = read_rows(q, &f);
    uint64_t unlisted_count = count - f.rows.count - f.passed_over_count;
    a->status.truncated |= unlisted_count > 0;
    if (rc == 0 && selected_only && unlisted_count)
        rc = view_warn(q->view, q->err,
                       "of the session's %" PRIu64 " failed allocations, %" PRIu64
                       " cannot be listed, because they are from the middle of a long series",
                       count, unlisted_count);
    for (size_t i = 0; i < f.rows.count && rc == 0; i++) rc = send_row(a, &f, &f.rows.items[i]);
    free(f.rows.items);
    map_free(&f.counts);
    return rc;
}

int answer_failures(struct answer *a, const Heapwire__Request *request)
{
    (void)request;
    return failures_list(a, true);
}
