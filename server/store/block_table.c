#include "server/store/block_table.h"

#include "proto/base/numbers.h"
#include "proto/wire/wire.h"
#include "server/store/block_format_1.h"
#include "server/store/varints.h"

enum { COLUMN_MAX_BYTES = BLOCK_RECORDS * VARINT_MAX_BYTES, STRIDE = 64 };

int block_unpack_columns(struct codec *codec, unsigned columns, struct heapwire_error *err)
{
    return codec_unpack(codec, columns, COLUMN_MAX_BYTES, COLUMN_MAX_BYTES, err);
}

static bool is_within(const struct bytes *column, const uint8_t *next)
{
    return (size_t)(next - column->items) <= column->count;
}

/* A bit for each of 64 bytes that is BYTE_ESCAPE. */
static inline uint64_t find_escapes(const uint8_t *bytes)
{
    uint64_t bits = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < STRIDE; i += 8) {
        uint64_t eight;
        memcpy(&eight, bytes + i, sizeof eight);
        eight &= ((eight & 0x7f7f7f7f7f7f7f7fU) + 0x0101010101010101U) & 0x8080808080808080U;
        bits |= eight * 0x0002040810204081U >> 56 << i;
    }
    return bits;
}

/* It goes in whole strides, which a compiler turns into vector instructions. */
static bool get_values(const struct bytes *column, const struct bytes *twin, size_t count, uint64_t *restrict out)
{
    const uint8_t *restrict bytes = column->items;
    if (column->count < count) return false;
    uint16_t escapes[BLOCK_RECORDS];
    size_t escape_count = 0;
    for (size_t first = 0; first < count; first += STRIDE) {
        for (size_t i = 0; i < STRIDE; i++) out[first + i] = bytes[first + i];
        for (uint64_t bits = find_escapes(bytes + first); bits; bits &= bits - 1)
            escapes[escape_count++] = (uint16_t)(first + bits_lowest(bits));
    }
    while (escape_count && escapes[escape_count - 1] >= count) escape_count--;

    const uint8_t *next = twin->items;
    uint64_t rests[4 * STRIDE];
    for (size_t first = 0; first < escape_count; first += COUNT_OF(rests)) {
        size_t rest_count = min_u64(escape_count - first, COUNT_OF(rests));
        next = varints_get(next, rests, rest_count);
        for (size_t i = 0; i < rest_count; i++) out[escapes[first + i]] += rests[i];
    }
    return is_within(twin, next);
}

static bool get_column(const struct bytes *columns, enum block_column column, size_t count, uint64_t *out)
{
    return get_values(&columns[column], &columns[column + 1], count, out);
}

static bool decode_threads(struct block_table *t, const struct bytes *columns)
{
    const struct bytes *column = &columns[COLUMN_THREADS];
    const uint8_t *next = column->items;
    for (t->lane_count = 0; t->lane_count < BLOCK_RECORDS && next < column->items + column->count;)
        t->threads[t->lane_count++] = (uint32_t)varint_get(&next);
    return t->lane_count && is_within(column, next);
}

bool block_decode_order(struct block_table *t, const struct bytes *kinds)
{
    const uint8_t *kind = t->kinds = kinds->items;
    size_t count = t->info.record_count, free_count = 0;
    if (kinds->count < count) return false;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        t->allocation_records[i - free_count] = t->free_records[free_count] = (uint16_t)i;
        free_count += kind[i] & RECORD_FREE;
    }
    return free_count == block_free_count(&t->info);
}

static bool decode_order(struct block_table *t, const struct bytes *columns)
{
    return block_decode_order(t, &columns[COLUMN_KINDS]);
}

static bool decode_lanes(struct block_table *t, const struct bytes *columns)
{
    size_t count = t->info.record_count;
    if (t->lane_count == 1) {
        memset(t->lanes, 0, count * sizeof *t->lanes);
        return true;
    }
    if (!get_column(columns, COLUMN_LANES, count, t->values)) return false;
    for (size_t i = 0; i < count; i++) {
        if (t->values[i] >= t->lane_count) return false;
        t->lanes[i] = (uint16_t)t->values[i];
    }
    return true;
}

static bool decode_sizes(struct block_table *t, const struct bytes *columns)
{
    return get_column(columns, COLUMN_SIZES, t->info.allocation_count, t->sizes);
}

