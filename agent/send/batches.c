#include "agent/send/batches.h"

#include <zstd.h>

#include "agent/base/emergency.h"
#include "agent/platform.h"

enum { LEVEL = 1, CONTEXT_BYTES = 1 << 20 };

/* Much of it is never touched. */
static struct space {
    uint8_t gathered[BATCH_MAX_BYTES], expanded[BATCH_MAX_BYTES], compressed[2 * BATCH_MAX_BYTES];
    _Alignas(64) uint8_t context[CONTEXT_BYTES];
} * space;
static bool is_touched;

uint8_t *batches_room(void)
{
    if (!space) space = platform_map(sizeof *space);
    is_touched = space && !emergency_holds(space);
    return is_touched ? space->gathered : NULL;
}

ProtobufCBinaryData batches_compress(size_t size_bytes)
{
    ZSTD_CCtx *context = ZSTD_initStaticCCtx(space->context, sizeof space->context);
    size_t result =
        ZSTD_compressCCtx(context, space->compressed, sizeof space->compressed, space->gathered, size_bytes, LEVEL);
    return (ProtobufCBinaryData){ZSTD_isError(result) ? 0 : result, space->compressed};
}

uint8_t *batches_expand(struct queue_place place, size_t compressed_bytes)
{
    byte_queue_read(&place, space->compressed, compressed_bytes);
    ZSTD_DCtx *context = ZSTD_initStaticDCtx(space->context, sizeof space->context);
    size_t result =
        ZSTD_decompressDCtx(context, space->expanded, sizeof space->expanded, space->compressed, compressed_bytes);
    return ZSTD_isError(result) ? NULL : space->expanded;
}

void batches_rest(void)
{
    if (is_touched) platform_discard(space, sizeof *space);
    is_touched = false;
}
