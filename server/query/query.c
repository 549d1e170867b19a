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

/* Any other query is refused if its range begins before the window, so a new one is safe without a thought of folding.
 * These know what is kept, and refuse for themselves. */
static bool reads_folded_part(Heapwire__Request__QueryCase kind)
{
#define KIND(name) HEAPWIRE__REQUEST__QUERY_##name
    static const Heapwire__Request__QueryCase kinds[] = {
        KIND(ALLOCATIONS),   KIND(COPY),   KIND(COUNTERS), KIND(FAILURES), KIND(FOOTPRINT),
        KIND(FRAGMENTATION), KIND(GROWTH), KIND(HOLDERS),  KIND(INFO),     KIND(LEAKS),
        KIND(SHOW),          KIND(TAGS),   KIND(TREE),     KIND(UNFREED),  KIND(WHY)};
#undef KIND
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i] == kind) return true;
    return false;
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
    if (rc == 0 && queries[kind].selection_use != USES_NO_SELECTION &&
        q.selection.from.position < view_window_position(v) && !reads_folded_part(request->query_case))
        rc = view_refuse_folded(v, "the single events of that range", err);
    if (rc == 0) rc = queries[kind].answer(&a, request);
    if (rc == 0) rc = answer_finish(&a);
    answer_free(&a);
    query_free(&q);
    return rc;
}
