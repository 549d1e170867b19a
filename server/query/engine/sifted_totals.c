#include "server/query/engine/sifted_totals.h"

#include "proto/base/numbers.h"
#include "server/query/engine/crew.h"
#include "server/query/engine/endings.h"
#include "server/query/engine/scan.h"
#include "server/query/engine/unfreed.h"

struct sum {
    struct query *q;
    struct sieve *sieve;
    struct totals *by_worker[CREW_MAX_SIZE]; /* The first is the caller's. The others are NULL until they are needed. */
};

static int add_scanned(void *sum, const struct scanned *one)
{
    struct sum *s = sum;
    totals_add(s->by_worker[0] + one->record->site, scanned_totals(s->q->view, one));
    return 0;
}

static int add_block(void *sum, struct query *own, size_t worker, size_t block, const struct block_bits *bits)
{
    struct view *v = own->view;
    struct totals **own_totals = &((struct sum *)sum)->by_worker[worker];
    if (!*own_totals && !(*own_totals = calloc(v->sites.count + 1, sizeof **own_totals)))
        return error_no_memory(own->err);
    struct totals *totals = *own_totals;
    TRY(view_read_parts(v, block, PART_SITES | PART_SIZES, own->err));
    const struct block_table *t = v->blocks.reader.table;
    if (v->session.sample_bytes) {
        FOR_EACH_BIT (i, bits)
            totals_add(&totals[t->sites[i]],
                       totals_of_allocation(view_weigh(v, t->sites[i], t->info.first_id + i, t->sizes[i])));
        return 0;
    }
    FOR_EACH_BIT (i, bits) {
        totals[t->sites[i]].count++;
        totals[t->sites[i]].bytes += t->sizes[i];
    }
    return 0;
}

static void add_part(void *sum, const struct live_part *part)
{
    struct sum *s = sum;
    if (sieve_passes(s->sieve, part->id)) totals_add(s->by_worker[0] + part->site, unfreed_totals(s->q->view, part));
}

static int add_rounds(struct sum *s, size_t first)
{
    s->sieve->on_block = add_block;
    s->sieve->context = s;
    sieve_hurry(s->sieve);
    for (size_t block = first; block < s->sieve->all.end; block = s->sieve->round.end) {
        TRY(sieve_cover(s->sieve, block));
        if (!endings_are_asked(&s->q->selection) && sieve_has_any(s->sieve))
            TRY(unfreed_visit(s->q, sieve_first_id(s->sieve), sieve_end_id(s->sieve), add_part, s));
    }
    return 0;
}

int sifted_totals_add(struct query *q, struct totals *by_site)
{
    struct scan *scan;
    TRY(scan_open(q, (struct scan_options){0}, &scan));
    struct sum s = {q, scan_sieve(scan), {by_site}};
    struct block_span all = s.sieve->all;
    size_t first_whole = min_u64(max_u64(all.first, q->view->folded.block_count), all.end);
    TRY(scan_blocks(scan, (struct block_span){all.first, first_whole}, add_scanned, &s));
    int rc = add_rounds(&s, first_whole);
    for (size_t worker = 1; worker < CREW_MAX_SIZE; worker++) {
        const struct totals *more = s.by_worker[worker];
        for (size_t site = 0; more && site < q->view->sites.count; site++)
            if (more[site].count) totals_add(&by_site[site], more[site]);
        free(s.by_worker[worker]);
    }
    return rc;
}