static bool decode_sites(struct block_table *t, const struct bytes *columns)
{
    size_t count = t->info.allocation_count, site_count = t->site_count;
    if (!get_column(columns, COLUMN_SITES, count, t->values)) return false;
    if (t->lane_count == 1) {
#pragma GCC unroll 4
        for (uint64_t i = 0, site = 0; i < count; i++) {
            if ((site += zigzag_decode(t->values[i])) >= site_count) return false;
            t->sites[i] = (uint32_t)site;
        }
        return true;
    }
    uint64_t last_sites[LANE_STATES] = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t site = last_sites[t->lanes[t->allocation_records[i]] % LANE_STATES] += zigzag_decode(t->values[i]);
        if (site >= site_count) return false;
        t->sites[i] = (uint32_t)site;
    }
    return true;
}

static bool decode_targets(struct block_table *t, const struct bytes *columns)
{
    size_t count = block_free_count(&t->info);
    if (!get_column(columns, COLUMN_TARGETS, count, t->targets)) return false;
    const uint8_t *kinds = t->kinds;
    uint64_t first_id = t->info.first_id, last_far_id = first_id;
    for (size_t i = 0; i < count; i++) {
        uint64_t record = t->free_records[i], made_count = record - i, value = t->targets[i];
        if (kinds[record] & RECORD_FAR) {
            t->targets[i] = last_far_id += zigzag_decode(value);
            if (last_far_id - 1 >= first_id - 1) return false;
        } else {
            t->targets[i] = first_id + made_count - 1 - value;
            if (value >= made_count) return false;
        }
    }
    return true;
}

bool block_decode_times(struct block_table *t, const struct bytes *column, const struct bytes *twin)
{
    size_t count = t->info.record_count;
    if (!get_values(column, twin, count, t->times)) return false;
    uint64_t time_ns = t->info.first_ns;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        if (__builtin_add_overflow(time_ns, t->times[i], &time_ns)) return false;
        t->times[i] = time_ns;
    }
    return time_ns == t->info.last_ns;
}

static bool decode_times(struct block_table *t, const struct bytes *columns)
{
    return block_decode_times(t, &columns[COLUMN_TIMES], &columns[COLUMN_TIMES + 1]);
}

/* A free's site is coded from that of its lane's last allocation. */
static bool decode_free_sites(struct block_table *t, const struct bytes *columns)
{
    size_t count = block_free_count(&t->info);
    if (!get_column(columns, COLUMN_FREE_SITES, count, t->values)) return false;
    uint64_t last_sites[LANE_STATES] = {0};
    for (size_t i = 0, made = 0; i < count; i++) {
        size_t record = t->free_records[i];
        if (t->lane_count == 1) last_sites[0] = record > i ? t->sites[record - i - 1] : 0;
        for (; t->lane_count > 1 && made < record - i; made++)
            last_sites[t->lanes[t->allocation_records[made]] % LANE_STATES] = t->sites[made];
        uint64_t site = last_sites[t->lanes[record] % LANE_STATES] + zigzag_decode(t->values[i]);
        if (site >= t->site_count) return false;
        t->free_sites[i] = (uint32_t)site;
    }
    return true;
}

static bool decode_frees(struct block_table *t, const struct bytes *columns)
{
    const struct bytes *sizes = &columns[COLUMN_FREE_SIZES];
    size_t count = block_free_count(&t->info), size_count = min_u64(sizes->count, count), taken_count = 0;
    if (!decode_free_sites(t, columns) || !get_column(columns, COLUMN_FREE_SIZES, size_count, t->values)) return false;
    for (size_t i = 0; i < count; i++)
        t->free_sizes[i] = t->kinds[t->free_records[i]] & (RECORD_FAR | RECORD_PART)
                               ? t->values[taken_count++]
                               : t->sizes[t->targets[i] - t->info.first_id];
    return taken_count <= size_count;
}

bool block_decode_details(struct block_table *t, const struct bytes *column)
{
    const uint8_t *next = column->items, *kinds = t->kinds;
    for (size_t i = 0, count = t->info.record_count; i < count; i++)
        t->details[i] = kinds[i] & RECORD_DETAIL ? varint_get(&next) : 0;
    return is_within(column, next);
}

static bool decode_details(struct block_table *t, const struct bytes *columns)
{
    return block_decode_details(t, &columns[COLUMN_DETAILS]);
}

