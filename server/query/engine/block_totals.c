#include "server/query/engine/block_totals.h"

#include "server/query/engine/crew.h"

struct allocated {
    uint64_t count, bytes;
};

struct sums {
    struct block_span blocks;
    struct allocated *by_worker[CREW_MAX_SIZE]; /* Each by site, once the worker has begun. */
};

static int add_block(void *sums, struct query *own, size_t worker, size_t item)
{
    struct sums *s = sums;
    struct allocated *by_site = s->by_worker[worker];
    if (!by_site) {
        by_site = s->by_worker[worker] = calloc(own->view->sites.count + 1, sizeof *by_site);
        if (!by_site) return error_no_memory(own->err);
        array_touch_zeros(by_site, own->view->sites.count * sizeof *by_site);
    }
    TRY(query_progress(own, "reading events", item, s->blocks.end - s->blocks.first));
    TRY(view_read_parts(own->view, s->blocks.first + item, PART_SITES | PART_SIZES, own->err));
    const struct block_table *t = own->view->blocks.reader.table;
    for (size_t i = 0, count = t->info.allocation_count; i < count; i++) {
        by_site[t->sites[i]].count++;
        by_site[t->sites[i]].bytes += t->sizes[i];
    }
    return 0;
}

int block_totals_add(struct query *q, struct block_span blocks, uint64_t sign, struct totals *by_site)
{
    struct sums s = {.blocks = blocks};
    int rc = crew_run(q, blocks.end - blocks.first, add_block, &s);
    for (size_t worker = 0; worker < CREW_MAX_SIZE; worker++) {
        const struct allocated *more = s.by_worker[worker];
        for (size_t site = 0; more && site < q->view->sites.count; site++) {
            if (!more[site].count) continue;
            by_site[site].count += sign * more[site].count;
            by_site[site].bytes += sign * more[site].bytes;
        }
        free(s.by_worker[worker]);
    }
    return rc;
}
