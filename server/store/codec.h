/* codec.h: packs byte columns into one blob, each as its own zstd frame with a checksum, so that a reader can unpack
 * just the columns that it needs. A zeroed codec is ready. Threads: one at a time. */
#ifndef HEAPWIRE_SERVER_STORE_CODEC_H
#define HEAPWIRE_SERVER_STORE_CODEC_H

#include <stdbool.h>

#include "proto/base/array.h"

enum { CODEC_MAX_COLUMNS = 19 };

struct codec {
    struct bytes blob;
    struct bytes columns[CODEC_MAX_COLUMNS]; /* What codec_unpack() gave. */
    struct ZSTD_CCtx_s *compressor;
    struct ZSTD_DCtx_s *decompressor;
};

/* Searching for repeated runs of bytes costs several times what Huffman coding alone does, and on a column of noise it
 * gains nothing. This remembers which has lately been better for one column. A zeroed one is ready. */
struct codec_habit {
    uint8_t count;
    bool is_noise;
};

/* Appends one column to c->blob. Without a habit, it always searches. */
int codec_pack(struct codec *c, const uint8_t *column, size_t size_bytes, struct codec_habit *habit,
               struct heapwire_error *err);

/* Unpacks the columns of c->blob whose bits are set in `wanted`. Each may have up to max_bytes, and can be read up to
 * slack_bytes past its end. A blob that makes no sense gives HEAPWIRE_EPROTO. */
int codec_unpack(struct codec *c, unsigned wanted, size_t max_bytes, size_t slack_bytes, struct heapwire_error *err);

void codec_free(struct codec *c);

#endif
