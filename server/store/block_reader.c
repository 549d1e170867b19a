#include "server/store/block_reader.h"

#include "proto/base/error.h"
#include "proto/wire/varint.h"

/* Every column has room for a whole block of the longest values, so its end needs checking only once, afterwards. */
enum { COLUMN_MAX_BYTES = BLOCK_RECORDS * VARINT_MAX_BYTES };

static bool is_within(const struct block_reader *r, enum block_column column, const uint8_t *next)
{
    return (size_t)(next - r->codec.columns[column].items) <= r->codec.columns[column].count;
}

/* A column of bytes and its long twin. */
struct values {
    const uint8_t *next, *next_long;
};

static struct values values_of(const struct block_reader *r, enum block_column column)
{
    return (struct values){r->codec.columns[column].items, r->codec.columns[column + COLUMN_TO_LONG].items};
}

static inline uint64_t next_value(struct values *v)
{
    uint64_t value = *v->next++;
    return value == BYTE_ESCAPE ? value + varint_get_small(&v->next_long) : value;
}

static bool are_within(const struct block_reader *r, enum block_column column, struct values v)
{
    return is_within(r, column, v.next) && is_within(r, column + COLUMN_TO_LONG, v.next_long);
}

static bool decode_core(struct block_reader *r, const struct block_info *info, size_t site_count)
{
    const struct bytes *columns = r->codec.columns;
    const uint8_t *kinds = columns[COLUMN_KINDS].items;
    struct values sites = values_of(r, COLUMN_SITES), sizes = values_of(r, COLUMN_SIZES);
    struct values targets = values_of(r, COLUMN_TARGETS);
    if (columns[COLUMN_KINDS].count < info->record_count) return false;

    struct record *records = r->records;
    uint64_t last_site[2] = {0}, first_id = info->first_id, last_far_id = first_id, made = 0;
    for (uint32_t i = 0; i < info->record_count; i++) {
        struct record *record = &records[i];
        unsigned kind = kinds[i];
        uint64_t site = last_site[kind & RECORD_FREE] += zigzag_decode(next_value(&sites));
        if (site >= site_count) return false;
        record->kind = (uint8_t)kind;
        record->site = (uint32_t)site;
        if (!(kind & RECORD_FREE)) {
            record->id = first_id + made;
            record->size_bytes = next_value(&sizes);
            r->allocations[made++] = (uint16_t)i;
        } else if (kind & RECORD_FAR) {
            record->id = last_far_id += zigzag_decode(next_value(&targets));
            if (record->id - 1 >= first_id - 1) return false;
            record->size_bytes = next_value(&sizes);
        } else {
            uint64_t back = next_value(&targets);
            if (back >= made) return false;
            record->id = first_id + made - 1 - back;
            record->size_bytes =
                kind & RECORD_PART ? next_value(&sizes) : records[r->allocations[made - 1 - back]].size_bytes;
        }
    }
    return made == info->allocation_count && are_within(r, COLUMN_SITES, sites) && are_within(r, COLUMN_SIZES, sizes) &&
           are_within(r, COLUMN_TARGETS, targets);
}

static bool decode_times(struct block_reader *r, const struct block_info *info)
{
    struct values times = values_of(r, COLUMN_TIMES);
    uint64_t time_ns = info->first_ns;
    for (uint32_t i = 0; i < info->record_count; i++) {
        uint64_t elapsed_ns = next_value(&times);
        if (elapsed_ns > info->last_ns - time_ns) return false;
        r->records[i].time_ns = time_ns += elapsed_ns;
    }
    return time_ns == info->last_ns && are_within(r, COLUMN_TIMES, times);
}

static bool decode_rest(struct block_reader *r, const struct block_info *info)
{
    const struct bytes *columns = r->codec.columns;
    const uint8_t *addresses = columns[COLUMN_ADDRESSES].items, *threads = columns[COLUMN_THREADS].items;
    const uint8_t *details = columns[COLUMN_DETAILS].items;
    struct predictor_class classes[PREDICTOR_CLASSES] = {0};
    uint32_t thread = 0;
    for (uint32_t i = 0; i < info->record_count; i++) {
        struct record *record = &r->records[i];
        unsigned kind = record->kind;
        if (kind & RECORD_THREAD) thread = (uint32_t)varint_get(&threads);
        record->thread = thread;
        record->detail = kind & RECORD_DETAIL ? varint_get(&details) : 0;

        struct predictor_class *c = predictor_class(classes, record->size_bytes);
        if (!(kind & RECORD_FREE)) {
            if (kind & RECORD_REUSED)
                record->address = c->freed[c->top-- % PREDICTOR_DEPTH];
            else
                record->address = address_unrotate(c->last_missed += zigzag_decode(varint_get(&addresses)));
        } else if (kind & RECORD_PART) {
            record->address = varint_get(&addresses);
        } else {
            record->address = 0;
            if (!(kind & RECORD_FAR))
                predictor_push(c, r->records[r->allocations[record->id - info->first_id]].address);
        }
    }
    return is_within(r, COLUMN_ADDRESSES, addresses) && is_within(r, COLUMN_THREADS, threads) &&
           is_within(r, COLUMN_DETAILS, details);
}

int block_decode(struct block_reader *r, const struct block_info *info, size_t site_count, unsigned wanted,
                 struct heapwire_error *err)
{
    if (!r->records) r->records = calloc(BLOCK_RECORDS, sizeof *r->records);
    if (!r->allocations) r->allocations = calloc(BLOCK_RECORDS, sizeof *r->allocations);
    if (!r->records || !r->allocations) return error_no_memory(err);

    unsigned columns = 1 << COLUMN_SITES | 1 << COLUMN_SIZES | 1 << COLUMN_TARGETS;
    if (wanted & BLOCK_WANT_TIMES) columns |= 1 << COLUMN_TIMES;
    columns |= columns << COLUMN_TO_LONG | 1 << COLUMN_KINDS;
    if (wanted & BLOCK_WANT_REST) columns |= 1 << COLUMN_ADDRESSES | 1 << COLUMN_THREADS | 1 << COLUMN_DETAILS;
    TRY(codec_unpack(&r->codec, columns, COLUMN_MAX_BYTES, COLUMN_MAX_BYTES, err));

    bool is_valid = decode_core(r, info, site_count) && (!(wanted & BLOCK_WANT_TIMES) || decode_times(r, info)) &&
                    (!(wanted & BLOCK_WANT_REST) || decode_rest(r, info));
    return is_valid ? 0 : error_set(err, HEAPWIRE_EPROTO, "a block's columns do not agree");
}

void block_reader_free(struct block_reader *r)
{
    codec_free(&r->codec);
    free(r->records);
    free(r->allocations);
    *r = (struct block_reader){0};
}
