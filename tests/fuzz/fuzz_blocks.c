/* An input is a byte of flags, a directory row, and a blob for the block decoder or the chunk reader. Checksums stop
 * nearly every mutated blob, so unless IS_RAW is set the input has plain columns, which are compressed here. */
#include "server/store/block_reader.h"
#include "server/store/chunks.h"
#include "tests/fuzz/fuzz.h"

enum { IS_RAW = 1, IS_CHUNK = 2, FITS_ROW = 4, IS_STRETCHED = 8, CHOICE_SHIFT = 4 };

static struct heapwire_error err;

/* A stretched column is repeated until it is long enough for a whole block. */
static void make_blob(struct codec *codec, struct input *in, unsigned flags, struct input columns[CODEC_MAX_COLUMNS])
{
    static struct bytes plain;
    codec->blob.count = 0;
    if (flags & IS_RAW) {
        REQUIRE(bytes_append(&codec->blob, in->next, input_bytes(*in), &err) == 0, err.message);
        return;
    }
    for (int i = 0; i < CODEC_MAX_COLUMNS; i++) {
        columns[i] = input_take(in, input_number(in, 1));
        plain.count = 0;
        do REQUIRE(bytes_append(&plain, columns[i].next, input_bytes(columns[i]), &err) == 0, err.message);
        while (flags & IS_STRETCHED && plain.count && plain.count < BLOCK_RECORDS);
        REQUIRE(codec_pack(codec, plain.items, plain.count, NULL, &err) == 0, err.message);
    }
}

/* Makes the row agree with the columns, which mutations alone would seldom do. */
static void fit_row(struct block_info *info, const struct input columns[CODEC_MAX_COLUMNS])
{
    enum { FORMAT_1_TIMES = 4 };
    bool is_format_1 = input_bytes(columns[COLUMN_EMPTY]);
    struct input kinds = columns[is_format_1 ? 0 : COLUMN_KINDS];
    struct input times = columns[is_format_1 ? FORMAT_1_TIMES : COLUMN_TIMES];
    if (!input_bytes(kinds)) return;
    info->allocation_count = 0;
    info->last_ns = info->first_ns;
    for (uint32_t i = 0; i < info->record_count; i++) {
        info->allocation_count += !(kinds.next[i % input_bytes(kinds)] & RECORD_FREE);
        if (input_bytes(times)) info->last_ns += times.next[i % input_bytes(times)];
    }
}

static void check_records(const struct block_reader *r, const struct block_info *info, size_t site_count,
                          unsigned wanted)
{
    uint64_t next_id = info->first_id, time_ns = info->first_ns;
    for (uint32_t i = 0; i < info->record_count; i++) {
        const struct record *record = &r->records[i];
        REQUIRE(record->site < site_count, "");
        if (record->kind & RECORD_FREE) {
            REQUIRE(record->id >= 1 && record->id < next_id, "");
            REQUIRE(!(record->kind & RECORD_FAR) == (record->id >= info->first_id), "");
        } else {
            REQUIRE(record->id == next_id && r->table->allocation_records[next_id - info->first_id] == i, "");
            next_id++;
        }
        if (!(wanted & BLOCK_WANT_TIMES)) continue;
        REQUIRE(record->time_ns >= time_ns && record->time_ns <= info->last_ns, "");
        time_ns = record->time_ns;
    }
    REQUIRE(next_id == info->first_id + info->allocation_count, "");
}

static void decode_block(struct input in, unsigned flags)
{
    static struct block_reader reader;
    struct block_info info = {.record_count = (uint32_t)(input_number(&in, 2) % BLOCK_RECORDS + 1)};
    info.allocation_count = (uint32_t)(input_number(&in, 2) % (info.record_count + 1));
    info.first_id = input_number(&in, 2) + 1;
    info.first_ns = input_number(&in, 2);
    info.last_ns = info.first_ns + input_number(&in, 4);
    size_t site_count = input_number(&in, 2);
    struct input columns[CODEC_MAX_COLUMNS] = {0};
    make_blob(&reader.codec, &in, flags, columns);
    if (flags & FITS_ROW) fit_row(&info, columns);

    unsigned wanted = flags >> CHOICE_SHIFT & BLOCK_WANT_ALL;
    int rc = block_decode(&reader, &info, site_count, wanted, &err);
    REQUIRE(rc == 0 || rc == HEAPWIRE_EPROTO, err.message);
    if (rc == 0) check_records(&reader, &info, site_count, wanted);
}

static int check_rows(void *list, const struct chunk_reader *r, size_t row_count, struct heapwire_error *unused)
{
    (void)unused;
    for (unsigned i = 0; i < list_required_columns(*(enum list *)list); i++)
        REQUIRE(!r->columns[i] || r->codec.columns[i].count >= row_count, "rows came from nowhere");
    return 0;
}

static void read_chunk(struct input in, unsigned flags)
{
    static struct store *store;
    static struct codec codec;
    if (!store) REQUIRE(store_open(fuzz_fresh_path(), STORE_CREATE, &store, &err) == 0, err.message);
    enum list list = LIST_CODES + (flags >> CHOICE_SHIFT) % (LIST_END - LIST_CODES);
    struct chunk chunk = {.id = 1, .row_count = input_number(&in, 4)};
    struct input columns[CODEC_MAX_COLUMNS] = {0};
    make_blob(&codec, &in, flags, columns);
    REQUIRE(chunk_put(&chunk, list, store, &codec, &err) == 0, err.message);

    struct bytes texts = {0};
    int rc = list == LIST_TEXTS ? chunk_read_texts(&texts, store, &err)
                                : chunk_read_list(list, MAX_NODES, store, check_rows, &list, &err);
    REQUIRE(rc == 0 || strstr(err.message, "is damaged"), err.message);
    REQUIRE(rc < 0 || !texts.count || !texts.items[texts.count - 1], "the last name has no end");
    free(texts.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct input in = {data, data + size_bytes};
    unsigned flags = (unsigned)input_number(&in, 1);
    (flags & IS_CHUNK ? read_chunk : decode_block)(in, flags);
    return 0;
}
