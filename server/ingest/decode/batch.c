#include "server/ingest/decode/batch.h"

#include "proto/base/numbers.h"
#include "proto/wire/wire.h"

static uint64_t next_time(const struct run *run)
{
    return run->next->origin.time_ns;
}

static void queue_push(struct batch *b, struct run *run)
{
    struct run **queue = b->queue.items;
    size_t at = b->queue.count++;
    for (; at && next_time(queue[(at - 1) / 2]) > next_time(run); at = (at - 1) / 2) queue[at] = queue[(at - 1) / 2];
    queue[at] = run;
}

static void queue_replace_first(struct batch *b, struct run *run)
{
    struct run **queue = b->queue.items;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < b->queue.count; at = child) {
        if (child + 1 < b->queue.count && next_time(queue[child + 1]) < next_time(queue[child])) child++;
        if (next_time(queue[child]) >= next_time(run)) break;
        queue[at] = queue[child];
    }
    queue[at] = run;
}

static struct run *queue_pop(struct batch *b)
{
    struct run *first = b->queue.items[0];
    queue_replace_first(b, b->queue.items[--b->queue.count]);
    return first;
}

/* Of the runs whose next events have the same time, the one to go on with. The search starts at the last choice. */
static size_t choose_tied(struct batch *b, struct model *m, size_t last)
{
    /* Bounds the work that a peer can cause. It is far above the threads that can run within one tick of a clock. */
    enum { MAX_CANDIDATES = 1024 };
    size_t best = 0;
    enum fit best_fit = FIT_SUPERSEDES;
    for (size_t n = 0; n < min_u64(b->tied.count, MAX_CANDIDATES) && best_fit != FIT_NOW; n++) {
        size_t i = (last + n) % b->tied.count;
        enum fit fit = model_fit(m, b->tied.items[i]->next);
        if (n && fit >= best_fit) continue;
        best = i;
        best_fit = fit;
    }
    return best;
}

static int apply_tied(struct batch *b, struct model *m, struct heapwire_error *err)
{
    uint64_t time_ns = next_time(b->queue.items[0]);
    while (b->queue.count && next_time(b->queue.items[0]) == time_ns) b->tied.items[b->tied.count++] = queue_pop(b);
    for (size_t i = 0; b->tied.count;) {
        i = choose_tied(b, m, i);
        struct run *run = b->tied.items[i];
        TRY(model_apply(m, &run->next, run->next + 1, UINT64_MAX, err));
        if (run->next == run->end) TRY(run_refill(run, m, err));
        if (run->next < run->end && next_time(run) == time_ns) continue;
        b->tied.items[i] = b->tied.items[--b->tied.count];
        if (run->next < run->end) queue_push(b, run);
    }
    return 0;
}

static int merge(struct batch *b, struct model *m, struct heapwire_error *err)
{
    while (b->queue.count) {
        struct run **queue = b->queue.items, *run = queue[0];
        uint64_t others_ns = UINT64_MAX;
        for (size_t i = 1; i < min_u64(b->queue.count, 3); i++) others_ns = min_u64(others_ns, next_time(queue[i]));
        if (next_time(run) == others_ns) {
            TRY(apply_tied(b, m, err));
            continue;
        }
        TRY(model_apply(m, &run->next, run->end, others_ns, err));
        if (run->next == run->end) TRY(run_refill(run, m, err));
        if (run->next == run->end)
            queue_pop(b);
        else
            queue_replace_first(b, run);
    }
    return 0;
}

int batch_apply(struct batch *b, const Heapwire__Events *message, struct model *m, struct heapwire_error *err)
{
    size_t event_count = 0, window_count = 0, column_bytes = 0;
    for (size_t i = 0; i < message->n_runs; i++) {
        event_count += message->runs[i]->kinds.len;
        window_count += run_window_events(message->runs[i]);
        column_bytes += run_column_bytes(message->runs[i]);
    }
    if (max_u64(event_count, message->n_runs) > WIRE_MAX_EVENTS)
        return error_set(err, HEAPWIRE_EPROTO, "a message has %zu events in %zu runs, and the limit is %d", event_count,
                         message->n_runs, WIRE_MAX_EVENTS);
    TRY(array_reserve(&b->runs, message->n_runs, err));
    TRY(array_reserve(&b->queue, message->n_runs, err));
    TRY(array_reserve(&b->tied, message->n_runs, err));
    TRY(array_reserve(&b->events, window_count, err));
    TRY(array_reserve(&b->columns, column_bytes + RUN_SLACK_BYTES, err));

    b->queue.count = b->tied.count = 0;
    struct event *window = b->events.items;
    uint8_t *columns = b->columns.items;
    for (size_t i = 0; i < message->n_runs; i++) {
        struct run *run = &b->runs.items[i];
        TRY(run_start(run, message->runs[i], columns, window, err));
        columns += run_column_bytes(message->runs[i]);
        window += run_window_events(message->runs[i]);
        TRY(run_refill(run, m, err));
        if (run->next < run->end) queue_push(b, run);
    }
    return merge(b, m, err);
}

void batch_free(struct batch *b)
{
    free(b->runs.items);
    free(b->queue.items);
    free(b->tied.items);
    free(b->events.items);
    free(b->columns.items);
    *b = (struct batch){0};
}
