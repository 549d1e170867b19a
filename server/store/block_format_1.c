#include "server/store/block_format_1.h"

#include "proto/wire/varint.h"

enum { KINDS, SITES, SIZES, TARGETS, TIMES, ADDRESSES, THREADS, DETAILS, TO_TWIN = 7 };
enum { RECORD_THREAD = 64 }; /* The thread differs from that of the record before. */

struct cursors {
    const uint8_t *next[FORMAT_1_COLUMNS];
};

static uint64_t next_value(struct cursors *c, int column)
{
    uint64_t value = *c->next[column]++;
    return value == BYTE_ESCAPE ? value + varint_get_small(&c->next[column + TO_TWIN]) : value;
}

static bool decode_records(struct block_table *t, struct cursors *c)
{
    uint64_t last_sites[2] = {0}, first_id = t->info.first_id, last_far_id = first_id;
    t->threads[0] = 0;
    t->lane_count = !(t->kinds[0] & RECORD_THREAD);
    for (size_t i = 0, made = 0; i < t->info.record_count; i++) {
        unsigned kind = t->kinds[i];
        if (kind & RECORD_THREAD) t->threads[t->lane_count++] = (uint32_t)varint_get(&c->next[THREADS]);
        t->lanes[i] = (uint16_t)(t->lane_count - 1);
        uint64_t site = last_sites[kind & RECORD_FREE] += zigzag_decode(next_value(c, SITES));
        if (site >= t->site_count) return false;
        if (!(kind & RECORD_FREE)) {
            t->sites[made] = (uint32_t)site;
            t->sizes[made++] = next_value(c, SIZES);
            continue;
        }
        uint64_t value = next_value(c, TARGETS);
        uint64_t id = kind &RECORD_FAR ? last_far_id += zigzag_decode(value) : first_id + made - 1 - value;
        if (kind & RECORD_FAR ? id - 1 >= first_id - 1 : value >= made) return false;
        t->targets[i - made] = id;
        t->free_sites[i - made] = (uint32_t)site;
        t->free_sizes[i - made] = kind & (RECORD_FAR | RECORD_PART) ? next_value(c, SIZES) : t->sizes[id - first_id];
    }
    return true;
}

bool block_decode_format_1(struct block_table *t, const struct bytes columns[FORMAT_1_COLUMNS])
{
    struct cursors c;
    for (int i = 0; i < FORMAT_1_COLUMNS; i++) c.next[i] = columns[i].items;
    if (!block_decode_order(t, &columns[KINDS]) || !decode_records(t, &c)) return false;
    for (int i = 0; i < FORMAT_1_COLUMNS; i++)
        if ((size_t)(c.next[i] - columns[i].items) > columns[i].count) return false;
    return block_decode_times(t, &columns[TIMES], &columns[TIMES + TO_TWIN]) &&
           block_decode_details(t, &columns[DETAILS]) && block_decode_addresses(t, &columns[ADDRESSES], 1);
}
