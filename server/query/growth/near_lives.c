#include "server/query/growth/near_lives.h"

#include "proto/base/numbers.h"
#include "proto/base/search.h"
#include "server/query/engine/crew.h"

struct near_life {
    struct live_part part;
    uint64_t free_position;
};

/* The lives within one block that span a moment. */
struct near_lives {
    size_t block, first_moment;
    ARRAY(struct near_life) all;
};

struct near_round {
    const struct moment *moments;
    size_t moment_count;
    near_life_fn *visit;
    void *context;
    struct near_lives blocks[256];
};

static int find_near_lives(void *near_round, struct query *own, size_t worker, size_t item)
{
    (void)worker;
    struct near_round *round = near_round;
    struct near_lives *lives = &round->blocks[item];
    struct view *v = own->view;
    TRY(query_progress(own, "reading events", lives->first_moment, round->moment_count));
    TRY(view_read_parts(v, lives->block, PART_TARGETS, own->err));
    const struct block_table *t = v->blocks.reader.table;
    const struct moment *last = &round->moments[lives->first_moment], *end = round->moments + round->moment_count;
    uint64_t start = blocks_start(&v->blocks, lives->block);
    size_t i, count = block_free_count(&t->info);
    SEARCH(i, count, start + t->free_records[i] < last->position);
    for (lives->all.count = 0; i < count; i++) {
        uint64_t position = start + t->free_records[i], made = t->targets[i] - t->info.first_id;
        while (last + 1 < end && last[1].position <= position) last++;
        if (made >= last->next_id - t->info.first_id) continue;
        unsigned kind = t->kinds[t->free_records[i]];
        TRY(view_read_parts(v, lives->block, kind & RECORD_PART ? PART_FREES : PART_SITES | PART_SIZES, own->err));
        struct far_free as_far = {.id = t->targets[i],
                                  .bytes = kind & RECORD_PART ? t->free_sizes[i] : t->sizes[made],
                                  .site = t->sites[made],
                                  .kind = (uint8_t)kind};
        struct near_life life = {.free_position = position};
        if (unfreed_far_part(&as_far, &life.part)) TRY(array_push(&lives->all, own->err, life));
    }
    return 0;
}

static int visit_round(struct query *q, struct near_round *round, size_t count)
{
    TRY(crew_run(q, count, find_near_lives, round));
    for (const struct near_lives *lives = round->blocks; lives < round->blocks + count; lives++)
        for (const struct near_life *life = lives->all.items; life < array_end(&lives->all); life++)
            TRY(round->visit(round->context, life->part, life->free_position));
    return 0;
}

int near_lives_visit(struct query *q, const struct moment *moments, size_t moment_count, near_life_fn *visit,
                     void *context)
{
    const struct view *v = q->view;
    struct near_round round = {moments, moment_count, visit, context, {{0}}};
    size_t count = 0;
    int rc = 0;
    for (size_t i = 0, next_block = 0; i < moment_count && rc == 0; i++) {
        size_t block = blocks_find_position(&v->blocks, moments[i].position);
        if (block < next_block || block == v->blocks.count) continue;
        next_block = block + 1;
        round.blocks[count].block = block;
        round.blocks[count++].first_moment = i;
        if (count < COUNT_OF(round.blocks)) continue;
        rc = visit_round(q, &round, count);
        count = 0;
    }
    if (rc == 0) rc = visit_round(q, &round, count);
    for (size_t i = 0; i < COUNT_OF(round.blocks); i++) free(round.blocks[i].all.items);
    return rc;
}
