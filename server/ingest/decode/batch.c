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
        TRY(model_apply(m, &run->next, 1, err));
        run->next++;
        if (run->next == run->end) TRY(run_refill(run, m, err));
        if (run->next < run->end && next_time(run) == time_ns) continue;
        b->tied.items[i] = b->tied.items[--b->tied.count];
        if (run->next < run->end) queue_push(b, run);
    }
    return 0;
}

/* These two add a window's next events to a list, and return its end. */

static struct event **take_rest(struct run *run, struct event **out)
{
#pragma GCC unroll 4
    for (struct event *e = run->next, *end = run->end; e < end; e++) *out++ = e;
    run->next = run->end;
    return out;
}

/* It stops at that time, at a tie, or at the end of either window. Which thread comes next is as good as random, so it
 * does not branch on that. */
static struct event **take_from_two(struct run *first, struct run *second, uint64_t before_ns, struct event **out)
{
    struct event *a = first->next, *b = second->next;
    for (const struct event *a_end = first->end, *b_end = second->end; a < a_end && b < b_end;) {
        uint64_t a_ns = a->origin.time_ns, b_ns = b->origin.time_ns;
        if (a_ns == b_ns || min_u64(a_ns, b_ns) >= before_ns) break;
        size_t is_a = a_ns < b_ns;
        *out++ = b + ((a - b) & (ptrdiff_t)(0 - is_a));
        a += is_a;
        b += 1 - is_a;
    }
    first->next = a;
    second->next = b;
    return out;
}

static uint64_t first_time(const struct batch *b)
{
    return b->queue.count ? next_time(b->queue.items[0]) : UINT64_MAX;
}

/* Events are applied many at a time, but before their window is filled again, and before the model is to break a tie.
 */
static int merge(struct batch *b, struct model *m, struct heapwire_error *err)
{
    struct event *list[4 * RUN_WINDOW_EVENTS], **end = list;
    while (b->queue.count) {
        struct run *runs[2] = {queue_pop(b), NULL};
        bool is_tied = next_time(runs[0]) == first_time(b), must_apply = is_tied;
        if (!is_tied && runs[0]->end[-1].origin.time_ns < first_time(b)) {
            end = take_rest(runs[0], end);
        } else if (!is_tied) {
            runs[1] = queue_pop(b);
            end = take_from_two(runs[0], runs[1], first_time(b), end);
        }
        for (int i = 0; i < 2 && runs[i]; i++) must_apply |= runs[i]->next == runs[i]->end;
        if (must_apply || end - list > (ptrdiff_t)COUNT_OF(list) / 2) {
            TRY(model_apply(m, list, (size_t)(end - list), err));
            end = list;
        }
        for (int i = 0; i < 2 && runs[i]; i++) {
            if (runs[i]->next == runs[i]->end) TRY(run_refill(runs[i], m, err));
            if (runs[i]->next < runs[i]->end) queue_push(b, runs[i]);
        }
        if (is_tied) TRY(apply_tied(b, m, err));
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
    TRY(heap_list_give_back(&m->listed_heap, &m->heap, err));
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
