/* changes.h: adds up by how much the live bytes of each stack change at each moment. */
#ifndef HEAPWIRE_SERVER_QUERY_GROWTH_CHANGES_H
#define HEAPWIRE_SERVER_QUERY_GROWTH_CHANGES_H

#include "proto/base/array.h"
#include "proto/base/map.h"

/* By how much a stack's live bytes differ from those at the moment before, or from 0 at the first. It wraps. */
struct change {
    uint32_t site; /* One of the sites that read as this stack. */
    uint32_t moment;
    uint64_t bytes;
    uint64_t variance; /* Of a sample: by how much that of the live bytes differs. It wraps too. */
    /* That of the blocks which are new at this moment and still live at the last. Where that is not known, 0. */
    uint64_t lasting_variance;
};

struct changes {
    ARRAY_FIELDS(struct change);
};

/* Where most stacks change at most moments, a row of cells for each moment is quickest. The rows grow only as far as
 * they earn it, and all else goes by a hash map. */
struct change_sums {
    size_t site_count, moment_count;
    uint32_t *columns_by_site; /* Plus 1. */
    ARRAY(uint32_t) sites_by_column;
    struct change_row {
        ARRAY_FIELDS(uint64_t);
    } * rows;
    uint64_t cell_count, added_count;
    struct changes others;
    struct map others_by_key; /* The index plus 1. */
};

/* Call change_sums_free() even after a failure. */
int change_sums_init(struct change_sums *s, size_t site_count, size_t moment_count, struct heapwire_error *err);
void change_sums_free(struct change_sums *s);

int change_sums_add_slowly(struct change_sums *s, const struct change *change, struct heapwire_error *err);

static inline int change_sums_add(struct change_sums *s, struct change change, struct heapwire_error *err)
{
    size_t column = (size_t)s->columns_by_site[change.site] - 1;
    struct change_row *row = &s->rows[change.moment];
    s->added_count++;
    if (column >= row->count || change.variance || change.lasting_variance)
        return change_sums_add_slowly(s, &change, err);
    row->items[column] += change.bytes;
    return 0;
}

/* Gives them by site and then by moment, and none is 0. The caller frees out->items, also after a failure. */
int change_sums_take(struct change_sums *s, struct changes *out, struct heapwire_error *err);

#endif
