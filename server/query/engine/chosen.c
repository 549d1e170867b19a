#include "server/query/engine/chosen.h"

#include "proto/base/numbers.h"
#include "server/query/engine/unfreed.h"

static void add_far_position(struct chosen *c, uint64_t position)
{
    const struct blocks *b = &c->own.view->blocks;
    if (position - blocks_start(b, c->far_block) >= b->items[c->far_block].info.record_count)
        c->far_block = blocks_find_position(b, position);
    c->has_far[c->far_block] = true;
    if (c->rc == 0) c->rc = id_set_add(&c->far_positions, position, c->own.err);
}

static void note_free_of_kept(void *chosen, const struct far_free *far)
{
    struct chosen *c = chosen;
    if (id_set_has(&c->kept_ids, far->id)) add_far_position(c, far->position);
}

static int note_kept(void *chosen, const struct scanned *one)
{
    struct chosen *c = chosen;
    return id_set_add(&c->kept_ids, one->record->id, c->own.err);
}

static int choose_kept(struct chosen *c, struct scan *scan)
{
    struct view *v = c->own.view;
    struct block_span folded = {c->next_block, min_u64(v->folded.block_count, c->sieve->all.end)};
    if (folded.first >= folded.end) return 0;
    c->next_block = folded.end;
    TRY(scan_blocks(scan, folded, note_kept, c));
    struct far_search search = {.first_id = 1,
                                .end_id = v->facts.window.start.next_id,
                                .from_position = view_window_position(v),
                                .to_position = c->options.to_position};
    TRY(far_frees_visit(v, search, note_free_of_kept, c, c->own.err));
    return c->rc;
}

int chosen_open(struct query *q, const struct chosen_options *options, struct chosen **out)
{
    TRY(arena_new(&q->arena, *out, 1, q->err));
    struct chosen *c = *out;
    *c = (struct chosen){.own = {q->view, q->sink, q->err, options->selection}, .options = *options};
    TRY(arena_new(&c->own.arena, c->has_far, q->view->blocks.count, q->err));
    struct scan *scan;
    TRY(scan_open(&c->own, (struct scan_options){.kept_suffice = options->kept_suffice, .needs_sieve = true}, &scan));
    c->sieve = scan_sieve(scan);
    c->next_block = c->sieve->all.first;
    sieve_hurry(c->sieve);
    return choose_kept(c, scan);
}

void chosen_close(struct chosen *c)
{
    if (!c) return;
    id_set_free(&c->kept_ids);
    id_set_free(&c->unfreed_ids);
    id_set_free(&c->far_positions);
    arena_free(&c->own.arena);
}

static void note_far_free(void *chosen, const struct far_free *far)
{
    struct chosen *c = chosen;
    if (sieve_passes(c->sieve, far->id)) add_far_position(c, far->position);
}

static void note_unfreed(void *chosen, const struct live_part *part)
{
    struct chosen *c = chosen;
    if (c->rc == 0 && sieve_passes(c->sieve, part->id)) c->rc = id_set_add(&c->unfreed_ids, part->id, c->own.err);
}

/* No free before `from_position` will be asked about. */
static int sift_next_round(struct chosen *c, uint64_t from_position)
{
    TRY(sieve_cover(c->sieve, c->next_block));
    c->next_block = c->sieve->round.end;
    if (!sieve_has_any(c->sieve)) return 0;
    struct far_search search = {.first_id = sieve_first_id(c->sieve),
                                .end_id = sieve_end_id(c->sieve),
                                .from_position = from_position,
                                .to_position = c->options.to_position};
    TRY(far_frees_visit(c->own.view, search, note_far_free, c, c->own.err));
    if (c->options.first_unfreed_id)
        TRY(unfreed_visit(&c->own, max_u64(search.first_id, c->options.first_unfreed_id), search.end_id, note_unfreed,
                          c));
    return c->rc;
}

int chosen_enter(struct chosen *c, size_t block, bool *has_any)
{
    static const struct block_bits none;
    const struct blocks *b = &c->own.view->blocks;
    for (; c->block < block; c->block++)
        if (c->has_far[c->block])
            id_set_forget(&c->far_positions, blocks_start(b, c->block), blocks_start(b, c->block + 1));
    while (c->next_block <= block && c->next_block < c->sieve->all.end) TRY(sift_next_round(c, blocks_start(b, block)));
    bool is_in_round = block >= c->sieve->round.first && block < c->sieve->round.end;
    const struct block_bits *bits = is_in_round ? sieve_bits(c->sieve, block) : NULL;
    c->bits = bits ? bits : &none;
    *has_any = bits || c->has_far[block];
    return 0;
}
