#include "server/store/block_reader.h"

#include "proto/base/error.h"

int block_open(struct block_reader *r, const struct block_info *info, size_t site_count, struct heapwire_error *err)
{
    if (!r->table && !(r->table = calloc(1, sizeof *r->table))) return error_no_memory(err);
    r->table->info = *info;
    r->table->site_count = site_count;
    r->table->parts = r->fields = 0;
    r->has_records = false;
    return 0;
}

static void fill_core(const struct block_table *t, struct record *records)
{
    const struct block_info info = t->info;
    for (size_t i = 0; i < info.allocation_count; i++) {
        struct record *r = &records[t->allocation_records[i]];
        r->id = info.first_id + i;
        r->size_bytes = t->sizes[i];
        r->site = t->sites[i];
        r->kind = t->kinds[t->allocation_records[i]];
    }
    for (size_t i = 0; i < block_free_count(&info); i++) {
        struct record *r = &records[t->free_records[i]];
        r->id = t->targets[i];
        r->size_bytes = t->free_sizes[i];
        r->site = t->free_sites[i];
        r->kind = t->kinds[t->free_records[i]];
    }
}

static void fill_rest(const struct block_table *t, struct record *records)
{
    for (size_t i = 0, count = t->info.record_count; i < count; i++) {
        records[i].address = t->addresses[i];
        records[i].detail = t->details[i];
        records[i].thread = t->threads[t->lanes[i]];
    }
}

int block_need_records(struct block_reader *r, unsigned wanted, struct heapwire_error *err)
{
    const struct block_table *t = r->table;
    wanted &= ~r->fields;
    if (!r->records && !(r->records = calloc(BLOCK_RECORDS, sizeof *r->records))) return error_no_memory(err);
    TRY(block_table_need(r->table, &r->codec,
                         PART_FREES | (wanted & BLOCK_WANT_TIMES ? PART_TIMES : 0) |
                             (wanted & BLOCK_WANT_REST ? PART_DETAILS | PART_ADDRESSES : 0),
                         err));
    if (!r->has_records) fill_core(t, r->records);
    if (wanted & BLOCK_WANT_REST) fill_rest(t, r->records);
    for (size_t i = 0, count = wanted & BLOCK_WANT_TIMES ? t->info.record_count : 0; i < count; i++)
        r->records[i].time_ns = t->times[i];
    r->has_records = true;
    r->fields |= wanted;
    return 0;
}

int block_decode(struct block_reader *r, const struct block_info *info, size_t site_count, unsigned wanted,
                 struct heapwire_error *err)
{
    TRY(block_open(r, info, site_count, err));
    return block_need_records(r, wanted, err);
}

void block_reader_free(struct block_reader *r)
{
    codec_free(&r->codec);
    free(r->table);
    free(r->records);
    *r = (struct block_reader){0};
}