bool block_decode_addresses(struct block_table *t, const struct bytes *column, unsigned state_count)
{
    const uint8_t *next = column->items, *kinds = t->kinds;
    memset(t->states, 0, min_u64(t->lane_count, state_count) * sizeof *t->states);
    for (size_t i = 0, made = 0, count = t->info.record_count; i < count; i++) {
        struct predictor_class *classes = t->states[t->lanes[i] & (state_count - 1)].classes;
        if (!(kinds[i] & RECORD_FREE)) {
            struct predictor_class *c = predictor_class(classes, t->sizes[made++]);
            t->addresses[i] = kinds[i] & RECORD_REUSED
                                  ? c->freed[c->top-- % PREDICTOR_DEPTH]
                                  : address_unrotate(c->last_missed += zigzag_decode(varint_get(&next)));
            continue;
        }
        t->addresses[i] = kinds[i] & RECORD_PART ? varint_get(&next) : 0;
        if (kinds[i] & (RECORD_PART | RECORD_FAR)) continue;
        size_t target = t->targets[i - made] - t->info.first_id;
        predictor_push(predictor_class(classes, t->sizes[target]), t->addresses[t->allocation_records[target]]);
    }
    return is_within(column, next);
}

static bool decode_addresses(struct block_table *t, const struct bytes *columns)
{
    return block_decode_addresses(t, &columns[COLUMN_ADDRESSES], LANE_STATES);
}

#define ALONE(column) (1U << (column))
#define WITH_TWIN(column) (3U << (column))

/* In the order of the parts' bits. Each needs only earlier ones, and PART_THREADS. */
static const struct {
    bool (*decode)(struct block_table *t, const struct bytes *columns);
    unsigned columns, needs, needs_with_lanes;
} decoders[] = {
    {decode_threads, ALONE(COLUMN_THREADS), 0, 0},
    {decode_order, ALONE(COLUMN_KINDS), 0, 0},
    {decode_lanes, WITH_TWIN(COLUMN_LANES), 0, 0},
    {decode_sizes, WITH_TWIN(COLUMN_SIZES), 0, 0},
    {decode_sites, WITH_TWIN(COLUMN_SITES), 0, PART_ORDER | PART_LANES},
    {decode_targets, WITH_TWIN(COLUMN_TARGETS), PART_ORDER, 0},
    {decode_times, WITH_TWIN(COLUMN_TIMES), 0, 0},
    {decode_frees, WITH_TWIN(COLUMN_FREE_SITES) | WITH_TWIN(COLUMN_FREE_SIZES),
     PART_LANES | PART_SIZES | PART_SITES | PART_TARGETS, 0},
    {decode_details, ALONE(COLUMN_DETAILS), PART_ORDER, 0},
    {decode_addresses, ALONE(COLUMN_ADDRESSES), PART_LANES | PART_SIZES | PART_TARGETS, 0},
};

static int disagree(struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EPROTO, "a block's columns do not agree");
}

static int decode_parts(struct block_table *t, struct codec *codec, unsigned parts, struct heapwire_error *err)
{
    for (size_t i = 0; i < COUNT_OF(decoders); i++) {
        if (!((parts & ~t->parts) >> i & 1)) continue;
        TRY(block_unpack_columns(codec, decoders[i].columns, err));
        if (!decoders[i].decode(t, codec->columns)) return disagree(err);
        t->parts |= 1U << i;
    }
    return 0;
}

int block_table_need(struct block_table *t, struct codec *codec, unsigned parts, struct heapwire_error *err)
{
    if (!(parts & ~t->parts)) return 0;
    if (codec->blob.count >= WIRE_HEADER_BYTES && wire_get_length(codec->blob.items)) {
        TRY(block_unpack_columns(codec, (1U << FORMAT_1_COLUMNS) - 1, err));
        t->parts = block_decode_format_1(t, codec->columns) ? PART_ALL : 0;
        return t->parts ? 0 : disagree(err);
    }
    TRY(decode_parts(t, codec, PART_THREADS, err));
    for (size_t i = COUNT_OF(decoders); i--;)
        if (parts >> i & 1) parts |= decoders[i].needs | (t->lane_count > 1 ? decoders[i].needs_with_lanes : 0);
    return decode_parts(t, codec, parts, err);
}
