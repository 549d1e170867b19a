#include "server/store/codec.h"

#define ZSTD_STATIC_LINKING_ONLY /* For the name of one parameter. A library that lacks it only packs less tightly. */
#include <zstd.h>
#include <zstd_errors.h>

#include "proto/base/error.h"
#include "proto/wire/wire.h"

/* At the level for noise, zstd strides over the column with hardly a search, and Huffman-codes it. */
enum { LEVEL_FOR_REPEATS = 1, LEVEL_FOR_NOISE = -1000 };

/* Both ways are tried on every so many columns, and the search must save this part of the size. */
enum { TRIAL_INTERVAL = 32, LEAST_GAIN_DIVISOR = 8 };

static size_t compress(struct codec *c, uint8_t *out, const uint8_t *column, size_t size_bytes, bool is_noise)
{
    ZSTD_CCtx_setParameter(c->compressor, ZSTD_c_compressionLevel, is_noise ? LEVEL_FOR_NOISE : LEVEL_FOR_REPEATS);
    ZSTD_CCtx_setParameter(c->compressor, ZSTD_c_hashLog, is_noise ? ZSTD_HASHLOG_MIN : 12);
    return ZSTD_compress2(c->compressor, out, ZSTD_compressBound(size_bytes), column, size_bytes);
}

static size_t compress_by_habit(struct codec *c, uint8_t *out, const uint8_t *column, size_t size_bytes,
                                struct codec_habit *habit)
{
    if (!habit || habit->count++ % TRIAL_INTERVAL)
        return compress(c, out, column, size_bytes, habit && habit->is_noise);
    size_t noise_bytes = compress(c, out, column, size_bytes, true);
    if (ZSTD_isError(noise_bytes)) return noise_bytes;
    size_t searched_bytes = compress(c, out, column, size_bytes, false);
    habit->is_noise = searched_bytes > noise_bytes - noise_bytes / LEAST_GAIN_DIVISOR;
    return searched_bytes;
}

int codec_pack(struct codec *c, const uint8_t *column, size_t size_bytes, struct codec_habit *habit,
               struct heapwire_error *err)
{
    if (!c->compressor) {
        c->compressor = ZSTD_createCCtx();
        if (!c->compressor) return error_no_memory(err);
        ZSTD_CCtx_setParameter(c->compressor, ZSTD_c_checksumFlag, 1);
        ZSTD_CCtx_setParameter(c->compressor, ZSTD_c_minMatch, 7);
        ZSTD_CCtx_setParameter(c->compressor, ZSTD_c_literalCompressionMode, 1);
    }
    TRY(array_reserve(&c->blob, c->blob.count + WIRE_HEADER_BYTES + ZSTD_compressBound(size_bytes), err));
    uint8_t *header = c->blob.items + c->blob.count;
    size_t packed_bytes = size_bytes ? compress_by_habit(c, header + WIRE_HEADER_BYTES, column, size_bytes, habit) : 0;
    if (ZSTD_getErrorCode(packed_bytes) == ZSTD_error_memory_allocation) return error_no_memory(err);
    if (ZSTD_isError(packed_bytes))
        return error_set(err, HEAPWIRE_EFAILED, "cannot compress: %s", ZSTD_getErrorName(packed_bytes));
    wire_put_length(header, (uint32_t)packed_bytes);
    c->blob.count += WIRE_HEADER_BYTES + packed_bytes;
    return 0;
}

static int unpack_column(struct codec *c, const uint8_t *packed, size_t packed_bytes, struct bytes *column,
                         size_t max_bytes, size_t slack_bytes, struct heapwire_error *err)
{
    unsigned long long size_bytes = packed_bytes ? ZSTD_getFrameContentSize(packed, packed_bytes) : 0;
    if (size_bytes > max_bytes) return error_set(err, HEAPWIRE_EPROTO, "a column has no valid size");
    TRY(array_reserve(column, size_bytes + slack_bytes, err));
    column->count = size_bytes;
    if (!packed_bytes) return 0;
    if (!c->decompressor) c->decompressor = ZSTD_createDCtx();
    if (!c->decompressor) return error_no_memory(err);
    if (ZSTD_decompressDCtx(c->decompressor, column->items, size_bytes, packed, packed_bytes) != size_bytes)
        return error_set(err, HEAPWIRE_EPROTO, "a column does not decompress");
    return 0;
}

int codec_unpack(struct codec *c, unsigned wanted, size_t max_bytes, size_t slack_bytes, struct heapwire_error *err)
{
    const uint8_t *next = c->blob.items;
    size_t left_bytes = c->blob.count;
    for (unsigned i = 0; wanted >> i; i++) {
        if (left_bytes < WIRE_HEADER_BYTES || wire_get_length(next) > left_bytes - WIRE_HEADER_BYTES)
            return error_set(err, HEAPWIRE_EPROTO, "a column is cut short");
        size_t packed_bytes = wire_get_length(next);
        next += WIRE_HEADER_BYTES;
        if (wanted >> i & 1) TRY(unpack_column(c, next, packed_bytes, &c->columns[i], max_bytes, slack_bytes, err));
        next += packed_bytes;
        left_bytes -= WIRE_HEADER_BYTES + packed_bytes;
    }
    return 0;
}

void codec_free(struct codec *c)
{
    free(c->blob.items);
    for (int i = 0; i < CODEC_MAX_COLUMNS; i++) free(c->columns[i].items);
    ZSTD_freeCCtx(c->compressor);
    ZSTD_freeDCtx(c->decompressor);
    *c = (struct codec){0};
}
