#include "server/query/answers/process_counters.h"

#include "proto/base/numbers.h"

static char *const names[] = {"resident", "private"};
enum { COUNTERS = COUNT_OF(names) };

struct series {
    uint64_t *usage;
    size_t started_count; /* The buckets that have a value. */
    uint64_t last_bytes, last_ns, peak_bytes, peak_ns;
};

static void note(struct series *s, size_t bucket)
{
    s->usage[bucket] = max_u64(s->usage[bucket], s->last_bytes);
    s->started_count = bucket + 1;
    if (s->last_bytes <= s->peak_bytes) return;
    s->peak_bytes = s->last_bytes;
    s->peak_ns = s->last_ns;
}

static void carry_up_to(struct series *s, size_t bucket)
{
    while (s->started_count < bucket) note(s, s->started_count);
}

static int read_samples(struct answer *a, struct series *all, size_t bucket_count, bool *any)
{
    struct query *q = a->q;
    const Heapwire__Session *session = &q->view->session;
    uint64_t from_ns = q->selection.from.time_ns, to_ns = q->selection.to.time_ns;
    struct cursor c = store_query(q->view->store, STMT_SELECT_PROCESS_MEMORY, q->err, VALUES(value_number(from_ns)));
    while (from_ns < min_u64(to_ns, session->duration_ns) && cursor_next(&c)) {
        uint64_t time_ns = cursor_number(&c, 0);
        /* A title that is killed for its size can have told of that, and not yet of its last events. */
        if (!session->live) time_ns = min_u64(time_ns, session->duration_ns - 1);
        if (time_ns >= min_u64(to_ns, session->duration_ns)) break;
        *any = true;
        size_t bucket = min_u64((max_u64(time_ns, from_ns) - from_ns) / a->status.bucket_ns, bucket_count - 1);
        for (int i = 0; i < COUNTERS; i++) {
            carry_up_to(&all[i], bucket);
            all[i].last_bytes = cursor_number(&c, 1 + i);
            all[i].last_ns = max_u64(time_ns, from_ns);
            if (time_ns >= from_ns) note(&all[i], bucket);
        }
    }
    return cursor_close(&c);
}

int answer_process_counters(struct answer *a, size_t bucket_count)
{
    struct series all[COUNTERS] = {0};
    for (int i = 0; i < COUNTERS; i++) TRY(arena_new(&a->q->arena, all[i].usage, bucket_count, a->q->err));
    bool any = false;
    TRY(read_samples(a, all, bucket_count, &any));
    for (int i = 0; i < COUNTERS && any; i++) {
        carry_up_to(&all[i], bucket_count);
        Heapwire__ProcessCounter *out;
        TRY(answer_add(a, process_counters, out, bucket_count * VARINT_MAX_BYTES));
        out->name = names[i];
        out->peak_bytes = all[i].peak_bytes;
        out->peak_ns = all[i].peak_ns;
        out->usage = all[i].usage;
        out->n_usage = bucket_count;
    }
    return 0;
}
