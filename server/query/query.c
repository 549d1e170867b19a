#include "server/query/query.h"

#include "proto/base/numbers.h"
#include "server/query/answers/answers.h"

#define QUERY_ROW(kind, function, selection_use) [HEAPWIRE__REQUEST__QUERY_##kind] = {function, selection_use},

static const struct {
    answer_fn *answer;
    enum selection_use selection_use;
} queries[] = {QUERIES(QUERY_ROW)};

static int resolve_selection(struct query *q, const Heapwire__Selection *given, enum selection_use use)
{
    if (use == USES_SELECTION) return query_select(q, given);
    if (use == USES_ONLY_AT_TIME) {
        Heapwire__Selection only_at = HEAPWIRE__SELECTION__INIT;
        if (given) only_at.at_time = given->at_time;
        return query_select(q, &only_at);
    }
    /* Unlike query_select(), this reads nothing. */
    q->selection.to.time_ns = q->selection.horizon.time_ns = q->view->session.duration_ns;
    return 0;
}

int query_answer(struct view *v, const Heapwire__Request *request, const struct query_sink *sink,
                 struct heapwire_error *err)
{
    size_t kind = request->query_case;
    if (kind >= COUNT_OF(queries) || !queries[kind].answer)
        return error_set(err, HEAPWIRE_EUNSUPPORTED, "a query of kind %zu is not about a session's contents", kind);

    struct query q = {.view = v, .sink = sink, .err = err};
    struct answer a = answer_begin(&q);
    int rc = resolve_selection(&q, request->selection, queries[kind].selection_use);
    if (rc == 0) rc = queries[kind].answer(&a, request);
    if (rc == 0) rc = answer_finish(&a);
    answer_free(&a);
    query_free(&q);
    return rc;
}
