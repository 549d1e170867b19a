#include "server/query/engine/crew.h"

#include <stdatomic.h>
#include <uv.h>

#include "proto/base/numbers.h"
#include "proto/os/system.h"

struct crew {
    crew_fn *work;
    void *context;
    size_t item_count;
    atomic_size_t next_item;
};

struct helper {
    struct crew *crew;
    size_t number;
    uv_thread_t thread;
    struct view view;
    struct query q;
    struct heapwire_error err;
    int rc;
};

size_t crew_size(void)
{
    return min_u64(system_count_processors(), CREW_MAX_SIZE);
}

static int work_until_done(struct crew *crew, struct query *own, size_t worker)
{
    int rc = 0;
    for (size_t item; rc == 0 && (item = atomic_fetch_add(&crew->next_item, 1)) < crew->item_count;)
        rc = crew->work(crew->context, own, worker, item);
    atomic_store(&crew->next_item, crew->item_count);
    return rc;
}

static void help(void *helper)
{
    struct helper *h = helper;
    h->rc = work_until_done(h->crew, &h->q, h->number);
}

int crew_run(struct query *q, size_t item_count, crew_fn *work, void *context)
{
    struct crew crew = {work, context, item_count, 0};
    size_t wanted_count = item_count > 1 ? min_u64(crew_size(), item_count) - 1 : 0, count = 0;
    struct helper *helpers = wanted_count ? calloc(wanted_count, sizeof *helpers) : NULL;
    if (wanted_count && !helpers) return error_no_memory(q->err);
    for (; count < wanted_count; count++) {
        struct helper *h = &helpers[count];
        h->crew = &crew;
        h->number = count + 1;
        h->q = (struct query){.view = &h->view, .err = &h->err, .selection = q->selection};
        view_fork(q->view, &h->view);
        if (uv_thread_create(&h->thread, help, h) < 0) break;
    }
    int rc = work_until_done(&crew, q, 0);
    for (size_t i = 0; i < count; i++) {
        uv_thread_join(&helpers[i].thread);
        view_join(q->view, &helpers[i].view);
        if (rc == 0 && helpers[i].rc < 0) rc = (*q->err = helpers[i].err).code;
    }
    free(helpers);
    return rc;
}
