#include "server/query/growth/changes.h"

#include <stdbool.h>

#include "proto/base/numbers.h"

enum { MAX_CHANGES = 1 << 23, MAX_CELLS = 1 << 24, FREE_CELLS = 1 << 20, CELLS_PER_ADDITION = 4 };

int change_sums_init(struct change_sums *s, size_t site_count, size_t moment_count, struct heapwire_error *err)
{
    *s = (struct change_sums){.site_count = site_count,
                              .moment_count = moment_count,
                              .columns_by_site = calloc(site_count + 1, sizeof *s->columns_by_site),
                              .rows = calloc(moment_count + 1, sizeof *s->rows)};
    return s->columns_by_site && s->rows ? 0 : error_no_memory(err);
}

void change_sums_free(struct change_sums *s)
{
    for (size_t i = 0; s->rows && i < s->moment_count; i++) free(s->rows[i].items);
    free(s->rows);
    free(s->columns_by_site);
    free(s->sites_by_column.items);
    free(s->others.items);
    map_free(&s->others_by_key);
}

static int too_many(struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_ELIMIT, "stacks change over %d times between these moments: choose fewer of either",
                     MAX_CHANGES);
}

static void add_to(struct change *sum, const struct change *more)
{
    sum->bytes += more->bytes;
    sum->variance += more->variance;
    sum->lasting_variance += more->lasting_variance;
}

static int add_other(struct change_sums *s, const struct change *change, struct heapwire_error *err)
{
    uint64_t key = (uint64_t)change->site << 32 | change->moment, number = map_get(&s->others_by_key, key);
    if (number) {
        add_to(&s->others.items[number - 1], change);
        return 0;
    }
    if (s->others.count == MAX_CHANGES) return too_many(err);
    TRY(array_push(&s->others, err, *change));
    return map_put(&s->others_by_key, key, s->others.count, err);
}

int change_sums_add_slowly(struct change_sums *s, const struct change *change, struct heapwire_error *err)
{
    if (change->variance || change->lasting_variance) return add_other(s, change, err);
    uint32_t *column_plus_1 = &s->columns_by_site[change->site];
    if (!*column_plus_1) {
        TRY(array_push(&s->sites_by_column, err, change->site));
        *column_plus_1 = (uint32_t)s->sites_by_column.count;
    }
    struct change_row *row = &s->rows[change->moment];
    uint64_t cell_count = s->cell_count + s->sites_by_column.count - row->count;
    if (cell_count > min_u64(FREE_CELLS + CELLS_PER_ADDITION * s->added_count, MAX_CELLS))
        return add_other(s, change, err);
    TRY(array_extend(row, s->sites_by_column.count, err));
    s->cell_count = cell_count;
    row->items[*column_plus_1 - 1] += change->bytes;
    return 0;
}

static int by_moment(const void *left, const void *right)
{
    return compare_u64(((const struct change *)left)->moment, ((const struct change *)right)->moment);
}

/* Gives each site's start in the result, and returns the end of all. */
static size_t find_starts(const struct change_sums *s, size_t *starts)
{
    for (const struct change_row *row = s->rows; row < s->rows + s->moment_count; row++)
        for (size_t i = 0; i < row->count; i++) starts[s->sites_by_column.items[i]] += row->items[i] != 0;
    for (size_t i = 0; i < s->others.count; i++) starts[s->others.items[i].site]++;
    size_t total = 0;
    for (size_t site = 0; site < s->site_count; site++) {
        size_t count = starts[site];
        starts[site] = total;
        total += count;
    }
    return total;
}

static void place(struct change_sums *s, size_t *next, struct change *out)
{
    const struct change *other = s->others.items;
    for (uint32_t moment = 0; moment < s->moment_count; moment++) {
        const struct change_row *row = &s->rows[moment];
        for (size_t i = 0; i < row->count; i++) {
            uint32_t site = s->sites_by_column.items[i];
            if (row->items[i]) out[next[site]++] = (struct change){site, moment, row->items[i], 0, 0};
        }
        for (; other < array_end(&s->others) && other->moment == moment; other++) out[next[other->site]++] = *other;
    }
}

/* A change may be in both a cell and the map. */
static void merge_neighbours(struct changes *all)
{
    size_t count = 0;
    for (size_t i = 0; i < all->count; i++) {
        struct change sum = all->items[i];
        const struct change *next = &all->items[i + 1];
        if (i + 1 < all->count && next->site == sum.site && next->moment == sum.moment) add_to(&sum, &all->items[++i]);
        if (sum.bytes || sum.variance) all->items[count++] = sum;
    }
    all->count = count;
}

int change_sums_take(struct change_sums *s, struct changes *out, struct heapwire_error *err)
{
    map_free(&s->others_by_key);
    if (s->others.count) qsort(s->others.items, s->others.count, sizeof *s->others.items, by_moment);
    size_t *starts = calloc(s->site_count + 1, sizeof *starts);
    if (!starts) return error_no_memory(err);
    size_t count = find_starts(s, starts);
    int rc = count > MAX_CHANGES + s->others.count ? too_many(err) : array_reserve(out, count, err);
    if (rc == 0) place(s, starts, out->items);
    free(starts);
    TRY(rc);
    out->count = count;
    if (s->others.count) merge_neighbours(out);
    return out->count > MAX_CHANGES ? too_many(err) : 0;
}
