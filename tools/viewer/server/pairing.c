#include "tools/viewer/server/pairing.h"

#include <stdio.h>
#include <string.h>

#include "tools/analysis/compare/allocators.h"

struct pairing {
    struct allocator_pairs pairs;
    const struct source *after;
    struct arena *arena;
    struct heapwire_error *err;
    int spare_number; /* Of the next custom allocator to try as one that neither session uses. */
};

static bool is_used(const struct pairing *p, enum compare_side side, const char *id)
{
    return allocators_find(&p->pairs, side, id, false) != NULL;
}

static int keep(struct pairing *p, const char *text, char **out)
{
    *out = arena_copy(p->arena, text, strlen(text));
    return *out ? 0 : error_no_memory(p->err);
}

static int id_on(struct pairing *p, const struct compare_allocator *row, enum compare_side side, char **out)
{
    if (row->ids[side]) return keep(p, row->ids[side], out);
    if (!is_used(p, side, row->allocator)) return keep(p, row->allocator, out);
    while (p->spare_number >= 0) {
        char id[24];
        snprintf(id, sizeof id, "custom:%d", p->spare_number--);
        if (!is_used(p, COMPARE_BEFORE, id) && !is_used(p, COMPARE_AFTER, id)) return keep(p, id, out);
    }
    return error_set(p->err, HEAPWIRE_EUNSUPPORTED, "the two sessions have too many allocators: use heapwire diff");
}

static int make_pair(struct pairing *p, const struct compare_allocator *row, Heapwire__AllocatorPair **out)
{
    TRY(arena_new(p->arena, *out, 1, p->err));
    heapwire__allocator_pair__init(*out);
    (*out)->is_gone = !row->ids[COMPARE_AFTER];
    const char *old_id = row->ids[COMPARE_BEFORE];
    (*out)->is_meant_by_before =
        old_id && !(*out)->is_gone && allocators_find_meant(&p->pairs, p->after, old_id) == row;
    TRY(keep(p, row->name, &(*out)->name));
    TRY(id_on(p, row, COMPARE_BEFORE, &(*out)->before));
    return id_on(p, row, COMPARE_AFTER, &(*out)->after);
}

int pairing_answer(const struct source *before, const struct source *after, struct arena *arena,
                   Heapwire__ComparisonAnswer *answer, struct heapwire_error *err)
{
    struct comparison c = {0};
    struct pairing p = {.after = after, .arena = arena, .err = err, .spare_number = UINT16_MAX};
    int rc = allocators_pair_sessions(&p.pairs, &c, before->session, after->session, err);
    if (rc == 0) rc = arena_new(arena, answer->pairs, c.allocators.count, err);
    for (size_t i = 0; i < c.allocators.count && rc == 0; i++)
        rc = make_pair(&p, &c.allocators.items[i], &answer->pairs[i]);
    if (rc == 0) answer->n_pairs = c.allocators.count;
    allocators_release(&p.pairs);
    compare_release(&c);
    return rc;
}
