/* anchors.c: finds the moments within a step that users will ask about: marks, snapshots, failures and peaks. */
#include "proto/base/numbers.h"
#include "server/ingest/fold/internal.h"

enum { MAX_NAMES = 1 << 16, MAX_PEAKS = 256, EARLY_USE_BITS = 16 };

/* Each rise of the least rank gives up every second use that is left of a name, but its early uses last longest. So a
 * mark that is set in each game frame thins out before one that is set for each level. Where all names differ, their
 * numbers among all marks do the same. */
static uint64_t rank_of_use(uint64_t use, uint64_t number)
{
    if (use == 1) return 2 + EARLY_USE_BITS + bits_lowest(number);
    return 1 + bits_lowest(use - 1) + EARLY_USE_BITS - min_u64(bits_highest(use), EARLY_USE_BITS);
}

static int add(struct folder *f, uint64_t position, uint64_t rank)
{
    if (position < f->window.start.position || position >= f->step->end.position) return 0;
    return array_push(&f->anchors.coming, f->err, (struct anchor){position, rank});
}

/* The row has a mark's name first. Two names with one hash only share their ranks. */
static int count_use(struct folder *f, struct cursor *c, uint64_t *use)
{
    size_t length;
    const uint8_t *name = cursor_blob(c, 0, &length);
    uint64_t hash = length;
    for (size_t i = 0; i < length; i++) hash = mix_u64(hash + name[i]);
    struct map *uses = &f->anchors.uses_by_name;
    *use = map_get(uses, hash) + 1;
    return *use > 1 || uses->count < MAX_NAMES ? map_put(uses, hash, *use, f->err) : 0;
}

int anchors_load(struct folder *f)
{
    struct cursor c = store_query(f->store, STMT_SELECT_MARKS, f->err, NO_VALUES);
    for (uint64_t i = 0, use; i < f->window.mark_count && cursor_next(&c); i++) c.rc = count_use(f, &c, &use);
    return cursor_close(&c);
}

static int find_marks(struct folder *f)
{
    struct window *w = &f->window;
    struct cursor c = store_query(f->store, STMT_SELECT_LATER_MARKS, f->err, VALUES(value_number(w->mark_count)));
    while (cursor_next(&c) && cursor_number(&c, 1) < f->step->end.position) {
        uint64_t use;
        c.rc = count_use(f, &c, &use);
        uint64_t rank = rank_of_use(use, ++w->mark_count);
        if (c.rc == 0 && rank >= w->least_rank) c.rc = add(f, cursor_number(&c, 1), rank);
    }
    return cursor_close(&c);
}

static int find_failures(struct folder *f)
{
    struct cursor c = store_query(f->store, STMT_SELECT_FIRST_FAILURES, f->err,
                                  VALUES(value_number(f->window.start.position), value_number(f->step->end.position),
                                         value_number(FIRST_FAILURES_KEPT)));
    while (cursor_next(&c)) {
        uint64_t rank = rank_of_use(max_u64(cursor_number(&c, 1), 1), max_u64(cursor_number(&c, 2), 1));
        if (rank >= f->window.least_rank) c.rc = add(f, cursor_number(&c, 0), rank);
    }
    return cursor_close(&c);
}

static int find_snapshots(struct folder *f)
{
    enum { POSITION = 6, NEXT_ID };
    f->anchors.snapshots.count = 0;
    struct cursor c = store_query(f->store, STMT_SELECT_SNAPSHOTS, f->err, NO_VALUES);
    while (cursor_next(&c)) {
        struct moment at = {cursor_number(&c, POSITION), cursor_number(&c, NEXT_ID), 0};
        c.rc = array_push(&f->anchors.snapshots, f->err, at);
        if (c.rc == 0) c.rc = add(f, at.position, RANK_OF_SNAPSHOT);
    }
    return cursor_close(&c);
}

static int by_position(const void *left, const void *right)
{
    return compare_u64(((const struct anchor *)left)->position, ((const struct anchor *)right)->position);
}

int anchors_find(struct folder *f)
{
    struct anchors *a = &f->anchors;
    a->coming.count = a->next = 0;
    TRY(find_marks(f));
    TRY(find_failures(f));
    TRY(find_snapshots(f));
    /* A peak that will be the session's is already the highest so far. */
    for (size_t i = 0; i < min_u64(f->step->allocator_count, MAX_PEAKS); i++)
        TRY(add(f, f->step->allocators[i].peak.position, 0));
    for (unsigned i = 0; i < PROCESS_PEAKS; i++)
        TRY(store_select_number(f->store, STMT_FIND_PROCESS_PEAK, &a->process_peak_ns[i], f->err,
                                VALUES(value_number(i), value_number(f->step->end.time_ns - 1))));
    if (a->coming.count) qsort(a->coming.items, a->coming.count, sizeof *a->coming.items, by_position);
    return 0;
}

bool anchors_has_peak_at(const struct folder *f, uint64_t position)
{
    for (size_t i = 0; i < min_u64(f->step->allocator_count, MAX_PEAKS); i++)
        if (f->step->allocators[i].peak.position == position) return true;
    return false;
}
