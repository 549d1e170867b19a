#include "server/query/query.h"

#include "server/query/engine/answer.h"

/* Unlike query_select(), it reads nothing. */
static void select_whole(struct query *q)
{
    q->selection.to.time_ns = q->selection.horizon.time_ns = q->view->session.duration_ns;
}

static int dispatch(struct answer *a, const Heapwire__Request *request)
{
    struct query *q = a->q;
    switch (request->query_case) {
    case HEAPWIRE__REQUEST__QUERY_TREE: TRY(query_select(q, request->selection)); return answer_tree(a, request->tree);
    case HEAPWIRE__REQUEST__QUERY_UNFREED:
        TRY(query_select(q, request->selection));
        return answer_unfreed(a, request->unfreed);
    case HEAPWIRE__REQUEST__QUERY_ALLOCATIONS:
        TRY(query_select(q, request->selection));
        return answer_allocations(a, request->allocations);
    case HEAPWIRE__REQUEST__QUERY_COUNTERS:
        TRY(query_select(q, request->selection));
        return answer_counters(a, request->counters);
    case HEAPWIRE__REQUEST__QUERY_GROWTH:
        TRY(query_select(q, request->selection));
        return answer_growth(a, request->growth);
    case HEAPWIRE__REQUEST__QUERY_FRAMES:
        TRY(query_select(q, request->selection));
        return answer_frames(a, request->frames);
    case HEAPWIRE__REQUEST__QUERY_TAGS: TRY(query_select(q, request->selection)); return answer_tags(a, request->tags);
    case HEAPWIRE__REQUEST__QUERY_FAILURES: TRY(query_select(q, request->selection)); return answer_failures(a, true);
    case HEAPWIRE__REQUEST__QUERY_SHOW: {
        Heapwire__Selection only_at = HEAPWIRE__SELECTION__INIT;
        if (request->selection) only_at.at_time = request->selection->at_time;
        TRY(query_select(q, &only_at));
        return answer_show(a, request->show);
    }
    case HEAPWIRE__REQUEST__QUERY_COPY: select_whole(q); return answer_copy(a);
    case HEAPWIRE__REQUEST__QUERY_INFO:
    case HEAPWIRE__REQUEST__QUERY_WAIT:
    case HEAPWIRE__REQUEST__QUERY_RENAME:
    case HEAPWIRE__REQUEST__QUERY_REMOVE:
    case HEAPWIRE__REQUEST__QUERY_START:
    case HEAPWIRE__REQUEST__QUERY_STOP:
    case HEAPWIRE__REQUEST__QUERY_MARK:
    case HEAPWIRE__REQUEST__QUERY_SYMBOLIZE: select_whole(q); return answer_info(a);
    default:
        return error_set(q->err, HEAPWIRE_EUNSUPPORTED, "a query of kind %d is not about a session's contents",
                         (int)request->query_case);
    }
}

int query_answer(struct view *v, const Heapwire__Request *request, const struct query_sink *sink,
                 struct heapwire_error *err)
{
    struct query q = {.view = v, .sink = sink, .err = err};
    struct answer a = {.q = &q, .status = HEAPWIRE__STATUS__INIT};
    int rc = dispatch(&a, request);
    if (rc == 0) rc = answer_finish(&a);
    answer_free(&a);
    query_free(&q);
    return rc;
}
