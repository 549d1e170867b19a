#include "server/query/engine/context.h"

int query_progress(struct query *q, const char *activity, uint64_t done, uint64_t total)
{
    return q->sink ? sink_progress(q->sink, activity, done, total, q->err) : 0;
}

void query_free(struct query *q)
{
    map_free(&q->selection.threads);
    map_free(&q->selection.user_data);
    id_set_free(&q->selection.reach.ids);
    arena_free(&q->arena);
}
